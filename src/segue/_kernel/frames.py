"""What a journal folds to: a tree of frames.

A conversation has one root frame. A frame has a history, a state, and a stack of seats whose top holds the floor; a
handoff replaces the top seat, and a detour pushes one. A reply opens a batch of calls. A delegate's call has a frame
of its own below it, and so does a flow's, whose calls are its steps. A pause is a call that waits. A background
task is a call that is in no batch, so that nothing waits for it.

The nodes are structs, which fill in their many defaults without running any Python.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec import field as fresh

from .budget import Budget, Meter
from .content import Content
from .events import Cancelled, Decided, Ended, Event, Failed, Posted, Received, Settled, Status
from .messages import CallKind, Citation, Message
from .pauses import Pause
from .selection import Window
from .writes import Data, Write


class Ran(Struct, frozen=True, gc=False):
    """A tool that was started, and its result."""

    agent: str
    arguments: Data
    result: Settled


class Outcome(Struct, frozen=True, gc=False):
    """How a frame's work ended. `said` means that it is a reply which history holds already."""

    content: Content
    json: bool = False
    ended_by: str = "answer"
    said: bool = False
    returns: bool = False
    """It ends the detour on top of the stack, and not the frame."""
    finish: str = "stop"
    """Why the model stopped, where it is a reply."""


class Call(Struct, eq=False):
    id: str
    name: str
    kind: CallKind
    target: str
    arguments: Data
    first_arguments: Data
    problem: str
    confirm: bool
    is_move: bool
    frame: "Frame"
    frame_id: str
    seat: "Seat"
    path: tuple[str, ...]
    names: tuple[str, ...]
    meters: tuple[Meter, ...]
    base: Data
    """The state that it sees. Once a move is taken, the state that `take_back` returns to."""
    apart: bool
    """It is part of one of the root's background tasks, and so moves whatever the turn does."""
    result: Settled | None = None
    child: "Frame | None" = None
    pause: Pause | None = None
    decision: Decided | None = None
    """A decision that has not been acted on."""
    decided: Pause | None = None
    """The pause that `decision` settled. For a result of unknown outcome, the doubt that still stands."""
    edited: Literal["", "guard", "reviewer"] = ""
    """Who last changed its arguments."""
    refused: bool = False
    """It is a flow's step that failed when the turn's budget had run out, so a larger budget takes it again."""
    late: bool = False
    """It was given up on, and finished after all. A repeat still needs approval."""
    earlier: Settled | None = None
    """The result of this very step in an earlier attempt at its flow."""
    running: bool = False
    idempotent: bool = False
    attempts: int = 0
    place: str = ""
    site: str = ""
    content: Content = ""
    rescues: "Call | None" = None
    """The edge on whose ladder this call is rung number `index`."""
    index: int = 0
    rung: int = 0
    """For an edge: the next rung of its ladder, of which `tries` attempts are used."""
    tries: int = 0
    meter: Meter | None = None
    shows: str = "dialogue"
    announced: tuple[Write, ...] = ()
    """What a delegate's `on_transfer` wrote. It comes back whatever `writes=` says."""
    task: "Task | None" = None
    origin: "Call | None" = None
    """For a background task's own call: the call that asked for the work, and did not wait."""
    withdrawn: bool = False
    """It is a step on a branch of `ctx.first` that lost."""
    vouched: Data | None = None
    """The keys that earlier approvers set, which wait for the last one."""

    @property
    def asks_user(self) -> bool:
        """It is an agent's own question, so that it and its answer are part of what was said."""
        return self.kind == "question" and not self.place and self.rescues is None

    def __repr__(self) -> str:
        return f"<call {self.id} {self.name}>"


class Seat(Struct, eq=False):
    agent: str
    window: Window
    via: Call | None = None
    """The edge that put this agent here."""
    back: Call | None = None
    """The open detour that this seat must answer."""
    above: tuple[Call, ...] = ()
    """Earlier handoffs of this turn, whose budgets go down to this seat."""
    lender: "Seat | None" = None
    """Who gets the floor back when the turn ends."""
    allowed: tuple[str, ...] | None = None
    summarize: int | None = None
    moves_off: bool = False
    fresh: bool = True
    """Its model has not yet replied, so a forced tool choice applies."""
    ran_from: int = 0
    tokens: int = 0
    """The size of its last request, as the provider counted it."""
    personal: bool = False
    """It is a person's, so no release gives the floor back to it."""


Closing = Literal["", "cancel", "message", "steer", "person", "race"]


