"""The runtime: a compiled team, a store, and what is done across conversations."""

import asyncio
import inspect
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from datetime import timedelta
from functools import partial
from time import monotonic, time
from types import TracebackType
from typing import Any, Literal, Self, TypeVar
from weakref import WeakSet

from msgspec.structs import replace

from .._journal.feed import Feed
from .._journal.hold import Hold
from .._journal.observers import Observer, Observers
from .._journal.salts import new_id
from .._journal.session import Sessions, caught_up
from .._kernel.budget import DEFAULT_BUDGET, Budget, overlay
from .._kernel.chain import Trust
from .._kernel.errors import Busy, DefinitionError, InvalidInput, SegueError, TurnFailed
from .._kernel.events import Settled, Status
from .._kernel.frames import Call
from .._kernel.writes import Data, copied
from .._stores import open_store
from .._stores.common import Outage
from .._stores.protocol import Query, Store, Summary
from .._team.agents import Agent, Flow
from .._team.signatures import awaited, takes_one
from .._team.team import Team
from .._team.tools import frozen
from ..models._model import ModelLike
from .commands import Command, LateResult, Resume, checked_data, checked_name
from .conversation import Conversation
from .engine import Engine, Local
from .run.run import Run
from .setup import Compaction, Origin, _check_factory, _final_names
from .turn import Turn, report
from .verbs import fork as copying

T = TypeVar("T")
GRACE_SECONDS = 30.0
_RECOVERIES_AT_ONCE = 64
_CLOSING_POLL_SECONDS = 0.01
log = logging.getLogger("segue")
_inherited: list[object] = []
"""A child keeps its parent's unfinished work from being collected, which would run that work's clean-up here."""


