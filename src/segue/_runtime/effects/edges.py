"""What travels along an edge: the payload, the view's choice, and word of calls that are still open."""

from typing import Any

import msgspec
from msgspec.structs import replace

from ..._journal.writer import stored_form
from ..._kernel.codec import encode, repaired
from ..._kernel.errors import DefinitionError
from ..._kernel.frames import Call, Frame, Ran
from ..._kernel.messages import Message
from ..._kernel.moves import as_run
from ..._kernel.selection import Selection, picked, picks_of
from ..._kernel.writes import Data, Write, copied
from ..._team.context import Context
from ..._team.links import Link
from ...views import _choose as views
from ...views._lens import fence
from ..run.run import Run

WHOLE = Selection(whole=True)
_BARE = Selection(whole=True, bare=True)
_PREVIEW = 300
_MOST_LISTED = 50


async def choose(run: Run, view: views.View, frame: Frame, results: list[Message], context: Context) -> Selection:
    """Run a view over the frame's history and `results`, which are about to join it."""
    if view is views.full or isinstance(view, views.Summary):
        return WHOLE
    if view is views.no_tools:
        return _BARE
    if view is views.none:
        return Selection()
    # A view gets its own copy of anything that it could change in place.
    ran = {call.id: call.arguments for call in frame.batch or ()}
    history = [_unshared(as_run(m, ran)) if m.calls else m for m in (*frame.history, *results)]
    reply = frame.reply_start if frame.batch is not None else len(history)
    turn = min(frame.turn_start, reply)
    spans = (history[:turn], history[turn:reply], history[reply:])
    shown = [[m for m in span if m.kind != "draft" and not (m.kind in ("note", "notice") and m.to)] for span in spans]
    chosen = await run.callback(view, views.History(shown[0], shown[1], shown[2], context))
    if isinstance(chosen, views.History):
        chosen = chosen.messages
    if chosen is None or isinstance(chosen, (str, Message)):
        raise DefinitionError(f"the view returned {chosen!r}. A view returns a list of messages.")
    known = {call.id: call for message in frame.history for call in message.calls}
    picks = picks_of([Message("user", m, kind="note") if isinstance(m, str) else _message(m) for m in chosen], history)
    return Selection(tuple(p if isinstance(p, tuple) else _storable(run, p, known) for p in picks))


def _unshared(message: Message) -> Message:
    return replace(message, calls=tuple(replace(c, arguments=copied(c.arguments)) for c in message.calls), opaque=None)


def _message(item: Any) -> Message:
    if not isinstance(item, Message):
        raise DefinitionError(f"the view returned a {type(item).__name__} in its list. Return messages or text.")
    return item


def _storable(run: Run, message: Message, known: dict[str, Any]) -> Message:
    """A message of the view's own making, as the journal will give it back. It cannot invent a call."""
    content = stored_form(
        message.content if isinstance(message.content, str) else tuple(message.content), run.writer.blobs
    )
    calls = tuple(call for call in message.calls if call.id in known and message.role == "assistant")
    return msgspec.json.decode(encode(repaired(replace(message, content=content, calls=calls))), type=Message)


def _mention(agent: str, tool: str, arguments: Data, result: str = "") -> str:
    """A call, fenced, for a model that did not make it."""
    gave = result and f" gave: {result[:_PREVIEW]}"
    return fence(agent, "call", f"{tool} {encode(arguments).decode()[:_PREVIEW]}{gave}")


def listed(calls: list[Call]) -> str:
    return "\n".join(_mention(call.seat.agent, call.name, call.arguments) for call in calls[-_MOST_LISTED:])


def with_tools_run(run: Run, text: str, ran: list[Ran]) -> str:
    def result(each: Ran) -> str:
        """A remote agent's may hold an answer that its output guards have not passed."""
        member = run.team.members.get(each.agent)
        return "" if member and member.is_remote else each.result.text

    lines = [_mention(each.agent, each.result.tool, each.arguments, result(each)) for each in ran[-_MOST_LISTED:]]
    return "\n".join([text, "These tools had already run, and their effects stand:", *lines]) if ran else text


def notice(run: Run, call: Call, selection: Selection | None) -> str:
    """What a receiver is told under any view, so that it does not do again what may have been done."""
    state, sections = run.state, []
    if state.unknown and (unknown := [other for other in state.unknown.values() if not other.late]):
        told = _as_shown(unknown, call, selection)
        sections.append(f"These calls are in doubt: their outcome is unknown. Do not repeat them.\n{told}")
    if waiting := _gated_beside(run, call):
        told = _as_shown(waiting, call, selection)
        sections.append(f"These calls are still open, and may be waiting for approval.\n{told}")
    return "\n".join(sections)


def _as_shown(calls: list[Call], edge: Call, selection: Selection | None) -> str:
    """Each call by its name, with its arguments only if the view shows them, and as the view rewrote them."""
    frame = (edge.rescues or edge).frame
    shown = picked(selection, frame.window, frame.history) if selection and not selection.bare else []
    arguments = {made.id: made.arguments for message in shown for made in message.calls}
    lines = []
    for call in calls[-_MOST_LISTED:]:
        if (given := arguments.get(call.id) if call.arguments else {}) is None:
            lines.append(fence(call.seat.agent, "call", call.name))
        else:
            lines.append(
                _mention(call.seat.agent, call.name, call.arguments if given == call.first_arguments else given)
            )
    return "\n".join(lines)


def _gated_beside(run: Run, call: Call | None) -> list[Call]:
    """The open approvals of those whom this call works for. Those of other workers are not its business."""
    found = []
    while call is not None:
        member = run.team.members.get(call.seat.agent)
        if member is not None and member.toolsets:
            member = run.lookup.equipped.get((call.frame, member), member)
        gates = member.actions if member is not None and member.has_gates else {}
        for other in call.frame.calls() if gates or run.state.pauses else ():
            paused = other.pause is not None and other.pause.kind == "approval"
            begun = other.result or other.attempts or other.problem or other.is_move
            if other is not call and (paused or (not begun and other.name in gates and gates[other.name].approval)):
                found.append(other)
        call = call.frame.call
    return found


async def announce(run: Run, link: Link, payload: Any, context: Context) -> tuple[Write, ...]:
    """Call `on_transfer`, and give what it wrote."""
    signature, fn = link.callback, link.edge.on_transfer
    if signature is None or fn is None:
        return ()
    if signature.contexts:
        args, kwargs = signature.bind(dict.fromkeys(list(signature.parameters)[:1], payload), context)
        await run.callback(fn, *args, **kwargs)
    else:
        await run.callback(fn, payload)
    return context._writes()
