"""Carrying a stored conversation over a deploy that renames agents or tools, and over its roll-back."""

from .._kernel import events as ev
from .._kernel.frames import State
from .._team.team import Team
from .run import Run


def bridge(run: Run) -> None:
    state, team, wanted = run.state, run.team, run.runtime._renamed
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
        run.emit(state.root, ev.Renamed(names, kept))


def _kept(team: Team, tools: set[str], old: str, new: str) -> list[str]:
    """The tools called `old` that this rename is not about."""
    if new in team.declared and new not in tools:
        return [old]
    return [f"{name}.{old}" for name, each in team.members.items() if old in each.actions and new not in each.actions]


def _in_use(state: State, kept: tuple[str, ...]) -> set[str]:
    """The names that the conversation needs in order to go on."""
    seats = [seat for frame in state.frames.values() for seat in frame.stack]
    names = {each.agent for seat in seats for each in (seat, seat.lender) if each is not None}
    for call in state.calls.values():
        names.add(call.target)
        if call.name not in kept and f"{call.seat.agent}.{call.name}" not in kept:
            names.add(call.name)
    return names
