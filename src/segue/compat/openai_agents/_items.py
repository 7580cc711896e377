"""Content in the form of the Responses API, which is the SDK's, and back."""

import base64
import json
import mimetypes
from collections.abc import Mapping, Sequence
from typing import Any

from ..._kernel.content import Content, File, Image, Media, Part, Text
from ..._kernel.errors import FatalToolError
from ..._kernel.messages import Message


def input_item(message: Message) -> dict[str, Any]:
    return {"role": "user", "content": to_sdk(message.content)}


def input_items(messages: Sequence[Message], source: str = "") -> list[Any]:
    """A request's messages. Reasoning goes back only to the model named `source`, which wrote it."""
    items: list[Any] = []
    for message in messages:
        if message.role == "tool":
            items.append(
                {"type": "function_call_output", "call_id": message.call_id, "output": to_sdk(message.content)}
            )
            continue
        if message.opaque is not None and message.opaque.source == source:
            items += message.opaque.data
        if message.content:
            items.append({"role": message.role, "content": to_sdk(message.content)})
        for call in message.calls:
            arguments = json.dumps(call.arguments, ensure_ascii=False)
            items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    return items


def to_sdk(content: Content) -> Any:
    """An attachment whose bytes are still in the store has its digest as its `file_id`."""
    return content if isinstance(content, str) else [_sdk_part(part) for part in content]


def _sdk_part(part: Part) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    kind, field = ("input_image", "image_url") if isinstance(part, Image) else ("input_file", "file_data")
    if not part.data:
        return {"type": kind, "file_id": part.digest}
    named = {"filename": part.name} if isinstance(part, File) and part.name else {}
    return {"type": kind, **named, field: f"data:{part.media_type};base64,{base64.b64encode(part.data).decode()}"}


def from_sdk(content: Any, stored: Mapping[str, Image | File]) -> Content:
    """`stored` has the attachments that a `file_id` may name."""
    return content if isinstance(content, str) else tuple(_own_part(part, stored) for part in content)


def _own_part(part: dict[str, Any], stored: Mapping[str, Image | File]) -> Part:
    if "text" in part:
        return Text(part["text"])
    if part.get("file_id") in stored:
        return stored[part["file_id"]]
    name, source = part.get("filename") or "", part.get("image_url") or part.get("file_data") or ""
    if not source or (part.get("image_url") and not source.startswith("data:")):
        raise FatalToolError(
            f"an {part.get('type')} given by address or file_id cannot be carried over. Give its bytes as a data: URL."
        )
    head, _, data = source.rpartition(",")
    media_type = head.removeprefix("data:").partition(";")[0] or mimetypes.guess_type(name)[0] or ""
    return (Image if part.get("image_url") else File)(base64.b64decode(data), media_type, name)


def attachments(messages: list[Message]) -> dict[str, Image | File]:
    return {part.digest: part for message in messages for part in message.parts if isinstance(part, Media)}
