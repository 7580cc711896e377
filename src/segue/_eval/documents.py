"""JSON Lines, JSON and YAML as mappings that remember their lines.

YAML is built from its parser's events: its own loader would turn `no` into false and `12:30` into 750, and sets no
limit on depth or on what aliases expand to. Its composer refuses an anchor that is given again, or that an earlier
document gave.
"""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from .._kernel.errors import InvalidInput
from .._text import BINARY, decode

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 32
MAX_EXPANDED = 4 * MAX_BYTES
"""What a file's aliases may stand for in all, at a character each and `_VALUE_SIZE` more for each value."""

_VALUE_SIZE = 64
_TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep. Flatten it."
_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a\x1e]+|(?:#|//).*)*")
_FENCED = re.compile(r"(\s*)```\w*[ \t]*(\n.*)```\s*", re.DOTALL)
_JSON_EXTRAS = re.compile(r'("(?:[^"\\]|\\.)*+"?)|(?:#|//).*|,(?=(?:\s|(?:#|//).*)*+[\]}])')
"""A string, which stays as it is, or else a comment or a trailing comma."""
_YAML_LEAD = re.compile(r"^[ \xa0-]*+(?:\w++:[ \xa0]*)?", re.MULTILINE)
"""Where a no-break space, as in text copied from a web page, can only mean a space."""
_SWALLOWED = re.compile(r"[ \t]+#[^\s#]")


class Mistake(Exception):
    """Something wrong on a line of a file whose name the catcher knows."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class Bare(str):
    """A YAML value without quotes: text, unless the place that it stands in wants data."""


class Mapping(dict[str, Any]):
    def __init__(self, line: int, items: Iterable[tuple[str, Any, int]] = ()) -> None:
        self.line = line
        self.lines: dict[str, int] = {}
        self.blank: set[str] = set()
        """The keys that have nothing after them, not even `null`."""
        for key, value, at in items:
            self.put(key, value, at)

    def put(self, key: str, value: Any, line: int) -> None:
        if key in self:
            raise Mistake(line, f"{key[:60]!r} is given twice. Keep one, or begin a new case or turn before it.")
        self[key], self.lines[key] = value, line


def read(path: Path) -> list[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Name a JSON Lines or YAML file.") from None
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Split it.")
    text = decode(data)
    if BINARY.search(text):
        raise InvalidInput(f"{path} is not text. Save the cases as JSON Lines or YAML.")
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[2]
    start = _skip(text, 0)
    is_json = path.suffix.lower() not in (".yaml", ".yml") and text[start : start + 1] in ("{", "[")
    return list(_json(text) if is_json else _Yaml(text).documents())


def _skip(text: str, at: int) -> int:
    match = _BETWEEN.match(text, at)
    return match.end() if match else at


def _json(text: str) -> Iterator[tuple[int, Any]]:
    """Any run of JSON values, so one a line, indented ones and an array are all alike."""
    text = _JSON_EXTRAS.sub(lambda match: match[1] or " " * len(match[0]), text)
    ends = [match.start() for match in re.finditer("\n", text)]
    decoder: Any = json.JSONDecoder(strict=False, object_pairs_hook=list)
    parse_object = decoder.parse_object

    def located(place: tuple[str, int], *rest: Any) -> tuple[Mapping, int]:
        pairs, end = parse_object(place, *rest)
        line = bisect_left(ends, place[1]) + 1
        return Mapping(line, ((key, value, line) for key, value in pairs)), end

    decoder.parse_object = located
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]  # C's has no such hook
    at = 0
    while (at := _skip(text, at)) < len(text):
        line = bisect_left(ends, at) + 1
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            fix = "Check its quotes, commas and brackets."
            if error.lineno > line and text[at : ends[line - 1]].strip() not in ("[", "{"):
                raise Mistake(line, f"the JSON that starts here is not closed on this line. {fix}") from None
            raise Mistake(error.lineno, f"this is not JSON at column {error.colno}: {error.msg}. {fix}") from None
        except RecursionError:
            raise Mistake(line, _TOO_DEEP) from None
        except ValueError:
            raise Mistake(line, "a number has too many digits. Put it in quotes.") from None
        yield line, value


class _Yaml:
    def __init__(self, text: str) -> None:
        self._text = _YAML_LEAD.sub(lambda match: match[0].replace("\xa0", " "), text.rstrip("\x1a"))
        self._events = yaml.parse(self._text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._expanded = 0

    def documents(self) -> Iterator[tuple[int, Any]]:
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent):
                    yield _line(event), self._value(event, 0)
        except yaml.MarkedYAMLError as error:
            unclosed = "quoted scalar" in (error.context or "") or "flow" in (error.context or "")
            mark = error.context_mark if unclosed else error.problem_mark
            line = mark.line + 1 if mark else 1
            if re.match(r" *\t", "".join(self._text.split("\n")[line - 1 : line])):
                raise Mistake(line, "this line is indented with a tab, which YAML forbids. Use spaces.") from None
            fix = "Line up the indents, close each quote and bracket, and put text that holds ': ' in quotes."
            raise Mistake(line, f"this is not YAML: {error.problem}. {fix}") from None
        except yaml.YAMLError:
            found = yaml.reader.Reader.NON_PRINTABLE.search(self._text)
            line = self._text.count("\n", 0, found.start() if found else 0) + 1
            raise Mistake(line, "YAML does not allow a control character here. Remove it.") from None

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise Mistake(_line(event), _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if getattr(event, "tag", None) not in (None, "!") and not event.tag.startswith("tag:yaml.org,2002:str"):
            raise Mistake(_line(event), "YAML tags are not read. Put text that starts with '!' in quotes.")
        before = self._size
        self._size += _VALUE_SIZE
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - before)
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _scalar(self, event: Any) -> str | None:
        self._size += len(event.value)
        if event.style or event.tag:
            return str(event.value)
        if event.value and _SWALLOWED.match(self._text, event.end_mark.index):
            raise Mistake(
                event.end_mark.line + 1,
                "YAML drops what follows ' #'. Put the text in quotes or, for a comment, a space after the '#'.",
            )
        return Bare(event.value) if event.value else None

    def _mapping(self, start: Any, depth: int) -> Mapping:
        mapping, merged = Mapping(_line(start)), []
        for event in self._children():
            key, value = self._value(event, depth + 1), self._value(next(self._events), depth + 1)
            if not isinstance(key, str):
                raise Mistake(_line(event), "a key must be text. Put text that starts with '{' or '[' in quotes.")
            bases = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(base, Mapping) for base in bases):
                merged += bases
            else:
                mapping.put(str(key), value, _line(event))
            if value is None:
                mapping.blank.add(key)
        for base in merged:
            for key in [key for key in base if key not in mapping]:
                mapping.put(key, base[key], base.lines[key])
        return mapping

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise Mistake(_line(event), f"*{event.anchor} names no finished anchor. If it is text, put it in quotes.")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._expanded += size
        if self._expanded > MAX_EXPANDED:
            raise Mistake(_line(event), f"aliases expand past the limit of {MAX_EXPANDED // 2**20} MiB. Use fewer.")
        return value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def data_of(value: Any, line: int, *, keep_bare: bool = False, depth: int = 0) -> Any:
    """Plain JSON data. With `keep_bare`, what YAML left unquoted stays open to be read as text or as data."""
    if depth > MAX_DEPTH:
        raise Mistake(line, _TOO_DEEP)
    if isinstance(value, float) and not math.isfinite(value):
        raise Mistake(line, f"{value} is no number that JSON can hold. Write a finite one.")
    if isinstance(value, dict):
        return {key: data_of(item, line, keep_bare=keep_bare, depth=depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [data_of(item, line, keep_bare=keep_bare, depth=depth + 1) for item in value]
    return literal(value) if isinstance(value, Bare) and not keep_bare else value


def literal(text: str) -> Any:
    """A number, true, false or null where JSON would read one, and else the text."""
    if re.fullmatch(r"true|false|null|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?(e[-+]?[0-9]{1,2})?", text.lower()):
        return json.loads(text.lower())
    return str(text)
