"""A stored conversation, sorted into what came from outside: inputs, models' replies and tools' results."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.content import Media
from .._kernel.errors import InvalidInput
from .._runtime.runtime import Runtime, core_of

_INPUTS = (
    ev.Received, ev.Posted, ev.Fired, ev.Dropped, ev.Imported, ev.Taken, ev.Said, ev.Released, ev.Decided, ev.Endorsed,
    ev.Cancelled, ev.Recalled, ev.Resumed, ev.Late, ev.Forked,
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Answer:
    """What came of one model call: a reply or a summary, and any verdict or failure that was stored with it."""

    asked: ev.Asked
    meanwhile: list[ev.Intercepted | ev.Spent]
    """What middleware did, and any budget that it ran out of."""
    events: list[ev.Event]

    @property
    def ends(self) -> int:
        """The first event by which the call changed its conversation's course."""
        return next((event for event in self.meanwhile if isinstance(event, ev.Spent)), self.events[0]).seq

    @property
    def is_summary(self) -> bool:
        return isinstance(self.events[0], ev.Summarized)


@dataclass(frozen=True, slots=True)
class Attempt:
    """What came of one call of a tool: its result, or a doubt. `started` is 0 if the tool did not run."""

    started: int
    outcome: ev.Settled | ev.Paused
    repeats: list[ev.Started]
    """The further times that it was started, each of which a budget counted."""


class Recording:
    def __init__(self, id: str, events: Sequence[ev.Event], unfinished: bool) -> None:
        self.id, self.events, self.unfinished = id, events, unfinished
        self.opened = [event for event in events if isinstance(event, ev.Opened)][-1]
        self.inputs = deque(e for e in events if isinstance(e, _INPUTS) or (isinstance(e, ev.Began) and e.woken))
        self.answers: dict[str, deque[Answer]] = defaultdict(deque)
        """By frame."""
        self.attempts: dict[str, deque[Attempt]] = defaultdict(deque)
        """By call."""
        asked: dict[str, Answer] = {}
        running: dict[str, list[ev.Started]] = {}
        for event, following in zip(events, [*events[1:], None], strict=True):
            if isinstance(event, ev.Asked):
                asked[event.frame] = Answer(event, [], [])
            elif event.frame in asked and isinstance(event, ev.Intercepted) and not event.call:
                asked[event.frame].meanwhile.append(event)
            elif event.frame in asked and _ends_call(event):
                verdicts = [following] if following and _is_verdict(event, following) else []
                asked[event.frame].events.extend([event, *verdicts])
                self.answers[event.frame].append(asked.pop(event.frame))
            elif isinstance(event, ev.Spent) and event.frame in asked and asked[event.frame].meanwhile:
                asked[event.frame].meanwhile.append(event)
            elif isinstance(event, ev.Started):
                running.setdefault(event.call, []).append(event)
            elif isinstance(event, ev.Settled) or (isinstance(event, ev.Paused) and event.call in running):
                starts = running.pop(event.call, [])
                self.attempts[event.call].append(Attempt(starts[0].seq if starts else 0, event, starts[1:]))

    def turn_at(self, seq: int) -> tuple[int, str]:
        """The number of the user's last message up to that event, and its text."""
        messages = [event for event in self.events if isinstance(event, ev.Received) and event.seq <= seq]
        return len(messages), messages[-1].text if messages else ""


def _ends_call(event: ev.Event) -> bool:
    timed_out = isinstance(event, ev.Spent) and event.limit == "seconds"
    return timed_out or isinstance(event, ev.Replied | ev.Summarized | ev.Failed)


def _is_verdict(reply: ev.Event, event: ev.Event) -> bool:
    blocks = isinstance(event, ev.Guarded) and (event.stage, event.verdict) == ("output", "block")
    return event.frame == reply.frame and (blocks or isinstance(event, ev.Failed | ev.Finished | ev.Concluded))


async def read(source: Runtime, id: str) -> Recording:
    """What is left of a conversation since it was last redacted, with its attachments."""
    events = [event for event in await source.conversation(id).events() if not isinstance(event, ev.Erased)]
    if all(isinstance(event, ev.Opened | ev.Forked) for event in events):
        raise InvalidInput(f"conversation {id!r} holds nothing to replay. It may have been redacted.")
    holders: list[Any] = [event for event in events if isinstance(getattr(event, "content", ""), tuple)]
    holders += [
        post for e in events if isinstance(e, ev.Settled) for post in e.posts if isinstance(post.content, tuple)
    ]
    digests = {part.digest for each in holders for part in each.content if isinstance(part, Media)}
    blobs = await core_of(source).store.blobs(id, sorted(digests)) if digests else {}
    for each in holders:
        each.content = tuple(
            replace(part, data=blobs.get(part.digest, b"")) if isinstance(part, Media) else part
            for part in each.content
        )
    turn = await source.conversation(id).status()
    moves = turn.status == "running" or any(task.status == "running" for task in turn.tasks)
    return Recording(id, events, moves or turn.seq > events[-1].seq)
