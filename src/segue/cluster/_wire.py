"""What processes tell one another: requests and answers, which are stored, and notes, which are not."""

import builtins
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from .._kernel import errors
from .._kernel import events as ev
from .._kernel.codec import repaired
from .._kernel.errors import ModelError, SegueError, StoreError, describe, words_of
from .._kernel.masking import masked
from .._kernel.messages import Tokens
from .._kernel.writes import Data
from .._runtime.commands import Command
from .._runtime.turn import Turn
from .._stores.postgres.mail import MAX_NOTE, Mail
from .._team.values import plain
from ..models._protocol import Reply, Request

T = TypeVar("T")
_DELTA_CHARACTERS = 500


class Verb(Struct):
    command: Command
    owner: str
    metadata: Data
    live: bool
    """Its sender wants events and text as they come."""


class Leaf(Struct):
    """A model call, if it has a `request`, or else the tool call `call`."""

    conversation: str
    token: int
    """The lease of the writer that wants it."""
    home: str
    """The task queue of the conversation's turns."""
    call: str = ""
    request: Request | None = None
    summarizer: bool = False
    live: bool = False
    frame: str = ""


class Fault(Struct):
    """An exception. Only segue's own kinds and Python's are made again, so no answer can name code to be run."""

    kind: str
    text: str
    described: str
    status: int | None = None
    tokens: Tokens = Tokens()
    digests: tuple[str, ...] = ()

    @classmethod
    def of(cls, error: BaseException) -> "Fault":
        kind = type(error)
        if isinstance(error, SegueError):
            kind = next(base for base in kind.__mro__ if base.__module__ == errors.__name__)
        name = kind.__name__ if kind.__module__ in (errors.__name__, "builtins") else ""
        fault = cls(name, masked(words_of(error)), describe(error))
        if isinstance(error, ModelError):
            fault.status, fault.tokens = error.status, error.tokens
        if isinstance(error, errors.AttachmentRefused):
            fault.digests = error.digests
        return fault

    def error(self) -> Exception:
        kind = getattr(errors, self.kind, None) or getattr(builtins, self.kind, None)
        if isinstance(kind, type) and issubclass(kind, Exception):
            with suppress(TypeError):
                error = kind(self.text)
                if isinstance(error, ModelError):
                    error.status, error.tokens = self.status, self.tokens
                if isinstance(error, errors.AttachmentRefused):
                    error.digests = self.digests
                if describe(error) == self.described:
                    return error
        return SegueError(self.described)


class Emission(Struct, tag=True):
    number: int
    name: str
    data: Any


class Answer(Struct, tag=True, omit_defaults=True):
    fault: Fault | None = None
    cause: Fault | None = None
    # Of a verb
    turn: Turn | None = None
    output: tuple[str, bool] | None = None
    """Who gave the turn's answer, and whether it is JSON. The client gives it its type."""
    written: "Written | None" = None
    # Of a leaf
    result: ev.Settled | None = None
    emissions: list[Emission] = []
    reply: Reply | None = None


class Written(Struct, tag=True):
    """The events that a verb has led to so far."""

    first: int
    last: int


class Said(Struct, tag=True):
    text: str
    path: tuple[str, ...] = ()
    frame: str = ""


class Answered(Struct, tag=True):
    """The answer is in the store, and too long for a note."""


class Stop(Struct, tag=True):
    pass


Note = Answer | Answered | Written | Said | Emission | Stop


def pack(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_plain)
    except UnicodeEncodeError:
        return msgspec.json.encode(repaired(value), enc_hook=_plain)


def _plain(value: Any) -> Any:
    return plain(value, "a value")


def unpack(data: bytes | str, kind: type[T] | Any) -> T:
    try:
        value: T = msgspec.json.decode(data, type=kind)
    except msgspec.MsgspecError as error:
        raise StoreError(
            f"what another process of this cluster sent cannot be read ({error}). Run the same segue in all of them."
        ) from None
    return value


def tell(mail: Mail, address: str, note: Note) -> None:
    """A note that is too long is left out. The answer makes up for all but text, which is split."""
    if isinstance(note, Said) and len(note.text) > _DELTA_CHARACTERS:
        for start in range(0, len(note.text), _DELTA_CHARACTERS):
            tell(mail, address, Said(note.text[start : start + _DELTA_CHARACTERS], note.path, note.frame))
    elif len(packed := pack(note)) <= MAX_NOTE:
        mail.note(address, packed.decode())
    elif isinstance(note, Answer):
        tell(mail, address, Answered())
