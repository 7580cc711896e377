"""Whether two specialists, offered side by side, are described so alike that a message could belong to either."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from .. import _embedding
from .._offline.words import GRAMMAR, VERBS, stem, vocabulary, words
from ..models._protocol import Profile

SHARED_WORDS = 0.6
SAME_MEANING = 0.6
_ANY_ZONE = vocabulary("""
    agent answer assist assistant book cancel change customer deal expert handle handling inquiry issue manage problem
    provide query question related request specialist support task team thing user
""")
_FILLER = {stem(word) for word in GRAMMAR | VERBS | _ANY_ZONE}
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{2,}")


def _topic(text: str) -> dict[str, str]:
    """The words that say what a text is about, by stem. Scripts without spaces give pairs of characters."""
    pairs = [run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(len(run) - 1)]
    stems = {stem(word): word for word in (*words(_UNSPACED.sub(" ", text)), *pairs)}
    return {root: word for root, word in stems.items() if root not in _FILLER}


def overlaps(choices: Sequence[Profile], by_meaning: bool) -> Iterator[tuple[str, str, str]]:
    """Pairs of names, each with the evidence."""
    topics = [_topic(choice.description) for choice in choices]
    # What most of several descriptions say is their template, and tells none from another.
    uses = Counter(root for topic in topics for root in topic)
    template = {root for root, times in uses.items() if times > max(2, len(choices) / 2)}
    examples = [{" ".join(words(text)): text for text in choice.examples} for choice in choices]
    for a, b in combinations(range(len(choices)), 2):
        first, second = choices[a], choices[b]
        mine, theirs = topics[a].keys() - template, topics[b].keys() - template
        shared = [word for root, word in topics[a].items() if root in mine and root in theirs]
        if first.description.strip() and words(first.description) == words(second.description):
            evidence = "they have the same description"
        elif same := [text for key, text in examples[a].items() if key in examples[b]]:
            evidence = f"both have the example {same[0]!r}"
        elif shared and len(shared) >= SHARED_WORDS * min(len(mine), len(theirs)):
            evidence = f"both are described by {', '.join(map(repr, shared))}"
        elif by_meaning and first.description and second.description:
            score = _embedding.encoder().nearest(_own(first, template), [_own(second, template)])
            evidence = f"their descriptions mean much the same ({score:.2f})" if score >= SAME_MEANING else ""
        else:
            continue
        if evidence:
            yield first.name, second.name, evidence


def _own(choice: Profile, template: set[str]) -> str:
    return " ".join(word for root, word in _topic(choice.description).items() if root not in template) or choice.name
