import os

import pytest

from segue import DefinitionError, Runtime, ToolError
from segue.examples import research
from segue.examples.research import _folder
from segue.examples.research._folder import Folder

pytest.importorskip("onnxruntime", reason="the 'router' extra is not installed")


async def answers(app, *messages):
    """All that the lead said after each message, once its tasks had ended."""
    said, after = [], 0
    async with Runtime(app, model="offline") as runtime:
        chat = runtime.conversation()
        for message in messages:
            await chat.send(message)
            turn = await chat.wait()
            said.append("\n".join(line.text for line in await chat.transcript(after=after) if line.role == "agent"))
            after = turn.seq
    return said, turn


async def test_the_sample_sends_two_workers_follows_one_up_and_cites():
    (first, second, _), turn = await answers(research.app, *research.SAMPLE)
    assert "suppliers.md" in first and "1,850 euros" in first and "[lease.md:3]" in first
    assert "5,550 euros" in second and "[lease.md:5]" in second
    assert {task.name: task.status for task in turn.tasks} == {"librarian": "done", "reader": "done"}


async def test_any_question_about_a_users_own_folder_is_answered_and_a_task_can_be_checked(tmp_path):
    (tmp_path / "2024").mkdir()
    (tmp_path / "2024" / "log.TXT").write_bytes("Log\r\n\r\nZoë postponed the migration.\r\n".encode("utf-16"))
    said, _ = await answers(research.team(tmp_path), "Who postponed the migration?", "How is the reader doing?")
    assert "“Zoë postponed the migration.” [2024/log.TXT:3]" in said[0] and "'reader' is done" in said[1]


def test_nothing_outside_the_folder_or_hidden_in_it_is_read(tmp_path):
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    for folder in (inside / ".git", outside):
        folder.mkdir(parents=True)
        (folder / "a.txt").write_text("The secret is 42.")
    (inside / "own.md").write_text("Nothing much.")
    (inside / "file.txt").symlink_to(outside / "a.txt")
    (inside / "folder").symlink_to(outside)
    os.mkfifo(inside / "pipe.txt")
    assert Folder(inside).search('../outside/a.txt "secret" OR *') == "No passage has those words."
    assert Folder(inside).contents().splitlines()[1:] == ["- own.md: Nothing much."]


def test_what_cannot_be_read_is_named(tmp_path, monkeypatch):
    with pytest.raises(DefinitionError, match="not a folder"):
        research.team(tmp_path / "missing")
    with pytest.raises(ToolError, match=r"\.txt, \.md"):
        Folder(tmp_path).search("anything")
    monkeypatch.setattr(_folder, "MAX_BYTES", 5)
    (tmp_path / "big.txt").write_text("more than five bytes")
    assert "big.txt was not read: it has more than 5 bytes" in Folder(tmp_path).search("?")
