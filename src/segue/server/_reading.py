"""The routes that change nothing."""

import asyncio
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Request, Response

from .._audit import graph, layout, step
from .._kernel.codec import decode
from .._kernel.content import Media
from .._kernel.errors import NotFound
from .._runtime.runtime import core_of
from .._team.inputs import MAX_ATTACHED
from .._team.team import Team
from . import _schemas as body
from . import _showing as show
from ._access import RIGHTS, Desk, Id, TheDesk
from ._errors import Refused
from ._gate import LOCAL
from ._rows import CHUNK, journal
from ._streaming import DESCRIBED, EventStream, watching

router = APIRouter(tags=["reading"])
PAGE_BYTES = 4 * 2**20
After = Annotated[int, Query(ge=0, le=body.LAST_SEQ, description="Only events whose `seq` is above this.")]


@router.get("/me", response_model_exclude_defaults=True)
async def me(desk: TheDesk) -> body.Me:
    """Who the caller is, and their rights."""
    caller = desk.caller
    rights = [right for right in RIGHTS if desk.may(right)]
    return body.Me(name=caller.name, rights=rights, confined=caller.confined, local=caller is LOCAL)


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
        if node.name in team.people:
            shown["kind"] = "person"
    for edge, shown in zip(drawn.edges, data["edges"], strict=True):
        shown.update(gated=edge.gated, conditional=edge.conditional, sticky=edge.sticky, ladder=edge.ladder)
        shown["notes"] = edge.notes()
    return data


@router.get("/conversations/{id}", response_model=body.Turn)
async def status(desk: TheDesk, id: Id) -> Response:
    """The current turn. This runs nothing."""
    row = await desk.readable(id)
    return show.as_json(show.turn(desk, row.owner, await desk.chat(id).status()))


@router.get("/conversations/{id}/transcript", response_model=body.Transcript)
async def transcript(
    desk: TheDesk, id: Id, after: After = 0, limit: Annotated[int, Query(ge=1, le=5000)] = 1000
) -> Response:
    """All that the user said and was told, and nothing else. It comes in pages, as the journal does."""
    await desk.readable(id)
    lines, count, size = await desk.chat(id).transcript(after=after), 0, 0
    while count < min(limit, len(lines)) and size < PAGE_BYTES:
        count, size = count + 1, size + 2 * len(lines[count].text)  # It is in `parts` too.
    return show.as_json({"lines": lines[:count], "more": count < len(lines)})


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
    wins over `after`. A conversation may be watched before its first message. A confined caller gets events named
    `line` and `turn` in place of the journal's."""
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
    if not (desk.reviews or await _is_shown(desk, id, digest)):
        raise NotFound(f"conversation {id!r} has no file with that digest.")
    data = await desk.chat(id).file(digest)
    return Response(data, media_type="application/octet-stream", headers={"Content-Disposition": "attachment"})


async def _is_shown(desk: Desk, id: str, digest: str) -> bool:
    """Whether an event shows this caller that attachment. Instructions are stored by digest too, and can be guessed."""
    if desk.caller.confined:
        parts = (part for line in await desk.chat(id).transcript() for part in line.parts)
        return any(isinstance(part, Media) and part.digest == digest for part in parts)
    named = digest.encode()
    async with aclosing(journal(desk, id)) as records:
        async for record in records:
            content = show.event(desk, decode(record)).get("content", "") if named in (record.body or b"") else ""
            if not isinstance(content, str) and any(part.get("digest") == digest for part in content):
                return True
    return False
