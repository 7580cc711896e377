"""What a client of AG-UI, A2A or MCP sends to settle a pause, as a verb."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from .._kernel.errors import InvalidInput
from .._kernel.pauses import Pause
from .._runtime.turn import Turn
from ._access import Desk

Step = Callable[[], Coroutine[Any, Any, Turn]]


async def decision(desk: Desk, id: str, pause: Pause, payload: Any) -> Step:
    """Its form and the caller's right are checked, and nothing is done until it is called."""
    return await _checked(desk, id, pause, *_read(pause, payload))


async def refusal(desk: Desk, id: str, pause: Pause, reason: str | None) -> Step:
    return await _checked(desk, id, pause, "reject", {"reason": reason})


async def _checked(desk: Desk, id: str, pause: Pause, verb: str, arguments: dict[str, Any]) -> Step:
    await desk.pause(id, pause.id, verb)
    if arguments.get("arguments") is not None:
        desk.require_unconfined("Editing a call")  # A refusal would quote the app's guards.
    return partial(getattr(desk.chat(id), verb), pause.id, by=desk.caller.name, **arguments)


def _read(pause: Pause, payload: Any) -> tuple[str, dict[str, Any]]:
    given = payload if isinstance(payload, dict) else {"approved": payload}
    if pause.kind == "in_doubt":
        return "resolve", {"outcome": given.get("outcome"), "result": given.get("result")}
    if pause.kind != "approval":
        return "answer", {"value": payload}
    if given.get("approved") is False:
        return "reject", {"reason": given.get("reason")}
    if given.get("approved") is not True or set(given) - {"approved", "editedArgs", "reason"}:
        raise InvalidInput('an approval takes {"approved": true or false}, and perhaps "editedArgs" or "reason".')
    return "approve", {"arguments": given.get("editedArgs")}
