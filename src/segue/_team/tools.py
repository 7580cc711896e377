"""Tools, and what they can return to move control."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property, partial
from types import MethodType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypedDict, Unpack, overload

from .._kernel.errors import DefinitionError
from .._kernel.messages import CallKind
from ..models._protocol import ToolSpec
from .context import Context
from .descriptions import read_docstring
from .generics import Out, Params, T
from .guards import Guard
from .names import legal
from .signatures import Arguments, SchemaArguments, Signature, innermost, local_names
from .values import OutputType, output_type

if TYPE_CHECKING:
    from .agents import Agent

Condition = Callable[[Context], bool | Awaitable[bool]]
OnMessage = Literal["withdraw", "hold"]


@dataclass(frozen=True, slots=True)
class Exit:
    """Returned by a tool to end the turn with `output` and no further model call. In a delegate it ends that call."""

    output: Any = None


@dataclass(frozen=True, slots=True)
class BreakLoop:
    """Returned by a tool or a flow to end the innermost loop. It does not cross a delegate's boundary."""

    output: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class Tool(Generic[Params, Out]):
    """A function that a model may call. Make one with `@tool`; calling it calls the function."""

    fn: Callable[Params, Out]
    _: KW_ONLY
    name: str = ""
    description: str | None = None
    schema: dict[str, Any] | None = None
    approval: bool | Condition = False
    on_message: OnMessage = "withdraw"
    deadline: float | None = None
    idempotent: bool = False
    timeout: float | None = None
    transfers: Sequence["Agent | str"] = ()
    examples: Sequence[str] = ()
    guards: Sequence[Guard] = ()
    queue: str | None = None
    when: Condition | None = None
    external: bool = False
    approvers: int = 1
    _names: dict[str, Any] = field(default_factory=dict)

    kind: ClassVar[CallKind] = "tool"
    target: ClassVar[str] = ""
    special: ClassVar[bool] = False
    """Its function is not what runs."""

    def __post_init__(self) -> None:
        set_ = object.__setattr__
        if not (callable(self.fn) or isinstance(self.fn, classmethod)):
            raise DefinitionError(f"a tool is made from a function, not from {self.fn!r}.")
        if (inner := _tool_within(self.fn)) is not None:
            # A decorator above `@tool` must not cost the tool its approval or its guards.
            for option in fields(Tool)[1:]:
                if getattr(self, option.name) in (option.default, {}):
                    set_(self, option.name, getattr(inner, option.name))
        own_name = getattr(self.fn, "__name__", None) or getattr(getattr(self.fn, "func", None), "__name__", None)
        set_(self, "name", legal(self.name or own_name or type(self.fn).__name__))
        set_(self, "_names", self._names or local_names(self.fn))
        set_(self, "special", self.special or self.external)
        if self.approval is False and self.approvers != 1:
            set_(self, "approval", True)
        for name in ("transfers", "examples", "guards"):
            set_(self, name, frozen(getattr(self, name)))

    def __call__(self, *args: Params.args, **kwargs: Params.kwargs) -> Out:
        return self.fn(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> "Tool[..., Out]":
        """On a method, the tool of one instance."""
        if isinstance(self.fn, classmethod):
            return replace(self, fn=self.fn.__get__(instance, owner))
        if instance is None or not self._is_unbound:
            return self
        return replace(self, fn=MethodType(self.fn, instance))

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        return self.fn

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    @cached_property
    def _is_unbound(self) -> bool:
        """Whether it is a method that has no instance yet."""
        fn = innermost(self.fn)
        if not inspect.isfunction(fn) or fn.__qualname__.rpartition(".")[0].endswith("<locals>"):
            return False
        return "." in fn.__qualname__ and next(iter(inspect.signature(self.fn).parameters), "") in ("self", "cls")

    @cached_property
    def _docstring(self) -> tuple[str, dict[str, str]]:
        if (inner := _tool_within(self.fn)) is not None:
            return inner._docstring
        fixed = self.fn.keywords if isinstance(self.fn, partial) else {}
        return read_docstring(self.fn, () if self.schema is not None else [*self._signature.hints, *fixed])

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.fn, f"tool {self.name!r}", self._names)

    @cached_property
    def _arguments(self) -> Arguments | SchemaArguments:
        source = f"tool {self.name!r}"
        if isinstance(self.fn, classmethod) or self._is_unbound:
            raise DefinitionError(f"{source} is a method with no instance. Give it from one: tools=[shop.{self.name}].")
        if self.schema is None:
            self._check_nameable(source)
            return self._signature.arguments(self._docstring[1])
        arguments = SchemaArguments(self.schema, source)
        self._check_schema_fits(arguments.schema, source)
        return arguments

    def _check_nameable(self, source: str) -> None:
        """A model gives arguments by name, so it cannot use a function that shows no names for those that it needs."""
        signature, fn = self._signature, innermost(self.fn)
        if signature.parameters or not signature.variadic or not inspect.isfunction(fn):
            return
        if not signature.open and fn.__annotations__.keys() - {"return", *signature.contexts}:
            raise DefinitionError(f"{source} takes only *args, which a model cannot give. Take a list in their place.")
        for hidden in inspect.getclosurevars(fn).nonlocals.values() if self.description is None else ():
            if isinstance(hidden, Tool) or (inspect.isfunction(hidden) and hidden.__code__.co_argcount):
                raise DefinitionError(
                    f"{source} is a wrapper that hides its function's parameters. "
                    "Put @functools.wraps(fn) on it, or give schema=."
                )

    def _check_schema_fits(self, schema: dict[str, Any], source: str) -> None:
        taken, required = self._signature.parameters, schema.get("required", ())
        for name in () if self._signature.open else required:
            if name not in taken:
                raise DefinitionError(f"{source}: schema= requires {name!r}. Give the function that parameter.")
        for name, parameter in taken.items() if schema["properties"] else ():
            if parameter.default is parameter.empty and repr(name) not in repr(schema):
                raise DefinitionError(f"{source} needs {name!r}, which is not in its schema=. Add it there.")

    @cached_property
    def _spec(self) -> ToolSpec:
        description = self._docstring[0] if self.description is None else self.description
        return ToolSpec(
            self.name, description, self._arguments.schema, self.kind, tuple(self.examples), self.idempotent
        )

    @cached_property
    def _output(self) -> OutputType | None:
        try:
            return output_type(self._signature.returns(), self.name)
        except DefinitionError:
            return None

    @property
    def _returns_text(self) -> bool:
        return self._signature.returns() is str

    @cached_property
    def _is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.fn) or inspect.iscoroutinefunction(innermost(self.fn))


