"""Events of a conversation as a whole, and of its turns."""

from typing import Any, ClassVar, Literal

from msgspec import field

from ..budget import Budget
from ..content import Content, text_of
from .base import Durable, Event, Status, Until


class Opened(Event):
    """A conversation's first event."""

    kind: ClassVar[Literal["opened"]]
    format: int
    nonce: str
    """Makes this conversation's pause ids and idempotency keys its own."""
    owner: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    keyed: bool = False
    """The chain is made with a secret key."""


class Redacted(Opened):
    """Everything before this event was erased, and the conversation starts afresh."""

    kind: ClassVar[Literal["redacted"]]  # type: ignore[assignment]
    by: str = ""

    def _label(self) -> str:
        return self.by


class Forked(Durable):
    """Everything before this event is a copy of the start of `source`."""

    kind: ClassVar[Literal["forked"]]
    source: str
    nonce: str
    marks: bool = False
    """The pauses that it inherits are marked as a fork's, and need the reviewers of the decisions that they renew."""


class Renamed(Event):
    """A deploy renamed agents or tools: old name to new."""

    kind: ClassVar[Literal["renamed"]]
    names: dict[str, str]
    kept: tuple[str, ...] = ()
    """The tools that have one of the old names and keep it: `tool`, or `agent.tool` for one agent's."""


class Extended(Event):
    """Later events, or the `Forked` just before, have fields that change control.

    An older segue would skip those fields and misread the journal. It does not know this kind, and so refuses it.
    """

    kind: ClassVar[Literal["extended"]]


class Delivered(Event):
    """A command that another process left in the mailbox was taken in. This tells its sender what became of it."""

    kind: ClassVar[Literal["delivered"]]
    letter: str
    until: Until = "stored"
    about: int = 0
    """The event whose turn the sender waits for."""
    refused: str = ""
    """The kind of error, if the command was refused."""
    reason: str = ""


class Began(Event):
    """A turn began with the oldest waiting message. `flow` is the version of the root, if that is a flow."""

    kind: ClassVar[Literal["began"]]
    budget: Budget
    flow: str | None = None
    woken: bool = False
    """It began with no message: for a notice, after a person's release, or at a seat's deadline."""


class Resumed(Event):
    """The turn goes on after a crash, a failure or a stop."""

    kind: ClassVar[Literal["resumed"]]
    budget: Budget | None = None


class Cancelled(Durable):
    """The turn's whole tree was told to stop."""

    kind: ClassVar[Literal["cancelled"]]
    by: str = ""
    spared: tuple[int, ...] = ()
    """The waiting messages, by `seq`, whose senders still wait for their own turns."""
    turn_only: bool = False
    """Background tasks were left running. Otherwise each has a `Recalled` of its own after this."""

    def _label(self) -> str:
        return f"{self.by} cancelled" if self.by else self.agent


class Ended(Durable):
    """The turn ended or paused. `floor` gets the next message."""

    kind: ClassVar[Literal["ended"]]
    status: Status
    floor: str
    content: Content = ""
    json: bool = False
    reason: str = ""
    rung: str = ""

    @property
    def text(self) -> str:
        return text_of(self.content)

    def _label(self) -> str:
        return f"{self.floor} {self.status}"


class Spent(Event):
    """A budget ran out: the turn's, or the share of the call `edge`."""

    kind: ClassVar[Literal["spent"]]
    limit: str
    edge: str = ""


class Erased(Event):
    """Stands for a redacted event, which `was` of that kind."""

    kind: ClassVar[Literal["erased"]]
    was: str
    label: str
