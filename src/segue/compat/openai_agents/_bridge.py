"""A model object of the SDK's, such as its `ScriptedModel`, as a provider. The object makes its own requests."""

from dataclasses import replace
from typing import Any

import agents
from agents.run_internal.turn_preparation import get_model_settings, get_output_schema

from ..._kernel.errors import ModelError
from ..._kernel.messages import Opaque, Tokens
from ..._team.names import legal
from ...models._protocol import RawCall, Reply, Request, ToolSpec
from ._items import input_items


class Bridge:
    def __init__(self, model: agents.Model, agent: Any) -> None:
        self._model, self._agent = model, agent
        served = getattr(model, "model", None)
        self.name = served if isinstance(served, str) else type(model).__name__
        handoffs = [agents.handoff(each) if isinstance(each, agents.Agent) else each for each in agent.handoffs]
        self._handoffs = {legal(each.tool_name): each for each in handoffs if isinstance(each, agents.Handoff)}
        self._functions = {legal(each.name): each for each in agent.tools if isinstance(each, agents.FunctionTool)}
        self._hosted = [each for each in agent.tools if not isinstance(each, agents.FunctionTool)]

    async def reply(self, request: Request) -> Reply:
        tools: list[Any] = [self._tool(spec) for spec in request.tools if spec.name not in self._handoffs]
        tools += self._hosted if request.tool_choice != "none" else ()
        settings = get_model_settings(self._agent, agents.RunConfig(), self._model, has_tools=bool(request.tools))
        response = await self._model.get_response(
            request.instructions or None,
            input_items(request.messages, self.name),
            replace(settings, tool_choice=None if request.tool_choice in ("auto", "none") else request.tool_choice),
            tools,
            get_output_schema(self._agent) if request.output else None,
            [self._handoffs[spec.name] for spec in request.tools if spec.name in self._handoffs],
            agents.ModelTracing.DISABLED,
            previous_response_id=None,
            conversation_id=None,
            prompt=None,
        )
        reply = self._reply(response)
        if request.on_text and reply.text:
            request.on_text(reply.text)
        return reply

    def _tool(self, spec: ToolSpec) -> agents.FunctionTool:
        """The model only reads a tool, so one that came from an MCP server needs nothing to run."""
        unused: Any = None
        own = self._functions.get(spec.name)
        return own or agents.FunctionTool(spec.name, spec.description, spec.parameters, unused, False)

    def _reply(self, response: agents.ModelResponse) -> Reply:
        items: list[Any] = response.output
        parts: list[Any] = next((item.content for item in reversed(items) if item.type == "message"), [])
        calls = [RawCall(item.name, item.arguments) for item in items if item.type == "function_call"]
        reasoning = [item.model_dump(mode="json", exclude_unset=True) for item in items if item.type == "reasoning"]
        for item in items if not self._hosted else ():
            if item.type not in ("message", "function_call", "reasoning"):
                raise ModelError(f"{self.name} gave a {item.type} item, which cannot be carried over.")
        used = response.usage
        return Reply(
            "".join(part.refusal if part.type == "refusal" else part.text for part in parts),
            calls,
            "refusal" if any(part.type == "refusal" for part in parts) else "stop",
            Tokens(
                used.input_tokens,
                used.output_tokens,
                used.input_tokens_details.cached_tokens,
                reasoning=used.output_tokens_details.reasoning_tokens,
            ),
            Opaque(self.name, reasoning) if reasoning else None,
        )
