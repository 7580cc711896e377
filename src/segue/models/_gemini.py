"""Gemini's `generateContent`. Responses pair with calls by order, and on newer models by id as well."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from msgspec import Raw

from .._kernel.messages import Citation, HostedUse, Message, Tokens
from . import _schemas
from ._api import EMPTY, Api, Transcript, laid_out, legal_name
from ._faults import Fault, cut_off, refused
from ._hosted import readable
from ._json import dump, given
from ._media import Piece
from ._protocol import OutputSpec, Request, ToolSpec
from ._quirks import Quirks
from ._reader import BREAK, GAP, Finish, Json, Reader, Result, count

_UNSIGNED = b64encode(b"skip_thought_signature_validator").decode()
_BLOCKED = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION"),
    *(
        "IMAGE_SAFETY",
        "IMAGE_PROHIBITED_CONTENT",
        "IMAGE_RECITATION",
        "IMAGE_OTHER",
        "NO_IMAGE",
        "PUP_LIMITED_DISABLED",
    ),
)
_FINISHES: dict[str, Finish] = {
    "STOP": "stop",
    **dict.fromkeys(("MAX_TOKENS", "CONTINUATION"), "length"),
    **dict.fromkeys(("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"), "malformed"),
    **dict.fromkeys(_BLOCKED, "refusal"),
}
_BROKEN = (
    "FINISH_REASON_UNSPECIFIED",
    "OTHER",
    "MALFORMED_RESPONSE",
    "MISSING_THOUGHT_SIGNATURE",
    "TOO_MANY_TOOL_CALLS",
)
_IN_RESULTS = ("image/png", "image/jpeg", "image/webp", "application/pdf")
_MODES = {"required": {"mode": "ANY"}, "none": {"mode": "NONE"}}


class GeminiReader(Reader):
    finishes = _FINISHES

    def __init__(self, quirks: Quirks) -> None:
        super().__init__(quirks)
        self._model: str | None = None
        self._token: str | None = None
        self._layout: list[Json] = []
        self._hosted: list[tuple[Any, HostedUse]] = []
        self._queries: list[str] = []
        self._sources: list[Citation] = []
        self._pages: Any = None
        self._apart = False
        self._usage: Json = {}
        self._finish = ""
        self._why = ""

    def read(self, event: Json) -> None:
        if event.get("error"):
            raise refused(event)
        if event.keys().isdisjoint(("candidates", "usageMetadata", "promptFeedback", "responseId")):
            raise KeyError("candidates")
        self._usage = event.get("usageMetadata") or self._usage
        self._model = event.get("modelVersion") or self._model
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self._finish = "SAFETY"
        for candidate in (event.get("candidates") or ())[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._add(part)
            self._ground(candidate)
            self._finish = candidate.get("finishReason") or self._finish
            self._why = candidate.get("finishMessage") or self._why
            self._token = candidate.get("continuationToken") or self._token

    def _add(self, part: Json) -> None:
        signed = {"fields": {"thoughtSignature": part["thoughtSignature"]}} if part.get("thoughtSignature") else {}
        text = part.get("text") or ""
        last = self._layout[-1] if self._layout else {}
        if call := part.get("functionCall"):
            if self.add_call(call.get("id"), call.get("name"), call.get("args")):
                self._layout.append({"call": True, "fields": signed.get("fields", {}) | given(id=call.get("id"))})
        elif use := _use(part):
            self._hosted.append(use)
            self._layout.append({"fields": part})
            self._apart = bool(self.heard)
        elif part.get("thought"):
            if signed and text:
                self._layout.append({"fields": part})
        else:
            if text:
                self.heard.append(BREAK * self._apart + text)
                self._layout += [GAP] * self._apart
                self._apart = False
            # A streamed text's signature comes in a last, empty part, which cannot be sent back as it is.
            if "text" in last and "fields" not in last:
                last |= {"text": last["text"] + len(text), **signed}
            elif text:
                self._layout.append({"text": len(text), **signed})

    def _ground(self, candidate: Json) -> None:
        grounding = candidate.get("groundingMetadata") or {}
        self._queries += [*(grounding.get("webSearchQueries") or ()), *(grounding.get("retrievalQueries") or ())]
        for chunk in grounding.get("groundingChunks") or ():
            for source in chunk.values():
                self._sources.append(Citation(*(source.get(key) or "" for key in ("uri", "title", "text"))))
        self._pages = candidate.get("urlContextMetadata") or self._pages

    def result(self) -> Result:
        if not self._finish:
            raise cut_off()
        if self._finish in _BROKEN:
            raise Fault(f"the model gave no usable reply ({self._finish}) {self._why}".strip(), passing=True)
        finish = self.finish(self._finish)
        text = self._why if finish == "malformed" else "".join(self.heard)
        resume = self._token if self._finish == "CONTINUATION" else None
        hosted = self._hosted
        if all(use.tool == "code_execution" for _, use in hosted):  # older models and Vertex tell of it only here
            if self._queries or self._sources:
                found = readable([{"url": each.url, "title": each.title} for each in dict.fromkeys(self._sources)])
                hosted.append(("search", HostedUse("search", {"queries": list(dict.fromkeys(self._queries))}, found)))
            hosted += [("pages", HostedUse("url_context", {}, readable(self._pages)))] if self._pages else []
        return Result(text, self.calls, finish, self._layout, self._model, resume, "", hosted, self._sources)

    def tokens(self) -> Tokens:
        usage = self._usage
        thoughts = count(usage, "thoughtsTokenCount")
        return Tokens(
            input=count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
            output=count(usage, "candidatesTokenCount") + thoughts,
            cached=count(usage, "cachedContentTokenCount"),
            reasoning=thoughts,
        )


def _use(part: Json) -> tuple[Any, HostedUse] | None:
    if code := part.get("executableCode"):
        return code.get("id"), HostedUse("code_execution", code)
    if ran := part.get("codeExecutionResult"):
        return ran.get("id"), HostedUse("code_execution", {}, readable(ran))
    if half := part.get("toolCall") or part.get("toolResponse"):
        tool = str(half.get("toolName") or half.get("toolType") or "tool").lower()
        return half.get("id"), HostedUse(tool, half.get("args") or {}, readable(half.get("response")))
    return None


class Gemini(Api):
    title = "Gemini"
    messages_field = "contents"
    reader = GeminiReader

    def path(self, stream: bool) -> str:
        model = quote(self.name if self.name.startswith(("models/", "tunedModels/")) else f"models/{self.name}")
        return f"/v1beta/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"

    def headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def tool(self, spec: ToolSpec) -> Json:
        schema = self.parameters(spec)
        schema = _schemas.enforceable(schema, _schemas.GEMINI) or schema
        return {"name": spec.name, "description": spec.description or spec.name, "parametersJsonSchema": schema}

    def tools(self, specs: Sequence[ToolSpec], hosted: Sequence[Any], output: Json | None) -> list[bytes]:
        declared = b'{"functionDeclarations":[%b]}' % b",".join(super().tools(specs, (), output))
        return [*([declared] if specs else []), *map(dump, hosted)]

    def output(self, spec: OutputSpec) -> Json | None:
        return given(
            responseMimeType="application/json", responseJsonSchema=_schemas.enforceable(spec.schema, _schemas.GEMINI)
        )

    def said(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        parts: list[Json] = []
        transcript.call_ids = {}
        for message in run:
            for block, fields in laid_out(message, self.kept(message, transcript)):
                if block is None:
                    parts.append(fields)
                elif isinstance(block, str):
                    parts.append({"text": block, **fields})
                else:
                    if id := fields.get("id") or (block.id if self.quirks.pairs_by_id else None):
                        transcript.call_ids[block.id] = id
                    call = given(id=id, name=legal_name(block.name), args=self.arguments(block))
                    signature = fields.get("thoughtSignature", _UNSIGNED if block is message.calls[0] else None)
                    parts.append(given(functionCall=call, thoughtSignature=signature))
        return [{"role": "model", "parts": parts or [{"text": EMPTY}]}]

    def told(self, run: Sequence[Message], transcript: Transcript) -> list[Json]:
        results, users = self.split(run, _IN_RESULTS if self.quirks.media_in_results else ())
        responses = [
            {
                "functionResponse": given(
                    id=transcript.call_ids.get(each.call_id),
                    name=legal_name(each.tool),
                    response={"error" if each.error else "output": text},
                    parts=list(map(_part, blobs)) or None,
                )
            }
            for each, text, blobs in results
        ]
        spoken = [_part(piece) for user in users for piece in user]
        return [{"role": "user", "parts": parts} for parts in (responses, spoken) if parts]

    def resumed(self, body: Json, results: list[Result]) -> Json:
        return body | {"continuationToken": results[-1].resume}

    def settings(self, request: Request, tools: Raw | None, output: Json | None, transcript: Transcript) -> Json:
        choice = self.choice(request) if tools else "auto"
        calling: Json | None = _MODES.get(choice, {"mode": "ANY", "allowedFunctionNames": [choice]})
        if choice == "auto":
            calling = {"mode": "VALIDATED"} if self.model.strict and request.tools else None
        # Gemini 3 takes hosted tools beside functions only if it may show their use in the reply.
        shown = self.model.hosted and tools and self.quirks.shows_hosted
        using = given(functionCallingConfig=calling, includeServerSideToolInvocations=True if shown else None)
        config = given(
            maxOutputTokens=self.max_tokens, temperature=self.model.temperature, thinkingConfig=self._thinking()
        )
        if output and choice in ("auto", "none"):  # JSON output is refused beside a forced call
            config |= output
        return given(
            systemInstruction={"parts": [{"text": request.instructions}]} if request.instructions.strip() else None,
            tools=tools,
            toolConfig=using or None,
            generationConfig=config or None,
        )

    def _thinking(self) -> Json | None:
        asked = self.model.reasoning
        if self.effort is None:
            return None
        if self.quirks.reasoning == "budget" or (isinstance(asked, int) and asked):
            return {"thinkingBudget": self.budget}
        return {"thinkingLevel": self.effort.upper()}


def _part(piece: Piece) -> Json:
    if isinstance(piece, str):
        return {"text": piece}
    return {"inlineData": {"mimeType": piece.media_type, "data": piece.base64}}
