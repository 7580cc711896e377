"""Seeded random teams under steering, notices, timers, takeovers and tasks. SEGUE_TEST_SEEDS multiplies the seeds."""

import itertools
import os
import random

import pytest

from segue import Runtime
from segue._kernel.apply import fold
from segue._runtime.runtime import core_of
from segue._stores.memory import MemoryStore
from segue.testing import crash_everywhere
from tests.support.mixing import Crowd, MixedWorld
from tests.support.simulation import snapshot
from tests.support.tasking import TaskWorld

TIMES = int(os.environ.get("SEGUE_TEST_SEEDS", "1"))


@pytest.mark.parametrize("kind", [MixedWorld, TaskWorld])
@pytest.mark.parametrize("seed", range(40 * TIMES))
async def test_what_everyone_writes_at_once_is_acted_on_once_and_no_agent_talks_over_a_person(
    kind, seed, clock, caplog
):
    world, store = kind(seed), MemoryStore()
    crowd = Crowd(world, random.Random(seed), clock)
    runtimes = [Runtime(world.root, store=store, **world.options) for _ in range(1 + (seed % 4 == 0))]
    for _ in range(10):
        await crowd.burst(runtimes)
    events = await crowd.wind_up(runtimes[0].conversation("c"))
    for event in events:
        event.conversation = ""
    assert snapshot(core_of(runtimes[0]).journals.sessions._kept["c"].state) == snapshot(fold(events))
    for runtime in runtimes:
        await runtime.close()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize(("kind", "acts"), [(MixedWorld, 7), (TaskWorld, 3)])
@pytest.mark.parametrize("seed", range(4 * TIMES))
async def test_the_same_holds_through_a_crash_after_every_event(kind, acts, seed, clock):
    orders = itertools.count()

    async def scenario(start):
        world = kind(seed, next(orders))
        crowd, chat = (
            Crowd(world, random.Random(seed), clock),
            start(world.root, on_doubt=lambda _: None, **world.options),
        )
        for _ in range(acts):
            await crowd.act(chat, chat.wait)
            await chat.wait()
        await crowd.wind_up(chat)

    assert await crash_everywhere(scenario) > 10
