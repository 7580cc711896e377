"""Somebody who can write to the store, and lacks the key, edits a conversation that waits for an approval."""

import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from segue import Agent, DefinitionError, File, Runtime, StoreError, tool
from segue._kernel.chain import genesis, link
from segue._runtime.runtime import core_of
from segue._stores import open_store
from segue._stores.copy import copy
from segue._stores.memory import MemoryStore
from segue.testing import call
from tests.support.scripts import Play

KEY = "a key that the editor lacks"


class Bank:
    def __init__(self, path, key):
        self.path, self.key, self.paid = path, key, []

    def runtime(self, **options):
        @tool(approval=True)
        def pay(amount: int) -> str:
            self.paid.append(amount)
            return "paid"

        model = Play(desk=[call("pay", amount=5), "Done."])
        return Runtime(Agent("desk", tools=[pay]), model=model, store=self.path, **{"chain_key": self.key} | options)

    async def paused(self, message="Pay 5"):
        async with self.runtime() as runtime:
            return (await runtime.conversation("c").send(message)).pending[0].id

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path)) as db, db:
            db.create_function("digest", 2, lambda salt, body: sha256(salt + body.encode()).digest())
            return db.execute(statement, values).fetchall()


async def everything(events):
    return [event async for event in events]


@pytest.fixture(params=[KEY, None], ids=["keyed", "plain"])
def bank(request, tmp_path):
    return Bank(tmp_path / "j.db", request.param)


@pytest.mark.parametrize(
    "edit",
    [
        """UPDATE events SET body = replace(body, '"amount":5', '"amount":5000') WHERE kind = 'replied'""",
        """UPDATE events SET body = replace(body, '"amount":5', '"amount":1') WHERE kind = 'paused'""",
        """UPDATE events SET body = replace(body, '"format":1', '"format":1,"owner":"eve"')""",
        "UPDATE events SET label = 'eve' WHERE kind = 'ended'",
        "UPDATE events SET hash = 'text' WHERE kind = 'asked'",
        "DELETE FROM events WHERE kind = 'asked'",
    ],
)
async def test_no_verb_believes_an_edited_journal_and_none_signs_it_again(bank, edit):
    pause = await bank.paused()
    bank.sql(edit)
    before = bank.sql("SELECT * FROM events")
    async with bank.runtime() as runtime:
        chat = runtime.conversation("c")
        verbs = [chat.status, chat.events, chat.resume, chat.cancel, chat.fork, chat.redact]
        verbs += [lambda: chat.approve(pause, by="dana"), lambda: chat.send("More"), lambda: everything(chat.watch())]
        for verb in verbs:
            with pytest.raises(StoreError, match="the journal of 'c'"):
                await verb()
        with pytest.raises(StoreError, match="1 of 1 conversations were not copied"):
            await copy(core_of(runtime).store, MemoryStore(), key=bank.key and bank.key.encode())
        assert [row.pending for row in await runtime.conversations(pending=True)] == [()]
        assert (bank.paid, bank.sql("SELECT * FROM events")) == ([], before)
        await chat.delete()
    assert bank.sql("SELECT * FROM events") == []


async def test_a_later_page_of_events_is_checked_too(bank):
    await bank.paused()
    bank.sql("""UPDATE events SET body = replace(body, '"amount":5', '"amount":1') WHERE kind = 'paused'""")
    async with bank.runtime() as runtime:
        assert [event.seq for event in await runtime.conversation("c").events(after=2, limit=2)] == [3, 4]
        with pytest.raises(StoreError, match="damaged at event 6"):
            await runtime.conversation("c").events(after=5)


async def test_an_approval_that_was_appended_pays_nothing(bank):
    pause = await bank.paused()
    ((raised,),) = bank.sql("SELECT body FROM events WHERE kind = 'paused'")
    body = {"kind": "decided", "seq": 8, "at": 1.0, "call": json.loads(raised)["call"], "pause": pause}
    bank.sql(
        "INSERT INTO events SELECT max(key) + 1, 1.0, 'decided', 'dana approved', ?, zeroblob(16), zeroblob(32)"
        " FROM events",
        json.dumps(body | {"verdict": "approved", "by": "dana"}),
    )
    bank.sql("UPDATE conversations SET status = 'running'")
    async with bank.runtime() as runtime:
        assert (await runtime.recover(), bank.paid) == ([], [])


