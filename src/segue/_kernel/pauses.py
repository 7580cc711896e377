"""A pause: a call that waits for a person."""

from typing import Any, Literal

from msgspec import Struct

PauseKind = Literal["approval", "question", "in_doubt", "external"]
REPEAT = "An identical call was interrupted, and may have had its effect."
"""How the reason begins when a call repeats one of unknown outcome. Stored journals are read by these words."""
INTERRUPTED = "The tool was running when it was interrupted. Did it have its effect?"


class Pause(Struct, frozen=True, gc=False):
    """Something that waits for a decision. Its `id` never changes, and is unique across conversations."""

    id: str
    kind: PauseKind
    path: tuple[str, ...]
    """Agent names, from the root to the agent that made the call."""
    tool: str
    arguments: dict[str, Any]
    reason: str = ""
    """The question that is asked, or why this call waits."""
    hold: bool = False
    """It is meant for a reviewer: a user's message does not withdraw it."""
    raised: float = 0.0
    deadline: float | None = None
    """When it counts as rejected, in seconds since the epoch."""
    fork: str = ""
    """If its conversation is a fork: the id of the original, where the same thing may have been decided already."""
    schema: dict[str, Any] | None = None
    """For a question or an external call: the JSON Schema that its answer must fit."""
    takes_message: bool = False
    """The user's next message is its answer."""
    approvers: int = 1
    """How many different people must approve."""
    approved_by: tuple[str, ...] = ()
    """Those who have approved these arguments so far."""
    task: str = ""
    """The background task that it holds up, if it is not the turn that waits."""
