"""A `Context` for calling a tool directly, with no runtime."""

from collections.abc import Mapping
from typing import Any

from .._kernel import events as ev
from .._kernel.frames import Node, State
from .._team.context import Context
from .._team.generics import T
from .._team.inputs import checked_data


class _Bench:
    id = "test"

    def __init__(self, deps: Any, metadata: Mapping[str, Any]) -> None:
        self.deps, self.state = deps, State()
        self.state.metadata = checked_data(metadata, "metadata")
        self.posts: list[ev.Posted] = []
        self.emitted: list[ev.Emitted] = []

    def announce(self, node: Node, name: str, data: Any, /) -> None:
        self.emitted.append(ev.Emitted("", name, data))

    def payload_of(self, node: object) -> None:
        return None

    def deps_of(self, node: Node) -> Any:
        return self.deps

    def model_of(self, agent: str) -> str:
        return "scripted"

    async def events(self) -> list[ev.AnyEvent]:
        return [*self.emitted, *self.posts]


def context(
    *,
    deps: T | None = None,
    state: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    agent: str = "agent",
    key: str = "test-key",
) -> Context[T]:
    """A `Context` for a tool's unit test. Afterwards `ctx.state` has the tool's changes, and `await ctx.events()` has
    what it emitted and posted.

    Args:
        deps: What the tool reads as `ctx.deps`.
        state: The state that it starts from. It gets a copy.
        metadata: The conversation's metadata.
        agent: The name of the agent that calls it.
        key: The call's idempotency key.
    """
    bench = _Bench(deps, metadata or {})
    made: Context[T] = Context(bench, (agent,), checked_data(state or {}, "state"), bench.state.root)
    made.tool, made.key, made._posts = "tool", key, bench.posts
    return made
