"""The journal's vocabulary. An event is a fact: what was decided is stored, so a deploy changes only the future.

Stored journals depend on these names and fields. A field may be added with a default, and none renamed or removed.
"""

from typing import Any, ClassVar, Literal, get_args

from msgspec import Struct, field

from .budget import Budget
from .content import Content, text_of
from .messages import Citation, HostedUse, Opaque, Tokens, ToolCall, Wait
from .pauses import Pause
from .selection import Selection
from .writes import Write

Status = Literal["done", "paused", "stopped", "failed", "cancelled", "running"]
Settlement = Literal["happened", "did_not_happen", "run_again"]
"""How a doubt is settled."""
SETTLEMENTS: tuple[Settlement, ...] = get_args(Settlement)
Verdict = Literal["approved", "rejected", "answered", Settlement]
TaskEnding = Literal["done", "failed", "cancelled"]
Until = Literal["stored", "turn", "seat", "stopped", "idle"]
"""What a verb waits for. `rules.reached` says what each means."""


class Event(Struct, kw_only=True, omit_defaults=True, tag_field="kind", tag=str.lower, gc=False):
    """`path` is the agents from the root to the one concerned. Where one reply calls a worker several times, the
    later ones are `name#2`, `name#3`. `frame` is the id of the call that opened the frame, or empty at the root."""

    kind: ClassVar[str]
    seq: int = 0
    at: float = 0.0
    path: tuple[str, ...] = ()
    frame: str = ""
    conversation: str = ""
    """Filled in for readers. It is not part of the stored bytes."""

    def __init_subclass__(cls, **options: Any) -> None:
        cls.kind = cls.__name__.lower()

    @property
    def agent(self) -> str:
        return self.path[-1] if self.path else ""

    def _label(self) -> str:
        """What is left of this event after redaction: names, and no content."""
        return self.path[-1] if self.path else ""


class Durable(Event):
    """It must reach the disk before anything depends on it."""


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
    """The pauses that it inherits say in their `reason` that they are a fork's."""


class Renamed(Event):
    """A deploy renamed agents or tools: old name to new."""

    kind: ClassVar[Literal["renamed"]]
    names: dict[str, str]
    kept: tuple[str, ...] = ()
    """The tools that have one of the old names and keep it: `tool`, or `agent.tool` for one agent's."""


class Extended(Event):
    """Later events have fields that change control.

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
    """A router made this return, and has nothing to tell. Only the caller reads of it."""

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


class Spent(Event):
    """A budget ran out: the turn's, or the share of the call `edge`."""

    kind: ClassVar[Literal["spent"]]
    limit: str
    edge: str = ""


class Emitted(Event):
    """A tool's own event, from `ctx.emit`."""

    kind: ClassVar[Literal["emitted"]]
    call: str
    name: str
    data: Any = None


class Delta(Event):
    """A piece of a model's text, as it arrives. It is never stored, and its `seq` is 0."""

    kind: ClassVar[Literal["delta"]]
    text: str


class Erased(Event):
    """Stands for a redacted event, which `was` of that kind."""

    kind: ClassVar[Literal["erased"]]
    was: str
    label: str


Stored = (
    Opened | Redacted | Forked | Renamed | Received | Began | Resumed | Cancelled | Ended | Routed | Guarded | Asked
    | Replied | Summarized | Called | Started | Delegated | Settled | Late | Paused | Decided | Joined | Moved
    | Finished | Failed | Climbed | Spent | Emitted | Withheld | Concluded | Extended | Delivered | Posted | Fired
    | Dropped | Imported | Heard | Seated | Taken | Said | Released | Endorsed | Steered | Deferred | Recalled
    | Reported | Won | Intercepted | Limited
)  # fmt: skip
AnyEvent = Stored | Delta | Erased
"""For type checkers, which can narrow a union by its `kind` and cannot narrow a base class."""
