"""The SDK's function tools as tools. The SDK's own code reads their arguments and calls them."""

import json
from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import agents
from agents import tool as sdk

from ..._kernel.errors import FatalToolError, ToolError, describe
from ..._kernel.writes import Data, copied
from ..._team.context import Context
from ..._team.signatures import SchemaArguments, awaited
from ..._team.tools import Condition, Tool
from ._context import arguments_of, as_value, condition, report, run_context, tool_context
from ._hooks import Hooks
from ._items import from_sdk
from ._refusals import Refusals, captured

SHARED = ("name", "description", "params_json_schema", "on_invoke_tool", "strict_json_schema", "is_enabled",
          "needs_approval")  # fmt: skip
_CARRIED = (*SHARED, "tool_input_guardrails", "tool_output_guardrails", "timeout_seconds", "timeout_behavior",
            "timeout_error_function")  # fmt: skip
_MARKS = {"_tool_namespace": "tool_namespace", "_is_codex_tool": "codex_tool"}


def refuse_rest(tool: Any, carried: tuple[str, ...], refusals: Refusals) -> None:
    refusals.fields(tool, carried)
    for field, what in _MARKS.items():
        if getattr(tool, field, None):
            refusals.add(what)


def internals(tool: Any) -> dict[str, Any]:
    """What `function_tool` or `as_tool` made the tool from. Nothing, for a tool that was built by hand."""
    return captured(getattr(tool.on_invoke_tool, "_invoke_tool_impl", None))


class _Arguments(SchemaArguments):
    """A strict schema requires every argument, but the function still takes a call that leaves out a default."""

    def __init__(self, tool: Any) -> None:
        super().__init__(tool.params_json_schema, f"tool {tool.name!r}")
        self._strict = tool.strict_json_schema
        self._model = getattr(internals(tool).get("schema"), "params_pydantic_model", None)

    def parse(self, arguments: Data) -> Any:
        try:
            return super().parse(arguments)
        except ValueError:
            if self._strict and self._model is None:
                raise
        if self._strict and self._model is not None:
            self._model.model_validate(copied(arguments))
        return copied(arguments)


@dataclass(frozen=True, eq=False, repr=False)
class Adopted(Tool):
    source: Any = None

    @cached_property
    def _arguments(self) -> SchemaArguments:
        return _Arguments(self.source)


def approval(tool: Any) -> bool | Condition:
    if not callable(tool.needs_approval):
        return bool(tool.needs_approval)

    async def needs_approval(context: Context) -> bool:
        arguments = arguments_of(context)
        # As in the SDK, a rule does not judge arguments that a default or a conversion will change: a person does.
        prepare = getattr(tool.on_invoke_tool, "prepare_arguments", None)
        if prepare and (prepared := prepare(arguments, tool.name)) is not None and not prepared.unchanged:
            return True
        return bool(await awaited(tool.needs_approval(run_context(context), json.loads(arguments), context.key)))

    return needs_approval


def function_tool(tool: Any, agent: Any, hooks: Hooks, refusals: Refusals) -> Tool:
    refuse_rest(tool, _CARRIED, refusals)
    for guardrail in (*(tool.tool_input_guardrails or ()), *(tool.tool_output_guardrails or ())):
        refusals.within(f"guardrail {guardrail.get_name()!r}").fields(guardrail, ("guardrail_function", "name"))
    watched = _watched(tool)

    async def run(segue_context: Context, /, **_: Any) -> Any:
        try:
            return await _call(watched, agent, segue_context, partial(hooks.about_tool, tool))
        except ToolError:
            raise
        except Exception as error:
            raise FatalToolError(f"tool {tool.name!r} raised {describe(error)}") from error

    return Adopted(
        run,
        source=tool,
        name=tool.name,
        description=tool.description,
        schema=tool.params_json_schema,
        approval=approval(tool),
        when=condition(tool.is_enabled, agent),
    )


def _watched(tool: Any) -> Any:
    """A copy that says when its result stands for an exception, so that the journal can record an error."""
    explain, own = sdk.resolve_function_tool_failure_error_function(tool), copy(tool)

    async def explained(context: Any, error: Exception) -> Any:
        text = await awaited(explain(context, error)) if explain else None
        return None if text is None else _Failure(text)

    return sdk.set_function_tool_failure_error_function(own, explained)


class _Failure(str):
    """What the model is told of an exception."""


async def _call(tool: Any, agent: Any, own: Context, tell: Callable[..., Awaitable[None]]) -> Any:
    context = tool_context(own, agent)
    await _screen(tool.tool_input_guardrails, agents.ToolInputGuardrailData(context, agent), own)
    await tell("on_tool_start", own, context)
    output = await sdk.invoke_function_tool(function_tool=tool, context=context, arguments=context.tool_arguments)
    await _screen(tool.tool_output_guardrails, agents.ToolOutputGuardrailData(context, agent, output), own)
    await tell("on_tool_end", own, context, output)
    if isinstance(output, _Failure):
        raise ToolError(str(output))
    assert context.tool_call is not None
    shown = agents.ItemHelpers.tool_call_output_item(context.tool_call, output)["output"]
    if isinstance(shown, str) and agent.tool_use_behavior != "run_llm_again" and not isinstance(output, str):
        return as_value(output)  # it may become the answer
    return from_sdk(shown, {})


async def _screen(guardrails: Any, data: Any, context: Context) -> None:
    for guardrail in guardrails or ():
        ruling = await guardrail.run(data)
        behavior = ruling.behavior
        report(context, guardrail, behavior["type"] != "allow", ruling.output_info)
        if behavior["type"] == "reject_content":
            raise ToolError(behavior["message"])
        if behavior["type"] != "allow":
            raise FatalToolError(f"guardrail {guardrail.get_name()!r} of tool {data.context.tool_name!r} tripped")
