"""Watching a verb that has a task of its own, for a client that may go away."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from typing import Any

from anyio import CancelScope

from .._runtime.conversation import Conversation
from .._runtime.turn import Turn
from ._running import Live, settled, spawned


async def watched(
    chat: Conversation, after: int, verb: Coroutine[Any, Any, Turn] | None, until: Callable[[], bool] = lambda: True
) -> Live:
    """Each event after `after`, until `verb` has returned and `until` holds. Then the verb's turn, if there is one."""
    async with aclosing(chat.watch(after=after, deltas=True)) as events:
        step = asyncio.ensure_future(anext(events))  # made first, so that the watch hears the verb's first words
        task, turn = None if verb is None else spawned(chat, settled(verb)), None
        try:
            while task is not None or (turn is not None and after < turn.seq) or not until():
                await asyncio.wait([step, task] if task else [step], return_when=asyncio.FIRST_COMPLETED)
                if task is not None and task.done():
                    turn, task = task.result(), None
                else:
                    event, step = step.result(), asyncio.ensure_future(anext(events))
                    after = max(after, event.seq)
                    yield event
        finally:
            step.cancel()
            with CancelScope(shield=True):  # A lost client cancels every await, and the watch must end to be closed.
                await asyncio.wait([step])
    if turn is not None:
        yield turn
