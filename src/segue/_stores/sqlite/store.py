"""The store and its leases.

Short reads run on the caller's thread, since in WAL mode they wait for nobody and cost less than a change of thread.
All else goes to the `Writer`.
"""

import asyncio
import math
import os
import sqlite3
import time
from asyncio import Future
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import starmap
from typing import Any
from weakref import WeakValueDictionary

from ..._kernel.chain import Record
from ..._kernel.errors import StoreError
from .. import rows
from ..common import Sleepers, failed, fitting, forkable, lost, on_this_loop
from ..protocol import Lease, Query, Summary
from .background import POLL, Background
from .connection import Connection, explain, is_writable, read_only
from .locks import MAIL, Claim, Locks, locks_for
from .schema import LAST_SEQ
from .statements import Append, Journal
from .writer import Writer

_PAGE = 256
_RANGE = f"key BETWEEN (number << 32) + ?2 AND (number << 32) + {LAST_SEQ}"
_HEAD = f"""SELECT coalesce(seq, 0) FROM conversations LEFT JOIN events
    ON key = (SELECT max(key) FROM events WHERE {_RANGE}) WHERE id = ?1"""
_START = f"""SELECT EXISTS (SELECT 1 FROM letters WHERE conversation = ?1), number, seq, CAST(hash AS BLOB)
    FROM (SELECT 1) LEFT JOIN conversations ON id = ?1
    LEFT JOIN events ON key = (SELECT max(key) FROM events WHERE {_RANGE})"""
_LETTERS = "SELECT number, CAST(letter AS BLOB) FROM letters WHERE conversation = ? ORDER BY number"
_WITH_LETTERS = "SELECT conversation FROM letters GROUP BY conversation ORDER BY min(number)"
# The casts give a row that was edited by hand its usual types, so that it fails to verify rather than to load.
_READ = f"""SELECT seq, CAST(at AS REAL), CAST(kind AS TEXT), CAST(label AS TEXT), CAST(body AS BLOB),
    CAST(salt AS BLOB), CAST(hash AS BLOB) FROM conversations JOIN events ON {_RANGE}
    WHERE id = ?1 ORDER BY key LIMIT ?3"""
_BLOBS = "SELECT digest, CAST(data AS BLOB) FROM conversations JOIN blobs ON conversation = number WHERE id = ?"

_readers: WeakValueDictionary[tuple[int, str], Sleepers] = WeakValueDictionary()
"""By process and file, so that a write through one store object wakes those who wait through another."""


