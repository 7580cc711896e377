"""The lead: it briefs three workers at once, has their findings weighed, and puts actions to a reviewer.

It is a flow and not an agent, because no model should be able to skip a screening or an approval.
"""

import shlex
from typing import Any

from segue import Brief, FlowContext, flow

from ._actions import file_report, freeze_account
from ._files import printable
from ._findings import TITLES, Conclusion
from ._opening import Opening, open_case
from ._reporting import show_evidence, write_report
from ._team import CONCLUSION, STEPS, WORKERS, Step, accept


async def _take(ctx: FlowContext, step: Step, opening: Opening, reports: list[str]) -> Any:
    facts = [*opening.facts, *opening.gaps, *reports]
    brief = Brief.model_validate({"goal": step.goal, "confirmed_facts": facts, "expected_format": "JSON"})
    attempt = await ctx.attempt(step.by_rules if opening.rules_only else step.by_model, brief)
    answer, faults = attempt.output, [attempt.error]
    # Only a person's answer can fail here, since that is every ladder's last rung. They are asked to mend it.
    while answer is None or (faults := await ctx.call(accept, step.name, answer)):
        question = f"The {step.name} answer was refused: {'; '.join(map(str, faults))}. Please give it again."
        answer = await ctx.ask(question, output=step.output, on_message="hold")
    return answer


@flow(
    name="lead",
    description="Investigates an account for money laundering.",
    uses=[
        *(edge for step in STEPS.values() for edge in (step.by_model, step.by_rules)),
        *(open_case, accept, show_evidence, file_report, freeze_account, write_report),
    ],
)
async def app(ctx: FlowContext, request: str) -> str:
    opening: Opening = await ctx.call(open_case, request)
    if opening.account is None:
        return opening.reply
    answers = await ctx.gather(*(_take(ctx, step, opening, []) for step in WORKERS))
    reports = [f"From {step.name}: {each.model_dump_json()}" for step, each in zip(WORKERS, answers, strict=True)]
    conclusion: Conclusion = await _take(ctx, CONCLUSION, opening, reports)
    if opening.attaches and (conclusion.file_report or conclusion.freeze_account):
        await ctx.call(show_evidence)
    actions = {}
    if conclusion.file_report:
        actions["Report"] = ctx.attempt(file_report, opening.account, conclusion.risk, conclusion.findings)
    if conclusion.freeze_account:
        reason = ", ".join(dict.fromkeys(TITLES[each.kind].lower() for each in conclusion.findings))
        actions["Freeze"] = ctx.attempt(freeze_account, opening.account, f"{conclusion.risk} risk: {reason}")
    outcomes = await ctx.gather(*actions.values())
    lines = [
        f"Account {opening.account}: {conclusion.risk} risk{', by rules alone' * opening.rules_only}.",
        *(f"- {each.line()}" for each in conclusion.findings),
        *opening.remarks,
        *opening.gaps,
        *(f"{name}: {outcome.error or outcome.output}" for name, outcome in zip(actions, outcomes, strict=True)),
    ]
    if opening.attaches and (error := (await ctx.attempt(write_report)).error):
        lines.append(f"The case report could not be attached: {error}")
    lines.append(f"To save the case report as a file, run: segue demo aml --case {shlex.quote(ctx.conversation)}")
    return printable("\n".join(lines))
