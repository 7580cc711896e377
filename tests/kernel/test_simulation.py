"""Seeded random teams. SEGUE_TEST_SEEDS multiplies the number of seeds."""

import asyncio
import itertools
import os
import random
from contextlib import suppress

import pytest

from segue import NotPending, Runtime, TurnFailed
from segue._kernel.apply import fold
from segue._kernel.codec import decode
from segue._runtime.runtime import core_of
from segue._stores.memory import MemoryStore
from segue.testing import crash_everywhere
from tests.support.simulation import World, check_decided_here, settle, snapshot

TIMES = int(os.environ.get("SEGUE_TEST_SEEDS", "1"))
TOOLS = ("wire", "freeze", "ask_user")


async def act(chat, rng, sent):
    """One thing that a user, a reviewer or an operator might do now."""
    turn, roll = await chat.status(), rng.random()
    with suppress(TurnFailed):
        if turn.pending and roll < 0.75:
            await settle(chat, rng.choice(turn.pending), rng)
        elif turn.pending and roll < 0.8:
            await chat.cancel()
        elif turn.status == "failed" and roll < 0.5:
            await chat.resume()
        else:
            sent.append(f"message {len(sent)}")
            await chat.send(sent[-1])


@pytest.mark.parametrize("batch", range(4))
async def test_random_teams_with_restarts_keep_one_floor_and_a_state_that_equals_the_fold(batch):
    for seed in range(batch * 50 * TIMES, (batch + 1) * 50 * TIMES):
        world, rng, store, sent = World(seed), random.Random(seed), MemoryStore(), []
        runtime = Runtime(world.root, store=store, **world.options)
        for _ in range(10):
            if rng.random() < 0.3:
                runtime = Runtime(world.root, store=store, **world.options)
            chat = runtime.conversation("c")
            await act(chat, rng, sent)
            folded = fold(map(decode, await store.read("c")))
            assert snapshot(core_of(runtime).journals.sessions._kept["c"].state) == snapshot(folded), seed
        world.check(events := await chat.events())
        assert [event.text for event in events if event.kind == "received"] == sent


@pytest.mark.parametrize("seed", range(12 * TIMES))
async def test_random_teams_survive_a_crash_after_every_event(seed):
    orders = itertools.count()

    async def scenario(start):
        world, rng, sent = World(seed, next(orders)), random.Random(seed), []
        chat = start(world.root, on_doubt=lambda _: None, **world.options)
        for _ in range(4):
            await act(chat, rng, sent)
        events = await chat.events()
        world.check(events)
        assert [event.text for event in events if event.kind == "received"] == sent
        assert (await chat.status()).status != "running"

    assert await crash_everywhere(scenario) > 10


@pytest.mark.parametrize("seed", range(3 * TIMES))
async def test_a_message_or_a_cancel_can_follow_a_crash_at_any_event(seed):
    world = World(seed)
    chat = Runtime(world.root, **world.options).conversation()
    rng = random.Random(seed)
    for _ in range(5):
        await act(chat, rng, [])
    for at in range(1, (await chat.status()).seq + 1):
        for cancel in (False, True):
            fork = await chat.fork(at=at)
            if cancel:
                assert not (await fork.cancel()).pending
            try:
                turn = await fork.send("after")
            except TurnFailed as failure:
                turn = failure.turn
            assert turn.status != "running" and "would refuse" not in repr(await fork.events(after=at))


async def decided_worlds(count):
    """Conversations in which something was let through, and then an ungated tool ran."""
    for seed in itertools.count():
        world, rng, store = World(seed), random.Random(seed), MemoryStore()
        runtime = Runtime(world.root, store=store, **world.options)
        chat = runtime.conversation("c")
        for _ in range(5):
            await act(chat, rng, [])
        gates = {e.call for e in await chat.events() if e.kind == "paused" and e.pause.tool not in TOOLS}
        later = itertools.dropwhile(lambda e: e.kind != "decided" or e.call not in gates, await chat.events())  # noqa: B023
        if any(event.kind == "started" and event.tool == "pay" for event in later):
            yield seed, runtime, chat
            if not (count := count - 1):
                return


async def test_a_fork_at_any_event_runs_nothing_on_the_originals_decisions():
    renewals = 0
    async for seed, runtime, chat in decided_worlds(10 * TIMES):
        for at in range(1, (await chat.status()).seq + 1):
            fork, rng = await chat.fork(at=at), random.Random(f"{seed} {at}")
            with suppress(TurnFailed):
                await fork.resume()
            for _ in range(2):
                assert all(pause.fork == "c" for pause in (await fork.status()).pending)
                await act(fork, rng, [])
            events = await fork.events()
            check_decided_here(events)
            renewals += any(e.kind == "paused" and (e.pause.kind, e.pause.tool) == ("approval", "pay") for e in events)
            folded = fold(map(decode, await core_of(runtime).store.read(fork.id)))
            assert snapshot(core_of(runtime).journals.sessions._kept[fork.id].state) == snapshot(folded), (seed, at)
            await fork.delete()
    assert renewals > 10


def test_a_snapshot_sees_fields_that_it_was_never_told_of():
    state = fold([])
    before = snapshot(state)
    state.root.strikes += 1
    assert [path for path, value in snapshot(state).items() if before[path] != value] == ["state.root.strikes"]
    state.novel = []
    assert "state.novel" in snapshot(state)


async def paused_worlds(count, pauses):
    for seed in itertools.count():
        world = World(seed)
        with suppress(TurnFailed):
            if len((await Runtime(world.root, **world.options).conversation().send("go")).pending) == pauses:
                yield seed
                if not (count := count - 1):
                    return


class Distant(MemoryStore):
    """What it reads takes a moment to arrive, so two unlocked writers would both act on a stale journal."""

    async def read(self, *args):
        records = await super().read(*args)
        await asyncio.sleep(0)
        return records


async def test_every_subset_of_decisions_in_every_order_by_racing_runtimes():
    async for seed in paused_worlds(4 * TIMES, 3):
        subsets = [order for size in range(4) for order in itertools.permutations(range(3), size)]
        for subset in subsets:
            world, store = World(seed), Distant()
            chats = [Runtime(world.root, store=store, **world.options).conversation("c")]
            pending = (await chats[0].send("go")).pending
            for index in subset:
                chats = [Runtime(world.root, store=store, **world.options).conversation("c") for _ in range(2)]
                racing = [settle(chat, pending[index], random.Random(index)) for chat in chats]
                ends = await asyncio.gather(*racing, return_exceptions=True)
                assert sum(isinstance(end, NotPending) for end in ends) == 1, ends
            still_open = {pause.id for pause in (await chats[-1].status()).pending}
            assert [pause.id in still_open for pause in pending] == [index not in subset for index in range(3)]
            with suppress(TurnFailed):
                await chats[-1].send("never mind")
            world.check(await chats[0].events())
