"""Waiting for a `deps` function, in such a way that a cancel or an erasure need not wait for it too."""

import asyncio
from contextlib import suppress

from ..._kernel.errors import NotPending, StoreError
from ..commands import Cancel, Command, Decide, LateResult
from ..core import Caller
from ..setup import Address
from .desk import Desk


async def make_deps(desk: Desk, address: Address) -> bool:
    """False if the wait was cut short. The function runs in the verb's own task, where it may set context variables."""
    wait = desk.making_deps = asyncio.timeout(None)
    try:
        async with wait:
            desk.run.lookup.change_deps(await desk.run.setup.deps_for(address, desk.state))
    except TimeoutError:
        if not wait.expired():
            raise
        return False
    finally:
        desk.making_deps = None
    return True


async def first_deps(desk: Desk, caller: Caller) -> None:
    """For the verb that took the lease. Its command is not stored yet, so the mail is looked at and not admitted.

    If a cancel is among it, the holder does without deps: it stores its command, and stays only to cancel.
    """
    hold, command = desk.hold, caller.command

    def look() -> None:
        posted = next((item for item in list(hold.mail) if _stops_all(item[0].command) and not item[1].done()), None)
        if posted is not None:
            hold.mail.remove(posted)
            hold.mail.appendleft(posted)
        if posted is not None or hold.evicted:
            desk.drop_deps()
        elif hold.letters:
            desk.core.journals.spawn(_look_at_letters(desk))

    def look_if_waiting() -> None:
        if desk.making_deps is not None and hold.on_mail is look:
            look()

    if not isinstance(command, LateResult):  # It has no sender who could try again.
        hold.on_mail = look
        hold.loop.call_soon(look_if_waiting)
    try:
        if await make_deps(desk, caller.address):
            return
    finally:
        hold.on_mail = None
    if isinstance(command, Decide):  # Guards and toolsets would need the deps.
        raise NotPending(f"pause {command.pause!r} was not settled, because conversation {hold.id!r} was cancelled.")
    desk.wind()


async def _look_at_letters(desk: Desk) -> None:
    wait = desk.making_deps
    with suppress(StoreError):  # The holder will meet that itself.
        for _, sealed in await desk.core.store.letters(desk.hold.id):
            if desk.making_deps is wait and (letter := desk.unsealed(sealed)) and _stops_all(letter.command):
                desk.drop_deps()


def _stops_all(command: Command) -> bool:
    return isinstance(command, Cancel) and not (command.task or command.timer)
