"""Text files as people save them: any common encoding, and tables with any common separator."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from segue import InvalidInput
from segue._text import decode

MAX_BYTES = 256 * 2**20
SEPARATORS = ",;\t|"
# Letters that Unicode does not decompose into a base letter and an accent.
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\u00ad]")

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        if path.is_dir():
            raise InvalidInput(f"{path} is a folder. Name the file itself.")
        with path.open("rb") as file:
            raw = b"" if (large := path.stat().st_size > limit) else file.read(limit)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if large:
        raise InvalidInput(f"{path} is larger than {limit // 2**20} MiB, the most that is read. Split it.")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF", b"\x1f\x8b", b"PAR1")):
        raise InvalidInput(f"{path} is a workbook, PDF or archive, not text. Export or unpack it as CSV or plain text.")
    text = decode(raw)
    if "\0" in text:
        raise InvalidInput(f"{path} is not text. Export it as CSV or plain text, in UTF-8.")
    return text.rstrip("\x1a")


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, and never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, "utf-8")
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise InvalidInput(f"{path} cannot be written: {error.strerror}. Choose another place.") from error


def rows(path: Path, text: str, separator: str, *, strict: bool = True) -> Iterator[Row]:
    """The rows that hold anything. Strict, because a quote left open would swallow the rows after it."""
    # Padding after a closing quote is harmless, but the strict reader would refuse it.
    text = (
        re.sub(f'(?<=[^"{re.escape(separator)}]") +(?={re.escape(separator)}|\n|$)', "", text) if '" ' in text else text
    )
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InvalidInput(
                f"{path}, line {line}: a quotation mark is out of place ({error}). "
                "Close it, or double it if it is part of the text."
            ) from error


def tidy(cell: str) -> str:
    """A cell without padding, line breaks, invisible marks, or the wrapper that keeps it text in a spreadsheet."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
    cell = " ".join(cell.split())
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:] if re.fullmatch(r"'[-+]?\d[^']*", cell) else cell


def fold(text: str) -> str:
    """Text without case or accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(c for c in decomposed if unicodedata.category(c) not in ("Mn", "Cf", "Lm")).translate(_LETTERS)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(text))


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal or reorder a page."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
