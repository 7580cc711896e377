"""`Model`: a model's name with its settings."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field
from types import MappingProxyType
from typing import Any, TypeAlias

import msgspec

from .._kernel.errors import DefinitionError
from . import _hosted
from ._address import ADDRESS, VENDORS, parse
from ._families import EFFORTS, EXAMPLE
from ._protocol import Provider
from ._quirks import QUIRKS

PREFIXES = tuple(VENDORS)
_MAKERS = {"gpt": "openai", "o1": "openai", "o3": "openai", "o4": "openai", "claude": "anthropic", "gemini": "gemini"}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A model with settings. It goes wherever a model's name does, and its settings never follow a handoff.

    `name` is `"PREFIX:NAME"`, `"offline"`, or a `Provider` of your own. To that, only `tool_choice`, `concurrency`,
    `per_minute` and `price` apply.
    """

    name: str | Provider
    _: KW_ONLY
    base_url: str | None = None
    """The server's address. The default is the vendor's own variable, and then the vendor's address."""
    api_key: str | None = None
    """The default is the vendor's own variable. An empty key sends none."""
    max_tokens: int | None = None
    """The longest reply, reasoning included."""
    temperature: float | None = None
    """Sent only to a model that takes it."""
    reasoning: str | int | None = None
    """An effort from `none` to `max`, or a budget of tokens for Anthropic, Gemini and OpenRouter."""
    tool_choice: str | None = None
    """`auto`, `required`, `none` or a tool's name. A forced choice lasts one call."""
    timeout: float = 600.0
    """Seconds for one attempt, from connecting to the reply's last byte."""
    retries: int = 2
    """Further attempts after a passing HTTP fault."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Merged into the request's body. A value of `None` removes that field."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """More HTTP headers."""
    quirks: str | None = None
    """Whose server this is, where its address does not say: `vllm`, `llama.cpp`, `mistral` and so on."""
    client: Any = None
    """An async client from the vendor's SDK, which then signs in and carries the requests."""
    concurrency: int | None = None
    """The most calls in flight at once, over all conversations."""
    per_minute: float | None = None
    """The most calls in a minute, over all conversations. They are spaced evenly."""
    price: tuple[float, float] | None = None
    """Dollars for a million tokens of input, and of output, in place of the list price."""
    hosted: Sequence[Mapping[str, Any]] = ()
    """The provider's own tools, such as web search, in its own spelling."""
    strict: bool = False
    """Have the provider enforce tools' schemas, where it can."""

    def __post_init__(self) -> None:
        if isinstance(self.name, str):
            split_name(self.name)
        elif not isinstance(self.name, Provider):
            raise DefinitionError(
                f"a model is a name such as {EXAMPLE!r}, or an object with `name` and "
                f"`async reply(request)`, not a {type(self.name).__name__}."
            )
        for setting, (fits, wanted) in _RULES.items():
            value = getattr(self, setting)
            if not (value is None and getattr(Model, setting, "") is None) and not fits(value):
                shown = "" if setting in _SECRET else f", not {value!r}"
                raise DefinitionError(f"{self!r}: `{setting}` must be {wanted}{shown}.")
        if self.client is not None and isinstance(self.name, str) and self.name != "offline":
            self._check_client(split_name(self.name)[0])
        if self.hosted:
            self._check_hosted()
        object.__setattr__(self, "hosted", tuple(deepcopy(dict(tool)) for tool in self.hosted))
        object.__setattr__(self, "price", self.price and tuple(self.price))
        object.__setattr__(self, "extra", MappingProxyType(deepcopy(dict(self.extra))))
        object.__setattr__(self, "headers", MappingProxyType(dict(self.headers)))

    def _check_hosted(self) -> None:
        if not isinstance(self.name, str) or split_name(self.name)[0] not in _hosted.PREFIXES:
            raise DefinitionError(f"{self!r}: `hosted` needs a model on openai:, anthropic: or gemini:.")
        for problem in filter(None, map(_hosted.problem, self.hosted)):
            raise DefinitionError(f"{self!r}: `hosted` {problem}.")

    def _check_client(self, prefix: str) -> None:
        from ._sdk import CLIENTS, fits

        if self.base_url or self.api_key:
            raise DefinitionError(f"{self!r}: `client` has its own address and key. Drop `base_url` and `api_key`.")
        if not fits(prefix, self.client):
            raise DefinitionError(f"{self!r}: `client` must be {CLIENTS[prefix][1]}, not {type(self.client).__name__}.")

    def __repr__(self) -> str:
        return f"Model({self.name if isinstance(self.name, str) else self.name.name!r})"


