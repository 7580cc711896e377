"""The loop that sees a verb through, and the engine that carries verbs out in the process that calls them."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from .._journal.hold import Hold
from .._journal.journals import Visit
from .._journal.mailbox import Mailbox, busy
from .._stores.protocol import Store
from .commands import Resume, Send
from .core import Caller, Core
from .turn import Turn
from .verbs import letters
from .verbs.drive import Driver

_GIVE_WAY_SECONDS = 1.0
"""How long a sender in another process has to take the lease that was given up for it. It may have died."""


Attempt = Callable[[Core, Caller, Visit], Awaitable[Turn | None]]
"""Carries a verb out, or gives None if another process has the conversation. The command has then been left for it."""


async def pursue(core: Core, caller: Caller, attempt: Attempt | None = None) -> Turn:
    """Try, follow the holder for a moment, and try again, so that no verb depends on another's surviving.

    Without `attempt`, the verb is carried out in this process.
    """
    with Visit(core.journals, caller.address.id) as visit:
        try:
            while True:
                if turn := await (attempt or _try_here)(core, caller, visit) or await letters.follow(core, caller):
                    return turn
        except asyncio.CancelledError:
            sent = caller.letter is not None or (caller.until == "turn" and caller.seq > 0)
            if attempt is None and caller.by_letter and sent and not core.journals.closed:
                core.journals.spawn(pursue(core, replace(caller, feed=None)))  # The holder may count on its sender.
            raise
        except Exception:
            await letters.withdraw(core, caller)
            raise


class Local:
    submit = staticmethod(pursue)

    def check(self, store: Store) -> None:
        pass

    async def close(self) -> None:
        pass


async def _try_here(core: Core, caller: Caller, visit: Visit) -> Turn | None:
    """A verb holds the conversation if it can. Otherwise its command goes to the holder, and it waits."""
    journals, id = core.journals, caller.address.id
    while True:
        # While its letter is unread, a verb has only to see that somebody reads the letters.
        acting = caller if caller.letter is None else Caller(caller.address, caller.command)
        hold = Hold(journals, id)
        if (first := journals.holds.setdefault(id, hold)) is hold:
            served = (driver := await _open(core, hold, acting)) is not None and await driver.lead(acting, visit)
        else:
            served = await _post(first, acting, visit)
        if served and acting is caller:
            return await letters.outcome(core, caller)
        if caller.gives_way:
            await core.store.wait(id, caller.gives_way, _GIVE_WAY_SECONDS)
            caller.gives_way = 0
        if served or first is hold:
            return None


async def _open(core: Core, hold: Hold, caller: Caller) -> Driver | None:
    """None if another process has the conversation. The command is left for it, ahead of later ones from here."""
    driver = None
    try:
        hold.lease = await core.store.acquire(hold.id, hold.evict, hold.letter_came)
        if hold.lease is not None:
            driver = Driver(core, hold, await hold.write())
            await driver.open(caller)
            return driver
        await letters.deposit(core, caller)
    except BaseException:
        await (driver or hold).leave()
        raise
    await hold.leave()
    return None


async def _post(holder: Mailbox, caller: Caller, visit: Visit) -> bool:
    """False if the holder left before this verb could return."""
    command = caller.command
    if isinstance(command, Resume) and command.crashed_only:
        raise busy(holder.id)
    if isinstance(command, Send) and command.arrived is None and holder.state is not None:
        command.arrived = holder.state.seq
    future = holder.post(caller)
    try:
        outcome = await future
    except asyncio.CancelledError:
        if future.done() and not future.cancelled() and not future.exception() and isinstance(future.result(), Driver):
            future.result().give_back(caller)
        raise
    if isinstance(outcome, Driver):
        return await outcome.take_over(caller, visit)
    return outcome is not None
