"""Time limits that run out when a test says so. A short real one may also run out too early, on a busy machine."""

import asyncio

import pytest

from tests.support.scripts import until

LONG = 77_000
"""The seconds to give a limit that the test will end itself."""


class _Long(asyncio.Timeout):
    def __init__(self, when, listed):
        super().__init__(when)
        self._listed = listed

    async def __aenter__(self):
        self._listed.add(self)
        return await super().__aenter__()

    async def __aexit__(self, *error):
        self._listed.discard(self)
        return await super().__aexit__(*error)


class Limits:
    def __init__(self):
        self.open = set()

    def timeout(self, delay):
        return self.timeout_at(None if delay is None else asyncio.get_running_loop().time() + delay)

    def timeout_at(self, when):
        left = 0 if when is None else when - asyncio.get_running_loop().time()
        return _Long(when, self.open) if 0.9 * LONG < left < 1.1 * LONG else asyncio.Timeout(when)

    async def run_out(self):
        """End the `LONG` limit that is due first, once there is one."""
        await until(lambda: self.open)
        first = min(self.open, key=asyncio.Timeout.when)
        self.open.remove(first)
        first.reschedule(0)


@pytest.fixture
def limits(monkeypatch):
    fake = Limits()
    monkeypatch.setattr(asyncio, "timeout", fake.timeout)
    monkeypatch.setattr(asyncio, "timeout_at", fake.timeout_at)
    return fake
