"""Background tasks: checking, waiting for and cancelling one, and giving one what fits nothing else."""

import re
from collections.abc import Mapping, Sequence

from .._kernel.messages import Message
from ..models._protocol import RawCall, ToolSpec
from .words import stems

MANAGE = "manage_task"
_ACTIONS = {
    "cancel": re.compile(r"\b(?:cancel|stop|call off)\b", re.I),
    "wait": re.compile(r"\bwait\b", re.I),
    "check": re.compile(r"\b(?:check|status|progress|doing|going|done|finished)\b", re.I),
}


def _begins_a_task(spec: ToolSpec | None) -> bool:
    return spec is not None and spec.kind == "delegate" and "task" in spec.parameters.get("properties", {})


def managing(text: str, offer: Mapping[str, ToolSpec], earlier: Sequence[Message]) -> RawCall | None:
    """The message must name a task that was begun, or say "task" for the latest."""
    calls = [call for message in earlier for call in message.calls if _begins_a_task(offer.get(call.name))]
    names, said = [str(call.arguments.get("task") or call.target) for call in calls], stems(text)
    name = next((name for name in names if stems(name) & said), names[0] if names and "task" in said else None)
    action = next((action for action, form in _ACTIONS.items() if form.search(text)), None)
    return RawCall(MANAGE, {"task": name, "action": action}) if name and action else None


def last_resort(offer: Mapping[str, ToolSpec], has_tasks: bool) -> ToolSpec | None:
    """What takes a request on any subject: a lead's first task, or an agent's only tool if that looks up a question."""
    if has_tasks:
        return next(filter(_begins_a_task, offer.values()), None)
    only = next(iter(offer.values())) if len(offer) == 1 else None
    return only if only and only.idempotent and only.parameters.get("required") == ["question"] else None
