"""Turns, pauses and events, as one caller is shown them."""

import re
from typing import Any

import msgspec
from fastapi import Response
from pydantic_core import to_jsonable_python

from .._kernel import events as ev
from .._kernel.pauses import Pause
from .._runtime.turn import Turn
from ._access import Desk

_NEVER = ("opaque", "selection", "nonce", "conversation")
_WRITTEN_FOR_MODELS = ("instructions", "tools", "note", "notes", "notice", "correction", "metadata")
_SKILL_TOOLS = ("load_skill", "read_skill_file")
# `describe` puts the type of an exception that is not segue's own before its words. Results, failures and pauses quote
# one another, and stored journals do not mark where, so this finds the first such type. A result opens with "Error: ".
_QUOTED = re.compile(r"(?:: |\braise[sd] )\w+: ")
_WITHHELD = "its words are shown to reviewers alone."
_encode = msgspec.json.Encoder(enc_hook=lambda value: to_jsonable_python(value, serialize_unknown=True)).encode


def encoded(value: Any) -> bytes:
    return _encode(value)


def as_json(value: Any, status: int = 200) -> Response:
    return Response(_encode(value), status, media_type="application/json")


def _quoting(desk: Desk, text: str) -> str:
    """`text` without the words of an exception from the app's code, which may name its files, hosts and customers."""
    found = None if desk.reviews else _QUOTED.search(text)
    return text if found is None else text[: found.end()] + _WITHHELD


def failure(desk: Desk, text: str) -> str:
    """As `_quoting`, for a text that may open with the exception."""
    return _quoting(desk, f": {text}")[2:]


def reason(desk: Desk, waiting: Pause) -> str:
    """A doubt or a ladder's question may quote an exception. An agent's own question is left whole."""
    quotes = waiting.kind == "in_doubt" or waiting.reason.startswith(f"{waiting.path[-1]} failed: ")
    return _quoting(desk, waiting.reason) if quotes else waiting.reason


def pause(desk: Desk, owner: str, waiting: Pause) -> dict[str, Any]:
    return {**msgspec.structs.asdict(waiting), "reason": reason(desk, waiting), "verbs": desk.verbs(owner, waiting)}


def turn(desk: Desk, owner: str, result: Turn) -> dict[str, Any]:
    shown = {name: getattr(result, name) for name in result.__dataclass_fields__}
    shown["reason"] = failure(desk, result.reason)
    return {**shown, "state": dict(result.state), "pending": [pause(desk, owner, each) for each in result.pending]}


def event(desk: Desk, given: ev.Event) -> dict[str, Any]:
    """Every event is shown, so that `seq` has no gaps. What the app told its models is for reviewers alone."""
    shown: dict[str, Any] = msgspec.to_builtins(given)
    for name in _NEVER:
        shown.pop(name, None)
    if not desk.reviews:
        if shown.get("correction"):
            shown.pop("text", None)  # a draft that was turned down, which no guard has seen
        if isinstance(given, (ev.Settled, ev.Late)) and given.tool in _SKILL_TOOLS:
            shown.pop("content", None)
        for name in _WRITTEN_FOR_MODELS:
            shown.pop(name, None)
        shown |= _without_exceptions(desk, given, shown)
    return shown


def _without_exceptions(desk: Desk, given: ev.Event, shown: dict[str, Any]) -> dict[str, Any]:
    match given:
        case ev.Settled(error=True) | ev.Late(error=True) if isinstance(shown.get("content"), str):
            return {"content": _quoting(desk, shown["content"])}
        case ev.Failed():
            return {"error": failure(desk, given.error)}
        case ev.Ended() | ev.Guarded(by="") if given.reason:  # A guard that raised has given no ruling of its own.
            return {"reason": failure(desk, given.reason)}
        case ev.Paused():
            return {"pause": {**shown["pause"], "reason": reason(desk, given.pause)}}
    return {}
