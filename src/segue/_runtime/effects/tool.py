"""Running a tool once, and never a second time by accident."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

from ..._kernel import events as ev
from ..._kernel.budget import Meter
from ..._kernel.content import Media, flaw, followed_by, text_of
from ..._kernel.errors import (
    MAX_DESCRIPTION,
    FatalToolError,
    InvalidInput,
    OutcomeUnknown,
    ToolError,
    describe,
    words_of,
)
from ..._kernel.frames import Call
from ..._kernel.rules import no_room
from ..._stores.common import call_on
from ..._team.agents import Agent
from ..._team.context import Context
from ..._team.tools import BreakLoop, Exit, Tool
from ..._team.values import converted
from ..run.lookup import Lookup
from ..run.loop import Halt, interrupted
from ..run.run import Run
from ..run.threads import in_thread
from .guards import screen_result, tool_guards
from .pauses import pause

MAX_RESULT = 32 * 2**20
MAX_ATTEMPTS = 3
log = logging.getLogger("segue")


class Site(Protocol):
    """Where a tool's function is called: in a run, or on a cluster's worker."""

    lookup: Lookup

    def cuts_off(self, call: Call) -> bool: ...

    def emitted(self, call: Call, name: str, data: Any) -> None: ...


async def run_tool(run: Run, call: Call, tool: Tool) -> None:
    if call.running and not tool.idempotent and call.decision is None:
        pause(run, call, "in_doubt", "The tool was interrupted, and is no longer declared idempotent.", True)
        return
    meters = call.meters
    if not run.enter(meters):
        await run.queue(meters)
    try:
        for meter in meters:
            if limit := meter.bars_tool_call() or (meter.limits.seconds is not None and run.overtime(meter)):
                unknown = call.running and not call.idempotent
                run.settle(call, f"Not run: {run.spend(call.frame, meter, limit)}.", unknown=unknown)
                return
        run.emit(call, ev.Started(call.id, call.name, tool.idempotent))
        await run.clear_to_act()
        result = await _attempt(run, call, tool)
    finally:
        run.leave(meters)
    if result is not None:
        if tool_guards(run, call, tool, "result"):
            await screen_result(run, call, tool, result)
        result.content = run.stash(result.content)
        if result.posts:
            store_posts(run, result)
        run.emit(call, result)


def store_posts(run: Run, result: ev.Settled) -> None:
    """Make what a tool gave to `ctx.post` ready to be stored with its result."""
    if problem := no_room(run.state, result.posts):
        result.content = followed_by(result.content, f"(Its notices and timers were not stored: {problem})")
        result.posts, result.json = (), False
    run.writer.extend()
    for post in result.posts:
        post.content = run.stash(post.content)


async def _attempt(run: Run, call: Call, tool: Tool) -> ev.Settled | None:
    """The call's result, or None if there is none to be had from this attempt."""
    limit: tuple[float, Meter | None] | None = run.time_limit(call.meters)
    if tool.timeout is not None and (limit is None or tool.timeout < limit[0]):
        limit = (tool.timeout, None)
    placed = invoke if run.leaves is None else run.leaves.tool
    try:
        if limit is None:
            return await placed(run, call, tool)
        async with asyncio.timeout(limit[0]) as run.timeouts[call]:
            try:
                return await placed(run, call, tool)
            finally:
                del run.timeouts[call]
    except OutcomeUnknown as error:
        reason, retry = describe(error), True
    except TimeoutError:
        assert limit is not None
        retry = limit[1] is None
        reason = (
            f"it took more than {tool.timeout} s" if limit[1] is None else run.spend(call.frame, limit[1], "seconds")
        )
    if not tool.idempotent:
        pause(run, call, "in_doubt", f"The tool gave no result: {reason}. Did it have its effect?", True)
    elif not retry or call.attempts >= MAX_ATTEMPTS:
        run.settle(call, f"Error: {call.name} timed out or gave no result: {reason}.")
    return None


async def invoke(run: Site, call: Call, tool: Tool) -> ev.Settled:
    """Call the function. Only `OutcomeUnknown` and an interruption get out as exceptions."""
    context = None
    if tool._signature.contexts:
        context = run.lookup.context(call)
        context._cancelled, context._posts = partial(run.cuts_off, call), []
        context._emit = partial(_emit, run, call, asyncio.get_running_loop())
    value, error = None, None
    try:
        args, kwargs = tool._signature.bind(tool._arguments.parse(call.arguments), context)
        if tool._is_async:
            value = tool.fn(*args, **kwargs)
        else:
            value, error = await _threaded(run, call, tool, context, partial(_call_and_read, tool.fn, args, kwargs))
        if type(value) is not str and inspect.isawaitable(value):
            value = await value
    except BaseException as raised:
        error = asyncio.CancelledError() if _hides_cancel(run, call, raised) else raised
    cut_off = error is not None and _is_no_result(error)
    if context is not None:
        context._cancelled = lambda: cut_off
    if cut_off and error is not None:
        raise error
    return result_of(call, tool, context, value, error)


