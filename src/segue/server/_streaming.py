"""Server-sent events. A stream holds no queue of its own: a slow reader falls behind, and reads from the store."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, suppress
from itertools import groupby
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from sse_starlette import EventSourceResponse
from sse_starlette.sse import SendTimeoutError
from starlette.types import Receive, Scope, Send

from .._journal.feed import PAGE, Batch, event_of
from .._kernel import events as ev
from .._kernel.chain import Record
from .._kernel.errors import NotFound
from .._kernel.transcript import Line
from .._runtime.runtime import core_of
from .._runtime.turn import Turn
from . import _showing as show
from ._access import Desk
from ._errors import explained
from ._running import Live

STALL_SECONDS = 60
WATCH_SECONDS = 600
"""A watch then ends, so that its caller is authenticated again."""
_RECHECK_SECONDS = 0.05
_LINGER_SECONDS, _MOST_LINGER_SECONDS = 0.002, 0.25
"""How long a watcher waits between two writes, for each other watcher of its conversation, and at most."""
_SHARED_BYTES, _SMALL_BYTES = 8 * 2**20, 2**14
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


class _Audience:
    """The watchers of one conversation who are shown the same thing. An event is encoded once for them all."""

    def __init__(self, desk: Desk, id: str) -> None:
        self._desk, self._id = desk, id
        self._frames: dict[Record | int, tuple[object, bytes]] = {}
        self._bytes = self.size = 0

    def frame(self, item: Record | ev.Delta) -> bytes:
        key = id(item) if isinstance(item, ev.Delta) else item  # The entry holds the item, so its id stays its own.
        if (known := self._frames.get(key)) is None:
            if self._bytes > _SHARED_BYTES:
                self._frames, self._bytes = {}, 0
            event = event_of(item, self._id)
            known = self._frames[key] = (item, _frame(show.event(self._desk, event), seq=event.seq))
            self._bytes += len(known[1])
        return known[1]


_audiences: WeakValueDictionary[tuple[object, ...], _Audience] = WeakValueDictionary()


async def watching(desk: Desk, id: str, after: int) -> Frames:
    yield b"retry: 1000\n\n"
    journals, end = core_of(desk.runtime).journals, monotonic() + WATCH_SECONDS
    audience = _audiences.setdefault((journals, id, desk.reviews, desk.is_staff), _Audience(desk, id))
    lines, checked = Transcriber(desk, id), -_RECHECK_SECONDS
    audience.size += 1
    try:
        async with aclosing(journals.watch(id, after, deltas=True)) as batches:
            while (left := end - monotonic()) > 0:
                async with asyncio.timeout(left):
                    batch = await anext(batches)
                # The conversation may have been deleted meanwhile, and its id given to somebody else's.
                if not desk.is_staff and monotonic() - checked >= _RECHECK_SECONDS:
                    await desk.find(id)
                    checked = monotonic()
                frames = await _confined(desk, id, lines, batch) if desk.caller.confined else map(audience.frame, batch)
                for chunk in _joined(frames):
                    yield chunk
                if len(batch) < PAGE:  # A write costs more than its events, so a crowd gets them in fewer writes.
                    await asyncio.sleep(min((audience.size - 1) * _LINGER_SECONDS, _MOST_LINGER_SECONDS))
    except (NotFound, TimeoutError):
        return
    except Exception as error:
        yield _frame(explained(error)[1], "fault")
    finally:
        audience.size -= 1


def _joined(frames: Iterable[bytes]) -> Iterator[bytes]:
    """Small frames go out together. A large one goes as it is, since a stalled watcher holds any copy of it."""
    for is_small, run in groupby(frames, key=lambda frame: len(frame) < _SMALL_BYTES):
        alike = list(run)
        yield from filter(None, [b"".join(alike)] if is_small else alike)


async def _confined(desk: Desk, id: str, lines: Transcriber, batch: Batch) -> list[bytes]:
    events = [event_of(item, id) for item in batch]
    frames = [await _shown(desk, lines, event) for event in events]
    if any(isinstance(event, _TURNING) for event in events):
        frames.append(_frame(show.turn(desk, desk.caller.name, await desk.chat(id).status()), "turn"))
    return frames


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
