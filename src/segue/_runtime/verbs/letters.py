"""Reaching a conversation that another process holds.

The command is left in the store as a letter, which wakes the holder. The holder admits it, and in the same commit
removes it and writes a receipt into the journal. The sender follows the journal from there, and takes the lease itself
whenever that is free, so nothing depends on the holder staying alive.
"""

import asyncio
import dataclasses
import hmac
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct

from ... import _clock
from ..._journal.mailbox import MAX_QUEUE, busy
from ..._journal.salts import new_id
from ..._journal.session import PAGE, Session
from ..._kernel import errors
from ..._kernel import events as ev
from ..._kernel.codec import decode
from ..._kernel.errors import NotFound, SegueError
from ..._kernel.frames import State
from ..._kernel.inbox import LETTER_KEY
from ..._kernel.rules import reached
from ..._kernel.writes import Data
from ..commands import Await, Command, Post, Resume, Send
from ..core import Caller, Core, Posting
from ..turn import Turn, report
from .admit import check

_RECEIPT_SECONDS = 1.0
"""How long `wait=False` waits for the holder to put its command into the journal. It is safely stored before that."""
_LOOK_SECONDS, _LEAST_SECONDS = 0.25, 0.01


class Letter(Struct):
    token: str
    command: Command
    owner: str
    metadata: Data
    waits: bool
    """Its sender means to run the message's turn itself, with its own deps."""
    nonce: str = ""
    """The conversation's, once it has had a turn. From then on only an erasure changes that."""


def _seal(id: str, body: bytes, key: bytes | None) -> bytes:
    """Letters lie outside the chain. Without this, whoever can write to the store could approve a call by letter."""
    return hmac.digest(key or b"", f"letter {id}\n".encode() + body, "sha256")


def opened(id: str, state: State, sealed: bytes, key: bytes | None) -> Letter | None:
    """None if it is damaged or, with a key, if it is forged, was delivered before, or dates from before an erasure."""
    seal, body = sealed[:32], sealed[32:]
    if key is None or hmac.compare_digest(seal, _seal(id, body, key)):
        with suppress(msgspec.MsgspecError, SegueError):
            letter = msgspec.json.decode(body, type=Letter)
            if key is None or (letter.nonce in ("", state.nonce) and LETTER_KEY + letter.token not in state.keys):
                return letter
    return None


async def deposit(core: Core, caller: Caller) -> None:
    """Store the caller's command, unless that has been done. From then on the caller only waits."""
    command, address, store = caller.command, caller.address, core.store
    if isinstance(command, Await):
        return
    if isinstance(command, Resume) and command.crashed_only:
        raise busy(address.id)

    def look(session: Session) -> tuple[int, str]:
        if core.sealed:
            session.key_to_write()
        check(address.id, session.state, command, True)
        return session.state.seq, "" if session.state.turn is None else session.state.nonce

    cursor, nonce = await core.journals.view(address.id, look)
    if isinstance(command, Send | Post) and len(await store.letters(address.id)) >= MAX_QUEUE:
        raise busy(address.id)
    if isinstance(command, Send) and command.arrived is None:
        command.arrived = cursor
    token, waits = new_id(), caller.on_stored is None or address.deps is not None
    body = msgspec.json.encode(Letter(token, command, address.owner, address.metadata, waits, nonce))
    number = await store.deposit(address.id, _seal(address.id, body, core.journals.trust.key) + body)
    caller.letter, caller.command = Posting(token, number, cursor), Await("stopped" if caller.cancels else "stored")
    if caller.on_stored is not None:
        asyncio.get_running_loop().call_later(_RECEIPT_SECONDS, caller.on_stored)


async def withdraw(core: Core, caller: Caller) -> None:
    """A verb that raises must not take effect later, unless it has been acknowledged."""
    if caller.letter is not None and caller.on_stored is None:
        with suppress(SegueError):
            await core.store.withdraw(caller.address.id, caller.letter.number)


async def follow(core: Core, caller: Caller) -> Turn | None:
    """The verb's turn if it has come. Otherwise None, after a wait for something to change."""
    id, store = caller.address.id, core.store
    caller.by_letter = True
    head = await store.head(id)
    if caller.letter is not None:
        await _read_receipt(core, caller, caller.letter)
    idles = isinstance(caller.command, Await) and caller.command.until == "idle"
    unread = caller.letter is not None or (idles and await store.letters(id))
    if not unread and await core.journals.view(id, partial(_has_come, core, caller)):
        return await outcome(core, caller)
    if caller.letter is None:
        await _stream(core, caller)
    waits = [asyncio.ensure_future(store.wait(id, after, _LOOK_SECONDS)) for after in (None, head)]
    try:
        await asyncio.sleep(_LEAST_SECONDS)
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)
    return None


