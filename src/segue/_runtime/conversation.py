"""A conversation's verbs."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from hashlib import sha256
from typing import Any, Generic

from .._journal.feed import event_of
from .._journal.mailbox import reply
from .._journal.salts import new_id
from .._kernel.budget import Budget, overlay
from .._kernel.codec import decode, repaired
from .._kernel.content import Part, text_of
from .._kernel.errors import InvalidInput, NotFound, StoreError, TurnFailed
from .._kernel.events import SETTLEMENTS, AnyEvent, Event, Settlement
from .._kernel.transcript import Line, lines
from .._team.agents import Agent
from .._team.generics import Out
from .._team.inputs import checked_content, checked_data, checked_name, checked_notice
from .._team.values import to_content
from .commands import Await, Cancel, Command, Decide, Load, Post, Release, Resume, Say, Send, Take
from .core import Caller, Core
from .importing import imported
from .setup import Address, OnBusy, checked_on_busy
from .turn import Turn
from .verbs import fork as copying

Sendable = str | Part | Sequence[str | Part]


class Conversation(Generic[Out]):
    """One user's exchange with a team. Get one from `Runtime.conversation`, in any process; it holds nothing open."""

    _named = True
    """Its id was given, and so may be mistyped."""

    def __init__(self, core: Core, address: Address) -> None:
        self.id = address.id
        self._core, self._address = core, address

    def __repr__(self) -> str:
        return f"<conversation {self.id!r}>"

    def _do(self, command: Command) -> Coroutine[Any, Any, Turn]:
        return self._core.engine.submit(self._core, Caller(self._address, command))

    async def _store(self, command: Command) -> Turn[Out]:
        """The verb goes on in the background, and this returns once its command is stored."""
        core, stored = self._core, asyncio.get_running_loop().create_future()
        verb = core.journals.spawn(
            core.engine.submit(core, Caller(self._address, command, None, partial(reply, stored, None)))
        )
        await asyncio.wait([verb, stored], return_when=asyncio.FIRST_COMPLETED)
        if verb.done():
            with suppress(TurnFailed):
                return verb.result()
        return await self.status()

    def _send(self, content: Any, state: Any, key: Any, by: Any, on_busy: Any) -> Send:
        return Send(
            checked_content(content),
            "" if key is None else checked_name(key, "key"),
            {} if state is None else checked_data(state, "state"),
            None,
            "" if by is None else checked_name(by, "by"),
            self._core.setup.on_busy if on_busy is None else checked_on_busy(on_busy, InvalidInput),
            tracer._caller() if (tracer := self._core.journals.observers.tracer) else "",
        )

    async def send(
        self,
        content: Sendable,
        *,
        state: Mapping[str, Any] | None = None,
        key: str | None = None,
        by: str | None = None,
        on_busy: OnBusy | None = None,
        wait: bool = True,
    ) -> Turn[Out]:
        """Send one user message, and run until its turn ends or pauses. The message is stored at once.

        Args:
            content: Text, or a list of text, images and files.
            state: Keys to set in the conversation's state.
            key: Makes the message safe to send again. A repeat adds nothing, and gives that message's own turn.
            by: The sender's name, for the record.
            on_busy: What to do if a turn is running: `queue` for a turn of its own, `steer` to join that turn, or
                `reject` to raise `Busy`. The default is the runtime's.
            wait: If false, return once the message is stored, and let the work go on in the background.
        """
        command = self._send(content, state, key, by, on_busy)
        return await (self._do(command) if wait else self._store(command))

    async def post(
        self,
        content: Sendable,
        *,
        by: str,
        key: str | None = None,
        state: Mapping[str, Any] | None = None,
        wake: bool = True,
        after: float | timedelta | None = None,
        if_silent: bool = False,
        wait: bool = True,
    ) -> Turn[Out]:
        """Leave a notice: data for the agent from a webhook, a job or a timer. It is never taken for the user's words.

        Args:
            content: Text, or a list of text, images and files.
            by: Where it comes from. The agent is told this.
            key: A repeat with the same key adds nothing. It also names a timer, for `cancel(timer=)`.
            state: Keys to set in the conversation's state.
            wake: Whether to begin a turn if none is open. Otherwise the notice only enters the history.
            after: Seconds to wait first, which makes it a timer.
            if_silent: Drop the timer if the user speaks before it fires.
            wait: If false, return once the notice is stored, and let the work go on in the background.
        """
        command = Post(checked_notice(content, by, key, state, wake, after, if_silent))
        return await (self._do(command) if wait else self._store(command))

    async def wait(self) -> Turn[Out]:
        """The current turn, once nothing can move. It takes up what a dead process left, and waits for no timer."""
        return await self._do(Await("idle"))

    async def take(self, *, by: str, force: bool = False) -> Turn[Out]:
        """Claim the waiting seat of a person, or take the floor from whichever agent has it.

        It raises `NotFound` for an id that was given, and that no conversation has.

        Args:
            by: The operator's name.
            force: Take it even from another operator. Without this, that raises `Busy`.
        """
        command, store = Take(checked_name(by, "by"), bool(force)), self._core.store
        # A first message may be on its way into the journal, from this process or as a letter.
        known = not self._named or self.id in self._core.journals.holds
        if not (known or await store.letters(self.id) or await store.head(self.id)):
            raise NotFound(
                f"there is no conversation {self.id!r} to take. Check the id, or begin it with post(..., wake=False)."
            )
        return _wordless(await self._do(command))

    async def say(self, content: Sendable, *, by: str, key: str | None = None) -> Turn[Out]:
        """Say `content` to the user, as the operator `by` who has the conversation. A repeated `key` adds nothing."""
        return _wordless(await self._do(Say(checked_content(content), checked_name(by, "by"), _optional(key, "key"))))

    async def release(self, *, by: str, note: str | None = None, to: "str | Agent | None" = None) -> Turn[Out]:
        """Give the floor back. The agent gets a turn only if a message or a notice is unanswered.

        Args:
            by: The operator who has the conversation.
            note: Words for the agent, which the user never sees.
            to: The agent that gets the floor. The default is the one that had it.
        """
        text = text_of(checked_content(note, "the note")) if note and str(note).strip() else ""
        command = Release(checked_name(by, "by"), text, _optional(getattr(to, "name", to), "to"))
        before = await self._core.store.head(self.id)
        turn = await self._do(command)
        since = await self._core.journals.records(self.id, before)
        return turn if any(record.kind == "began" for record in since) else _wordless(turn)

    async def transcript(self, *, after: int | None = 0) -> list[Line]:
        """All that the user said and was told, and nothing else. `after` is the `seq` of the last line known."""
        start = _count(after or 0, "after")
        return await self._core.journals.view(self.id, lambda session: lines(session.state, start))

    async def file(self, digest: str) -> bytes:
        """The bytes of an attachment. In the transcript and in events, an attachment has only its `digest`."""
        data = (await self._core.store.blobs(self.id, [checked_name(digest, "digest")])).get(digest)
        if data is None:
            raise NotFound(f"conversation {self.id!r} has no file with that digest.")
        if sha256(data).hexdigest() != digest:
            raise StoreError(f"a file of {self.id!r} does not match its digest. Run `segue verify` on it.")
        return data

    async def load(self, messages: Iterable[Line | Mapping[str, Any] | Any], *, by: str) -> Turn[Out]:
        """Add history from elsewhere while no turn is open. Nothing runs, and the journal marks it as imported.

        Args:
            messages: `Line`s, or OpenAI's chat messages or Responses items.
            by: Who imports them.
        """
        items = imported(messages, checked_name(by, "by"))
        return await (self._do(Load(items)) if items else self.status())

    def stream(
        self,
        content: Sendable,
        *,
        state: Mapping[str, Any] | None = None,
        key: str | None = None,
        by: str | None = None,
        on_busy: OnBusy | None = None,
    ) -> "Stream[Out]":
        """Send a message as `send` does, and yield its events as they happen. The turn goes on if you stop reading.

        Args:
            content: Text, or a list of text, images and files.
            state: Keys to set in the conversation's state.
            key: Makes the message safe to send again.
            by: The sender's name, for the record.
            on_busy: What to do if a turn is running. The default is the runtime's.
        """
        return Stream(self._core, self._address, self._send(content, state, key, by, on_busy))

    async def approve(
        self,
        id: str,
        *,
        by: str,
        arguments: Mapping[str, Any] | None = None,
        state: Mapping[str, Any] | None = None,
        seen: Mapping[str, Any] | None = None,
    ) -> Turn[Out]:
        """Approve a call, and run on.

        With `seen`, the arguments that were read, it raises `NotPending` if another approver has edited them.

        Args:
            id: The pause's id, from `turn.pending`.
            by: Who decides, for the record.
            arguments: Replaces all of the call's arguments.
            state: Keys to set in the state.
        """
        edited = None if arguments is None else checked_data(arguments, "arguments")
        return await self._do(
            Decide(
                _pause(id),
                "approved",
                checked_name(by, "by"),
                edited,
                state=None if state is None else checked_data(state, "state"),
                seen=None if seen is None else checked_data(seen, "seen"),
            )
        )

    async def reject(self, id: str, *, by: str, reason: str | None = None) -> Turn[Out]:
        """Refuse a call, and run on.

        Args:
            id: The pause's id, from `turn.pending`.
            by: Who refuses. The model is told.
            reason: Why, for the model to read.
        """
        content = checked_content(reason, "the reason") if reason and str(reason).strip() else ""
        return await self._do(Decide(_pause(id), "rejected", checked_name(by, "by"), None, content))

    async def answer(self, id: str, value: Any, *, by: str, key: str | None = None) -> Turn[Out]:
        """Answer a question, or give an external call its result, and run on.

        Args:
            id: The pause's id, from `turn.pending`.
            value: Text, or any JSON value.
            by: Who answers, for the record.
            key: Makes the answer safe to give again. A repeat adds nothing, whichever pause it names.
        """
        command = Decide(_pause(id), "answered", checked_name(by, "by"), key=_optional(key, "key"))
        command.content, command.json = _value(value)
        return await self._do(command)

    async def resolve(self, id: str, outcome: Settlement, *, by: str, result: Any = None) -> Turn[Out]:
        """Say what became of a call that is in doubt, and run on.

        Args:
            id: The pause's id, from `turn.pending`.
            outcome: `happened`, `did_not_happen` or `run_again`.
            by: Who decides, for the record.
            result: With `happened`, what the model gets.
        """
        if outcome not in SETTLEMENTS:
            raise InvalidInput(f"the outcome {outcome!r} is not one of {', '.join(SETTLEMENTS)}.")
        if result is not None and outcome != "happened":
            raise InvalidInput(f"a result goes only with 'happened', and not with {outcome!r}.")
        command = Decide(_pause(id), outcome, checked_name(by, "by"))
        if outcome == "happened":
            confirmed = f"The call was interrupted, and {by} confirmed that it happened. Its result is not known."
            command.content, command.json = _value(confirmed if result is None else result)
        return await self._do(command)

    async def resume(self, *, budget: Budget | None = None) -> Turn[Out]:
        """Continue a turn that crashed or failed, from the step where it stopped.

        Args:
            budget: New totals for the whole turn. A turn that its budget stopped goes on only if this is larger.
        """
        if budget is not None:
            budget = overlay(self._core.setup.budget, budget)
            self._core.team.check_priced(budget)
        return await self._do(Resume(budget))

    async def cancel(
        self, *, by: str | None = None, task: str | None = None, timer: str | None = None, turn_only: bool = False
    ) -> Turn[Out]:
        """Stop the turn and all background tasks, whichever process runs them, and return once they have stopped.

        Args:
            by: Who cancels, for the record.
            task: Stop only the background task of this name.
            timer: Only drop the timer with this key.
            turn_only: Stop the turn, and leave background tasks running.
        """
        if (task is not None) + (timer is not None) + bool(turn_only) > 1:
            raise InvalidInput("cancel takes only one of task=, timer= and turn_only=. Call it once for each.")
        names = _optional(by, "by"), _optional(task, "task"), _optional(timer, "timer")
        return await self._do(Cancel(*names, bool(turn_only)))

    async def status(self) -> Turn[Out]:
        """The current turn. This runs nothing."""
        return await self._core.status(self.id)

    async def events(self, *, after: int | None = 0, limit: int | None = None) -> list[AnyEvent]:
        """The journal's events whose `seq` is above `after`, and at most `limit` of them."""
        records = await self._core.journals.records(
            self.id, _count(after or 0, "after"), limit and _count(limit, "limit")
        )
        return [decode(record, self.id) for record in records]

    async def watch(self, *, after: int | None = 0, deltas: bool = False) -> AsyncGenerator[AnyEvent, None]:
        """The events after `after`, and then each new one, from any verb or process. It never ends by itself.

        It raises `NotFound` once the conversation has been deleted.
        With `deltas`, text is streamed too, for turns that begin later in this runtime.
        """
        async with aclosing(self._core.journals.watch(self.id, _count(after or 0, "after"), deltas)) as batches:
            async for batch in batches:
                for item in batch:
                    yield event_of(item, self.id)

    async def fork(self, *, at: int | None = None, id: str | None = None) -> "Conversation[Out]":
        """A new conversation that shares this one's events.

        Args:
            at: The `seq` of the last event to share. The default is the latest.
            id: The new conversation's id. The default is a random one.
        """
        address = Address(new_id() if id is None else checked_name(id, "a conversation's id"), self._address.deps)
        async with copying.alone(self._core.journals, address.id) as hold:
            await copying.fork(self._core, hold, self.id, at.seq if isinstance(at, Event) else at)
        return Conversation(self._core, address)

    async def redact(self, *, by: str | None = None) -> None:
        """Erase all content, and keep a record of who did what and when, which still verifies. `by` says who erased."""
        name = _optional(by, "by")
        async with copying.alone(self._core.journals, self.id, by_force=True) as hold:
            await copying.redact(hold, name)

    async def delete(self) -> None:
        """Erase everything."""
        async with copying.alone(self._core.journals, self.id, by_force=True) as hold:
            await copying.delete(hold)


