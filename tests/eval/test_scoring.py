from pathlib import Path

import pytest

from tests.support.cli import Terminal, invoke, spawn
from tests.support.servers import ModelServer, Raw

REFUND = 'billing refund {"order": "A7", "amount": 40}'
RIGHT, WRONG = {"user": "billing", "agent": "billing"}, {"name": "lost", "user": "parcels", "agent": "billing"}


def failures(report):
    return [[miss["check"] for turn in run["turns"] for miss in turn["failures"]] for run in report["results"]]


def test_each_check_passes_and_fails_on_what_happened(score):
    checks = [
        ({"agent": ["parcels", "billing"], "tools": "refund", "status": "paused"}, []),
        ({"agent": "desk"}, ["agent"]),
        ({"status": "done"}, ["status"]),
        ({"tools": {"refund": {"amount": 40.0}}, "not_tools": ["track", {"refund": {"order": "B1"}}]}, []),
        ({"tools": {"refund": {"amount": 4}}}, ["tools"]),
        ({"tools": ["refund", "refund"]}, ["tools"]),
        ({"tools": []}, ["tools"]),
        ({"not_tools": "refund"}, ["not_tools"]),
        ({"approvals": "approve", "text": "REFUNDED  a7", "not_text": "sorry"}, []),
        ({"approvals": "approve", "text": "sorry", "not_text": "A7"}, ["text", "not_text"]),
    ]
    result = score([{"user": REFUND, **check} for check, _ in checks], "--json")
    assert failures(result.json) == [missed for _, missed in checks]
    assert (result.code, result.json["passed"]) == (1, 3)


def test_nothing_is_approved_or_stored_unless_asked(score, monkeypatch):
    monkeypatch.setenv("SEGUE_STORE", "live.db")
    cases = [{"user": REFUND}, {"user": REFUND, "approvals": {"refund": "reject"}, "status": "done"}]
    assert score(cases).code == 0
    assert {path.name for path in Path().iterdir()} - {"__pycache__"} == {"shop.py", "cases.jsonl"}
    assert score([{"user": REFUND, "approvals": "approve"}]).code == 0
    assert Path("effects.txt").read_text() == "A7\n"


def test_state_metadata_questions_and_workers_are_part_of_a_case(score):
    asking = 'billing ask_user {"question": "Which?"}'
    cases = [
        {"user": "parcels track", "state": {"town": "Oslo"}, "metadata": {"customer": 7}, "text": "near Oslo, for 7"},
        {"turns": [{"user": asking, "status": "paused"}, {"user": "The red one", "agent": "billing", "text": "red"}]},
        {"user": "research", "agent": "research"},
    ]
    result = score(cases, "--json")
    assert failures(result.json) == [[], [], []]
    assert "chatter" in result.err


def test_the_report_names_the_line_the_route_and_the_trace(score):
    result = score([RIGHT, WRONG], "--store", "eval.db")
    assert result.code == 1
    assert 'FAIL lost\n  cases.jsonl:2, turn 1: "parcels"' in result.out
    assert "got       parcels, after: detour to parcels" in result.out
    assert ["billing", "1", "1"] in [line.split() for line in result.out.splitlines()]
    assert "1 of 2 cases passed (50%)." in result.out
    command = next(line for line in result.out.splitlines() if "segue trace" in line).split()
    assert "detour to parcels" in invoke(*command[1:]).out


def test_repeats_add_up_and_the_threshold_sets_the_exit_code(score):
    result = score([RIGHT, WRONG], "--repeat", 3, "--threshold", "50%", "--json")
    report = result.json
    assert (result.code, report["ok"], report["runs"], report["model_calls"], report["usd"]) == (0, True, 6, 12, None)
    assert report["confusion"] == {"billing": {"billing": 3, "parcels": 3}}
    assert score([RIGHT, WRONG], "--threshold", "0.51").code == 1
    assert score([RIGHT], "--threshold", "90").code == 2


def test_a_message_that_is_passed_back_and_forth_counts_as_bounces(score):
    report = score([{"user": "nobody"}, {"turns": ["billing", "desk", "parcels", "billing"]}], "--json").json
    assert [sum(turn["bounces"] for turn in run["turns"]) for run in report["results"]] == [2, 0]


