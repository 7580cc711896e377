"""The conversation that a replay plays: it is held from first to last, and given stored inputs one at a time."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NoReturn, Protocol

from msgspec.structs import replace

from .._journal.hold import Hold
from .._journal.writer import Writer
from .._kernel import events as ev
from .._kernel.budget import Meter
from .._kernel.codec import decode
from .._kernel.decide import Step
from .._kernel.errors import NotPending
from .._kernel.frames import Frame, Node, State
from .._kernel.pauses import Pause
from .._kernel.rules import on_message, resume_is_recorded
from .._runtime import commands
from .._runtime.core import Caller, Core
from .._runtime.run.run import Leaves, Run
from .._runtime.setup import Address, OnBusy
from .._runtime.steps import STEPS
from .._runtime.verbs import fork
from .._runtime.verbs.admit import DEADLINE, admit, expire, expire_pauses, fire_timers
from .._runtime.verbs.drive import Driver
from .recording import Recording

_SPINS = 50
"""How often the event loop is given a turn before a step is taken to wait for a thread, a model or a delay."""
_POLL_SECONDS = 0.002


class Gates(Leaves, Protocol):
    async def step(self, node: Node, step: Step) -> None:
        """Wait until the next step of this frame or call may be taken."""

    async def callback(self, node: Node) -> None:
        """Wait until a guard or a router may rule, in the step that asks this frame's model."""

    async def start(self, node: Node) -> None:
        """Wait until this frame's model call, or this tool call, may start."""


async def _gated(step: Step, run: "_Run", node: Node) -> bool | None:
    await run.leaves.step(node, step)
    return run.decide(run.state, node) == step and await STEPS[step](run, node)


async def cut_off(run: Run, node: Node) -> NoReturn:
    """End the step that is being taken as a crash would, so that `decide` says what comes next."""
    worker = run.busy[node]
    assert worker.task is not None
    worker.cut = True
    worker.task.cancel()
    await asyncio.Future[NoReturn]()


