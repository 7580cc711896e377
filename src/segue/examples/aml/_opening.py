"""From a request in plain words to a case, or to an answer that needs none."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from segue import Context, InvalidInput, tool

from ._case import Case, Sources
from ._files import counted, printable
from ._findings import Alert
from ._wording import MAX_WORDS, Wish, read_request

if TYPE_CHECKING:
    from ._ledger import Ledger

ALERTS = 10
TOP_ALERT = "Investigate the top alert"
_HOW = f'To open a case, say "Investigate account ID" or "{TOP_ALERT}".'


class Opening(BaseModel):
    account: str | None = None
    digest: str = ""
    facts: list[str] = []
    gaps: list[str] = []
    alerts: list[Alert] = []
    """The ranking, where that chose the account."""
    rules_only: bool = False
    reply: str = ""
    """What to say where there is no case to open."""
    remarks: list[str] = []
    """What was left of the request."""
    attaches: bool = False
    """The lead attaches the evidence and the report. A stored case without this is replayed without those steps."""


def current_sources(ctx: Context) -> Sources:
    """Every file is read here, once, so that no later fault names a path."""
    sources = Sources.of(ctx.metadata)
    with sources.paths_hidden():
        sources.ledger(), sources.sanctions_list(), sources.shelf()
    return sources


def current_case(ctx: Context) -> Case:
    return current_sources(ctx).case(ctx.state["case"]["account"], ctx.state["case"]["digest"])


@tool(idempotent=True)
def open_case(request: str, ctx: Context) -> Opening:
    """Find the account that a request names, or rank the alerts."""
    if len(request.split()) > MAX_WORDS:
        return Opening(reply=f"A request may have {MAX_WORDS} words, and that has more. {_HOW}")
    sources = current_sources(ctx)
    ledger = sources.ledger()
    try:
        wish = Wish(top=True) if request == TOP_ALERT else read_request(request, ledger)
    except InvalidInput as error:
        return Opening(reply=printable(str(error)))
    doubt = _doubt(wish, ledger)
    alerts = [] if wish.accounts else sources.alerts()[:ALERTS]
    if doubt or not (wish.accounts or (wish.top and alerts)):
        ranked = [f"The rules rank these first, from {ledger.describe()}:", *ranking(ledger, alerts)] * bool(alerts)
        return Opening(reply=printable("\n".join(filter(None, [doubt, *ranked, _HOW]))))
    account = wish.accounts[0] if wish.accounts else alerts[0].account
    case = sources.case(account, sources.digest())
    ctx.state["case"] = {"account": account, "digest": sources.digest()}
    facts = [
        f"The account is {ledger.label(account)}, with {counted(len(case.transactions), 'transaction')}.",
        f"The reporting threshold is {sources.threshold:,.2f}.",
    ]
    return Opening(
        **ctx.state["case"],
        facts=facts,
        gaps=case.gaps(),
        alerts=alerts,
        rules_only=ctx.model == "offline",
        attaches=True,
        remarks=[f"Only {account} is investigated. I found no account in {_quoted(wish.unread)}."] * bool(wish.unread),
    )


def _doubt(wish: Wish, ledger: "Ledger") -> str:
    """Why no case is opened on a request that asks for one."""
    named = [*map(ledger.label, wish.accounts), *["the top alert"] * wish.top]
    if wish.unknown:
        known = f" I did find {', '.join(named[:10])}." if wish.accounts else ""
        return f"I found no account {_quoted(wish.unknown)}, so I opened no case.{known}"
    if len(named) > 1:
        some = ", ".join(named[:10]) + (" and more" if len(named) > 10 else "")
        return f"That names {some}. A case covers one account, so I opened none: send one message for each."
    if wish.negated and named:
        return f"I cannot tell whether {named[0]} is to be investigated or left alone, so I opened no case."
    return ""


def _quoted(said: list[str]) -> str:
    return repr(" ".join(said)[:120])


def ranking(ledger: "Ledger", alerts: list[Alert]) -> list[str]:
    return [f"{n:2}. {ledger.label(a.account)}: {a.reasons} (score {a.score:.2f})" for n, a in enumerate(alerts, 1)]
