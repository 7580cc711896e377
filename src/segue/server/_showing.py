"""Turns, pauses and events, as one caller is shown them."""

import re
from typing import Any

import msgspec
from fastapi import Response
from pydantic_core import to_jsonable_python

from .._kernel import events as ev
from .._kernel.budget import Usage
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
    if desk.caller.confined and waiting.kind != "question":
        return ""
    quotes = waiting.kind == "in_doubt" or waiting.reason.startswith(f"{waiting.path[-1]} failed: ")
    return _quoting(desk, waiting.reason) if quotes else waiting.reason


def pause(desk: Desk, owner: str, waiting: Pause) -> dict[str, Any]:
    verbs = desk.verbs(owner, waiting)
    if desk.caller.name in waiting.approved_by:
        verbs = [verb for verb in verbs if verb != "approve"]
    shown = {**msgspec.structs.asdict(waiting), "reason": reason(desk, waiting), "verbs": verbs}
    if desk.caller.confined:
        shown["approved_by"] = [name for name in waiting.approved_by if name == desk.caller.name]
    return shown


def confined(desk: Desk, whole: Turn) -> Turn:
    """It is built from what may be shown, so that a field that is added to turns starts out empty here."""
    if not desk.caller.confined:
        return whole
    return Turn(
        whole.conversation, whole.status, whole.text, whole.output, whole.messages, whole.agent, [whole.agent],
        desk.visible(whole.pending), {}, Usage(), "", whole.seq, "", whole.operator,
    )  # fmt: skip


def turn(desk: Desk, owner: str, result: Turn) -> dict[str, Any]:
    result = confined(desk, result)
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
            if not (desk.is_staff and isinstance(given, ev.Released)):
                shown.pop(name, None)
        for name in _kept_from(desk, given):
            shown.pop(name, None)
        shown |= _without_exceptions(desk, given, shown)
    return shown


def _kept_from(desk: Desk, given: ev.Event) -> tuple[str, ...]:
    """The fields that a caller who may not review is not shown, besides those that any kind of event may have."""
    match given:
        case ev.Imported(role="note"):  # It may be another system's instructions.
            return ("content",)
        case ev.Delivered():  # a refusal, which was for its own sender
            return ("reason",)
        case ev.Seated():  # The question of a ladder's rung quotes the failure.
            return ("call",) if desk.is_staff else ("call", "reason")
        case _ if desk.is_staff:
            return ()
        case ev.Posted() | ev.Fired() | ev.Dropped() | ev.Settled():
            return ("posts",) if isinstance(given, ev.Settled) else ("content", "state", "key", "timer")
        case ev.Guarded(stage="input"):  # What it rewrote may be a notice.
            return ("content",)
    return ()


def _without_exceptions(desk: Desk, given: ev.Event, shown: dict[str, Any]) -> dict[str, Any]:
    match given:
        case ev.Settled() | ev.Late() | ev.Reported() if _may_quote(given) and isinstance(shown.get("content"), str):
            return {"content": _quoting(desk, shown["content"])}
        case ev.Failed():
            return {"error": failure(desk, given.error)}
        case ev.Ended() | ev.Guarded(by="") if given.reason:  # A guard that raised has given no ruling of its own.
            return {"reason": failure(desk, given.reason)}
        case ev.Seated() if "reason" in shown:
            return {"reason": failure(desk, given.reason)}
        case ev.Paused():
            return {"pause": {**shown["pause"], "reason": reason(desk, given.pause)}}
    return {}


def _may_quote(given: ev.Settled | ev.Late | ev.Reported) -> bool:
    if isinstance(given, ev.Reported):
        return given.status != "done"
    return given.error or (isinstance(given, ev.Settled) and f"{given.collects!r} has failed." in given.text)
