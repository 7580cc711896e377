"""The side of budgets that the fold cannot know: the time now, and the leaves that are running.

A leaf is a call to a model or to a tool.
"""

import asyncio
import math
from itertools import chain
from operator import attrgetter

from ... import _clock
from ..._kernel import events as ev
from ..._kernel.budget import Meter
from ..._kernel.frames import Frame
from .loop import Loop

_METERS, _TIMED = attrgetter("meters"), attrgetter("timed")


class Budgets(Loop):
    _running: list[Meter]
    """Each meter, once for each of its leaves that is running. The latest come first, so none looks past old tasks."""
    _waiting: "list[tuple[tuple[Meter, ...], asyncio.Future[None]]]"

    @property
    def clock(self) -> float:
        return self.state.clock + max(0.0, _clock.now() - self.state.at)

    def keep_time(self) -> None:
        """Call this before an event from outside. The fold takes the gap before one for a wait, and leaves it out."""
        if any(map(_TIMED, chain.from_iterable(map(_METERS, self.busy)))):
            self.writer.emit(self.state.root, ev.Delivered(""))

    def spend(self, frame: Frame, meter: Meter, limit: str) -> str:
        """Record that a budget has run out, and describe it."""
        if not meter.spent:
            self.writer.emit(frame, ev.Spent(limit, meter.edge))
        return meter.describe()

    def overtime(self, meter: Meter) -> str:
        seconds = meter.limits.seconds
        return "seconds" if seconds is not None and self.clock - meter.since >= seconds else ""

    def time_limit(self, meters: tuple[Meter, ...]) -> tuple[float, Meter] | None:
        """The seconds that a leaf has left, and the budget that says so."""
        least = None
        for meter in meters:
            if meter.limits.seconds is not None:
                left = meter.limits.seconds - (self.clock - meter.since)
                if least is None or left < least[0]:
                    least = (left, meter)
        return least

    def enter(self, meters: tuple[Meter, ...]) -> bool:
        """Count a running leaf. If there is no room, await `queue` instead. Pair it with `leave`."""
        if running := self._running:
            for meter in meters:
                most = meter.limits.concurrency or math.inf
                if len(running) >= most and running.count(meter) >= most:
                    return False
        running[:0] = meters
        return True

    async def queue(self, meters: tuple[Meter, ...]) -> None:
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((meters, admitted))
        try:
            await self.commit()
            await admitted
        except BaseException:
            if not admitted.cancel() and not admitted.cancelled():
                self.leave(meters)
            raise

    def leave(self, meters: tuple[Meter, ...]) -> None:
        for meter in meters:
            self._running.remove(meter)
        if self._waiting:
            self._admit()

    def _admit(self) -> None:
        """A leaf can free a branch's place and the turn's at once, and two others may each have wanted one of them."""
        turn, index, tasks = self.state.meter, 0, self.state.root.working
        while index < len(self._waiting) and (
            tasks or self._running.count(turn) < (turn.limits.concurrency or math.inf)
        ):
            wanted, admitted = self._waiting[index]
            if not admitted.done() and self.enter(wanted):
                admitted.set_result(None)
                del self._waiting[index]
            else:
                index += 1
