"""Copying conversations from one store to another, byte for byte, so that they still verify."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from .._kernel.chain import Chain, Record, Trust, erased
from .._kernel.errors import NotFound, StoreError
from .protocol import Lease, Query, Store, Summary

_AT_ONCE = 16  # They share the target's disk syncs.


class Copied(Struct, frozen=True):
    copied: int
    unchanged: int
    """Those that the target had already, or had taken further."""


class _Refused(Exception):
    """One conversation cannot be copied. The others still can."""


async def copy(source: Store, target: Store, ids: Iterable[str] | None = None, key: bytes | None = None) -> Copied:
    """Copy the named conversations, or all, each whole or not at all, and then its letters. The source is only read.

    A repeat brings earlier copies up to date. A conversation that fails its chain, differs in the target, or is being
    written, is left alone, and named in a `StoreError` once the others are copied.
    """
    wanted = await _all_ids(source) if ids is None else list(dict.fromkeys(ids))
    if ids is not None:
        for id in wanted:
            if not await source.head(id) and not await source.letters(id):
                raise NotFound(f"There is no conversation {id!r} in the source, so nothing was copied. Check the id.")
    outcomes: list[bool] = []
    refused: list[str] = []
    for start in range(0, len(wanted), _AT_ONCE):
        some = wanted[start : start + _AT_ONCE]
        for outcome in await asyncio.gather(*(_copy(source, target, id, key) for id in some), return_exceptions=True):
            if isinstance(outcome, _Refused):
                refused.append(str(outcome))
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                outcomes.append(outcome)
    if refused:
        more = f"; and {len(refused) - 3} more" if len(refused) > 3 else ""
        raise StoreError(
            f"{len(refused)} of {len(wanted)} conversations were not copied: {'; '.join(refused[:3])}{more}. "
            "The others are in the target."
        )
    return Copied(sum(outcomes), outcomes.count(False))


async def _all_ids(store: Store) -> list[str]:
    ids: list[str] = []
    query = Query(limit=1000)
    while page := await store.summaries(query):
        ids += [summary.id for summary in page]
        query = query.following(page[-1])
    return list(dict.fromkeys(ids + await store.with_letters()))


async def _copy(source: Store, target: Store, id: str, key: bytes | None) -> bool:
    records, blobs, summary, letters = await _snapshot(source, id)
    chain = Chain(id, Trust(key))
    try:
        for record in records:
            chain.follow(record)
        chain.end(len(records))
    except StoreError as error:  # or a forged erasure would wipe a sound copy
        raise _Refused(str(error).removesuffix(".")) from None
    lease = await target.acquire(id, lambda seq: None)
    if lease is None:
        raise _Refused(f"{id!r} is being written in the target (try again later)")
    try:
        missing = await _missing(records, await target.read(id), lease, id)
        if lease.seq > len(records):  # It has gone further there, and may have taken these letters.
            return False
        # Letters that came with an earlier copy may be among the new records, and must not be acted on again.
        stale = [number for number, _ in await target.letters(id)] if missing and lease.seq else []
        if missing and (written := lease.append(missing, blobs, summary, True, stale)):
            await asyncio.shield(written)
        return await _forward(letters, target, id) or bool(missing)
    finally:
        await lease.release()


async def _forward(letters: list[bytes], target: Store, id: str) -> bool:
    """Deposit those that the target lacks, and say whether there were any. Each store numbers its own."""
    there = Counter(letter for _, letter in await target.letters(id)) if letters else Counter()
    lacked = False
    for letter in letters:
        there[letter] -= 1
        if there[letter] < 0:
            lacked = True
            await target.deposit(id, letter)
    return lacked


async def _snapshot(store: Store, id: str) -> tuple[Sequence[Record], dict[str, bytes], Summary | None, list[bytes]]:
    """The conversation as it was at one moment. No lease is taken, since the source may be read-only."""
    for _ in range(5):
        head = await store.head(id)
        records = await store.read(id)
        blobs = await store.blobs(id)
        summaries = await store.summaries(Query(id=id))
        letters = [letter for _, letter in await store.letters(id)]
        if await store.head(id) == head:
            if [record.seq for record in records] != list(range(1, head + 1)):
                raise _Refused(f"{id!r} has lost records in the source (restore it from a backup)")
            return records, blobs, summaries[0] if summaries else None, letters
    raise _Refused(f"{id!r} is being written in the source (try again later)")


async def _missing(ours: Sequence[Record], theirs: Sequence[Record], lease: Lease, id: str) -> Sequence[Record]:
    """What the target must be given."""
    differing = [(our, their) for our, their in zip(ours, theirs, strict=False) if our != their]
    if any(erased(our) != erased(their) for our, their in differing):
        raise _Refused(f"{id!r} is a different conversation in the target (delete it there, or leave it out)")
    if len(theirs) >= len(ours) or not differing:
        return ours[len(theirs) :]
    await lease.delete()  # It was erased after it was last copied, so the copy's content must go too.
    return ours
