"""A store that lasts as long as its object.

Only the holder of a lease changes a conversation, and each change is one operation on a dict or a list. Python makes
those atomic, so threads need a lock only for what they share: the letters, and the order of what is due.
"""

import asyncio
import heapq
import threading
from asyncio import Future, get_running_loop
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice

from .._kernel.chain import Record, erased
from .common import Sleepers, call_on, failed, fitting, forkable, includes, lost
from .protocol import Lease, Query, Summary


class MemoryStore:
    def __init__(self) -> None:
        self._records: dict[str, list[Record]] = {}
        self._blobs: dict[str, dict[str, bytes]] = {}
        self._summaries: dict[str, Summary] = {}
        self._holders: dict[str, _Lease] = {}
        self._letters: dict[str, dict[int, bytes]] = {}
        self._numbers = count(1)
        # Recovery asks for these again and again, and should not pay for the conversations that are at rest.
        self._moving: dict[str, None] = {}
        self._due: dict[str, float] = {}
        self._by_due: list[tuple[float, str]] = []
        self.forked()
        forkable.add(self)

    def forked(self) -> None:
        for lease in self._holders.values():
            lease._over = True
        self._holders.clear()
        self._lock = threading.Lock()
        self._readers = Sleepers()
        self._writers = Sleepers()

    async def acquire(
        self, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], object] | None = None
    ) -> Lease | None:
        lease = _Lease(self, id, on_cancel, on_mail)
        if self._holders.setdefault(id, lease) is not lease:
            return None
        lease.journal = records = self._records.setdefault(id, [])
        if records:
            lease.seq, lease.hash = records[-1].seq, records[-1].hash
        if id in self._letters:
            lease.mail = True
        return lease

    async def deposit(self, id: str, letter: bytes) -> int:
        with self._lock:
            number = next(self._numbers)
            self._letters.setdefault(id, {})[number] = letter
        if (holder := self._holders.get(id)) and holder.on_mail is not None:
            call_on(holder.loop, holder.on_mail)
        return number

    async def letters(self, id: str) -> list[tuple[int, bytes]]:
        with self._lock:
            return list(self._letters.get(id, {}).items())

    async def withdraw(self, id: str, number: int) -> bool:
        return bool(self._discard(id, [number]))

    async def with_letters(self) -> list[str]:
        with self._lock:
            return sorted(self._letters, key=lambda id: next(iter(self._letters[id])))

    def _discard(self, id: str, numbers: Sequence[int] | None = None) -> int:
        """Delete those letters, or all of the conversation's, and say how many there were."""
        with self._lock:
            letters = self._letters.get(id, {})
            gone = [letters.pop(number) for number in (numbers or list(letters)) if number in letters]
            if not letters:
                self._letters.pop(id, None)
        return len(gone)

    async def interrupt(self, id: str, seq: int) -> None:
        if holder := self._holders.get(id):
            holder.on_cancel(seq)

    async def wait(self, id: str, after: int | None, timeout: float) -> None:
        with (self._writers if after is None else self._readers).listen(id, after) as woken:
            if id in self._holders if after is None else await self.head(id) <= after:
                await asyncio.wait([woken], timeout=timeout)

    async def read(
        self, id: str, after: int = 0, limit: int | None = None, max_bytes: int | None = None
    ) -> Sequence[Record]:
        journal, after = self._records.get(id, []), max(after, 0)
        end = len(journal) if limit is None else min(after + limit, len(journal))
        if max_bytes is None:
            return journal[after:end]
        return fitting(map(journal.__getitem__, range(after, end)), max_bytes)

    async def head(self, id: str) -> int:
        return len(self._records.get(id, ()))

    async def blobs(self, id: str, digests: Sequence[str] | None = None) -> dict[str, bytes]:
        blobs = self._blobs.get(id, {})
        return blobs.copy() if digests is None else {digest: blobs[digest] for digest in digests if digest in blobs}

    async def summaries(self, query: Query) -> Sequence[Summary]:
        ids: list[str] | None = None
        if query.id is not None:
            ids = [query.id]
        elif query.due is not None:
            with self._lock:
                return list(islice(self._matching(self._overdue(query.due, query.after), query), max(query.limit, 0)))
        elif query.status == "running" or query.tasks:
            ids = list(self._moving)
        found = self._matching(list(self._summaries) if ids is None else ids, query)
        return heapq.nlargest(query.limit, found, key=lambda row: (row.updated, row.id))

    def _matching(self, ids: Iterable[str], query: Query) -> Iterator[Summary]:
        return (row for row in map(self._summaries.get, ids) if row and _matches(row, query))

    def _overdue(self, now: float, after: tuple[float, str] | None) -> Iterator[str]:
        order = self._by_due
        for place in range(0 if after is None else bisect_right(order, after), len(order)):
            if order[place][0] > now:
                return
            yield order[place][1]

    def _schedule(self, id: str, due: float | None) -> None:
        with self._lock:
            if (old := self._due.pop(id, None)) is not None:
                del self._by_due[bisect_left(self._by_due, (old, id))]
            if due is not None:
                self._due[id] = due
                insort(self._by_due, (due, id))

    async def close(self) -> None:
        pass


