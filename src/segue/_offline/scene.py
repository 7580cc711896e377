"""Where the conversation stands, read from the request alone, so that nothing is lost in a restart."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from .._embedding import abridge
from .._kernel.messages import MOVES, Edit, Message, Setback, ToolCall
from .._kernel.wording import IMPORTED, OPERATORS_NOTE, PERSON

SOURCE = "offline"
_MEMORY = 60
"""How many messages back `offline` looks."""
_A_PERSON = PERSON.format("")
_KNOWN = ("", "note", "draft", "transfer", "summary", "move")
"""The kinds of message that `offline` can place. It takes no request and no value from any other."""


@dataclass(frozen=True, slots=True)
class Draft:
    """A call that waits for the answer to a question. It travels with that question, as `Message.opaque`."""

    tool: str
    values: dict[str, Any]
    asked: str = ""
    unclear: list[str] = field(default_factory=list)
    then: "Draft | None" = None
    """The call that this one is to find a reference for."""


@dataclass(slots=True)
class Scene:
    said: str = ""
    """The message to be answered."""
    brief: str = ""
    """What the agent that moved the floor here asked for."""
    visited: set[str] = field(default_factory=set)
    """Agents that have already passed this message on."""
    results: list[tuple[ToolCall, Message]] = field(default_factory=list)
    """This agent's latest calls for this message."""
    made: list[Message] = field(default_factory=list)
    """The reply that made those calls."""
    waiting: Draft | None = None
    """The call that those were to find a reference for."""
    edited: set[str] = field(default_factory=set)
    """The ids of calls whose arguments a reviewer changed."""
    answered: bool = False
    """An answer has been given already, and was sent back."""
    setback: Setback | None = None
    """Why the floor came here after a failure."""
    notices: list[Message] = field(default_factory=list)
    """Those that have come since the last answer. They are passed on, and never taken for a request."""
    unread: bool = False
    """A notice, or a message of an unknown kind, has come in."""
    draft: Draft | None = None
    last: tuple[ToolCall, Message] | None = None
    """This agent's call for the message before, which a follow-up varies."""
    earlier: list[Message] = field(default_factory=list)
    """History before the message, newest first."""


def scene_of(messages: Sequence[Message], agent: str) -> Scene:
    scene = Scene()
    recent = _as_run(messages[-_MEMORY:], scene.edited)
    calls = {call.id: call for message in recent for call in message.calls}
    at, arrived = len(recent), False
    while at and not scene.said:
        message = recent[at - 1]
        item = message.origin or message
        if (arrived or scene.unread) and message.role == "assistant" and not message.calls:
            break  # All before this was answered, and must not be taken up again.
        if item.role == "assistant" and item.author.endswith(_A_PERSON):
            break  # An operator has dealt with all before this.
        at -= 1
        if message.role == "user" and not message.kind:
            scene.said = message.text.strip() or "(empty)"
        elif item.kind == "transfer":
            scene.visited |= {item.author} - {agent}
            scene.brief = scene.brief or (item.text if item.to == agent else "")
            arrived = True
        elif item.kind not in _KNOWN:
            scene.unread = True
            if item.kind == "notice" and item.tool not in (OPERATORS_NOTE, IMPORTED):
                scene.notices.insert(0, item)
        elif item.kind == "note" and isinstance(item._facts, Setback):
            scene.setback = scene.setback or item._facts
        elif arrived or scene.made:
            continue
        elif message.call_id in calls:
            scene.results.insert(0, (calls[message.call_id], message))
        elif message.calls:
            scene.made, scene.waiting = [message], _draft(message)
        elif message.role == "assistant":
            scene.answered = True
    scene.earlier = [message.origin or message for message in reversed(recent[:at] if scene.said else recent)]
    _look_back(scene, recent[:at], calls)
    return scene


def _as_run(messages: Sequence[Message], edited: set[str]) -> list[Message]:
    """A reviewer's arguments go from a result into its call, so that a follow-up builds on them."""
    changes: dict[str, dict[str, Any]] = {}
    found = []
    for message in reversed(messages):
        if isinstance(edit := message._facts, Edit):
            changes[message.call_id] = edit.arguments
            message = replace(message, content=edit.result)
        elif any(call.id in changes for call in message.calls):
            calls = tuple(replace(call, arguments=changes.get(call.id, call.arguments)) for call in message.calls)
            message = replace(message, calls=calls)
        found.append(message)
    edited.update(changes)
    return found[::-1]


def _look_back(scene: Scene, before: list[Message], calls: dict[str, ToolCall]) -> None:
    answered = False
    for message in reversed(before):
        if message.role == "user" and not message.kind:
            return
        if message.back and not answered and message.back.status != "complete":
            scene.visited.add(message.back.agent)
            scene.setback = message._facts if isinstance(message._facts, Setback) else scene.setback
        elif message.role == "assistant" and not answered:
            answered, scene.draft = True, None if message.calls else _draft(message)
        elif message.call_id in calls and calls[message.call_id].kind not in MOVES and scene.last is None:
            scene.last = calls[message.call_id], message


def _draft(message: Message) -> Draft | None:
    opaque = message.opaque
    return msgspec.convert(opaque.data, Draft) if opaque and opaque.source == SOURCE else None


def clean(text: str) -> str:
    return abridge(text.strip()).replace("’", "'").replace("\0", " ")


def parsed(text: str) -> Any:
    """A result's JSON, or None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def rows_of(text: str) -> list[dict[str, Any]]:
    """The records in a result: a list of objects, an object that holds one such list, or a lone object."""
    value = parsed(text)
    if isinstance(value, dict):
        lists = [each for each in value.values() if isinstance(each, list) and each and isinstance(each[0], dict)]
        value = [{**value, **row} for row in lists[0] if isinstance(row, dict)] if len(lists) == 1 else [value]
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []
