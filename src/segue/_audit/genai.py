"""A span in the words of OpenTelemetry's conventions for generative AI. What they lack goes under `segue.`."""

from typing import Any

from .._kernel.messages import Message
from .spans import Span, words
from .trace import TREES, compact, present

MAX_CHARS = 16_000
_PROVIDERS = {"openai-chat": "openai", "gemini": "gcp.gemini"}
_TOKENS = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "usd": "segue.usd",
}


def translate(span: Span, conversation: str, content: bool) -> tuple[str, dict[str, Any]]:
    """Its name and attributes. Without `content` they hold names and numbers alone."""
    operation, subject, own = _operation(span, content)
    attributes = {"gen_ai.conversation.id": conversation, "segue.seq": span.seq, "segue.path": span.path}
    attributes |= {"segue.kind": span.kind, "segue.status": span.status, **own}
    if span.kind not in TREES:
        seat = next((above for above in span.lineage() if above.kind == "agent"), None)
        attributes["gen_ai.agent.name"] = seat and seat.name
    for name, value in present(span.facts).items():
        attributes[f"segue.{name}"] = compact(value) if isinstance(value, dict) else value
    if own:
        attributes["gen_ai.operation.name"] = operation
    if content:
        attributes |= _content(span)
    return f"{operation} {subject}".strip(), present(attributes)


def _operation(span: Span, content: bool) -> tuple[str, str, dict[str, Any]]:
    name, facts = span.name, span.facts
    if span.kind in TREES or "flow" in facts:
        totals = {f"segue.{span.kind}.{key}": value for key, value in span.usage.items() if span.kind in TREES}
        return "invoke_workflow", name, {"gen_ai.workflow.name": name, **totals}
    if span.kind == "agent":
        return "invoke_agent", name, {"gen_ai.agent.name": name}
    if span.kind == "model":
        # Tokens stand on these spans alone, since backends add them up over a trace.
        prefix, _, model = name.partition(":")
        own: dict[str, Any] = {key: span.usage.get(used) for used, key in _TOKENS.items()}
        answered, finish = facts.get("answered_by", ""), facts.get("finish")
        return "chat", model or name, own | {
            "gen_ai.provider.name": _PROVIDERS.get(prefix, prefix),
            "gen_ai.request.model": model or name,
            "gen_ai.response.model": answered.removeprefix(f"{prefix}:"),
            "gen_ai.usage.cache_creation.input_tokens": facts.get("cache_written"),
            "gen_ai.response.finish_reasons": finish and (finish,),
        }  # fmt: skip
    if span.status == "reused":  # A backend would count an `execute_tool` as another run.
        return "reuse", name, {}
    if "call" in facts:
        name = name if content or "invalid" not in facts else ""  # a model may have made it up
        own = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": facts["call"], "gen_ai.tool.type": "function"}
        return "execute_tool", name, own
    if span.kind == "move":
        return facts["move"], facts["to"], {}
    return ("segue" if span.kind in ("note", "notice") else span.kind), name, {}


def _content(span: Span) -> dict[str, str]:
    said, attributes = present(span.content), {}
    if span.kind in ("turn", "model"):
        if "message" in said:
            attributes["gen_ai.input.messages"] = compact([_message("user", said.pop("message"), [])])
        if "given" in said:
            attributes["gen_ai.input.messages"] = compact(_latest(said.pop("given")))
        text, calls = said.pop("answer", "") or said.pop("text", ""), said.pop("calls", [])
        if text or calls:
            finish = "tool_call" if calls else span.facts.get("finish", "stop")
            attributes["gen_ai.output.messages"] = compact([_message("assistant", text, calls, finish_reason=finish)])
    for name, value in said.items():
        standard = "call" in span.facts and name in ("arguments", "result")
        attributes[f"gen_ai.tool.call.{name}" if standard else f"segue.{name}"] = compact(value)[:MAX_CHARS]
    return attributes


def _latest(messages: list[Message]) -> list[dict[str, Any]]:
    """The end of a request. All of it on every span would grow with the square of a conversation's length."""
    kept: list[dict[str, Any]] = []
    room = MAX_CHARS
    for message in reversed(messages):
        text = words(message.content)
        each = _message(
            message.role, text, [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls]
        )
        if message.role == "tool":
            each["parts"] = [{"type": "tool_call_response", "id": message.call_id, "response": text[:MAX_CHARS]}]
        room -= len(compact(each))
        if kept and room < 0:
            break
        kept.append(each)
    return kept[::-1]


def _message(role: str, text: str, calls: list[dict[str, Any]], **more: str) -> dict[str, Any]:
    parts = [{"type": "text", "content": text[:MAX_CHARS]}] if text else []
    for call in calls:
        written = compact(call["arguments"])
        parts.append(
            {"type": "tool_call", **call} | ({"arguments": written[:MAX_CHARS]} if len(written) > MAX_CHARS else {})
        )
    return {"role": role, "parts": parts, **more}
