"""Turning a command into events: check, and then emit. A turn may be running, so nothing is ever taken back."""

import math
from typing import Literal

from msgspec.structs import replace

from ... import _clock
from ..._journal.mailbox import MAX_QUEUE, busy
from ..._journal.writer import stored_form
from ..._kernel import events as ev
from ..._kernel import rules
from ..._kernel.content import parts_of
from ..._kernel.errors import Busy, InvalidInput, NotFound, NotPending
from ..._kernel.frames import State
from ..._kernel.inbox import NOTICE_KEY
from ..._team.agents import Flow
from ..._team.names import did_you_mean
from ..commands import Await, Cancel, Command, Decide, LateResult, Load, Post, Release, Resume, Say, Send, Take
from ..core import Caller
from ..effects.tasks import stop_tasks
from ..run.run import Run
from . import decisions, people

MAX_HELD = 100
DEADLINE = "deadline"
Way = Literal["first", "live", "letter"]
"""How a command came: with the lease, to a writer in its own process, or to one in another."""


def check(id: str, state: State, command: Command, live: bool) -> None:
    """Refuse what there is no room for. A letter is an acknowledgement, so its sender does this beforehand."""
    if isinstance(command, Post):
        if NOTICE_KEY + command.notice.key not in state.keys and (problem := rules.no_room(state, [command.notice])):
            raise Busy(f"the notice for {id!r} was not stored: {problem}")
    elif isinstance(command, Send):
        if command.key in state.keys:
            if parts_of(state.keys[command.key][0]) != parts_of(stored_form(command.content, {})):
                raise InvalidInput(f"the key {command.key!r} was used for a different message. Give each its own key.")
            return
        running = live and state.status == "running"
        if running and command.on_busy == "reject":
            raise busy(id)
        if len(state.inbox) >= (most := MAX_QUEUE if running else MAX_HELD):
            raise Busy(f"{most} messages already wait in {id!r}. Settle its pauses, or cancel the turn.")


async def admit(run: Run, caller: Caller, way: Way, spared: tuple[int, ...] = ()) -> None:
    """Emit the command's events, and note in `caller` what it now waits for.

    `spared` are the waiting messages whose senders are there to see them through, and which a cancel leaves alone.
    """
    state, command, until = run.state, caller.command, caller.until
    if isinstance(command, Send):
        _send(run, caller, command, way)
        return
    before = state.seq
    if isinstance(command, Cancel):
        until = _cancel(run, command, spared)
    elif isinstance(command, Post):
        if way != "letter":
            check(run.id, state, command, way == "live")
        until = _post(run, command.notice)
    elif isinstance(command, Decide):
        was_open = command.pause in state.pauses
        expire(run)
        if was_open and command.pause not in state.pauses:  # It is refused only once its deadline has had its effect.
            caller.error = NotPending(f"pause {command.pause!r} passed its deadline, and counts as rejected.")
        else:
            until = await decisions.decide(run, command)
    elif isinstance(command, Resume | Await):
        until = _resume(run, command, way)
    elif isinstance(command, Take):
        until = people.take(run, command)
    elif isinstance(command, Say):
        until = people.say(run, command)
    elif isinstance(command, Release):
        until = people.release(run, command)
    elif isinstance(command, Load):
        until = _load(run, command)
    elif isinstance(command, LateResult):
        await decisions.late_result(run, command)
        until = "idle"
    repeats = isinstance(command, Post | Take) or (isinstance(command, Decide) and command.key)
    if way == "first" and state.seq == before and repeats and state.status == "running":
        run.emit(state.root, ev.Resumed())  # A repeat takes up what its first attempt left running.
    caller.until, caller.seq = until, (isinstance(command, Await) and command.seq) or state.seq


def _send(run: Run, caller: Caller, command: Send, way: Way) -> None:
    state, turn = run.state, run.state.turn
    if (turn is not None or way == "live") and (
        way != "letter" or command.key in state.keys or command.on_busy == "reject"
    ):
        check(run.id, state, command, way != "first")
    if command.key and command.key in state.keys:
        if way == "first" and state.status == "running":
            run.emit(state.root, ev.Resumed())
        caller.seq = state.keys[command.key][1]
        return
    event = ev.Received(run.stash(command.content), command.key, command.state, by=command.by, trace=command.trace)
    if turn is not None and rules.is_open(state):
        crashed = way == "first" and turn.status == "running"
        event.held, event.spared = True, turn.cancel is not None
        run.writer.sync_next()  # Its turn may be far off, and nothing else would sync it until then.
        event.steers = command.on_busy == "steer" and rules.can_steer(state)
        expire_pauses(run)
        event.answers, event.withdraws = rules.on_message(
            state, state.seq if command.arrived is None else command.arrived
        )
        if (
            command.on_busy == "steer" and not event.answers
        ):  # It also stops what was asked for while it was on its way.
            event.withdraws = rules.users_pauses(state)
        event.closes = crashed and not (event.answers or event.steers)
        if event.steers or event.spared:
            run.writer.extend()
    run.emit(state.root, event)
    caller.seq = state.seq


