"""What the user said and was told, and nothing else."""

from bisect import bisect_right
from typing import Literal

from msgspec import Struct

from . import events as ev
from .content import Content, Part, parts_of, text_of
from .frames import State

Role = Literal["user", "agent", "person"]


class Line(Struct, frozen=True, kw_only=True):
    """One thing that was said. To load history from elsewhere, `role` and `text` are enough."""

    seq: int = 0
    """The number of its event. Pass the last line's as `after` to get only what is new."""
    at: float = 0.0
    role: Role
    author: str = ""
    """The agent's or the operator's name. For the user, the name that was given as `by`, if any."""
    text: str = ""
    parts: tuple[Part, ...] = ()
    """The text and the attachments. An attachment has its digest, and not its bytes."""


def lines(state: State, after: int) -> list[Line]:
    return list(map(line_of, state.told[bisect_right(state.told, after, key=lambda event: event.seq) :]))


def line_of(event: ev.Event) -> Line:
    role: Role
    content: Content
    at = event.at
    if isinstance(event, ev.Received | ev.Decided):
        role, author, content = "user", event.by, event.content
    elif isinstance(event, ev.Said):
        role, author, content = "person", event.by, event.content
    elif isinstance(event, ev.Imported) and event.role != "note":
        role, author, content, at = event.role, event.author, event.content, event.said_at or at
    elif isinstance(event, ev.Paused):
        role, author, content = "agent", event.pause.path[-1], event.pause.reason
    else:
        assert isinstance(event, ev.Replied | ev.Ended)
        role, author, content = "agent", event.agent, event.content if isinstance(event, ev.Ended) else event.text
    return Line(seq=event.seq, at=at, role=role, author=author, text=text_of(content), parts=parts_of(content))
