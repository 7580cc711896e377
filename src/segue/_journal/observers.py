"""Telling observers. Each gets its own copy of every committed event, and nothing that it does reaches the turn."""

import asyncio
import inspect
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from .._kernel.chain import Record
from .._kernel.codec import decode
from .._kernel.errors import DefinitionError
from .._kernel.events import AnyEvent
from .._stores.protocol import Store

MAX_BACKLOG = 100_000
log = logging.getLogger("segue")


class Follower(ABC):
    """An observer that takes a commit at a time, and may read the store to learn what other processes did."""

    @abstractmethod
    async def _committed(self, store: Store, id: str, records: Sequence[Record]) -> None:
        """Awaited in order, beside the turn."""

    @abstractmethod
    async def _flush(self) -> None:
        """Called when a runtime that used it closes. It may be used again afterwards."""

    def _caller(self) -> str:
        """The span that is current where a message is being sent, as a `traceparent`."""
        return ""


Observer = Callable[[AnyEvent], Any] | Follower


class Observers:
    def __init__(
        self, observers: Sequence[Observer], store: Store, spawn: Callable[[Coroutine[Any, Any, None]], object]
    ) -> None:
        if not all(callable(observer) or isinstance(observer, Follower) for observer in observers):
            raise DefinitionError("observers= takes a list of functions, each of which takes an event.")
        self.all: list[tuple[Observer, deque[Awaitable[Any]]]] = [(observer, deque()) for observer in observers]
        self.tracer = next((observer for observer in observers if isinstance(observer, Follower)), None)
        self._store = store
        self._spawn = spawn

    def tell(self, id: str, records: Sequence[Record]) -> None:
        for observer, backlog in self.all:
            for record in records[:1] if isinstance(observer, Follower) else records:
                if len(backlog) >= MAX_BACKLOG:
                    log.error("observer %r is %d events behind, and misses one", observer, MAX_BACKLOG)
                    continue
                try:
                    if isinstance(observer, Follower):
                        result = observer._committed(self._store, id, records)
                    else:
                        result = observer(decode(record, id))
                except (Exception, SystemExit, asyncio.CancelledError):
                    log.exception("observer %r raised", observer)
                    continue
                if inspect.isawaitable(result):
                    backlog.append(result)
                    if len(backlog) == 1:
                        self._spawn(_await_in_order(observer, backlog))

    def forked(self) -> None:
        """The backlogs are the parent's to work off, and here they would never move."""
        self.all = [(observer, deque()) for observer, _ in self.all]

    async def flush(self) -> None:
        for observer, _ in self.all:
            if isinstance(observer, Follower):
                await _await_in_order(observer, deque([observer._flush()]))


async def _await_in_order(observer: Observer, backlog: deque[Awaitable[Any]]) -> None:
    try:
        while backlog:
            try:
                await backlog[0]
            except Exception:
                log.exception("observer %r raised", observer)
            backlog.popleft()
    finally:
        while backlog:
            if inspect.iscoroutine(abandoned := backlog.popleft()):
                abandoned.close()
