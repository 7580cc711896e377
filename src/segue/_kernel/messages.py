"""Messages: the items of a conversation's history, and of what a model is given.

These are plain data and cannot be part of a cycle, so `gc=False` spares the collector from walking long histories.
"""

from typing import Any, Literal

from msgspec import Struct

from .content import Content, Part, parts_of, text_of

CallKind = Literal["tool", "delegate", "question", "handoff", "detour", "return"]
MOVES = frozenset({"handoff", "detour", "return"})


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False):
    """One call in a reply. `id` is segue's own: nine letters and digits, unique in the conversation."""

    id: str
    name: str
    arguments: dict[str, Any]
    kind: CallKind = "tool"
    target: str = ""
    """The agent or flow that an edge leads to."""
    problem: str = ""
    """Why the call cannot be run. The name is then whatever the model wrote, and may be illegal for a provider."""
    confirm: bool = False
    """The model asked for a person's approval before this call runs."""


class Opaque(Struct, frozen=True, gc=False):
    """Reasoning, signatures and ids that only their maker can read. `source` says which provider and model that is."""

    source: str
    data: Any


class Return(Struct, frozen=True, omit_defaults=True, gc=False):
    """How a detour ended, and how much of it the caller is shown."""

    agent: str
    status: str
    shows: str
    quiet: bool = False
    """Nobody but the caller is shown it."""


class Edit(Struct, frozen=True, tag="edit", gc=False):
    """The arguments that a reviewer gave a call, and its result without the runtime's words about that."""

    arguments: dict[str, Any]
    result: str


class Setback(Struct, frozen=True, tag="setback", gc=False):
    """Which agent failed and why, and the calls that it had run by then."""

    agent: str
    error: str
    ran: tuple[ToolCall, ...] = ()


class HostedUse(Struct, frozen=True, omit_defaults=True, gc=False):
    """One use of a tool that the provider ran, such as its web search."""

    tool: str
    arguments: dict[str, Any] = {}
    result: str = ""


class Citation(Struct, frozen=True, omit_defaults=True, gc=False):
    """A source that an answer rests on. A file has a `title` and no `url`."""

    url: str = ""
    title: str = ""
    text: str = ""
    """The words that were quoted from it, where the provider gives them."""


class Wait(Struct, frozen=True, omit_defaults=True, gc=False):
    """Time for which a model call was held: by a rate limit, or after the failed attempt that `error` describes."""

    seconds: float
    error: str = ""


class Message(Struct, frozen=True, omit_defaults=True, gc=False):
    """One message. History holds each once, with its author; a view turns history into what one agent reads."""

    role: Literal["user", "assistant", "tool"]
    content: Content = ""
    author: str = ""
    """The agent that wrote it, or that made the call which it answers. Empty for the user."""
    kind: Literal["", "note", "draft", "transfer", "summary", "move", "notice"] = ""
    """Empty for what was really said. In a request, every `user` message that the user did not write is a `note`."""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    tool: str = ""
    error: bool = False
    to: str = ""
    """The only agent that a note is for, or the receiver of a transfer."""
    back: Return | None = None
    """Set on the result of a detour."""
    opaque: Opaque | None = None
    origin: "Message | None" = None
    """In a request: the item of history that this one renders, where the two differ."""
    question: str | None = None
    """Set on the user's answer to `ask_user`: the question, as it was put to them."""
    _facts: Edit | Setback | None = None
    """What the runtime's own sentences in `content` say, for a reader that is no language model."""
    hosted: tuple[HostedUse, ...] = ()
    """What the provider's own tools did while this reply was written."""
    citations: tuple[Citation, ...] = ()

    @property
    def text(self) -> str:
        return self.content if type(self.content) is str else text_of(self.content)

    @property
    def parts(self) -> tuple[Part, ...]:
        return parts_of(self.content)


class Tokens(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one model call used. `input` includes `cached` and `cache_written`; `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
    reasoning: int = 0
    usd: float = 0.0
