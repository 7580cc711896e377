"""Playing a stored conversation to today's team, in a memory store.

Every model call and tool call waits at a gate before it starts, and at another before it ends. When nothing else can
move, whatever came next in the record happens: a gate opens, or an input is admitted. The clock then shows that event's
time. So a message that steered, a timer and a task's report all come at the point where they came before, and workers
draw on a budget in the same order, however fast or slow today's model is.
"""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from .. import _clock
from .._kernel import events as ev
from .._kernel.errors import ContextTooLong, ModelError, NotPending, OutcomeUnknown, SegueError
from .._kernel.frames import Call, Frame, Node
from .._kernel.messages import Message, ToolCall
from .._runtime.core import Core
from .._runtime.effects.model import Unanswered
from .._runtime.run.run import Run
from .._team.tools import Tool
from ..models._protocol import Provider, RawCall, Reply, Request
from .course import Courses, Difference, Step
from .recording import Answer, Recording
from .stage import Stage

_playing: ContextVar["Replay"] = ContextVar("playing")
_ANY_SUMMARY = "A summary."
"""With recorded replies no model reads a summary, so where the record has none, any text will do."""
_UNREADABLE = "Not run: the arguments are not valid JSON"


@contextmanager
def recorded_time() -> Iterator[None]:
    """Within this, a task that replays reads the record's time from the runtime's clock. Other tasks read the real."""
    real = _clock.now
    _clock.now = lambda: replay.now if (replay := _playing.get(None)) else real()
    try:
        yield
    finally:
        _clock.now = real


@dataclass(slots=True, eq=False)
class _Gate:
    frame: str
    call: Call | None = None
    """None for a model call."""
    kind: Literal["start", "result", "reply", "summary"] = "start"
    opened: "asyncio.Future[None]" = field(default_factory=asyncio.Future)


