"""The index's rows that wait for a person, kept for all callers, since every open console asks every few seconds."""

import asyncio
from time import monotonic

from .._stores.protocol import Query, Store, Summary

_ROWS = 500
_STEPS = (8, 64, _ROWS)
"""The sizes of the pages in which changed rows are read. If they do not suffice, all that wait are read instead."""
_OVERLAP_SECONDS = 5
"""A row is stamped before it is committed, and by its own writer's clock, so rows do not appear in order."""
_TRUSTED_SECONDS = 30
"""A deletion by another process leaves no changed row to find."""


class Waiting:
    """It only counts and orders. Whatever is shown is checked against the journal."""

    def __init__(self) -> None:
        self._rows: dict[str, Summary] = {}
        self._latest, self._expires = 0.0, -1.0
        self._lock = asyncio.Lock()

    async def rows(self, store: Store) -> list[Summary]:
        """Those with an open pause or an unclaimed seat."""
        async with self._lock:
            if monotonic() >= self._expires or not await self._catch_up(store):
                await self._read_all(store)
            return list(self._rows.values())

    def doubt(self) -> None:
        """Have the next caller read them all."""
        self._expires = -1.0

    async def _catch_up(self, store: Store) -> bool:
        changed: list[Summary] = []
        for limit in _STEPS:
            page = await store.summaries(Query(limit=limit, before=_place(changed[-1]) if changed else None))
            changed += page
            if len(page) < limit or page[-1].updated < self._latest - _OVERLAP_SECONDS:
                break
        else:
            return False
        for row in changed:
            if row.pending or row.waiting is not None:
                self._rows[row.id] = row
            else:
                self._rows.pop(row.id, None)
        self._latest = changed[0].updated if changed else 0.0
        return True

    async def _read_all(self, store: Store) -> None:
        self._expires = monotonic() + _TRUSTED_SECONDS  # Set first, so that a doubt that comes meanwhile stands.
        try:
            newest = await store.summaries(Query(limit=1))
            rows = await every(store, Query(pending=True, limit=_ROWS))
            rows += await every(store, Query(waiting=True, limit=_ROWS))
        except BaseException:
            self.doubt()
            raise
        self._rows, self._latest = {row.id: row for row in rows}, newest[0].updated if newest else 0.0


def _place(row: Summary) -> tuple[float, str]:
    return row.updated, row.id


async def every(store: Store, query: Query) -> list[Summary]:
    rows: list[Summary] = []
    while True:
        rows += (page := await store.summaries(query))
        if len(page) < query.limit:
            return rows
        query = query.following(page[-1])
