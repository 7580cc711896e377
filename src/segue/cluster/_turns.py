"""A worker's side of a verb. Temporal may hand the same ticket out any number of times, even at once.

The lease lets one attempt through at a time. The statement that stores a verb's first events also marks its ticket, so
a later attempt knows that only the driving is left to do.
"""

import dataclasses
import logging
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from .._journal.feed import PAGE, Feed
from .._journal.hold import Hold
from .._kernel import events as ev
from .._kernel.chain import Record
from .._kernel.codec import decode
from .._kernel.errors import NotPending, SegueError, TurnFailed
from .._runtime.commands import Command, Decide, Resume, Send
from .._runtime.run.run import Run
from .._runtime.runtime import Runtime
from .._runtime.turn import Turn
from .._runtime.verbs.admit import DEADLINE
from .._runtime.verbs.drive import perform
from .._stores.common import Outage, lost
from .._stores.postgres.mail import Mail, Taken, mail_for
from .._stores.protocol import Query
from ._engine import shared
from ._placing import Placing
from ._wire import Answer, Fault, Said, Verb, Written, pack, tell, unpack
from ._workflows import NO_TICKET

if TYPE_CHECKING:
    from ._engine import Temporal

_RETRY_DEADLINE_SECONDS = 60.0
log = logging.getLogger("segue")


async def take_turn(runtime: Runtime, engine: "Temporal", id: str, ticket: str) -> float | None:
    """Carry out a verb, and give the seconds until the conversation's next deadline."""
    least = 0.05
    if ticket != NO_TICKET:
        await _serve(runtime, engine, id, ticket)
    elif not await _meet_deadlines(runtime, engine, id):
        least = _RETRY_DEADLINE_SECONDS
    due = [row.deadline for row in await runtime._store.summaries(Query(id=id)) if row.deadline is not None]
    return max(due[0] - time.time(), least) if due else None


async def _start(hold: Hold, engine: "Temporal") -> Run:
    run = hold.start(await hold.session())
    run.placement = Placing(engine)
    return run


async def _meet_deadlines(runtime: Runtime, engine: "Temporal", id: str) -> bool:
    hold = Hold(runtime, id)
    try:
        await hold.queue(wait=True)
        with suppress(TurnFailed):
            await perform(await _start(hold, engine), runtime.conversation(id), Resume(crashed_only=True))
    except Outage:
        raise
    except Exception as error:
        log.error("conversation %r could not go on at its deadline: %s", id, error)
        return False
    finally:
        await hold.leave()
    return True


async def _serve(runtime: Runtime, engine: "Temporal", id: str, ticket: str) -> None:
    hold = Hold(runtime, id)
    async with mail_for(shared(runtime._store), ticket, lambda _: hold.cancel(sys.maxsize)) as mail:
        try:
            await hold.queue(wait=True)
            lease: Any = hold.lease
            taken = await mail.take(lease.token)
            if taken is None:
                if (progress := await mail.progress()) and progress.answer is None:
                    raise lost(id)
                return
            if taken.cancelled:
                hold.cancel(sys.maxsize)
            if taken.admitted is None:
                lease.ticket = ticket
            answer = await _Attempt(hold, mail, taken).answer(engine)
            # Under the lease, so that no other attempt accepts what this one has refused.
            if not await mail.answer(lease.token, pack(answer)):
                raise lost(id)
        finally:
            await hold.leave()
        tell(mail, taken.sender, answer)


class _Attempt:
    """It stands in for the sender's feed, too."""

    def __init__(self, hold: Hold, mail: Mail, taken: Taken) -> None:
        self._hold, self._mail, self._taken = hold, mail, taken
        self._first = taken.admitted or cast(Any, hold.lease).seq + 1
        self._key = ""

    def push(self, records: Sequence[Record]) -> None:
        tell(self._mail, self._taken.sender, Written(self._first, records[-1].seq))

    def push_delta(self, delta: ev.Delta) -> None:
        tell(self._mail, self._taken.sender, Said(delta.text, delta.path, delta.frame))

    async def answer(self, engine: "Temporal") -> Answer:
        answer, hold = Answer(), self._hold
        turn: Turn | None = None
        try:
            turn = await self._perform(engine)
        except Outage:
            raise
        except Exception as error:
            answer.fault = Fault.of(error)
            if isinstance(error, TurnFailed):
                turn, answer.cause = error.turn, Fault.of(error.__cause__) if error.__cause__ else None
            elif not isinstance(error, SegueError):
                log.exception("a verb on conversation %r raised", hold.id)
        if hold.run is not None and hold.run.admitted:
            state = hold.run.state
            answer.written = Written(self._first, state.seq)
            if turn is not None:
                answer.turn = dataclasses.replace(turn, output=None)
                own = (state.keys[self._key][1] if self._key else None) or state.turn
                if own is not None and own.end is not None and turn.status in ("done", "stopped"):
                    answer.output = (own.end.agent, own.end.json)
        return answer

    async def _perform(self, engine: "Temporal") -> Turn:
        hold, taken = self._hold, self._taken
        verb: Verb = unpack(taken.request, Verb)
        command: Command = verb.command
        if verb.live:
            hold.feed = cast(Feed, self)
        if isinstance(command, Send):
            command.arrived = taken.arrived
            self._key = command.key
        if taken.admitted is not None and not self._key:  # A message with a key is safe to repeat as it is.
            command = Resume(crashed_only=True)
        chat = hold.runtime.conversation(hold.id, metadata=verb.metadata, owner=verb.owner or None)
        turn = await perform(await _start(hold, engine), chat, command)
        if taken.admitted is not None and isinstance(verb.command, Decide):
            await self._refuse_if_late(verb.command)
        return turn

    async def _refuse_if_late(self, command: Decide) -> None:
        """What an earlier attempt stored may have been the deadline's decision, and not this one."""
        for record in await self._hold.runtime._store.read(self._hold.id, self._first - 1, PAGE):
            event = decode(record) if record.kind == "decided" else None
            if isinstance(event, ev.Decided) and event.pause == command.pause and event.by == DEADLINE != command.by:
                raise NotPending(f"pause {command.pause!r} passed its deadline, and counts as rejected.")
