"""The journal's events as AG-UI's, and as the messages that a client makes of those."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from ag_ui import core as ui

from .._kernel import events as ev
from .._kernel.content import Text, parts_of
from .._kernel.events import SETTLEMENTS
from .._kernel.messages import MOVES, ToolCall
from .._kernel.pauses import Pause
from .._runtime.turn import Turn
from .._team.links import RETURN
from . import _showing as show
from ._access import Desk
from ._decisions import Versions, number_of
from ._front_end import KEY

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
_REASONS = {
    "approval": "tool_call",
    "question": "input_required",
    "in_doubt": "segue:in_doubt",
    "external": "segue:external",
}


def key_of(message: ui.UserMessage) -> str:
    return f"ag-ui {sha256(message.id.encode()).hexdigest()[:32]}"


def _recalled(event: ev.Event) -> ui.UserMessage | None:
    """A user's message, for a client that does not hold it under an id of its own."""
    if isinstance(event, ev.Received) or (isinstance(event, ev.Imported) and event.role == "user"):
        words = (p.text if isinstance(p, Text) else f"[{p.name or p.media_type}]" for p in parts_of(event.content))
        return ui.UserMessage(id=f"message-{event.seq}", content="\n".join(words))
    return None


def is_recalled(message: ui.UserMessage, journal: list[ev.AnyEvent]) -> bool:
    """Whether a snapshot gave it to the client. Its words must fit too, since a client may count its own ids alike."""
    stored = (_recalled(event) for event in journal if message.id == f"message-{event.seq}")
    return any(each is not None and each.content == message.content for each in stored)


def _calls(turn: Turn, journal: list[ev.AnyEvent]) -> list[tuple[str, Pause]]:
    """Each open pause, after its call's id."""
    calls = {str(event.seq): event.call for event in journal if isinstance(event, ev.Paused)}
    return [(calls.get(number_of(pause.id), ""), pause) for pause in turn.pending]


def awaited(run: ui.RunAgentInput, turn: Turn, journal: list[ev.AnyEvent]) -> dict[str, Pause]:
    """By their ids, the external calls of tools that the client has, or had when it sent the turn's message."""
    names = {tool.name for tool in run.tools or ()} | {tool["name"] for tool in turn.state.get(KEY, ())}
    return {call: p for call, p in _calls(turn, journal) if p.kind == "external" and p.tool in names and not p.hold}


def _messages(translator: "Translator", events: Iterable[ev.Event]) -> list[ui.Message]:
    """What a client would hold had it heard every run, under the same ids. Its own system messages are kept."""
    given = translator.run.messages
    sent = {key_of(message): message for message in given if isinstance(message, ui.UserMessage)}
    held: dict[str, Any] = {message.id: message for message in given if message.role in ("system", "developer")}

    def reply(id: str, within: str | None) -> Any:
        return held.setdefault(id, ui.AssistantMessage(id=id, subagent_run_id=within))

    for event in events:
        if (message := _recalled(event)) is not None:
            message = sent.get(getattr(event, "key", ""), message)
            held[message.id] = message
        for told in translator.event(event):
            if isinstance(told, ui.TextMessageStartEvent):
                reply(told.message_id, told.subagent_run_id).name = told.name
            elif isinstance(told, ui.TextMessageContentEvent):
                held[told.message_id].content = told.delta
            elif isinstance(told, ui.ToolCallStartEvent):
                call = ui.ToolCall(
                    id=told.tool_call_id, function=ui.FunctionCall(name=told.tool_call_name, arguments="")
                )
                parent = reply(told.parent_message_id or call.id, told.subagent_run_id)
                parent.tool_calls = [*(parent.tool_calls or ()), call]
            elif isinstance(told, ui.ToolCallArgsEvent):
                call.function.arguments = told.delta
            elif isinstance(told, ui.ToolCallResultEvent):
                id, within = told.message_id, told.subagent_run_id
                held[id] = ui.ToolMessage(
                    id=id, tool_call_id=told.tool_call_id, content=told.content, subagent_run_id=within
                )
    return list(held.values())


