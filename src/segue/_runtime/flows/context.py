"""What a flow is given. Each method describes a step; the step is taken when the flow awaits it."""

import dis
import inspect
import sys
import zlib
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, Generic, Literal, Protocol, overload

from ..._kernel.content import Content, text_of
from ..._kernel.errors import DefinitionError, StepFailed
from ..._kernel.frames import Frame
from ..._kernel.messages import Message
from ..._kernel.writes import Data, Draft, changes
from ..._team.agents import Agent, Flow
from ..._team.context import Context, Surroundings
from ..._team.generics import Deps, T
from ..._team.links import Link, Task, check_gate
from ..._team.members import check_tool
from ..._team.signatures import Signature
from ..._team.team import Team
from ..._team.tools import OnMessage, Question, Tool
from ..._team.values import OutputType, as_parts, from_json, output_type, plain, to_content, to_json

_READ_ONLY = "a flow cannot write its ctx.state. Take a ctx.step whose function has a Context, or change a copy."


@dataclass(frozen=True, slots=True)
class Attempt:
    """How a step ended. `break` means `BreakLoop`, and with `error` the output is None."""

    output: Any
    ended_by: Literal["answer", "exit", "break", "error"]
    error: str | None = None
    failure: StepFailed | None = field(default=None, repr=False, compare=False)
    """What `call` would have raised. If the flow raises it, `resume()` and `retry` take this step again."""


class Scene(Surroundings, Protocol):
    team: Team


class Wait:
    def __await__(self) -> Generator["Wait", Any, Any]:
        return (yield self)


@dataclass(eq=False)
class StepWait(Wait):
    action: Tool | Link
    arguments: Data
    output: OutputType | None
    content: Content = ""
    attempt: bool = False
    site: str = ""


@dataclass(eq=False)
class GatherWait(Wait):
    branches: tuple[Awaitable[Any], ...]
    accept: Callable[[Any], object] | None = None
    """Makes it a race, which the first accepted result wins."""


class _ReadOnly(Draft):
    def __setitem__(self, key: str, value: Any) -> None:
        raise DefinitionError(_READ_ONLY)


