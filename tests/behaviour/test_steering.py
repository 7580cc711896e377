"""A message that joins the running turn, and messages that are stored before their turn."""

import asyncio

import pytest

from segue import (
    Agent,
    Budget,
    Compaction,
    Context,
    NotFound,
    ask_user,
    delegate,
    flow,
    guards,
    handoff,
    take_back,
    tool,
)
from segue.testing import FunctionModel, call, crash_everywhere
from tests.support.scripts import Gate, Play, everything, kinds, last, results, said, steer, until


def travel(booked, gate=None, paying=None, **options):
    """An agent that books the last word of the latest message, and its model."""

    async def book(day: str):
        booked.append(day)
        await (paying or asyncio.sleep)(0)
        return f"booked {day}"

    async def reply(request):
        await (gate or asyncio.sleep)(0)
        return last(request) if request.messages[-1].role == "tool" else call("book", day=last(request).split()[-1])

    return Agent("desk", tools=[book], **options), FunctionModel(reply)


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_a_correction_while_the_model_thinks_books_only_the_new_day(start, elsewhere):
    booked, gate = [], Gate()
    desk, model = travel(booked, gate)
    chat = other = (await start(desk, model=model)).conversation("chat")
    if elsewhere:
        other = (await start(desk, model=model, beside=True)).conversation("chat")
    first = await gate.holding(chat.send("Book Monday"))
    second = await steer(other, "make that Tuesday")
    gate.open()
    first, second = await first, await second
    assert booked == ["Tuesday"]
    assert first.messages == second.messages == ["booked Tuesday"]
    assert first.usage == second.usage and first.usage.model_calls == 3
    replies = [event for event in await chat.events() if event.kind == "replied"]
    assert first.usage.input_tokens == sum(reply.tokens.input for reply in replies) and replies[0].tokens.input
    assert await said(chat) == ["Book Monday", "make that Tuesday", "booked Tuesday"]


async def test_a_payment_that_is_running_finishes_and_the_next_request_has_its_result_and_the_message(chat_with):
    gate = Gate()

    async def pay():
        await gate()
        return "paid"

    model = Play(desk=[[call("pay"), call("transfer_to_other")], everything])
    chat = await chat_with(Agent("desk", tools=[pay, handoff(Agent("other"))]), model=model, on_busy="steer")
    first = await gate.holding(chat.send("Pay"))
    await chat.send("and send a receipt", wait=False)
    gate.open()
    turn = await first
    assert (turn.status, turn.agent, turn.pending) == ("done", "desk", [])
    assert results(model.requests[-1])[0] == "paid" and last(model.requests[-1]) == "and send a receipt"


async def test_a_worker_starts_nothing_new_and_reports_what_it_did(chat_with):
    gate, ran = Gate(), []

    async def look(what: str):
        ran.append(what)
        return f"saw {what}"

    async def more(request):
        await gate()
        return [call("transfer_to_other"), call("look", what="second")]

    worker = Agent("worker", tools=[look, handoff(Agent("other"))])
    model = Play(desk=[call("ask_worker", request="go"), everything], worker=[call("look", what="first"), more])
    chat = await chat_with(Agent("desk", tools=[delegate(worker)]), model=model)
    first = await gate.holding(chat.send("Look"))
    second = await steer(chat, "stop")
    gate.open()
    assert "saw first" in (await first).text and (await second).text.endswith("stop")
    assert ran == ["first"]


async def test_steering_withdraws_the_users_own_pauses_and_leaves_a_reviewers(chat_with):
    gate, ran = Gate(), []
    mine = tool(lambda: ran.append("mine"), name="mine", approval=True)
    held = tool(lambda: ran.append("held"), name="held", approval=True, on_message="hold")

    async def slow():
        await gate()

    model = Play(desk=[[call("mine"), call("held"), call("slow")], last])
    chat = await chat_with(Agent("desk", tools=[mine, held, slow]), model=model)
    first = await gate.holding(chat.send("Go"))
    await until(lambda: _pending(chat, 2))
    second = await steer(chat, "wait")
    gate.open()
    (pause,) = (await first).pending
    assert (await second).pending == [pause] and pause.tool == "held"
    assert (await chat.approve(pause.id, by="dana")).text == "wait"
    assert ran == ["held"]


async def _pending(chat, count):
    return len((await chat.status()).pending) == count