class Translator:
    """Whatever a run opens, it closes: a worker that outlasts a pause is suspended, and announced again later."""

    def __init__(self, desk: Desk, id: str, run: ui.RunAgentInput) -> None:
        self.desk, self.id, self.run = desk, id, run
        self.speaking: dict[str, tuple[str, str]] = {}
        """By frame: the open message's id, and its text so far."""
        self.workers: dict[str, tuple[str, ...]] = {}
        self.shown: set[str] = set()
        """The calls that this run has told of."""
        self.asked: dict[str, str] = {}
        """By frame: the id of the reply that is awaited. It is made from the journal, so every run gives the same."""
        self.said = ""
        self.results = {each.tool_call_id: each.id for each in run.messages if isinstance(each, ui.ToolMessage)}
        """By call: the id of the result that the client holds."""

    def is_news(self, event: ui.BaseEvent) -> bool:
        return not (isinstance(event, ui.ToolCallResultEvent) and event.tool_call_id in self.results)

    def event(self, event: ev.Event) -> Iterator[ui.BaseEvent]:
        frame, within = event.frame, event.frame or None
        if frame and frame not in self.workers:
            yield self._announce(frame, event.path, None)
        if isinstance(event, ev.Began):
            self.said = ""
        elif isinstance(event, ev.Asked):
            yield from self._hush(frame)
            self.asked[frame] = f"message-{event.seq}"
        elif isinstance(event, ev.Delta):
            yield from self._say(event, event.text)
        elif isinstance(event, ev.Replied):
            sent = self.speaking.get(frame, ("", ""))[1]
            if not event.correction and event.text.startswith(sent):
                yield from self._say(event, event.text[len(sent) :])
            yield from self._hush(frame)
            parent = self.asked.pop(frame, None)
            for call in event.calls:
                yield from self._call(call, within, parent)
        elif isinstance(event, ev.Said) or (isinstance(event, ev.Imported) and event.role in ("agent", "person")):
            id, name = f"message-{event.seq}", event.by if isinstance(event, ev.Said) else event.author
            yield ui.TextMessageStartEvent(message_id=id, role="assistant", name=name or None)
            yield ui.TextMessageContentEvent(message_id=id, delta=event.text or "[an attachment]")
            yield ui.TextMessageEndEvent(message_id=id)
        elif isinstance(event, ev.Ended):
            yield from self._conclude(event, event.status, event.text)
        elif isinstance(event, ev.Called | ev.Climbed) and event.call is not None:
            yield from self._call(event.call, within)
        elif isinstance(event, ev.Delegated):
            yield self._announce(event.call, (*event.path, event.to), within)
        elif isinstance(event, ev.Settled):
            yield from self._settled(event)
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
            id = self.asked.get(frame) or (f"message-{event.seq}" if event.seq else f"{self.run.run_id}-{frame}")
            self.speaking[frame] = (id, "")
            yield ui.TextMessageStartEvent(message_id=id, role="assistant", name=event.agent, subagent_run_id=within)
        id, sent = self.speaking[frame]
        self.speaking[frame] = (id, sent + text)
        yield ui.TextMessageContentEvent(message_id=id, delta=text, subagent_run_id=within)

    def _hush(self, frame: str) -> Iterator[ui.BaseEvent]:
        if spoken := self.speaking.pop(frame, None):
            self.said = self.said if frame else spoken[1]
            yield ui.TextMessageEndEvent(message_id=spoken[0], subagent_run_id=frame or None)

    def _conclude(self, event: ev.Event, status: ev.Status, text: str) -> Iterator[ui.BaseEvent]:
        """An answer that no reply of this run gave: a flow's, a tool's, a guard's, or an earlier run's."""
        yield from self._hush("")
        self.asked.pop("", None)
        if status in ("done", "stopped") and text != self.said:
            yield from self._say(event, text)
            yield from self._hush("")

    def _call(self, call: ToolCall, within: str | None, parent: str | None = None) -> Iterator[ui.BaseEvent]:
        if call.kind not in MOVES:  # A move gets no result, so a client would wait for ever.
            self.shown.add(call.id)
            arguments = show.encoded(call.arguments).decode()
            yield ui.ToolCallStartEvent(
                tool_call_id=call.id, tool_call_name=call.name, parent_message_id=parent, subagent_run_id=within
            )
            yield ui.ToolCallArgsEvent(tool_call_id=call.id, delta=arguments, subagent_run_id=within)
            yield ui.ToolCallEndEvent(tool_call_id=call.id, subagent_run_id=within)

    def _is_move(self, call: str, tool: str) -> bool:
        """The call may be of an earlier run, which leaves only its name to go by."""
        if call in self.shown:
            return False
        actions = (member.actions.get(tool) for member in self.desk.team.members.values())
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
            message_id=self.results.get(event.call, f"result-{event.seq}"),
            tool_call_id=event.call,
            content=text,
            subagent_run_id=event.frame or None,
        )

    def _stored(self, journal: list[ev.AnyEvent]) -> list[ui.Message]:
        return _messages(type(self)(self.desk, self.id, self.run), journal)

    def _snapshots(self, messages: list[ui.Message], reorder: bool) -> Iterator[ui.BaseEvent]:
        """A client leaves what it holds in place, so its last message moves only if it is first taken away."""
        if reorder and self.run.messages and (last := self.run.messages[-1]).role == "user" and last in messages:
            yield ui.MessagesSnapshotEvent(messages=messages[: messages.index(last)])
        yield ui.MessagesSnapshotEvent(messages=messages)

    def start(self, journal: list[ev.AnyEvent]) -> Iterator[ui.BaseEvent]:
        """What happened while the client was away."""
        stored, held = self._stored(journal), self.run.messages
        if {message.id for message in stored} - {message.id for message in held}:
            new = [message for message in held[-1:] if message.role == "user" and message not in stored]
            yield from self._snapshots([*stored, *new], reorder=bool(new))

    def end(self, turn: Turn, journal: list[ev.AnyEvent]) -> Iterator[ui.BaseEvent]:
        for frame in list(self.speaking):
            yield from self._hush(frame)
        for frame in reversed(self.workers):
            yield ui.SubagentFinishedEvent(subagent_run_id=frame, outcome=ui.SubagentFinishedSuspendedOutcome())
        yield from self._conclude(ev.Event(path=(turn.agent,)), turn.status, turn.text)
        yield from self._snapshots(self._stored(journal), reorder=bool(self.run.resume))
        if turn.status == "failed":
            yield ui.RunErrorEvent(message=show.failure(self.desk, turn.reason), code="TurnFailed")
            return
        own = {} if self.run.state is None else self.run.state
        if isinstance(own, dict):  # A snapshot replaces all that the client holds, so its own keys go back with it.
            yield ui.StateSnapshotEvent(snapshot=own | {k: v for k, v in turn.state.items() if k != KEY})
        outcome = self._outcome(turn, journal)
        result = {"conversation": self.id, "status": turn.status, "agent": turn.agent, "output": turn.output}
        yield ui.RunFinishedEvent(thread_id=self.run.thread_id, run_id=self.run.run_id, outcome=outcome, result=result)

    def _outcome(self, turn: Turn, journal: list[ev.AnyEvent]) -> Any:
        own, versions = awaited(self.run, turn, journal), Versions(journal)
        if others := [(pause, call, versions.id(pause)) for call, pause in _calls(turn, journal) if call not in own]:
            return ui.RunFinishedInterruptOutcome(interrupts=[self._interrupt(*each) for each in others])
        if turn.status == "cancelled":
            return ui.RunFinishedCancelledOutcome()
        return ui.RunFinishedSuccessOutcome(pending_tool_call_ids=list(own) or None)

    def _interrupt(self, pause: Pause, call: str, id: str) -> ui.Interrupt:
        is_move = pause.kind == "approval" and self._is_move(call, pause.tool)
        words = show.reason(self.desk, pause) or f"{pause.path[-1]} wants to run {pause.tool}."
        if id != pause.id:  # The call that the client holds still has the model's own arguments.
            words += f" An approver changed its arguments to {show.encoded(pause.arguments).decode()}."
        return ui.Interrupt(
            id=id,
            reason="confirmation" if is_move else _REASONS[pause.kind],
            message=words,
            tool_call_id=None if is_move else call or None,
            response_schema={"approval": _APPROVAL, "in_doubt": _DOUBT}.get(pause.kind, pause.schema),
            expires_at=None if pause.deadline is None else datetime.fromtimestamp(pause.deadline, UTC).isoformat(),
            metadata={"tool": pause.tool, "arguments": pause.arguments, "path": pause.path, "hold": pause.hold}
            | ({"fork": pause.fork} if pause.fork else {}),
        )
