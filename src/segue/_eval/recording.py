"""A stored conversation, sorted into what came from outside: inputs, models' replies and tools' results."""

import math
from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Any

from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.apply import fold
from .._kernel.chain import Record
from .._kernel.content import Media
from .._kernel.frames import State
from .._runtime.runtime import Runtime, core_of

_LATE = "late result"
_INPUTS = (
    ev.Received, ev.Posted, ev.Fired, ev.Dropped, ev.Imported, ev.Taken, ev.Said, ev.Released, ev.Decided, ev.Endorsed,
    ev.Cancelled, ev.Recalled, ev.Resumed, ev.Late, ev.Began,
)  # fmt: skip
_ASIDES = (ev.Opened, ev.Delivered, ev.Extended, ev.Renamed, ev.Emitted, ev.Intercepted, ev.Limited)


@dataclass(slots=True)
class Answer:
    """What came of one model call: a reply or a summary, and any verdict or failure that was stored with it.

    One that was refused, or cut off by a crash or a time limit, has no `events`.
    """

    asked: ev.Asked
    ends: float = math.inf
    """The first event by which the call changed its conversation's course, or was known to be over."""
    meanwhile: list[ev.Intercepted | ev.Spent] = field(default_factory=list)
    """What middleware did, and any budget that it ran out of."""
    events: list[ev.Event] = field(default_factory=list)


@dataclass(slots=True)
class Attempt:
    """One start of a tool, or with `started` 0 a result without one. With no `result`, it was cut off."""

    started: int
    ends: float = math.inf
    result: ev.Settled | None = None


@dataclass(frozen=True, slots=True)
class Origin:
    """The stored start of a fork, in the form that a store takes."""

    records: Sequence[Record]
    blobs: Mapping[str, bytes]


class Recording:
    """A stretch of a conversation that is played in one go: `history` from the index `start` on."""

    def __init__(self, id: str, history: Sequence[ev.Event], start: int, unfinished: bool, origin: Origin) -> None:
        self.id, self.unfinished, self.origin = id, unfinished, origin
        self.earlier, self.events = history[:start], history[start:]
        self.opened = [event for event in history if isinstance(event, ev.Opened)][-1]
        self.inputs: deque[ev.Event] = deque()
        self.marks: dict[str, deque[ev.Event]] = defaultdict(deque)
        """The events that the runtime's own steps made, by `node_of`."""
        self.answers: dict[str, deque[Answer]] = defaultdict(deque)
        """By frame."""
        self.attempts: dict[str, deque[Attempt]] = defaultdict(deque)
        """By call."""
        for previous, event in pairwise([self.opened, *self.events]):
            if _is_late(previous) or (_is_input(event) and not _is_late(event)):
                self.inputs.append(event)
            elif not isinstance(event, (*_ASIDES, ev.Decided)):
                self.marks[node_of(event)].append(event)
            self._note_answer(previous, event)
            self._note_attempt(previous, event)

    def _note_answer(self, previous: ev.Event, event: ev.Event) -> None:
        answers = self.answers[node_of(event)]
        if answers and not (answer := answers[-1]).events:
            if isinstance(event, ev.Intercepted) or (isinstance(event, ev.Spent) and _by_middleware(event, answer)):
                answer.meanwhile.append(event)
            elif isinstance(event, ev.Replied | ev.Summarized | ev.Failed) and answer.ends == math.inf:
                answer.events.append(event)
                answer.ends = next((each for each in answer.meanwhile if isinstance(each, ev.Spent)), event).seq
            elif not (_is_input(event) or isinstance(event, (*_ASIDES, ev.Guarded, ev.Reported))):
                answer.ends = min(answer.ends, event.seq)
        elif answers and answers[-1].events == [previous] and _is_verdict(event):
            answers[-1].events.append(event)
        if isinstance(event, ev.Asked):
            answers.append(Answer(event))

    def _note_attempt(self, previous: ev.Event, event: ev.Event) -> None:
        if not isinstance(event, ev.Started | ev.Paused | ev.Settled):
            return
        attempts, result = self.attempts[event.call], event if isinstance(event, ev.Settled) else None
        if attempts and isinstance(previous, ev.Spent) and previous.limit == "tool_calls":  # It barred a second start.
            attempts[-1].ends = min(attempts[-1].ends, previous.seq)
        if attempts and attempts[-1].ends == math.inf:
            attempts[-1].ends, attempts[-1].result = event.seq, result
        elif result is not None:
            attempts.append(Attempt(0, event.seq, result))
        if isinstance(event, ev.Started):
            attempts.append(Attempt(event.seq))

    def renames(self, known: Container[str]) -> dict[str, str]:
        """What the journal itself says has become of the names that are not `known` today."""
        names: dict[str, str] = {}
        for event in (*self.earlier, *self.events):
            if isinstance(event, ev.Renamed):
                later = {old: new for old, new in event.names.items() if old not in known}
                names = {old: later.get(new, new) for old, new in names.items()} | later
        return names


