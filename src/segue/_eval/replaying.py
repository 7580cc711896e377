"""Playing a stored conversation to today's team, in a memory store.

Every step of the runtime waits at a gate. So does every model call and tool call, before it starts and before it ends.
When nothing else can move, whatever came next in the record happens: a gate opens, or an input is admitted. The clock
then shows that event's time. So a message that steered, a timer and a task's report all come at the point where they
came before, and workers draw on a budget in the same order, however fast or slow today's model and callbacks are.
"""

import asyncio
import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from .. import _clock
from .._kernel import events as ev
from .._kernel.errors import ContextTooLong, DefinitionError, ModelError, NotPending, SegueError
from .._kernel.frames import Call, Frame, Node
from .._kernel.messages import Message, ToolCall
from .._runtime.core import Core
from .._runtime.effects.model import Unanswered
from .._runtime.run.run import Run
from .._team.tools import Tool
from ..models._protocol import Provider, RawCall, Reply, Request
from .course import Courses, Difference, Reader, Step
from .recording import Answer, Recording, node_of
from .stage import Stage, cut_off

_playing: ContextVar["_Replay"] = ContextVar("playing")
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
    node: Node
    due: Callable[[], float]
    """The stored event at which it opens."""
    opened: "asyncio.Future[None]" = field(default_factory=asyncio.Future)


async def first_difference(core: Core, recordings: list[Recording], recorded: bool) -> Difference | None:
    """Where a conversation first goes another way. With `recorded`, models' replies come from the record too."""
    for recording in recordings:
        if (found := await asyncio.create_task(_Replay(core, recording, recorded).run())) is not None:
            return found
    return None