class FlowContext(Generic[Deps]):
    """A flow is replayed after every pause and restart, so it must await only these methods and have no effects."""

    def __init__(self, scene: Scene, frame: Frame, flow: Flow) -> None:
        self._scene, self._frame, self._flow = scene, frame, flow
        self.conversation = scene.id
        self._base = frame.base
        self._state: Draft | None = None

    @property
    def state(self) -> Data:
        """The state as it was when the flow began. To read it later, or to change it, take a step with a `Context`."""
        if self._state is None:
            self._state = _ReadOnly(self._base)
        return self._state

    @state.setter
    def state(self, value: Data) -> None:
        raise DefinitionError(_READ_ONLY)

    def _check_state(self) -> None:
        """Raise if the state was changed in a way that cannot be refused on the spot, such as within a list."""
        if self._state is not None and changes(self._state, lambda value: value):
            raise DefinitionError(_READ_ONLY)

    @property
    def deps(self) -> Deps:
        """Your own objects for this conversation. They are never stored."""
        deps: Deps = self._scene.deps_of(self._frame)
        return deps

    @property
    def history(self) -> list[Message]:
        """What this flow was given: for the root, the conversation up to this turn's message."""
        return self._frame.history[: self._frame.turn_start + 1]

    @overload
    def call(self, target: Agent[T] | Flow[T], /, *args: Any, **kwargs: Any) -> Awaitable[T]: ...
    @overload
    def call(self, target: Tool[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> Awaitable[T]: ...
    @overload
    def call(self, target: Tool[..., T], /, *args: Any, **kwargs: Any) -> Awaitable[T]: ...
    @overload
    def call(self, target: object, /, *args: Any, **kwargs: Any) -> Awaitable[Any]: ...
    def call(self, target: Any, /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Take a step, and give its output. A failure raises `StepFailed`.

        Args:
            target: An agent, a flow, a `delegate(...)` or a tool.
            args: An agent's request, or the arguments of a tool or a flow.
            kwargs: Arguments by name.
        """
        return self._describe(target, args, kwargs)

    def attempt(self, target: Any, /, *args: Any, **kwargs: Any) -> Awaitable[Attempt]:
        """Like `call`, with its `target`, `args` and `kwargs`, but says how the step ended, and does not raise."""
        step = self._describe(target, args, kwargs)
        step.attempt = True
        return step

    def step(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Run `fn(*args, **kwargs)` once, as a tool that is not idempotent. Its result is stored as JSON."""
        if not callable(fn):
            raise DefinitionError(f"flow {self._flow.name!r}: ctx.step takes a function, as in ctx.step(fn, x).")
        return self._describe(fn, args, kwargs)

    def ask(
        self, question: str, *, output: Any = None, on_message: OnMessage | Literal["answer"] = "withdraw"
    ) -> Awaitable[Any]:
        """Pause with `question` until somebody calls `answer`, with a value of the type `output` if that is given.

        With `on_message="answer"` the user's next message is the answer, and one that does not fit is asked again.
        """
        self._check_state()
        typed = output_type(output, "ctx.ask")
        rule: OnMessage = "withdraw" if on_message == "answer" else on_message
        action = Question(_anything, name="ask", on_message=rule, answer=typed, takes_message=on_message == "answer")
        check_gate(action, f"flow {self._flow.name!r}: ctx.ask")
        return StepWait(action, plain({"question": str(question)}, "the question"), typed)

    def gather(self, *steps: Awaitable[Any]) -> Awaitable[list[Any]]:
        """Run steps, or coroutines that take steps, side by side. All finish before the first failure is raised."""
        if not all(map(inspect.isawaitable, steps)):
            raise DefinitionError(
                f"flow {self._flow.name!r}: ctx.gather takes steps. Spread a list: ctx.gather(*steps)."
            )
        return GatherWait(steps)

    def first(self, *steps: Awaitable[T], accept: Callable[[T], object] | None = None) -> Awaitable[T]:
        """Run steps side by side, and give the first result that `accept` passes. The others start nothing new.

        A step that fails is passed over. If no result is accepted, this raises `StepFailed`.
        """
        if not steps or not all(map(inspect.isawaitable, steps)):
            raise DefinitionError(f"flow {self._flow.name!r}: ctx.first takes one or more steps: ctx.first(*steps).")
        if accept is not None and (not callable(accept) or inspect.iscoroutinefunction(accept)):
            raise DefinitionError(f"flow {self._flow.name!r}: accept= takes a function of a result, and not async.")
        return GatherWait(steps, accept or (lambda result: True))

    def _describe(self, target: Any, args: tuple[Any, ...], kwargs: Data) -> StepWait:
        self._check_state()
        step, caller = self._step(target, args, kwargs), sys._getframe(2)
        step.site = f"{caller.f_code.co_name}+{caller.f_lineno - caller.f_code.co_firstlineno}"
        return step

    def _step(self, target: Any, args: tuple[Any, ...], kwargs: Data) -> StepWait:
        if isinstance(target, Tool):
            check_tool(target)
            step = StepWait(target, plain(target._signature.by_name(args, kwargs), "an argument"), target._output)
        elif callable(target):
            return _effect(target, args, kwargs)
        else:
            step = self._delegation(self._scene.team.step(target, self._flow), args, kwargs)
        arguments = step.action._arguments
        step.arguments = arguments.readable(step.arguments)
        arguments.parse(step.arguments)
        return step

    def _delegation(self, link: Link, args: tuple[Any, ...], kwargs: Data) -> StepWait:
        step = StepWait(link, kwargs, None if link.edge.background else self._scene.team.output_of(link.to))
        named = {"task": kwargs.pop("task")} if link.special and "task" in kwargs else {}
        if link.payload is None and isinstance(link.to, Flow):
            step.arguments = link.to._signature.by_name(args, kwargs)
        elif len(args) > 1 or (args and kwargs):
            raise DefinitionError(f"flow {self._flow.name!r} gives {link.target!r} several arguments. Give it one.")
        elif link.payload is not Task:
            step.arguments = _fields(args[0]) if args else kwargs
        else:
            request = args[0] if args else kwargs.get("request", kwargs or "")
            if (parts := as_parts(request)) is not None:
                step.content = parts
            step.arguments = {"request": text_of(to_content(request)[0])}
        step.arguments = plain(step.arguments, "an argument")
        if named:
            step.arguments |= named
        return step


def _fields(payload: Any) -> Any:
    """Text that is given where a type is wanted is read as JSON, as a root flow's message is."""
    try:
        return from_json(payload) if isinstance(payload, str) else payload
    except ValueError:
        return payload


def _anything(**arguments: Any) -> None:
    pass


def _effect(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: Data) -> StepWait:
    """A plain function is called with the very objects that the flow gave. The journal gets their JSON forms."""
    own = Tool(fn, name=_lambda_name(fn.__code__) if getattr(fn, "__name__", "") == "<lambda>" else "")
    signature: Signature = own._signature
    named = len(args) <= len(signature.parameters)
    values = signature.by_name(args, kwargs) if named else {"args": args, **kwargs}

    def bound(context: Context) -> Any:
        if not named or not signature.contexts:
            return fn(*args, **kwargs)
        positional, keywords = signature.bind(dict(values), context)
        return fn(*positional, **keywords)

    return StepWait(_as_tool(bound, own), {name: _recorded(value) for name, value in values.items()}, own._output)


@lru_cache(maxsize=1024)
def _lambda_name(code: CodeType) -> str:
    """A lambda is known by the names and constants in it, so that replay notices when two change places."""
    loaded = [op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_CONST", "LOAD_SMALL_INT")]
    words = [*code.co_names, *code.co_freevars, *(value for value in loaded if isinstance(value, (str, int, float)))]
    return f"lambda_{zlib.crc32(ascii(words).encode()):08x}"


def _recorded(value: Any) -> Any:
    try:
        return from_json(to_json(value))
    except (ValueError, TypeError):
        return f"<{type(value).__name__}>"  # a client or a connection, which is a new object on every replay


def _template(_context: Context, /, **arguments: Any) -> None:
    pass


_TEMPLATE = Tool(_template)


def _as_tool(bound: Callable[[Context], Any], own: Tool) -> Tool:
    tool = Tool(lambda context, /, **_: bound(context), name=own.name, description="")
    # Building a validator costs far more than a step does, and every effect can share this one.
    vars(tool).update(_signature=_TEMPLATE._signature, _arguments=_TEMPLATE._arguments, _is_async=own._is_async)
    return tool
