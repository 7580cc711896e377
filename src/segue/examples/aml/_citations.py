"""Checks on an answer against the data, whoever gave it. Each returns the faults that it finds, in words."""

from ._case import Case
from ._findings import Conclusion, Finding, Findings, Guidance


def faults_in(case: Case, step: str, answer: Guidance | Findings | Conclusion) -> list[str]:
    if isinstance(answer, Guidance):
        notes = case.sources.shelf().notes
        return [f"there is no note {id!r}" for id in answer.notes if id not in notes]
    faults = faults_in_findings(case, answer.findings)
    faults += _missed_hits(case, answer.findings) if step != "portfolio" else []
    return faults + (_faults_in_conclusion(case, answer) if isinstance(answer, Conclusion) else [])


def faults_in_findings(case: Case, findings: list[Finding]) -> list[str]:
    faults = []
    matched = {hit.entry for hits in case.hits.values() for hit in hits} if _cite_entries(findings) else set()
    for number, finding in enumerate(findings, 1):
        where = f"finding {number} ({finding.kind})"
        if finding.kind == "sanctions" and not finding.list_entries:
            faults.append(f"{where} cites no list entry")
        elif not finding.transactions and not finding.list_entries:
            faults.append(f"{where} cites nothing")
        if unknown := [id for id in finding.transactions if id not in case.citable]:
            faults.append(f"{where} cites {unknown[:5]}, not among the transactions of account {case.account}")
        if unknown := [id for id in finding.list_entries if id not in matched]:
            faults.append(f"{where} cites {unknown[:5]}, not among the list entries that match a party to this case")
    return faults


def _missed_hits(case: Case, findings: list[Finding]) -> list[str]:
    """Leaving out a match is as wrong as inventing one, and is what text planted in a payment would ask for."""
    cited = _cite_entries(findings)
    return [
        f"{name!r} matches list entry {hits[0].entry}, which no finding cites"
        for name, hits in case.hits.items()
        if not cited & {hit.entry for hit in hits}
    ]


def _faults_in_conclusion(case: Case, conclusion: Conclusion) -> list[str]:
    faults = []
    if not conclusion.findings and (conclusion.risk != "low" or conclusion.file_report or conclusion.freeze_account):
        faults.append("with no finding, the risk must be low and no action may be proposed")
    if conclusion.risk == "low" and any(hits[0].match != "partial" for hits in case.hits.values()):
        faults.append("the risk cannot be low while a party's name matches the sanctions list")
    return faults


def _cite_entries(findings: list[Finding]) -> set[str]:
    return {entry for finding in findings for entry in finding.list_entries}
