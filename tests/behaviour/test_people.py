"""A person holds the floor: seats, take, say and release."""

import asyncio

import pytest

from segue import (
    Agent,
    Busy,
    Compaction,
    InvalidInput,
    NotFound,
    Person,
    ask_user,
    delegate,
    detour,
    flow,
    guards,
    handoff,
    take_back,
    tool,
)
from segue.testing import FunctionModel, call, crash_everywhere
from tests.support.scripts import Gate, Play, all_results, everything, kinds, last, said

HOUR = 3600
support = Person("support", description="A human agent", deadline=HOUR)
REFER, TRANSFER = call("refer_to_support", request="angry"), call("transfer_to_support", reason="angry")
edges = pytest.mark.parametrize(("edge", "move"), [(detour, REFER), (handoff, TRANSFER)], ids=["detour", "handoff"])


async def talk_to_a_person(chat, model):
    turn = await chat.send("A human, please")
    assert (turn.status, turn.text, turn.agent, turn.operator) == ("done", "", "support", None)
    turn = await chat.take(by="dana")
    assert (turn.agent, turn.operator) == ("support", "dana") and "angry" in turn.reason
    asked, lines = len(model.requests), ["user one", "dana one", "user two", "dana two", "user three"]
    for line in lines:
        turn = await (chat.send(line) if "user" in line else chat.say(line, by="dana"))
        assert (turn.status, turn.text, turn.operator) == ("done", "", "dana")
    assert len(model.requests) == asked
    turn = await chat.release(by="dana", note="gave a voucher")
    assert (turn.text, turn.stack, turn.operator) == ("Back.", ["desk"], None)
    read = everything(model.requests[-1])
    assert [read.count(text) for text in (*lines, "gave a voucher")] == [1] * 6
    assert 'from="dana (a person)" what="said">\ndana one' in read
    assert await said(chat) == ["A human, please", *lines, "Back."]


@edges
async def test_no_model_is_called_meanwhile_and_the_agent_then_sees_each_line_once_and_the_note(chat_with, edge, move):
    model = Play(desk=[move, "Back."])
    await talk_to_a_person(await chat_with(Agent("desk", tools=[edge(support)]), model=model), model)
    assert len(model.requests) == 2


@edges
async def test_a_release_with_nothing_unanswered_calls_no_model(chat_with, edge, move):
    model = Play(desk=[move, everything])
    chat = await chat_with(Agent("desk", tools=[edge(support)]), model=model)
    await chat.send("A human, please")
    await chat.take(by="dana")
    for _ in range(2):
        await chat.say("Sorted.", by="dana", key="k")
    turn = await chat.release(by="dana", note="a secret")
    assert (turn.agent, turn.reason, len(model.requests)) == ("desk", "", 1)
    text = (await chat.send("Thanks")).text
    assert (text.count("Sorted."), text.count("a secret")) == (1, 1) and text.endswith("Thanks")


async def test_an_agent_is_told_when_a_handoff_comes_straight_back(chat_with):
    chat = await chat_with(Agent("desk", tools=[handoff(support)]), model=Play(desk=[TRANSFER, last]))
    await chat.send("A human, please")
    await chat.take(by="dana")
    assert "support gave the conversation back" in (await chat.release(by="dana")).text


async def test_a_mistyped_id_is_not_taken_but_an_operator_can_speak_first_in_a_new_conversation(start):
    runtime = await start(Agent("desk"), model=Play(desk=[last]))
    with pytest.raises(NotFound, match="no conversation 'chta'"):
        await runtime.conversation("chta").take(by="dana")
    assert await runtime.conversations() == []
    chat = runtime.conversation()
    await chat.take(by="dana")
    await chat.say("Your flight is late.", by="dana")
    assert await said(chat) == ["Your flight is late."]


