"""The routes of those who take part besides the user: webhooks, operators, and whoever brings history along."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from .._journal.session import Session
from .._kernel.errors import InvalidInput, NotFound
from .._runtime.runtime import core_of
from . import _schemas as body
from ._access import SLASH, Desk, Id, TheDesk
from ._running import detached
from ._verbs import TURN, Verb, Wait, carry_out

router = APIRouter(prefix="/conversations", tags=["verbs"])


@router.post("/{id}/notices", **TURN)
async def post(desk: TheDesk, id: Id, notice: body.Notice, wait: Wait = True) -> Response:
    """Leave a notice for the agent, or with `after` a timer. Needs the `notify` right.

    A caller who may not read the conversation is answered 202 as soon as the notice is stored.
    """
    owner = await desk.speaker(id) if desk.caller.admin else (await desk.reachable(id)).owner
    desk.require("notify", "Posting a notice")
    desk.require_keys(notice.state)
    content, options = body.content_of(notice.content), notice.model_dump(exclude={"content"})
    return await carry_out(
        desk, desk.chat(id), owner, lambda chat: chat.post(content, by=desk.caller.name, **options), wait
    )


@router.delete("/{id}/timers/{key}", status_code=204)
async def drop_timer(desk: TheDesk, id: Id, key: Annotated[str, Path(min_length=1, max_length=200)]) -> None:
    """Drop a timer that has not fired. With the `notify` right a caller drops their own, and an admin any."""
    await desk.reachable(id)
    desk.require("notify", "Dropping a timer")
    key, by = key.replace(SLASH, "/"), desk.caller.name

    def is_theirs(session: Session) -> bool:
        timer = session.state.timers.get(key)
        return timer is not None and (desk.caller.admin or timer.posted.by == by)

    if not await core_of(desk.runtime).journals.view(id, is_theirs):
        raise NotFound(f"you have no timer {key!r} in {id!r}: it has fired or was dropped, or was never set.")
    await detached(desk.runtime, desk.chat(id).cancel(by=by, timer=key))


async def _operate(desk: Desk, id: str, what: str, verb: Verb, wait: bool = True) -> Response:
    row = await desk.readable(id)
    desk.require("operate", what)
    return await carry_out(desk, desk.chat(id), row.owner, verb, wait)


@router.post("/{id}/take", response_model=body.Turn)
async def take(desk: TheDesk, id: Id, given: body.Claim | None = None) -> Response:
    """Claim the waiting seat, or take the floor from any agent. It is 409 if another operator has it."""
    force = given is not None and given.force
    return await _operate(desk, id, "Taking over", lambda chat: chat.take(by=desk.caller.name, force=force))


@router.post("/{id}/say", response_model=body.Turn)
async def say(desk: TheDesk, id: Id, words: body.Words) -> Response:
    """Speak to the user, as the operator who has taken the conversation."""
    content, by = body.content_of(words.content), desk.caller.name
    return await _operate(desk, id, "Speaking as a person", lambda chat: chat.say(content, by=by, key=words.key))


@router.post("/{id}/release", **TURN)
async def release(desk: TheDesk, id: Id, given: body.Release | None = None, wait: Wait = True) -> Response:
    """Give the floor back. The agent gets a turn only if a message or a notice is unanswered."""
    options = given.model_dump() if given else {}
    return await _operate(desk, id, "Releasing", lambda chat: chat.release(by=desk.caller.name, **options), wait)


@router.post("/{id}/load", response_model=body.Turn)
async def load(desk: TheDesk, id: Id, history: body.History) -> Response:
    """Add history from elsewhere while no turn is open. It puts words in agents' mouths, so it needs `admin`."""
    row = await desk.find(id)
    desk.require("admin", "Loading history")
    if row is not None and (history.owner not in (None, row.owner) or history.metadata not in (None, row.metadata)):
        raise InvalidInput(f"conversation {id!r} has begun, so its owner and metadata cannot change. Leave them out.")
    owner = row.owner if row else history.owner or desk.caller.name
    metadata = history.metadata if history.owner else {**desk.caller.metadata, **(history.metadata or {})}
    chat = desk.runtime.conversation(id, owner=owner or None, metadata=metadata)
    return await carry_out(desk, chat, owner, lambda chat: chat.load(history.messages, by=desk.caller.name))