async def test_a_steered_message_answers_an_open_question_and_has_its_own_turn_once_that_has_ended(chat_with):
    chat = await chat_with(
        Agent("desk", tools=[ask_user]), model=Play(desk=[call("ask_user", question="Day?"), last]), on_busy="steer"
    )
    await chat.send("Book")
    assert (await chat.send("Friday")).messages == ["Day?", "Friday"]
    assert (await chat.send("Thanks")).messages == ["Thanks"]


@pytest.mark.parametrize(("steered", "status", "text"), [("fine", "done", "fine"), ("rude", "stopped", "Be kind.")])
async def test_guards_see_each_steered_message_and_the_latest_decides_the_turn(chat_with, steered, status, text):
    gate = Gate()
    kind = guards.input(lambda check: guards.Block("Be kind.") if "rude" in check.text else None)
    model = Play(desk=[gate.then(last)])
    chat = await chat_with(Agent("desk", guards=[kind]), model=model)
    first = await gate.holding(chat.send("Hello"))
    for message in ("so rude", steered):
        await chat.send(message, on_busy="steer", wait=False)
    gate.open()
    assert ((await first).status, (await first).text) == (status, text)
    assert (await chat.send("Sorry")).text == "Sorry"
    assert "rude" not in everything(model.requests[-1])


async def test_the_router_sees_a_steered_message(chat_with):
    gate = Gate()
    desk = Agent("desk", tools=[handoff(Agent("billing"))], router=lambda to: "bill" in to.text and "billing")
    chat = await chat_with(desk, model=Play(desk=[gate.then("Hello.")], billing=["Billing here."]))
    first = await gate.holding(chat.send("Hi"))
    await steer(chat, "about my bill")
    gate.open()
    assert (await first).messages == ["Billing here."]


async def test_take_back_keeps_the_keys_that_a_steered_message_or_a_notice_set(chat_with):
    gate = Gate()
    desk = Agent("desk", tools=[handoff(Agent("billing"), on_failure=[take_back()])])
    model = Play(desk=[call("transfer_to_billing"), "Back."], billing=[gate.then(lambda _: 1 / 0)])
    chat = await chat_with(desk, model=model)
    first = await gate.holding(chat.send("Hi"))
    await chat.send("in French", on_busy="steer", state={"language": "fr"}, wait=False)
    await chat.post("paid", by="bank", state={"paid": True}, wait=False)
    gate.open()
    assert ((await first).text, (await first).state) == ("Back.", {"language": "fr", "paid": True})


async def test_fifty_steered_messages_keep_within_the_budget_and_get_an_answer(chat_with):
    asked, replies = asyncio.Queue(), asyncio.Semaphore(0)

    async def reply(request):
        asked.put_nowait(request)
        await replies.acquire()
        return last(request)

    chat = await chat_with(Agent("desk"), model=FunctionModel(reply), budget=Budget(model_calls=8), on_busy="steer")
    await chat.send("message 0", wait=False)
    for number in range(1, 51):
        await chat.send(f"message {number}", wait=False)
        if number % 5 == 0 and not asked.empty():
            asked.get_nowait()
            replies.release()
    for _ in range(50):
        replies.release()
    assert (await chat.wait()).text
    calls = 0
    for kind in await kinds(chat):
        calls = 0 if kind == "began" else calls + (kind == "asked")
        assert calls <= 8
    assert await said(chat, "user") == [f"message {number}" for number in range(51)]


@pytest.mark.parametrize("what", ["steer", "queue", "notice"])
async def test_what_arrives_during_a_turn_does_not_stop_its_clock(chat_with, clock, what):
    gate = Gate()
    model = Play(desk=[call("work", request=""), "Over."])
    chat = await chat_with(
        Agent("desk", tools=[tool(gate.then("ok"), name="work")]), model=model, budget=Budget(seconds=600)
    )
    first = await gate.holding(chat.send("Go"))
    clock.advance(700)
    await (chat.post("x", by="job", wait=False) if what == "notice" else chat.send("x", on_busy=what, wait=False))
    gate.open()
    assert "seconds=600" in (await first).reason


@pytest.mark.parametrize("ending", ["fails", "is cancelled", "is left by its process"])
async def test_a_steered_message_is_kept_once_however_its_turn_ends(start, ending):
    gate, failures = Gate(), [RuntimeError("down")] * (ending == "fails")

    def reply(request):
        if failures:
            raise failures.pop()
        return last(request)

    model = Play(desk=[gate.then(reply)])
    runtime = await start(Agent("desk"), model=model)
    chat = runtime.conversation("chat")
    await chat.send("one", wait=False)
    await gate.reached()
    await chat.send("two", on_busy="steer", key="two", wait=False)
    if ending == "is cancelled":
        assert (await chat.cancel()).status == "cancelled"
    elif ending != "fails":
        await runtime.close(grace=0)
        chat = (await start(Agent("desk"), model=model, beside=True)).conversation("chat")
    gate.open()
    await chat.wait()
    await chat.send("two", on_busy="steer", key="two")
    await chat.send("three")
    assert await said(chat, "agent") == ["two", "three"][ending == "is cancelled" :]
    assert [m.text for m in model.requests[-1].messages if m.role == "user"] == ["one", "two", "three"]


