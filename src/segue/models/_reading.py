"""One attempt's reply as it arrives: events go to the API's reader, and the answer's text goes to the listener."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._kernel.messages import Tokens
from ._api import Api
from ._body import DONE
from ._faults import Fault
from ._reader import Result
from ._thinking import Sieve, opened, parted

_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)


class Reading:
    """What the listener raises is passed on untouched."""

    def __init__(self, api: Api, on_text: Callable[[str], None] | None, after_text: bool = False) -> None:
        self._api = api
        self._reader = api.reader(api.quirks)
        self._reader.after_text = after_text
        self._sieve = Sieve() if on_text and api.quirks.tags_reasoning else None
        self.on_text = on_text
        self.spoken = False
        self._passed = 0
        self._unsure = api.starts_thinking

    def read(self, event: Any) -> None:
        heard = self._reader.heard
        try:
            if event is DONE:
                self._reader.done()
            else:
                self._reader.read(event)
            text = "".join(heard[self._passed :])
        except _MALFORMED as error:
            raise self._malformed(error) from None
        if self._unsure and not self._reader.reasoned:
            # Until a closing tag comes, or the end, nobody can tell whether this is reasoning.
            if "</think>" not in "".join(heard[-8:]):
                return
            text = "<think>" * opened(text) + text
        self._unsure, self._passed = False, len(heard)
        self._say(self._sieve.feed(text) if self._sieve else text)

    def result(self) -> Result:
        try:
            result = self._reader.result()
        except _MALFORMED as error:
            raise self._malformed(error) from None
        if self._api.quirks.tags_reasoning:
            result.thought, answer = parted(result.text)
            if result.thought and opened(result.text):
                self._api.starts_thinking = True
            elif self._unsure and result.finish == "length" and not self._reader.reasoned and answer == result.text:
                answer = ""  # it was cut off while it still reasoned
            result.text = answer
        if result.finish != "malformed":
            self._say(result.text if not self.spoken else self._sieve.end() if self._sieve else "")
        return result

    def tokens(self) -> Tokens:
        """What the server has said that it used, also of a reply that failed."""
        with suppress(*_MALFORMED):
            return self._reader.tokens()
        return Tokens()

    def _say(self, text: str) -> None:
        if text and self.on_text:
            self.spoken = True
            self.on_text(text)

    def _malformed(self, error: Exception) -> Fault:
        cause = f"{type(error).__name__}: {error}"
        title = self._api.title
        return Fault(f"the reply is not one of the {title} API ({cause}). Check the model's prefix and address")
