"""From a function's annotations and docstring to a schema, and from JSON arguments to a call."""

import inspect
import sys
from collections.abc import Callable
from functools import cached_property, partial
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, with_config
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from .._kernel.codec import encode
from .._kernel.errors import DefinitionError
from .._kernel.writes import Data, copied
from .aliases import Aliases
from .context import Context
from .descriptions import annotated_text
from .values import plain, schema_of

Parameter = inspect.Parameter
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def innermost(fn: Any) -> Any:
    """The plain function behind partials, wrappers and callable objects."""
    while isinstance(fn := inspect.unwrap(fn), partial):
        fn = fn.func
    return fn if inspect.isroutine(fn) or inspect.isclass(fn) else type(fn).__call__


def local_names(fn: Any) -> dict[str, Any]:
    """The names around a nested function whose annotations are strings. They are gone by the time it is compiled."""
    fn = innermost(fn)
    annotations = " ".join(a for a in getattr(fn, "__annotations__", {}).values() if isinstance(a, str))
    names: dict[str, Any] = {}
    if annotations and "<locals>" in fn.__qualname__:
        frame = inspect.currentframe()
        while frame is not None:
            if frame.f_globals is fn.__globals__ and frame.f_code.co_name != "<module>":
                names = {**{k: v for k, v in frame.f_locals.items() if k in annotations}, **names}
            frame = frame.f_back
    return names


def is_context(hint: Any) -> bool:
    origin = get_origin(hint)
    if origin in (Union, UnionType, Annotated):
        return any(map(is_context, get_args(hint)))
    return hint is Context or origin is Context


def _as_called(fn: Callable[..., Any]) -> inspect.Signature:
    """A wrapper has the parameters of what it wraps, unless it names its own, as one that supplies an argument does."""
    signature = inspect.signature(fn)
    if hasattr(fn, "__wrapped__") and hasattr(wrapper := inspect.unwrap(fn, stop=_names_all), "__wrapped__"):
        own = inspect.signature(wrapper, follow_wrapped=False)
        if own.parameters.keys() != inspect.signature(wrapper).parameters.keys():
            return own.replace(parameters=list(own.parameters.values())[inspect.ismethod(fn) :])
    return signature


def _names_all(fn: Any) -> bool:
    return inspect.isfunction(fn) and not fn.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)


class Signature:
    """A function's parameters. `skip` leading ones are the runtime's to fill.

    `names` helps to resolve annotations. With None, only a `Context` matters, and the others may stay unresolved.
    """

    def __init__(self, fn: Callable[..., Any], owner: str, names: dict[str, Any] | None, skip: int = 0) -> None:
        self._owner = owner
        self._names = names
        self._module = getattr(innermost(fn), "__globals__", None) or vars(
            sys.modules.get(getattr(fn, "__module__", "")) or sys
        )
        try:
            signature = _as_called(fn)
        except ValueError:  # some built-ins do not say
            signature = inspect.Signature([Parameter("args", Parameter.VAR_POSITIONAL)])
        fixed = fn.keywords if isinstance(fn, partial) else {}
        self._all = [p for p in list(signature.parameters.values())[skip:] if p.name not in fixed]
        self._returns = signature.return_annotation
        self.hints = {p.name: self._hint(p.name, p.annotation) for p in self._all if p.kind not in _VARIADIC}
        self.contexts = [name for name, hint in self.hints.items() if is_context(hint)]
        self.parameters = {p.name: p for p in self._all if p.name in self.hints and p.name not in self.contexts}
        self.open = any(p.kind is Parameter.VAR_KEYWORD for p in self._all)
        self.variadic = any(p.kind is Parameter.VAR_POSITIONAL for p in self._all)
        self._positional = [p for p in self._all if p.kind is Parameter.POSITIONAL_ONLY]

    def _hint(self, name: str, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={name: annotation})
        try:
            return get_type_hints(holder, self._module, {"Context": Context, **(self._names or {})}, True)[name]
        except Exception as error:
            if self._names is None:
                return Any
            raise DefinitionError(
                f"{self._owner}: the annotation of {name!r} cannot be resolved ({error}). "
                "Import the type at run time, and not only under TYPE_CHECKING."
            ) from None

    def returns(self) -> Any:
        try:
            return self._hint("return", self._returns)
        except DefinitionError:
            return Any

    def arguments(self, descriptions: dict[str, str]) -> "Arguments":
        fields: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            hint, default = self.hints[name], parameter.default
            if isinstance(default, FieldInfo):
                fields[name] = Annotated[hint, default]
            else:
                fields[name] = hint if default is Parameter.empty else NotRequired[hint]
        shape = TypedDict("arguments", fields)  # type: ignore[misc]
        arguments = Arguments(with_config(ConfigDict(extra="allow" if self.open else "forbid"))(shape), self._owner)
        for name, schema in arguments.schema["properties"].items():
            schema.pop("title", None)
            if description := annotated_text(self.hints.get(name)) or descriptions.get(name):
                schema.setdefault("description", description)
            default = self.parameters[name].default if name in self.parameters else Parameter.empty
            if isinstance(default, (str, int, float)):
                schema["default"] = plain(default, "a default")
        return arguments

    def by_name(self, args: tuple[Any, ...], kwargs: Data) -> Data:
        if len(args) > len(self.parameters):
            raise DefinitionError(f"{self._owner} takes {len(self.parameters)} arguments, and was given {len(args)}.")
        return {**dict(zip(self.parameters, args, strict=False)), **kwargs}

    def fit(self, arguments: Data) -> Data:
        """An edge's arguments as this function takes them: by name, or all in its one parameter."""
        names = list(self.parameters)
        if len(names) == 1 and names[0] not in arguments and not self.open:
            if len(arguments) == 1 and next(iter(arguments)) in ("request", "reason"):
                return {names[0]: next(iter(arguments.values()))}
            return {names[0]: encode(arguments).decode() if self.hints[names[0]] is str else arguments}
        return arguments if self.open else {name: value for name, value in arguments.items() if name in names}

    def bind(self, values: Data, context: Context | None) -> tuple[list[Any], Data]:
        for name in self.contexts:
            values[name] = context
        return [values.pop(p.name, p.default) for p in self._positional], values