class Runtime:
    """Runs conversations with the team that `root` leads. With no root it can read, cancel, fork and erase them."""

    def __init__(
        self,
        root: Agent | Flow | None = None,
        *,
        model: ModelLike | None = None,
        store: str | os.PathLike[str] | Store | None = None,
        agents: Sequence[Agent | Flow] = (),
        budget: Budget | None = None,
        deps: Any = None,
        reducers: Mapping[str, Callable[..., Any]] | None = None,
        observers: Sequence[Observer] = (),
        renamed: Mapping[str, str] | None = None,
        on_busy: Literal["queue", "reject"] = "queue",
        compaction: Compaction | None = None,
        chain_key: str | bytes | None = None,
        keyed_only: bool = False,
        engine: Engine | None = None,
    ) -> None:
        self._options = {name: value for name, value in locals().items() if name != "self"}
        self._team = Team(root, frozen(agents), model)
        self._budget = overlay(DEFAULT_BUDGET, budget)
        self._team.check_priced(self._budget)
        self._store = open_store(store)
        self._deps = deps
        self._is_factory = inspect.isroutine(deps) or isinstance(deps, partial)
        if self._is_factory:
            _check_factory(deps)
        self._reducers = dict(reducers or {})
        self._observers = Observers(frozen(observers), self._store, self._spawn)
        self._renamed = _final_names(dict(renamed or {}), self._team)
        self._on_busy = on_busy
        self._compaction = compaction or Compaction()
        key = os.environ.get("SEGUE_CHAIN_KEY") if chain_key is None else chain_key
        self._trust = Trust((key.encode() if isinstance(key, str) else key) or None, keyed_only)
        if keyed_only and not key:
            raise DefinitionError("keyed_only=True needs a key. Set SEGUE_CHAIN_KEY, or chain_key=.")
        if engine is not None and (isinstance(engine, type) or not hasattr(engine, "submit")):
            raise DefinitionError("engine= takes an engine, such as Temporal('localhost:7233') from segue.cluster.")
        self._engine = engine or Local()
        self._engine.check(self._store)
        self._begin_idle()
        _runtimes.add(self)
        self._closed = False
        if on_busy not in ("queue", "reject"):
            raise DefinitionError(f"on_busy={on_busy!r} must be 'queue' or 'reject'.")
        if not all(callable(fn) and not inspect.iscoroutinefunction(fn) for fn in self._reducers.values()):
            raise DefinitionError("reducers= maps each key of the state to a function, which must not be async.")
        if not isinstance(self._compaction, Compaction):
            raise DefinitionError("compaction= takes a Compaction, such as Compaction(tokens=50_000).")
        summarizer = self._compaction.model
        self._summarizer = None if summarizer is None else self._team.provider(summarizer)

    def _begin_idle(self) -> None:
        self._sessions = Sessions(self._trust)
        self._lock = threading.Lock()
        self._lines: dict[str, list[Hold]] = {}
        self._holds: dict[Hold, asyncio.Task[Any] | None] = {}
        self._watchers: dict[str, tuple[Feed, ...]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def _forked(self) -> None:
        """What was under way goes on in the parent alone, and a lock may have been copied while a thread held it."""
        for hold in self._holds:
            hold.disown()
        _inherited.append((self._holds, self._tasks, self._observers.all))
        self._observers.forked()
        self._begin_idle()

    async def __aenter__(self) -> Self:
        self._closed = False
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        await self.close(grace=GRACE_SECONDS if kind is None or issubclass(kind, Exception) else 0)

    async def close(self, *, grace: float = GRACE_SECONDS) -> None:
        """Give every running verb `grace` seconds to end, and let go of all files and connections.

        A turn that is still running then is left as a crash would leave it, and its verb raises `StoreError`.
        """
        self._closed = True
        await self._wind_down(monotonic() + grace)
        await self._engine.close()
        await self._observers.flush()
        await self._team.close()
        await self._store.close()

    async def _wind_down(self, deadline: float) -> None:
        loop, me = asyncio.get_running_loop(), asyncio.current_task()
        await asyncio.sleep(0)  # a verb whose task was only just made gets to begin
        while True:
            left = deadline - monotonic()
            if tasks := [t for t in self._tasks.copy() if t.get_loop() is loop and t is not me and not t.done()]:
                if left <= 0:
                    for task in tasks:
                        task.cancel()
                await asyncio.wait(tasks, timeout=left if left > 0 else None)
            elif holds := [hold for hold in self._holds.copy() if hold.outlasts(me)]:
                if left <= 0:
                    for hold in holds:
                        hold.halt()
                await asyncio.sleep(_CLOSING_POLL_SECONDS)  # so that no verb pays for telling of its end
            else:
                return

    def conversation(
        self,
        id: str | None = None,
        *,
        deps: Any = None,
        metadata: Mapping[str, Any] | None = None,
        owner: str | None = None,
    ) -> Conversation:
        """A handle on a conversation; a new one without `id`. Its first message stores `metadata` and `owner`."""
        return Conversation(
            self,
            new_id() if id is None else checked_name(id, "a conversation's id"),
            deps,
            {} if metadata is None else checked_data(metadata, "metadata"),
            "" if owner is None else checked_name(owner, "owner"),
        )

    async def conversations(
        self,
        *,
        status: Status | None = None,
        owner: str | None = None,
        pending: bool = False,
        before: Summary | None = None,
        limit: int = 100,
    ) -> list[Summary]:
        """The stored conversations, latest first. For the next page, pass the last of these as `before`."""
        cursor = None if before is None else (before.updated, before.id)
        query = Query(status=status, owner=owner, pending=pending, before=cursor, limit=limit)
        return await self._sessions.listed(self._store, await self._store.summaries(query))

    async def recover(self) -> list[Turn]:
        """Resume each conversation that a dead process left running, or whose approval has passed its deadline.

        One that cannot go on is logged and left as it is, and does not hold up the others.
        """
        found = [row.id for query in (Query(status="running"), Query(due=time())) async for row in self._scan(query)]
        ids, turns = iter(dict.fromkeys(found)), []

        async def work() -> None:
            for id in ids:
                try:
                    turns.append(await self._submit(self.conversation(id), Resume(crashed_only=True)))
                except TurnFailed as failure:
                    turns.append(failure.turn)
                except Busy:
                    pass  # its writer is alive
                except Exception as error:
                    if self._closed and isinstance(error, Outage):
                        return  # the rest are for the next process
                    log.error(
                        "conversation %r was not recovered: %s", id, error, exc_info=not isinstance(error, SegueError)
                    )

        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(found), _RECOVERIES_AT_ONCE)):
                group.create_task(work())
        return turns

    async def prune(self, older_than: float | timedelta, *, redact: bool = False) -> list[str]:
        """Delete, or redact, each conversation that has been idle for so many seconds.

        Those with an open turn or a doubt are spared.
        """
        seconds = older_than.total_seconds() if isinstance(older_than, timedelta) else older_than
        if not isinstance(seconds, (int, float)) or not seconds >= 0:
            raise InvalidInput(f"older_than={older_than!r} must be a timedelta or a number of seconds, 0 or more.")
        pruned = []
        async for row in self._scan(Query(before=(time() - seconds, ""))):
            if row.status in ("running", "paused") or row.pending or (redact and not row.turns):
                continue
            hold = Hold(self, row.id)
            try:
                await hold.queue(wait=False)
                if hold.lease is not None and list(await self._store.summaries(Query(id=row.id))) == [row]:
                    self._sessions.take(row.id)
                    await (copying.redact(hold, "prune") if redact else hold.lease.delete())
                    pruned.append(row.id)
            except Busy:
                continue
            finally:
                await hold.leave()
        return pruned

    def _rebuilt(self, **changes: Any) -> "Runtime":
        """A new runtime with this one's options, but for `changes`."""
        return Runtime(**self._options | changes)

    async def _scan(self, query: Query) -> AsyncIterator[Summary]:
        while rows := await self._store.summaries(replace(query, limit=500)):
            for row in rows:
                yield row
            query = query.following(rows[-1])

    def _submit(self, chat: Conversation, command: Command, feed: Feed | None = None) -> Coroutine[Any, Any, Turn]:
        return self._engine.submit(chat, command, feed)

    async def _status(self, id: str) -> Turn:
        session = await caught_up(self._store, self._sessions.take(id))
        turn = report(session, self._team, self._renamed)
        self._sessions.put(session)
        return turn

    async def _deps_for(self, chat: Conversation, metadata: Data, owner: str) -> Any:
        if chat._deps is not None or not self._is_factory:
            return self._deps if chat._deps is None else chat._deps
        origin = Origin(chat.id, copied(metadata), owner)
        deps = self._deps(origin) if takes_one(self._deps) else self._deps(origin.id, origin.metadata)
        return await awaited(deps)

    def _spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Run something that has no caller to wait for it. `close` waits instead."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) is not None:
            log.debug("a turn in the background ended with an error", exc_info=error)

    def _late_recorder(self, run: Run, call: Call) -> Callable[[Settled], None]:
        """For what this attempt returns after its caller has stopped waiting. An erasure changes the nonce."""
        return partial(self._record_late, run, call, run.state.nonce, call.attempts)

    def _record_late(self, run: Run, call: Call, nonce: str, attempt: int, result: Settled) -> None:
        chat = self.conversation(run.id, deps=run.deps)

        async def record() -> None:
            try:
                await self._submit(chat, LateResult(nonce, attempt, result))
            except SegueError as error:
                log.error("a late result of %r in %r was not recorded: %s", call.name, run.id, error)
            if self._closed:
                await self._store.close()

        if asyncio._get_running_loop() is None:
            self._closed = True
            asyncio.run(record())
        else:
            self._spawn(record())


_runtimes: WeakSet[Runtime] = WeakSet()


def _after_fork() -> None:
    for runtime in list(_runtimes):
        runtime._forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
