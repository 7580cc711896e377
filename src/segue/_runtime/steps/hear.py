"""The step in which notices and steering messages enter an agent's history: between replies, never within one."""

from ..._kernel import events as ev
from ..._kernel.frames import Frame
from ..effects.merge import join_steps
from ..run.run import Run


async def hear(run: Run, frame: Frame) -> None:
    join_steps(run, frame)
    run.lookup.forget(frame)
    run.emit(frame, ev.Heard())
