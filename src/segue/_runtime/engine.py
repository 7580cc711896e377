"""The engine that carries verbs out in the process that calls them."""

import asyncio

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


class Local:
    def check(self, store: Store) -> None:
        pass

    async def submit(self, core: Core, caller: Caller) -> Turn:
        """A verb holds the conversation if it can. Otherwise its command goes to the holder, and it waits.

        Whenever a holder leaves first, the verb tries again, and so no verb depends on another's surviving.
        """
        journals, id = core.journals, caller.address.id
        with Visit(journals, id) as visit:
            try:
                while True:
                    # While its letter is unread, a verb has only to see that somebody reads the letters.
                    acting = caller if caller.letter is None else Caller(caller.address, caller.command)
                    hold = Hold(journals, id)
                    first = journals.holds.setdefault(id, hold)
                    served = await (_hold(core, hold, acting, visit) if first is hold else _post(first, acting, visit))
                    if served and acting is caller:
                        return await letters.outcome(core, caller)
                    if caller.gives_way:
                        await core.store.wait(id, caller.gives_way, _GIVE_WAY_SECONDS)
                        caller.gives_way = 0
                    if (served or first is hold) and (turn := await letters.follow(core, caller)) is not None:
                        return turn
            except asyncio.CancelledError:
                sent = caller.letter is not None or (caller.until == "turn" and caller.seq > 0)
                if caller.by_letter and sent and not journals.closed:  # The holder may be counting on its sender.
                    journals.spawn(self.submit(core, replace(caller, feed=None)))
                raise
            except Exception:
                await letters.withdraw(core, caller)
                raise

    async def close(self) -> None:
        pass


async def _hold(core: Core, hold: Hold, caller: Caller, visit: Visit) -> bool:
    """False if the verb cannot return yet.

    If another process has the conversation, the command is left for it, ahead of later ones from here.
    """
    driver = None
    try:
        hold.lease = await core.store.acquire(hold.id, hold.evict, hold.letter_came)
        if hold.lease is None:
            await letters.deposit(core, caller)
        else:
            driver = Driver(core, hold, await hold.write())
            await driver.open(caller)
    except BaseException:
        await (hold.leave() if driver is None else driver.leave())
        raise
    if driver is None:
        await hold.leave()
        return False
    return await driver.lead(caller, visit)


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