def _matches(row: Summary, query: Query) -> bool:
    return (
        query.status in (None, row.status)
        and query.owner in (None, row.owner)
        and query.agent in (None, row.agent)
        and query.operator in (None, row.operator)
        and (not query.pending or bool(row.pending))
        and (not query.waiting or row.waiting is not None)
        and (not query.tasks or row.tasks > 0)
        and (query.updated_before is None or row.updated < query.updated_before)
        and (query.due is None or ((due := row.due) is not None and due <= query.due))
        and (query.after is None or ((due := row.due) is not None and (due, row.id) > query.after))
        and (query.before is None or (row.updated, row.id) < query.before)
        and includes(row.metadata, query.metadata)
    )


class _Lease:
    seq = 0
    hash = b""
    mail = _over = False
    journal: list[Record]

    def __init__(
        self, store: MemoryStore, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], object] | None
    ) -> None:
        self._store = store
        self._id = id
        self.on_cancel = on_cancel
        self.on_mail = on_mail
        self.loop = get_running_loop()

    def append(
        self,
        records: Sequence[Record],
        blobs: Mapping[str, bytes],
        summary: Summary | None,
        sync: bool,
        taken: Sequence[int] = (),
    ) -> Future[None] | None:
        store, journal = self._store, self.journal
        if self._over or (records and records[0].seq != len(journal) + 1):
            self._over = True
            return failed(lost(self._id))
        if blobs:  # Before the records, so that a reader on another thread finds what they name.
            store._blobs.setdefault(self._id, {}).update(blobs)
        journal += records
        if summary is not None:
            id = self._id
            store._summaries[id] = summary
            if summary.status == "running" or summary.tasks:
                store._moving[id] = None
            elif id in store._moving:
                del store._moving[id]
            if summary.deadline is not None or summary.wake is not None or id in store._due:
                store._schedule(id, summary.due)
        if taken:
            store._discard(self._id, taken)
        if store._readers.by_id:
            store._readers.wake(self._id)
        return None

    def check(self) -> None:
        if self._over:
            raise lost(self._id)

    async def erase(self, marker: Record, summary: Summary) -> None:
        self.check()
        store, id = self._store, self._id
        if marker.seq != len(self.journal) + 1:
            raise lost(id)
        self.journal = store._records[id] = [*map(erased, self.journal), marker]
        store._blobs.pop(id, None)
        store._discard(id)
        self.append((), {}, summary, True)

    async def delete(self) -> None:
        self.check()
        store, id = self._store, self._id
        for table in (store._summaries, store._blobs, store._moving):
            table.pop(id, None)
        self.journal = store._records[id] = []
        store._schedule(id, None)
        store._discard(id)
        store._readers.wake(id)

    async def release(self) -> None:
        self._over = True
        store, id = self._store, self._id
        if store._holders.get(id) is self:
            if not self.journal:
                del store._records[id]
            del store._holders[id]
            if store._writers.by_id:
                store._writers.wake(id)
