"""The tool with which an agent reads or searches a result that it was shown only the start of."""

import re
from itertools import islice

from .._kernel.clipping import READER
from .._kernel.errors import ToolError
from .._kernel.frames import Call
from .context import Context
from .tools import Tool

_AROUND = 120


def reader(most: int) -> Tool:
    async def read_result(ctx: Context, handle: str, offset: int = 0, search: str = "") -> str:
        """Read on in a long result of which you were shown the start, or search it.

        Args:
            handle: The handle that came with the start.
            offset: The character to begin at, counted from 0.
            search: Words to find, in any case. Gives each place with its offset, in place of a page.
        """
        text = _whole(ctx, handle)
        if not 0 <= offset < len(text):
            raise ToolError(f"Not read: offset must be from 0 to {len(text) - 1}.")
        if search:
            return _found(text, search, offset, most)
        end = min(offset + most, len(text))
        return text[offset:end] + (f"\n[Go on with offset {end}.]" if end < len(text) else "\n[That is the end.]")

    return Tool(read_result, name=READER, idempotent=True, when=_any_clipped)


async def _any_clipped(ctx: Context) -> bool:
    return bool(ctx._around.state.clipped)


def _whole(ctx: Context, handle: str) -> str:
    """A handle opens only a result that is this agent's own, or that its view showed as it is."""
    call = ctx._node
    assert isinstance(call, Call)
    start, text = ctx._around.state.clipped.get(handle, ("", ""))
    history = call.frame.history
    own = (message for message in history if message.author == call.seat.agent)
    if text and any(m.call_id == handle and m.text == start for m in (*call.seat.window.shows(history), *own)):
        return text
    raise ToolError(f"Not read: you were shown no result with the handle {handle!r}.")


def _found(text: str, words: str, offset: int, most: int) -> str:
    room = max(1, most // (2 * _AROUND + len(words)))
    places = [each.start() for each in islice(re.compile(re.escape(words), re.I).finditer(text, offset), room + 1)]
    lines = [f"[At offset {at}:] {text[max(0, at - _AROUND) : at + len(words) + _AROUND]}" for at in places[:room]]
    if len(places) > room:
        lines.append(f"[There are more. Search again with offset {places[room]}.]")
    return "\n".join(lines) or f"Nothing was found from offset {offset} on."
