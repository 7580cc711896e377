"""Workers with names: follow-ups, and work in the background."""

import asyncio

import pytest

from segue import Agent, Budget, Context, DefinitionError, NotFound, Person, Runtime, delegate, flow, handoff, tool
from segue.testing import FunctionModel, call, crash_everywhere
from tests.support.scripts import everything, kinds, tools, until


class Office(FunctionModel):
    """The lead does what the user's message says, and repeats what else it is told. The worker digs, and reports."""

    def __init__(self, edge=None, **dig_options):
        super().__init__(self._reply)
        self.requests, self.dug, self.go = [], [], asyncio.Event()

        @tool(**dig_options)
        async def dig(ctx: Context, what: str) -> str:
            self.dug.append(what)
            await self.go.wait()
            ctx.state["site"] = what
            return f"found-{what}"

        def note(ctx: Context, site: str) -> str:
            ctx.state["site"] = site
            return "noted"

        self.worker = Agent("worker", tools=[dig])
        self.edge = delegate(self.worker, **(edge or {"background": True}))
        self.lead = Agent("lead", tools=[self.edge, note, handoff(Agent("other")), handoff(Person("human"))])

    def _reply(self, request):
        self.requests.append(request)
        last = request.messages[-1]
        if request.agent == "worker":
            return f"report: {last.text}" if last.role == "tool" else call("dig", what=last.text)
        if last.role == "tool" or last.kind:
            return f"told: {last.text}"
        return [self._call(*order.split()) for order in last.text.split("; ")] if " " in last.text else "hello"

    def _call(self, verb, what, task=None):
        if verb == "ask":
            return call("ask_worker", request=what, **({"task": task} if task else {}))
        if verb in ("check", "wait", "cancel"):
            return call("manage_task", task=what, action=verb)
        return call("note", site=what) if verb == "note" else call(f"transfer_to_{what}")

    def asked(self, agent):
        return [request for request in self.requests if request.agent == agent]


def statuses(turn):
    return {task.name: task.status for task in turn.tasks}


async def told(chat, text):
    return sum(text in line.text for line in await chat.transcript())


async def test_a_remembered_worker_goes_on_with_its_history_after_a_restart(chat_with):
    office = Office({"remember": True})
    office.go.set()
    chat = await chat_with(office.lead, model=office)
    assert (await chat.send("ask a")).text == "told: report: found-a"
    chat = await chat_with(office.lead, model=office)
    turn = await chat.send("ask b; ask c fresh")
    assert [(task.name, task.agent, task.status) for task in turn.tasks] == [
        ("worker", "worker", "done"),
        ("fresh", "worker", "done"),
    ]
    seen = {request.messages[-1].text: everything(request) for request in office.asked("worker")}
    assert "found-a" in seen["b"] and seen["c"] == "c"
    assert "manage_task" not in tools(office.requests[0])


async def test_two_calls_to_one_task_in_one_reply_run_in_order_on_one_history(chat_with):
    office = Office({"remember": True})
    office.go.set()
    chat = await chat_with(office.lead, model=office)
    await chat.send("ask a; ask b; ask c")
    texts = [message.text for message in office.asked("worker")[-1].messages if message.role == "user"]
    assert office.dug == texts == ["a", "b", "c"]


async def test_the_user_talks_while_a_task_runs_and_is_told_its_result_once(chat_with):
    office = Office()
    chat = await chat_with(office.lead, model=office)
    turn = await chat.send("ask a")
    assert (turn.status, statuses(turn)) == ("done", {"worker": "running"})
    assert (await chat.send("hi")).messages == ["hello"]
    elsewhere = await chat_with(office.lead, model=office, beside=True)
    assert (await elsewhere.send("hi")).messages == ["hello"]
    office.go.set()
    turn = await elsewhere.wait()
    assert statuses(turn) == {"worker": "done"} and await told(chat, "found-a") == 1
    assert (turn.usage.by_agent["worker"].model_calls, turn.usage.model_calls) == (2, 5)


@pytest.mark.parametrize("beside", [False, True])
async def test_a_cancel_of_the_turn_alone_leaves_a_task_to_report(chat_with, beside):
    office = Office()
    chat = await chat_with(office.lead, model=office)
    await chat.send("ask a")
    waiting = asyncio.create_task(chat.send("wait worker"))
    while "deferred" not in [event.kind for event in await chat.events()]:
        await asyncio.sleep(0.02)
    other = await chat_with(office.lead, model=office, beside=True) if beside else chat
    assert statuses(await other.cancel(turn_only=True)) == {"worker": "running"}
    assert (await waiting).status == "cancelled"
    office.go.set()
    assert statuses(await chat.wait()) == {"worker": "done"} and await told(chat, "found-a") == 1


