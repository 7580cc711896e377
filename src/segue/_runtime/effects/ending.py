"""Ending a turn."""

from ..._kernel import events as ev
from ..._kernel.content import Content
from ..._kernel.events import Status
from ..._kernel.turns import floor_after
from ..run.run import Run


def end_turn(run: Run, status: Status, content: Content = "", json: bool = False, reason: str = "") -> None:
    root = run.state.root
    floor = root.stack[-1].agent if status in ("paused", "failed") else floor_after(root)
    run.emit(root, ev.Ended(status, floor, content, json, reason, root.rung))