def _post(run: Run, notice: ev.Posted) -> ev.Until:
    if not notice.key or NOTICE_KEY + notice.key not in run.state.keys:
        run.emit(run.state.root, replace(notice, content=run.stash(notice.content)))
    return "turn" if notice.wake and notice.due is None else "stored"


def _load(run: Run, command: Load) -> ev.Until:
    if rules.is_open(run.state) or run.state.status == "running":
        raise Busy(f"conversation {run.id!r} has an open turn. Load history before it begins, or after it has ended.")
    for item in command.items:
        run.emit(run.state.root, replace(item, content=run.stash(item.content)))
    return "stored"


def _resume(run: Run, command: Resume | Await, way: Way) -> ev.Until:
    state = run.state
    by_hand = isinstance(command, Resume) and not command.crashed_only
    budget = command.budget if isinstance(command, Resume) else None
    if state.parked and not by_hand:
        return "stored"
    # Between two turns nothing was cut off, so a verb that takes over there has nothing to record.
    cut_off = state.turn is not None and (state.turn.status == "running" or bool(state.root.working))
    crashed = way == "first" and (cut_off or isinstance(command, Resume)) and rules.left_running(state)
    if crashed or (by_hand and rules.resume_is_recorded(state, budget)):
        run.emit(state.root, ev.Resumed(budget))
    if isinstance(command, Await) and command.until == "stopped":
        return "stopped"
    expire(run)
    return command.until if isinstance(command, Await) else "turn" if by_hand else "idle"


def _cancel(run: Run, command: Cancel, spared: tuple[int, ...]) -> ev.Until:
    state, root = run.state, run.state.root
    if command.timer:
        if command.timer in state.timers:
            run.emit(root, ev.Dropped(command.timer, command.by))
        return "stored"
    if command.task:
        if command.task not in root.tasks:
            hint = did_you_mean(command.task, root.tasks)
            raise NotFound(f"conversation {run.id!r} has no task {command.task!r}.{hint}")
        if command.task not in root.working and root.tasks[command.task].call is not None:
            raise InvalidInput(
                f"the task {command.task!r} is not in the background. Cancel the turn that waits for it."
            )
        stop_tasks(run, root, [command.task] if command.task in root.working else [], command.by)
        return "stopped"
    is_open = rules.is_open(state)
    if not is_open:  # No turn is under way, so the next one is what is meant.
        spared = tuple(seq for seq in spared if seq != state.inbox[0].seq) if state.inbox else ()
    if (is_open and not rules.is_stopping(state, root)) or (not is_open and (state.inbox or state.waking)):
        if spared:
            run.writer.extend()
        run.emit(root, ev.Cancelled(command.by, spared, command.turn_only))
    if command.turn_only:
        run.cut_short()
        return "stopped"
    for key in [key for key, timer in state.timers.items() if timer.task]:
        run.emit(root, ev.Dropped(key, command.by))
    stop_tasks(run, root, list(root.working), command.by)
    return "stopped"


def expire(run: Run) -> None:
    """Record all that the clock has brought about."""
    state, now = run.state, _clock.now()
    expire_pauses(run)
    fire_timers(run, now)
    if (rules.seat_deadline(state) or math.inf) <= now and not rules.is_open(state):
        begin(run)


def fire_timers(run: Run, now: float) -> None:
    for key, timer in sorted(run.state.timers.items(), key=lambda item: item[1].due):
        if timer.due <= now:
            run.emit(run.state.root, ev.Fired(key, timer.posted.by, timer.posted.content))


def expire_pauses(run: Run) -> None:
    now = _clock.now()
    for id, call in list(run.state.pauses.items()):
        if call.pause is not None and call.pause.deadline is not None and call.pause.deadline <= now:
            run.emit(call, ev.Decided(call.id, id, "rejected", DEADLINE, content="nobody decided in time"))


def begin(run: Run) -> None:
    """Begin a turn: for the oldest waiting message or, with none, for whatever else asks for one."""
    state, root, first = run.state, run.state.root, run.team.root
    assert first is not None
    flow = str(first.version) if isinstance(first, Flow) else None
    if root.flow is not None:
        run.lookup.forget(root)
    event = ev.Began(run.setup.budget, flow, not state.inbox)
    if flow is not None and state.inbox and (notice := state.waking) and notice.message:
        event.woken = notice.seq < state.inbox[0].seq  # A flow takes one request at a time.
    run.emit(root, event, (first.name,) if flow is not None or root.flow is not None or not root.stack else None)
