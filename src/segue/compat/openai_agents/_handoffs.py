"""The SDK's handoffs as edges."""

from collections.abc import Mapping
from typing import Any

import agents
from agents.handoffs import nest_handoff_history
from pydantic import BaseModel

from ..._kernel.errors import FatalToolError, ToolError, describe
from ..._kernel.messages import Message
from ..._team.agents import Agent
from ..._team.context import Context
from ..._team.edges import Edge
from ..._team.signatures import awaited
from ...views import History
from ._context import arguments_of, condition, run_context
from ._filters import filtered, senders_view
from ._hooks import Hooks
from ._refusals import Refusals, captured

_CARRIED = (
    "tool_name", "tool_description", "input_json_schema", "on_invoke_handoff", "agent_name", "input_filter",
    "nest_handoff_history", "strict_json_schema", "is_enabled", "failure_error_function",
)  # fmt: skip


class Nothing(BaseModel):
    pass


class Handoff:
    """One entry of an agent's `handoffs`. `target` is None if it was refused."""

    def __init__(self, entry: Any, sender: Any, refusals: Refusals) -> None:
        self.target = self.filter = None
        if isinstance(entry, agents.Agent):
            entry = agents.handoff(entry)
        if not isinstance(entry, agents.Handoff):
            refusals.add(f"a {type(entry).__name__} in handoffs", "List the SDK's agents, or its handoff(agent).")
            return
        self._entry, self._sender = entry, sender
        refusals = refusals.within(f"handoff {entry.tool_name!r}")
        refusals.fields(entry, _CARRIED)
        given = captured(next(iter(getattr(entry.on_invoke_handoff, "args", ())), None))
        if not isinstance(given.get("agent"), agents.Agent):
            refusals.add("on_invoke_handoff", "Its target is not known in advance. Make it with handoff(agent, ...).")
            return
        self.target, self._type = given["agent"], given.get("input_type")
        self._announces = given.get("on_handoff") is not None
        self.filter = entry.input_filter or (nest_handoff_history if entry.nest_handoff_history else None)
        if entry.input_json_schema.get("type") != "object":
            refusals.add("an input_type with no fields", "Use a pydantic model or a dataclass.")

    def edge(self, to: Agent | str, team: Mapping[str, Any], sticky: bool, any_filters: bool, hooks: Hooks) -> Edge:
        entry, self._hooks = self._entry, hooks
        self._announces |= bool(hooks)

        async def input_filter(history: History) -> list[Message]:
            await self._on_handoff(history.context)  # the SDK calls it first, and a filter may read what it set
            try:
                return await filtered(history, self.filter, team)
            except FatalToolError:
                raise
            except Exception as error:
                raise FatalToolError(f"the input_filter of {entry.tool_name} raised {describe(error)}") from error

        if self._announces:
            input_filter.on_transfer = self._on_handoff  # type: ignore[attr-defined]  # for `segue eval --compare`
        return Edge(
            "handoff",
            to,
            name=entry.tool_name,
            description=entry.tool_description,
            payload=self._type or Nothing,
            view=input_filter if self.filter else senders_view if any_filters else None,
            when=condition(entry.is_enabled, self._sender),
            on_transfer=self._on_handoff if self._announces and not self.filter else None,
            sticky=sticky,
            render=None if self._type and not self.filter else lambda payload: "",
        )

    async def _on_handoff(self, context: Context) -> None:
        entry, wrapper = self._entry, run_context(context)
        try:
            await entry.on_invoke_handoff(wrapper, arguments_of(context))
        except Exception as error:
            try:
                if entry.failure_error_function is None:
                    raise
                told = await awaited(entry.failure_error_function(wrapper, error))
            except Exception as fatal:
                raise FatalToolError(f"on_handoff of {entry.tool_name} raised {describe(fatal)}") from fatal
            raise ToolError(told) from error
        await self._hooks.handing_off(context, self.target)
