"""What leaves the process for a remote agent, read from its frame's history. Whatever is not named here stays."""

from contextlib import suppress
from hashlib import sha256
from uuid import UUID

from .._kernel.content import Media, Part, Text
from .._kernel.errors import Incompatible
from .._kernel.frames import Call, Frame
from .._kernel.messages import Message, Setback
from .._kernel.selection import spoken
from .._runtime.run.lookup import Lookup
from .._runtime.steps.start import UNKNOWN
from .._team.links import Link, Transfer
from ..views._lens import relay
from ._progress import Standing

SEND, RECEIVE, GIVE_UP = "a2a_send", "a2a_receive", "a2a_give_up"
_OPEN_CALLS = "These calls are "
"""How the runtime's own note to a worker begins. It quotes other agents' calls, and no view chose it."""


def uuid_of(*names: str) -> str:
    return str(UUID(bytes=sha256("\n".join(names).encode()).digest()[:16], version=4))


def _is_users(message: Message) -> bool:
    return message.role == "user" and not message.kind


class Thread:
    """All that passes between one frame and one remote agent. A named task is one thread over all its requests."""

    def __init__(self, lookup: Lookup, frame: Frame, url: str) -> None:
        self.lookup, self.frame, self.name = lookup, frame, frame.stack[-1].agent
        names, above = [], frame
        while (call := above.call) is not None:
            names.append(f"task {call.task.name}" if call.task else call.id)
            above = call.frame
        self.id = uuid_of(lookup.state.nonce, url, self.name, *names)
        former = (old for old, new in lookup.state.renamed.items() if new == self.name)
        self._ids = {self.id, *(uuid_of(lookup.state.nonce, url, old, *names) for old in former)}
        """A rename changes the id, and must not make its tasks look like those of a fork's original."""

    def sent(self, message: Message) -> Standing | None:
        """What came of a send, unless `message` is no result of one that may have arrived."""
        if (message.role, message.tool, message.author) != ("tool", SEND, self.name):
            return None
        if message.error:
            return Standing("working") if message.text == UNKNOWN else None
        return Standing.read(message.text)

    def _is_inherited(self, standing: Standing) -> bool:
        return bool(standing.thread) and standing.thread not in self._ids

    def latest(self, start: int = 0) -> Standing | None:
        """The last send that was not the original's, if this is a fork."""
        sends = filter(None, map(self.sent, reversed(self.frame.history[start:])))
        return next((each for each in sends if not self._is_inherited(each) and each.state != "idle"), None)

    def parts(self) -> list[Part]:
        """The next message: what it is told of the past, fenced, and then what it is to answer."""
        start, past, new = self._opening()
        again: tuple[list[Message], list[Message]] = ([], [])
        failed = forked = False
        for message in self.frame.history[start:]:
            if (standing := self.sent(message)) is not None:
                forked = self._is_inherited(standing)  # A fork has a context of its own, which knows nothing.
                again, failed = (past, new), False
                past, new = [*past, *new] if forked else [], []
            elif message.question is not None and message.author == self.name:
                question, answer = spoken([message])
                past, new = [*past, question] if forked else past, [*new, answer]
            elif _is_users(message):
                new = [*new, message]
            elif message.role == "assistant" and message.author != self.name:
                new = []  # Somebody else had the floor.
            elif message.role == "assistant" and forked:
                past = [*past, Message("assistant", message.content, self.name)]
            elif message.tool == GIVE_UP:
                failed = True
        if failed and not new:
            past, new = again
        if not new:
            return []
        told = "\n".join(filter(None, (each.text if each.kind == "note" else relay(each) for each in past)))
        files = [part for each in past for part in each.parts if isinstance(part, Media)]
        return [*([Text(f"{told}\n\n")] if told else []), *files, *(part for each in new for part in each.parts)]

    def _opening(self) -> tuple[int, list[Message], list[Message]]:
        """Where its time on the floor begins in history, what the view chose, and the request."""
        frame, history = self.frame, self.frame.history
        for index in range(len(history) - 1, -1 if frame.call is None else frame.turn_start, -1):
            message = history[index]
            if message.to == self.name and (message.kind == "transfer" or isinstance(message._facts, Setback)):
                return index + 1, *self._transferred(index)
        link = self._link(frame.call)
        if link is None or link.edge.view is None:
            return 0, [], []
        for index, message in enumerate(history[: frame.turn_start]):
            if (standing := self.sent(message)) is not None and standing.thread in self._ids:
                return index, [], []
        return frame.turn_start, self._chosen(frame.turn_start), []

    def _transferred(self, index: int) -> tuple[list[Message], list[Message]]:
        earlier, link = self.frame.history[index::-1], self._link(self.frame.stack[-1].via)
        transfer = next((each for each in earlier if each.kind == "transfer"), Message("user"))
        request = [Message("user", transfer.content)] if transfer.content else []
        if link is not None and link.edge.view is not None:
            past = self._chosen(index) if link.target == self.name else []
            return past, request or [Message("user", f"{transfer.author} handed the conversation to you.")]
        if request and link is not None and link.payload is not Transfer:
            return [], request
        # A handoff's request is the user's own message. The sender's reason only goes with it.
        asked = next(([each] for each in earlier if _is_users(each)), [])
        return ([transfer] if asked and request else []), asked or request

    def _chosen(self, end: int) -> list[Message]:
        history = self.frame.history
        later = set(map(id, history[end:]))
        return [
            each
            for each in self.frame.stack[-1].window.shows(history)
            if id(each) not in later
            and each.kind != "draft"
            and (each.kind == "transfer" or not each.to)
            and not (each.kind == "note" and each.text.startswith(_OPEN_CALLS))
        ]

    def _link(self, call: Call | None) -> Link | None:
        with suppress(Incompatible):
            return None if call is None else self.lookup.link(call)
        return None
