"""Middleware: the user's code round every model call and tool call."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from .._kernel.errors import DefinitionError
from ..models._protocol import Reply, Request
from .context import Context


class Middleware:
    """Subclass it and override either method, or both. One instance serves all conversations at once."""

    async def model(self, request: Request, ctx: Context, proceed: Callable[[Request], Awaitable[Reply]]) -> Reply:
        """Give the reply to one model call.

        Args:
            request: What the model would be sent. It is a copy, which may be changed.
            ctx: The context of the agent that asks.
            proceed: Sends a request onward. Each use is a model call in the budget, and with none the reply is free.
        """
        return await proceed(request)

    async def tool(self, ctx: Context, proceed: Callable[[], Awaitable[Any]]) -> Any:
        """Give the result of one tool call, after any approval.

        Args:
            ctx: The call's context, with `ctx.tool` and `ctx.arguments`.
            proceed: Runs the tool, and gives its result as text, parts or JSON data, or raises `ToolError`. For a tool
                that is not idempotent, a second use repeats the first outcome and runs nothing.
        """
        return await proceed()


def layers(given: Any, method: str, source: str) -> tuple[Middleware, ...]:
    """Those of a `middleware=` list that override `method`."""
    if not (isinstance(given, tuple) and all(isinstance(each, Middleware) for each in given)):
        raise DefinitionError(f"{source} takes a list of instances of Middleware's subclasses, as in [Cache()].")
    found = tuple(each for each in given if getattr(type(each), method) is not getattr(Middleware, method))
    for each in found:
        if not inspect.iscoroutinefunction(inspect.unwrap(getattr(each, method))):
            raise DefinitionError(f"{source}: {type(each).__name__}.{method} must be written with `async def`.")
    return found
