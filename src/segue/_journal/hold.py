"""Becoming a conversation's one writer: first within this process, and then as holder of the store's lease."""

import asyncio
from collections import deque
from collections.abc import Sequence

from .._kernel.chain import Record
from .._kernel.errors import StoreError
from .._kernel.events import Delta
from .._stores.protocol import Lease
from .feed import Feed
from .journals import Journals
from .mailbox import Mailbox, busy
from .session import Session, caught_up
from .writer import Writer

_RETRY_SECONDS = 0.25
_SEIZE_SECONDS = 0.05


class Hold(Mailbox):
    """A hold that has been first must be left, whether or not it got the lease."""

    lease: Lease | None = None
    writer: Writer | None = None
    feeds: tuple[Feed, ...] = ()
    """The streams of the verbs that the holder is working for."""

    def __init__(self, journals: Journals, id: str) -> None:
        self.journals, self.id = journals, id
        self.loop = asyncio.get_running_loop()
        self.mail = deque()

    async def queue(self, wait: bool) -> None:
        """Take the conversation when whoever has it is done."""
        while (first := self.journals.holds.setdefault(self.id, self)) is not self:
            if not wait:
                raise busy(self.id)
            await first.left(_RETRY_SECONDS)
        store = self.journals.store
        while (lease := await store.acquire(self.id, self.evict, self.letter_came)) is None:
            if not wait:
                raise busy(self.id)
            await store.wait(self.id, None, _RETRY_SECONDS)
        self.lease = lease

    async def seize(self) -> None:
        """Have whoever has the conversation cancel everything, and take it."""
        store, id = self.journals.store, self.id
        while (first := self.journals.holds.setdefault(id, self)) is not self:
            first.evict()
            await store.interrupt(id, await store.head(id))  # The first may itself be waiting for the lease.
            await first.left(_SEIZE_SECONDS)
        while (lease := await store.acquire(id, self.evict)) is None:
            await store.interrupt(id, await store.head(id))
            await store.wait(id, None, _SEIZE_SECONDS)
        self.lease = lease

    async def write(self, session: Session | None = None) -> Writer:
        """A writer that has all of the journal folded, or that starts from `session`."""
        journals, lease = self.journals, self.lease
        assert lease is not None
        if session is None:
            session = journals.sessions.take(self.id)
            if session.state.seq != lease.seq or (lease.seq and session.hash != lease.hash):
                session = await caught_up(journals.store, session)
        self.state = session.state
        writer = self.writer = Writer(session, lease, self.publish)
        return writer

    async def stored(self) -> Session | None:
        if (writer := self.writer) is None or not writer.accepted or self.loop is not asyncio.get_running_loop():
            return None
        if writer.pending is not None:
            await asyncio.wait([writer.pending], timeout=_RETRY_SECONDS)
        if writer.closed or writer.records or writer.pending is not None:
            return None
        try:
            writer.lease.check()
        except StoreError:  # Another process may have gone further.
            return None
        return writer.session

    def publish(self, records: Sequence[Record]) -> None:
        journals = self.journals
        if self.feeds or journals.watchers:
            for feed in (*self.feeds, *journals.watchers.get(self.id, ())):
                feed.push(records)
        if journals.observers.all:
            journals.observers.tell(self.id, records)

    def publish_delta(self, delta: Delta) -> None:
        for feed in (*self.feeds, *self.journals.watchers.get(self.id, ())):
            feed.push_delta(delta, None if self.state is None else self.state.seq)

    async def leave(self, sound: bool = True) -> None:
        """Unless the fold is `sound`, it is not kept for the next verb."""
        journals, writer = self.journals, self.writer
        self.writer = self.on_mail = None  # These refer back to this hold.
        try:
            if writer is not None:
                writer.closed = True
                if writer.records and writer.accepted:
                    writer.flush()  # after an interruption: the results that had come in
            if self.lease is not None:
                await self.lease.release()
            if sound and writer is not None and not writer.records and writer.pending is None:
                for evicted in journals.sessions.put(writer.session):
                    evicted.state.dismantle()
        finally:
            self.lease, self.over = None, True
            if journals.holds.get(self.id) is self:
                del journals.holds[self.id]
            if self.mail or self.behind:
                self.bounce()
