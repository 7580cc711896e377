"""Budgets, and the meters that count against them."""

import sys
from typing import Annotated

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import asdict, replace

from .errors import DefinitionError


class Budget(Struct, frozen=True, omit_defaults=True):
    """Limits on one turn's whole tree or, on an edge, on that branch. A limit left out is the runtime's default."""

    model_calls: int | None = None
    tool_calls: int | None = None
    tokens: int | None = None
    usd: float | None = None
    seconds: float | None = None
    transfers: int | None = None
    depth: int | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        try:  # in C, because each event that holds a budget is read back as it is written
            convert(self, _Allowed, from_attributes=True)
        except ValidationError as error:
            name = str(error).rpartition("$.")[2].rstrip("`")
            number = "a finite number" if name in ("usd", "seconds") else "a whole number"
            raise DefinitionError(
                f"Budget({name}={getattr(self, name)!r}) must be {number} of at least {int(name == 'concurrency')}, "
                "or None."
            ) from None


_Count = Annotated[int, Meta(ge=0)] | None
_Amount = Annotated[float, Meta(ge=0, le=sys.float_info.max)] | None


class _Allowed(Struct):
    model_calls: _Count
    tool_calls: _Count
    tokens: _Count
    usd: _Amount
    seconds: _Amount
    transfers: _Count
    depth: _Count
    concurrency: Annotated[int, Meta(ge=1)] | None


DEFAULT_BUDGET = Budget(model_calls=500, tool_calls=2000, transfers=50, depth=12, concurrency=256)


def overlay(base: Budget, budget: Budget | None) -> Budget:
    if budget is None:
        return base
    if not isinstance(budget, Budget):
        raise DefinitionError(f"budget= takes a Budget, such as Budget(model_calls=20), not {budget!r}.")
    return replace(base, **{name: value for name, value in asdict(budget).items() if value is not None})


class Meter:
    """What has been used of one budget. `edge` is the call whose share it is, or empty for the turn's own."""

    __slots__ = ("depth", "edge", "limits", "model_calls", "refused", "resting", "running", "since", "spent",
                 "tokens", "tool_calls", "transfers", "usd")  # fmt: skip

    def __init__(self, edge: str, limits: Budget, clock: float, depth: int) -> None:
        self.edge = edge
        self.depth = depth
        self.running = 0
        self.reset(limits, clock)

    def reset(self, limits: Budget, clock: float) -> None:
        self.limits = limits
        self.since = clock
        self.resting: float | None = None
        """When its branch last had a call pause or settle. By the next decision, that is when it came to rest."""
        self.model_calls = self.tool_calls = self.tokens = self.transfers = 0
        self.usd = 0.0
        self.spent = ""
        self.refused = 0
        """How many steps of flows have failed since it was spent."""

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

    def bars_transfer(self) -> str:
        limit = self.limits.transfers
        return "transfers" if limit is not None and self.transfers >= limit else ""

    def bars_depth(self, depth: int) -> bool:
        return self.limits.depth is not None and depth - self.depth > self.limits.depth

    def describe(self) -> str:
        whose = "this branch's" if self.edge else "the turn's"
        return f"{whose} budget ran out ({self.spent}={getattr(self.limits, self.spent)})"
