import asyncio
import threading

import pytest

from segue import Agent, Context, InvalidInput, OutcomeUnknown, delegate, handoff, tool, views
from segue.testing import call
from tests.support.scripts import Gate, Play, all_results, everything, kinds, last, results, until


class Bank:
    """A payment that hangs until it is let go."""

    def __init__(self, **options):
        self.keys, self.started, self.go = [], asyncio.Event(), asyncio.Event()

        @tool(**options)
        async def pay(ctx: Context, amount: float = 5) -> str:
            self.keys.append(ctx.key)
            self.started.set()
            await self.go.wait()
            return "paid"

        self.pay = pay


def fast() -> str:
    return "fast result"


async def test_cancel_keeps_finished_results_and_an_identical_call_then_needs_approval(chat_with):
    bank = Bank()
    a = Agent("a", tools=[fast, bank.pay, handoff(Agent("b"))])
    model = Play(a=[[call("fast"), call("pay"), call("transfer_to_b")], call("pay", amount=5.0), last])
    chat = await chat_with(a, model=model)
    sending = asyncio.create_task(chat.send("go"))
    await bank.started.wait()
    await until(lambda: has(chat, "settled"))
    assert (await (await chat_with(beside=True)).cancel()).status == "cancelled"
    assert (await sending).status == "cancelled"
    turn = await chat.send("again")
    kept, unknown, move = results(model.requests[-1])
    assert kept == "fast result" and "unknown" in unknown and "cancelled" in move
    assert [pause.kind for pause in turn.pending] == ["approval"] and len(bank.keys) == 1
    bank.go.set()
    assert (await chat.approve(turn.pending[0].id, by="dana")).text == "paid"


async def has(chat, kind):
    return kind in await kinds(chat)


async def test_cancelling_the_root_reaches_a_workers_tool_and_leaks_nothing(chat_with, backend):
    bank, seen, entered = Bank(), threading.Event(), threading.Event()

    def patient(ctx: Context) -> None:
        entered.set()
        while not ctx.cancelled:
            seen.wait(0.005)
        seen.set()
        raise RuntimeError("gave up")

    lead = Agent("lead", tools=[delegate(Agent("w", tools=[bank.pay, patient]))])
    model = Play(
        lead=[[call("ask_w", request="pay"), call("ask_w", request="patient")], last], w=[lambda r: call(last(r))]
    )
    chat = await chat_with(lead, model=model)
    await chat.status()
    before = asyncio.all_tasks()
    sending = asyncio.create_task(chat.send("go"))
    await bank.started.wait()
    await until(entered.is_set)
    await chat.cancel()
    assert (await sending).status == "cancelled"
    await until(seen.is_set)
    assert len(model.requests) == 3
    assert backend in ("postgres", "temporal") or asyncio.all_tasks() <= before
    assert (await chat.send("next")).text == "next"


async def test_cancel_during_a_model_call_and_during_a_pause(chat_with):
    asked = asyncio.Event()

    async def hang(request):
        if last(request) != "hang":
            return call("pay") if last(request) == "pay" else "fine"
        asked.set()
        return await asyncio.Event().wait()

    chat = await chat_with(Agent("a", tools=[Bank(approval=True).pay]), model=Play(a=[hang]))
    assert (await chat.cancel()).status == "done"
    sending = asyncio.create_task(chat.send("hang"))
    await asked.wait()
    await chat.cancel()
    assert (await sending).status == "cancelled"
    assert (await chat.send("pay")).status == "paused"
    turn = await (await chat_with(beside=True)).cancel()
    assert (turn.status, turn.pending) == ("cancelled", [])
    assert (await chat.resume()).status == "cancelled"
    assert (await chat.send("hello")).text == "fine"


