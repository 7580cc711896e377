"""The runtime: a compiled team, a store, and what is done across conversations."""

import asyncio
import inspect
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial
from types import TracebackType
from typing import Any, Generic, Self

from .. import _clock
from .._journal.journals import Journals
from .._journal.observers import Observer
from .._journal.salts import new_id
from .._kernel.budget import DEFAULT_BUDGET, Budget, overlay
from .._kernel.chain import Trust
from .._kernel.errors import Busy, DefinitionError, InvalidInput, SegueError
from .._kernel.events import Status
from .._kernel.frames import Node
from .._stores import open_store
from .._stores.common import Outage
from .._stores.protocol import Query, Store, Summary
from .._team.agents import Agent, Flow
from .._team.choosing import ModelChoice
from .._team.context import Context
from .._team.generics import Out
from .._team.guards import Guard
from .._team.inputs import checked_data, checked_name
from .._team.middleware import Middleware
from .._team.team import Team
from .._team.tools import frozen
from .commands import Resume
from .conversation import Conversation
from .core import Caller, Core, Engine
from .effects.chain import Chain
from .engine import Local
from .setup import Address, Compaction, OnBusy, Setup, check_factory, checked_on_busy, final_names
from .turn import Turn
from .verbs import fork as copying

GRACE_SECONDS = 30.0
_RECOVERIES_AT_ONCE = 64
log = logging.getLogger("segue")


