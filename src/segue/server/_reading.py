"""The routes that change nothing."""

import asyncio
import math
from contextlib import aclosing
from hashlib import sha256
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Request, Response

from .._audit import graph, layout, step
from .._kernel.codec import decode
from .._kernel.errors import InvalidInput, NotFound, StoreError
from .._kernel.events import Status
from .._runtime.runtime import core_of
from .._stores import protocol
from .._team.inputs import MAX_ATTACHED, checked_name
from .._team.team import Team
from . import _schemas as body
from . import _showing as show
from ._access import RIGHTS, Desk, Id, TheDesk
from ._errors import Refused
from ._gate import LOCAL
from ._rows import CHUNK, heading, journal
from ._streaming import DESCRIBED, EventStream, watching

router = APIRouter(tags=["reading"])
PAGE_BYTES = 4 * 2**20
After = Annotated[int, Query(ge=0, le=body.LAST_SEQ, description="Only events whose `seq` is above this.")]


@router.get("/me")
async def me(desk: TheDesk) -> body.Me:
    """Who the caller is, and their rights."""
    caller = desk.caller
    rights = [right for right in RIGHTS if caller.admin or getattr(caller, right)]
    return body.Me(name=caller.name, rights=rights, local=caller is LOCAL)


@router.get("/limits")
async def sizes(request: Request) -> body.Sizes:
    """How much may be sent at once."""
    return body.Sizes(body_bytes=request.app.state.limits.body_bytes, attachment_bytes=MAX_ATTACHED)


@router.get("/team")
async def team(request: Request) -> dict[str, Any]:
    """The agents and their edges, laid out for drawing, and suggested first messages. It has no instructions."""
    state = request.app.state
    if not hasattr(state, "team"):
        state.team = {**_drawn(core_of(state.runtime).team), "openings": state.openings}
    team: dict[str, Any] = state.team
    return team


def _drawn(team: Team) -> dict[str, Any]:
    """The console labels no edge, so this leaves no room for labels, and gives their words as `notes`."""
    drawn = graph.graph_of(team)
    bare = [layout.Edge(edge.source, edge.target, edge.kind, edge.tool, id=edge.id) for edge in drawn.edges]
    tight = layout.lay_out(layout.Graph(drawn.nodes, bare))
    data = graph.as_data(tight)
    for node, shown in zip(tight.nodes, data["nodes"], strict=True):
        shown.update(title=layout.title(node), caption=layout.caption(node))
    for edge, shown in zip(drawn.edges, data["edges"], strict=True):
        shown.update(gated=edge.gated, conditional=edge.conditional, sticky=edge.sticky, ladder=edge.ladder)
        shown["notes"] = edge.notes()
    return data


