"""How many calls go to a server at once, and how often.

A gate admits calls in order. When the server answers 429, the gate narrows to the calls that are still in flight, since
that is how many the server takes. It widens again by trying one more, and tries less often each time that this fails.
A new gate opens in a few quick steps, so that a small server refuses only the first of a crowd, and the rest, who were
told no delay, keep it busy.
"""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Hashable

_MEMORY = 60.0
"""Seconds for which an answer shows that the server is serving, and after which an unused gate is forgotten."""
_FIRST_LIMIT, _OPENING_FACTOR, _OPENING_SECONDS = 64, 4, 0.2
_MOST_STRIKES = 3
_MOST_PATIENCE = 64
_SWEEP_EVERY = 256


class Gate:
    def __init__(self, concurrency: int | None, per_minute: float | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._most = concurrency or math.inf
        self._limit: float = concurrency or _FIRST_LIMIT
        self._opening: asyncio.TimerHandle | None = None
        self._interval = 60 / per_minute if per_minute else 0.0
        self._pace = asyncio.Lock()
        self._next = self._used = self._loop.time()
        self._queue: deque[asyncio.Future[None]] = deque()
        self._active = 0
        self._floor = math.inf
        """The limit after the latest refusal."""
        self._patience = 1
        """How many rounds of answers must come before one call more is tried."""
        self._answers = 0
        # A key may have no quota at all for one model, so signs of life are kept for each.
        self._flying: Counter[str] = Counter()
        self._strikes: Counter[str] = Counter()
        self._answered: dict[str, float] = {}

    @property
    def alone(self) -> bool:
        return self._active == 1

    @property
    def stale(self) -> bool:
        idle = not (self._active or self._pace.locked()) and self._loop.time() > max(self._used, self._next) + _MEMORY
        return idle or self._loop.is_closed()

    async def enter(self, model: str, again: bool = False) -> float:
        """Wait for a place, and say how many seconds that took. A call that is tried again goes first."""
        start = self._used = self._loop.time()
        if self._interval:
            waited = self._pace.locked() or self._next > start
            async with self._pace:
                await asyncio.sleep(self._next - self._loop.time())
                waited = await self._admitted(again) or waited
                self._next = self._loop.time() + self._interval
        else:
            waited = await self._admitted(again)
        self._flying[model] += 1
        return self._loop.time() - start if waited else 0.0

    def leave(self, model: str) -> None:
        self._flying[model] -= 1
        self._used = self._loop.time()
        self._release()

    def answered(self, model: str) -> None:
        self._strikes[model], self._answered[model] = 0, self._loop.time()
        self._answers += 1
        past = self._answers - self._floor * self._patience
        if past == 0 or past > self._floor:  # one call more, and after a round with no refusal, one for each answer
            self._limit = min(self._limit + 1, self._most)

    def refused(self, model: str) -> bool:
        """Narrow after a 429. True if the call was only crowded out, by others that the server is serving."""
        if self._flying[model] == 1:
            self._strikes[model] += 1
        if self._strikes[model] >= _MOST_STRIKES and self._loop.time() > self._answered.get(model, -math.inf) + _MEMORY:
            # Nothing gets through, so queueing would only make every caller wait for its own failure.
            if self._strikes[model] == _MOST_STRIKES:
                self._limit, self._floor = self._most, math.inf
            return False
        self._limit = min(self._limit, max(1, self._active - 1))
        self._patience = min(2 * self._patience, _MOST_PATIENCE) if self._limit == self._floor > 1 else 1
        self._floor, self._answers = self._limit, 0
        return not self.alone or bool(self._queue) or self._pace.locked()

    async def _admitted(self, again: bool) -> bool:
        if self._active < self._limit and not self._queue:
            self._active += 1
            return False
        place = self._loop.create_future()
        (self._queue.appendleft if again else self._queue.append)(place)
        self._open_soon()
        try:
            await place
        except asyncio.CancelledError:
            if not place.cancelled():  # the place was given just before
                self._release()
            raise
        return True

    def _open_soon(self) -> None:
        if self._queue and self._limit < self._most and self._floor == math.inf and self._opening is None:
            self._opening = self._loop.call_later(_OPENING_SECONDS, self._open)

    def _open(self) -> None:
        self._opening = None
        if self._floor == math.inf:
            self._limit *= _OPENING_FACTOR
            self._admit()
            self._open_soon()

    def _release(self) -> None:
        self._active -= 1
        self._admit()

    def _admit(self) -> None:
        while self._queue and self._active < self._limit:
            place = self._queue.popleft()
            if not place.cancelled():
                self._active += 1
                place.set_result(None)


# Gates outlive providers, so that a `Model` that is made afresh for each call still shares one.
_gates: dict[Hashable, Gate] = {}


def gate_for(server: Hashable, model: str, concurrency: int | None, per_minute: float | None) -> Gate:
    """The gate for a server and key in this event loop. A model with limits of its own has a gate of its own."""
    key = (asyncio.get_running_loop(), server, (concurrency or per_minute) and (model, concurrency, per_minute))
    gate = _gates.get(key)
    if gate is None or gate.stale:
        if len(_gates) % _SWEEP_EVERY == 0:
            for old in [each for each, known in list(_gates.items()) if known.stale]:
                _gates.pop(old, None)
        gate = _gates[key] = Gate(concurrency, per_minute)
    return gate
