"""A stored conversation as a case that expects what happened."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._kernel import events as ev
from .._kernel.apply import fold
from .._kernel.codec import encode
from .._kernel.errors import InvalidInput
from .._kernel.frames import State
from .._team.tools import ask_user
from .course import calls_of
from .observing import observe

_OUTSIDE = (ev.Posted, ev.Fired, ev.Taken, ev.Imported)


def case_of(id: str, events: Sequence[ev.Event], *, approve: bool, results: bool) -> tuple[dict[str, Any], list[str]]:
    """The case, and what its reader should know. If tools would run, a turn ends at an approval unless `approve`."""
    turns, approve = [], approve or results
    notes: list[str] = []
    if any(isinstance(event, _OUTSIDE) for event in events):
        notes.append(
            "A case cannot hold notices, timers, an operator's words or loaded history, so its turns may differ. "
            "`segue replay` plays those too."
        )
    for number, played in enumerate(_turns(events), 1):
        messages, rest = played.messages, played.events
        if not all(isinstance(message.content, str) for message in messages):
            notes.append(f"Turn {number} had attachments, which a case cannot hold.")
        text = "\n".join(message.text for message in messages)
        if not text.strip():
            continue
        decisions, kept = _decisions(rest, approve)
        if len(kept) < len(rest):
            approved = getattr(rest[len(kept)], "verdict", "") == "approved"
            fix = " With --approve, the case approves what was approved." if approved and not approve else ""
            notes.append(f"Turn {number} ends at a pause that a person settled, so later turns may differ.{fix}")
        seen = observe(kept)
        state = {key: value for message in messages for key, value in message.state.items()}
        turn = {"user": text, "state": state, "agent": seen.speaker, "approvals": decisions}
        turn = {key: value for key, value in turn.items() if value}
        if any(isinstance(event, ev.Paused) and event.pause.kind == "in_doubt" for event in kept):
            notes.append(f"Turn {number} had a tool in doubt, so its calls and its status are not expected again.")
        elif played.shared:
            notes.append(
                f"Turn {number} was steered, or a notice, a task or a person had a part in it, "
                "so its calls and its status are not expected again."
            )
        elif seen.status in ("done", "paused"):
            turn["tools"] = [_use(use.name, use.arguments) for use in seen.tools]
            turn["status"] = seen.status
        turns.append(turn)
    if not turns:
        raise InvalidInput(f"conversation {id!r} holds no text from a user. It may have been redacted.")
    opened = [event.metadata for event in events if isinstance(event, ev.Opened)]
    metadata = {key: value for key, value in opened[-1].items() if key != "segue"}
    case = {"name": id, **({"metadata": metadata} if metadata else {}), "turns": turns}
    return case | ({"results": list(_results(events, notes))} if results else {}), notes


def _results(events: Sequence[ev.Event], notes: list[str]) -> Iterator[dict[str, Any]]:
    """What each tool that ran gave, under the arguments that it ran with."""
    arguments: dict[str, Any] = {}
    started = set()
    for event in events:
        arguments |= {call.id: call.arguments for call in calls_of(event)}
        if isinstance(event, ev.Decided | ev.Endorsed | ev.Guarded) and event.arguments is not None:
            arguments[event.call] = event.arguments
        elif isinstance(event, ev.Started):
            started.add(event.call)
        elif isinstance(event, ev.Settled) and event.call in started:
            if event.posts or not isinstance(event.content, str):
                notes.append(f"A result of {event.tool} had attachments or notices, which a case cannot hold.")
            value = json.loads(event.text) if event.json and not event.error else event.text
            more = {"writes": json.loads(encode(event.writes)), "then": event.then, "to": event.to}
            result = {"tool": event.tool, "arguments": arguments[event.call]}
            result |= {"error": value or "Error."} if event.error else {"result": value}
            yield result | {key: value for key, value in more.items() if value}


def _use(name: str, arguments: dict[str, Any]) -> Any:
    return {name: arguments} if arguments else name


@dataclass(slots=True)
class _Turn:
    """A message with what followed from it, and with any others that steered that."""

    messages: list[ev.Received]
    events: list[ev.Event] = field(default_factory=list)
    shared: bool = False
    """Something else had a part in it, which a case cannot bring about at the same point."""


def _turns(events: Sequence[ev.Event]) -> list[_Turn]:
    """A message that found a turn open takes effect when its own begins. A turn that a notice woke is left out."""
    turns: list[_Turn] = []
    turn: _Turn | None = None
    state, questions = State(), set()
    for event in events:
        waiting = state.inbox[:]
        fold([event], state)
        if isinstance(event, ev.Paused) and event.pause.tool == ask_user.name:
            questions.add(event.pause.id)
        elif isinstance(event, ev.Decided) and event.verdict == "answered" and event.pause in questions:
            event = ev.Received(event.content, answers=event.pause)  # In a case, the next message is the answer.
        if isinstance(event, ev.Received) and event.answers:
            turns.append(turn := _Turn([event]))
        elif isinstance(event, ev.Began):
            turn = None if event.woken else _Turn(waiting[:1])
            turns += [turn] if turn else []
        elif isinstance(event, ev.Received) and event.withdraws and not event.steers:
            turn = None
        elif turn is not None:
            turn.events.append(event)
            if isinstance(event, ev.Heard) and not event.frame:
                turn.messages += waiting[: len(waiting) - len(state.inbox)]
            turn.shared |= isinstance(event, ev.Heard) or bool(state.root.working) or state.person is not None
            if isinstance(event, ev.Ended) and event.status == "done":
                turn = None
    return turns


def _decisions(events: list[ev.Event], approve: bool) -> tuple[dict[str, str], list[ev.Event]]:
    """The decisions that a case can make again, and the events before the first that it cannot."""
    repeatable = {"rejected": "reject"} | ({"approved": "approve"} if approve else {})
    pauses = {event.call: event.pause for event in events if isinstance(event, ev.Paused)}
    decisions: dict[str, str] = {}
    for index, event in enumerate(events):
        if isinstance(event, ev.Decided) and event.verdict not in ev.SETTLEMENTS:  # A case does not crash.
            pause, decision = pauses.get(event.call), repeatable.get(event.verdict)
            if pause is None or pause.kind != "approval" or decision is None or event.arguments is not None:
                return decisions, events[:index]
            if decisions.setdefault(pause.tool, decision) != decision:
                return decisions | {pause.tool: "leave"}, events[:index]
    return decisions, events
