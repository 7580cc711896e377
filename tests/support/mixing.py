"""Random teams with people on them, to which users, webhooks, timers and operators all write at once."""

import asyncio
from collections import Counter
from contextlib import suppress

from segue import (
    Busy,
    Context,
    InvalidInput,
    NotFound,
    NotPending,
    Person,
    TurnFailed,
    delegate,
    detour,
    handoff,
    retry,
    take_back,
    tool,
)
from segue._kernel.apply import fold
from tests.support.simulation import World

DELAY = 1000
"""The seconds of every timer and deadline. Only a test's clock gets that far."""


class MixedWorld(World):
    failures = (*World.failures, "Not asked", "nobody took", "a person took")

    def __init__(self, seed, order=0):
        self.people = [Person("support", deadline=DELAY), Person("manager", deadline=DELAY)]
        super().__init__(seed, order)
        self.options["agents"][:0] = self.people

    def _equip(self, rng, names):
        @tool(external=True)
        def clipboard() -> str: ...

        @tool
        def remind(ctx: Context):
            ctx.post("a tool's notice", after=rng_after)

        @tool(approvers=2, on_message="hold")
        def close_account():
            return "closed"

        rng_after = rng.choice([None, DELAY])
        rungs = rng.sample([retry(1, delay=0), "manager", rng.choice(names), take_back()], rng.randint(0, 2))
        edge = rng.choice([handoff, detour, detour, delegate])
        extras = rng.sample([clipboard, remind, close_account], 2)
        return [*super()._equip(rng, names), edge("support", on_failure=rungs), *extras]

    def _check_stack(self, events):
        """An operator can put any agent on top, so the stack is held only to its shape."""
        state = fold([])
        for event in events:
            stack = fold([event], state).root.stack
            assert [seat.back is not None for seat in stack] == [n > 0 for n in range(len(stack))]
            assert len({seat.agent for seat in stack}) == len(stack)

    def check(self, events):
        super().check(events)
        floor = self._of_the_floor(events)
        check_silence(floor)
        check_steering(floor)

    def _of_the_floor(self, events):
        return events


class Crowd:
    """Everyone who writes to one conversation. `acknowledged` has each text that a verb has returned for."""

    def __init__(self, world, rng, clock):
        self.world, self.rng, self.clock = world, rng, clock
        self.acknowledged, self.timers, self._count = [], [], 0

    async def act(self, chat, recover):
        rng, self._count = self.rng, self._count + 1
        text, roll, wait = f"item {self._count}", rng.random(), rng.random() < 0.7
        name, to = rng.choice(["ana", "ben"]), rng.choice([None, None, "a0", "a1"])
        turn = await chat.status()
        with suppress(NotPending, Busy):
            if turn.operator and roll < 0.5:
                with suppress(InvalidInput):  # Somebody else has released it or taken it meanwhile.
                    if roll < 0.2:
                        await self._write(chat.say(text, by=turn.operator, key=text), text)
                    else:
                        await self._write(chat.release(by=turn.operator, note="a note", to=to))
            elif turn.pending and roll < 0.4:
                await self._write(decide(chat, rng.choice(turn.pending), name))
            elif (roll := rng.random()) < 0.45:
                on_busy = "steer" if roll < 0.3 else "queue"
                await self._write(chat.send(text, key=text, on_busy=on_busy, wait=wait), text)
            elif roll < 0.62:
                await self._write(chat.post(text, by="hook", key=text, wake=roll < 0.57, wait=wait), text)
            elif roll < 0.72:
                await self._write(chat.post(text, by="clock", key=text, after=DELAY), text)
            elif roll < 0.84:
                with suppress(NotFound):  # Nobody has begun it yet.
                    await self._write(chat.take(by=name, force=not wait))
            elif roll < 0.88:
                await self._write(chat.cancel())
            else:
                self.clock.advance(DELAY)
                await recover()

    async def _write(self, verb, text=None):
        with suppress(TurnFailed):
            await verb
        if text:
            self.acknowledged.append(text)

    async def burst(self, runtimes):
        """Several acts at once, each from any of the runtimes, and after any number of the others' steps."""

        async def one(runtime, delay):
            for _ in range(delay):
                await asyncio.sleep(0)
            await self.act(runtime.conversation("c"), runtime.recover)

        rng = self.rng
        await asyncio.gather(*(one(rng.choice(runtimes), rng.randrange(25)) for _ in range(rng.randint(1, 4))))

    async def wind_up(self, chat):
        """Fire the timers and end the turn, so that nothing is left waiting, and hold the journal to every rule."""
        await chat.wait()
        self.clock.advance(DELAY)
        await chat.wait()
        await chat.cancel()
        assert (await chat.wait()).status != "running"
        events = await chat.events()
        self.world.check(events)
        check_once(events, self.acknowledged)
        return events


async def decide(chat, pause, by):
    if pause.kind == "in_doubt":
        return await chat.resolve(pause.id, "happened", by=by)
    return await (chat.approve(pause.id, by=by) if pause.kind == "approval" else chat.answer(pause.id, "text", by=by))


def check_once(events, acknowledged):
    """Each item is stored once, and enters the history once, unless it was the answer to a question."""
    stored = Counter(event.text for event in events if event.kind in ("received", "posted", "said"))
    state = fold(events)
    shown = Counter(
        message.text for message in state.root.history if message.role == "user" or "person" in message.author
    )
    shown.update(event.text for event in events if event.kind == "received" and event.answers)
    assert not state.inbox and not state.root.waiting
    for text in acknowledged:
        assert (stored[text], shown[text]) == (1, 1), f"{text!r} was stored and shown {stored[text], shown[text]} times"


def check_silence(events):
    """While a person has the floor no model is asked, no agent speaks, and only what a reviewer allows starts."""
    held, allowed = False, set()
    for event in events:
        if event.kind == "taken" or (event.kind == "seated" and not event.frame):
            held = True
        elif event.kind == "released" or (event.kind == "failed" and "nobody took" in event.error):
            held = False
        elif event.kind == "decided":
            allowed.add(event.call)
        elif held:
            speaks = event.kind in ("replied", "ended") and event.text
            asks = event.kind == "paused" and event.pause.kind == "question"
            starts = event.kind == "asked" or (event.kind in ("started", "delegated") and event.call not in allowed)
            assert not (speaks or asks or starts), f"while a person had the floor: {event}"


def check_steering(events):
    """Between a steering message and its being heard, nothing is said, and only what a reviewer allows starts."""
    unheard, allowed, free = False, set(), set()
    for event in events:
        if unheard and event.kind == "delegated" and (event.call in allowed or event.frame in free):
            free.add(event.call)
        if event.kind == "received" and event.steers and not event.answers:
            unheard = True
        elif event.kind in ("taken", "cancelled") or (event.kind == "heard" and not event.frame):
            unheard = False
        elif event.kind == "decided":
            allowed.add(event.call)
        elif unheard and event.frame not in free:
            speaks = event.kind == "replied" and not event.frame and (event.text or event.calls)
            ends = event.kind == "ended" and event.status != "paused"
            starts = event.kind == "asked" or (event.kind in ("started", "delegated") and event.call not in allowed)
            assert not (speaks or ends or starts), f"before a steering message was heard: {event}"
