"""Requests and answers between the processes of a cluster, so that Temporal need carry only their tickets.

This is no queue: nothing here says who takes a request, or when. Taking and answering are fenced by a lease's token, so
a process that has been replaced can do neither.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from ..common import call_on
from .session import Session
from .store import PostgresStore, current

MAX_NOTE = 7800
"""In bytes. PostgreSQL refuses a notification of 8,000."""

_TAKE = """UPDATE mail SET taker = %s WHERE ticket = %s AND answer IS NULL AND (is_verb OR taker IS NULL OR taker = %s)
    AND writes(conversation, %s) RETURNING request, sender, arrived, admitted, cancelled"""
_ANSWER = """UPDATE mail SET answer = %s, request = NULL WHERE ticket = %s AND writes(conversation, %s) RETURNING 1"""
_CANCEL = """UPDATE mail SET cancelled = true WHERE conversation = %s AND answer IS NULL AND (
        ticket = (SELECT ticket FROM mail WHERE conversation = %s AND is_verb AND answer IS NULL
                  ORDER BY taker IS NULL, posted < now() - interval '1 minute', posted LIMIT 1)
        OR NOT is_verb AND NOT EXISTS (SELECT FROM leases WHERE id = conversation AND is_live(leases)))
    RETURNING ticket, taker, is_verb, is_verb AND admitted IS NULL"""
_ORPHANS = """SELECT ticket FROM mail WHERE conversation = %s AND is_verb AND taker IS NOT NULL AND answer IS NULL
    AND NOT EXISTS (SELECT FROM leases WHERE id = conversation AND is_live(leases)) ORDER BY posted"""
_NEXT = """SELECT ticket FROM mail WHERE conversation = %s AND is_verb AND answer IS NULL
    AND (taker IS NOT NULL OR posted > now() - interval '1 minute') ORDER BY posted LIMIT 1"""
_SWEEP = """DELETE FROM mail WHERE posted < now() - interval '1 day'
    AND (answer IS NOT NULL OR posted < now() - interval '7 days' AND (taker IS NULL OR NOT is_verb))"""


class Taken(NamedTuple):
    request: bytes
    sender: str
    arrived: int
    """The journal's length when it was posted."""
    admitted: int | None
    """The first event that it gave rise to, if an earlier taker got that far."""
    cancelled: bool


class Progress(NamedTuple):
    taker: str | None
    admitted: int | None
    answer: bytes | None
    """Empty if the conversation was erased."""


class Mail:
    """One process's end of one ticket. Notes that are sent to `address` reach its listener."""

    def __init__(self, store: PostgresStore, session: Session, ticket: str) -> None:
        self._query, self._session = store._query, session
        self.ticket = ticket
        self.key = secrets.token_hex(8)
        self.address = f"{session.own} {self.key}"

    def note(self, address: str, text: str) -> None:
        channel, _, key = address.partition(" ")
        self._session.note(channel, key, text)

    async def post(self, id: str, request: bytes, *, room: int | None) -> bool:
        """Store a request durably. A verb has `room`, and is refused if more than so many are ahead of it."""
        values = (self.ticket, id, room is not None, request, self.address, room)
        [(posted,)] = await self._query("SELECT post(%s, %s, %s, %b, %s, %s)", *values)
        return bool(posted)

    async def request(self) -> bytes | None:
        found = await self._query("SELECT request FROM mail WHERE ticket = %s AND NOT cancelled", self.ticket)
        return found[0][0] if found else None

    async def take(self, token: int) -> Taken | None:
        """The request, unless it is answered or gone, or the lease `token` is. Only a verb can be taken twice."""
        found = await self._query(_TAKE, self.address, self.ticket, self.address, token)
        return Taken(*found[0]) if found else None

    async def answer(self, token: int, answer: bytes) -> bool:
        return bool(await self._query(_ANSWER, answer, self.ticket, token))

    async def progress(self) -> Progress | None:
        found = await self._query("SELECT taker, admitted, answer FROM mail WHERE ticket = %s", self.ticket)
        return Progress(*found[0]) if found else None

    def discard(self) -> None:
        self._query("DELETE FROM mail WHERE ticket = %s RETURNING 1", self.ticket)

    async def withdraw(self, *, even_if_taken: bool) -> Progress | None:
        """Remove the request, so that nobody can take it, and say how far it had got."""
        statement = "DELETE FROM mail WHERE ticket = %s AND (%s OR taker IS NULL) RETURNING taker, admitted, answer"
        found = await self._query(statement, self.ticket, even_if_taken)
        return Progress(*found[0]) if found else None

    async def cancel(self, id: str) -> list[tuple[str, str | None, bool, bool]]:
        """Mark the verb whose turn it is, and leaves whose writer has died.

        Gives the ticket and the taker of each, whether it is a verb, and whether the journal does not yet know of it.
        """
        return await self._query(_CANCEL, id, id)

    async def next_verb(self, id: str) -> str | None:
        """The ticket of the verb that is next or under way. An old one that nobody took may have lost its sender."""
        return next((ticket for (ticket,) in await self._query(_NEXT, id)), None)

    async def orphans(self, id: str) -> list[str]:
        """The tickets of the verbs whose taker went away without answering."""
        return [ticket for (ticket,) in await self._query(_ORPHANS, id)]

    async def sweep(self) -> None:
        """Remove what was left behind by senders that died."""
        await self._query(_SWEEP + " RETURNING 1")


@asynccontextmanager
async def mail_for(
    store: PostgresStore, ticket: str = "", listener: Callable[[str], object] | None = None
) -> AsyncIterator[Mail]:
    """`listener` is called on the caller's event loop."""
    session, loop = await store._submit(current), asyncio.get_running_loop()
    mail = Mail(store, session, ticket)
    if listener is not None:
        session.listeners[mail.key] = lambda text: call_on(loop, listener, text)
    try:
        yield mail
    finally:
        session.listeners.pop(mail.key, None)
