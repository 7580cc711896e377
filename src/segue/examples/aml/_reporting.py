"""The lead's steps that put the evidence and the report into the conversation, as text and an attached file."""

import asyncio
from typing import Any

from segue import Context, File, tool

from ._actions import file_name
from ._case import Case
from ._files import printable
from ._findings import TITLES
from ._opening import current_case
from ._record import Record, investigations
from ._report import ROWS_SHOWN, caveats, render
from ._values import day_label


@tool(idempotent=True)
async def show_evidence(ctx: Context) -> list[Any]:
    """Give the reviewer the rows that the findings cite, and the report as it stands."""
    return await asyncio.to_thread(_attach, ctx, investigations(ctx.conversation, await ctx.events())[-1], True)


@tool(idempotent=True)
async def write_report(ctx: Context) -> list[Any]:
    """Attach the case report, with every decision in it."""
    return await asyncio.to_thread(_attach, ctx, investigations(ctx.conversation, await ctx.events())[-1], False)


def _attach(ctx: Context, record: Record, draft: bool) -> list[Any]:
    case = current_case(ctx)
    text = _evidence(case, record) if draft else f"The case report on account {case.ledger.label(case.account)}."
    name = report_name(case, record, ".draft.html" if draft else ".html")
    return [printable(text), File(render(case, record, draft=draft).encode(), "text/html", name)]


def report_name(case: Case, record: Record, suffix: str = ".html") -> str:
    return file_name(case.account, f"{record.conversation} {record.seq}", suffix)


def _evidence(case: Case, record: Record) -> str:
    label = case.ledger.label
    lines = [f"The evidence on account {label(case.account)}, {record.basis}.", *caveats(case, record)]
    for number, finding in enumerate(record.findings, 1):
        claim = " ".join(finding.claim.split())
        lines += ["", f"{number}. {TITLES[finding.kind]}: {claim} {record.origin(finding)}."]
        entries = case.sanctions.entries if case.sanctions else {}
        lines += [f"   List entry {id}: {entries[id].name}" for id in finding.list_entries if id in entries]
        rows = case.cited(finding)
        for row in rows[:ROWS_SHOWN]:
            cells = (row.id, day_label(row.day), f"{label(row.source)} → {label(row.target)}", case.ledger.total([row]))
            lines.append("   " + " · ".join(filter(None, (*cells, row.text[:200]))))
        if len(rows) > ROWS_SHOWN:
            lines.append(f"   The report has {len(rows) - ROWS_SHOWN:,} more.")
    return "\n".join(lines)