@router.get("/conversations", response_model=body.Conversations)
async def conversations(
    desk: TheDesk,
    status: Status | None = None,
    owner: Annotated[str | None, Query(description="For reviewers. Others are shown their own alone.")] = None,
    pending: Annotated[bool, Query(description="Only those that wait for a person: the inbox.")] = False,
    before: Annotated[str | None, Query(max_length=300, description="The `next` of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> Response:
    """The conversations that the caller may read, latest first."""
    if owner is not None:
        checked_name(owner, "owner")
    if not desk.reviews:
        if owner not in (None, desk.caller.name):
            raise Refused(403, "Listing another's conversations needs the 'review' right.")
        owner = desk.caller.name
    query = protocol.Query(status=status, owner=owner, pending=pending, before=_cursor(before), limit=limit + 1)
    found = await core_of(desk.runtime).store.summaries(query)
    rows = found[:limit]
    following = f"{rows[-1].updated!r}:{rows[-1].id}" if len(found) > limit else None
    shown = [await _row(desk, vouched) for row in rows if (vouched := await desk.vouched(row))]
    return show.as_json({"conversations": shown, "next": following})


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
    shown = {name: getattr(row, name) for name in ("id", "status", "agent", "owner", "created", "updated", "turns")}
    pending = [show.pause(desk, row.owner, pause) for pause in row.pending]
    return {
        **shown,
        **await heading(desk, row),
        "pending": pending,
        "metadata": row.metadata if desk.reviews else {},
    }


@router.get("/conversations/{id}", response_model=body.Turn)
async def status(desk: TheDesk, id: Id) -> Response:
    """The current turn. This runs nothing."""
    row = await desk.readable(id)
    return show.as_json(show.turn(desk, row.owner, await desk.chat(id).status()))


@router.get("/conversations/{id}/summary", response_model=body.Conversation)
async def summary(desk: TheDesk, id: Id) -> Response:
    """The conversation's row in the list. Unless it waits or was redacted, only its first events are read."""
    return show.as_json(await _row(desk, await desk.readable(id)))


@router.get("/conversations/{id}/events", response_model=body.Events)
async def events(
    desk: TheDesk, id: Id, after: After = 0, limit: Annotated[int, Query(ge=1, le=5000)] = 1000
) -> Response:
    """A page of the journal. It is cut short at about 4 MiB; `more` says whether to ask again."""
    await desk.readable(id)
    store, size = core_of(desk.runtime).store, 0
    shown: list[dict[str, Any]] = []
    while len(shown) < limit and size < PAGE_BYTES:
        records = await desk.records(id, after + len(shown), min(CHUNK, limit - len(shown)))
        for record in records:
            if size < PAGE_BYTES:
                shown.append(show.event(desk, decode(record)))
                size += len(record.body or b"")
        if not records:
            break
        await asyncio.sleep(0)
    return show.as_json({"events": shown, "more": await store.head(id) > after + len(shown)})


@router.get("/conversations/{id}/watch", response_class=Response, responses=DESCRIBED)
async def watch(
    desk: TheDesk, id: Id, after: After = 0, last_event_id: Annotated[int | None, Header(ge=0, le=body.LAST_SEQ)] = None
) -> Response:
    """The journal, and then each new event from any process. An event's SSE id is its `seq`, and `Last-Event-ID`
    wins over `after`. A conversation may be watched before its first message."""
    await desk.find(id)
    return EventStream(watching(desk, id, after if last_event_id is None else last_event_id))


@router.get("/conversations/{id}/steps/{seq}", response_model=dict[str, Any])
async def read_step(desk: TheDesk, id: Id, seq: Annotated[int, Path(ge=1, le=body.LAST_SEQ)]) -> Response:
    """What a model was given at an event, and the event's change of state. Needs the `review` right."""
    await desk.readable(id)
    if not desk.reviews:
        raise Refused(403, "What a model was given includes the app's instructions, so it needs the 'review' right.")
    found = await step.step_at(core_of(desk.runtime).store, id, seq)
    shown = {**step.as_data(found), "event": show.event(desk, found.event)}
    for message in shown["given"]["messages"] if found.given else ():
        message.pop("opaque", None)
    return show.as_json(shown)


@router.get(
    "/conversations/{id}/files/{digest}",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
async def read_file(desk: TheDesk, id: Id, digest: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]) -> Response:
    """An attachment's bytes. They always come as a download, so a browser never runs them."""
    await desk.readable(id)
    allowed = desk.reviews or await _is_shown(desk, id, digest)
    data = (await core_of(desk.runtime).store.blobs(id, [digest])).get(digest) if allowed else None
    if data is None:
        raise NotFound(f"conversation {id!r} has no file with that digest.")
    if sha256(data).hexdigest() != digest:
        raise StoreError(f"a file of {id!r} does not match its digest. Run `segue verify` on it.")
    return Response(data, media_type="application/octet-stream", headers={"Content-Disposition": "attachment"})


async def _is_shown(desk: Desk, id: str, digest: str) -> bool:
    """Whether an event shows this caller that attachment. Instructions are stored by digest too, and can be guessed."""
    named = digest.encode()
    async with aclosing(journal(desk, id)) as records:
        async for record in records:
            content = show.event(desk, decode(record)).get("content", "") if named in (record.body or b"") else ""
            if not isinstance(content, str) and any(part.get("digest") == digest for part in content):
                return True
    return False
