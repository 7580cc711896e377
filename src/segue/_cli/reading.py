"""What a person types or pipes in."""

import getpass
import io
import json
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TextIO

import typer

from .._kernel.errors import InvalidInput
from .._team.inputs import MAX_TEXT
from .._text import encoding_of
from .options import FAILED

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 7 * 86400}


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def piped(*, whole: bool) -> str:
    """The next line of standard input, or all of it. Too long a one is refused without being read to its end."""
    try:
        stream = _decoded(sys.stdin)
        text = stream.read(MAX_TEXT + 2) if whole else stream.readline(MAX_TEXT + 2)
    except UnicodeError:
        raise InvalidInput("the input is not UTF-8 text. Save it as UTF-8, and try again.") from None
    if len(text.removesuffix("\n")) > MAX_TEXT:
        raise InvalidInput(f"the message is too long: the limit is {MAX_TEXT:,} characters. Shorten it.")
    return text


def message(text: str) -> str:
    return piped(whole=True).removesuffix("\n") if text == "-" else text


@cache
def _decoded(stream: TextIO | None) -> TextIO:
    raw = getattr(stream, "buffer", None)
    if not isinstance(raw, io.BufferedReader):
        return stream or io.StringIO()
    return io.TextIOWrapper(raw, encoding_of(raw.peek(), "utf-8"))


def confirm(question: str, yes: bool) -> None:
    """In a terminal, go on only if the person agrees. A script has said what it wants already."""
    if yes or not at_terminal():
        return
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        print("Nothing was changed.", file=sys.stderr)
        raise typer.Exit(FAILED)


def reviewer(by: str | None) -> str:
    try:
        return getpass.getuser() if by is None else by
    except (KeyError, OSError):
        raise InvalidInput("this user has no login name. Say who decides with --by NAME.") from None


def signer(by: str | None) -> str | None:
    """As `reviewer`, for what may also be done by a user who has no name."""
    try:
        return reviewer(by)
    except InvalidInput:
        return None


def value_of(text: str) -> Any:
    """JSON where the text is JSON, and else the text. A number that would not read the same, as 1.10, stays text."""
    try:
        value = json.loads(text, parse_constant=float)
        plain = json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, int | float) and plain != text.strip() else value


def edited(arguments: Mapping[str, Any], changes: Sequence[str]) -> dict[str, Any]:
    """The arguments after each change: `name=value`, or a JSON object that replaces them all."""
    result = dict(arguments)
    for change in changes:
        name, equals, text = (part.strip() for part in change.partition("="))
        if isinstance(whole := value_of(change), dict):
            result = whole
        elif not (name and equals) or name.startswith("{"):
            raise InvalidInput(f"{change[:60]!r} is neither name=value nor a JSON object of them all.")
        else:
            result[name] = _like(result.get(name), text)
    return result


def keys(pairs: Sequence[str] | None) -> dict[str, Any] | None:
    """The keys that a repeated NAME=VALUE option gives."""
    return {name: value for pair in pairs for name, value in edited({}, [pair]).items()} if pairs else None


def span(text: str, option: str, *, bare: bool = True) -> tuple[float, str]:
    """A length of time, such as 90d, in seconds and in words. With `bare`, a number alone counts seconds."""
    match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?)\s*([a-z]*)\s*", text.lower())
    # A bare "m" could be months, and to take it for minutes would make `prune` erase nearly everything.
    units = [unit for unit in _UNITS if match and match[2] != "m" and (bare or match[2]) and unit.startswith(match[2])]
    if not match or not units:
        raise typer.BadParameter("give a number with s, min, h, d or w, such as 90d.", param_hint=option)
    return float(match[1]) * _UNITS[units[0]], f"{match[1]} {units[0]}"


def _like(old: Any, text: str) -> Any:
    """Text stays text, and a number a number."""
    value = value_of(text)
    if isinstance(old, str):
        return value if isinstance(value, str) else text
    if isinstance(old, int | float) and value == text:
        try:
            return float(text)
        except ValueError:
            return text
    return value
