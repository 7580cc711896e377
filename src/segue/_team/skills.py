"""Skills: folders of instructions, of which a model sees only names and descriptions until it loads one."""

import mimetypes
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from .._kernel.content import File, Image
from .._kernel.errors import DefinitionError, ToolError
from .._text import BINARY, decode
from . import front_matter
from .names import did_you_mean
from .tools import Tool

MAX_SKILLS = 500
MAX_NESTING = 3
MAX_NAME = 100
MAX_DESCRIPTION = 4096
MAX_INSTRUCTIONS = 256 * 2**10
MAX_FILE = 5 * 2**20
MAX_LISTED = 200
PAGE = 50_000

_PREFACE = (
    "You have the skills below. When one fits the task, call load_skill with its name before you begin, "
    "and follow what it says."
)
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    body: str
    file: Path
    """Its SKILL.md, in a folder whose path has no link in it."""

    def locate(self, path: str) -> Path | None:
        """The file that `path` names, unless that is hidden or, once links are followed, outside the folder."""
        folder = self.file.parent
        try:
            found = (folder / path.replace("\\", "/")).resolve()
            hidden = any(part.startswith(".") for part in found.relative_to(folder).parts)
            return found if not hidden and found.is_file() else None
        except (OSError, ValueError, RuntimeError):
            return None

    def files(self) -> Iterator[str]:
        for parent, folders, names in os.walk(self.file.parent):
            folders[:] = sorted(filter(_is_searched, folders))
            for file in (Path(parent, name) for name in sorted(names)):
                path = file.relative_to(self.file.parent).as_posix()
                if file != self.file and self.locate(path):
                    yield path

    def load(self) -> str:
        files = list(islice(self.files(), MAX_LISTED + 1))
        if not files:
            return self.body
        listed = "\n".join(f"- {path}" for path in files[:MAX_LISTED])
        more = "\n(and more)" if len(files) > MAX_LISTED else ""
        return f"{self.body}\n\nThis skill's files, for read_skill_file:\n{listed}{more}"

    def read(self, path: str, offset: int) -> str | Image | File:
        file = self.locate(path)
        if file is None:
            hint = did_you_mean(path, islice(self.files(), MAX_LISTED))
            raise ToolError(f"Skill {self.name!r} has no file {path!r}. Only files in its folder can be read.{hint}")
        try:
            data = _head(file, MAX_FILE + 1)
        except OSError as error:
            raise ToolError(f"{path!r} cannot be read: {error.strerror}.") from None
        if len(data) > MAX_FILE:
            raise ToolError(f"{path!r} is over the limit of {MAX_FILE // 2**20} MiB.")
        kind = mimetypes.guess_type(file.name)[0] or ""
        if kind in _IMAGES or kind == "application/pdf":
            return (Image if kind in _IMAGES else File)(data, kind, file.name)
        text = decode(data)
        if BINARY.search(text):
            raise ToolError(f"{path!r} is a binary file of {len(data)} bytes. Only text, images and PDFs can be read.")
        if not 0 <= offset <= len(text):
            raise ToolError(f"{path!r} has {len(text)} characters, so offset must be from 0 to that.")
        end = offset + PAGE
        rest = f"\n\n[{len(text) - end} more characters. Go on with offset={end}.]" if end < len(text) else ""
        return text[offset:end] + rest


def equip(paths: Sequence[str | os.PathLike[str]]) -> tuple[str, list[Tool]]:
    """The text for an agent's prompt, and the tools with which it reaches the rest."""
    skills: dict[str, Skill] = {}
    for file in dict.fromkeys(file for path in paths for file in _files_at(path)):
        skill = _read_skill(file)
        if (other := skills.setdefault(_folded(skill.name), skill)) is not skill:
            raise DefinitionError(f"skills {other.file} and {file} are both named {skill.name!r}. Rename one of them.")
        if len(skills) > MAX_SKILLS:
            raise DefinitionError(f"an agent may have {MAX_SKILLS} skills, and {file} is one more. Give it fewer.")

    def named(name: str) -> Skill:
        if _folded(name) not in skills:
            names = [skill.name for skill in skills.values()]
            hint = did_you_mean(name, names) or f" There are: {', '.join(names)}."
            raise ToolError(f"There is no skill {name!r}.{hint}")
        return skills[_folded(name)]

    def load_skill(name: str) -> str:
        """Get a skill's instructions, and the list of its files."""
        return named(name).load()

    def read_skill_file(name: str, path: str, offset: int = 0) -> str | Image | File:
        """Read one of a skill's files.

        Args:
            name: The skill.
            path: The file, relative to the skill's folder.
            offset: The character at which to go on, in a long text.
        """
        return named(name).read(path, offset)

    listed = "\n".join(f"- {skill.name}: {skill.description}" for skill in skills.values())
    return f"{_PREFACE}\n{listed}", [Tool(load_skill, idempotent=True), Tool(read_skill_file, idempotent=True)]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _is_searched(folder: str) -> bool:
    return not folder.startswith(".") and folder not in ("node_modules", "__pycache__", "__MACOSX")


def _head(file: Path, size: int) -> bytes:
    with file.open("rb") as stream:
        return stream.read(size)


def _files_at(given: object) -> list[Path]:
    if not isinstance(given, (str, os.PathLike)) or not os.fspath(given):
        raise DefinitionError(f"skills= takes paths, not {given!r}. Give a skill's folder, or a folder of skills.")
    path = Path(given).expanduser().absolute()
    try:
        files = [path.parent.resolve() / path.name] if path.is_file() else list(_search(path, MAX_NESTING))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise DefinitionError(
            f"skills= names {path}, which cannot be read: {reason}. Give a skill's folder, or a folder of skills."
        ) from None
    if not files:
        raise DefinitionError(f"skills= names {path}, but there is no SKILL.md in it or in its folders. Add one.")
    return files


def _search(folder: Path, depth: int) -> Iterator[Path]:
    entries = sorted(folder.iterdir())
    # Notepad adds the .txt, and Windows then hides it.
    own = [entry for entry in entries if entry.name.lower() in ("skill.md", "skill.md.txt") and entry.is_file()]
    if own:
        yield folder.resolve() / own[0].name
    elif depth:
        for entry in entries:
            if _is_searched(entry.name) and entry.is_dir():
                yield from _search(entry, depth - 1)


def _read_skill(file: Path) -> Skill:
    if not file.resolve().is_relative_to(file.parent):
        raise DefinitionError(f"skill {file} is a link out of its folder. Link the whole folder, or copy the file.")
    try:
        data = _head(file, MAX_INSTRUCTIONS + 1)
    except OSError as error:
        raise DefinitionError(f"skill {file} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_INSTRUCTIONS:
        raise DefinitionError(f"skill {file} is over {MAX_INSTRUCTIONS // 2**10} KiB. Move details to files beside it.")
    text = decode(data)
    if BINARY.search(text):
        raise front_matter.mistake(file, 1, "this is not a text file. Save it as plain text, in UTF-8.")
    fields, body = front_matter.read(text, file)
    for key, limit in (("name", MAX_NAME), ("description", MAX_DESCRIPTION)):
        if key in fields and len(fields[key].text) > limit:
            raise front_matter.mistake(file, fields[key].line, f"the {key} is over {limit} characters. Shorten it.")
    description = fields["description"].text
    name = fields["name"].text if "name" in fields else ""
    return Skill(name or file.parent.name, description, body or description, file)