async def test_a_receiver_is_told_of_an_unknown_outcome_under_any_view(chat_with):
    bank = Bank()
    a = Agent("a", tools=[bank.pay, handoff(Agent("b"), view=views.none)])
    chat = await chat_with(a, model=Play(a=[call("pay"), call("transfer_to_b")], b=[everything]))
    sending = asyncio.create_task(chat.send("go"))
    await bank.started.wait()
    await chat.cancel()
    await sending
    assert "in doubt" in (text := (await chat.send("on")).text) and "pay" in text


@pytest.mark.parametrize(
    ("outcome", "result", "runs", "told"),
    [
        ("happened", {"ref": 7}, 1, '{"ref":7}'),
        ("did_not_happen", None, 1, "did not happen"),
        ("run_again", None, 2, "paid"),
    ],
)
async def test_a_payment_that_times_out_is_in_doubt_until_resolved(chat_with, outcome, result, runs, told):
    bank = Bank(timeout=0.05)
    a, model = Agent("a", tools=[bank.pay]), Play(a=[call("pay"), last])
    chat = await chat_with(a, model=model)
    (pause,) = (await chat.send("go")).pending
    bank.go.set()
    chat = await chat_with(a, model=model)
    assert pause.kind == "in_doubt" and (await chat.resume()).pending == [pause]
    with pytest.raises(InvalidInput):
        await chat.approve(pause.id, by="dana")
    assert (await chat.send("Well?")).pending == [pause] and len(bank.keys) == 1
    turn = await chat.resolve(pause.id, outcome, by="dana", result=result)
    assert told in turn.messages[0] and turn.text == "Well?" and bank.keys == bank.keys[:1] * runs


async def test_an_idempotent_tool_that_times_out_runs_again_with_the_same_key(chat_with):
    bank = Bank(timeout=0.02, idempotent=True)
    turn = await (await chat_with(Agent("a", tools=[bank.pay]), model=Play(a=[call("pay"), last]))).send("go")
    assert "timed out" in turn.text and bank.keys == bank.keys[:1] * 3


async def test_a_tool_can_say_that_its_outcome_is_unknown(chat_with):
    def pay() -> None:
        raise OutcomeUnknown("the line went dead")

    (pause,) = (await (await chat_with(Agent("a", tools=[pay]), model=Play(a=[call("pay")]))).send("go")).pending
    assert pause.kind == "in_doubt" and "the line went dead" in pause.reason


async def test_a_threads_late_result_settles_its_doubt(chat_with):
    go = threading.Event()

    @tool(timeout=0.05)
    def pay(ctx: Context) -> str:
        go.wait(20)
        ctx.state["paid"] = True
        return "paid late"

    chat = await chat_with(Agent("a", tools=[pay]), model=Play(a=[call("pay"), all_results]))
    assert (await chat.send("go")).pending[0].kind == "in_doubt"
    go.set()

    async def done():
        return (await chat.status()).status == "done"

    await until(done)
    turn = await chat.status()
    assert (turn.text, turn.state) == ("paid late", {"paid": True})


async def test_a_late_result_after_a_cancel_is_put_on_record(chat_with):
    go, entered = threading.Event(), threading.Event()

    def pay() -> str:
        entered.set()
        go.wait(20)
        return "paid late"

    chat = await chat_with(Agent("a", tools=[pay]), model=Play(a=[call("pay"), everything]))
    sending = asyncio.create_task(chat.send("go"))
    await until(entered.is_set)
    await chat.cancel()
    await sending
    go.set()
    await until(lambda: has(chat, "late"))
    assert "paid late" in (await chat.send("and?")).text


async def test_a_cancel_from_another_process_does_not_wait_for_a_deps_function(chat_with):
    gate, model = Gate(), Play(a=["Hello."])
    chat = await chat_with(Agent("a"), model=model, deps=gate.then(None))
    sending = await gate.holding(chat.send("go"))
    assert (await (await chat_with(beside=True)).cancel()).status == "cancelled"
    assert ((await sending).status, model.requests) == ("cancelled", [])