class _Run(Run):
    """The record says when a leaf starts and when time runs out, in place of the limits on concurrency and seconds."""

    leaves: Gates

    def _own_steps(self) -> Iterator[tuple[Node, Step]]:
        """The step that this task is taking. It has none if a guard is checking a reviewer's edit."""
        task = asyncio.current_task()
        return ((node, worker.step) for node, worker in self.busy.items() if worker.task is task)

    async def callback(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if node := next((node for node, step in self._own_steps() if step == "ask"), None):
            await self.leaves.callback(node)
        return await super().callback(fn, *args, **kwargs)

    def overtime(self, meter: Meter) -> str:
        return "seconds" if meter.spent == "seconds" and meter.limits.seconds is not None else ""

    def time_limit(self, meters: tuple[Meter, ...]) -> tuple[float, Meter] | None:
        return (0, meters[0]) if next(self._own_steps())[1] == "recover" else None  # A retry needs no delay.

    def enter(self, meters: tuple[Meter, ...]) -> bool:
        return False

    async def queue(self, meters: tuple[Meter, ...]) -> None:
        await self.leaves.start(next(self._own_steps())[0])

    def leave(self, meters: tuple[Meter, ...]) -> None:
        pass

    async def abandon(self, frame: Frame) -> bool:
        return False  # The task that an agent elsewhere would be told to stop is the stored conversation's.


class _Driver(Driver):
    """Turns begin and pause, and timers fire, where they did in the record, and not as soon as they could."""

    leader: "asyncio.Task[None] | None" = None
    may_follow = -1
    """The number of the turn that another may follow."""

    def __init__(self, core: Core, hold: Hold, writer: Writer, gates: Gates) -> None:
        super().__init__(core, hold, writer)
        self.run = _Run(core, writer, {step: partial(_gated, step) for step in STEPS})
        self.run.leaves = gates

    def _wants_turn(self) -> bool:
        return self.state.turns == self.may_follow and super()._wants_turn()

    def has_work(self) -> bool:
        return super().has_work() and bool(self.run.busy or self.state.ready or self._wants_turn())

    def _is_stalled(self) -> bool:
        return False

    def wind(self) -> None:
        """A stretch that begins with a cancel goes on after it."""

    def pause(self) -> None:
        if super()._is_stalled() and not self._turn_is_busy():
            self.run.writer.end_turn("paused")

    async def _sleep(self) -> None:
        await self.run.sleep(None)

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


def _number(pause: str) -> str:
    """The part of a pause's id that it keeps in a fork."""
    return pause.rpartition("-")[2]


class Stage:
    """`live_ids` gives, for each stored call that was made again, its id here."""

    def __init__(
        self, core: Core, recording: Recording, gates: Gates, live_ids: Mapping[str, str], renamed: Mapping[str, str]
    ) -> None:
        self._core, self._recording, self._gates, self._live_ids = core, recording, gates, live_ids
        self._id, self._renamed = recording.id, renamed
        self._driver: _Driver | None = None
        self._read = len(recording.origin.records)
        stored = (*recording.earlier, *recording.events)
        self._calls = {_number(event.pause.id): event.call for event in stored if isinstance(event, ev.Paused)}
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
        records = await self._core.store.read(self._id, self._read)
        self._read += len(records)
        return [decode(record, self._id) for record in records]

    async def admit(self, event: ev.Event) -> None:
        driver, opened = self._driver or await self._hold(), self._recording.opened
        run, address = driver.run, Address(self._id, None, opened.metadata, opened.owner)
        command, parked = self._command(event, driver), run.state.parked
        if not run.writer.accepted:
            await driver.open(Caller(address, command or commands.Await("stored"), until="stored"))
        elif command is not None:
            crashed = isinstance(event, ev.Received) and event.closes
            spared = (
                tuple(self._messages.get(seq, seq) for seq in event.spared) if isinstance(event, ev.Cancelled) else ()
            )
            await admit(run, Caller(address, command), "first" if crashed else "live", spared)
        self._messages[event.seq] = run.state.seq
        if command is None:
            self._bring_about(event, driver)
        if parked and not run.state.parked:  # A fork may be set going by an input that no verb brought.
            run.state.ready.update(dict.fromkeys(run.state.root.walk()))
        await driver.go_on()

    def _bring_about(self, event: ev.Event, driver: _Driver) -> None:
        """An input that has no verb."""
        run, live_ids = driver.run, self._live_ids
        match event:
            case ev.Late() if call := live_ids.get(event.call):
                run.emit(run.state.root, replace(event, call=call, content=run.stash(event.content), conversation=""))
            case ev.Spent() if frame := run.state.frames.get(live_ids.get(event.frame, "")):
                for meter in frame.meters:
                    if meter.edge == live_ids.get(event.edge, "") and meter.limits.seconds is not None:
                        run.spend(frame, meter, event.limit)
            case ev.Resumed(budget=budget):  # The verb would fire timers too, which a repeated message does not.
                if resume_is_recorded(run.state, budget):
                    run.emit(run.state.root, ev.Resumed(budget))
            case ev.Began():
                driver.may_follow = run.state.turns
                if not driver._wants_turn():  # It was for a seat's deadline.
                    expire(run)
            case ev.Ended():
                driver.pause()
            case ev.Fired():
                fire_timers(run, event.at)
            case ev.Decided():  # A message records a passed deadline, and leaves a timer that is due as it is.
                expire_pauses(run)

    def _command(self, event: ev.Event, driver: _Driver) -> commands.Command | None:
        """The verb behind an input. None if it came by the clock, or by itself."""
        match event:
            case ev.Received():
                return self._send(event, driver.state)
            case ev.Posted():
                return commands.Post(replace(event, conversation=""))
            case ev.Imported():
                return commands.Load([replace(event, conversation="")])
            case ev.Taken():
                return commands.Take(event.by, force=True)
            case ev.Said():
                return commands.Say(event.content, event.by, event.key)
            case ev.Released():
                return commands.Release(event.by, event.note, self._renamed.get(event.to, event.to))
            case ev.Cancelled():
                return commands.Cancel(event.by, turn_only=event.turn_only)
            case ev.Dropped():
                return commands.Cancel(event.by, timer=event.timer)
            case ev.Recalled() if event.task in driver.state.root.working:
                return commands.Cancel(event.by, task=event.task)
            case ev.Resumed() if not driver.run.writer.accepted:
                return commands.Resume(event.budget)
            case ev.Settled() if call := driver.state.calls.get(self._live_ids.get(event.call, "")):
                result = replace(event, call=call.id, tool=call.name, conversation="")
                return commands.LateResult(driver.state.nonce, call.attempts, result)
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

    def _send(self, event: ev.Received, state: State) -> commands.Send:
        """A message settles only pauses that were raised before it was sent, unless it was sent to steer."""
        calls = [self._live_ids.get(self._calls.get(_number(pause), "")) for pause in (event.answers, *event.withdraws)]
        arrived = max((seq for call, seq in state.raised.items() if call in calls), default=0)
        on_busy: OnBusy = "steer" if event.steers else "queue"
        if event.withdraws and on_message(state, arrived)[0]:
            arrived, on_busy = 0, "steer"
        return commands.Send(event.content, event.key, event.state, arrived, event.by, on_busy)

    def _pause(self, event: ev.Decided | ev.Endorsed, driver: _Driver) -> str:
        id, state = self._live_ids.get(event.call, ""), driver.state
        call = state.calls.get(id) or state.unknown.get(id)
        if call is None or (pause := call.pause or call.decided) is None:
            raise NotPending(f"pause {event.pause!r} is not open.")
        return pause.id

    async def _hold(self) -> _Driver:
        if (origin := self._recording.origin).records:
            async with fork.alone(self._core.journals, self._id) as hold:
                assert hold.lease is not None
                hold.lease.append(origin.records, origin.blobs, None, False)
        hold = Hold(self._core.journals, self._id)
        await hold.queue(wait=False)
        self._driver = _Driver(self._core, hold, await hold.write(), self._gates)
        return self._driver

    async def clear(self) -> None:
        if (driver := self._driver) is not None:
            driver.run.stop()
            if driver.leader is not None:
                await asyncio.gather(driver.leader, return_exceptions=True)
            await driver.leave()
        async with fork.alone(self._core.journals, self._id) as hold:
            await fork.delete(hold)
