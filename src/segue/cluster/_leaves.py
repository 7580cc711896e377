"""A worker's side of a leaf: one model call or one tool call, for a writer that is elsewhere."""

import asyncio
import copy
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from .._journal.session import Session, Sessions, caught_up
from .._kernel import events as ev
from .._kernel.errors import Incompatible, OutcomeUnknown
from .._kernel.frames import Call, Node
from .._runtime.core import Core
from .._runtime.effects.tool import invoke
from .._runtime.run.lookup import Lookup
from .._runtime.setup import Address
from .._stores.common import Outage
from .._stores.postgres.mail import Mail, mail_for
from .._team.choosing import Choice
from .._team.tools import Tool
from ..models._protocol import Request
from ._engine import Temporal, heartbeat, shared
from ._wire import Answer, Emission, Fault, Leaf, Said, pack, tell, unpack


class Leaves:
    def __init__(self, core: Core, engine: Temporal) -> None:
        self._core, self._engine = core, engine
        self._sessions = Sessions(core.journals.trust)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, ticket: str) -> None:
        task = asyncio.current_task()
        assert task is not None
        async with mail_for(shared(self._core.store), ticket, lambda _: task.cancel()) as mail:
            if (request := await mail.request()) is not None:
                await _Job(self, mail, unpack(request, Leaf)).run()

    def core_for(self, leaf: Leaf) -> Core:
        """A late result goes to the queue of the conversation's turns, which need not be this worker's."""
        if leaf.home == self._engine._queue:
            return self._core
        core = copy.copy(self._core)
        core.engine = self._engine._but(None, None, leaf.home)
        return core

    async def fold(self, id: str) -> Session:
        """A fan-out's leaves share one fold. It only moves forward, and what a running call reads of it is fixed."""
        async with self._locks.setdefault(id, asyncio.Lock()):
            session = await caught_up(self._core.store, self._sessions.take(id))
            self._sessions.put(session)
            return session


class _Job:
    """The site of one call. All that a leaf can write is `ctx.emit`, which goes to the conversation's writer."""

    lookup: Lookup

    def __init__(self, leaves: Leaves, mail: Mail, leaf: Leaf) -> None:
        self._leaves, self._core, self._mail, self._leaf = leaves, leaves.core_for(leaf), mail, leaf
        self._answer = Answer()
        self._sender = ""
        self._late: Callable[[ev.Settled], None] | None = None

    async def run(self) -> None:
        mail, leaf = self._mail, self._leaf
        work = None
        with self._faults():
            work = await self._tool() if leaf.request is None else await self._model(leaf.request)
        asked = time.monotonic()
        if (taken := await mail.take(leaf.token)) is None or taken.cancelled:
            return
        self._sender = taken.sender
        # After a long freeze, the writer may have given this leaf up, and a person have said that it did not happen.
        if work is not None and time.monotonic() - asked < heartbeat(shared(self._core.store)) / 2:
            with self._faults():
                await work()
        await asyncio.shield(self._core.journals.spawn(self._hand_back()))

    async def _hand_back(self) -> None:
        with suppress(Outage):
            if await self._mail.answer(self._leaf.token, pack(self._answer)):
                tell(self._mail, self._sender, self._answer)
                return
        if self._late is not None and self._answer.result is not None:
            self._late(self._answer.result)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except Outage:
            raise
        except Exception as error:
            self._answer.fault = Fault.of(error)

    async def _model(self, request: Request) -> Callable[[], Awaitable[None]] | None:
        member = self._core.team.members.get(request.agent)
        provider = (self._core.setup.summarizer if self._leaf.summarizer else None) or (
            member.provider if member else None
        )
        if provider is None:
            raise Incompatible(f"the team of the worker that took this call has no agent {request.agent!r}.")
        if isinstance(provider, Choice):
            lookup = await self._look_up()
            if (frame := lookup.state.frames.get(self._leaf.frame)) is None:
                return None
            provider = await lookup.chosen(frame, provider)
        if self._leaf.live:
            request.on_text = lambda text: tell(self._mail, self._sender, Said(text))

        async def work() -> None:
            self._answer.reply = await provider.reply(request)

        return work

    async def _look_up(self) -> Lookup:
        id = self._leaf.conversation
        state = (await self._leaves.fold(id)).state
        self.lookup = Lookup(self._core, id, state, self.emitted)
        self.lookup.deps = await self._core.setup.deps_for(Address(id), state)
        return self.lookup

    async def _tool(self) -> Callable[[], Awaitable[None]] | None:
        lookup = await self._look_up()
        if (call := lookup.state.calls.get(self._leaf.call)) is None:
            return None
        await lookup.find_tools(call)
        with closing(lookup):
            tool = lookup.action(call)
        assert isinstance(tool, Tool)
        if not tool.idempotent:
            self._late = lookup.late(call)
        return partial(self._invoke, call, tool)

    async def _invoke(self, call: Call, tool: Tool) -> None:
        try:
            self._answer.result = await invoke(self, call, tool)
        except OutcomeUnknown:
            raise
        except Exception as error:  # It has run, so this must not pass for a call that was refused.
            raise OutcomeUnknown(f"its result could not be read ({error})") from None

    def emitted(self, call: Node, name: str, data: Any) -> None:
        emissions = self._answer.emissions
        emissions.append(Emission(len(emissions), name, data))
        tell(self._mail, self._sender, emissions[-1])

    def cuts_off(self, call: Call) -> bool:
        return False
