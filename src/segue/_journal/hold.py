"""Becoming a conversation's one writer: first in line within this runtime, and then holder of the store's lease."""

import asyncio
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._kernel.chain import Record
from .._kernel.errors import Busy
from .._kernel.events import Delta
from .._runtime.run.run import Run
from .._runtime.verbs.drive import STEPS
from .._stores.common import Outage, call_on, settle
from .._stores.protocol import Lease
from .feed import Feed
from .session import Session, caught_up
from .writer import Writer

MAX_QUEUE = 1000
_RETRY_SECONDS = 0.25
_SEIZE_SECONDS = 0.05


if TYPE_CHECKING:
    from .._runtime.runtime import Runtime


class Hold:
    """A verb that is under way, which `Runtime.close` waits for. It must be left, with or without the lease."""

    lease: Lease | None = None
    run: Run | None = None
    arrived: int | None = None
    """The journal's length when this hold began to wait."""
    _cancel_before = -1
    _called: asyncio.Future[None] | None = None
    _in_line = _halting = _halted = False

    def __init__(self, runtime: "Runtime", id: str, feed: Feed | None = None) -> None:
        self.runtime, self.id, self.feed = runtime, id, feed
        self._loop = loop = asyncio.get_running_loop()
        runtime._holds[self] = asyncio.current_task(loop)

    async def queue(self, wait: bool) -> None:
        """Take the conversation when those who came earlier are done with it."""
        runtime, id = self.runtime, self.id
        store = runtime._store
        with runtime._lock:
            if line := runtime._lines.setdefault(id, []):
                if not wait or len(line) > MAX_QUEUE:
                    raise self._busy()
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
        call_on(self._loop, self._interrupt)

    def _interrupt(self) -> None:
        if (run := self.run) is not None:
            run.cancel_before = self._cancel_before
            turn = run.state.turn
            if run.draining and turn is not None and turn.seq <= run.cancel_before and not turn.cancelling:
                run.stop()

    def outlasts(self, waiter: "asyncio.Task[Any] | None") -> bool:
        """Whether `waiter` can wait for this hold to be left: it moves, and not by way of `waiter` itself."""
        task, run = self.runtime._holds.get(self), self.run
        if task is None or task is waiter or task.done() or not self._loop.is_running():
            return False
        if self._halting and self._loop is not asyncio.get_running_loop():
            return False  # that thread may be waiting for this one
        return run is None or waiter not in run._tasks

    def halt(self) -> None:
        """Stop the verb as a crash would, so that it raises `Outage`. Any thread may call this."""

        def cancel() -> None:
            if task := self.runtime._holds.get(self):
                self._halted = task.cancel()

        if not self._halting:
            self._halting = True
            call_on(self._loop, cancel)

    def disown(self) -> None:
        """In a forked child: the hold is the parent's."""
        self._in_line = False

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
        if self.feed is not None:
            writer.sync_next()  # a stream's first event tells its reader that the message is stored
            run.on_delta = self._publish_delta
        elif self.id in runtime._watchers:
            run.on_delta = self._publish_delta
        return run

    def _publish(self, records: Sequence[Record]) -> None:
        runtime = self.runtime
        if self.feed is not None:
            self.feed.push(records)
        if runtime._watchers:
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
            if self._in_line:
                self._leave_line()
            task = self.runtime._holds.pop(self, None)
            # The task is the caller's, so the cancellation is taken back, as `asyncio.timeout` takes back its own.
            if self._halted and task is not None and not task.uncancel():
                raise Outage(
                    f"The runtime was closed before its work on conversation {self.id!r} had ended. "
                    "Call resume() to go on, or give close() a longer grace."
                ) from None

    def _leave_line(self) -> None:
        runtime = self.runtime
        with runtime._lock:
            self._in_line = False
            line = runtime._lines[self.id]
            if len(line) == 1:
                del runtime._lines[self.id]
                return
            if line[0] is self:
                line[1]._call()
            line.remove(self)

    def _call(self) -> None:
        called = self._called
        assert called is not None
        call_on(self._loop, settle, called, None)
