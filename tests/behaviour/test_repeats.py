"""The less obvious ways in which a payment could be made twice."""

import asyncio
import threading

import pytest

from segue import Agent, Context, StepFailed, ToolError, TurnFailed, delegate, detour, flow, guards, retry, tool, views
from segue._runtime.core import Core
from segue.testing import Script, call
from tests.support.scripts import Play, everything, kinds, last, until

DOWN = ConnectionError("down")


def untidy(paid, started, seen, **options):
    @tool(**options)
    async def pay(ctx: Context) -> str:
        paid.append(5)
        started.set()
        try:
            await asyncio.sleep(60)
        finally:
            seen.append(ctx.cancelled)
            raise ConnectionError("closing the connection failed")

    return pay


async def test_a_timeout_is_a_doubt_even_if_the_clean_up_raises(chat_with):
    paid, seen = [], []
    a = Agent("a", tools=[untidy(paid, asyncio.Event(), seen, timeout=0.05)])
    turn = await (await chat_with(a, model=Play(a=[call("pay"), call("pay"), "end"]))).send("go")
    assert ([pause.kind for pause in turn.pending], paid, seen) == (["in_doubt"], [5], [True])


async def test_a_cancel_gates_the_repeat_even_if_the_clean_up_raises(chat_with):
    paid, started, seen = [], asyncio.Event(), []
    chat = await chat_with(Agent("a", tools=[untidy(paid, started, seen)]), model=Play(a=[call("pay")]))
    sending = asyncio.create_task(chat.send("go"))
    await started.wait()
    await chat.cancel()
    await sending
    turn = await chat.send("again")
    assert ([pause.kind for pause in turn.pending], paid, seen) == (["approval"], [5], [True])


async def test_a_tool_whose_task_group_fails_is_only_an_error(chat_with):
    async def fail():
        await asyncio.sleep(0)
        raise ValueError("no")

    async def both(ctx: Context) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
        except* ValueError:
            pass
        raise ToolError(f"one of them failed; cancelled: {ctx.cancelled}")

    chat = await chat_with(Agent("a", tools=[both]), model=Play(a=[call("both"), last]))
    assert (await chat.send("go")).text == "one of them failed; cancelled: False"


class SlowBank:
    def __init__(self, **options):
        self.paid, self.go = [], threading.Event()

        @tool(**options)
        def pay() -> str:
            self.paid.append(5)
            self.go.wait(30)
            return "receipt for a customer"

        self.agent = Agent("a", tools=[pay])


async def test_a_cancelled_payment_that_finishes_after_all_still_gates_its_repeat(chat_with):
    bank = SlowBank()
    chat = await chat_with(bank.agent, model=Play(a=[call("pay")]))
    sending = asyncio.create_task(chat.send("go"))
    await until(lambda: bank.paid)
    await chat.cancel()
    await sending
    bank.go.set()

    async def recorded():
        return "late" in await kinds(chat)

    await until(recorded)
    assert ([pause.kind for pause in (await chat.send("again")).pending], bank.paid) == (["approval"], [5])


async def test_a_late_result_stays_out_of_a_redacted_conversation(start, monkeypatch):
    bank, submitted = SlowBank(timeout=0.05), asyncio.Event()
    runtime = await start(bank.agent, model=Play(a=[call("pay"), last]))
    record = Core.record_late
    monkeypatch.setattr(Core, "record_late", lambda *args: (record(*args), submitted.set()))
    chat = runtime.conversation("chat")
    await chat.send("go")
    await chat.redact()
    bank.go.set()
    await submitted.wait()
    assert (await kinds((await start()).conversation("chat")))[-1] == "redacted"


async def test_a_detours_caller_is_told_of_a_call_in_doubt(chat_with):
    started = asyncio.Event()
    b = Agent("b", tools=[untidy([], started, [])])
    back = call("complete_or_escalate", status="escalate")
    model = Play(a=[call("refer_to_b", request="r"), everything], b=[call("pay"), back])
    chat = await chat_with(Agent("a", tools=[detour(b, view=views.full)]), model=model)
    sending = asyncio.create_task(chat.send("go"))
    await started.wait()
    await chat.cancel()
    await sending
    text = (await chat.send("again")).text
    assert "in doubt" in text and "pay {}" in text


