"""How the verbs of one process reach the one among them that holds a conversation. Any thread may post."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

from .._kernel.errors import Busy
from .._kernel.frames import State
from .._stores.common import call_on, settle
from .session import Session

MAX_QUEUE = 1000


def busy(id: str) -> Busy:
    return Busy(f"conversation {id!r} is in the middle of a turn. Try again when that has ended.")


def reply(future: "asyncio.Future[Any]", outcome: object) -> None:
    _soon(future.get_loop(), settle, future, outcome)


def _soon(loop: asyncio.AbstractEventLoop, function: Callable[..., object], *arguments: object) -> None:
    """Waking another thread's loop takes system calls, and most mail stays in its own."""
    if asyncio._get_running_loop() is loop:
        loop.call_soon(function, *arguments)
    else:
        call_on(loop, function, *arguments)


class Mailbox:
    id: str
    loop: asyncio.AbstractEventLoop
    mail: "deque[tuple[Any, asyncio.Future[Any]]]"
    """What has been posted, each with the future that its sender awaits. None as its result means: try again."""
    behind: "tuple[asyncio.Future[None], ...]" = ()
    """Those who want the conversation to themselves."""
    state: State | None = None
    on_mail: Callable[[], object] | None = None
    letters = False
    """Another process may have left a command in the store."""
    evicted = False
    """Somebody wants to erase the conversation. The holder is to cancel everything and leave."""
    over = False

    def post(self, item: object) -> "asyncio.Future[Any]":
        if len(self.mail) >= MAX_QUEUE:
            raise busy(self.id)
        future = asyncio.get_running_loop().create_future()
        self.mail.append((item, future))
        if self.over:  # The holder left on another thread, and may have looked before this was added.
            self.bounce()
        else:
            _soon(self.loop, self.ring)
        return future

    async def left(self, timeout: float) -> None:
        """Wait until the holder has left. The timeout covers a wake-up that is lost between two threads."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.behind += (future,)
        try:
            if not self.over:
                await asyncio.wait([future], timeout=timeout)
        finally:
            self.behind = tuple(other for other in self.behind if other is not future)

    async def stored(self) -> Session | None:
        """The holder's own fold, at a moment when it has nothing that the store lacks."""
        return None

    def ring(self) -> None:
        if self.on_mail is not None:
            self.on_mail()

    def letter_came(self) -> None:
        self.letters = True
        self.ring()

    def evict(self, _seq: int = 0) -> None:
        self.evicted = True
        call_on(self.loop, self.ring)

    def bounce(self) -> None:
        for future in self.behind:
            reply(future, None)
        try:
            while True:
                reply(self.mail.popleft()[1], None)
        except IndexError:
            pass
