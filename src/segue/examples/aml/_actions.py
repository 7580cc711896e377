"""The two actions that wait for a reviewer. Their guards also check a reviewer's edit."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from segue import Context, guards, tool

from ._citations import faults_in_findings
from ._files import counted, words, write_whole
from ._findings import Finding, Findings, Risk
from ._opening import current_case, current_sources


def account_exists(check: guards.Check) -> guards.Block | None:
    account = check.context.arguments["account"]
    found = current_case(check.context).ledger.find(account)
    if found == account:
        return None
    return guards.Block(f"there is no account with the id {account[:60]!r}." + f" Give it as {found!r}." * bool(found))


def citations_hold(check: guards.Check) -> guards.Block | None:
    arguments, opened = check.context.arguments, check.context.state["case"]
    case = current_sources(check.context).case(arguments["account"], opened["digest"])
    findings = Findings(findings=arguments["findings"]).findings
    faults = faults_in_findings(case, findings) if findings else ["a report needs at least one finding"]
    return guards.Block("; ".join(faults[:5]) + ".") if faults else None


_EXISTS, _CITES = guards.arguments(account_exists), guards.arguments(citations_hold)


@tool(approval=True, on_message="hold", idempotent=True, guards=[_EXISTS, _CITES])
def file_report(account: str, risk: Risk, findings: list[Finding], ctx: Context) -> str:
    """File a suspicious activity report, in the local outbox."""
    name = _post(ctx, "reports", account, {"risk": risk, "findings": [finding.model_dump() for finding in findings]})
    return f"Filed as {name}: account {account}, {risk} risk, {counted(len(findings), 'finding')}."


@tool(approval=True, on_message="hold", idempotent=True, guards=[_EXISTS])
def freeze_account(account: str, reason: str, ctx: Context) -> str:
    """Order an account frozen, in the local outbox."""
    return f"Freeze order written to {_post(ctx, 'freezes', account, {'reason': reason})}: account {account}."


def file_name(account: str, key: str, suffix: str) -> str:
    stem = "-".join(filter(str.isascii, words(account)))[:40] or "account"
    return f"{stem}-{hashlib.sha256(key.encode()).hexdigest()[:10]}{suffix}"


def _post(ctx: Context, folder: str, account: str, content: dict[str, Any]) -> str:
    """The file's name comes from the call's key, so a second attempt after a crash writes no second file."""
    name, sources = f"{folder}/{file_name(account, ctx.key, '.json')}", current_sources(ctx)
    heading = {"account": account, "conversation": ctx.conversation, "at": datetime.now(UTC).isoformat("T", "seconds")}
    with sources.paths_hidden():
        write_whole(Path(sources.outbox, name), json.dumps(heading | content, indent=2, ensure_ascii=False) + "\n")
    return name
