"""The verbs that change a conversation, as plain data, so that they can travel to whichever process holds it."""

from msgspec import Struct, field

from .._kernel import events as ev
from .._kernel.budget import Budget
from .._kernel.content import Content
from .._kernel.writes import Data
from .setup import OnBusy


class Send(Struct, tag=True, gc=False):
    content: Content
    key: str = ""
    state: Data = field(default_factory=dict)
    arrived: int | None = None
    """The journal's length when the message came, if it was not stored at that moment."""
    by: str = ""
    on_busy: OnBusy = "queue"
    trace: str = ""


class Post(Struct, tag=True):
    notice: ev.Posted


class Decide(Struct, tag=True):
    pause: str
    verdict: ev.Verdict
    by: str
    arguments: Data | None = None
    content: Content = ""
    json: bool = False
    state: Data | None = None
    key: str = ""
    seen: Data | None = None
    """The arguments that the approver read."""


class Resume(Struct, tag=True):
    budget: Budget | None = None
    crashed_only: bool = False


class Cancel(Struct, tag=True):
    """Of the turn and all tasks, or else of the turn, one task or one timer."""

    by: str = ""
    task: str = ""
    timer: str = ""
    turn_only: bool = False


class Take(Struct, tag=True):
    by: str
    force: bool = False


class Say(Struct, tag=True):
    content: Content
    by: str
    key: str = ""


class Release(Struct, tag=True):
    by: str
    note: str = ""
    to: str = ""


class Load(Struct, tag=True):
    items: list[ev.Imported]


class LateResult(Struct, tag=True):
    nonce: str
    attempt: int
    result: ev.Settled


class Await(Struct, tag=True):
    """Take up whatever was left running, and wait. A verb whose command is stored goes on as this."""

    until: ev.Until
    seq: int = 0


Command = Send | Post | Decide | Resume | Cancel | Take | Say | Release | Load | LateResult | Await
