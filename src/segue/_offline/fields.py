"""Reads a tool's JSON Schema as a flat list of fields, each of a kind that `offline` can look for."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .words import spell, stems, vocabulary, words

Schema = Mapping[str, Any]

_FORMATS = {"date": "date", "date-time": "datetime", "time": "time", "email": "email", "uri": "url"}
_HINTS = {
    "email": vocabulary("email"),
    "url": vocabulary("url link website"),
    "phone": vocabulary("phone mobile telephone"),
    "reference": vocabulary("""id ids ref reference code number no order booking reservation invoice ticket sku account
        confirmation case serial isbn tracking"""),
    "date": vocabulary("date day when deadline due checkin checkout"),
    "time": vocabulary("time"),
    "place": vocabulary("city town country location place origin destination airport station where region"),
    "person": vocabulary("name person who customer guest passenger patient employee recipient author owner assignee"),
    "request": vocabulary("request query question task goal prompt input problem issue symptom symptoms keywords"),
    "text": vocabulary("text message body note notes comment content summary description details reason feedback"),
}
"""What a string is, by a word of its name or else of its description."""

_MONEY = vocabulary("amount price cost total budget fee sum usd dollars euros balance")
_ROLES = {
    "start": re.compile(r"\b(?:origin|from|source|depart\w*|start|begin|pick ?up|check ?in|since|old|min)\b"),
    "end": re.compile(r"\b(?:destination|to|target|arriv\w*|end|until|return|drop ?off|check ?out|new|max)\b"),
}


@dataclass(frozen=True, slots=True)
class Field:
    """One value that a call takes. `key` is dotted where the value sits inside an object."""

    key: str
    kind: str
    schema: Schema
    required: bool
    many: bool = False

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    @property
    def label(self) -> str:
        return spell(self.name)

    @property
    def description(self) -> str:
        return str(self.schema.get("description", "")).strip()

    @property
    def options(self) -> list[Any]:
        return [each for each in self.schema.get("enum", ()) if each is not None]

    @property
    def examples(self) -> list[Any]:
        return list(self.schema.get("examples", ()))

    @property
    def cues(self) -> set[str]:
        return stems(self.label)

    @property
    def subject(self) -> set[str]:
        """What a reference refers to: "order", for `order_number`."""
        return self.cues - stems("ref reference number code new name")

    @property
    def role(self) -> str:
        """Which end of a journey or a range this is, if either."""
        return next((role for role, form in _ROLES.items() if form.search(self.label)), "")

    @property
    def form(self) -> re.Pattern[str] | None:
        """What a value looks like: the schema's pattern, or else the shape of its examples."""
        shapes = [_shape(str(each)) for each in self.examples if self.kind == "reference"]
        return _pattern(self.schema) or (re.compile("|".join(shapes)) if shapes else None)


def fields_of(schema: Schema) -> list[Field]:
    return list(_flatten(_resolve(schema, schema), schema, "", required=True))


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted key, as a call's arguments."""
    arguments: dict[str, Any] = {}
    for key, value in values.items():
        *path, name = key.split(".")
        inner = arguments
        for step in path:
            inner = inner.setdefault(step, {})
        inner[name] = value
    return arguments


def unnest(arguments: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in arguments.items():
        inner = unnest(value) if isinstance(value, dict) else None
        values |= {name: value} if inner is None else {f"{name}.{key}": each for key, each in inner.items()}
    return values


def _flatten(schema: Schema, root: Schema, prefix: str, *, required: bool) -> Iterator[Field]:
    for name, raw in schema.get("properties", {}).items():
        inner, needed = _resolve(raw, root), required and name in schema.get("required", ())
        if "properties" in inner and prefix.count(".") < 3:
            if needed:
                yield from _flatten(inner, root, f"{prefix}{name}.", required=True)
            continue
        if many := inner.get("type") == "array":
            inner = {"description": inner.get("description", ""), **_resolve(inner.get("items"), root)}
        yield Field(prefix + name, _kind(spell(name), inner), inner, needed, many)


def _resolve(schema: Any, root: Schema) -> dict[str, Any]:
    """Follows local references, and of a union takes the first member that is not null."""
    schema = dict(schema) if isinstance(schema, Mapping) else {}
    for _ in range(8):  # A type may refer to itself.
        if members := schema.pop("anyOf", None) or schema.pop("oneOf", None) or schema.pop("allOf", None):
            real = [each for each in members if isinstance(each, Mapping) and each.get("type") != "null"]
            schema = {**next(iter(real), {}), **schema}
        elif reference := schema.pop("$ref", None):
            target = root
            for step in reference.split("/")[1:]:
                target = target.get(step, {})
            schema = {**target, **schema}
    if isinstance(schema.get("type"), list):
        schema["type"] = next((each for each in schema["type"] if each != "null"), "string")
    return {**schema, "enum": [schema["const"]]} if "const" in schema else schema


def _kind(label: str, schema: Schema) -> str:
    named, kind = label.split(), schema.get("type", "string")
    described = words(str(schema.get("description", "")))
    if kind in ("integer", "number"):
        if kind == "integer" and named and named[-1] in _HINTS["reference"] and named != ["number"]:
            return "reference"
        return "amount" if _MONEY & {*named, *described} else "count"
    if "enum" in schema:
        return "option"
    if kind != "string":
        return "flag" if kind == "boolean" else "json"
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    if "yyyy-mm-dd" in described or any(re.fullmatch(r"\d{4}-\d\d-\d\d", str(e)) for e in schema.get("examples", ())):
        return "date"
    if _pattern(schema) and not {"date", "time", "email"} & set(named):
        return "reference"
    if len(named) > 1 and named[-1] in (
        "name",
        "number",
        "address",
    ):  # A city name is a city, a product name no person.
        if hinted := _hinted(named[-2:-1]) or (named[0] in ("first", "last", "full", "user") and "person"):
            return "label" if (hinted, named[-1]) == ("reference", "name") else hinted
        return "reference" if named[-1] == "number" else "label"
    return _hinted(named[::-1]) or _hinted(described[:3]) or ("amount" if _MONEY & set(named) else "label")


def _hinted(clues: list[str]) -> str:
    return next((kind for word in clues for kind, hints in _HINTS.items() if word in hints), "")


def _pattern(schema: Schema) -> re.Pattern[str] | None:
    """The schema's pattern, unless it is so loose that ordinary words would pass for values."""
    try:
        pattern = re.compile(schema["pattern"])
    except (KeyError, re.error):
        return None
    return None if pattern.fullmatch("hello") or pattern.fullmatch("Hello") else pattern


def _shape(example: str) -> str:
    return "".join(r"\d+" if run.isdigit() else re.escape(run) for run in re.findall(r"\d+|\D+", example))
