"""Every conversation in one store, and the work that this process has under way on them."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Coroutine, Sequence
from time import monotonic
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from .._kernel.chain import Record, Trust
from .._kernel.codec import decode
from .._kernel.errors import StoreError
from .._kernel.events import Opened
from .._stores.common import Outage, call_on, forkable
from .._stores.protocol import Query, Store, Summary
from .feed import Batch, Feed
from .mailbox import Mailbox
from .observers import Observer, Observers
from .session import PAGE, Session, Sessions, caught_up, read_checked

T = TypeVar("T")
_CLOSING_POLL_SECONDS = 0.01
_inherited: list[object] = []
"""A child process keeps its parent's unfinished work from being collected, which would run its clean-up here."""
log = logging.getLogger("segue")


class Journals:
    closed = False

    def __init__(self, store: Store, trust: Trust, observers: Sequence[Observer] = ()) -> None:
        self.store, self.trust = store, trust
        self.observers = Observers(observers, store, self.spawn)
        self._begin_idle()
        forkable.add(self)

    def _begin_idle(self) -> None:
        self.sessions = Sessions(self.trust)
        self.holds: dict[str, Mailbox] = {}
        self.visits: dict[Visit, asyncio.Task[Any] | None] = {}
        self.watchers: dict[str, tuple[Feed, ...]] = {}
        self.tasks: set[asyncio.Task[Any]] = set()

    def forked(self) -> None:
        """What was under way goes on in the parent alone, and a lock may have been copied while a thread held it."""
        _inherited.append((self.holds, self.visits, self.tasks, self.observers.all))
        self.observers.forked()
        self._begin_idle()

    # Reading

    async def view(self, id: str, look: Callable[[Session], T]) -> T:
        """What `look` makes of the conversation as it is stored now. It must keep no part of the fold.

        The session stays in the cache while the store is asked, so readers that overlap share one fold.
        """
        if (holder := self.holds.get(id)) is not None and (live := await holder.stored()) is not None:
            return look(live)
        seq = self.sessions.seq(id)
        records = await self.store.read(id, seq - 1, PAGE) if seq else ()
        session = self.sessions.take(id)
        known = session.state.seq - seq
        if 0 <= known < len(records) < PAGE and records[known].hash == session.hash:
            for record in records[known + 1 :]:
                session.absorb(record)
            session.end(session.state.seq)
        else:
            session = await caught_up(self.store, session)
        try:
            return look(session)
        finally:
            self.sessions.put(session)

    async def records(
        self, id: str, after: int = 0, limit: int | None = None, max_bytes: int | None = None
    ) -> Sequence[Record]:
        return await read_checked(self.store, self.trust, id, after, limit, max_bytes)

    def feed(self, id: str, after: int | None = None) -> Feed:
        return Feed(self.store, self.trust, id, after)

    async def watch(self, id: str, after: int, deltas: bool) -> AsyncGenerator[Batch, None]:
        """All that is stored after `after`, and then whatever anybody adds. With `deltas`, text as it arrives too."""
        watchers, feed = self.watchers, self.feed(id, after)
        if deltas:
            watchers[id] = (*watchers.get(id, ()), feed)
        try:
            async for batch in feed.batches(None):
                yield batch
        finally:
            if others := tuple(other for other in watchers.pop(id, ()) if other is not feed):
                watchers[id] = others

    async def scan(self, query: Query) -> AsyncIterator[Summary]:
        while rows := await self.store.summaries(replace(query, limit=500)):
            for row in rows:
                yield row
            query = query.following(rows[-1])

    async def summary(self, id: str) -> Summary:
        """What the conversation's row in the index ought to say."""
        return await self.view(id, Session.summary)

    async def vouched(self, row: Summary) -> Summary:
        """`row` with its owner, metadata and pauses from the journal, because the index is outside the chain."""
        if not row.pending:  # which spares folding, since the first event has the rest
            for record in await self.records(row.id, 0, 1):
                if isinstance(first := decode(record), Opened):
                    return replace(row, owner=first.owner, metadata=first.metadata)
        return replace(await self.summary(row.id), updated=row.updated)  # A list's pages go by `updated`.

    async def listed(self, query: Query) -> list[Summary]:
        """The rows for an inbox. A journal that fails its check shows no pause, and does not hide the others."""
        listed = []
        for row in await self.store.summaries(query):
            try:
                listed.append(await self.vouched(row) if row.pending else row)
            except StoreError as error:
                log.error("the pauses of %r are not listed: %s", row.id, error)
                listed.append(replace(row, pending=()))
        return listed

    # Work under way

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Run something that has no caller to wait for it. `wind_down` waits instead."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: "asyncio.Task[Any]") -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) is not None:
            log.debug("a turn in the background ended with an error", exc_info=error)

    async def wind_down(self, grace: float) -> None:
        """Wait for all work, and after `grace` seconds stop it as a crash would."""
        self.closed, deadline = True, monotonic() + grace
        loop, me = asyncio.get_running_loop(), asyncio.current_task()
        await asyncio.sleep(0)  # a verb whose task was only just made gets to begin
        while True:
            left = deadline - monotonic()
            tasks = [t for t in self.tasks.copy() if t.get_loop() is loop and t is not me and not t.done()]
            visits = [visit for visit in self.visits.copy() if visit.outlasts(me)]
            if not tasks and not visits:
                return
            if left <= 0:  # All at once, or a verb that waits behind another would take its work over.
                for task in tasks:
                    task.cancel()
                for visit in visits:
                    if self.visits.get(visit) not in tasks:
                        visit.halt()
            if tasks:
                await asyncio.wait(tasks, timeout=left if left > 0 else None)
            else:
                await asyncio.sleep(_CLOSING_POLL_SECONDS)  # so that no verb pays for telling of its end


class Visit:
    """A verb that is under way, as a context manager. `wind_down` waits for it."""

    helpers: Collection["asyncio.Task[Any]"] = ()
    """The tasks that the verb waits for."""
    _halting = _halted = False

    def __init__(self, journals: Journals, id: str) -> None:
        self._visits, self._id = journals.visits, id

    def __enter__(self) -> Self:
        self._visits[self] = asyncio.current_task()
        return self

    def __exit__(self, *_: object) -> None:
        task = self._visits.pop(self)
        # The task is the caller's, so the cancellation is taken back, as `asyncio.timeout` takes back its own.
        if self._halted and task is not None and not task.uncancel():
            raise Outage(
                f"The runtime was closed before its work on conversation {self._id!r} had ended. "
                "Call resume() to go on, or give close() a longer grace."
            ) from None

    def outlasts(self, waiter: "asyncio.Task[Any] | None") -> bool:
        """Whether `waiter` can wait for this verb: it moves, and not by way of `waiter` itself."""
        task = self._visits.get(self)
        if task is None or task is waiter or task.done() or not task.get_loop().is_running():
            return False
        if self._halting and task.get_loop() is not asyncio.get_running_loop():
            return False  # that thread may be waiting for this one
        return waiter not in self.helpers

    def halt(self) -> None:
        """Stop the verb as a crash would, so that it raises `Outage`. Any thread may call this."""

        def cancel() -> None:
            if task is not None and self in self._visits:
                self._halted = task.cancel()

        if not self._halting and (task := self._visits.get(self)) is not None:
            self._halting = True
            call_on(task.get_loop(), cancel)
