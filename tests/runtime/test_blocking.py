"""`run`, and code of the user's that blocks."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai import AsyncOpenAI

from segue import Agent, Model, Runtime, Tool, guards, handoff, run
from segue.testing import FunctionModel, Script, call
from tests.support.scripts import last, until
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
    with ModelServer() as server:
        client = AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)
        agent = Agent("a", model=Model("openai-chat:local", client=client))
        with ThreadPoolExecutor(3) as pool:
            turns = await asyncio.gather(*(asyncio.wrap_future(pool.submit(run, agent, "Hi")) for _ in range(9)))
    assert [turn.text for turn in turns] == ["Hello."] * 9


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
