"""JSON Schemas as each API takes them. The runtime checks what comes back against the user's own schema."""

import re
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ._json import dump

Schema = dict[str, Any]

_CHOICES = ("anyOf", "oneOf", "allOf")
_SHAPE = frozenset({"type", "title", "description", "enum", "properties", "required", "items", "anyOf", "$defs"})
_BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems"})
_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_UNSAID = frozenset({"$schema", "$id", "$comment", "discriminator", "additionalProperties"})
_RARE_PATTERN = re.compile(r"\\[pPAZzh]|\(\?[^:]")
_TOLD = ("enum", "const", "not", "if", "then", "else")


class Dialect(Struct, frozen=True):
    """The part of JSON Schema that an API can enforce."""

    keywords: frozenset[str]
    closed: bool = True
    """Every value has a type, and every object lists all of its properties."""
    recursive: bool = True
    most_unions: int = 1000
    optional: Literal["required", "null", "kept"] = "required"
    """What becomes of a property that may be left out. The runtime reads a null argument as one that was."""


OPENAI = Dialect(_SHAPE | _BOUNDS | {"exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
ANTHROPIC = Dialect(_SHAPE, recursive=False, most_unions=16)
OPENAI_TOOL = replace(OPENAI, optional="null")
ANTHROPIC_TOOL = replace(ANTHROPIC, optional="kept")
GEMINI = Dialect(_SHAPE | _BOUNDS | {"prefixItems", "additionalProperties"}, closed=False, recursive=False)


class _Inexpressible(Exception):
    pass


def parameters(schema: Schema) -> Schema:
    """A tool's schema with a plain object at its top and no rare forms, as OpenAI and Anthropic insist."""
    top = _opened(schema, schema)
    properties = dict(top.get("properties") or {})
    for keyword in _CHOICES:
        for branch in top.get(keyword, ()):
            for name, value in (_opened(branch, schema).get("properties") or {}).items():
                known = properties.setdefault(name, value)
                if known != value:
                    properties[name] = {"anyOf": [known, value]}
    top = _described(top, [keyword for keyword in (*_CHOICES, *_TOLD) if keyword in top])
    top.pop("$schema", None)
    return _common({**top, "type": "object", "properties": properties})


def enforceable(schema: Schema, dialect: Dialect) -> Schema | None:
    """The schema in a dialect, with the rules that the dialect lacks moved into descriptions. None if it cannot be."""
    recursive = _is_recursive(schema, schema, (), set())
    if recursive and not dialect.recursive:
        return None
    try:
        result = _translated(_opened(schema, schema), dialect, None if recursive else schema)
    except (_Inexpressible, RecursionError):
        return None
    return result if dump(result).count(b'"anyOf":') <= dialect.most_unions else None


def _translated(schema: Any, dialect: Dialect, root: Schema | None) -> Schema:
    """`root` is given where references can be written out in place, which a recursive schema's cannot."""
    if not isinstance(schema, dict) or "allOf" in schema or "definitions" in schema:
        raise _Inexpressible
    if "$ref" in schema:
        if not schema["$ref"].startswith("#"):
            raise _Inexpressible
        if root and len(schema) > 1:  # nothing may stand beside a reference, and a description is worth keeping
            return _translated(_opened(schema, root), dialect, root)
        return {"$ref": schema["$ref"]}
    node = {("anyOf" if key == "oneOf" else key): value for key, value in schema.items()}
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if dialect.closed and _is_open(node):
        raise _Inexpressible
    kept = dialect.keywords | ({"format"} if node.get("format") in _FORMATS else set())
    node = {key: value for key, value in node.items() if key in kept or key not in _UNSAID}
    node = _described(node, [key for key in node if key not in kept])
    node = mapped(node, lambda child: _translated(child, dialect, root))
    if dialect.closed and "properties" in node:
        required = node.get("required", [])
        if dialect.optional == "null":
            properties = node["properties"].items()
            node["properties"] = {key: each if key in required else _nullable(each) for key, each in properties}
        node["required"] = required if dialect.optional == "kept" else list(node["properties"])
        node["additionalProperties"] = False
    return node


def _nullable(node: Schema) -> Schema:
    takes_null = any("null" in _types(each) for each in (node, *node.get("anyOf", ())))
    return node if takes_null else {"anyOf": [node, {"type": "null"}]}


def looseness(schema: Schema) -> tuple[int, int]:
    """How many optional properties and unions a schema has, which Anthropic limits."""
    nodes = [schema]
    for node in nodes:
        mapped(node, nodes.append)
    optional = sum(len(node.get("properties", ())) - len(node.get("required", ())) for node in nodes)
    return optional, sum("anyOf" in node or len(_types(node)) > 1 for node in nodes)


def _is_open(node: Schema) -> bool:
    kinds = _types(node)
    if "object" in kinds:
        return "properties" not in node or node.get("additionalProperties", False) is not False
    if "array" in kinds:
        return "items" not in node or "prefixItems" in node
    return not kinds and "anyOf" not in node


def _types(node: Schema) -> list[str]:
    kinds = node.get("type", [])
    return kinds if isinstance(kinds, list) else [kinds]


def _common(node: Schema) -> Schema:
    """The same rules in the forms that every provider reads: draft 2020-12, `items` in every array, no bare `true`."""
    node = dict(node)
    if isinstance(properties := node.get("properties"), dict):
        node["properties"] = {key: each if isinstance(each, dict) else {} for key, each in properties.items()}
        for key in [key for key, each in properties.items() if each is False]:
            del node["properties"][key]
    if isinstance(required := node.pop("required", None), list):
        node["required"] = list(dict.fromkeys(required))
        if "properties" in node:  # Gemini refuses to require what is not described
            node["properties"] |= {key: {} for key in required if key not in node["properties"]}
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", {})
    if "array" in _types(node) and not isinstance(node.get("items"), dict):
        if node.get("items") is False:
            node.setdefault("maxItems", len(node.get("prefixItems", ())))
        node["items"] = {}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    if _RARE_PATTERN.search(str(node.get("pattern", ""))):  # each server compiles it with an engine of its own
        node = _described(node, ["pattern"])
    return mapped(node, _common)


def mapped(node: Schema, change: Any) -> Schema:
    """A copy in which each schema directly inside has been changed."""

    def each(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    result = dict(node)
    for key, value in node.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            result[key] = {name: each(child) for name, child in value.items()}
        elif key in (*_CHOICES, "prefixItems", "items", "additionalProperties"):
            result[key] = [each(child) for child in value] if isinstance(value, list) else each(value)
    return result


def _described(node: Schema, keywords: list[str]) -> Schema:
    """A copy with these keywords told in words, so that the model still learns of them."""
    result = {key: value for key, value in node.items() if key not in keywords}
    if keywords:
        rules = dump({key: node[key] for key in keywords}).decode()
        result["description"] = f"{node.get('description', '')} {rules}".strip()
    return result


def _target(reference: Any, root: Schema) -> Schema:
    node: Any = root if isinstance(reference, str) and reference.startswith("#") else None
    for step in str(reference).split("/")[1:]:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def _opened(node: Any, root: Schema) -> Schema:
    if not isinstance(node, dict):
        return {}
    return _target(node.get("$ref"), root) | {key: value for key, value in node.items() if key != "$ref"}


def _is_recursive(node: Any, root: Schema, path: tuple[str, ...], cleared: set[str]) -> bool:
    if isinstance(node, list):
        return any(_is_recursive(child, root, path, cleared) for child in node)
    if not isinstance(node, dict):
        return False
    reference = node.get("$ref")
    if isinstance(reference, str) and reference not in cleared:
        if reference in path or _is_recursive(_target(reference, root), root, (*path, reference), cleared):
            return True
        cleared.add(reference)
    return _is_recursive([child for key, child in node.items() if key != "$defs"], root, path, cleared)
