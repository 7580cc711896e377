"""A journal as a tree of spans: turns and background tasks, the agents that worked in them, and what each did.

`segue trace` keeps the tree. Tracing keeps only what is still open, and sends each span as it closes. This
module has the tree's upkeep. What each event does to it is in `arrivals` and `tracker`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.apply import _UNTIMED
from .._kernel.content import Content, Media, parts_of
from .._kernel.messages import MOVES, ToolCall

Kind = Literal[
    "turn", "task", "agent", "model", "tool", "delegate", "move", "router", "guard", "pause", "rung", "person",
    "notice", "note", "erased",
]  # fmt: skip
USAGE = ("model_calls", "tool_calls", "input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "usd")


@dataclass(slots=True, eq=False)
class Span:
    kind: Kind
    name: str
    path: tuple[str, ...]
    seq: int
    """The event that opened it. With `kind`, this tells it from every other span of the conversation."""
    start: float
    parent: "Span | None"
    clock: tuple[float, float]
    """Its start and end on a clock that stands still during pauses and outages."""
    end: float | None = None
    status: str = "running"
    facts: dict[str, Any] = field(default_factory=dict)
    """Names and numbers."""
    content: dict[str, Any] = field(default_factory=dict)
    """What users, models and tools wrote."""
    usage: dict[str, float] = field(default_factory=dict)
    children: list["Span"] = field(default_factory=list)
    cause: "Span | None" = None
    """For a task, which outlasts its turn and so has no parent: the call that began it."""
    trace: int = 0
    """The event that began its turn or its task."""

    @property
    def top(self) -> "Span":
        return [*self.lineage()][-1]

    def lineage(self) -> Iterator["Span"]:
        span: Span | None = self
        while span is not None:
            yield span
            span = span.parent

    def use(self, **amounts: float) -> None:
        for span in self.lineage():
            for name, amount in amounts.items():
                if amount:
                    span.usage[name] = span.usage.get(name, 0) + amount


def words(content: Content) -> str:
    """Content as text, with a mention of each attachment."""
    return "\n".join(
        f"[{part.media_type or 'file'} {part.name or part.digest[:12]}]" if isinstance(part, Media) else part.text
        for part in parts_of(content)
    )


class Tree:
    """Is fed a journal in order. With `closed`, it hands each finished span over, and keeps no tree."""

    def __init__(self, closed: Callable[[Span], None] | None = None) -> None:
        self.closed = closed
        self.roots: list[Span] = []
        self.nonce = self.owner = ""
        self.callers: dict[int, str] = {}
        """The `traceparent` of a waiting message, and then of its turn, by their events."""
        self.seq = 0
        self.at = self.clock = 0.0
        self.turn: Span | None = None
        self.began = 0
        """The event that began the latest turn."""
        self._turns = 0
        self._cancelling = False
        self._inbox: dict[int, str] = {}
        """The messages that wait for a turn, by their events."""
        self._steered = 0
        self._spared: set[int] = set()
        self._person: tuple[str, float] | None = None
        """The operator who has the floor, or nobody for a waiting seat, and since when."""
        self._tasks: dict[tuple[str, str], Span] = {}
        """Those in the background that have not reported, by their owner's frame and their name."""
        self._open: dict[Span, None] = {}
        self._made: dict[str, ToolCall] = {}
        self._calls: dict[str, Span] = {}
        self._homes: dict[str, str] = {}
        """The frame of each call."""
        self._seats: dict[str, Span] = {}
        self._models: dict[str, Span] = {}
        self._pauses: dict[str, Span] = {}
        self._flows: set[str] = set()
        self._steps: dict[str, str] = {}
        """The calls that flows made, with their places."""

    def feed(self, event: ev.Event) -> None:
        if type(event) not in _UNTIMED and self.at and event.at > self.at:
            self.clock += event.at - self.at
        self.seq, self.at = event.seq, event.at
        if handler := getattr(self, f"_on_{event.kind}", None):
            handler(event)

    def unfinished(self) -> list[Span]:
        return list(self._open)

    def _start(self, kind: Kind, name: str, parent: Span | None, event: ev.Event, **facts: Any) -> Span:
        span = Span(kind, name, event.path, event.seq, event.at, parent, (self.clock, self.clock), facts=facts)
        span.trace = parent.trace if parent else self.began if kind == "turn" else event.seq
        self._open[span] = None
        if self.closed is None:
            (self.roots if parent is None else parent.children).append(span)
        return span

    def _end(self, span: Span | None, status: str, **content: Any) -> None:
        if span is not None and span.end is None:
            status = "failed" if span.status == "failed" else status  # though a rung has answered for it since
            span.end, span.status, span.clock = max(self.at, span.start), status, (span.clock[0], self.clock)
            span.content.update(content)
            del self._open[span]
            if self.closed is not None:
                self.closed(span)

    def _end_turn(self, status: str, **content: Any) -> None:
        floor = self._seats.get("")
        for span in reversed(self.unfinished()):
            if span not in (floor, self.turn) and span.top.kind != "task":
                self._end(span, "interrupted")
        self._end(floor, status)
        self._end(self.turn, status, **content)

    def _forget(self) -> None:
        """Keep only what belongs to the tasks that are alive."""
        live = set(self._tasks.values())
        self._calls = calls = {id: span for id, span in self._calls.items() if span.top in live}
        self._pauses = {key: span for key, span in self._pauses.items() if span.top in live}
        self._homes = {id: frame for id, frame in self._homes.items() if frame in calls}
        self._made = {id: made for id, made in self._made.items() if id in self._homes}
        self._steps = {id: place for id, place in self._steps.items() if id in self._homes}
        self._seats = {frame: span for frame, span in self._seats.items() if frame in calls}
        self._models = {frame: span for frame, span in self._models.items() if frame in calls}
        self._flows &= calls.keys()

    def _make(self, call: ToolCall, event: ev.Event) -> None:
        self._made[call.id], self._homes[call.id] = call, event.frame

    def _stop(self, above: Span | None, status: str) -> None:
        """What is open below this span was told to stop, and `status` says why."""
        for span in self._open:
            if any(each is above for each in span.lineage()):
                span.facts["stopped"] = status
        for key, pause in list(self._pauses.items()):
            if pause.facts.pop("stopped", None) and (status == "cancelled" or pause.name != "in_doubt"):
                self._unpause(key, "cancelled" if status == "cancelled" else "withdrawn")

    @property
    def _current(self) -> Span | None:
        """The turn, if one is open."""
        return self.turn if self.turn is not None and self.turn.end is None else None

    def _note(self, name: str, parent: Span | None, event: ev.Event, text: str = "", **facts: Any) -> None:
        self._end(self._start("note", name, parent, event, **facts), "", text=text)

    def _turn(self, event: ev.Event) -> Span:
        """The open turn. One that failed or stopped, and is taken up again, goes on in a span of its own."""
        if self.turn is None or self.turn.end is not None:
            self.turn = self._start("turn", event.agent, None, event, number=self._turns, continued=True)
        return self.turn

    def _seat(self, event: ev.Event) -> Span:
        """The span of the agent whose event this is."""
        seat = self._seats.get(event.frame)
        if seat is None or seat.end is not None or seat.path != event.path:
            self._end(seat, "done")
            parent = self._call(event.frame, event) if event.frame in self._calls else self._turn(event)
            name, mark, nth = event.agent.rpartition("#")
            name = name if mark and nth.isdigit() and name == parent.facts.get("to") else event.agent
            seat = self._seats[event.frame] = self._start("agent", name, parent, event)
            if event.frame in self._flows:
                seat.facts["flow"] = True
        return seat

    def _call(self, id: str, event: ev.Event) -> Span:
        """A call's span starts with the first thing that happens to it, and anew if a flow tries it again."""
        span = self._calls.get(id)
        if span is None or span.end is not None:
            made = self._made.get(id) or ToolCall(id, "?", {})
            kind: Kind = "move" if made.kind in MOVES else "delegate" if made.kind == "delegate" else "tool"
            earlier = {} if span is None else span.content
            if span is not None:  # the event may be one of the frame below it
                event = replace(event, frame=self._homes[id], path=span.path)
            self._homes[id] = event.frame
            # A rung's call has the path of the edge that it answers for, but belongs with the agent that failed.
            seat = self._seats.get(event.frame)
            parent = seat if seat is not None and seat.end is None else self._seat(event)
            span = self._calls[id] = self._start(kind, made.name, parent, event, call=id)
            span.content["arguments"] = made.arguments
            if "request" in earlier:
                span.content["request"] = earlier["request"]
            if made.target:
                span.facts["to"] = made.target
            if kind == "move":
                span.facts["move"] = made.kind
            if made.problem:
                span.facts["invalid"] = True
        return span

    def _unpause(self, key: str, status: str, by: str = "", **content: Any) -> None:
        if (span := self._pauses.pop(key, None)) is not None:
            if by:
                span.facts["by"] = by
            if span.parent is not None:
                span.parent.facts |= {"verdict": status, "by": by}
            self._end(span, status, **content)


def place_of(pause: str) -> str:
    """The part of a pause's id that a fork keeps."""
    return pause.rpartition("-")[2]
