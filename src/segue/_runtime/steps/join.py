"""The step after a reply's calls have settled: their writes merge, and the first move among them is taken."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ..._kernel import events as ev
from ..._kernel.codec import encode
from ..._kernel.errors import DefinitionError, FatalToolError, describe
from ..._kernel.frames import Call, Frame
from ..._kernel.moves import results
from ..._kernel.rules import refusal_of_move, winner
from ..._team.context import Context
from ..._team.links import TURNED_AWAY, Action, Link
from ...views import _choose as views
from ..effects.edges import WHOLE, announce, choose, notice
from ..effects.merge import add_note, limit_results, merge
from ..effects.pauses import stopped_for_approval
from ..effects.tool import log
from ..run.loop import interrupted
from ..run.run import Run

NOT_TAKEN = "Not taken, because {}. Nothing is wrong with it, and it can be used later."

_SECOND = NOT_TAKEN.format("an earlier move in the same reply came first")
_CLOSED = NOT_TAKEN.format("the turn was closed")


async def join(run: Run, frame: Frame) -> None:
    batch = frame.batch
    assert batch is not None
    if batch[0].rescues is not None:
        result = batch[0].result
        assert result is not None
        if result.error:
            run.fail_frame(frame, ev.Failed(result.text), run.cause_of(result.call, result.text))
        else:
            run.emit(frame, ev.Joined(ending=result.call))
        return
    claims = []
    for call in batch:
        if call.result is None or (call.result.then and call.kind == "tool"):
            claims.append(call)
    chosen = winner(frame, claims) if claims else None
    if chosen is not None:
        if chosen.result is not None and chosen.result.then == "fail":
            _fail(run, frame, claims, chosen.result)
            return
        claims.remove(chosen)
    for call in claims:
        if call.result is None:
            run.settle(call, _SECOND, False)
    if run.team.result_chars or run.state.result_chars:
        limit_results(run, frame)
    if chosen is None:
        event = ev.Joined(ending=_forwarded(run, frame, batch))
    elif chosen.result is not None and chosen.result.then != "handoff":
        event = ev.Joined(ending=chosen.id)
    else:
        event = _propose(run, frame, chosen)
    for call in claims:
        if call.kind == "tool":
            add_note(event, call, _CLOSED if chosen is None else _SECOND)
    if chosen is not None and isinstance(event, ev.Moved):
        await _move(run, frame, chosen, event)
        return
    member = run.team.members.get(frame.stack[-1].agent) if chosen is None and not frame.closing else None
    ending = await _own_answer(run, frame, batch, member.agent.conclude) if member and member.agent.conclude else None
    _conclude(run, frame, event)
    run.emit(frame, event)
    if ending is not None:
        if isinstance(ending, BaseException):
            run.fail_frame(frame, ev.Failed(describe(ending)), ending)
        else:
            run.emit(frame, ending)


async def _own_answer(
    run: Run, frame: Frame, batch: list[Call], conclude: Callable[..., Any]
) -> ev.Finished | BaseException | None:
    """How an agent that answers from its calls' results ends, if it does."""
    given = [replace(call.result, writes=()) for call in batch if call.result is not None and not call.problem]
    try:
        answer = await run.callback(conclude, given, run.lookup.context(frame))
        if not isinstance(answer, str | tuple | None):
            raise DefinitionError(f"conclude= returned a {type(answer).__name__}. Return text, or None to go on.")
    except BaseException as error:
        if interrupted(error):
            raise
        return error
    return None if answer is None else ev.Finished(run.stash(answer))


def _fail(run: Run, frame: Frame, claims: list[Call], fatal: ev.Settled) -> None:
    """Fail the agent, as one of its tools says. The results enter history first, so that `resume` can go on."""
    event, why = ev.Joined(), NOT_TAKEN.format(f"{fatal.tool} failed")
    for call in claims:
        if call.result is None:
            run.settle(call, why, False)
        elif call.result.then != "fail":
            add_note(event, call, why)
    _conclude(run, frame, event)
    run.emit(frame, event)
    run.emit(frame, ev.Failed(fatal.text))


def _conclude(run: Run, frame: Frame, event: ev.Joined) -> dict[str, object]:
    batch = frame.batch or []
    for call in batch:
        if call.edited:
            event.arguments = {**(event.arguments or {}), call.id: call.arguments}
            if call.edited == "reviewer" and call.result is not None:
                add_note(event, call, f"(A reviewer changed the arguments to {encode(call.arguments).decode()}.)")
    return merge(frame.data, batch, run.setup.reducers, event)


