"""Events of an agent or a flow: its model's calls, its moves, and how its work ends."""

from typing import Any, ClassVar, Literal

from msgspec import field

from ..budget import Budget
from ..content import Content, text_of
from ..messages import Citation, HostedUse, Opaque, Tokens, ToolCall, Wait
from ..selection import Selection
from ..writes import Write
from .base import Event


class Routed(Event):
    """A router took the move `call`, or abstained."""

    kind: ClassVar[Literal["routed"]]
    call: ToolCall | None = None
    score: float | None = None
    scores: dict[str, float] = field(default_factory=dict)
    by: str = ""
    bar: dict[str, float] = field(default_factory=dict)
    """What the best score was held against, as in `Route.bar`."""

    def _label(self) -> str:
        return f"{self.agent} {self.call.name if self.call else 'abstained'}"


class Guarded(Event):
    """A guard's verdict. A pass is stored for input alone. `content` or `arguments` is what stands afterwards."""

    kind: ClassVar[Literal["guarded"]]
    stage: Literal["input", "output", "arguments", "result"]
    verdict: Literal["pass", "rewrite", "block"]
    by: str = ""
    reason: str = ""
    call: str = ""
    index: int = -1
    content: Content = ""
    arguments: dict[str, Any] | None = None

    def _label(self) -> str:
        return f"{self.agent} {self.stage} {self.verdict}"


class Asked(Event):
    """A model call was reserved. `instructions` and `tools` are digests of blobs, given when they have changed."""

    kind: ClassVar[Literal["asked"]]
    model: str
    instructions: str = ""
    tools: str = ""
    choice: str = "auto"
    note: str = ""
    """Something that the runtime tells the model first."""
    summary: bool = False
    """The call is for a summary, and `instructions` is what it was given."""
    middleware: bool = False
    """The request went to middleware. A model saw only what the `Intercepted` events that follow say."""


class Intercepted(Event):
    """What the middleware `by` did with a model call, or with the tool call `call`.

    With `passed` and `changed`, it sent the latest request of this frame to the model, and the later fields hold what
    differs. With `answered` it gave a reply or a result without a call, and with `replaced` another than the call gave.
    """

    kind: ClassVar[Literal["intercepted"]]
    by: str
    what: Literal["passed", "changed", "answered", "replaced"]
    call: str = ""
    again: bool = False
    """It is a further call for the same request."""
    selection: Selection | None = None
    """The messages, as ranges of the request's own and as new ones."""
    instructions: str | None = None
    tools: list[dict[str, Any]] | None = None
    choice: str = ""

    @property
    def sends(self) -> bool:
        return self.what in ("passed", "changed")


class Limited(Event):
    """From here on, a result of more than `result_chars` characters enters history cut short. With 0, none does."""

    kind: ClassVar[Literal["limited"]]
    result_chars: int = 0


class Replied(Event):
    """A model's reply. With a `correction`, the reply was not accepted, and the model is told so."""

    kind: ClassVar[Literal["replied"]]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    tokens: Tokens = Tokens()
    opaque: Opaque | None = None
    model: str = ""
    finish: str = "stop"
    correction: str = ""
    hosted: tuple[HostedUse, ...] = ()
    citations: tuple[Citation, ...] = ()
    waits: tuple[Wait, ...] = ()


class Summarized(Event):
    """A model summarised history. The agent reads `selection` from now on; without one, more is to come."""

    kind: ClassVar[Literal["summarized"]]
    tokens: Tokens = Tokens()
    selection: Selection | None = None
    model: str = ""
    """The model that answered, where it is not the one that was asked."""


class Withheld(Event):
    """A provider refused a request. In this frame, the agent reads a line of text in place of these attachments."""

    kind: ClassVar[Literal["withheld"]]
    digests: tuple[str, ...]
    reason: str = ""


class Concluded(Event):
    """An agent had nothing to add to its calls' results, so `text`, which it said beside the calls, is its answer."""

    kind: ClassVar[Literal["concluded"]]
    text: str


class Joined(Event):
    """A reply's calls have all settled: their results enter history, and their writes apply in call order."""

    kind: ClassVar[Literal["joined"]]
    notes: dict[str, str] = field(default_factory=dict)
    """What is added to a call's result."""
    writes: dict[str, tuple[Write, ...]] = field(default_factory=dict)
    """What is written in place of a call's own writes, after a clash."""
    ending: str = ""
    """The call whose result ends the frame."""
    bounced: bool = False
    """A move was refused as ping-pong."""
    arguments: dict[str, dict[str, Any]] | None = None
    """What history shows in place of a call's own arguments, which a reviewer or a guard changed."""


class Moved(Joined, kw_only=True):
    """A join at which the floor moved. `content` is the payload, or for a return the summary."""

    kind: ClassVar[Literal["moved"]]  # type: ignore[assignment]
    move: Literal["handoff", "detour", "return"]
    to: str
    call: str = ""
    content: Content = ""
    status: str = ""
    """Set where the move goes back down the stack."""
    selection: Selection | None = None
    summarize: int | None = None
    notice: str = ""
    allowed: tuple[str, ...] | None = None
    budget: Budget | None = None
    sticky: bool = True
    shows: str = "dialogue"
    quiet: bool = False
    """It tells nothing new: a request repeats the user and is not shown, or only the caller reads of a return."""

    @property
    def text(self) -> str:
        return text_of(self.content)

    def _label(self) -> str:
        return f"{self.path[-1]} {self.move} {self.to}"


class Finished(Event):
    """A flow returned, or the runtime answered for an agent that would not."""

    kind: ClassVar[Literal["finished"]]
    content: Content = ""
    json: bool = False
    then: Literal["", "exit", "break"] = ""


class Failed(Event):
    """An agent or a flow cannot go on. For a flow, `calls` are the failed steps that brought it down."""

    kind: ClassVar[Literal["failed"]]
    error: str
    calls: tuple[str, ...] = ()


class Climbed(Event):
    """After a failure, rung `index` of the ladder on the call `edge` is tried."""

    kind: ClassVar[Literal["climbed"]]
    edge: str
    index: int
    rung: Literal["retry", "agent", "flow", "rule", "human", "take_back"]
    name: str = ""
    call: ToolCall | None = None
    """What is called to answer in the failed agent's place."""
    notice: str = ""

    def _label(self) -> str:
        return f"{self.agent} {self.rung} {self.name}".rstrip()


class Delta(Event):
    """A piece of a model's text, as it arrives. It is never stored, and its `seq` is 0."""

    kind: ClassVar[Literal["delta"]]
    text: str
