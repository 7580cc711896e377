"""The formula that the docs give is the one that journals satisfy."""

import re
from pathlib import Path

import pytest

from segue import Agent, Runtime
from segue._runtime.runtime import core_of
from segue.testing import Script

PAGE = Path(__file__).parents[2] / "docs" / "audit.md"


@pytest.mark.parametrize("key", [None, b"s3cret"])
async def test_the_docs_formula_gives_a_turns_head(tmp_path, key):
    (code,) = [
        block
        for block in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
        if "def head(" in block
    ]
    names = {}
    exec(code, names)
    async with Runtime(
        Agent("désk"), model=Script(désk=["One", "Two"]), store=tmp_path / "j.db", chain_key=key
    ) as runtime:
        chat = runtime.conversation("客户")
        await chat.send("Erase this")
        await chat.redact(by="dana")
        turn = await chat.send("Keep this")
        assert names["head"](chat.id, await core_of(runtime).store.read(chat.id), key) == turn.head
