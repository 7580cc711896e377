"""OpenAI Chat Completions, and the many servers that imitate it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec import Raw

from .._kernel.messages import Message, Tokens
from . import _schemas
from ._api import EMPTY, Api, Transcript, legal_name
from ._faults import Fault, cut_off, refused
from ._json import dump, given
from ._media import Piece
from ._protocol import OutputSpec, Request, ToolSpec
from ._quirks import Quirks
from ._reader import Finish, Json, Reader, Result, count, log, parsed

_STOPS = (
    "",
    "stop",
    "tool_calls",
    "tool_call",
    "function_call",
    "tool_use",
    "end_turn",
    "stop_sequence",
    "eos",
    "eos_token",
)
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(_STOPS, "stop"),
    **dict.fromkeys(("length", "model_length", "max_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "sensitive", "recitation"), "refusal"),
    "malformed_function_call": "malformed",
}
_BROKEN = ("error", "abort", "insufficient_system_resource", "network_error")
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_BRIDGE = {"role": "assistant", "content": "Noted."}


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None

    @property
    def closed(self) -> bool:
        return not isinstance(parsed("".join(self.arguments)), str)

    def ends_before(self, id: str, name: str, arguments: str) -> bool:
        """Some servers give every call one index, or one id. Others repeat the name in every piece of a call."""
        if not (name and self.name):
            return False
        if name != self.name:
            return True
        if not self.closed:
            return not any(self.arguments) and id not in ("", self.id)
        return bool(arguments) or id != self.id


class ChatReader(Reader):
    finishes = _FINISHES

    def __init__(self, quirks: Quirks) -> None:
        super().__init__(quirks)
        self._calls: list[_Call] = []
        self._open: dict[Any, _Call] = {}
        self._echoed: Json = {}
        self._finish: str | None = None
        self._model: str | None = None
        self._refused = False
        self._usage: Json = {}
        self._whole = False

    def read(self, event: Json) -> None:
        choices = event.get("choices")
        if event.get("error") or (choices is None and "message" in event):
            self._usage = event.get("usage") or self._usage
            raise refused(event)
        if choices is None and "usage" not in event:
            raise KeyError("choices")
        if choices and not (choice := choices[0]).get("index"):
            if choice.get("error"):
                raise refused(choice)
            if (delta := choice.get("delta")) is None and "message" in choice:
                self._whole, self._finish = True, "stop"
                self._add(choice["message"], whole=True)
            elif delta:
                self._add(delta, whole=False)
            self._finish = choice.get("finish_reason") or self._finish or ""
            self._model = event.get("model") or self._model
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._usage = usage
            # Some servers never name a finish, but usage that comes by itself comes last.
            self._whole = self._whole or bool(self._finish) or (self._finish == "" and not choices)

    def done(self) -> None:
        self._whole = True

    def _add(self, message: Json, whole: bool) -> None:
        content = message.get("content")
        if isinstance(content, list):
            content = "".join(chunk["text"] for chunk in content if chunk.get("type") == "text")
        if content:
            self.heard.append(content)
        if refusal := message.get("refusal"):
            self._refused = True
            self.heard.append(refusal)
        for call in message.get("tool_calls") or ():
            self._add_call(call, whole)
        if message.get("reasoning_content") or message.get("reasoning"):
            self.reasoned = True
        for name in self.quirks.echoes:
            if value := message.get(name):
                self._echo(name, value)

    def _add_call(self, piece: Json, whole: bool) -> None:
        function = piece.get("function") or {}
        id, name, arguments = piece.get("id") or "", function.get("name") or "", function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else dump(arguments).decode()
        call = None if whole else self._continued(piece.get("index"), id, name, arguments)
        if call is None or call.ends_before(id, name, arguments):
            call = _Call(id)
            self._calls.append(call)
        self._open[piece.get("index")] = call
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(arguments)
        call.extra = piece.get("extra_content") or call.extra

    def _continued(self, index: Any, id: str, name: str, arguments: str) -> _Call | None:
        """The call that a piece of a stream may belong to. Indexes can be absent, all alike, or new for each piece."""
        call = self._open.get(index)
        if call is not None and id in ("", call.id):
            return call
        same_id = next((each for each in reversed(self._calls) if id and each.id == id), None)
        if same_id is not None:
            begins = name and (not arguments or (arguments.startswith("{") and any(same_id.arguments)))
            return None if begins and call is None else same_id
        if call is None and self._calls and not name and not (id and (not arguments or self._calls[-1].closed)):
            return self._calls[-1]
        return call

    def _echo(self, name: str, value: Any) -> None:
        if isinstance(value, str):
            self._echoed[name] = self._echoed.get(name, "") + value
        elif isinstance(value, list):
            details = self._echoed.setdefault(name, [])
            for piece in value:
                _add_detail(details, piece)
        else:
            self._echoed[name] = value

    def result(self) -> Result:
        if not self._whole or self._finish is None:
            raise cut_off()
        reason = self._finish.lower().rpartition(": ")[2]  # Gemini puts the name of a filter first
        if reason in _BROKEN:
            raise Fault(f"the server gave up part-way through the reply ({reason})", passing=True)
        made = [call for call in self._calls if self.add_call(call.id, call.name, "".join(call.arguments))]
        finish = "refusal" if self._refused else self.finish(reason)
        kept: Json = {"fields": self._echoed, "calls": [call.extra for call in made]}
        if "reasoning_details" in self._echoed:
            kept["ids"] = [call.id for call in made]
        return Result("".join(self.heard), self.calls, finish, kept, self._model)

    def tokens(self) -> Tokens:
        usage = self._usage
        read, written = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        hidden = max(0, count(usage, "total_tokens") - read - written) if self.quirks.hides_reasoning_tokens else 0
        cached = count(usage, "prompt_tokens_details", "cached_tokens")
        cost = usage.get("cost")
        return Tokens(
            input=read,
            output=written + hidden,
            cached=cached or count(usage, "prompt_cache_hit_tokens") or count(usage, "num_cached_tokens"),
            cache_written=count(usage, "prompt_tokens_details", "cache_write_tokens"),
            reasoning=hidden or count(usage, "completion_tokens_details", "reasoning_tokens"),
            usd=float(cost) if isinstance(cost, int | float) and cost > 0 else 0.0,
        )


def _add_detail(details: list[Json], piece: Json) -> None:
    """Join a piece of OpenRouter's `reasoning_details` to the block that it continues."""
    last = details[-1] if details else None
    same = last is not None and all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if last is None or not same or "data" in piece or last.get("signature"):
        details.append(dict(piece))
        return
    for key, value in piece.items():
        if value:
            last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value


