"""Running cases, each in a conversation of its own."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

from .. import _embedding
from .._journal.salts import new_id
from .._kernel import events as ev
from .._kernel.errors import ModelError, SegueError, TurnFailed
from .._kernel.pauses import Pause
from .._runtime.conversation import Conversation
from .._runtime.runtime import Runtime
from .._runtime.turn import Turn
from .._team.links import Action, Link
from .._team.router import Router
from .._team.signatures import SchemaArguments
from .._team.team import Team
from .answering import Answering, Answers
from .arranging import Arrangement
from .cases import EVERY_TOOL, Case, Names, Step, Use
from .judging import Miss, judge
from .observing import Cost, Seen, observe

REVIEWER = "segue eval"
_PATIENCE = 3
"""How many runs may end in a model's error, with no reply to any, before the model counts as out of reach."""


@dataclass(frozen=True, slots=True)
class Played:
    step: Step
    seen: Seen
    handlers: list[str]
    misses: list[Miss]


@dataclass(slots=True)
class Trial:
    """One run of one case."""

    case: Case
    repeat: int
    conversation: str = field(default_factory=lambda: f"eval-{new_id()}")
    turns: list[Played] = field(default_factory=list)
    """It stops after a turn that fails to end. After any other miss it goes on, so that all of it is measured."""
    error: BaseException | None = None

    @property
    def passed(self) -> bool:
        return not any(turn.misses for turn in self.turns)

    @property
    def cost(self) -> Cost:
        return Cost.of(turn.seen.cost for turn in self.turns)


def names_of(team: Team) -> Names:
    actions = [action for member in team.members.values() for action in member.actions.values()]
    edges = [action.name for action in actions if isinstance(action, Link)]
    tools = dict.fromkeys(action.name for action in actions if not isinstance(action, Link))
    open_ended = team.flows or any(member.toolsets for member in team.members.values())
    if open_ended:
        return Names(list(team.declared), None, dict.fromkeys(edges))
    return Names(list(team.declared), tools, dict.fromkeys(edges), _arguments(actions))


def _arguments(actions: Sequence[Action]) -> dict[str, list[str]]:
    """A misspelt argument would match no call, and so pass every `not_tools`."""
    known: dict[str, list[str]] = {}
    unlisted = set()
    for action in actions:
        schema = action._arguments.schema
        known[action.name] = list(dict.fromkeys([*known.get(action.name, ()), *schema.get("properties", ())]))
        # A schema that was written by hand takes any argument, unless it says otherwise.
        if schema.get("additionalProperties", isinstance(action._arguments, SchemaArguments)) is not False:
            unlisted.add(action.name)
    return {name: arguments for name, arguments in known.items() if name not in unlisted}


def warm_up(team: Team) -> None:
    """Load the embedding model, so that no turn is timed with that, and a failure comes before any call is paid for."""
    for member in team.members.values():
        if isinstance(member.agent.router, Router):
            encoder = _embedding.encoder(member.agent.router.folder)
            for texts in (_embedding.REPLIES, *(each.profile._texts() for each in team.members.values())):
                encoder.nearest(texts[0], texts)
        if member.provider.name == "offline":
            _embedding.encoder()


async def run_all(
    runtime: Runtime,
    arrangement: Arrangement,
    cases: Sequence[Case],
    *,
    repeat: int = 1,
    concurrency: int = 1,
    keep: bool = False,
    on_trial: Callable[[Trial], None] = lambda trial: None,
) -> list[Trial]:
    trials = [Trial(case, number + 1) for case in cases for number in range(repeat)]
    waiting, refused, answered = iter(trials), [], False
    answering = Answering.of(runtime)

    async def work() -> None:
        nonlocal answered
        for trial in waiting:
            chat = runtime.conversation(trial.conversation, metadata=trial.case.metadata)
            answers = Answers(trial.case.results or (), arrangement.originals)
            if trial.case.results is not None:
                answering.answers[chat.id] = answers
            await _play(chat, arrangement, trial, answers.unanswered)
            if not keep:
                await chat.delete()
            on_trial(trial)
            answered |= trial.cost.model_calls > 1 or not isinstance(trial.error, ModelError) or trial.passed
            if not answered:
                refused.append(trial.error)
            if not answered and len(refused) >= min(_PATIENCE, len(trials)):
                raise ModelError(f"the model answered no case, so nothing was scored. {refused[0]}")

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(concurrency, len(trials))):
                group.create_task(work())
    except* SegueError as errors:
        raise errors.exceptions[0] from None
    return trials


async def _play(chat: Conversation, arrangement: Arrangement, trial: Trial, unanswered: list[Use]) -> None:
    seq, told = 0, 0
    for step in trial.case.steps:
        start = perf_counter()
        try:
            turn = await _turn(chat, arrangement, step)
        except TurnFailed as failure:
            turn, trial.error = failure.turn, failure.__cause__
        seconds, events = perf_counter() - start, await chat.events(after=seq)
        began = any(isinstance(event, ev.Began) for event in events)
        seen = observe(events)
        # A message that answers a question, or waits behind a reviewer's pause, goes on with the turn before it.
        seen.text = "\n".join(turn.messages[0 if began else told :])
        seen.speaker = seen.speaker or turn.agent
        seen.status, seen.reason, seen.cost.seconds = turn.status, turn.reason or _waiting(turn), seconds
        seq, told = turn.seq, len(turn.messages)
        handlers = arrangement.handlers(seen)
        seen.tools = [replace(use, name=arrangement.originals.get(use.name, use.name)) for use in seen.tools]
        misses = [Miss("results", "a call that has a result", str(use)) for use in unanswered]
        unanswered.clear()
        trial.turns.append(Played(step, seen, handlers, [*judge(step, seen, handlers), *misses]))
        if turn.status == "failed" and step.status != "failed":
            return


def _waiting(turn: Turn) -> str:
    return ", ".join(f"{pause.tool} waits ({pause.kind})" for pause in turn.pending)


async def _turn(chat: Conversation, arrangement: Arrangement, step: Step) -> Turn:
    def decision(pause: Pause) -> str:
        name = arrangement.gates.get(pause.tool) or arrangement.originals.get(pause.tool, pause.tool)
        return step.approvals.get(name, step.approvals.get(EVERY_TOOL, "leave"))

    turn = await chat.send(step.user, state=step.state)
    while pause := next((p for p in turn.pending if p.kind == "approval" and decision(p) != "leave"), None):
        by = f"{REVIEWER} {len(pause.approved_by) + 1}" if pause.approved_by else REVIEWER  # A name counts once.
        turn = await (chat.approve if decision(pause) == "approve" else chat.reject)(pause.id, by=by)
    return turn
