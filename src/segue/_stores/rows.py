"""Summaries as rows of the `conversations` table, which the SQL stores share."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from .._kernel.errors import StoreError
from .._kernel.pauses import Pause
from .common import includes
from .protocol import Query, Summary

T = TypeVar("T")
Row = Sequence[Any]

FIELDS = Summary.__struct_fields__[1:]
COLUMNS = ", ".join(FIELDS)
OVERWRITE = ", ".join(f"{field} = excluded.{field}" for field in FIELDS)
UNMIGRATED = """SELECT id, status, agent, owner, metadata, created, updated, turns, pending, deadline,
    CAST(NULL AS float8) AS wake, CAST(NULL AS text) AS operator, CAST(NULL AS float8) AS waiting, 0 AS tasks,
    deadline AS due"""
"""These columns of a store from before there were letters. One that is read-only is read through them."""
_SIFTED = 500


def to_row(summary: Summary) -> Row:
    """The values of `FIELDS`. JSON is kept as text, which, unlike PostgreSQL's jsonb, can hold an escaped NUL."""
    s = summary
    pending = _encode(s.pending) if s.pending else None
    return (
        s.status, s.agent, s.owner, _encode(s.metadata), s.created, s.updated, s.turns, pending, s.deadline, s.wake,
        s.operator, s.waiting, s.tasks,
    )  # fmt: skip


def from_row(row: Row) -> Summary:
    id, status, agent, owner, metadata, created, updated, turns, pending, *rest = row
    try:
        pauses = _decode(pending, tuple[Pause, ...]) if pending else ()
        return Summary(id, status, agent, owner, _decode(metadata, dict), created, updated, turns, pauses, *rest)
    except (ValueError, TypeError) as error:
        raise StoreError(
            f"The index row of conversation {id!r} is damaged. Restore the store from a backup."
        ) from error


def select(query: Query, mark: str, extra: Sequence[str] = (), table: str = "conversations") -> tuple[str, list[Any]]:
    """The statement for `query`, and its values. `mark` is the driver's placeholder. Pass its rows through `sifted`."""
    q = query
    flags = {"pending IS NOT NULL": q.pending, "waiting IS NOT NULL": q.waiting, "tasks > 0": q.tasks}
    given = {
        "id = ?": q.id, "status = ?": q.status, "owner = ?": q.owner, "agent = ?": q.agent, "operator = ?": q.operator,
        "due <= ?": q.due, "updated < ?": q.updated_before,
    }  # fmt: skip
    terms = ["status IS NOT NULL", *extra, *(term for term, wanted in flags.items() if wanted)]
    terms += [term for term, value in given.items() if value is not None]
    values: list[Any] = [value for value in given.values() if value is not None]
    for term, cursor in {"(updated, id) < (?, ?)": q.before, "(due, id) > (?, ?)": q.after}.items():
        if cursor is not None:
            terms.append(term)
            values += cursor
    for key, value in (q.metadata or {}).items():
        terms.append("(metadata LIKE ? OR metadata LIKE ?)")
        values += [_pattern(key, value), '%": %']  # The standard library's JSON, see `_encode`, is spelt otherwise.
    order = "updated DESC, id DESC" if q.due is None else "due, id"
    sql = f"SELECT id, {COLUMNS} FROM {table} WHERE {' AND '.join(terms)} ORDER BY {order} LIMIT ?"
    return sql.replace("?", mark), [*values, min(max(q.limit, 0), 2**62)]


def _pattern(key: str, value: object) -> str:
    """A LIKE pattern that lets through all metadata with this entry, and little else."""
    spelt_one_way = isinstance(value, str | None) or (isinstance(value, int) and 0 < abs(value) < 10**15)
    text = f"{_encode(key)}:{_encode(value) if spelt_one_way else ''}"
    return "%" + re.sub(r"[%\\]", "_", text[:1000]) + "%"


async def sifted(query: Query, ask: Callable[[Query], Awaitable[list[Summary]]]) -> list[Summary]:
    """What `ask` finds, with metadata compared here: neither database's JSON functions take every text."""
    if not query.metadata:
        return await ask(query)
    found: list[Summary] = []
    page = replace(query, limit=_SIFTED)
    while len(found) < query.limit:
        rows = await ask(page)
        found += [row for row in rows if includes(row.metadata, query.metadata)]
        if len(rows) < _SIFTED:
            break
        page = page.following(rows[-1])
    return found[: query.limit]


def _encode(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # A lone surrogate, which only the standard library will escape.
        return json.dumps(value, default=msgspec.structs.asdict)


def _decode(text: str, type: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=type)
    except msgspec.DecodeError:
        return msgspec.convert(json.loads(text), type)
