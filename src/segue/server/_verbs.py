"""The routes that change a conversation."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from .._kernel.budget import Budget
from .._runtime.conversation import Conversation
from .._runtime.turn import Turn
from . import _schemas as body
from . import _showing as show
from ._access import Desk, Id, TheDesk, minted
from ._running import Unwaiting, detached, sending, settled, spawned
from ._streaming import DESCRIBED, EventStream, following

router = APIRouter(prefix="/conversations", tags=["verbs"])
Wait = Annotated[bool, Query(description="With false, answer 202 once this is stored, and run on in the background.")]
Verb = Callable[[Conversation], Coroutine[Any, Any, Turn]]
TURN: dict[str, Any] = {
    "response_model": body.Turn,
    "responses": {202: {"model": body.Reference, "description": "Stored, and running."}},
}


@router.post("")
async def new_conversation(desk: TheDesk, given: body.NewConversation | None = None) -> body.Reference:
    """Get an id that only this caller may start. Nothing is stored until its first message."""
    return body.Reference(id=minted(desk.caller.name, given.name if given else None))


async def carry_out(desk: Desk, chat: Conversation, owner: str, verb: Verb, wait: bool = True) -> Response:
    """A caller who may not read the conversation is not given its turn, and so has nothing to wait for."""
    if wait and (desk.is_staff or owner == desk.caller.name):
        return show.as_json(show.turn(desk, owner, await detached(desk.runtime, settled(verb(chat)))))
    await detached(desk.runtime, verb(Unwaiting(chat)))
    return show.as_json({"id": chat.id}, 202)


async def _accept(desk: Desk, id: str, message: body.Message) -> tuple[Conversation, str, dict[str, Any]]:
    owner = await desk.speaker(id)
    desk.require_keys(message.state)
    if message.metadata:
        desk.require("admin", "Setting metadata")
    options = {"state": message.state, "key": message.key, "by": desk.caller.name, "on_busy": message.on_busy}
    return desk.chat(id, message.metadata), owner, {"content": body.content_of(message.content), **options}


@router.post("/{id}/messages", **TURN)
async def send(desk: TheDesk, id: Id, message: body.Message, wait: Wait = True) -> Response:
    """Send one user message, and run until the turn ends or pauses. The turn goes on if the client goes away."""
    chat, owner, arguments = await _accept(desk, id, message)
    return await carry_out(desk, chat, owner, lambda chat: chat.send(**arguments), wait)


@router.post("/{id}/stream", response_class=Response, responses=DESCRIBED)
async def stream(desk: TheDesk, id: Id, message: body.Message) -> Response:
    """Send one user message, and get its events live. The last is named `turn`, and holds the turn."""
    chat, owner, arguments = await _accept(desk, id, message)
    live = sending(chat.stream(**arguments))
    return EventStream(following(desk, id, owner, await anext(live), live))


async def _decide(desk: Desk, id: str, pause: str, verb: str, wait: bool, **arguments: Any) -> Response:
    await desk.pause(id, pause, verb)
    owner, by = (await desk.reachable(id)).owner, desk.caller.name
    return await carry_out(
        desk, desk.chat(id), owner, lambda chat: getattr(chat, verb)(pause, by=by, **arguments), wait
    )


@router.post("/{id}/pauses/{pause}/approve", **TURN)
async def approve(desk: TheDesk, id: Id, pause: str, given: body.Approval | None = None, wait: Wait = True) -> Response:
    """Approve a call, as it stands or with other arguments. It runs once it has all the approvers that it needs."""
    given = given or body.Approval()
    desk.require_keys(given.state)
    if given.arguments is not None:
        desk.require_unconfined("Editing a call")  # A refusal would quote the app's guards.
    return await _decide(
        desk, id, pause, "approve", wait, arguments=given.arguments, state=given.state, seen=given.seen
    )


@router.post("/{id}/pauses/{pause}/reject", **TURN)
async def reject(desk: TheDesk, id: Id, pause: str, given: body.Rejection | None = None, wait: Wait = True) -> Response:
    """Refuse a call, or fail an external one, and run on. The model is told who refused, and why."""
    return await _decide(desk, id, pause, "reject", wait, reason=given.reason if given else None)


@router.post("/{id}/pauses/{pause}/answer", **TURN)
async def answer(desk: TheDesk, id: Id, pause: str, given: body.Answer, wait: Wait = True) -> Response:
    """Answer a question, or give an external call its result, and run on."""
    return await _decide(desk, id, pause, "answer", wait, value=given.value)


@router.post("/{id}/pauses/{pause}/resolve", **TURN)
async def resolve(desk: TheDesk, id: Id, pause: str, given: body.Resolution, wait: Wait = True) -> Response:
    """Say what became of a call that is in doubt, and run on."""
    return await _decide(desk, id, pause, "resolve", wait, outcome=given.outcome, result=given.result)


@router.post("/{id}/resume", response_model=body.Turn)
async def resume(desk: TheDesk, id: Id, given: body.Resumption | None = None) -> Response:
    """Go on after a crash or a failure, or after a stop if given a new budget."""
    row, budget = await desk.own(id), None
    if given and given.budget:
        desk.require("admin", "Raising a budget")
        budget = Budget(**given.budget.model_dump())
    return await carry_out(desk, desk.chat(id), row.owner, lambda chat: chat.resume(budget=budget))


@router.post("/{id}/wait", response_model=body.Turn, responses={202: {"model": body.Turn, "description": "Not yet."}})
async def wait(
    desk: TheDesk, id: Id, timeout: Annotated[float, Query(ge=0, le=600, description="In seconds.")] = 60
) -> Response:
    """The current turn, once it and all background tasks have come to rest. It waits for no timer."""
    row, chat = await desk.readable(id), desk.chat(id)
    waiting = spawned(chat, settled(chat.wait()))  # It may take up work, so it is never cancelled.
    done, _ = await asyncio.wait([waiting], timeout=timeout)
    return show.as_json(show.turn(desk, row.owner, await (waiting if done else chat.status())), 200 if done else 202)


@router.post("/{id}/cancel", response_model=body.Turn)
async def cancel(desk: TheDesk, id: Id, given: body.Cancellation | None = None) -> Response:
    """Stop the turn and all background tasks, or else one task, whichever process runs them."""
    row, task = await desk.readable(id), given.task if given else None
    if task is not None:
        desk.require_unconfined("Cancelling one task")
    if not (desk.caller.operate and row.operator == desk.caller.name):
        await desk.own(id)
    return await carry_out(desk, desk.chat(id), row.owner, lambda chat: chat.cancel(by=desk.caller.name, task=task))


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
    desk.require("admin", "Redacting")
    await detached(desk.runtime, desk.chat(id).redact(by=desk.caller.name))


@router.delete("/{id}", status_code=204)
async def delete(desk: TheDesk, request: Request, id: Id) -> None:
    """Erase everything. Needs the `admin` right."""
    await desk.readable(id)
    desk.require("admin", "Deleting")
    await detached(desk.runtime, desk.chat(id).delete())
    request.app.state.waiting.doubt()
