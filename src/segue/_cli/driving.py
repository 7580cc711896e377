"""Running a team's verbs from blocking code, so that prompts and Ctrl-C behave as they do in any other program."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields
from typing import Any, NoReturn, TypeVar

import typer

from .._kernel import events as ev
from .._kernel.errors import Busy, InvalidInput, TurnFailed
from .._runtime.conversation import Conversation
from .._runtime.core import Caller, Core
from .._runtime.runtime import GRACE_SECONDS, Runtime, core_of
from .._runtime.turn import Turn
from .._stores.protocol import Query, Store
from .._team.agents import Agent
from .._terminal import one_line
from . import apps
from .hints import Hints
from .options import DEFAULT_MODEL, EXIT_CODES, INTERRUPTED, print_json
from .screen import Screen

T = TypeVar("T")


class Driver:
    """A runtime on an event loop that runs while `wait` is called. As the runtime's engine, it sees every verb."""

    def __init__(self, runtime: Runtime, hints: Hints) -> None:
        self.runtime, self.hints = runtime, hints
        self.listener: Callable[[ev.Event], None] | None = None
        self.refused: list[str] = []
        """The conversations in which a verb could not be carried out."""
        self._runner = asyncio.Runner()
        self.core = core_of(runtime)
        self._engine, self.core.engine = self.core.engine, self
        self._checked: set[str] = set()

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._runner:
            self.wait(self.runtime.close(grace=GRACE_SECONDS if kind is None else 0))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(work)

    def turn(self, verb: Coroutine[Any, Any, Turn]) -> Turn:
        try:
            return self.wait(verb)
        except TurnFailed as failure:
            turn: Turn = failure.turn
            return turn

    def existing(self, id: str) -> Conversation:
        return self.wait(apps.existing(self.runtime, id))

    def is_stored(self, chat: Conversation) -> bool:
        return self.wait(self.core.store.head(chat.id)) > 0

    @property
    def is_offline(self) -> bool:
        return any(member.provider.name == DEFAULT_MODEL for member in self.core.team.members.values())

    async def check_model(self, chat: Conversation) -> None:
        """Refuse to let `offline` take over from a named model, unless the user asked for that."""
        if chat.id in self._checked or self.hints.model is not None or not self.is_offline:
            return
        rows = await self.core.store.summaries(Query(id=chat.id))
        last = Hints.recalled(rows[0].metadata).model if rows else None
        for event in await chat.events():
            if isinstance(event, ev.Asked) and not event.summary:
                agent = self.core.team.declared.get(event.agent.split("#")[0])
                if not isinstance(agent, Agent) or agent.model is None:
                    last = event.model
        if last not in (None, DEFAULT_MODEL) and self.core.options["model"] == DEFAULT_MODEL:
            raise InvalidInput(
                f"conversation {chat.id!r} ran on the model {one_line(last, 200)}, and no model is named now. Name it "
                f"with --model or SEGUE_MODEL, or give --model {DEFAULT_MODEL} to go on without. Nothing was changed."
            )
        self._checked.add(chat.id)

    def check(self, store: Store) -> None:
        self._engine.check(store)

    async def submit(self, core: Core, caller: Caller) -> Turn:
        chat = self.runtime.conversation(caller.address.id)
        try:
            if not caller.cancels:
                await self.check_model(chat)
            if self.listener is None or caller.on_stored is not None:
                return await self._engine.submit(self.core, caller)
            return await self._told(caller, self.listener)
        except (TurnFailed, Busy):
            raise
        except Exception:
            self.refused.append(chat.id)
            raise

    async def _told(self, caller: Caller, listener: Callable[[ev.Event], None]) -> Turn:
        feed = caller.feed = self.core.journals.feed(caller.address.id)
        verb = asyncio.create_task(self._engine.submit(self.core, caller))
        try:
            async for event in feed.follow(verb):
                listener(event)
        finally:
            verb.cancel()
            await asyncio.wait([verb])
        return verb.result()

    async def close(self) -> None:
        await self._engine.close()

    def finish(self, chat: Conversation, verb: Coroutine[Any, Any, Turn], as_json: bool) -> NoReturn:
        """Carry out a command's one verb, report its turn, and exit with that turn's code."""
        with self.interruptible(chat), redirect_stdout(sys.stderr):  # What a tool prints is no part of the answer.
            turn = self.turn(verb)
        if as_json:
            print_json(turn_json(turn))
        else:
            if turn.messages:
                Screen().line("\n\n".join(turn.messages))
            report(turn, self.hints, Screen(stderr=True))
        raise typer.Exit(EXIT_CODES[turn.status])

    @contextmanager
    def interruptible(self, chat: Conversation) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            kept = f"To go on: {self.hints.command('resume', chat.id)}" if self.is_stored(chat) else "Nothing was sent."
            print(f"\nInterrupted. {kept}", file=sys.stderr)
            raise typer.Exit(INTERRUPTED) from None


def with_team(app: str, model: str | None, store: str | None, *, create: bool = False) -> Driver:
    return Driver(apps.build(app, model, store, create=create), Hints(app, model, store))


def without_team(store: str | None) -> Driver:
    return Driver(apps.reader(store), Hints(store=store))


def turn_json(turn: Turn) -> dict[str, Any]:
    data = {field.name: getattr(turn, field.name) for field in fields(turn)}
    return data | {"state": dict(turn.state.items())}


def report(turn: Turn, hints: Hints, screen: Screen) -> None:
    """Where a turn stands, and what can be done about it."""
    id = turn.conversation
    for pause in turn.pending:
        screen.card(pause)
        for command in hints.settling(pause):
            screen.line(f"  {command}")
    if turn.pending and all(pause.hold for pause in turn.pending):
        screen.line("Messages sent meanwhile are kept, and answered afterwards.", "dim")
    if turn.status == "failed":
        screen.line(f"error: {one_line(turn.agent)} failed: {turn.reason}", "red")
        screen.line(f"Nothing is lost. To try again: {hints.command('resume', id)}")
    elif turn.status == "stopped":
        screen.line(f"Stopped: {one_line(turn.reason)}.", "yellow")
        for limit in ("model_calls", "tool_calls", "tokens", "usd", "seconds", "transfers", "depth"):
            if f"({limit}=" in turn.reason:
                screen.line(f"To allow more: {hints.command('resume', id, '--' + limit.replace('_', '-'), 'N')}")
    elif turn.status == "done" and turn.reason:
        screen.line(f"Incomplete: {one_line(turn.reason)}.", "yellow")
    screen.line(f"{turn.status} · floor: {one_line(turn.agent)} · conversation: {one_line(id)}", "dim")
