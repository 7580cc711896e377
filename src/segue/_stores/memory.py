"""A store that lasts as long as its object.

Only the holder of a lease changes a conversation, and each change is one operation on a dict or a list. Python makes
those atomic, so threads need no lock here.
"""

import asyncio
import heapq
from asyncio import Future
from collections.abc import Callable, Mapping, Sequence

from .._kernel.chain import Record, erased
from .common import Sleepers, failed, forkable, lost
from .protocol import Lease, Query, Summary


class MemoryStore:
    def __init__(self) -> None:
        self._records: dict[str, list[Record]] = {}
        self._blobs: dict[str, dict[str, bytes]] = {}
        self._summaries: dict[str, Summary] = {}
        self._holders: dict[str, _Lease] = {}
        self.forked()
        forkable.add(self)

    def forked(self) -> None:
        for lease in self._holders.values():
            lease._over = True
        self._holders.clear()
        self._readers = Sleepers()
        self._writers = Sleepers()

    async def acquire(self, id: str, on_cancel: Callable[[int], None]) -> Lease | None:
        lease = _Lease(self, id, on_cancel)
        if self._holders.setdefault(id, lease) is not lease:
            return None
        if records := self._records.get(id):
            lease.seq, lease.hash = records[-1].seq, records[-1].hash
        return lease

    async def interrupt(self, id: str, seq: int) -> None:
        if holder := self._holders.get(id):
            holder.on_cancel(seq)

    async def wait(self, id: str, after: int | None, timeout: float) -> None:
        with (self._writers if after is None else self._readers).listen(id, after) as woken:
            if id in self._holders if after is None else await self.head(id) <= after:
                await asyncio.wait([woken], timeout=timeout)

    async def read(self, id: str, after: int = 0, limit: int | None = None) -> Sequence[Record]:
        after = max(after, 0)
        return self._records.get(id, [])[after : None if limit is None else after + limit]

    async def head(self, id: str) -> int:
        return len(self._records.get(id, ()))

    async def blobs(self, id: str, digests: Sequence[str] | None = None) -> dict[str, bytes]:
        blobs = self._blobs.get(id, {})
        return blobs.copy() if digests is None else {digest: blobs[digest] for digest in digests if digest in blobs}

    async def summaries(self, query: Query) -> Sequence[Summary]:
        rows = list(self._summaries.values()) if query.id is None else [self._summaries.get(query.id)]
        found = (row for row in rows if row and _matches(row, query))
        return heapq.nlargest(query.limit, found, key=lambda row: (row.updated, row.id))

    async def close(self) -> None:
        pass


def _matches(row: Summary, query: Query) -> bool:
    return (
        query.status in (None, row.status)
        and query.owner in (None, row.owner)
        and (not query.pending or bool(row.pending))
        and (query.due is None or (row.deadline is not None and row.deadline <= query.due))
        and (query.before is None or (row.updated, row.id) < query.before)
    )


class _Lease:
    __slots__ = ("_id", "_over", "_store", "hash", "on_cancel", "seq")

    def __init__(self, store: MemoryStore, id: str, on_cancel: Callable[[int], None]) -> None:
        self._store = store
        self._id = id
        self._over = False
        self.on_cancel = on_cancel
        self.seq = 0
        self.hash = b""

    def append(
        self, records: Sequence[Record], blobs: Mapping[str, bytes], summary: Summary | None, sync: bool
    ) -> Future[None] | None:
        store, id = self._store, self._id
        journal = store._records.get(id)
        if self._over or (records and records[0].seq != (len(journal) + 1 if journal else 1)):
            self._over = True
            return failed(lost(id))
        if blobs:  # Before the records, so that a reader on another thread finds what they name.
            store._blobs.setdefault(id, {}).update(blobs)
        if journal is None:
            store._records[id] = list(records)
        else:
            journal += records
        if summary is not None:
            store._summaries[id] = summary
        if store._readers.by_id:
            store._readers.wake(id)
        return None

    def check(self) -> None:
        if self._over:
            raise lost(self._id)

    async def erase(self, marker: Record, summary: Summary) -> None:
        self.check()
        store, id = self._store, self._id
        journal = store._records.get(id, [])
        if marker.seq != len(journal) + 1:
            raise lost(id)
        store._records[id] = [*map(erased, journal), marker]
        store._blobs.pop(id, None)
        store._summaries[id] = summary
        store._readers.wake(id)

    async def delete(self) -> None:
        self.check()
        for table in (self._store._summaries, self._store._records, self._store._blobs):
            table.pop(self._id, None)
        self._store._readers.wake(self._id)

    async def release(self) -> None:
        self._over = True
        store = self._store
        if store._holders.get(self._id) is self:
            del store._holders[self._id]
            if store._writers.by_id:
                store._writers.wake(self._id)
