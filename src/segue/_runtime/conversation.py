"""A conversation's verbs."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._journal.feed import Feed
from .._journal.hold import Hold
from .._journal.session import read_checked
from .._kernel.budget import Budget, overlay
from .._kernel.codec import decode, repaired
from .._kernel.content import Part
from .._kernel.errors import InvalidInput
from .._kernel.events import SETTLEMENTS, Event, Settlement
from .._kernel.writes import Data
from .._team.values import to_content
from .commands import Cancel, Decide, Resume, Send, checked_content, checked_data, checked_name
from .turn import Turn
from .verbs import fork as copying

Sendable = str | Part | Sequence[str | Part]


if TYPE_CHECKING:
    from .runtime import Runtime


class Conversation:
    """A handle on one journal, from `Runtime.conversation`. It holds nothing open, and any process may make one."""

    def __init__(self, runtime: "Runtime", id: str, deps: Any, metadata: Data, owner: str) -> None:
        self.id = id
        self._runtime = runtime
        self._deps = deps
        self._metadata = metadata
        self._owner = owner

    def __repr__(self) -> str:
        return f"<conversation {self.id!r}>"

    async def send(
        self,
        content: Sendable,
        *,
        state: Mapping[str, Any] | None = None,
        key: str | None = None,
        by: str | None = None,
    ) -> Turn:
        """Send one user message, and run until the turn ends or pauses.

        `state` is merged into the conversation's. A repeated `key` gives that message's own turn. `by` names
        the sender, who may be answering a question or withdrawing an approval.
        """
        return await self._runtime._submit(self, _send(content, state, key, by))

    def stream(
        self,
        content: Sendable,
        *,
        state: Mapping[str, Any] | None = None,
        key: str | None = None,
        by: str | None = None,
    ) -> "Stream":
        """`send`, as live events from the whole tree. The turn goes on if the reader walks away."""
        return Stream(self, _send(content, state, key, by))

    async def approve(self, id: str, *, by: str, arguments: Mapping[str, Any] | None = None) -> Turn:
        """Approve a call, and run on. `arguments` replaces all of the call's."""
        edited = None if arguments is None else checked_data(arguments, "arguments")
        return await self._runtime._submit(self, Decide(_pause(id), "approved", checked_name(by, "by"), edited))

    async def reject(self, id: str, *, by: str, reason: str | None = None) -> Turn:
        """Refuse a call, and run on. The model is told who refused, and why."""
        content = checked_content(reason, "the reason") if reason and str(reason).strip() else ""
        return await self._runtime._submit(self, Decide(_pause(id), "rejected", checked_name(by, "by"), None, content))

    async def answer(self, id: str, value: Any, *, by: str) -> Turn:
        """Answer a question with text or any JSON value, and run on."""
        return await self._runtime._submit(
            self, Decide(_pause(id), "answered", checked_name(by, "by"), None, *_value(value))
        )

    async def resolve(self, id: str, outcome: Settlement, *, by: str, result: Any = None) -> Turn:
        """Say what became of a call that is in doubt, and run on. With `happened`, `result` is what the model gets."""
        if outcome not in SETTLEMENTS:
            raise InvalidInput(f"the outcome {outcome!r} is not one of {', '.join(SETTLEMENTS)}.")
        if result is not None and outcome != "happened":
            raise InvalidInput(f"a result goes only with 'happened', and not with {outcome!r}.")
        command = Decide(_pause(id), outcome, checked_name(by, "by"))
        if outcome == "happened":
            confirmed = f"The call was interrupted, and {by} confirmed that it happened. Its result is not known."
            command.content, command.json = _value(confirmed if result is None else result)
        return await self._runtime._submit(self, command)

    async def resume(self, *, budget: Budget | None = None) -> Turn:
        """Go on after a crash or a failure, or after a stop if given a larger budget for the whole turn."""
        if budget is not None:
            budget = overlay(self._runtime._budget, budget)
            self._runtime._team.check_priced(budget)
        return await self._runtime._submit(self, Resume(budget))

    async def cancel(self, *, by: str | None = None) -> Turn:
        """Stop the whole tree, whichever process runs it, and return once it has stopped. `by` is recorded."""
        runtime, command = self._runtime, Cancel(0)
        if by is not None:
            command.by, command.since = checked_name(by, "by"), await runtime._store.head(self.id)
            for hold in runtime._lines.get(self.id, ())[:1]:
                if hold.run is not None:
                    hold.run.cancel_by = command.by
        return await runtime._submit(self, command)

    async def status(self) -> Turn:
        """The current turn. This runs nothing."""
        return await self._runtime._status(self.id)

    async def events(self, *, after: int | None = 0, limit: int | None = None) -> list[Event]:
        """The journal's events whose `seq` is above `after`."""
        runtime, start = self._runtime, _count(after or 0, "after")
        records = await read_checked(runtime._store, runtime._trust, self.id, start, limit and _count(limit, "limit"))
        return [decode(record, self.id) for record in records]

    async def watch(self, *, after: int | None = 0, deltas: bool = False) -> AsyncGenerator[Event, None]:
        """The events after `after`, and then each new one, from any verb or process. It never ends by itself.

        It raises `NotFound` once the conversation has been deleted.
        With `deltas`, text is streamed too, for turns that begin later in this runtime.
        """
        runtime = self._runtime
        watchers, feed = runtime._watchers, Feed(runtime._store, runtime._trust, self.id, _count(after or 0, "after"))
        if deltas:
            watchers[self.id] = (*watchers.get(self.id, ()), feed)
        try:
            async for event in feed.follow(None):
                yield event
        finally:
            if others := tuple(other for other in watchers.pop(self.id, ()) if other is not feed):
                watchers[self.id] = others

    async def fork(self, *, at: int | None = None, id: str | None = None) -> "Conversation":
        """A new conversation that shares this one's events up to the `seq` given, or all of them."""
        fork = self._runtime.conversation(id, deps=self._deps)
        hold = Hold(self._runtime, fork.id)
        try:
            await hold.queue(wait=False)
            await copying.fork(hold, self.id, at.seq if isinstance(at, Event) else at)
        finally:
            await hold.leave()
        return fork

    async def redact(self, *, by: str | None = None) -> None:
        """Erase all content, and keep a record of who did what and when, which still verifies."""
        hold, name = Hold(self._runtime, self.id), "" if by is None else checked_name(by, "by")
        try:
            await hold.seize(every_turn=True)
            await copying.redact(hold, name)
        finally:
            await hold.leave()

    async def delete(self) -> None:
        """Erase everything."""
        hold = Hold(self._runtime, self.id)
        try:
            await hold.seize(every_turn=True)
            assert hold.lease is not None
            self._runtime._sessions.take(self.id)
            await hold.lease.delete()
        finally:
            await hold.leave()


