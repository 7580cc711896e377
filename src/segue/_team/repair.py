"""Mending a call whose meaning is plain, by its tool's schema. Nothing is guessed, and nothing that was said is lost.

Whatever cannot be mended is left as it was, for the tool's own check to refuse.
"""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from .._kernel.codec import MAX_DEPTH
from .._kernel.writes import Data
from .values import from_json

_NAMESPACE = re.compile(r"^(functions?|tools?|default_api)[.:/]", re.IGNORECASE)
_TRAILER = re.compile(r"(<\|.*|\(\)|:\d+)$", re.DOTALL)
_WRAPPERS = ("arguments", "parameters", "args", "input")
_WORDS = {"True": "true", "False": "false", "None": "null"}
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}


def name_meant(written: str, names: Iterable[str]) -> str:
    """The one name that `written` is, once a chat template's tokens are taken off it. Otherwise `written`."""
    known = set(names)
    trimmed = _TRAILER.sub("", written.strip()).strip(" \n\"'`")
    bare = _NAMESPACE.sub("", trimmed)
    return (
        next((name for name in (written, trimmed, bare) if name in known), None) or _respelled(bare, known) or written
    )


def _respelled(written: str, names: Iterable[str]) -> str | None:
    """The one name that differs from `written` in case and separators alone."""
    wanted = _letters(written)
    alike = [name for name in names if _letters(name) == wanted]
    return alike[0] if len(alike) == 1 else None


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).lower()


def takes_only_text(schema: Data) -> bool:
    """Whether arguments that pass this schema's check can need no repair."""
    properties = schema.get("properties", {}).values()
    return all(isinstance(each, dict) and each.get("type") == "string" for each in properties)


def arguments_meant(arguments: Data, schema: Data) -> Data:
    """`arguments` in the types that `schema` asks for. What is given is not changed in place."""
    if len(arguments) == 1:
        [(key, inner)] = arguments.items()
        if key in _WRAPPERS and _has_no_place(key, schema) and isinstance(inner := _decoded(inner), dict):
            arguments = inner
    mended: Data = _mended(arguments, schema, schema, MAX_DEPTH)
    return mended


def _has_no_place(key: str, schema: Data) -> bool:
    closed = schema.get("additionalProperties") is False or bool(schema.get("required"))
    return closed and key not in schema.get("properties", {})


def _mended(value: Any, schema: Any, root: Data, room: int) -> Any:
    options = _options(schema, root)
    if not _taking(value, options):
        decoded = _decoded(value)
        if not _taking(decoded, options) or _depth(decoded) > room:
            return value
        value = decoded
    if not isinstance(value, (dict, list)):
        return value
    options = _taking(value, options)
    if len(options) > 1 and isinstance(value, dict):
        options = [option for option in options if _could_be(value, option)]
    if len(options) != 1:
        return value
    if isinstance(value, dict):
        return _fields(value, options[0], root, room - 1)
    first, rest = options[0].get("prefixItems", []), options[0].get("items")
    if isinstance(rest, list):  # as drafts before 2020 write a tuple
        first, rest = rest, None
    return [_mended(item, first[i] if i < len(first) else rest, root, room - 1) for i, item in enumerate(value)]


def _fields(value: Data, schema: Data, root: Data, room: int) -> Data:
    properties, required = schema.get("properties", {}), schema.get("required", ())
    patterned = "patternProperties" in schema
    others = None if patterned else schema.get("additionalProperties")
    mended: Data = {}
    for key, item in value.items():
        meant = None if key in properties or patterned else _respelled(key, properties)
        if meant and meant not in value and meant not in mended and (others is False or meant in required):
            key = meant
        mended[key] = _mended(item, properties.get(key, others), root, room)
    # A null where none is allowed says "I give no value", which is what leaving it out says.
    unset = [key for key, item in mended.items() if item is None and key in properties and key not in required]
    for key in unset:
        if not _taking(None, _options(properties[key], root)):
            del mended[key]
    return mended


def _options(schema: Any, root: Data, within: tuple[str, ...] = ()) -> list[Data]:
    """The plain schemas that a value may follow. One that cannot be worked out allows anything."""
    if not isinstance(schema, dict):
        return [{}]
    if isinstance(ref := schema.get("$ref"), str):
        return [{}] if ref in within else _options(_referred(ref, root), root, (*within, ref))
    branches = schema.get("anyOf") or schema.get("oneOf") or (len(schema.get("allOf", ())) == 1 and schema["allOf"])
    if not branches or "type" in schema:
        return [schema]
    return [option for branch in branches for option in _options(branch, root, within)]


def _referred(ref: str, root: Data) -> Any:
    found: Any = root if ref == "#" or ref.startswith("#/") else None
    for step in ref.split("/")[1:]:
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found


def _taking(value: Any, options: list[Data]) -> list[Data]:
    """The options that allow a value of this type."""
    kind = _TYPES.get(type(value), "null")
    kinds = {kind, "number"} if kind == "integer" else {kind}
    return [option for option in options if (allowed := _allowed(option)) is None or not kinds.isdisjoint(allowed)]


def _allowed(option: Data) -> list[Any] | None:
    if declared := option.get("type"):
        return declared if isinstance(declared, list) else [declared]
    values = [option["const"]] if "const" in option else option.get("enum")
    return None if values is None else [_TYPES.get(type(value), "null") for value in values]


def _could_be(value: Data, option: Data) -> bool:
    tags = {k: s["const"] for k, s in option.get("properties", {}).items() if isinstance(s, dict) and "const" in s}
    return all(key in value for key in option.get("required", ())) and all(
        value.get(k, v) == v for k, v in tags.items()
    )


def _decoded(value: Any) -> Any:
    """The value that a string spells in JSON, if reading it loses no digit."""
    if not isinstance(value, str):
        return value
    try:
        decoded = from_json(_WORDS.get(value, value))
        return value if isinstance(decoded, float) and Decimal(repr(decoded)) != Decimal(value) else decoded
    except (ValueError, ArithmeticError):
        return value


def _depth(value: Any) -> int:
    if not isinstance(value, (dict, list)):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
