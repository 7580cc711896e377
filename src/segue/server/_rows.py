"""What a list says of a conversation beyond its row in the index."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from .._kernel.chain import Record
from .._kernel.codec import decode
from .._kernel.content import Media, parts_of
from .._kernel.errors import StoreError
from .._kernel.events import Forked, Imported, Received
from .._stores.protocol import Summary
from ._access import Desk

CHUNK = 250
_TITLE = 120
_OPENING = 22
_MAX_SOURCES = 10_000
_sources: dict[tuple[bytes, float], str] = {}
"""By a journal's first hash and its row's `created`, which a redaction changes."""


async def journal(desk: Desk, id: str) -> AsyncGenerator[Record, None]:
    """Every record, with room for other requests in between."""
    after = 0
    while records := await desk.records(id, after, CHUNK):
        for record in records:
            yield record
        after = records[-1].seq
        await asyncio.sleep(0)


async def heading(desk: Desk, row: Summary) -> dict[str, str]:
    """Its `title` and `source`. The title is read from the journal each time, so that a redaction erases it."""
    try:
        records = await desk.records(row.id, 0, 2)
        if records and records[-1].kind != "received":  # a fork, a notice or loaded history came first
            records = await desk.records(row.id, 0, _OPENING)
        return {"title": _title(records), "source": await _source(desk, row, records[0]) if records else ""}
    except StoreError:  # One damaged journal must not hide the list.
        return {"title": "", "source": ""}


def _title(records: Sequence[Record]) -> str:
    said = (decode(record) for record in records if record.kind in ("received", "imported"))
    first = next((event for event in said if getattr(event, "role", "user") == "user"), None)
    if not isinstance(first, Received | Imported):
        return ""
    names = [part.name for part in parts_of(first.content) if isinstance(part, Media)]
    return " ".join((first.text or ", ".join(names))[: 4 * _TITLE].split())[:_TITLE]


async def _source(desk: Desk, row: Summary, first: Record) -> str:
    """A fork is created later than its first event, so no other journal has to be searched."""
    if row.created == first.at:
        return ""
    key = (first.hash, row.created)
    if (source := _sources.get(key)) is None:
        source = ""
        async with aclosing(journal(desk, row.id)) as records:
            async for record in records:
                if record.kind == "forked" and isinstance(event := decode(record), Forked):
                    source = event.source
        if len(_sources) >= _MAX_SOURCES:
            _sources.clear()
        _sources[key] = source
    return source
