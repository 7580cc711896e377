import asyncio
import threading

import pytest

from segue import Agent, Budget, Context, ModelError, TurnFailed, delegate, flow, tool
from segue._runtime.runtime import core_of
from segue.testing import call
from tests.support.limits import LONG
from tests.support.postgres import connect
from tests.support.temporal import calls_then_echoes, fresh_queue, reaches, until


@pytest.fixture
def far():
    return fresh_queue()


@pytest.fixture
def split(cluster, far):
    """A conversation whose turns run on the worker `home`, beside a worker `far`. Each has its name as its deps."""

    async def split(root, script, **options):
        await cluster.worker(root, queue=far, deps="far", script=lambda r: script(r, "far"), **options)
        home = await cluster.worker(root, deps="home", script=lambda r: script(r, "home"), **options)
        return home.conversation("chat")

    return split


def only(*calls):
    return lambda request, where: calls_then_echoes(*calls)(request)


def where(ctx: Context) -> str:
    return ctx.deps


async def test_a_queued_tool_has_its_whole_context_on_another_worker(split, far):
    @tool(queue=far)
    def count(ctx: Context, by: int):
        for size in (1, 20_000, 2):
            ctx.emit("progress", "x" * size)
        ctx.state["count"] += by
        return f"{ctx.deps} {ctx.conversation} {ctx.agent}"

    chat = await split(Agent("desk", tools=[count]), only(call("count", by=2)))
    turn = await chat.send("go", state={"count": 1})
    assert (turn.text, turn.state) == ("far chat desk", {"count": 3})
    assert [len(event.data) for event in await chat.events() if event.kind == "emitted"] == [1, 20_000, 2]


async def test_all_below_a_queued_delegate_runs_there_and_its_pauses_and_text_come_up(split, far):
    asked = set()

    def script(request, at):
        asked.add((request.agent, at))
        calls = {"desk": call("ask_manager", request="go"), "manager": call("ask_clerk", request="go")}
        return calls_then_echoes(calls.get(request.agent, call("where")))(request)

    manager = Agent("manager", tools=[delegate(Agent("clerk", tools=[tool(where, approval=True)]))])
    chat = await split(Agent("desk", tools=[delegate(manager, queue=far)]), script)
    [pause] = (await chat.send("go")).pending
    turn = await chat.approve(pause.id, by="dana")
    assert (pause.path, turn.text, turn.usage.model_calls) == (("desk", "manager", "clerk"), "far", 6)
    assert asked == {("desk", "home"), ("manager", "far"), ("clerk", "far")}


async def test_a_queued_delegates_text_is_streamed(split, far):
    def script(request, at):
        return calls_then_echoes(call("ask_clerk", request="go"))(request) if at == "home" else "from far away"

    chat = await split(Agent("desk", tools=[delegate(Agent("clerk"), queue=far)]), script)
    deltas = [event.text async for event in chat.stream("go") if event.kind == "delta" and event.agent == "clerk"]
    assert deltas == ["from ", "far ", "away"]


async def test_the_steps_of_a_queued_flow_run_there(split, far):
    @flow
    async def errand(ctx, request: str) -> str:
        return " ".join(await ctx.gather(ctx.step(where), ctx.step(lambda: request)))

    chat = await split(Agent("desk", tools=[delegate(errand, queue=far)]), only(call("ask_errand", request="away")))
    assert (await chat.send("go")).text == "far away"


async def test_a_fan_out_spreads_over_workers_within_one_budget(cluster, far):
    together, asked = asyncio.Barrier(2), []

    def serving(name):
        async def script(request):
            asked.append(name)
            if len(asked) <= 2:
                await together.wait()
            return "done"

        return script

    desk = Agent("desk", tools=[delegate(Agent("clerk"), queue=far)])
    for name in ("one", "two"):
        await cluster.worker(desk, queue=far, script=serving(name), concurrency=1)

    def lead(request):
        return [call("ask_clerk", request="go")] * 8 if request.tools and len(request.messages) == 1 else "enough"

    turn = await (await cluster.worker(desk, script=lead, budget=Budget(model_calls=6))).conversation().send("go")
    assert (turn.status, turn.usage.model_calls, len(asked), set(asked)) == ("stopped", 6, 4, {"one", "two"})


