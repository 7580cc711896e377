"""The routes that change a conversation."""

from collections.abc import Callable, Coroutine
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from .._kernel.budget import Budget
from .._runtime.conversation import Conversation
from .._runtime.turn import Turn
from . import _schemas as body
from . import _showing as show
from ._access import Desk, Id, TheDesk, minted
from ._running import Live, deciding, detached, sending, settled
from ._streaming import DESCRIBED, EventStream, following

router = APIRouter(prefix="/conversations", tags=["verbs"])
Wait = Annotated[bool, Query(description="With false, answer 202 once this is stored, and run on in the background.")]
_TURN: dict[str, Any] = {
    "response_model": body.Turn,
    "responses": {202: {"model": body.Reference, "description": "Stored, and running."}},
}


@router.post("")
async def new_conversation(desk: TheDesk, given: body.NewConversation | None = None) -> body.Reference:
    """Get an id that only this caller may start. Nothing is stored until its first message."""
    return body.Reference(id=minted(desk.caller.name, given.name if given else None))


async def _accept(desk: Desk, id: str, message: body.Message) -> tuple[str, Conversation, Any]:
    owner = await desk.speaker(id)
    if message.state or message.metadata:
        desk.require_admin("Setting state or metadata")
    content = message.content if isinstance(message.content, str) else [part.part() for part in message.content]
    return owner, desk.chat(id, message.metadata), content


async def _stored(id: str, live: Live) -> Response:
    async with aclosing(live):
        await anext(live)
    return show.as_json({"id": id}, 202)


async def _ran(desk: Desk, owner: str, verb: Coroutine[Any, Any, Turn]) -> Response:
    return show.as_json(show.turn(desk, owner, await detached(desk.runtime, settled(verb))))


@router.post("/{id}/messages", **_TURN)
async def send(desk: TheDesk, id: Id, message: body.Message, wait: Wait = True) -> Response:
    """Send one user message, and run until the turn ends or pauses. The turn goes on if the client goes away."""
    owner, chat, content = await _accept(desk, id, message)
    by = desk.caller.name
    if wait:
        return await _ran(desk, owner, chat.send(content, state=message.state, key=message.key, by=by))
    return await _stored(id, sending(chat.stream(content, state=message.state, key=message.key, by=by)))


@router.post("/{id}/stream", response_class=Response, responses=DESCRIBED)
async def stream(desk: TheDesk, id: Id, message: body.Message) -> Response:
    """Send one user message, and get its events live. The last is named `turn`, and holds the turn."""
    owner, chat, content = await _accept(desk, id, message)
    live = sending(chat.stream(content, state=message.state, key=message.key, by=desk.caller.name))
    return EventStream(following(desk, owner, await anext(live), live))


async def _decide(
    desk: Desk,
    id: str,
    pause: str,
    name: str,
    wait: bool,
    verb: Callable[[Conversation, str], Coroutine[Any, Any, Turn]],
) -> Response:
    await desk.pause(id, pause, name)
    owner, chat, by = (await desk.readable(id)).owner, desk.chat(id), desk.caller.name
    if wait:
        return await _ran(desk, owner, verb(chat, by))
    return await _stored(id, deciding(chat, pause, verb(chat, by), by))


@router.post("/{id}/pauses/{pause}/approve", **_TURN)
async def approve(desk: TheDesk, id: Id, pause: str, given: body.Approval | None = None, wait: Wait = True) -> Response:
    """Approve a call, as it stands or with other arguments, and run on."""
    edited = given.arguments if given else None
    return await _decide(
        desk, id, pause, "approve", wait, lambda chat, by: chat.approve(pause, by=by, arguments=edited)
    )


@router.post("/{id}/pauses/{pause}/reject", **_TURN)
async def reject(desk: TheDesk, id: Id, pause: str, given: body.Rejection | None = None, wait: Wait = True) -> Response:
    """Refuse a call, and run on. The model is told who refused, and why."""
    reason = given.reason if given else None
    return await _decide(desk, id, pause, "reject", wait, lambda chat, by: chat.reject(pause, by=by, reason=reason))


@router.post("/{id}/pauses/{pause}/answer", **_TURN)
async def answer(desk: TheDesk, id: Id, pause: str, given: body.Answer, wait: Wait = True) -> Response:
    """Answer a question, and run on."""
    return await _decide(desk, id, pause, "answer", wait, lambda chat, by: chat.answer(pause, given.value, by=by))


@router.post("/{id}/pauses/{pause}/resolve", **_TURN)
async def resolve(desk: TheDesk, id: Id, pause: str, given: body.Resolution, wait: Wait = True) -> Response:
    """Say what became of a call that is in doubt, and run on."""
    return await _decide(
        desk,
        id,
        pause,
        "resolve",
        wait,
        lambda chat, by: chat.resolve(pause, given.outcome, by=by, result=given.result),
    )


@router.post("/{id}/resume", response_model=body.Turn)
async def resume(desk: TheDesk, id: Id, given: body.Resumption | None = None) -> Response:
    """Go on after a crash or a failure, or after a stop if given a new budget."""
    row, budget = await desk.own(id), None
    if given and given.budget:
        desk.require_admin("Raising a budget")
        budget = Budget(**given.budget.model_dump())
    return await _ran(desk, row.owner, desk.chat(id).resume(budget=budget))


@router.post("/{id}/cancel", response_model=body.Turn)
async def cancel(desk: TheDesk, id: Id) -> Response:
    """Stop the whole tree, whichever process runs it."""
    return await _ran(desk, (await desk.own(id)).owner, desk.chat(id).cancel(by=desk.caller.name))


@router.post("/{id}/fork", status_code=201)
async def fork(desk: TheDesk, id: Id, given: body.Fork | None = None) -> body.Reference:
    """Start a new conversation from a point of this one. It has the same owner."""
    row = await desk.own(id)
    copy = await detached(desk.runtime, desk.chat(id).fork(at=given.at if given else None, id=minted(row.owner)))
    return body.Reference(id=copy.id)


@router.post("/{id}/redact", status_code=204)
async def redact(desk: TheDesk, id: Id) -> None:
    """Erase all content, and keep a record that still verifies. Needs the `admin` right."""
    await desk.readable(id)
    desk.require_admin("Redacting")
    await detached(desk.runtime, desk.chat(id).redact(by=desk.caller.name))


@router.delete("/{id}", status_code=204)
async def delete(desk: TheDesk, id: Id) -> None:
    """Erase everything. Needs the `admin` right."""
    await desk.readable(id)
    desk.require_admin("Deleting")
    await detached(desk.runtime, desk.chat(id).delete())
