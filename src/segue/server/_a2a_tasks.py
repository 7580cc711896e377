"""A2A's tasks, read from the journal.

A context is a conversation. A task is a message and whatever is sent to go on with it, and stands as the turn of the
last of these does. Each message's key names its task, so nothing else has to be stored.
"""

from collections.abc import AsyncIterator
from hashlib import sha256

from a2a import types as wire
from a2a.types import TaskState

from .._kernel import events as ev
from .._kernel.content import Content
from .._kernel.rules import is_open
from ..a2a._parts import from_parts, to_parts
from . import _showing as show
from ._visits import FAILED, Exchange, Said, Visit

Update = wire.TaskStatusUpdateEvent | wire.TaskArtifactUpdateEvent
_STATES = {
    "running": TaskState.TASK_STATE_WORKING,
    "paused": TaskState.TASK_STATE_INPUT_REQUIRED,
    "done": TaskState.TASK_STATE_COMPLETED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
    "failed": TaskState.TASK_STATE_FAILED,
    "stopped": TaskState.TASK_STATE_FAILED,
}
_ANSWER = "answer"


def digest(message: wire.Message) -> str:
    """The same for a retry, and for nothing else: some clients give several messages one id."""
    return sha256(show.encoded([message.message_id, from_parts(message.parts)])).hexdigest()[:16]


class Task:
    def __init__(self, visit: Visit, name: str) -> None:
        self.visit, self.name, self.id = visit, name, f"{visit.name}.{name}"
        self._streamed: str | None = None
        """The answer as this reader has it. None before its first piece, and when a new reply takes its place."""

    @classmethod
    def all(cls, visit: Visit) -> list["Task"]:
        names = (said.key.split(" ")[1] for said in visit.said if said.key.startswith("a2a "))
        return [cls(visit, name) for name in dict.fromkeys(names)]

    def key(self, message: wire.Message) -> str:
        id = message.message_id
        return f"a2a {self.name} {digest(message)} {id if len(id) <= 128 and id.isprintable() else ''}".strip()

    @property
    def keys(self) -> list[str]:
        return [said.key for said in self.visit.said if said.key.startswith(f"a2a {self.name} ")]

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for key in self.keys if (exchange := self.visit.exchange_of(key))]

    @property
    def exchange(self) -> Exchange | None:
        """That of its last message, unless an earlier one's background work lasts longer."""
        if not (keys := self.keys) or self.visit.exchange_of(keys[-1]) is None:
            return None
        return max(self.exchanges, key=lambda each: (each.turn.end is None, each in self.visit.busy, each.turn.cause))

    @property
    def status(self) -> ev.Status:
        return self.visit.status(self.exchange)

    @property
    def state(self) -> TaskState:
        return _STATES[self.status]

    @property
    def at(self) -> float:
        end = exchange.turn.end if (exchange := self.exchange) else None
        return end.at if end and self.is_over() else self.visit.state.at

    def is_over(self) -> bool:
        return self.visit.is_over(self.exchange)

    def has_turn(self) -> bool:
        return is_open(self.visit.state) and any(each.turn is self.visit.state.turn for each in self.exchanges)

    def rests(self) -> bool:
        return self.visit.rests(self.exchange)

    async def whole(self, history: int | None = None, artifacts: bool = True) -> wire.Task:
        keys, exchanges = self.keys, self.exchanges
        exchanges += [each for each in self.visit.exchanges if each.follows in exchanges]
        said = [each for each in self.visit.said if each.key in keys or each.exchange in exchanges]
        latest = said if history is None else said[max(0, len(said) - history) :]
        answer = await self._answer() if artifacts else []
        return wire.Task(
            id=self.id,
            context_id=self.visit.name,
            status=self._status(),
            artifacts=[wire.Artifact(artifact_id=_ANSWER, parts=answer)] if answer else [],
            history=[await self._recalled(each) for each in latest if each.line.parts],
            metadata={"conversation": self.visit.chat.id},
        )

    async def mere_reply(self) -> wire.Message | None:
        """Its answer as a message, if there was one message, and its turn did nothing but answer."""
        exchange, end = self.exchange, self._end("done")
        if not (exchange and end) or exchange.acted or len(self.keys) > 1 or not (parts := await self._answer()):
            return None
        reply = self._message(f"{self.id}.{end.seq}", parts)
        reply.ClearField("task_id")  # A client would send it back, and an ended task takes no message.
        reply.metadata.update({"conversation": self.visit.chat.id})
        return reply

    async def _recalled(self, said: Said) -> wire.Message:
        id = "".join(said.key.split(" ", 3)[3:]) or f"{self.id}.{said.line.seq}"
        return self._message(id, to_parts(await self.visit.loaded(said.line.parts)), said.line.role == "user")

    def _message(self, id: str, parts: list[wire.Part], by_user: bool = False) -> wire.Message:
        role = wire.Role.ROLE_USER if by_user else wire.Role.ROLE_AGENT
        return wire.Message(message_id=id, context_id=self.visit.name, task_id=self.id, role=role, parts=parts)

    def _end(self, status: ev.Status) -> ev.Ended | None:
        exchange = self.exchange
        return exchange.turn.end if exchange is not None and self.status == status else None

    async def _answer(self) -> list[wire.Part]:
        end = self._end("done")
        return to_parts(await self.visit.loaded(end.content), end.json) if end else []

    def _status(self) -> wire.TaskStatus:
        visit, status = self.visit, wire.TaskStatus(state=self.state)
        status.timestamp.FromMilliseconds(int(self.at * 1000))
        words: Content = FAILED if self.status == "failed" else end.text if (end := self._end("stopped")) else ""
        parts = to_parts(words)
        if self.status == "paused":
            words, pauses = visit.waiting(self.exchange)
            parts = to_parts(words) + (to_parts(show.encoded({"pauses": pauses}).decode(), True) if pauses else [])
        if parts:
            status.message.CopyFrom(self._message(f"{self.id}.status.{int(self.at * 1000)}", parts))
        return status

    async def updates(self, events: AsyncIterator[ev.Event]) -> AsyncIterator[Update]:
        """What a reader who has the task as it stands now must be told of `events`."""
        shown = self._status()
        async for event in events:
            if not event.frame and (exchange := self.exchange) and exchange.turn is self.visit.state.turn:
                if isinstance(event, ev.Asked):
                    self._streamed = None
                elif isinstance(event, ev.Delta):
                    yield self._chunk(to_parts(event.text), self._streamed is not None)
                    self._streamed = (self._streamed or "") + event.text
            # A client stops reading at input-required, so that waits until all of the turn's pauses are raised.
            if not event.seq or (self.status == "paused" and not self.rests()):
                continue
            status = self._status()
            if (status.state, status.message.parts) != (shown.state, shown.message.parts):
                if answer := await self._answer():
                    yield self._last_chunk(answer)
                shown = status
                yield wire.TaskStatusUpdateEvent(task_id=self.id, context_id=self.visit.name, status=status)

    def _last_chunk(self, answer: list[wire.Part]) -> Update:
        sent = self._streamed
        if sent and len(answer) == 1 and answer[0].text.startswith(sent):
            return self._chunk([wire.Part(text=answer[0].text[len(sent) :])], True, True)
        return self._chunk(answer, False, True)

    def _chunk(self, parts: list[wire.Part], append: bool, last: bool = False) -> Update:
        artifact = wire.Artifact(artifact_id=_ANSWER, parts=parts)
        return wire.TaskArtifactUpdateEvent(
            task_id=self.id, context_id=self.visit.name, artifact=artifact, append=append, last_chunk=last
        )
