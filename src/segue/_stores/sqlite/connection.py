"""A connection to the file, opened on demand, and what its faults mean."""

import atexit
import errno
import os
import random
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from ..._kernel.errors import StoreError
from . import schema

T = TypeVar("T")

PATIENCE = 4.0
"""Seconds to wait for another program's lock."""


class Locked(StoreError):
    """Another connection kept the file for too long."""


class Connection:
    """Any thread may use it, one at a time."""

    def __init__(self, path: str, create: bool) -> None:
        self.path = path
        self._create = create
        self._db: sqlite3.Connection | None = None
        self._identity: tuple[int, int] | None = None
        self._settings: dict[str, object] = {}
        self._lock = threading.Lock()
        with _registry:
            _connections.add(self)

    def run(self, work: Callable[[sqlite3.Connection], T], since: float) -> T:
        """Do `work`, again and again while the file is locked. SQLite's own waiting skips some locks, and is unfair."""
        pause = 0.0005
        while True:
            with self._lock:
                try:
                    return self._attempt(work)
                except sqlite3.IntegrityError:
                    raise
                except (sqlite3.Error, OSError) as error:
                    fault = explain(self.path, error)
                    if not isinstance(fault, Locked):
                        self._close()  # So that the next use starts afresh, once the cause is gone.
                    if not isinstance(fault, Locked) or time.monotonic() > since + PATIENCE:
                        raise fault from error
            time.sleep(pause * (0.5 + random.random()))
            pause = min(pause * 1.5, 0.01)

    def at_once(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Do short `work`, or give None if that would mean waiting, opening or failing."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            return None if self._db is None else work(self._db)
        except (sqlite3.Error, StoreError, ValueError, OverflowError):
            return None
        finally:
            self._lock.release()

    def rows_at_once(self, sql: str, values: tuple[object, ...]) -> list[Any] | None:
        return self.at_once(lambda db: db.execute(sql, values).fetchall())

    def set(self, db: sqlite3.Connection, pragma: str, value: object) -> None:
        """Change a setting from within `run`, if it differs."""
        if self._settings.get(pragma) != value:
            db.execute(f"PRAGMA {pragma} = {value}").fetchall()
            self._settings[pragma] = value

    def check_in_place(self) -> None:
        """From within `run`: raise unless the path still leads to the open file. SQLite would write on, unread."""
        if self._db is not None and _identity(self.path) != self._identity:
            raise StoreError(
                f"The store {self.path} was replaced or removed while it was open, so nothing more was written. Stop "
                "every process that uses it, remove its -wal and -shm files, and only then put the backup in its place."
            )

    def close(self) -> None:
        with self._lock:
            self._close()

    def _close(self) -> None:
        db, self._db = self._db, None
        self._settings.clear()
        if db is not None:
            db.close()

    __del__ = _close

    def _attempt(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self._db is not None:
            return work(self._db)
        options = self._options()
        writable = options.startswith("mode=rw")
        uri = f"{Path(self.path).as_uri()}?{options}"
        db = sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)
        try:
            if "unix-none" in options:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
            for pragma in ("secure_delete = ON", "temp_store = MEMORY", "fullfsync = ON"):
                db.execute(f"PRAGMA {pragma}")
            schema.prepare(db, self.path, create=self._create, writable=writable)
            if writable:  # A read-only view is not kept: it may take no locks, and would miss later changes.
                self._db, self._identity = db, _identity(self.path)
            return work(db)
        finally:
            if self._db is None:
                db.close()
                self._settings.clear()

    def _options(self) -> str:
        path = self.path
        if os.path.isdir(path):
            example = os.path.join(path, "segue.db")
            raise StoreError(f"The store {path} is a directory. Give the path of a file, such as {example}.")
        try:
            os.stat(path)
        except FileNotFoundError:
            if not self._create:
                raise StoreError(f"There is no store at {path}. Check the path.") from None
            os.makedirs(os.path.dirname(path), exist_ok=True)
            return "mode=rwc"
        if not os.path.isfile(path):
            raise StoreError(f"The store {path} is not an ordinary file. Choose another path.")
        if is_writable(path):
            return "mode=rw"
        # SQLite would make a log and its index just to read, and leave them behind, read-only, or fail to make them.
        if not os.path.exists(path + "-wal"):
            return "mode=ro&immutable=1"
        return "mode=ro" if os.path.exists(path + "-shm") or os.name == "nt" else "mode=ro&vfs=unix-none"


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    return found.st_dev, found.st_ino


def is_writable(path: str) -> bool:
    """Root may write anywhere, but a file that is marked read-only was marked for a reason."""
    return all(os.access(name, os.W_OK) and os.stat(name).st_mode & 0o222 for name in (path, os.path.dirname(path)))


def read_only(path: str) -> StoreError:
    return StoreError(f"The store {path} is read-only. Make the file and its folder writable, or use a copy.")


def explain(path: str, error: sqlite3.Error | OSError) -> StoreError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    number = getattr(error, "errno", None)
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
        return Locked(f"The store {path} is locked by another program. End its transaction or close it, and try again.")
    if code == sqlite3.SQLITE_READONLY or number == errno.EROFS:
        return read_only(path)
    if code == sqlite3.SQLITE_FULL or number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StoreError(f"The disk that holds the store {path} is full. Free some space, and try again.")
    if code == sqlite3.SQLITE_IOERR:
        return StoreError(f"The disk failed under the store {path}, or is full. Check its free space, and try again.")
    if code == sqlite3.SQLITE_NOTADB:
        return StoreError(f"{path} is not a SQLite database, or is corrupt. Choose another path, or restore a backup.")
    if code == sqlite3.SQLITE_TOOBIG or isinstance(error, sqlite3.DataError):
        return StoreError(f"A value is too large for the store {path}. Keep each event and file under 1 GB.")
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM) or isinstance(error, OSError):
        cause = getattr(error, "strerror", None) or error
        return StoreError(f"Cannot open the store {path} ({cause}). Check the path, and that its folder is writable.")
    return StoreError(f"The store {path} is corrupt ({error}). Restore it from a backup, or choose another path.")


# A connection must not cross a fork: the child's SQLite would count on locks that only the parent has, and the parent
# would remove the log from under it. So all are closed first, and each side opens its own when it next needs one.
_connections: WeakSet[Connection] = WeakSet()
_registry = threading.Lock()
_stopped: list[Connection] = []


def _before_fork() -> None:
    _registry.acquire()
    for connection in list(_connections):
        connection._lock.acquire()
        _stopped.append(connection)
        connection._close()


def _after_fork() -> None:
    while _stopped:
        _stopped.pop()._lock.release()
    _registry.release()


@atexit.register
def _close_all() -> None:
    """Closing folds the log into the file, so a script that never closes its store still leaves one whole file."""
    with _registry:
        connections = list(_connections)
    for connection in connections:
        connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
