"""The bodies of requests and responses, as OpenAPI describes them."""

import base64
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from .._kernel import content as parts
from .._kernel.errors import InvalidInput
from .._kernel.events import Settlement, Status
from .._kernel.pauses import PauseKind
from .._kernel.transcript import Role
from .._runtime.setup import OnBusy

LAST_SEQ = 2**31 - 1
Name = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=0, le=LAST_SEQ)]
Amount = Annotated[float, Field(ge=0, le=1e12)]


class Body(BaseModel):
    """Unknown fields are refused: a misspelt `arguments` must not approve the call as it stands."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Text(Body):
    type: Literal["text"]
    text: str

    def part(self) -> parts.Part:
        return parts.Text(self.text)


class Attachment(Body):
    type: Literal["image", "file"]
    data: str
    """The bytes, in base64."""
    media_type: Name
    name: Annotated[str, Field(max_length=200)] = ""

    def part(self) -> parts.Part:
        return attached(self.type == "image", self.data, self.media_type, self.name)


def attached(is_image: bool, data: str, media_type: str, name: str = "") -> parts.Part:
    try:
        decoded = base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise InvalidInput("an attachment's data is not base64. Encode its bytes, with no 'data:' in front.") from None
    return (parts.Image if is_image else parts.File)(decoded, media_type, name)


Parts = Annotated[list[Annotated[Text | Attachment, Field(discriminator="type")]], Field(max_length=100)]
# Told apart first, so that an error is about the form that was meant, and not about each that it might have been.
Content = Annotated[
    Annotated[str, Tag("text")] | Annotated[Parts, Tag("parts")],
    Discriminator(lambda given: "parts" if isinstance(given, list) else "text"),
]


def content_of(given: Content) -> str | list[parts.Part]:
    return given if isinstance(given, str) else [part.part() for part in given]


class NewConversation(Body):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")] | None = None
    """The same caller gets the same id for the same name. Left out, the id is new."""


class Message(Body):
    content: Content
    key: Name | None = None
    """Makes a retry safe: a repeated key gives that message's own turn."""
    state: dict[str, Any] | None = None
    """Merged into the conversation's state. Tools trust it, so it needs `admin` or the caller's `state_keys`."""
    metadata: dict[str, Any] | None = None
    """Stored with a conversation's first message. Needs the `admin` right, because `deps` factories trust it."""
    on_busy: OnBusy | None = None
    """If a turn is running: `queue` behind it, `steer` it, or `reject` with 409. Left out, it is the runtime's."""


class Notice(Body):
    content: Content
    key: Name | None = None
    """A repeat with the same key adds nothing. It also names a timer."""
    state: dict[str, Any] | None = None
    """As in a message."""
    wake: bool = True
    """Whether to begin a turn if none is open."""
    after: Amount | None = None
    """Seconds to wait first, which makes it a timer."""
    if_silent: bool = False
    """Drop the timer if the user speaks before it fires."""


class Claim(Body):
    force: bool = False
    """Take it even from another operator."""


class Words(Body):
    content: Content
    key: Name | None = None
    """A repeat with the same key adds nothing."""


class Release(Body):
    note: str | None = None
    """Words for the agent, which the user never sees."""
    to: Name | None = None
    """The agent that gets the floor. Left out, it is the one that had it."""


class History(Body):
    messages: list[dict[str, Any]]
    """A transcript's lines, or OpenAI's chat messages or Responses items."""
    owner: Name | None = None
    """For a new conversation: the caller whose it will be. Left out, it is this caller's."""
    metadata: dict[str, Any] | None = None
    """For a new conversation."""


class Cancellation(Body):
    task: Name | None = None
    """Stop only the background task of this name."""


class Approval(Body):
    arguments: dict[str, Any] | None = None
    """Replaces all of the call's arguments."""
    state: dict[str, Any] | None = None
    """As in a message. With several approvers, it is set when the last has approved."""
    seen: dict[str, Any] | None = None
    """The arguments that the approver read. It is 409 if another approver has edited them since."""


class Rejection(Body):
    reason: str | None = None


class Answer(Body):
    value: Any


class Resolution(Body):
    outcome: Settlement
    result: Any = None
    """With `happened`: what the model is given."""


class Budget(Body):
    model_calls: Count | None = None
    tool_calls: Count | None = None
    tokens: Count | None = None
    usd: Amount | None = None
    seconds: Amount | None = None
    transfers: Count | None = None
    depth: Count | None = None
    concurrency: Annotated[int, Field(ge=1, le=LAST_SEQ)] | None = None
    tasks: Count | None = None


