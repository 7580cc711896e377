"""The course of a conversation: its moves, calls, pauses and endings, and where two courses part.

Words are no part of a course, since a model never says a thing twice in the same way. That leaves out answers' text,
and the requests and questions that a model writes. A tool's arguments do count: the record can answer no others.

A lane is the steps of one frame. Lanes run side by side, so order is compared only within each.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, TypeGuard

from .._kernel import events as ev
from .._kernel.messages import ToolCall
from .cases import Use

_SUFFIXES = ("", "t")
"""What is added to a call's id: nothing, or for the background task that it starts a `t`."""
_ABSENT = object()
_VERBS = {"handoff": "hands off to", "detour": "refers the user to", "delegate": "delegates to"}
_WAITS = {"approval": "approval of", "question": "an answer to", "in_doubt": "word of", "external": "the result of"}


@dataclass(slots=True, eq=False)
class Step:
    key: tuple[Any, ...]
    """Two steps of one lane are the same if these are equal."""
    words: str
    seq: int
    lane: str
    call: str = ""
    asked: int = 0
    """For a step that a model took: the event at which it was asked."""
    about: str = ""
    """For a pause or a guard's block: the call that it stopped."""
    twin: "Step | None" = None
    """The same step in the other course."""


@dataclass(frozen=True, slots=True)
class Difference:
    seq: int
    """The stored event at which the courses part."""
    was: str
    now: str
    arguments: list[dict[str, Any]] = field(default_factory=list)
    """If only a tool's arguments differ: each one's `name`, with `was` and `now` where it is given."""


@dataclass(slots=True)
class Reader:
    """Turns events into steps. A call that could not be run is a step only where the model cannot try again."""

    renamed: Mapping[str, str]
    bad_calls: bool
    kept: Container[tuple[str, str]] = ()
    """Today's agents with their tools. One that still has a tool's old name is not what the rename is about."""
    stored_ids: Mapping[str, str] = field(default_factory=dict)
    """For a course that is held against a stored one: the stored id of each call."""
    asked: dict[str, int] = field(default_factory=dict)

    def steps(self, event: ev.Event) -> Iterator[Step]:
        agent = self._name(event.agent.partition("#")[0])
        if isinstance(event, ev.Asked):
            self.asked[event.frame] = event.seq
        asked = self.asked.get(event.frame, 0) if isinstance(event, ev.Replied) else 0
        for call in calls_of(event):
            if self.bad_calls or not call.problem:
                key, words = self._call(call, agent)
                words += " (by its router)" if isinstance(event, ev.Routed) else ""
                yield Step((agent, *key), f"{agent} {words}", event.seq, event.frame, call.id, asked)
        if found := self._other(event, agent):
            about = event.call if isinstance(event, ev.Paused | ev.Guarded) else ""
            yield Step((event.kind, *found[0]), found[1], event.seq, event.frame, asked=asked, about=about)

    def _name(self, name: str) -> str:
        return self.renamed.get(name, name)

    def _call(self, call: ToolCall, agent: str) -> tuple[tuple[Any, ...], str]:
        name, target = call.name if (agent, call.name) in self.kept else self._name(call.name), self._name(call.target)
        if call.problem:
            return ("refused", name), f"calls {Use(name, call.arguments)}, which is refused. {call.problem}"
        if call.kind == "tool":
            return (call.kind, name, call.arguments), f"calls {Use(name, call.arguments)}"
        if call.kind == "question":
            return (call.kind, name), f"asks {Use(name, call.arguments)}"
        if call.kind == "return":
            return (call.kind, call.arguments.get("status")), f"returns with {call.arguments.get('status')}"
        return (call.kind, target), f"{_VERBS[call.kind]} {target}"

    def _other(self, event: ev.Event, agent: str) -> tuple[tuple[Any, ...], str] | None:
        match event:
            case ev.Replied(calls=(), correction="") if event.text:
                return (agent,), f'{agent} answers "{event.text}"'
            case ev.Moved():
                return (self._name(event.to),), f"the floor goes to {self._name(event.to)}"
            case ev.Paused(pause=pause):
                call, tool = self.stored_ids.get(event.call, event.call), self._name(pause.tool)
                return (call, pause.kind), f"{agent} waits for {_WAITS[pause.kind]} {tool}"
            case ev.Guarded(verdict="block"):
                return (agent, event.stage), f"a guard blocks {agent}'s {event.stage}: {event.reason}"
            case ev.Spent() if event.limit != "seconds":
                return (event.limit,), f"the budget of {event.limit} runs out"
            case ev.Failed():
                return (agent,), f"{agent} fails: {event.error}"
            case ev.Climbed():
                return (event.rung, self._name(event.name)), f"the ladder tries {event.rung} {event.name}".rstrip()
            case ev.Reported():
                return (event.status,), f"the task {event.task} is {event.status}"
            case ev.Ended() if event.status != "paused":
                floor, why = self._name(event.floor), f": {event.reason}" if event.reason else ""
                return (event.status, floor), f"the turn is {event.status}, and {floor} has the floor{why}"
        return None


