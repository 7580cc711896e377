"""Attachments on the wire. One that a model cannot read becomes a line of text, so that no history is refused."""

import mimetypes
from base64 import b64encode

from msgspec import Struct

from .._kernel.content import Content, Media, Text
from .._text import decode

_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"%PDF-": "application/pdf",
}


class Blob(Struct, frozen=True):
    """An attachment that the model can read."""

    media_type: str
    name: str
    base64: str

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


Piece = str | Blob


def pieces(content: Content, readable: frozenset[str]) -> list[Piece]:
    """The content without its blank texts, which several APIs refuse."""
    if isinstance(content, str):
        return [content] if content and not content.isspace() else []
    found = (part.text if isinstance(part, Text) else _attachment(part, readable) for part in content)
    return [piece for piece in found if isinstance(piece, Blob) or piece.strip()]


def _attachment(media: Media, readable: frozenset[str]) -> Piece:
    kind = _media_type(media)
    name = media.name or f"attachment{mimetypes.guess_extension(kind) or ''}"
    if not media.data:
        return f"[The attachment {name!r} is empty.]"
    if kind in readable or kind.partition("/")[0] in readable:
        return Blob(kind, name, b64encode(media.data).decode())
    if (text := _as_text(media.data, kind)) is not None:
        return f"[The attachment {name!r} follows.]\n{text}"
    return f"[The attachment {name!r} ({kind or 'unknown type'}) is left out, because this model cannot read it.]"


def _media_type(media: Media) -> str:
    """The bytes outrank the label, since Anthropic refuses a JPEG that is called a PNG."""
    if media.data[:4] == b"RIFF" and media.data[8:12] == b"WEBP":
        return "image/webp"
    for signature, kind in _SIGNATURES.items():
        if media.data.startswith(signature):
            return kind
    return media.media_type.partition(";")[0].strip().lower() or mimetypes.guess_type(media.name)[0] or ""


def _as_text(data: bytes, kind: str) -> str | None:
    if kind.startswith(("image/", "audio/", "video/", "application/pdf")) and kind != "image/svg+xml":
        return None
    text = decode(data)
    return None if "\0" in text and not kind.startswith("text/") else text.replace("\0", "")
