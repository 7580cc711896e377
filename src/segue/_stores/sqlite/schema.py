"""The tables of a SQLite store, and how a file is brought up to this format."""

from sqlite3 import Connection

from ..._kernel.errors import StoreError
from ..common import newer
from ..rows import UNMIGRATED

APPLICATION = int.from_bytes(b"Segu")
SEQ_BITS = 32
LAST_SEQ = (1 << SEQ_BITS) - 1

# An event's key packs its conversation's number and its own into the row id. So a journal lies together on disk, in
# full pages, and needs no index. The partial indexes leave out the commonest values, which a walk by age finds anyway.
_FIRST = (
    """CREATE TABLE conversations (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
        status TEXT, agent TEXT, owner TEXT, metadata TEXT, created REAL, updated REAL, turns INTEGER,
        pending TEXT, deadline REAL)""",
    """CREATE TABLE events (
        key INTEGER PRIMARY KEY,
        conversation INTEGER AS (key >> 32), seq INTEGER AS (key & 4294967295),
        at REAL NOT NULL, kind TEXT NOT NULL, label TEXT NOT NULL, body TEXT,
        salt BLOB NOT NULL, hash BLOB NOT NULL)""",
    """CREATE TABLE blobs (
        conversation INTEGER NOT NULL, digest TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (conversation, digest))""",
    "CREATE INDEX by_age ON conversations (updated)",
    "CREATE INDEX by_status ON conversations (status, updated) WHERE status != 'done'",
    "CREATE INDEX by_owner ON conversations (owner, updated) WHERE owner != ''",
    "CREATE INDEX by_pending ON conversations (updated) WHERE pending IS NOT NULL",
    "CREATE INDEX by_deadline ON conversations (deadline) WHERE deadline IS NOT NULL",
    """CREATE VIEW journal AS
        SELECT c.id AS conversation, seq, at, kind, label, body, salt, hash
        FROM conversations c JOIN events ON key BETWEEN number << 32 AND (number << 32) + 4294967295""",
)

# A letter names its conversation by id, since it may come before the conversation has a number.
_LETTERS = (
    "CREATE TABLE letters (number INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL, letter BLOB NOT NULL)",
    "CREATE INDEX letters_by_conversation ON letters (conversation)",
    "ALTER TABLE conversations ADD COLUMN wake REAL",
    "ALTER TABLE conversations ADD COLUMN operator TEXT",
    "ALTER TABLE conversations ADD COLUMN waiting REAL",
    "ALTER TABLE conversations ADD COLUMN tasks INTEGER DEFAULT 0",
    "ALTER TABLE conversations ADD COLUMN due REAL AS (coalesce(min(deadline, wake), deadline, wake))",
    "DROP INDEX by_deadline",
    "CREATE INDEX by_due ON conversations (due, id) WHERE due IS NOT NULL",
    "CREATE INDEX by_person ON conversations (updated) WHERE operator IS NOT NULL OR waiting IS NOT NULL",
    "CREATE INDEX by_tasks ON conversations (updated) WHERE tasks > 0",
)
# A read-only file of the first format cannot be migrated. These lie in memory, and hide its tables of the same names.
_AS_IF_MIGRATED = (
    f"CREATE TEMP VIEW conversations AS {UNMIGRATED}, number FROM main.conversations",
    "CREATE TEMP TABLE letters (number, conversation, letter)",
)

MIGRATIONS: list[tuple[str, ...]] = [_FIRST, _LETTERS]
"""Entry n takes a file from format n to n + 1. Add to the end, and never change one that was released."""


def prepare(db: Connection, path: str, *, create: bool, writable: bool) -> None:
    """Check that the file is a store, and bring it up to date. A file that is refused is left as it was."""
    found = _format(db, path)
    if not found and not create:
        raise StoreError(f"There is no store in {path}: the file is empty. Check the path.")
    if writable:
        db.execute("PRAGMA journal_mode = WAL")
    if found == len(MIGRATIONS):
        return
    if found == 1 and not writable:
        for statement in _AS_IF_MIGRATED:
            db.execute(statement)
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        for migration in MIGRATIONS[_format(db, path) :]:  # Read again: another process may have been first.
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _format(db: Connection, path: str) -> int:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION and (application or version or tables):
        raise StoreError(f"{path} is another program's database, not a segue store. Choose another path.")
    if version > len(MIGRATIONS):
        raise newer(path, version, len(MIGRATIONS))
    return int(version)
