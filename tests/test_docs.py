"""The examples in the docs run, top to bottom of their page, in a folder of their own.

A page's plain `python` blocks are one program, and a `python no-run` block is only compiled. A block with
`title="FILE"` is saved as that file. In a `console run` block each `$` line is run by the shell, and must print what
follows it, where `...` stands for anything.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import ModelServer

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```python( no-run)?\n(.*?)^```", re.DOTALL | re.MULTILINE)
STEP = re.compile(r'^```(?:\w+ title="([^"]+)"|console run)\n(.*?)^```', re.DOTALL | re.MULTILINE)
PAUSE = re.compile(r"p-[0-9a-f]{10}-\d+")
RUNNER = """
import ast, asyncio, sys
source = sys.stdin.read()
result = eval(compile(source, sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(sys.modules["__main__"]))
if result is not None:
    asyncio.run(result)
"""


def pages_with(pattern):
    return pytest.mark.parametrize("page", [p for p in PAGES if pattern.search(p.read_text())], ids=lambda p: p.name)


@pages_with(BLOCK)
def test_the_examples_run(page, tmp_path):
    text, source = page.read_text(), ""
    for block in BLOCK.finditer(text):
        compile(block[2], page.name, "exec", 0x2000)
        if not block[1]:  # padded, so that a traceback's line is the page's
            source += "\n" * (text.count("\n", 0, block.start(2)) - source.count("\n")) + block[2]
    command = [sys.executable, "-c", RUNNER, str(page)]
    done = subprocess.run(command, input=source, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def play(session, folder, environment, pauses):
    """`pauses` maps the page's ids of pauses to this run's, which a reader would copy from the output."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        command = PAUSE.sub(lambda id: pauses[id[0]], command)
        pipes = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, shell=True, cwd=folder, env=environment, **pipes)
        assert done.returncode not in (1, 2, 127), f"$ {command}\n{done.stdout}"
        pauses.update(zip(PAUSE.findall(shown), PAUSE.findall(done.stdout), strict=False))
        pieces = PAUSE.sub(lambda id: pauses.get(id[0], id[0]), shown).split("...")
        pattern = ".*".join(re.escape(piece.strip()) for piece in pieces)
        assert re.fullmatch(pattern, done.stdout.strip(), re.DOTALL), f"$ {command}\n{done.stdout}"


@pages_with(STEP)
def test_a_reader_who_follows_the_steps_sees_what_is_shown(page, tmp_path):
    pauses = {}
    with ModelServer() as server:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | server.environment | {"PATH": path}
        for name, body in STEP.findall(page.read_text()):
            if name:
                (tmp_path / name).write_text(body)
            else:
                play(body, tmp_path, environment, pauses)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings], anchor