class Frame(Struct, eq=False):
    call: Call | None
    frame_id: str
    data: Data
    base: Data
    meters: tuple[Meter, ...]
    inherited: tuple[Meter, ...]
    apart: bool = False
    batch: list[Call] | None = None
    open: int = 0
    """How many of its calls, moves aside, have no result."""
    outcome: Outcome | None = None
    failure: Failed | None = None
    closing: Closing = ""
    """Why it starts nothing new. When its calls have results it ends or, if it was steered, goes on."""
    steered: int = 0
    """The `seq` of the latest message that it must read before it does anything more."""
    waiting: list["Waiting"] = []
    """What it is shown before its next model call."""
    tasks: dict[str, "Task"] = {}
    working: dict[str, Call] = {}
    """The calls of its background tasks that have not reported yet."""
    listed: dict[str, "TaskStatus"] = {}
    """`tasks` as a `Turn` has them, kept ready so that finished tasks cost later turns nothing."""
    won: dict[str, int] = {}
    """The winning branch of each `ctx.first`, by place."""
    former: Seat | None = None
    """The seat that the top one replaced."""
    done: bool = False
    strikes: int = 0
    rung: str = ""
    error: str = ""
    """The latest failure, which outlasts `failure` while a rung is tried."""
    turn_start: int = 0
    reply_start: int = 0
    heard: bool = False
    """A model has been given `inputs`."""
    routing: bool = False
    compacted: bool = False
    """History was summarised since the last reply."""
    withheld: frozenset[tuple[str, str]] = frozenset()
    """The attachments that models have refused, as an agent's name and a digest."""
    refused_at: int = -1
    """The length of history at the latest refusal."""
    flow: str | None = None
    mark: str = ""
    path: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    history: list[Message] = []
    window: Window = fresh(default_factory=Window)
    stack: list[Seat] = []
    inputs: list[int] = []
    """The places in history of the messages that input guards check."""
    seen: dict[tuple[str, ...], None] = {}
    """The routers and input guards that have had their say."""
    moves: dict[tuple[str, str, str], None] = {}
    """The moves made since any work was done."""
    ran: list[Ran] = []
    siblings: dict[str, int] = {}
    steps: dict[str, Call] = {}
    unjoined: dict[str, Call] = {}
    """A flow's settled steps whose writes are still to apply, by id."""
    spare: tuple[Call, ...] = ()
    """The steps that a flow finished because of a failure which has since been tried again."""

    def __repr__(self) -> str:
        return f"<frame {self.frame_id} {self.path}>"

    def start_work(self) -> None:
        self.seen, self.moves, self.ran, self.siblings, self.steps, self.unjoined = {}, {}, [], {}, {}, {}
        self.spare, self.won = (), {}

    @property
    def request(self) -> Message:
        """What is being answered: the latest message, or with none the latest notice."""
        inputs = [self.history[index] for index in self.inputs]
        return next((each for each in reversed(inputs) if each.kind != "notice"), inputs[-1])

    @property
    def task(self) -> str:
        """The name of the root's background task that this frame is part of."""
        frame = self
        while frame.apart and frame.call is not None:
            if not frame.call.frame.apart and frame.call.task is not None:
                return frame.call.task.name
            frame = frame.call.frame
        return ""

    def reseat(self) -> None:
        """Derive the path and the meters from the stack."""
        names: tuple[str, ...] = ()
        meters = self.inherited
        for seat in self.stack:
            names += (seat.agent,)
            for edge in filter(None, (seat.back, *seat.above, seat.via)):
                if edge.meter is not None and edge.meter not in meters:
                    meters = (*meters, edge.meter)
        self.meters = meters
        if self.call is None:
            self.names = self.path = names
        else:
            self.names = self.call.names + names
            self.path = self.call.path + ((names[0] + self.mark, *names[1:]) if self.mark else names)

    def ladders(self) -> list[Call]:
        """The edges that may answer for a failure here, innermost first."""
        seat = self.stack[-1]
        spent = [edge for edge in reversed(seat.above) if edge.meter is not None and edge.meter.spent]
        return list(dict.fromkeys(edge for edge in (seat.via, *spent, seat.back, self.call) if edge is not None))

    def calls(self) -> list[Call]:
        return self.batch if self.batch is not None else list(self.steps.values())

    def to_join(self) -> list[Call]:
        return [self.unjoined[id] for id in sorted(self.unjoined)]

    def walk(self, tasks: bool = True) -> Iterator["Frame | Call"]:
        """This frame and all that is unfinished below it, parents first. `tasks` can outlast its work."""
        yield self
        rest = self.below(tasks or self.flow is not None)[::-1]
        while rest:
            if (call := rest.pop()).result is None or call.origin is not None:
                yield call
                if call.child is not None:
                    yield call.child
                    rest += call.child.below()[::-1]

    def below(self, tasks: bool = True) -> list[Call]:
        return [*self.calls(), *self.working.values()] if tasks else self.calls()


Node = Frame | Call


class TaskStatus(Struct, frozen=True, gc=False):
    """A named worker, and how it stands."""

    name: str
    agent: str
    status: Literal["running", "paused", "done", "failed", "cancelled"]


class Task(Struct, eq=False):
    """A named worker. Each request gets a frame of its own, and the history is handed from one to the next."""

    name: str
    agent: str
    call: Call | None = None
    """The call that it is working on."""
    history: list[Message] = []
    window: Window = fresh(default_factory=Window)
    stopped: bool = False
    """Its latest frame was closed before it had an answer."""
    turn: int = 0
    """The turn in which its latest frame began."""


