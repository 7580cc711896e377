"""The store and its leases."""

import asyncio
import math
import re
import threading
import time
from asyncio import Future
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4
from weakref import finalize

from msgspec.structs import replace

from ..._kernel.chain import Record
from ..._kernel.errors import StoreError
from .. import rows
from ..common import Outage, failed, forkable, lost, on_this_loop, unwritable
from ..protocol import Lease, Query, Summary
from .address import parse
from .claims import Claim
from .session import Session

T = TypeVar("T")
Named = TypeVar("Named", Query, Summary)

_NOTICE_NET = 2.0
"""Seconds after which a sleeper looks for itself, in case a notice was lost."""
_DEATH_NET = 0.5
"""The same for a lease, since a dead holder sends no notice."""

_APPEND = """SELECT append(%s, %s, %s, %s, %s, %b::float8[], %b::text[], %b::text[], %b::bytea[], %b::bytea[],
    %b::bytea[], %b::text[], %b::bytea[], %b::bigint[], %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)"""
# The claim hears notices from before this is sent, so a letter that it does not see is announced to the claim.
_ACQUIRE = "SELECT *, EXISTS (SELECT FROM letters WHERE conversation = %s) FROM acquire(%s, %s, %s, %s)"
# What a write does to the mail is part of the same statement, so neither happens without the other.
_AND_MAIL = "WITH w(done) AS MATERIALIZED ({}), m AS (UPDATE mail SET {} FROM w WHERE done AND {} = %s) TABLE w"
_BLANK = "conversation = '', request = NULL, answer = ''"
_ADMIT = _AND_MAIL.format(_APPEND, "admitted = %s", "ticket")
_ERASE = _AND_MAIL.format(_APPEND, _BLANK, "conversation")
_REMOVE = _AND_MAIL.format("SELECT remove(%s, %s)", _BLANK, "conversation")
_READ = """SELECT seq, at, kind, label, convert_to(body, 'UTF8'), salt, hash FROM events
    WHERE conversation = %s AND seq > %s ORDER BY seq LIMIT %s"""
# It steps from record to record, so that a page costs what it holds, however long the journal is.
_READ_BYTES = """WITH RECURSIVE page(seq, count, bytes) AS (
        SELECT %s::bigint, 0, 0::bigint UNION ALL
        SELECT next.seq, count + 1, bytes + size FROM page, LATERAL (
            SELECT seq, coalesce(octet_length(body), 0) AS size FROM events
            WHERE conversation = %s AND seq > page.seq ORDER BY seq LIMIT 1) AS next
        WHERE count < %s AND (count = 0 OR bytes + size <= %s))
    SELECT seq, at, kind, label, convert_to(body, 'UTF8'), salt, hash FROM events
    WHERE conversation = %s AND seq > %s AND seq <= (SELECT max(seq) FROM page) ORDER BY seq"""
_LETTERS = "SELECT number, letter FROM letters WHERE conversation = %s ORDER BY number"
_WITH_LETTERS = "SELECT conversation FROM letters GROUP BY conversation ORDER BY min(number)"
_WITHDRAW = "DELETE FROM letters WHERE conversation = %s AND number = %s RETURNING 1"
_INTERRUPT = """UPDATE leases SET interrupt = %s WHERE id = %s
    RETURNING pg_notify(current_schema(), token || ':' || interrupt || ' ' || id) IS NULL"""
_RELEASE = "DELETE FROM leases WHERE id = %s AND token = %s RETURNING set_config('synchronous_commit', 'off', true)"