async def test_an_operators_verbs_do_not_give_an_agents_earlier_words_again(chat_with):
    chat = await chat_with(Agent("desk", tools=[detour(support)]), model=Play(desk=[["One moment.", REFER]]))
    assert (await chat.send("A human, please")).messages == ["One moment."]
    turns = [await chat.take(by="dana"), await chat.say("Sorted.", by="dana"), await chat.release(by="dana")]
    assert [(turn.text, turn.messages) for turn in turns] == [("", [])] * 3


async def test_a_notice_waits_for_the_release_and_then_gets_a_turn(chat_with):
    model = Play(desk=[last])
    chat = await chat_with(Agent("desk"), model=model)
    await chat.post("A new ticket", by="crm", wake=False)
    assert (await chat.take(by="dana")).agent == "person"
    await chat.post("paid", by="bank")
    assert not model.requests
    assert "paid" in (await chat.release(by="dana")).text


async def test_a_takeover_while_a_reply_streams_tells_none_of_it_and_starts_none_of_its_calls(chat_with):
    gate, ran = Gate(), []
    pay = tool(lambda: ran.append(1), name="pay")
    chat = await chat_with(Agent("desk", tools=[pay]), model=Play(desk=[gate.then(["Paying.", call("pay")])]))
    sending = await gate.holding(chat.send("Pay"))
    turn = await chat.take(by="dana")
    gate.open()
    assert (turn.agent, turn.operator, turn.stack) == ("person", "dana", ["desk", "person"])
    assert ((await sending).status, (await sending).messages, ran) == ("done", [], [])
    assert await said(chat) == ["Pay"]


async def test_a_running_tool_finishes_under_a_takeover_and_the_agent_gets_its_result(chat_with):
    gate = Gate()

    async def pay():
        await gate()
        return "paid"

    chat = await chat_with(Agent("desk", tools=[pay]), model=Play(desk=[call("pay"), all_results]))
    sending = await gate.holding(chat.send("Pay"))
    await chat.take(by="dana")
    gate.open()
    assert ((await sending).text, (await sending).pending) == ("", [])
    assert (await chat.release(by="dana")).text == "paid"


async def test_a_takeover_withdraws_a_question_and_leaves_a_reviewers_pause(chat_with):
    ran = []
    refund = tool(lambda: ran.append(1) or "refunded", name="refund", approval=True, on_message="hold")
    model = Play(desk=[[call("ask_user", question="Why?"), call("refund")], all_results])
    chat = await chat_with(Agent("desk", tools=[ask_user, refund]), model=model)
    await chat.send("Refund")
    (pause,) = (await chat.take(by="dana")).pending
    await chat.send("Hello?")
    assert (await chat.approve(pause.id, by="erin")).text == "" and ran == [1] and len(model.requests) == 1
    assert (await chat.release(by="dana")).text.endswith("refunded")


async def test_no_worker_starts_under_a_takeover_even_if_it_is_approved(chat_with):
    edge = delegate(Agent("worker", tools=[ask_user]), approval=True, on_message="hold")
    model = Play(desk=[call("ask_worker", request="go")], worker=[call("ask_user", question="Why?"), last])
    chat = await chat_with(Agent("desk", tools=[edge]), model=model)
    (pause,) = (await chat.send("Go")).pending
    await chat.take(by="dana")
    assert (await chat.approve(pause.id, by="erin")).pending == [] and not model.asked("worker")


async def test_of_two_operators_in_two_processes_one_has_it_and_the_other_is_told_who(start):
    chats = [(await start(Agent("desk"), model=Play(desk=["Hi."]), beside=True)).conversation("chat") for _ in "ab"]
    await chats[0].send("Hello")
    ends = await asyncio.gather(chats[0].take(by="ana"), chats[1].take(by="ben"), return_exceptions=True)
    (refusal,), holder = [end for end in ends if isinstance(end, Busy)], (await chats[0].status()).operator
    assert holder in str(refusal)
    other, chat = "ben" if holder == "ana" else "ana", chats[1]
    for verb in (chat.say("Hi", by=other), chat.release(by=other)):
        with pytest.raises(InvalidInput, match=holder):
            await verb
    assert (await chat.take(by=other, force=True)).operator == other
    with pytest.raises(InvalidInput):
        await chat.say("Hi", by=holder)


