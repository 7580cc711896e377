"""The conversation that a replay plays: it is held from first to last, and given stored inputs one at a time."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Protocol

from msgspec.structs import replace

from .._journal.hold import Hold
from .._journal.salts import new_id
from .._journal.writer import Writer
from .._kernel import events as ev
from .._kernel.budget import Meter
from .._kernel.codec import decode
from .._kernel.errors import NotPending
from .._kernel.frames import Frame, Node
from .._kernel.pauses import Pause
from .._runtime import commands
from .._runtime.core import Caller, Core
from .._runtime.run.run import Leaves, Run
from .._runtime.setup import Address, OnBusy
from .._runtime.steps import STEPS
from .._runtime.verbs import fork
from .._runtime.verbs.admit import DEADLINE, admit, expire
from .._runtime.verbs.drive import Driver
from .recording import Recording

_SPINS = 50
"""How often the event loop is given a turn before a step is taken to wait for a thread, a model or a delay."""
_POLL_SECONDS = 0.002


class Gates(Leaves, Protocol):
    async def start(self, node: Node) -> None:
        """Wait until this frame's model call, or this tool call, may start."""


class _Run(Run):
    """The record says when a leaf starts, in place of the limit on concurrency."""

    leaves: Gates

    def enter(self, meters: tuple[Meter, ...]) -> bool:
        return False

    async def queue(self, meters: tuple[Meter, ...]) -> None:
        task = asyncio.current_task()
        await self.leaves.start(next(node for node, worker in self.busy.items() if worker.task is task))

    def leave(self, meters: tuple[Meter, ...]) -> None:
        pass

    async def abandon(self, frame: Frame) -> bool:
        return False  # The task that an agent elsewhere would be told to stop is the stored conversation's.


class _Driver(Driver):
    leader: "asyncio.Task[None] | None" = None

    def __init__(self, core: Core, hold: Hold, writer: Writer, gates: Gates) -> None:
        super().__init__(core, hold, writer)
        self.run = _Run(core, writer, STEPS)
        self.run.leaves = gates

    async def go_on(self) -> None:
        self._moves = True
        await self._act()
        self.lead_on()

    def lead_on(self) -> None:
        if self.leader is None or self.leader.done():
            self.leader = asyncio.create_task(self.drive(None))

    def rests(self, gated: int) -> bool:
        """Whether every step that is under way waits at a gate."""
        run, leader = self.run, self.leader
        assert leader is not None
        if leader.done():
            leader.result()
            if self.has_work():
                self.lead_on()
                return False
        asleep = run._sleeper is not None and not run._sleeper.done()
        works = any(worker.task is leader for worker in run.busy.values())
        return (leader.done() or asleep or works) and len(run.busy) == gated


class Stage:
    """`live_ids` gives, for each stored call that was made again, its id here."""

    def __init__(self, core: Core, recording: Recording, gates: Gates, live_ids: Mapping[str, str]) -> None:
        self._core, self._opened, self._gates, self._live_ids = core, recording.opened, gates, live_ids
        # A fork is played as its source was, under a spare id, and then forked again.
        self._ids = [recording.id, *(new_id() for event in recording.events if isinstance(event, ev.Forked))]
        self._driver: _Driver | None = None
        self._read = 0
        self._messages: dict[int, int] = {}

    def pending(self) -> list[Pause]:
        return list(self._driver.state.pending) if self._driver else []

    async def rest(self, gated: Callable[[], int]) -> list[ev.Event]:
        """Wait until nothing moves, and give the new events."""
        spins = 0
        while self._driver is not None and not self._driver.rests(gated()):
            spins += 1
            await asyncio.sleep(0 if spins < _SPINS else _POLL_SECONDS)
        if self._driver is not None:
            await self._driver.run.commit()
        records = await self._core.store.read(self._ids[-1], self._read)
        self._read += len(records)
        return [decode(record, self._ids[-1]) for record in records]

    async def admit(self, event: ev.Event) -> None:
        if isinstance(event, ev.Forked):
            await self._leave()
            source = self._ids.pop()
            async with fork.alone(self._core.journals, self._ids[-1]) as hold:
                await fork.fork(self._core, hold, source, None)
            await self._erase(source)
            return
        driver = self._driver or await self._hold()
        run, address = driver.run, Address(self._ids[-1], None, self._opened.metadata, self._opened.owner)
        command = self._command(event, driver)
        if not run.accepted:
            await driver.open(Caller(address, command or commands.Await("stored"), until="stored"))
        elif command is not None:
            crashed = isinstance(event, ev.Received) and event.closes
            spared = tuple(self._messages[seq] for seq in event.spared) if isinstance(event, ev.Cancelled) else ()
            await admit(run, Caller(address, command), "first" if crashed else "live", spared)
        self._messages[event.seq] = run.state.seq
        if isinstance(event, ev.Late) and (call := self._live_ids.get(event.call)):
            run.emit(run.state.root, replace(event, call=call, content=run.stash(event.content), conversation=""))
        elif command is None:
            expire(run)
        await driver.go_on()

    def _command(self, event: ev.Event, driver: _Driver) -> commands.Command | None:
        """The verb behind an input. None if it came by the clock, or by itself."""
        match event:
            case ev.Received():
                arrived = None if event.answers or event.withdraws else 0
                on_busy: OnBusy = "steer" if event.steers else "queue"
                return commands.Send(event.content, event.key, event.state, arrived, event.by, on_busy)
            case ev.Posted():
                return commands.Post(replace(event, conversation=""))
            case ev.Imported():
                return commands.Load([replace(event, conversation="")])
            case ev.Taken():
                return commands.Take(event.by, force=True)
            case ev.Said():
                return commands.Say(event.content, event.by, event.key)
            case ev.Released() if event.by:
                return commands.Release(event.by, event.note, self._core.setup.renamed.get(event.to, event.to))
            case ev.Cancelled():
                return commands.Cancel(event.by, turn_only=event.turn_only)
            case ev.Dropped():
                return commands.Cancel(event.by, timer=event.timer)
            case ev.Recalled() if not event.frame and event.task in driver.state.root.working:
                return commands.Cancel(event.by, task=event.task)
            case ev.Resumed():
                return commands.Resume(event.budget)
            case ev.Endorsed():
                return commands.Decide(
                    self._pause(event, driver), "approved", event.by, event.arguments, state=event.state
                )
            case ev.Decided() if event.by != DEADLINE:
                pause = self._pause(event, driver)
                return commands.Decide(
                    pause, event.verdict, event.by, event.arguments, event.content, event.json, event.state
                )
        return None

    def _pause(self, event: ev.Decided | ev.Endorsed, driver: _Driver) -> str:
        id, state = self._live_ids.get(event.call, ""), driver.state
        call = state.calls.get(id) or state.unknown.get(id)
        if call is None or (pause := call.pause or call.decided) is None:
            raise NotPending(f"pause {event.pause!r} is not open.")
        return pause.id

    async def _hold(self) -> _Driver:
        hold = Hold(self._core.journals, self._ids[-1])
        await hold.queue(wait=False)
        self._driver = _Driver(self._core, hold, await hold.write(), self._gates)
        return self._driver

    async def _leave(self) -> None:
        if (driver := self._driver) is not None:
            self._driver = None
            driver.run.stop()
            if driver.leader is not None:
                await asyncio.gather(driver.leader, return_exceptions=True)
            await driver.leave()

    async def _erase(self, id: str) -> None:
        async with fork.alone(self._core.journals, id) as hold:
            await fork.delete(hold)

    async def clear(self) -> None:
        await self._leave()
        await self._erase(self._ids[-1])
