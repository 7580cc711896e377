"""Answering a provider's refusal of an attachment. The agent reads a line in its place; the journal stays whole."""

import re

from ...._kernel import events as ev
from ...._kernel.content import Media
from ...._kernel.errors import AttachmentRefused, ModelError, describe
from ...._kernel.frames import Frame
from ...._kernel.messages import Message
from ....models._protocol import Request
from ...run.run import Run

_ABOUT_MEDIA = re.compile(r"\b(image|vision|multi-?modal|attachment|pdf)", re.IGNORECASE)
_TOO_MANY = re.compile(r"too many|many-image|(at most|up to|maximum of|more than) \d+ (image|file|doc)", re.IGNORECASE)


def blames_attachment(error: ModelError) -> bool:
    """A provider of the user's own may know nothing of `AttachmentRefused`."""
    worded = error.status in (400, 422) and _ABOUT_MEDIA.search(str(error))
    return isinstance(error, AttachmentRefused) or error.status in (413, 415) or bool(worded)


def withhold(run: Run, frame: Frame, request: Request, error: ModelError) -> bool:
    """Take the likeliest culprits out of the agent's view. False if the request had no attachment."""
    messages = request.messages
    answered = max((index for index, message in enumerate(messages) if message.role == "assistant"), default=0)
    taken = _sizes(messages[:answered])
    new = {digest: size for digest, size in _sizes(messages[answered:]).items() if digest not in taken}
    named = [digest for digest in getattr(error, "digests", ()) if digest in taken or digest in new]
    crowded = _TOO_MANY.search(str(error)) or (error.status == 413 and sum(taken.values()) > sum(new.values()))
    if named:
        digests = named
    elif taken and (crowded or not new):
        digests = list(taken)
    elif new and frame.refused_at != len(frame.history):
        digests = [max(new, key=new.__getitem__)]
    else:  # One at a time, a model that cannot see would cost a call for each.
        digests = list(new)
    if digests:
        run.emit(frame, ev.Withheld(tuple(digests), describe(error)))
    return bool(digests)


def _sizes(messages: list[Message]) -> dict[str, int]:
    return {part.digest: len(part.data) for message in messages for part in message.parts if isinstance(part, Media)}
