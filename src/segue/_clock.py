"""The one clock of events, deadlines and timers. Call it as `_clock.now()`, so that a test can replace it."""

from time import time

now = time