class Chat(Api):
    title = "Chat Completions"
    reader = ChatReader

    def path(self, stream: bool) -> str:
        return "/chat/completions"

    def tool(self, spec: ToolSpec) -> Json:
        return {"type": "function", "function": function_of(spec, self)}

    def output(self, spec: OutputSpec) -> Json | None:
        schema = json_schema_of(spec)
        if schema and self.quirks.schema == "json":
            return {"type": "json_object"}
        return schema and {"type": "json_schema", "json_schema": schema}

    def keep(self, results: list[Result]) -> Any:
        [result] = results
        kept = result.kept
        # Reasoning matters to a model while it is using tools. Beside an answer it would only fill the journal.
        if result.calls and result.thought.strip():
            return kept | {"thought": result.thought}
        return (
            kept if any(kept["calls"]) or (kept["fields"] and (result.calls or self.quirks.needs_reasoning)) else None
        )

    def opening(self, request: Request) -> bytes:
        return dump({"role": "system", "content": request.instructions}) + b"," if request.instructions else b""

    def said(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        if len(run) > 1 and self.quirks.alternates:
            return [self._assistant(run[-1], "\n\n".join(filter(None, (each.text for each in run))), transcript)]
        return [self._assistant(message, message.text, transcript) for message in run]

    def _assistant(self, message: Message, text: str, transcript: Transcript) -> Json:
        item: Json = {"role": "assistant", "content": text or (None if message.calls else EMPTY)}
        if not message.calls and message.opaque is None:
            return item
        kept = self.kept(message, transcript)
        if kept and len(kept["calls"]) == len(message.calls):
            item |= kept["fields"]
            if "thought" in kept:
                item["content"] = f"<think>{kept['thought']}</think>{text}"
            if "ids" in kept:  # a signature names its call, which goes back under segue's id
                ids = {theirs: {"id": call.id} for theirs, call in zip(kept["ids"], message.calls, strict=True)}
                item["reasoning_details"] = [each | ids.get(each.get("id"), {}) for each in item["reasoning_details"]]
        else:
            kept = {"calls": [None] * len(message.calls)}
        if message.calls:
            calls: list[Json] = []
            for call, extra in zip(message.calls, kept["calls"], strict=True):
                function = {"name": legal_name(call.name), "arguments": dump(self.arguments(call)).decode()}
                calls.append(given(id=call.id, type="function", function=function, extra_content=extra))
            item["tool_calls"] = calls
            if self.quirks.needs_reasoning:
                item.setdefault("reasoning_content", "")
            if self.quirks.signs_calls:
                calls[0].setdefault("extra_content", item.get("extra_content") or _UNSIGNED)
        return item

    def told(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        if len(run) == 1 and isinstance(text := run[0].content, str) and text.strip():  # most runs, so kept short
            if run[0].role == "tool":
                return [{"role": "tool", "tool_call_id": run[0].call_id, "content": text}]
            return [{"role": "user", "content": text}]
        results, users = self.split(run)
        items = [{"role": "tool", "tool_call_id": message.call_id, "content": text} for message, text, _ in results]
        if results and users and not self.quirks.user_after_result:
            items.append(_BRIDGE)
        if len(users) > 1 and self.quirks.alternates:
            users = [[piece for user in users for piece in user]]
        for user in users:
            items.append({"role": "user", "content": _content(user)})
        return items

    def settings(self, request: Request, tools: Raw | None, output: Json | None, transcript: Transcript) -> Json:
        if output and output["type"] == "json_object" and "json" not in request.instructions.lower():
            output = None  # JSON mode is refused unless the prompt mentions JSON
        effort = self._effort_beside_tools if tools else self.effort
        temperature = self.temperature(self.thinking and effort != "none")
        body = given(model=self.name, tools=tools, response_format=output, temperature=temperature)
        if tools and (choice := self.choice(request)) != "auto":
            named = choice not in ("required", "none")
            body["tool_choice"] = {"type": "function", "function": {"name": choice}} if named else choice
        if self.max_tokens:
            body[self.quirks.max_tokens_field] = self.max_tokens
        if effort is not None:
            body |= self._reasoning(effort)
        if request.on_text:
            body["stream"] = True
            if self.quirks.asks_usage:
                body["stream_options"] = {"include_usage": True}
        return body

    @cached_property
    def _effort_beside_tools(self) -> str | None:
        when = self.quirks.reasons_beside_tools
        if when == "always" or "none" not in (self.quirks.efforts or ()) or (when == "unasked" and not self.effort):
            return self.effort
        if self.effort not in (None, "none"):
            log.warning(
                "%s cannot reason beside tools on Chat Completions. To keep its reasoning, write 'openai:%s'",
                self.name,
                self.name,
            )
        return "none"

    def _reasoning(self, effort: str) -> Json:
        if self.quirks.reasoning == "switch":
            if effort == "none":
                return {"thinking": {"type": "disabled"}}
            return {"thinking": {"type": "enabled"}, "reasoning_effort": effort}
        if self.quirks.reasoning == "object":
            counted = isinstance(self.model.reasoning, int) and self.model.reasoning and self.budget
            return {"reasoning": {"max_tokens": self.budget} if counted else {"effort": effort}}
        return {"reasoning_effort": effort}


def function_of(spec: ToolSpec, api: Api) -> Json:
    schema = api.parameters(spec)
    strict = api.strictly(schema, _schemas.OPENAI_TOOL)
    return given(
        name=spec.name, description=spec.description or None, parameters=strict or schema, strict=strict and True
    )


def json_schema_of(spec: OutputSpec) -> Json | None:
    """OpenAI enforces objects alone. Wrapping another type would contradict the instructions, which describe it."""
    strict = _schemas.enforceable(spec.schema, _schemas.OPENAI)
    schema = strict or spec.schema
    if schema.get("type") != "object" or "anyOf" in schema:
        return None
    return {"name": legal_name(spec.name), "schema": strict or _schemas.parameters(schema), "strict": bool(strict)}


def _content(pieces: list[Piece]) -> Any:
    if len(pieces) == 1 and isinstance(pieces[0], str):
        return pieces[0]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    return "\n\n".join(texts) if len(texts) == len(pieces) else [_part(piece) for piece in pieces]


def _part(piece: Piece) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.is_image:
        return {"type": "image_url", "image_url": {"url": piece.url}}
    return {"type": "file", "file": {"filename": piece.name, "file_data": piece.url}}
