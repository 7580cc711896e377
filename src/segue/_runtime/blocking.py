"""The one blocking entry point.

An async client's connections belong to the loop that opened them, so the loop of one call is kept for the next.
"""

import asyncio
import atexit
import contextvars
import dataclasses
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

from .._team.agents import Agent, Flow
from .._team.generics import T
from ..models._model import Model
from .conversation import Sendable
from .runtime import Runtime, core_of
from .turn import Turn

Main = Callable[[], Coroutine[Any, Any, Turn]]
_kept: dict[int, asyncio.Runner] = {}
"""By process, since a forked child must not touch its parent's loop."""
_starting = threading.Lock()


def run(
    agent: Agent[T] | Flow[T],
    text: Sendable,
    *,
    id: str | None = None,
    state: Any = None,
    metadata: Mapping[str, Any] | None = None,
    key: str | None = None,
    **options: Any,
) -> Turn[T]:
    """Send one message and wait for its turn and its tasks. It also works where an event loop is running.

    Args:
        agent: The root of the team.
        text: The user's message.
        id: The conversation's id. The default is a new one.
        state: Keys to set in its state.
        metadata: JSON data that a new conversation is opened with.
        key: Makes the message safe to send again.
        options: Those of `Runtime`.
    """
    runtime = Runtime(agent, **options)

    async def main() -> Turn:
        async with runtime:
            chat = runtime.conversation(id, metadata=metadata)
            turn = await chat.send(text, state=state, key=key)
            if turn.tasks or core_of(runtime).journals.holds:
                later = await chat.wait()
                said = [line.text for line in await chat.transcript(after=turn.seq) if line.role == "agent"]
                return dataclasses.replace(later, messages=turn.messages + said)
            return turn

    running = asyncio._get_running_loop()
    if _has_client([options.get("model"), *(member.agent.model for member in core_of(runtime).team.members.values())]):
        with _starting:
            shared = _shared_loop(os.getpid())
        if shared is not running:
            return _on(shared, main)
    if running is None:
        return _here(main)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, _here, main).result()


def _here(main: Main) -> Turn:
    """In the caller's thread, to which an async tool's objects may be bound."""
    runner = _kept.pop(os.getpid(), None) or asyncio.Runner(loop_factory=asyncio.new_event_loop)
    try:
        return runner.run(main(), context=contextvars.copy_context())
    finally:
        if left := asyncio.all_tasks(runner.get_loop()):
            for task in left:
                task.cancel()
            runner.get_loop().run_until_complete(asyncio.wait(left))
        if _kept.setdefault(os.getpid(), runner) is not runner:
            runner.close()


@atexit.register
def _close() -> None:
    with suppress(KeyError):
        _kept.pop(os.getpid()).get_loop().close()


def _has_client(model: Any) -> bool:
    if isinstance(model, list | tuple):
        return any(map(_has_client, model))
    return isinstance(model, Model) and model.client is not None


@cache
def _shared_loop(process: int) -> asyncio.AbstractEventLoop:
    """Where a vendor's client works, so that several threads can use it at once."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="segue-run", daemon=True).start()
    return loop


def _on(loop: asyncio.AbstractEventLoop, main: Main) -> Turn:
    begun, ended = threading.Event(), threading.Event()

    async def watched() -> Turn | BaseException:
        begun.set()
        try:
            return await main()
        except (SystemExit, KeyboardInterrupt) as error:  # These would stop the loop for every caller.
            return error
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), loop)
    try:
        outcome = future.result()
    finally:
        if future.cancel() and begun.is_set():  # Ctrl-C: let the runtime close
            ended.wait()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
