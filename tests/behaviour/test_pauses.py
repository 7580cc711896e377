import asyncio

import pytest

from segue import (
    Agent,
    Busy,
    Context,
    InvalidInput,
    NotPending,
    TurnFailed,
    ask_user,
    delegate,
    detour,
    handoff,
    tool,
)
from segue.testing import Script, call
from tests.support.scripts import Play, all_results, everything, last, until


def paying(ledger, **options):
    @tool(**{"approval": True, **options})
    async def pay(amount: int) -> str:
        ledger.append(amount)
        return f"paid {amount}"

    return pay


def three_deep(ledger):
    agent = Agent("c", tools=[paying(ledger)])
    for name in ("b", "a", "lead"):
        agent = Agent(name, tools=[delegate(agent)])
    asks = {name: [call(f"ask_{to}", request="go"), last] for name, to in [("lead", "a"), ("a", "b"), ("b", "c")]}
    return agent, Play(asks, c=[call("pay", amount=5), last])


@pytest.mark.parametrize(
    ("verb", "options", "paid", "told"),
    [("approve", {}, [5], "paid 5"), ("approve", {"arguments": {"amount": 3}}, [3], '{"amount":3}'),
     ("reject", {"reason": "too much"}, [], "rejected by dana. Reason: too much")],
)  # fmt: skip
async def test_a_deep_approval_is_settled_in_a_new_process(chat_with, verb, options, paid, told):
    ledger = []
    lead, model = three_deep(ledger)
    (pause,) = (await (await chat_with(lead, model=model)).send("go")).pending
    assert (pause.kind, pause.path, pause.tool, pause.arguments) == (
        "approval",
        ("lead", "a", "b", "c"),
        "pay",
        {"amount": 5},
    )
    chat = await chat_with(lead, model=model)
    seq = (await chat.status()).seq
    turn = await getattr(chat, verb)(pause.id, by="dana", **options)
    assert (turn.status, ledger) == ("done", paid) and told in turn.text
    decided, then = (await chat.events(after=seq))[:2]
    assert (decided.by, then.kind) == ("dana", "started" if paid else "settled")


async def test_parallel_pauses_keep_their_ids_and_each_answer_reaches_its_own_call(chat_with):
    lead = Agent("lead", tools=[delegate(Agent("w", tools=[ask_user]))])
    model = Play(
        lead=[[call("ask_w", request=n) for n in "123"], all_results],
        w=[lambda r: call("ask_user", question=last(r)), last],
    )
    turn = await (await chat_with(lead, model=model)).send("go")
    ids = {pause.arguments["question"]: pause.id for pause in turn.pending}
    for n in "231":
        assert {pause.id for pause in turn.pending} == set(ids.values())
        turn = await (await chat_with(lead, model=model)).answer(ids.pop(n), f"answer {n}", by="kim")
    assert turn.text == "answer 1 | answer 2 | answer 3"


async def test_a_reader_who_leaves_at_the_pause_loses_nothing(chat_with):
    ledger, listed = [], []

    async def listing() -> str:
        await asyncio.sleep(0.05)
        listed.append(1)
        return "three files"

    a = Agent("a", tools=[paying(ledger), listing])
    model = Play(a=[[call("pay", amount=1), call("listing")], all_results])
    async for event in (await chat_with(a, model=model)).stream("go"):
        if event.kind == "paused":
            break
    turn = await (await chat_with(a, model=model)).approve(event.pause.id, by="dana")
    assert (turn.text, listed) == ("paid 1 | three files", [1])


async def test_a_failure_after_an_approved_tool_resumes_from_its_result(chat_with):
    ledger = []
    model = Script(a=[call("pay", amount=5), RuntimeError("HTTP 500"), last])
    chat = await chat_with(Agent("a", tools=[paying(ledger)]), model=model)
    (pause,) = (await chat.send("go")).pending
    with pytest.raises(TurnFailed, match="HTTP 500") as failure:
        await chat.approve(pause.id, by="dana")
    assert failure.value.turn.status == "failed"
    with pytest.raises(NotPending):
        await chat.approve(pause.id, by="dana")
    assert ((await chat.resume()).text, ledger) == ("paid 5", [5])


async def test_racing_approvals_run_the_tool_once(chat_with):
    ledger = []
    a, model = Agent("a", tools=[paying(ledger)]), Play(a=[call("pay", amount=5), last])
    chats = [await chat_with(a, model=model, beside=True) for _ in range(2)]
    (pause,) = (await chats[0].send("go")).pending
    ends = await asyncio.gather(*(chat.approve(pause.id, by="dana") for chat in chats * 2), return_exceptions=True)
    assert ledger == [5] and sum(isinstance(end, NotPending) for end in ends) == 3


