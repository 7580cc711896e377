"""OpenAI Responses. Nothing is stored at the server, so reasoning comes and goes encrypted."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

from msgspec import Raw

from .._kernel.messages import Citation, HostedUse, Message, Tokens
from ._api import EMPTY, Api, Transcript, laid_out, legal_name
from ._chat import function_of, json_schema_of
from ._faults import cut_off, refused
from ._hosted import readable
from ._json import dump, given
from ._media import Piece
from ._protocol import OutputSpec, Request, ToolSpec
from ._quirks import Quirks
from ._reader import BREAK, GAP, Finish, Json, Reader, Result, count

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_INCLUDED = {
    "web_search": "web_search_call.action.sources",
    "file_search": "file_search_call.results",
    "code_interpreter": "code_interpreter_call.outputs",
}
_RESULTS = ("results", "outputs", "output", "error", "tools", "sources")


class ResponsesReader(Reader):
    finishes: ClassVar[dict[str, Finish]] = {
        "max_output_tokens": "length",
        "content_filter": "refusal",
    }

    def __init__(self, quirks: Quirks) -> None:
        super().__init__(quirks)
        self._items: list[Json] = []
        self._response: Json | None = None
        self._aside = False
        self._gap = ""

    def read(self, event: Json) -> None:
        kind = event.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            if event["delta"] and not self._aside:
                self.heard.append(self._gap + event["delta"])
                self._gap = ""
        elif kind == "response.output_item.added":
            # Commentary is held back, since only the end shows whether an answer follows it.
            self._aside, self._gap = _is_commentary(event["item"]), BREAK if self.heard else ""
            self.reasoned = self.reasoned or event["item"].get("type") == "reasoning"
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind == "error" or event.get("error"):
            self._response = event
            raise refused(event)
        elif kind in _ENDINGS:
            self._response = {"status": kind.removeprefix("response."), **event["response"]}
        elif kind is None:
            self._response = {**event, "output": event["output"]}

    def result(self) -> Result:
        response = self._response
        if response and (response.get("error") or response.get("status") == "failed"):
            raise refused(response.get("error") or "the response failed")
        if response is None or response.get("status") not in ("completed", "incomplete", None):
            raise cut_off()
        items = [
            item
            for item in response.get("output") or self._items
            if item["type"] != "function_call"
            or self.add_call(item.get("call_id"), item["name"], item.get("arguments"))
        ]
        self.reasoned = any(item["type"] == "reasoning" for item in items)
        messages = [item for item in items if item["type"] == "message" and _text(item)]
        answer = [item for item in messages if not _is_commentary(item)] or messages
        parts = [part for item in answer for part in item["content"]]
        finish: Finish = "refusal" if any(part["type"] == "refusal" for part in parts) else "stop"
        if response.get("status") == "incomplete":  # whatever the reason, the reply is not whole
            finish = self.finishes.get((response.get("incomplete_details") or {}).get("reason", ""), "length")
        text = BREAK.join(map(_text, answer))
        result = Result(text, self.calls, finish, _layout(items, answer), response.get("model"))
        result.hosted = [(item.get("call_id") or item.get("id"), _use(item)) for item in items if _is_hosted(item)]
        result.citations = [
            Citation(note.get("url") or "", note.get("title") or note.get("filename") or note.get("file_id") or "")
            for part in parts
            for note in part.get("annotations") or ()
            if note.get("type", "").endswith("citation")
        ]
        return result

    def tokens(self) -> Tokens:
        usage = (self._response or {}).get("usage")
        return Tokens(
            input=count(usage, "input_tokens"),
            output=count(usage, "output_tokens"),
            cached=count(usage, "input_tokens_details", "cached_tokens"),
            cache_written=count(usage, "input_tokens_details", "cache_write_tokens"),
            reasoning=count(usage, "output_tokens_details", "reasoning_tokens"),
        )


def _is_hosted(item: Json) -> bool:
    return bool(item["type"].endswith(("_call", "_output", "_list_tools")) and not item["type"].startswith("function"))


def _use(item: Json) -> HostedUse:
    # `result` is a generated image, which a reply has no place for.
    fields = given(**item | (item.get("action") or {}))
    results = {key: fields.pop(key) for key in _RESULTS if key in fields}
    arguments = {
        key: fields[key] for key in fields if key not in ("id", "call_id", "type", "status", "action", "result")
    }
    result = next(iter(results.values())) if len(results) == 1 else results
    return HostedUse(item["type"].removesuffix("_output").removesuffix("_call"), arguments, readable(result))


def _is_commentary(item: Json) -> bool:
    return item.get("phase") == "commentary"


def _text(message: Json) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message["content"])


def _layout(items: list[Json], answer: list[Json]) -> list[Json]:
    """A reasoning item needs the item after it, by id, and an id needs its reasoning. So all go back, or none."""
    slots: list[Json] = []
    whole = any(item["type"] == "reasoning" or _is_hosted(item) for item in items)
    for item in items:
        known = given(id=item.get("id") or None, phase=item.get("phase"))
        if item["type"] == "reasoning":
            fields = given(summary=item.get("summary") or [], content=item.get("content") or None)
            fields |= given(encrypted_content=item.get("encrypted_content") or None)
            whole = whole and ("encrypted_content" in fields or "content" in fields)
            slots.append({"fields": {"type": "reasoning", **known, **fields}})
        elif item["type"] == "function_call":
            slots.append({"call": True, "fields": known})
        elif any(item is each for each in answer):
            slots.append({"text": len(_text(item)), "fields": known})
            slots += [] if item is answer[-1] else [GAP | {"fields": {}}]
        elif _is_hosted(item) and item["type"] != "image_generation_call":  # which only a stored response can refer to
            slots.append({"fields": item})
        elif item["type"] == "message" and (text := _text(item)):
            slots.append({"fields": _message("assistant", text) | known})
        elif slots and _is_reasoning(slots[-1]):
            whole = False
    while slots and _is_reasoning(slots[-1]):
        slots.pop()
    if whole:
        return slots
    slots = [slot for slot in slots if slot["fields"].get("type", "message") == "message"]
    return [slot | {"fields": given(**slot["fields"] | {"id": None})} for slot in slots]


def _is_reasoning(slot: Json) -> bool:
    return bool(slot["fields"].get("type") == "reasoning")


class Responses(Api):
    title = "Responses"
    messages_field = "input"
    reader = ResponsesReader

    def path(self, stream: bool) -> str:
        return "/responses"

    def tool(self, spec: ToolSpec) -> Json:
        return {"type": "function", "strict": False, **function_of(spec, self)}

    def output(self, spec: OutputSpec) -> Json | None:
        schema = json_schema_of(spec)
        return schema and {"format": {"type": "json_schema", **schema}}

    def opening(self, request: Request) -> bytes:
        first = self.quirks.instructions_in_input and request.instructions
        return dump(_message("developer", request.instructions)) + b"," if first else b""

    def said(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        items: list[Json] = []
        for message in run:
            for block, fields in laid_out(message, self.kept(message, transcript)):
                if isinstance(block, str):
                    items.append(_spoken(_message("assistant", block) | fields))
                elif block is not None:
                    call = {"name": legal_name(block.name), "arguments": dump(self.arguments(block)).decode()}
                    items.append({"type": "function_call", "call_id": block.id, **call, **fields})
                else:
                    items.append(_spoken(fields) if fields["type"] == "message" else fields)
        return items or [_message("assistant", EMPTY)]

    def told(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        items: list[Json] = []
        for message in run:
            content = message.content if isinstance(message.content, str) else list(map(_part, self.pieces(message)))
            if message.role == "tool":
                items.append({"type": "function_call_output", "call_id": message.call_id, "output": content or ""})
            else:
                items.append(_message("user", content or EMPTY))
        return items

    @cached_property
    def _included(self) -> list[str]:
        kinds = [str(tool.get("type")) for tool in self.model.hosted]
        results = [field for start, field in _INCLUDED.items() if any(kind.startswith(start) for kind in kinds)]
        return ["reasoning.encrypted_content"] * self.quirks.encrypts_reasoning + results

    def settings(self, request: Request, tools: Raw | None, output: Json | None, transcript: Transcript) -> Json:
        body = given(
            model=self.name,
            instructions=None if self.quirks.instructions_in_input else request.instructions or None,
            tools=tools,
            text=output,
            store=False,
            include=self._included or None,
            reasoning=self.effort and {"effort": self.effort},
            max_output_tokens=self.max_tokens,
            temperature=self.temperature(self.thinking),
            stream=True if request.on_text else None,
        )
        if tools and (choice := self.choice(request)) != "auto":
            body["tool_choice"] = choice if choice in ("required", "none") else {"type": "function", "name": choice}
        return body


def _message(role: str, content: str | list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _spoken(message: Json) -> Json:
    """A message that has its id goes back in the form in which it came."""
    if "id" not in message:
        return message
    content = [{"type": "output_text", "text": message["content"], "annotations": []}]
    return message | {"content": content, "status": "completed"}


def _part(piece: Piece) -> Json:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if piece.is_image:
        return {"type": "input_image", "image_url": piece.url, "detail": "auto"}
    return {"type": "input_file", "filename": piece.name, "file_data": piece.url}
