"""What a verb returns."""

from dataclasses import dataclass, field
from typing import Any, Generic

from msgspec.structs import replace

from .._journal.session import Session
from .._kernel.budget import Usage, usage_of
from .._kernel.decide import can_move
from .._kernel.events import Status
from .._kernel.frames import State, TaskStatus, TurnState
from .._kernel.messages import Citation
from .._kernel.pauses import Pause
from .._kernel.writes import Draft, copied
from .._team.generics import Out
from .._team.values import from_content
from .setup import Setup


@dataclass(frozen=True, slots=True)
class Turn(Generic[Out]):
    """One user message and all that followed from it, as it stands now."""

    conversation: str
    status: Status
    text: str
    """The answer or, while there is none, the last thing that the user was told."""
    output: Out
    """The answer: typed where the agent has a type, else the text."""
    messages: list[str]
    """All that the user was told in this turn."""
    agent: str
    """Who holds the floor."""
    stack: list[str]
    pending: list[Pause]
    state: dict[str, Any] = field(repr=False)
    usage: Usage = field(repr=False)
    reason: str
    """Why it stopped, failed or was cancelled, or why the user was sent to a person."""
    seq: int
    """The number of the journal's last event."""
    head: str = field(repr=False)
    """That event's hash. Kept elsewhere, it lets `segue verify` show that the journal's tail was cut."""
    operator: str | None = None
    """The person who has claimed the floor."""
    tasks: list[TaskStatus] = field(default_factory=list)
    """The named workers, oldest first."""
    citations: list[Citation] = field(default_factory=list)
    """The sources that any agent's model cited in this turn, each once."""


def report(session: Session, setup: Setup, own: bool = False) -> Turn:
    """The current turn. For its `own` verb it has ended even if later messages are waiting."""
    state, team, renamed = session.state, setup.team, setup.renamed
    turn, root, claim = state.turn or TurnState(0, status="done"), state.root, state.person
    status = turn.status if own and not state.parked else state.status
    stack = [*map(renamed.get, root.names, root.names)] or ([team.root.name] if team.root else [])
    if (end := turn.end) is not None and status in ("done", "stopped"):
        speaker = team.declared.get(renamed.get(end.agent, end.agent))
        text = end.text
        output = from_content(text, end.json, team.output_of(speaker) if speaker else None)
    else:
        output = text = next((said for at, said in list(enumerate(turn.said))[::-1] if at not in turn.questions), "")
    reason = end.reason if end is not None and status != "running" else ""
    if claim is not None:
        stack += [claim.name] * (not claim.seated)
    return Turn(
        session.id, status, text, output, turn.said[:], stack[-1] if stack else "", stack,
        _pending(state) if state.pauses else [], Draft(root.data), usage_of(turn.usage), reason,
        state.seq, session.hash.hex(), (claim.operator or None) if claim else None,
        _tasks(state) if root.listed else [], [*turn.citations],
    )  # fmt: skip


def _pending(state: State) -> list[Pause]:
    return [replace(pause, arguments=copied(pause.arguments), schema=copied(pause.schema)) for pause in state.pending]


def _tasks(state: State) -> list[TaskStatus]:
    listed = state.root.listed
    if state.pauses:
        paused = [call.task for call in state.root.below() if call.task and call.child and not can_move(state, call)]
        listed = listed | {task.name: replace(listed[task.name], status="paused") for task in paused}
    return list(listed.values())
