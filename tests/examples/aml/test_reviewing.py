"""What a reviewer is shown, what they may change, and what the report then says."""

import shutil
from pathlib import Path

import pytest

from segue import InvalidInput, Runtime, events
from segue.examples.aml import app
from segue.examples.aml._case import BUNDLED, Sources
from segue.examples.aml._desk import Desk, _NoModel
from segue.server import create_app
from tests.server.harness import serving

CASE = "Investigate account AC-1042"
CASH = {"kind": "structuring", "claim": "Only the cash holds up.", "transactions": ["TX-014", "TX-016"]}


@pytest.fixture
async def runtime(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Runtime(app, model=_NoModel(), store="cases.db") as runtime:
        yield runtime


async def rewritten(chat):
    await Desk("offline", "cases.db", Path("report.html")).reopen(chat.id)
    return Path("report.html").read_text()


async def test_the_report_says_what_was_filed_and_frozen_after_an_edit(runtime):
    chat = runtime.conversation()
    filing, freeze = (await chat.send(CASE)).pending
    await chat.approve(filing.id, by="dana", arguments={"account": "AC-1042", "risk": "medium", "findings": [CASH]})
    turn = await chat.approve(freeze.id, by="lee", arguments={"account": "AC-1107", "reason": "It got the money"})
    assert "account AC-1042, medium risk, 1 finding." in turn.text and turn.text.count("account AC-1107.") == 1
    verdict, done = (await rewritten(chat)).split("Money flow")[0].split("What was filed and frozen")
    assert verdict.count("Approved as edited") == 2
    for part in (verdict, done):
        assert "at medium risk, with 1 finding" in part
        assert "A freeze of account AC-1107 (Tansy Lane Bakery), with the reason: It got the money" in part
    assert CASH["claim"] in done and "at high risk, with 5 findings" in done


@pytest.mark.parametrize(
    ("action", "change", "fault"),
    [
        (0, {"findings": [CASH | {"transactions": ["TX-999"]}]}, "TX-999"),
        (0, {"findings": [CASH | {"list_entries": ["9003"]}]}, "9003"),
        (0, {"findings": []}, "at least one finding"),
        (0, {"account": "AC-1107"}, "not among the transactions of account AC-1107"),
        (0, {"account": "AC-1024"}, "no account"),
        (1, {"account": "AC-1024"}, "no account"),
        (1, {"account": "tansy lane bakery"}, "Give it as 'AC-1107'"),
    ],
)
async def test_an_edit_that_the_data_does_not_bear_out_is_refused_and_the_pause_stays(runtime, action, change, fault):
    chat = runtime.conversation()
    pending = (await chat.send(CASE)).pending
    with pytest.raises(InvalidInput, match=fault):
        await chat.approve(pending[action].id, by="dana", arguments=pending[action].arguments | change)
    assert (await chat.status()).pending == pending
    assert not list(Path().rglob("*.json"))


async def test_each_investigation_of_a_conversation_keeps_its_report(runtime):
    chat = runtime.conversation()
    for account in ("AC-1107", "AC-1107", "AC-1335"):
        await chat.send(f"Investigate {account}")
    assert "Account AC-1335" in await rewritten(chat)
    assert sorted(path.name[:7] for path in Path(".segue/aml/cases").iterdir()) == ["ac-1107", "ac-1107", "ac-1335"]


async def attached(chat):
    results = [event.content for event in await chat.events() if isinstance(event, events.Settled)]
    return [content for content in results if isinstance(content, tuple)]


async def test_the_cited_rows_come_before_the_approvals_and_a_server_gives_both_reports(runtime, tmp_path):
    chat = runtime.conversation("c")
    filing, freeze = (await chat.send(CASE)).pending
    [(evidence, draft)] = await attached(chat)
    assert "TX-072 · 2025-" in evidence.text and "List entry 9001" in evidence.text
    await chat.approve(filing.id, by="dana")
    await chat.reject(freeze.id, by="lee")
    _, (_, report) = await attached(chat)
    async with serving(create_app(Runtime(app, model=_NoModel(), store="cases.db"))) as client:
        paths = (f"files/{draft.digest}", f"files/{report.digest}", "events?limit=1000")
        before, after, journal = [(await client.get(f"/v1/conversations/c/{path}")).body.decode() for path in paths]
    assert before.count("Awaits a reviewer") == 2
    assert "by dana" in after and "by lee" in after and "Awaits" not in after
    assert "Filed as reports/" in journal and str(tmp_path) not in before + after + journal


@pytest.mark.parametrize("fault", ["gone", "changed", "unwritable"])
async def test_a_fault_in_a_file_names_it_without_its_folder(runtime, tmp_path, fault):
    export = Path(shutil.copy(BUNDLED / "transactions.csv", tmp_path / "export.csv"))
    chat = runtime.conversation(metadata=Sources(transactions=str(export), outbox=str(tmp_path / "out")).grant())
    pending = (await chat.send(CASE)).pending
    if fault == "gone":
        export.unlink()
    elif fault == "changed":
        export.write_text(export.read_text() + "\n")
    else:
        (tmp_path / "out" / "reports").touch()
    for pause in pending:
        turn = await chat.approve(pause.id, by="dana")
    told = turn.text + "".join(event.text for event in await chat.events() if isinstance(event, events.Settled))
    assert ("out/reports/" if fault == "unwritable" else "export.csv") in turn.text
    assert str(tmp_path) not in told
