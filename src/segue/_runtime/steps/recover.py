"""The step after a failure: the next rung of the nearest ladder that has one."""

import asyncio
import random

from msgspec.structs import replace

from ..._kernel import events as ev
from ..._kernel.errors import Incompatible
from ..._kernel.frames import Call, Frame
from ..._kernel.messages import ToolCall
from ..._team.agents import Flow
from ..._team.edges import Retry, TakeBack
from ..._team.links import Link
from ..._team.tools import Tool
from ..effects.edges import with_tools_run
from ..run.run import Run

MAX_DELAY = 30.0


def give_up(run: Run, frame: Frame, error: str) -> None:
    """End a frame whose failure no rung has answered."""
    meter = run.state.meter
    if frame.call is not None:
        run.settle(frame.call, with_tools_run(run, f"Error: {frame.stack[-1].agent} failed: {error}", frame.ran))
    elif (seat := frame.stack[-1].agent) in run.team.people:
        note = f"{seat} is a person, and {error}. You have the floor again. Tell the user."
        run.emit(frame, ev.Released("", note))
    elif meter.spent:
        run.writer.end_turn("stopped", f"I had to stop before finishing: {meter.describe()}.", reason=meter.describe())
    else:
        run.writer.end_turn("failed", reason=error)


async def recover(run: Run, frame: Frame) -> None:
    assert frame.failure is not None
    error = frame.failure.error
    if frame.call is not None and any(meter.spent for meter in frame.meters):
        await run.abandon(frame)
    for edge in frame.ladders():
        try:
            link = run.lookup.link(edge)
        except Incompatible:
            continue  # the edge that brought the floor here is gone since, and its ladder with it
        for index in range(edge.rung, len(link.ladder)):
            if event := await _climb(run, frame, edge, link, index, error):
                if event.call is not None:
                    event.call = replace(event.call, id=run.state.call_id())
                run.emit(frame, event)
                return
    give_up(run, frame, error)


async def _climb(run: Run, frame: Frame, edge: Call, link: Link, index: int, error: str) -> ev.Climbed | None:
    """The event that tries this rung, or None if it cannot help."""
    rung, failed = link.ladder[index], frame.stack[-1]
    if isinstance(rung, Retry):
        tries = edge.tries if index == edge.rung else 0
        if tries >= rung.attempts or any(meter.spent for meter in frame.meters):
            return None
        await run.commit()
        delay = min(rung.delay * 2 ** min(tries, 20), MAX_DELAY) * random.uniform(0.75, 1.25)
        limit = run.time_limit(frame.meters)
        await asyncio.sleep(delay if limit is None else min(delay, limit[0]))
        return ev.Climbed(edge.id, index, "retry")
    story = with_tools_run(run, f"{failed.agent} failed: {error}", frame.ran[failed.ran_from :])
    if isinstance(rung, TakeBack):
        if edge.kind == "delegate":
            return None
        notice = f"{story}\nYou have the floor again, and the state is as it was before the transfer."
        return ev.Climbed(edge.id, index, "take_back", edge.seat.agent, notice=notice)
    arguments = link.with_defaults(edge.arguments)
    if isinstance(rung, Tool):
        if rung.kind == "question":
            return ev.Climbed(edge.id, index, "human", call=ToolCall("", rung.name, arguments, "question"))
        return ev.Climbed(edge.id, index, "rule", rung.name, ToolCall("", rung.name, rung._signature.fit(arguments)))
    call = ToolCall("", rung.name, arguments, "delegate", rung.target)
    if isinstance(rung.to, Flow):
        return ev.Climbed(edge.id, index, "flow", rung.target, call)
    if any(meter.spent for meter in edge.meters):
        return None
    if edge.kind == "delegate":
        return ev.Climbed(edge.id, index, "agent", rung.target, call)
    if rung.target in (seat.agent for seat in frame.stack[:-1]):
        return None
    return ev.Climbed(edge.id, index, "agent", rung.target, notice=f"{story}\nYou take its place.")