@edges
@pytest.mark.parametrize("ladder", [[], [take_back()], ["backup"]], ids=["none", "take_back", "agent"])
async def test_at_the_deadline_of_a_seat_that_nobody_claims_the_ladder_runs(start, clock, edge, move, ladder):
    model = Play(desk=[move, "Nobody is free."], backup=["Nobody is free."])
    runtime = await start(
        Agent("desk", tools=[edge(support, on_failure=ladder)]), agents=[Agent("backup")], model=model
    )
    chat = runtime.conversation("chat")
    await chat.send("A human, please")
    await chat.send("Hello?")
    assert [row.id for row in await runtime.conversations(waiting=True)] == ["chat"] and await runtime.recover() == []
    clock.advance(2 * HOUR)
    await runtime.recover()
    assert (await chat.wait()).agent == ("backup" if ladder == ["backup"] else "desk")
    assert await said(chat, "agent") == ["Nobody is free."] and "nobody took" in everything(model.requests[-1])
    assert await runtime.conversations(waiting=True) == []


async def test_a_claimed_seat_has_no_deadline(start, clock):
    runtime = await start(Agent("desk", tools=[detour(support)]), model=Play(desk=[REFER]))
    chat = runtime.conversation("chat")
    await chat.send("A human, please")
    await chat.take(by="dana")
    clock.advance(2 * HOUR)
    assert await runtime.recover() == [] and (await chat.send("Hi")).operator == "dana"


@edges
async def test_a_second_person_on_the_ladder_releases_to_the_agent_and_not_to_the_first(chat_with, clock, edge, move):
    desk = Agent("desk", tools=[edge(support, on_failure=[Person("manager")])])
    chat = await chat_with(desk, model=Play(desk=[move, "Back."]))
    await chat.send("A human, please")
    clock.advance(2 * HOUR)
    assert (await chat.wait()).agent == "manager"
    await chat.take(by="dana")
    turn = await chat.release(by="dana")
    assert (turn.stack, turn.text) == (["desk"], "Back.")


async def test_a_person_is_a_rung_for_a_failed_agent_and_is_told_why(chat_with):
    desk = Agent("desk", tools=[detour(Agent("billing"), on_failure=[support])])
    model = Play(desk=[call("refer_to_billing", request="a bill"), "Back."], billing=[RuntimeError("down")])
    chat = await chat_with(desk, model=model)
    turn = await chat.send("My bill")
    assert (turn.stack, turn.text) == (["desk", "support"], "") and "down" in turn.reason
    await chat.take(by="dana")
    assert (await chat.release(by="dana")).text == "Back."


@pytest.mark.parametrize("inside", [False, True], ids=["delegate", "a worker's handoff"])
async def test_for_a_worker_a_person_is_a_question_held_for_a_reviewer(chat_with, inside):
    target = Agent("worker", tools=[handoff(support)]) if inside else support
    model = Play(desk=[call(f"ask_{target.name}", request="angry"), all_results], worker=[TRANSFER])
    chat = await chat_with(Agent("desk", tools=[delegate(target)]), model=model)
    turn = await chat.send("Help")
    (pause,) = turn.pending
    assert (pause.kind, pause.hold, turn.agent, turn.messages) == ("question", True, "desk", [])
    assert "angry" in pause.reason and pause.deadline
    assert (await chat.answer(pause.id, "Give a voucher.", by="dana")).text == "Give a voucher."
    assert await said(chat, "user") == ["Help"]


