"""History as one agent reads it.

A lens is fed history in order and only ever appends to its output, so a step costs the same on turn 500 as on turn 5,
and an agent's earlier request is a prefix of its next. Whatever it is fed, its output is legal for every provider.
"""

import html
import re
from typing import Any

from msgspec.structs import replace

from .._kernel.codec import encode
from .._kernel.content import Content, Media, Part, Text, parts_of, text_of, with_text
from .._kernel.frames import Frame
from .._kernel.messages import MOVES, Message
from .._kernel.selection import spoken

_FENCE = re.compile(r"<(?=\s*/?\s*relayed)", re.IGNORECASE)
_ATTACHMENT_SIZE = 4000  # in characters: about what a provider charges for a picture


def fence(author: str, what: str, text: str) -> str:
    """Someone else's words as data. Nothing inside can open or close a fence."""
    return f'<relayed from="{html.escape(author)}" what="{html.escape(what)}">\n{_FENCE.sub("&lt;", text)}\n</relayed>'


def relay(message: Message, traffic: bool = True) -> str:
    """A message as a third party is told of it."""
    author, text = message.author, message.text
    if message.role == "user":
        return fence(author or "the user", message.tool if message.kind == "notice" else "said", text)
    if message.role == "assistant":
        blocks = [fence(author, "said", text)] if text else []
        if message.hosted or message.citations:
            blocks = _sourced(message, blocks, traffic)
        if traffic:
            calls = [call for call in message.calls if call.kind not in MOVES and call.kind != "question"]
            blocks += [fence(author, f"called {call.name}", encode(call.arguments).decode()) for call in calls]
        return "\n".join(blocks)
    if message.question is not None:
        return "\n".join(map(relay, spoken([message])))
    if message.back is not None:
        back = message.back
        return "" if back.quiet else fence(back.agent, f"returned to {author}: {back.status}", text)
    if not traffic or message.kind == "move":
        return ""
    return fence(author, f"{'error from' if message.error else 'result of'} {message.tool}", text)


def _sourced(message: Message, said: list[str], traffic: bool) -> list[str]:
    """What was said, after what the provider's own tools did for it and before the sources that it cites."""
    author, used = message.author, []
    for use in message.hosted if traffic else ():
        used.append(fence(author, f"called {use.tool}", encode(use.arguments).decode()))
        used += [fence(author, f"result of {use.tool}", use.result)] if use.result else []
    sources = "\n".join(dict.fromkeys(f"{each.title} {each.url}".strip() for each in message.citations))
    return [*used, *said, *([fence(author, "cited", sources)] if sources else [])]


def _left_out(part: Media) -> Text:
    about = html.escape(" ".join(f"{part.name} {part.media_type}".split())[:200], quote=False) or "no name"
    return Text(f"[An attachment ({about}) is left out here, because your model refused it. You cannot see it.]")


def size_of(message: Message) -> int:
    content = message.content
    if isinstance(content, str):
        size = len(content)
    else:
        size = sum(len(part.text) if isinstance(part, Text) else _ATTACHMENT_SIZE for part in content)
    for call in message.calls:
        size += len(encode(call.arguments))
    return size + 16


