"""Running a verb for a client that may go away. The verb has a task of its own, which only shutdown interrupts."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any, TypeVar

from .._kernel import events as ev
from .._kernel.errors import TurnFailed
from .._runtime.commands import Command
from .._runtime.conversation import Conversation, Stream
from .._runtime.runtime import Runtime, core_of
from .._runtime.turn import Turn

T = TypeVar("T")
Live = AsyncGenerator[ev.Event | Turn, None]
"""A verb's events, and last of all its turn. The first item comes once the verb is stored, or else it raises."""


class Unwaiting(Conversation):
    """Each of its verbs returns once it is stored, as `send` does with `wait=False`."""

    def __init__(self, chat: Conversation) -> None:
        super().__init__(core_of(chat), chat._address)

    def _do(self, command: Command) -> Coroutine[Any, Any, Turn]:
        return self._store(command)


def spawned(face: Runtime | Conversation, verb: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    """The verb in a task that the runtime waits for when it closes."""
    return core_of(face).journals.spawn(verb)


async def detached(runtime: Runtime, verb: Coroutine[Any, Any, T]) -> T:
    return await asyncio.shield(spawned(runtime, verb))


async def settled(verb: Coroutine[Any, Any, Turn]) -> Turn:
    """A failed turn is an outcome to report, and not a failed request: a client must not send it again."""
    try:
        return await verb
    except TurnFailed as failure:
        turn: Turn = failure.turn
        return turn


async def sending(stream: Stream) -> Live:
    async with aclosing(stream):
        try:
            async for event in stream:
                yield event
        except TurnFailed as failure:
            stream.turn = failure.turn
    assert stream.turn is not None
    yield stream.turn


async def deciding(chat: Conversation, pause: str, verb: Coroutine[Any, Any, Turn], by: str) -> Live:
    """Only a send streams by itself, so a decision is watched, from its own event on. With no `pause`, all is."""
    cursor, begun = await core_of(chat).store.head(chat.id), not pause
    async with aclosing(chat.watch(after=cursor, deltas=True)) as events:
        step = asyncio.ensure_future(anext(events))  # made first, so that the watch hears the verb's first words
        task = core_of(chat).journals.spawn(settled(verb))
        try:
            while not (task.done() and cursor >= task.result().seq):
                await asyncio.wait([step] if task.done() else [step, task], return_when=asyncio.FIRST_COMPLETED)
                if not step.done():
                    continue
                event, step = step.result(), asyncio.ensure_future(anext(events))
                cursor = max(cursor, event.seq)
                begun = begun or (
                    isinstance(event, ev.Decided | ev.Endorsed) and (event.pause, event.by) == (pause, by)
                )
                if begun:
                    yield event
        finally:
            step.cancel()
            await asyncio.wait([step])
    yield task.result()
