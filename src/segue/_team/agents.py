"""Agents and flows: the members of a team."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel

from .._kernel.content import Content
from .._kernel.errors import DefinitionError
from .._kernel.events import Settled
from .choosing import ModelChoice, Tune
from .context import Context
from .descriptions import read_docstring
from .generics import Out
from .guards import Guard
from .middleware import Middleware
from .routing import Routing
from .signatures import Arguments, Signature, local_names
from .tools import Tool, Toolset, frozen

if TYPE_CHECKING:
    from types import GenericAlias, UnionType
    from typing import _SpecialForm

    from typing_extensions import TypeAliasType

    from .edges import Edge
    from .values import OutputType

    # A union, a `Literal` and their like, from which a type checker takes no type. The output is then `Any`.
    OtherType = UnionType | GenericAlias | _SpecialForm | TypeAliasType | OutputType


Model = TypeVar("Model", bound=BaseModel)


def as_tool(item: Any) -> Any:
    """A plain function as a tool. Anything else is left for compilation to accept or refuse."""
    return Tool(item) if callable(item) and not isinstance(item, (Tool, type)) else item


@dataclass(frozen=True, eq=False, repr=False)
class Agent(Generic[Out]):
    """A model with instructions, tools and edges. It is checked when a `Runtime` is built."""

    name: str
    """Unique on the team. Edges and stored conversations know the agent by it."""
    _: KW_ONLY
    description: str = ""
    """What it is for. Other agents and routers choose it by this."""
    instructions: str | Callable[[Context], str | Awaitable[str]] = ""
    """Its system prompt, or a function of the `Context` that gives one."""
    tools: Sequence["Callable[..., Any] | Edge | Flow | Toolset"] = ()
    """The functions, edges, flows and MCP servers that its model may call."""
    model: ModelChoice | None = None
    """A model's name, a `Model`, or a list of them to try in order. The default is the runtime's."""
    output: "type[Out] | OtherType | None" = None
    """A pydantic type for its answers. `T | str` lets it also talk."""
    examples: Sequence[str] = ()
    """Messages that it should get. Routers compare new messages with these."""
    router: Callable[[Routing], Any] | None = None
    """`Router()`, or a function, that can pick a handoff or a detour for a message before the model is called."""
    guards: Sequence[Guard] = ()
    """Checks on what goes into and comes out of it, from `segue.guards`."""
    skills: Sequence[str | PathLike[str]] = ()
    """Folders of instructions that its model can load when it needs them."""
    middleware: Sequence[Middleware] = ()
    """Round this agent's model calls and tool calls, inside the runtime's."""
    tune: Tune | None = None
    """Takes whichever `Model` the agent gets, and returns it with the agent's own settings."""
    conclude: Callable[[Sequence[Settled], Context], Content | Awaitable[Content | None] | None] | None = None
    """Gets the results of a reply's calls, if none moved the floor. Text that it returns is the agent's answer."""
    _abandon: Callable[[Context], Awaitable[None]] | None = None
    """For an agent that runs elsewhere, and keeps its own history: tells it that its work is no longer wanted."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "tools", tuple(map(as_tool, frozen(self.tools))))
        for name in ("examples", "guards", "skills", "middleware"):
            object.__setattr__(self, name, frozen(getattr(self, name)))

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


class Person(Agent[Any]):
    """A seat on the team for a human. It is the target of a handoff or a detour, or a rung of a ladder.

    While the seat has the floor no agent speaks, and an operator uses `take`, `say` and `release`. As the target of a
    delegate, it is a question that waits for a reviewer.

    Args:
        name: The seat's name, which is `turn.agent` while it has the floor.
        description: What it is for. Agents and routers choose it by this.
        deadline: Seconds after which a seat that nobody has claimed has failed.
        examples: Messages that belong with it.
    """

    deadline: float | None

    def __init__(
        self, name: str, *, description: str = "", deadline: float | None = None, examples: Sequence[str] = ()
    ) -> None:
        if deadline is not None and not (type(deadline) in (int, float) and 0 < deadline < 1e10):
            raise DefinitionError(f"person {name!r}: deadline={deadline!r} must be a number of seconds above 0.")
        super().__init__(name, description=description, examples=examples)
        object.__setattr__(self, "deadline", deadline)

    def __repr__(self) -> str:
        return f"Person({self.name!r})"


FlowFunction = Callable[..., Coroutine[Any, Any, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Flow(Generic[Out]):
    """An async function that calls agents in an order of your choice. Make one with `@flow`."""

    fn: FlowFunction
    _: KW_ONLY
    name: str = ""
    description: str = ""
    uses: Sequence[Any] = ()
    version: str | int = ""
    output: Any = None
    examples: Sequence[str] = ()
    _names: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        set_ = object.__setattr__
        set_(self, "name", self.name or getattr(self.fn, "__name__", "flow"))
        set_(self, "description", self.description or read_docstring(self.fn)[0])
        set_(self, "uses", tuple(map(as_tool, frozen(self.uses))))
        set_(self, "examples", frozen(self.examples))
        set_(self, "_names", self._names or local_names(self.fn))
        if self.output is None and inspect.iscoroutinefunction(self.fn) and is_model(self._signature.returns()):
            set_(self, "output", self._signature.returns())

    def __repr__(self) -> str:
        return f"<flow {self.name}>"

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.fn, f"flow {self.name!r}", self._names, skip=1)

    @cached_property
    def _arguments(self) -> Arguments:
        return self._signature.arguments(read_docstring(self.fn)[1])


def is_model(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, BaseModel)


class FlowOptions(TypedDict, total=False):
    name: str
    """The default is the function's name."""
    description: str
    """What a model that may call it is told. The default is the function's docstring."""
    uses: Sequence[Any]
    """The agents, flows, delegates and tools that it calls."""
    version: str | int
    """A run keeps the version that it began with. Keep old versions in `Runtime(agents=)` until their runs end."""
    output: Any
    """The type of what it returns. The default is its return annotation, if that is a pydantic model."""
    examples: Sequence[str]
    """Messages that call for it, for routers."""


class _Declare(Protocol):
    @overload
    def __call__(self, fn: Callable[..., Coroutine[Any, Any, Model]], /) -> Flow[Model]: ...
    @overload
    def __call__(self, fn: FlowFunction, /) -> Flow: ...


@overload
def flow(fn: Callable[..., Coroutine[Any, Any, Model]], /, **options: Unpack[FlowOptions]) -> Flow[Model]: ...
@overload
def flow(fn: FlowFunction, /, **options: Unpack[FlowOptions]) -> Flow: ...
@overload
def flow(fn: None = None, /, **options: Unpack[FlowOptions]) -> _Declare: ...
def flow(fn: Any = None, /, **options: Unpack[FlowOptions]) -> Any:
    """Declare a flow: `async def name(ctx, request)`, which awaits only what `ctx` gives it.

    Args:
        fn: The function. Leave it out to get a decorator.
        options: Those that `FlowOptions` describes.
    """
    return (lambda fn: Flow(fn, **options)) if fn is None else Flow(fn, **options)
