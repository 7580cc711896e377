"""Who is calling, and what they may reach."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from hashlib import sha256
from typing import Annotated, Any

from fastapi import Depends, Path, Request
from msgspec.structs import replace

from .._journal.feed import PAGE_BYTES
from .._journal.salts import new_id
from .._kernel.chain import Record
from .._kernel.errors import NotFound, NotPending, StoreError
from .._kernel.pauses import Pause
from .._runtime.conversation import Conversation
from .._runtime.runtime import Runtime, core_of
from .._stores.protocol import Query, Summary
from .._team.inputs import checked_data, checked_name
from ._errors import Refused

log = logging.getLogger("segue")
RIGHTS = ("confirm", "review", "admin")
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

    def __post_init__(self) -> None:
        checked_name(self.name, "a caller's name")
        checked_data(self.metadata, "a caller's metadata")


def reviews(caller: Caller) -> bool:
    return caller.review or caller.admin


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

    def __init__(self, runtime: Runtime, caller: Caller) -> None:
        self.runtime, self.caller = runtime, caller
        self.reviews = reviews(caller)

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
        try:
            row = await core_of(self.runtime).journals.vouched(row)
        except StoreError as error:  # It can still be listed and deleted. Whatever reads the journal will refuse.
            log.error("the row of %r is not vouched for: %s", row.id, error)
            row = replace(row, pending=())
        return row if self.reviews or row.owner == self.caller.name else None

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
            self.require_admin("Acting in another's conversation")

    def require_admin(self, what: str) -> None:
        if not self.caller.admin:
            raise Refused(403, f"{what} needs the 'admin' right, which {self.caller.name!r} does not have.")

    def verbs(self, owner: str, pause: Pause) -> list[str]:
        """What this caller may do about a pause."""
        caller = self.caller
        mine = caller.admin or (owner == caller.name and not pause.hold)
        if pause.kind == "in_doubt":
            return ["resolve"] if self.reviews else []
        if pause.kind == "question":
            return ["answer"] if mine or (pause.hold and self.reviews) else []
        if pause.kind == "external":
            return ["answer", "reject"] if mine or (pause.hold and self.reviews) else []
        if self.reviews or (mine and caller.confirm):
            return ["approve", "reject"]
        return ["reject"] if mine else []  # A message would withdraw it just as well.

    async def pause(self, id: str, pause_id: str, verb: str | None = None) -> Pause:
        """An open pause that this caller may settle."""
        await self.readable(id)
        row = await core_of(self.runtime).journals.summary(id)
        # A decision waits for a running turn, so one that was let through now could meet a pause raised meanwhile.
        pause = next((pause for pause in row.pending if pause.id == pause_id), None)
        if pause is None:
            raise NotPending(f"pause {pause_id!r} is not open in {id!r}: it was settled or withdrawn, or never raised.")
        allowed = self.verbs(row.owner, pause)
        if not allowed or (verb == "approve" and pause.kind == "approval" and verb not in allowed):
            right = "'review'" if pause.hold else "'admin'" if pause.kind == "question" else "'confirm' or 'review'"
            raise Refused(
                403, f"Settling this pause needs the {right} right, which {self.caller.name!r} does not have."
            )
        return pause


def _absent(id: str) -> NotFound:
    return NotFound(f"you have no conversation {id!r}. To start one, get an id from POST /v1/conversations.")


async def _desk(request: Request) -> Desk:
    return Desk(request.app.state.runtime, request.scope["segue.caller"])


async def _id(id: Annotated[str, Path(min_length=1, max_length=200, description="The conversation.")]) -> str:
    return id.replace(SLASH, "/")


TheDesk = Annotated[Desk, Depends(_desk)]
Id = Annotated[str, Depends(_id)]
