"""One call of `Swarm.run`.

The kernel says which step is next, as it does for segue's own driver. The steps are Swarm's: they block, and run one
at a time in the caller's thread, where its functions expect to find their connections.
"""

import inspect
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..._kernel import events as ev
from ..._kernel.decide import decide
from ..._kernel.errors import ModelError, describe
from ..._kernel.frames import Call
from ..._kernel.messages import Tokens, ToolCall
from ..._kernel.writes import Data
from ..._runtime.steps.join import NOT_TAKEN
from ..._team.values import from_json
from ...models._reader import count
from ._completions import as_data, complete, events_of
from ._journal import Journal, Names, storable
from ._portal import Portal
from .types import Agent, AgentFunction, Result
from .util import debug_print, function_to_json, merge_chunk

HIDDEN = "context_variables"
log = logging.getLogger("segue")


@dataclass
class Turn:
    client: Any
    agent: Agent
    history: list[Data]
    variables: dict[Any, Any]
    model: str | None
    stream: bool
    debug: bool
    max_turns: float
    execute_tools: bool
    stored: bool
    as_result: Callable[[Any, bool], Result]
    own_completion: Callable[..., Any] | None
    """A subclass's `get_chat_completion`."""
    names: Names = field(default_factory=Names)
    added: list[Data] = field(default_factory=list)
    _functions: dict[str, AgentFunction] = field(default_factory=dict)
    _requested: dict[str, Data] = field(default_factory=dict)
    """The latest reply's calls as the model wrote them, by segue's ids."""
    _receivers: dict[str, Agent] = field(default_factory=dict)
    _updates: dict[Any, Any] = field(default_factory=dict)
    """The variables of this reply's `Result`s. They apply when all its calls have run."""

    def run(self, journal: Journal, portal: Portal) -> Iterator[Data]:
        journal.begin(self.names.of(self.agent), [as_data(each) for each in self.history], self._state())
        try:
            status, reason = yield from self._steps(journal, portal)
        except Exception as error:
            reason, key = describe(error), getattr(self.client, "api_key", None)
            journal.end("failed", reason.replace(key, "***") if isinstance(key, str) and len(key) > 5 else reason)
            raise
        except BaseException as error:
            journal.end("cancelled", f"the run was interrupted ({type(error).__name__})")
            raise
        journal.end(status, reason, journal.root.outcome.content if journal.root.outcome else "")  # type: ignore[arg-type]

    def _steps(self, journal: Journal, portal: Portal) -> Generator[Data, None, tuple[ev.Status, str]]:
        state, root = journal.state, journal.root
        while (step := decide(state, root)) != "finish":
            if journal.cancelled:
                self.variables.update(self._updates)
                return "cancelled", "the turn was cancelled"
            if step == "ask":
                if len(self.added) >= self.max_turns:
                    return "stopped", f"max_turns={self.max_turns} was reached"
                yield from self._ask(journal, portal)
                if root.batch is None:
                    break  # even an empty reply ends a Swarm run
            elif step == "join":
                self._join(journal)
            elif not self.execute_tools:
                return "stopped", "execute_tools=False leaves the calls to the caller"
            else:
                self._call(journal, next(call for call in root.batch or () if decide(state, call)))
        debug_print(self.debug, "Ending turn.")
        return "done", ""

    def _state(self) -> Data:
        return storable(self.variables | self._updates) if self.stored else {}

    def _ask(self, journal: Journal, portal: Portal) -> Iterator[Data]:
        agent, history = self.agent, [*self.history, *self.added]
        body = body_of(agent, history, self.variables, self.model, self.stream)
        self._functions = {fn.__name__: fn for fn in agent.functions}
        journal.ask(body)
        debug_print(self.debug, "Getting chat completion for:", body["messages"])
        if self.own_completion is None:
            events = complete(self.client, portal, body)
        else:
            reply = self.own_completion(
                agent=agent, history=history, context_variables=self.variables, model_override=self.model,
                stream=self.stream, debug=self.debug,
            )  # fmt: skip
            events = events_of(reply, self.stream)
        message, usage = yield from self._read(events)
        debug_print(self.debug, "Received completion:", message)
        self.added.append(message)
        self._requested = {journal.state.call_id(i): call for i, call in enumerate(message.get("tool_calls") or ())}
        calls = tuple(_recorded(id, call["function"]) for id, call in self._requested.items())
        cached = count(usage, "prompt_tokens_details", "cached_tokens")
        tokens = Tokens(count(usage, "prompt_tokens"), count(usage, "completion_tokens"), cached)
        journal.emit(ev.Replied(str(message.get("content") or ""), calls, tokens))
        if self.stream:
            journal.commit()
            yield {"delim": "end"}

    def _read(self, events: Iterator[Data]) -> Generator[Data, None, tuple[Data, Data]]:
        """The reply's message and its usage, whether or not it comes in the form that was asked for."""
        sender, usage, heard = self.agent.name, dict[str, Any](), False
        joined: Data = {"content": "", "sender": sender, "role": "assistant", "function_call": None, "tool_calls": {}}
        whole = None
        for event in events:
            usage = (event or {}).get("usage") or usage
            for choice in ((event or {}).get("choices") or ())[:1]:
                delta = choice.get("delta")
                if delta is None and (message := choice.get("message")) is not None:
                    whole = {"role": "assistant", "content": None, "tool_calls": None, **message, "sender": sender}
                    calls = [{**call, "index": at} for at, call in enumerate(whole["tool_calls"] or ())]
                    delta = {**whole, "tool_calls": calls or None}
                delta = {"role": None, "content": None, "tool_calls": None, **(delta or {})}
                merge_chunk(joined, delta)
                if self.stream:
                    if not heard:
                        yield {"delim": "start"}
                    yield {**delta, "sender": sender} if delta["role"] == "assistant" or not heard else delta
                heard = True
        if not heard:
            raise ModelError(f"the completion for agent {sender!r} has no choices. Check the client and its address.")
        return whole or {**joined, "tool_calls": list(joined["tool_calls"].values()) or None}, usage

    def _call(self, journal: Journal, call: Call) -> None:
        requested = self._requested[call.id]
        fn, before = self._functions.get(call.name), self._state()
        debug_print(self.debug, f"Processing tool call: {call.name} with arguments {call.arguments}")
        result, failed = Result(value=call.problem or f"Error: Tool {call.name} not found."), True
        if fn is not None and not call.problem:
            journal.emit(ev.Started(call.id, call.name), call)
            journal.commit()
            arguments = _arguments(requested["function"])  # a copy of its own, which the function may change
            try:
                if HIDDEN in inspect.signature(fn).parameters:
                    arguments[HIDDEN] = self.variables
                result, failed = self.as_result(fn(**arguments), self.debug), False
            except Exception as error:
                log.warning("function %r raised, and its agent was told", call.name, exc_info=error)
                result = Result(value=f"Error: {describe(error)}")
        self._updates.update(result.context_variables)
        self.added.append(
            {"role": "tool", "tool_call_id": requested.get("id"), "tool_name": call.name, "content": result.value}
        )
        if result.agent is not None:
            self._receivers[call.id] = result.agent
        to = "" if result.agent is None else self.names.of(result.agent)
        journal.settle(call, result.value, failed, to, before, self._state())

    def _join(self, journal: Journal) -> None:
        self.variables.update(self._updates)
        event, self._updates = ev.Joined(), {}
        if self._receivers:
            last, receiver = self._receivers.popitem()
            if receiver is not self.agent:
                event = ev.Moved(move="handoff", to=self.names.of(receiver), call=last)
            event.notes = dict.fromkeys(self._receivers, NOT_TAKEN.format("in Swarm the last handoff wins"))
            self.agent, self._receivers = receiver, {}
        journal.emit(event)


