"""One decision has one effect, wherever the conversation is forked."""

import pytest

from segue import Agent, Context, OutcomeUnknown, delegate, detour, flow, handoff, tool
from segue.testing import FunctionModel, call
from tests.support.scripts import Gate


def paying(ledger):
    @tool
    async def pay(ctx: Context) -> str:
        ledger.append(ctx.conversation)
        return "paid"

    return pay


def first_tool(request):
    """Each agent calls its first tool, and says so once it has a result."""
    return "Done." if request.messages[-1].role == "tool" else call(request.tools[0].name, **needs(request.tools[0]))


def needs(spec):
    return dict.fromkeys(spec.parameters.get("required", ()), "go")


def behind_an_edge(edge):
    return lambda pay: Agent("desk", tools=[edge(Agent("payer", tools=[pay]), approval=True, on_message="hold")])


def behind_a_tool_that_hands_off(pay):
    payer = Agent("payer", tools=[pay])
    return Agent("desk", tools=[tool(lambda: payer, name="allow", approval=True, on_message="hold", transfers=[payer])])


def behind_a_question(pay, target=None):
    @flow(uses=[target] if target else [])
    async def refund(ctx, request: str) -> str:
        if not await ctx.ask("Refund?", output=bool, on_message="hold"):
            return "refused"
        return await (ctx.call(pay) if target is None else ctx.call(target, request))

    return refund


def behind_a_question_and_an_agent(pay):
    return behind_a_question(pay, Agent("payer", tools=[pay]))


def behind_an_inner_flow(gate):
    def build(pay):
        @flow
        async def check(ctx, request: str) -> bool:
            return await gate(ctx)

        @flow(uses=[check])
        async def refund(ctx, request: str) -> str:
            return await ctx.call(pay) if await ctx.call(check, request) else "refused"

        return refund

    return build


ALLOW = tool(lambda: True, name="allow", approval=True, on_message="hold")
GATES = {
    "delegate": behind_an_edge(delegate),
    "handoff": behind_an_edge(handoff),
    "detour": behind_an_edge(detour),
    "tool": behind_a_tool_that_hands_off,
    "question": behind_a_question,
    "question, agent": behind_a_question_and_an_agent,
    "inner question": behind_an_inner_flow(lambda ctx: ctx.ask("Refund?", output=bool, on_message="hold")),
    "inner step": behind_an_inner_flow(lambda ctx: ctx.call(ALLOW)),
}


async def allow(chat, pause):
    if pause.kind == "in_doubt":
        return await chat.resolve(pause.id, "run_again", by="dana")
    if pause.kind == "question":
        return await chat.answer(pause.id, True, by="dana")
    return await chat.approve(pause.id, by="dana")


async def decided_once(chat_with, gate, ledger):
    chat = await chat_with(GATES[gate](paying(ledger)), model=FunctionModel(first_tool))
    assert (await allow(chat, *(await chat.send("go")).pending)).status == "done"
    return chat, await chat.events()


@pytest.mark.parametrize("gate", GATES)
async def test_a_fork_at_any_event_asks_a_reviewer_again_before_it_pays(chat_with, gate):
    ledger = []
    chat, events = await decided_once(chat_with, gate, ledger)
    paid = next(event.seq for event in events if event.kind == "settled" and event.tool == "pay")
    for at in range(3, len(events) + 1):
        fork = await chat.fork(at=at)
        turn = await fork.resume()
        assert fork.id not in ledger and (turn.pending or at >= paid), at
        for _ in range(2):
            for pause in turn.pending:
                assert (pause.hold, pause.fork, pause.reason.count("This is a fork")) == (True, chat.id, 1), at
                turn = await allow(fork, pause)
        assert (turn.status, ledger.count(fork.id)) == ("done", int(at < paid)), at


async def test_a_fork_can_answer_a_flows_question_otherwise(chat_with):
    ledger = []
    chat, events = await decided_once(chat_with, "question", ledger)
    fork = await chat.fork(at=next(e.seq for e in events if e.kind == "called" and e.call.name == "pay"))
    (pause,) = (await fork.status()).pending
    assert (await fork.answer(pause.id, False, by="erin")).text == "refused" and ledger == [chat.id]


async def test_what_a_fork_renewed_is_asked_again_in_a_fork_of_it(chat_with):
    ledger = []
    chat, events = await decided_once(chat_with, "delegate", ledger)
    fork = await chat.fork(at=next(event.seq for event in events if event.kind == "delegated"))
    (pause,) = (await fork.resume()).pending
    assert "dana approved ask_payer" in pause.reason
    await fork.approve(pause.id, by="erin")
    second = await fork.fork(at=max(event.seq for event in await fork.events() if event.kind == "decided"))
    (pause,) = (await second.resume()).pending
    assert (pause.fork, pause.hold) == (fork.id, True)
    await second.reject(pause.id, by="erin")
    assert ledger == [chat.id, fork.id]


async def test_an_approved_handoff_is_asked_for_again_in_a_forks_later_turn(chat_with):
    ledger = []
    chat, _ = await decided_once(chat_with, "handoff", ledger)
    fork = await chat.fork()
    (pause,) = (await fork.send("once more")).pending
    await fork.approve(pause.id, by="dana")
    assert (await fork.send("and again")).status == "done" and ledger == [chat.id, fork.id, fork.id]


