"""Writing one conversation: an event is chained and applied at once, and stored at the next commit."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from typing import Any, get_args

from msgspec.structs import replace

from .. import _clock
from .._kernel import events as ev
from .._kernel.apply import apply
from .._kernel.chain import FORMAT, Record, link
from .._kernel.codec import UNREADABLE, encode, read, storable
from .._kernel.content import Content, Media, Part, Text, flaw
from .._kernel.errors import InvalidInput
from .._kernel.frames import Call, Node
from .._kernel.turns import floor_after
from .._kernel.writes import Data
from .._stores.protocol import Lease
from .salts import new_salt, pooled_salt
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
    ev.Posted,
    ev.Fired,
    ev.Dropped,
    ev.Imported,
    ev.Seated,
    ev.Taken,
    ev.Said,
    ev.Released,
    ev.Endorsed,
    ev.Reported,
}

_SYNC, _REINDEX = 1, 2
_NEEDS = {
    each.kind: needs
    for each in get_args(ev.Stored)
    if (needs := _SYNC * issubclass(each, ev.Durable) | _REINDEX * (each in _INDEXED))
}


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
    taken: tuple[int, ...] = ()
    """The letters that the next commit removes from the mailbox."""
    accepted = False
    """What has been emitted is meant. Until then nobody flushes it, so that a refusal changes nothing."""
    closed = False
    _needs = 0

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

    def emit(self, node: Node, event: ev.Event, path: tuple[str, ...] | None = None) -> None:
        """What is applied is the event as it is read back, so the fold is the one that any other process would make.

        One that cannot be read back raises `InvalidInput`, before the fold or this writer has changed.
        """
        event.seq = seq = self.state.seq + 1
        event.at = at = _clock.now()
        event.path = path or node.path
        event.frame = node.frame_id
        try:
            event = read(body := encode(event))
        except UNREADABLE:
            event = read(body := storable(event))
        label = event._label()
        apply(self.state, event)
        try:
            salt = pooled_salt()
        except IndexError:
            salt = new_salt()
        session = self.session
        kind = event.kind
        session.hash = link(session.hash, sha256(salt + body).digest(), seq, at, kind, label, self.key)
        self.records.append(Record(seq, at, kind, label, body, salt, session.hash))
        session.weight += len(body)
        if kind in _NEEDS:
            self._needs |= _NEEDS[kind]

    def extend(self) -> None:
        """Call this before an event with a field that changes control, and that format 1 did not begin with."""
        if not self.state.extended:
            self.emit(self.state.root, ev.Extended())

    def open(self, owner: str, metadata: Data) -> None:
        """Begin a conversation, or give one that was redacted its owner's metadata again."""
        state = self.state
        if state.nonce:
            used = state.metadata or state.told or state.root.history or state.root.waiting or state.timers
            if not metadata or used or state.person or (state.owner and owner not in ("", state.owner)):
                return
            owner = state.owner
        self.emit(state.root, ev.Opened(FORMAT, new_salt()[:12].hex(), owner, metadata, self.key is not None))

    def end_turn(self, status: ev.Status, content: Content = "", json: bool = False, reason: str = "") -> None:
        root, claim = self.state.root, self.state.person
        floor = root.stack[-1].agent if status in ("paused", "failed") else floor_after(root)
        self.emit(root, ev.Ended(status, floor if claim is None else claim.name, content, json, reason, root.rung))

    def announce(self, node: Node, name: str, data: Any) -> None:
        """Record what a tool or a callback gave to `ctx.emit`."""
        if self.closed:
            raise InvalidInput("ctx.emit was called after its turn had ended. Call it before the callback returns.")
        self.emit(node, ev.Emitted(node.id if isinstance(node, Call) else "", name, data))

    def sync_next(self) -> None:
        """Have the next commit reach the disk, because somebody will take it for an acknowledgement."""
        self._needs |= _SYNC

    def flush(self) -> asyncio.Future[None] | None:
        """Hand the store what has been emitted, and give what must finish before anything depends on it."""
        if records := self.records:
            self.records = []
            summary = None
            # A tool's result can set a timer, and any event can be the one that leaves a task at rest.
            if self._needs >= _REINDEX or (self.state.extended and (self.state.root.working or self.state.timers)):
                summary = self.session.summary()
            append = self.lease.append(records, self.blobs, summary, self._needs & _SYNC > 0, self.taken)
            self.blobs, self._needs, self.taken = {}, 0, ()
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
