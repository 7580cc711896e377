"""A server's result as content."""

import json
from base64 import b64decode
from typing import Any

import mcp_types as types

from .._kernel.content import File, Image, Part, Text
from .._kernel.errors import ToolError
from ._addresses import Secrets

_SHORT = 40


def value_of(result: types.CallToolResult, secrets: Secrets) -> Any:
    """What the tool returns. A result that is marked as an error is raised."""
    parts = [_part(block) for block in result.content]
    texts = [part.text for part in parts if isinstance(part, Text)]
    data = secrets.hide_in(result.structured_content)
    if result.is_error:
        text = "\n".join(texts) or ("The tool failed." if data is None else json.dumps(data, ensure_ascii=False))
        raise ToolError(secrets.hide(text, error=True))
    if not parts:
        return data
    if (news := _unsaid(texts, result.content, result.structured_content)) is not None:
        parts.append(Text(json.dumps(secrets.hide_in(news), ensure_ascii=False)))
    shown = [secrets.hide(part.text) if isinstance(part, Text) else part for part in parts]
    return "\n".join(map(str, shown)) if all(isinstance(part, str) for part in shown) else shown


def _unsaid(texts: list[str], blocks: list[types.ContentBlock], data: Any) -> Any:
    """What the structured result adds to the content. Servers send one thing as both, often under a key of its own."""
    parsed = [_parsed(text) for text in texts]
    bodies = [body for block in blocks if (body := _body(block.model_dump())) is not None]
    said = [texts, parsed, "\n".join(texts), *parsed, *bodies]

    def repeats(value: Any) -> bool:
        return value in said or (isinstance(value, list) and bool(value) and all(_body(v) in bodies for v in value))

    if data is None or repeats(data):
        return None
    if not isinstance(data, dict):
        return data
    if len(data) == 1 and repeats(*data.values()):
        return None
    # Beside other fields a short value stays, since its name is what it adds.
    rest = {key: value for key, value in data.items() if len(str(value)) < _SHORT or not repeats(value)}
    return rest or None


def _body(block: Any) -> Any:
    """The text or the base64 of a content block that is given as JSON."""
    if not (isinstance(block, dict) and block.get("type") in ("text", "image", "audio", "resource", "blob")):
        return None
    inner = block["resource"] if isinstance(block.get("resource"), dict) else block
    return inner.get("text") or inner.get("data") or inner.get("blob")


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _part(block: types.ContentBlock) -> Part:
    if isinstance(block, types.TextContent):
        return Text(block.text)
    if isinstance(block, types.ResourceLink):
        return Text(f"[Resource {block.name}: {block.uri}] {block.description or ''}".rstrip())
    if not isinstance(block, types.EmbeddedResource):
        return _media(block.data, block.mime_type, "")
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return Text(f"[Resource {resource.uri}]\n{resource.text}")
    return _media(resource.blob, resource.mime_type or "", resource.uri.partition("?")[0].rpartition("/")[2])


def _media(encoded: str, kind: str, name: str) -> Part:
    try:
        data = b64decode(encoded + "==", altchars=b"-_")
    except ValueError:
        return Text(f"[An attachment ({kind}) is left out, because it is not valid base64.]")
    return (Image if kind.startswith("image/") else File)(data, kind, name)
