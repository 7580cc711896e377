"""Reading a folder. No path comes from a model, and no link is followed, so nothing outside it is read."""

import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from segue import ToolError
from segue._text import decode

MAX_FILES, MAX_BYTES = 500, 1_000_000
_SUFFIXES = (".txt", ".md", ".rst")
_PASSAGE = re.compile(r"\S[^\n]{0,600}(?:\n[^\S\n]*\S[^\n]{0,600}){0,5}")
_FILLER = re.compile(
    r"a|about|an|and|are|can|did|do|does|files?|for|how|i|in|is|it|me|my|notes?|of|on|says?|tell|the|to|was|we|what|when"
    r"|where|which|who|why"
)


@dataclass(frozen=True)
class Folder:
    root: Path

    def _paths(self) -> Iterator[Path]:
        for place, folders, files in os.walk(self.root):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for path in (Path(place, name) for name in sorted(files) if not name.startswith(".")):
                if path.suffix.lower() in _SUFFIXES and not path.is_symlink() and path.is_file():
                    yield path

    def _read(self) -> tuple[dict[str, str], list[str]]:
        """Each file's text by its name, and a line about each that was left out."""
        paths = list(islice(self._paths(), MAX_FILES + 1))
        if not 0 < len(paths) <= MAX_FILES:
            raise ToolError(f"The folder must have from 1 to {MAX_FILES} files that end in {', '.join(_SUFFIXES)}.")
        texts, skipped = {}, []
        for path in paths:
            name = path.relative_to(self.root).as_posix()
            try:
                if path.stat().st_size > MAX_BYTES:
                    raise ValueError(f"it has more than {MAX_BYTES:,} bytes")
                texts[name] = unicodedata.normalize("NFC", decode(path.read_bytes()))
            except (OSError, ValueError) as error:
                skipped.append(f"{name} was not read: {error}")
        return texts, skipped

    def contents(self) -> str:
        texts, skipped = self._read()
        titles = {
            name: " ".join(text.strip().partition("\n")[0].strip("#").split())[:80] for name, text in texts.items()
        }
        return "\n".join(
            ["These files are there:", *(f"- {name}: {title}" for name, title in titles.items()), *skipped]
        )

    def search(self, question: str) -> str:
        texts, skipped = self._read()
        words = re.findall(r"\w+", unicodedata.normalize("NFC", question).lower())
        query = " OR ".join(f'"{word}"' for word in words[:100] if not _FILLER.fullmatch(word)) or '""'
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("create virtual table passages using fts5(text, source unindexed, tokenize=porter)")
            for name, text in texts.items():
                db.executemany("insert into passages values (?, ?)", _passages(name, text))
            best = db.execute("select * from passages where text match ? order by rank limit 3", [query]).fetchall()
        found = [f"- “{text}” [{source}]" for text, source in best]
        return "\n".join(["These passages match best:" if found else "No passage has those words.", *found, *skipped])


def _passages(name: str, text: str) -> Iterator[tuple[str, str]]:
    line, at = 1, 0
    for passage in _PASSAGE.finditer(text):
        line, at = line + text.count("\n", at, passage.start()), passage.start()
        yield " ".join(passage[0].split()), f"{name}:{line}"
