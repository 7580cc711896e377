from pathlib import Path

import pytest

from tests.support.cli import invoke

STORE = ("--store", "live.db")
REFUND = 'billing refund {"order": "007", "amount": 1e-7}'


def talk(*messages):
    for message in messages:
        result = invoke("run", "shop.py", message, "--id", "c1", "--json", *STORE)
    return result.json


def saved(*options):
    return invoke("case", "c1", *STORE, *options)


@pytest.mark.parametrize("before", ["", "- user: hi", "cases:\n  - user: hi\n"])
def test_a_saved_conversation_can_be_added_to_any_yaml_file_and_passes(score, before):
    talk("parcels track", "no", "null", "Order #7: 退款\n\x1b[2J", 'billing ask_user {"question": "?"}', "Red", REFUND)
    text = saved().out
    assert "\x1b" not in text
    Path("cases.yaml").write_text(before + text)
    result = invoke("eval", "shop.py", "cases.yaml", "--json")
    assert result.code == 0, result.out
    turns = result.json["results"][-1]["turns"]
    assert [turn["user"] for turn in turns[1:4]] == ["no", "null", "Order #7: 退款\n\x1b[2J"]
    assert len(turns) == 7


def test_an_approval_is_repeated_only_when_asked_for(score):
    invoke("approve", "shop.py", talk(REFUND)["pending"][0]["id"], *STORE)
    tools = [{"refund": {"order": "007", "amount": 1e-7}}]
    turn = {"user": REFUND, "agent": "billing", "tools": tools}
    cautious, whole = saved("--json"), saved("--json", "--approve")
    assert cautious.json["turns"] == [turn | {"status": "paused"}] and "--approve" in cautious.err
    assert whole.json["turns"] == [turn | {"status": "done", "approvals": {"refund": "approve"}}]
    assert score([cautious.json, whole.json]).code == 0
    assert Path("effects.txt").read_text() == "007\n007\n"


def test_a_message_that_withdrew_an_approval_is_a_turn_of_its_own(score):
    talk(REFUND, "desk")
    case = saved("--json").json
    assert [(turn["agent"], turn["status"]) for turn in case["turns"]] == [("billing", "paused"), ("desk", "done")]
    assert score([case]).code == 0


def test_a_failed_turn_is_not_expected_to_fail_again(score):
    talk("break")
    assert saved("--json").json["turns"] == [{"user": "break", "agent": "desk"}]


def test_a_redacted_conversation_is_refused(score):
    talk("hi")
    invoke("redact", "c1", *STORE)
    result = saved()
    assert (result.code, result.out) == (1, "") and "redacted" in result.err


def test_an_answer_given_as_a_decision_is_the_next_message(score):
    question = 'billing ask_user {"question": "Which?"}'
    invoke("answer", "shop.py", talk(question)["pending"][0]["id"], "Red", *STORE)
    talk("parcels track")
    case = saved("--json").json
    assert [(turn["user"], turn["status"]) for turn in case["turns"]] == [
        (question, "paused"),
        ("Red", "done"),
        ("parcels track", "done"),
    ]
    assert score([case]).code == 0


@pytest.mark.parametrize("outcome", ["", "happened", "did_not_happen", "run_again"])
def test_a_doubt_is_not_expected_again(score, outcome):
    Path("outage").touch()
    (doubt,) = talk("parcels track")["pending"]
    Path("outage").unlink()
    if outcome:
        assert invoke("resolve", "shop.py", doubt["id"], outcome, *STORE).code == 0
    result = saved("--json")
    assert result.json["turns"] == [{"user": "parcels track", "agent": "parcels"}]
    assert "in doubt" in result.err and "--approve" not in result.err
    assert score([result.json]).code == 0


def test_a_case_with_results_repeats_an_approved_call_and_runs_no_tool(score):
    invoke("approve", "shop.py", talk(REFUND)["pending"][0]["id"], *STORE)
    Path("cases.yaml").write_text(saved("--results").out)
    result = invoke("eval", "shop.py", "cases.yaml", "--json", "--compare")
    assert result.code == 0 and "No tool runs" in result.err
    assert result.json["results"][0]["turns"][0]["text"] == "Refunded 007."
    assert Path("effects.txt").read_text() == "007\n"


def test_a_call_that_the_results_cannot_answer_is_a_miss_and_is_not_run(score):
    results = [{"tool": "refund", "arguments": {"order": "008"}, "result": "Refunded."}]
    for kept in (results, [], None):
        result = score([{"user": REFUND, "approvals": "approve", "results": kept}])
        assert result.code == 1 and "expected  a call that has a result" in result.out
    assert not Path("effects.txt").exists()


def test_results_are_given_in_order_beside_cases_whose_tools_run(score):
    results = [{"tool": "track", "error": "Down"}, {"tool": "track", "result": {"town": "Oslo"}}]
    turns = [{"user": "parcels track", "text": text} for text in ("Down", '{"town":"Oslo"}', "Oslo")]
    assert score([{"turns": turns, "results": results}, {"user": "parcels track", "text": "is near"}]).code == 0


def test_a_saved_result_brings_its_writes_and_its_handoff(score):
    invoke("run", "shop.py:keyed", "desk unlock", "--id", "c1", *STORE)
    invoke("run", "shop.py:keyed", "parcels", "--id", "c1", *STORE)
    case = saved("--results", "--json").json
    assert [turn["agent"] for turn in case["turns"]] == ["porter", "parcels"]
    assert score([case], app="shop.py:keyed").code == 0
    assert Path("effects.txt").read_text() == "unlocked\n"


@pytest.mark.parametrize(
    ("result", "said"),
    [
        ("track", "a result has a 'tool'"),
        ({"tool": "track", "result": 1, "error": "No"}, "or else its 'error'"),
        ({"tool": "track", "then": "handoff"}, "go together"),
        ({"tool": "track", "then": "handoff", "to": "biling"}, "Did you mean 'billing'?"),
        ({"tool": "track", "writes": [{"op": "set", "path": []}]}, "'writes' lists changes"),
        ({"tool": "track", "arguments": "A"}, "must be a mapping"),
    ],
)
def test_a_bad_result_is_refused_with_its_line(score, result, said):
    refused = score([{"user": "hi", "results": [result]}])
    assert refused.code == 1 and "line 1" in refused.err and said in refused.err
