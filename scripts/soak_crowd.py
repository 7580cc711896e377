"""The part of the soak in which several processes write to the same conversations at once.

They steer, queue messages, post notices and timers, and take over. Each answer of the scripted model names the items
that are new to it, so the transcript shows how often each was acted on.
"""

import asyncio
import itertools
import random
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from segue import Agent, Conversation, InvalidInput, NotFound, Runtime, events, tool
from segue.models import Request
from segue.testing import FunctionModel, call

IDS = ("crowd-1", "crowd-2")
ITEM = re.compile(r"item-[\d-]+")
TIMER_SECONDS = 0.05


@tool(idempotent=True)
async def look() -> str:
    await asyncio.sleep(random.random() * 0.005)
    return "seen"


async def _reply(request: Request) -> Any:
    await asyncio.sleep(random.random() * 0.01)
    if random.random() < 0.3:
        return call("look")
    new = itertools.takewhile(lambda each: each.role != "assistant" or each.calls, reversed(request.messages))
    return " ".join(["About", *(item for message in new for item in ITEM.findall(message.text))])


def _runtime(store: str) -> Runtime:
    return Runtime(Agent("desk", tools=[look]), model=FunctionModel(_reply), store=store)


async def write(store: str, name: str, acknowledge: Callable[[str], None], ready: Any) -> None:
    random.seed(name)
    runtime = _runtime(store)
    await runtime.conversations(limit=1)
    ready.send(True)
    for number in itertools.count():
        chat, item = runtime.conversation(random.choice(IDS)), f"item-{name}-{number}"
        if await _act(chat, item, name):
            acknowledge(item)


async def _act(chat: Conversation, item: str, name: str) -> bool:
    """Whether `item` was acknowledged."""
    roll, wait = random.random(), random.random() < 0.3
    if roll < 0.5:
        await chat.send(item, on_busy="steer" if roll < 0.35 else "queue", wait=wait)
    elif roll < 0.8:
        await chat.post(item, by="hook", after=None if roll < 0.7 else TIMER_SECONDS, wait=wait)
    elif roll < 0.9:
        await chat.wait()
        return False
    else:
        try:
            await chat.take(by=name, force=True)
            await chat.say(item, by=name)
        except (InvalidInput, NotFound):  # Another operator has forced their way in, or nobody has written yet.
            return False
        with suppress(InvalidInput):
            await chat.release(by=name)
    return True


async def check(store: str, acknowledged: list[str]) -> None:
    answered, seen, interruptions = Counter[str](), Counter[str](), 0
    await asyncio.sleep(TIMER_SECONDS)
    async with _runtime(store) as runtime:
        for chat in map(runtime.conversation, IDS):
            turn = await chat.wait()
            while turn.pending:  # A tool that was started three times, and killed each time.
                turn = await chat.resolve(turn.pending[0].id, "run_again", by="soak")
            if turn.operator:
                await chat.release(by=turn.operator)
            await chat.send("Anything else?")
            lines = await chat.transcript()
            answered.update(item for line in lines if line.role == "agent" for item in ITEM.findall(line.text))
            held = False
            for event in await chat.events():
                seen["steers" if isinstance(event, events.Received) and event.steers else event.kind] += 1
                held = event.kind == "taken" or (held and event.kind != "released")
                interruptions += held and event.kind in ("asked", "replied", "started")
    lost, doubled = sum(not answered[item] for item in acknowledged), sum(count > 1 for count in answered.values())
    print(f"{seen['steers']} steered, {seen['posted']} posted, {seen['fired']} fired; {seen['delivered']} by letter")
    print(f"{len(acknowledged)} acknowledged items: {lost} never acted on, {doubled} acted on twice")
    print(f"{seen['taken']} takeovers: {interruptions} steps of an agent while a person had the floor")
    assert not (lost or doubled or interruptions)
