"""What is written to the tables. Each function runs inside its caller's transaction."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import chain
from sqlite3 import Connection, IntegrityError

from msgspec import Struct

from ..._kernel.chain import Record
from ..._kernel.errors import StoreError
from ..protocol import Summary
from ..rows import COLUMNS, FIELDS, OVERWRITE, Row, to_row
from .schema import LAST_SEQ, SEQ_BITS


class Journal(Struct):
    """Where a lease's conversation stands in the file. Only the writer's thread changes it."""

    id: str
    number: int
    """0 until the conversation has a row."""
    head: int
    hash: bytes
    """That of record `head`."""
    error: StoreError | None = None


class Append(Struct):
    journal: Journal
    records: Sequence[Record]
    blobs: Mapping[str, bytes]
    summary: Summary | None
    sync: bool
    taken: Sequence[int] = ()
    letter: bytes | None = None
    """Makes this a deposit, which shares the appends' commit and leaves the journal alone."""
    letter_number: int = 0

    @property
    def size(self) -> int:
        return sum([len(record.body or b"") for record in self.records]) + sum(map(len, self.blobs.values()))


Ends = dict[str, tuple[int, int, bytes]]
"""Each conversation's number, head and last hash."""


def append(db: Connection, appends: Sequence[Append]) -> Ends:
    """Write them all. What this returns holds once the transaction commits."""
    ends: Ends = {}
    summaries: dict[int, Row] = {}
    events: list[Row] = []
    blobs: list[Row] = []
    newest = 0
    for each in appends:
        id = each.journal.id
        if each.letter is not None:
            each.letter_number = db.execute(_DEPOSIT, (id, each.letter)).lastrowid or 0
            continue
        number, head, hash = ends.get(id) or _confirmed(db, each.journal)
        if each.taken:
            db.executemany(WITHDRAW, [(id, taken) for taken in each.taken])
        if not number and (each.records or each.blobs or each.summary):
            number = newest = (newest or _newest(db)) + 1
            summaries[number] = (number, id, *[None] * len(FIELDS))
        if each.records and each.records[0].seq != head + 1:
            raise IntegrityError("the records do not follow the journal")
        base = number << SEQ_BITS
        events += [(base + r.seq, r.at, r.kind, r.label, r.body, r.salt, r.hash) for r in each.records]
        if each.blobs:
            blobs += [(number, digest, data) for digest, data in each.blobs.items()]
        if each.summary is not None:
            summaries[number] = (number, id, *to_row(each.summary))
        ends[id] = number, head + len(each.records), each.records[-1].hash if each.records else hash
    _insert(db, "INSERT INTO events VALUES {}", "(?, ?, ?, ?, CAST(? AS TEXT), ?, ?)", events)
    _insert(db, "INSERT OR IGNORE INTO blobs VALUES {}", "(?, ?, ?)", blobs)
    _insert(db, _SUMMARIES, "(?, ?" + ", ?" * len(FIELDS) + ")", list(summaries.values()))
    return ends


def _confirmed(db: Connection, journal: Journal) -> tuple[int, int, bytes]:
    """Where the journal ends, if the file agrees: a backup may have been restored under its writer."""
    if journal.head and db.execute(_HASH, ((journal.number << SEQ_BITS) + journal.head,)).fetchone() != (journal.hash,):
        raise StoreError(
            f"The journal of {journal.id!r} no longer ends where its writer left it, as when a backup is restored, so "
            "nothing more was written. Find out which tools ran since that backup, and then call resume()."
        )
    return journal.number, journal.head, journal.hash


_HASH = "SELECT CAST(hash AS BLOB) FROM events WHERE key = ?"
_DEPOSIT = "INSERT INTO letters (conversation, letter) VALUES (?, ?)"
WITHDRAW = "DELETE FROM letters WHERE conversation = ? AND number = ?"
_SUMMARIES = (
    f"INSERT INTO conversations (number, id, {COLUMNS}) VALUES {{}} ON CONFLICT (number) DO UPDATE SET {OVERWRITE}"
)


def _newest(db: Connection) -> int:
    """The highest number ever given. None is given twice, so a stale writer cannot land in another's journal."""
    return int(
        db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'conversations'").fetchone()[0]
    )


def _insert(db: Connection, sql: str, marks: str, rows: Sequence[Row]) -> None:
    """Many rows to a statement: `executemany` would queue for the interpreter lock after every row."""
    done = 0
    while left := len(rows) - done:
        count = left if left <= 16 else min(1 << left.bit_length() - 1, 256)  # Few sizes, so each stays prepared.
        db.execute(sql.format(", ".join([marks] * count)), list(chain.from_iterable(rows[done : done + count])))
        done += count


def erase(db: Connection, id: str) -> None:
    number = _drop_attached(db, id)
    db.create_function("digest", 2, lambda salt, body: sha256(salt + body).digest())
    db.execute(
        "UPDATE events SET salt = digest(CAST(salt AS BLOB), CAST(body AS BLOB)), body = NULL"
        " WHERE key BETWEEN ? AND ? AND body IS NOT NULL",
        _keys(number),
    )


def delete(db: Connection, id: str) -> None:
    number = _drop_attached(db, id)
    db.execute("DELETE FROM events WHERE key BETWEEN ? AND ?", _keys(number))
    db.execute("DELETE FROM conversations WHERE number = ?", (number,))


def _drop_attached(db: Connection, id: str) -> int:
    """Delete the blobs and letters, and give the conversation's number. After a restore, the lease's is another's."""
    [(number,)] = db.execute("SELECT coalesce(max(number), 0) FROM conversations WHERE id = ?", (id,))
    db.execute("DELETE FROM blobs WHERE conversation = ?", (number,))
    db.execute("DELETE FROM letters WHERE conversation = ?", (id,))
    return int(number)


def _keys(number: int) -> tuple[int, int]:
    return number << SEQ_BITS, (number << SEQ_BITS) + LAST_SEQ
