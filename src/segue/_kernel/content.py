"""Content: what a message, a result or a request is made of."""

import mimetypes
from os import PathLike
from pathlib import Path
from typing import Self

from msgspec import Struct


class Text(Struct, frozen=True, tag="text", omit_defaults=True, repr_omit_defaults=True):
    """A piece of text. Wherever content is taken, a `str` is shorthand for it."""

    text: str
    url: str = ""
    """The file that it is a link to. The other two fields describe that file."""
    media_type: str = ""
    name: str = ""

    @classmethod
    def link(cls, url: str, media_type: str = "", name: str = "") -> Self:
        """A link to a file that lies elsewhere, and is never fetched.

        A2A and MCP carry it as a link. Models, guards and all else read its text, which is the name and the address.
        """
        return cls(f"{name}: {url}" if name else url, url, media_type, name)


class Media(Struct, frozen=True, omit_defaults=True):
    """Bytes with a media type. In the journal `data` is empty, and `digest` names the bytes stored beside it."""

    data: bytes = b""
    media_type: str = ""
    name: str = ""
    digest: str = ""

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Read a file, and take its media type from its name."""
        file = Path(path)
        return cls(file.read_bytes(), mimetypes.guess_type(file.name)[0] or "", file.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name or self.media_type!r}, {len(self.data)} bytes)"


class Image(Media, frozen=True, tag="image"):
    """A picture: `Image(data, "image/png")` or `Image.read(path)`."""


class File(Media, frozen=True, tag="file"):
    """A document: `File(data, "application/pdf", "invoice.pdf")` or `File.read(path)`."""


Part = Text | Image | File
Content = str | tuple[Part, ...]


def tidied(part: str | Part) -> Part:
    """A user's part with text in its text fields. A name or a type that is None is one that was left out."""
    if isinstance(part, str):
        return Text(_text(part))
    if isinstance(part, Text):
        return Text(_text(part.text), _text(part.url), _text(part.media_type), _text(part.name))
    data = bytes(part.data) if isinstance(part.data, (bytearray, memoryview)) else part.data
    kind = Image if isinstance(part, Image) else File
    return kind(data, _text(part.media_type), _text(part.name), _text(part.digest))


def _text(value: object) -> str:
    return "" if value is None else str.__str__(value if isinstance(value, str) else str(value))


def flaw(part: Part) -> str:
    """Why an attachment cannot be stored, if it cannot."""
    if isinstance(part, Text) or isinstance(part.data, bytes):
        return ""
    kind = type(part).__name__
    return f"the data of its {kind} is {type(part.data).__name__}, and must be bytes. For a path, use {kind}.read."


def parts_of(content: Content) -> tuple[Part, ...]:
    if isinstance(content, str):
        return (Text(content),) if content else ()
    return content


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text for part in content if isinstance(part, Text))


def with_text(content: Content, text: str) -> Content:
    """The same attachments under other words."""
    media = [part for part in parts_of(content) if not isinstance(part, Text)]
    return (*parts_of(text), *media) if media else text


def followed_by(content: Content, text: str) -> Content:
    if isinstance(content, str):
        return f"{content}\n\n{text}" if content else text
    return (*content, Text(text))
