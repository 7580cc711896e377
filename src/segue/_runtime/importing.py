"""Reading history from elsewhere: `Line`s, OpenAI's chat messages, or its Responses items."""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

from .._kernel import events as ev
from .._kernel.codec import encode, repaired
from .._kernel.content import Content, File, Image, Media, Part, Text, text_of
from .._kernel.errors import InvalidInput
from .._kernel.transcript import Line
from .._team.inputs import checked_content

MAX_ITEMS = 100_000
_ROLES = {"user": "user", "assistant": "agent", "agent": "agent", "person": "person"}
_NOTES = ("system", "developer", "tool", "function")


def imported(messages: Any, by: str) -> list[ev.Imported]:
    if isinstance(messages, (str, bytes, Mapping)) or not isinstance(messages, Iterable):
        raise InvalidInput(
            f"load takes a list of Lines, chat messages or Responses items, not {type(messages).__name__}."
        )
    items: list[ev.Imported] = []
    for number, message in enumerate(messages, 1):
        if number > MAX_ITEMS:
            raise InvalidInput(f"load takes up to {MAX_ITEMS:,} messages at once. Load the latest ones.")
        try:
            for role, author, content, at in _entries(message):
                if content if isinstance(content, tuple) else content.strip():
                    items.append(ev.Imported(role, checked_content(content, "it"), by, repaired(str(author)), at))
        except (InvalidInput, AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            why = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InvalidInput(f"message {number} cannot be loaded, so nothing was: {why}") from None
    return items


def _entries(message: Any) -> Iterable[tuple[Any, str, Content, float | None]]:
    """Calls and results become notes, which a model reads as data. Nothing in the journal claims that they ran here."""
    if isinstance(message, Line):
        if message.role not in ("user", "agent", "person"):
            raise ValueError(f"its role {message.role!r} is not user, agent or person.")
        yield message.role, message.author, _line_content(message), float(message.at) or None
        return
    item = message.model_dump(exclude_none=True) if hasattr(message, "model_dump") else message
    if not isinstance(item, Mapping):
        raise TypeError(f"it is a {type(item).__name__}, and not a Line or a dict.")
    kind, role = item.get("type") or "message", str(item.get("role", "")).lower()
    if kind == "reasoning":  # Only the model that wrote it can read it.
        return
    if kind != "message":
        facts = {key: value for key, value in item.items() if key not in ("type", "id", "status")}
        yield "note", kind, encode(facts).decode(), None
    elif role in _NOTES:
        yield "note", item.get("name") or role, _content(item.get("content")), None
    elif role in _ROLES:
        content = _content(item.get("content") or item.get("refusal") or item.get("text"))
        yield _ROLES[role], item.get("name") or item.get("author") or "", content, float(item.get("at") or 0) or None
        for call in item.get("tool_calls") or [item[key] for key in ("function_call",) if item.get(key)]:
            yield "note", "function_call", encode(call.get("function", call)).decode(), None
    else:
        raise ValueError(f"its role {role!r} is not one of {', '.join([*_ROLES, *_NOTES])}.")


def _line_content(line: Line) -> Content:
    """A transcript's attachments have no bytes, and belong to their own conversation."""
    parts = tuple(_left_out(p.name or p.media_type) if isinstance(p, Media) and not p.data else p for p in line.parts)
    return parts if any(isinstance(part, Media) for part in parts) else text_of(parts) or line.text


def _content(content: Any) -> Content:
    if content is None or isinstance(content, str):
        return content or ""
    parts = tuple(map(_part, content))
    return parts if any(isinstance(part, Media) for part in parts) else text_of(parts)


def _part(part: Any) -> Part:
    if isinstance(part, str):
        return Text(part)
    if (text := part.get("text", part.get("refusal"))) is not None:
        return Text(text)
    source = part.get("image_url") or part.get("file") or part
    url = source if isinstance(source, str) else source.get("url") or source.get("file_data") or ""
    head, is_inline, data = url.partition(";base64,")
    if not is_inline:
        return _left_out(url or part.get("type"))
    media_type = head.removeprefix("data:")
    return (Image if media_type.startswith("image/") else File)(base64.b64decode(data), media_type)


def _left_out(what: object) -> Text:
    return Text(f"(An attachment was not imported: {what})")
