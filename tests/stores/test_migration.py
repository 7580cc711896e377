"""Stores from before there were letters, as the first release wrote them."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from segue._kernel.errors import StoreError
from segue._stores.copy import copy
from segue._stores.protocol import Query
from tests.stores.journals import holding
from tests.support.postgres import connect, with_options

FIXTURE = Path(__file__).parents[1] / "formats" / "format-1.sqlite"
A_DEADLINE = "UPDATE conversations SET deadline = 5 WHERE id = 'paused'"


@pytest.fixture
def released(shared):
    if "://" in shared:
        dump = FIXTURE.with_suffix(".postgres.sql").read_text()
        with connect(shared) as db:
            db.execute(dump.replace("fixture_schema", shared.rpartition("=")[2]))
        with connect(shared) as db:
            db.execute(A_DEADLINE)
    else:
        with closing(sqlite3.connect(shutil.copy(FIXTURE, shared), isolation_level=None)) as db:
            db.execute(A_DEADLINE)
    return shared


async def test_it_gains_letters_and_its_deadlines_are_still_found(released, opened):
    store = opened(released)
    [row] = await store.summaries(Query(due=5.0))
    assert (row.id, row.wake, row.operator, row.waiting, row.tasks) == ("paused", None, None, None, 0)
    number = await store.deposit("paused", b"x")
    async with holding(store, "paused") as pen:
        assert pen.lease.mail
        await pen.say("more", taken=[number], wake=1.0, tasks=1)
    assert [row.id for row in await store.summaries(Query(due=1.0, tasks=True))] == ["paused"]
    assert await store.with_letters() == []


async def test_a_read_only_one_is_read_as_it_is(released, opened):
    if "://" in released:
        released = with_options(released, options="-cdefault_transaction_read_only%3Don")
    else:
        Path(released).chmod(0o444)
    store = opened(released, create=False)
    assert [row.id for row in await store.summaries(Query(due=5.0, metadata={"plan": "gold"}))] == ["paused"]
    assert (await copy(store, opened(None), ["paused", "fork"])).copied == 2
    assert await store.with_letters() == []
    for write in (lambda: store.acquire("paused", print), lambda: store.deposit("paused", b"x")):
        with pytest.raises(StoreError, match="read-only"):
            await write()
