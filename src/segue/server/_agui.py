"""AG-UI: a thread is a conversation, a run is one verb, a worker is a subagent, and a pause is an interrupt."""

from collections.abc import Coroutine, Iterator
from contextlib import aclosing
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from ag_ui import core as ui
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter, Response

from .._kernel import events as ev
from .._kernel.content import Part, Text
from .._kernel.errors import InvalidInput
from .._kernel.events import SETTLEMENTS
from .._kernel.messages import MOVES, ToolCall
from .._kernel.pauses import Pause
from .._runtime.conversation import Conversation
from .._runtime.runtime import core_of
from .._runtime.turn import Turn
from .._team.links import RETURN
from . import _showing as show
from ._access import Desk, TheDesk, is_minted, minted
from ._errors import explained
from ._running import Live, deciding, sending
from ._schemas import attached
from ._streaming import DESCRIBED, EventStream, Frames

router = APIRouter(tags=["ag-ui"])
_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "editedArgs": {"type": "object"}, "reason": {"type": "string"}},
    "required": ["approved"],
}
_DOUBT = {
    "type": "object",
    "properties": {"outcome": {"enum": list(SETTLEMENTS)}, "result": {}},
    "required": ["outcome"],
}
_REASONS = {"approval": "tool_call", "question": "input_required", "in_doubt": "segue:in_doubt"}


@router.post("/ag-ui", response_class=Response, responses=DESCRIBED)
async def ag_ui(desk: TheDesk, run: ui.RunAgentInput) -> Response:
    """Run one AG-UI run: its last user message, or its `resume` entries. The journal is the only history."""
    caller, thread = desk.caller, run.thread_id
    id = thread if caller.admin or is_minted(caller.name, thread) else minted(caller.name, thread)
    await desk.speaker(id)
    live = await _resuming(desk, id, run.resume) if run.resume else _sending(desk.chat(id), run, caller.name)
    return EventStream(_frames(Translator(desk, id, run), await anext(live), live))


def _sending(chat: Conversation, run: ui.RunAgentInput, by: str) -> Live:
    message = run.messages[-1] if run.messages else None
    if not isinstance(message, ui.UserMessage):
        raise InvalidInput("a run must end with a user message, or have resume entries.")
    content = message.content if isinstance(message.content, str) else [_part(part) for part in message.content]
    return sending(chat.stream(content, key=f"ag-ui {sha256(message.id.encode()).hexdigest()[:32]}", by=by))


def _part(part: Any) -> Part:
    if isinstance(part, ui.TextPart):
        return Text(part.text)
    if isinstance(source := getattr(part, "source", None), ui.DataSource):
        return attached(isinstance(part, ui.ImagePart), source.value, source.mime_type)
    raise InvalidInput("an attachment must carry its own data. The server fetches nothing by address.")


async def _resuming(desk: Desk, id: str, entries: list[ui.ResumeEntry]) -> Live:
    """Every entry is checked for its right and its form before the first is acted on."""
    steps = []
    for entry in entries:
        pause = await desk.pause(id, entry.interrupt_id)
        verb, arguments = _decision(pause, entry)
        await desk.pause(id, pause.id, verb)
        steps.append((pause.id, verb, arguments))

    async def each() -> Live:
        chat, by = desk.chat(id), desk.caller.name

        async def decide_all() -> Turn:
            for pause, verb, arguments in steps:
                step: Coroutine[Any, Any, Turn] = getattr(chat, verb)(pause, by=by, **arguments)
                turn = await step
            return turn

        async with aclosing(deciding(chat, steps[0][0], decide_all(), by)) as live:
            async for item in live:
                yield item

    return each()


def _decision(pause: Pause, entry: ui.ResumeEntry) -> tuple[str, dict[str, Any]]:
    payload = entry.payload if isinstance(entry.payload, dict) else {"approved": entry.payload}
    if pause.kind == "approval":
        if entry.status == "cancelled" or payload.get("approved") is False:
            return "reject", {"reason": payload.get("reason")}
        if payload.get("approved") is not True or set(payload) - {"approved", "editedArgs", "reason"}:
            raise InvalidInput('an approval takes {"approved": true or false}, and perhaps "editedArgs" or "reason".')
        return "approve", {"arguments": payload.get("editedArgs")}
    if entry.status == "cancelled":
        raise InvalidInput(f"pause {pause.id!r} cannot be cancelled. Resolve it, or cancel the whole turn.")
    if pause.kind == "question":
        return "answer", {"value": entry.payload}
    return "resolve", {"outcome": payload.get("outcome"), "result": payload.get("result")}


