"""A process's presence on the server: a pool, and one more connection that listens and shows that it is alive.

All of it runs on an event loop of its own. So any thread's loop can use the store, and a busy one loses no lease.
"""

import asyncio
import concurrent.futures
import os
import secrets
import threading
import time
from asyncio import Future
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg import AsyncConnection, sql
from psycopg_pool import AsyncConnectionPool, PoolClosed

from ..._kernel.errors import StoreError
from ..common import Sleepers, call_on, forkable, settle
from . import schema
from .address import Address
from .claims import Claim, renewed
from .connections import cut_after, refuse_transaction_pooler

T = TypeVar("T")

_TRUSTED = 0.9
"""The share of a lease that its holder counts on. The rest allows for clocks that run at different rates."""
# A write that need not wait for the disk says so itself. A server's or role's default must not say it for the others.
_SETTINGS = """SET search_path = {}; SET lock_timeout = '10s'; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""
_RENEW = """UPDATE leases SET expires = clock_timestamp() + %s * interval '1 second'
    WHERE expires > clock_timestamp() AND id = ANY (ARRAY(
        SELECT id FROM leases JOIN unnest(%s::text[], %s::bigint[]) AS mine(id, token) USING (id, token)
        FOR UPDATE OF leases))
    RETURNING leases.token, interrupt, (SELECT max(number) FROM letters WHERE conversation = leases.id)"""
_RENEW_UNLOCKED = _RENEW.replace("OF leases", "OF leases SKIP LOCKED")
_NOTES = """SELECT count(pg_notify(channel, note)), set_config('synchronous_commit', 'off', true)
    FROM unnest(%s::text[], %s::text[]) AS notes(channel, note)"""


class Session:
    def __init__(self, address: Address, create: bool) -> None:
        self.address = address
        self.holder = secrets.randbits(63)
        self.own = f"segue.{self.holder}"
        """The channel that no other session hears."""
        self.claims: dict[str, Claim] = {}
        self.readers = Sleepers()
        self.writers = Sleepers()
        self.present = asyncio.Event()
        """Set while the server can see that this process is alive. Otherwise anyone may take its leases."""
        self.channel = address.schema or ""
        """The schema's name, which also names its notifications."""
        self.migrated = True
        """False for an older store that this role may only read."""
        self.inherited = False
        self.ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._retired = asyncio.Event()
        self._create = create
        self._socket: int | None = None
        self._opening: asyncio.Task[None] | None = None
        self._fault: Exception = TimeoutError()
        self._left = 0.0
        self._slots = asyncio.Semaphore(address.pool)
        self.listeners: dict[str, Callable[[str], None]] = {}
        """Who gets the notes that are sent to this session alone, by key."""
        self._notes: list[tuple[str, str]] = []
        self._has_notes = asyncio.Event()
        self._news: set[str] = set()
        self._has_news = asyncio.Event()
        self._calls: set[asyncio.Task[Any]] = set()
        self._chores: list[asyncio.Task[None]] = []
        self._pool: AsyncConnectionPool[Any] | None = None
        self._loop = asyncio.SelectorEventLoop()
        threading.Thread(target=self._serve, name="segue-postgres", daemon=True).start()
        forkable.add(self)

    def _serve(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._live())
        finally:
            self.ended.set_result(None)

    def forked(self) -> None:
        self.inherited = True
        _inherited.append(self)
        if self._socket is not None:  # Or the parent would seem alive for as long as this child is.
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), self._socket, inheritable=False)
            self._socket = None

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `work` on the session's loop, to its end, even if the caller stops waiting."""
        future: Future[T] = asyncio.get_running_loop().create_future()

        async def report() -> None:
            try:
                outcome: object = await work
            except Exception as error:
                outcome = error
            call_on(future.get_loop(), settle, future, outcome)

        self._loop.call_soon_threadsafe(self.spawn, report())
        return future

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = self._loop.create_task(work)
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        return task

    async def query(self, text: str, values: Sequence[object], on_doubt: Callable[[], None] | None = None) -> list[Any]:
        """The rows of one statement. If its connection breaks or hangs, `on_doubt` is called and it is sent again."""
        asked = self._loop.time()
        await self.open()
        async with self._slots:
            return await self._execute(text, values, on_doubt, asked)

    async def _execute(
        self, text: str, values: Sequence[object], on_doubt: Callable[[], None] | None, asked: float
    ) -> list[Any]:
        silences = 0
        for attempts_left in reversed(range(self.address.pool + 3)):  # Each pooled connection may have broken.
            pool, db = await self._borrow(asked)
            try:
                # The second try gets longer, in case it is the statement that is slow and not the connection.
                with cut_after(db, self.address.silence * (1 + silences)) as cuts:
                    return list(await (await db.execute(text, values, binary=True)).fetchall())
            except psycopg.Error as error:
                if db.broken and on_doubt:
                    on_doubt()
                if (silences := silences + len(cuts)) > 1:
                    raise self.address.silent() from None
                if not db.broken or not attempts_left:
                    raise self.address.explain(error) from None
            finally:
                await pool.putconn(db)
        raise AssertionError("the last attempt returns or raises")

    async def _borrow(self, asked: float) -> tuple[AsyncConnectionPool[Any], AsyncConnection[Any]]:
        while True:
            try:
                if not self.present.is_set():
                    async with asyncio.timeout_at(max(self._left + self.address.patience, asked + 1)):
                        await self.present.wait()
                pool = self._pool
                assert pool is not None
                return pool, await pool.getconn(2 * self.address.silence)
            except PoolClosed:
                await asyncio.sleep(0)  # The server went away while this call waited.
            except (TimeoutError, psycopg.Error) as error:
                raise self.address.explain(error if self.present.is_set() else self._fault) from None

    async def open(self) -> None:
        """Callers share one attempt. If it fails, the next caller makes another."""
        if self._pool is not None:
            return
        if self._opening is None or self._opening.done():
            self._opening = self.spawn(self._start())
        await asyncio.shield(self._opening)

    async def _start(self) -> None:
        try:
            db = await self._connect()
        except (psycopg.Error, UnicodeError) as error:
            raise self.address.explain(error) from None
        await self._arrive()
        chores = (self._listen(db), self._renew(), self._tell(), self._deliver())
        self._chores = [asyncio.create_task(chore) for chore in chores]

    async def _arrive(self) -> None:
        """Each stay has a new pool: the last one's connections are dead, and it would be slow to replace them."""
        pool: AsyncConnectionPool[Any] = AsyncConnectionPool(
            kwargs={**self.address.parameters, "autocommit": True},
            configure=self._configure,
            min_size=1,
            max_size=self.address.pool + 1,  # Renewals take no slot, so that they never queue behind other calls.
            open=False,
        )
        await pool.open()
        self._pool = pool
        self.present.set()

    async def _configure(self, db: AsyncConnection[Any]) -> None:
        with cut_after(db, self.address.silence):
            await db.execute(sql.SQL(_SETTINGS).format(sql.Identifier(self.channel)))

    async def _connect(self) -> AsyncConnection[Any]:
        parameters: dict[str, Any] = self.address.parameters
        db = await AsyncConnection.connect(autocommit=True, **parameters)
        try:
            if self._pool is None:  # Before any setting is made, which a pooler would pass on to its other clients.
                await refuse_transaction_pooler(db, self.address)
            if not self.channel:
                [(self.channel,)] = await (await db.execute("SELECT current_schema()")).fetchall()
            if not self.channel:
                raise StoreError(f"No schema on the search path of {self.address.name} exists. Use ?schema=NAME.")
            await self._configure(db)
            self.migrated = await schema.prepare(db, self.channel, self.address.name, create=self._create)
            await db.execute("SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'")
            await db.execute("SELECT pg_advisory_lock(%s)", (self.holder,))
            with suppress(psycopg.errors.ReadOnlySqlTransaction):  # A standby can be read, but tells of nothing.
                await db.execute(sql.SQL("LISTEN {}; LISTEN {}").format(*map(sql.Identifier, (self.channel, self.own))))
        except BaseException:
            await db.close()
            raise
        self._socket = db.fileno()
        return db

    async def _listen(self, db: AsyncConnection[Any]) -> None:
        while True:
            try:
                async for notice in db.notifies():
                    (self._hear_note if notice.channel == self.own else self._hear)(notice.payload)
            except psycopg.Error as error:
                self._fault = error
            finally:
                self.present.clear()
                self._left, self._socket = self._loop.time(), None
                await db.close()
                assert self._pool is not None
                await self._pool.close(timeout=1)
            db = await self._return()
            await self._arrive()

    async def _return(self) -> AsyncConnection[Any]:
        """Connect again, and learn which leases are still ours before anybody counts on one."""
        pause = 0.02
        while True:
            db = None
            try:
                db = await self._connect()
                if claims := self._held():
                    values, until = self._renewal(claims)
                    with cut_after(db, self.address.silence):
                        rows = await (await db.execute(_RENEW, values)).fetchall()
                    for claim in renewed(claims, rows, until):
                        claim.until = 0.0
                return db
            except (psycopg.Error, StoreError) as error:
                self._fault, self._socket = error, None
                if db:
                    await db.close()
            await asyncio.sleep(pause := min(pause * 1.5, 0.5))

    def _hear(self, notice: str) -> None:
        """A notice is `KIND ID`: r for new records, f for a free lease, m for mail, or `TOKEN:SEQ` to interrupt."""
        kind, _, id = notice.partition(" ")
        token, _, seq = kind.partition(":")
        if kind in ("r", "f"):
            (self.readers if kind == "r" else self.writers).wake(id)
        elif (claim := self.claims.get(id)) and kind == "m":
            claim.on_mail()
        elif claim and str(claim.token) == token and seq.lstrip("-").isdecimal():
            claim.interrupt(int(seq), again=True)

    def announce(self, kind: str, id: str) -> None:
        self._hear(notice := f"{kind} {id}")
        self._news.add(notice)
        self._has_news.set()

    async def _tell(self) -> None:
        """Send notices in batches, apart from the writes: commits that notify take turns at the server's disk."""
        while True:
            await self._has_news.wait()
            await self._send_news()
            await asyncio.sleep(0.02)

    async def _send_news(self) -> None:
        self._has_news.clear()
        news = list(self._news)
        self._news.clear()
        with suppress(StoreError):  # Sleepers also wake by themselves.
            await self.query("SELECT count(pg_notify(%s, unnest)) FROM unnest(%s::text[])", (self.channel, news))

    def _hear_note(self, note: str) -> None:
        """A note is `NUMBER KEY TEXT`. The number keeps the server from folding equal notes into one."""
        key, _, text = note.partition(" ")[2].partition(" ")
        if listener := self.listeners.get(key):
            listener(text)

    def note(self, channel: str, key: str, text: str) -> None:
        """Send one listener a note. Notes keep their order, and may be lost. Safe from any thread."""

        def queue() -> None:
            self._notes.append((channel, f"{len(self._notes)} {key} {text}"))
            self._has_notes.set()

        call_on(self._loop, queue)

    async def _deliver(self) -> None:
        while True:
            await self._has_notes.wait()
            self._has_notes.clear()
            notes, self._notes = self._notes, []
            await self.spawn(self._send_notes(notes))  # As a call, so that a retiring session waits for it.

    async def _send_notes(self, notes: list[tuple[str, str]]) -> None:
        with suppress(StoreError):
            await self.query(_NOTES, ([channel for channel, _ in notes], [text for _, text in notes]))

    def lease_end(self) -> float:
        """Until when a lease that is asked for now can be counted on."""
        return time.monotonic() + self.address.lease * _TRUSTED

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(min(self.address.lease / 4, 2))
            if claims := self._held():
                self.spawn(self._renew_all(claims))  # Not awaited, so that one that hangs does not hold up the next.

    async def _renew_all(self, claims: list[Claim]) -> None:
        """A write locks its lease's row, perhaps on a frozen connection. Only that lease may have to wait for it."""
        values, until = self._renewal(claims)
        with suppress(StoreError):  # If this goes on, the leases run out, which their holders see.
            rows = await self._execute(_RENEW_UNLOCKED, values, None, self._loop.time())
            for claim in renewed(claims, rows, until):
                if claim.until and not claim.renewing_alone:
                    claim.renewing_alone = True
                    self.spawn(self._renew_alone(claim))

    async def _renew_alone(self, claim: Claim) -> None:
        values, until = self._renewal([claim])
        with suppress(StoreError):
            if renewed([claim], await self.query(_RENEW, values), until):
                claim.until = 0.0
        claim.renewing_alone = False

    def _held(self) -> list[Claim]:
        now = time.monotonic()
        return [claim for claim in self.claims.values() if claim.granted and claim.until > now]

    def _renewal(self, claims: list[Claim]) -> tuple[Sequence[object], float]:
        return (self.address.lease, [c.id for c in claims], [c.token for c in claims]), self.lease_end()

    def retire(self) -> None:
        """End the session once its calls have finished and its leases are given up. Safe from any thread."""
        if not self.inherited:
            call_on(self._loop, self._retired.set)

    async def _live(self) -> None:
        await self._retired.wait()
        while self._calls or self.claims or (self._notes and self._chores):
            await (asyncio.wait(self._calls) if self._calls else asyncio.sleep(0.05))
        if self._news and self.present.is_set():
            await self._send_news()
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)


_inherited: list[Session] = []
"""A child never closes its parent's sessions, nor lets them be collected: they share their connections."""
