"""`run`, and code of the user's that blocks."""

import asyncio
import contextvars
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from openai import AsyncOpenAI

from segue import Agent, Context, Model, Runtime, Tool, guards, handoff, run
from segue._journal.writer import Writer
from segue.testing import FunctionModel, Script, call
from tests.support.scripts import kinds, last, until
from tests.support.servers import ModelServer

TENANT = contextvars.ContextVar("tenant", default="nobody")


def ask(tool):
    return run(Agent("a", tools=[tool]), "Go", model=Script(a=[call(tool.__name__), last])).text


def tenant() -> str:
    return TENANT.get()


def ask_as(name):
    TENANT.set(name)
    return ask(tenant)


def test_each_run_has_its_own_callers_context():
    assert [contextvars.Context().run(ask_as, name) for name in ("ann", "bo")] == ["ann", "bo"]
    assert ask(tenant) == "nobody"


async def test_a_run_inside_a_loop_has_the_callers_context():
    assert contextvars.Context().run(ask_as, "ann") == "ann"


def test_runs_share_a_loop_in_the_callers_thread_and_leave_no_task():
    places, tasks = [], []

    async def note() -> str:
        places.append((asyncio.get_running_loop(), threading.current_thread()))
        tasks.append(asyncio.create_task(asyncio.Event().wait()))
        return ask(tenant)

    assert [ask(note), ask(note)] == ["nobody"] * 2
    assert places[0][1] is places[1][1] is threading.current_thread() and all(task.cancelled() for task in tasks)

    async def plain() -> str:
        return str(id(asyncio.get_running_loop()))

    assert ask(plain) == ask(plain)


async def test_a_vendors_client_serves_run_after_run_from_any_thread():
    async def close(_):  # On the loop that its connections belong to.
        await client.close()

    with ModelServer() as server:
        client = AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)
        agent = Agent("a", model=Model("openai-chat:local", client=client))
        with ThreadPoolExecutor(3) as pool:
            turns = await asyncio.gather(*(asyncio.wrap_future(pool.submit(run, agent, "Hi")) for _ in range(9)))
        run(Agent("a", model=agent.model, guards=[guards.output(close)]), "Hi")
    assert [turn.text for turn in turns] == ["Hello."] * 9 and client.is_closed()


TEAMS = {
    "guard": lambda wait: Agent("a", guards=[guards.input(wait)]),
    "instructions": lambda wait: Agent("a", instructions=wait),
    "when": lambda wait: Agent("a", tools=[Tool(tenant, when=wait)]),
    "router": lambda wait: Agent("a", router=wait, tools=[handoff(Agent("b"))]),
}


@pytest.mark.parametrize("kind", TEAMS)
async def test_a_sync_callback_that_waits_holds_up_no_other_conversation(kind):
    entered, released, tenants = threading.Event(), threading.Event(), []

    def wait(_):
        if not entered.is_set():
            entered.set()
            tenants.append(released.wait(30) and TENANT.get())

    TENANT.set("ann")
    async with Runtime(TEAMS[kind](wait), model=FunctionModel(lambda request: "Hi")) as runtime:
        slow = asyncio.create_task(runtime.conversation().send("One"))
        await until(entered.is_set)
        await runtime.conversation().send("Two")
        released.set()
        assert (await slow).text == "Hi" and tenants == ["ann"]


async def test_a_turn_is_cancelled_while_a_sync_guard_waits():
    entered, released = threading.Event(), threading.Event()

    def wait(_):
        entered.set()
        released.wait(30)

    async with Runtime(TEAMS["guard"](wait), model=Script()) as runtime:
        chat = runtime.conversation()
        sending = asyncio.create_task(chat.send("One"))
        await until(entered.is_set)
        await chat.cancel()
        assert (await sending).status == "cancelled"
        released.set()


@pytest.mark.parametrize("kind", TEAMS)
async def test_a_sync_callback_may_start_a_task(kind, recwarn):
    tries, tasks = [], []

    def notify(_):
        tries.append(None)
        tasks.append(asyncio.create_task(asyncio.sleep(0, "sent")))

    async with Runtime(TEAMS[kind](notify), model=FunctionModel(lambda request: "Hi")) as runtime:
        for _ in range(3):
            assert (await runtime.conversation().send("One")).text == "Hi"
    assert await asyncio.gather(*tasks) == ["sent"] * 3 and len(tries) == 4
    assert not [each for each in recwarn if "'sleep' was never awaited" in str(each.message)]


async def test_a_sync_callback_may_use_the_loops_sqlite_connection():
    with closing(sqlite3.connect(":memory:")) as db:
        agent = Agent("a", instructions=partial(lambda sql, ctx: db.execute(sql).fetchone()[0], "select 'Be brief.'"))
        async with Runtime(agent, model=FunctionModel(lambda request: request.instructions)) as runtime:
            assert "Be brief." in (await runtime.conversation().send("One")).text


@pytest.mark.parametrize("needs", [lambda: None, asyncio.get_running_loop, asyncio.get_event_loop])
async def test_a_sync_callback_writes_and_emits_once_and_only_the_loop_touches_the_journal(needs, monkeypatch):
    writers, emit = set(), Writer.emit
    monkeypatch.setattr(Writer, "emit", lambda *given: (writers.add(threading.get_ident()), emit(*given)))

    def count(ctx: Context):
        ctx.state["moves"] = ctx.state.get("moves", 0) + 1
        ctx.emit("moved")
        needs()

    desk = Agent("a", tools=[handoff(Agent("b"), on_transfer=count)])
    async with Runtime(desk, model=Script(a=[call("transfer_to_b")], b=["Hi"])) as runtime:
        chat = runtime.conversation()
        assert (await chat.send("One")).state == {"moves": 1}
        assert (await kinds(chat)).count("emitted") == 1 and writers == {threading.get_ident()}


async def test_a_callbacks_credentials_are_masked_in_the_log(caplog):
    def refuse(ctx: Context):
        raise ConnectionError("https://app:{0}@crm.example/?key={0}".format("s3" + "cret"))

    desk = Agent("a", tools=[handoff(Agent("b"), on_transfer=refuse)])
    async with Runtime(desk, model=Script(a=[call("transfer_to_b"), "Sorry"])) as runtime:
        await runtime.conversation().send("One")
    assert "https://***@crm.example/?key=***" in caplog.text and "s3cret" not in caplog.text
