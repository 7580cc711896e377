"""What a view chose from history. A view runs once, at the transfer, and its choice is stored as a fact."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from .messages import Message


class Selection(Struct, frozen=True, omit_defaults=True, gc=False):
    """Ranges of a frame's history, and messages of the view's own making."""

    picks: tuple[tuple[int, int] | Message, ...] = ()
    whole: bool = False
    """In place of `picks`: all that the frame's own window shows."""
    bare: bool = False
    """Without calls and results."""


class Window(Struct, eq=False):
    """What an agent reads of a frame: `seed`, and then all history from `start` on."""

    seed: Sequence[Message] = ()
    start: int = 0
    readers: dict[str, Any] = {}
    """A disposable cache of renderings, by agent. None of them has read past `read`."""
    read: int = 0

    def shows(self, history: list[Message]) -> list[Message]:
        return [*self.seed, *history[self.start :]]


def selected(selection: Selection, window: Window, history: list[Message]) -> list[Message]:
    messages = picked(selection, window, history)
    return paired(without_results(messages) if selection.bare else messages)


def picked(selection: Selection, window: Window, history: list[Message]) -> list[Message]:
    messages = window.shows(history) if selection.whole else []
    for pick in selection.picks:
        messages += history[pick[0] : pick[1]] if isinstance(pick, tuple) else [pick]
    return messages


def spoken(messages: list[Message]) -> list[Message]:
    """The same, with each question to the user and its answer as the plain words that they were."""
    said = []
    for message in messages:
        if message.question is None:
            said.append(message)
        else:
            said += [Message("assistant", message.question, message.author), Message("user", message.content)]
    return said


def without_results(messages: list[Message]) -> list[Message]:
    return [replace(each, hosted=()) if each.hosted else each for each in spoken(messages) if each.role != "tool"]


def paired(messages: Sequence[Message]) -> list[Message]:
    """Keep a call only with its one result, and reasoning only with all of its calls."""
    made: dict[str, int] = {}
    answered: dict[str, int] = {}
    for index, message in enumerate(messages):
        for call in message.calls:
            made.setdefault(call.id, index)
        if message.role == "tool" and message.call_id in made:
            answered.setdefault(message.call_id, index)
    kept = []
    for index, message in enumerate(messages):
        if message.role == "tool" and answered.get(message.call_id) != index:
            continue
        if message.calls:
            calls = tuple({c.id: c for c in message.calls if c.id in answered and made[c.id] == index}.values())
            if len(calls) != len(message.calls):
                message = replace(message, calls=calls, opaque=None)
        if message.role != "assistant" or message.calls or message.content:
            kept.append(message)
    return kept


def picks_of(chosen: Iterable[Message], history: Sequence[Message]) -> tuple[tuple[int, int] | Message, ...]:
    """Name messages by their place in `history` where they have one, so that they are not stored twice."""
    places = {id(message): index for index, message in enumerate(history)}
    picks: list[tuple[int, int] | Message] = []
    for message in chosen:
        index = places.get(id(message))
        if index is None:
            picks.append(replace(message, opaque=None, origin=None, _facts=None))
        elif picks and isinstance(last := picks[-1], tuple) and last[1] == index:
            picks[-1] = (last[0], index + 1)
        else:
            picks.append((index, index + 1))
    return tuple(picks)