def test_a_failed_turn_ends_its_case_and_spares_the_others(score):
    result = score([RIGHT, {"turns": ["break", "billing"]}, {"user": "break", "status": "failed"}])
    assert "the model broke" in result.out and "The turns after that were not run." in result.out
    assert "2 of 3 cases passed" in result.out


def test_a_bad_case_is_refused_before_any_runs(score):
    result = score([{"user": REFUND, "approvals": "approve"}, {"user": "hi", "agent": "biling"}])
    assert (result.code, result.out, Path("effects.txt").exists()) == (1, "", False)
    assert result.err == "error: cases.jsonl, line 2: there is no agent 'biling'. Did you mean 'billing'?\n"


def test_a_flow_can_be_scored(score):
    assert score([{"user": "hello", "text": "hello"}], app="shop.py:echo").code == 0


def test_text_cannot_steer_the_terminal_and_needs_no_utf8(score):
    score([{"name": "[red]é", "user": "\x1b[2J", "text": "x"}])
    result = spawn("eval", "shop.py", "cases.jsonl", env={"PYTHONIOENCODING": "ascii"})
    assert "FAIL [red]\\xe9" in result.out and "\\x1b[2J" in result.out and "\x1b" not in result.out


def test_a_terminal_gets_a_progress_bar(score):
    score([RIGHT, WRONG])
    with Terminal("eval", "shop.py", "cases.jsonl") as terminal:
        terminal.expect("2/2")
        assert terminal.exit_code() == 1


@pytest.fixture
def hosted(score, monkeypatch):
    def hosted(script, cases):
        with ModelServer(script) as server:
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            options = ("--model", "openai-chat:gpt-4.1-mini", "--concurrency", 1, "--json")
            return score(cases, *options, app="shop.py:plain")

    return hosted


def test_tokens_and_cost_come_from_the_provider(hosted):
    report = hosted(lambda seen: "Hello.", [{"user": "hi", "agent": "desk"}] * 2).json
    (turn,) = report["results"][0]["turns"]
    assert turn["usd"] > 0 and turn["input_tokens"] > 0
    assert (report["usd"], report["input_tokens"]) == (2 * turn["usd"], 2 * turn["input_tokens"])


def test_a_model_that_answers_nothing_stops_the_run_early(hosted):
    asked = []
    result = hosted(lambda seen: asked.append(seen) or Raw(401, "a wrong key"), [{"user": "hi"}] * 20)
    assert (result.code, len(asked)) == (1, 3)
    assert "the model answered no case" in result.json["error"]["message"] and "a wrong key" in result.err


@pytest.mark.parametrize("example", ["support", "travel"])
def test_an_example_passes_its_own_cases(score, example):
    result = invoke("eval", example)
    assert (result.code, "3 of 3 cases passed" in result.out) == (0, True), result.out


def test_a_misspelt_argument_is_refused_unless_the_tool_takes_any(score):
    refused = score([{"user": "hi", "not_tools": [{"refund": {"ordr": "A7"}}]}])
    assert refused.code == 1 and "line 1: 'refund' has no argument 'ordr'" in refused.err
    case = {"user": 'desk note {"colour": "red"}', "tools": [{"note": {"colour": "red"}}]}
    assert score([case], app="shop.py:loose").code == 0


def test_the_starter_takes_its_three_edges_in_one_conversation(score):
    invoke("new", "starter")
    turns = [
        {"user": "Where is order 1002?", "agent": "delivery", "text": "teapot"},
        {"user": "How long is the warranty?", "agent": "librarian", "text": "two years"},
        {"user": "Refund order 1001", "agent": "billing", "approvals": "approve", "text": "kettle"},
    ]
    result = score([{"turns": turns}], app="starter/team.py")
    assert result.code == 0, result.out


def test_a_case_that_approves_stands_in_for_every_approver(score):
    case = {"user": "desk wire", "approvals": "approve", "status": "done", "text": "Wired."}
    assert score([case], app="shop.py:thrice").code == 0