class SqliteStore:
    def __init__(self, path: str, *, create: bool = True) -> None:
        self._given = os.path.join(os.getcwd(), os.path.expanduser(path))  # Fixed now, whatever `chdir` follows.
        self._create = create
        self.forked()
        forkable.add(self)

    def __repr__(self) -> str:
        return f"SqliteStore({self._given!r})"

    def forked(self) -> None:
        self._opened: dict[None, _File] = {}

    @property
    def _file(self) -> "_File":
        # `setdefault` lets threads race to be first without a lock.
        return self._opened.get(None) or self._opened.setdefault(None, _File(self._given, self._create))

    async def acquire(
        self, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], object] | None = None
    ) -> Lease | None:
        file = self._file
        locks = file.locks or await file.open_locks()
        try:
            claim = locks.take(id, on_cancel, on_this_loop(on_mail))
        except OSError as error:
            raise StoreError(
                f"Cannot lock the store {file.path} ({error.strerror}). Keep it on a local disk."
            ) from error
        if claim is None:
            return None
        try:  # After the claim, as a deposit signals after its commit: so one of the two finds the other.
            [(mail, number, seq, hash)] = await file.query(_START, (id, 0))
        except BaseException:
            locks.give_up(claim)
            raise
        return _Lease(file.writer, locks, claim, Journal(id, number or 0, seq or 0, hash or b""), bool(mail))

    async def deposit(self, id: str, letter: bytes) -> int:
        file = self._file
        locks = file.locks or await file.open_locks()

        def signal(_: object) -> None:
            with suppress(OSError):  # The letter is stored all the same, and the next holder finds it.
                locks.signal(id, MAIL)

        deposit = Append(Journal(id, 0, 0, b""), (), {}, None, True, letter=letter)
        stored = file.writer.submit(deposit)
        stored.add_done_callback(signal)
        await asyncio.shield(stored)
        return deposit.letter_number

    async def letters(self, id: str) -> list[tuple[int, bytes]]:
        return await self._file.query(_LETTERS, (id,))

    async def withdraw(self, id: str, number: int) -> bool:
        writer = self._file.writer
        return bool(await writer.submit(partial(writer.withdraw, id, number)))

    async def with_letters(self) -> list[str]:
        return [id for (id,) in await self._file.slow_query(_WITH_LETTERS, ())]

    async def interrupt(self, id: str, seq: int) -> None:
        file = self._file
        locks = file.locks or await file.open_locks()
        try:
            locks.signal(id, seq)
        except OSError as error:
            raise explain(file.path, error) from error

    async def wait(self, id: str, after: int | None, timeout: float) -> None:
        file = self._file
        if after is None:
            locks = file.locks or await file.open_locks()
            with locks.sleepers.listen(id, None) as woken:
                # Another process sends no word when it lets go, or dies, so the caller must soon try again.
                await asyncio.wait([woken], timeout=timeout if locks.held_here(id) else min(timeout, POLL / 2))
            return
        with file.readers.listen(id, after) as woken:
            if await self.head(id) <= after:
                file.watch()
                await asyncio.wait([woken], timeout=timeout)

    async def read(
        self, id: str, after: int = 0, limit: int | None = None, max_bytes: int | None = None
    ) -> Sequence[Record]:
        records: list[Record] = []
        after, room = min(max(after, 0), LAST_SEQ), math.inf if max_bytes is None else max_bytes

        def fetch(db: sqlite3.Connection) -> list[Record]:
            with closing(db.execute(_READ, (id, after + 1, count))) as cursor:
                found = starmap(Record, cursor)
                return list(found) if max_bytes is None else fitting(found, room, at_least_one=not records)

        while True:
            count = _PAGE if limit is None else max(min(_PAGE, limit - len(records)), 0)
            page = await self._file.read(fetch)
            records += page
            if len(page) < _PAGE:
                return records
            after = records[-1].seq
            if max_bytes is not None:
                room -= sum(len(record.body or b"") for record in page)
            await asyncio.sleep(0)  # A long journal takes turns with the loop's other work.

    async def head(self, id: str) -> int:
        found = await self._file.query(_HEAD, (id, 0))
        return int(found[0][0]) if found else 0

    async def blobs(self, id: str, digests: Sequence[str] | None = None) -> dict[str, bytes]:
        if digests is None:
            return dict(await self._file.slow_query(_BLOBS, (id,)))
        found: dict[str, bytes] = {}
        for start in range(0, len(digests), _PAGE):
            some = digests[start : start + _PAGE]
            sql = f"{_BLOBS} AND digest IN ({', '.join('?' * len(some))})"
            found.update(await self._file.slow_query(sql, (id, *some)))
        return found

    async def summaries(self, query: Query) -> Sequence[Summary]:
        return await rows.sifted(query, self._select)

    async def _select(self, query: Query) -> list[Summary]:
        # SQLite uses a partial index only for a query that repeats its condition.
        extra = ["status != 'done'"] * (query.status not in (None, "done")) + ["owner != ''"] * bool(query.owner)
        sql, values = rows.select(query, "?", extra)
        ask = self._file.slow_query if query.id is None else self._file.query
        return [rows.from_row(row) for row in await ask(sql, tuple(values))]

    async def close(self) -> None:
        """Leases that are still held stay good: they open the file again if they need it."""
        if file := self._opened.pop(None, None):
            await file.writer.submit(file.close)


