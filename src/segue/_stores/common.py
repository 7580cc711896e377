"""What the stores share: sleeping until woken from any thread, life after a fork, filters, and common failures."""

import asyncio
import os
import threading
from asyncio import Future
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol
from weakref import WeakSet

from .._kernel.chain import Record
from .._kernel.errors import StoreError


class Sleepers:
    """Tasks, of any event loop, that wait for news of a conversation, each with the last record it has seen."""

    def __init__(self) -> None:
        self.by_id: dict[str, dict[Future[None], int]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def listen(self, id: str, after: int | None) -> Iterator[Future[None]]:
        """A future that `wake` finishes. Look at the store only after entering, so that no news is missed."""
        woken: Future[None] = asyncio.get_running_loop().create_future()
        with self._lock:
            self.by_id.setdefault(id, {})[woken] = after or 0
        try:
            yield woken
        finally:
            with self._lock:
                del self.by_id[id][woken]
                if not self.by_id[id]:
                    del self.by_id[id]

    def wake(self, id: str, head: int | None = None) -> None:
        """Wake those who wait on `id`; given its `head`, only those for whom that is news."""
        if id in self.by_id:
            with self._lock:
                sleepers = [woken for woken, after in self.by_id.get(id, {}).items() if after != head]
            for woken in sleepers:
                call_on(woken.get_loop(), settle, woken, None)


def call_on(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *arguments: object) -> None:
    with suppress(RuntimeError):  # The loop has closed, so nobody waits.
        loop.call_soon_threadsafe(function, *arguments)


def on_this_loop(function: Callable[[], object] | None) -> Callable[[], None]:
    """What any thread may call to have `function` run on the present event loop."""
    return (lambda: None) if function is None else partial(call_on, asyncio.get_running_loop(), function)


def settle(future: Future[Any], outcome: object) -> None:
    if future.done():
        return
    if isinstance(outcome, BaseException):
        future.set_exception(outcome)
        future.exception()  # A caller may await only its last append, which fails too; the others need no warning.
    else:
        future.set_result(outcome)


def failed(error: StoreError) -> Future[None]:
    future: Future[None] = asyncio.get_running_loop().create_future()
    settle(future, error)
    return future


def fitting(records: Iterable[Record], room: float, *, at_least_one: bool = True) -> list[Record]:
    """The first of `records`, for as long as their bodies fit in `room` bytes."""
    page: list[Record] = []
    for record in records:
        room -= len(record.body or b"")
        if room < 0 and (page or not at_least_one):
            break
        page.append(record)
    return page


def includes(metadata: Mapping[str, Any], wanted: Mapping[str, Any] | None) -> bool:
    """Whether each wanted key has an equal value. As in JSON, true is not 1."""
    return not wanted or all(
        key in metadata and metadata[key] == value and isinstance(metadata[key], bool) == isinstance(value, bool)
        for key, value in wanted.items()
    )


class Outage(StoreError):
    """A fault that passes: the server was away, or the lease ran out. The same work may succeed later."""


def lost(id: str) -> StoreError:
    return Outage(f"This writer no longer holds conversation {id!r}, so it wrote nothing more. Call resume() to go on.")


def unwritable(id: str, error: Exception) -> StoreError:
    return StoreError(f"Conversation {id!r} holds a value that the store cannot keep ({error}). Change that value.")


def newer(where: str, found: int, known: int) -> StoreError:
    return StoreError(
        f"The store {where} is of format {found}, which is newer than this segue's format {known}. Upgrade segue."
    )


class Forkable(Protocol):
    def forked(self) -> None:
        """Called in a new child process, which has none of its parent's threads and must hold none of its leases."""


forkable: WeakSet[Forkable] = WeakSet()


def _after_fork() -> None:
    for thing in list(forkable):
        thing.forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
