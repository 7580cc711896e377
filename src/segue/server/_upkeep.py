"""What the server does unasked: it takes up the turns that dead processes left, and meets timers and deadlines."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from fastapi import FastAPI

from .. import _clock
from .._kernel.errors import Busy
from .._runtime.commands import Resume
from .._runtime.core import Caller
from .._runtime.runtime import GRACE_SECONDS, Runtime, core_of
from .._runtime.setup import Address
from .._stores.protocol import Query

RECOVER_SECONDS = 10.0
TICK_SECONDS = 0.25
"""How often the index is asked for what is due. Any process may have set a timer, so there is nobody to tell of one."""
_PASSES_AT_ONCE = 8
_WAKES_AT_ONCE = 256
log = logging.getLogger("segue")


class Upkeep:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.grace = GRACE_SECONDS
        self._loop: asyncio.Task[None] | None = None
        self._waking: set[str] = set()
        self._stuck: set[str] = set()
        """Those that could not be woken. They are left to the next pass, which logs why."""

    async def start(self) -> None:
        """Each request calls this too, because a mounted app is not told that its host has started."""
        if self._loop is None or self._loop.done():
            self._loop = asyncio.create_task(self._keep())

    def stop(self) -> None:
        if self._loop is not None:
            self._loop.cancel()

    @asynccontextmanager
    async def lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        await self.runtime.__aenter__()
        await self.start()
        try:
            yield
        finally:
            self.stop()
            await self.runtime.close(grace=self.grace)

    async def _keep(self) -> None:
        # A pass lasts as long as the turns that it took up, so the next does not wait for it.
        passes: list[asyncio.Task[None]] = []
        core, next_pass = core_of(self.runtime), 0.0
        while not core.journals.closed and core.team.root is not None:
            if monotonic() >= next_pass:
                passes, next_pass = [task for task in passes if not task.done()], monotonic() + RECOVER_SECONDS
                self._stuck.clear()
                if len(passes) < _PASSES_AT_ONCE:
                    passes.append(core.journals.spawn(self._recover()))
            await asyncio.sleep(TICK_SECONDS)
            try:
                await self.tick()
            except Exception as error:  # The next pass meets it too, and reports it.
                log.debug("timers could not be looked for: %s", error)

    async def tick(self) -> None:
        """Wake each conversation that has something due. Timers that are not due are never read."""
        journals = core_of(self.runtime).journals
        if journals.closed:
            return
        async for row in journals.scan(Query(due=_clock.now())):
            if len(self._waking) >= _WAKES_AT_ONCE:
                return
            if row.id not in self._waking and row.id not in self._stuck:
                self._waking.add(row.id)
                journals.spawn(self._wake(row.id))

    async def _wake(self, id: str) -> None:
        core = core_of(self.runtime)
        try:
            await core.engine.submit(core, Caller(Address(id), Resume(crashed_only=True)))
        except Busy:
            pass  # Its writer keeps its time.
        except Exception:
            self._stuck.add(id)
        finally:
            self._waking.discard(id)

    async def _recover(self) -> None:
        try:
            await self.runtime.recover()
        except Exception as error:
            log.error("unfinished conversations could not be looked for: %s", error)
