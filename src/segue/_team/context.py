"""What tools and callbacks are given."""

import asyncio
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from typing import Any, Generic, Protocol

from .._kernel.budget import Usage, usage_of
from .._kernel.errors import InvalidInput
from .._kernel.events import AnyEvent, Posted
from .._kernel.frames import Node, State
from .._kernel.rules import MAX_NOTICES
from .._kernel.writes import Data, Draft, Write, changes
from .generics import Deps
from .inputs import checked_notice
from .values import plain

HELD_EMITS: ContextVar[list[Callable[[], None]] | None] = ContextVar("held_emits", default=None)
"""In a callback's thread, what it has given to `ctx.emit`. Only the event loop may write to a journal."""


class Surroundings(Protocol):
    id: str
    state: State

    @property
    def announce(self) -> Callable[[Node, str, Any], None]: ...

    def deps_of(self, node: Node) -> Any: ...

    def model_of(self, agent: str) -> str: ...

    def payload_of(self, node: Node) -> Data | None: ...

    async def events(self) -> list[AnyEvent]: ...


class Context(Generic[Deps]):
    """Annotate a tool's parameter with this type to be given it. The model never sees that parameter.

    `Context[MyDeps]` also tells a type checker what `deps` is.
    """

    agent: str
    path: tuple[str, ...]
    """Agent names, from the root to `agent`."""
    tool = ""
    """The tool or edge that is being called, if any."""
    key = ""
    """An idempotency key: the same on every attempt at this call, and different for every other call."""

    _cancelled: Callable[[], bool] | None = None
    _draft: Draft | None = None
    _posts: list[Posted] | None = None
    _arguments: Data | None = None
    _emit: Callable[[str, Any], None] | None = None

    def __init__(self, around: Surroundings, path: tuple[str, ...], base: Data, node: Node) -> None:
        self._around = around
        self._node = node
        self._base = base
        self.path = path
        self.agent = path[-1]

    @property
    def cancelled(self) -> bool:
        """Becomes true when the call is cancelled or times out. A tool in a thread should look at it now and then."""
        return self._cancelled is not None and self._cancelled()

    @property
    def conversation(self) -> str:
        """The conversation's id."""
        return self._around.id

    @property
    def deps(self) -> Deps:
        """Your own objects for this conversation. They are never stored."""
        deps: Deps = self._around.deps_of(self._node)
        return deps

    @property
    def model(self) -> str:
        """The name of this agent's model. In a flow's step, the runtime's default, if it has one."""
        return self._around.model_of(self.agent)

    @property
    def owner(self) -> str:
        """Whose conversation this is, or empty."""
        return self._around.state.owner

    @property
    def usage(self) -> Usage:
        """What this turn has used so far."""
        turn = self._around.state.turn
        return usage_of(turn.usage if turn else {})

    @property
    def payload(self) -> Data | None:
        """In a worker, the arguments that it was called with, as JSON and with their defaults."""
        return self._around.payload_of(self._node)

    @property
    def metadata(self) -> Data:
        """The JSON data that the conversation was opened with."""
        return Draft(self._around.state.metadata)

    @property
    def arguments(self) -> Data:
        """The call's arguments, as JSON."""
        return Draft(self._arguments or {})

    @property
    def state(self) -> Data:
        """The conversation's state. Changes are kept when made by a tool that returns, or by `on_transfer`."""
        if self._draft is None:
            self._draft = Draft(self._base)
        return self._draft

    @state.setter
    def state(self, value: Data) -> None:
        draft, new = self.state, dict(value)
        draft.clear()
        dict.update(draft, new)  # Only what differs counts as written.

    def emit(self, name: Any, data: Any = None) -> None:
        """Add an `Emitted` event to the journal and the stream: `emit("progress", {"done": 3})`, or data alone."""
        if not isinstance(name, str):
            name, data = "", name
        emit = partial(self._emit or partial(self._around.announce, self._node), name, plain(data, "the event's data"))
        if self._emit is None and (held := HELD_EMITS.get()) is not None and asyncio._get_running_loop() is None:
            held.append(emit)
        else:
            emit()

    async def events(self) -> list[AnyEvent]:
        """This conversation's journal so far, with the events of every agent, as `Conversation.events` gives it."""
        return await self._around.events()

    def post(
        self,
        content: Any,
        *,
        by: str | None = None,
        key: str | None = None,
        state: Mapping[str, Any] | None = None,
        wake: bool = True,
        after: float | timedelta | None = None,
        if_silent: bool = False,
    ) -> None:
        """Leave a notice or a timer, as `Conversation.post` does.

        It is stored with the tool's result, and not at all if the tool raises. A turn that it wakes is charged to
        this turn's budget.

        Args:
            content: What the agent is told.
            by: Who it is from. The default is the tool's name.
            key: Names it. A repeat adds nothing, and `cancel(timer=key)` drops a timer.
            state: Keys to set in the state when it arrives.
            wake: If false, it starts no turn, and waits for the next.
            after: A delay in seconds, which makes it a timer.
            if_silent: Drop the timer if the user writes first.
        """
        if self._posts is None:
            raise InvalidInput("ctx.post is for tools. Elsewhere, use the conversation's post(..., wait=False).")
        if len(self._posts) >= MAX_NOTICES:
            raise InvalidInput(f"one call may post {MAX_NOTICES:,} notices. Put more in each.")
        self._posts.append(checked_notice(content, self.tool if by is None else by, key, state, wake, after, if_silent))

    def _writes(self) -> tuple[Write, ...]:
        return () if self._draft is None else tuple(changes(self._draft, partial(plain, what="ctx.state")))
