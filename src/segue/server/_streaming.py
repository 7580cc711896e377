"""Server-sent events. A stream holds no queue of its own: a slow reader falls behind, and reads from the store."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from time import monotonic
from typing import Any

from sse_starlette import EventSourceResponse
from sse_starlette.sse import SendTimeoutError
from starlette.types import Receive, Scope, Send

from .._kernel import events as ev
from .._kernel.errors import NotFound
from .._kernel.transcript import Line
from .._runtime.turn import Turn
from . import _showing as show
from ._access import Desk
from ._errors import explained
from ._running import Live

STALL_SECONDS = 60
WATCH_SECONDS = 600
"""A watch then ends, so that its caller is authenticated again."""
_RECHECK_SECONDS = 0.05
_FAIR_SHARE = 4
"""Frames in a row. The server hears of a lost client only between two runs, and asyncio warns of a sixth write."""
_SPOKEN = (ev.Received, ev.Decided, ev.Said, ev.Imported, ev.Paused, ev.Replied, ev.Ended)
_TURNING = (ev.Began, ev.Ended, ev.Paused, ev.Decided, ev.Taken, ev.Released)
Frames = AsyncGenerator[bytes, None]
DESCRIBED: dict[int | str, dict[str, Any]] = {
    200: {"description": "Server-sent events.", "content": {"text/event-stream": {}}}
}


class EventStream(EventSourceResponse):
    def __init__(self, frames: Frames) -> None:
        super().__init__(_fairly(frames), sep="\n", send_timeout=STALL_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(SendTimeoutError):
            await super().__call__(scope, receive, send)


async def _fairly(frames: Frames) -> Frames:
    """Reading a store and writing a socket need not wait, so a long replay would otherwise hold up everybody else."""
    count = 0
    async with aclosing(frames):
        async for frame in frames:
            yield frame
            if (count := count + 1) % _FAIR_SHARE == 0:
                await asyncio.sleep(0)


def _frame(data: Any, name: str = "", seq: int = 0) -> bytes:
    head = f"event: {name}\n" * bool(name) + f"id: {seq}\n" * bool(seq)
    return head.encode() + b"data: " + show.encoded(data) + b"\n\n"


class Transcriber:
    """Tells which events are lines of the transcript. Only the fold knows, so it is asked, for many events at once."""

    def __init__(self, desk: Desk, id: str) -> None:
        self._chat, self._known = desk.chat(id), 0
        self._lines: dict[int, Line] = {}

    async def line(self, event: ev.Event) -> Line | None:
        if isinstance(event, _SPOKEN) and event.seq > self._known:
            self._lines = {line.seq: line for line in await self._chat.transcript(after=event.seq - 1)}
            self._known = max([event.seq, *self._lines])
        return self._lines.pop(event.seq, None)


async def _shown(desk: Desk, lines: Transcriber, event: ev.Event) -> bytes:
    """A confined caller gets lines in place of events, and the text of the floor's agent as it comes."""
    if not desk.caller.confined:
        return _frame(show.event(desk, event), seq=event.seq)
    if isinstance(event, ev.Delta) and not event.frame:
        return _frame(show.event(desk, event))
    return b"" if (line := await lines.line(event)) is None else _frame(line, "line", line.seq)


async def watching(desk: Desk, id: str, after: int) -> Frames:
    yield b"retry: 1000\n\n"
    checked, end = -_RECHECK_SECONDS, monotonic() + WATCH_SECONDS
    lines, told = Transcriber(desk, id), 0
    try:
        async with aclosing(desk.chat(id).watch(after=after, deltas=True)) as events:
            while (left := end - monotonic()) > 0:
                async with asyncio.timeout(left):
                    event = await anext(events)
                # The conversation may have been deleted meanwhile, and its id given to somebody else's.
                if not desk.is_staff and monotonic() - checked >= _RECHECK_SECONDS:
                    await desk.find(id)
                    checked = monotonic()
                if frame := await _shown(desk, lines, event):
                    yield frame
                if desk.caller.confined and isinstance(event, _TURNING) and event.seq > told:
                    now = await desk.chat(id).status()
                    told = now.seq
                    yield _frame(show.turn(desk, desk.caller.name, now), "turn")
    except (NotFound, TimeoutError):
        return
    except Exception as error:
        yield _frame(explained(error)[1], "fault")


async def following(desk: Desk, id: str, owner: str, first: Any, rest: Live) -> Frames:
    item, lines = first, Transcriber(desk, id)
    try:
        async with aclosing(rest):
            while not isinstance(item, Turn):
                if frame := await _shown(desk, lines, item):
                    yield frame
                item = await anext(rest)
        yield _frame(show.turn(desk, owner, item), "turn")
    except Exception as error:
        yield _frame(explained(error)[1], "fault")
