"""Questions that are put to a fold. Each gives a value, and whoever asked emits the events."""

from .budget import Budget, Meter
from .frames import Call, State


def too_deep(call: Call) -> str:
    for meter in call.meters:
        if meter.bars_depth(len(call.path) + 1):
            return f"that would nest agents deeper than the budget allows (depth={meter.limits.depth})"
    return ""


def is_open(state: State) -> bool:
    return state.turn is not None and state.turn.status in ("running", "paused")


def _gives_room(meter: Meter, budget: Budget | None) -> bool:
    """Whether `budget` raises the limit that has run out."""
    if budget is None or not meter.spent:
        return False
    limit = getattr(budget, meter.spent)
    return limit is None or bool(limit > getattr(meter.limits, meter.spent))
