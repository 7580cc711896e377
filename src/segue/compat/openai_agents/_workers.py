"""`agent.as_tool(...)` as a delegate, so that the worker's steps and approvals are in the journal too."""

import inspect
import json
from typing import Any

import agents
from agents.agent_tool_input import default_tool_input_builder

from ..._kernel.budget import Budget
from ..._kernel.errors import DefinitionError
from ..._team.agents import Agent
from ..._team.edges import Edge
from ._context import condition
from ._hooks import Hooks
from ._refusals import Refusals
from ._tools import SHARED, approval, internals, refuse_rest

_CARRIED = ("is_enabled", "needs_approval", "max_turns", "parameters", "input_builder", "include_input_schema")


def delegate(tool: Any, to: Agent | str, agent: Any, hooks: Hooks, refusals: Refusals) -> Edge | None:
    given = internals(tool)
    if "params_adapter" not in given:
        refusals.add("on_invoke_tool", "Leave the one that as_tool() made.")
        return None
    refuse_rest(tool, SHARED, refusals)
    given["failure_error_function"] = agents.tool.resolve_function_tool_failure_error_function(tool)
    refusals.arguments(agents.Agent.as_tool, given, _CARRIED)
    if inspect.iscoroutinefunction(given["input_builder"]):
        refusals.add("an async input_builder", "Make it a plain function.")
    return Edge(
        "delegate",
        to,
        name=tool.name,
        description=tool.description,
        payload=given["params_adapter"]._type,
        when=condition(tool.is_enabled, agent),
        approval=approval(tool),
        budget=None if given["max_turns"] is None else Budget(model_calls=given["max_turns"]),
        returns="result",
        on_transfer=hooks.worker_starts(tool),
        render=lambda payload: _request(given["params_adapter"].dump_python(payload, mode="json"), given),
    )


def _request(params: Any, given: dict[str, Any]) -> str:
    """The text that the SDK would give the worker."""
    builder, info = given["input_builder"], given["schema_info"]
    if builder is None and not (given["should_capture_tool_input"] and (info.summary or info.json_schema)):
        return str(params["input"]) if list(params) == ["input"] else json.dumps(params)
    text = (builder or default_tool_input_builder)(
        {"params": params, "summary": info.summary, "json_schema": info.json_schema}
    )
    if not isinstance(text, str):
        raise DefinitionError(f"an input_builder returned a {type(text).__name__}. Only text can be carried over.")
    return text
