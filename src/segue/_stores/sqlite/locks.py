"""Who writes which conversation: one byte of one lock file each, which the system frees when its holder dies.

The file's content is a list of signals to those writers. The locked bytes lie far past its end, and take no space.
"""

import errno
import logging
import os
import secrets
import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from weakref import WeakValueDictionary, finalize

from ..common import Sleepers, forkable
from .background import POLL, Background

_SIGNAL = struct.Struct("<qqq")  # The conversation's byte, an interrupt's seq or `MAIL`, and a number of its own.
_SIGNALS_BYTES = 1 << 20
MAIL = -1

if sys.platform == "win32":
    import msvcrt

    def _lock(fd: int, byte: int, on: bool) -> None:
        os.lseek(fd, byte, os.SEEK_SET)
        msvcrt.locking(fd, msvcrt.LK_NBLCK if on else msvcrt.LK_UNLCK, 1)

elif sys.platform == "linux":
    import fcntl

    def _lock(fd: int, byte: int, on: bool) -> None:
        # Unlike a classic lock, this kind survives other code in the process opening and closing the file.
        kind = fcntl.F_WRLCK if on else fcntl.F_UNLCK
        fcntl.fcntl(fd, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", kind, os.SEEK_SET, byte, 1, 0))

else:
    import fcntl

    def _lock(fd: int, byte: int, on: bool) -> None:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB if on else fcntl.LOCK_UN, 1, byte)


def _byte(id: str) -> int:
    return (1 << 32) + (int.from_bytes(blake2b(id.encode(), digest_size=8).digest()) >> 2)


class Claim:
    __slots__ = ("byte", "held", "id", "on_cancel", "on_mail")

    def __init__(self, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], None]) -> None:
        self.id = id
        self.byte = _byte(id)
        self.on_cancel = on_cancel
        self.on_mail = on_mail
        self.held = True

    def hear(self, seq: int) -> None:
        if seq == MAIL:
            self.on_mail()
        else:
            self.on_cancel(seq)


class Locks:
    """One for each lock file in a process, however many store objects and paths lead to it."""

    def __init__(self, fd: int) -> None:
        self.sleepers = Sleepers()
        self._fd = fd
        self._close = finalize(self, os.close, fd)
        self._close.atexit = False
        self._claims: dict[int, Claim] = {}
        self._lock = threading.Lock()
        self._read, self._last = 0, b""
        """How far the file has been read, and the signal that ends there."""
        self._heard: deque[tuple[Claim, int]] = deque()
        self._watcher = Background("segue-interrupts")
        forkable.add(self)

    def take(self, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], None]) -> Claim | None:
        claim = Claim(id, on_cancel, on_mail)
        with self._lock:
            if claim.byte in self._claims:
                return None
            self._collect()  # What was sent before now is not for this claim. No clock could be trusted to say so.
            try:
                _lock(self._fd, claim.byte, True)
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.EACCES):
                    return None
                raise
            self._claims[claim.byte] = claim
        self._watcher.start(self._watch, self._claims.__len__)
        return claim

    def give_up(self, claim: Claim) -> None:
        if not claim.held:
            return
        claim.held = False
        with self._lock, suppress(OSError):
            del self._claims[claim.byte]
            _lock(self._fd, claim.byte, False)
        self.sleepers.wake(claim.id)

    def held_here(self, id: str) -> bool:
        return _byte(id) in self._claims

    def signal(self, id: str, seq: int) -> None:
        """Tell the conversation's holder of an interrupt, or of `MAIL`."""
        if claim := self._claims.get(_byte(id)):
            claim.hear(seq)
            return
        with self._lock:
            size = os.fstat(self._fd).st_size
            if size > _SIGNALS_BYTES or size % _SIGNAL.size:  # Long, or cut short by a full disk.
                os.ftruncate(self._fd, 0)
            os.write(self._fd, _SIGNAL.pack(_byte(id), seq, secrets.randbits(62) | 1 << 62))

    def _watch(self) -> None:
        time.sleep(POLL)
        with self._lock, suppress(OSError):
            self._collect()
        while self._heard:
            claim, seq = self._heard.popleft()
            try:
                claim.hear(seq)
            except Exception:
                logging.getLogger("segue").exception("An interrupt could not be delivered.")

    def _collect(self) -> None:
        """Address the new signals to those who hold their conversations now. Call it with the lock."""
        signals = self._from(self._read - len(self._last))
        if signals == self._last:
            return
        if signals.startswith(self._last):
            signals = signals[len(self._last) :]
        else:  # The file was emptied, perhaps with signals unread. Interrupts are repeated, but word of mail is not.
            self._heard += [(claim, MAIL) for claim in self._claims.values()]
            signals, self._read = self._from(0), 0
        self._read += len(signals)
        self._last = signals[-_SIGNAL.size :]
        self._heard += [
            (self._claims[byte], seq) for byte, seq, _ in _SIGNAL.iter_unpack(signals) if byte in self._claims
        ]

    def _from(self, start: int) -> bytes:
        size = os.lseek(self._fd, 0, os.SEEK_END)
        os.lseek(self._fd, start, os.SEEK_SET)
        data = os.read(self._fd, max(size - start, 0))
        return data[: len(data) - len(data) % _SIGNAL.size]

    def forked(self) -> None:
        global _opening
        _opening = threading.Lock()
        _open.clear()
        self._close()  # Or the parent's locks would outlive it in this child.
        for claim in self._claims.values():
            claim.held = False


_open: WeakValueDictionary[tuple[int, int], Locks] = WeakValueDictionary()
_opening = threading.Lock()


def locks_for(store: str) -> Locks:
    path = store + "-locks"
    with _opening:
        with suppress(FileNotFoundError):
            known = os.stat(path)
            if locks := _open.get((known.st_dev, known.st_ino)):
                return locks
        like = os.stat(store)
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0), like.st_mode & 0o666)
        if sys.platform != "win32":
            with suppress(OSError):  # Whoever may write the store must be able to lock it, even if root came first.
                os.fchmod(fd, like.st_mode & 0o666)
                os.fchown(fd, like.st_uid, like.st_gid)
        made = os.fstat(fd)
        locks = _open[made.st_dev, made.st_ino] = Locks(fd)
        return locks
