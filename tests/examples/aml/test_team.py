import asyncio
import json
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from segue import Budget, InvalidInput, ModelError, NotPending, Runtime, TurnFailed, events
from segue.examples.aml import OPENINGS, app
from segue.examples.aml._case import BUNDLED, Sources
from segue.examples.aml._desk import _NoModel
from segue.examples.aml._record import investigations
from segue.examples.aml._report import caveats
from segue.testing import FunctionModel, call

CASE = "Investigate account AC-1042"
HIT = {"kind": "sanctions", "claim": "Paid a listed firm.", "transactions": ["TX-072"], "list_entries": ["9001"]}
CASH = {"kind": "structuring", "claim": "Cash under the threshold.", "transactions": ["TX-014", "TX-016", "TX-018"]}
GOOD = {
    "knowledge": {"notes": ["segue/typologies.md#1"]},
    "research": {"findings": [HIT]},
    "portfolio": {"findings": [CASH]},
    "conclusion": {"risk": "high", "findings": [HIT, CASH], "file_report": True, "freeze_account": False},
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model(**replies):
    """Each agent answers well, unless it is given replies; the last of those is repeated."""

    def reply(request):
        queue = replies.get(request.agent) or [GOOD[request.agent.removesuffix("_backup")]]
        answer = queue.pop(0) if len(queue) > 1 else queue[0]
        if isinstance(answer, Exception):
            raise answer
        return answer(request) if callable(answer) else answer

    return FunctionModel(reply)


async def investigate(model, request=CASE):
    async with Runtime(app, model=model) as runtime:
        chat = runtime.conversation()
        turn = await chat.send(request)
        journal = await chat.events()
    return turn, next(iter(investigations(chat.id, journal)), None), journal


def outbox():
    return sorted(path.parent.name for path in Path(".segue/aml").rglob("*.json"))


async def test_with_no_model_the_rules_do_every_step_and_are_credited():
    turn, record, journal = await investigate(_NoModel())
    assert turn.usage.model_calls == 0
    assert [each.kind for each in record.findings] == ["sanctions", "structuring", "cycle", "pass_through", "fan_in"]
    assert {record.origin(each) for each in record.findings} == {"From rules"}
    briefs = [e for e in journal if isinstance(e, events.Delegated)][:3]
    assert all(json.loads(e.content)["goal"] for e in briefs)
    assert not [e for e in journal[: briefs[-1].seq] if isinstance(e, events.Finished)], "the workers run in parallel"
    screened = Counter(e.call.arguments.get("name") for e in journal if isinstance(e, events.Called))
    assert [screened[name] for name in ("Pellam Estates", "Marlow Quay Trading Ltd")] == [1, 1]


async def test_actions_wait_through_messages_and_restarts_and_happen_once():
    async with Runtime(app, model=_NoModel(), store="cases.db") as runtime:
        chat = runtime.conversation("case")
        filing, freeze = (await chat.send(CASE)).pending
        assert (await chat.send("Any news?")).pending == [filing, freeze]
    assert outbox() == []
    async with Runtime(app, model=model(), store="cases.db") as runtime:
        chat = runtime.conversation("case")
        await chat.approve(freeze.id, by="dana")
        assert outbox() == ["freezes"]
        await chat.reject(filing.id, by="lee", reason="Filed already")
        with pytest.raises(NotPending):
            await chat.approve(freeze.id, by="dana")
        [record] = investigations("case", await chat.events())
    assert outbox() == ["freezes"]
    assert [(each.outcome, each.by) for each in record.decisions.values()] == [
        ("rejected", "lee"),
        ("approved", "dana"),
    ]


async def test_openings_rank_accuse_and_clear():
    ranked, guilty, clean = [(await investigate(_NoModel(), text))[0] for text in OPENINGS]
    assert " 1. AC-1042" in ranked.text
    assert [pause.tool for pause in guilty.pending] == ["file_report", "freeze_account"]
    assert (clean.status, clean.text.splitlines()[0]) == ("done", "Account AC-1107: low risk, by rules alone.")


@pytest.mark.parametrize(
    ("text", "account"),
    [
        ("please look at ac-1163, thanks", "AC-1163"),
        ("Investigate account 'AC-1163'.", "AC-1163"),
        ("investigate the riskiest account", "AC-1042"),
        ("Investigate account AC-1163 first", "AC-1163"),
        ("Investigate AC-1107, Tansy Lane Bakery", "AC-1107"),
        ("Could you look into Tansy Lane Bakery for March?", "AC-1107"),
        ("Investigate the top alert and tell me why", "AC-1042"),
        ("Investigate the payments of AC-1163 ASAP", "AC-1163"),
    ],
)
async def test_the_account_is_found_in_plain_words(text, account):
    assert (await investigate(_NoModel(), text))[1].opening.account == account


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("Investigate account AC-9999", "no account 'AC-9999'"),
        ("Investigate account AC-1024 first", "no account 'AC-1024'"),
        ("investigate acme first", "no account 'acme'"),
        ("investigate acme which paid tansy lane bakery", "no account 'acme'"),
        ("acme is the worst, so investigate", "The rules rank"),
        ("Look at 1024, it is the worst", "no account '1024'"),
        ("Investigate Acme, which paid Tansy Lane Bakery", "no account 'Acme'"),
        ("Investigate Tansy Lane Bakery Holdings", "no account 'Holdings'"),
        ("investigate ac-1042 as well as ac-1024", "no account 'ac-1024'"),
        ("Investigate AC-1042 and AC-1163", "one message for each"),
        ("AC-1163 and account AC-1042", "one message for each"),
        ("Investigate AC-1163/AC-1042", "one message for each"),
        ("Investigate the top alert, then Tansy Lane Bakery", "one message for each"),
        ("Do not investigate AC-1042", "cannot tell"),
        ("Investigate AC-1042" + " now" * 200, "200 words"),
    ],
    ids=lambda value: value[:50],
)
async def test_a_request_that_does_not_name_just_one_known_account_opens_no_case(text, reply):
    turn, record, _ = await investigate(_NoModel(), text)
    assert (turn.status, record) == ("done", None)
    assert reply in turn.text


