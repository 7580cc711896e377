"""The client's side: an engine that has workers carry the verbs out."""

import asyncio
import copy
import dataclasses
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from .._journal.feed import PAGE, Feed
from .._journal.journals import Visit
from .._journal.mailbox import busy
from .._kernel.errors import DefinitionError, InvalidInput, TurnFailed
from .._kernel.events import Delta
from .._runtime.commands import Await, Cancel, LateResult, Resume, Send
from .._runtime.core import Caller, Core
from .._runtime.engine import pursue
from .._runtime.turn import Turn
from .._runtime.verbs import letters
from .._stores.common import Outage
from .._stores.postgres import PostgresStore
from .._stores.postgres.mail import Progress, mail_for
from .._stores.protocol import Query, Store
from .._team.names import is_name
from .._team.values import from_content
from ._errand import Errand
from ._server import Server, Unavailable
from ._wire import Answer, Note, Said, Stop, Verb, Written, pack, tell
from ._workflows import CONVERSATION, DELIVER, NO_TICKET, Line

if TYPE_CHECKING:
    from temporalio.client import Client

T = TypeVar("T")
_MAX_HEARTBEAT = 10.0
_CANCEL_SECONDS = 5.0
"""How long `cancel` waits for a worker to take up, and stop, a verb that none has begun."""


