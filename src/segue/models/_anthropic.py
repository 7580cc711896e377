"""Anthropic Messages."""

from collections.abc import Sequence
from operator import le
from typing import Any

from msgspec import Raw

from .._kernel.messages import Citation, HostedUse, Message, Tokens
from . import _schemas
from ._api import EMPTY, Api, Transcript, laid_out, legal_name
from ._faults import cut_off, refused
from ._hosted import readable
from ._json import dump, given
from ._media import Piece
from ._protocol import OutputSpec, Request, ToolSpec
from ._quirks import Quirks
from ._reader import BREAK, GAP, Finish, Json, Reader, Result, count, parsed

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
_MOST_STRICT = (20, 24, 16)
"""Strict tools in one request, and optional properties and unions in all of its enforced schemas."""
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
        self._gap = ""
        self._model: str | None = None

    def read(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            if field := _DELTAS.get(event["delta"]["type"]):
                self._pieces.setdefault((event["index"], field), []).append(event["delta"][field])
                if field == "text":
                    self._hear(event["delta"][field])
            elif citation := event["delta"].get("citation"):
                block = self._blocks[event["index"]]
                block["citations"] = [*(block.get("citations") or ()), citation]
        elif kind == "content_block_start":
            block = self._blocks[event["index"]] = event["content_block"]
            self.reasoned = self.reasoned or block["type"] == "thinking"
            if _is_hosted(block) and (self.heard or self.after_text):
                self._gap = BREAK
            self._hear(block.get("text") or "")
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

    def _hear(self, text: str) -> None:
        if text:
            self.heard.append(self._gap + text)
            self._gap = ""

    def result(self) -> Result:
        if not (self._whole and (self._stop or self._blocks)):
            raise cut_off()
        for (index, field), pieces in self._pieces.items():
            block = self._blocks[index]
            block[field] = (block.get(field) or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        for block in blocks:
            if streamed := block.pop("partial_json", None):
                block["input"] = parsed(streamed)
        text, layout = self._laid_out(blocks)
        reason = self._stop.get("stop_reason") or ""
        result = Result(text, self.calls, self.finish(reason), layout, self._model)
        if result.finish == "malformed":
            result.text = "The reply did not fit its schema."
        elif result.finish == "refusal" and not text:
            result.text, result.kept = (self._stop.get("stop_details") or {}).get("explanation") or "", []
        elif reason == "pause_turn" and self.calls:  # their results come first
            result.finish = "stop"
        elif reason == "pause_turn":
            blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
            result.resume = {"blocks": blocks, "container": (self._stop.get("container") or {}).get("id")}
        result.hosted = [_use(block) for block in blocks if _is_hosted(block)]
        result.citations = [_citation(each) for block in blocks for each in block.get("citations") or ()]
        return result

    def _laid_out(self, blocks: list[Json]) -> tuple[str, list[Json]]:
        text, apart = "", False
        layout: list[Json] = []
        for block in blocks:
            self.reasoned = self.reasoned or block["type"] == "thinking"
            if block["type"] == "text" and block["text"]:
                text += BREAK * apart + block["text"]
                layout += [GAP] * apart
                layout.append({"text": len(block["text"]), "fields": given(citations=block.get("citations") or None)})
                apart = False
            elif block["type"] == "tool_use" and self.add_call(block.get("id"), block["name"], block.get("input")):
                layout.append({"call": True})
            elif block["type"] == "redacted_thinking" or (block["type"] == "thinking" and block.get("signature")):
                layout.append({"fields": block})
            elif _is_hosted(block):
                apart = bool(text) or self.after_text
                layout.append({"fields": block})
        return text, layout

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


def _is_hosted(block: Json) -> bool:
    return bool(block["type"].endswith(("_tool_use", "_tool_result")))


def _use(block: Json) -> tuple[Any, HostedUse]:
    if "tool_use_id" in block:
        return block["tool_use_id"], HostedUse(
            block["type"].removesuffix("_tool_result"), {}, readable(block.get("content"))
        )
    arguments = block.get("input")
    return block.get("id"), HostedUse(str(block["name"]), arguments if isinstance(arguments, dict) else {})


def _citation(cited: Json) -> Citation:
    title = cited.get("title") or cited.get("document_title")
    return Citation(cited.get("url") or cited.get("source") or "", title or "", cited.get("cited_text") or "")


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

    def tools(self, specs: Sequence[ToolSpec], hosted: Sequence[Any], output: Json | None) -> list[bytes]:
        entries = super().tools(specs, hosted, output)
        if not self.model.strict or self.quirks.schema == "never":
            return entries
        used: tuple[int, ...] = (0, *(_schemas.looseness(output["schema"]) if output else (0, 0)))
        for at, spec in enumerate(specs):  # as many are strict as the limits allow, from the first
            if strict := self._once(spec, self._strict):
                more = tuple(map(sum, zip(used, strict[1], strict=True)))
                if all(map(le, more, _MOST_STRICT)):
                    entries[at], used = strict[0], more
        return entries

    def _strict(self, spec: ToolSpec) -> tuple[bytes, tuple[int, ...]] | None:
        tool = self.tool(spec)
        if schema := self.strictly(tool["input_schema"], _schemas.ANTHROPIC_TOOL):
            return dump(tool | {"input_schema": schema, "strict": True}), (1, *_schemas.looseness(schema))
        return None

    def resumed(self, body: Json, results: list[Result]) -> Json:
        said = [block for result in results for block in result.resume["blocks"]]
        messages = [*body["messages"], {"role": "assistant", "content": said}] if said else body["messages"]
        return body | given(messages=messages, container=results[-1].resume["container"])

    def keep(self, results: list[Result]) -> Any:
        """A hosted tool's use goes back only with its result. Alone, it would allow no user message after it."""
        layout = super().keep(results) or []
        blocks = [slot.get("fields", {}) for slot in layout]
        ids = {block.get("id") for block in blocks} & {block.get("tool_use_id") for block in blocks} | {None}
        return [
            slot
            for slot, block in zip(layout, blocks, strict=True)
            if block.get("tool_use_id", block.get("id")) in ids or block["type"].endswith("thinking")
        ]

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
                    blocks.append(_block(block) | fields)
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
