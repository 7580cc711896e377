"""What the four APIs share: a request encoded by extending the last one, and settings fitted to the model. No I/O.

Every API sees history as alternating runs: what the model said, then what it was told (results first, then user
messages). A request ends with a run of the second kind, which the next request may lengthen. All earlier runs are
final, so their bytes are kept in `Request.cache`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar

from msgspec import Raw

from .._kernel.messages import Message, Opaque, Tokens, ToolCall
from . import _schemas
from ._families import EFFORTS, nearest
from ._faults import Fault
from ._hosted import paired
from ._json import dump, merged
from ._keys import plain_keys, renamed
from ._media import Blob, Piece, pieces
from ._model import Model
from ._protocol import OutputSpec, RawCall, Reply, Request, ToolSpec
from ._quirks import Quirks, too_many_tools
from ._reader import Json, Reader, Result, parsed

EMPTY = "(empty)"
"""Stands in for a blank message, which most APIs refuse."""

BUDGETS = {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 20_480, "max": 20_480}
_LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_MOST_SPECS = 4096


class Transcript:
    """The final runs of one agent's history, encoded."""

    def __init__(self, head: bytes | None) -> None:
        self.head = head
        """The instructions and tools, for a model that binds its reasoning to them."""
        self._digest = None if head is None else sha256(head)
        self._encoded = bytearray()
        self._unencoded: list[Json] = []
        self.count = 0
        self.last: Message | None = None
        self.opened_thinking: bool | None = None
        """Whether the model's first reply since the user spoke began with reasoning. None before that reply."""
        self.call_ids: dict[str, str] = {}
        """The ids that the latest calls went by, where the provider wants its own back."""

    def add(self, items: list[Json]) -> None:
        self._unencoded += items

    def encoded(self) -> bytearray:
        """Every item so far, each followed by a comma."""
        if self._unencoded:
            more = dump(self._unencoded)[1:-1] + b","
            self._unencoded.clear()
            self._encoded += more
            if self._digest:
                self._digest.update(more)
        return self._encoded

    def fingerprint(self, items: list[Json] | None = None) -> str:
        """Names everything that a reply follows: the head, the final runs, and then `items`."""
        if not self._digest:
            return ""
        self.encoded()
        digest = self._digest.copy()
        if items:
            digest.update(dump(items)[1:-1] + b",")
        return digest.hexdigest()[:32]


