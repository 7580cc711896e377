"""The stored form of an event, and the hash chain over it. docs/audit.md has the formula.

The chain covers the digest and not the body, so a body can be erased while the chain still verifies. The salt goes
with the body: without it, nobody can test a guess of what was erased.
"""

import hmac
import struct
from hashlib import sha256

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from .errors import StoreError

FORMAT = 1
SALT_BYTES = 16
_DIGEST_BYTES = 32
_stamp = struct.Struct(">qd").pack


class Record(Struct, frozen=True, gc=False):
    """One row of a journal. `seq` counts from 1."""

    seq: int
    at: float
    kind: str
    label: str
    """Who acted, and on what: names alone. It outlives redaction."""
    body: bytes | None
    """The event as UTF-8 JSON, or None once erased."""
    salt: bytes
    """The salt; once the body is erased, the digest in its place."""
    hash: bytes


def genesis(conversation: str) -> bytes:
    """What the first record links to. It binds the chain to its conversation."""
    return sha256(f"segue {conversation}".encode()).digest()


def link(previous: bytes, digest: bytes, seq: int, at: float, kind: str, label: str, key: bytes | None) -> bytes:
    data = previous + digest + _stamp(seq, at) + f"{kind} {label}".encode()
    return hmac.digest(key, data, "sha256") if key else sha256(data).digest()


def digest_of(record: Record) -> bytes:
    return record.salt if record.body is None else sha256(record.salt + record.body).digest()


def well_formed(record: Record) -> bool:
    """Columns are hashed end to end, so their bounds matter: no space in a kind, and a salt of the right size."""
    return (
        isinstance(record.at, float)
        and isinstance(record.kind, str)
        and record.kind.isalpha()
        and isinstance(record.label, str)
        and isinstance(record.hash, bytes)
        and isinstance(record.salt, bytes)
        and len(record.salt) == (_DIGEST_BYTES if record.body is None else SALT_BYTES)
    )


def follows(record: Record, previous: bytes, key: bytes | None) -> bool:
    """Whether `record`, as it stands, is the one that was chained after the hash `previous`."""
    if not well_formed(record):
        return False
    expected = link(previous, digest_of(record), record.seq, record.at, record.kind, record.label, key)
    return hmac.compare_digest(expected, record.hash)


def erased(record: Record) -> Record:
    return replace(record, body=None, salt=digest_of(record))


class Trust(Struct, frozen=True):
    """Which chains a process believes."""

    key: bytes | None = None
    keyed_only: bool = False
    """A chain that is made with no key is refused, since whoever can write to the store can make one."""


class _Claim(Struct):
    keyed: bool = False


class Chain:
    """How far one conversation's chain has been followed. A conversation keeps the kind of chain that it began with."""

    blind = False
    """It is made with a key, and this process has none. It can be read, unchecked, and not written."""
    _erasing = False

    def __init__(self, id: str, trust: Trust) -> None:
        self.id = id
        self.trust = trust
        self.key = trust.key
        self.hash = genesis(id)

    def follow(self, record: Record) -> None:
        """Take the next record, or raise `StoreError` if it is not the one that was written there."""
        if record.seq == 1:
            self._begin(record)
        if not self.blind and not follows(record, self.hash, self.key):
            raise self.broken(record.seq, "it does not match its hash, or the event before it is missing")
        if record.body is None:
            self._erasing = True
        elif self._erasing or record.seq == 1:  # so it opens the conversation, and says what kind of chain that has
            if record.kind != "redacted":
                self.end(record.seq - 1)
            if _claims_key(record.body) != (self.blind or self.key is not None):
                raise self.broken(1, "it does not match its hash")
            self._erasing = False
        self.hash = record.hash

    def skip_to(self, record: Record) -> None:
        """Go on from `record` without those before it, which are then not vouched for."""
        self.hash, self._erasing = record.hash, False

    def end(self, seq: int) -> None:
        """Anybody can erase a body and leave the chain whole, so only a redaction that is chained after it counts."""
        if self._erasing:
            raise self.broken(seq, "it was erased, and no redaction accounts for that")

    def key_to_write(self) -> bytes | None:
        if self.blind:
            raise self._lacks_key("is chained with a secret key, and this runtime has none")
        return self.key

    def _begin(self, first: Record) -> None:
        if follows(first, self.hash, None):
            if self.trust.keyed_only:
                raise StoreError(
                    f"the journal of {self.id!r} is chained with no key, and this runtime has keyed_only=True. Unless "
                    "it was begun before the key was set, it was forged: restore the store from a backup."
                )
            self.key = None
        elif self.key is None:
            self.blind = True
        elif not follows(first, self.hash, self.key):
            raise self._lacks_key("does not fit this runtime's key: it was begun with another, or it was edited")

    def _lacks_key(self, why: str) -> StoreError:
        return StoreError(
            f"the journal of {self.id!r} {why}. Set SEGUE_CHAIN_KEY, or chain_key=, to the key that it began with."
        )

    def broken(self, seq: int, why: str) -> StoreError:
        return StoreError(
            f"the journal of {self.id!r} is damaged at event {seq} ({why}). "
            "Run `segue verify` on it, and restore the store from a backup."
        )


def _claims_key(body: bytes) -> bool:
    try:
        return json.decode(body, type=_Claim).keyed
    except (DecodeError, ValueError, RecursionError):
        return False