async def test_words_that_may_have_meant_another_account_are_told_back():
    turn, _, _ = await investigate(_NoModel(), "investigate ac-1107 and acme")
    assert "Only AC-1107 is investigated. I found no account in 'acme'." in turn.text


async def test_a_partial_match_proposes_no_freeze():
    turn, record, _ = await investigate(_NoModel(), "Investigate AC-1335")
    assert (record.conclusion.risk, [pause.tool for pause in turn.pending]) == ("medium", ["file_report"])


async def test_a_model_that_cites_well_is_believed_and_credited():
    def last(request):
        return json.loads(request.messages[-1].text)

    def write_up(request):
        assert "9001" in "".join(message.text for message in request.messages)
        return GOOD["research"]

    research = [call("list_parties"), lambda r: ["On it.", *(call("screen_name", name=n) for n in last(r))], write_up]
    portfolio = [call("list_transactions"), call("find_patterns"), last]
    knowledge = [call("search_notes", query="round trip"), lambda r: {"notes": [last(r)[0]["id"]]}]
    turn, record, journal = await investigate(model(research=research, portfolio=portfolio, knowledge=knowledge))
    assert not [e for e in journal if isinstance(e, events.Failed) or (isinstance(e, events.Settled) and e.error)]
    assert [pause.tool for pause in turn.pending] == ["file_report"]
    assert {record.origin(each) for each in record.findings} == {"From model scripted"}
    passed_on = record.steps["portfolio"].answer.findings[0]
    assert record.origin(passed_on) == "From rules, passed on by model scripted"
    case = Sources().case(record.opening.account, record.opening.digest)
    assert caveats(case, record)[0].endswith("leaves out: cycle, rapid pass-through, fan-in.")
    assert record.notes == ["segue/typologies.md#5"]


