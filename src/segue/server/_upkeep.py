"""What the server does unasked: it takes up the turns that dead processes left, and expires overdue approvals."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from .._runtime.runtime import GRACE_SECONDS, Runtime, core_of

RECOVER_SECONDS = 10.0
_PASSES_AT_ONCE = 8
log = logging.getLogger("segue")


class Upkeep:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.grace = GRACE_SECONDS
        self._loop: asyncio.Task[None] | None = None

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
        while not core_of(self.runtime).journals.closed and core_of(self.runtime).team.root is not None:
            passes = [task for task in passes if not task.done()]
            if len(passes) < _PASSES_AT_ONCE:
                passes.append(core_of(self.runtime).journals.spawn(self._recover()))
            await asyncio.sleep(RECOVER_SECONDS)

    async def _recover(self) -> None:
        try:
            await self.runtime.recover()
        except Exception as error:
            log.error("unfinished conversations could not be looked for: %s", error)
