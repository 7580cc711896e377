"""The case report: one HTML file that loads nothing and runs nothing."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from . import _drawing
from ._case import Case
from ._files import counted
from ._findings import TITLES, Finding
from ._html import Child, Html, join, tag
from ._record import ACTIONS, Decision, Record
from ._transactions import Transaction
from ._values import day_label

ROWS_SHOWN, ROWS_FOLDED = 10, 500


def render(case: Case, record: Record, *, draft: bool = False) -> str:
    """A `draft` is written just before the actions are put to a reviewer."""
    title = f"Case report: {case.name}"
    span = f"{day_label(case.transactions[0].day)} to {day_label(case.transactions[-1].day)}"
    facts = [f"Account {case.account}", counted(len(case.transactions), "transaction"), span]
    facts += case.ledger.currencies[:5]
    made_up = " · made-up data" if case.sources.transactions is None else ""
    body = tag(
        "main",
        tag("div.label", f"Anti-money-laundering case report{made_up}"),
        tag("h1", case.name if case.name in case.names or case.name != case.account else f"Account {case.account}"),
        tag("p.quiet", " · ".join(facts)),
        _verdict(case, record, draft),
        (tag("p.gap", gap) for gap in caveats(case, record)),
        _section("What was filed and frozen", _done(case, record)),
        _section("Money flow", _pictures(case, record)),
        _section("Findings and evidence", _findings(case, record)),
        _section("Who decided what", _trail(record)),
        _section("Guidance", _guidance(case, record)),
        _section("Alert ranking", _alerts(case, record)),
        _section("Data", _data(case)),
        tag("footer", f"Written by segue from conversation {record.conversation}. A finding is a lead, not proof."),
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"{tag('title', title)}<style>\n{files(__package__).joinpath('report.css').read_text('utf-8')}</style></head>\n"
        f"<body>{body}</body></html>\n"
    )


def caveats(case: Case, record: Record) -> list[str]:
    """A model or a person may judge a pattern innocent, but the reviewer should know that it was there."""
    kept = {finding.kind for finding in record.findings}
    left = ", ".join(TITLES[match.pattern].lower() for match in case.matches if match.pattern not in kept)
    unseen = [f"The rules also see, and the conclusion leaves out: {left}."] if left and record.conclusion else []
    return [*record.opening.remarks, *case.gaps(), *unseen]


def _section(title: str, content: Child) -> Html | None:
    inner = join(content)
    return tag("section", tag("h2", title), inner) if inner else None


def _table(selector: str, heads: Sequence[str], rows: Iterable[Sequence[Child]]) -> Html:
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    head = tag("tr", (tag("th", each, scope="col") for each in heads))
    return tag("div.scroll", tag(selector, tag("thead", head), tag("tbody", body)))


def _verdict(case: Case, record: Record, draft: bool) -> Html:
    risk = record.conclusion.risk if record.conclusion else "undecided"
    cells = [
        tag(f"div.{risk}", tag("div.label", "Risk"), tag("strong", risk.capitalize()), tag("div.quiet", record.basis))
    ]
    for tool, title in ACTIONS.items():
        decision = record.decisions.get(tool)
        proposed = draft and getattr(record.conclusion, tool, False)
        outcome = decision.verdict if decision else "waiting" if proposed else "not proposed"
        detail = f"by {decision.by}" if decision and decision.by else "nothing has been done" * (outcome == "waiting")
        cells.append(
            tag(
                "div.waiting" if outcome == "waiting" else "div",
                tag("div.label", title),
                tag("strong", "Awaits a reviewer" if outcome == "waiting" else outcome.capitalize()),
                tag("div.quiet", detail),
                tag("div", _deed(case, tool, decision.edit)) if decision and decision.edit and _ran(decision) else None,
            )
        )
    links = [tag("a", TITLES[each.kind], href=f"#finding-{n}") for n, each in enumerate(record.findings, 1)]
    summary = [f"{counted(len(links), 'finding')}: ", Html(", ".join(links)), "."] if links else [record.nothing]
    return tag("div.card.verdict", cells, tag("p", summary))


def _ran(decision: Decision) -> bool:
    return decision.outcome == "approved"


def _deed(case: Case, tool: str, arguments: dict[str, Any]) -> str:
    account = case.ledger.label(arguments["account"])
    if tool == "freeze_account":
        return f"A freeze of account {account}, with the reason: {arguments['reason']}"
    findings = counted(len(arguments["findings"]), "finding")
    return f"A report on account {account}, at {arguments['risk']} risk, with {findings}"


def _done(case: Case, record: Record) -> Iterator[Html]:
    """The arguments that each action really ran with, which after an edit are not the conclusion's."""
    for tool, decision in record.decisions.items():
        if not _ran(decision):
            continue
        ran = decision.edit or decision.proposed
        changes: list[Child] = []
        if decision.edited:
            changes.append(tag("p.quiet", f"Edited by {decision.by}. Proposed: {_deed(case, tool, decision.proposed)}"))
            for finding in map(Finding.model_validate, ran.get("findings", ())):
                rows = [case.ledger.by_id[id] for id in dict.fromkeys(finding.transactions) if id in case.ledger.by_id]
                changes += [tag("p", finding.line()), _folded(case, counted(len(rows), "cited row"), rows)]
        yield tag("div.card", tag("h3", _deed(case, tool, ran)), changes)


