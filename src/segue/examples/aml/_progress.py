"""A line for each thing that a worker does, so that a slow model can be told from a stuck one."""

from collections.abc import Callable
from time import monotonic

from segue import events

from ._record import RUNGS


def progress(say: Callable[[str], None]) -> Callable[[events.Event], None]:
    """An observer, which tells the workers' events and not the lead's."""
    began = monotonic()

    def tell(event: events.Event) -> None:
        if event.path[1:] and (what := _what(event)):
            say(f"{monotonic() - began:5.0f} s  {event.path[1]} {' '.join(what.split())[:140]}")

    return tell


def _what(event: events.Event) -> str:
    match event:
        case events.Asked():
            return "asks its model"
        case events.Replied() if event.correction:
            return f"is corrected: {event.correction}"
        case events.Replied() if event.calls:
            return f"calls {', '.join(dict.fromkeys(call.name for call in event.calls))}"
        case events.Replied():
            return "answers"
        case events.Failed():
            return "failed: " + event.error.partition("\n")[0]
        case events.Climbed():
            return f"goes down its ladder: {RUNGS.get(event.rung, event.rung)}"
    return ""
