"""The SDK's hooks. An agent's own and the run's have the same moments, under names that differ a little."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, cast

import agents
from agents.run_context import AgentHookContext
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from ..._kernel.errors import FatalToolError, describe
from ..._kernel.frames import Call
from ..._runtime.runtime import node_of
from ..._team.context import Context
from ..._team.middleware import Middleware
from ..._team.names import legal
from ..._team.prose import typed_answer
from ..._team.values import OutputType, from_content
from ...models._protocol import Reply, Request
from ._context import frame_of, run_context, tool_context, usage_of, worker_of
from ._items import input_items

_RUNS_NAME = {"on_start": "on_agent_start", "on_end": "on_agent_end"}


class Hooks(Middleware):
    """Those that concern one agent. As in the SDK, the run's do not reach into an agent that serves as a tool."""

    def __init__(self, agent: Any, run_hooks: Any, output: OutputType | None) -> None:
        self._agent, self._run_hooks, self._output = agent, run_hooks, output
        self._workers = {legal(tool.name): tool for tool in agent.tools if worker_of(tool) is not None}

    def __bool__(self) -> bool:
        return self._agent.hooks is not None or self._run_hooks is not None

    async def tell(self, moment: str, context: Context, wrapper: Any, *about: Any) -> None:
        if self._run_hooks is not None and frame_of(context).call is None:
            await getattr(self._run_hooks, _RUNS_NAME.get(moment, moment))(wrapper, self._agent, *about)
        if (own := self._agent.hooks) is not None:
            pair = (*about, self._agent) if moment == "on_handoff" else (self._agent, *about)
            await getattr(own, moment)(wrapper, *pair)

    async def model(self, request: Request, ctx: Context, proceed: Callable[[Request], Awaitable[Reply]]) -> Reply:
        if request.profile is None:  # It asks for a summary, which is the runtime's business.
            return await proceed(request)
        before = run_context(ctx, AgentHookContext)
        before.usage.requests -= 1  # segue counts a call before it is made, and the SDK after
        if _is_starting(ctx):
            await self.tell("on_start", ctx, before)
        await self.tell("on_llm_start", ctx, before, request.instructions or None, input_items(request.messages))
        reply = await proceed(request)
        response, wrapper = _response(reply), run_context(ctx)
        wrapper.usage.add(replace(response.usage, requests=0))
        await self.tell("on_llm_end", ctx, wrapper, response)
        text = typed_answer(reply.text, self._output, False) if self._output else reply.text
        if not reply.calls and text.strip() and not (self._output and self._output.problem(text)):
            await self.ended(ctx, from_content(text, False, self._output))
        return reply

    async def about_tool(self, tool: Any, moment: str, context: Context, wrapper: Any, *result: Any) -> None:
        await self.tell(moment, context, wrapper, tool, *result)

    async def ended(self, context: Context, answer: Any) -> None:
        await self.tell("on_end", context, run_context(context, AgentHookContext), answer)

    def worker_starts(self, tool: Any) -> Callable[..., Awaitable[None]] | None:
        async def on_tool_start(payload: Any, context: Context) -> None:
            wrapper = tool_context(context, self._agent, cast(Call, node_of(context)))
            await self.tell("on_tool_start", context, wrapper, tool)

        return on_tool_start if self else None

    async def workers_ended(self, context: Context) -> None:
        """Called when all the calls of a reply have results."""
        for call in frame_of(context).batch or () if self else ():
            if call.name in self._workers and call.result is not None and call.attempts:
                wrapper = tool_context(context, self._agent, call)
                await self.tell("on_tool_end", context, wrapper, self._workers[call.name], call.result.text)

    async def handing_off(self, context: Context, to: Any) -> None:
        try:
            await self.workers_ended(context)
            await self.tell("on_handoff", context, run_context(context), to)
        except Exception as error:  # Any other kind would only be told to the model. On the SDK it ends the run.
            raise FatalToolError(f"a hook raised {describe(error)}") from error


def _response(reply: Reply) -> agents.ModelResponse:
    text = ResponseOutputText(type="output_text", text=reply.text, annotations=[])
    said = ResponseOutputMessage(id="", type="message", role="assistant", status="completed", content=[text])
    items: list[Any] = [said] if reply.text else []
    for call in reply.calls:
        arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments or {})
        items.append(ResponseFunctionToolCall(type="function_call", call_id="", name=call.name, arguments=arguments))
    used = reply.tokens
    return agents.ModelResponse(items, usage_of(1, used.input, used.output, used.cached, used.reasoning), None)


def _is_starting(context: Context) -> bool:
    """Whether the agent has not yet replied since the message came, or since it was given the floor."""
    frame = frame_of(context)
    replies = (message for message in reversed(frame.history[frame.turn_start :]) if message.role == "assistant")
    latest = next(replies, None)
    return not frame.strikes and (latest is None or latest.author != context.agent)