async def test_an_approval_holds_up_only_its_task_and_outlasts_messages_and_a_restart(chat_with):
    office = Office(approval=True)
    office.go.set()
    chat = await chat_with(office.lead, model=office)
    await chat.send("ask a")
    (pause,) = (await chat.wait()).pending
    turn = await chat.send("hi")
    assert (turn.status, turn.pending, statuses(turn), pause.task) == ("done", [pause], {"worker": "paused"}, "worker")
    chat = await chat_with(office.lead, model=office)
    await chat.approve(pause.id, by="reviewer")
    await chat.wait()
    assert office.dug == ["a"] and await told(chat, "found-a") == 1


@pytest.mark.parametrize("floor", ["other", "human"])
async def test_a_report_goes_to_whoever_has_the_floor(chat_with, floor):
    office = Office()
    chat = await chat_with(office.lead, model=office)
    await chat.send("ask a")
    await chat.send(f"go {floor}")
    calls = len(office.asked("lead"))
    office.go.set()
    await chat.wait()
    assert len(office.asked("lead")) == calls
    if floor == "human":
        await chat.take(by="dana")
        await chat.release(by="dana")
    assert office.requests[-1].agent == ("other" if floor == "other" else "lead")
    assert everything(office.requests[-1]).count("report: found-a") == 1


async def test_a_report_waits_for_a_paused_turn(chat_with):
    office = Office()
    lead = Agent("lead", tools=[office.edge, tool(lambda site: "noted", name="note", approval=True)])
    chat = await chat_with(lead, model=office)
    await chat.send("ask a")
    (pause,) = (await chat.send("note x")).pending
    office.go.set()
    assert (await chat.wait()).pending == [pause]
    await chat.approve(pause.id, by="reviewer")
    await chat.wait()
    assert await told(chat, "found-a") == 1


async def test_asking_a_running_task_steers_it_and_its_tool_keeps_its_result(chat_with):
    office = Office()
    chat = await chat_with(office.lead, model=office)
    await chat.send("ask a")
    await until(lambda: office.dug)
    await chat.send("ask b")
    office.go.set()
    await chat.wait()
    assert office.dug == ["a", "b"] and "found-a" in everything(office.asked("worker")[1])
    assert (await kinds(chat)).count("reported") == 1 and await told(chat, "found-b") == 1


async def test_a_task_that_is_steered_in_its_last_model_call_takes_the_message_in(chat_with):
    office, thinking, go = Office(), asyncio.Event(), asyncio.Event()

    async def reply(request):
        if request.agent != "worker":
            return office._reply(request)
        thinking.set()
        await go.wait()
        return f"read {everything(request)!r}"

    chat = await chat_with(office.lead, model=FunctionModel(reply))
    await chat.send("ask a")
    await thinking.wait()
    await chat.send("ask b")
    go.set()
    await chat.wait()
    assert (await told(chat, "read 'a\\nb'"), await told(chat, "read 'a'")) == (1, 0)


async def test_an_agent_checks_waits_for_and_cancels_its_tasks(chat_with):
    office = Office(idempotent=True)
    chat = await chat_with(office.lead, model=office)
    await chat.send("ask a one; ask b two")
    assert "still running" in (await chat.send("check one")).text
    assert "Did you mean 'two'" in (await chat.send("check twoo")).text
    assert statuses(await chat.send("cancel two")) == {"one": "running", "two": "cancelled"}
    waiting = asyncio.create_task(chat.send("wait one"))
    await until(lambda: has(chat, "deferred", 2))
    office.go.set()
    assert "found-a" in (await waiting).text
    await chat.wait()
    assert await told(chat, "found-a") == 1


async def has(chat, kind, count=1):
    return (await kinds(chat)).count(kind) >= count


async def test_waiting_for_a_task_that_pauses_says_so(chat_with):
    office = Office(approval=True)
    turn = await (await chat_with(office.lead, model=office)).send("ask a; wait worker")
    assert turn.status == "done" and "is paused" in turn.text


