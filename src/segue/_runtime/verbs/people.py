"""Admitting an operator's verbs."""

from ..._kernel import events as ev
from ..._kernel.errors import Busy, InvalidInput
from ..._kernel.inbox import SAID_KEY
from ..._team.names import did_you_mean
from ..commands import Release, Say, Take
from ..run.run import Run


def take(run: Run, command: Take) -> ev.Until:
    operator = run.state.person.operator if run.state.person else ""
    if operator and operator != command.by and not command.force:
        raise Busy(f"{operator} has conversation {run.id!r}. Ask them to release it, or take it with force=True.")
    if operator != command.by:
        run.emit(run.state.root, ev.Taken(command.by))
    return "seat"


def say(run: Run, command: Say) -> ev.Until:
    if not (command.key and SAID_KEY + command.key in run.state.keys):
        _check_claim(run, command.by)
        run.emit(run.state.root, ev.Said(run.stash(command.content), command.by, command.key))
    return "stored"


def release(run: Run, command: Release) -> ev.Until:
    _check_claim(run, command.by)
    if command.to and command.to not in run.team.members:
        hint = did_you_mean(command.to, run.team.members) or f" The agents are: {', '.join(run.team.members)}."
        raise InvalidInput(f"the floor cannot go to {command.to!r}, which is not an agent of the team.{hint}")
    if command.to and run.team.root is not None and run.team.root.name not in run.team.members:
        raise InvalidInput("a flow leads this team, and the floor can only go back to it. Leave to= out.")
    run.emit(run.state.root, ev.Released(command.by, command.note, command.to))
    return "turn"


def _check_claim(run: Run, by: str) -> None:
    operator = run.state.person.operator if run.state.person else ""
    if operator != by:
        whose = f"{operator} has it" if operator else "nobody has"
        raise InvalidInput(f"{by} has not taken conversation {run.id!r}: {whose}. Call take(by={by!r}) first.")
