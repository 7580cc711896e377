"""Showing a chat all that happens in its conversation, whoever causes it, and even while the user is typing."""

import asyncio
import logging
import shutil
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from rich.cells import cell_len

from .. import _clock
from .._kernel import events as ev
from .._kernel.errors import SegueError
from .._runtime.conversation import Conversation
from .._runtime.turn import Turn
from .._stores.protocol import Query
from .._terminal import one_line
from .driving import Driver
from .narrator import Narrator
from .screen import TITLES, Screen

_TICK_SECONDS = 0.25
_RETRY_SECONDS = 10
log = logging.getLogger("segue")


class Follower:
    """A context manager. It tells each event after `seq` once, and keeps the conversation's tasks and timers going."""

    own: str | None = None
    """The message that this chat has just sent, which is on the screen already."""

    def __init__(self, driver: Driver, chat: Conversation, narrator: Narrator, screen: Screen, seq: int) -> None:
        self._driver, self._chat, self._narrator, self._screen, self._seq = driver, chat, narrator, screen, seq
        self._moved = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._prompt: str | None = None
        self._readline: Any = None
        self._is_waiting = self._skips_deltas = False

    def __enter__(self) -> None:
        if sys.stdout.isatty():
            with suppress(ImportError):
                self._readline = import_module("readline")  # With it, `input` has editing and history.

    def __exit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()

    def through(self, verb: Coroutine[Any, Any, Turn]) -> Turn:
        """The verb's turn, once all that led up to it has been told."""
        self._start()
        turn = self._driver.turn(verb)
        self._driver.wait(self._reach(turn.seq))
        return turn

    def now(self) -> Turn:
        return self.through(self._chat.status())

    def typed(self, prompt: str) -> str:
        self._prompt = prompt
        try:
            with self.waiting():
                if sys.stdout.isatty():
                    return input(prompt)
                print(prompt, end="", file=sys.stderr, flush=True)
                return input()
        finally:
            self._prompt = None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._screen.hush()
        self._is_waiting = True
        try:
            with self._driver.meanwhile():
                yield
        finally:
            self._is_waiting = False

    def _start(self) -> None:
        async def start() -> None:
            self._tasks = [asyncio.create_task(work) for work in (self._follow(), self._keep_going())]
            self._tasks[0].add_done_callback(lambda _: self._moved.set())

        if not self._tasks:
            self._driver.wait(start())

    async def _reach(self, seq: int) -> None:
        while self._seq < seq:
            if self._tasks[0].done():
                self._tasks[0].result()
            self._moved.clear()
            await self._moved.wait()

    async def _follow(self) -> None:
        async for event in self._chat.watch(after=self._seq, deltas=True):
            if isinstance(event, ev.Delta):  # Speech cannot stream past a prompt, so it is shown once it is whole.
                self._skips_deltas |= self._is_waiting
                if not self._skips_deltas:
                    self._narrator.tell(event)
                continue
            self._skips_deltas &= bool(event.frame) or not isinstance(event, ev.Asked)
            if self._prompt is None:
                self._tell(event)
            elif not event.frame or isinstance(event, ev.Paused):  # A task's own steps are not worth an interruption.
                self._interrupt(event, self._prompt)
            self._seq = event.seq
            self._moved.set()

    def _tell(self, event: ev.Event) -> None:
        if isinstance(event, ev.Received):
            if event.text != self.own:
                self._screen.line(f"{one_line(event.by or 'you')}: {one_line(event.text, 1000)}", "bold")
            self.own = None if event.text == self.own else self.own
        self._narrator.tell(event)

    def _interrupt(self, event: ev.Event, prompt: str) -> None:
        """Tell it above the line that is being typed. That line keeps the meaning that its prompt gave it."""
        with self._screen.held() as told:
            self._tell(event)
            if isinstance(event, ev.Paused):
                self._screen.note(f"{TITLES[event.pause.kind]}: press Enter to see it", "bold yellow")
            elif isinstance(event, ev.Said) or (isinstance(event, ev.Ended) and event.text):
                self._screen.line()
        if not (text := told.get()):
            return
        if self._readline is None:
            print(f"\n{text}", end="", flush=True)
            print(prompt, end="", file=sys.stderr, flush=True)
            return
        typed = self._readline.get_line_buffer()
        line = prompt + ("" if typed.endswith("\n") else typed)  # One that has its newline is the line before.
        rows = cell_len(line) // shutil.get_terminal_size().columns
        print("\r" + "\x1b[A" * rows + "\x1b[J" + text + line, end="", flush=True)

    async def _keep_going(self) -> None:
        """Take up tasks that no process runs, fire timers, and read what was left with --no-wait."""
        store, id = self._driver.core.store, self._chat.id
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            try:
                rows = await store.summaries(Query(id=id))
                if any(row.tasks or (row.due or 1e18) <= _clock.now() for row in rows) or await store.letters(id):
                    await self._chat.wait()
            except SegueError as error:
                log.warning("the work in the background stopped, and is tried again: %s", error)
                await asyncio.sleep(_RETRY_SECONDS)
