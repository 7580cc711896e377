"""What a model put in its text that belongs elsewhere: a typed answer among sentences, or a call."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

from .._kernel.codec import encode, repaired
from ..models._protocol import RawCall
from .repair import name_meant
from .values import OutputType, from_json

_FENCE = re.compile(r"`{3,}+|~{3,}+")
_LANGUAGE = re.compile(r'^[A-Za-z][\w+-]*+(?=\s*+[{\["]|\s++\S)')
_BRACKET = re.compile(r"[{\[]")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)
# What the chat templates of open models put around a call.
_TAG = r"</?(?:tool_calls?|function_calls?|tools?|toolcall)>|<\|(?:tool_call|python_tag|eom_id)\|?>|\[TOOL_CALLS\]"
_WRAPPING = re.compile(rf"{_TAG}|```\w*|[\s,;]", re.IGNORECASE)
_MARKED = re.compile(
    r"(?<!`)(?:(?:<(?:tool_?calls?|function_calls?)>|<\|(?:tool_call|python_tag)\|?>|\[TOOL_CALLS\])"
    r"\s*+(?:[{\[<]|$|[\w.:-]++\s*+[{\[<(])|<function=[\w.-]+|<invoke name=|<[|\uff5c]tool.calls?.(?:section.)?begin"
    r"|\bto=functions\.|```tool_(?:code|call))",
    re.IGNORECASE,
)
_PYTHONIC = re.compile(r"[\s`\[]*+(?:(?:python|json)\n)?([\w.-]++)(?:\(.*\)|\s*+\{.*\})[\s`\]]*", re.DOTALL)
_BEGUN = re.compile(r"""\{\s*+["']name["']:\s*+["']([^"']{1,200})["'],\s*+["'](?:arguments|parameters)["']""")
_NAMES = ("name", "tool", "tool_name", "function", "action")
_ARGUMENTS = ("arguments", "parameters", "args", "input", "action_input")
_CALL_KEYS = {*_NAMES, *_ARGUMENTS, "id", "type"}
_OBJECTS = tuple(f'{{"{key}"' for key in (*_NAMES, "tool_calls", "arguments", 'type":"function'))
_OPENINGS = (
    *(f"{fence}{bracket}{start}" for fence in ("", "```", "```json") for bracket in ("", "[") for start in _OBJECTS),
    *("<tool", "<function", "<invoke", "<|", "<\uff5c", "[tool_calls]", "```tool_"),
)
_MAY_OPEN = re.compile(r"[{\[<`]")

might_hold_call = re.compile(r"[{<(\[]|```|to=").search
"""A quick test that most answers fail."""


def _bracketed(text: str) -> Iterator[tuple[int, int]]:
    """Where the outermost brackets are. What is inside one that never closes is part of something broken."""
    end = 0
    while opening := _BRACKET.search(text, end):
        depth = 0
        for token in _TOKEN.finditer(text, opening.start()):
            depth += (token[0] in "{[") - (token[0] in "}]")
            if not depth:
                end = token.end()
                yield opening.start(), end
                break
        else:
            return


def typed_answer(text: str, output: OutputType, whole: bool) -> str:
    """The one value in `text` that is of the type, or else `text`. With `whole`, only a fence may be around it."""
    if not output.problem(text):
        return text
    if whole:
        places = [[_LANGUAGE.sub("", text.strip().strip("`~"))] if _FENCE.match(text.strip()) else []]
    else:
        fenced = [_LANGUAGE.sub("", block) for block in _FENCE.split(text)[1::2]]
        places = [fenced, [text[start:end] for start, end in _bracketed(text)]]
    for candidates in places:
        fitting = [each for each in dict.fromkeys(map(str.strip, candidates)) if each and not output.problem(each)]
        if fitting:
            first = output.parse(fitting[0])
            return fitting[0] if all(output.parse(other) == first for other in fitting[1:]) else text
    return text


def written_calls(text: str, tools: Collection[str], output: OutputType | None) -> tuple[str, list[RawCall]] | None:
    """None if `text` is no attempt at a call. Otherwise the words before the calls, and the calls.

    There are calls only where the text can mean nothing else. One among sentences may be a quotation, and must not run.
    """
    text = repaired(text)
    typed = output is not None and not output.problem(text)
    if typed and output is not None and b'"name":' in encode(output.spec.schema):
        return None
    marked = None if typed else _MARKED.search(text)
    before, rest = (text[: marked.start()], text[marked.start() :]) if marked else ("", text)
    calls, around, last = [], "", 0
    rest = rest.replace("[TOOL_CALLS]", " ")
    for start, end in _bracketed(rest):
        with suppress(ValueError):
            calls += _as_calls(from_json(rest[start:end]), tools)
            around, last = around + rest[last:start], end
    alone = bool(calls) and not _WRAPPING.sub("", around + rest[last:]) and before.count("```") % 2 == 0
    known = any(name_meant(call.name, tools) in tools for call in calls)
    if alone and (known or not typed):
        return before.strip(), calls
    tried = None if typed else _PYTHONIC.fullmatch(text) or _BEGUN.search(text)
    return ("", []) if marked or (known and not typed) or (tried and name_meant(tried[1], tools) in tools) else None


def _as_calls(value: Any, tools: Collection[str]) -> list[RawCall]:
    """Raises `ValueError` unless all of `value` is calls."""
    if isinstance(value, list) and value:
        return [call for item in value for call in _as_calls(item, tools)]
    if isinstance(value, dict):
        if isinstance(inner := value.get("tool_calls") or value.get("function"), (dict, list)):
            return _as_calls(inner, tools)
        names = [value[key] for key in _NAMES if key in value]
        given = [value[key] for key in _ARGUMENTS if key in value]
        if len(names) == 1 and isinstance(names[0], str) and len(given) <= 1 and value.keys() <= _CALL_KEYS:
            usual = "name" in value and "arguments" in value
            if usual or name_meant(names[0], tools) in tools:
                return [RawCall(names[0], *given)]
    raise ValueError("it is not a call")


class Hush:
    """Passes a model's text on as it arrives, up to anything that starts as a call does."""

    def __init__(self, listener: Callable[[str], None]) -> None:
        self._listener = listener
        self._held: list[str] = []
        self._stopped = False

    def __call__(self, piece: str) -> None:
        self._held.append(piece)
        if self._stopped:
            return
        text = "".join(self._held)
        at = len(text)
        for mark in _MAY_OPEN.finditer(text):
            start = "".join(text[mark.start() : mark.start() + 80].split()).lower()
            self._stopped = start.startswith(_OPENINGS)
            if self._stopped or any(opening.startswith(start) for opening in _OPENINGS):
                at = mark.start()
                break
        self._held = [text[at:]]
        if at:
            self._listener(text[:at])

    def release(self) -> None:
        """What was held back was no call after all."""
        if text := "".join(self._held):
            self._listener(text)
