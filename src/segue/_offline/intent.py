"""What a message calls for: one of the agent's own tools, another agent, or only a polite word."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

from .._embedding import REPLIES, Encoder
from .._kernel.messages import MOVES
from ..models._protocol import Profile, ToolSpec
from .calls import Caller
from .mentions import mentions
from .words import spell, stems

LIKELY = 0.33
"""The least score on which `offline` acts."""

_CHAT = {
    "greeting": ("Hello", "Hi there", "Hey", "Good morning", "Good evening", "Hi, how are you?"),
    "help": ("Help", "What can you do?", "What can you help me with?", "Who are you?", "How does this work?",
             "I need help", "I have a question", "Are you a bot?", "What are my options?", "Yes", "Yes please"),
    "thanks": ("Thanks", "Thank you very much", "Great, thanks", "Perfect", "Okay", "Sounds good", "Cool", "Cheers"),
    "done": ("Thanks, that's all", "That will be all", "Nothing else", "No", "No, thank you", "Goodbye", "Bye",
             "I'm done", "That's it for now", "I'm all set", "Go back", "Take me back", "Main menu", "Exit"),
    "drop": ("Never mind", "Nevermind", "Forget it", "Stop", "I changed my mind", "Leave it", "Start over"),
    "unsure": ("I don't know", "No idea", "I don't have it", "I can't remember", "Not sure", "I forgot"),
}  # fmt: skip
_DONE = re.compile(
    r"\b(?:that(?:'?s| is|'ll be| will be| was) (?:all|it|everything)|nothing (?:else|more)|(?:good)?bye"
    r"|(?:i'?m|i am|we'?re|all) (?:done|finished))\b",
    re.I,
)
_ONE_OF_THOSE = re.compile(r"the [\w: ]+ one(?:,? please)?\W*", re.I)
_EMPTY = stems("get give make need want")


@dataclass(frozen=True, slots=True)
class Choice:
    score: float = -1.0
    spec: ToolSpec | None = None


@dataclass(frozen=True, slots=True)
class Intent:
    tools: list[Choice]
    """Tools and delegates, the best first. Never empty: the last has no spec."""
    move: Choice
    close: list[str]
    """The agents that the message fits about equally well."""
    own: float
    """How well the message fits this agent's own description and examples."""
    chat: str

    @property
    def tool(self) -> Choice:
        return self.tools[0]

    def best(self, *, sent_here: bool = False) -> Choice:
        """What to do, if anything is likely enough. Staying is preferred, since the floor has the context."""
        stay = max(self.own + (0.1 if self.tool.score >= LIKELY else 0.03), self.tool.score - 0.06)
        if self.move.score >= max(LIKELY - 0.03, stay):
            return self.move
        meant_for_us = sent_here or self.own >= LIKELY
        return self.tool if self.tool.score >= (0.2 if meant_for_us else LIKELY) else Choice()


@dataclass(frozen=True, slots=True)
class _Candidate:
    spec: ToolSpec | None
    name: str
    texts: tuple[str, ...]


def intent_of(caller: Caller, own: Profile, visited: set[str]) -> Intent:
    encoder, text = caller.encoder, caller.text
    candidates = [_Candidate(None, own.name, own._texts()), *_candidates(caller, visited | {own.name})]
    mine, *scores = _scores(encoder, text, candidates)
    tools, moves = [], {}
    for candidate, score in zip(candidates[1:], scores, strict=True):
        assert candidate.spec is not None
        if candidate.spec.kind not in MOVES:
            # In a close call, looking something up is the smaller mistake.
            tools.append(Choice(score + 0.03 * candidate.spec.idempotent, candidate.spec))
        elif candidate.spec.kind != "return" or candidate.name not in moves:
            moves[candidate.name] = Choice(score, candidate.spec)
    move = max(moves.values(), key=lambda choice: choice.score, default=Choice())
    chat = _chat(encoder, text, max(choice.score for choice in (move, *tools)))
    close = [name for name, choice in moves.items() if choice.score > move.score - 0.05]
    if encoder.nearest(text, REPLIES) >= move.score or _ONE_OF_THOSE.fullmatch(text):
        move = Choice()
    if not stems(text):  # Nothing but grammar: "How much is it?"
        tools = []
    return Intent(_ranked(tools, caller), move, close, mine, chat)


def _candidates(caller: Caller, barred: set[str]) -> Iterator[_Candidate]:
    for spec in caller.offer.values():
        if not spec.leads_to and spec.kind not in MOVES:
            purpose = f"{spell(spec.name)}: " + spec.description.partition("\n")[0]
            yield _Candidate(spec, spec.name, (purpose, *spec.examples))
        for target in spec.leads_to:
            if target.name not in barred or spec.kind == "delegate":
                yield _Candidate(spec, target.name, target._texts())


def _scores(encoder: Encoder, text: str, candidates: list[_Candidate]) -> list[float]:
    """Embeddings blur "change" and "cancel", so the very words of a name or a description count for extra.

    A word counts for less the more tools share it, or the more agents.
    """
    gist, said = _gist(text), stems(text.replace("-", " ")) - _EMPTY
    sides = [each.spec is not None and not each.spec.leads_to for each in candidates]
    names = [stems(spell(each.name)) - _EMPTY for each in candidates]
    described = [stems(each.texts[0].replace("-", " ")) | name for each, name in zip(candidates, names, strict=True)]
    uses = Counter((side, word) for side, each in zip(sides, described, strict=True) for word in each)
    scores = []
    for candidate, side, name, description in zip(candidates, sides, names, described, strict=True):
        topic = [_gist(each) for each in candidate.texts]
        alike = max(encoder.likeness(gist, topic), encoder.nearest(gist, topic) - 0.08)
        named = sum(1 / uses[side, word] for word in name & said) / sum([1 / uses[side, word] for word in name] or [1])
        spoken = sum(1 / uses[side, word] for word in description & said)
        scores.append(alike + 0.1 * named + 0.08 * min(spoken, 1.5))
    return scores


def _ranked(tools: list[Choice], caller: Caller) -> list[Choice]:
    tools = sorted(tools, key=lambda choice: -choice.score)
    for at, choice in enumerate(tools[:5]):
        if choice.spec and choice.spec.kind == "tool":
            tools[at] = Choice(choice.score + caller.suits(choice.spec), choice.spec)
    return [*sorted(tools, key=lambda choice: -choice.score), Choice()]


def _chat(encoder: Encoder, text: str, rival: float) -> str:
    score, kind = max((encoder.nearest(text, phrases), kind) for kind, phrases in _CHAT.items())
    if _DONE.search(text) and rival < 0.45:
        return "done"
    return kind if score >= max(0.6, rival + 0.1) else ""


@lru_cache(maxsize=4096)
def _gist(text: str) -> str:
    """The text without its references and dates, which would make any two messages that have them look alike."""
    bare = text
    for mention in reversed(mentions(text, date.today())):
        if mention.kind in ("code", "date", "email", "url"):
            prefix = (
                re.match(r"[^\W\d]{3,}", mention.value) if mention.kind == "code" else None
            )  # ORDER-12 is an order.
            bare = bare[: mention.start] + (prefix[0] if prefix else "") + bare[mention.end :]
    return " ".join(bare.split()) if stems(bare) else text
