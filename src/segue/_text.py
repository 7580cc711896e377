"""Bytes as text. This is the one place that works out how a user's file or input was saved."""

import codecs
import re

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
BINARY = re.compile(r"[\0-\x08\x0e-\x19]")
"""Characters that no editor writes."""


def encoding_of(data: bytes, other: str = "cp1252") -> str:
    """A Unicode encoding, or `other`. Code pages cannot be told apart in a short text, so only one is a candidate."""
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=(*_UNICODE, other), no_match_encoding=other, compat_names=False
    )
    return found["encoding"] or other


def decode(data: bytes) -> str:
    """A whole file, with plain line ends and no byte order mark."""
    data = data.removeprefix(codecs.BOM_UTF8)
    # chardet forgives a broken end, so something must follow a final "é", or it passes for half a UTF-8 character.
    text = data.decode(encoding_of(data + data[:4]), "replace")
    return text.lstrip("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
