"""A case at the terminal: run it, put its pauses to the reviewer, and write its report."""

import getpass
import json
import os
import shlex
import signal
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from segue import Conversation, InvalidInput, ModelError, NotPending, Pause, Runtime, Turn
from segue.models import Reply, Request

from ._case import Case, Sources
from ._files import printable, write_whole
from ._lead import app
from ._opening import ranking
from ._progress import progress
from ._record import ACTIONS, Record, investigations
from ._report import caveats, render
from ._reporting import report_name

SAMPLE_REVIEWER = "the demo's sample reviewer"
DEFAULT_STORE = ".segue/segue.db"
_EXIT_CODES = {"done": 0, "paused": 3}
_RISK_STYLES = {"low": "bold green", "medium": "bold yellow", "high": "bold red"}


def say(text: str = "", style: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    legible = printable(text).encode(encoding, "backslashreplace").decode(encoding)
    Console(soft_wrap=True).print(Text(legible, style))


class _NoModel:
    """Stands where `offline` would, so that the rules need none of what that model needs installed."""

    name = "offline"

    async def reply(self, request: Request) -> Reply:
        raise ModelError("there is no language model. Name one with --model.")


class Desk:
    def __init__(self, model: str, store: str, report: Path) -> None:
        self.model, self.store, self.report = model, store, report
        self.kept: dict[Path, str] = {}
        if report.is_dir():
            raise InvalidInput(f"--report {report} is a folder. Name a file, such as {report / 'case.html'}.")
        if report.is_file() and report.suffix.lower() not in (".html", ".htm") and report.stat().st_size:
            raise InvalidInput(f"--report {report} would overwrite a file that is not HTML. Name another.")

    def _runtime(self) -> Runtime:
        if self.model == "offline":
            return Runtime(app, model=_NoModel(), store=self.store)
        return Runtime(app, model=self.model, store=self.store, observers=[progress(lambda line: say(line, "dim"))])

    async def open(self, sources: Sources, request: str, *, sample: bool) -> int:
        async with self._runtime() as runtime:
            try:
                chat = runtime.conversation(metadata=sources.grant())
            except OSError as error:
                raise InvalidInput(f"{sources.outbox} cannot be written: {error.strerror}. See --store.") from error
            how = "no language model, so rules do each step" if self.model == "offline" else f"model {self.model}"
            say(f"Case {chat.id}: {how}.")
            return await self._see_through(chat, await chat.send(request), sample)

    async def reopen(self, id: str) -> int:
        async with self._runtime() as runtime:
            chat = runtime.conversation(id)
            _case_of((await self._read(chat))[-1])
            return await self._see_through(chat, await chat.resume(), sample=False)

    async def _read(self, chat: Conversation) -> list[Record]:
        if records := investigations(chat.id, await chat.events()):
            return records
        raise InvalidInput(f"there is no aml case {chat.id!r} in this store. Check --case and --store.")

    async def _write(self, chat: Conversation) -> tuple[Case, Record]:
        """Every investigation's report goes to a file of its own, and the latest to `--report` too."""
        for record in await self._read(chat):
            case = _case_of(record)
            page, own = render(case, record), Path(case.sources.outbox, "cases", report_name(case, record))
            write_whole(own, page)
            self.kept[own] = case.account
        write_whole(self.report, page)
        return case, record

    async def _see_through(self, chat: Conversation, turn: Turn, sample: bool) -> int:
        case, record = await self._write(chat)
        _show(case, record)
        terminal, passed = sys.stdin.isatty() and sys.stdout.isatty(), set()
        if terminal and turn.pending:
            say(f"The evidence is in {self.report}.")
        while (terminal or sample) and (pause := next((p for p in turn.pending if p.id not in passed), None)):
            passed.add(pause.id)
            try:
                turn = await (_ask(chat, pause, case) if terminal else _sample(chat, pause))
            except NotPending:
                say("Someone else has settled that meanwhile.")
                turn = await chat.status()
            concluded = record.conclusion
            case, record = await self._write(chat)
            if record.conclusion != concluded:
                _show(case, record)
        for tool, decision in record.decisions.items():
            if decision.outcome != "waiting":
                say(" ".join([f"{ACTIONS[tool]}: {decision.verdict} by {decision.by or 'nobody'}.", *decision.details]))
        if turn.pending:
            self._explain(turn)
        elif turn.status != "done":
            say(f"The case is {turn.status}: {turn.reason}", "red")
        for path, account in self.kept.items():
            say(f"The report on account {account} is kept as {path}", "dim")
        say(f"Case report: {self.report.absolute()}", "bold")
        return _EXIT_CODES.get(turn.status, 1)

    def _explain(self, turn: Turn) -> None:
        # A URL may hold a password, so it is not repeated.
        store = "URL" if "://" in self.store else shlex.quote(self.store)
        where = "" if self.store == os.environ.get("SEGUE_STORE", DEFAULT_STORE) else f" --store {store}"
        say("This waits for a reviewer, and nothing happens until one decides:", "yellow")
        for pause in turn.pending:
            say(f"  {ACTIONS.get(pause.tool) or pause.reason}")
            verb = f"approve aml {pause.id}" if pause.kind == "approval" else f"answer aml {pause.id} JSON"
            say(f"    segue {verb} --by NAME{where}")
        say(f"`segue reject` refuses, and `segue pending{where}` lists what waits. Then write the report again:")
        say(f"    segue demo aml {shlex.join(['--case', turn.conversation, '--report', str(self.report)])}{where}")


def _case_of(record: Record) -> Case:
    assert record.opening.account is not None
    return Sources.of(record.metadata).case(record.opening.account, record.opening.digest)


def _show(case: Case, record: Record) -> None:
    if record.alerts:
        say("\nAlerts, ranked by the rules", "bold")
        say("\n".join(ranking(case.ledger, record.alerts)))
    risk = record.conclusion.risk if record.conclusion else "undecided"
    say(f"\nAccount {case.ledger.label(case.account)}: {risk} risk, {record.basis}", _RISK_STYLES.get(risk, "bold"))
    for finding in record.findings:
        say(f"  - {finding.line()} {record.origin(finding)}.")
    if not record.findings:
        say(f"  {record.nothing}")
    for name, step in record.steps.items():
        if step.failures:
            say(f"  {name.capitalize()} failed: {step.failures[0]}. Answered by: {step.who}.", "yellow")
    for gap in caveats(case, record):
        say(f"  {gap}", "yellow")
    say()


async def _sample(chat: Conversation, pause: Pause) -> Turn:
    if pause.tool == "file_report":
        return await chat.approve(pause.id, by=SAMPLE_REVIEWER)
    if pause.tool == "freeze_account":
        return await chat.reject(pause.id, by=SAMPLE_REVIEWER, reason="A scripted decision, to show a refusal.")
    return await chat.status()


async def _ask(chat: Conversation, pause: Pause, case: Case) -> Turn:
    if pause.kind == "approval":
        say(f"{ACTIONS[pause.tool]}: {case.ledger.label(case.account)}?", "bold")
        while (reply := _prompt("  yes, no, or Enter to decide later: ").lower()) not in ("y", "yes", "n", "no", ""):
            pass
        if reply.startswith("y"):
            return await chat.approve(pause.id, by=_reviewer())
        if reply:
            return await chat.reject(pause.id, by=_reviewer(), reason=_prompt("  Why? "))
        return await chat.status()
    say(pause.reason, "bold")
    while reply := _prompt("  JSON, or Enter to answer later: "):
        try:
            return await chat.answer(pause.id, json.loads(reply), by=_reviewer())
        except ValueError as error:
            say(f"  {error}", "red")
    return await chat.status()


def _prompt(text: str) -> str:
    # asyncio's handler would hold Ctrl-C back until the line was entered.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return input(text).strip()
    except (EOFError, KeyboardInterrupt):
        say()
        return ""
    finally:
        signal.signal(signal.SIGINT, previous)


def _reviewer() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "the reviewer at the terminal"
