"""The step of a flow: it runs on to its next awaits, which become calls."""

import asyncio

from ..._kernel import events as ev
from ..._kernel.errors import InvalidInput, StepFailed, describe
from ..._kernel.frames import Frame
from ..._kernel.messages import ToolCall
from ..._team.links import Action
from ..._team.tools import BreakLoop, Exit
from ..._team.values import to_content
from ..effects.merge import join_steps
from ..flows.replay import Replay, _culprits
from ..run.run import Run

MAX_STEPS = 100_000
_FUTILE_STEPS = 10
_STEPS_UNBROKEN = 100


def _barred(frame: Frame, wanted: list[Action]) -> str:
    """Why a flow may not take these steps. Past its budget it may try a few, since a ladder may answer for them."""
    if len(frame.steps) + len(wanted) > MAX_STEPS:
        return f"a flow may take {MAX_STEPS} steps, and this one wants more"
    for meter in frame.meters:
        no_tools = meter.spent == "seconds" or meter.bars_tool_call()
        futile = all(action.kind == "delegate" or (action.kind == "tool" and no_tools) for action in wanted)
        if futile and meter.refused >= _FUTILE_STEPS:
            return meter.describe()
    return ""


async def advance(run: Run, frame: Frame) -> bool:
    await run.commit()
    if len(frame.steps) > _STEPS_UNBROKEN:
        await asyncio.sleep(0)  # Steps that never wait would keep the event loop to themselves.
    join_steps(run, frame)
    replay = run.lookup.replay(frame)
    replay.advance()
    main = replay.main
    if replay.won is not None:
        run.emit(frame, replay.won)
        run.cut_short()
        return False
    if replay.wanted and (reason := _barred(frame, [step.action for _, step in replay.wanted])):
        if not frame.open:
            run.lookup.forget(frame)
            run.emit(frame, ev.Failed(reason))
        return bool(frame.open)
    for place, step in replay.wanted:
        action = step.action
        call = ToolCall(run.state.call_id(), action.name, step.arguments, action.kind, action.target)
        replay.actions[call.id] = action
        run.emit(frame, ev.Called(call, place, run.stash(step.content), step.site))
    if not main.done or frame.open:  # The losers of a race may still be finishing their tools.
        return True
    _end(run, frame, run.lookup.flows.pop(frame))
    return False


def _end(run: Run, frame: Frame, replay: Replay) -> None:
    main = replay.main
    if main.error is not None:
        failed = ev.Failed(describe(main.error), tuple(_culprits(main.error)))
        below = run.cause_of(failed.calls[0], failed.error) if failed.calls else None
        run.fail_frame(frame, failed, below if below and isinstance(main.error, StepFailed) else main.error)
        return
    value, event = main.value, ev.Finished()
    if isinstance(value, (Exit, BreakLoop)):
        value, event.then = value.output, "exit" if isinstance(value, Exit) else "break"
    try:
        content, event.json = to_content(value)
    except InvalidInput as error:
        run.fail_frame(frame, ev.Failed(describe(error)), error)
        return
    event.content = run.stash(content)
    run.emit(frame, event)
