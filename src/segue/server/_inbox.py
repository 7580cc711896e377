"""The routes that read pauses: all that wait, and the story of one."""

from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from .._kernel import events as ev
from .._kernel.codec import decode
from .._kernel.content import File, parts_of
from .._kernel.errors import NotFound
from .._kernel.pauses import Pause, PauseKind
from .._runtime.runtime import core_of
from .._stores import protocol
from . import _schemas as body
from . import _showing as show
from ._access import Desk, Id, TheDesk
from ._rows import heading, journal
from ._waiting import Waiting, every

router = APIRouter(tags=["reading"])
_TOLD = {
    "opened", "redacted", "forked", "began", "started", "settled", "paused", "decided", "endorsed", "received",
    "cancelled", "taken",
}  # fmt: skip


@router.get("/inbox", response_model=body.Inbox)
async def inbox(
    desk: TheDesk,
    request: Request,
    kind: PauseKind | None = None,
    search: Annotated[str, Query(max_length=200, description="In the tool, agents, arguments, owner or id.")] = "",
    actionable: Annotated[bool, Query(description="Only those that this caller may settle.")] = True,
    offset: Annotated[int, Query(ge=0, le=body.LAST_SEQ)] = 0,
    limit: Annotated[int, Query(ge=0, le=1000)] = 50,
) -> Response:
    """The open pauses that the caller may read: doubts first, and then the longest wait first."""
    waiting = [(row, pause) for row in await _rows(desk, request.app.state.waiting) for pause in desk.pauses(row)]
    mine = [
        (row, pause)
        for row, pause in waiting
        if desk.verbs(row.owner, pause) and desk.caller.name not in pause.approved_by
    ]
    found = [
        (row, pause)
        for row, pause in (mine if actionable else waiting)
        if kind in (None, pause.kind) and (not search or search.casefold() in _words(row, pause))
    ]
    found.sort(key=lambda each: (each[1].kind != "in_doubt", each[1].raised))
    entries = []
    for listed, wanted in found[offset : offset + limit]:
        # The index only counts and orders. What is shown, and to whom, is the journal's word.
        row = await desk.checked(listed)
        if pause := next((pause for pause in desk.pauses(row) if pause.id == wanted.id), None):
            title = (await heading(desk, row))["title"] if desk.reads(row) else ""
            about = {"conversation": row.id, "title": title, "owner": row.owner}
            entries.append({**about, "pause": show.pause(desk, row.owner, pause)})
    return show.as_json({"entries": entries, "total": len(found), "actionable": len(mine)})


async def _rows(desk: Desk, waiting: Waiting) -> list[protocol.Summary]:
    store = core_of(desk.runtime).store
    if desk.is_staff or desk.caller.notify:
        return await waiting.rows(store)
    return await every(store, protocol.Query(pending=True, owner=desk.caller.name))


def _words(row: protocol.Summary, pause: Pause) -> str:
    return " ".join((row.id, row.owner, pause.tool, *pause.path, show.encoded(pause.arguments).decode())).casefold()


@router.get("/conversations/{id}/pauses/{pause}", response_model=body.PauseStory)
async def read_pause(desk: TheDesk, id: Id, pause: str) -> Response:
    """What led up to a pause, and what closed it, if anything has."""
    row = await desk.readable(id)
    standing = next((each for each in row.pending if each.id == pause), None)
    is_open = standing is not None
    story = _Story(pause)
    async with aclosing(journal(desk, id)) as records:
        async for record in records:
            if record.kind in _TOLD:
                story.read(decode(record))
    if not story.call or not (is_open or story.is_named):
        raise NotFound(f"conversation {id!r} has no pause {pause!r}. It was never raised, or it was erased.")
    told: dict[str, Any] = {"open": is_open, "began": story.began, "key": story.key if desk.reviews else ""}
    for name, event in ("evidence", story.evidence), ("closed", None if is_open else story.closed):
        told[name] = event and show.event(desk, event)
    told["pause"] = standing and show.pause(desk, row.owner, standing)
    told["endorsed"] = [show.event(desk, event) for event in story.endorsed]
    return show.as_json(told)


class _Story:
    """Is given a journal in order. A pause's id ends with the `seq` of the event that raised it, in a fork too."""

    def __init__(self, pause: str) -> None:
        self.pause, self.call, self.key = pause, "", ""
        self.began: float | None = None
        self.evidence: ev.Event | None = None
        self.closed: ev.Event | None = None
        self.endorsed: list[ev.Event] = []
        self._seq, self._nonce = pause.rpartition("-")[2], ""
        self._is_users = False
        self._starts: dict[str, tuple[float, str]] = {}
        self._results: dict[str, ev.Event] = {}

    @property
    def is_named(self) -> bool:
        """Whether the id is one that this conversation gives."""
        return self.pause == f"p-{self._nonce[:10]}-{self._seq}"

    def read(self, event: ev.Event) -> None:
        if isinstance(event, ev.Paused | ev.Settled) and str(event.seq) == self._seq:
            self.call, self.evidence = event.call, self._results.get(event.frame)
            self.began, self.key = self._starts.get(event.call, (None, ""))
            self._is_users = isinstance(event, ev.Paused) and not (event.pause.hold or event.pause.task)
            return
        if isinstance(event, ev.Settled) and event.call == self.call:  # Nothing later can have closed it.
            self.closed = self.closed or event
        match event:
            case ev.Opened() | ev.Forked():
                self._nonce = event.nonce
            case ev.Began():
                self._results.clear()
            case ev.Started():  # In a fork, a call in doubt ran under the original's key.
                self._starts[event.call] = (event.at, f"{self._nonce}-{event.call}")
            case ev.Settled() if any(isinstance(part, File) for part in parts_of(event.content)):
                self._results[event.frame] = event
            case ev.Endorsed() if event.pause == self.pause:
                self.endorsed.append(event)
            case ev.Decided() if event.pause == self.pause:
                self.closed = event
            case ev.Received() if self.pause in (event.answers, *event.withdraws):
                self.closed = event
            case ev.Cancelled() if self.call and self.closed is None:
                self.closed = event
            case ev.Taken() if self._is_users and self.closed is None:
                self.closed = event