def node_of(event: ev.Event) -> str:
    """The id of the call or the frame that an event is about. A worker's frame has the id of its call."""
    call = getattr(event, "call", "")
    return call if call and isinstance(call, str) and not isinstance(event, ev.Moved) else event.frame


def _is_input(event: ev.Event) -> bool:
    """Whether no step made this event. It came from outside or by the clock, or a turn began or paused."""
    if isinstance(event, ev.Ended):
        return event.status == "paused"
    if isinstance(event, ev.Spent):
        return event.limit == "seconds"
    if isinstance(event, ev.Released):
        return bool(event.by)  # With no name, a step gave the floor back because nobody came.
    return isinstance(event, _INPUTS) and not (isinstance(event, ev.Recalled) and event.frame)


def _is_late(event: ev.Event) -> bool:
    """Whether this stands for a thread's late result, which is the next event."""
    return isinstance(event, ev.Decided) and event.by == _LATE


def _by_middleware(event: ev.Spent, answer: Answer) -> bool:
    return bool(answer.meanwhile) and event.limit != "seconds" and answer.ends == math.inf


def _is_verdict(event: ev.Event) -> bool:
    blocks = isinstance(event, ev.Guarded) and (event.stage, event.verdict) == ("output", "block")
    return blocks or isinstance(event, ev.Failed | ev.Finished | ev.Concluded)


def turn_at(events: Sequence[ev.Event], seq: int) -> tuple[int, str]:
    """The number that the trace gives the turn of that event, and the user's last message in it, if it had any."""
    state, number, text = State(), 0, ""
    for event in takewhile(lambda event: event.seq <= seq, events):
        if isinstance(event, ev.Began):
            text = "" if event.woken else state.inbox[0].text
        elif isinstance(event, ev.Received) and (event.answers or event.steers):
            text = event.text
        number += (event.was if isinstance(event, ev.Erased) else event.kind) == ev.Began.kind
        fold([event], state)
    return number, text


async def read(source: Runtime, id: str) -> list[Recording]:
    """What is left of a conversation since it was last redacted, with its attachments. Each fork begins a stretch.

    A fork can fall in the middle of a step, where no play can be stopped. So what follows one starts from a copy.
    """
    chat, store = source.conversation(id), core_of(source).store
    events = [event for event in await chat.events() if not isinstance(event, ev.Erased)]
    forked = any(isinstance(event, ev.Forked) for event in events)
    records, blobs = await store.read(id) if forked else (), await store.blobs(id)
    posts = [post for event in events if isinstance(event, ev.Settled) for post in event.posts]
    holders: list[Any] = [each for each in (*events, *posts) if isinstance(getattr(each, "content", ""), tuple)]
    for each in holders:
        each.content = tuple(
            replace(part, data=blobs.get(part.digest, b"")) if isinstance(part, Media) else part
            for part in each.content
        )
    turn = await chat.status()
    moves = turn.status == "running" or any(task.status == "running" for task in turn.tasks)
    recordings = []
    for start, end in _stretches(events):
        unfinished = end < len(events) or moves or turn.seq > events[-1].seq
        origin = Origin(records[: events[start].seq - 1] if start else (), blobs)
        recordings.append(Recording(id, events[:end], start, unfinished, origin))
    return [recording for recording in recordings if recording.inputs]


def _stretches(events: Sequence[ev.Event]) -> Iterator[tuple[int, int]]:
    """Forking writes a few events of its own, which belong to none."""
    start: int | None = 0
    for index, event in enumerate(events):
        if start is None and isinstance(event, _INPUTS):
            start = index
        elif start is not None and isinstance(event, ev.Forked):
            yield start, index
            start = None
    if start is not None:
        yield start, len(events)
