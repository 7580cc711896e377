"""A worker's side of a verb. Temporal may hand the same ticket out any number of times, even at once.

The lease lets one attempt through at a time. The statement that stores a verb's first events also marks its ticket, so
a later attempt knows that only the driving is left to do. The activity lasts for as long as anything can move, so
Temporal hands a conversation's background tasks to another worker as it does a turn.
"""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any, cast

from .. import _clock
from .._journal.feed import PAGE, Feed
from .._journal.hold import Hold
from .._journal.journals import Visit
from .._kernel import events as ev
from .._kernel.chain import Record
from .._kernel.codec import decode
from .._kernel.errors import NotPending, SegueError, TurnFailed
from .._runtime.commands import Await, Command, Decide, Send
from .._runtime.core import Caller, Core
from .._runtime.effects.chain import Chain
from .._runtime.setup import Address
from .._runtime.turn import Turn
from .._runtime.verbs.admit import DEADLINE
from .._runtime.verbs.drive import Driver
from .._runtime.verbs.letters import outcome
from .._stores.common import Outage, lost
from .._stores.postgres.mail import Mail, Taken, mail_for
from .._stores.protocol import Query
from ._engine import Temporal, shared
from ._placing import Placing
from ._wire import Answer, Fault, Said, Verb, Written, pack, tell, unpack
from ._workflows import NO_TICKET

_RETRY_SECONDS = 60.0
_PREAMBLE = ("opened", "renamed", "extended")
log = logging.getLogger("segue")


async def take_turn(core: Core, engine: Temporal, id: str, ticket: str) -> float | None:
    """Carry out a verb and all that follows from it, and give the seconds until a worker is needed again."""
    least = 0.05
    with Visit(core.journals, id):
        if ticket != NO_TICKET:
            await _serve(core, engine, id, ticket)
        elif not await _take_up(core, engine, id):
            least = _RETRY_SECONDS
    for row in await core.store.summaries(Query(id=id)):
        if row.status == "running" or row.tasks:
            return least
        if row.due is not None:
            return max(row.due - _clock.now(), least)
    return None


async def _driver(core: Core, engine: Temporal, hold: Hold) -> Driver:
    driver = Driver(core, hold, await hold.write())
    placing = Placing(engine)
    driver.run.leaves, driver.hands_over = placing if driver.run.leaves is None else Chain(placing), False
    return driver


async def _take_up(core: Core, engine: Temporal, id: str) -> bool:
    """Read the letters, meet the deadlines, and go on with what was left running."""
    hold, driver = Hold(core.journals, id), None
    try:
        await hold.queue(wait=True)
        async with mail_for(shared(core.store)) as mail:
            ticket = await mail.next_verb(id)
        if ticket is None:
            driver = await _driver(core, engine, hold)
            await driver.open(Caller(Address(id), Await("stored")))
            await driver.drive(None)
    except Outage:
        raise
    except Exception as error:
        log.error("conversation %r could not go on: %s", id, error)
        return False
    finally:
        await (driver or hold).leave()
    if ticket is not None:  # It is older than any letter, and must not wait behind the work that they begin.
        await _serve(core, engine, id, ticket)
    return True


async def _serve(core: Core, engine: Temporal, id: str, ticket: str) -> None:
    hold, attempt, answer = Hold(core.journals, id), None, None
    async with mail_for(shared(core.store), ticket, lambda _: hold.evict()) as mail:
        try:
            await hold.queue(wait=True)
            lease: Any = hold.lease
            taken = await mail.take(lease.token)
            if taken is None:
                if (progress := await mail.progress()) and progress.answer is None:
                    raise lost(id)
                return
            if taken.admitted is None:
                lease.ticket = ticket
            attempt = _Attempt(core, hold, mail, taken)
            answer = await attempt.answer(engine)
            # Under the lease, so that no other attempt accepts what this one has refused.
            if not await mail.answer(lease.token, pack(answer)):
                raise lost(id)
            if (
                (driver := attempt.driver) is not None
                and driver.run.writer.accepted
                and not driver.run.stopping
                and driver.has_work()
            ):
                tell(mail, taken.sender, answer)
                answer = None
                await driver.drive(None)
        finally:
            await ((attempt and attempt.driver) or hold).leave()
        if answer is not None:  # Only now, so that the sender's next verb finds the conversation free.
            tell(mail, taken.sender, answer)


class _Attempt:
    """It stands in for the sender's feed, too."""

    driver: Driver | None = None

    def __init__(self, core: Core, hold: Hold, mail: Mail, taken: Taken) -> None:
        self._core, self._hold, self._mail, self._taken = core, hold, mail, taken
        self._first = taken.admitted or cast(Any, hold.lease).seq + 1

    def skip(self, seq: int) -> None:
        pass

    def push(self, records: Sequence[Record]) -> None:
        tell(self._mail, self._taken.sender, Written(self._first, records[-1].seq))

    def push_delta(self, delta: ev.Delta, after: int | None = None) -> None:
        tell(self._mail, self._taken.sender, Said(delta.text, delta.path, delta.frame))

    async def answer(self, engine: Temporal) -> Answer:
        answer, caller = Answer(), None
        turn: Turn | None = None
        try:
            verb: Verb = unpack(self._taken.request, Verb)
            address = Address(self._hold.id, None, verb.metadata, verb.owner)
            caller = Caller(address, await self._left_to_do(verb.command), cast(Feed, self) if verb.live else None)
            turn = await self._perform(engine, caller)
        except Outage:
            raise
        except Exception as error:
            answer.fault = Fault.of(error)
            if isinstance(error, TurnFailed):
                turn, answer.cause = error.turn, Fault.of(error.__cause__) if error.__cause__ else None
            elif not isinstance(error, SegueError):
                log.exception("a verb on conversation %r raised", self._hold.id)
        if caller is not None and caller.turn is not None:
            answer.written = Written(self._first, caller.turn.seq)
            if turn is not None:
                answer.turn = dataclasses.replace(turn, output=None)
                if caller.end is not None and turn.status in ("done", "stopped"):
                    answer.output = (caller.end.agent, caller.end.json)
        return answer

    async def _perform(self, engine: Temporal, caller: Caller) -> Turn:
        driver = self.driver = await _driver(self._core, engine, self._hold)
        # A ticket is posted only while no letter waits, so any that wait now came after it.
        await driver.open(caller, after_letters=False)
        if self._taken.cancelled and driver.state.root.closing != "cancel":
            self._hold.evict()
        await driver.drive(caller)
        return await outcome(self._core, caller)

    async def _left_to_do(self, command: Command) -> Command:
        if isinstance(command, Send):
            command.arrived = self._taken.arrived
        if self._taken.admitted is None or isinstance(command, Await) or (isinstance(command, Send) and command.key):
            return command  # A message with a key is safe to repeat as it is.
        events = list(map(decode, await self._core.store.read(self._hold.id, self._first - 1, PAGE)))
        # What an earlier attempt stored may have been the deadline's decision, and not this one.
        expired = [event.pause for event in events if isinstance(event, ev.Decided) and event.by == DEADLINE]
        if isinstance(command, Decide) and command.pause in expired and command.by != DEADLINE:
            raise NotPending(f"pause {command.pause!r} passed its deadline, and counts as rejected.")
        return Await("turn", next((event.seq for event in events if event.kind not in _PREAMBLE), self._first))
