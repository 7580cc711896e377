"""A conversation as its user knows it: what they said, what they were told, and what waits for them.

A2A and MCP read the journal through this alone, so they hold nothing between requests and show nothing else.
"""

from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, Self

from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.apply import fold
from .._kernel.content import Content, Media
from .._kernel.decide import can_move
from .._kernel.errors import InvalidInput, NotFound
from .._kernel.frames import State, TurnState
from .._kernel.pauses import Pause
from .._kernel.rules import is_open, left_running, on_message
from .._kernel.transcript import Line, lines
from .._runtime.turn import Turn
from .._team.inputs import checked_content
from . import _showing as show
from ._access import Desk, minted
from ._decisions import Versions, decision, pause_id
from ._watching import watched

MAX_NAME = 160
FAILED = "The agent could not go on. Its operator can see why."
_FOR_A_REVIEWER = "This waits for a reviewer."
Verb = Coroutine[Any, Any, Turn]


@dataclass(slots=True, eq=False)
class Exchange:
    """A message's turn. If that leaves background tasks at work, the turns that their reports wake take its place."""

    cause: int
    turn: TurnState
    follows: "Exchange | None" = None
    """If it began with no message, as for a webhook's notice: the last one that began with a message."""
    cancelled: bool = False
    acted: bool = False
    """It made a call of any kind, and so did more than talk."""
    tasks: set[str] = field(default_factory=set)
    """Its background tasks that work, or whose reports are unread. An empty name stands for any other notice."""


@dataclass(frozen=True, slots=True)
class Said:
    """A line of the transcript. A message has its `key`, and any other line the `exchange` that it followed."""

    line: Line
    key: str = ""
    exchange: Exchange | None = None


