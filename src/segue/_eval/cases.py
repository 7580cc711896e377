"""Cases: conversations, with what is expected of each turn."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from .._kernel.errors import InvalidInput
from .._kernel.writes import Write
from .._team.inputs import checked_content, checked_data
from .._team.names import did_you_mean
from . import documents
from .documents import Bare, Mapping, Mistake, data_of

EVERY_TOOL = "*"
_STATUSES = ("done", "paused", "stopped", "failed")
_DECISIONS = ("approve", "reject", "leave")
_CHECKS = ("agent", "tools", "not_tools", "text", "not_text", "status")
_TURN_KEYS = ("user", *_CHECKS, "approvals", "state", "note")
_CASE_KEYS = ("name", "turns", "approvals", "metadata", "results", "note")
_RESULT_KEYS = ("tool", "arguments", "result", "error", "writes", "then", "to")
_THEN = ("exit", "break", "handoff", "fail")
_OTHER_WORDS = {
    **dict.fromkeys(("input", "message", "prompt", "question", "content", "say", "query"), "user"),
    **dict.fromkeys(("contains", "answer", "output", "reply", "response"), "text"),
    **dict.fromkeys(("messages", "conversation", "steps"), "turns"),
    **dict.fromkeys(("id", "title"), "name"),
    **dict.fromkeys(("comment", "remarks", "description"), "note"),
    "args": "arguments",
}
_OTHER_SHAPES = {
    **dict.fromkeys(("expect", "expected", "assert"), " Write what is expected beside 'user', with no key around it."),
    "role": " A turn is the user's message, with what is expected of the answer.",
    "cases": " A file with 'cases' has no other key beside it.",
}
_QUOTES = str.maketrans("‘’“”", "''\"\"")
_EXAMPLE = '{"user": "I was charged twice", "agent": "billing"}'


@dataclass(frozen=True, slots=True)
class Use:
    """A call of a tool. As an expectation, it names only the arguments that matter."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        shown = ", ".join(f"{key}={_shown(value)}" for key, value in self.arguments.items())
        return f"{self.name}({shown})" if shown else self.name