class PostgresStore:
    def __init__(self, url: str, *, create: bool = True) -> None:
        self._address = parse(url)
        self._create = create
        self.forked()
        forkable.add(self)

    def __repr__(self) -> str:
        return f"PostgresStore({self._address.name!r})"

    def forked(self) -> None:
        self._session: Session | None = None
        self._lock = threading.Lock()

    def _submit(self, work: Callable[[Session], Coroutine[Any, Any, T]]) -> Future[T]:
        with self._lock:  # So that no work reaches a session after `close` has retired it.
            if self._session is None:
                self._session = Session(self._address, self._create)
                self._retire = finalize(self, self._session.retire)
                self._retire.atexit = False
            return self._session.submit(work(self._session))

    def _query(self, text: str, *values: object) -> Future[list[Any]]:
        return self._submit(lambda session: session.query(text, values))

    async def acquire(
        self, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], object] | None = None
    ) -> Lease | None:
        lease: _Lease
        claim = Claim(id, on_cancel, on_this_loop(on_mail))

        def take(session: Session) -> Coroutine[Any, Any, bool]:
            nonlocal lease
            lease = _Lease(session, claim)
            return lease.take()

        try:
            return lease if await self._submit(take) else None
        except asyncio.CancelledError:
            with suppress(RuntimeError):  # The session has ended, so the lease was not granted.
                lease.give_up()
            raise

    async def deposit(self, id: str, letter: bytes) -> int:
        async def deposit(session: Session) -> int:
            await _require_migrated(session)
            [(number,)] = await session.query("SELECT deposit(%s, %b, %s)", (id, letter, uuid4()))
            session.announce("m", id)
            return int(number)

        return await self._submit(deposit)

    def _of_letters(self, text: str, *values: object) -> Future[list[Any]]:
        async def ask(session: Session) -> list[Any]:
            await session.open()
            return await session.query(text, values) if session.migrated else []

        return self._submit(ask)

    async def letters(self, id: str) -> list[tuple[int, bytes]]:
        return await self._of_letters(_LETTERS, id)

    async def withdraw(self, id: str, number: int) -> bool:
        doubts: list[None] = []
        found = await self._submit(lambda session: session.query(_WITHDRAW, (id, number), lambda: doubts.append(None)))
        if doubts and not found:
            raise Outage(
                f"The connection to the PostgreSQL store {self._address.name} broke while something was withdrawn from "
                f"conversation {id!r}. It is gone, but may have been acted on first. Read the conversation to see."
            )
        return bool(found)

    async def with_letters(self) -> list[str]:
        return [id for (id,) in await self._of_letters(_WITH_LETTERS)]

    async def interrupt(self, id: str, seq: int) -> None:
        await self._query(_INTERRUPT, seq, id)

    async def wait(self, id: str, after: int | None, timeout: float) -> None:
        session = await self._submit(current)
        with (session.writers if after is None else session.readers).listen(id, after) as woken:
            if after is not None:
                if await self.head(id) <= after:
                    await asyncio.wait([woken], timeout=min(timeout, _NOTICE_NET))
            elif id in session.claims or await self._query(
                "SELECT 1 FROM leases WHERE id = %s AND is_live(leases)", id
            ):
                await asyncio.wait([woken], timeout=min(timeout, _DEATH_NET))

    async def read(
        self, id: str, after: int = 0, limit: int | None = None, max_bytes: int | None = None
    ) -> Sequence[Record]:
        if max_bytes is None:
            found = await self._query(_READ, id, after, limit)
        else:
            found = await self._query(
                _READ_BYTES, after, id, math.inf if limit is None else limit, max_bytes, id, after
            )
        return [Record(seq, at, _unescape(kind), _unescape(label), *rest) for seq, at, kind, label, *rest in found]

    async def head(self, id: str) -> int:
        found = await self._query("SELECT seq FROM events WHERE conversation = %s ORDER BY seq DESC LIMIT 1", id)
        return int(found[0][0]) if found else 0

    async def blobs(self, id: str, digests: Sequence[str] | None = None) -> dict[str, bytes]:
        every = "SELECT digest, data FROM blobs WHERE conversation = %s"
        if digests is None:
            return dict(await self._query(every, id))
        return dict(await self._query(every + " AND digest = ANY(%s)", id, [*map(_escape, digests)]))

    async def summaries(self, query: Query) -> Sequence[Summary]:
        return await rows.sifted(_names(query, _escape), lambda page: self._submit(partial(_select, page)))

    async def close(self) -> None:
        """Leases that are still held stay good, and their session ends with the last of them."""
        with self._lock:
            session, self._session = self._session, None
            if session is None:
                return
            self._retire()
        if not any(claim.granted for claim in list(session.claims.values())):
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(session.ended)), 3)


async def current(session: Session) -> Session:
    return session


async def _select(query: Query, session: Session) -> list[Summary]:
    await session.open()
    table = "conversations" if session.migrated else f"({rows.UNMIGRATED} FROM conversations) AS conversations"
    found = await session.query(*rows.select(query, "%s", table=table))
    return [_names(rows.from_row(row), _unescape) for row in found]


async def _require_migrated(session: Session) -> None:
    await session.open()
    if not session.migrated:
        raise StoreError(
            f"The PostgreSQL store {session.address.name} is of an older format, and is read-only to this role until "
            "it is migrated. Open it once on the primary as the owner of its tables, and then start this process again."
        )


