"""Arrays, tables, queries and other objects in a result. Each is read whole or refused, and never printed."""

import io
import re
from collections.abc import AsyncIterable, Iterable, Mapping
from itertools import islice
from types import SimpleNamespace
from typing import Any

import msgspec

from .._kernel.content import File, Image, Text
from .._kernel.errors import describe

MAX_ITEMS = 1_000_000
_ADVICE = "Return text, JSON data, a pydantic model, a dataclass, or Image(data, media_type)"
# The text of an object with one of these describes its data or its query, and is not the data.
_HOLDS_DATA = ("shape", "execute", "all", "collect", "compute", "_meta")
_PRINTOUT = re.compile(r" at 0x[0-9a-fA-F]+>")


class Reader:
    """Takes an object that pydantic does not know one step toward JSON. Libraries are known by their methods alone."""

    def __init__(self) -> None:
        self.attachments: list[Image | File] = []
        self.problem = ""
        self._read: dict[int, tuple[Any, Any]] = {}
        """A cursor can be read only once, and `to_json` may make a second pass."""

    def __call__(self, value: Any) -> Any:
        if id(value) not in self._read:
            self._read[id(value)] = (value, self._step(value))
        return self._read[id(value)][1]

    def _refuse(self, value: Any, why: str) -> ValueError:
        self.problem = f"an object of type {type(value).__name__} {why}"
        return ValueError(self.problem)

    def _step(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, Text):
            return value.text
        if isinstance(value, BaseException):  # as `gather(return_exceptions=True)` gives them
            return describe(value)
        if isinstance(value, (Image, File)):
            self.attachments.append(value)
            return f"[attachment {len(self.attachments)}: {value.name or value.media_type}]"
        if (fields := _fields(value)) is not None:
            return fields
        if hasattr(kind, "iloc"):
            return self._frame(value)
        if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m") and hasattr(kind, "flat"):
            return value.astype(str).tolist()  # `tolist` alone gives a count of nanoseconds
        for method in ("to_dicts", "to_pylist", "tolist", "to_list", "as_py"):
            if hasattr(kind, method):
                return getattr(value, method)()
        if hasattr(kind, "fetchone") and getattr(value, "description", None):
            names = [column[0] for column in value.description]
            rows = self._listed(value, iter(value.fetchone, None))
            return [_row(names, row) if isinstance(row, tuple) else row for row in rows]
        if kind.__name__.lower().endswith("dtype") or hasattr(kind, "prettify"):  # a column's type, or parsed HTML
            return str(value)
        if isinstance(value, io.IOBase):
            return value.read()
        has_text = any("__str__" in vars(base) for base in kind.__mro__[:-1])
        if has_text and not any(hasattr(kind, name) for name in _HOLDS_DATA):
            text = str(value)
            if not _PRINTOUT.search(text) and not (hasattr(kind, "__len__") and re.search(r"\.\.\.|…", text)):
                return text
            if not isinstance(value, Iterable):
                raise self._refuse(value, f"has no JSON form. {_ADVICE}")
            raise self._refuse(value, "prints what may be a preview. Return list(value) or str(value)")
        if isinstance(value, Iterable):
            return self._listed(value, value)
        if isinstance(value, AsyncIterable) or hasattr(kind, "collect") or hasattr(kind, "compute"):
            raise self._refuse(value, "holds no data yet. Run it in the tool, and return the rows")
        raise self._refuse(value, f"has no JSON form. {_ADVICE}")

    def _listed(self, value: Any, items: Iterable[Any]) -> list[Any]:
        listed = list(islice(items, MAX_ITEMS + 1))
        if len(listed) > MAX_ITEMS:
            raise self._refuse(value, f"has more than {MAX_ITEMS:,} items. Return a page of them")
        return listed

    def _frame(self, table: Any) -> Any:
        """A pandas table as rows. Labels of rows become columns, unless they are only the rows' numbers."""
        labelled = any(name is not None for name in table.index.names) or list(table.index) != list(range(len(table)))
        if table.ndim == 1:
            if not labelled:
                return table.astype(object).where(table.notna(), None).tolist()
            table, labelled = table.to_frame("value" if table.name is None else table.name), True
        table = table.reset_index(drop=not labelled, allow_duplicates=True)
        names = [" ".join(map(str, name)).strip() if type(name) is tuple else str(name) for name in table.columns]
        cells = table.astype(object).where(table.notna(), None)
        return [_row(names, row) for row in cells.itertuples(index=False, name=None)]


def _fields(value: Any) -> Any:
    """The named values of a record, or None if it is not one."""
    kind = type(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if isinstance(value, msgspec.Struct):
        return {field.encode_name: getattr(value, field.name) for field in msgspec.structs.fields(value)}
    if hasattr(kind, "__attrs_attrs__"):  # a field that is kept out of the repr is often a secret
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__ if field.repr}
    if hasattr(kind, "_fields") and isinstance(value, Iterable):  # a row of SQLAlchemy's
        return _row(list(value._fields), value)  # type: ignore[attr-defined]
    if (kind.__module__, kind.__name__) == ("sqlite3", "Row"):
        return _row(value.keys(), value)
    return None


def _row(names: list[str], cells: Iterable[Any]) -> Any:
    """A join may give two columns one name, and a dict would keep only the last."""
    pairs = list(zip(names, cells, strict=True))
    return dict(pairs) if len(set(names)) == len(names) else pairs
