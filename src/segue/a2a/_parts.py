"""A2A's parts as segue's content, and back. Nothing here reads a store or fetches an address."""

import json
import re
from collections.abc import Iterable
from typing import Any

from a2a import types as wire
from google.protobuf.json_format import MessageToDict, ParseDict

from .._kernel.content import Content, File, Image, Part, Text, parts_of
from .._kernel.errors import InvalidInput

_WEB = re.compile(r"https?://[^\s\0-\x1f]+", re.IGNORECASE)
_EXACT = 2**53
"""A data part holds each number as a double, which has every whole number up to this one."""


def value_of(part: wire.Part) -> Any:
    """A data part's value, with whole numbers as `int`."""
    try:
        return _whole(MessageToDict(part.data))
    except ValueError as error:
        raise InvalidInput(f"a data part is not valid JSON: {error}") from None


def _whole(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole(value[key]) for key in sorted(value)}  # protobuf's order differs between processes
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT else value


def from_parts(parts: Iterable[wire.Part]) -> Content:
    """A data part becomes its JSON text, and a URL part a link."""
    content = tuple(map(_from_part, parts))
    return content[0].text if len(content) == 1 and isinstance(content[0], Text) and not content[0].url else content


def _from_part(part: wire.Part) -> Part:
    match part.WhichOneof("content"):
        case "text":
            return Text(part.text)
        case "data":
            return Text(json.dumps(value_of(part), ensure_ascii=False))
        case "raw":
            return (Image if part.media_type.startswith("image/") else File)(part.raw, part.media_type, part.filename)
        case "url":  # Whoever gets a link may follow it, so a stranger's `file:` or `javascript:` is only words.
            link = Text.link(part.url, part.media_type, part.filename)
            return link if _WEB.fullmatch(part.url) else Text(link.text)
    raise InvalidInput("a part is empty. Give it text, data, bytes or a URL.")


def to_parts(content: Content, is_json: bool = False) -> list[wire.Part]:
    """Attachments must have their bytes. JSON becomes a data part, unless that would round one of its numbers."""
    if is_json and isinstance(content, str) and content:
        value = json.loads(content)
        return [data_part(value) if _fits(value) else wire.Part(text=content, media_type="application/json")]
    return list(map(_to_part, parts_of(content)))


def _to_part(part: Part) -> wire.Part:
    if not isinstance(part, Text):
        return wire.Part(raw=part.data, media_type=part.media_type, filename=part.name)
    if part.url:
        return wire.Part(url=part.url, media_type=part.media_type, filename=part.name)
    return wire.Part(text=part.text)


def _fits(value: Any, depth: int = 0) -> bool:
    if isinstance(value, (dict, list)):  # protobuf reads 100 levels, and takes three for each of JSON's
        items = value.values() if isinstance(value, dict) else value
        return depth < 24 and all(_fits(item, depth + 1) for item in items)
    return not isinstance(value, int) or abs(value) <= _EXACT


def data_part(value: Any) -> wire.Part:
    return ParseDict({"data": value, "mediaType": "application/json"}, wire.Part())
