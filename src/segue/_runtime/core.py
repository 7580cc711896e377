"""The runtime's inner interface: what the server, the cluster and the command line may use besides the public verbs."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from msgspec import Struct

from .._journal.feed import Feed
from .._journal.journals import Journals
from .._kernel import events as ev
from .._kernel.errors import SegueError
from .._kernel.masking import mask_record
from .._stores.protocol import Store
from .commands import Await, Cancel, Command, LateResult, Send
from .setup import Address, Setup
from .turn import Turn, report

log = logging.getLogger("segue")
log.addFilter(mask_record)


class Caller(Struct, eq=False):
    """One verb, from the moment that it is called until it returns."""

    address: Address
    command: Command
    feed: Feed | None = None
    on_stored: Callable[[], object] | None = None
    """For `wait=False`. Any thread may call it, and more than once."""
    until: ev.Until = "turn"
    seq: int = 0
    """With `until`, what it waits for, once its command is stored."""
    nonce: str = ""
    """The conversation's at that time. An erasure changes it."""
    letter: "Posting | None" = None
    """Its command, while that waits in the store."""
    by_letter: bool = False
    """It is following a holder in another process."""
    reply: "asyncio.Future[Any] | None" = None
    """What it awaits, while another verb of this process holds the conversation."""
    acknowledged: bool = False
    leads: bool = False
    """It got the lease itself."""
    told: list[str] | None = None
    """What earlier turns said, if this verb set them going."""
    turn: Turn | None = None
    end: ev.Ended | None = None
    """The event that ended `turn`."""
    superseded: bool = False
    """`turn` is a later one than its own."""
    cause: BaseException | None = None
    """The exception behind a failed turn."""
    error: BaseException | None = None
    gives_way: int = 0
    """The journal's length when the lease was given up for a sender in another process, who should get it first."""

    @property
    def cancels(self) -> bool:
        command = self.command
        return isinstance(command, Cancel) or (isinstance(command, Await) and command.until == "stopped")

    @property
    def awaits_turn(self) -> bool:
        """It waits for its message's turn, while another verb of this process leads."""
        sends = self.until == "turn" and isinstance(self.command, (Send, Await))
        return sends and self.reply is not None and not self.reply.done()


class Posting(Struct):
    """A command that waits in the store for a holder in another process."""

    token: str
    number: int
    cursor: int
    """No receipt for it is at or before this event."""


class Engine(Protocol):
    """Who carries a verb out."""

    def check(self, store: Store) -> None:
        """Raise `DefinitionError` if it cannot work with this store."""

    async def submit(self, core: "Core", caller: Caller) -> Turn: ...

    async def close(self) -> None: ...


class Core:
    """A runtime without its public face."""

    def __init__(self, setup: Setup, journals: Journals, engine: Engine, options: dict[str, Any]) -> None:
        self.setup, self.journals, self.engine = setup, journals, engine
        self.team, self.store = setup.team, journals.store
        self.sealed = not getattr(engine, "_remote", False)
        """A letter must be sealed with the chain's key. A cluster's clients need not have that key."""
        self.options = options
        """The arguments that the runtime was built with."""

    async def status(self, id: str) -> Turn:
        return await self.journals.view(id, partial(report, setup=self.setup))

    def record_late(self, address: Address, late: LateResult) -> None:
        """Store what a tool returned after its caller had stopped waiting. Its thread may have outlived the loop."""

        async def record() -> None:
            try:
                await self.engine.submit(self, Caller(address, late))
            except SegueError as error:
                log.error("a late result of %r in %r was not recorded: %s", late.result.tool, address.id, error)
            if self.journals.closed:
                await self.store.close()

        if asyncio._get_running_loop() is None:
            self.journals.closed = True
            asyncio.run(record())
        else:
            self.journals.spawn(record())
