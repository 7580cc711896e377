"""The routes that list conversations."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from .. import _clock
from .._journal.session import Session
from .._kernel.codec import from_json
from .._kernel.errors import InvalidInput, StoreError
from .._kernel.events import Status
from .._runtime.runtime import core_of
from .._stores import protocol
from .._team.inputs import checked_data, checked_name
from . import _schemas as body
from . import _showing as show
from ._access import Desk, Id, TheDesk
from ._errors import Refused
from ._rows import heading

router = APIRouter(tags=["reading"])
Limit = Annotated[int, Query(ge=1, le=200)]
_COPIED = ("id", "status", "agent", "owner", "created", "updated", "turns", "operator", "waiting")


@router.get("/conversations", response_model=body.Conversations)
async def conversations(
    desk: TheDesk,
    status: Status | None = None,
    owner: Annotated[str | None, Query(description="For reviewers and operators. Others get their own alone.")] = None,
    pending: Annotated[bool, Query(description="Only those with open pauses.")] = False,
    agent: Annotated[str | None, Query(description="The agent or person's seat that has the floor.")] = None,
    operator: Annotated[str | None, Query(description="The person who has claimed the floor.")] = None,
    metadata: Annotated[str | None, Query(max_length=4000, description="A JSON object of keys to match.")] = None,
    idle: Annotated[float | None, Query(ge=0, le=1e12, description="Nothing has happened for these seconds.")] = None,
    waiting: Annotated[bool, Query(description="Only those in which a person's seat waits to be claimed.")] = False,
    before: Annotated[str | None, Query(max_length=300, description="The `next` of the page before.")] = None,
    limit: Limit = 50,
) -> Response:
    """The conversations that the caller may read, latest first."""
    for what, name in ("owner", owner), ("agent", agent), ("operator", operator):
        if name is not None:
            checked_name(name, what)
    if not desk.is_staff:
        if owner not in (None, desk.caller.name):
            raise Refused(403, "Listing another's conversations needs the 'review' or the 'operate' right.")
        if metadata is not None:  # They are not shown it, and could find it out by guessing.
            raise Refused(403, "Listing by metadata needs the 'review' or the 'operate' right.")
        owner = desk.caller.name
    query = protocol.Query(
        status=status,
        owner=owner,
        pending=pending,
        agent=agent,
        operator=operator,
        metadata=None if metadata is None else _wanted(metadata),
        updated_before=None if idle is None else _clock.now() - idle,
        waiting=waiting,
        before=_cursor(before),
        limit=limit + 1,
    )
    found = await core_of(desk.runtime).store.summaries(query)
    rows = found[:limit]
    following = f"{rows[-1].updated!r}:{rows[-1].id}" if len(found) > limit else None
    shown = [await _row(desk, vouched) for row in rows if (vouched := await desk.vouched(row))]
    return show.as_json({"conversations": shown, "next": following})


def _wanted(metadata: str) -> dict[str, Any]:
    try:
        return checked_data(from_json(metadata.encode()), "metadata")
    except ValueError:
        raise InvalidInput('metadata= must be a JSON object, such as {"customer": 42}.') from None


def _cursor(before: str | None) -> tuple[float, str] | None:
    if not before:
        return None
    updated, _, id = before.partition(":")
    try:
        if math.isfinite(float(updated)):
            return float(updated), checked_name(id, "id")
    except ValueError:
        pass
    raise InvalidInput("before= must be the `next` of an earlier page.")


async def _row(desk: Desk, row: protocol.Summary) -> dict[str, Any]:
    return {
        **{name: getattr(row, name) for name in _COPIED},
        **await heading(desk, row),
        "pending": [show.pause(desk, row.owner, pause) for pause in desk.pauses(row)],
        "metadata": row.metadata if desk.is_staff else {},
        "wake": row.wake if desk.is_staff else None,
        "tasks": 0 if desk.caller.confined else row.tasks,
    }


@router.get("/conversations/{id}/summary", response_model=body.Conversation)
async def summary(desk: TheDesk, id: Id) -> Response:
    """The conversation's row in the list. Unless it waits or was redacted, only its first events are read."""
    return show.as_json(await _row(desk, await desk.readable(id)))


@router.get("/queue", response_model=body.Queue)
async def queue(
    desk: TheDesk,
    request: Request,
    offset: Annotated[int, Query(ge=0, le=body.LAST_SEQ)] = 0,
    limit: Annotated[int, Query(ge=0, le=200)] = 50,
) -> Response:
    """The conversations in which a person's seat waits to be claimed, longest wait first."""
    if not desk.is_staff:
        desk.require("operate", "Reading the operators' queue")
    core = core_of(desk.runtime)
    rows = [row for row in await request.app.state.waiting.rows(core.store) if row.waiting is not None]
    rows.sort(key=lambda row: row.waiting)
    shown = []
    for listed in rows[offset : offset + limit]:
        try:
            seat = await core.journals.view(listed.id, _seat)
        except StoreError:  # One damaged journal must not hide the queue.
            seat = "", None
        if seat is None:
            continue
        row = await _row(desk, await desk.checked(listed))
        shown.append({**row, "reason": show.failure(desk, seat[0]), "deadline": seat[1]})
    return show.as_json({"conversations": shown, "total": len(rows)})


def _seat(session: Session) -> tuple[str, float | None] | None:
    claim = session.state.person
    return (claim.reason, claim.deadline) if claim and not claim.operator else None
