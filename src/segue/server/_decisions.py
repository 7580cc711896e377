"""What a client of AG-UI, A2A or MCP sends to settle a pause, as a verb."""

from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from typing import Any

from .._kernel import events as ev
from .._kernel.errors import InvalidInput
from .._kernel.pauses import Pause
from .._runtime.turn import Turn
from ._access import Desk

Step = Callable[[], Coroutine[Any, Any, Turn]]


class Versions:
    """The arguments that each approval has had.

    A standard client hands back a pause's id and nothing else that it was shown. So each edit by another approver adds
    a number to the id, and the id that comes back says which arguments were read.
    """

    def __init__(self, journal: Iterable[ev.Event] = ()) -> None:
        self._had: dict[str, list[dict[str, Any]]] = {}
        for event in journal:
            self.take(event)

    def take(self, event: ev.Event) -> None:
        if isinstance(event, ev.Paused):
            self._had[number_of(event.pause.id)] = [event.pause.arguments]
        elif isinstance(event, ev.Endorsed) and event.arguments is not None:
            self._had[number_of(event.pause)].append(event.arguments)

    def id(self, pause: Pause) -> str:
        """What a client is given as its id."""
        edits = len(self._had.get(number_of(pause.id), ())) - 1
        return f"{pause.id}.{edits}" if edits > 0 else pause.id

    def seen(self, pause: Pause, given: str) -> dict[str, Any]:
        first, *edits = self._had.get(number_of(pause.id), [pause.arguments])
        return {f"{pause.id}.{count}": each for count, each in enumerate(edits, 1)}.get(given, first)


def number_of(id: str) -> str:
    """A pause's id ends with the number of its event, in a fork too."""
    return id.rpartition("-")[2]


def pause_id(given: str) -> str:
    """The pause that a client means by an id from `Versions`."""
    return given.partition(".")[0]


async def decision(desk: Desk, id: str, pause: Pause, payload: Any, seen: dict[str, Any] | None = None) -> Step:
    """Its form and the caller's right are checked, and nothing is done until it is called."""
    return await _checked(desk, id, pause, *_read(pause, payload, seen))


async def refusal(desk: Desk, id: str, pause: Pause, reason: str | None) -> Step:
    return await _checked(desk, id, pause, "reject", {"reason": reason})


async def _checked(desk: Desk, id: str, pause: Pause, verb: str, arguments: dict[str, Any]) -> Step:
    await desk.pause(id, pause.id, verb)
    if arguments.get("arguments") is not None:
        desk.require_unconfined("Editing a call")  # A refusal would quote the app's guards.
    return partial(getattr(desk.chat(id), verb), pause.id, by=desk.caller.name, **arguments)


def _read(pause: Pause, payload: Any, seen: dict[str, Any] | None) -> tuple[str, dict[str, Any]]:
    given = payload if isinstance(payload, dict) else {"approved": payload}
    if pause.kind == "in_doubt":
        return "resolve", {"outcome": given.get("outcome"), "result": given.get("result")}
    if pause.kind != "approval":
        return "answer", {"value": payload}
    if given.get("approved") is False:
        return "reject", {"reason": given.get("reason")}
    if given.get("approved") is not True or set(given) - {"approved", "editedArgs", "reason", "seen"}:
        raise InvalidInput(
            'an approval takes {"approved": true or false}, and perhaps "editedArgs", "seen" or "reason".'
        )
    if (edit := given.get("editedArgs")) == pause.arguments:  # Whoever spells them out has read them.
        seen = edit
    elif given.get("seen") is not None:
        seen = given["seen"]
    return "approve", {"arguments": edit, "seen": seen}