def calls_of(event: ev.Event) -> tuple[ToolCall, ...]:
    if isinstance(event, ev.Replied):
        return event.calls
    if isinstance(event, ev.Routed | ev.Called | ev.Climbed | ev.Seated) and event.call is not None:
        return (event.call,)
    return ()


def _changes(name: str, was: Any, now: Any) -> Iterator[dict[str, Any]]:
    """The innermost parts in which two values differ."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            yield from _changes(f"{name}.{key}" if name else key, was.get(key, _ABSENT), now.get(key, _ABSENT))
    elif isinstance(was, list) and isinstance(now, list):
        for index, pair in enumerate(zip_longest(was, now, fillvalue=_ABSENT)):
            yield from _changes(f"{name}[{index}]", *pair)
    elif was != now:
        yield {side: value for side, value in {"name": name, "was": was, "now": now}.items() if value is not _ABSENT}


def _blocks_result(event: ev.Event) -> TypeGuard[ev.Guarded]:
    return isinstance(event, ev.Guarded) and (event.stage, event.verdict) == ("result", "block")


class Courses:
    """A stored course, and the one that is being held against it. Lanes and calls go by their stored ids."""

    def __init__(self, shared: Sequence[ev.Event], stored: Sequence[ev.Event], reader: Reader) -> None:
        """Both follow the events `shared`. `reader` is for the stored one."""
        self._open: dict[str, list[Step]] = {}
        """By lane, the stored steps that have not been taken again."""
        # A result is stored as its guards left it, so what they say of a blocked one the second time means nothing.
        self._blocked = {event.call for event in stored if _blocks_result(event)}
        for event in stored:
            if not _blocks_result(event):
                for step in reader.steps(event):
                    self._open.setdefault(step.lane, []).append(step)
        self._taken: dict[str, list[Step]] = {}
        self._end = stored[-1].seq
        self._stored_ids: dict[str, str] = {}
        self._reader = Reader({}, reader.bad_calls, stored_ids=self._stored_ids)
        ids = [call.id + suffix for event in shared for call in calls_of(event) for suffix in _SUFFIXES]
        self.live_ids = dict(zip(ids, ids, strict=True))

    def stored_id(self, id: str) -> str:
        return self._stored_ids.get(id, id)

    def next_in(self, lane: str) -> Step | None:
        return next(iter(self._open.get(lane, ())), None)

    def own_in(self, lane: str) -> Step | None:
        """`next_in`, without the reports of tasks, which come whatever the lane's agent is doing."""
        return next((step for step in self._open.get(lane, ()) if step.key[0] != ev.Reported.kind), None)

    def follow(self, event: ev.Event) -> Difference | None:
        """Take in an event of the new course."""
        if _blocks_result(event) and self.stored_id(event.call) in self._blocked:
            return None
        lane = self.stored_id(event.frame)
        for step in self._reader.steps(event):
            waiting = self._open.get(lane, [])
            self._taken.setdefault(lane, []).append(step)
            twin = next((each for each in waiting if each.key == step.key), None)
            # The calls of one reply may come in any order, but a model may leave none of an earlier reply's out.
            if twin is None or (step.asked and any(each.asked and each.seq < twin.seq for each in waiting)):
                return self.parting(lane)
            step.twin = twin
            waiting.remove(twin)
            for suffix in _SUFFIXES if step.call else ():
                self._stored_ids[step.call + suffix] = twin.call + suffix
                self.live_ids[twin.call + suffix] = step.call + suffix
        return None

    def missed(self, before: float, spared: str | None = None) -> Step | None:
        """The first stored step before that event which was not taken again. A model in `spared` may yet take some."""
        firsts = (
            next((step for step in steps if not (lane == spared and step.asked)), None)
            for lane, steps in self._open.items()
        )
        return min((step for step in firsts if step and step.seq < before), key=lambda step: step.seq, default=None)

    def parting(self, lane: str, otherwise: str = "nothing happens") -> Difference:
        was, taken = self.next_in(lane), self._taken.get(lane, [])
        now = next((step for step in taken if step.twin is None or (was and step.twin.seq > was.seq)), None)
        if now is not None and now.twin is None and now.key[0] == ev.Paused.kind:
            return Difference(self._last(lane), "nothing waits", now.words)
        if was is None:
            return Difference(self._last(lane), "nothing more", now.words if now else otherwise)
        same_tool = now is not None and now.call and now.key[1] == "tool" and now.key[:-1] == was.key[:-1]
        changes = list(_changes("", was.key[-1], now.key[-1])) if now and same_tool else []
        return Difference(was.seq, was.words, now.words if now else otherwise, changes)

    def _last(self, lane: str) -> int:
        return max((step.twin.seq for step in self._taken.get(lane, ()) if step.twin), default=self._end)