class Arguments:
    """Arguments of a pydantic type. `parse` raises `ValueError`, and shares nothing with what it was given."""

    def __init__(self, shape: Any, owner: str) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(shape)
            self.schema = schema_of(self._adapter)
        except (PydanticUserError, TypeError) as error:
            if getattr(error, "code", "") == "typed-dict-version":
                raise DefinitionError(
                    f"{owner}: before Python 3.12, pydantic cannot read a typing.TypedDict. "
                    "Use typing_extensions.TypedDict."
                ) from None
            raise DefinitionError(
                f"{owner}: an argument's type has no JSON form, so a model cannot give it. Use JSON or pydantic types, "
                f"and reach other objects through a `Context` parameter. ({str(error).split('.')[0]})"
            ) from None
        if self.schema.get("type") != "object":
            raise DefinitionError(f"{owner}: payload={shape!r} must be a type with fields, such as a pydantic model.")
        self.schema.pop("title", None)
        self.schema.setdefault("properties", {})
        self._validate = self._adapter.validator.validate_json

    def parse(self, arguments: Data) -> Any:
        return self._validate(encode(arguments))

    @cached_property
    def _aliases(self) -> Aliases:
        return Aliases(self._adapter.core_schema)

    def readable(self, arguments: Data) -> Data:
        """Arguments that were made from objects, spelt as a model would give them."""
        data: Data = self._aliases.readable(arguments)
        return data

    def dump(self, value: Any) -> Data:
        data: Data = self._adapter.dump_python(value, mode="json", by_alias=True)
        return data


class SchemaArguments:
    """Arguments that a JSON Schema describes."""

    def __init__(self, schema: Data, owner: str) -> None:
        from .schemas import validator_of  # jsonschema is slow to import

        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            raise DefinitionError(f"{owner}: schema= must be a JSON Schema of type 'object'.")
        self.schema: Data = plain({"type": "object", "properties": {}, **schema}, f"the schema of {owner}")
        try:
            self._validator = validator_of(self.schema)
        except ValueError as error:
            raise DefinitionError(f"{owner}: schema= is not a valid JSON Schema: {error}") from None

    def readable(self, arguments: Data) -> Data:
        return arguments

    def parse(self, arguments: Data) -> Any:
        problems = [
            f"{'.'.join(map(str, error.path))}: {error.message}" if error.path else error.message
            for error in self._validator.iter_errors(arguments)
        ]
        if problems:
            raise ValueError("; ".join(problems[:8]))
        return copied(arguments)


async def awaited(value: Any) -> Any:
    """What a callback answered, whether it is a plain function or an async one."""
    return await value if inspect.isawaitable(value) else value


def check_callback(fn: Any, option: str, given: str) -> None:
    """Refuse a function that cannot be called with one object."""
    try:
        if callable(fn):
            inspect.signature(fn).bind(None)
    except ValueError:  # some built-ins do not say
        pass
    except TypeError:
        raise DefinitionError(f"{option} is called with one argument, {given}. Give it that one parameter.") from None


def takes_one(fn: Callable[..., Any]) -> bool:
    """Whether a callback that may take two values was written to take one object in their place."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:
        return False
    needed = [p for p in parameters if p.default is p.empty or p.name == "metadata"]
    return [p.kind <= Parameter.POSITIONAL_OR_KEYWORD for p in needed] == [True]
