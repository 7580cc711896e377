"""Whether a call must wait for a person, and the pause that says so."""

from typing import Any

from ... import _clock
from ..._kernel import events as ev
from ..._kernel.frames import Call
from ..._kernel.grants import borrowed, in_fork
from ..._kernel.pauses import REPEAT, Pause, PauseKind
from ..._kernel.writes import Data
from ..._team.links import Action
from ..._team.tools import Tool
from ..run.run import Run


def pause(
    run: Run, call: Call, kind: PauseKind, reason: str, hold: bool, deadline: float | None = None, **more: Any
) -> None:
    if more.get("approvers", 1) > 1 or more.get("takes_message"):
        run.writer.extend()
    now, id = _clock.now(), run.state.pause_id(run.state.seq + 1)
    due = None if deadline is None else now + deadline
    raised = Pause(
        id, kind, call.names, call.name, call.arguments, reason, hold, now, due, task=call.frame.task, **more
    )
    run.emit(call, ev.Paused(call.id, in_fork(run.state, call, raised) if run.state.source else raised))


def _meaning(action: Action, arguments: Data) -> object:
    parsed = action._arguments.parse(arguments)
    if not isinstance(action, Tool):
        return parsed
    return {**{name: parameter.default for name, parameter in action._signature.parameters.items()}, **parsed}


def repeats_unknown(run: Run, call: Call, action: Action, arguments: Data) -> bool:
    """Whether an identical call may or may not have had its effect. Defaults and spelling do not make one different."""
    for other in run.state.unknown.values():
        if other is not call and other.name == call.name:
            try:
                if _meaning(action, other.arguments) == _meaning(action, arguments):
                    return True
            except ValueError:
                continue
    return False


async def stopped_for_approval(run: Run, call: Call, action: Action) -> bool:
    approval, reason, hold = action.approval, "", action.on_message == "hold"
    if run.state.unknown and repeats_unknown(run, call, action, call.arguments):
        reason, hold = REPEAT, True
    elif not (approval if isinstance(approval, bool) else await run.callback(approval, run.lookup.context(call))):
        if call.confirm:
            reason = "The model asks for approval before it runs a tool that is not idempotent."
        elif call.kind != "tool" or not borrowed(run.state, call):
            return False
    pause(run, call, "approval", reason, hold, action.deadline, approvers=action.approvers)
    return True