def _forwarded(run: Run, frame: Frame, batch: list[Call]) -> str:
    call = batch[0]
    if len(batch) > 1 or call.kind != "delegate" or frame.closing or call.result is None or call.result.error:
        return ""
    if not run.lookup.link(call).edge.forward:
        return ""
    output = run.lookup.reply_type(frame, run.lookup.member(call.seat))
    result = call.result
    return call.id if output is None or output.optional or not output.problem(result.content, result.json) else ""


def _propose(run: Run, frame: Frame, call: Call) -> ev.Joined:
    """The move that `call` asks for, or a plain join if it is refused."""
    below = [seat.agent for seat in frame.stack[:-1]]
    move = "handoff" if call.kind == "tool" else call.kind
    to = below[-1] if move == "return" else call.result.to if call.result else call.target
    assert move in ("handoff", "detour", "return")
    if not (refusal := refusal_of_move(frame, call, move, to, to in below)):
        return ev.Moved(move=move, to=to, call=call.id, status="escalate" if to in below else "")
    if isinstance(refusal, list):
        reasons = [run.spend(frame, meter, "transfers") for meter in refusal]
        refusal = f"Not taken: {reasons[-1]}."
    return _refuse(run, call, refusal, False)


def _refuse(run: Run, call: Call, why: str, error: bool) -> ev.Joined:
    event = ev.Joined(bounced=not error)
    if call.result is None:
        run.settle(call, why, error)
    else:
        add_note(event, call, why)
    return event


async def _move(run: Run, frame: Frame, call: Call, event: ev.Moved) -> None:
    action = run.lookup.action(call) if call.is_move else None
    notes = dict(event.notes)
    try:
        if (
            action is not None
            and (action.approval or call.confirm)
            and call.decision is None
            and await stopped_for_approval(run, call, action)
        ):
            return
        data = _conclude(run, frame, event)
        if action is not None:
            await _load(run, frame, call, action, event, data)
    except BaseException as error:
        if interrupted(error):
            raise
        log.warning("%s was not taken, because one of its callbacks raised", call.name, exc_info=error)
        refused = _refuse(run, call, f"Not taken: {describe(error)}", True)
        refused.notes.update(notes)
        _conclude(run, frame, refused)
        run.emit(frame, refused)
        if isinstance(error, FatalToolError):
            run.fail_frame(frame, ev.Failed(str(error)), error)
        return
    event.notice = notice(run, call, event.selection or WHOLE)
    run.emit(frame, event)


async def _load(run: Run, frame: Frame, call: Call, action: Action, event: ev.Moved, data: dict[str, object]) -> None:
    """Fill in what travels with the move."""
    payload = action._arguments.parse(call.arguments)
    if not isinstance(action, Link):
        event.status, event.content = payload.status, payload.summary
        event.quiet = not payload.summary or (frame.routing and payload.summary == TURNED_AWAY)
        return
    edge = action.edge
    event.content = action.shown(payload)
    if not event.status:
        event.quiet = event.content != "" and _repeats_user(run, frame, action, event.text)
        event.allowed, event.budget, event.sticky = action.allowed(payload), edge.budget, edge.sticky
        event.shows = edge.returns or event.shows
        if edge.view is not None and edge.view is not views.full:
            assert frame.batch is not None
            context = _context(run, call, data)
            event.selection = await choose(run, edge.view, frame, results(frame.batch, event), context)
            event.summarize = edge.view.keep if isinstance(edge.view, views.Summary) else None
    if edge.on_transfer is not None and (writes := await announce(run, action, payload, _context(run, call, data))):
        event.writes[""] = writes


def _repeats_user(run: Run, frame: Frame, link: Link, request: str) -> bool:
    """Whether a request is only the user's message, which the receiving model is about to read anyway."""
    reads_it = link.edge.view in (None, views.full, views.no_tools) and link.target in run.team.members
    return reads_it and any(at >= frame.window.start and request == frame.history[at].text for at in frame.inputs[-1:])


def _context(run: Run, call: Call, data: dict[str, object]) -> Context:
    context = run.lookup.context(call)
    context._base = data
    return context
