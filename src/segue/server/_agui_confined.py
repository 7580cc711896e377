"""AG-UI for a caller who is confined to the transcript and their own pauses."""

import dataclasses
from collections.abc import Iterator

from ag_ui import core as ui
from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.messages import ToolCall
from .._kernel.pauses import Pause
from .._runtime.turn import Turn
from . import _showing as show
from ._agui_events import Translator
from ._front_end import KEY
from ._visits import FAILED

_SPEECH = (ev.Began, ev.Asked, ev.Delta, ev.Said, ev.Imported, ev.Ended, ev.Failed)


class ConfinedTranslator(Translator):
    """It passes on the floor's words. The only calls are the external ones that wait for this caller."""

    def event(self, event: ev.Event) -> Iterator[ui.BaseEvent]:
        match event:
            case ev.Paused(pause=Pause(kind="external", hold=False) as pause) if event.call not in self.shown:
                yield from self._call(ToolCall(event.call, pause.tool, pause.arguments), None)
            case ev.Decided() if event.call in self.shown:  # Anybody else's result is a tool's like any other.
                content = event.content if event.by == self.desk.caller.name else ""
                yield from self._settled(ev.Settled(event.call, "", content, seq=event.seq))
            case ev.Replied(frame=""):
                yield from super().event(replace(event, calls=()))
            case ev.Event(frame="") if isinstance(event, _SPEECH):
                yield from super().event(event)

    def end(self, turn: Turn, journal: list[ev.AnyEvent]) -> Iterator[ui.BaseEvent]:
        own = {KEY: turn.state.get(KEY, [])}  # The client's tools, which it set itself.
        return super().end(dataclasses.replace(show.confined(self.desk, turn), state=own, reason=FAILED), journal)

    def _interrupt(self, pause: Pause, call: str, id: str) -> ui.Interrupt:
        return super()._interrupt(pause, call if pause.kind == "external" else "", id)
