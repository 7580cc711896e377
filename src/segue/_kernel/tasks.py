"""Transitions of tasks, which are workers with names, and of the races of flows."""

from msgspec.structs import replace

from . import events as ev
from . import grants, wording
from .budget import lender_of, loan
from .closing import close, steer, unpause
from .frames import Call, Frame, State, Task, TaskStatus, Waiting
from .inbox import wait
from .messages import Message
from .moves import unwind
from .writes import written


def assign(state: State, call: Call, event: ev.Delegated) -> Call:
    """Give the call that the task's new frame answers: `call` itself, or in the background a copy of it."""
    owner = call.frame
    task = owner.tasks.setdefault(event.task, Task(event.task, event.to))
    owner.listed[task.name] = TaskStatus(task.name, task.agent, "running")
    task.turn = state.turns
    undefer(state, call)
    if event.background:
        apart = call.apart or (owner is state.root and owner.flow is None)  # A flow's tasks end with it.
        meters = tuple(map(loan, call.meters))
        origin, call = call, replace(call, id=call.id + "t", place="", meters=meters, apart=apart, origin=call)
        grants.hand_down(state, origin, call)
        state.calls[call.id] = owner.working[task.name] = call
    call.task, task.call = task, call
    return call


def settled(call: Call, frame: Frame, result: ev.Settled) -> None:
    """A task's frame has answered. In the background the task goes on until it has reported."""
    task = call.task
    assert task is not None
    unwind(frame, 1, "closed", wording.TASK_ENDED)  # An open detour would hide all that a follow-up adds.
    task.history, task.window, task.stopped = frame.history, frame.window, bool(frame.closing) and result.error
    if call.origin is None:
        task.call = None
        call.frame.listed[task.name] = TaskStatus(task.name, task.agent, ending(task, result))


def ending(task: Task, result: ev.Settled) -> ev.TaskEnding:
    return "cancelled" if task.stopped else "failed" if result.error else "done"


def reported(state: State, event: ev.Reported) -> None:
    owner = state.frames[event.frame]
    call, task = owner.working.pop(event.task), owner.tasks[event.task]
    task.call = None
    owner.listed[task.name] = TaskStatus(task.name, task.agent, event.status)
    owner.data = written(owner.data, event.writes)
    state.ready[owner] = None
    if owner.flow is None or owner is state.root:
        notice = Message("user", event.content, task.name, "notice", tool=wording.TASK_REPORT.format(event.status))
        wakes = event.status != "cancelled" and owner.flow is None
        wait(state, owner, Waiting(event.seq, notice, wakes, lender_of(call.meters[0]), task.name))


def steered(state: State, event: ev.Steered) -> None:
    call = state.calls[event.call]
    call.attempts, call.decision = call.attempts + 1, None
    undefer(state, call)
    working = call.frame.working[event.task]
    grants.hand_down(state, call, working)
    frame = working.child
    assert frame is not None
    frame.waiting.append(Waiting(event.seq, Message("user", event.content)))
    steer(state, frame, event.seq)


def deferred(state: State, event: ev.Deferred) -> None:
    call = state.calls[event.call]
    on = next(other for other in call.frame.below() if other.id == event.on)
    state.deferred = {**state.deferred, call: on}


def undefer(state: State, call: Call) -> None:
    if call in state.deferred:
        state.deferred = {other: on for other, on in state.deferred.items() if other is not call}


def recalled(state: State, event: ev.Recalled) -> None:
    owner = state.frames[event.frame]
    frame = owner.working[event.task].child
    assert frame is not None
    close(state, frame.walk(), "cancel")
    if owner is state.root:
        state.timers = {key: timer for key, timer in state.timers.items() if timer.task != event.task}


def won(state: State, event: ev.Won) -> None:
    frame = state.frames[event.frame]
    frame.won[event.place] = event.index
    for place, step in frame.steps.items():
        if (
            step.result is None
            and place.startswith(f"{event.place}.")
            and not place.startswith(f"{event.place}.{event.index}.")
        ):
            step.withdrawn = True
            nodes = [step, *(step.child.walk(tasks=False) if step.child else ())]
            close(state, nodes, "race")
            for node in nodes:  # A doubt is about what has happened already, so it stays.
                if isinstance(node, Call) and node.pause is not None and node.pause.kind != "in_doubt":
                    unpause(state, node.pause.id)
