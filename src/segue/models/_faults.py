"""Why an attempt failed, in the provider's own words, and whether another attempt could help."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ._json import dump, load

_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|request_too_large|(prompt|input) (is )?too long"
    r"|maximum (context|prompt|model) length|exceeds? (the )?(model's )?(available |maximum )?context"
    r"|input token count.{0,40} exceeds|reduce the length of (the|your) (messages|prompt)|too large for model"
    r"|exceeded model token limit|input tokens exceed|context length of only"
    r"|(not|n't) fit (in|into|within) .{0,20}context"
    r"|context.(length|window|size|limit).{0,20}(exceeded|overflow|is full|too small)|context overflow"
    r"|(exceed(s|ed)?|greater than|longer than|larger than|reached) .{0,40}(context.(length|window|size|limit)|n_ctx)"
    r"|(prompt|input|messages?|conversation|request)s? (\w+ ){0,2}too long|prompt_too_long|too many (input )?tokens"
    r"|(prompt|input).{0,60}exceeds? .{0,30}(max\w* (allowed )?(input )?(length|tokens)|token limit|limit of \d+)"
    r"|`inputs` (tokens \+|must have less than)|range of input length|max_(prompt|seq|model)_(tokens|len)"
    r"|tokens_limit_reached|max_tokens must be at least 1, got -|string_above_max_length|input is too large to process",
    re.IGNORECASE,
)
_ATTACHMENT = re.compile(
    r"image|vision|multi.?modal|modalit|mmproj|\b(media|mime|pdf|audio|video|documents?|files?|attachments?)(\b|_)"
    r"|base64|inline.?data|content.{0,30}(must|should) be a (valid )?string|invalid argument",
    re.IGNORECASE,
)
_TOO_LARGE = re.compile(r"request_too_large|(entity|payload|body) (is )?too large|payload size exceeds", re.IGNORECASE)
_BAD_CALL = re.compile(
    r"tool_use_failed|output_parse_failed|(error parsing|failed to parse) (the )?(tool.call|input at pos)",
    re.IGNORECASE,
)
_SPENT = re.compile(
    r"insufficient_quota|billing_(hard_limit|not_active)|spend_limit|insufficient.balance|credit.balance"
    r"|exceeded_current_quota|quotaId\":\"\w*PerDay|request too large for",
    re.IGNORECASE,
)
_PASSING = re.compile(r"overloaded|server_error|api_error|rate_limit|timeout|unavailable", re.IGNORECASE)
# A refusal's words, the setting that must have been given for it to be the cause (if any), and the fix.
_REMEDIES = [
    (r"temperature", "temperature", "Drop `temperature` from the Model."),
    (r"reasoning|thinking|effort", "reasoning", "Change `reasoning` on the Model, or drop it."),
    (r"tool.?choice", "tool_choice", "Drop `tool_choice` from the Model."),
    (r"max_completion_tokens.{0,3} instead", "", "Pass quirks='openai' to the Model."),
    (r"max.?(output.?|completion.?)?tokens", "", "Set `max_tokens` on the Model to a number that it takes."),
    (r"--jinja|--enable-auto-tool-choice", "", "Start the server again with that flag."),
    (r"roles must alternate", "", "Pass quirks='vllm' or quirks='llama.cpp' to the Model."),
    (r"not support (tools|tool use|function)", "", "Choose a model that calls tools."),
    (r"tool use with function calling|built-in tools", "hosted", "Use Gemini 3 or later, or an agent with no tools."),
    (r"too many (tools|functions)|tools.{0,20}(too long|maximum)", "", "Share the tools among several agents."),
]
_IN_STREAM = "the reply held an error"


class Fault(Exception):
    """One failed attempt. It never leaves this package: `Remote` retries it, or turns it into a `ModelError`."""

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        passing: bool = False,
        delay: float | None = None,
        too_long: bool = False,
        bad_call: bool = False,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.passing = passing
        self.delay = delay
        self.too_long = too_long
        self.bad_call = bad_call
        """The server could not read a call that the model wrote."""

    def remedy(self, settings: object) -> str:
        for words, setting, fix in _REMEDIES:
            if (not setting or getattr(settings, setting) not in (None, ())) and re.search(
                words, str(self), re.IGNORECASE
            ):
                return f" {fix}"
        return ""

    def blames_attachment(self, model: str, mostly_attachments: bool) -> bool:
        """Whether a request that had attachments was refused for them. Servers say so only in words."""
        words = str(self).replace(model, "")
        if self.status == 413 or _TOO_LARGE.search(words):
            return mostly_attachments
        refusal = self.status in (400, 404, 415, 422, 500) or words.startswith(_IN_STREAM)
        return refusal and not self.too_long and bool(_ATTACHMENT.search(words))


def cut_off() -> Fault:
    return Fault("the reply was cut off before its end", passing=True)


def refused(body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> Fault:
    """The fault for an error's body (bytes or parsed). One that came inside a stream has no status of its own."""
    if isinstance(body, bytes):
        try:
            body = load(body)
        except (ValueError, RecursionError):
            body = body.decode(errors="replace")
    error = _innermost(body)
    whole = dump(body).decode()
    said = _words(error) or (whole if body else "no explanation")
    label = f"HTTP {status}" if status else _IN_STREAM
    codes = (error.get("status_code"), error.get("code"))
    status = status or next((code for code in codes if isinstance(code, int) and 400 <= code < 600), None)
    if _BAD_CALL.search(f"{error.get('code')} {said}"):
        return Fault(said, status=status, bad_call=True)
    if status == 413 or (status != 429 and (_TOO_LONG.search(whole) or _TOO_LARGE.search(whole))):
        return Fault(f"{label}: {said}", status=status, too_long=True)
    if status:
        passing = status in (408, 409, 429) or status >= 500
    else:
        passing = bool(_PASSING.search(f"{error.get('type')} {error.get('code')}"))
    headers = headers or {}
    passing = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing)
    passing = passing and not _SPENT.search(whole)
    return Fault(f"{label}: {said}", status=status, passing=passing, delay=_delay(headers, whole))


def _innermost(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        return _innermost(body[0])
    if isinstance(body, dict):
        inner = body.get("error")
        return _innermost(inner) if inner and not body.get("message") else body
    return {"message": body}


def _words(error: dict[str, Any]) -> str:
    # A gateway's message may be a bare "Provider returned error", with the upstream one in `metadata`.
    metadata = error.get("metadata")
    pieces = (error.get("message") or error.get("detail"), metadata.get("raw") if isinstance(metadata, dict) else None)
    return ": ".join(piece if isinstance(piece, str) else dump(piece).decode() for piece in pieces if piece)


def _delay(headers: Mapping[str, str], body: str) -> float | None:
    """How long the server asks to be left alone, in seconds."""
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    after = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(after).timestamp() - time.time()
    found = re.search(r'"retryDelay":"(\d+(?:\.\d+)?)s"', body)
    return float(found[1]) if found else None
