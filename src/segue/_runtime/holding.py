"""Becoming a conversation's one writer: first in line within this runtime, and then holder of the store's lease."""

import asyncio
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from .._kernel.chain import Record
from .._kernel.errors import Busy
from .._kernel.events import Delta
from .._stores.protocol import Lease
from .driver import STEPS
from .feed import Feed
from .run import Run
from .session import Session, caught_up
from .writer import Writer

if TYPE_CHECKING:
    from .runtime import Runtime

MAX_QUEUE = 1000
_RETRY_SECONDS = 0.25
_SEIZE_SECONDS = 0.05
_lock = threading.Lock()


class Hold:
    """Every hold that was entered must be left, whether or not it got the lease."""

    lease: Lease | None = None
    run: Run | None = None
    arrived: int | None = None
    """The journal's length when this hold began to wait."""
    _cancel_before = -1
    _called: asyncio.Future[None] | None = None
    _in_line = False

    def __init__(self, runtime: "Runtime", id: str, feed: Feed | None = None) -> None:
        self.runtime, self.id, self.feed = runtime, id, feed
        self._loop = asyncio.get_running_loop()

    async def queue(self, wait: bool) -> None:
        """Take the conversation when those who came earlier are done with it."""
        store, id = self.runtime._store, self.id
        with _lock:
            line = self.runtime._lines.setdefault(id, [])
            if line and (not wait or len(line) > MAX_QUEUE):
                raise self._busy()
            if line:
                self._called = self._loop.create_future()
            line.append(self)
            self._in_line = True
        if self._called is not None:
            self.arrived = await store.head(id)
            await self._called
        while (lease := await store.acquire(id, self.cancel)) is None:
            if not wait:
                raise self._busy()
            if self.arrived is None:
                self.arrived = await store.head(id)
            await store.wait(id, None, _RETRY_SECONDS)
        self.lease = lease

    def _busy(self) -> Busy:
        return Busy(f"conversation {self.id!r} is in the middle of a turn. Try again when that has ended.")

    async def seize(self, every_turn: bool) -> int:
        """Have the writer cancel its turn, and take the conversation. Gives the last event that was meant.

        Unless `every_turn` is meant, this gives up, with no lease, once a later turn has begun.
        """
        runtime, store, id = self.runtime, self.runtime._store, self.id
        if line := runtime._lines.get(id):  # its turn may not be in the store yet
            holder = line[0]
            holder.cancel(sys.maxsize)
            while holder._in_line and holder.lease is not None:
                await store.wait(id, None, _SEIZE_SECONDS)
                await asyncio.sleep(0)
        meant = await store.head(id)
        while (lease := await store.acquire(id, self.cancel)) is None:
            await store.interrupt(id, await store.head(id) if every_turn else meant)
            await store.wait(id, None, _SEIZE_SECONDS)
            if not every_turn and any(record.kind == "began" for record in await store.read(id, meant)):
                return meant
        self.lease = lease
        return meant

    def cancel(self, seq: int) -> None:
        """Cancel the turn, if it began at or before event `seq`. Any thread may call this."""
        self._cancel_before = max(self._cancel_before, seq)
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._interrupt)

    def _interrupt(self) -> None:
        if (run := self.run) is not None:
            run.cancel_before = self._cancel_before
            turn = run.state.turn
            if run.draining and turn is not None and turn.seq <= run.cancel_before and not turn.cancelling:
                run.stop()

    async def session(self) -> Session:
        runtime, lease = self.runtime, self.lease
        assert lease is not None
        session = runtime._sessions.take(self.id)
        if session.state.seq != lease.seq or (lease.seq and session.hash != lease.hash):
            session = await caught_up(runtime._store, session)
        return session

    def start(self, session: Session) -> Run:
        runtime = self.runtime
        assert self.lease is not None
        writer = Writer(session, self.lease, self._publish)
        run = self.run = Run(runtime, writer, STEPS)
        run.cancel_before = self._cancel_before
        if self.feed is not None or self.id in runtime._watchers:
            run.on_delta = self._publish_delta
        return run

    def _publish(self, records: Sequence[Record]) -> None:
        runtime = self.runtime
        if self.feed is not None:
            self.feed.push(records)
        for feed in runtime._watchers.get(self.id, ()):
            feed.push(records)
        if runtime._observers.all:
            runtime._observers.tell(self.id, records)

    def _publish_delta(self, delta: Delta) -> None:
        if self.feed is not None:
            self.feed.push_delta(delta)
        for feed in self.runtime._watchers.get(self.id, ()):
            feed.push_delta(delta)

    async def leave(self) -> None:
        run, self.run = self.run, None
        try:
            if run is not None and run.admitted:
                run.writer.flush()  # after an interruption: the results that had come in
            if self.lease is not None:
                await self.lease.release()
            if run is not None and not run.writer.records and run.writer.pending is None and run.fault is None:
                for evicted in self.runtime._sessions.put(run.writer.session):
                    evicted.state.dismantle()
        finally:
            self.lease = None  # which refers back to this hold
            self._leave_line()

    def _leave_line(self) -> None:
        with _lock:
            if not self._in_line:
                return
            self._in_line = False
            line = self.runtime._lines[self.id]
            was_first = line[0] is self
            line.remove(self)
            if not line:
                del self.runtime._lines[self.id]
            elif was_first:
                line[0]._call()

    def _call(self) -> None:
        called = self._called
        assert called is not None
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(lambda: None if called.done() else called.set_result(None))
