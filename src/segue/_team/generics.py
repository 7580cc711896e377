"""The type variables of the public classes. Each defaults to `Any`, so code that gives no parameter still checks."""

from typing import Any

from typing_extensions import ParamSpec, TypeVar

Deps = TypeVar("Deps", default=Any, covariant=True)
Out = TypeVar("Out", default=Any, covariant=True)
Params = ParamSpec("Params", default=...)
T = TypeVar("T", default=Any)
