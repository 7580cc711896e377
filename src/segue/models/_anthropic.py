"""Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from .._kernel.messages import Message, Tokens
from . import _schemas
from ._api import EMPTY, Api, Transcript, laid_out, legal_name
from ._faults import cut_off, refused
from ._json import given
from ._media import Piece
from ._protocol import OutputSpec, Request, ToolSpec
from ._quirks import Quirks
from ._reader import Finish, Json, Reader, Result, count, parsed

_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("", "end_turn", "stop_sequence", "tool_use"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded", "pause_turn"), "length"),
    "refusal": "refusal",
    "schema_enforcement_failed": "malformed",
}
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_CHOICES = {"required": {"type": "any"}, "none": {"type": "none"}}
_CACHED = {"cache_control": {"type": "ephemeral"}}
_LEAST_BUDGET = 1024
# Thinking counts toward `max_tokens`, so its default grows with the effort. A model that is asked for none uses `high`.
_ROOM = {"low": 32_000, "medium": 32_000, "high": 64_000, "xhigh": 128_000, "max": 128_000}


class AnthropicReader(Reader):
    finishes = _FINISHES

    def __init__(self, quirks: Quirks) -> None:
        super().__init__(quirks)
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._usage: Json = {}
        self._stop: Json = {}
        self._whole = False
        self._model: str | None = None

    def read(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            if field := _DELTAS.get(event["delta"]["type"]):
                self._pieces.setdefault((event["index"], field), []).append(event["delta"][field])
                if field == "text":
                    self.heard.append(event["delta"][field])
        elif kind == "content_block_start":
            block = self._blocks[event["index"]] = event["content_block"]
            self.reasoned = self.reasoned or block["type"] == "thinking"
            if block.get("text"):
                self.heard.append(block["text"])
        elif kind == "message_start":
            self._usage, self._model = event["message"].get("usage") or {}, event["message"].get("model")
        elif kind == "message_delta":
            self._stop = event["delta"]
            self._usage |= given(**event.get("usage") or {})
        elif kind == "message_stop":
            self._whole = True
        elif kind == "error" or event.get("error"):
            raise refused(event)
        elif kind in ("message", None):
            self._blocks, self._model = dict(enumerate(event["content"])), event.get("model")
            self._usage, self._stop, self._whole = event.get("usage") or {}, event, True

    def result(self) -> Result:
        if not (self._whole and (self._stop or self._blocks)):
            raise cut_off()
        for (index, field), pieces in self._pieces.items():
            block = self._blocks[index]
            block[field] = (block.get(field) or "") + "".join(pieces)
        text = ""
        layout: list[Json] = []
        for block in self._blocks.values():
            self.reasoned = self.reasoned or block["type"] == "thinking"
            if block["type"] == "text" and block["text"]:
                text += block["text"]
                layout.append({"text": len(block["text"])})
            elif block["type"] == "tool_use" and self.add_call(block.get("id"), block["name"], _input(block)):
                layout.append({"call": True})
            elif block["type"] == "redacted_thinking" or (block["type"] == "thinking" and block.get("signature")):
                layout.append({"fields": block})
        finish = self.finish(self._stop.get("stop_reason") or "")
        if finish == "malformed":
            text = "The reply did not fit its schema."
        if finish == "refusal" and not text:
            text, layout = (self._stop.get("stop_details") or {}).get("explanation") or "", []
        return Result(text, self.calls, finish, layout, self._model)

    def tokens(self) -> Tokens:
        usage = self._usage
        cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        return Tokens(
            input=count(usage, "input_tokens") + cached + written,
            output=count(usage, "output_tokens"),
            cached=cached,
            cache_written=written,
            reasoning=count(usage, "output_tokens_details", "thinking_tokens"),
        )


def _input(block: Json) -> Any:
    return parsed(block.get("partial_json") or block.get("input"))


class Anthropic(Api):
    title = "Anthropic Messages"
    reader = AnthropicReader

    def path(self, stream: bool) -> str:
        return "/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def tool(self, spec: ToolSpec) -> Json:
        schema = self.parameters(spec)
        return given(name=spec.name, description=spec.description or None, input_schema=schema)

    def output(self, spec: OutputSpec) -> Json | None:
        schema = _schemas.enforceable(spec.schema, _schemas.ANTHROPIC)
        return schema and {"type": "json_schema", "schema": schema}

    def said(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        blocks: list[Json] = []
        for message in run:
            # Thinking that another reply's blocks now precede is no longer where it was made.
            for block, fields in laid_out(message, None if blocks else self.kept(message, transcript)):
                if block is None:
                    blocks.append(fields)
                elif not isinstance(block, str):
                    name, arguments = legal_name(block.name), self.arguments(block)
                    blocks.append({"type": "tool_use", "id": block.id, "name": name, "input": arguments})
                elif block.strip():
                    blocks.append(_block(block))
        while blocks and blocks[-1]["type"].endswith("thinking"):  # a reply cannot end with it
            blocks.pop()
        if not run[-1].calls:
            transcript.opened_thinking = None
        elif transcript.opened_thinking is None:
            transcript.opened_thinking = blocks[0]["type"].endswith("thinking")
        return [{"role": "assistant", "content": blocks or [_block(EMPTY)]}]

    def told(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        blocks: list[Json] = []
        for message in run:
            content = [_block(piece) for piece in self.pieces(message)]
            if message.role != "tool":
                blocks += content
                continue
            result = {"type": "tool_result", "tool_use_id": message.call_id}
            if message.error:
                blocks.append({**result, "content": content or [_block(EMPTY)], "is_error": True})
            else:
                blocks.append({**result, "content": content} if content else result)
        return [{"role": "user", "content": blocks or [_block(EMPTY)]}]

    def closing(self, items: list[Json]) -> list[Json]:
        *earlier, last = items[0]["content"]
        return [{"role": "user", "content": [*earlier, last | _CACHED]}]

    def settings(self, request: Request, tools: Raw | None, output: Json | None, transcript: Transcript) -> Json:
        choice = self.choice(request) if tools else "auto"
        adaptive = self.quirks.reasoning == "effort"
        room = _ROOM.get(self.effort or "high") if adaptive and self.thinking else None
        body = given(
            model=self.name,
            max_tokens=self.max_tokens or room or self.quirks.max_tokens,
            # One cache mark for what all of an agent's conversations share, and one (in `closing`) for this one.
            system=[_block(request.instructions) | _CACHED] if request.instructions.strip() else None,
            tools=tools,
            tool_choice=None if choice == "auto" else _CHOICES.get(choice, {"type": "tool", "name": choice}),
            temperature=self.temperature(self.thinking),
            stream=True if request.on_text else None,
        )
        config = given(format=output)
        if adaptive and self.effort == "none":
            body["thinking"] = {"type": self.quirks.thinking_off}
        elif adaptive and self.effort:
            body["thinking"], config["effort"] = {"type": "adaptive"}, self.effort
        elif self.budget and choice in ("auto", "none") and transcript.opened_thinking is not False:
            # A budget is refused beside a forced choice, and in a run of calls that did not begin with thinking.
            body |= self._budgeted(max(self.budget, _LEAST_BUDGET))
        return body | given(output_config=config or None)

    def _budgeted(self, budget: int) -> Json:
        limit = self.max_tokens or min(budget + 8192, self.quirks.most_tokens or budget + 8192)
        if limit <= _LEAST_BUDGET:
            return {}
        budget = budget if budget < limit else max(limit // 2, _LEAST_BUDGET)
        return {"max_tokens": limit, "thinking": {"type": "enabled", "budget_tokens": budget}}


def _block(piece: Piece) -> Json:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    source = {"type": "base64", "media_type": piece.media_type, "data": piece.base64}
    if piece.is_image:
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": piece.name}
