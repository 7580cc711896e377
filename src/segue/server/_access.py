"""Who is calling, and what they may reach."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from hashlib import sha256
from typing import Annotated, Any

from fastapi import Depends, Path, Request
from msgspec.structs import replace

from .._journal.feed import PAGE_BYTES
from .._journal.salts import new_id
from .._kernel.chain import Record
from .._kernel.errors import DefinitionError, NotFound, NotPending, StoreError
from .._kernel.pauses import Pause
from .._runtime.conversation import Conversation
from .._runtime.runtime import Runtime, core_of
from .._stores.protocol import Query, Summary
from .._team.inputs import checked_data, checked_name
from .._team.team import Team
from ._errors import Refused

log = logging.getLogger("segue")
RIGHTS = ("confirm", "review", "operate", "notify", "admin")
CONFINED_ROUTES = frozenset({
    "me", "sizes", "new_conversation", "conversations", "status", "summary", "transcript", "watch", "read_file",
    "inbox", "send", "stream", "approve", "reject", "answer", "resume", "cancel", "wait", "ag_ui",
})  # fmt: skip
"""Listed by what is open, so that a new route is closed to confined callers until somebody has thought about it."""
_RIGHT_TO = {"question": "'admin'", "external": "'notify'"}
SLASH = "\0"
"""Stands for an id's `%2F` while a request is routed. No id can hold it."""


@dataclass(frozen=True, slots=True)
class Caller:
    """Who an authentication hook says is calling. With no rights, they talk in their own conversations."""

    name: str
    """Owns the conversations that they start, and is the `by` of their decisions."""
    _: KW_ONLY
    confirm: bool = False
    """May approve calls in their own conversations, unless the pause is held for a reviewer."""
    review: bool = False
    """May read every conversation in full, and settle its approvals, doubts and reviewers' questions."""
    admin: bool = False
    """May do everything, in every conversation."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Stored with each conversation that they start, for the runtime's `deps` factory."""
    operate: bool = False
    """May read every conversation, take it over from the agents, speak in it and release it."""
    notify: bool = False
    """May post notices to any conversation, and settle its external calls. This is for webhooks and jobs."""
    confined: bool = False
    """Is shown the transcript and their own pauses, and nothing else. This is for customers."""
    state_keys: Collection[str] = ()
    """The keys of the state that they may set with a message, a notice or an approval. An admin may set any."""

    def __post_init__(self) -> None:
        checked_name(self.name, "a caller's name")
        checked_data(self.metadata, "a caller's metadata")
        keys = self.state_keys
        if not isinstance(keys, list | tuple | set | frozenset) or not all(isinstance(key, str) for key in keys):
            raise DefinitionError(f'the state_keys of {self.name!r} must be a list of names, such as ["trusted"].')
        if self.confined and (self.review or self.operate or self.notify or self.admin):
            raise DefinitionError(f"{self.name!r} is confined, and so can have no right but 'confirm'.")


def minted(owner: str, name: str | None = None) -> str:
    """An id that only `owner` may start.

    An id that anybody could start would have to be claimed and checked in one step, across processes. This needs no
    lock, and tells nobody which ids others use.
    """
    name = new_id()[:12] if name is None else name
    return f"{name}-{sha256(f'{owner}{SLASH}{name}'.encode()).hexdigest()[:16]}"


def is_minted(owner: str, id: str) -> bool:
    return id == minted(owner, id.rpartition("-")[0])


