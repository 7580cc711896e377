"""Live events for one reader. The writer never waits for a reader: one that falls behind catches up from the store."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from .._kernel.chain import Record, Trust
from .._kernel.codec import decode
from .._kernel.errors import NotFound
from .._kernel.events import AnyEvent, Delta
from .._stores.protocol import Store
from .session import read_checked

BACKLOG = 4096
PAGE, PAGE_BYTES = 256, 2**18
"""What one reader may hold of the store, or of what was pushed, at a time. A page always has one record."""
POLL_SECONDS = 5.0
Batch = Sequence[Record | Delta]


class Feed:
    def __init__(self, store: Store, trust: Trust, id: str, after: int | None) -> None:
        self._store, self._trust, self._id = store, trust, id
        self.cursor = after
        """The last event that was read. None until the first records say where this reader starts."""
        self._hash: bytes | None = None
        self._known = self._bytes = 0
        self._before_text: int | None = None
        """The last event that came before the deltas that wait here."""
        self._items: deque[Record | Delta | int] = deque(maxlen=BACKLOG)
        self._loop = asyncio.get_running_loop()
        self._wake: asyncio.Future[None] | None = None

    def push(self, records: Sequence[Record]) -> None:
        if self.cursor is None:
            self.cursor = records[0].seq - 1
        self._known = records[-1].seq
        self._bytes += sum(len(record.body or b"") for record in records)
        if self._bytes > PAGE_BYTES:  # The last record stays, so that the reader sees the gap and fills it.
            skips = [item for item in self._items.copy() if isinstance(item, int)]
            self._items.clear()
            self._items += skips
            self._bytes, records = 0, records[-1:]
        self._items += records
        self.wake()

    def skip(self, seq: int) -> None:
        """The events up to `seq` that have not been pushed are other callers', and not for this reader."""
        if self.cursor is None:
            self.cursor = seq
        else:
            self._items.append(seq)

    def push_delta(self, delta: Delta, after: int | None = None) -> None:
        if self._before_text is None:
            self._before_text = after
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
        assert self.cursor is not None
        if self.cursor:
            found = next((record.hash for record in await self._store.read(self._id, self.cursor - 1, 1)), None)
            if self._hash not in (None, found):
                raise NotFound(f"conversation {self._id!r} was deleted. To follow a new one with its id, watch from 0.")
            self._hash = found
        return await read_checked(self._store, self._trust, self._id, self.cursor, count, PAGE_BYTES) if count else ()

    async def _stored(self, until: int | None) -> AsyncIterator[Batch]:
        while self.cursor is not None and (until is None or self.cursor < until):
            records = await self._page(PAGE if until is None else min(PAGE, until - self.cursor))
            if until is None and self._items and (last := self._before_text) is not None:
                records = [each for each in records if each.seq <= last]  # A reply must not overtake its own text.
            if not records:
                return
            self.cursor, self._hash = records[-1].seq, records[-1].hash
            yield records

    async def _pushed(self) -> AsyncIterator[Batch]:
        items, self._bytes = self._items, 0
        batch: list[Record | Delta] = []
        while items:
            item = items.popleft()
            if isinstance(item, Delta):
                batch.append(item)
                continue
            assert self.cursor is not None
            if isinstance(item, int):
                if item > self.cursor:
                    self.cursor, self._hash = item, None
            else:
                if item.seq > self.cursor + 1:
                    yield batch
                    batch = []
                    async for page in self._stored(item.seq - 1):
                        yield page
                if item.seq > self.cursor:
                    self.cursor, self._hash = item.seq, item.hash
                    batch.append(item)
                elif item.seq == 1:  # read from the store already, or the start of another conversation
                    await self._page(0)
        self._before_text = None
        yield batch

    async def batches(self, verb: "asyncio.Future[Any] | None") -> AsyncIterator[Batch]:
        """What `verb` does, until it ends; or with None, whatever anybody does, for ever."""
        stale = verb is None
        if verb is not None:
            verb.add_done_callback(self.wake)
        while True:
            while self._items:
                async for batch in self._pushed():
                    if batch:
                        yield batch
            done = verb is not None and verb.done()
            if done or stale:
                stale = False
                async for batch in self._stored(self._known if done else None):
                    yield batch
                if done:
                    return
            else:
                stale = await self._sleep(watching=verb is None)

    async def follow(self, verb: "asyncio.Future[Any] | None") -> AsyncIterator[AnyEvent]:
        async for batch in self.batches(verb):
            for item in batch:
                yield event_of(item, self._id)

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
        return not self._items  # What was pushed comes first, and the next wait finds anything that it lacks.


def event_of(item: Record | Delta, id: str) -> AnyEvent:
    return item if isinstance(item, Delta) else decode(item, id)