def _shown(value: Any) -> str:
    return json.dumps(documents.literal(value) if isinstance(value, Bare) else value, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class Step:
    """One user message, and what should follow."""

    line: int
    user: str
    agents: tuple[str, ...] = ()
    """Any one of these."""
    tools: tuple[Use, ...] | None = None
    not_tools: tuple[Use, ...] = ()
    text: tuple[str, ...] = ()
    not_text: tuple[str, ...] = ()
    status: str = ""
    approvals: dict[str, str] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Result:
    """What a call of a tool gives, in place of running. With no `arguments`, any call of that tool gets it."""

    tool: str
    arguments: dict[str, Any] | None
    value: Any
    error: bool = False
    writes: tuple[Write, ...] = ()
    then: Any = ""
    to: str = ""


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    line: int
    steps: tuple[Step, ...]
    metadata: dict[str, Any] = field(default_factory=dict)
    results: tuple[Result, ...] | None = None
    """None lets the tools run."""


@dataclass(frozen=True, slots=True)
class Names:
    """What a case may name. `tools` is None where they are known only at run time."""

    agents: Collection[str]
    tools: Collection[str] | None
    edges: Collection[str] = ()
    arguments: dict[str, list[str]] = field(default_factory=dict)
    """Of each tool whose schema lists them all."""


def load(path: Path, names: Names) -> list[Case]:
    try:
        cases = [_case(item, line, names) for at, value in documents.read(path) for line, item in _items(value, at)]
    except Mistake as mistake:
        raise InvalidInput(f"{path}, line {mistake.line}: {mistake}") from None
    if not cases:
        raise InvalidInput(f"{path} has no cases. Write one on each line, such as {_EXAMPLE}")
    return cases


def _items(value: Any, line: int) -> Iterator[tuple[int, Any]]:
    if isinstance(value, Mapping) and [_key(key) for key in value] == ["cases"]:
        (value,) = value.values()
    for item in _listed(value):
        if item is not None:
            yield getattr(item, "line", line), item


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _key(key: str) -> str:
    return re.sub(r"[\s-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key.strip())).lower()


def _fields(given: Mapping, known: Collection[str], what: str) -> Mapping:
    """The known keys, however they are capitalised. One that is null counts as left out."""
    fields = Mapping(given.line)
    for written, value in given.items():
        key, line = _key(written), given.lines[written]
        if key not in known:
            other = _OTHER_WORDS.get(key, key.removeprefix("expected_").removeprefix("expect_"))
            hint = _OTHER_SHAPES.get(key) or did_you_mean(other[:60], known)
            raise Mistake(line, f"{what} has no key {written[:60]!r}.{hint} Its keys are: {', '.join(known)}.")
        if key in _CHECKS and written in given.blank:
            raise Mistake(line, f"{key!r} has no value, so it would check nothing. Give it one, or remove it.")
        if value is not None and not (isinstance(value, Bare) and value in ("null", "~") and key != "user"):
            fields.put(key, value, line)
    return fields


def _case(given: Any, line: int, names: Names) -> Case:
    if not isinstance(given, Mapping):
        raise Mistake(line, f"a case is a mapping, such as {_EXAMPLE}, and not {repr(given)[:60]}.")
    keys = {_OTHER_WORDS.get(_key(key), _key(key)) for key in given}
    if "turns" in keys:
        fields = _fields(given, _CASE_KEYS, "a case with turns")
        turns = _listed(fields.get("turns"))
    else:
        fields = _fields(given, dict.fromkeys((*_TURN_KEYS, *_CASE_KEYS)), "a case")
        turns = [Mapping(line, ((k, v, fields.lines[k]) for k, v in fields.items() if k in _TURN_KEYS))]
    if not turns:
        raise Mistake(line, f"this case has no turns. List some, such as {_EXAMPLE}")
    approvals = _approvals(fields, names)
    steps = tuple(_step(turn, fields.lines.get("turns", line), approvals, names) for turn in turns)
    name = _text(fields["name"], fields, "name") if fields.get("name", "") != "" else f"line {line}"
    results = tuple(_result(each, fields.lines["results"], names) for each in _listed(fields.get("results")))
    # Even with no value, the key says that no tool is to run.
    return Case(name, line, steps, _data(fields, "metadata"), results if "results" in map(_key, given) else None)


def _result(given: Any, line: int, names: Names) -> Result:
    fields = _fields(given, _RESULT_KEYS, "a result") if isinstance(given, Mapping) else Mapping(line)
    if "tool" not in fields or {"result", "error"} <= fields.keys():
        raise Mistake(fields.line, "a result has a 'tool', and its 'result' or else its 'error'.")
    then = _choice(fields["then"], _THEN, fields, "then", "ending") if "then" in fields else ""
    if (then == "handoff") != ("to" in fields):
        raise Mistake(fields.line, "'then: handoff' and 'to' go together.")
    try:
        writes = msgspec.convert(data_of(fields.get("writes", []), fields.line), tuple[Write, ...])
    except msgspec.ValidationError:
        writes = None
    if writes is None or not all(w.path and (w.op != "append" or isinstance(w.value, list)) for w in writes):
        raise Mistake(fields.lines["writes"], "'writes' lists changes such as {op: set, path: [key], value: 1}.")
    return Result(
        # A ladder's rule is called like a tool, but is not among the team's.
        _text(fields["tool"], fields, "tool"),
        _data(fields, "arguments") if "arguments" in fields else None,
        _text(fields["error"], fields, "error") if "error" in fields else data_of(fields.get("result"), fields.line),
        "error" in fields,
        writes,
        then,
        _choice(fields["to"], names.agents, fields, "to", "agent") if "to" in fields else "",
    )


def _step(given: Any, line: int, approvals: dict[str, str], names: Names) -> Step:
    if not isinstance(given, Mapping):
        given = Mapping(line, [("user", given, line)])
    fields = _fields(given, _TURN_KEYS, "a turn")
    if "user" not in fields:
        raise Mistake(fields.line, "this turn has no 'user'. Put the user's message there; 'text' is for the answer.")
    user = _text(fields["user"], fields, "user")
    try:
        checked_content(user)
    except InvalidInput as error:
        raise Mistake(fields.lines["user"], str(error)) from None
    return Step(
        fields.line,
        user,
        tuple(_choice(name, names.agents, fields, "agent", "agent") for name in _listed(fields.get("agent"))),
        _uses(fields, "tools", names) if "tools" in fields else None,
        _uses(fields, "not_tools", names),
        tuple(_text(text, fields, "text") for text in _listed(fields.get("text"))),
        tuple(_text(text, fields, "not_text") for text in _listed(fields.get("not_text"))),
        _choice(fields["status"], _STATUSES, fields, "status", "status") if "status" in fields else "",
        _approvals(fields, names) if "approvals" in fields else approvals,
        _data(fields, "state"),
    )


def _text(value: Any, fields: Mapping, key: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise Mistake(fields.lines[key], f"{key!r} takes text, and not {repr(value)[:60]}. Put it in quotes.")
    if not str(value).strip():
        raise Mistake(fields.lines[key], f"{key!r} is empty. Write something there.")
    return str(value)


def folded(text: str) -> str:
    """Text without what a reader would overlook: case, spacing, the kind of quotes and the form of a character."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_QUOTES).split())


def _choice(value: Any, known: Collection[str], fields: Mapping, key: str, what: str) -> str:
    text = _text(value, fields, key)
    if text in known:
        return text
    alike = [name for name in known if folded(name) == folded(text)]
    if len(alike) == 1:
        return alike[0]
    hint = did_you_mean(text[:200], known) or f" Use one of: {', '.join(list(known)[:30]) or '(there are none)'}."
    raise Mistake(fields.lines[key], f"there is no {what} {text[:60]!r}.{hint}")


def _uses(fields: Mapping, key: str, names: Names) -> tuple[Use, ...]:
    """Each is `name`, `{name: arguments}`, or `{"name": ..., "arguments": ...}`."""
    uses = []
    for item in _listed(fields.get(key)):
        pairs: list[tuple[Any, Any]] = list(item.items()) if isinstance(item, Mapping) else [(item, None)]
        if isinstance(item, Mapping) and any(_key(k) == "name" and isinstance(v, str) for k, v in pairs):
            spelled = _fields(item, ("name", "arguments"), "a tool")
            pairs = [(spelled["name"], spelled.get("arguments"))]
        for name, arguments in pairs:
            if isinstance(name, str) and name in names.edges and name not in (names.tools or ()):
                raise Mistake(fields.lines[key], f"{str(name)!r} is an edge. Expect its target with 'agent'.")
            tool = _tool(name, fields, key, names)
            if not isinstance(arguments, Mapping | None):
                raise Mistake(fields.lines[key], f"the arguments of {tool!r} must be a mapping of names to values.")
            for argument, line in arguments.lines.items() if arguments else ():
                if argument not in (known := names.arguments.get(tool, [argument])):
                    hint = did_you_mean(argument[:60], known) or f" Its arguments are: {', '.join(known) or 'none'}."
                    raise Mistake(line, f"{tool!r} has no argument {argument[:60]!r}.{hint}")
            uses.append(Use(tool, data_of(arguments or {}, fields.lines[key], keep_bare=True)))
    return tuple(uses)


def _tool(name: Any, fields: Mapping, key: str, names: Names) -> str:
    if names.tools is None:
        return _text(name, fields, key)
    return _choice(name, [*names.tools, *(names.edges if key == "approvals" else ())], fields, key, "tool")


def _approvals(fields: Mapping, names: Names) -> dict[str, str]:
    given = fields.get("approvals", {})
    if isinstance(given, dict):
        tools = {_tool(name, fields, "approvals", names): decision for name, decision in given.items()}
    else:
        tools = {EVERY_TOOL: given}
    for decision in tools.values():
        if not isinstance(decision, str):
            raise Mistake(fields.lines["approvals"], "'approvals' takes approve, reject or leave, for all or by tool.")
    return {tool: _choice(decision, _DECISIONS, fields, "approvals", "decision") for tool, decision in tools.items()}


def _data(fields: Mapping, key: str) -> dict[str, Any]:
    if key not in fields:
        return {}
    if not isinstance(fields[key], Mapping):
        raise Mistake(fields.lines[key], f"{key!r} must be a mapping of names to values.")
    try:
        return checked_data(data_of(fields[key], fields.lines[key]), key)
    except InvalidInput as error:
        raise Mistake(fields.lines[key], str(error)) from None
