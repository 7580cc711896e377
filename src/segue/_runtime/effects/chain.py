"""Middleware as the outer leaves of a run. The cluster, if there is one, is innermost.

Middleware is trusted with what a model or a tool gets and gives, but not with the record. The chain's inner end counts
each call that is really made, and writes down what it was sent.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from ..._kernel import events as ev
from ..._kernel.codec import encode, repaired
from ..._kernel.errors import DefinitionError, FatalToolError, ModelError, OutcomeUnknown, ToolError, describe
from ..._kernel.frames import Call, Frame
from ..._kernel.messages import Message, Tokens
from ..._kernel.selection import Selection, picks_of
from ..._kernel.writes import copied
from ..._team.context import Context
from ..._team.middleware import Middleware
from ..._team.tools import BreakLoop, Exit, Tool
from ..._team.values import from_content
from ...models._prices import total
from ...models._protocol import Provider, RawCall, Reply, Request
from ..run.run import Leaves, Run
from .model import reserve
from .tool import invoke, result_of

_ENDED = "proceed was used after its middleware had returned. Await it inside the method."


class Chain:
    def __init__(self, inner: Leaves | None = None) -> None:
        self._inner = inner

    async def model(self, run: Run, frame: Frame, provider: Provider, request: Request) -> Reply:
        send = provider.reply if self._inner is None else partial(self._inner.model, run, frame, provider)
        layers = run.team.round(frame.stack[-1].agent, "model")
        return await (_Asking(run, frame, request, send).through(layers) if layers else send(request))

    async def tool(self, run: Run, call: Call, tool: Tool) -> ev.Settled:
        start = partial(invoke if self._inner is None else self._inner.tool, run, call, tool)
        layers = run.team.round(call.seat.agent, "tool")
        return await (_Calling(run, call, tool, start).through(layers) if layers else start())


def _named(layers: Sequence[Middleware]) -> str:
    return ", ".join(type(layer).__name__ for layer in layers)


class _Asking:
    """One `Asked` event's worth of model calls: none, one or several."""

    def __init__(self, run: Run, frame: Frame, request: Request, send: Callable[[Request], Awaitable[Reply]]) -> None:
        self._run, self._frame, self._request, self._send = run, frame, request, send
        self._calls, self._open, self._spoken, self._by = 0, True, False, ""
        self._spent: list[Tokens] = [Tokens()]
        self._replies: list[Reply] = []

    async def through(self, layers: Sequence[Middleware]) -> Reply:
        run, frame, own = self._run, self._frame, self._request
        self._by, context = _named(layers), run.lookup.context(frame)
        proceed: Callable[[Request], Awaitable[Reply]] = self._call
        for layer in reversed(layers):
            proceed = partial(_ask_layer, layer, context, proceed)
        try:
            reply = await proceed(_unshared(own, self._say if own.on_text else None))
        except Exception as error:
            if isinstance(error, ModelError):
                error.tokens = Tokens()  # They are charged here.
            if (used := self._accounted(Reply())) != Reply():
                run.emit(frame, ev.Replied(tokens=used.tokens, finish="error", hosted=used.hosted, waits=used.waits))
            raise
        finally:
            self._open = False
        if own.on_text and reply.text and not self._spoken and reply.finish != "malformed":
            own.on_text(reply.text)
        if not self._calls:
            run.emit(frame, ev.Intercepted(self._by, "answered"))
            return replace(self._accounted(reply), model="middleware", opaque=None)
        real = next((each for each in self._replies if (each.text, each.calls) == (reply.text, reply.calls)), None)
        if real is None:
            run.emit(frame, ev.Intercepted(self._by, "replaced"))
            reply = replace(reply, opaque=None, model=self._replies[-1].model if self._replies else "middleware")
        return replace(self._accounted(reply), model=(real or reply).model)

    def _accounted(self, reply: Reply) -> Reply:
        """`reply` with what all the real calls used, whichever of them it came from."""
        hosted = tuple(use for each in self._replies for use in each.hosted)
        waits = tuple(wait for each in self._replies for wait in each.waits)
        return replace(reply, tokens=total(self._spent), hosted=hosted, waits=waits)

    def _say(self, text: str) -> None:
        self._spoken = True
        if self._open and self._request.on_text:
            self._request.on_text(text)

    async def _call(self, request: Request) -> Reply:
        run, own = self._run, self._request
        if not self._open:
            raise DefinitionError(_ENDED)
        if not isinstance(request, Request):
            raise DefinitionError(f"middleware gave proceed a {type(request).__name__}. Give it the request.")
        event = ev.Intercepted(self._by, "passed", again=self._calls > 0)
        if replace(request, on_text=own.on_text, cache=own.cache) == own:
            request = replace(own, on_text=request.on_text)  # whose objects the provider has encoded before
        else:
            request = self._changed(request, event)
        if event.again:
            reserve(run, self._frame, False)
        self._calls += 1
        run.emit(self._frame, event)
        await run.clear_to_act()
        try:
            reply = await self._send(request)
        except ModelError as error:
            self._spent.append(error.tokens)
            raise
        self._spent.append(reply.tokens)
        self._replies.append(reply)
        return replace(reply, calls=_unshared_calls(reply.calls))

    def _changed(self, request: Request, event: ev.Intercepted) -> Request:
        """Put the differences into `event`. A provider's own form of a message holds only while that is unchanged."""
        own = self._request
        places = {_mark(message): message for message in own.messages}
        messages = [
            known
            if (known := places.get(_mark(message))) == message
            else replace(message, opaque=None, origin=None, _facts=None)
            for message in request.messages
        ]
        event.what = "changed"
        if messages != own.messages:
            picks = picks_of(messages, own.messages)
            event.selection = Selection(
                tuple(each if isinstance(each, tuple) else self._stored(each) for each in picks)
            )
        if request.instructions != own.instructions:
            event.instructions = repaired(request.instructions)
        if (offered := request.tools or request.withheld) != (own.tools or own.withheld):
            event.tools = [{"name": s.name, "description": s.description, "parameters": s.parameters} for s in offered]
        if request.tool_choice != own.tool_choice:
            event.choice = request.tool_choice
        return replace(request, messages=messages, cache={})

    def _stored(self, message: Message) -> Message:
        stashed = replace(message, content=self._run.stash(message.content))
        return msgspec.json.decode(encode(repaired(stashed)), type=Message)