@pytest.mark.parametrize(
    ("step", "answer", "fault"),
    [
        ("portfolio", {"findings": [CASH | {"transactions": ["TX-999"]}]}, "TX-999"),
        ("portfolio", {"findings": [CASH | {"transactions": ["TX-001"]}]}, "not among the transactions of account"),
        ("portfolio", {"findings": [CASH | {"transactions": []}]}, "cites nothing"),
        ("research", {"findings": [HIT, HIT | {"list_entries": ["9003"]}]}, "9003"),
        ("research", {"findings": []}, "which no finding cites"),
        ("knowledge", {"notes": ["made/up.md#1"]}, "no note"),
        ("conclusion", GOOD["conclusion"] | {"findings": [HIT, CASH | {"transactions": ["TX-999"]}]}, "TX-999"),
        ("conclusion", GOOD["conclusion"] | {"risk": "low"}, "cannot be low"),
    ],
)
async def test_false_citations_never_stand_and_the_rules_answer_in_the_end(step, answer, fault):
    turn, record, journal = await investigate(model(**{step: [answer], f"{step}_backup": [answer]}))
    assert [e.rung for e in journal if isinstance(e, events.Climbed)] == ["retry", "agent", "rule"]
    assert fault in record.steps[step].setbacks[0]
    assert {name for name, each in record.steps.items() if each.who == "Rules"} == {step}
    assert "TX-999" not in str(turn.pending[0].arguments)


@pytest.mark.parametrize(
    ("replies", "who"),
    [
        ([ModelError("overloaded"), GOOD["research"]], "Model scripted"),
        ([ModelError("overloaded")], "Backup agent, model scripted"),
    ],
)
async def test_the_record_names_the_rung_that_answered(replies, who):
    _, record, _ = await investigate(model(research=replies))
    assert record.steps["research"].who == who
    assert record.origin(record.findings[0]).lower() == f"from {who}".lower()


@pytest.mark.parametrize("offline", [False, True])
async def test_a_person_is_the_last_rung_and_their_citations_are_checked_too(monkeypatch, offline):
    monkeypatch.setattr("segue.examples.aml._rules.portfolio", lambda case: 1 / 0)
    down = [ModelError("down")]
    async with Runtime(app, model=_NoModel() if offline else model(portfolio=down, portfolio_backup=down)) as runtime:
        chat = runtime.conversation()
        (question,) = (await chat.send(CASE)).pending
        assert (question.kind, question.hold) == ("question", True)
        with pytest.raises(InvalidInput):
            await chat.answer(question.id, "looks fine", by="dana")
        invented = {"findings": [CASH | {"transactions": ["TX-999"]}]}
        (again,) = (await chat.answer(question.id, invented, by="dana")).pending
        assert "TX-999" in again.reason
        turn = await chat.answer(again.id, GOOD["portfolio"], by="lee")
        [record] = investigations(chat.id, await chat.events())
    assert turn.pending[0].tool == "file_report"
    assert record.origin(record.findings[1]) == "From a person, lee"


async def test_metadata_alone_cannot_point_the_team_at_a_file():
    granted = Sources().grant()
    forged = {"aml": granted["aml"] | {"transactions": str(BUNDLED / "transactions.csv")}}
    async with Runtime(app, model=_NoModel()) as runtime:
        assert (await runtime.conversation(metadata=granted).send(CASE)).status == "paused"
        with pytest.raises(TurnFailed, match="not opened on this machine"):
            await runtime.conversation(metadata=forged).send(CASE)


async def test_a_model_that_never_stops_spends_its_share_and_the_rules_answer():
    looping = [call("list_parties")]
    turn, record, _ = await investigate(model(research=looping, research_backup=looping))
    assert (turn.status, record.steps["research"].who) == ("paused", "Rules")


async def test_a_reply_that_runs_on_is_cut_off_and_the_rules_answer(monkeypatch):
    async def reply(request):
        await asyncio.Event().wait()

    # A step's share is fixed as its module loads, so the team is loaded afresh with a short one.
    monkeypatch.setattr("segue.Budget", lambda **limits: Budget(**limits | {"seconds": limits["seconds"] / 300}))
    for name in ("_team", "_lead"):
        monkeypatch.delitem(sys.modules, f"segue.examples.aml.{name}")
    async with Runtime(import_module("segue.examples.aml._lead").app, model=FunctionModel(reply)) as runtime:
        chat = runtime.conversation()
        turn = await chat.send(CASE)
        [record] = investigations(chat.id, await chat.events())
    assert [pause.tool for pause in turn.pending] == ["file_report", "freeze_account"]
    assert {step.who for step in record.steps.values()} == {"Rules"}


def test_dealing_with_a_listed_party_raises_an_account_in_the_ranking():
    ranked = {alert.account: alert.patterns for alert in Sources().alerts()}
    assert ranked["AC-1335"] == ["sanctions"]
    assert list(ranked).index("AC-1335") < list(ranked).index("AC-1107")
