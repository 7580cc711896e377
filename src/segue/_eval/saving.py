"""A stored conversation as a case that expects what happened."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from .._kernel import events as ev
from .._kernel.codec import encode
from .._kernel.errors import InvalidInput
from .._team.tools import ask_user
from .course import calls_of
from .observing import observe


def case_of(id: str, events: Sequence[ev.Event], *, approve: bool, results: bool) -> tuple[dict[str, Any], list[str]]:
    """The case, and what its reader should know. If tools would run, a turn ends at an approval unless `approve`."""
    turns, approve = [], approve or results
    notes: list[str] = []
    for number, (message, rest) in enumerate(_turns(events), 1):
        if not isinstance(message.content, str):
            notes.append(f"Turn {number} had attachments, which a case cannot hold.")
        if not message.text.strip():
            continue
        decisions, kept = _decisions(rest, approve)
        if len(kept) < len(rest):
            approved = getattr(rest[len(kept)], "verdict", "") == "approved"
            fix = " With --approve, the case approves what was approved." if approved and not approve else ""
            notes.append(f"Turn {number} ends at a pause that a person settled, so later turns may differ.{fix}")
        seen = observe(kept)
        turn = {"user": message.text, "state": message.state, "agent": seen.speaker, "approvals": decisions}
        turn = {key: value for key, value in turn.items() if value}
        if any(isinstance(event, ev.Paused) and event.pause.kind == "in_doubt" for event in kept):
            notes.append(f"Turn {number} had a tool in doubt, so its calls and its status are not expected again.")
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


def _turns(events: Sequence[ev.Event]) -> Iterator[tuple[ev.Received, list[ev.Event]]]:
    """Each message with what followed from it. One that found a turn open takes effect when its own begins."""
    waiting: deque[ev.Received] = deque()
    turns: list[tuple[ev.Received, list[ev.Event]]] = []
    withdrawing, questions = False, set()
    for event in events:
        if isinstance(event, ev.Paused) and event.pause.tool == ask_user.name:
            questions.add(event.pause.id)
        elif isinstance(event, ev.Decided) and event.verdict == "answered" and event.pause in questions:
            event = ev.Received(event.content, answers=event.pause)  # In a case, the next message is the answer.
        if isinstance(event, ev.Received) and not event.answers:
            waiting.append(event)
            withdrawing |= bool(event.withdraws)
        elif isinstance(event, ev.Received | ev.Began):
            turns.append((event if isinstance(event, ev.Received) else waiting.popleft(), []))
            withdrawing = False
        elif isinstance(event, ev.Cancelled):
            waiting.clear()
        elif turns and not withdrawing:
            turns[-1][1].append(event)
    yield from turns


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
