"""Running a team's verbs from blocking code, so that prompts and Ctrl-C behave as they do in any other program."""

import asyncio
import sys
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields, replace
from typing import Any, NoReturn, TypeVar

import typer

from .._kernel import events as ev
from .._kernel.errors import Busy, InvalidInput, TurnFailed
from .._runtime.conversation import Conversation
from .._runtime.core import Caller, Core
from .._runtime.engine import Local
from .._runtime.runtime import GRACE_SECONDS, Runtime, core_of
from .._runtime.turn import Turn
from .._runtime.verbs.letters import deposit
from .._stores.protocol import Query, Store
from .._team.agents import Agent
from .._terminal import one_line
from . import apps
from .hints import Hints
from .options import DEFAULT_MODEL, DONE, EXIT_CODES, INTERRUPTED, print_json
from .screen import Screen

T = TypeVar("T")


class Driver:
    """A runtime on an event loop that runs while `wait` is called. As the runtime's engine, it sees every verb."""

    def __init__(self, runtime: Runtime, hints: Hints) -> None:
        self.runtime, self.hints = runtime, hints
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

    @contextmanager
    def meanwhile(self) -> Iterator[None]:
        """Keep the loop running, in another thread, while this one waits for a person. Signals stay with this one."""
        loop = self._runner.get_loop()
        over = loop.create_future()
        thread = threading.Thread(target=loop.run_until_complete, args=[over], daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(over.set_result, None)
            thread.join()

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
            if caller.on_stored is None or not isinstance(self._engine, Local):
                return await self._engine.submit(self.core, caller)
            await deposit(core, caller)  # This process is about to end, and so must not begin a turn.
            return await chat.status()
        except (TurnFailed, Busy):
            raise
        except Exception:
            self.refused.append(chat.id)
            raise

    async def close(self) -> None:
        await self._engine.close()

    def finish(self, chat: Conversation, verb: Coroutine[Any, Any, Turn], as_json: bool) -> NoReturn:
        """Carry out a command's one verb, wait for its tasks, report its turn, and exit with that turn's code."""
        turn = self.carry_out(chat, verb, tasks=True)
        if as_json:
            print_json(turn_json(turn))
        else:
            if told := self._news(turn):
                Screen().line("\n\n".join(told))
            report(turn, self.hints, Screen(stderr=True), self.is_with_person(turn))
        raise typer.Exit(EXIT_CODES[turn.status])

    def _news(self, turn: Turn) -> list[str]:
        """Its messages, less the questions that are answered. In a terminal an open one is read on its card."""
        told = self.wait(self.core.journals.view(turn.conversation, lambda session: session.state.told[:]))
        asked = {event.pause.reason for event in told if isinstance(event, ev.Paused)} - {turn.text}
        if not (sys.stdout.isatty() and sys.stderr.isatty()):
            asked -= {pause.reason for pause in turn.pending}
        return [text for text in turn.messages if text not in asked]

    def carry_out(self, chat: Conversation, verb: Coroutine[Any, Any, Turn], *, tasks: bool = False) -> Turn:
        """The verb's turn, once this process has nothing left to do for it. With `tasks`, once no process has."""
        with self.interruptible(chat), redirect_stdout(sys.stderr):  # What a tool prints is no part of the answer.
            own = self.turn(verb)
            if chat.id not in self.core.journals.holds and not (tasks and running(own)):
                return own
            last = self.turn(chat.wait())
        lines = self.wait(chat.transcript(after=own.seq))
        later = [line.text for line in lines if line.role == "agent" and line.seq <= last.seq]
        return replace(last, messages=own.messages + later) if running(own) and last.seq > own.seq else own

    def leave(self, chat: Conversation, verb: Coroutine[Any, Any, Turn], as_json: bool) -> NoReturn:
        """As `finish`, for a verb with `wait=False`."""
        turn = self.wait(verb)
        if as_json:
            print_json(turn_json(turn))
        else:
            print(f"It is stored. To see it through: {self.hints.command('wait', chat.id)}", file=sys.stderr)
        raise typer.Exit(DONE)

    def is_with_person(self, turn: Turn) -> bool:
        return turn.operator is not None or turn.agent in self.core.team.people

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


def running(turn: Turn) -> list[str]:
    return [task.name for task in turn.tasks if task.status == "running"]


def turn_json(turn: Turn) -> dict[str, Any]:
    data = {field.name: getattr(turn, field.name) for field in fields(turn)}
    return data | {"state": dict(turn.state.items())}


def report(turn: Turn, hints: Hints, screen: Screen, with_person: bool = False) -> None:
    """Where a turn stands, and what can be done about it."""
    id = turn.conversation
    for pause in turn.pending:
        screen.card(pause)
        for command in hints.settling(pause):
            screen.line(f"  {command}")
    if turn.status == "paused" and not with_person and all(pause.hold or pause.task for pause in turn.pending):
        screen.line("Messages sent meanwhile are kept, and answered afterwards.", "dim")
    if turn.status == "failed":
        screen.line(f"error: {one_line(turn.agent)} failed: {turn.reason}", "red")
        screen.line(f"Nothing is lost. To try again: {hints.command('resume', id)}")
    elif turn.status == "stopped":
        screen.line(f"Stopped: {one_line(turn.reason)}.", "yellow")
        for limit in ("model_calls", "tool_calls", "tokens", "usd", "seconds", "transfers", "depth"):
            if f"({limit}=" in turn.reason:
                screen.line(f"To allow more: {hints.command('resume', id, '--' + limit.replace('_', '-'), 'N')}")
    elif with_person and turn.operator is not None:
        screen.line(f"{one_line(turn.operator)} has the conversation.", "yellow")
    elif with_person:
        screen.line(f"This waits for a person. To claim it: {hints.command('take', id)}", "yellow")
    elif turn.status == "done" and turn.reason:
        screen.line(f"Incomplete: {one_line(turn.reason)}.", "yellow")
    screen.line(f"{turn.status} · floor: {one_line(turn.agent)} · conversation: {one_line(id)}", "dim")