def _is_no_result(error: BaseException) -> bool:
    """Whether `error` cut the call off. Anything else that a tool raises is its own fault, `SystemExit` included."""
    if isinstance(error, BaseExceptionGroup):
        return any(_is_no_result(inner) for inner in error.exceptions if not isinstance(inner, Exception))
    if isinstance(error, GeneratorExit):  # Closing this coroutine raises it here, and not in a frame of the tool's.
        return error.__traceback__ is None or error.__traceback__.tb_next is None
    if isinstance(error, asyncio.CancelledError):
        return interrupted(error)
    return isinstance(error, (OutcomeUnknown, KeyboardInterrupt, Halt))


def _call_and_read(fn: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A result is read in its tool's thread, since a lazy query blocks and a cursor may be bound to that thread."""
    value = fn(*args, **kwargs)
    if type(value) is str or issubclass(type(value), (Agent, Awaitable)):
        return value
    if issubclass(type(value), (Exit, BreakLoop)):
        return type(value)(converted(value.output))
    return converted(value)


def _hides_cancel(run: Site, call: Call, error: BaseException) -> bool:
    """Whether a tool raised `error` while it cleaned up after being cancelled.

    The task's count alone does not say: before Python 3.13, a `TaskGroup` whose child fails can leave it raised.
    """
    task = asyncio.current_task()
    if not isinstance(error, Exception) or task is None or not task.cancelling():
        return False
    return run.cuts_off(call) or isinstance(error.__context__, asyncio.CancelledError)


async def _threaded(
    run: Site, call: Call, tool: Tool, context: Context | None, fn: Callable[[], Any]
) -> tuple[Any, BaseException | None]:
    record = run.lookup.late(call)

    def late(value: Any, error: BaseException | None) -> None:
        # A tool that gives up on seeing ctx.cancelled, by raising, has not said what became of its effect.
        if not tool.idempotent and not inspect.isawaitable(value) and error is None:
            record(result_of(call, tool, context, value, error))

    future = in_thread(fn, late)
    try:
        return await future
    except asyncio.CancelledError:
        if future.done() and not future.cancelled():
            late(*future.result())
        raise


def _emit(run: Site, call: Call, loop: asyncio.AbstractEventLoop, name: str, data: Any) -> None:
    if asyncio._get_running_loop() is loop:
        run.emitted(call, name, data)
    else:
        call_on(loop, run.emitted, call, name, data)


def result_of(call: Call, tool: Tool, context: Context | None, value: Any, error: BaseException | None) -> ev.Settled:
    """This never raises, since the tool has had its effect."""
    if error is not None:
        log.debug("tool %r raised", call.name, exc_info=error)
        result = _error(call, words_of(error) if isinstance(error, ToolError) else f"Error: {describe(error)}")
        if isinstance(error, FatalToolError) and not call.place:
            result.then = "fail"
        return result
    try:
        return _returned(call, tool, context, value)
    except Exception as raised:  # Looking at a value runs its own code.
        return _ran_but(call, f"what it left could not be read: {describe(raised)}")


def _returned(call: Call, tool: Tool, context: Context | None, value: Any) -> ev.Settled:
    result = ev.Settled(call.id, call.name)
    if type(value) is str:
        result.content = value
    elif isinstance(value, Agent):
        if call.place or call.rescues or not any(to is value or to == value.name for to in tool.transfers):
            return _error(call, f"Error: {call.name} returned agent {value.name!r}, which is not in its transfers=.")
        result.then, result.to, result.content = "handoff", value.name, f"Transfer to {value.name}."
    else:
        if isinstance(value, (Exit, BreakLoop)):
            result.then, value = "exit" if isinstance(value, Exit) else "break", value.output
        read = converted(value)
        result.content, result.json = read.content, read.json
        if read.problem:  # what it wrote to the state still stands
            result = _ran_but(call, f"its result cannot be passed on: {read.problem}.")
    content = result.content
    if isinstance(content, str):
        size = len(content)
    elif problem := next(filter(None, map(flaw, content)), ""):
        return _ran_but(call, problem)
    else:
        size = sum(
            len(p.data) + len(p.name) + len(p.media_type) if isinstance(p, Media) else len(p.text) for p in content
        )
    if size > MAX_RESULT:
        return _ran_but(call, f"its result is over the limit of {MAX_RESULT // 2**20} MiB.")
    if context is not None:
        try:
            result.writes, result.posts = context._writes(), tuple(context._posts or ())
        except InvalidInput as refusal:
            return _ran_but(call, f"{refusal} Its result was: {text_of(content)}")
    return result


def _error(call: Call, text: str, ran: bool = False) -> ev.Settled:
    if len(text) > MAX_RESULT:
        text = f"{text[:MAX_DESCRIPTION]} (cut from {len(text):,} characters)"
    return ev.Settled(call.id, call.name, text, error=True, ran=ran)


def _ran_but(call: Call, text: str) -> ev.Settled:
    return _error(call, f"Error: {call.name} ran, but {text}", ran=True)
