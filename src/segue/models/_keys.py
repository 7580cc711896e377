"""Property names that a provider refuses, such as `ids[]`, go by other names on the wire."""

import re
from typing import Any
from zlib import crc32

from ._json import dump
from ._schemas import Schema, mapped

_LEGAL = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def plain_keys(schema: Schema, names: dict[str, str]) -> Schema:
    """A copy with legal property names. Each that was changed is added to `names`."""
    node = mapped(schema, lambda child: plain_keys(child, names))
    properties = node.get("properties")
    if not isinstance(properties, dict) or all(map(_LEGAL.fullmatch, properties)):
        return node
    node["properties"] = {}
    for key, value in properties.items():
        if not _LEGAL.fullmatch(key):
            # The checksum keeps `ids[]` apart from `ids`, and from the keys of any free-form object.
            names[key] = f"{'_'.join(_LEGAL.findall(key))[:50]}_{crc32(dump(key)):08x}"
            value = {**value, "description": f"{key}: {value.get('description', '')}".removesuffix(": ")}
        node["properties"][names.get(key, key)] = value
    if "required" in node:
        node["required"] = [names.get(key, key) for key in node["required"]]
    return node


def renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): renamed(inner, names) for key, inner in value.items()}
    return [renamed(inner, names) for inner in value] if isinstance(value, list) else value