async def test_a_failed_task_climbs_its_ladder_and_is_then_reported(chat_with):
    def reply(request):
        if request.agent == "worker":
            raise ValueError("no luck")
        last = request.messages[-1]
        return (
            last.text
            if last.role == "tool" or last.kind
            else [call("plain", request="x"), call("safe", request="x", task="safe")]
        )

    worker = Agent("worker")
    edges = [
        delegate(worker, name="plain", background=True),
        delegate(worker, name="safe", background=True, on_failure=[tool(lambda request: "by rule", name="rule")]),
    ]
    model = Office()
    model._fn = lambda request: (model.requests.append(request), reply(request))[1]
    chat = await chat_with(Agent("lead", tools=edges), model=model)
    await chat.send("go")
    assert statuses(await chat.wait()) == {"worker": "failed", "safe": "done"}
    notices = [message.text for message in model.asked("lead")[-1].messages if message.kind]
    assert sum("no luck" in text for text in notices) == sum("by rule" in text for text in notices) == 1


@pytest.mark.parametrize("by", ["task", "timer", "notice"])
async def test_work_that_keeps_asking_for_more_stops_at_the_first_turns_budget(start, by):
    asked = []

    def again(ctx: Context) -> str:
        ctx.post("Again.", after=0 if by == "timer" else None)
        return "set"

    def reply(request):
        asked.append(request)
        if request.agent == "worker" or request.messages[-1].role == "tool" or not request.tools:
            return "ok"
        return call("ask_worker", request="more") if by == "task" else call("again")

    lead = Agent("lead", tools=[again, delegate(Agent("worker"), background=True)])
    runtime = await start(lead, model=FunctionModel(reply), budget=Budget(model_calls=12))
    chat = runtime.conversation("chat")
    await chat.send("go")
    for _ in range(12):
        await chat.wait()
    assert 9 <= len(asked) <= 12 and not await runtime.recover()


async def test_the_turns_time_limit_does_not_reach_its_task(chat_with, clock):
    office = Office()
    chat = await chat_with(office.lead, model=office, budget=Budget(seconds=60))
    await chat.send("ask a")
    clock.advance(120)
    office.go.set()
    assert statuses(await chat.wait()) == {"worker": "done"} and await told(chat, "found-a") == 1


async def test_the_budget_caps_the_tasks_that_are_alive(chat_with):
    office = Office(idempotent=True)
    chat = await chat_with(office.lead, model=office, budget=Budget(tasks=2))
    turn = await chat.send("ask a one; ask b two; ask c three")
    assert list(statuses(turn)) == ["one", "two"] and "tasks=2" in turn.text
    await chat.cancel(task="one")
    assert statuses(await chat.send("ask c three"))["three"] == "running"
    with pytest.raises(NotFound, match="no task 'four'"):
        await chat.cancel(task="four")
    await chat.cancel()


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("verb", ["cancel", "redact", "delete"])
async def test_cancelling_or_erasing_stops_every_task(chat_with, verb, elsewhere):
    office = Office()
    chat = await chat_with(office.lead, model=office)
    await chat.send("ask secret one; ask secret two")
    await until(lambda: len(office.dug) == 2)
    calls = len(office.requests)
    await getattr(await chat_with(beside=True) if elsewhere else chat, verb)()
    office.go.set()
    turn = await chat.wait()
    assert len(office.requests) == calls
    if verb == "cancel":
        assert statuses(turn) == {"one": "cancelled", "two": "cancelled"}
    else:
        assert not turn.tasks and "secret" not in repr(await chat.events())


async def test_a_write_that_clashes_is_reduced_or_refused_aloud(start):
    for reducers, site in (({}, "mine"), ({"site": lambda earlier, later: f"{earlier}+{later}"}, "mine+a")):
        office = Office({"background": True, "writes": ["site"]})
        chat = (await start(office.lead, model=office, reducers=reducers)).conversation()
        await chat.send("ask a")
        await chat.send("note mine")
        office.go.set()
        turn = await chat.wait()
        assert turn.state == {"site": site} and ("was refused" in turn.text) == (not reducers)


async def test_a_fork_does_not_move_its_tasks_and_doubts_their_running_tools(start):
    office = Office()
    runtime = await start(office.lead, model=office)
    chat = runtime.conversation("chat")
    await chat.send("ask a")
    await until(lambda: office.dug)
    fork = await chat.fork()
    office.go.set()
    await chat.wait()
    await runtime.recover()
    turn = await fork.wait()
    assert office.dug == ["a"] and [pause.kind for pause in turn.pending] == ["in_doubt"]
    await fork.resolve(turn.pending[0].id, "happened", by="reviewer", result="by hand")
    assert "by hand" in (await fork.wait()).text


