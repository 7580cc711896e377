"""Notices, timers, operators, tasks and history, from the command line."""

import json
from pathlib import Path

import pytest

from tests.cli.test_chat import in_order
from tests.server import helpdesk
from tests.server.helpdesk import lingering, scouting
from tests.support.cli import Terminal, finish, invoke, start, until

APP = "tests.server.helpdesk:app"
REFER = 'refer_to_support {"request": "angry"}'
SLOW = scouting(lingering("gate"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(helpdesk.__file__).parents[2]), prepend=":")


def on(verb, *arguments, **options):
    return invoke(verb, APP, "c", *arguments, **options)


def run(text, *options, id="c"):
    return invoke("run", APP, text, "--id", id, "--by", "ana", *options)


def said(id="c"):
    lines = invoke("transcript", id, "--json").json
    return [(line["role"], line["text"]) for line in lines] if isinstance(lines, list) else []


def listed(*options):
    return [row["id"] for row in invoke("list", "--json", *options).json]


def test_a_notice_wakes_the_agent_once_and_is_not_in_the_transcript():
    run("Hello")
    for _ in range(2):
        turn = on("post", "It was paid.", "--by", "bank", "--key", "k", "--state", "paid=true", "--json").json
    assert (turn["text"], turn["state"]) == ("Noted.", {"paid": True})
    assert on("post", "For the record", "--no-wake").out == "The notice is stored.\n"
    assert said() == [("user", "Hello"), ("agent", "Heard Hello."), ("agent", "Noted.")]
    assert "no conversation" in invoke("post", APP, "typo", "Hi").err


def test_timers_are_listed_dropped_and_fired():
    run("Hello")
    assert [on("post", "Hm", *bad).code for bad in (["--after", "5m"], ["--if-silent"])] == [2, 2]
    on("post", "Remind them", "--after", "2h", "--key", "nudge", "--by", "cron")
    in_order(invoke("timers", "c").out, "KEY", "nudge", "cron", "Remind them")
    assert "Did you mean 'nudge'" in invoke("cancel", "c", "--timer", "nudg").err
    assert invoke("cancel", "c", "--timer", "nudge").out == "The timer nudge is dropped.\n"
    assert invoke("timers", "c", "--json").json == []
    on("post", "Now", "--after", "0")
    assert on("wait").out == "Noted.\n"


def test_no_wait_runs_nothing_until_somebody_takes_it_up():
    assert "segue wait" in run("Hello", "--no-wait").err
    assert said() == []
    assert on("wait").out == "Heard Hello.\n"
    assert listed("--metadata", json.dumps({"segue": {"app": APP, "model": None}})) == ["c"]


def test_an_operator_takes_a_seat_speaks_and_releases():
    run("Hello", id="other")
    referred = run(REFER)
    assert (referred.code, "segue take" in referred.err, "Incomplete" in referred.err) == (0, True, False)
    assert (listed("--waiting"), listed("--agent", "desk"), listed("--idle", "1h")) == (["c"], ["other"], [])
    assert "angry" in on("take", "--by", "dana").out
    assert "dana has" in on("take", "--by", "omar").err
    assert on("say", "Hi", "--by", "omar").code == 1
    assert on("say", "-", "--by", "dana", input="I am here.\x1b[2J\n").code == 0
    assert listed("--operator", "dana") == ["c"]
    assert "support (dana)" in invoke("list").out
    assert "dana has the conversation" in run("Thanks").err
    assert on("release", "--by", "dana", "--note", "No refund.").out == "Noted.\n"
    shown = invoke("transcript", "c").out
    in_order(shown, "ana (user)", "dana (person)", "│ I am here.", "│ Thanks", "desk (agent)")
    assert ("No refund." in shown, "\x1b" in shown) == (False, False)


def test_run_waits_for_its_tasks_and_prints_what_they_bring():
    process = start("run", APP, SLOW, "--id", "c")
    until(lambda: ("agent", "Done.") in said())
    assert invoke("tasks", "c", "--json").json == [{"name": "scout", "agent": "scout", "status": "running"}]
    Path("gate").touch()
    result = finish(process)
    assert (result.code, result.out) == (0, "Done.\n\nNoted.\n")


def test_a_tasks_pause_is_approved_and_another_task_cancelled():
    turn = run(f"{scouting('freeze', 'a')}\n{scouting('freeze', 'b')}", "--json").json
    pauses = {pause["task"]: pause["id"] for pause in turn["pending"]}
    assert invoke("cancel", "c", "--task", "a").out == "The task a is cancelled.\n"
    assert "Noted." in invoke("approve", APP, pauses["b"]).out
    in_order(invoke("tasks", "c").out, "a ", "cancelled", "b ", "done")


def test_a_message_steers_a_turn_of_another_process():
    first = start("run", APP, lingering("gate"), "--id", "c")
    until(lambda: "linger" in invoke("trace", "c").out.replace(lingering("gate")[:12], "", 1))
    assert run("No", "--on-busy", "reject").code == 1
    run("Tuesday", "--on-busy", "steer", "--no-wait")
    until(lambda: ("user", "Tuesday") in said())
    Path("gate").touch()
    assert finish(first).out == "Heard Tuesday.\n"


