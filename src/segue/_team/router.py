"""`Router`: takes the obvious moves by likeness of meaning, with no model call."""

import asyncio
from dataclasses import dataclass

from .. import _embedding
from .._kernel.errors import DefinitionError
from ..models._protocol import ToolSpec
from .routing import Route, Routing

_FILLED = {"detour": {"request"}, "return": {"status", "summary"}}
"""The arguments that the runtime fills in for a router."""

_SPARSE = 0.07
"""A lone description scores about this much lower than a set of examples does, so the bar is lowered for it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Router:
    """Compares a new message with each agent's description and examples, and moves when one is clearly the best.

    Args:
        threshold: The least score that moves, from 0 to 1.
        margin: How far the best must be ahead of every other choice, staying put included.
        folder: Where the embedding model is. By default SEGUE_EMBEDDINGS says, or else it is downloaded once.
    """

    threshold: float = 0.4
    margin: float = 0.11
    folder: _embedding.Folder = None

    def __post_init__(self) -> None:
        for name, value in ("threshold", self.threshold), ("margin", self.margin):
            if not isinstance(value, int | float) or not 0 <= value <= 1:
                raise DefinitionError(f"Router's {name} must be a number from 0 to 1, not {value!r}.")
        _embedding.require("Router")

    async def __call__(self, routing: Routing) -> Route:
        if not routing.moves or not routing.text.strip():
            return Route(None)
        return await asyncio.to_thread(self._decide, routing)

    def _decide(self, routing: Routing) -> Route:
        encoder = _embedding.encoder(self.folder)
        ways = _ways(routing)
        texts = {routing.agent.name: routing.agent._texts()}
        for move in routing.moves:
            for target in move.leads_to:
                texts.setdefault(target.name, target._texts())
        scores = {name: round(encoder.likeness(routing.text, each), 4) for name, each in texts.items()}
        best = max(scores, key=scores.__getitem__)
        score, way = scores[best], ways.get(best)
        rivals = [name for name in texts if ways.get(name) is not way]
        # A few examples are a noisy sample, so it helps when the descriptions alone point the same way.
        described = {name: encoder.nearest(routing.text, each[:1]) for name, each in texts.items()}
        support = min(0.3, 3 / len(texts[best])) * max(_lead(described, best, rivals), 0)
        threshold, lead = self.threshold - _SPARSE / len(texts[best]), _lead(scores, best, rivals)
        bar = {"threshold": threshold, "margin": self.margin, "lead": lead, "bonus": support}
        moves = way is not None and score >= threshold and lead + support >= self.margin
        if moves and _under_way(routing):
            bar["reply"] = encoder.nearest(routing.text, _embedding.REPLIES)
            moves = bar["reply"] < score
        shown = {name: round(value, 4) for name, value in bar.items()}
        return Route(way.name if way and moves else None, score, scores, bar=shown)


def _ways(routing: Routing) -> dict[str, ToolSpec]:
    """The move that a router can take toward each agent. The others still compete, so that no runner-up wins."""
    ways: dict[str, ToolSpec] = {}
    for move in sorted(routing.moves, key=lambda move: move.kind == "return"):
        if set(move.parameters.get("required", ())) <= _FILLED.get(move.kind, set()):
            for target in move.leads_to:
                ways.setdefault(target.name, move)
    ways.pop(routing.agent.name, None)
    return ways


def _lead(scores: dict[str, float], best: str, rivals: list[str]) -> float:
    return scores[best] - max((scores[name] for name in rivals), default=0.0)


def _under_way(routing: Routing) -> bool:
    return any(message.role == "assistant" and message.text for message in routing.history)