def _pictures(case: Case, record: Record) -> Iterator[Html]:
    cited = {id for finding in record.findings for id in finding.transactions}
    listed = {party for name in case.hits for party in case.names[name]}
    tones = {"listed": "Name matches the sanctions list", "cited": "Cited in a finding", "plain": "Not cited"}
    legend = tag("div.legend.quiet", (tag(f"span.{tone}", text) for tone, text in tones.items()))
    yield tag("div.card", _drawing.flow(case, cited, listed), legend)
    many = len(case.transactions) > _drawing.MARKS
    caption = f"The {_drawing.MARKS:,} largest payments, cited ones first" if many else "Each payment, by day and size"
    yield tag("div.card", tag("div.label", caption), _drawing.timeline(case, cited, listed))
    if len(case.ledger.currencies) > 1:
        yield tag("p.quiet", "Sizes are drawn at face value: currencies are not converted.")


def _findings(case: Case, record: Record) -> Iterator[Html]:
    if not record.findings:
        yield tag("div.card", tag("p", record.nothing))
    for number, finding in enumerate(record.findings, 1):
        evidence = case.cited(finding)
        lost = ", ".join(id for id in finding.transactions if id not in case.citable)
        yield tag(
            "article.card",
            tag("header", tag("h3", f"{number}. {TITLES[finding.kind]}"), tag("span.badge", record.origin(finding))),
            tag("p", finding.claim),
            tag("p.gap", f"Cited, but not among the payments that are read: {lost}.") if lost else None,
            _entries(case, finding),
            _drawing.ring(case, evidence) if finding.kind == "cycle" and not lost else None,
            _payments(case, evidence[:ROWS_SHOWN]),
            _folded(case, f"{len(evidence) - ROWS_SHOWN:,} more", evidence[ROWS_SHOWN:]),
            id=f"finding-{number}",
        )


def _entries(case: Case, finding: Finding) -> Iterator[Html]:
    for number in finding.list_entries:
        entry = case.sanctions.entries.get(number) if case.sanctions else None
        if entry is None:
            yield tag("div.entry", f"List entry {number} is no longer in the list.")
        else:
            facts = filter(None, (f"List entry {entry.id}", entry.kind, entry.programs, entry.remarks))
            yield tag("div.entry", tag("b", entry.name), tag("div.quiet", " · ".join(facts)))


def _payments(case: Case, payments: list[Transaction]) -> Html | None:
    name, total = case.ledger.name, case.ledger.total
    rows = [
        (
            tag("span.id", e.id, title=f"line {e.line}"),
            day_label(e.day),
            name(e.source),
            name(e.target),
            e.text,
            total([e]),
        )
        for e in payments
    ]
    return _table("table.payments", ("Id", "Date", "From", "To", "Details", "Amount"), rows) if rows else None


def _folded(case: Case, label: str, payments: list[Transaction]) -> Html | None:
    label += f" (the first {ROWS_FOLDED} are shown)" if len(payments) > ROWS_FOLDED else ""
    return tag("details", tag("summary", label), _payments(case, payments[:ROWS_FOLDED])) if payments else None


def _trail(record: Record) -> Html:
    rows: list[Sequence[Child]] = [
        (
            name.capitalize(),
            step.who,
            [step.outcome, [tag("div.quiet", each) for each in step.setbacks]],
            _when(step.at),
        )
        for name, step in record.steps.items()
    ]
    rows += [
        (ACTIONS[tool], each.by or "nobody yet", _outcome(each), _when(each.at))
        for tool, each in record.decisions.items()
    ]
    return tag("div.card", _table("table", ("Step", "Who", "Outcome", "When (UTC)"), rows))


def _outcome(decision: Decision) -> Child:
    if decision.outcome == "waiting":
        return ["Waits as pause ", tag("code", decision.pause)]
    return [decision.verdict.capitalize(), (tag("div.quiet", each) for each in decision.details)]


def _when(moment: float) -> str:
    return (
        datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d\u00a0%H:%M:%S").replace("-", "\u2011") if moment else ""
    )


def _guidance(case: Case, record: Record) -> Html | None:
    notes = case.sources.shelf().notes
    found = sorted((notes[id] for id in record.notes if id in notes), key=lambda note: not note.own)
    shown = [tag("div.note", tag("h3", n.title, " ", tag("span.id.quiet", n.id)), tag("p", n.text)) for n in found]
    return tag("div.card", shown) if shown else None


def _alerts(case: Case, record: Record) -> Html | None:
    rows = [
        (str(n), case.ledger.label(alert.account), alert.reasons, f"{alert.score:.2f}")
        for n, alert in enumerate(record.alerts, 1)
    ]
    note = tag("p.quiet", "No account was named, so the rules ranked them all, and the first was investigated.")
    return tag("div.card", note, _table("table", ("#", "Account", "Signs", "Score"), rows)) if rows else None


def _data(case: Case) -> Html:
    sources, listed = case.sources, case.sanctions
    name = sources.transactions_path.name if sources.transactions else "The bundled, made-up file"
    lines = [f"{name}: {case.ledger.describe()}. SHA-256 begins {sources.digest()[:16]}."]
    if listed:
        kind = "list" if sources.sanctions else "made-up list"
        size = counted(len(listed.entries), "entry", "entries")
        lines.append(f"{counted(len(case.names), 'name')} screened against a {kind} of {size}.")
    return tag(
        "div.card",
        tag("ul", (tag("li", line) for line in (*lines, *sources.remarks()))),
        _folded(case, f"All {counted(len(case.transactions), 'transaction')} of this account", case.transactions),
    )