class Runtime(Generic[Out]):
    """Runs a team's conversations against a store. Make one for each process, and use it with `async with`.

    Args:
        root: The agent or flow that gets a new conversation's first message. With no root, the runtime can only read,
            cancel, fork and erase conversations.
        model: The model of every agent that names none, such as `"openai:gpt-6-luna"` or a `Model`, or a function of
            the `Context` that gives one before each call.
        store: The path of a SQLite file, or a `postgresql://` URL. With none, conversations are kept in memory.
        agents: Members of the team that edges refer to only by name, and old versions of flows.
        budget: The limits on each turn.
        deps: Your own objects, which tools read as `ctx.deps`. A function is called with an `Origin` to make them.
        reducers: For a key of the state, a function that is given a `Clash` and merges two writes to that key.
        observers: Functions that are given each event once it is stored.
        renamed: `{"old": "new"}`, for agents and tools that stored conversations know by another name.
        on_busy: What a message does when a turn is running: `queue` for a turn of its own, `steer` to join that turn,
            or `reject` to raise `Busy`.
        compaction: When and how a long history is summarised.
        chain_key: A secret for the journal's hash chain. The default is the variable `SEGUE_CHAIN_KEY`.
        keyed_only: Refuse a conversation whose chain was made with no key.
        engine: `Temporal(...)` from `segue.cluster`, to have worker processes run the turns.
        middleware: Instances of `Middleware`, outermost first, round every model call and tool call.
        guards: Guards for every agent, which run before its own.
    """

    def __init__(
        self,
        root: Agent[Out] | Flow[Out] | None = None,
        *,
        model: ModelChoice | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        agents: Sequence[Agent | Flow] = (),
        budget: Budget | None = None,
        deps: Any = None,
        reducers: Mapping[str, Callable[..., Any]] | None = None,
        observers: Sequence[Observer] = (),
        renamed: Mapping[str, str] | None = None,
        on_busy: OnBusy = "queue",
        compaction: Compaction | None = None,
        chain_key: str | bytes | None = None,
        keyed_only: bool = False,
        engine: Engine | None = None,
        middleware: Sequence[Middleware] = (),
        guards: Sequence[Guard] = (),
    ) -> None:
        options = {name: value for name, value in locals().items() if name != "self"}
        budget, reducers, compaction = overlay(DEFAULT_BUDGET, budget), dict(reducers or {}), compaction or Compaction()
        if not isinstance(compaction, Compaction):
            raise DefinitionError("compaction= takes a Compaction, such as Compaction(tokens=50_000).")
        team = Team(root, frozen(agents), model, frozen(guards), frozen(middleware), compaction.result_chars or 0)
        team.check_priced(budget)
        for _, problem in team.overloaded():
            log.warning("%s", problem)
        if is_factory := inspect.isroutine(deps) or isinstance(deps, partial):
            check_factory(deps)
        if not all(callable(fn) and not inspect.iscoroutinefunction(fn) for fn in reducers.values()):
            raise DefinitionError("reducers= maps each key of the state to a function, which must not be async.")
        if engine is not None and (isinstance(engine, type) or not hasattr(engine, "submit")):
            raise DefinitionError("engine= takes an engine, such as Temporal('localhost:7233') from segue.cluster.")
        key = os.environ.get("SEGUE_CHAIN_KEY") if chain_key is None else chain_key
        if keyed_only and not key:
            raise DefinitionError("keyed_only=True needs a key. Set SEGUE_CHAIN_KEY, or chain_key=.")
        summarizer = None if compaction.model is None else team.provider(compaction.model)
        names, on_busy = final_names(dict(renamed or {}), team), checked_on_busy(on_busy, DefinitionError)
        leaves = Chain() if team.has_middleware else None
        setup = Setup(team, budget, reducers, names, compaction, summarizer, on_busy, deps, is_factory, leaves)
        trust = Trust((key.encode() if isinstance(key, str) else key) or None, keyed_only)
        self._core = Core(setup, Journals(open_store(store), trust, frozen(observers)), engine or Local(), options)
        self._core.engine.check(self._core.store)

    async def __aenter__(self) -> Self:
        self._core.journals.closed = False
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        await self.close(grace=GRACE_SECONDS if kind is None or issubclass(kind, Exception) else 0)

    async def close(self, *, grace: float = GRACE_SECONDS) -> None:
        """Give every running verb and background task `grace` seconds to end, and let go of all files and connections.

        What is still running then is left as a crash would leave it, and its verb raises `StoreError`.
        """
        core = self._core
        await core.journals.wind_down(grace)
        await core.engine.close()
        await core.journals.observers.flush()
        await core.team.close()
        await core.store.close()

    def conversation(
        self,
        id: str | None = None,
        *,
        deps: Any = None,
        metadata: Mapping[str, Any] | None = None,
        owner: str | None = None,
    ) -> Conversation[Out]:
        """Give a handle on a conversation. This does no I/O, and nothing is stored before the first message.

        Args:
            id: Which conversation. Leave it out for a new one with a random id.
            deps: Your own objects for this conversation, in place of the runtime's.
            metadata: JSON data that tools read as `ctx.metadata`. The first message stores it.
            owner: Whose conversation it is, for listing and for the server's rights. The first message stores it.
        """
        address = Address(
            new_id() if id is None else checked_name(id, "a conversation's id"),
            deps,
            {} if metadata is None else checked_data(metadata, "metadata"),
            "" if owner is None else checked_name(owner, "owner"),
        )
        chat: Conversation[Out] = Conversation(self._core, address)
        if id is None:
            chat._named = False
        return chat

    async def conversations(
        self,
        *,
        status: Status | None = None,
        owner: str | None = None,
        pending: bool = False,
        agent: str | None = None,
        operator: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        idle: float | timedelta | None = None,
        waiting: bool = False,
        before: Summary | None = None,
        limit: int = 100,
    ) -> list[Summary]:
        """The stored conversations that fit every filter, latest first.

        Args:
            status: The status of the current turn.
            owner: Whose they are.
            pending: Only those with open pauses.
            agent: The agent or person's seat that has the floor.
            operator: The person who has claimed the floor.
            metadata: Keys that their metadata must have, with these values.
            idle: Only those in which nothing has happened for so many seconds.
            waiting: Only those in which a person's seat waits to be claimed.
            before: For the next page: the last row of this one.
            limit: The most rows to give.
        """
        query = Query(
            status=status,
            owner=owner,
            pending=pending,
            agent=agent,
            operator=operator,
            metadata=None if metadata is None else checked_data(metadata, "metadata"),
            updated_before=None if idle is None else _clock.now() - _seconds(idle, "idle"),
            waiting=waiting,
            before=None if before is None else (before.updated, before.id),
            limit=limit,
        )
        return await self._core.journals.listed(query)

    async def recover(self) -> list[Turn[Any]]:
        """Take up each turn and task that a dead process left running, and meet the deadlines and timers that are due.

        A conversation that cannot go on is logged and left as it is, and does not hold up the others.
        """
        core = self._core
        queries = (Query(status="running"), Query(tasks=True), Query(due=_clock.now()))
        found = [row.id for query in queries async for row in core.journals.scan(query)]
        found += await core.store.with_letters()
        ids, turns = iter(dict.fromkeys(found)), []

        async def work() -> None:
            for id in ids:
                try:
                    turns.append(await core.engine.submit(core, Caller(Address(id), Resume(crashed_only=True))))
                except Busy:
                    pass  # its writer is alive
                except Exception as error:
                    if core.journals.closed and isinstance(error, Outage):
                        return  # the rest are for the next process
                    log.error(
                        "conversation %r was not recovered: %s", id, error, exc_info=not isinstance(error, SegueError)
                    )

        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(found), _RECOVERIES_AT_ONCE)):
                group.create_task(work())
        return turns

    async def prune(self, older_than: float | timedelta, *, redact: bool = False) -> list[str]:
        """Delete, or with `redact` redact, each conversation that has been idle for `older_than` seconds.

        Those with an open turn, a doubt, a running task or a timer are spared.
        """
        journals, pruned = self._core.journals, []
        async for row in journals.scan(Query(before=(_clock.now() - _seconds(older_than, "older_than"), ""))):
            waits = row.status in ("running", "paused") or row.pending or row.tasks or row.wake is not None
            if waits or (redact and not row.turns and await _is_blank(journals, row.id)):
                continue
            with suppress(Busy):
                async with copying.alone(journals, row.id) as hold:
                    unchanged = list(await journals.store.summaries(Query(id=row.id))) == [row]
                    if unchanged and hold.lease is not None and not hold.lease.mail:
                        await (copying.redact(hold, "prune") if redact else copying.delete(hold))
                        pruned.append(row.id)
        return pruned


def core_of(face: Runtime | Conversation) -> Core:
    """The inner interface behind a runtime or a conversation."""
    return face._core


def node_of(context: Context) -> Node:
    """The frame or the call that a context was made for."""
    return context._node


def rebuilt(runtime: Runtime, **changes: Any) -> Runtime:
    """A new runtime with this one's options, but for `changes`."""
    return Runtime(**core_of(runtime).options | changes)


async def _is_blank(journals: Journals, id: str) -> bool:
    """Whether nothing has been stored since a redaction. History can be loaded, or posted, without any turn."""
    return any(record.kind == "redacted" for record in await journals.store.read(id, await journals.store.head(id) - 1))


def _seconds(value: float | timedelta, what: str) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, (int, float)) or not seconds >= 0:
        raise InvalidInput(f"{what}={value!r} must be a timedelta or a number of seconds, 0 or more.")
    return seconds