class Replay:
    """With `recorded`, models' replies come from the record too. `run` belongs in a task of its own."""

    def __init__(self, core: Core, recording: Recording, recorded: bool) -> None:
        self.now = recording.opened.at
        self._recording, self._recorded, self._renamed = recording, recorded, core.setup.renamed
        self._courses = Courses(recording.events, self._renamed, bad_calls=recorded)
        self._stage = Stage(core, recording, self, self._courses.live_ids)
        self._gates: list[_Gate] = []
        self._error: ModelError | None = None

    async def run(self) -> Difference | None:
        _playing.set(self)
        try:
            while True:
                events = await self._stage.rest(lambda: len(self._waiting()))
                error, self._error = self._error, None
                for event in events:
                    if (difference := self._courses.follow(event)) is not None:
                        if error is not None:  # A model that is out of reach says nothing about today's code.
                            raise error
                        return None if self._outruns_record(event) else difference
                if (outcome := await self._advance()) is not True:
                    return outcome or None
        finally:
            await self._stage.clear()

    def _outruns_record(self, event: ev.Event) -> bool:
        """Whether the record ends before this, because its conversation is still running or its process died."""
        recording, lane = self._recording, self._courses.stored_id(event.frame)
        return recording.unfinished and not recording.inputs and self._courses.next_in(lane) is None

    def _waiting(self) -> list[_Gate]:
        self._gates = [gate for gate in self._gates if not gate.opened.done()]
        return self._gates

    async def _advance(self) -> Difference | bool:
        """Let the record's next event happen. False at its end."""
        inputs, courses = self._recording.inputs, self._courses
        gate = min(self._waiting(), key=self._due, default=None)
        due = math.inf if gate is None else self._due(gate)
        arrives = inputs[0].seq if inputs else math.inf
        # A model that is asked afresh may make in two replies the calls that it made in one.
        spared = courses.stored_id(gate.frame) if gate and gate.call and due < arrives and not self._recorded else None
        if (missed := courses.missed(min(due, arrives), spared)) is not None:
            return courses.parting(missed.lane, self._doing(missed.lane))
        if gate is not None and due < arrives:
            self._set_clock(int(due))
            gate.opened.set_result(None)
        elif inputs:
            return await self._admit(inputs.popleft())
        return due != math.inf

    def _set_clock(self, seq: int) -> None:
        events = self._recording.events
        self.now = max(self.now, events[max(seq - events[0].seq, 0)].at)

    def _due(self, gate: _Gate) -> float:
        """The stored event at which a gate opens."""
        start, end = self._span(gate)
        return start if gate.kind == "start" else end

    def _span(self, gate: _Gate) -> tuple[float, float]:
        """The stored events at which a call began and ended. One that a budget barred begins where that was found."""
        step = self._courses.next_in(self._courses.stored_id(gate.frame))
        soonest = step.seq if step else math.inf
        if gate.call is not None:
            attempts = self._recording.attempts[self._courses.stored_id(gate.call.id)]
            start, end = (attempts[0].started, attempts[0].outcome.seq) if attempts else (0, math.inf)
            return start or (min(soonest, end) if step and step.key[0] == ev.Spent.kind else end), end
        if not self._recorded:
            return (step and step.asked) or soonest, soonest
        answers = self._recording.answers[self._courses.stored_id(gate.frame)]
        # Today a router may take a move that a model took then, and history may be summarised at other points.
        while answers and (_is_spent(answers[0], step) or (answers[0].is_summary and gate.kind == "reply")):
            answers.popleft()
        if gate.kind == "summary" and not (answers and answers[0].asked.summary):
            return 0, 0
        return (min(answers[0].asked.seq, soonest), answers[0].ends) if answers else (soonest, math.inf)

    def _doing(self, lane: str) -> str:
        for gate in self._waiting():
            if self._courses.stored_id(gate.frame) == lane:
                return (
                    f"{gate.call.name} runs at once"
                    if gate.call
                    else "a model is asked, which the record cannot answer"
                )
        pending = self._stage.pending()
        return f"{pending[0].tool} still waits ({pending[0].kind})" if pending else "nothing happens"

    async def _admit(self, event: ev.Event) -> Difference | bool:
        self._set_clock(event.seq)
        if isinstance(event, ev.Decided):
            attempts = self._recording.attempts[event.call]
            while attempts and attempts[0].outcome.seq < event.seq:
                attempts.popleft()
        try:
            await self._stage.admit(event)
        except NotPending:
            pass  # The steps that follow show whether that matters.
        except SegueError as error:
            return Difference(event.seq, f"the input ({event.kind}) is taken in", f"it is refused: {error}")
        return True

    async def _pass(self, gate: _Gate) -> None:
        self._gates.append(gate)
        await gate.opened

    async def start(self, node: Node) -> None:
        await self._pass(_Gate(node.frame_id, node if isinstance(node, Call) else None))

    async def tool(self, run: Run, call: Call, tool: Tool) -> ev.Settled:
        await self._pass(_Gate(call.frame_id, call, "result"))
        attempt = self._recording.attempts[self._courses.stored_id(call.id)].popleft()
        for again in attempt.repeats:
            run.emit(call, ev.Started(call.id, call.name, again.idempotent))
        result = attempt.outcome
        if isinstance(result, ev.Paused):
            raise OutcomeUnknown(result.pause.reason)
        return replace(
            result, call=call.id, tool=call.name, to=self._renamed.get(result.to, result.to), conversation=""
        )

    async def model(self, run: Run, frame: Frame, provider: Provider, request: Request) -> Reply:
        summary = request.profile is None
        await self._pass(_Gate(frame.frame_id, None, "summary" if summary else "reply"))
        lane = self._courses.stored_id(frame.frame_id)
        answers = self._recording.answers[lane]
        if not self._recorded:
            if run.team.members[request.agent].agent._abandon is None:
                return await self._ask(run, frame, provider, request)
            step = self._courses.next_in(lane)  # An agent that runs elsewhere is part of the outside world.
            while answers and step and answers[0].events[-1].seq < step.seq:
                answers.popleft()
        if summary and not (answers and answers[0].asked.summary):
            return Reply(_ANY_SUMMARY)
        if not answers:
            raise ModelError("the record has no further reply.")
        return self._repeat(run, frame, answers.popleft(), request)

    async def _ask(self, run: Run, frame: Frame, provider: Provider, request: Request) -> Reply:
        middleware = run.setup.leaves
        try:
            reply: Reply = await (
                middleware.model(run, frame, provider, request) if middleware else provider.reply(request)
            )
        except ModelError as error:
            self._error = None if isinstance(error, ContextTooLong) else error
            raise
        return reply

    def _repeat(self, run: Run, frame: Frame, answer: Answer, request: Request) -> Reply:
        for event in answer.meanwhile:  # They say how many calls the budget was charged.
            if isinstance(event, ev.Spent):
                run.emit(frame, ev.Spent(event.limit, self._courses.live_ids.get(event.edge, event.edge)))
            else:
                run.emit(frame, ev.Intercepted(event.by, event.what, again=event.again))
        events = answer.events
        if isinstance(events[0], ev.Summarized):
            return _summary(events[0])
        if isinstance(reply := events[0], ev.Replied) and (reply.text or reply.calls) and not reply.correction:
            calls = [self._raw(call, request) for call in reply.calls]
            return Reply(reply.text, calls, "length" if reply.finish == "length" else "stop", reply.tokens)
        # Of a reply that was blocked, sent back or set aside, too little is stored to judge it again.
        for stored in events:
            run.emit(frame, replace(stored, conversation=""))
        raise Unanswered

    def _raw(self, call: ToolCall, request: Request) -> RawCall:
        name = self._renamed.get(call.name, call.name)
        if call.target in self._renamed:  # An edge is named after its target.
            edges = (spec for spec in request.tools if spec.kind == call.kind and spec.leads_to)
            name = next((spec.name for spec in edges if spec.leads_to[0].name == self._renamed[call.target]), name)
        return RawCall(name, "{" if call.problem.startswith(_UNREADABLE) else call.arguments, call.confirm)


def _is_spent(answer: Answer, next_step: Step | None) -> bool:
    """Whether the calls of a reply have all been made already."""
    reply = answer.events[0]
    return isinstance(reply, ev.Replied) and bool(reply.calls) and (next_step is None or next_step.seq > reply.seq)


def _summary(stored: ev.Summarized) -> Reply:
    picks = stored.selection.picks if stored.selection else ()
    texts = [pick.text for pick in picks if isinstance(pick, Message) and pick.kind == "summary"]
    return Reply(texts[-1] if texts else _ANY_SUMMARY, tokens=stored.tokens)
