"""From a verb to its turn, while the conversation is held: admit it, take steps until none is left, and report."""

from typing import TYPE_CHECKING

from ..._kernel import events as ev
from ..._kernel.errors import DefinitionError, NotPending, SegueError, TurnFailed
from ..._kernel.frames import Frame
from ..._team.agents import Flow
from ..commands import Cancel, Command, Decide, LateResult, Resume, Send
from ..flows import replay as flows
from ..run.loop import Halt
from ..run.run import Run, Steps
from ..steps import finish as ending
from ..steps import join as joining
from ..steps import recover as ladder
from ..steps import start as calling
from ..steps.ask import request as asking
from ..turn import Turn, report
from . import admit as admitting
from .fit import bridge

STEPS: Steps = {
    "ask": asking.ask,
    "start": calling.start,
    "doubt": calling.doubt,
    "dismiss": calling.dismiss,
    "join": joining.join,
    "finish": ending.finish,
    "close": ending.close,
    "recover": ladder.recover,
    "flow": flows.advance,
}


if TYPE_CHECKING:
    from ..conversation import Conversation


async def perform(run: Run, chat: "Conversation", command: Command) -> Turn:
    state, runtime = run.state, run.runtime
    before = state.seq
    try:
        refusal = await _admit(run, chat, command)
        told = (
            await _drive(run)
            if state.seq > before and not (isinstance(command, LateResult) and runtime._closed)
            else []
        )
        await run.commit()
    except Halt:
        raise run.fault or SegueError("the turn was interrupted.") from None
    finally:
        for replay in run.flows.values():
            replay.main.close()
    if refusal is not None:
        raise refusal
    own = state.keys[command.key][1] if isinstance(command, Send) and command.key else None
    turn = report(run.writer.session, run.team, runtime._renamed, own)
    if own in (None, state.turn):
        turn.messages[:0] = told
    if turn.status == "failed" and not isinstance(command, (Cancel, LateResult)):
        if isinstance(command, Decide) and state.turn and state.turn.end and state.turn.end.seq <= before:
            return turn  # It settled a doubt from an earlier turn, and has no part in this failure.
        raise TurnFailed(f"{turn.agent!r} failed: {turn.reason}", turn) from run.cause_of("", turn.reason)
    return turn


async def _admit(run: Run, chat: "Conversation", command: Command) -> NotPending | None:
    """Emit the verb's events. A decision that came too late is refused only after its deadline has had its effect."""
    state, refusal = run.state, None
    if isinstance(command, Cancel):
        admitting.cancel(run, command)
        run.admitted = True
        return None
    if run.team.root is None:
        raise DefinitionError("this runtime has no agents, so it can only read, cancel, fork, redact and delete.")
    before = state.seq
    if state.turn is None and isinstance(command, Send):
        admitting.open_conversation(run, chat._owner, chat._metadata)
    if state.nonce:
        run.deps = await run.runtime._deps_for(chat, state.metadata, state.owner)
    if run.runtime._renamed or state.renamed:
        bridge(run)
    if isinstance(command, Send):
        admitting.send(run, command)
    elif isinstance(command, Resume):
        admitting.resume(run, command)
    elif isinstance(command, Decide):
        was_open = command.pause in state.pauses
        admitting.expire(run)
        if was_open and command.pause not in state.pauses:
            refusal = NotPending(f"pause {command.pause!r} passed its deadline, and counts as rejected.")
        else:
            await admitting.decide(run, command)
    else:
        await admitting.late_result(run, command)
    if state.seq > before and not (state.turn is not None and state.turn.cancelling and admitting.is_open(state)):
        await admitting.check_fit(run)
    run.admitted = True
    return refusal


async def _drive(run: Run) -> list[str]:
    """Run the open turn, and then those of any messages that waited. Gives what the earlier ones told the user."""
    state = run.state
    told: list[str] = []
    driven = None
    while True:
        if not admitting.is_open(state):
            if not state.inbox:
                return told
            if driven is not None and driven.status != "cancelled":
                told += driven.said
            _begin(run)
        driven = state.turn
        assert driven is not None
        if driven.status == "paused":
            return told
        if run.cancel_before >= driven.seq and not driven.cancelling:
            run.emit(state.root, ev.Cancelled(run.cancel_by))
        for node in state.root.walk():
            state.ready[node] = None
            if isinstance(node, Frame):
                node.stirred = True
        await run.drain()
        if driven.status == "running" and not run.stopping:
            assert state.pauses, "a turn that cannot move has a pause"
            ending.end_turn(run, "paused")


def _begin(run: Run) -> None:
    root, first = run.state.root, run.team.root
    assert first is not None
    if replay := run.flows.pop(root, None):
        replay.main.close()
    is_flow = isinstance(first, Flow)
    event = ev.Began(run.runtime._budget, str(first.version) if isinstance(first, Flow) else None)
    run.emit(root, event, (first.name,) if is_flow or root.flow is not None or not root.stack else None)
