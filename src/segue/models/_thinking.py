"""Reasoning that an open model writes into its text, between tags such as `<think>` and `</think>`. No I/O.

A tag opens reasoning only at the start of a line and outside a code fence, so an answer can still talk about tags.
"""

import re

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}
_FENCE = "```"
_MARKS = (*_TAGS, _FENCE)
_ANY_TAG = re.compile("|".join(re.escape(tag) for pair in _TAGS.items() for tag in pair))
_END = "</think>"


class Sieve:
    """Lets the answer through and holds reasoning back, wherever the text is split."""

    def __init__(self) -> None:
        self.thought: list[str] = []
        self._held = ""
        self._closer = ""
        self._line_start = True
        self._fenced = False
        self._trim = False

    def feed(self, text: str) -> str:
        text, self._held = self._held + text, ""
        shown: list[str] = []
        while text:
            text = self._reasoning(text) if self._closer else self._answer(text, shown)
        return "".join(shown)

    def end(self) -> str:
        """What looked like the start of a tag, and was not."""
        return "" if self._closer else self._held

    def _reasoning(self, text: str) -> str:
        thought, closed, rest = text.partition(self._closer)
        if closed:
            self._closer, self._trim = "", True
        else:
            thought, self._held = text[: -len(self._closer)], text[-len(self._closer) :]
        self.thought.append(thought)
        return rest

    def _answer(self, text: str, shown: list[str]) -> str:
        if self._line_start:
            bare = text.lstrip()
            text = bare if self._trim else text
            mark = next((mark for mark in _MARKS if bare.startswith(mark)), "")
            if not mark and any(each.startswith(bare) for each in _MARKS):
                self._held = text
                return ""
            if mark in _TAGS and not self._fenced:
                self._closer = _TAGS[mark]
                return bare[len(mark) :]
            self._fenced ^= mark == _FENCE
            self._trim = False
            shown.append(text[: len(text) - len(bare)])
            text = bare
        line, newline, rest = text.partition("\n")
        shown.append(line + newline)
        self._line_start = bool(newline)
        return rest


def opened(text: str) -> bool:
    """Whether reasoning ends here that never began, as it does when the chat template wrote the opening tag."""
    before, closed, _ = text.partition(_END)
    quoted = before.endswith(("`", '"', "'", " ")) or before.count(_FENCE) % 2 or before.lstrip().startswith('{"')
    return bool(closed) and "<think>" not in before and not quoted


def parted(text: str) -> tuple[str, str]:
    """A whole text as its reasoning and its answer."""
    if not _ANY_TAG.search(text):
        return "", text
    sieve = Sieve()
    answer = sieve.feed("<think>" * opened(text) + text) + sieve.end()
    return "".join(sieve.thought), answer
