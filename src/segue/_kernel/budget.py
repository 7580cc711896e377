"""Budgets, and the meters that count against them."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, cast

from msgspec import Meta, Struct, ValidationError, convert, defstruct
from msgspec.structs import asdict, astuple, replace

from .errors import DefinitionError


class Budget(Struct, frozen=True, omit_defaults=True, gc=False):
    """Limits on one turn's whole tree or, on an edge, on that branch. A limit left out is the runtime's default."""

    model_calls: int | None = None
    """Model calls, summaries included. A call and its HTTP retries count as one."""
    tool_calls: int | None = None
    """Starts of a tool. Edges do not count."""
    tokens: int | None = None
    """Input and output tokens, as providers report them."""
    usd: float | None = None
    """Dollars, at each model's price."""
    seconds: float | None = None
    """Time spent running, and not time spent paused."""
    transfers: int | None = None
    """Handoffs and detours."""
    depth: int | None = None
    """Detours and delegates that are open inside one another."""
    concurrency: int | None = None
    """Model calls and tools that run at once. Others wait."""
    tasks: int | None = None
    """How many tasks may be running or paused in the conversation. The default is 32."""

    def __post_init__(self) -> None:
        try:  # in C, because each event that holds a budget is read back as it is written
            convert(astuple(self), _Allowed)
        except ValidationError as error:
            name = self.__struct_fields__[int(str(error).rpartition("$[")[2].rstrip("]`"))]
            number = "a finite number" if name in ("usd", "seconds") else "a whole number"
            raise DefinitionError(
                f"Budget({name}={getattr(self, name)!r}) must be {number} of at least {int(name == 'concurrency')}, "
                "or None."
            ) from None


_Count = Annotated[int, Meta(ge=0)] | None
_Amount = Annotated[float, Meta(ge=0, le=sys.float_info.max)] | None


class _Allowed(Struct, array_like=True, gc=False):
    model_calls: _Count
    tool_calls: _Count
    tokens: _Count
    usd: _Amount
    seconds: _Amount
    transfers: _Count
    depth: _Count
    concurrency: Annotated[int, Meta(ge=1)] | None
    tasks: _Count


DEFAULT_TASKS = 32
DEFAULT_BUDGET = Budget(model_calls=500, tool_calls=2000, transfers=50, depth=12, concurrency=256)


def overlay(base: Budget, budget: Budget | None) -> Budget:
    if budget is None:
        return base
    if not isinstance(budget, Budget):
        raise DefinitionError(f"budget= takes a Budget, such as Budget(model_calls=20), not {budget!r}.")
    return replace(base, **{name: value for name, value in asdict(budget).items() if value is not None})


@dataclass(slots=True)
class Usage:
    """What a turn used, over its whole tree and across its pauses."""

    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    usd: float = 0.0
    by_agent: dict[str, "Usage"] = field(default_factory=dict)


Tally: Any = defstruct("Tally", [(each.name, each.type, each.default) for each in fields(Usage)[:-1]], gc=False)
"""One agent's counts as a fold keeps them. Unlike a `Usage` it is made in C, and the collector does not walk it."""


def usage_of(tallies: dict[str, Any]) -> Usage:
    sums: Iterator[Any] = map(sum, zip(*map(astuple, tallies.values()), strict=True))
    total = Usage(*sums)
    for agent, tally in tallies.items():
        total.by_agent[agent] = Usage(*astuple(tally))
    return total


class Meter(Struct, eq=False, gc=False):
    """What has been used of one budget. `edge` is the call whose share it is, or empty for the turn's own."""

    edge: str
    limits: Budget
    since: float
    depth: int
    resting: float | None = None
    """When its branch last had a call pause or settle. By the next decision, that is when it came to rest."""
    model_calls: int = 0
    tool_calls: int = 0
    tokens: int = 0
    transfers: int = 0
    usd: float = 0.0
    spent: str = ""
    refused: int = 0
    """How many steps of flows have failed since it was spent."""
    free: int = 0
    """How many replies middleware gave with no call."""
    usage: dict[str, Any] = {}
    """A `Tally` for each agent. Only a turn's own meter keeps it."""

    @property
    def timed(self) -> bool:
        return self.limits.seconds is not None

    def reset(self, clock: float) -> None:
        self.since, self.resting = clock, None
        self.model_calls = self.tool_calls = self.tokens = self.transfers = self.refused = 0
        self.usd, self.spent = 0.0, ""

    def bars_model_call(self, reserve: int) -> str:
        """The limit that forbids one more model call, if `reserve` calls are to be left over."""
        limits = self.limits
        if self.spent:
            return self.spent
        if limits.model_calls is not None and self.model_calls + reserve >= limits.model_calls:
            return "model_calls"
        if limits.tokens is not None and self.tokens >= limits.tokens:
            return "tokens"
        if limits.usd is not None and self.usd >= limits.usd:
            return "usd"
        return ""

    def bars_tool_call(self) -> str:
        limit = self.limits.tool_calls
        return "tool_calls" if limit is not None and self.tool_calls >= limit else ""

    def bars_transfer(self) -> bool:
        return self.limits.transfers is not None and self.transfers >= self.limits.transfers

    def bars_depth(self, depth: int) -> bool:
        return self.limits.depth is not None and depth - self.depth > self.limits.depth

    def describe(self) -> str:
        whose = "this branch's" if self.edge else "the turn's"
        return f"{whose} budget ran out ({self.spent}={getattr(self.limits, self.spent)})"


class Loan:
    """A meter as a background task sees it. The counts are the lender's own, but its time limit does not apply."""

    __slots__ = ("lender",)
    lender: Meter
    resting = None
    timed = False

    def __init__(self, meter: Meter) -> None:
        object.__setattr__(self, "lender", lender_of(meter))

    @property
    def limits(self) -> Budget:
        limits = self.lender.limits
        return limits if limits.seconds is None else replace(limits, seconds=None)

    @property
    def spent(self) -> str:
        return "" if self.lender.spent == "seconds" else self.lender.spent

    bars_model_call = Meter.bars_model_call

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "lender"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "resting":
            setattr(self.lender, name, value)

    def __hash__(self) -> int:
        return hash(self.lender)

    def __eq__(self, other: object) -> bool:
        return self.lender is getattr(other, "lender", other)


def loan(meter: Meter) -> Meter:
    return cast(Meter, Loan(meter))


def lender_of(meter: Meter) -> Meter:
    found: Meter = getattr(meter, "lender", meter)
    return found
