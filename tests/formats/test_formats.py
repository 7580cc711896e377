"""What an earlier release stored opens whole, verifies, and goes on. The fixtures are never edited."""

import json
import shutil
import typing
from pathlib import Path

import pytest

from segue._audit.trace import trace_of
from segue._audit.verify import verify
from segue._kernel.chain import FORMAT
from segue._kernel.events import Stored
from segue._stores import open_store
from segue._stores.postgres.address import parse
from segue.testing import FunctionModel
from tests.formats.record import fields, reading
from tests.formats.team import KEY, PICTURE, runtime
from tests.support.postgres import connect, fresh_store
from tests.support.scripts import Gate, last, said

HERE = Path(__file__).parent


@pytest.fixture(params=range(1, FORMAT + 1))
def fixture(request):
    return HERE / f"format-{request.param}.sqlite"


@pytest.fixture
def recorded(fixture):
    return json.loads(fixture.with_suffix(".json").read_text())


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, fixture, tmp_path):
    if request.param == "sqlite":
        yield shutil.copy(fixture, tmp_path)
        return
    with fresh_store() as url:
        with connect(url) as db:
            db.execute(fixture.with_suffix(".postgres.sql").read_text().replace("fixture_schema", parse(url).schema))
        yield url


def within(now, then):
    """`now` without the fields that have been added since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: within(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(within, now, then))
    return now


def test_the_latest_fixture_holds_every_kind_of_event_and_of_open_pause():
    recorded = json.loads((HERE / f"format-{FORMAT}.json").read_text()).values()
    later = [each for path in HERE.glob("kinds-*.json") for each in json.loads(path.read_text()).values()]
    kinds = {event["kind"] for each in (*recorded, *later) for event in each["events"]}
    assert kinds == {cls.kind for cls in typing.get_args(Stored)} | {"erased"}
    pauses = {pause["kind"] for each in recorded for pause in each["turn"]["pending"]}
    assert pauses == {"approval", "question", "in_doubt"}


async def test_it_reads_as_it_did(store, recorded):
    assert within(await reading(store), recorded) == recorded


@pytest.mark.parametrize("path", sorted(HERE.glob("kinds-*.sqlite")), ids=lambda path: path.stem)
async def test_kinds_of_event_that_came_later_in_a_format_read_as_they_did(path, tmp_path):
    recorded = json.loads(path.with_suffix(".json").read_text())
    assert within(await reading(shutil.copy(path, tmp_path)), recorded) == recorded


async def test_a_journal_is_marked_where_an_older_segue_would_misread_a_field_and_nowhere_else(tmp_path):
    await fields(tmp_path / "new.db")
    found = await reading(tmp_path / "new.db")
    marked = {id for id, each in found.items() if any(event["kind"] == "extended" for event in each["events"])}
    assert (marked, found.keys() - marked) == ({"fork", "renamed", "answered"}, {"decided", "fork-of-done"})
    assert [pause["hold"] for pause in found["fork"]["turn"]["pending"]] == [True]


async def test_the_stored_key_of_an_answer_still_makes_its_repeat_add_nothing(tmp_path):
    async with runtime(shutil.copy(HERE / "kinds-fields.sqlite", tmp_path), FunctionModel(last), []) as team:
        chat = team.conversation("answered")
        before = await chat.status()
        assert (await chat.send("Friday", key="message-2")).seq == before.seq


async def test_a_postgres_store_of_schema_3_reads_as_it_did():
    recorded = json.loads((HERE / "kinds-inbox.json").read_text())
    with fresh_store() as url:
        with connect(url) as db:
            db.execute((HERE / "kinds-inbox.postgres.sql").read_text().replace("fixture_schema", parse(url).schema))
        assert within(await reading(url), recorded) == recorded


async def test_it_verifies_and_traces(store, recorded):
    opened = open_store(store)
    for id, each in recorded.items():
        verdict = await verify(opened, id, KEY.encode() if id == "keyed" else None, bytes.fromhex(each["turn"]["head"]))
        assert verdict.ok, verdict
        assert trace_of(id, await opened.read(id)).events == len(recorded[id]["events"])
    await opened.close()


@pytest.mark.parametrize("id", ["paused", "fork"])
async def test_its_open_pauses_can_be_settled_and_nothing_finished_runs_again(store, id):
    effects, requests = [], []
    model = FunctionModel(lambda request: requests.append(request) or "Done.")
    async with runtime(store, model, effects) as team:
        chat = team.conversation(id)
        pauses = {pause.tool: pause.id for pause in (await chat.status()).pending}
        await chat.approve(pauses.pop("refund"), by="reviewer")
        await chat.resolve(pauses.pop("wire"), "happened", by="reviewer")
        await chat.answer(pauses.pop("ask"), True, by="reviewer")
        turn = await chat.answer(*pauses.values(), "No match.", by="reviewer")
    assert (turn.status, turn.state["refunds"], effects) == ("done", ["A7"], ["refund A7"])
    first, *_, last = told = requests[-1].messages
    assert (first.parts[1].data, last.text) == (PICTURE.data, "Any news?")
    assert [message.text for message in told if message.role == "tool"] == ["Done.", "No match.", "Fine. AD"]


async def test_each_conversation_goes_on_where_it_stood(store):
    effects = []
    async with runtime(store, FunctionModel(lambda request: request.agent), effects, chain_key=KEY) as team:
        (recovered,) = await team.recover()
        assert (recovered.conversation, [pause.kind for pause in recovered.pending]) == ("crashed", ["in_doubt"])
        floors = {"detour": "flights", "moved": "billing"}
        for id in ("detour", "moved", "flow", "cancelled", "resumed", "redacted", "keyed"):
            turn = await team.conversation(id).send("Friday")
            assert (turn.status, turn.text) == ("done", floors.get(id, "desk"))
    assert effects == []


async def test_its_conversations_take_history_notices_timers_operators_and_steering(store, clock):
    gate = Gate()
    async with runtime(store, FunctionModel(gate.then(last)), []) as team:
        chat = team.conversation("resumed")
        await chat.load([{"role": "user", "content": "From before"}], by="job")
        sending = await gate.holding(chat.send("Monday"))
        await chat.send("Tuesday", on_busy="steer", wait=False)
        gate.open()
        assert (await sending).text == "Tuesday"
        await chat.post("Ask how it went", by="clock", after=3600)
        await chat.take(by="dana")
        await chat.say("Dana here.", by="dana")
        assert [row.id for row in await team.conversations(operator="dana")] == ["resumed"]
        await chat.release(by="dana")
        clock.advance(7200)
        assert "Ask how it went" in (await chat.wait()).text
        assert (await said(chat))[:-1] == [
            "Hello",
            "Hello.",
            "From before",
            "Monday",
            "Tuesday",
            "Tuesday",
            "Dana here.",
        ]
        paused = team.conversation("paused")
        assert (await paused.status()).pending == (await paused.post("Paid", by="bank")).pending != []