async def test_a_fork_does_not_repeat_a_call_that_the_original_ruled_out(chat_with):
    ledger = []

    def pay(ctx: Context) -> str:
        ledger.append(ctx.conversation)
        if len(ledger) == 1:
            raise OutcomeUnknown("no answer")
        return "paid"

    model = FunctionModel(lambda request: "Done." if request.messages[-1].text == "paid" else call("pay"))
    chat = await chat_with(Agent("desk", tools=[pay]), model=model)
    await chat.resolve((await chat.send("go")).pending[0].id, "did_not_happen", by="dana")
    fork = await chat.fork(at=next(event.seq for event in await chat.events() if event.kind == "joined"))
    assert [pause.hold for pause in (await fork.resume()).pending] == [True] and ledger == [chat.id] * 2


def assigning(request):
    """The desk gives each message but small talk to one background task. The payer pays once it is told to."""
    said = request.messages[-1]
    if said.role != "user" or said.kind or said.text == "hello":
        return "Done."
    if request.agent == "desk":
        return call("ping") if said.text == "ping" else call("ask_payer", request=said.text, task="bill")
    return call("pay") if "pay" in said.text else call("ping")


async def forks_that_pay(chat, ledger):
    paid = []
    for event in (await chat.events())[2:]:
        fork = await chat.fork(at=event.seq)
        await fork.resume()
        await fork.wait()
        paid += [event.kind] * (fork.id in ledger)
    return paid


async def test_an_approved_background_task_pays_in_no_fork_even_turns_later(chat_with):
    ledger, gate = [], Gate()

    async def model(request):
        if request.agent == "payer":
            await gate()
        return assigning(request)

    edge = delegate(Agent("payer", tools=[paying(ledger)]), background=True, approval=True)
    desk = Agent("desk", tools=[edge, tool(lambda: "pong", name="ping", approval=True)])
    chat = await chat_with(desk, model=FunctionModel(model))
    for text in ("pay it", "ping"):
        await chat.approve((await chat.send(text)).pending[0].id, by="dana")
    gate.open()
    await chat.wait()
    assert ledger == [chat.id] and await forks_that_pay(chat, ledger) == []


async def test_an_approved_request_to_a_running_task_pays_in_no_fork(chat_with):
    ledger, gate = [], Gate()

    async def ping() -> str:
        await gate()
        return "pong"

    payer = Agent("payer", tools=[paying(ledger), ping])
    edge = delegate(payer, background=True, approval=lambda ctx: "pay" in ctx.arguments["request"])
    chat = await chat_with(Agent("desk", tools=[edge]), model=FunctionModel(assigning))
    await chat.send("look it up")
    await gate.reached()
    await chat.approve((await chat.send("pay it")).pending[0].id, by="dana")
    gate.open()
    await chat.wait()
    assert ledger == [chat.id] and await forks_that_pay(chat, ledger) == []


async def test_an_answer_that_came_as_a_message_is_asked_for_again(chat_with):
    ledger = []
    pay = paying(ledger)

    @flow
    async def refund(ctx, request: str) -> str:
        return await ctx.call(pay) if await ctx.ask("How many?", output=int, on_message="answer") else "none"

    chat = await chat_with(refund)
    for text in ("go", "a few", "2"):
        await chat.send(text)
    assert ledger == [chat.id] and await forks_that_pay(chat, ledger) == []
    for event in await chat.events():
        if event.kind == "paused":
            fork = await chat.fork(at=event.seq)
            assert len((await fork.status()).pending) == 1
            assert (await fork.send("1")).text == "paid"


async def test_what_two_approved_is_not_renewed_by_one(chat_with):
    ledger = []
    edge = delegate(Agent("payer", tools=[paying(ledger)]), approval=True, approvers=2)
    chat = await chat_with(Agent("desk", tools=[edge]), model=FunctionModel(first_tool))
    (pause,) = (await chat.send("go")).pending
    for name in ("dana", "erin"):
        await chat.approve(pause.id, by=name)
    fork = await chat.fork(at=next(event.seq for event in await chat.events() if event.kind == "delegated"))
    (pause,) = (await fork.resume()).pending
    await fork.approve(pause.id, by="dana")
    assert ledger == [chat.id]
    await fork.approve(pause.id, by="erin")
    assert ledger == [chat.id, fork.id]


@pytest.mark.parametrize("above", [False, True])
async def test_an_approved_external_call_is_not_offered_again_until_it_is_approved_again(chat_with, above):
    gate = {"approval": True, "on_message": "hold"}
    desk = Agent("desk", tools=[tool(lambda: None, name="wire", external=True, **({} if above else gate))])
    chat = await chat_with(
        Agent("boss", tools=[delegate(desk, **gate)]) if above else desk, model=FunctionModel(first_tool)
    )
    await chat.approve((await chat.send("go")).pending[0].id, by="dana")
    fork = await chat.fork()
    (pause,) = (await fork.status()).pending
    assert (pause.kind, pause.hold) == ("approval", True)
    (pause,) = (await fork.approve(pause.id, by="erin")).pending
    assert pause.kind == "external" and (await fork.answer(pause.id, "sent", by="bank")).status == "done"
