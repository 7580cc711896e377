"""How an adopted agent answers: its `output_type`, its guardrails and its `tool_use_behavior`."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import agents
from agents.items import ToolCallOutputItem

from ..._kernel.content import text_of
from ..._kernel.errors import DefinitionError
from ..._kernel.events import Decided, Settled
from ..._team.agents import is_model
from ..._team.context import Context
from ..._team.guards import Block, Check, Guard, Stage
from ..._team.names import legal
from ..._team.signatures import awaited
from ..._team.tools import Tool
from ..._team.values import OutputType, from_content, output_type, plain
from ...models._protocol import OutputSpec
from ._context import report, run_context, worker_of
from ._hooks import Hooks
from ._items import to_sdk
from ._refusals import Refusals

_OVERRULED = {"rejected": agents.tool.DEFAULT_APPROVAL_REJECTION_MESSAGE, "did_not_happen": "The tool did not run."}


class _Schema(OutputType):
    """An output schema of the SDK's. It asks for a type that is no object, such as a list, under `response`."""

    def __init__(self, schema: agents.AgentOutputSchemaBase) -> None:
        self._schema = schema
        self.wraps = getattr(schema, "_is_wrapped", False)
        self.optional, self.name = False, schema.name()
        self.options = (getattr(schema, "output_type", schema),)
        self.spec = OutputSpec(legal(self.name), schema.json_schema(), False)

    def parse(self, text: str, is_json: bool = False) -> Any:
        try:
            return self._schema.validate_json(text)
        except agents.ModelBehaviorError as error:
            raise ValueError(str(error)) from None


def output_of(agent: Any) -> OutputType | None:
    declared = agent.output_type
    if declared is None or declared is str:
        return None
    if not isinstance(declared, agents.AgentOutputSchemaBase):
        if is_model(declared) and not declared.__pydantic_root_model__:
            return output_type(declared, f"agent {agent.name!r}")
        try:
            declared = agents.AgentOutputSchema(declared)
        except agents.UserError as error:
            raise DefinitionError(f"agent {agent.name!r}: {error}") from None
    return None if declared.is_plain_text() else _Schema(declared)


def guards_of(agent: Any, output: OutputType | None, refusals: Refusals) -> list[Guard]:
    listed: list[tuple[Stage, Any]] = [("input", each) for each in agent.input_guardrails]
    listed += [("output", each) for each in agent.output_guardrails]
    for _, each in listed:
        refusals.within(f"guardrail {each.get_name()!r}").fields(
            each, ("guardrail_function", "name", "run_in_parallel")
        )
    return [_guard(stage, each, agent, output) for stage, each in listed]


def _guard(stage: Stage, guardrail: Any, agent: Any, output: OutputType | None) -> Guard:
    """As in the SDK, input is checked by the agent that gets it first, and output only if it is the answer."""

    async def guard(check: Check) -> Block | None:
        if not (check.first and check.final):
            return None
        subject: Any = check.text
        if stage == "output":
            subject = from_content(check.text, False, output)
        elif len(parts := to_sdk(check.parts)) > 1 or any("text" not in part for part in parts):
            subject = [{"role": "user", "content": parts}]
        ruling = await awaited(guardrail.guardrail_function(run_context(check.context), agent, subject))
        report(check.context, guardrail, ruling.tripwire_triggered, ruling.output_info)
        return Block(f"The {stage} was blocked by guardrail {name!r}.") if ruling.tripwire_triggered else None

    guard.__name__ = name = guardrail.get_name()
    return Guard(stage, guard)


def conclusion_of(agent: Any, output: OutputType | None, hooks: Hooks) -> Callable[..., Awaitable[str | None]] | None:
    behavior = agent.tool_use_behavior
    if behavior == "run_llm_again" and not hooks:
        return None
    own = {legal(t.name): t for t in agent.tools if isinstance(t, agents.FunctionTool)}
    kinds = {} if behavior == "run_llm_again" else {name: _result_type(tool) for name, tool in own.items()}

    async def conclude(settled: Sequence[Settled], context: Context) -> str | None:
        await hooks.workers_ended(context)
        if behavior == "run_llm_again":
            return None
        tools, overruled = own, await _overruled(context, settled)
        if agent.mcp_servers and any(each.tool not in own for each in settled):
            tools = {legal(t.name): t for t in await agent.get_mcp_tools(run_context(context))} | own
        results = [_result(s, agent, tools[s.tool], kinds.get(s.tool), overruled) for s in settled if s.tool in tools]
        if callable(behavior) and results:
            ruling = await awaited(behavior(run_context(context), results))
            finals = [ruling.final_output] if ruling.is_final_output else []
        else:
            names = behavior.get("stop_at_tool_names", ()) if isinstance(behavior, dict) else None
            finals = [result.output for result in results if names is None or result.tool.name in names]
        if not finals:
            return None
        await hooks.ended(context, finals[0] if output else str(finals[0]))
        return _as_text(finals[0], output)

    return conclude


async def _overruled(context: Context, settled: Sequence[Settled]) -> dict[str, str]:
    """The runtime's own words for a person's decision name that person, and so must not become the answer."""
    if not any(each.error for each in settled):
        return {}
    verdicts = {event.call: event.verdict for event in await context.events() if isinstance(event, Decided)}
    return {call: _OVERRULED[verdict] for call, verdict in verdicts.items() if verdict in _OVERRULED}


def _result_type(tool: Any) -> OutputType | None:
    if (worker := worker_of(tool)) is not None:
        return output_of(worker)
    return Tool(tool.__wrapped__)._output if hasattr(tool, "__wrapped__") else None  # noqa: SLF001


def _result(
    result: Settled, agent: Any, tool: Any, kind: OutputType | None, overruled: dict[str, str]
) -> agents.FunctionToolResult:
    """The value comes from the journal, so it is the same in the process that ran the tool and in a later one."""
    typed = not result.error and (result.json or worker_of(tool) is not None)
    content = overruled.get(result.call, result.content)
    value = from_content(text_of(content), result.json, kind if typed else None)
    raw: Any = {"type": "function_call_output", "call_id": result.call, "output": to_sdk(content)}
    return agents.FunctionToolResult(tool, value, ToolCallOutputItem(agent, raw, value))


def _as_text(value: Any, output: OutputType | None) -> str:
    if output is None:
        return str(value)
    wrapped = {"response": value} if isinstance(output, _Schema) and output.wraps else value
    text = json.dumps(plain(wrapped, "the final output"), ensure_ascii=False)
    # The SDK does not check such an answer against the type, and an error's text is one.
    return value if isinstance(value, str) and output.problem(text) else text