async def test_identical_calls_each_need_their_own_approval(chat_with):
    ledger = []
    model = Play(a=[[call("pay", amount=5)] * 2, call("pay", amount=5), "done"])
    chat = await chat_with(Agent("a", tools=[paying(ledger)]), model=model)
    turn = await chat.send("go")
    for count in (1, 2, 3):
        turn = await chat.approve(turn.pending[0].id, by="dana")
        assert len(ledger) == count
    assert turn.status == "done"


async def test_an_invalid_decision_leaves_the_pause_open(chat_with):
    ledger = []
    chat = await chat_with(Agent("a", tools=[paying(ledger)]), model=Play(a=[call("pay", amount=5), last]))
    before = await chat.send("go")
    id = before.pending[0].id
    for attempt in (
        lambda: chat.approve(id, by=""),
        lambda: chat.approve(id, by="dana", arguments={"amount": "lots"}),
        lambda: chat.approve(id, by="dana", arguments={}),
        lambda: chat.answer(id, "yes", by="dana"),
        lambda: chat.resolve(id, "happened", by="dana"),
    ):
        with pytest.raises(InvalidInput):
            await attempt()
    before.pending[0].arguments["amount"] = 500
    assert (await chat.status()).head == before.head
    await chat.approve(id, by="dana")
    assert ledger == [5]


async def test_approval_can_depend_on_the_arguments(chat_with):
    ledger = []
    a = Agent("a", tools=[paying(ledger, approval=lambda ctx: ctx.arguments["amount"] > 10)])
    turn = await (await chat_with(a, model=Play(a=[[call("pay", amount=5), call("pay", amount=50)]]))).send("go")
    assert (ledger, [pause.arguments for pause in turn.pending]) == ([5], [{"amount": 50}])


@pytest.mark.parametrize(("edge", "name"), [(handoff, "transfer_to_b"), (detour, "refer_to_b"), (delegate, "ask_b")])
@pytest.mark.parametrize("approved", [True, False])
async def test_an_edge_can_need_approval(chat_with, edge, name, approved):
    a = Agent("a", tools=[edge(Agent("b"), approval=True)])
    model = Play(a=[call(name, request="x"), last], b=["from b"])
    turn = await (await chat_with(a, model=model)).send("go")
    assert not model.asked("b")
    chat = await chat_with(a, model=model)
    turn = await (chat.approve if approved else chat.reject)(turn.pending[0].id, by="dana")
    assert turn.text == ("from b" if approved else "Not run: rejected by dana.")


async def test_a_message_answers_a_sole_question(chat_with):
    chat = await chat_with(
        Agent("a", tools=[ask_user]), model=Play(a=[call("ask_user", question="City?"), all_results])
    )
    assert (await chat.send("weather")).pending[0].reason == "City?"
    turn = await chat.send("Lyon")
    assert (turn.text, turn.usage.model_calls) == ("Lyon", 2)


async def test_a_message_withdraws_open_approvals_and_the_move_beside_them(chat_with):
    ledger = []
    pay = paying(ledger)
    lead = Agent("lead", tools=[pay, delegate(Agent("w", tools=[pay])), handoff(Agent("b"))])
    model = Play(
        lead=[[call("pay", amount=1), call("ask_w", request="x"), call("transfer_to_b")], last],
        w=[call("pay", amount=2)],
    )
    chat = await chat_with(lead, model=model)
    pending = (await chat.send("go")).pending
    turn = await chat.send("Forget it")
    assert (turn.status, turn.agent, turn.text, len(pending)) == ("done", "lead", "Forget it", 2)
    for pause in pending:
        with pytest.raises(NotPending):
            await chat.approve(pause.id, by="dana")
    assert ledger == []


async def test_a_reviewers_approval_stays_and_the_message_is_delivered_afterwards(chat_with):
    ledger = []
    a = Agent("a", tools=[paying(ledger, on_message="hold")])
    model = Play(a=[call("pay", amount=5), last])
    chat = await chat_with(a, model=model)
    (pause,) = (await chat.send("go")).pending
    assert (await chat.send("Any news?", key="news")).pending == [pause]
    chat = await chat_with(a, model=model)
    turn = await chat.approve(pause.id, by="dana")
    assert (turn.messages, ledger) == (["paid 5", "Any news?"], [5])
    assert (await chat.send("Any news?", key="news")).messages == ["Any news?"]


