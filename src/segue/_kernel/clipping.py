"""Long results. History holds the start of one, and the fold keeps the whole of it for the tool that reads on."""

from msgspec.structs import replace

from .content import Content, with_text
from .frames import State
from .messages import Message

READER = "read_result"
# Traces are rebuilt from this sentence, so it is part of the journal's format.
_REST = '\n[This is the first {:,} of {:,} characters. To read or search the rest, call read_result with handle "{}".]'


def clipped(state: State, result: Message) -> Message:
    """A result as it enters history. What the user answered is never cut, and nor is a page of another result."""
    text, most = result.text, state.result_chars
    if len(text) <= most or result.question is not None or result.tool == READER:
        return result
    start = text[:most] + _REST.format(most, len(text), result.call_id)
    state.clipped = {**state.clipped, result.call_id: (start, text)}
    return replace(result, content=with_text(result.content, start), _facts=None)


def unclipped(state: State, message: Message) -> Content:
    """A message's content, with all of its text if history holds only the start."""
    start, text = state.clipped.get(message.call_id, (None, ""))
    return with_text(message.content, text) if message.text == start else message.content
