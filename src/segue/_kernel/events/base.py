"""What every event has."""

from typing import Any, ClassVar, Literal, get_args

from msgspec import Struct

Status = Literal["done", "paused", "stopped", "failed", "cancelled", "running"]
Settlement = Literal["happened", "did_not_happen", "run_again"]
"""How a doubt is settled."""
SETTLEMENTS: tuple[Settlement, ...] = get_args(Settlement)
Verdict = Literal["approved", "rejected", "answered", Settlement]
TaskEnding = Literal["done", "failed", "cancelled"]
Until = Literal["stored", "turn", "seat", "stopped", "idle"]
"""What a verb waits for. `rules.reached` says what each means."""


class Event(Struct, kw_only=True, omit_defaults=True, tag_field="kind", tag=str.lower, gc=False):
    """`path` is the agents from the root to the one concerned. Where one reply calls a worker several times, the
    later ones are `name#2`, `name#3`. `frame` is the id of the call that opened the frame, or empty at the root."""

    kind: ClassVar[str]
    seq: int = 0
    at: float = 0.0
    path: tuple[str, ...] = ()
    frame: str = ""
    conversation: str = ""
    """Filled in for readers. It is not part of the stored bytes."""

    def __init_subclass__(cls, **options: Any) -> None:
        cls.kind = cls.__name__.lower()

    @property
    def agent(self) -> str:
        return self.path[-1] if self.path else ""

    def _label(self) -> str:
        """What is left of this event after redaction: names, and no content."""
        return self.path[-1] if self.path else ""


class Durable(Event):
    """It must reach the disk before anything depends on it."""