async def test_a_message_withdraws_the_users_pause_and_waits_for_the_reviewers(chat_with):
    mine, theirs = [], []
    a = Agent("a", tools=[paying(mine), paying(theirs, name="wire", on_message="hold")])
    model = Play(a=[[call("pay", amount=1), call("wire", amount=2)], everything])
    chat = await chat_with(a, model=model)
    await chat.send("go")
    (pause,) = (await chat.send("Forget it")).pending
    turn = await chat.approve(pause.id, by="dana")
    assert (mine, theirs) == ([], [2]) and turn.text.endswith("paid 2\nForget it")


async def test_a_message_never_withdraws_a_pause_raised_after_it_arrived(chat_with):
    ledger, asked, go = [], asyncio.Event(), asyncio.Event()

    async def slowly(request):
        asked.set()
        await go.wait()
        return call("pay", amount=5)

    a, model = Agent("a", tools=[paying(ledger)]), Play(a=[slowly, last])
    chat = await chat_with(a, model=model)
    first = asyncio.create_task(chat.send("pay"))
    await asked.wait()
    second = asyncio.create_task(chat.send("hello?"))

    async def stored():
        return len(await chat.transcript()) == 2

    await until(stored)
    go.set()
    (pause,) = (await first).pending
    assert (await second).pending == [pause]
    assert (await chat.approve(pause.id, by="dana")).messages == ["paid 5", "hello?"]


async def test_an_approval_past_its_deadline_counts_as_rejected(chat_with, clock):
    ledger = []
    chat = await chat_with(
        Agent("a", tools=[paying(ledger, deadline=3600)]), model=Play(a=[call("pay", amount=5), last])
    )
    (pause,) = (await chat.send("go")).pending
    clock.advance(3601)
    with pytest.raises(NotPending):
        await chat.approve(pause.id, by="dana")
    turn = await until(lambda: settled(chat))
    assert not ledger and "rejected by deadline" in turn.text


async def settled(chat):
    turn = await chat.status()
    return turn if turn.status == "done" else None


async def test_two_senders_get_two_whole_turns_one_after_the_other(chat_with):
    async def work() -> str:
        await asyncio.sleep(0.02)
        return "ok"

    def reply(request):
        return call("work") if request.messages[-1].role == "user" else request.messages[-3].text

    a, model = Agent("a", tools=[work]), Play(a=[reply])
    chats = [await chat_with(a, model=model, beside=True) for _ in range(2)]
    turns = await asyncio.gather(*(chat.send(str(n)) for n, chat in enumerate(chats * 2)))
    assert [turn.messages for turn in turns] == [["0"], ["1"], ["2"], ["3"]]
    assert [message.role for message in model.requests[-1].messages] == (
        ["user", "assistant", "tool", "assistant"] * 4
    )[:-1]


async def test_a_second_sender_can_be_refused_instead(chat_with):
    asked, go = asyncio.Event(), asyncio.Event()

    async def slowly(request):
        asked.set()
        await go.wait()
        return "done"

    chat = await chat_with(Agent("a"), model=Play(a=[slowly]), on_busy="reject")
    other = await chat_with(Agent("a"), model=Play(a=[slowly]), on_busy="reject", beside=True)
    first = asyncio.create_task(chat.send("one"))
    await asked.wait()
    for each in (chat, other):
        with pytest.raises(Busy):
            await each.send("two")
    assert (await other.status()).status == "running"
    go.set()
    assert (await first).text == "done"


async def test_a_repeated_key_gives_that_messages_own_turn(chat_with):
    model = Play(a=[last])
    chat = await chat_with(Agent("a"), model=model)
    await chat.send("one", key="k")
    await chat.send("two")
    chat = await chat_with(Agent("a"), model=model)
    assert ((await chat.send("one", key="k")).text, len(model.requests)) == ("one", 2)
    with pytest.raises(InvalidInput, match="different message"):
        await chat.send("other", key="k")


async def test_watch_follows_every_verb_of_every_process(chat_with):
    def noisy(ctx: Context) -> None:
        ctx.emit("progress", {"done": 1})

    a, model = Agent("a", tools=[tool(noisy, approval=True)]), Play(a=[call("noisy"), "done"])
    chat, other, seen = await chat_with(a, model=model), await chat_with(beside=True), []

    async def follow():
        async for event in other.watch():
            seen.append(event)
            if event.kind == "ended" and event.status == "done":
                return

    watcher = asyncio.create_task(follow())
    await chat.approve((await chat.send("go")).pending[0].id, by="dana")
    await asyncio.wait_for(watcher, 20)
    assert seen == await chat.events()
    assert [(e.name, e.data) for e in seen if e.kind == "emitted"] == [("progress", {"done": 1})]
