"""The commands that a user is told to run next, ready to paste."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._kernel.events import SETTLEMENTS
from .._kernel.pauses import Pause
from .._terminal import one_line
from .options import DEFAULT_MODEL, DEFAULT_STORE

_PLAIN = re.compile(r"[\w./~][\w./\\~:@+ -]{0,299}")


@dataclass(frozen=True)
class Hints:
    """APP, --model and --store, as the user gave them."""

    app: str = "APP"
    model: str | None = None
    store: str | None = None

    @property
    def metadata(self) -> dict[str, Any]:
        """What a new conversation keeps, so that a later command can say how it was run."""
        return {"segue": {"app": self.app, "model": self.model}}

    @classmethod
    def recalled(cls, metadata: Mapping[str, Any], store: str | None = None) -> "Hints":
        """These come from the store, so they are only ever printed: never loaded, and never connected to."""
        kept = metadata.get("segue")
        plain = {
            name: value
            for name, value in (kept.items() if isinstance(kept, dict) else ())
            if isinstance(value, str) and _PLAIN.fullmatch(value)
        }
        return cls(plain.get("app", "APP"), plain.get("model"), store)

    def command(self, verb: str, *words: str, team: bool = True) -> str:
        line = ["segue", verb, *([self.app] if team else []), *words]
        if team and self.model not in (None, os.environ.get("SEGUE_MODEL") or DEFAULT_MODEL):
            line += ["--model", str(self.model)]
        if self.store not in (None, os.environ.get("SEGUE_STORE") or DEFAULT_STORE):
            secret = re.search(r"://[^/]*:.*@|://.*password", str(self.store), re.IGNORECASE | re.DOTALL)
            line += ["--store", "URL" if secret else str(self.store)]
        return one_line(shlex.join(line))

    def settling(self, pause: Pause) -> list[str]:
        if pause.kind == "approval":
            return [self.command(verb, pause.id) for verb in ("approve", "reject")]
        if pause.kind == "question":
            return [self.command("answer", pause.id, "ANSWER")]
        if pause.kind == "external":
            return [self.command("answer", pause.id, "RESULT"), self.command("reject", pause.id)]
        return [self.command("resolve", pause.id, outcome) for outcome in SETTLEMENTS]
