"""What the runtime asks of a store.

A store keeps records and blobs by conversation, and lets one writer at a time hold each conversation. It knows
nothing of what events mean. One store object may be used from several threads and event loops. It opens itself on
first use, and again after `close`. Every fault is a `StoreError` that names the cause and the fix.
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


class Query(Struct, frozen=True, kw_only=True):
    """Which summaries to list. They come newest first, by (`updated`, `id`)."""

    id: str | None = None
    status: str | None = None
    owner: str | None = None
    pending: bool = False
    """Only those with open pauses."""
    due: float | None = None
    """Only those with a deadline at or before this time."""
    before: tuple[float, str] | None = None
    """Only those that sort after this (`updated`, `id`): the cursor for paging, and the cut-off for pruning."""
    limit: int = 100

    def following(self, last: Summary) -> "Query":
        """The query for the page after the one that ended with `last`."""
        return replace(self, before=(last.updated, last.id))


class Lease(Protocol):
    """The right to write one conversation. It belongs to the event loop that acquired it."""

    seq: int
    """The last record's number when the lease was taken; 0 for a new conversation."""
    hash: bytes
    """That record's hash; empty for a new conversation."""

    def append(
        self, records: Sequence[Record], blobs: Mapping[str, bytes], summary: Summary | None, sync: bool
    ) -> Future[None] | None:
        """Write all of it or none, after this lease's earlier appends, and fail if one of those failed.

        Returns None if it is written already, or a future that the caller never cancels; futures finish in order.
        Written means that it survives the death of this process, and with `sync`, a loss of power.
        """

    def check(self) -> None:
        """Raise `StoreError` if the lease may have passed to another writer. Does no I/O."""

    async def erase(self, marker: Record, summary: Summary) -> None:
        """In one transaction: erase every body (`chain.erased`), drop the blobs, append `marker`, set the summary.

        Afterwards the erased bytes are in none of the store's files, as far as the store can see to that.
        """

    async def delete(self) -> None:
        """Remove the conversation, as thoroughly as `erase`."""

    async def release(self) -> None:
        """Give the conversation up once the appends have finished. Never raises, and holds even if cancelled."""


class Store(Protocol):
    async def acquire(self, id: str, on_cancel: Callable[[int], None]) -> Lease | None:
        """Take the conversation, or return None at once if a live writer has it.

        While the lease is held, `interrupt` from any process calls `on_cancel(seq)`, on any thread.
        """

    async def interrupt(self, id: str, seq: int) -> None:
        """Pass `seq` to the present holder's `on_cancel`. It may be lost if the lease changes hands."""

    async def wait(self, id: str, after: int | None, timeout: float) -> None:
        """Sleep until there may be records past `after`; with None, until the lease may be free. May wake early."""

    async def read(self, id: str, after: int = 0, limit: int | None = None) -> Sequence[Record]: ...

    async def head(self, id: str) -> int:
        """The number of the last record, or 0."""

    async def blobs(self, id: str, digests: Sequence[str] | None = None) -> dict[str, bytes]:
        """Those of the named blobs that exist, or all of the conversation's."""

    async def summaries(self, query: Query) -> Sequence[Summary]: ...

    async def close(self) -> None: ...
