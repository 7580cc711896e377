"""What a step is given: the loop and its budgets, the configuration, and today's declarations."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any, Protocol

from msgspec.structs import replace

from ..._journal.writer import Writer, stored_form
from ..._kernel import events as ev
from ..._kernel.content import Content, Media
from ..._kernel.errors import StoreError
from ..._kernel.frames import Call, Frame
from ..._team.tools import Tool
from ...models._protocol import Provider, Reply, Request
from ..core import Core
from .budgets import Budgets
from .lookup import Lookup
from .loop import Halt, Loop, Steps
from .threads import may_block, off_loop


class Leaves(Protocol):
    """The only two ways out of a run. The cluster takes them to other machines."""

    async def tool(self, run: "Run", call: Call, tool: Tool) -> ev.Settled:
        """Stands in for `effects.tool.invoke`."""

    async def model(self, run: "Run", frame: Frame, provider: Provider, request: Request) -> Reply:
        """Stands in for `provider.reply`. It may raise `Unanswered`."""


class Run(Budgets):
    leaves: Leaves | None
    on_delta: Callable[[ev.Delta], None] | None = None

    def __init__(self, core: Core, writer: Writer, steps: Steps) -> None:
        Loop.__init__(self, writer, steps)
        self._running, self._waiting = [], []
        self.setup, self.team, self.leaves = core.setup, core.team, core.setup.leaves
        self.id, self.emit = writer.session.id, writer.emit
        self.lookup = Lookup(core, self.id, self.state, writer.announce)
        self.timeouts: dict[Call, asyncio.Timeout] = {}
        self._causes: dict[str, tuple[str, BaseException | None]] = {}

    async def callback(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        await self.commit()
        value = await off_loop(partial(fn, *args, **kwargs)) if may_block(fn) else fn(*args, **kwargs)
        return await value if inspect.isawaitable(value) else value

    async def abandon(self, frame: Frame) -> bool:
        """Stop the work of the agent on the floor, if that runs elsewhere. True if anything was waited for."""
        if not frame.stack:
            return False
        name, members = frame.stack[-1].agent, self.team.members
        if (member := members.get(name)) is None:  # A cancel records no rename, nor that one was rolled back.
            former = (old for old, new in self.state.renamed.items() if new == name and old in members)
            member = members.get(self.setup.renamed.get(name) or next(former, ""))
        if member is None or member.agent._abandon is None:
            return False
        await self.callback(member.agent._abandon, self.lookup.context(frame))
        return True

    def cuts_off(self, call: Call) -> bool:
        """Whether this running call has been told to stop."""
        stopped = self.stopping or call.frame.closing == "cancel"
        return stopped or ((timeout := self.timeouts.get(call)) is not None and timeout.expired())

    def emitted(self, call: Call, name: str, data: Any) -> None:
        """Store a running tool's `ctx.emit` at once, since its reader is waiting for word of progress."""
        if not self.writer.closed and self.fault is None:
            self.writer.announce(call, name, data)
            self.writer.flush()

    def fail_frame(self, frame: Frame, event: ev.Failed, cause: BaseException | None) -> None:
        self._causes[frame.frame_id] = (event.error, cause)
        self.emit(frame, event)

    def cause_of(self, frame_id: str, told: str) -> BaseException | None:
        """The exception behind the failure of that frame which the text `told` reports."""
        error, cause = self._causes.get(frame_id, ("", None))
        return cause if error in told else None

    def settle(self, call: Call, content: Content, error: bool = True, **more: Any) -> None:
        self.emit(call, ev.Settled(call.id, call.name, content, error, **more))

    def stash(self, content: Content) -> Content:
        return content if type(content) is str else stored_form(content, self.writer.blobs)

    async def loaded(self, content: Content) -> Content:
        """`content` with its attachments' bytes."""
        if isinstance(content, str):
            return content
        if not (digests := [p.digest for p in content if isinstance(p, Media) and not p.data]):
            return content
        await self.commit()
        try:
            blobs = await self.lookup.core.store.blobs(self.id, digests)
            if any(sha256(data).hexdigest() != digest for digest, data in blobs.items()):
                raise self.writer.session.broken(self.state.seq, "an attachment before it does not match its digest")
        except StoreError as error:
            self.fail(error)
            raise Halt from None
        self.writer.session.weight += sum(map(len, blobs.values()))
        return tuple(replace(p, data=blobs.get(p.digest, p.data)) if isinstance(p, Media) else p for p in content)