@pytest.mark.parametrize(("to", "stack"), [(None, ["desk", "flights"]), ("desk", ["desk"]), ("cars", ["desk", "cars"])])
async def test_a_takeover_inside_a_detour_leaves_the_stack_as_it_was_or_as_the_operator_says(chat_with, to, stack):
    model = Play(
        desk=[call("refer_to_flights", request="Rome"), everything], flights=["Day?", everything], cars=[everything]
    )
    chat = await chat_with(Agent("desk", tools=[detour(Agent("flights"))]), agents=[Agent("cars")], model=model)
    await chat.send("To Rome")
    await chat.take(by="dana")
    await chat.say("I will see to it.", by="dana")
    with pytest.raises(InvalidInput, match="flights"):
        await chat.release(by="dana", to="flihgts")
    assert (await chat.release(by="dana", to=to, note="a voucher")).stack == stack
    text = (await chat.send("Friday")).text
    assert (text.count("I will see to it."), text.count("a voucher")) == (1, 1)


async def test_a_claim_outlasts_a_cancel_a_rename_and_a_fork_and_goes_with_erasure(start):
    runtime = await start(Agent("desk", tools=[handoff(support)]), model=Play(desk=[TRANSFER]))
    await runtime.conversation("chat").send("A human, please")
    front = Agent("front", tools=[handoff(Person("humans"))])
    runtime = await start(front, model=Play(front=["Back."]), renamed={"desk": "front", "support": "humans"})
    chat = runtime.conversation("chat")
    assert (await chat.take(by="dana")).agent == "humans"
    assert (await chat.cancel()).operator == "dana"
    turn = await (await chat.fork()).release(by="dana")
    assert (turn.agent, turn.text, (await chat.status()).operator) == ("front", "Back.", "dana")
    await chat.redact()
    assert (await chat.send("Hi")).text == "Back." and await runtime.conversations(operator="dana") == []


async def test_what_the_user_told_the_operator_meets_the_guards_and_blocks_no_later_message(chat_with):
    screen = guards.input(lambda check: guards.Block("No.") if "4242" in check.text else None)
    chat = await chat_with(Agent("desk", guards=[screen]), model=Play(desk=[everything]))
    await chat.post("A new ticket", by="crm", wake=False)
    await chat.take(by="dana")
    await chat.send("My card is 4242")
    await chat.say("Thank you.", by="dana")
    await chat.release(by="dana")
    turn = await chat.send("What next?")
    assert turn.status == "done" and "4242" not in turn.text


async def test_a_summary_has_the_operators_words_and_note(chat_with):
    compaction = Compaction(tokens=100, keep=0, model=FunctionModel(lambda request: last(request)[-400:]))
    chat = await chat_with(Agent("desk"), model=Play(desk=["Hello.", everything]), compaction=compaction)
    await chat.send("Hi")
    await chat.take(by="dana")
    await chat.say("long " * 90 + "voucher", by="dana")
    await chat.release(by="dana", note="no refund")
    await chat.send("And now?")
    (summary,) = [event for event in await chat.events() if event.kind == "summarized" and event.selection]
    assert "voucher" in repr(summary) and "no refund" in repr(summary)


async def test_a_person_takes_over_from_a_root_flow_which_then_gets_the_unanswered_message(chat_with):
    @flow
    async def job(ctx, request: str):
        return await ctx.ask("Sure?") if request == "ask" else f"did {request}"

    chat = await chat_with(job, agents=[Agent("other")], model=Play())
    await chat.send("ask")
    assert (await chat.take(by="dana")).pending == []
    assert (await chat.send("this")).text == ""
    with pytest.raises(InvalidInput, match="flow"):
        await chat.release(by="dana", to="other")
    assert (await chat.release(by="dana", note="go on")).text == "did this"


@edges
async def test_people_survive_a_crash_after_every_event(clock, edge, move):
    async def claimed(start):
        model = Play(desk=[move, "Back."])
        await talk_to_a_person(start(Agent("desk", tools=[edge(support)]), model=model), model)

    async def unclaimed(start):
        chat = start(Agent("desk", tools=[edge(support)]), model=Play(desk=[move, "Nobody is free."]))
        await chat.send("A human, please")
        clock.advance(2 * HOUR)
        assert (await chat.wait()).agent == "desk"
        assert await said(chat, "agent") == ["Nobody is free."] and (await kinds(chat)).count("seated") == 1

    assert await crash_everywhere(claimed) > 30 and await crash_everywhere(unclaimed) > 20