async def test_a_queued_message_is_in_the_transcript_at_once_and_is_answered_after_a_crash(start):
    gate = Gate()
    model = Play(desk=[gate.then(last)])
    runtime = await start(Agent("desk"), model=model)
    chat = runtime.conversation("chat")
    await chat.send("one", wait=False)
    await gate.reached()
    assert (await chat.send("two", wait=False)).status == "running"
    assert await said(chat) == ["one", "two"]
    await runtime.close(grace=0)
    gate.open()
    chat = (await start(Agent("desk"), model=model, beside=True)).conversation("chat")
    assert (await chat.wait()).text == "two"
    assert await said(chat, "agent") == ["one", "two"]


async def test_a_root_flow_finishes_its_running_step_and_starts_again_with_the_new_message(chat_with):
    gate, ran = Gate(), []

    async def step(what: str, ctx: Context):
        ran.append(what)
        await gate()
        ctx.state[what] = True

    @flow
    async def job(ctx, request: str):
        await ctx.call(tool(step), what=f"look {request}")
        await ctx.call(tool(step), what=f"book {request}")
        return request

    chat = await chat_with(job)
    first = await gate.holding(chat.send("Monday"))
    await steer(chat, "Tuesday")
    gate.open()
    assert (await first).messages == ["Tuesday"]
    assert ran == list((await first).state) == ["look Monday", "look Tuesday", "book Tuesday"]


async def test_a_summary_keeps_the_steered_message_word_for_word(chat_with):
    gate = Gate()
    model = Play(desk=[gate.then(last)])
    compaction = Compaction(tokens=200, keep=0, model=FunctionModel(lambda request: "a summary"))
    chat = await chat_with(Agent("desk"), model=model, compaction=compaction)
    first = await gate.holding(chat.send("long " * 300))
    await steer(chat, "Tuesday")
    gate.open()
    assert (await first).text == "Tuesday" and "a summary" in everything(model.requests[-1])


async def test_a_fork_before_a_steered_message_is_heard_reads_it_and_erasure_leaves_nothing(chat_with):
    booked, gate = [], Gate()
    desk, model = travel(booked, gate)
    chat = await chat_with(desk, model=model)
    await chat.send("Book Monday", wait=False)
    await gate.reached()
    await chat.send("make that Tuesday", on_busy="steer", wait=False)
    fork = await chat.fork()
    await chat.redact()
    gate.open()
    assert await said(chat) == [] and (await chat.wait()).status == "done"
    assert (await fork.resume()).text == "booked Tuesday" and booked == ["Tuesday"]
    await chat.delete()
    with pytest.raises(NotFound):
        await chat.fork()


async def test_steering_survives_a_crash_after_every_event():
    async def scenario(start):
        booked, gate = [], Gate()
        desk, model = travel(booked, gate)
        chat = start(desk, model=model, on_busy="steer", on_doubt=lambda _: "happened" if booked else "run_again")
        await chat.send("Book Monday", wait=False)
        await chat.send("make that Tuesday", wait=False)
        gate.open()
        assert (await chat.wait()).status == "done"
        assert booked == ["Tuesday"] and len(await said(chat, "agent")) == 1

    assert await crash_everywhere(scenario) > 10


async def test_an_approved_worker_that_has_not_begun_gives_way_to_a_steering_message(chat_with):
    gate = Gate()

    async def prepare(request: str):
        await gate()

    model = Play(desk=[call("ask_payer", request="Pay"), last], payer=["Paid."])
    edge = delegate(Agent("payer"), approval=True, on_transfer=prepare)
    chat = await chat_with(Agent("desk", tools=[edge]), model=model)
    approving = await gate.holding(chat.approve((await chat.send("Pay")).pending[0].id, by="dana"))
    sending = await steer(chat, "Wait")
    gate.open()
    await asyncio.gather(approving, sending)
    assert not model.asked("payer") and "a new message came first" in everything(model.asked("desk")[-1])
