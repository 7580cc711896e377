"""What the workers can look at."""

from typing import Any

from segue import Context, ToolError, tool

from . import _rules
from ._findings import Findings, Hit
from ._notes import Note
from ._opening import current_case, current_sources
from ._values import day_label

PAGE = 100


@tool(idempotent=True)
def search_notes(query: str, ctx: Context) -> list[Note]:
    """Search the typology and policy notes."""
    return current_sources(ctx).shelf().search(query, limit=4)


@tool(idempotent=True)
def list_parties(ctx: Context) -> list[str]:
    """The names to screen: the account holder's, and each counterparty's."""
    case = current_case(ctx)
    return list(case.names) if case.sanctions else []


@tool(idempotent=True)
def screen_name(name: str, ctx: Context) -> list[Hit]:
    """Screen one name against the sanctions list and its aliases. No hits means no match."""
    listed = current_sources(ctx).sanctions_list()
    if listed is None:
        raise ToolError("No sanctions list was given, so no name can be screened.")
    return listed.screen(name)


@tool(idempotent=True)
def find_patterns(ctx: Context) -> Findings:
    """Look for structuring, split payments, fan-in, fan-out, cycles and rapid pass-through around the account."""
    return _rules.portfolio(current_case(ctx))


@tool(idempotent=True)
def list_transactions(ctx: Context, party: str = "", offset: int = 0) -> dict[str, Any]:
    """The account's transactions, oldest first, 100 at a time.

    Args:
        party: A name from list_parties, to see only the transactions with it.
        offset: How many to skip.
    """
    case = current_case(ctx)
    found, label = case.transactions_with(party) if party else case.transactions, case.ledger.label
    rows = [
        [e.id, day_label(e.day), label(e.source), label(e.target), case.ledger.total([e]), e.text[:200]]
        for e in found[max(offset, 0) :][:PAGE]
    ]
    return {"total": len(found), "columns": ["id", "date", "from", "to", "amount", "details"], "rows": rows}