class _Replay:
    """`run` belongs in a task of its own, whose clock it sets."""

    def __init__(self, core: Core, recording: Recording, recorded: bool) -> None:
        self.now, self._reached = recording.events[0].at, 0.0
        self._endings = [event.seq - 0.5 for event in recording.events if isinstance(event, ev.Ended)]
        """Just before each end or pause of a turn."""
        self._recording, self._recorded = recording, recorded
        kept = {(name, tool) for name, member in core.team.members.items() for tool in member.actions}
        known, wanted = {*core.team.declared, *(tool for _, tool in kept)}, core.setup.renamed
        self._renamed = {old: wanted.get(new, new) for old, new in recording.renames(known).items()} | dict(wanted)
        self._courses = Courses(recording.earlier, recording.events, Reader(self._renamed, recorded, kept))
        self._stage = Stage(core, recording, self, self._courses.live_ids, self._renamed)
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
                    self._cross_off(event)
                if (outcome := await self._advance()) is not True:
                    return outcome or None
        finally:
            await self._stage.clear()

    def _outruns_record(self, event: ev.Event) -> bool:
        """Whether the record ends before this, because its conversation is still running or its process died."""
        recording, lane = self._recording, self._courses.stored_id(event.frame)
        return recording.unfinished and not recording.inputs and self._courses.next_in(lane) is None

    def _cross_off(self, event: ev.Event) -> None:
        """Where today's steps make other events, marks are left standing. Their gates then open early, never late."""
        marks = self._recording.marks[self._courses.stored_id(node_of(event))]
        while marks and marks[0].seq < self._reached:
            marks.popleft()
        if marks and marks[0].kind == event.kind:
            marks.popleft()

    def _waiting(self) -> list[_Gate]:
        self._gates = [gate for gate in self._gates if not gate.opened.done()]
        return self._gates

    async def _advance(self) -> Difference | bool:
        """Let the record's next event happen. False at its end."""
        inputs, courses = self._recording.inputs, self._courses
        gate = min(self._waiting(), key=lambda gate: gate.due(), default=None)
        due = math.inf if gate is None else gate.due()
        arrives = inputs[0].seq if inputs else math.inf
        # A model that is asked afresh may make in two replies the calls that it made in one.
        in_call = gate is not None and isinstance(gate.node, Call) and due < arrives and not self._recorded
        spared = courses.stored_id(gate.node.frame_id) if gate and in_call else None
        if (missed := courses.missed(min(due, arrives), spared)) is not None:
            return courses.parting(missed.lane, self._doing(missed.lane))
        if gate is not None and due < arrives:
            self._reach(due)
            gate.opened.set_result(None)
        elif inputs:
            return await self._admit(inputs.popleft())
        return due != math.inf

    def _reach(self, seq: float) -> None:
        events = self._recording.events
        self._reached = max(self._reached, seq)
        self.now = max(self.now, events[min(max(math.ceil(seq) - events[0].seq, 0), len(events) - 1)].at)

    def _next_step(self, node: Node) -> Step | None:
        return self._courses.next_in(self._courses.stored_id(node.frame_id))

    def _step_due(self, node: Node) -> float:
        """At the node's next event. A step that made none then is taken before the record could miss it."""
        id = self._courses.stored_id(node.id if isinstance(node, Call) else node.frame_id)
        marks, step = self._recording.marks[id], self._next_step(node)
        if step and step.about not in ("", id):  # Another call of the same reply takes that one.
            step = None
        index = bisect_left(self._endings, self._reached)
        ending = () if node.apart else self._endings[index : index + 1]
        after_all = self._recording.events[-1].seq + 1
        return min(marks[0].seq if marks else after_all, step.seq if step else after_all, *ending)

    def _start_due(self, node: Node) -> float:
        """Where the call began. One that a budget barred begins where that was found."""
        step = self._next_step(node)
        soonest = step.seq if step else math.inf
        if isinstance(node, Call):
            attempts = self._recording.attempts[self._courses.stored_id(node.id)]
            start, end = (attempts[0].started, attempts[0].ends) if attempts else (0, math.inf)
            return start or (min(soonest, end) if step and step.key[0] == ev.Spent.kind else end)
        if not self._recorded:
            return self._asked_for(node) or soonest
        answers = self._answers(node)
        return (
            min(answers[0].asked.seq, soonest, self._step_due(node)) if answers else min(soonest, self._step_due(node))
        )

    def _asked_for(self, frame: Frame) -> int:
        """The event at which a model was asked for this frame's next step, or 0 if that step was none of a model's."""
        lane = self._courses.stored_id(frame.frame_id)
        if (step := self._courses.own_in(lane)) is None:
            return 0
        verdicts = (each for each in self._recording.answers[lane] if each.events and each.events[-1].seq == step.seq)
        return step.asked or next((each.asked.seq for each in verdicts), 0)

    def _answers(self, frame: Frame) -> deque[Answer]:
        """Today a router may take a move that a model took then, which leaves that model's reply over."""
        answers, step = self._recording.answers[self._courses.stored_id(frame.frame_id)], self._next_step(frame)
        while answers and _is_spent(answers[0], step):
            answers.popleft()
        return answers

    def _doing(self, lane: str) -> str:
        for gate in self._waiting():
            if self._courses.stored_id(gate.node.frame_id) == lane:
                if isinstance(gate.node, Call):
                    return f"{gate.node.name} runs at once"
                return "a model is asked, which the record cannot answer"
        pending = self._stage.pending()
        return f"{pending[0].tool} still waits ({pending[0].kind})" if pending else "nothing happens"

    async def _admit(self, event: ev.Event) -> Difference | bool:
        self._reach(event.seq)
        if isinstance(event, ev.Decided):
            attempts = self._recording.attempts[event.call]
            while attempts and attempts[0].ends < event.seq:
                attempts.popleft()
        try:
            await self._stage.admit(event)
        except NotPending:
            pass  # The steps that follow show whether that matters.
        except SegueError as error:
            return Difference(event.seq, f"the input ({event.kind}) is taken in", f"it is refused: {error}")
        return True

    async def _pass(self, node: Node, due: Callable[[], float]) -> None:
        self._gates.append(gate := _Gate(node, due))
        await gate.opened

    def _rules_next(self, node: Node) -> bool:
        """Whether a callback made this frame's next event. Its step then began before whatever arrived meanwhile."""
        marks = self._recording.marks[self._courses.stored_id(node.frame_id)]
        own = next((mark for mark in marks if not isinstance(mark, ev.Reported)), None)
        return isinstance(own, ev.Guarded | ev.Routed | ev.Failed)

    async def step(self, node: Node, step: str) -> None:
        def due() -> float:
            ends = self._step_due(node)
            if step == "report":  # It is in its caller's lane, whose own steps are due at the same event.
                return ends - 0.5
            return min(ends, self._reached) if step == "ask" and self._rules_next(node) else ends

        await self._pass(node, due)

    async def callback(self, node: Node) -> None:
        if self._rules_next(node):
            await self._pass(node, partial(self._step_due, node))

    async def start(self, node: Node) -> None:
        await self._pass(node, partial(self._start_due, node))

    async def tool(self, run: Run, call: Call, tool: Tool) -> ev.Settled:
        if (timeout := run.timeouts.get(call)) is not None:
            timeout.reschedule(None)  # The wait at a gate is not the tool's.
        attempt = self._recording.attempts[self._courses.stored_id(call.id)].popleft()
        await self._pass(call, lambda: attempt.ends)
        if (result := attempt.result) is None:
            await cut_off(run, call)
        return replace(
            result, call=call.id, tool=call.name, to=self._renamed.get(result.to, result.to), conversation=""
        )

    async def model(self, run: Run, frame: Frame, provider: Provider, request: Request) -> Reply:
        answers, summary = self._answers(frame), request.profile is None
        if not self._recorded:
            await self._pass(frame, lambda: step.seq if (step := self._next_step(frame)) else math.inf)
            if not run.team.members[request.agent].is_remote:
                return await self._ask(run, frame, provider, request)
            step = self._next_step(frame)  # An agent that runs elsewhere is part of the outside world.
            while answers and step and (not answers[0].events or answers[0].events[-1].seq < step.seq):
                answers.popleft()
        elif run.team.members[request.agent].chooses and self._failed_unasked(frame):
            raise DefinitionError("the function in model= gave no model that could be asked.")
        while answers and answers[0].asked.summary and not summary:  # History may be summarised at other points.
            answers.popleft()
        if summary and not (answers and answers[0].asked.summary):
            return Reply(_ANY_SUMMARY)
        answer = answers.popleft() if answers else None
        await self._pass(frame, lambda: answer.ends if answer else math.inf)
        assert answer is not None
        return self._repeat(run, frame, answer, request)

    def _failed_unasked(self, frame: Frame) -> bool:
        step, answers = self._next_step(frame), self._answers(frame)
        return step is not None and step.key[0] == ev.Failed.kind and not (answers and answers[0].asked.seq < step.seq)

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
        reply = answer.events[0] if answer.events else None
        if isinstance(reply, ev.Summarized):
            return _summary(reply)
        if isinstance(reply, ev.Replied) and (reply.text or reply.calls) and not reply.correction:
            calls = [self._raw(call, request) for call in reply.calls]
            return Reply(reply.text, calls, "length" if reply.finish == "length" else "stop", reply.tokens)
        # Of a reply that was blocked, sent back or set aside, too little is stored to judge it again.
        for stored in answer.events:
            run.emit(frame, replace(stored, conversation=""))
        raise Unanswered

    def _raw(self, call: ToolCall, request: Request) -> RawCall:
        kept = any(spec.name == call.name for spec in request.tools)  # The rename may be of another agent's tool.
        name = call.name if kept else self._renamed.get(call.name, call.name)
        if call.target in self._renamed:  # An edge is named after its target.
            edges = (spec for spec in request.tools if spec.kind == call.kind and spec.leads_to)
            name = next((spec.name for spec in edges if spec.leads_to[0].name == self._renamed[call.target]), name)
        return RawCall(name, "{" if call.problem.startswith(_UNREADABLE) else call.arguments, call.confirm)


def _is_spent(answer: Answer, next_step: Step | None) -> bool:
    """Whether the calls of a reply have all been made already."""
    reply = answer.events[0] if answer.events else None
    return isinstance(reply, ev.Replied) and bool(reply.calls) and (next_step is None or next_step.seq > reply.seq)


def _summary(stored: ev.Summarized) -> Reply:
    picks = stored.selection.picks if stored.selection else ()
    texts = [pick.text for pick in picks if isinstance(pick, Message) and pick.kind == "summary"]
    return Reply(texts[-1] if texts else _ANY_SUMMARY, tokens=stored.tokens)