async def test_a_task_goes_on_under_a_new_name(chat_with):
    office = Office(approval=True)
    office.go.set()
    chat = await chat_with(office.lead, model=office)
    await chat.send("ask a")
    (pause,) = (await chat.wait()).pending
    digger = Agent("digger", tools=office.worker.tools, model=FunctionModel(lambda request: everything(request)))
    lead = Agent("lead", tools=[delegate(digger, background=True)])
    chat = await chat_with(lead, model=office, renamed={"worker": "digger"})
    await chat.approve(pause.id, by="reviewer")
    turn = await chat.wait()
    assert "found-a" in turn.text and [task.agent for task in turn.tasks] == ["digger"]


@pytest.mark.parametrize("inside", ["delegate", "flow"])
async def test_no_task_outlives_a_worker_or_a_flow(chat_with, inside):
    office = Office(idempotent=True)

    @flow(uses=[office.edge])
    async def job(ctx, request):
        await ctx.call(office.edge, "a", task="side")
        return "over"

    def reply(request):
        if request.agent != "top":
            return office._reply(request)
        return "over" if request.messages[-1].role == "tool" else call("ask_lead", request="ask a")

    root = job if inside == "flow" else Agent("top", tools=[delegate(office.lead)])
    chat = await chat_with(root, model=FunctionModel(reply))
    assert (await chat.send("go")).text == "over"
    assert (await chat.wait()).text == "over"
    assert (await kinds(chat))[-1] == "ended"
    assert [event.status for event in await chat.events() if event.kind == "reported"] == ["cancelled"]


async def test_recovery_takes_up_a_task_that_closing_cut_off(tmp_path):
    office = Office(idempotent=True)
    first = Runtime(office.lead, model=office, store=tmp_path / "store.db")
    await first.conversation("chat").send("ask a")
    await until(lambda: office.dug)
    await first.close(grace=0)
    office.go.set()
    async with Runtime(office.lead, model=office, store=tmp_path / "store.db") as second:
        (turn,) = await second.recover()
        assert "found-a" in turn.text and not await second.recover()


async def test_a_conversation_whose_tasks_rest_holds_no_asyncio_task():
    office, before = Office(approval=True), asyncio.all_tasks()
    async with Runtime(office.lead, model=office) as runtime:
        chat = runtime.conversation()
        await chat.send("ask a")
        await chat.wait()
        await until(lambda: asyncio.all_tasks() == before)
        assert await runtime.recover() == []


async def test_a_senders_timeout_does_not_stop_an_earlier_turns_task():
    office = Office()
    async with Runtime(office.lead, model=office) as runtime:
        chat = runtime.conversation()
        await chat.send("ask a")
        waiting = asyncio.create_task(chat.send("wait worker"))
        await until(lambda: has(chat, "deferred"))
        waiting.cancel()
        await asyncio.wait([waiting])
        office.go.set()
        turn = await chat.wait()
        assert (turn.pending, statuses(turn), office.dug) == ([], {"worker": "done"}, ["a"])


async def test_a_task_survives_a_crash_after_any_event():
    async def scenario(start):
        office = Office(approval=True, idempotent=True)
        office.go.set()
        chat = start(office.lead, model=office)
        await chat.send("ask a")
        (pause,) = (await chat.wait()).pending
        await chat.send("hi")
        await chat.approve(pause.id, by="reviewer")
        assert statuses(await chat.wait()) == {"worker": "done"}
        assert everything(office.asked("lead")[-1]).count("report: found-a") == 1

    assert await crash_everywhere(scenario) > 40


def test_a_background_edge_cannot_forward():
    with pytest.raises(DefinitionError, match="no result to forward"):
        Runtime(Agent("a", tools=[delegate(Agent("b"), background=True, forward=True)]), model="offline")


async def test_a_fork_made_in_the_middle_of_a_cancel_can_be_cancelled(start):
    office = Office(idempotent=True)
    chat = (await start(office.lead, model=office)).conversation("chat")
    await chat.send("ask a")
    await chat.send("wait worker", wait=False)
    await until(lambda: has(chat, "deferred"))
    await chat.cancel()
    for event in await chat.events():
        if event.kind in ("cancelled", "recalled"):
            turn = await (await chat.fork(at=event.seq)).cancel()
            assert (turn.status, statuses(turn)) == ("cancelled", {"worker": "cancelled"})