class Visit:
    """`name` is the caller's own for the conversation. Its id is made from the two, so no name reaches another's."""

    def __init__(self, desk: Desk, name: str) -> None:
        if not 0 < len(name) <= MAX_NAME or not name.isprintable():
            raise InvalidInput(f"a conversation's name must be one line of 1 to {MAX_NAME} characters.")
        self.desk, self.name = desk, name
        self.chat = desk.chat(minted(desk.caller.name, name))
        self._forget()

    def _forget(self) -> None:
        self.state, self.versions = State(), Versions()
        self.said: list[Said] = []
        self.exchanges: list[Exchange] = []
        self.busy: list[Exchange] = []
        """Those that have `tasks`."""
        self.current: Exchange | None = None
        """The one whose turn came last."""
        self._serving: list[Exchange] = []
        """Those that the latest turn is for. Reports that come together share one."""
        self.raised: dict[str, Exchange | None] = {}
        """By the id of each pause, open or not: the exchange that it held up."""
        self._answers: dict[str, Exchange | None] = {}
        """By the key of each message that answered a question: the exchange that asked it."""

    async def read(self) -> Self:
        await self.desk.speaker(self.chat.id)
        for event in await self.chat.events(after=self.state.seq):
            self._take(event)
        return self

    def _take(self, event: ev.Event) -> None:
        if isinstance(event, ev.Erased | ev.Redacted):
            self._forget()
        if isinstance(event, ev.Erased):
            self.state.seq = event.seq
            return
        state, before, unread = self.state, self.state.turn, self._unread()
        fold([event], state)
        self.versions.take(event)
        if state.turn is not None and state.turn is not before:
            self._begin(state.turn, getattr(event, "woken", not state.inbox), unread)
        self._note_work(event)
        task = event.pause.task if isinstance(event, ev.Paused) else ""
        owner = next((each for each in reversed(self.busy) if task and task in each.tasks), self.current)
        if isinstance(event, ev.Paused):
            self.raised[event.pause.id] = owner
        elif isinstance(event, ev.Decided | ev.Received):
            self._answers[event.key] = self.raised.get(event.pause if isinstance(event, ev.Decided) else event.answers)
        for line in lines(state, event.seq - 1):
            sent = isinstance(event, ev.Received) or (isinstance(event, ev.Decided) and event.key)
            self.said.append(Said(line, getattr(event, "key", "")) if sent else Said(line, "", owner))

    def _unread(self) -> set[str]:
        return {each.task for each in self.state.root.waiting if each.wakes}

    def _begin(self, turn: TurnState, woken: bool, reports: set[str]) -> None:
        self._serving = [each for each in self.busy if woken and each.tasks & reports]
        if not self._serving:
            follows = (self.current.follows or self.current) if woken and self.current else None
            self._serving = [Exchange(turn.seq if follows else turn.cause, turn, follows)]
            self.exchanges += self._serving
        for each in self._serving:
            each.turn, each.cancelled, self.current = turn, False, each

    def _note_work(self, event: ev.Event) -> None:
        """Background work belongs to the exchange whose turn asked for it, so another message gets its own answer."""
        state, unread = self.state, self._unread()
        if isinstance(event, ev.Recalled) and not event.frame and not self._is_own_doing():
            for each in self.busy:
                each.cancelled |= event.task in each.tasks
        new = unread.difference(*(each.tasks for each in self.busy))  # A notice in its turn is part of its answer.
        if isinstance(event, ev.Delegated | ev.Steered) and event.task and not event.frame:
            new.add(event.task)
        for each in self._serving if is_open(state) else ():
            each.tasks |= new
            each.acted |= bool(state.root.batch or state.root.steps or getattr(event, "hosted", ()))
        self.busy = list(dict.fromkeys([*self.busy, *self._serving]))
        for each in self.busy:
            each.tasks &= unread | state.root.working.keys()
        self.busy = [each for each in self.busy if each.tasks]

    def _is_own_doing(self) -> bool:
        """Whether it is the team that stops a background task, by `manage_task` or because its flow has ended."""
        root = self.state.root
        asks = any(call.result is None and call.arguments.get("action") == "cancel" for call in root.calls())
        return is_open(self.state) and root.closing != "cancel" and (asks or root.flow is not None)

    async def follow(self, verb: Verb | None, until: Callable[[], bool]) -> AsyncGenerator[ev.Event, None]:
        """Each new event, until `verb` has returned and `until` holds. The verb goes on if the reader walks away."""
        async with aclosing(watched(self.chat, self.state.seq, verb, until)) as live:
            async for item in live:
                if isinstance(item, ev.Erased | ev.Redacted):
                    raise NotFound("the conversation was erased.")
                if isinstance(item, ev.Event):
                    if item.seq:
                        self._take(item)
                    yield item

    def exchange_of(self, key: str) -> Exchange | None:
        """None while the message waits for its turn."""
        _, seq = self.state.keys.get(key, ("", 0))
        if not seq or any(message.seq == seq for message in self.state.inbox):
            return None
        return self._answers.get(key) or next((each for each in reversed(self.exchanges) if each.cause <= seq), None)

    def status(self, exchange: Exchange | None) -> ev.Status:
        """Whatever has a pause, or waits behind one, is paused."""
        status = exchange.turn.status if exchange else "running"
        if exchange is not None and status == "done":
            status = "running" if exchange in self.busy else "cancelled" if exchange.cancelled else "done"
        if status not in ("running", "paused"):
            return status
        return "paused" if self.holding(exchange) else "stopped" if self.state.parked else "running"

    def holding(self, exchange: Exchange | None) -> list[Pause]:
        """The pauses of its background tasks, and the turn's if that is its own or has to end before its own."""
        tasks = exchange.tasks if exchange else set()
        waits = exchange is None or exchange in self._serving or bool(tasks & self._unread())
        return [pause for pause in self.state.pending if (pause.task in tasks if pause.task else waits)]

    def is_over(self, exchange: Exchange | None) -> bool:
        return self.status(exchange) not in ("running", "paused")

    def rests(self, exchange: Exchange | None) -> bool:
        """Whether nothing more comes of it until somebody acts."""
        state = self.state
        if self.is_over(exchange) or state.parked or not left_running(state):
            return True
        if exchange is None or exchange.turn.status != "done" or exchange.tasks & self._unread():
            return state.status == "paused"
        return not any(can_move(state, call) for name, call in state.root.working.items() if name in exchange.tasks)

    @property
    def pauses(self) -> list[Pause]:
        """The user's own. Doubts and held pauses are a reviewer's, and are not shown whatever the caller's rights."""
        return [pause for pause in self.state.pending if not pause.hold and pause.kind != "in_doubt"]

    def own(self, id: str) -> Pause | None:
        return next((pause for pause in self.pauses if pause.id == pause_id(id)), None)

    async def decision(self, pause: Pause, id: str, payload: Any) -> Verb:
        """`id` is the pause's as the client has it."""
        return (await decision(self.desk, self.chat.id, pause, payload, self.versions.seen(pause, id)))()

    def verbs(self, pause: Pause) -> list[str]:
        return list(show.pause(self.desk, self.desk.caller.name, pause)["verbs"])

    def may_settle(self, pause: Pause) -> bool:
        return self.verbs(pause) != ["reject"]

    def _described(self, pause: Pause) -> dict[str, Any]:
        shown: dict[str, Any] = {"id": self.versions.id(pause), "kind": pause.kind, "text": self.asks(pause)}
        if pause.kind != "question":
            shown |= {"tool": pause.tool, "arguments": pause.arguments}
        return {**shown, "verbs": self.verbs(pause), "schema": pause.schema}

    def asks(self, pause: Pause) -> str:
        if pause.kind == "question":
            return show.reason(self.desk, pause)
        needs = "needs approval to run with" if pause.kind == "approval" else "waits for its result for"
        return f"{pause.tool} {needs} {show.encoded(pause.arguments).decode()}."

    def waiting(self, exchange: Exchange | None) -> tuple[str, list[dict[str, Any]]]:
        """What it waits for, in words and as data."""
        holding = self.holding(exchange)
        own = [pause for pause in self.pauses if pause in holding]
        others = sum(map(self.may_settle, own)) < len(holding)
        return "\n".join([*map(self.asks, own), *[_FOR_A_REVIEWER] * others]), list(map(self._described, own))

    def reply(self, content: Content, key: str) -> Verb:
        """A message. If it meets one question, it is the answer, since most clients have no other way to give one.

        That holds even where `send` would withdraw a flow's question, or pass over a background task's.
        """
        by, (answered, withdrawn) = self.desk.caller.name, on_message(self.state, self.state.seq)
        met = withdrawn or (() if answered else [pause.id for pause in self.pauses])
        only = self.own(met[0]) if len(met) == 1 and key not in self.state.keys else None
        if only is not None and only.kind == "question":
            return self.chat.answer(only.id, checked_content(content), by=by, key=key)
        return self.chat.send(content, key=key, by=by)

    async def loaded(self, content: Content) -> Content:
        """`content` with its attachments' bytes."""
        if isinstance(content, str):
            return content
        return tuple([replace(p, data=await self.chat.file(p.digest)) if isinstance(p, Media) else p for p in content])