ModelLike: TypeAlias = str | Model | Provider | Sequence[str | Model | Provider]
"""A model, or a list of models that fall back in order."""


def split_name(name: str) -> tuple[str, str]:
    """The prefix, and the vendor's name for the model."""
    if name == "offline":
        return name, ""
    prefix, colon, model = name.partition(":")
    if prefix in PREFIXES and model.strip():
        return prefix, model.strip()
    if prefix in PREFIXES:
        raise DefinitionError(f"the model {name!r} names an API but no model. Write '{prefix}:NAME'.")
    guess = ""
    if close := _closest(prefix, PREFIXES if colon else ["offline"]):
        guess = f"{close}{colon}{model}"
    elif maker := next((maker for start, maker in _MAKERS.items() if name.lower().startswith(start)), ""):
        guess = f"{maker}:{model or name}"
    hint = f" Did you mean {guess!r}?" if guess else ""
    known = ", ".join(f"{prefix}:NAME" for prefix in PREFIXES)
    raise DefinitionError(f"{name!r} is not a model's name.{hint} A model is {known} or offline.")


def _closest(word: str, known: Iterable[str]) -> str:
    return next(iter(difflib.get_close_matches(word.strip().lower(), list(known), 1, 0.7)), "")


def _is_count(value: Any, least: int) -> bool:
    return type(value) is int and value >= least


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value) and value >= 0


def _is_line(value: Any) -> bool:
    return isinstance(value, str) and value.strip().isprintable()


def _is_header(name: Any, value: Any) -> bool:
    if not (isinstance(name, str) and isinstance(value, str)):
        return False
    return bool(re.fullmatch(r"[\w.-]+", name, re.ASCII)) and value.isprintable()


def _is_json_object(value: Any) -> bool:
    try:
        msgspec.json.encode(dict(value))
    except (TypeError, ValueError):
        return False
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


_SECRET = ("api_key", "base_url", "headers", "extra", "hosted")
_RULES: dict[str, tuple[Any, str]] = {
    "base_url": (lambda value: isinstance(value, str) and parse(value), ADDRESS),
    "api_key": (lambda value: _is_line(value) and value.isascii(), "one line of ASCII text"),
    "max_tokens": (lambda value: _is_count(value, 1), "a whole number above 0"),
    "temperature": (_is_amount, "a number, 0 or more"),
    "reasoning": (lambda value: value in EFFORTS or _is_count(value, 0), f"{', '.join(EFFORTS)} or a count of tokens"),
    "tool_choice": (lambda value: _is_line(value) and value, "auto, required, none or a tool's name"),
    "timeout": (lambda value: _is_amount(value) and value, "a number of seconds above 0"),
    "retries": (lambda value: _is_count(value, 0), "a whole number, 0 or more"),
    "extra": (_is_json_object, "a dict of JSON values"),
    "headers": (
        lambda value: isinstance(value, Mapping) and all(_is_header(*item) for item in value.items()),
        "a dict of header names and one-line texts",
    ),
    "concurrency": (lambda value: _is_count(value, 1), "a whole number above 0"),
    "per_minute": (lambda value: _is_amount(value) and value, "a number above 0"),
    "price": (
        lambda value: isinstance(value, tuple | list) and len(value) == 2 and all(map(_is_amount, value)),
        "(input, output), in dollars for a million tokens",
    ),
    "hosted": (
        lambda value: isinstance(value, tuple | list) and all(tool and _is_json_object(tool) for tool in value),
        "a list of dicts, such as [{'type': 'web_search'}]",
    ),
    "strict": (lambda value: isinstance(value, bool), "True or False"),
    "quirks": (lambda value: isinstance(value, str) and value in QUIRKS, f"one of {', '.join(QUIRKS)}"),
}