class Stream:
    """An async iterator of one message's events. When it is exhausted, `turn` is what `send` would have returned."""

    turn: Turn | None = None

    def __init__(self, chat: Conversation, command: Send) -> None:
        self._events = self._follow(chat, command)

    def __aiter__(self) -> AsyncGenerator[Event, None]:
        return self._events

    async def __anext__(self) -> Event:
        return await anext(self._events)

    async def aclose(self) -> None:
        await self._events.aclose()

    async def _follow(self, chat: Conversation, command: Send) -> AsyncGenerator[Event, None]:
        runtime = chat._runtime
        feed = Feed(runtime._store, runtime._trust, chat.id, None)
        verb: asyncio.Task[Turn] = runtime._spawn(runtime._submit(chat, command, feed))
        async for event in feed.follow(verb):
            yield event
        self.turn = verb.result()


def _send(content: Any, state: Any, key: Any, by: Any = None) -> Send:
    return Send(
        checked_content(content),
        "" if key is None else checked_name(key, "key"),
        {} if state is None else checked_data(state, "state"),
        by="" if by is None else checked_name(by, "by"),
    )


def _pause(id: Any) -> str:
    return str(repaired(getattr(id, "id", id)))


def _value(value: Any) -> tuple[Any, bool]:
    content, is_json = to_content(value)
    return checked_content(content, "the value") if content else content, is_json


def _count(value: Any, what: str) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise InvalidInput(f"{what}={value!r} must be a whole number, 0 or more.")
    return value
