"""A conversation's events, told in a terminal."""

from collections.abc import Mapping
from typing import Any

from .._kernel import events as ev
from .._kernel.content import text_of
from .._kernel.messages import ToolCall
from .screen import Screen, moment, shown

_VERDICTS = {"happened": "confirmed", "did_not_happen": "ruled out", "run_again": "ordered again"}


def _signature(name: str, arguments: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={shown(value, 60)}' for key, value in arguments.items())})"


class Narrator:
    """Tells a conversation's events: what the user is told, and a line for each move, tool, worker and decision."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._calls: dict[str, ToolCall] = {}
        self._deciders: dict[str, str] = {}
        self._tasks: set[str] = set()
        """The calls that gave background tasks their requests."""
        self._streamed = ""
        self.said = ""
        """What the floor's agent said last in this turn."""

    def tell(self, event: ev.Event) -> None:
        match event:
            case ev.Delta(frame=""):
                self._streamed += event.text
                self._screen.speak(event.agent, event.text)
            case ev.Replied():
                self._replied(event)
            case ev.Ended() if event.text and event.text != self.said:
                self._say(event.agent, event.text)
            case ev.Said():
                self._say(f"{event.by} (a person)", event.text or "[an attachment]")
            case ev.Began():
                self.said = ""
            case ev.Routed(call=ToolCall() as call):
                self._deciders[call.id] = "the router" + ("" if event.score is None else f" ({event.score:.2f})")
            case ev.Called(call=call) | ev.Climbed(call=ToolCall() as call):
                self._calls[call.id] = call
            case ev.Delegated(background=True) | ev.Steered():
                self._tasks.add(event.call)
            case ev.Settled(then="handoff"):
                self._deciders[event.call] = f"the tool {event.tool}"
            case ev.Decided(arguments=dict() as arguments) if event.call in self._calls:
                self._calls[event.call] = ToolCall(event.call, self._calls[event.call].name, arguments)
        if text := self._line(event) or _aside(event):
            moved = isinstance(event, ev.Moved | ev.Delegated)
            self._screen.note(text, "magenta" if moved else "dim", 2 if event.frame else 1)

    def _replied(self, event: ev.Replied) -> None:
        self._calls.update((call.id, call) for call in event.calls)
        self._deciders.update((call.id, "the model") for call in event.calls)
        if event.frame:
            return
        streamed, self._streamed = self._streamed, ""
        self._screen.hush()
        if event.finish == "set_aside":
            self._screen.note(f"{event.agent} starts again, with the new message")
        elif event.correction:
            self._screen.note(f"{event.agent}'s reply was not accepted: {event.correction}")
        elif event.text.strip() and event.text.strip() != streamed.strip():
            self._say(event.agent, event.text)
        self.said = "" if event.correction else event.text

    def _say(self, agent: str, text: str) -> None:
        self._screen.hush()
        self._screen.speak(agent, text)
        self._screen.hush()

    def _line(self, event: ev.Event) -> str:
        who = event.agent
        match event:
            case ev.Moved():
                decider = self._deciders.get(event.call)
                status = f" ({event.status})" if event.status else ""
                return f"{event.move} {who} → {event.to}{status}" + (f", by {decider}" if decider else "")
            case ev.Delegated(background=True):
                return f"task {event.task} begins, {who} → {event.to}: {text_of(event.content)}"
            case ev.Delegated():
                return f"delegate {who} → {event.to}: {text_of(event.content)}"
            case ev.Started():
                call = self._calls.get(event.call)
                return f"{who} runs {_signature(event.tool, call.arguments) if call else event.tool}"
            case ev.Settled() if event.call.removesuffix("t") in self._tasks:
                return ""  # The task's report says how it went.
            case ev.Settled(error=True):
                return f"{event.tool}: {event.text}"
            case ev.Settled() if (call := self._calls.get(event.call)) and call.kind == "delegate":
                return f"{call.target} answered {who}: {event.text}"
            case ev.Decided():
                return f"{_VERDICTS.get(event.verdict, event.verdict)} by {event.by}"
            case ev.Guarded(verdict="block" | "rewrite"):
                did = "blocked" if event.verdict == "block" else "rewrote"
                return f"guard {event.by} {did} {who}'s {event.stage}" + (f": {event.reason}" if event.reason else "")
            case ev.Failed():
                self._streamed = self._streamed if event.frame else ""
                return f"{who} failed"
            case ev.Climbed():
                return f"next on the failure ladder: {event.rung} {event.name}".rstrip()
            case ev.Late():
                return f"{event.tool} {'failed' if event.error else 'finished'} after all"
            case ev.Emitted():
                return f"{who} reports {event.name}" + ("" if event.data is None else f": {shown(event.data, 200)}")
        return ""


def _aside(event: ev.Event) -> str:
    """A line for what comes from outside the turn: notices, people and background tasks."""
    match event:
        case ev.Posted(due=float() as due):
            return f"{event.by} set a timer for {moment(due)}"
        case ev.Posted() | ev.Fired():
            return f"notice from {event.by}: {event.text}"
        case ev.Seated(call=None):
            return f"waiting for a person ({event.agent})"
        case ev.Taken():
            return f"{event.by} has taken the conversation"
        case ev.Released():  # Its note is not for the user.
            return f"{event.by} gave the conversation back" if event.by else "no person came in time"
        case ev.Endorsed():
            return f"approved by {event.by}; it needs another approver"
        case ev.Steered():
            return f"{event.agent} adds to the task {event.task}: {text_of(event.content)}"
        case ev.Reported():
            return f"task {event.task} {event.status}" + (f": {event.text}" if event.text else "")
    return ""