async def _frames(translator: "Translator", first: ev.Event | Turn, rest: Live) -> Frames:
    encode, run, item = EventEncoder().encode, translator.run, first
    yield encode(ui.RunStartedEvent(thread_id=run.thread_id, run_id=run.run_id)).encode()
    try:
        async with aclosing(rest):
            while not isinstance(item, Turn):
                for event in translator.event(item):
                    yield encode(event).encode()
                item = await anext(rest)
        await translator.learn(item)
        for event in translator.end(item):
            yield encode(event).encode()
    except Exception as error:
        fault = explained(error)[1]
        yield encode(ui.RunErrorEvent(message=fault["message"], code=fault["type"])).encode()


class Translator:
    """Whatever a run opens, it closes: a worker that outlasts a pause is suspended, and announced again later."""

    def __init__(self, desk: Desk, id: str, run: ui.RunAgentInput) -> None:
        self.desk, self.id, self.run = desk, id, run
        self.speaking: dict[str, tuple[str, str]] = {}
        """By frame: the open message's id, and its text so far."""
        self.workers: dict[str, tuple[str, ...]] = {}
        self.calls: dict[str, str] = {}
        """The call that each pause belongs to."""
        self.shown: set[str] = set()
        """The calls that this run has told of."""
        self.said, self.count = "", 0

    def event(self, event: ev.Event) -> Iterator[ui.BaseEvent]:
        frame, within = event.frame, event.frame or None
        if frame and frame not in self.workers:
            yield self._announce(frame, event.path, None)
        if isinstance(event, ev.Delta):
            yield from self._say(event, event.text)
        elif isinstance(event, ev.Replied):
            sent = self.speaking.get(frame, ("", ""))[1]
            if not event.correction and event.text.startswith(sent):
                yield from self._say(event, event.text[len(sent) :])
            yield from self._hush(frame)
            for call in event.calls:
                yield from self._call(call, within)
        elif isinstance(event, ev.Called | ev.Climbed) and event.call is not None:
            yield from self._call(event.call, within)
        elif isinstance(event, ev.Delegated):
            yield self._announce(event.call, (*event.path, event.to), within)
        elif isinstance(event, ev.Settled):
            yield from self._settled(event)
        elif isinstance(event, ev.Paused):
            self.calls[event.pause.id] = event.call
        elif isinstance(event, ev.Failed):
            yield from self._hush(frame)
        elif isinstance(event, ev.Moved):
            move = {"move": event.move, "from": event.agent, "to": event.to}
            yield ui.CustomEvent(name="segue.moved", value=move, subagent_run_id=within)
        elif isinstance(event, ev.Emitted):
            yield ui.CustomEvent(name=event.name, value=event.data, subagent_run_id=within)

    def _announce(self, frame: str, path: tuple[str, ...], parent: str | None) -> ui.BaseEvent:
        self.workers[frame] = path
        return ui.SubagentStartedEvent(
            subagent_run_id=frame, name=path[-1], parent_subagent_run_id=parent, parent_tool_call_id=frame
        )

    def _say(self, event: ev.Event, text: str) -> Iterator[ui.BaseEvent]:
        if not text:
            return
        frame, within = event.frame, event.frame or None
        if frame not in self.speaking:
            self.count += 1
            id = f"{self.run.run_id}-{self.count}"
            self.speaking[frame] = (id, "")
            yield ui.TextMessageStartEvent(message_id=id, role="assistant", name=event.agent, subagent_run_id=within)
        id, sent = self.speaking[frame]
        self.speaking[frame] = (id, sent + text)
        yield ui.TextMessageContentEvent(message_id=id, delta=text, subagent_run_id=within)

    def _hush(self, frame: str) -> Iterator[ui.BaseEvent]:
        if spoken := self.speaking.pop(frame, None):
            self.said = self.said if frame else spoken[1]
            yield ui.TextMessageEndEvent(message_id=spoken[0], subagent_run_id=frame or None)

    def _call(self, call: ToolCall, within: str | None) -> Iterator[ui.BaseEvent]:
        if call.kind not in MOVES:  # A move gets no result, so a client would wait for ever.
            self.shown.add(call.id)
            arguments = show.encoded(call.arguments).decode()
            yield ui.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=call.name, subagent_run_id=within)
            yield ui.ToolCallArgsEvent(tool_call_id=call.id, delta=arguments, subagent_run_id=within)
            yield ui.ToolCallEndEvent(tool_call_id=call.id, subagent_run_id=within)

    def _is_move(self, call: str, tool: str) -> bool:
        """The call may be of an earlier run, which leaves only its name to go by."""
        if call in self.shown:
            return False
        actions = (member.actions.get(tool) for member in core_of(self.desk.runtime).team.members.values())
        return tool == RETURN or any(action is not None and action.kind in MOVES for action in actions)

    def _settled(self, event: ev.Settled) -> Iterator[ui.BaseEvent]:
        if self._is_move(event.call, event.tool):  # one that was not taken, of which the client never heard
            return
        shown = show.event(self.desk, event).get("content", "")
        text = shown if isinstance(shown, str) else event.text
        if self.workers.pop(event.call, None) is not None:
            yield from self._hush(event.call)
            if event.error:
                yield ui.SubagentErrorEvent(subagent_run_id=event.call, message=text)
            else:
                yield ui.SubagentFinishedEvent(subagent_run_id=event.call)
        yield ui.ToolCallResultEvent(
            message_id=f"result-{event.seq}", tool_call_id=event.call, content=text, subagent_run_id=event.frame or None
        )

    async def learn(self, turn: Turn) -> None:
        """Find the calls of pauses that an earlier run raised. A pause's id ends with the number of its event."""
        for pause in turn.pending:
            if pause.id not in self.calls:
                for event in await self.desk.chat(self.id).events(after=int(pause.id.rpartition("-")[2]) - 1, limit=1):
                    if isinstance(event, ev.Paused):
                        self.calls[pause.id] = event.call

    def end(self, turn: Turn) -> Iterator[ui.BaseEvent]:
        for frame in list(self.speaking):
            yield from self._hush(frame)
        for frame in reversed(self.workers):
            yield ui.SubagentFinishedEvent(subagent_run_id=frame, outcome=ui.SubagentFinishedSuspendedOutcome())
        if turn.status == "failed":
            yield ui.RunErrorEvent(message=show.failure(self.desk, turn.reason), code="TurnFailed")
            return
        if turn.status in ("done", "stopped") and turn.text != self.said:
            yield from self._say(ev.Event(path=(turn.agent,)), turn.text)
            yield from self._hush("")
        yield ui.StateSnapshotEvent(snapshot=dict(turn.state))
        outcome: Any = (
            ui.RunFinishedCancelledOutcome() if turn.status == "cancelled" else ui.RunFinishedSuccessOutcome()
        )
        if turn.pending:
            outcome = ui.RunFinishedInterruptOutcome(interrupts=[self._interrupt(pause) for pause in turn.pending])
        result = {"conversation": self.id, "status": turn.status, "agent": turn.agent, "output": turn.output}
        yield ui.RunFinishedEvent(thread_id=self.run.thread_id, run_id=self.run.run_id, outcome=outcome, result=result)

    def _interrupt(self, pause: Pause) -> ui.Interrupt:
        call = self.calls.get(pause.id, "")
        is_move = pause.kind == "approval" and self._is_move(call, pause.tool)
        return ui.Interrupt(
            id=pause.id,
            reason="confirmation" if is_move else _REASONS[pause.kind],
            message=show.reason(self.desk, pause) or f"{pause.path[-1]} wants to run {pause.tool}.",
            tool_call_id=None if is_move else call or None,
            response_schema={"approval": _APPROVAL, "in_doubt": _DOUBT}.get(pause.kind),
            expires_at=None if pause.deadline is None else datetime.fromtimestamp(pause.deadline, UTC).isoformat(),
            metadata={"tool": pause.tool, "arguments": pause.arguments, "path": pause.path, "hold": pause.hold}
            | ({"fork": pause.fork} if pause.fork else {}),
        )