async def _read_receipt(core: Core, caller: Caller, letter: Posting) -> None:
    id = caller.address.id
    # The letters are read first: one that is gone by then has its receipt in the journal, or was erased.
    waiting = any(number == letter.number for number, _ in await core.store.letters(id))
    while records := await core.journals.records(id, letter.cursor, PAGE):
        letter.cursor = records[-1].seq
        for record in records:
            if (
                record.kind == "delivered"
                and isinstance(event := decode(record), ev.Delivered)
                and event.letter == letter.token
            ):
                return await _receive(core, caller, event)
    if not waiting:
        caller.letter = None
        if not caller.cancels:
            raise erased(id)
    return None


async def _receive(core: Core, caller: Caller, receipt: ev.Delivered) -> None:
    caller.letter, caller.until, caller.seq = None, receipt.until, receipt.about
    caller.command = Await(receipt.until, receipt.about)
    if receipt.refused:
        kind = getattr(errors, receipt.refused, None)
        raise (kind if isinstance(kind, type) and issubclass(kind, SegueError) else SegueError)(receipt.reason)
    if caller.feed is not None and receipt.about:
        await _show(core, caller, receipt.about, receipt.about)
    if caller.on_stored is not None:
        caller.on_stored()


def erased(id: str) -> NotFound:
    return NotFound(f"conversation {id!r} was erased while this waited its turn, and so was this.")


def check_not_erased(id: str, state: State, caller: Caller) -> None:
    """A verb that comes back for its turn must not be given one from after an erasure."""
    if (state.seq < caller.seq or caller.nonce not in ("", state.nonce)) and caller.until in ("turn", "seat"):
        raise erased(id)


def _has_come(core: Core, caller: Caller, session: Session) -> bool:
    state = session.state
    if not caller.seq and isinstance(caller.command, Await):
        caller.until, caller.seq = caller.command.until, caller.command.seq
    check_not_erased(session.id, state, caller)
    caller.nonce = state.nonce
    if caller.until == "idle" and any(timer.due <= _clock.now() for timer in state.timers.values()):
        return False  # The holder is about to fire it.
    return reached(state, caller.until, caller.seq) and bool(finish(core, caller, session))


def finish(core: Core, caller: Caller, session: Session) -> Turn:
    """Give the caller the current turn, as the one that it waited for."""
    turn = session.state.turn
    caller.turn = report(session, core.setup, caller.until in ("turn", "stopped"))
    if turn is not None:
        caller.end, caller.superseded = turn.end, turn.cause > caller.seq and caller.until == "turn"
    return caller.turn


async def _stream(core: Core, caller: Caller) -> None:
    """Give the caller's stream what its own turn has done so far."""

    def span(session: Session) -> tuple[int, int] | None:
        state, turn = session.state, session.state.turn
        waits = any(message.seq <= caller.seq for message in state.inbox) and not state.root.steered
        return None if turn is None or waits or turn.cause > caller.seq else (turn.seq, state.seq)

    if caller.feed is not None and (found := await core.journals.view(caller.address.id, span)):
        await _show(core, caller, *found)


async def _show(core: Core, caller: Caller, first: int, last: int) -> None:
    """A feed that is given the last event reads those before it from the store."""
    assert caller.feed is not None
    if not (records := await core.journals.records(caller.address.id, last - 1, 1)):
        raise erased(caller.address.id)
    caller.feed.skip(first - 1)
    caller.feed.push(records)


async def outcome(core: Core, caller: Caller) -> Turn:
    if caller.superseded:
        await _fold_again(core, caller)
    elif not caller.acknowledged:
        await _stream(core, caller)
    turn, end = caller.turn, caller.end
    assert turn is not None
    if caller.error is not None:
        raise caller.error
    if turn.status == "failed" and caller.until == "turn" and end is not None and end.seq > caller.seq:
        raise errors.TurnFailed(f"{turn.agent!r} failed: {turn.reason}", turn) from caller.cause
    return turn


async def _fold_again(core: Core, caller: Caller) -> None:
    """A fold has only its latest turn. Keeping the others, for the rare verb that wants one, would pin each state."""
    now, session = caller.turn, Session(caller.address.id, core.journals.trust)
    while records := await core.store.read(session.id, session.state.seq, PAGE):
        for record in records:
            if record.seq > caller.seq and record.kind in ("began", "cancelled"):
                finish(core, caller, session)
            session.absorb(record)
            if (turn := session.state.turn) is not None and turn.cause > caller.seq:
                assert caller.turn is not None and now is not None
                caller.turn = dataclasses.replace(caller.turn, seq=now.seq, head=now.head)
                return
