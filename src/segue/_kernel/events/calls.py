"""Events of calls: tools, workers, tasks and pauses."""

from typing import Any, ClassVar, Literal

from ..budget import Budget
from ..content import Content, text_of
from ..messages import ToolCall
from ..pauses import Pause
from ..selection import Selection
from ..writes import Write
from .base import Durable, Event, TaskEnding, Verdict
from .inbox import Posted


class Called(Event):
    """A flow took a step. `place` is where the step stands in the flow's tree of awaits."""

    kind: ClassVar[Literal["called"]]
    call: ToolCall
    place: str
    content: Content = ""
    """The request, where it has attachments."""
    site: str = ""
    """Where in the flow's code it was asked for: a function's name, and a line counted from its start."""

    def _label(self) -> str:
        return f"{self.agent} {self.call.name}"


class Started(Durable):
    """A tool is about to run. Even an idempotent one waits for the disk, since its key is made of earlier events."""

    kind: ClassVar[Literal["started"]]
    call: str
    tool: str
    idempotent: bool = False

    def _label(self) -> str:
        return f"{self.path[-1]} {self.tool}"


class Delegated(Event):
    """A call opened a frame for the agent or flow `to`."""

    kind: ClassVar[Literal["delegated"]]
    call: str
    to: str
    content: Content = ""
    selection: Selection | None = None
    summarize: int | None = None
    """Before the receiver starts, all but this many messages are summarised."""
    notice: str = ""
    allowed: tuple[str, ...] | None = None
    budget: Budget | None = None
    flow: str | None = None
    writes: tuple[Write, ...] = ()
    task: str = ""
    """The name of the task whose history the frame goes on with."""
    background: bool = False
    """The call does not wait. The frame belongs to a call of its own, whose id is this one's with a `t` added."""

    def _label(self) -> str:
        return f"{self.path[-1]} {self.to}"


class Steered(Event):
    """The call `call` gave a further request to a task that is running."""

    kind: ClassVar[Literal["steered"]]
    call: str
    task: str
    content: Content = ""


class Deferred(Event):
    """The call `call` waits until the call `on` has ended or, if that is a background task's, has paused."""

    kind: ClassVar[Literal["deferred"]]
    call: str
    on: str


class Recalled(Durable):
    """A background task was told to stop."""

    kind: ClassVar[Literal["recalled"]]
    task: str
    by: str = ""

    def _label(self) -> str:
        return f"{self.by or self.agent} cancelled a task"


class Reported(Durable):
    """A background task ended. Its writes apply, and `content` waits for the floor as a notice."""

    kind: ClassVar[Literal["reported"]]
    task: str
    status: TaskEnding
    content: Content = ""
    writes: tuple[Write, ...] = ()

    @property
    def text(self) -> str:
        return text_of(self.content)


class Won(Event):
    """In a flow's `ctx.first` at `place`, the branch `index` gave the accepted result. The others stop."""

    kind: ClassVar[Literal["won"]]
    place: str
    index: int


class Settled(Event):
    """A call has its one result."""

    kind: ClassVar[Literal["settled"]]
    call: str
    tool: str
    content: Content = ""
    error: bool = False
    json: bool = False
    """The content is a value, as JSON."""
    writes: tuple[Write, ...] = ()
    then: Literal["", "exit", "break", "handoff", "fail"] = ""
    to: str = ""
    unknown: bool = False
    """Nobody knows whether the tool had its effect."""
    rung: str = ""
    """The rung of a failure ladder that answered."""
    ran: bool = False
    """The result is an error, although the tool returned."""
    posts: tuple[Posted, ...] = ()
    """What the tool gave to `ctx.post`."""
    collects: str = ""
    """The task whose report this result holds, in place of a notice."""

    @property
    def text(self) -> str:
        return text_of(self.content)

    def _label(self) -> str:
        return f"{self.path[-1]} {'error' if self.error else self.tool}"


class Late(Durable):
    """A tool's thread finished after its call had been given a result."""

    kind: ClassVar[Literal["late"]]
    call: str
    tool: str
    content: Content = ""
    error: bool = False


class Paused(Event):
    """A call waits for a person."""

    kind: ClassVar[Literal["paused"]]
    call: str
    pause: Pause

    def _label(self) -> str:
        return f"{self.agent} {self.pause.kind} {self.pause.tool}"


class Decided(Durable):
    """A pause was settled. `content` is the answer, the result, or the reason for a rejection."""

    kind: ClassVar[Literal["decided"]]
    call: str
    pause: str
    verdict: Verdict
    by: str
    arguments: dict[str, Any] | None = None
    content: Content = ""
    json: bool = False
    state: dict[str, Any] | None = None
    """Keys of the state that an approval sets."""
    key: str = ""
    """The key of the message that gave this answer, so that its retry answers nothing else."""

    def _label(self) -> str:
        return f"{self.by} {self.verdict}"


class Endorsed(Durable):
    """One of several approvers approved. With `arguments` they edited the call, and the count starts again."""

    kind: ClassVar[Literal["endorsed"]]
    call: str
    pause: str
    by: str
    arguments: dict[str, Any] | None = None
    state: dict[str, Any] | None = None

    def _label(self) -> str:
        return f"{self.by} endorsed"


class Emitted(Event):
    """A tool's own event, from `ctx.emit`."""

    kind: ClassVar[Literal["emitted"]]
    call: str
    name: str
    data: Any = None