def test_external_calls_are_answered_or_rejected():
    result = run('locate\ncharge {"amount": 5}')
    in_order(result.err, "Result needed", "locate", '{"type": "integer"}', "segue answer", "segue reject")
    locate, charge = (pause["id"] for pause in invoke("pending", "--json").json)
    assert [invoke("answer", APP, locate, value).code for value in ("north", "7")] == [1, 3]
    assert invoke("reject", APP, charge, "--reason", "Declined").out == "Done.\n"


def test_two_approvers_are_counted_and_an_approval_sets_state():
    [pause] = run('pay_out {"amount": 900}', "--json").json["pending"]
    first = invoke("approve", APP, pause["id"], "--by", "dana")
    assert (first.code, "1 of 2: dana" in first.err) == (3, True)
    second = invoke("approve", APP, pause["id"], "--by", "eve", "--state", "trusted=true", "--json")
    assert (second.code, second.json["state"]) == (0, {"trusted": True})


def test_an_edit_made_while_the_terminal_asks_is_not_approved_unread():
    [pause] = run('pay_out {"amount": 900}', "--json").json["pending"]
    with Terminal("approve", APP, pause["id"], "--by", "dana") as terminal:
        assert "amount = 900" in terminal.expect("[y/N]")
        invoke("approve", APP, pause["id"], "--by", "eve", "--set", "amount=9000")
        terminal.type("y\n")
        terminal.expect("edited after you read")
    assert "1 of 2: eve" in invoke("pending").out


MESSAGES = [{"role": "user", "content": "Grüße"}, {"role": "assistant", "content": "Hallo"}]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (json.dumps(MESSAGES, ensure_ascii=False, indent=2), "utf-8-sig"),
        (json.dumps({"model": "m", "messages": MESSAGES}, ensure_ascii=False), "utf-16"),
        ("\r\n\r\n".join(map(json.dumps, MESSAGES)), "utf-8"),
    ],
    ids=["list", "request", "lines"],
)
def test_history_is_loaded_and_a_transcript_loads_again(text, encoding):
    Path("old.json").write_bytes(text.encode(encoding))
    assert "Loaded 2 messages" in on("load", "old.json").out
    Path("again.json").write_text(invoke("transcript", "c", "--json").out)
    invoke("load", APP, "copy", "again.json", "--owner", "ana")
    assert said("copy") == said() == [("user", "Grüße"), ("agent", "Hallo")]
    assert listed("--owner", "ana") == ["copy"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "no messages"), ('{"role": "user"}\n{"ro', "line 2"), ("[" * 10**5, "deeply"), ("[1]", "message 1")],
    ids=["empty", "cut", "deep", "numbers"],
)
def test_a_bad_file_loads_nothing(text, words):
    Path("old.json").write_text(text)
    result = on("load", "old.json")
    assert (result.code, words in result.err, listed()) == (1, True, [])


def test_a_piped_chat_talks_on_past_a_paused_task_and_ends_with_its_result():
    lines = [scouting("freeze"), "/wait", "/later", "Hello", "/next", "y"]
    result = invoke("chat", APP, input="\n".join(lines))
    in_order(result.out, "task scout begins", "Approval needed", "Heard Hello.", "task scout done", "│ Noted.")


def test_chat_prints_a_question_once():
    asking = 'ask_user {"question": "Which\\u0020card?"}'
    assert invoke("chat", APP, input=f"{asking}\n/status\nred\n").out.count("Which card?") == 1
    with Terminal("run", APP, asking) as terminal:
        assert (terminal.exit_code(), terminal.text.count("Which card?")) == (3, 1)


def test_chat_shows_what_comes_while_the_user_is_typing():
    with Terminal("chat", APP, "--id", "c") as terminal:
        terminal.expect("you: ")
        terminal.type(SLOW + "\n")
        terminal.expect("│ Done.")
        terminal.expect("you: ")
        terminal.type("half a")
        terminal.expect("half a")
        Path("gate").touch()
        in_order(terminal.expect("│ Noted.\n[desk] you: half a"), "task scout done")
        on("post", "Remind them", "--after", "0.3", "--by", "cron")
        in_order(terminal.expect("│ Noted.\n[desk] you: half a"), "notice from cron: Remind them")
        on("take", "--by", "dana")
        on("say", "I am here.", "--by", "dana")
        on("release", "--by", "dana", "--note", "Be brief.")
        in_order(terminal.expect("gave the conversation back"), "dana (a person)\n│ I am here.")
        terminal.type(" line\n")
        terminal.expect("│ Heard half a line.")
        terminal.expect("you: ")
        terminal.type("\x04")
        assert (terminal.exit_code(), "Be brief." in terminal.text) == (0, False)


def test_a_line_begun_as_a_message_never_approves_what_came_meanwhile():
    run("Hello")
    with Terminal("chat", APP, "--id", "c") as terminal:
        terminal.expect("[desk] you: ")
        terminal.type("yes")
        run('freeze {"why": "fraud"}')
        terminal.expect("Approval needed: press Enter")
        terminal.type("\n")
        terminal.expect("[e]dit: ")
        terminal.type("\x04")
        assert (terminal.exit_code(), said()[-1]) == (3, ("user", "yes"))