async def test_a_models_error_comes_back_as_what_it_was(split, far):
    def script(request, at):
        raise ModelError("overloaded", status=529)

    @flow(uses=[edge := delegate(Agent("clerk"), queue=far)])
    async def lead(ctx, request: str) -> str:
        return await ctx.call(edge, request)

    with pytest.raises(TurnFailed, match="overloaded") as caught:
        await (await split(lead, script)).send("go")
    assert (type(caught.value.__cause__), caught.value.__cause__.status) == (ModelError, 529)


async def test_cancel_reaches_a_tool_on_another_worker(split, far):
    started, stopped = asyncio.Event(), asyncio.Event()

    @tool(queue=far)
    async def slow():
        started.set()
        try:
            await asyncio.sleep(600)
        finally:
            stopped.set()

    chat = await split(Agent("desk", tools=[slow]), only(call("slow")))
    sending = asyncio.create_task(chat.send("go"))
    await started.wait()
    assert (await chat.cancel()).status == (await sending).status == "cancelled"
    await until(stopped.is_set)
    assert [event.unknown for event in await chat.events() if event.kind == "settled"] == [True]


async def test_a_far_tool_that_times_out_is_in_doubt_until_its_late_result(split, far, limits):
    begun, release, runs = threading.Event(), threading.Event(), []

    @tool(queue=far, timeout=LONG)
    def pay():
        begun.set()
        runs.append(release.wait(60))
        return "paid"

    def script(request, at):
        return f"{request.messages[-1].text} at {at}" if request.messages[-1].role == "tool" else call("pay")

    chat = await split(Agent("desk", tools=[pay]), script)
    sending = asyncio.create_task(chat.send("go"))
    await until(begun.is_set)
    for _ in ("the wait for a worker", "the tool's timeout"):
        await limits.run_out()
    assert [pause.kind for pause in (await sending).pending] == ["in_doubt"]
    release.set()
    assert ((await reaches(chat, "done")).text, runs) == ("paid at home", [True])


async def test_a_call_that_no_worker_takes_within_its_timeout_is_not_in_doubt(cluster, far, limits):
    desk = Agent("desk", tools=[tool(lambda: "paid", name="pay", queue=far, timeout=LONG)])
    chat = (await cluster.worker(desk, script=calls_then_echoes(call("pay")))).conversation()
    sending = asyncio.create_task(chat.send("go"))
    await until(lambda: len(limits.open) == 2)
    await limits.run_out()  # The wait for a worker is due before the tool's timeout.
    turn = await sending
    assert turn.text == f"Not run: no worker of the queue '{far}' took the call within the tool's timeout."


async def test_a_leaf_does_not_start_once_its_writer_has_been_replaced(cluster, far):
    runs = []
    desk = Agent("desk", tools=[tool(lambda: runs.append(1), name="pay", queue=far)])
    chat = (await cluster.worker(desk, script=calls_then_echoes(call("pay")))).conversation()
    sending = asyncio.create_task(chat.send("go"))
    with connect(cluster.store) as db:
        await until(lambda: db.execute("SELECT 1 FROM mail WHERE NOT is_verb").fetchone())
        db.execute("UPDATE leases SET token = 0, expires = now()")
    await cluster.worker(desk, queue=far)
    assert ([pause.kind for pause in (await sending).pending], runs) == (["in_doubt"], [])


async def test_a_queue_with_no_worker_or_another_team_gives_an_error_result_and_no_doubt(cluster, far):
    desk = Agent("desk", tools=[tool(lambda: "paid", name="pay", queue=far)])
    runtime = await cluster.worker(desk, script=calls_then_echoes(call("pay")), patience=0)
    assert f"No worker serves the queue '{far}'" in (await runtime.conversation().send("go")).text
    core_of(runtime).engine._patience = 30
    await cluster.worker(Agent("desk"), queue=far)
    text = (await runtime.conversation().send("go")).text
    assert text.startswith("Not run") and "no longer has" in text