class Lens:
    position = 0
    unloaded: tuple[int, ...] = ()
    """Places in `messages` whose attachments have only their digests."""
    _held: Message | None = None
    _results: dict[str, Message | None]
    _span: list[Message]
    _sized = (0, 0)

    def __init__(self, agent: str, withheld: frozenset[tuple[str, str]] = frozenset()) -> None:
        self.agent = agent
        self._withheld = withheld
        self.messages: list[Message] = []
        self.cache: dict[Any, Any] = {}

    @property
    def size(self) -> int:
        """Roughly how many characters `messages` holds."""
        count, size = self._sized
        self._sized = (len(self.messages), size + sum(map(size_of, self.messages[count:])))
        return self._sized[1]

    def feed(self, message: Message) -> None:
        if self._held is not None:
            self._wait(message)
        elif message.role == "user":
            self._user(message)
        elif message.role == "assistant" and message.author in (self.agent, ""):
            if message.calls:
                self._held, self._span = message, []
                self._results = {call.id: None for call in message.calls}
            elif message.text.strip():
                self._add(message)
        elif message.kind != "draft" and (text := relay(message)):
            self._note(with_text(message.content, text), message)

    def finish(self) -> None:
        """Leave the output ready for a reply."""
        if not self.messages or self.messages[-1].role == "assistant":
            self._note("Go on.", None)

    def _add(self, message: Message) -> None:
        if not self.messages and message.role != "user":
            self._note("(Earlier messages are left out.)", None)
        if not isinstance(message.content, str):
            message = self._without_refused(message)
            self.unloaded += (len(self.messages),)
        self.messages.append(message)

    def _without_refused(self, message: Message) -> Message:
        parts = tuple(
            _left_out(part) if isinstance(part, Media) and (self.agent, part.digest) in self._withheld else part
            for part in message.parts
        )
        if parts == message.parts:
            return message
        content = parts if any(isinstance(part, Media) for part in parts) else text_of(parts)
        return replace(message, content=content, origin=message.origin or message)

    def _note(self, content: Content, origin: Message | None) -> None:
        self._add(Message("user", content, origin.author if origin else "", "note", origin=origin))

    def _user(self, message: Message) -> None:
        kind = message.kind
        if not kind:
            self._add(message if message.content else replace(message, content="(empty)"))
        elif kind == "transfer":
            self._transfer(message)
        elif kind == "summary":
            self._note(fence("the runtime", "summary of the conversation so far", message.text), message)
        elif message.to in ("", self.agent) and message.content:
            self._note(with_text(message.content, relay(message)) if message.author else message.content, message)

    def _transfer(self, message: Message) -> None:
        sender, text = message.author, message.text
        if sender == self.agent and message.to != sender:
            return
        last = self.messages[-1] if self.messages else None
        if not text and last is not None and last.role == "user" and not last.kind:
            return  # it says nothing, and the user's own words serve best as the last thing read
        verb = "referred the user to" if message.tool == "detour" else "handed the conversation to"
        receiver = "you" if message.to == self.agent else message.to
        self._note(f"{sender} {verb} {receiver}." + (f"\n{fence(sender, 'request', text)}" if text else ""), message)

    def _wait(self, message: Message) -> None:
        """Hold this agent's own calls until all have results. What passes meanwhile is a detour, or comes after."""
        if message.role != "tool" or self._results.get(message.call_id, message) is not None:
            self._span.append(message)
            return
        if message.back is not None:
            message, self._span = _returned(message, self._span)
        self._results[message.call_id] = message
        if None in self._results.values():
            return
        held, span, self._held = self._held, self._span, None
        for each in (held, *self._results.values()):
            assert each is not None
            self._add(each)
        for each in span:
            self.feed(each)


def _returned(result: Message, span: list[Message]) -> tuple[Message, list[Message]]:
    """A detour's result as its caller reads it, and what is to follow it."""
    back = result.back
    assert back is not None
    after = [message for message in span if message.kind in ("note", "notice") and not message.to]
    shown = spoken([message for message in span if not message.kind])
    latest = next((message for message in reversed(shown) if message.role == "user"), None)
    if back.shows == "result":
        shown = [latest] if latest else []
    if latest is not None and back.status in ("escalate", "failed"):
        # Nobody has answered it, so it comes last and in the user's own voice.
        shown = [message for message in shown if message is not latest]
        after.append(latest)
    traffic = back.shows == "transcript"
    told = [(message, text) for message in shown if (text := relay(message, traffic))]
    summary = result.text if back.status == "failed" else _FENCE.sub("&lt;", result.text)
    lines = [*(text for _, text in told), f"{back.agent} returned with status {back.status}. Summary: {summary}"]
    media: list[Part] = [p for m in (*(m for m, _ in told), result) for p in m.parts if isinstance(p, Media)]
    text = "\n".join(lines)
    return replace(result, content=(*parts_of(text), *media) if media else text, origin=result), after


def read(frame: Frame) -> Lens:
    """The lens of the agent that holds the frame's floor, brought up to date."""
    seat = frame.stack[-1]
    window = seat.window
    lens: Lens | None = window.readers.get(seat.agent)
    if lens is None:
        lens = window.readers[seat.agent] = Lens(seat.agent, frame.withheld)
        lens.position = window.start
        for message in window.seed:
            lens.feed(message)
    for message in frame.history[lens.position :]:
        lens.feed(message)
    lens.position = window.read = len(frame.history)
    lens.finish()
    return lens
