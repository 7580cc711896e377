"""Events of what arrives from outside: messages, notices, timers, and people who take the floor."""

from typing import Any, ClassVar, Literal

from msgspec import field

from ..content import Content, text_of
from ..messages import ToolCall
from .base import Durable, Event


class Received(Event):
    """A user's message was stored. It answers a question, or waits for a turn of its own."""

    kind: ClassVar[Literal["received"]]
    content: Content
    key: str = ""
    state: dict[str, Any] = field(default_factory=dict)
    answers: str = ""
    withdraws: tuple[str, ...] = ()
    closes: bool = False
    """It closes a turn that a crash left open."""
    held: bool = False
    """It found a turn open."""
    by: str = ""
    steers: bool = False
    """It joins the running turn, with any messages that wait before it."""
    spared: bool = False
    """It came after a cancel that was still being carried out, and is not part of what was cancelled."""
    trace: str = ""
    """The sender's own span, as a W3C `traceparent`, if the runtime traces."""

    @property
    def text(self) -> str:
        return text_of(self.content)


class Posted(Durable):
    """A notice from `by` was stored. With `due` it is a timer, which fires at that time."""

    kind: ClassVar[Literal["posted"]]
    content: Content
    by: str
    key: str = ""
    state: dict[str, Any] = field(default_factory=dict)
    wake: bool = True
    due: float | None = None
    if_silent: bool = False

    @property
    def text(self) -> str:
        return text_of(self.content)

    def _label(self) -> str:
        return self.by


class Fired(Durable):
    """A timer's time came, and it became a notice from `by`."""

    kind: ClassVar[Literal["fired"]]
    timer: str
    by: str = ""
    content: Content = ""

    @property
    def text(self) -> str:
        return text_of(self.content)


class Dropped(Durable):
    """A timer was cancelled."""

    kind: ClassVar[Literal["dropped"]]
    timer: str
    by: str = ""


class Imported(Durable):
    """One item of history from elsewhere was loaded by `by`. It happened at the time `said_at`, if that is known."""

    kind: ClassVar[Literal["imported"]]
    role: Literal["user", "agent", "person", "note"]
    content: Content
    by: str
    author: str = ""
    said_at: float | None = None

    @property
    def text(self) -> str:
        return text_of(self.content)

    def _label(self) -> str:
        return self.by


class Heard(Event):
    """The notices and steering messages that waited for an agent entered its history."""

    kind: ClassVar[Literal["heard"]]


class Seated(Event):
    """A person's seat got the floor. In a worker's frame, the person is asked the question `call` instead."""

    kind: ClassVar[Literal["seated"]]
    reason: str = ""
    deadline: float | None = None
    call: ToolCall | None = None


class Taken(Durable):
    """An operator claimed the waiting seat, or took the floor from an agent."""

    kind: ClassVar[Literal["taken"]]
    by: str

    def _label(self) -> str:
        return f"{self.by} took"


class Said(Durable):
    """The operator spoke to the user."""

    kind: ClassVar[Literal["said"]]
    content: Content
    by: str
    key: str = ""

    @property
    def text(self) -> str:
        return text_of(self.content)

    def _label(self) -> str:
        return f"{self.by} said"


class Released(Durable):
    """The floor went from a person to the agent `to`, or else back. With no `by`, nobody had claimed the seat."""

    kind: ClassVar[Literal["released"]]
    by: str
    note: str = ""
    to: str = ""

    def _label(self) -> str:
        return f"{self.by} released"