class _File:
    """What an open store consists of."""

    def __init__(self, given: str, create: bool) -> None:
        self.path = os.path.realpath(given)
        self.readers = _readers.setdefault((os.getpid(), self.path), Sleepers())
        self.writer = Writer(Connection(self.path, create), self.readers)
        self.locks: Locks | None = None
        self._reader = Connection(self.path, create)
        self._watcher = Background("segue-watch")
        self._version: object = None
        self._closed = False

    async def query(self, sql: str, values: tuple[object, ...]) -> list[Any]:
        return await self.read(lambda db: db.execute(sql, values).fetchall())

    async def read(self, work: Callable[[sqlite3.Connection], list[Any]]) -> list[Any]:
        found = self._reader.at_once(work)
        return await self.writer.submit(partial(self._reader.run, work)) if found is None else found

    def slow_query(self, sql: str, values: tuple[object, ...]) -> Future[list[Any]]:
        return self.writer.submit(partial(self.writer.connection.run, lambda db: db.execute(sql, values).fetchall()))

    async def open_locks(self) -> Locks:
        locks: Locks = await self.writer.submit(self._open_locks)
        return locks

    def _open_locks(self, since: float) -> Locks:
        if self.locks is None:
            self._reader.run(lambda db: None, since)  # No lock file is left beside something that is not a store.
            try:
                if not is_writable(self.path):
                    raise read_only(self.path)
                self.locks = locks_for(self.path)
            except OSError as error:
                raise explain(self.path + "-locks", error) from error
        return self.locks

    def watch(self) -> None:
        """Look out for other processes' writes, for as long as anybody waits for some."""
        self._watcher.start(self._look, lambda: self.readers.by_id and not self._closed)

    def _look(self) -> None:
        time.sleep(POLL)
        version = self._reader.rows_at_once("PRAGMA data_version", ())
        if version is not None and version == self._version:
            return
        self._version = version
        for id in list(self.readers.by_id):
            found = self._reader.rows_at_once(_HEAD, (id, 0))
            # Where the head is not to be had at once, the sleeper wakes and asks for itself.
            self.readers.wake(id, None if found is None else found[0][0] if found else 0)

    def close(self, since: float) -> None:
        self._closed = True
        self.locks = None
        self._reader.close()
        self.writer.close()
        for id in list(self.readers.by_id):
            self.readers.wake(id)


class _Lease:
    __slots__ = ("_claim", "_journal", "_last", "_locks", "_over", "_writer", "hash", "mail", "seq")

    def __init__(self, writer: Writer, locks: Locks, claim: Claim, journal: Journal, mail: bool) -> None:
        self._writer = writer
        self._locks = locks
        self._claim = claim
        self._journal = journal
        self._last: Future[None] | None = None
        self._over = False
        self.seq = journal.head
        self.hash = journal.hash
        self.mail = mail

    def append(
        self,
        records: Sequence[Record],
        blobs: Mapping[str, bytes],
        summary: Summary | None,
        sync: bool,
        taken: Sequence[int] = (),
    ) -> Future[None] | None:
        if self._over or not self._claim.held:
            return failed(lost(self._claim.id))
        append = Append(self._journal, tuple(records), dict(blobs), summary, sync, tuple(taken))
        if self._caught_up() and self._writer.write_in_place(append):
            return None
        self._last = self._writer.submit(append)
        return self._last

    def _caught_up(self) -> bool:
        return self._last is None or (self._last.done() and not self._last.cancelled())

    def check(self) -> None:
        if self._journal.error:
            raise self._journal.error
        if self._over or not self._claim.held:
            raise lost(self._claim.id)

    async def erase(self, marker: Record, summary: Summary) -> None:
        await self._remove(partial(self._writer.erase, Append(self._journal, [marker], {}, summary, True)))

    async def delete(self) -> None:
        await self._remove(partial(self._writer.delete, self._journal))

    async def _remove(self, job: Callable[[float], None]) -> None:
        self.check()
        self._last = self._writer.submit(job)
        await asyncio.shield(self._last)

    async def release(self) -> None:
        if self._over or not self._claim.held:
            return
        self._over = True
        if self._caught_up():
            self._locks.give_up(self._claim)
        else:
            await self._writer.submit(lambda _: self._locks.give_up(self._claim))
