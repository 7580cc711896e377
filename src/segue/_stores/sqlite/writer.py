"""The thread that does whatever may wait for the disk. Appends that queue up meanwhile share one commit.

A change of thread costs more than a small commit with no sync, so one of those that comes alone is made in place.
"""

import asyncio
import logging
import sqlite3
import time
from asyncio import Future
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from ..._kernel.errors import StoreError
from ..common import Sleepers, call_on, lost, settle, unwritable
from . import schema, statements
from .background import Background
from .connection import PATIENCE, Connection, Locked
from .statements import Append, Ends, Journal

T = TypeVar("T")
_Job = tuple[Any, Future[Any], float]  # An `Append` or a function; its future; when it was asked for.

_LINGER = 1.0
_GROUP = 1000
_IN_PLACE_BYTES = 64 << 10
_REBUILD_BYTES = 128 << 20
_TOO_LARGE = (
    "The store %s is too large to rebuild while it is in use, so scraps of removed text may stay in the file. "
    "To clear them, stop its writers and run VACUUM on it in a SQL client."
)


class Writer:
    def __init__(self, connection: Connection, readers: Sleepers) -> None:
        self.connection = connection
        self._readers = readers
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._thread = Background("segue-sqlite")
        self._linger = _LINGER
        self._commits = 0
        self._log_pages = 0
        self._rebuild_owed = self._log_owed = self._warned = False
        self._rebuild_after = 0.0
        self._crowded = False

    def write_in_place(self, append: Append) -> bool:
        """Commit on this thread, if nothing else is being written, and once at most in a pass of the event loop."""
        if append.sync or self._crowded or self._jobs.qsize() or append.journal.error or append.size > _IN_PLACE_BYTES:
            return False
        self._crowded = True
        asyncio.get_running_loop().call_soon(setattr, self, "_crowded", False)

        def write(db: sqlite3.Connection) -> Ends:
            self.connection.set(db, "wal_autocheckpoint", 0)
            return self._transaction(db, False, statements.append, [append])

        if (ends := self.connection.at_once(write)) is not None:
            self._advance([append], ends)
        return ends is not None

    def submit(self, job: Append | Callable[[float], Any]) -> Future[Any]:
        """Queue an append, or a function of the time at which it was queued. It runs even if nobody waits for it."""
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((job, future, time.monotonic()))
        self._thread.start(self._work, self._jobs.qsize)
        return future

    def _work(self) -> None:
        self._linger = _LINGER
        while True:
            try:
                jobs = [self._jobs.get(timeout=self._linger)]
            except Empty:
                with suppress(StoreError):
                    self._pay(-PATIENCE)  # One try, so that no new job waits behind it.
                return
            jobs += [self._jobs.get() for _ in range(min(self._jobs.qsize(), _GROUP))]
            self._do(jobs)
            del jobs  # An idle thread keeps nothing alive.

    def _do(self, jobs: list[_Job]) -> None:
        for are_appends, run in groupby(jobs, lambda job: type(job[0]) is Append):
            if are_appends:
                appends, futures, times = zip(*run, strict=True)
                _report(futures, self._commit(appends, times[-1]))
                continue
            for function, future, since in run:
                try:
                    outcome = function(since)
                except Exception as error:
                    outcome = error
                call_on(future.get_loop(), settle, future, outcome)

    def _commit(self, appends: Sequence[Append], since: float) -> list[StoreError | None]:
        """Each append's error, or None. A group that fails is taken apart, so that only those at fault fail."""
        outcomes = [append.journal.error for append in appends]
        sound = [append for append in appends if append.journal.error is None]
        if not sound:
            return outcomes
        try:
            self._write(sound, since)
        except Exception as error:
            if len(sound) > 1 and not isinstance(error, Locked):
                half = len(appends) // 2
                return self._commit(appends[:half], since) + self._commit(appends[half:], since)
            for append in sound:
                append.journal.error = _blame(append.journal.id, error)
            return [append.journal.error for append in appends]
        return outcomes

    def _write(self, appends: Sequence[Append], since: float, erase: bool = False) -> None:
        sync = any(append.sync for append in appends)

        def write(db: sqlite3.Connection) -> Ends:
            if erase:
                statements.erase(db, appends[0].journal.id)
            if sync and not any(append.records or append.letter for append in appends):
                # Only a commit that changes something is synced, and earlier appends count on this one.
                db.execute(f"PRAGMA application_id = {schema.APPLICATION}")
            return statements.append(db, appends)

        self._advance(appends, self._transact(write, sync, since))

    def _advance(self, appends: Sequence[Append], ends: Ends) -> None:
        for append in appends:
            if append.letter is None:
                journal = append.journal
                journal.number, journal.head, journal.hash = ends[journal.id]
                self._readers.wake(journal.id)

    def _transact(self, work: Callable[[sqlite3.Connection], T], sync: bool, since: float) -> T:
        def transaction(db: sqlite3.Connection) -> T:
            if sync:  # Every effect waits for such a commit, and beside a sync the look costs nothing.
                self.connection.check_in_place()
            self._size_log(db)
            return self._transaction(db, sync, work)

        return self.connection.run(transaction, since)

    def _transaction(self, db: sqlite3.Connection, sync: bool, work: Callable[..., T], *args: object) -> T:
        self.connection.set(db, "synchronous", "FULL" if sync else "NORMAL")
        db.execute("BEGIN IMMEDIATE")
        with db:
            return work(db, *args)

    def _size_log(self, db: sqlite3.Connection) -> None:
        """Keep the log in proportion to the file: SQLite's fixed 4 MB would dwarf a small store."""
        if self._commits % 32 == 0:
            self._log_pages = min(max(_pages(db) // 25, 30), 4000)
        self._commits += 1
        self.connection.set(db, "wal_autocheckpoint", self._log_pages)
        self.connection.set(db, "journal_size_limit", (self._log_pages + 6) * 4120)

    def withdraw(self, id: str, number: int, since: float) -> bool:
        return self._transact(lambda db: db.execute(statements.WITHDRAW, (id, number)).rowcount > 0, True, since)

    def erase(self, marker: Append, since: float) -> None:
        if marker.journal.error:
            raise marker.journal.error
        try:
            with _needing_room():
                self._write([marker], since, erase=True)
        except Exception as error:
            raise _blame(marker.journal.id, error) from error
        self._scrub()

    def delete(self, journal: Journal, since: float) -> None:
        if journal.error:
            raise journal.error
        with _needing_room():
            self._transact(lambda db: statements.delete(db, journal.id), True, since)
        journal.number = journal.head = 0
        self._readers.wake(journal.id)
        self._scrub()

    def _scrub(self) -> None:
        """Clear the file and its log of what was just removed.

        `secure_delete` zeroes a row where it lies, but SQLite can leave scraps of it where it lay before its page was
        rearranged, and only a rebuild clears those. A rebuild stops all writers, so a large file gets none, and in a
        run of removals, rebuilds get a tenth of the time and the last one follows the run.
        """
        start = time.monotonic()
        self._rebuild_owed = self._log_owed = True
        try:
            self._pay(start, rebuild=start >= self._rebuild_after)
        except StoreError as error:
            raise StoreError(f"The content was removed, but its bytes may still be on disk. {error}") from error

    def _pay(self, since: float, rebuild: bool = True) -> None:
        try:
            if rebuild and self._rebuild_owed:
                start, self._log_owed = time.monotonic(), True
                if not self.connection.run(_rebuild, since) and not self._warned:
                    self._warned = True
                    logging.getLogger("segue").warning(_TOO_LARGE, self.connection.path)
                self._rebuild_owed = False
                self._rebuild_after = max(self._rebuild_after, start - 10) + 10 * (time.monotonic() - start)
        finally:
            if self._log_owed:
                self.connection.run(_empty_log, since)
                self._log_owed = False

    def close(self) -> None:
        """Called on the writer's thread, which then leaves as soon as it has nothing to do."""
        with suppress(StoreError):
            self._pay(time.monotonic())
        self.connection.close()
        self._linger = 0


@contextmanager
def _needing_room() -> Iterator[None]:
    """Whoever removes a conversation from a full disk is trying to free space, and must be told why that fails."""
    try:
        yield
    except StoreError as error:
        if getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise
        raise StoreError(
            f"{error} Nothing was removed: SQLite writes a removal to its log first, which needs about as much room as "
            "the conversation takes. Move other files off that disk, or remove smaller conversations first, or take "
            "the store to a larger disk with `segue copy`."
        ) from error


def _pages(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA page_count").fetchone()[0])


def _rebuild(db: sqlite3.Connection) -> bool:
    small = (_pages(db) - db.execute("PRAGMA freelist_count").fetchone()[0]) * 4096 <= _REBUILD_BYTES
    if small:
        db.execute("VACUUM")
    return bool(small)


def _empty_log(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        busy = sqlite3.OperationalError("a reader still uses the log")
        busy.sqlite_errorcode = sqlite3.SQLITE_BUSY
        raise busy


def _blame(id: str, error: Exception) -> StoreError:
    if isinstance(error, StoreError):
        return error
    return lost(id) if isinstance(error, sqlite3.IntegrityError) else unwritable(id, error)


def _report(futures: Sequence[Future[None]], outcomes: Sequence[StoreError | None]) -> None:
    """Wake each event loop once for the whole group."""
    by_loop: dict[asyncio.AbstractEventLoop, list[tuple[Future[None], StoreError | None]]] = {}
    for future, outcome in zip(futures, outcomes, strict=True):
        by_loop.setdefault(future.get_loop(), []).append((future, outcome))
    for loop, pairs in by_loop.items():
        call_on(loop, _settle_all, pairs)


def _settle_all(pairs: list[tuple[Future[None], StoreError | None]]) -> None:
    for future, outcome in pairs:
        settle(future, outcome)