class Resumption(Body):
    budget: Budget | None = None
    """A new budget for a stopped turn. Needs the `admin` right."""


class Fork(Body):
    at: Count | None = None
    """The `seq` of the last event to share. Left out, all are shared."""


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Reference(Reply):
    id: str


class Pause(Reply):
    id: str
    kind: PauseKind
    path: list[str]
    tool: str
    arguments: dict[str, Any]
    reason: str
    hold: bool
    """It is meant for a reviewer."""
    raised: float
    deadline: float | None
    fork: str = ""
    """If its conversation is a fork: the id of the original."""
    answer_schema: dict[str, Any] | None = Field(alias="schema")
    """For a question or an external call: the JSON Schema that its answer must fit."""
    takes_message: bool
    """The user's next message is its answer."""
    approvers: int
    approved_by: list[str]
    task: str
    """The background task that it holds up, if it is not the turn that waits."""
    verbs: list[str]
    """What this caller may do about it."""


class Task(Reply):
    name: str
    agent: str
    status: Literal["running", "paused", "done", "failed", "cancelled"]


class Usage(Reply):
    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    usd: float
    by_agent: dict[str, "Usage"]


class Citation(Reply):
    url: str
    title: str
    text: str


class Turn(Reply):
    conversation: str
    status: Status
    text: str
    output: Any
    messages: list[str]
    agent: str
    stack: list[str]
    pending: list[Pause]
    state: dict[str, Any]
    usage: Usage
    operator: str | None
    """The person who has claimed the floor."""
    tasks: list[Task]
    reason: str
    seq: int
    head: str
    citations: list[Citation]


class Conversation(Reply):
    id: str
    title: str
    """The start of its first message."""
    source: str
    """If it is a fork: the id of the original."""
    status: str
    agent: str
    owner: str
    created: float
    updated: float
    turns: int
    pending: list[Pause]
    metadata: dict[str, Any]
    """Empty without the `review` or the `operate` right."""
    operator: str | None
    waiting: float | None
    """Since when a person's seat has waited to be claimed."""
    wake: float | None
    """When the next timer is due. Null without the `review` or the `operate` right."""
    tasks: int
    """How many background tasks are running."""


class Queued(Conversation):
    reason: str
    """Why the user was sent to a person."""
    deadline: float | None
    """When the seat fails if nobody has claimed it."""


class Queue(Reply):
    conversations: list[Queued]
    total: int


class Line(Reply):
    seq: int
    at: float
    role: Role
    author: str
    text: str
    parts: list[dict[str, Any]]
    """The text and the attachments. An attachment has the digest by which it is downloaded."""


class Transcript(Reply):
    lines: list[Line]
    more: bool


class Conversations(Reply):
    conversations: list[Conversation]
    next: str | None
    """Pass this as `before` for the next page."""


class Event(Reply):
    """An event of the journal. Its other fields depend on `kind`, and are left out where they have their default."""

    model_config = ConfigDict(extra="allow")
    kind: str
    seq: int = 0
    at: float = 0
    path: list[str] = []
    frame: str = ""


class Events(Reply):
    events: list[Event]
    more: bool


class InboxEntry(Reply):
    conversation: str
    title: str
    owner: str
    pause: Pause


class Inbox(Reply):
    entries: list[InboxEntry]
    total: int
    """How many pass the filters."""
    actionable: int
    """How many this caller may settle, whatever the filters."""


class PauseStory(Reply):
    open: bool
    began: float | None
    """When its call last started, if it has."""
    key: str
    """The `ctx.key` of that start. Empty without the `review` right."""
    evidence: Event | None
    """The latest result with a file that came before it, in its turn and frame."""
    closed: Event | None
    """The decision, the message or the cancel that closed it."""
    pause: Pause | None
    """As it stands, while it is open."""
    endorsed: list[Event]
    """The approvals so far, where it needs several."""


class Me(Reply):
    name: str
    rights: list[str]
    confined: bool = False
    local: bool
    """The server has no authentication."""


class Sizes(Reply):
    body_bytes: int
    """The largest request. An attachment takes a third more room in it than its own size."""
    attachment_bytes: int
    """The most that one message may have attached, however large a request may be."""


class Fault(Reply):
    type: str
    message: str


class Error(Reply):
    error: Fault
