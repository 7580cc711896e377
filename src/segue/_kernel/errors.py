"""Every error that segue raises. Each message says what happened, where, and what to do."""

from typing import Any

from .masking import masked
from .messages import Tokens

_NOTHING = Tokens()
MAX_DESCRIPTION = 100_000


class SegueError(Exception):
    """The base of all of segue's errors."""


class DefinitionError(SegueError):
    """A declaration is wrong. Raised when it is made, or when the `Runtime` is built."""


class InvalidInput(SegueError, ValueError):
    """A message, decision or option was refused. Nothing was changed."""


class NotFound(SegueError, LookupError):
    """There is no such conversation."""


class NotPending(SegueError):
    """The pause is not open: it was settled, withdrawn, or never raised. Nothing was run."""


class Busy(SegueError):
    """Nothing was stored, because a turn or another operator is in the way, or too much already waits."""


class Incompatible(SegueError):
    """What a stored conversation waits on is gone from the team, or no longer fits. Nothing was changed."""


class StoreError(SegueError):
    """The store cannot be opened, read or written."""


class MissingExtra(SegueError, ImportError):
    """A feature needs packages that are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. In segue's source folder, run: pip install \".[{extra}]\""
        )


class ModelError(SegueError):
    """A model call failed. `status` is the HTTP status, where there was one. `tokens` is what it used anyway."""

    def __init__(self, message: str, *, status: int | None = None, tokens: Tokens = _NOTHING) -> None:
        super().__init__(message)
        self.status = status
        self.tokens = tokens


class ContextTooLong(ModelError):
    """The provider refused a request for its length. The runtime answers by compacting, once."""


class AttachmentRefused(ModelError):
    """The provider refused a request for an image or a file. The runtime puts a line in its place, and asks again."""

    digests: tuple[str, ...] = ()
    """The attachments at fault, where the provider knows which they are."""


class ToolError(SegueError):
    """Raised by a tool to give the model an error result with exactly this text."""


class FatalToolError(ToolError):
    """Raised by a tool to fail its agent, once the other calls of that reply have settled. No move is taken."""


class OutcomeUnknown(SegueError):
    """Raised by a tool that cannot tell whether its effect happened. The call is then in doubt."""


class StepFailed(SegueError):
    """Raised in a flow when what it called has failed."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self._calls: list[str] = []


class TurnFailed(SegueError):
    """A failure that no ladder handled. `turn` is the failed `Turn`; `resume()` tries again."""

    def __init__(self, message: str, turn: Any = None) -> None:
        super().__init__(message)
        self.turn = turn


def words_of(error: BaseException) -> str:
    """An exception's text, or nothing if its `__str__` fails."""
    try:
        return str.__str__(str(error))
    except Exception:
        return ""


def describe(error: BaseException) -> str:
    """An exception as a model or a person is told of it, with no credentials. segue's own say what they are."""
    own = str(type(error).__module__).startswith("segue.")
    text = words_of(error)
    if len(text) > MAX_DESCRIPTION:  # The last word goes too, since half of a URL cannot be masked.
        text = f"{text[:MAX_DESCRIPTION].rpartition(' ')[0]} (cut from {len(text):,} characters)".lstrip()
    text = masked(text)
    return text if own and text else f"{type(error).__name__}: {text}".removesuffix(": ")
