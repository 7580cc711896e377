"""The verbs that change a conversation, as plain data, and the checks on them that need no journal."""

from typing import Any

from msgspec import Struct, field

from .._kernel import events as ev
from .._kernel.budget import Budget
from .._kernel.codec import repaired
from .._kernel.content import Content, Media, Part, Text, text_of
from .._kernel.errors import InvalidInput
from .._kernel.writes import Data
from .._team.names import MAX_NAME, is_name
from .._team.values import as_parts, plain

MAX_TEXT = 1_000_000
MAX_ATTACHED = 32 * 2**20


class Send(Struct, tag=True):
    content: Content
    key: str = ""
    state: Data = field(default_factory=dict)
    arrived: int | None = None
    """The journal's length when the message began to wait for its turn, if it had to."""
    by: str = ""


class Decide(Struct, tag=True):
    pause: str
    verdict: ev.Verdict
    by: str
    arguments: Data | None = None
    content: Content = ""
    json: bool = False


class Resume(Struct, tag=True):
    budget: Budget | None = None
    crashed_only: bool = False


class Cancel(Struct, tag=True):
    seq: int
    """A turn that began after this event is not the one that was meant."""
    by: str = ""
    since: int = 0
    """The journal's length when the cancel was asked for."""


class LateResult(Struct, tag=True):
    nonce: str
    attempt: int
    result: ev.Settled


Command = Send | Decide | Resume | Cancel | LateResult


def checked_content(value: Any, what: str = "the message") -> Content:
    if isinstance(value, (list, tuple)) and all(isinstance(item, str) for item in value):
        value = tuple(map(Text, value)) or ""
    content = value if isinstance(value, str) else as_parts(value)
    if content is None:
        raise InvalidInput(f"{what} must be text, or a list of Text, Image and File, not {type(value).__name__}.")
    media = () if isinstance(content, str) else _attachments(content, what)
    text = text_of(content)
    if (length := len(text)) > MAX_TEXT:
        raise InvalidInput(
            f"{what} is too long: {length:,} characters, and the limit is {MAX_TEXT:,}. "
            "Shorten it, or attach it as a File."
        )
    if not media and not text.strip():
        raise InvalidInput(f"{what} is empty. Write something, or attach a file.")
    checked: Content = repaired(content)
    return checked


def _attachments(parts: tuple[Part, ...], what: str) -> list[Media]:
    media: list[Media] = [part for part in parts if isinstance(part, Media)]
    for part in media:
        if not isinstance(part.data, bytes) or not part.data or not isinstance(part.media_type, str):
            kind = type(part).__name__
            raise InvalidInput(f"an attachment has no bytes. Use {kind}(data, media_type) or {kind}.read(path).")
    if (size := sum(len(part.data) for part in media)) > MAX_ATTACHED:
        raise InvalidInput(
            f"{what} has {size // 2**20} MiB attached, and the limit is {MAX_ATTACHED // 2**20} MiB. Send less at once."
        )
    return media


def checked_name(value: Any, what: str) -> str:
    if not is_name(value):
        raise InvalidInput(f"{what} must be one line of 1 to {MAX_NAME} characters, not {repr(value)[:60]}.")
    return str(value)


def checked_data(value: Any, what: str) -> Data:
    data = plain(value, what)
    if not isinstance(data, dict):
        raise InvalidInput(f"{what} must be a dict, not {type(value).__name__}.")
    return data
