"""What a runtime was configured with."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from msgspec import Struct

from .._kernel.budget import Budget
from .._kernel.errors import DefinitionError
from .._kernel.frames import State
from .._kernel.writes import Data, copied
from .._team.choosing import ModelChoice
from .._team.signatures import awaited, takes_one
from .._team.team import Team
from ..models._protocol import Provider

OnBusy = Literal["queue", "reject", "steer"]


@dataclass(frozen=True, slots=True)
class Clash:
    """Two calls wrote one key of the state. A key that is absent reads as None."""

    key: str
    base: Any
    """What the later call saw."""
    earlier: Any
    later: Any


@dataclass(frozen=True)
class Compaction:
    """When and how history is summarised. Without `tokens`, that happens only when a provider finds it too long."""

    tokens: int | None = None
    """Summarise once a request is about this large."""
    _: KW_ONLY
    keep: int = 6
    """The latest messages, which stay as they are if they fit."""
    model: ModelChoice | None = None
    """Who writes summaries. The default is the model of the agent that will read them."""
    result_chars: int | None = None
    """A longer result reaches the model as its start and a handle, with a tool to read or search the rest."""

    def __post_init__(self) -> None:
        for name, size in (("tokens", self.tokens), ("result_chars", self.result_chars)):
            if not (size is None or (type(size) is int and size > 0)):
                raise DefinitionError(f"Compaction({name}={size!r}) must be a whole number above 0.")
        if type(self.keep) is not int or self.keep < 0:
            raise DefinitionError(f"Compaction(keep={self.keep!r}) must be a whole number, 0 or more.")


@dataclass(frozen=True, slots=True)
class Origin:
    """What a `deps` factory is given."""

    id: str
    metadata: Data
    owner: str


def check_factory(deps: Callable[..., Any]) -> None:
    try:
        inspect.signature(deps).bind(*[None] * (1 if takes_one(deps) else 2))
    except ValueError:
        pass  # a built-in that does not say what it takes
    except TypeError as error:
        raise DefinitionError(
            f"deps= is a function that cannot be called as a factory ({error}). Write deps=lambda origin: ..., "
            "or deps=lambda id, metadata: ..."
        ) from None


def final_names(renamed: dict[str, str], team: Team) -> dict[str, str]:
    """Follow chains of renames to their ends."""
    final = {}
    for old, new in renamed.items():
        if old in team.declared:
            raise DefinitionError(f"renamed= has {old!r} as an old name, but it is on the team. Write {{old: new}}.")
        for _ in renamed:
            new = renamed.get(new, new)
        final[old] = new
    return final


class Address(Struct):
    """Which conversation a verb is for, and what its handle was given."""

    id: str
    deps: Any = None
    metadata: Data = {}
    owner: str = ""


@dataclass(frozen=True, slots=True)
class Setup:
    team: Team
    budget: Budget
    reducers: Mapping[str, Callable[..., Any]]
    renamed: dict[str, str]
    compaction: Compaction
    summarizer: Provider | None
    on_busy: OnBusy
    deps: Any
    deps_is_factory: bool
    leaves: Any
    """The chain of middleware, or None."""

    async def deps_for(self, address: Address, state: State) -> Any:
        if address.deps is not None or not self.deps_is_factory:
            return self.deps if address.deps is None else address.deps
        origin = Origin(address.id, copied(state.metadata), state.owner)
        return await awaited(self.deps(origin) if takes_one(self.deps) else self.deps(origin.id, origin.metadata))


def checked_on_busy(value: Any, error: type[Exception]) -> OnBusy:
    if value not in get_args(OnBusy):
        raise error(f"on_busy={value!r} must be 'queue', 'steer' or 'reject'.")
    checked: OnBusy = next(way for way in get_args(OnBusy) if way == value)  # not a subclass of str
    return checked
