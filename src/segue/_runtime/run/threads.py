"""Threads for sync tools and callbacks.

The standard pools will not do: they queue past a few dozen threads, which would serialise a fan-out, and they keep a
process from exiting while a tool hangs.
"""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

Late = Callable[[Any, BaseException | None], None]
_IDLE_SECONDS = 10
_idle: list["SimpleQueue[Callable[[], Callable[[], None]]]"] = []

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


async def off_loop(fn: Callable[[], Any]) -> Any:
    """Run `fn` in a thread. If the wait is cancelled, what it gives is dropped."""
    value, error = await in_thread(fn, lambda value, error: None)
    if error is not None:
        raise error
    return value
