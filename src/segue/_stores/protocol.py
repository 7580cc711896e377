"""What the runtime asks of a store.

A store keeps records and blobs by conversation, and lets one writer at a time hold each conversation. Anybody may
leave that writer a letter. The store knows nothing of what events and letters mean. One store object may be used from
several threads and event loops. It opens itself on first use, and again after `close`. Every fault is a `StoreError`
that names the cause and the fix.
"""

from asyncio import Future
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from .._kernel.chain import Record
from .._kernel.pauses import Pause


class Summary(Struct, frozen=True, gc=False):
    """A conversation's row in the index. It is derived from the journal, and written in the same transaction."""

    id: str
    status: str
    agent: str
    owner: str
    metadata: dict[str, Any]
    created: float
    updated: float
    turns: int
    pending: tuple[Pause, ...]
    deadline: float | None
    """The earliest deadline among `pending`."""
    wake: float | None = None
    """When the earliest timer is due."""
    operator: str | None = None
    """The person who has claimed the floor."""
    waiting: float | None = None
    """Since when a person's seat has waited unclaimed."""
    tasks: int = 0
    """How many background tasks can move, even though the turn may be done."""

    @property
    def due(self) -> float | None:
        """The earlier of `deadline` and `wake`."""
        return min((at for at in (self.deadline, self.wake) if at is not None), default=None)


class Query(Struct, frozen=True, kw_only=True):
    """Which summaries to list. They come newest first, by (`updated`, `id`), unless `due` is given."""

    id: str | None = None
    status: str | None = None
    owner: str | None = None
    agent: str | None = None
    operator: str | None = None
    metadata: Mapping[str, Any] | None = None
    """Only those whose metadata has each of these keys, with an equal value."""
    waiting: bool = False
    """Only those in which a person's seat waits unclaimed."""
    tasks: bool = False
    """Only those with background tasks that can move."""
    updated_before: float | None = None
    pending: bool = False
    """Only those with open pauses."""
    due: float | None = None
    """Only those with a deadline or a timer at or before this time. They come earliest first, by (`due`, `id`)."""
    after: tuple[float, str] | None = None
    """With `due`, only those that sort after this (`due`, `id`): the cursor for paging."""
    before: tuple[float, str] | None = None
    """Only those that sort after this (`updated`, `id`): the cursor for paging, and the cut-off for pruning."""
    limit: int = 100

    def following(self, last: Summary) -> "Query":
        """The query for the page after the one that ended with `last`."""
        if self.due is not None and last.due is not None:
            return replace(self, after=(last.due, last.id))
        return replace(self, before=(last.updated, last.id))


class Lease(Protocol):
    """The right to write one conversation. It belongs to the event loop that acquired it."""

    seq: int
    """The last record's number when the lease was taken; 0 for a new conversation."""
    hash: bytes
    """That record's hash; empty for a new conversation."""
    mail: bool
    """Whether letters were waiting when the lease was taken."""

    def append(
        self,
        records: Sequence[Record],
        blobs: Mapping[str, bytes],
        summary: Summary | None,
        sync: bool,
        taken: Sequence[int] = (),
    ) -> Future[None] | None:
        """Write all of it or none, after this lease's earlier appends, and fail if one of those failed.

        The letters numbered in `taken` are deleted in the same transaction, if they are still there.
        Returns None if it is written already, or a future that the caller never cancels; futures finish in order.
        Written means that it survives the death of this process, and with `sync`, a loss of power.
        """

    def check(self) -> None:
        """Raise `StoreError` if the lease may have passed to another writer. Does no I/O."""

    async def erase(self, marker: Record, summary: Summary) -> None:
        """In one transaction: erase every body, drop the blobs and letters, append `marker`, set the summary.

        Afterwards the erased bytes are in none of the store's files, as far as the store can see to that.
        """

    async def delete(self) -> None:
        """Remove the conversation and its letters, as thoroughly as `erase`."""

    async def release(self) -> None:
        """Give the conversation up once the appends have finished. Never raises, and holds even if cancelled."""


class Store(Protocol):
    async def acquire(
        self, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], object] | None = None
    ) -> Lease | None:
        """Take the conversation, or return None at once if a live writer has it.

        While the lease is held, `interrupt` from any process calls `on_cancel(seq)`, on any thread. Each letter
        is either counted in `Lease.mail` or followed by `on_mail()`, on the caller's event loop. That call may also
        come for nothing, before this returns, or just after the release.
        """

    async def deposit(self, id: str, letter: bytes) -> int:
        """Put a letter on disk, with no lease, and wake the holder. The conversation need not have a journal.

        Gives its number. Numbers rise in the order in which a conversation's letters appear, and none is used twice.
        """

    async def letters(self, id: str) -> list[tuple[int, bytes]]:
        """The conversation's letters and their numbers, in order."""

    async def withdraw(self, id: str, number: int) -> bool:
        """Delete one letter, and say whether it was there. A holder may have read it already."""

    async def with_letters(self) -> list[str]:
        """The conversations that have letters, starting with the one whose letter has waited longest."""

    async def interrupt(self, id: str, seq: int) -> None:
        """Pass `seq` to the present holder's `on_cancel`. It may be lost if the lease changes hands."""

    async def wait(self, id: str, after: int | None, timeout: float) -> None:
        """Sleep until there may be records past `after`; with None, until the lease may be free. May wake early."""

    async def read(
        self, id: str, after: int = 0, limit: int | None = None, max_bytes: int | None = None
    ) -> Sequence[Record]:
        """The records past `after`. Their bodies take at most `max_bytes` together, unless there is only one."""

    async def head(self, id: str) -> int:
        """The number of the last record, or 0."""

    async def blobs(self, id: str, digests: Sequence[str] | None = None) -> dict[str, bytes]:
        """Those of the named blobs that exist, or all of the conversation's."""

    async def summaries(self, query: Query) -> Sequence[Summary]: ...

    async def close(self) -> None: ...
