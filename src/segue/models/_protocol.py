"""The model protocol: a `Provider` turns a `Request` into a `Reply`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import Struct, field

from .._kernel.messages import CallKind, Citation, HostedUse, Message, Opaque, Tokens, Wait


class Profile(Struct, frozen=True):
    """What an agent is for, in its own declaration's words."""

    name: str
    description: str = ""
    examples: tuple[str, ...] = ()

    def _texts(self) -> tuple[str, ...]:
        """What stands for the agent when a message is compared with it."""
        return (self.description or self.name.replace("_", " "), *self.examples)


class ToolSpec(Struct, frozen=True):
    """A tool or an edge as a model is offered it. An HTTP provider needs only the first three fields."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of type object."""
    kind: CallKind = "tool"
    examples: tuple[str, ...] = ()
    """Messages that call for this tool."""
    idempotent: bool = False
    leads_to: tuple[Profile, ...] = ()
    """For an edge, its target. For the way back from a detour, the caller and then the caller's other targets."""


class OutputSpec(Struct, frozen=True):
    """The type of the final answer, which the model gives as JSON text. The instructions describe it too."""

    name: str
    schema: dict[str, Any]
    """A JSON Schema, of any type."""
    optional: bool = False
    """Plain text is allowed as well, so the provider must not force the schema."""


class Request(Struct):
    """One model call.

    `messages` is legal as it stands: it starts with a `user` message and does not end with an `assistant` one, each
    call is followed at once by its one result, in call order, and no `assistant` message is empty. A result may be
    empty, and `user` messages may follow results and one another. Attachments have their `data`.
    """

    agent: str
    instructions: str
    messages: list[Message]
    tools: Sequence[ToolSpec] = ()
    """What may be called now. The same object is passed for as long as the offer stays the same."""
    tool_choice: str = "auto"
    """`auto`, `required`, `none`, or the name of a tool."""
    withheld: Sequence[ToolSpec] = ()
    """With `tool_choice` of `none`: the usual tools, for APIs that want them declared beside their history."""
    output: OutputSpec | None = None
    on_text: Callable[[str], None] | None = None
    """Set when somebody is listening: stream, and pass each piece of the answer's text as it comes."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """Scratch space. Requests that share this dict extend one another: earlier `messages` are a prefix of later."""
    profile: Profile | None = None


class RawCall(Struct, frozen=True, gc=False):
    """A call as the model wrote it. The runtime parses, checks and numbers it."""

    name: str
    arguments: str | dict[str, Any] | None = None
    confirm: bool = False
    """Ask for a person's approval before it runs."""


class Reply(Struct, frozen=True, gc=False):
    """A whole reply. A provider that has only part of one raises `ModelError`."""

    text: str = ""
    calls: Sequence[RawCall] = ()
    finish: Literal["stop", "length", "refusal", "malformed"] = "stop"
    """`length`: a limit cut it off. `malformed`: the server could not read the model's call, and `text` may say why."""
    tokens: Tokens = Tokens()
    """What it used, together with any attempts that failed before it."""
    opaque: Opaque | None = None
    """Plain JSON, which comes back on this reply's `Message`, to the same agent alone. Its calls keep their order."""
    model: str = ""
    """The model that answered, where it is not the provider's `name`."""
    hosted: tuple[HostedUse, ...] = ()
    citations: tuple[Citation, ...] = ()
    waits: tuple[Wait, ...] = ()


@runtime_checkable
class Provider(Protocol):
    """A model. It may also have `priced = True` if it fills in `Tokens.usd`, and an async `close()`.

    With `typed_beside_tools = False` it says that it enforces `Request.output` only while no tools are offered. An
    answer of the wrong type is then corrected with tools off.
    """

    name: str

    async def reply(self, request: Request) -> Reply: ...
