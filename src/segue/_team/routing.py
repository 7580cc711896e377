"""What a router is given, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._kernel.messages import Message
from ..models._protocol import Profile, ToolSpec


@dataclass(frozen=True, slots=True)
class Routing:
    """A new user message, before the model of the agent that holds the floor has seen it."""

    text: str
    agent: Profile
    moves: Sequence[ToolSpec]
    """The handoffs and detours that are on offer, and the way back if this agent is on a detour."""
    history: Sequence[Message] = ()
    """The conversation so far, this message included."""
    state: Mapping[str, Any] = field(default_factory=dict)
    deps: Any = None


@dataclass(frozen=True, slots=True)
class Route:
    """A router's answer with its evidence, which the journal keeps. A bare agent, name or None will do as well."""

    to: str | None
    """The name of a move or of its target. None abstains."""
    score: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)
    """How each candidate scored, by agent name."""
    arguments: Mapping[str, Any] | None = None
    """The move's arguments. By default a detour gets the message as its request, and a return escalates."""
    bar: Mapping[str, float] = field(default_factory=dict, compare=False)
    """What the best score was held against. `Router` gives the `threshold` for that agent, the `lead` over the next
    choice, the `bonus` added to it, the `margin` that the two must reach, and the likeness to a plain `reply`."""