class Waiting(Struct, eq=False):
    """A notice, or a further request to a task, that has not entered history yet."""

    seq: int
    message: Message | None
    """None if it only asks for a turn."""
    wakes: bool = False
    purse: Meter | None = None
    """What a turn that it wakes is charged to. With None, that turn has a budget of its own."""
    task: str = ""


class Timer(Struct, eq=False):
    posted: Posted
    due: float
    purse: Meter | None = None
    task: str = ""


class Claim(Struct, eq=False):
    """A person has the floor."""

    name: str
    since: float
    seated: bool
    """The top of the stack is the person's seat. Otherwise the person stands over whoever is there."""
    operator: str = ""
    deadline: float | None = None
    reason: str = ""
    unanswered: bool = False
    """The user, or a notice, has spoken since the operator did."""


class Grant(Struct, eq=False):
    """A decision that let a call go on."""

    call: Call
    pause: Pause
    decision: Decided
    turn: int
    place: int
    """The length of its frame's history at the time."""
    cleared: list[Call]
    """The calls of unknown outcome that it allowed to be repeated."""
    borrowed: bool = False
    """It was made in a conversation of which this one is a fork."""


class TurnState(Struct, eq=False, gc=False):
    seq: int
    cause: int = 0
    """The `seq` of the oldest message or notice that it began for."""
    usage: dict[str, Any] = {}
    status: Status = "running"
    end: Ended | None = None
    said: list[str] = []
    questions: tuple[int, ...] = ()
    """The places in `said` of questions."""
    cancel: Cancelled | None = None
    rested: float = 0.0
    """The clock when it last paused."""
    citations: tuple[Citation, ...] = ()


_NO_LIMITS = Budget()


class State:
    """A folded journal."""

    seq = 0
    at = created = 0.0
    clock = 0.0
    """Seconds spent running: the time between events, less pauses and outages."""
    nonce = owner = ""
    keyed = False
    turn: TurnState | None = None
    turns = 0
    parked = False
    """It is a fork that nobody has yet told to go on."""
    numbered = 0
    """How many calls have been given ids."""
    source = ""
    """The conversation of which this one is a fork."""
    grants: Sequence[Grant] = ()
    extended = False
    person: Claim | None = None
    # Few conversations have these, so they are replaced and never changed in place, and cost the others nothing.
    timers: Mapping[str, Timer] = {}
    deferred: Mapping[Call, Call] = {}
    """The calls that wait for others."""
    result_chars = 0
    clipped: Mapping[str, tuple[str, str]] = {}
    """By call, what history holds of a long result, and all of it."""

    def __init__(self) -> None:
        self.metadata: Data = {}
        self.meter = Meter("", _NO_LIMITS, 0.0, 1)
        self.told: list[Event] = []
        """The events that make up the transcript."""
        data: Data = {}
        meters = (self.meter,)
        self.root = Frame(None, "", data, data, meters, meters)
        self.frames = {"": self.root}
        self.calls: dict[str, Call] = {}
        self.pauses: dict[str, Call] = {}
        self.raised: dict[str, int] = {}
        """The `seq` at which each open pause was raised, by call."""
        self.unknown: dict[str, Call] = {}
        """Calls that may or may not have had their effect."""
        self.inbox: list[Received] = []
        self.keys: dict[str, tuple[Content, int]] = {}
        """The content and `seq` of what came with each key. A key of a notice or an operator has a prefix."""
        self.prompts: dict[str, tuple[str, str]] = {}
        """Each agent's latest instructions and tools, as digests."""
        self.renamed: dict[str, str] = {}
        self.ready: dict[Node, None] = {}
        """The nodes that events have touched, in order. The driver drains it."""

    @property
    def status(self) -> Status:
        status = self.turn.status if self.turn else "done"
        if (self.inbox or (self.root.waiting and self.waking)) and status != "paused":
            status = "running"
        return "stopped" if self.parked and status == "running" else status

    @property
    def waking(self) -> Waiting | None:
        """The oldest notice that asks for a turn."""
        return next((each for each in self.root.waiting if each.wakes), None)

    @property
    def pending(self) -> list[Pause]:
        return [call.pause for call in self.pauses.values() if call.pause is not None]

    @property
    def doubts(self) -> list[Pause]:
        """The doubts that have outlasted their turn. They hold nothing up, and wait for a reviewer."""
        return [c.decided for c in self.unknown.values() if c.result is not None and c.decided and not c.late]

    def call_id(self, offset: int = 0) -> str:
        return f"c{self.numbered + offset + 1:08}"

    def dismantle(self) -> None:
        """Cut the usual cycles of a state that is done with, so that it is freed at once and not by the collector."""
        self.root.stack.clear()

    def pause_id(self, seq: int) -> str:
        return f"p-{self.nonce[:10]}-{seq}"