class Api(ABC):
    """One API, for one model. An adapter says how runs, tools and settings are written, and names its reader."""

    title: ClassVar[str]
    messages_field: ClassVar[str] = "messages"
    reader: ClassVar[type[Reader]]

    def __init__(self, name: str, model: Model, quirks: Quirks, source: str) -> None:
        self.name = name
        self.model = model
        self.quirks = quirks
        self.source = source
        self._extra = {**quirks.body, **model.extra}
        self._specs: dict[tuple[int, Any], tuple[Any, Any]] = {}
        self._names: dict[str, dict[str, str]] = {}
        """For each tool, the properties that go by another name on the wire."""
        self.starts_thinking = quirks.starts_thinking

    @abstractmethod
    def path(self, stream: bool) -> str: ...

    def headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def tool(self, spec: ToolSpec) -> Json: ...

    def tools(self, specs: Sequence[ToolSpec], hosted: Sequence[Any], output: Json | None) -> list[bytes]:
        """The entries of the request's list of tools."""
        return [*[self._once(spec, self._encoded_tool) for spec in specs], *map(dump, hosted)]

    @abstractmethod
    def output(self, spec: OutputSpec) -> Json | None:
        """How the answer's schema is enforced, if it can be."""

    @abstractmethod
    def said(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        """Assistant messages in a row. Only the last can have calls."""

    @abstractmethod
    def told(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        """Results, and then user messages."""

    @abstractmethod
    def settings(self, request: Request, tools: Raw | None, output: Json | None, transcript: Transcript) -> Json:
        """The body, but for its messages."""

    def opening(self, request: Request) -> bytes:
        """What comes before the history, among the messages."""
        return b""

    def closing(self, items: list[Json]) -> list[Json]:
        """The last run as it is sent."""
        return items

    def encode(self, request: Request) -> tuple[bytes, str]:
        """The body, and the fingerprint of all that the reply will follow."""
        tools, output = self._offer(request)
        transcript = self._extended(request, tools)
        last = self.told(request.messages[transcript.count :], transcript)
        fingerprint = transcript.fingerprint(last)
        settings = self.settings(request, Raw(tools) if tools else None, output, transcript)
        if self._extra:
            settings = merged(settings, self._extra)
            if "tools" not in settings:
                settings.pop("parallel_tool_calls", None)  # OpenAI refuses it in a request with no tools
        start = b'%b%b"%b":[' % (dump(settings)[:-1], b"," if settings else b"", self.messages_field.encode())
        end = dump(self.closing(last))[1:] + b"}"
        return b"".join((start, self.opening(request), transcript.encoded(), end)), fingerprint

    def resumed(self, body: Json, results: list[Result]) -> Json:
        """The body that asks a paused reply to go on, given the first request's body and the parts so far."""
        raise NotImplementedError

    def keep(self, results: list[Result]) -> Any:
        """What must go back with a reply that came in these parts. By default that is a layout; see `laid_out`."""
        layout = [slot for result in results for slot in result.kept or ()]
        return layout if any(slot.get("fields") for slot in layout) else None

    def reply(self, results: list[Result], fingerprint: str, tokens: Tokens) -> Reply:
        last = results[-1]
        hosted = paired([half for result in results for half in result.hosted])
        if last.finish == "malformed":
            return Reply(last.text, (), last.finish, tokens, hosted=hosted)
        kept = self.keep(results)
        opaque = Opaque(self.source, {"after": fingerprint, "kept": kept}) if kept else None
        calls = [] if last.finish == "refusal" else [call for result in results for call in result.calls]
        if self._names:
            calls = list(map(self._restored, calls))
        text = "".join([result.text for result in results])
        citations = tuple(dict.fromkeys([each for result in results for each in result.citations]))
        return Reply(text, calls, last.finish, tokens, opaque, hosted=hosted, citations=citations)

    def strictly(self, schema: Json, dialect: _schemas.Dialect) -> Json | None:
        """A tool's schema as the provider enforces it, if it was asked to and can."""
        return _schemas.enforceable(schema, dialect) if self.model.strict else None

    def parameters(self, spec: ToolSpec) -> Json:
        schema = _schemas.parameters(spec.parameters)
        if self.quirks.plain_keys:
            names: dict[str, str] = {}
            schema = plain_keys(schema, names)
            if names:
                self._names.setdefault(spec.name, {}).update(names)
        return schema

    def arguments(self, call: ToolCall) -> Json:
        names = self._names.get(call.name)
        return renamed(call.arguments, names) if names else call.arguments

    def _restored(self, call: RawCall) -> RawCall:
        names = {wire: own for own, wire in self._names.get(call.name, {}).items()}
        arguments = parsed(call.arguments)
        return RawCall(call.name, renamed(arguments, names)) if names and isinstance(arguments, dict) else call

    def kept(self, message: Message, transcript: Transcript) -> Any:
        """What the reader kept of this reply, if it may go back here."""
        opaque = message.opaque
        if opaque is None or opaque.source != self.source or not isinstance(opaque.data, dict):
            return None
        return opaque.data.get("kept") if opaque.data.get("after") == transcript.fingerprint() else None

    def pieces(self, message: Message) -> list[Piece]:
        return pieces(message.content, self.quirks.media)

    def split(
        self, run: Sequence[Message], inside: tuple[str, ...] = ()
    ) -> tuple[list[tuple[Message, str, list[Blob]]], list[list[Piece]]]:
        """The results, as text and attachments of the types `inside`. Then the user messages, led by the rest."""
        results: list[tuple[Message, str, list[Blob]]] = []
        users: list[list[Piece]] = []
        for message in run:
            if message.role != "tool":
                users.append(self.pieces(message) or [EMPTY])
            elif isinstance(message.content, str):
                results.append((message, message.content, []))
            else:
                found = self.pieces(message)
                texts = [
                    each if isinstance(each, str) else f"[The attachment {each.name!r} follows.]" for each in found
                ]
                blobs = [each for each in found if not isinstance(each, str)]
                results.append((message, "\n".join(texts), [blob for blob in blobs if blob.media_type in inside]))
                if rest := [blob for blob in blobs if blob.media_type not in inside]:
                    users.append([f"[Attached to the result of {legal_name(message.tool)}, not by the user:]", *rest])
        return results, users

    def choice(self, request: Request) -> str:
        """The tool choice, or `auto` where this model would refuse to be forced."""
        forces = self.quirks.forces
        if request.tool_choice != "none" and (forces == "never" or (forces == "unless_thinking" and self.thinking)):
            return "auto"
        return request.tool_choice

    @cached_property
    def effort(self) -> str | None:
        """The `reasoning` setting, as the nearest effort that the model takes."""
        asked, taken = self.model.reasoning, self.quirks.efforts
        if isinstance(asked, int):
            asked = next((effort for effort in ("none", "low", "medium") if asked <= BUDGETS[effort]), "high")
        if asked is None or taken is None:
            return asked
        return nearest(min(asked, self.quirks.most_effort, key=EFFORTS.index), taken)

    @cached_property
    def budget(self) -> int | None:
        """The `reasoning` setting, as the nearest count of tokens that the model takes."""
        asked = self.model.reasoning
        if asked is None or self.effort is None:
            return None
        least, most = self.quirks.budgets
        return (
            0 if self.effort == "none" else min(max(BUDGETS[asked] if isinstance(asked, str) else asked, least), most)
        )

    @property
    def thinking(self) -> bool:
        return self.quirks.thinks if self.effort is None else self.effort != "none"

    @cached_property
    def max_tokens(self) -> int | None:
        asked = self.model.max_tokens
        return asked and min(asked, self.quirks.most_tokens or asked)

    def temperature(self, thinking: bool) -> float | None:
        when = self.quirks.temperature
        return None if when == "never" or (thinking and when == "unless_thinking") else self.model.temperature

    def _offer(self, request: Request) -> tuple[bytes, Json | None]:
        """The tools, encoded, and how the answer's schema is enforced."""
        quirks, specs, output = self.quirks, request.tools, None
        alone = quirks.schema != "with_tools"
        # A forced choice is one among the agent's own tools. A summary, which has no profile, needs none at all.
        offered = request.tool_choice == "auto" or (quirks.binds_reasoning and request.profile)
        hosted = self.model.hosted if offered else ()
        if (
            request.output
            and not request.output.optional
            and quirks.schema != "never"
            and not (alone and (specs or hosted))
        ):
            output = self._once(request.output, self.output)
        if request.tool_choice == "none":
            # Tools that cannot be called give way to a schema, unless the model's reasoning is bound to them.
            shown = quirks.forbids_calls and (quirks.binds_reasoning or not (alone and output))
            specs = (request.withheld or specs) if shown else ()
        if quirks.most_tools and len(specs) > quirks.most_tools:
            raise Fault(too_many_tools(request.agent, len(specs), "this API", quirks.most_tools))
        return b"[%b]" % b",".join(self.tools(specs, hosted, output)) if specs or hosted else b"", output

    def _encoded_tool(self, spec: ToolSpec) -> bytes:
        return dump(self.tool(spec))

    def _once(self, spec: Any, make: Callable[[Any], Any]) -> Any:
        # Specs hold dicts, so they have no hash. Keeping the spec stops its id from being reused.
        entry = self._specs.get(key := (id(spec), make))
        if entry is None:
            if len(self._specs) >= _MOST_SPECS:
                self._specs.clear()
            entry = self._specs[key] = (spec, make(spec))
        return entry[1]

    def _extended(self, request: Request, tools: bytes) -> Transcript:
        messages = request.messages
        head = dump(request.instructions) + tools if self.quirks.binds_reasoning else None
        transcript: Transcript | None = request.cache.get(self)
        if (
            transcript is None
            or transcript.head != head
            or transcript.count >= len(messages)
            or (transcript.count and messages[transcript.count - 1] != transcript.last)
        ):
            transcript = request.cache[self] = Transcript(head)
        start, speaking = transcript.count, messages[transcript.count].role == "assistant"
        for index in range(start + 1, len(messages)):
            if (messages[index].role == "assistant") != speaking:
                run = messages[start:index]
                transcript.add(self.said(run, transcript) if speaking else self.told(run, transcript))
                start, speaking = index, not speaking
                transcript.count, transcript.last = index, run[-1]
        return transcript


def legal_name(name: str) -> str:
    """A call's name as every API takes it. A model can write any name at all, and history keeps what it wrote."""
    if _LEGAL_NAME.fullmatch(name):
        return name
    return ("_" + re.sub(r"[^A-Za-z0-9_-]", "_", name))[:64]


def laid_out(message: Message, layout: list[Json] | None) -> list[tuple[str | ToolCall | None, Json]]:
    """A reply's texts and calls in the order that its model wrote them, each with the fields that were kept for it.

    A layout has a slot for each block: `{"text": length}`, `{"call": true}`, or neither for one that goes back whole,
    with the kept `fields`. A layout that does not fit the message is ignored, so reasoning goes where its calls went.
    """
    text = message.text
    slots = layout or []
    lengths = [slot["text"] for slot in slots if "text" in slot]
    if sum("call" in slot for slot in slots) != len(message.calls) or bool(lengths) != bool(text):
        slots = []
    elif lengths and sum(lengths) != len(text):
        slots = slots if len(lengths) == 1 else []
        lengths = [len(text)]
    blocks: list[tuple[str | ToolCall | None, Json]] = []
    if not slots:
        blocks += [(text, {})] if text else []
        return [*blocks, *((call, {}) for call in message.calls)]
    calls, sizes = iter(message.calls), iter(lengths)
    for slot in slots:
        if "text" in slot:
            size = next(sizes)
            blocks += [] if "gap" in slot else [(text[:size], slot.get("fields", {}))]
            text = text[size:]
        else:
            blocks.append((next(calls) if "call" in slot else None, slot.get("fields", {})))
    return blocks