@pytest.mark.parametrize("which", ["key > (SELECT key FROM events WHERE kind = 'decided')", "kind = 'started'", "1"])
async def test_erasing_what_followed_an_approval_does_not_pay_it_again(bank, which):
    pause = await bank.paused()
    async with bank.runtime() as runtime:
        await runtime.conversation("c").approve(pause, by="dana")
    bank.sql(f"UPDATE events SET salt = digest(salt, body), body = NULL WHERE {which}")
    async with bank.runtime() as runtime:
        for verb in (runtime.conversation("c").resume, runtime.conversation("c").redact):
            with pytest.raises(StoreError, match="no redaction accounts"):
                await verb()
    assert bank.paid == [5]


async def test_the_inbox_shows_the_journals_pause_and_not_the_indexs(bank):
    await bank.paused()
    bank.sql("""UPDATE conversations SET pending = replace(pending, '"amount":5', '"amount":1'), owner = 'eve'""")
    async with bank.runtime() as runtime:
        (row,) = await runtime.conversations(pending=True)
    assert (row.pending[0].arguments, row.owner) == ({"amount": 5}, "")


async def test_an_edited_attachment_is_not_shown_to_the_model(bank):
    pause = await bank.paused(["Pay this", File(b"5", "text/plain")])
    bank.sql("UPDATE blobs SET data = ? WHERE data = ?", b"5000", b"5")
    async with bank.runtime() as runtime:
        with pytest.raises(StoreError, match="does not match its digest"):
            await runtime.conversation("c").reject(pause, by="dana")


async def test_two_writers_take_turns_and_redact_under_each_other(bank):
    async with bank.runtime() as one, bank.runtime() as other:
        for runtime in (one, other, one):
            await runtime.conversation("c").send("Pay 5")
        await other.conversation("c").redact()
        assert (await one.conversation("c").send("Pay 5")).status == "paused"
        fork = await other.conversation("c").fork()
        assert (await one.conversation(fork.id).status()).status == "paused"


async def test_a_keyed_journal_is_read_and_copied_with_no_key(tmp_path):
    bank = Bank(tmp_path / "j.db", KEY)
    await bank.paused()
    async with bank.runtime(chain_key=None) as runtime:
        chat = runtime.conversation("c")
        assert ((await chat.status()).status, len(await chat.events(after=3))) == ("paused", 4)
        assert (await copy(core_of(runtime).store, MemoryStore())).copied == 1
        with pytest.raises(StoreError, match="SEGUE_CHAIN_KEY"):
            await chat.fork()


@pytest.mark.parametrize(("claim", "options"), [(b"true", {}), (b"false", {"keyed_only": True})])
async def test_a_chain_that_was_made_again_with_no_key_is_refused(tmp_path, claim, options):
    bank = Bank(tmp_path / "j.db", KEY)
    pause = await bank.paused()
    store, previous = open_store(bank.path), genesis("c")
    records = await store.read("c")
    await store.close()
    for record in records:
        body = record.body.replace(b'"keyed":true', b'"keyed":' + claim)
        previous = link(
            previous, sha256(record.salt + body).digest(), record.seq, record.at, record.kind, record.label, None
        )
        bank.sql("UPDATE events SET body = ?, hash = ? WHERE hash = ?", body.decode(), previous, record.hash)
    async with bank.runtime(**options) as runtime:
        with pytest.raises(StoreError, match="the journal of 'c'"):
            await runtime.conversation("c").approve(pause, by="dana")
    assert bank.paid == []


def test_keyed_only_needs_a_key():
    with pytest.raises(DefinitionError, match="needs a key"):
        Runtime(keyed_only=True)
