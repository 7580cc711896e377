from pathlib import Path

import pytest

from tests.support.cli import Terminal, invoke, paused
from tests.support.postgres import fresh_store

pytestmark = pytest.mark.usefixtures("bank")


def listed(*options):
    return [row["id"] for row in invoke("list", "--json", *options).json]


def say(id, text="hi"):
    return invoke("run", "bank.py", text, "--id", id, "--json").json


def test_with_no_store_list_names_the_examples_and_makes_none():
    assert "travel, support, aml" in invoke("list").out
    assert invoke("pending").out == "Nothing is pending.\n"
    assert invoke("list", "--store", "typo.db").code == invoke("copy", "typo.db", "b.db").code == 1
    assert not Path(".segue").exists()
    assert not list(Path().glob("*.db"))


def test_list_gives_the_latest_first_and_says_when_there_are_more():
    say("a")
    paused(id="b")
    say("c")
    assert listed() == listed("--limit", 0) == ["c", "b", "a"]
    assert listed("--status", "paused") == ["b"]
    page = invoke("list", "--limit", 2)
    assert [line.split()[:3] for line in page.out.splitlines()[1:]] == [["c", "done", "desk"], ["b", "paused", "desk"]]
    assert "latest 2" in page.err


def test_a_fork_starts_from_the_event_given():
    at = say("a")["seq"]
    say("a", "transfer_to_cards")
    assert "segue chat bank.py --id b" in invoke("fork", "a", "--at", at, "--id", "b").out
    assert (say("a")["agent"], say("b")["agent"]) == ("cards", "desk")
    assert "exists already" in invoke("fork", "a", "--id", "b").err


def test_cancel_closes_a_pause(bank):
    pause = paused()
    assert "is cancelled" in invoke("cancel", "c1", "--by", "erin").out
    assert "erin" in invoke("trace", "c1").out
    assert (invoke("approve", "bank.py", pause).code, bank()) == (1, [])


def test_redact_and_delete_erase_the_words():
    say("a", "pangolin")
    say("b", "pangolin")
    assert invoke("redact", "a", "--json").json == {"redacted": ["a"]}
    assert invoke("delete", "b", "--json").json == {"deleted": ["b"]}
    assert listed() == ["a"]
    assert not any(b"pangolin" in path.read_bytes() for path in Path(".segue").iterdir() if path.is_file())
    assert invoke("chat", "bank.py", "--id", "a", input="hello\n").code == 0


def test_in_a_terminal_delete_asks_first():
    say("a")
    with Terminal("delete", "a") as terminal:
        terminal.expect("for good? [y/N]")
        terminal.type("n\n")
        assert terminal.exit_code() == 1
    assert listed() == ["a"]


def test_prune_spares_the_recent_and_the_paused():
    say("a")
    paused(id="b")
    for unclear in ("30", "3m", "-1d", "2 months"):
        assert invoke("prune", f"--older-than={unclear}").code == 2
    assert invoke("prune", "--older-than", "2 Weeks").out == "Deleted 0 conversations.\n"
    assert invoke("prune", "--older-than", "0s", "--json").json == {"deleted": ["a"]}
    assert listed() == ["b"]


def test_a_copied_pause_can_be_approved_in_the_target(bank):
    pause = paused()
    assert invoke("copy", ".segue/segue.db", "b.db", "--json").json == {"copied": 1, "unchanged": 0}
    assert "had 1 already" in invoke("copy", ".segue/segue.db", "b.db").out
    assert (invoke("approve", "bank.py", pause, "--store", "b.db").code, bank()) == (0, ["ann 5"])


def test_the_commands_work_on_postgresql(bank, monkeypatch):
    pause = paused()
    with fresh_store() as url:
        assert invoke("copy", ".segue/segue.db", url).code == 0
        monkeypatch.setenv("SEGUE_STORE", url)
        assert invoke("pending", "--json").json[0]["commands"][0] == f"segue approve bank.py {pause}"
        assert (invoke("approve", "bank.py", pause).code, bank()) == (0, ["ann 5"])
        assert "desk heard: hi" in invoke("chat", "bank.py", "--id", "c1", input="hi\n").out
        assert invoke("delete", "c1").code == 0
        assert listed("--limit", 0) == []
