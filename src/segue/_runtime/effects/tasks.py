"""What a call does about a task: it asks it again, waits for it, looks at it or stops it."""

from ..._kernel import events as ev
from ..._kernel.budget import DEFAULT_TASKS
from ..._kernel.content import Content, followed_by
from ..._kernel.decide import can_move
from ..._kernel.frames import Call, Frame
from ..._kernel.rules import is_stopping, tasks_alive
from ..._team.links import Link
from ..._team.names import did_you_mean
from ..run.run import Run

_BEGUN = "The task {!r} is working on that in the background. Its output will come as a notice when it ends."
_STANDS = {
    "running": "is still running",
    "paused": "is paused, because it waits for a person. You will get a notice when it ends",
    "done": "is done",
    "failed": "has failed",
    "cancelled": "was cancelled",
}


def stop_tasks(run: Run, frame: Frame, names: list[str], by: str = "") -> None:
    for name in names:
        if (child := frame.working[name].child) is not None and not is_stopping(run.state, child):
            run.emit(frame, ev.Recalled(name, by))
    run.cut_short()


def _defer(run: Run, call: Call, on: Call) -> None:
    run.writer.extend()
    run.emit(call, ev.Deferred(call.id, on.id))


def _earlier(run: Run, call: Call, name: str) -> Call | None:
    """An open call beside this one that gives the task a request first."""
    for other in call.frame.calls():
        if other is call:
            return None
        if other.result is None and other.kind == "delegate":
            link = run.lookup.link(other)
            if link.special and link.task_of(other.arguments) == name:
                return other
    return None


def held_back(run: Run, call: Call, link: Link) -> bool:
    """Deal with a request that cannot be given to its task now. False if it can."""
    name = link.task_of(call.arguments)
    task, limit = call.frame.tasks.get(name), call.meters[0].limits.tasks
    busy = task.call if task else None
    if call.attempts:
        run.settle(call, _BEGUN.format(name), False)
    elif task is not None and task.agent != link.target:
        run.settle(call, f"Not run: the task {name!r} is {task.agent}'s. Give this one another name.")
    elif other := _earlier(run, call, name):
        _defer(run, call, other)
    elif busy is None:
        most = DEFAULT_TASKS if limit is None else limit
        if tasks_alive(run.state) < most:
            return False
        run.settle(call, f"Not run: the budget allows {most} tasks at once (tasks={most}). Wait for one to end.")
    elif link.edge.background and busy.origin and busy.child and busy.child.closing != "cancel":
        if busy.child.flow is None:
            return False
        run.settle(call, f"Not run: the task {name!r} is a flow that is still running. Give this one another name.")
    elif busy.origin is None or can_move(run.state, busy):
        _defer(run, call, busy)
    else:
        run.settle(call, f"Not run: the task {name!r} {_STANDS['paused']}.")
    return True


def assign(run: Run, call: Call, link: Link, event: ev.Delegated) -> None:
    """Give a request to its task. Callbacks have run since `held_back` last looked, so it looks again."""
    if held_back(run, call, link):
        return
    event.task, event.background = link.task_of(call.arguments), link.edge.background
    run.writer.extend()
    if event.task in call.frame.working:
        run.emit(call, ev.Steered(call.id, event.task, event.content))
        run.cut_short()
    else:
        run.emit(call, event)


def manage(run: Run, call: Call) -> None:
    """Carry out `manage_task`. A report that has not been read yet is given as the result, and so not as a notice."""
    frame, name, action = call.frame, str(call.arguments["task"]), call.arguments["action"]
    busy = frame.working.get(name)
    if other := _earlier(run, call, name):
        return _defer(run, call, other)
    if name not in frame.tasks:
        known = did_you_mean(name, frame.tasks) or f" Your tasks are: {', '.join(list(frame.tasks)[-20:]) or 'none'}."
        return run.settle(call, f"There is no task {name!r}.{known}")
    if busy is not None and action == "cancel":
        stop_tasks(run, frame, [name], call.seat.agent)
    if busy is not None and action != "check" and can_move(run.state, busy):
        return _defer(run, call, busy)
    status = "paused" if busy is not None and not can_move(run.state, busy) else frame.listed[name].status
    content: Content = f"The task {name!r} {_STANDS[status]}."
    report = next((item.message for item in reversed(frame.waiting) if item.task == name), None)
    if busy is None and report is not None:
        return run.settle(call, followed_by(report.content, f"({content})"), False, collects=name)
    return run.settle(call, content, False)