class Temporal:
    """For `Runtime(engine=)`: turns are run by the workers of the task queue `queue`, and not by this process.

    `address` and `namespace` default to TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE, and then to a local server's. For
    other settings, pass a connected `client` in their place. Work that no worker has taken is withdrawn, with
    `Unavailable`, once Temporal or every worker has been away for `patience` seconds; None waits for ever.
    """

    _remote = True

    def __init__(
        self,
        address: str | None = None,
        *,
        namespace: str | None = None,
        queue: str = "segue",
        client: "Client | None" = None,
        patience: float | None = 30.0,
    ) -> None:
        if patience is not None and not (isinstance(patience, int | float) and patience >= 0):
            raise DefinitionError(f"patience={patience!r} must be a number of seconds, 0 or more, or None.")
        self._server = Server(address, namespace, client)
        self._queue = checked_queue(queue)
        self._patience = math.inf if patience is None else patience
        self._latest: dict[tuple[object, str], asyncio.Task[Any]] = {}

    def __repr__(self) -> str:
        return f"Temporal({self._server.address!r}, namespace={self._server.namespace!r}, queue={self._queue!r})"

    def check(self, store: Store) -> None:
        shared(store)

    async def submit(self, core: Core, caller: Caller) -> Turn:
        """A verb goes to a worker by ticket if the conversation is free, and otherwise by letter to whoever has it."""
        id = caller.address.id
        if caller.cancels:
            return await self._cancel(core, caller)
        if caller.address.deps is not None and not isinstance(caller.command, LateResult):
            raise InvalidInput(
                f"conversation {id!r} was given deps=, which cannot travel to a worker. Give it metadata= "
                "instead, and give the workers' Runtime a factory: Runtime(deps=lambda id, metadata: ...)."
            )
        return await pursue(core, caller, self._attempt)

    async def _attempt(self, core: Core, caller: Caller, _: Visit) -> Turn | None:
        id, is_late = caller.address.id, isinstance(caller.command, LateResult)
        async with _VerbErrand(self, core, caller).open() as errand:
            taken = await self._in_order(core, id, errand.send)
            if is_late:  # Nobody waits for it, and its sender may be shutting down.
                return await core.status(id)
            if not taken:
                return None
            turn = await errand.turn()
            if caller.letter is not None:
                return None
            if caller.seq:  # The worker was not told which conversation of this id is meant.
                await core.journals.view(id, lambda now: letters.check_not_erased(id, now.state, caller))
            return turn

    async def close(self) -> None:
        pass

    def _but(self, address: str | None, namespace: str | None, queue: str) -> "Temporal":
        """This engine, with what the command line says in place of its own."""
        other, server = copy.copy(self), self._server
        other._queue = checked_queue(queue)
        if address is not None or namespace is not None:
            other._server = Server(address or server.address, namespace or server.namespace, None)
        return other

    def _leaf_queue(self, queue: str) -> str:
        """Leaves have task queues of their own, or turns that wait for them could fill every worker."""
        return f"{queue}/calls"

    def _workflow(self, id: str) -> str:
        """The queue is escaped, so that `a` with `b/c` and `a/b` with `c` are not one workflow."""
        return f"{self._queue.replace('%', '%25').replace('/', '%2F')}/{id}"

    async def _deliver(self, store: PostgresStore, id: str, ticket: str, patience: float) -> None:
        line, signal = Line(id, heartbeat(store)), {"start_signal": DELIVER, "start_signal_args": [ticket]}
        await self._server.start(CONVERSATION, self._workflow(id), self._queue, patience, line, **signal)

    def _in_order(self, core: Core, id: str, work: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Do `work` after this process's earlier work on the conversation, and whole, even if the caller leaves."""
        key = (asyncio.get_running_loop(), id)
        earlier = self._latest.get(key)

        async def in_turn() -> T:
            try:
                if earlier is not None:
                    await asyncio.wait([earlier])
                return await work()
            finally:
                if self._latest.get(key) is task:
                    del self._latest[key]

        task = self._latest[key] = core.journals.spawn(_later(in_turn))
        return asyncio.shield(task)

    async def _cancel(self, core: Core, caller: Caller) -> Turn:
        """Cancelling needs no declarations, so it is done from here, and waits behind nothing."""
        store, id, command = shared(core.store), caller.address.id, caller.command
        if earlier := self._latest.get((asyncio.get_running_loop(), id)):
            await asyncio.wait([earlier], timeout=_CANCEL_SECONDS)
        timed = any(row.due is not None for row in await store.summaries(Query(id=id)))
        if isinstance(command, Cancel) and not (command.task or command.timer or command.turn_only):
            await self._stop_tickets(core, caller)
        turn = await pursue(core, caller)
        # So that the workflow does not stay open for a deadline that is gone, and takes up what was spared.
        if timed or any(row.status == "running" for row in await store.summaries(Query(id=id))):
            with suppress(Unavailable):
                await self._deliver(store, id, NO_TICKET, 0)
        return turn

    async def _stop_tickets(self, core: Core, caller: Caller) -> None:
        """A verb that no worker has stored yet finds the cancel's letter waiting, and stops before it does anything."""
        store, id = shared(core.store), caller.address.id
        async with mail_for(store) as mail:
            if await mail.next_verb(id):
                await letters.deposit(core, caller)
            for ticket, taker, is_verb, unseen in await mail.cancel(id):
                if taker is not None and not is_verb:
                    tell(mail, taker, Stop())
                if unseen:
                    await _until_answered(store, ticket)


async def _later(work: Callable[[], Awaitable[T]]) -> T:
    await asyncio.sleep(0)  # An eager task factory would start it before its task is known.
    return await work()


async def _until_answered(store: PostgresStore, ticket: str) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_CANCEL_SECONDS), mail_for(store, ticket) as mail:
            while (progress := await mail.progress()) and progress.answer is None:
                await asyncio.sleep(0.05)


