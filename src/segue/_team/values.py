"""Users' values on their way into the journal, and back."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from .._kernel.codec import encode, repaired
from .._kernel.codec import from_json as from_json
from .._kernel.content import Content, File, Image, Text, text_of, tidied
from .._kernel.errors import DefinitionError, InvalidInput, describe, words_of
from .._kernel.masking import masked
from ..models._protocol import OutputSpec
from .aliases import Aliases
from .results import Reader

_PARTS = (Text, Image, File)


def to_json(value: Any, fallback: Callable[[Any], Any] | None = None) -> bytes:
    """`fallback` is asked for something simpler in place of each object that has no JSON form."""
    try:
        data = to_jsonable_python(value, bytes_mode="base64", fallback=fallback)
    except ValueError as error:
        if "surrogate" not in str(error):  # a second pass would find a generator empty
            raise
        data = to_jsonable_python(repaired(value), bytes_mode="base64", fallback=fallback)
    try:
        return encode(data)
    except ValueError:  # a lone surrogate
        return encode(repaired(data))


def plain(value: Any, what: str) -> Any:
    """A copy of `value` as the journal will give it back."""
    try:
        return from_json(to_json(value))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"{what} cannot be stored as JSON: {error}.") from None


def as_parts(value: Any) -> Content | None:
    """`value` as content, if it is a part or a list with parts in it."""
    items = value if isinstance(value, (list, tuple)) else [value]
    if not any(isinstance(item, _PARTS) for item in items) or not all(isinstance(i, (str, *_PARTS)) for i in items):
        return None
    return tuple(map(tidied, items))


class Converted(msgspec.Struct, frozen=True):
    """A result that has been read already. If there is a `problem`, that is all that can be told of it."""

    content: Content = ""
    json: bool = False
    problem: str = ""


def to_content(value: Any) -> tuple[Content, bool]:
    """A value as content, and whether that is JSON."""
    if type(value) is str:
        return value, False
    result = converted(value)
    if result.problem:
        raise InvalidInput(f"the value cannot be stored: {result.problem}.")
    return result.content, result.json


def converted(value: Any) -> Converted:
    """It never raises, because the effect behind a result has happened."""
    if isinstance(value, str) and not isinstance(value, Enum):
        return Converted(str.__str__(value))
    if value is None:
        return Converted("", True)
    if type(value) is Converted:
        return value
    reader = Reader()
    try:
        if isinstance(value, Iterator):
            value = reader(value)
        if (parts := as_parts(value)) is not None:
            return Converted(parts)
        text = to_json(value, reader).decode()
    except Exception as error:
        return Converted(problem=reader.problem or f"reading it raised {describe(error)}".rstrip("."))
    return Converted((Text(text), *map(tidied, reader.attachments))) if reader.attachments else Converted(text, True)


def from_content(content: Content, is_json: bool, output: "OutputType | None" = None) -> Any:
    if not isinstance(content, str):
        return list(content)
    if output is not None:
        try:
            return output.parse(content, is_json)
        except ValueError:
            pass
    if is_json:
        return msgspec.json.decode(content) if content else None
    return content


def explain(error: Exception) -> str:
    """A validation error in a line that a model or a person can act on."""
    if not isinstance(error, ValidationError):
        return masked(words_of(error))
    problems = [
        f"{'.'.join(map(str, each['loc']))}: {each['msg']}" if each["loc"] else each["msg"]
        for each in error.errors(include_url=False)
    ]
    return masked("; ".join(problems[:8]))


def schema_of(adapter: TypeAdapter[Any]) -> dict[str, Any]:
    schema = adapter.json_schema()
    if "$ref" in schema:  # a recursive type; providers want the object at the top
        schema = {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}
    return schema


class OutputType:
    """The type of an agent's, a flow's or a tool's output. `T | str` also allows plain text."""

    def __init__(self, declared: Any) -> None:
        options = get_args(declared) if get_origin(declared) in (Union, UnionType) else (declared,)
        typed = tuple(option for option in options if option is not str)
        self.optional = len(typed) < len(options)
        self.options = typed
        self._adapter: TypeAdapter[Any] = TypeAdapter(Union[typed])  # type: ignore[arg-type]  # noqa: UP007
        self._aliases = Aliases(self._adapter.core_schema)
        self.name = "_or_".join(getattr(option, "__name__", "output") for option in typed)
        self.spec = OutputSpec(re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:64], schema_of(self._adapter), self.optional)

    def parse(self, text: str, is_json: bool = False) -> Any:
        """With `is_json`, the text is a stored value, and not a model's words."""
        if is_json and text and self._aliases:
            text = encode(self._aliases.readable(from_json(text))).decode()
        try:
            return self._adapter.validate_json(text or "null")
        except ValueError as error:
            if not is_json:
                with suppress(ValueError):
                    return self._adapter.validate_python(text)  # such as a bare word for an enum
            raise error

    def problem(self, content: Content, is_json: bool = False) -> str:
        """Why `content` is not of the type, or nothing if it is."""
        try:
            self.parse(text_of(content), is_json)
        except ValueError as error:
            return explain(error)
        return ""

    def accepts(self, other: "OutputType") -> bool:
        """Whether whatever is of the type `other` is of this one."""
        return all(
            any(a == b or (type(a) is type(b) and isinstance(a, type) and issubclass(a, b)) for b in self.options)
            for a in other.options
        )


def output_type(declared: Any, owner: str) -> OutputType | None:
    if declared in (None, str, Any, NoneType):
        return None
    if isinstance(declared, OutputType):
        return declared
    try:
        return _cached_output(declared)
    except (PydanticUserError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise DefinitionError(f"{owner}: output={declared!r} is not a type that pydantic can check. {reason}") from None


_cached_output = lru_cache(maxsize=1024)(OutputType)
