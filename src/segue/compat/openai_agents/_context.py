"""The SDK's run context, made from segue's. `context` is the conversation's `deps`."""

import json
from typing import Any

from agents import RunContextWrapper, Usage
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from ..._kernel.errors import SegueError
from ..._kernel.frames import Call, Frame
from ..._runtime.runtime import node_of
from ..._team.context import Context
from ..._team.signatures import awaited
from ..._team.tools import Condition
from ..._team.values import plain
from ._items import input_item


def frame_of(context: Context) -> Frame:
    return node.frame if isinstance(node := node_of(context), Call) else node


def arguments_of(context: Context) -> str:
    return json.dumps(context.arguments.copy(), ensure_ascii=False)


def worker_of(tool: Any) -> Any:
    return getattr(tool, "_agent_instance", None)


def run_context(context: Context, kind: Any = RunContextWrapper) -> RunContextWrapper[Any]:
    wrapper: RunContextWrapper[Any] = kind(context.deps, **_facts(context))
    return wrapper


def tool_context(context: Context, agent: Any, other: Call | None = None) -> ToolContext[Any]:
    """For the context's own call, or another of the same reply. A function tool's id is segue's idempotency key."""
    name, id, arguments = context.tool, context.key, arguments_of(context)
    if other is not None:
        name, id, arguments = other.name, other.id, json.dumps(other.arguments, ensure_ascii=False)
    call = ResponseFunctionToolCall(type="function_call", name=name, call_id=id, arguments=arguments)
    return ToolContext(
        context.deps, tool_name=name, tool_call_id=id, tool_arguments=arguments, tool_call=call, agent=agent,
        **_facts(context),
    )  # fmt: skip


def condition(is_enabled: Any, agent: Any) -> Condition | None:
    if is_enabled is True:
        return None

    async def when(context: Context) -> bool:
        return bool(await awaited(is_enabled(run_context(context), agent)) if callable(is_enabled) else is_enabled)

    return when


def report(context: Context, guardrail: Any, tripped: bool, info: Any) -> None:
    """Put a guardrail's `output_info` in the journal and the stream, since there is no exception to carry it."""
    if info is not None:
        with_info = {"name": guardrail.get_name(), "tripwire_triggered": bool(tripped), "output_info": as_value(info)}
        context.emit("guardrail", with_info)


def as_value(output: Any) -> Any:
    """JSON where that is possible, from which any process can rebuild it, and otherwise text."""
    try:
        return plain(output, "the result")
    except SegueError:
        return str(output)


def usage_of(requests: int, input: int, output: int, cached: int, reasoning: int) -> Usage:
    usage = Usage(requests, input_tokens=input, output_tokens=output, total_tokens=input + output)
    usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens = cached, reasoning
    return usage


def _facts(context: Context) -> dict[str, Any]:
    frame, used, payload = frame_of(context), context.usage, context.payload
    return {
        "usage": usage_of(
            used.model_calls, used.input_tokens, used.output_tokens, used.cached_tokens, used.reasoning_tokens
        ),
        "turn_input": [input_item(frame.history[index]) for index in frame.inputs],
        "tool_input": None if payload is None or set(payload) == {"input"} else payload,
    }
