"""What the four APIs share in reading a reply, event by event. No I/O."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, ClassVar, Literal

from msgspec import Struct

from .._kernel.messages import Citation, HostedUse, Tokens
from ._faults import Fault
from ._json import dump, load
from ._protocol import RawCall
from ._quirks import Quirks

Json = dict[str, Any]
Finish = Literal["stop", "length", "refusal", "malformed"]

BREAK = "\n\n"
"""Sets apart texts that the model wrote separately, as before and after a search."""
GAP: Json = {"text": len(BREAK), "gap": True}
"""The slot for that in a layout."""

log = logging.getLogger("segue")


class Reader(ABC):
    """Builds one reply from a whole body, or from the events of a stream."""

    finishes: ClassVar[dict[str, Finish]]

    def __init__(self, quirks: Quirks) -> None:
        self.quirks = quirks
        self.heard: list[str] = []
        """The answer's text so far, in pieces, if it is streamed."""
        self.reasoned = False
        """The server has sent reasoning apart from the text."""
        self.after_text = False
        """This part of a paused reply follows one that had text."""
        self.calls: list[RawCall] = []
        self._made: dict[str, list[tuple[str, Any]]] = {}

    @abstractmethod
    def read(self, event: Json) -> None: ...

    def done(self) -> None:  # noqa: B027
        """The stream said `[DONE]`."""

    @abstractmethod
    def result(self) -> "Result":
        """Raises a `Fault` if the reply is not whole."""

    @abstractmethod
    def tokens(self) -> Tokens: ...

    def add_call(self, id: str | None, name: Any, arguments: Any) -> bool:
        """False for a call that this reply has made already, under the same id. It is to run once."""
        call = raw_call(name, arguments)
        if id:
            made = self._made.setdefault(id, [])
            if any(known == call.name and parsed(before) == parsed(call.arguments) for known, before in made):
                return False
            made.append((call.name, call.arguments))
        self.calls.append(call)
        return True

    def finish(self, reason: str) -> Finish:
        """A reason that is not known may mean that the reply is void, so its calls are not run."""
        if reason in self.finishes:
            return self.finishes[reason]
        if self.calls:
            raise Fault(f"the reply ended for an unknown reason ({reason}), so its calls were not run", passing=True)
        log.warning("a model's reply ended for an unknown reason (%.80r), and may not be whole", reason)
        return "stop"


class Result(Struct):
    text: str
    calls: list[RawCall]
    finish: Finish
    kept: Any = None
    """What must go back with this reply."""
    model: str | None = None
    """The server's name for the model that answered."""
    resume: Any = None
    """Set if the server paused: what it needs to go on."""
    thought: str = ""
    """Reasoning that was taken out of the text."""
    hosted: Sequence[tuple[Any, HostedUse]] = ()
    """Uses of hosted tools, and their results, each with the id that pairs them."""
    citations: Sequence[Citation] = ()


def parsed(arguments: Any) -> Any:
    """Arguments as a value, or as they are if they are not JSON."""
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            return load(arguments)
    return arguments


def raw_call(name: Any, arguments: Any) -> RawCall:
    """No arguments at all are written in many ways: absent, empty, or the text `null`."""
    if not isinstance(arguments, str | dict):
        arguments = dump(arguments).decode()
    blank = isinstance(arguments, str) and arguments.strip() in ("", "null")
    return RawCall(str(name or ""), {} if blank else arguments)


def count(usage: Any, *path: str) -> int:
    """A count of tokens. Servers leave out any part of their usage, or set it to null."""
    for step in path:
        usage = usage.get(step) if isinstance(usage, dict) else None
    return max(0, int(usage or 0))