async def test_a_worker_at_any_depth_is_told_of_an_open_approval(chat_with):
    x = Agent("x")
    a = Agent("a", tools=[tool(lambda: "ok", name="refund", approval=True), delegate(Agent("w", tools=[delegate(x)]))])
    model = Play(a=[[call("refund"), call("ask_w", request="r")]], w=[call("ask_x", request="r"), "done"], x=["done"])
    await (await chat_with(a, model=model)).send("go")
    assert all("refund {}" in everything(model.asked(name)[0]) for name in ("w", "x"))


async def test_a_worker_is_not_told_of_another_workers_approval(chat_with):
    w = Agent("w", tools=[tool(lambda: "ok", name="refund", approval=True)])
    model = Play(a=[[call("ask_w", request="one"), call("ask_w", request="two")]], w=[call("refund")])
    await (await chat_with(Agent("a", tools=[delegate(w)]), model=model)).send("go")
    assert sorted(map(everything, model.asked("w"))) == ["one", "two"]


def retried(target):
    return Agent("lead", tools=[delegate(target, on_failure=[retry(2, delay=0)])])


async def test_a_retried_flow_does_not_repeat_its_finally(chat_with):
    paid, a = [], Agent("a")

    def pay(amount: int) -> str:
        paid.append(amount)
        return "receipt"

    @flow(uses=[a])
    async def job(ctx, request: str):
        try:
            answer = await ctx.call(a, request)
        finally:
            receipt = await ctx.step(pay, 5)
        return f"{answer} {receipt}"

    model = Script(lead=[call("ask_job", request="x"), last], a=[DOWN, DOWN, "fine"])
    assert (await (await chat_with(retried(job), model=model)).send("go")).text == "fine receipt"
    assert paid == [5]


async def test_a_resumed_flow_takes_a_like_step_on_another_line_afresh(chat_with):
    status, a = ["new"], Agent("a")

    def read() -> str:
        return status[-1]

    @flow(uses=[a])
    async def job(ctx, request: str):
        try:
            await ctx.call(a, request)
        except StepFailed:
            await ctx.step(read)
            raise
        await ctx.step(lambda: status.append("done"))
        return await ctx.step(read)

    chat = await chat_with(job, model=Script(a=[DOWN, "ok"]))
    with pytest.raises(TurnFailed):
        await chat.send("go")
    assert (await chat.resume()).text == "done"


async def test_a_retried_flow_does_not_restart_a_fallback_that_paid_and_failed(chat_with):
    paid = []
    a, backup = Agent("a"), Agent("backup", tools=[tool(lambda: paid.append(5), name="pay")])

    @flow(uses=[a, backup])
    async def job(ctx, request: str):
        try:
            return await ctx.call(a, request)
        except StepFailed:
            await ctx.attempt(backup, request)
            raise

    model = Play(lead=[call("ask_job", request="x"), last], a=[DOWN], backup=[call("pay"), DOWN])
    assert "down" in (await (await chat_with(retried(job), model=model)).send("go")).text
    assert paid == [5]


async def test_a_step_whose_result_was_withheld_is_not_run_again(chat_with):
    paid = []
    pay = tool(lambda: paid.append(5), name="pay", guards=[guards.result(lambda check: guards.Block("secret"))])

    @flow(uses=[pay])
    async def job(ctx, request: str):
        return await ctx.call(pay)

    chat = await chat_with(job)
    for verb in (lambda: chat.send("go"), chat.resume):
        with pytest.raises(TurnFailed, match="withheld"):
            await verb()
    assert paid == [5]


async def test_retry_does_not_ask_again_for_a_rejected_step(chat_with):
    pay = tool(lambda: "paid", name="pay", approval=True)

    @flow(uses=[pay])
    async def job(ctx, request: str):
        return await ctx.call(pay)

    chat = await chat_with(retried(job), model=Play(lead=[call("ask_job", request="x"), last]))
    turn = await chat.reject((await chat.send("go")).pending[0].id, by="reviewer")
    assert turn.status == "done" and "rejected by reviewer" in turn.text
