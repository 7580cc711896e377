"""Reading back what pydantic wrote.

A field may be written under one name and read under another, so a model's own JSON need not be valid for it, or may
be valid and lose that field to its default. This renames the keys of stored JSON, guided by the type's core schema.
"""

from collections.abc import Iterator
from typing import Any

Schema = Any
_OBJECTS = ("model-fields", "dataclass-args", "typed-dict")
_SEQUENCES = ("list", "set", "frozenset", "generator", "tuple")


class Aliases:
    def __init__(self, schema: Schema) -> None:
        nodes = list(_nodes(schema))
        self._schema = schema if any("validation_alias" in n or "serialization_alias" in n for n in nodes) else None
        self._named = {node["ref"]: node for node in nodes if isinstance(node.get("ref"), str)}

    def __bool__(self) -> bool:
        return self._schema is not None

    def readable(self, data: Any) -> Any:
        """`data` with each field under the name that validation looks for."""
        return data if self._schema is None else self._renamed(self._schema, data)

    def _renamed(self, schema: Schema, data: Any) -> Any:
        if not isinstance(data, (dict, list)):
            return data
        kinds = _SEQUENCES if isinstance(data, list) else (*_OBJECTS, "dict")
        shapes = [shape for shape in self._shapes(schema) if shape["type"] in kinds]
        if not shapes:
            return data
        if isinstance(data, list):
            items = shapes[0].get("items_schema") or {"type": "any"}
            items = items if isinstance(items, list) else [items]
            return [self._renamed(items[min(n, len(items) - 1)], item) for n, item in enumerate(data)]
        shape = min(shapes, key=lambda shape: self._misfit(shape, data))
        if shape["type"] == "dict":
            values = shape.get("values_schema") or {"type": "any"}
            return {key: self._renamed(values, item) for key, item in data.items()}
        return self._object(shape, data)

    def _object(self, shape: Schema, data: dict[str, Any]) -> dict[str, Any]:
        fields = _fields(shape)
        read = {path[0] for name, field in fields.items() for path in _paths(name, field)}
        computed = {each.get("alias", each["property_name"]) for each in shape.get("computed_fields", ())}
        result = {key: item for key, item in data.items() if key in read or key not in computed}
        for name, field in fields.items():
            paths = _paths(name, field)
            given = [path[0] for path in paths if len(path) == 1 and path[0] in data]
            stored = [key for key in (field.get("serialization_alias", name), name) if key in data and key not in read]
            if given:
                result[given[0]] = self._renamed(field["schema"], data[given[0]])
            elif stored:
                result.pop(stored[0], None)
                result = _placed(result, min(paths, key=len), self._renamed(field["schema"], data[stored[0]]))
        return result

    def _shapes(self, schema: Schema) -> Iterator[Schema]:
        """What a schema stands for, past its references, unions, defaults and validators."""
        if schema["type"] == "definition-ref":
            yield from self._shapes(self._named[schema["schema_ref"]])
        elif choices := schema.get("choices"):
            for choice in choices.values() if isinstance(choices, dict) else choices:
                yield from self._shapes(choice[0] if isinstance(choice, tuple) else choice)
        elif inner := schema.get("schema") or schema.get("json_schema") or schema.get("lax_schema"):
            yield from self._shapes(inner)
        else:
            yield schema

    def _misfit(self, shape: Schema, data: dict[str, Any]) -> float:
        """How far `data` is from what this member of a union writes."""
        if shape["type"] == "dict":
            return 0.5
        written = {field.get("serialization_alias", name): field for name, field in _fields(shape).items()}
        wrong_tags = sum(
            all(each["type"] == "literal" and data[key] not in each["expected"] for each in self._shapes(field))
            for key, field in written.items()
            if key in data
        )
        return len(written.keys() ^ data.keys()) + wrong_tags


def _nodes(schema: Any) -> Iterator[Schema]:
    if isinstance(schema, dict):
        yield schema
        is_schema = isinstance(schema.get("type"), str)  # as opposed to a table of fields, whose names are the user's
        schema = [item for key, item in schema.items() if not (is_schema and key in ("default", "metadata"))]
    for item in schema if isinstance(schema, (list, tuple)) else ():
        yield from _nodes(item)


def _fields(shape: Schema) -> dict[str, Schema]:
    fields = shape["fields"]
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def _paths(name: str, field: Schema) -> list[list[Any]]:
    alias = field.get("validation_alias", name)
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def _placed(within: Any, path: list[Any], value: Any) -> Any:
    if not path:
        return value
    key = path[0]
    if isinstance(key, str):
        entries = within if isinstance(within, dict) else {}
        return {**entries, key: _placed(entries.get(key), path[1:], value)}
    items = list(within) if isinstance(within, list) else []
    items += [None] * (max(key + 1, -key) - len(items))
    items[key] = _placed(items[key], path[1:], value)
    return items