class Stream(Generic[Out]):
    """An async iterator of one message's events. When it is exhausted, `turn` is what `send` would have returned."""

    turn: Turn[Out] | None = None

    def __init__(self, core: Core, address: Address, command: Send) -> None:
        self._events = self._follow(core, address, command)

    def __aiter__(self) -> AsyncGenerator[AnyEvent, None]:
        return self._events

    async def __anext__(self) -> AnyEvent:
        return await anext(self._events)

    async def aclose(self) -> None:
        await self._events.aclose()

    async def _follow(self, core: Core, address: Address, command: Send) -> AsyncGenerator[AnyEvent, None]:
        feed = core.journals.feed(address.id)
        verb = core.journals.spawn(core.engine.submit(core, Caller(address, command, feed)))
        async for event in feed.follow(verb):
            yield event
        self.turn = verb.result()


def _wordless(turn: Turn[Out]) -> Turn[Out]:
    """For an operator's verb that ran no turn. An app that passed the last turn's words on would say them twice."""
    nothing: Any = ""
    return replace(turn, text="", output=nothing, messages=[], citations=[])


def _optional(name: Any, what: str) -> str:
    return "" if name is None else checked_name(name, what)


def _pause(id: Any) -> str:
    return str(repaired(getattr(id, "id", id)))


def _value(value: Any) -> tuple[Any, bool]:
    content, is_json = to_content(value)
    return checked_content(content, "the value") if content else content, is_json


def _count(value: Any, what: str) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise InvalidInput(f"{what}={value!r} must be a whole number, 0 or more.")
    return value