class _VerbErrand(Errand):
    def __init__(self, engine: Temporal, core: Core, caller: Caller) -> None:
        super().__init__(engine, shared(core.store), caller.address.id, engine._queue)
        self.workflow, self.polled = engine._workflow(self.id), engine._queue
        self._core, self._caller = core, caller
        self._feed = caller.feed if caller.letter is None else None
        self._read: int | None = None
        self._ignored = 0

    def _feeds(self) -> tuple[Feed, ...]:
        watchers = self._core.journals.watchers.get(self.id, ())
        return watchers if self._feed is None else (self._feed, *watchers)

    async def send(self) -> bool:
        """False if the conversation is not free. The command has then been left as a letter."""
        caller, engine, id = self._caller, self.engine, self.id
        await engine._server.client()
        is_new = not isinstance(caller.command, Await)
        # A ticket can be withdrawn, so it is no acknowledgement. Nor may it pass letters that wait.
        by_letter = is_new and (caller.on_stored is not None or bool(await self.store.letters(id)))
        verb = Verb(caller.command, caller.address.owner, caller.address.metadata, bool(self._feeds()))
        if by_letter and isinstance(caller.command, Resume):
            by_letter = False
        if not by_letter and await self.mail.post(id, pack(verb), room=0):
            await self.dispatch()
            return True
        # If Temporal has lost the verb that is in the way, and its sender is gone, nothing else would finish it.
        for ticket in await self.mail.orphans(id):
            await engine._deliver(self.store, id, ticket, engine._patience)
        if isinstance(caller.command, Send) and caller.command.on_busy == "reject" and await self.mail.next_verb(id):
            raise busy(id)
        if is_new:
            await letters.deposit(self._core, caller)
            await engine._deliver(self.store, id, NO_TICKET, engine._patience)  # in case this process dies
        return False

    async def start(self) -> None:
        await self.engine._deliver(self.store, self.id, self.ticket, self.engine._patience)

    async def dropped(self, progress: Progress) -> bool:
        self._ignored += progress.taker is None
        if self._ignored > 1 and await self.mail.withdraw(even_if_taken=False):
            raise Unavailable(
                f"the workers of the queue {self.queue!r} do not find what is posted to the store "
                f"{self.store._address.name}. Give them the same --store, schema included, or use another queue."
            )
        await self.dispatch()
        return False

    async def hear(self, note: Note) -> None:
        if isinstance(note, Said):
            for feed in self._feeds():
                feed.push_delta(Delta(note.text, path=note.path, frame=note.frame, conversation=self.id))
        elif isinstance(note, Written):
            with suppress(Outage):  # A later note makes up for this one.
                await self._catch_up(note)

    async def _catch_up(self, written: Written) -> None:
        if self._read is None:
            self._read = written.first - 1
            if self._feed is not None:
                self._feed.skip(self._read)
        while self._read < written.last and self._feeds():
            records = await self.store.read(self.id, self._read, min(PAGE, written.last - self._read))
            if not records:
                return
            self._read = records[-1].seq
            for feed in self._feeds():
                feed.push(records)

    async def turn(self) -> Turn:
        answer = await self.answer()
        self.mail.discard()
        if not isinstance(answer, Answer):
            if answer is None or answer.admitted is None:
                raise letters.erased(self.id)
            return await self._core.status(self.id)
        if answer.written is not None:
            await self._catch_up(answer.written)
        turn = answer.turn and _typed(self._core, answer.turn, answer.output)
        if answer.fault is None:
            assert turn is not None
            return turn
        error = answer.fault.error()
        if isinstance(error, TurnFailed):
            error.turn = turn
        raise error from (answer.cause.error() if answer.cause else None)


def _typed(core: Core, turn: Turn, output: tuple[str, bool] | None) -> Turn:
    if output is None:
        return dataclasses.replace(turn, output=turn.text)
    team, (agent, is_json) = core.team, output
    speaker = team.declared.get(core.setup.renamed.get(agent, agent))
    wanted = team.output_of(speaker) if speaker else None
    return dataclasses.replace(turn, output=from_content(turn.text, is_json, wanted))


def shared(store: Store) -> PostgresStore:
    if not isinstance(store, PostgresStore):
        raise DefinitionError(
            "Temporal's clients and workers share one PostgreSQL store, and cannot use memory or a SQLite file. "
            "Give each the same postgresql:// URL, as store= or --store. `segue copy` moves conversations there."
        )
    return store


def heartbeat(store: PostgresStore) -> float:
    """Seconds of silence after which Temporal gives a worker up."""
    return min(store._address.lease, _MAX_HEARTBEAT)


def checked_queue(queue: object) -> str:
    if not is_name(queue):
        raise DefinitionError(f"{queue!r} cannot name a task queue. Use one short line of text, such as 'support'.")
    return str(queue)
