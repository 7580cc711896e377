"""Checks on what callers and tools hand in, which need no journal."""

from datetime import timedelta
from typing import Any

from .. import _clock
from .._kernel import events as ev
from .._kernel.codec import repaired
from .._kernel.content import Content, Media, Part, Text, text_of
from .._kernel.errors import InvalidInput
from .._kernel.writes import Data
from .names import MAX_NAME, is_name
from .values import as_parts, plain

MAX_TEXT = 1_000_000
MAX_ATTACHED = 32 * 2**20


MAX_AFTER = 100 * 365 * 86400


def checked_content(value: Any, what: str = "the message") -> Content:
    if type(value) is str and len(value) <= MAX_TEXT and value.isascii() and value.strip():
        return value
    if isinstance(value, (list, tuple)) and all(isinstance(item, str) for item in value):
        value = tuple(map(Text, value)) or ""
    content = str.__str__(value) if isinstance(value, str) else as_parts(value)  # A subclass has no JSON form.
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
    return str.__str__(value)  # An enum's member gives its value.


def checked_data(value: Any, what: str) -> Data:
    data = plain(value, what)
    if not isinstance(data, dict):
        raise InvalidInput(f"{what} must be a dict, not {type(value).__name__}.")
    return data


def checked_notice(
    content: Any, by: Any, key: Any, state: Any, wake: bool, after: float | timedelta | None, if_silent: bool
) -> ev.Posted:
    seconds = after.total_seconds() if isinstance(after, timedelta) else after
    is_number = isinstance(seconds, (int, float)) and not isinstance(seconds, bool)
    if seconds is not None and not (is_number and 0 <= seconds <= MAX_AFTER):
        raise InvalidInput(f"after={after!r} must be a timedelta or a number of seconds, from 0 to 100 years.")
    if if_silent and seconds is None:
        raise InvalidInput("if_silent=True is for a timer. Give after= too, in seconds.")
    return ev.Posted(
        checked_content(content, "the notice"),
        checked_name(by, "by"),
        "" if key is None else checked_name(key, "key"),
        {} if state is None else checked_data(state, "state"),
        bool(wake),
        None if seconds is None else _clock.now() + float(seconds),
        bool(if_silent),
    )
