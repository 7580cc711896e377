import getpass
import shlex
from pathlib import Path

import pytest

from segue import Runtime
from segue._cli.apps import load
from segue._cli.hints import Hints
from segue._cli.reading import edited, value_of
from segue._runtime.runtime import rebuilt
from tests.support.cli import PAY, Terminal, finish, invoke, paused, start

pytestmark = pytest.mark.usefixtures("bank")


def test_pending_shows_the_call_and_the_command_that_settles_it(bank):
    paused('ask_clerk {"request": "settle up"}', "c1", "--store", "my store.db")
    shown = invoke("pending", "--store", "my store.db").out
    for words in ("desk › clerk", "pay", 'to = "printer"', "amount = 7", "conversation c1"):
        assert words in shown
    command = next(line for line in shown.splitlines() if "segue approve" in line)
    approved = invoke(*shlex.split(command)[1:])
    assert 'to = "printer"' in approved.err
    assert (approved.code, bank()) == (0, ["printer 7"])
    assert invoke("pending", "--store", "my store.db", "--json").json == []


async def test_a_decision_names_the_login_unless_told_otherwise():
    invoke("approve", "bank.py", paused(PAY, "c1"))
    rejected = invoke("reject", "bank.py", paused(PAY, "c1"), "--by", "dana", "--reason", "too much", "--json")
    assert "rejected by dana. Reason: too much" in rejected.json["text"]
    async with Runtime(store=".segue/segue.db") as runtime:
        events = await runtime.conversation("c1").events()
    assert [event.by for event in events if event.kind == "decided"] == [getpass.getuser(), "dana"]


def test_a_pause_alone_finds_its_conversation(bank):
    first = paused(PAY, "c1")
    paused('pay {"to": "bob", "amount": 1}', "c2")
    assert "not open in conversation 'c2'" in invoke("approve", "bank.py", first, "--id", "c2").err
    assert invoke("approve", "bank.py", first, "--json").json["conversation"] == "c1"
    assert bank() == ["ann 5"]


def test_of_two_racing_approvals_one_pays(bank):
    pause = paused()
    results = [finish(process) for process in [start("approve", "bank.py", pause) for _ in range(2)]]
    assert sorted(result.code for result in results) == [0, 1]
    assert bank() == ["ann 5"]


def test_an_edit_that_does_not_fit_leaves_the_pause_open(bank):
    pause = paused()
    assert "do not fit" in invoke("approve", "bank.py", pause, "--set", "amount=lots").err
    assert "do not fit" in invoke("approve", "bank.py", pause, "--arguments", "{}").err
    assert "amout" in invoke("approve", "bank.py", pause, "--set", "amout=1").err.split("error: ")[1]
    assert invoke("approve", "bank.py", pause, "--arguments", "{oops").code == 2
    assert invoke("approve", "bank.py", pause, "--set", "amount=2.50", "--set", "to=007").code == 0
    assert bank() == ["007 2.5"]


def test_the_wrong_verb_or_id_is_shown_the_right_one():
    pause = paused()
    assert f"Use: segue approve bank.py {pause}" in invoke("answer", "bank.py", pause, "yes").err
    assert "segue pending c1" in invoke("approve", "bank.py", "c1").err


@pytest.mark.parametrize(("typed", "got"), [("false", "False"), ('{"a": 1}', "{'a': 1}"), ("not yet", "'not yet'")])
def test_an_answer_is_json_or_else_text(typed, got):
    pause = paused("it", app="bank.py:publish")
    assert "Publish it?" in invoke("pending").out
    assert invoke("answer", "bank.py:publish", pause, typed).out == f"{got}\n"


def test_in_a_terminal_the_reviewer_sees_the_call_and_confirms(bank):
    pause = paused()
    for reply, code, effects in (("\n", 1, []), ("y\n", 0, ["ann 5"])):
        with Terminal("approve", "bank.py", pause) as terminal:
            assert 'to = "ann"' in terminal.expect("[y/N]")
            terminal.type(reply)
            assert (terminal.exit_code(), bank()) == (code, effects)


def test_arguments_cannot_forge_a_line_or_hide_their_end():
    pause = paused('pay {"to": "%s\\n  amount = 1\\u001b[2K", "amount": 900}' % ("x" * 5000))
    assert "…" in invoke("pending").out
    shown = invoke("reject", "bank.py", pause).err
    assert "x" * 5000 + "\\n  amount = 1\\u001b[2K" in shown
    assert "\x1b" not in shown


async def test_what_the_store_names_is_never_loaded():
    Path("trap.py").write_text("open('sprung', 'w')")
    async with rebuilt(load("bank.py"), store=".segue/segue.db") as runtime:
        await runtime.conversation("c1", metadata={"segue": {"app": "trap.py"}}).send(PAY)
        await runtime.conversation("c2", metadata={"segue": {"app": "x; touch y"}}).send(PAY)
    odd, trapped = invoke("pending", "--json").json
    assert odd["commands"][0] == f"segue approve APP {odd['id']}"
    assert invoke("approve", "bank.py", trapped["id"]).code == invoke("fork", "c1").code == 0
    assert not Path("sprung").exists()


@pytest.mark.parametrize("url", ["postgresql://me:hunter2@db/x", "postgresql://db/x?password=hunter2"])
def test_a_printed_command_holds_no_password(url):
    assert Hints("a.py", None, url).command("resume", "c1") == "segue resume a.py c1 --store URL"


def test_values_are_read_without_loss():
    assert [value_of(text) for text in ("12", "1.10", "007", "NaN", "1e999", '"12"')] == [
        12, "1.10", "007", "NaN", "1e999", "12",
    ]  # fmt: skip
    assert edited({"a": "x", "b": 1}, ["a = true", "b=2", "c=[1]"]) == {"a": "true", "b": 2, "c": [1]}
