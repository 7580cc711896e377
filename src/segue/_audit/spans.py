"""A journal as a tree of spans: turns, the agents that held a floor in them, and what each did.

`segue trace` keeps the tree. Tracing keeps only what is still open, and sends each span as it closes.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import to_builtins
from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.apply import _FROM_OUTSIDE
from .._kernel.content import Content, Media, parts_of
from .._kernel.frames import State
from .._kernel.messages import MOVES, Tokens, ToolCall

Kind = Literal[
    "turn", "agent", "model", "tool", "delegate", "move", "router", "guard", "pause", "rung", "note", "erased"
]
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


class Tracker:
    """Is fed a journal in order. With `closed`, it hands each finished span over, and keeps no tree."""

    def __init__(self, closed: Callable[[Span], None] | None = None) -> None:
        self.closed = closed
        self.roots: list[Span] = []
        self.nonce = self.owner = ""
        self.seq = 0
        self.at = self.clock = 0.0
        self.turn: Span | None = None
        self.began = 0
        """The event that began the latest turn."""
        self._turns = 0
        self._cancelling = False
        self._inbox: deque[str] = deque()
        self._open: dict[Span, None] = {}
        self._made: dict[str, ToolCall] = {}
        self._calls: dict[str, Span] = {}
        self._homes: dict[str, str] = {}
        """The frame of each call."""
        self._seats: dict[str, Span] = {}
        self._models: dict[str, Span] = {}
        self._pauses: dict[str, Span] = {}
        self._flows: set[str] = set()
        self._steps: set[str] = set()
        """The calls that flows made."""

    def feed(self, event: ev.Event) -> None:
        if type(event) not in _FROM_OUTSIDE and self.at and event.at > self.at:
            self.clock += event.at - self.at
        self.seq, self.at = event.seq, event.at
        if handler := getattr(self, f"_on_{event.kind}", None):
            handler(event)

    def unfinished(self) -> list[Span]:
        return list(self._open)

    def _start(self, kind: Kind, name: str, parent: Span | None, event: ev.Event, **facts: Any) -> Span:
        span = Span(kind, name, event.path, event.seq, event.at, parent, (self.clock, self.clock), facts=facts)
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
            if span not in (floor, self.turn):
                self._end(span, "interrupted")
        self._end(floor, status)
        self._end(self.turn, status, **content)

    def _forget(self) -> None:
        for known in (self._made, self._calls, self._homes, self._seats, self._models, self._pauses):
            known.clear()
        self._flows.clear()
        self._steps.clear()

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

    # From outside the tree

    def _on_opened(self, event: ev.Opened) -> None:
        self.nonce, self.owner = event.nonce, event.owner

    def _on_redacted(self, event: ev.Redacted) -> None:
        self._end_turn("erased")
        self.owner = event.owner
        self.nonce, self.turn, self.began = event.nonce, None, event.seq
        self._inbox.clear()
        self._note("redacted", None, event, by=event.by)

    def _on_forked(self, event: ev.Forked) -> None:
        self.nonce = event.nonce
        renewed = State()
        renewed.nonce = event.nonce
        for place, span in self._pauses.items():
            span.facts["id"] = renewed.pause_id(int(place))
        is_open = self.turn is not None and self.turn.end is None
        self._note("forked", self.turn if is_open else None, event, source=event.source)

    def _on_renamed(self, event: ev.Renamed) -> None:
        self._note("renamed", self.turn, event, ", ".join(f"{old} to {new}" for old, new in event.names.items()))

    def _on_received(self, event: ev.Received) -> None:
        if event.answers:
            self._unpause(_place(event.answers), "answered", event.by or "user", answer=words(event.content))
            return
        self._inbox.append(words(event.content))
        if event.held:
            self._note("message", self.turn, event, self._inbox[-1])
        for pause in event.withdraws:
            self._unpause(_place(pause), "withdrawn", event.by or "user")

    def _on_began(self, event: ev.Began) -> None:
        self._end_turn("interrupted")
        self._forget()
        self._turns, self.began, self._cancelling = self._turns + 1, event.seq, False
        self.turn = self._start("turn", event.path[0] if event.path else "", None, event, number=self._turns)
        self.turn.content["message"] = self._inbox.popleft() if self._inbox else ""
        if event.flow is not None:
            self._flows.add("")

    def _on_resumed(self, event: ev.Resumed) -> None:
        for span in self._models.values():
            self._end(span, "interrupted")
        self._note("resumed", self._turn(event), event)

    def _on_cancelled(self, event: ev.Cancelled) -> None:
        named = {"by": event.by} if event.by else {}
        if (self.turn is None or self.turn.end is not None) and not self._inbox:  # It only names who cancelled.
            self._note("cancelled", None, event, **named)
            return
        self._cancelling = True
        self._note("cancelled", self._turn(event), event, **named)
        for key in list(self._pauses):
            self._unpause(key, "cancelled")
        for span in self._models.values():
            self._end(span, "cancelled")

    def _on_decided(self, event: ev.Decided) -> None:
        if _place(event.pause) not in self._pauses:
            call = self._calls.get(event.call)
            if event.verdict in ev.SETTLEMENTS and (call is None or call.end is not None):  # It outlasted its call.
                self._note("doubt settled", None, event, words(event.content), by=event.by, verdict=event.verdict)
                return
            # A fork asks again for a decision that was not yet acted on.
            self._pauses[_place(event.pause)] = self._start("pause", "pause", self._call(event.call, event), event)
        asked = None
        if event.arguments is not None:
            content = self._call(event.call, event).content
            asked = content["asked"] = content["arguments"]
            content["arguments"] = event.arguments
        said = {"answer": words(event.content), "asked": asked, "edited": event.arguments}
        self._unpause(_place(event.pause), event.verdict, event.by, **said)

    def _on_late(self, event: ev.Late) -> None:
        self._note("late result", self.turn, event, words(event.content), tool=event.tool, error=event.error)

    def _on_ended(self, event: ev.Ended) -> None:
        if event.status != "paused":
            self._turn(event).facts |= {"floor": event.floor, "rung": event.rung}
            self._end_turn(event.status, answer=words(event.content), reason=event.reason)
            if self._cancelling:
                self._inbox.clear()
            self._cancelling = False
        if event.status in ("done", "cancelled"):  # any other turn may yet go on
            self._forget()

    # Agents

    def _on_routed(self, event: ev.Routed) -> None:
        span = self._start("router", event.by, self._seat(event), event, score=event.score, scores=event.scores)
        if event.call is not None:
            self._made[event.call.id] = event.call
            span.facts["to"] = event.call.target or event.call.name
        self._end(span, "chose" if event.call else "abstained")

    def _on_guarded(self, event: ev.Guarded) -> None:
        parent = self._call(event.call, event) if event.call else self._seat(event)
        if event.arguments is not None:
            parent.content["arguments"] = event.arguments
        self._end(self._start("guard", event.by, parent, event, stage=event.stage), event.verdict, reason=event.reason)

    def _on_asked(self, event: ev.Asked) -> None:
        self._end(self._models.get(event.frame), "interrupted")
        span = self._models[event.frame] = self._start("model", event.model, self._seat(event), event)
        span.facts |= {"summary": event.summary, "tool_choice": "" if event.choice == "auto" else event.choice}
        span.use(model_calls=1)

    def _answered(self, event: ev.Event, tokens: Tokens) -> Span | None:
        span = self._models.pop(event.frame, None)
        if span is not None:
            used = (tokens.input, tokens.output, tokens.cached, tokens.reasoning, tokens.usd)
            span.use(**dict(zip(USAGE[2:], used, strict=True)))
            if tokens.cache_written:
                span.facts["cache_written"] = tokens.cache_written
        return span

    def _on_replied(self, event: ev.Replied) -> None:
        self._made.update((call.id, call) for call in event.calls)
        if (span := self._answered(event, event.tokens)) and event.finish == "error":
            self._models[event.frame] = span  # The next event says why it failed.
        elif span:
            span.facts |= {"answered_by": event.model, "finish": event.finish}
            self._asides(span, event)
            calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in event.calls]
            status = "corrected" if event.correction else "done"
            self._end(span, status, text=event.text, calls=calls, correction=event.correction)

    def _asides(self, span: Span, event: ev.Replied) -> None:
        """What else happened in a model call: waits, failed attempts, and the provider's own tools."""
        if event.waits:
            span.facts["waited"] = round(sum(wait.seconds for wait in event.waits), 3)
            span.facts["retries"] = sum(bool(wait.error) for wait in event.waits)
            span.content["waits"] = to_builtins(event.waits)
        if event.hosted or event.citations:
            span.content |= {"hosted": to_builtins(event.hosted), "citations": to_builtins(event.citations)}

    def _on_summarized(self, event: ev.Summarized) -> None:
        self._end(self._answered(event, event.tokens), "done")

    def _on_withheld(self, event: ev.Withheld) -> None:
        self._end(self._models.pop(event.frame, None), "failed", error=event.reason)
        self._note("attachment withheld", self._seat(event), event, ", ".join(each[:12] for each in event.digests))

    def _on_concluded(self, event: ev.Concluded) -> None:
        self._seat(event).content["answer"] = event.text

    def _on_moved(self, event: ev.Moved) -> None:
        seat, made = self._seat(event), self._made.get(event.call)
        if made is not None and made.kind in MOVES:
            span = self._call(event.call, event)
        else:  # a tool's handoff, or a plain reply that ends a detour
            span = self._start("move", made.name if made else "", seat, event)
        span.facts |= {"move": event.move, "to": event.to, "returned": event.status}
        self._end(span, "done", reason=words(event.content))
        self._end(seat, "done")

    def _on_failed(self, event: ev.Failed) -> None:
        seat = self._seat(event)
        if (model := self._models.pop(event.frame, None)) is not None and model.end is None:
            self._end(model, "failed", error=event.error)
        else:
            self._end(self._start("note", "failure", seat, event), "failed", error=event.error)
        seat.status = "failed"

    def _on_climbed(self, event: ev.Climbed) -> None:
        seat = self._seat(event)
        self._end(self._start("rung", event.rung, seat, event, index=event.index, to=event.name), "")
        if event.call is not None:
            self._made[event.call.id] = event.call
        elif event.rung == "retry":
            seat.status = "running"
        else:
            self._end(seat, "failed")

    def _on_spent(self, event: ev.Spent) -> None:
        self._note("budget spent", self._seats.get(event.frame, self.turn), event, limit=event.limit)

    def _on_finished(self, event: ev.Finished) -> None:
        self._seat(event).content["answer"] = words(event.content)

    # Calls

    def _on_called(self, event: ev.Called) -> None:
        self._seat(event)
        self._made[event.call.id] = event.call
        self._steps.add(event.call.id)

    def _on_started(self, event: ev.Started) -> None:
        self._call(event.call, event).use(tool_calls=1)

    def _on_delegated(self, event: ev.Delegated) -> None:
        span = self._call(event.call, event)
        span.facts["to"], span.content["request"] = event.to, words(event.content)
        if event.flow is not None:
            self._flows.add(event.call)

    def _on_emitted(self, event: ev.Emitted) -> None:
        span = self._start("note", "emitted", self._calls.get(event.call, self.turn), event)
        self._end(span, "", text=event.name, data=event.data)

    def _on_paused(self, event: ev.Paused) -> None:
        span = self._start("pause", event.pause.kind, self._call(event.call, event), event, id=event.pause.id)
        span.content["reason"] = event.pause.reason
        self._pauses[_place(event.pause.id)] = span

    def _on_settled(self, event: ev.Settled) -> None:
        untouched = event.call in self._steps and event.call not in self._calls
        span = self._call(event.call, event)
        status = "unknown" if event.unknown else "not taken" if span.kind == "move" else "done"
        if untouched and (not event.error or event.ran or event.unknown):
            status = "reused"  # a flow that is tried again gets the result of a step that had its effect
        elif event.error and not event.unknown:
            verdict = "cancelled" if self._cancelling else span.facts.get("verdict")
            status = verdict if verdict in ("rejected", "withdrawn", "cancelled") else "failed"
        for key in [key for key, pause in self._pauses.items() if pause.parent is span]:
            self._unpause(key, "settled")
        self._end(self._models.pop(event.call, None), "interrupted")
        self._end(self._seats.pop(event.call, None), status)
        span.facts |= {"rung": event.rung, "then": event.then}
        self._end(span, status, result=words(event.content))

    def _on_erased(self, event: ev.Erased) -> None:
        if self.turn is None or self.turn.end is not None:
            self._turns += 1
            self.turn = self._start("turn", "", None, event, number=self._turns)
        self._end(self._start("erased", event.was, self.turn, event, label=event.label), "")
        if event.was == "ended" and not event.label.endswith(" paused"):
            self._end(self.turn, "erased")


def _place(pause: str) -> str:
    """The part of a pause's id that a fork keeps."""
    return pause.rpartition("-")[2]
