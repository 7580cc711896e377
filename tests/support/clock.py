"""A clock that a test can put forward."""

import time

import pytest

from segue import _clock


class Clock:
    ahead = 0.0

    def __call__(self):
        return time.time() + self.ahead

    def advance(self, seconds):
        self.ahead += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(_clock, "now", fake := Clock())
    return fake
