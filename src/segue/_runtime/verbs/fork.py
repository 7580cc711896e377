"""Forking and erasing: the verbs that write a journal other than by taking steps."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from ..._journal.hold import Hold
from ..._journal.journals import Journals, Visit
from ..._journal.session import Session
from ..._kernel import events as ev
from ..._kernel.chain import FORMAT, SALT_BYTES, Chain, digest_of, link
from ..._kernel.errors import InvalidInput, NotFound
from ..._kernel.frames import Call, Grant
from ..._kernel.grants import after, in_force
from ..._kernel.messages import ToolCall
from ..._kernel.pauses import INTERRUPTED
from ..._kernel.rules import floor_pauses, is_open
from ..core import Core
from ..effects.pauses import pause
from ..run.loop import Halt
from ..run.run import Run

_DIGEST = re.compile(rb'"([0-9a-f]{64})"')


async def fork(core: Core, hold: Hold, source: str, at: int | None) -> None:
    """Write the start of `source` into the conversation that `hold` has, under a chain of its own."""
    store, trust = core.store, core.journals.trust
    records = await store.read(source)
    if not records:
        raise NotFound(f"there is no conversation {source!r} to fork.")
    first = 1 + sum(record.body is None for record in records)
    if at is not None and (type(at) is not int or not first <= at <= len(records)):
        raise InvalidInput(f"at={at!r} is not an event of {source!r}. Give a seq from {first} to {len(records)}.")
    if hold.lease is not None and hold.lease.seq:
        raise InvalidInput(f"conversation {hold.id!r} exists already. Give the fork another id.")
    original, session = Chain(source, trust), Session(hold.id, trust)
    for record in records[:at]:  # before any of them is signed again
        original.follow(record)
    original.end(at or len(records))
    key = original.key_to_write()
    copies = []
    for record in records[:at]:
        if record.body is not None:
            record = replace(record, salt=os.urandom(SALT_BYTES))
        chained = link(session.hash, digest_of(record), record.seq, record.at, record.kind, record.label, key)
        copies.append(replace(record, hash=chained))
        session.absorb(copies[-1])
    digests = {match.decode() for record in copies for match in _DIGEST.findall(record.body or b"")}
    run, state = Run(core, await hold.write(session), {}), session.state
    run.writer.blobs = await store.blobs(source, sorted(digests))
    run.writer.records = copies
    inherits_decisions = in_force(state)
    run.emit(state.root, ev.Forked(source, os.urandom(12).hex(), True))
    if inherits_decisions:  # An older segue would act on them again. All that is before `Forked` must be a copy.
        run.writer.extend()
    for node in list(state.root.walk()):
        if isinstance(node, Call) and node.running and node.pause is None:
            pause(run, node, "in_doubt", INTERRUPTED, True)
    if state.turn is not None and is_open(state):
        for grant in state.grants:
            if grant.call.kind == "question" and grant.turn == state.turns:
                _ask_again(run, grant)
        if floor_pauses(state) and state.turn.status == "running":
            run.writer.end_turn("paused")
    run.writer.accepted = True
    try:
        await run.commit()
    except Halt:
        assert run.fault is not None
        raise run.fault from None


def _ask_again(run: Run, grant: Grant) -> None:
    """Take a flow back to a question that the original answered.

    A flow with later steps under way cannot go back. Its next tool then waits for an approval, as under any grant.
    """
    asked, frame = grant.call, grant.call.frame
    if frame.steps.get(asked.place) is not asked or asked.result is None or frame.done or frame.closing:
        return
    later = [step for step in frame.steps.values() if step.result is None and after(step.place, asked.place)]
    if frame.outcome or frame.failure or frame.batch or any(s.child or s.pause or s.earlier for s in later):
        return
    for step in later:
        run.settle(step, "Not run: the fork asks an earlier question again.")
    again = ToolCall(run.state.call_id(), asked.name, asked.first_arguments, "question")
    run.emit(frame, ev.Called(again, asked.place, site=asked.site))
    pause(
        run,
        run.state.calls[again.id],
        "question",
        grant.pause.reason,
        grant.pause.hold,
        schema=grant.pause.schema,
        takes_message=grant.pause.takes_message,
    )


async def redact(hold: Hold, by: str) -> None:
    writer = await hold.write()
    state = writer.state
    if state.seq:
        writer.emit(state.root, ev.Redacted(FORMAT, os.urandom(12).hex(), state.owner, {}, state.keyed, by))
        await writer.lease.erase(writer.records[0], writer.session.summary())
        hold.publish(writer.records)


async def delete(hold: Hold) -> None:
    assert hold.lease is not None
    hold.journals.sessions.take(hold.id)
    await hold.lease.delete()


@asynccontextmanager
async def alone(journals: Journals, id: str, by_force: bool = False) -> AsyncIterator[Hold]:
    """The conversation to oneself. If somebody has it, raise `Busy` or, `by_force`, have them cancel and leave."""
    hold = Hold(journals, id)
    with Visit(journals, id):
        try:
            await (hold.seize() if by_force else hold.queue(wait=False))
            yield hold
        finally:
            await hold.leave()
