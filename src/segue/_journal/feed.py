"""Live events for one reader. The writer never waits for a reader: one that falls behind catches up from the store."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from .._kernel.chain import Record, Trust
from .._kernel.codec import decode
from .._kernel.errors import NotFound
from .._kernel.events import Delta, Event
from .._stores.protocol import Store
from .session import read_checked

BACKLOG = 4096
PAGE = 256
POLL_SECONDS = 5.0


class Feed:
    def __init__(self, store: Store, trust: Trust, id: str, after: int | None) -> None:
        self._store, self._trust, self._id = store, trust, id
        self.cursor = after
        """The last event that was read. None until the first records say where this reader starts."""
        self._hash: bytes | None = None
        self._known = 0
        self._items: deque[Record | Delta | int] = deque(maxlen=BACKLOG)
        self._loop = asyncio.get_running_loop()
        self._wake: asyncio.Future[None] | None = None

    def push(self, records: Sequence[Record]) -> None:
        if self.cursor is None:
            self.cursor = records[0].seq - 1
        self._known = records[-1].seq
        self._items += records
        self.wake()

    def skip(self, seq: int) -> None:
        """The events up to `seq` that have not been pushed are other callers', and not for this reader."""
        if self.cursor is None:
            self.cursor = seq
        else:
            self._items.append(seq)

    def push_delta(self, delta: Delta) -> None:
        self._items.append(delta)
        self.wake()

    def wake(self, _: Any = None) -> None:
        if asyncio._get_running_loop() is not self._loop:
            with suppress(RuntimeError):  # the reader's loop has closed
                self._loop.call_soon_threadsafe(self.wake)
        elif self._wake is not None and not self._wake.done():
            self._wake.set_result(None)

    async def _page(self, count: int) -> Sequence[Record]:
        """The next records. The last one is read again, since a deleted conversation's id can be used for another."""
        if not self.cursor:
            return await read_checked(self._store, self._trust, self._id, 0, count)
        records = await read_checked(self._store, self._trust, self._id, self.cursor - 1, count + 1)
        found = records[0].hash if records else None
        if self._hash not in (None, found):
            raise NotFound(f"conversation {self._id!r} was deleted. To follow a new one with its id, watch from 0.")
        self._hash = found
        return records[1:]

    def _take(self, record: Record) -> Event:
        self.cursor, self._hash = record.seq, record.hash
        return decode(record, self._id)

    async def _stored(self, until: int | None) -> AsyncIterator[Event]:
        while self.cursor is not None and (until is None or self.cursor < until):
            count = PAGE if until is None else min(PAGE, until - self.cursor)
            records = await self._page(count)
            for record in records:
                yield self._take(record)
            if len(records) < count:
                return

    async def follow(self, verb: "asyncio.Future[Any] | None") -> AsyncIterator[Event]:
        """What `verb` does, until it ends; or with None, whatever anybody does, for ever."""
        items, stale = self._items, verb is None
        if verb is not None:
            verb.add_done_callback(self.wake)
        while True:
            while items:
                item = items.popleft()
                if isinstance(item, Delta):
                    yield item
                    continue
                assert self.cursor is not None
                if isinstance(item, int):
                    if item > self.cursor:
                        self.cursor, self._hash = item, None
                    continue
                if item.seq > self.cursor + 1:
                    async for event in self._stored(item.seq - 1):
                        yield event
                if item.seq > self.cursor:
                    yield self._take(item)
                elif item.seq == 1:  # read from the store already, or the start of another conversation
                    await self._page(1)
            if verb is not None and verb.done():
                async for event in self._stored(self._known):
                    yield event
                return
            if stale:
                stale = False
                async for event in self._stored(None):
                    yield event
            else:
                stale = await self._sleep(watching=verb is None)

    async def _sleep(self, watching: bool) -> bool:
        """Wait for a push, or for another writer. True if the store may hold something new."""
        self._wake = wake = self._loop.create_future()
        if not watching:
            await wake
            return False
        other = asyncio.ensure_future(self._store.wait(self._id, self.cursor, POLL_SECONDS))
        other.add_done_callback(self.wake)
        try:
            await wake
        finally:
            other.remove_done_callback(self.wake)
            other.cancel()
            await asyncio.wait([other])
        if other.cancelled():
            return False
        other.result()
        return True