def _tool_within(fn: Any) -> Tool | None:
    """The tool behind partials, bindings and decorators, if there is one."""
    while isinstance(fn, (partial, MethodType)):
        fn = fn.func if isinstance(fn, partial) else fn.__func__
    fn = inspect.unwrap(fn, stop=lambda each: isinstance(each, Tool))
    return fn if isinstance(fn, Tool) else None


def frozen(items: Any) -> Any:
    """A list as a tuple, and one item where a list was meant as a tuple of it."""
    if items is None:
        return ()
    return tuple(items) if isinstance(items, (list, tuple, set)) or inspect.isgenerator(items) else (items,)


class ToolOptions(TypedDict, total=False):
    name: str
    """The name that the model is shown. The default is the function's."""
    description: str
    """What the model is told that it does. The default is the function's docstring."""
    schema: dict[str, Any]
    """A JSON Schema in place of the annotations. The function then takes `**arguments`."""
    approval: bool | Condition
    """Wait for a person before it starts: always, or when this function of the `Context` is true."""
    on_message: OnMessage
    """With `hold`, the approval is a reviewer's: a user's message does not withdraw it."""
    deadline: float
    """Seconds after which an open approval counts as rejected."""
    idempotent: bool
    """Running it twice with one `ctx.key` is safe, so it runs again after a crash or a timeout."""
    timeout: float
    """Seconds that one attempt may take."""
    transfers: Sequence["Agent | str"]
    """The agents that it may return, to hand off to them."""
    examples: Sequence[str]
    """Messages that call for it, by which the `offline` model chooses."""
    guards: Sequence[Guard]
    """Checks on its arguments and its result, from `segue.guards`."""
    queue: str
    """The Temporal task queue whose workers run it."""
    when: Condition
    """The tool is hidden from its agent's model while this is false."""
    external: bool
    """Its body is never run. A call is a pause, which `answer` settles with a value that fits its return annotation."""
    approvers: int
    """How many different people must approve a call. Above 1, it implies `approval=True`."""


@overload
def tool(fn: Callable[Params, T], /, **options: Unpack[ToolOptions]) -> Tool[Params, T]: ...
@overload
def tool(
    fn: str | None = None, /, **options: Unpack[ToolOptions]
) -> Callable[[Callable[Params, T]], Tool[Params, T]]: ...
def tool(fn: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Declare a tool: `@tool`, or `@tool(approval=True)`. A sync function runs in a thread.

    Args:
        fn: The function. Leave it out, or give the tool's name, to get a decorator.
        options: Those that `ToolOptions` describes.
    """
    if isinstance(fn, str):
        options["name"], fn = fn, None
    return (lambda fn: Tool(fn, **options)) if fn is None else Tool(fn, **options)


@dataclass(frozen=True, eq=False, repr=False)
class Question(Tool):
    """A call that a person answers. The answer must be of the type `answer`, if one is given."""

    answer: OutputType | None = None
    takes_message: bool = False
    kind: ClassVar[CallKind] = "question"


def _ask_user(question: str) -> None:
    """Ask the user a question, and wait for the answer."""


ask_user: Tool = Question(_ask_user, name="ask_user", idempotent=True)
"""A tool that pauses with a question. The user's next message, or `answer`, settles it."""


def _manage_task(task: str, action: Literal["check", "wait", "cancel"]) -> None:
    """Check how one of your background tasks stands, wait for its output, or cancel it.

    Args:
        task: The task's name.
    """


MANAGE_TASK = Tool(_manage_task, name="manage_task", idempotent=True)
object.__setattr__(MANAGE_TASK, "special", True)


class Toolset(ABC):
    """Tools that are known only at run time, such as an MCP server's. It goes into `tools=`."""

    @abstractmethod
    async def tools(self) -> Sequence[Tool]:
        """Called before each step that needs them. Return the same object for as long as they stay the same."""

    async def _tools_for(self, context: Context, hidden_too: bool) -> Sequence[Tool]:
        """The tools of one conversation. `hidden_too` is for a call that was made before its tool was hidden."""
        return await self.tools()

    @abstractmethod
    async def close(self) -> None:
        """Called when a runtime that used it closes. It may be used again afterwards."""
