"""Writing one conversation: an event is chained and applied at once, and stored at the next commit."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from time import time
from typing import get_args

from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.apply import apply
from .._kernel.chain import Record, link
from .._kernel.codec import UNREADABLE, encode, read, storable
from .._kernel.content import Content, Media, Part, Text, flaw
from .._kernel.frames import Node
from .._stores.protocol import Lease
from .salts import new_salt
from .session import Session

# The events after which a conversation's row in the index is out of date.
_INDEXED = {
    ev.Received,
    ev.Began,
    ev.Resumed,
    ev.Cancelled,
    ev.Ended,
    ev.Paused,
    ev.Decided,
    ev.Renamed,
    ev.Forked,
    ev.Late,
}

_NOTABLE = _INDEXED | {kind for kind in get_args(ev.Stored) if kind._durable is not ev.Event._durable}


def stored_form(content: Content, blobs: dict[str, bytes]) -> Content:
    """`content` with its attachments' bytes moved to `blobs`."""
    if isinstance(content, str):
        return content
    parts: list[Part] = []
    for part in content:
        if problem := flaw(part):
            part = Text(f"(An attachment was left out: {problem})")
        elif isinstance(part, Media) and (part.data or not part.digest):
            digest = sha256(part.data).hexdigest()
            blobs[digest] = part.data
            part = replace(part, data=b"", digest=digest)
        parts.append(part)
    return tuple(parts)


class Writer:
    def __init__(self, session: Session, lease: Lease, publish: Callable[[Sequence[Record]], None]) -> None:
        self.session = session
        self.state = session.state
        self.lease = lease
        self.key = session.key_to_write()
        self.records: list[Record] = []
        self.blobs: dict[str, bytes] = {}
        self.pending: asyncio.Future[None] | None = None
        """The latest append that is still under way, or that failed."""
        self._publish = publish
        self._sync = self._reindex = False

    def emit(self, node: Node, event: ev.Event, path: tuple[str, ...] | None = None) -> None:
        """What is applied is the event as it is read back, so the fold is the one that any other process would make.

        One that cannot be read back raises `InvalidInput`, before the fold or this writer has changed.
        """
        state, session = self.state, self.session
        event.seq = seq = state.seq + 1
        event.at = at = time()
        event.path = path or node.path
        event.frame = node.frame_id
        try:
            event = read(body := encode(event))
        except UNREADABLE:
            event = read(body := storable(event))
        apply(state, event)
        salt, kind, label = new_salt(), event.kind, event._label()
        session.hash = hash = link(session.hash, sha256(salt + body).digest(), seq, at, kind, label, self.key)
        session.weight += len(body)
        self.records.append(Record(seq, at, kind, label, body, salt, hash))
        if type(event) in _NOTABLE:
            self._reindex |= type(event) in _INDEXED
            self._sync |= event._durable()

    def sync_next(self) -> None:
        """Have the next commit reach the disk, because somebody will take it for an acknowledgement."""
        self._sync = True

    def flush(self) -> asyncio.Future[None] | None:
        """Hand the store what has been emitted, and give what must finish before anything depends on it."""
        if records := self.records:
            blobs, summary, sync = self.blobs, None, self._sync
            self.records, self.blobs, self._sync = [], {}, False
            if self._reindex:
                summary, self._reindex = self.session.summary(), False
            append = self.lease.append(records, blobs, summary, sync)
            if append is None and self.pending is None:
                self._publish(records)
            elif append := append or self.pending:  # An earlier append that has just ended is still to be published.
                self.pending = append
                append.add_done_callback(partial(self._appended, records))
        return self.pending

    def _appended(self, records: list[Record], append: asyncio.Future[None]) -> None:
        if not append.cancelled() and append.exception() is None:
            if self.pending is append:
                self.pending = None
            self._publish(records)