def _mark(message: Message) -> tuple[str, ...]:
    return (message.role, message.author, message.call_id, message.text, *(call.id for call in message.calls))


async def _ask_layer(layer: Middleware, context: Context, proceed: Any, request: Request) -> Reply:
    reply = await layer.model(request, context, proceed)
    if not isinstance(reply, Reply):
        raise DefinitionError(
            f"{type(layer).__name__}.model returned a {type(reply).__name__}. Return a Reply, as proceed(request) does."
        )
    if not (isinstance(reply.text, str) and all(isinstance(call, RawCall) for call in reply.calls)):
        raise DefinitionError(
            f"{type(layer).__name__}.model returned a Reply that cannot be read. Its text must be a str, and its calls "
            "a list of RawCall."
        )
    return reply


def _unshared(request: Request, on_text: Callable[[str], None] | None) -> Request:
    """A copy that shares nothing changeable with the fold or the team."""
    messages = [replace(m, calls=_unshared_calls(m.calls)) if m.calls else m for m in request.messages]
    tools, withheld = (
        tuple(replace(spec, parameters=copied(spec.parameters)) for spec in specs)
        for specs in (request.tools, request.withheld)
    )
    return replace(request, messages=messages, tools=tools, withheld=withheld, on_text=on_text, cache={})


def _unshared_calls(calls: Any) -> Any:
    return type(calls)(replace(call, arguments=copied(call.arguments)) for call in calls)


class _Calling:
    """One `Started` event's worth of attempts at a tool."""

    def __init__(self, run: Run, call: Call, tool: Tool, start: Callable[[], Awaitable[ev.Settled]]) -> None:
        self._run, self._call, self._tool, self._start = run, call, tool, start
        self._one_at_a_time = asyncio.Lock()
        self._open, self._started = True, False
        self._result: ev.Settled | None = None
        self._raised: ToolError | None = None
        self._unknown = OutcomeUnknown("middleware stopped waiting for it")

    async def through(self, layers: Sequence[Middleware]) -> ev.Settled:
        run, call, tool = self._run, self._call, self._tool
        context = run.lookup.context(call)
        context._cancelled, context._emit = partial(run.cuts_off, call), partial(run.emitted, call)
        proceed: Callable[[], Awaitable[Any]] = self._attempt
        for layer in reversed(layers):
            proceed = partial(layer.tool, context, proceed)
        value, error = None, None
        try:
            value = await proceed()
        except Exception as raised:
            error = raised
        finally:
            self._open = False
        real = self._result
        if real is None and ((self._started and not tool.idempotent) or isinstance(error, OutcomeUnknown)):
            raise error if isinstance(error, OutcomeUnknown) else self._unknown
        if real is not None and (
            error is self._raised if real.error else not error and _same(value, self._value(real))
        ):
            return real
        run.emit(call, ev.Intercepted(_named(layers), "replaced" if self._started else "answered", call.id))
        result = result_of(call, tool, None, value, error)
        if real is not None and not real.error:  # It has had its effect, so what it wrote stands.
            result.writes, result.posts, result.ran = real.writes, real.posts, result.error
            if error is not None and result.then != "fail":
                result.content = f"Error: {call.name} ran, but middleware raised {describe(error)}"
        return result

    async def _attempt(self) -> Any:
        async with self._one_at_a_time:
            if not self._open:
                raise DefinitionError(_ENDED)
            if not self._started or (self._tool.idempotent and await self._may_repeat()):
                self._started, self._result = True, None
                try:
                    self._result = await self._start()
                except OutcomeUnknown as error:
                    self._unknown = error
                    raise
        if (result := self._result) is None:
            raise self._unknown
        if result.error:
            self._raised = (FatalToolError if result.then == "fail" else ToolError)(result.text)
            raise self._raised
        return self._value(result)

    async def _may_repeat(self) -> bool:
        run, call = self._run, self._call
        if any(meter.bars_tool_call() for meter in call.meters):
            await asyncio.sleep(0)  # so that a loop which never gives up can still be cancelled
            return False
        run.emit(call, ev.Started(call.id, call.name, True))
        await run.clear_to_act()
        return True

    def _value(self, result: ev.Settled) -> Any:
        """The result as a tool could have returned it. It is the same whichever machine ran the tool."""
        if result.then == "handoff":
            return self._run.team.declared[result.to]
        content = result.content
        value = from_content(content, result.json, None) if isinstance(content, str) else list(content)
        return Exit(value) if result.then == "exit" else BreakLoop(value) if result.then == "break" else value


def _same(given: Any, real: Any) -> bool:
    return type(given) is type(real) and bool(given == real)