class _Lease:
    """Its coroutines run on the session's loop, one at a time and in the order in which they were submitted."""

    def __init__(self, session: Session, claim: Claim) -> None:
        self._session = session
        self._claim = claim
        self._turn = asyncio.Lock()
        self._error: StoreError | None = None
        self._over = False
        self.token = claim.token
        self.ticket: str | None = None
        """The verb in the mail that the next append admits."""
        self._head = self.seq = 0
        self.hash = b""
        self.mail = False

    async def take(self) -> bool:
        session, claim = self._session, self._claim
        async with self._turn:
            if session.claims.setdefault(claim.id, claim) is not claim:
                return False
            try:
                await _require_migrated(session)
                while time.monotonic() >= claim.until:  # Again, if the answer took longer than the lease.
                    claim.until = session.lease_end()
                    values = (claim.id, claim.id, session.holder, claim.token, session.address.lease)
                    found = await session.query(_ACQUIRE, values)
                    if not found:
                        return False
                    [(self.seq, self.hash, self.mail)] = found
                self._head = self.seq
                claim.granted = True
                return True
            finally:
                if not claim.granted:
                    del session.claims[claim.id]
                    session.writers.wake(claim.id)

    def check(self) -> None:
        if self._error:
            raise self._error
        if self._over or self._session.inherited or time.monotonic() >= self._claim.until:
            raise lost(self._claim.id)
        if not self._session.present.is_set():
            raise Outage(
                f"The connection to the PostgreSQL store {self._session.address.name} broke, so another writer may "
                f"hold conversation {self._claim.id!r}. Call resume() when the server is back."
            )

    def append(
        self,
        records: Sequence[Record],
        blobs: Mapping[str, bytes],
        summary: Summary | None,
        sync: bool,
        taken: Sequence[int] = (),
    ) -> Future[None]:
        return self._submit(self._append, tuple(records), dict(blobs), summary, sync, list(taken), False)

    async def erase(self, marker: Record, summary: Summary) -> None:
        await self._submit(self._append, [marker], {}, summary, True, [], True)

    async def delete(self) -> None:
        await self._submit(self._delete)

    def _submit(self, write: Callable[..., Coroutine[Any, Any, None]], *arguments: object) -> Future[None]:
        id = self._claim.id

        async def in_turn() -> None:
            async with self._turn:
                if self._error is None:
                    try:
                        await write(*arguments)
                        return self._session.announce("r", id)
                    except Exception as error:
                        self._error = error if isinstance(error, StoreError) else unwritable(id, error)
                raise self._error

        return failed(lost(id)) if self._over or self._session.inherited else self._session.submit(in_turn())

    async def _append(
        self,
        records: Sequence[Record],
        blobs: Mapping[str, bytes],
        summary: Summary | None,
        sync: bool,
        taken: list[int],
        erase: bool,
    ) -> None:
        claim = self._claim
        if records and records[0].seq != self._head + 1:
            raise lost(claim.id)
        row = rows.to_row(_names(summary, _escape)) if summary else [None] * len(rows.FIELDS)
        columns = [(float(r.at), _escape(r.kind), _escape(r.label), r.body, r.salt, r.hash) for r in records]
        arrays = [list(column) for column in zip(*columns, strict=True)] or [[]] * 6
        values = [claim.id, claim.token, sync, erase, self._head, *arrays, list(blobs), list(blobs.values())]
        values += [taken, *row]
        statement, ticket, self.ticket = _APPEND, self.ticket, None
        if erase:
            statement, values = _ERASE, [*values, claim.id]
        elif ticket is not None:
            statement, values = _ADMIT, [*values, self._head + 1, ticket]
        doubts: list[None] = []
        try:
            [(written,)] = await self._session.query(statement, values, lambda: doubts.append(None))
            if not written and doubts and records:  # The attempt whose answer was lost may be what is in the way.
                there = "SELECT 1 FROM events WHERE conversation = %s AND seq = %s AND hash = %s"
                written = await self._session.query(there, (claim.id, records[-1].seq, records[-1].hash))
        except StoreError as error:
            if doubts:
                raise Outage(f"{error} The last step was written whole or not at all; resume() will see.") from None
            raise
        if not written:
            raise lost(claim.id)
        self._head += len(records)

    async def _delete(self) -> None:
        [(removed,)] = await self._session.query(_REMOVE, (self._claim.id, self.token, self._claim.id))
        if not removed:
            raise lost(self._claim.id)
        self._head = 0

    async def release(self) -> None:
        if not self._over and not self._session.inherited:
            await self.give_up()

    def give_up(self) -> Future[None]:
        self._over = True
        return self._session.submit(self._give_up())

    async def _give_up(self) -> None:
        session, claim = self._session, self._claim
        async with self._turn:
            if not claim.granted:
                return
            claim.until = 0.0
            # If the server is away, the caller need not wait for it: unrenewed, the lease ends by itself.
            await asyncio.wait([session.spawn(self._tell_server())], timeout=1)
            del session.claims[claim.id]
            session.writers.wake(claim.id)

    async def _tell_server(self) -> None:
        with suppress(StoreError):
            await self._session.query(_RELEASE, (self._claim.id, self._claim.token))
            self._session.announce("f", self._claim.id)


def _names(named: Named, change: Callable[[str], str]) -> Named:
    return replace(named, agent=named.agent and change(named.agent), operator=named.operator and change(named.operator))


def _escape(text: str) -> str:
    """PostgreSQL's text cannot hold NUL, which a name can. NUL is kept as U+0001 '0', and U+0001 as U+0001 '1'."""
    return text.replace("\1", "\0011").replace("\0", "\0010")


def _unescape(text: str) -> str:
    return re.sub("\1([01])", lambda match: chr(int(match[1])), text) if "\1" in text else text
