import asyncio
import json
import sys
import time
from pathlib import Path
from types import ModuleType

import pytest

from segue import Agent, Budget, Middleware, ModelError, _clock, handoff, tool
from segue.models import Reply
from segue.testing import FunctionModel, Script, call
from tests.eval.office import CONVERSATIONS, OPTIONS, Office, a_fork_at_every_event, ask, crash, meanwhile
from tests.support.cli import invoke


@pytest.fixture
def office(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Office()


@pytest.fixture
def store(office, monkeypatch):
    """Plays a conversation, or some messages, into `live.db`."""

    async def play(conversation, messages, id, options):
        async def later(seconds, recover=True):
            then = _clock.now() + seconds - time.time()
            patch.setattr(_clock, "now", lambda: time.time() + then)
            if recover:
                await runtime.recover()

        with monkeypatch.context() as patch:
            async with office.runtime(store="live.db", **options) as runtime:
                chat = runtime.conversation(id)
                await conversation(office, chat, later) if conversation else [await chat.send(m) for m in messages]

    def store(*messages, conversation=None, id="c1", **options):
        asyncio.run(play(conversation, messages, id, options))
        office.ran.clear()
        office.asked = 0

    return store


@pytest.fixture
def replay(office, monkeypatch):
    def replay(*arguments, **changes):
        module = ModuleType("today")
        module.app = office.runtime(**changes)
        monkeypatch.setitem(sys.modules, "today", module)
        return invoke("replay", "today", *arguments, "--store", "live.db")

    return replay


def difference(result):
    (conversation,) = result.json["conversations"]
    assert result.code == 1 and conversation["error"] is None
    return tuple(conversation["difference"][key] for key in ("turn", "was", "now"))


@pytest.mark.parametrize("conversation", CONVERSATIONS)
def test_unchanged_code_keeps_the_course_with_no_tool_run_and_nothing_stored(office, store, replay, conversation):
    options = OPTIONS.get(conversation, {})
    store(conversation=conversation, **options)
    stored, observed = Path("live.db").read_bytes(), []
    result = replay("--all", "--recorded", observers=[observed.append], **options)
    assert (result.code, office.asked) == (0, 0), result.out
    result = replay("--all", **options)
    assert result.code == 0 and office.asked, result.out
    assert (office.ran, observed) == ([], [])
    assert Path("live.db").read_bytes() == stored


def test_a_turn_that_was_cut_off_is_played_as_far_as_it_went(store, replay):
    async def cut_off(office, chat, later):
        office.held.add("look")
        verb = asyncio.create_task(chat.send("look"))
        await office.reached("look")
        verb.cancel()

    store(conversation=cut_off)
    assert replay("c1", "--recorded").code == replay("c1").code == 0


def test_a_model_call_that_a_crash_cut_off_counts_in_the_budget_again(store, replay):
    async def costly_crash(office, chat, later):
        office.held.add("desk")
        await crash(office, chat.send("look"), "desk")
        office.held.clear()
        assert (await chat.resume()).status == "stopped"

    store(conversation=costly_crash, budget=Budget(model_calls=3))
    assert replay("c1", "--recorded", budget=Budget(model_calls=3)).code == 0


def test_a_rename_that_the_journal_holds_is_no_difference(store, replay):
    store("transfer_to_billing")
    store("look", billing="accounts", renamed={"billing": "accounts"})
    assert replay("c1", "--recorded", billing="accounts").code == 0


def test_a_call_with_other_arguments_is_a_difference_and_is_not_run(office, store, replay):
    store("Hello", 'look {"order": "A"}')
    model = Script(desk=["Other words.", call("look", order="B")])
    result = replay("c1", "--json", model=model)
    assert difference(result) == (2, 'desk calls look(order="A")', 'desk calls look(order="B")')
    assert result.json["conversations"][0]["difference"]["arguments"] == [{"name": "order", "was": "A", "now": "B"}]
    assert office.ran == []


def test_an_answer_in_place_of_a_call_is_a_difference(store, replay):
    store("look")
    assert difference(replay("c1", "--json", model=Script(desk=["No."]))) == (
        1,
        "desk calls look",
        'desk answers "No."',
    )


def test_another_move_is_a_difference_but_another_reason_for_it_is_not(store, replay):
    store("transfer_to_billing")
    assert replay("c1", model=Script(desk=[call("transfer_to_billing", reason="Money")], billing=["Hi"])).code == 0
    found = difference(replay("c1", "--json", model=Script(desk=[call("refer_to_parcels", request="Box")])))
    assert found == (1, "desk hands off to billing", "desk refers the user to parcels")


def test_the_calls_of_one_reply_may_come_in_any_order_and_in_several_replies(store, replay):
    store('look {"order": "A"} & look {"order": "B"}')
    a, b = call("look", order="A"), call("look", order="B")
    for replies in ([[b, a]], [b, a]):
        model = Script(desk=[*replies, "Done."])
        assert replay("c1", model=model).code == 0
        assert "B is on its way." in [message.text for message in model.requests[-1].messages]
    assert difference(replay("c1", "--json", model=Script(desk=[a, "Done."])))[1] == 'desk calls look(order="B")'


def test_a_worker_that_goes_another_way_is_found(store, replay):
    store(ask("ask_clerk", "look"))
    model = Script(desk=[call("ask_clerk", request="Pay")], clerk=[call("refund")])
    assert difference(replay("c1", "--json", model=model)) == (1, "clerk calls look", "clerk calls refund")


async def approved_refund(office, chat, later):
    await chat.send("look")
    await chat.approve((await chat.send("refund")).pending[0].id, by="dana")


@pytest.mark.parametrize(
    ("changes", "was", "now"),
    [
        ({"tools": {"look": None}}, "desk calls look", "desk calls look, which is refused"),
        ({"tools": {"look": tool(lambda: 1, name="look", approval=True)}}, "nothing waits", "desk waits for approval"),
        ({"tools": {"refund": tool(lambda: 1, name="refund")}}, "desk waits for approval", "refund runs at once"),
        ({"router": lambda routing: "billing"}, "desk calls look", "desk hands off to billing (by its router)"),
        ({"budget": Budget(model_calls=1)}, "desk calls look", "the budget of model_calls runs out"),
    ],
)
def test_a_change_of_code_shows_on_the_recorded_replies(store, replay, changes, was, now):
    store(conversation=approved_refund)
    _, found_was, found_now = difference(replay("c1", "--recorded", "--json", **changes))
    assert found_was.startswith(was) and found_now.startswith(now)


def test_a_router_may_take_the_move_that_a_model_took(store, replay):
    store("transfer_to_billing", "look")
    assert replay("c1", "--recorded", router=lambda routing: "billing").code == 0


def test_middleware_runs_round_fresh_model_calls_and_round_no_tool(store, replay):
    seen = []

    class Cache(Middleware):
        async def model(self, request, ctx, proceed):
            seen.append("model")
            return Reply("Cached.") if request.messages[-1].role == "tool" else await proceed(request)

        async def tool(self, ctx, proceed):
            seen.append("tool")
            return await proceed()

    store("look", middleware=[Cache()])
    seen.clear()
    assert (replay("c1", "--recorded", middleware=[Cache()]).code, seen) == (0, [])
    assert (replay("c1", middleware=[Cache()]).code, seen) == (0, ["model", "model"])


def test_a_renamed_agent_is_no_difference(store, replay):
    store("transfer_to_billing", "look")
    assert replay("c1", "--recorded", billing="accounts", renamed={"billing": "accounts"}).code == 0
    assert replay("c1", "--recorded", tools={"billing": handoff(Agent("accounts"))}).code == 1


def test_the_report_says_where_and_counts_like_differences(store, replay):
    for id in ("c1", "c2"):
        store("Hello", f'look {{"order": "{id}\\u001b[2J"}}', id=id)
    store("Hello", id="c3")
    result = replay("--all", model=FunctionModel(lambda request: "No."))
    assert result.code == 1 and "\x1b" not in result.out
    assert "c2, turn 2, event" in result.out and "2  desk calls look → desk answers" in result.out
    assert "1 of 3 conversations kept the same course; 2 went another way." in result.out


@pytest.mark.parametrize(
    ("changed", "was", "now", "kind"),
    [
        ({"legs": [{"day": 1}, {"day": 3}]}, "legs[1].day=2", "legs[1].day=3", "legs[].day"),
        ({"legs": [{"day": 1}], "seat": None}, 'legs[1]={"day": 2}, no seat', "no legs[1], seat=null", "legs[], seat"),
        ({"note": "x" * 400 + "\x1b"}, f'note=…{"x" * 30}"', f'note=…{"x" * 30}\\u001b"', "note"),
    ],
)
def test_the_report_shows_the_arguments_that_differ_however_long_the_others_are(store, replay, changed, was, now, kind):
    tools = {"book": tool(lambda **_: "Booked.", name="book", schema={"type": "object"})}
    arguments = {"note": "x" * 400, "legs": [{"day": 1}, {"day": 2}]}
    for id in ("c1", "c2"):
        store(f"book {json.dumps(arguments)}", id=id, tools=tools)
    out = replay("--all", tools=tools, model=FunctionModel(lambda request: call("book", **arguments | changed))).out
    assert f"  was  desk calls book with {was}\n  now  desk calls book with {now}\n" in out
    assert f"2  desk calls book with a change in {kind}\n" in out


def test_the_report_names_the_conversations_that_it_has_no_room_to_show(store, replay):
    for number in range(32):
        store("look", id=f"c{number}")
    result = replay(*(f"c{number}" for number in range(32)), model=FunctionModel(lambda request: "No."))
    assert "2 more went another way: c30, c31\n" in result.out


async def woken(office, chat, later):
    await chat.send("Hello")
    await chat.redact()
    await chat.send("Hello again")
    await chat.post("look", by="bank")


async def queued(office, chat, later):
    await meanwhile(office, chat, "desk", "look", lambda: chat.send("Thanks", wait=False))


async def answered(office, chat, later):
    await chat.send('ask_user {"question": "Which?"}')
    await chat.send("Red")


@pytest.mark.parametrize(
    ("conversation", "replies", "turn", "user"),
    [
        (woken, ["Hi", call("remind")], 3, ""),
        (queued, [call("remind")], 1, "look"),
        (answered, [call("ask_user", question="?"), call("remind")], 1, "Red"),
    ],
)
def test_a_difference_has_the_number_and_the_message_of_its_turn(store, replay, conversation, replies, turn, user):
    store(conversation=conversation)
    found = replay("c1", "--json", model=Script(desk=replies)).json["conversations"][0]["difference"]
    assert (found["turn"], found["user"]) == (turn, user)
    assert f"turn {turn}" in invoke("trace", "c1", "--store", "live.db").out


@pytest.mark.parametrize("conversation", [each for each in CONVERSATIONS if each is not a_fork_at_every_event])
def test_any_conversation_can_be_saved_as_a_case_that_runs_no_tool(office, store, replay, conversation):
    options = OPTIONS.get(conversation, {})
    store(conversation=conversation, **options)
    saved = invoke("case", "c1", "--results", "--store", "live.db")
    assert saved.code == 0, saved.err
    Path("cases.yaml").write_text(saved.out)
    replay("c1", "--recorded", **options)  # It leaves the app where `eval` finds it.
    assert invoke("eval", "today", "cases.yaml", "--json").json["results"][0]["turns"]
    assert office.ran == []


def test_a_case_leaves_out_a_woken_turn_and_joins_messages_that_steered(store):
    async def conversation(office, chat, later):
        await chat.send("Hello")
        await chat.post("look", by="bank")
        await meanwhile(office, chat, "desk", "Monday", lambda: chat.send("Tuesday", on_busy="steer", wait=False))
        await chat.send("look")

    store(conversation=conversation)
    saved = invoke("case", "c1", "--json", "--store", "live.db")
    assert saved.json["turns"] == [
        {"user": "Hello", "agent": "desk", "tools": [], "status": "done"},
        {"user": "Monday\nTuesday", "agent": "desk"},
        {"user": "look", "agent": "desk", "tools": ["look"], "status": "done"},
    ]
    assert "cannot hold notices" in saved.err and "Turn 2 was steered" in saved.err


def test_a_model_that_cannot_be_reached_is_an_error_and_no_difference(store, replay):
    store("Hello")
    result = replay("c1", model=Script(desk=[ModelError("bad key")]))
    assert (result.code, result.out) == (1, "") and "nothing was replayed. bad key" in result.err


def test_a_wrong_id_is_refused_before_any_model_is_called(office, store, replay):
    store("Hello")
    result = replay("c1", "c9")
    assert (result.code, office.asked) == (1, 0) and "no conversation 'c9'" in result.err
    assert replay().code == replay("c1", "--all").code == 2


def test_a_redacted_conversation_is_reported_and_the_others_are_played(store, replay):
    store("Hello", id="c1")
    store("Hello", id="c2")
    invoke("redact", "c1", "--store", "live.db")
    result = replay("--all", "--recorded")
    assert (result.code, result.out) == (0, "1 of 2 conversations kept the same course; 1 held nothing to replay.\n")
    result = replay("c1", "c2", "--recorded")
    assert result.code == 1 and "may have been redacted" in result.out and "1 of 2 conversations kept" in result.out
