import json
import os
import pty
import re
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from segue.examples.aml import command
from tests.support.servers import ModelServer

SEGUE = [sys.executable, "-c", "from segue._cli import main; main()"]
HOSTILE = "<img src=x onerror=alert(1)>[red]\x1b[2J</svg>"
STATEMENT = f"""Date;Counterparty;Debit;Credit
03.03.2025;{HOSTILE};;9.400,00
04.03.2025;Cash;;9.750,00
05.03.2025;Cash;;9.200,00
06.03.2025;Cimex;1.000,00;
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("export.csv").write_text(STATEMENT)
    Path("list").mkdir()
    Path("list/sdn.csv").write_text('535,"CIMEX",-0- ,"<b>CUBA</b>"\n')


def segue(line, prelude=""):
    argv = [*SEGUE[:2], prelude + SEGUE[2], *shlex.split(line)]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


class Page(HTMLParser):
    def __init__(self, path="aml-report.html"):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data + " "


def outbox():
    return [json.loads(path.read_text()) for path in Path(".segue/aml").rglob("*.json")]


def test_the_plain_demo_finishes_with_decisions_that_are_labelled_as_its_own():
    code, output = segue("demo aml")
    page = Page()
    assert code == 0
    assert output.index("Alerts") < output.index("high risk")
    assert page.text.count("From rules") == 5
    assert "Approved by the demo's sample reviewer" in page.text
    assert "svg" in page.tags
    assert [(each["account"], len(each["findings"])) for each in outbox()] == [("AC-1042", 5)]


def test_own_data_waits_for_a_reviewer_in_another_process_and_names_stay_text():
    code, output = segue("demo aml --transactions export.csv --sanctions list --date-order dmy --account 77")
    assert (code, outbox()) == (3, [])
    assert "Awaits a reviewer" in Page().text
    filing, _, again = re.findall(r"^ +segue (.*)", output, re.M)
    segue(filing.replace("NAME", "dana"))
    assert [each["account"] for each in outbox()] == ["77"]
    code, later = segue(again)
    page = Page()
    assert code == 3
    assert "Approved by dana" in page.text
    assert "<img src=x onerror=alert(1)>[red]\\x1b[2J</svg>" in page.text
    assert "<b>CUBA</b>" in page.text
    assert not page.tags & {"img", "onerror", "script", "src"}
    assert "\x1b" not in output + later
    Path("export.csv").write_text(STATEMENT.replace("Cimex", "Acme"))
    code, refusal = segue(again)
    assert code == 2
    assert "has changed" in refusal


def test_with_a_model_each_step_down_the_ladder_is_shown(monkeypatch):
    with ModelServer(lambda seen: "I would rather chat.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.environment["OPENAI_BASE_URL"])
        monkeypatch.setenv("OPENAI_API_KEY", server.environment["OPENAI_API_KEY"])
        code, output = segue("demo aml --model openai-chat:small")
    told = ("research asks its model", "research is corrected", "research goes down its ladder: rules", "high risk")
    assert code == 0 and re.search(".*".join(told), output, re.DOTALL), output


def test_each_investigation_keeps_its_own_report():
    for account in ("AC-1107", "AC-1335"):
        segue(f"demo aml --account {account}")
    kept = sorted(Path(".segue/aml/cases").iterdir())
    assert [re.search(r"Account (AC-\d+)", Page(path).text)[1] for path in kept] == ["AC-1107", "AC-1335"]
    assert kept[1].read_text() == Path("aml-report.html").read_text()


def test_in_a_terminal_the_reviewer_is_asked_in_place():
    ours, theirs = pty.openpty()
    with subprocess.Popen([*SEGUE, "demo", "aml"], stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, b"maybe\nno\nNot enough yet\nyes\n")
        shown = b""
        while b"Case report:" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0
    assert "Not enough yet" in Page().text
    assert "sample reviewer" not in Page().text
    assert [each["reason"][:9] for each in outbox()] == ["high risk"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--transactions export.csv", "--date-order dmy"),
        ("--transactions missing.csv", "cannot be read"),
        ("--account AC-0", "'AC-1042'"),
        ("--report export.csv", "would overwrite"),
        ("--case nothing", "no aml case"),
    ],
)
def test_bad_input_is_explained_and_writes_no_report(options, message):
    alone = typer.Typer()
    alone.command()(command)
    result = CliRunner().invoke(alone, options)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("aml-report.html").exists()


def test_without_the_extra_it_imports_and_says_what_to_install():
    hidden = "import sys; sys.modules.update(duckdb=None, rapidfuzz=None); import segue.examples.aml; "
    code, output = segue("demo aml", prelude=hidden)
    assert code != 0
    assert "needs the 'aml' extra" in " ".join(output.split())