class Desk:
    """The runtime, as one caller may use it."""

    def __init__(self, runtime: Runtime, caller: Caller, self_approval: bool) -> None:
        self.runtime, self.caller, self.self_approval = runtime, caller, self_approval
        self.reviews = self.may("review")
        self.is_staff = self.reviews or caller.operate
        """They read every conversation, with its notices and its operators' notes."""

    @property
    def team(self) -> Team:
        return core_of(self.runtime).team

    def may(self, right: str) -> bool:
        return bool(self.caller.admin or getattr(self.caller, right))

    def require(self, right: str, what: str) -> None:
        if not self.may(right):
            raise Refused(403, f"{what} needs the {right!r} right, which {self.caller.name!r} does not have.")

    def require_unconfined(self, what: str) -> None:
        if self.caller.confined:
            raise Refused(403, f"{what} is not for {self.caller.name!r}, who is confined to the transcript.")

    def require_keys(self, state: Mapping[str, Any] | None) -> None:
        """Tools and approval rules trust the state, so no right short of `admin` is enough to set all of it."""
        for key in state or ():
            if key not in self.caller.state_keys:
                self.require("admin", f"Setting {key[:100]!r}, which is not among the caller's state_keys,")

    def chat(self, id: str, metadata: Mapping[str, Any] | None = None) -> Conversation:
        return self.runtime.conversation(
            id, owner=self.caller.name, metadata={**self.caller.metadata, **(metadata or {})}
        )

    async def find(self, id: str) -> Summary | None:
        """The conversation's row, or None for one that this caller may start. Another's is as good as absent."""
        rows = await core_of(self.runtime).store.summaries(Query(id=checked_name(id, "a conversation's id")))
        if rows and (row := await self.vouched(rows[0])) is not None:
            return row
        if not rows and (self.caller.admin or is_minted(self.caller.name, id)):
            return None
        raise _absent(id)

    async def vouched(self, row: Summary) -> Summary | None:
        """A row of the index as the journal has it, if this caller may read it."""
        row = await self.checked(row)
        return row if self.reads(row) else None

    def reads(self, row: Summary) -> bool:
        return self.is_staff or row.owner == self.caller.name

    async def checked(self, row: Summary) -> Summary:
        try:
            row = await core_of(self.runtime).journals.vouched(row)
        except StoreError as error:  # It can still be listed and deleted. Whatever reads the journal will refuse.
            log.error("the row of %r is not vouched for: %s", row.id, error)
            row = replace(row, pending=())
        return row

    async def reachable(self, id: str) -> Summary:
        """As `readable`, for what a webhook may do in a conversation that it cannot read."""
        if not self.caller.notify:
            return await self.readable(id)
        for row in await core_of(self.runtime).store.summaries(Query(id=checked_name(id, "a conversation's id"))):
            return await self.checked(row)
        raise _absent(id)

    async def readable(self, id: str) -> Summary:
        if (row := await self.find(id)) is None:
            raise _absent(id)
        return row

    async def records(self, id: str, after: int, limit: int) -> Sequence[Record]:
        return await core_of(self.runtime).journals.records(id, after, limit, PAGE_BYTES)

    async def own(self, id: str) -> Summary:
        """As `readable`, for the verbs that are the owner's alone."""
        row = await self.readable(id)
        self._require_owner(row.owner)
        return row

    async def speaker(self, id: str) -> str:
        """The owner of a conversation that this caller may send to, or start."""
        row = await self.find(id)
        owner = self.caller.name if row is None else row.owner
        self._require_owner(owner)
        return owner

    def _require_owner(self, owner: str) -> None:
        if owner != self.caller.name:
            self.require("admin", "Acting in another's conversation")

    def pauses(self, row: Summary) -> list[Pause]:
        """The open pauses that this caller is shown."""
        return self.visible(row.pending) if self.reads(row) else [p for p in row.pending if self.verbs(row.owner, p)]

    def visible(self, pauses: Iterable[Pause]) -> list[Pause]:
        return [pause for pause in pauses if not (self.caller.confined and (pause.hold or pause.kind == "in_doubt"))]

    def verbs(self, owner: str, pause: Pause) -> list[str]:
        """What this caller may do about a pause."""
        caller, is_own = self.caller, owner == self.caller.name
        impartial = self.self_approval or not is_own
        reviews, mine = self.reviews and impartial, (is_own or caller.admin) and not pause.hold
        if pause.kind == "in_doubt":
            return ["resolve"] if reviews else []
        if pause.kind == "question":
            return ["answer"] if mine or (pause.hold and reviews) else []
        if pause.kind == "external":
            return ["answer", "reject"] if mine or (pause.hold and reviews) or (caller.notify and impartial) else []
        if reviews or (mine and self.may("confirm")):
            return ["approve", "reject"]
        return ["reject"] if mine else []  # A message would withdraw it just as well.

    async def pause(self, id: str, pause_id: str, verb: str | None = None) -> Pause:
        """An open pause that this caller may settle."""
        await self.reachable(id)
        row = await core_of(self.runtime).journals.summary(id)
        # One that is not open yet could be raised before the decision arrives, with nobody's right to it checked.
        pause = next((pause for pause in self.pauses(row) if pause.id == pause_id), None)
        if pause is None:
            raise NotPending(f"pause {pause_id!r} is not open in {id!r}: it was settled or withdrawn, or never raised.")
        allowed = self.verbs(row.owner, pause)
        if allowed and not (verb == "approve" and pause.kind == "approval" and verb not in allowed):
            return pause
        if self.reviews and not self.self_approval and row.owner == self.caller.name:
            raise Refused(403, "On this server nobody reviews their own conversation. Ask another reviewer.")
        right = "'review'" if pause.hold else _RIGHT_TO.get(pause.kind, "'confirm' or 'review'")
        raise Refused(403, f"Settling this pause needs the {right} right, which {self.caller.name!r} does not have.")


def _absent(id: str) -> NotFound:
    return NotFound(f"you have no conversation {id!r}. To start one, get an id from POST /v1/conversations.")


def desk_of(scope: Mapping[str, Any]) -> Desk:
    state = scope["app"].state
    return Desk(state.runtime, scope["segue.caller"], state.self_approval)


async def _desk(request: Request) -> Desk:
    return desk_of(request.scope)


async def confine(request: Request) -> None:
    if request.scope["route"].name not in CONFINED_ROUTES:
        desk_of(request.scope).require_unconfined("This route")


async def _id(id: Annotated[str, Path(min_length=1, max_length=200, description="The conversation.")]) -> str:
    return id.replace(SLASH, "/")


TheDesk = Annotated[Desk, Depends(_desk)]
Id = Annotated[str, Depends(_id)]
