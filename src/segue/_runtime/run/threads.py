"""Threads for sync tools and callbacks.

The standard pools will not do: they queue past a few dozen threads, which would serialise a fan-out, and they keep a
process from exiting while a tool hangs.
"""

import asyncio
import contextvars
import inspect
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from traceback import walk_tb
from typing import Any
from weakref import WeakValueDictionary

from ..._kernel.errors import words_of
from ..._team.context import HELD_EMITS, Context

Late = Callable[[Any, BaseException | None], None]
_IDLE_SECONDS = 10
_idle: list["SimpleQueue[Callable[[], Callable[[], None]]]"] = []
_WRONG_THREAD = re.compile(
    "RuntimeError: (no running|There is no current) event loop|ProgrammingError: SQLite objects created in a thread"
)
"""How asyncio and sqlite3 say so."""
_need_loop: "WeakValueDictionary[int, Callable[..., Any]]" = WeakValueDictionary()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _serve(jobs: "SimpleQueue[Callable[[], Callable[[], None]]]") -> None:
    while True:
        try:
            report = jobs.get(timeout=_IDLE_SECONDS)()
        except Empty:
            try:
                _idle.remove(jobs)
            except ValueError:
                continue  # it was just picked for a job
            return
        _idle.append(jobs)  # before reporting, so that the caller's next tool finds this thread
        report()
        del report


def in_thread(fn: Callable[[], Any], late: Late) -> "asyncio.Future[tuple[Any, BaseException | None]]":
    """Run `fn`. If nobody waits any more when it ends, its value or error goes to `late`, on the loop if that lives."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def deliver(value: Any, error: BaseException | None) -> None:
        if future.cancelled():
            late(value, error)
        else:
            future.set_result((value, error))

    def job() -> Callable[[], None]:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = (context.run(fn), None)
        except BaseException as error:
            outcome = (None, error)

        def report() -> None:
            try:
                loop.call_soon_threadsafe(deliver, *outcome)
            except RuntimeError:
                threading.Thread(target=late, args=outcome, daemon=True).start()

        return report

    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), name="segue-tool", daemon=True).start()
    jobs.put(job)
    return future


def may_block(fn: Callable[..., Any]) -> bool:
    """Whether `fn` is sync code of the user's, which would hold up every conversation if it ran on the loop."""
    if inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__):
        return False
    return not (getattr(fn, "__module__", None) or "").startswith("segue.")


async def off_loop(call: "partial[Any]") -> Any:
    """Run a callback in a thread. If the wait is cancelled, what it gives is dropped.

    One that turns out to need the loop's own thread starts again there, and stays there. Nothing tells that beforehand.
    """
    fn = call.func
    if id(fn) in _need_loop:
        return call()
    emits: list[Callable[[], None]] = []

    def holding_emits() -> Any:
        HELD_EMITS.set(emits)
        return call()

    value, error = await in_thread(holding_emits, lambda value, error: None)
    if error is not None and _WRONG_THREAD.match(f"{type(error).__name__}: {words_of(error)}"):
        with suppress(TypeError):  # An object with slots has no weak reference.
            _need_loop[id(fn)] = fn
        _undo(call, error)
        return call()
    for emit in emits:
        emit()
    if error is not None:
        raise error
    return value


def _undo(call: "partial[Any]", error: BaseException) -> None:
    """Drop what a first try wrote to the state, and the coroutine that it could not start."""
    for given in (*call.args, *call.keywords.values()):
        if isinstance(given, Context):
            given._draft = None
    for frame, _ in walk_tb(error.__traceback__):
        if frame.f_globals.get("__package__") == "asyncio":
            for unstarted in filter(inspect.iscoroutine, frame.f_locals.values()):
                unstarted.close()