def body_of(agent: Agent, history: list[Data], variables: dict[Any, Any], model: str | None, stream: bool) -> Data:
    instructions = agent.instructions
    if callable(instructions):
        wanted = inspect.signature(instructions).parameters
        instructions = instructions(defaultdict(str, variables)) if wanted else instructions()
    tools = [function_to_json(fn) for fn in {fn.__name__: fn for fn in agent.functions}.values()]
    for schema in (tool["function"]["parameters"] for tool in tools):
        schema["properties"].pop(HIDDEN, None)
        schema["required"] = [name for name in schema["required"] if name != HIDDEN]
    body = {
        "model": model or agent.model,
        "messages": [{"role": "system", "content": instructions}, *history],
        "tools": tools or None,
        "tool_choice": agent.tool_choice,
        "stream": stream,
    }
    return {**body, "parallel_tool_calls": agent.parallel_tool_calls} if tools else body


def _arguments(function: Data) -> Data:
    raw = function.get("arguments") or "{}"
    arguments = from_json(raw if isinstance(raw, str) else json.dumps(raw))
    if not isinstance(arguments, dict):
        raise ValueError("they must be a JSON object")
    return arguments


def _recorded(id: str, function: Data) -> ToolCall:
    name = str(function.get("name"))
    try:
        return ToolCall(id, name, _arguments(function))
    except ValueError as error:
        return ToolCall(id, name, {}, problem=f"Error: the arguments of {name} are not valid JSON ({error}).")
