"""Who decided what, read from the journal. No agent is asked, so none can pass its work off as another's."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from segue import events

from ._files import counted
from ._findings import Alert, Conclusion, Finding, Findings, Guidance
from ._opening import Opening
from ._team import STEPS, Answer

ACTIONS = {"file_report": "File a report", "freeze_account": "Freeze the account"}
RULES = "Rules"
RUNGS = {"agent": "backup agent", "rule": "rules", "human": "a person"}


@dataclass
class Progress:
    who: str
    at: float
    role: str = "Model"
    answer: Answer | None = None
    failures: list[str] = field(default_factory=list)
    rungs: list[str] = field(default_factory=list)
    shown: list[Finding] = field(default_factory=list)
    """What the rules found, where a model asked them."""

    @property
    def setbacks(self) -> list[str]:
        climb = [f"Rungs tried: {', '.join(self.rungs)}."] if self.rungs else []
        return [*(f"Failed: {each}." for each in self.failures), *climb]

    @property
    def outcome(self) -> str:
        if isinstance(self.answer, Conclusion):
            return f"{self.answer.risk.capitalize()} risk, on {counted(len(self.answer.findings), 'finding')}"
        if isinstance(self.answer, Findings):
            return counted(len(self.answer.findings), "finding")
        return counted(len(self.answer.notes), "note") if self.answer else "No answer yet"


@dataclass
class Decision:
    pause: str
    at: float
    proposed: dict[str, Any]
    edit: dict[str, Any] | None = None
    outcome: str = "waiting"
    by: str = ""
    details: list[str] = field(default_factory=list)

    @property
    def edited(self) -> bool:
        return self.edit not in (None, self.proposed)

    @property
    def verdict(self) -> str:
        return "approved as edited" if self.edited and self.outcome == "approved" else self.outcome


def investigations(conversation: str, journal: Iterable[events.Event]) -> list["Record"]:
    """Each case that a conversation opened, oldest first."""
    records: list[Record] = []
    metadata: dict[str, Any] = {}
    for event in journal:
        if isinstance(event, events.Opened):
            metadata = event.metadata
        elif isinstance(event, events.Settled) and event.tool == "open_case" and not event.error:
            if (opening := Opening.model_validate_json(event.text)).account is not None:
                records.append(Record(conversation, metadata, opening, event.seq))
        elif records:
            records[-1].read(event)
    return records


class Record:
    """One investigation. `seq` is where in the journal it was opened."""

    def __init__(self, conversation: str, metadata: dict[str, Any], opening: Opening, seq: int) -> None:
        self.conversation, self.metadata, self.opening, self.seq = conversation, metadata, opening, seq
        self.steps: dict[str, Progress] = {}
        self.decisions: dict[str, Decision] = {}
        self._calls: dict[str, tuple[str, dict[str, Any]]] = {}

    def read(self, event: events.Event) -> None:
        if isinstance(event, events.Called):
            self._called(event)
        elif isinstance(event, (events.Paused, events.Decided, events.Settled)) and event.call in self._calls:
            self._follow(event, *self._calls[event.call])
        elif step := self.steps.get(_step_of(event.path[1]) if event.path[1:] else ""):
            _climb(step, event)

    def _called(self, event: events.Called) -> None:
        call = event.call
        if len(event.path) == 1 and call.target:
            self.steps[_step_of(call.target)] = Progress(RULES if self.opening.rules_only else "Model", event.at)
        elif len(event.path) == 1:
            self._calls[call.id] = call.name, call.arguments

    def _follow(self, event: events.Paused | events.Decided | events.Settled, tool: str, given: dict[str, Any]) -> None:
        if tool in ACTIONS:
            self._decide(event, tool)
        elif tool == "accept" and isinstance(event, events.Settled) and event.text == "[]":
            step = self.steps[given["step"]]
            step.answer, step.at = STEPS[given["step"]].output.model_validate(given["answer"]), event.at
        elif tool == "ask":
            _climb(next(step for name, step in self.steps.items() if given["question"].split()[1] == name), event)

    def _decide(self, event: events.Paused | events.Decided | events.Settled, tool: str) -> None:
        if isinstance(event, events.Paused):
            self.decisions[tool] = Decision(event.pause.id, event.at, event.pause.arguments)
        elif (decision := self.decisions.get(tool)) is None:
            return
        elif isinstance(event, events.Decided):
            decision.outcome, decision.by, decision.at = event.verdict, event.by, event.at
            decision.details += [str(event.content)] if event.content else []
            decision.edit = event.arguments
        elif decision.outcome != "rejected":
            decision.details.append(event.text)
            if event.error:
                decision.outcome = "approved, but failed" if decision.by else "cancelled"

    @property
    def alerts(self) -> list[Alert]:
        return self.opening.alerts

    @property
    def conclusion(self) -> Conclusion | None:
        return next((step.answer for step in self.steps.values() if isinstance(step.answer, Conclusion)), None)

    @property
    def notes(self) -> list[str]:
        return [id for step in self.steps.values() if isinstance(step.answer, Guidance) for id in step.answer.notes]

    @property
    def findings(self) -> list[Finding]:
        """The conclusion's or, until there is one, the workers'."""
        return self.conclusion.findings if self.conclusion else [each for each, _ in self._found()]

    @property
    def basis(self) -> str:
        return _credit("concluded by", self.steps["conclusion"]) if self.conclusion else "the case is not finished"

    @property
    def nothing(self) -> str:
        return "No pattern or sanctions match was reported." if self.conclusion else "There are no findings yet."

    def origin(self, finding: Finding) -> str:
        """A finding belongs to the first step that gave it in exactly these words."""
        step = next(step for each, step in self._found() if each == finding)
        return _credit("From rules, passed on by" if finding in step.shown and step.who != RULES else "From", step)

    def _found(self) -> list[tuple[Finding, Progress]]:
        answers = [(step.answer, step) for step in self.steps.values()]
        return [
            (f, step) for given, step in answers if isinstance(given, (Findings, Conclusion)) for f in given.findings
        ]


def _credit(words: str, step: Progress) -> str:
    return f"{words} {step.who[0].lower()}{step.who[1:]}"


def _step_of(agent: str) -> str:
    return agent.partition("_")[0].partition("#")[0]


def _climb(step: Progress, event: events.Event) -> None:
    if isinstance(event, events.Asked):
        step.who = f"{step.role} {event.model}"
    elif isinstance(event, events.Settled) and event.tool == "find_patterns" and not event.error:
        step.shown = Findings.model_validate_json(event.text).findings
    elif isinstance(event, events.Failed) and not any(each in event.error for each in step.failures):
        step.failures.append(event.error.partition("\n")[0][:300].rstrip("."))
    elif isinstance(event, events.Climbed):
        step.rungs.append(RUNGS.get(event.rung, event.rung))
        step.role = "Backup agent, model" if event.rung == "agent" else step.role
        step.who = {"rule": RULES, "human": "Nobody yet"}.get(event.rung, step.who)
    elif isinstance(event, events.Decided) and event.verdict == "answered":
        step.who = f"A person, {event.by}"
