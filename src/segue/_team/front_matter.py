"""A SKILL.md's name, description and body.

Front matter is meant to be YAML, but much of it is not (`description: Use when: ...`), and some that is does not say
what was meant (`Use on order #5` ends at "order", and `name: no` is false). So the two fields that matter are cut out
line by line, and YAML reads only a value that is quoted.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from .._kernel.errors import DefinitionError

_FIELDS = ("name", "description")
_FENCE = re.compile(r"-{3,}|[–—]-*|\.\.\.")  # editors turn three hyphens into a dash
_FIELD = re.compile(r"""["']?(name|description)["']?\s*[:：](.*)""", re.IGNORECASE)
_OTHER_FIELD = re.compile(r"""["']?[\w.-]+["']?\s*:(\s|$)""")
_BLOCK = re.compile(r"[|>][-+\d]{0,2}(\s+#.*)?")
_QUOTED = re.compile(r"""["“]([^"“”]*)["”]|['‘]([^‘]*)['’]""")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # of text that was saved from a terminal
_EXAMPLE = "Begin the file with the lines '---', 'name: ...', 'description: what it does, and when to use it', '---'."


@dataclass(frozen=True, slots=True)
class Field:
    line: int
    text: str


def read(text: str, file: Path) -> tuple[dict[str, Field], str]:
    """The fields that are given, each as one line of text, and the body."""
    lines = _COLOUR.sub("", text).split("\n")
    start = next((n for n, line in enumerate(lines) if line.strip() and not _is_comment(line)), 0)
    if not _FENCE.fullmatch(lines[start].strip()):
        raise mistake(file, start + 1, f"there is no front matter. {_EXAMPLE}")
    ends = (n for n in range(start + 1, len(lines)) if _indent(lines[n]) <= _indent(lines[start]) + 1)
    end = next((n for n in ends if _FENCE.fullmatch(lines[n].strip())), None)
    if end is None:
        raise mistake(file, start + 1, "the front matter that begins here never ends. Add a line '---' after it.")
    fields: dict[str, Field] = {}
    for key, line, parts in _entries(lines[start + 1 : end], start + 2):
        field = Field(line, " ".join(_value(parts, key).split()))
        if fields.setdefault(key, field).text != field.text:
            raise mistake(file, line, f"'{key}' was given already, on line {fields[key].line}. Keep one of them.")
    if not fields.setdefault("description", Field(start + 1, "")).text:
        fix = "Add 'description: what it does, and when to use it', since the model chooses a skill by that."
        raise mistake(file, fields["description"].line, f"the front matter has no description. {fix}")
    return fields, "\n".join(lines[end + 1 :]).strip()


def mistake(file: Path, line: int, problem: str) -> DefinitionError:
    return DefinitionError(f"skill {file}, line {line}: {problem}")


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("<!--") and line.rstrip().endswith("-->")


def _indent(line: str) -> int:
    line = line.expandtabs(4)
    return len(line) - len(line.lstrip())


def _entries(lines: list[str], first: int) -> list[tuple[str, int, list[str]]]:
    """Each wanted field, with its line number and the lines of its value."""
    entries: list[tuple[str, int, list[str]]] = []
    margin, parts = None, list[str]()
    for number, line in enumerate(lines, first):
        words = line.strip()
        if not words or (words.startswith("#") and (margin is None or _indent(line) <= margin)):
            continue
        margin = _indent(line) if margin is None else min(margin, _indent(line))
        outermost = _indent(line) == margin
        # A field that is indented by mistake follows a finished name. One under `metadata:` is not ours.
        stray = bool(entries) and entries[-1][0] == "name" and entries[-1][2] is parts and bool(parts[0])
        if (field := _FIELD.fullmatch(words)) and (outermost or stray):
            parts = [field[2].strip()]
            entries.append((field[1].lower(), number, parts))
        elif _OTHER_FIELD.match(words) and (outermost or stray):
            parts = []
        else:
            parts.append(words)
    return entries


def _value(parts: list[str], key: str) -> str:
    if _BLOCK.fullmatch(parts[0]):
        return " ".join(parts[1:])
    text = "\n".join(parts).strip()
    if text.startswith(("'", '"')):
        try:
            value = yaml.load(text, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            value = None
        if isinstance(value, str):
            return value
    if quoted := _QUOTED.fullmatch(text):
        return quoted[1] or quoted[2] or ""
    if key == "name":
        text = re.sub(r"(^|\s)#.*", "", text)
    return "" if text in ("~", "null") else text
