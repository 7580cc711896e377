"""What a session knows of each lease that it holds."""

import logging
import secrets
import time
from collections.abc import Callable
from typing import Any


class Claim:
    """A lease as the session keeps it. It counts as held here from before the server grants it."""

    def __init__(self, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], None]) -> None:
        self.id = id
        self.token = secrets.randbits(63)
        self.granted = self.renewing_alone = False
        self.until = 0.0
        self._on_cancel = on_cancel
        self._interrupt: int | None = None
        self.on_mail = on_mail
        self._letter = 0

    def catch_up(self, interrupt: int | None, letter: int | None) -> None:
        """Act on what a renewal found, in case its notice was lost."""
        self.interrupt(interrupt, again=False)
        if letter is not None and letter > self._letter:
            self._letter = letter
            self.on_mail()

    def interrupt(self, seq: int | None, *, again: bool) -> None:
        if seq is not None and (again or seq != self._interrupt):
            self._interrupt = seq
            try:
                self._on_cancel(seq)
            except Exception:
                logging.getLogger("segue").exception("An interrupt could not be delivered.")


def renewed(claims: list[Claim], rows: list[Any], until: float) -> list[Claim]:
    """Extend the claims that the server renewed, and give the others."""
    kept = {token: news for token, *news in rows}
    for claim in claims:
        if claim.token in kept and claim.until > time.monotonic():
            claim.until = max(claim.until, until)
            claim.catch_up(*kept[claim.token])
    return [claim for claim in claims if claim.token not in kept]
