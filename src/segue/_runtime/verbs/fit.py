"""Whether today's team fits a stored conversation, and the renames that make it fit."""

from ..._kernel import events as ev
from ..._kernel.decide import GO
from ..._kernel.errors import Incompatible
from ..._kernel.frames import Call, Frame, Seat, State
from ..._kernel.rules import is_open
from ..._team.agents import Flow
from ..._team.links import Link
from ..._team.team import Team
from ..._team.values import explain
from ..run.run import Run


async def check_fit(run: Run) -> None:
    """Raise `Incompatible` if the team lacks anything that the conversation needs in order to go on."""
    state, root = run.state, run.state.root
    if root.flow is None and (is_open(state) or not isinstance(run.team.root, Flow)):
        for seat in root.stack:
            _check_seat(run, seat)
            if seat.lender is not None:
                run.lookup.member(seat.lender)
    if is_open(state):
        nodes = list(root.walk())
    elif root.working:
        nodes = [node for node in root.walk() if node.apart]
    else:
        return
    if root.closing and not root.working and not any(isinstance(node, Call) and _goes_on(node) for node in nodes):
        return
    for node in nodes:
        if isinstance(node, Frame):
            _check_frame(run, node)
        elif not node.problem and node.result is None:
            await run.lookup.find_tools(node)
            _check_call(run, node)


def _goes_on(call: Call) -> bool:
    """Whether a call outlasts the closing of its frame."""
    approved = call.decision is not None and call.decision.verdict in GO
    return call.pause is not None or approved or not call.frame.closing


def _check_frame(run: Run, frame: Frame) -> None:
    if frame.flow is not None:
        run.lookup.flow(frame)
        if frame.outcome is None and frame.failure is None and frame.batch is None:
            run.lookup.replay(frame)
        return
    for seat in frame.stack:
        _check_seat(run, seat)


def _check_seat(run: Run, seat: Seat) -> None:
    claim = run.state.person
    if seat.agent not in run.team.people and not (claim is not None and claim.seated and claim.name == seat.agent):
        run.lookup.member(seat)


def _check_call(run: Run, call: Call) -> None:
    action = run.lookup.action(call)
    if call.child is not None and isinstance(action, Link):
        return
    try:
        action._arguments.parse(call.arguments)
    except ValueError as error:
        raise Incompatible(
            f"conversation {run.id!r} waits on {call.name!r} of {call.seat.agent!r}, whose stored arguments no longer "
            f"fit it ({explain(error)}). Restore the old schema, or cancel the turn. Nothing was changed."
        ) from None


def bridge(run: Run) -> None:
    state, team, wanted = run.state, run.team, run.setup.renamed
    if state.turn is None:
        return
    tools = {name for member in team.members.values() for name in member.actions}
    # A deploy that was rolled back knows nothing of the rename, but the journal does.
    back = {
        new: old
        for old, new in state.renamed.items()
        if new not in team.declared and (old in team.declared or (old in tools and new not in tools))
    }
    names = back | wanted
    kept = tuple(name for old, new in names.items() for name in _kept(team, tools, old, new))
    in_use = _in_use(state, kept)
    if names := {old: new for old, new in names.items() if state.renamed.get(old) != new or old in in_use}:
        if kept and _has_called(state, kept):  # An older segue would rename those calls too.
            run.writer.extend()
        run.emit(state.root, ev.Renamed(names, kept))


def _kept(team: Team, tools: set[str], old: str, new: str) -> list[str]:
    """The tools called `old` that this rename is not about."""
    if new in team.declared and new not in tools:
        return [old]
    return [f"{name}.{old}" for name, each in team.members.items() if old in each.actions and new not in each.actions]


def _has_called(state: State, kept: tuple[str, ...]) -> bool:
    called = {call.name for frame in state.frames.values() for message in frame.history for call in message.calls}
    called.update(call.name for call in (*state.calls.values(), *state.unknown.values()))
    return any(f".{each}".endswith(f".{name}") for each in kept for name in called)


def _in_use(state: State, kept: tuple[str, ...]) -> set[str]:
    """The names that the conversation needs in order to go on."""
    seats = [seat for frame in state.frames.values() for seat in frame.stack]
    names = {each.agent for seat in seats for each in (seat, seat.lender) if each is not None}
    for call in state.calls.values():
        names.add(call.target)
        if call.name not in kept and f"{call.seat.agent}.{call.name}" not in kept:
            names.add(call.name)
    return names
