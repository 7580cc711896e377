"""Another agent's task, put together from its updates, and what the journal keeps of it."""

from collections.abc import Iterable
from itertools import groupby
from typing import Literal

import msgspec
from a2a import types as wire
from a2a.types import TaskState

from .._kernel.content import File, Image, Part, Text, parts_of, text_of
from ._parts import from_parts

Stage = Literal["working", "asks", "done", "failed", "idle"]
_STAGES: dict[int, Stage] = {
    TaskState.TASK_STATE_INPUT_REQUIRED: "asks",
    TaskState.TASK_STATE_COMPLETED: "done",
}
_FAILURES: dict[int, str] = {
    TaskState.TASK_STATE_FAILED: "its task failed",
    TaskState.TASK_STATE_REJECTED: "it rejected the task",
    TaskState.TASK_STATE_CANCELED: "its task was cancelled",
    TaskState.TASK_STATE_AUTH_REQUIRED: "its task needs credentials that headers= does not give",
}


class Standing(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """How a task stood, as a tool's result has it. `idle` means that there was nothing to send."""

    state: Stage
    task: str = ""
    context: str = ""
    thread: str = ""
    """The context's id that segue proposed. It tells a conversation's own tasks from those that it was forked with."""
    text: str = ""
    remark: str = ""
    """The question, or why it failed."""
    links: tuple[Text, ...] = ()
    """The answer's links, which `text` leaves out."""

    @property
    def words(self) -> str:
        return text_of((*parts_of(self.text), *self.links))

    @classmethod
    def read(cls, result: str) -> "Standing":
        """Any other text is what a reviewer gave as the answer, in resolving a doubt."""
        try:
            return msgspec.json.decode(result, type=cls)
        except msgspec.DecodeError:
            return cls("done", text=result)


def _read(parts: Iterable[wire.Part]) -> list[Part]:
    """Pieces of text are joined."""
    read: list[Part] = []
    for is_text, run in groupby(parts, lambda part: part.HasField("text")):
        if is_text:
            read.append(Text("".join(part.text for part in run)))
        else:
            read += parts_of(from_parts(part for part in run if part.WhichOneof("content")))
    return read


def naming(parts: Iterable[Part]) -> str:
    """A last line for words that cannot carry the files among `parts`."""
    names = [part.name or part.media_type for part in parts if not isinstance(part, Text)]
    return f"\n[With these files: {', '.join(names)}]" if names else ""


class Progress:
    def __init__(self, task: wire.Task | None = None) -> None:
        self.task = wire.Task()
        self.appended: str | None = None
        """What the latest update added to the end of the answer's text, if that is all that it did."""
        if task is not None:
            self.task.CopyFrom(task)

    def take(self, event: wire.StreamResponse) -> None:
        task, self.appended = self.task, None
        if event.HasField("task"):
            task.CopyFrom(event.task)
        elif event.HasField("message"):
            status = wire.TaskStatus(state=TaskState.TASK_STATE_COMPLETED, message=event.message)
            task.CopyFrom(wire.Task(context_id=event.message.context_id, status=status))
        elif event.HasField("status_update"):
            task.id, task.context_id = event.status_update.task_id, event.status_update.context_id
            task.status.CopyFrom(event.status_update.status)
        elif event.HasField("artifact_update"):
            update, new = event.artifact_update, event.artifact_update.artifact
            task.id, task.context_id = update.task_id, update.context_id
            old = next((each for each in task.artifacts if each.artifact_id == new.artifact_id), None)
            if old is None:
                task.artifacts.append(new)
            elif not update.append:
                old.CopyFrom(new)
            else:
                if old is task.artifacts[-1] and all(part.HasField("text") for part in (*old.parts[-1:], *new.parts)):
                    self.appended = "".join(part.text for part in new.parts)
                old.parts.extend(new.parts)

    @property
    def state(self) -> Stage:
        state = self.task.status.state
        return "failed" if state in _FAILURES else _STAGES.get(state, "working")

    @property
    def is_open(self) -> bool:
        return self.state in ("working", "asks")

    @property
    def answer(self) -> tuple[Part, ...]:
        """Its artifacts or, if it has ended with none, its last words."""
        task = self.task
        parts = [part for artifact in task.artifacts for part in _read(artifact.parts)]
        if not parts and self.state == "done":
            last = task.history[-1].parts if task.history and task.history[-1].role == wire.Role.ROLE_AGENT else ()
            parts = _read(task.status.message.parts or last)
        return tuple(parts)

    @property
    def files(self) -> list[Image | File]:
        return [part for part in self.answer if not isinstance(part, Text)]

    @property
    def links(self) -> list[Text]:
        return [part for part in self.answer if isinstance(part, Text) and part.url]

    @property
    def text(self) -> str:
        return text_of(tuple(part for part in self.answer if isinstance(part, Text) and not part.url))

    @property
    def remark(self) -> str:
        parts = self.task.status.message.parts
        has_text = any(part.HasField("text") for part in parts)  # Data beside it says the same, for programs.
        read = _read(part for part in parts if not (has_text and part.HasField("data")))
        words = text_of(tuple(read))
        if self.state == "asks":
            return (words or "What would you like to add?") + naming(read)
        return (
            f"{_FAILURES[self.task.status.state]}: {words[:2000]}".removesuffix(": ") if self.state == "failed" else ""
        )
