import json
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from segue import Context, testing, tool
from segue._kernel import events

USES = Path(__file__).with_name("uses.py")
WRONG = {number for number, line in enumerate(USES.read_text().splitlines(), 1) if line.endswith("# wrong")}


def checked_by(*command):
    return subprocess.run(
        [sys.executable, "-m", *command, USES], capture_output=True, text=True, cwd=USES.parents[2]
    ).stdout


def test_mypy_finds_each_wrong_line_and_no_other():
    output = checked_by("mypy", "--strict")
    assert set(map(int, re.findall(r"uses\.py:(\d+): error", output))) == WRONG, output


def test_pyright_finds_each_wrong_line_and_no_other(monkeypatch):
    pytest.importorskip("pyright")
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # or it asks a registry for a newer version
    found = json.loads(checked_by("pyright", "--outputjson", "--pythonpath", sys.executable))["generalDiagnostics"]
    assert {each["range"]["start"]["line"] + 1 for each in found} == WRONG, [each["message"] for each in found]


def test_every_event_declares_its_kind_for_type_checkers():
    for kind in typing.get_args(events.AnyEvent):
        assert kind.__annotations__["kind"] == typing.ClassVar[typing.Literal[kind.kind]]


async def test_a_tool_can_be_called_with_a_context_made_for_the_test():
    @tool
    def count(ctx: Context[int]) -> int:
        ctx.state["seen"].append(ctx.deps)
        ctx.emit("counted", ctx.deps)
        ctx.post("Count again.", after=60)
        return len(ctx.state["seen"])

    state = {"seen": [1]}
    ctx = testing.context(deps=7, state=state)
    assert (count(ctx), ctx.state, state) == (2, {"seen": [1, 7]}, {"seen": [1]})
    assert [event.kind for event in await ctx.events()] == ["emitted", "posted"]
