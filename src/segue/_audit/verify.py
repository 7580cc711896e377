"""Checking a stored journal against its hash chain. Whatever a row holds, the answer is a verdict and not a crash."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice

from msgspec import Struct

from .._kernel import events as ev
from .._kernel.chain import Record, follows, genesis, well_formed
from .._kernel.codec import decode
from .._kernel.content import Media, parts_of
from .._kernel.errors import InvalidInput, StoreError
from .._kernel.messages import Message
from .._stores.protocol import Query, Store

_BLOBS_AT_ONCE = 32
Fault = tuple[int, str]


class Verdict(Struct):
    conversation: str
    ok: bool = False
    events: int = 0
    erased: int = 0
    keyed: bool = False
    """It was checked with a secret key."""
    head: str = ""
    anchored: int | None = None
    """The event whose hash was given as the head. Those after it are not vouched for by that hash."""
    first_bad: int | None = None
    problem: str = ""


def parse_head(text: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{64}", text.strip()):
        raise InvalidInput(
            "the head must be 64 hexadecimal digits, as in `Turn.head` and the output of `segue verify`."
        )
    return bytes.fromhex(text.strip())


async def verify(store: Store, id: str, key: bytes | None = None, head: bytes | None = None) -> Verdict:
    before = await store.head(id)
    verdict = await _verify(store, id, key, head)
    if not verdict.ok and await store.head(id) != before:  # a redaction may have come between two reads
        verdict = await _verify(store, id, key, head)
    return verdict


async def _verify(store: Store, id: str, key: bytes | None, head: bytes | None) -> Verdict:
    try:
        indexed = [row.updated for row in await store.summaries(Query(id=id))]
    except StoreError:
        indexed = []  # The index is derived, and no part of the chain. If the store is down, the next read says so.
    records, unreadable = await _rows(store, id)
    verdict = Verdict(id, events=len(records), erased=sum(record.body is None for record in records), keyed=bool(key))
    if not records and not unreadable:
        gone = "its events are all gone, though the index still lists it" if indexed else "the store has no event of it"
        verdict.problem = f"{gone}. Check the id and the store, or restore a backup."
        return verdict
    if problem := _wrong_key(id, records, key):
        verdict.problem = problem
        return verdict
    digests: dict[str, int] = {}
    broken = _first_break(id, records, key, digests) or unreadable
    sound = records[: broken[0] - 1] if broken else records
    faults = [broken, _wrongly_erased(sound, whole=not broken)]
    if not broken or not verdict.erased:  # a break may hide the redaction that took the blobs
        faults.append(await _first_bad_blob(store, id, digests))
    verdict.anchored = next((record.seq for record in sound if record.hash == head), None)
    if not broken and head is not None and verdict.anchored is None:
        faults.append(
            (len(records) + 1, "is missing, or the chain was recomputed: no event has the head that was given")
        )
    if not broken and indexed and all(record.at != indexed[0] for record in records):
        faults.append((len(records) + 1, "is missing: the index was last written with an event that is not here"))
    if fault := min(filter(None, faults), key=lambda fault: fault[0], default=None):
        verdict.first_bad, verdict.problem = fault[0], f"event {fault[0]} {fault[1]}."
    else:
        verdict.ok, verdict.head = True, records[-1].hash.hex()
    return verdict


async def _rows(store: Store, id: str) -> tuple[Sequence[Record], Fault | None]:
    try:
        return await store.read(id), None
    except (StoreError, ValueError):
        last = await store.head(id)  # This raises if the fault is the store's, and not one row's.
    records: list[Record] = []
    while len(records) < last:
        try:
            found = await store.read(id, records[-1].seq if records else 0, 1)
        except (StoreError, ValueError):
            return records, (len(records) + 1, "is malformed: its row cannot be read")
        if not found:
            break
        records += found
    return records, None


def _links(id: str, records: Sequence[Record], key: bytes | None) -> Iterator[bool]:
    """Whether each record follows the one before it."""
    previous = genesis(id)
    for record in records:
        yield follows(record, previous, key)
        previous = record.hash if isinstance(record.hash, bytes) else b""


def _wrong_key(id: str, records: Sequence[Record], key: bytes | None) -> str:
    """One edit breaks a link or two. When none holds at all, the key is the likelier cause."""
    first = next((record for record in records if record.body is not None), None)
    try:
        claims_key = first is not None and getattr(decode(first), "keyed", False)
    except StoreError:
        claims_key = False
    holds = any(_links(id, records, key))
    if key and not holds and any(_links(id, records, None)):
        return "its chain is not made with a key: it was written without one, or recomputed by someone who had none."
    if claims_key and not holds:
        if key:
            return "no event fits this key. Either the key is wrong, or the whole chain was replaced."
        return "its chain is made with a secret key, which is needed. Set SEGUE_CHAIN_KEY, or give --key-file."
    if claims_key and not key and all(_links(id, records, None)):
        return "it says that its chain is made with a secret key, but the chain was recomputed without one."
    return ""


def _first_break(id: str, records: Sequence[Record], key: bytes | None, digests: dict[str, int]) -> Fault | None:
    """Along the way, `digests` gets each blob that is named, with the first event that names it."""
    for seq, (record, holds) in enumerate(zip(records, _links(id, records, key), strict=True), 1):
        if record.seq != seq:
            return seq, f"is missing: the next one is {record.seq}"
        if not well_formed(record):
            return seq, "is malformed: a column holds what segue never writes"
        try:
            event: ev.Event | None = decode(record)
        except StoreError:
            event = None
        if event is not None and event.seq != seq:
            return seq, f"is out of order, or was edited: it holds event {event.seq}"
        if not holds or (event is not None and event.at != record.at):
            return seq, "does not match its hash: it was edited, or moved here"
        if event is None:
            return seq, "is chained, but cannot be read. If a newer segue wrote it, upgrade segue"
        for digest in _named(event):
            digests.setdefault(digest, seq)
    return None


def _named(event: ev.Event) -> Iterator[str]:
    if isinstance(event, ev.Asked):
        yield from filter(None, (event.instructions, event.tools))
    picks = getattr(getattr(event, "selection", None), "picks", ())
    for holder in (event, *getattr(event, "posts", ()), *(pick for pick in picks if isinstance(pick, Message))):
        parts = parts_of(getattr(holder, "content", ""))
        yield from (part.digest for part in parts if isinstance(part, Media) and part.digest)


def _wrongly_erased(records: Sequence[Record], whole: bool) -> Fault | None:
    """Exactly the events before the last redaction are erased. Unless `whole`, another may lie beyond `records`."""
    marker = max((record.seq for record in records if record.kind == "redacted" and record.body is not None), default=0)
    kept = False
    for record in records:
        if record.body is not None and record.seq < marker:
            return record.seq, f"has content, though event {marker} records that it was erased"
        if record.body is None and record.seq > marker and (whole or kept):
            return record.seq, "was erased, and no later redaction accounts for that"
        kept = kept or record.body is not None
    return None


async def _first_bad_blob(store: Store, id: str, digests: dict[str, int]) -> Fault | None:
    names = iter(digests)
    while some := list(islice(names, _BLOBS_AT_ONCE)):
        blobs = await store.blobs(id, some)
        for digest in some:
            data = blobs.get(digest)
            if data is None or sha256(data).hexdigest() != digest:
                return digests[
                    digest
                ], f"names the blob {digest[:12]}, which {'is missing' if data is None else 'was edited'}"
    return None
