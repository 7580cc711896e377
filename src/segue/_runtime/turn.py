"""What a verb returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

from msgspec.structs import astuple, replace

from .._journal.session import Session
from .._kernel.events import Status
from .._kernel.frames import Tally, TurnState, Usage
from .._kernel.pauses import Pause
from .._kernel.writes import Draft, copied
from .._team.team import Team
from .._team.values import from_content


@dataclass(frozen=True, slots=True)
class Turn:
    """One user message and all that followed from it, as it stands now."""

    conversation: str
    status: Status
    text: str
    """The answer or, while there is none, the last thing that the user was told."""
    output: Any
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
    """Why it stopped, failed or was cancelled."""
    seq: int
    """The number of the journal's last event."""
    head: str = field(repr=False)
    """That event's hash. Kept elsewhere, it lets `segue verify` show that the journal's tail was cut."""


def _total(by_agent: dict[str, Tally]) -> Usage:
    rows = list(map(astuple, by_agent.values()))
    sums: Iterator[Any] = map(sum, zip(*rows, strict=True))
    total = Usage(*sums)
    total.by_agent.update(zip(by_agent, starmap(Usage, rows), strict=True))
    return total


def report(session: Session, team: Team, renamed: dict[str, str], turn: TurnState | None = None) -> Turn:
    """The current turn, or an earlier one."""
    state = session.state
    current = turn is None or turn is state.turn
    turn = turn or state.turn or TurnState(0, {})
    status, names, data = (
        (state.status, state.root.names, state.root.data) if current else (turn.status, turn.stack, turn.data)
    )
    stack = [renamed.get(name, name) for name in names] or ([team.root.name] if team.root else [])
    text = turn.said[-1] if turn.said else ""
    output: Any = text
    if (end := turn.end) is not None and status in ("done", "stopped"):
        speaker = team.declared.get(renamed.get(end.agent, end.agent))
        text = end.text
        output = from_content(text, end.json, team.output_of(speaker) if speaker else None)
    pending = [replace(p, arguments=copied(p.arguments)) for p in state.pending] if current and state.pauses else []
    reason = end.reason if end is not None and status != "running" else ""
    return Turn(
        session.id, status, text, output, turn.said[:], stack[-1] if stack else "", stack, pending, Draft(data),
        _total(turn.usage), reason, state.seq, session.hash.hex(),
    )  # fmt: skip
