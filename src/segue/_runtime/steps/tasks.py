"""The steps that end background tasks."""

from ..._kernel import events as ev
from ..._kernel.content import followed_by
from ..._kernel.frames import Call, Frame
from ..._kernel.tasks import ending
from ..effects.merge import limit_results, merge
from ..effects.tasks import stop_tasks
from ..run.run import Run


async def report(run: Run, call: Call) -> None:
    """The task's writes meet the state as it is now, by the rules for calls that ran side by side."""
    task, result, merged = call.task, call.result, ev.Joined()
    assert task is not None and result is not None
    merge(call.frame.data, [call], run.setup.reducers, merged)
    content = result.content or "(It gave no output.)"
    if note := merged.notes.get(call.id):
        content = followed_by(content, note)
    if run.team.result_chars or run.state.result_chars:
        limit_results(run, call.frame)
    run.emit(call, ev.Reported(task.name, ending(task, result), content, merged.writes.get(call.id, result.writes)))


async def recall(run: Run, frame: Frame) -> None:
    stop_tasks(run, frame, list(frame.working))
