"""Transitions of the floor: joins, moves, and the rungs of a failure ladder."""

from itertools import takewhile

from msgspec.structs import replace

from . import events as ev
from . import wording
from .budget import Meter
from .clipping import clipped
from .content import Content, followed_by, text_of
from .frames import Call, Frame, Outcome, Seat, State
from .grants import after
from .messages import MOVES, Edit, Message, Return, Setback, ToolCall
from .selection import Window, selected
from .writes import Data, written


def open_call(state: State, frame: Frame, made: ToolCall) -> Call:
    is_move = made.kind in MOVES
    call = state.calls[made.id] = Call(
        made.id, made.name, made.kind, made.target, made.arguments, made.arguments, made.problem, made.confirm, is_move,
        frame, frame.frame_id, frame.stack[-1], frame.path, frame.names, frame.meters, frame.data, frame.apart,
    )  # fmt: skip
    state.numbered += 1
    if not is_move:
        frame.open += 1
    elif not frame.closing:  # A move waits for its frame's join, unless it is to be dismissed.
        return call
    state.ready[call] = None
    return call


def did_work(batch: list[Call]) -> bool:
    """Whether a tool or a delegate ran, other than a tool whose whole result is a handoff."""
    for call in batch:
        if call.result is not None and (call.attempts or call.kind == "question") and call.result.then != "handoff":
            return True
    return False


def results(batch: list[Call], event: ev.Joined) -> list[Message]:
    """What a join adds to history, in call order. An open detour gets its result when it returns."""
    messages = []
    for call in batch:
        agent, result = call.seat.agent, call.result
        if result is not None:
            kind = "move" if call.is_move or result.then == "handoff" else ""
            message = Message("tool", result.content, agent, kind, (), call.id, call.name, result.error)  # type: ignore[arg-type]
            if note := event.notes.get(call.id):
                edit = Edit(call.arguments, text_of(result.content)) if call.edited else None
                message = replace(message, content=followed_by(result.content, note), _facts=edit)
            if call.kind == "question" and not result.error:
                message = replace(message, question=str(call.arguments.get("question")))
            messages.append(message)
        elif isinstance(event, ev.Moved) and (event.move != "detour" or event.status):
            messages.append(Message("tool", wording.NOW_WITH.format(event.to), agent, "move", (), call.id, call.name))
    return messages


def as_run(reply: Message, arguments: dict[str, Data]) -> Message:
    """`reply` with the arguments that its calls ran with, which are given by id."""
    return replace(reply, calls=tuple(replace(c, arguments=arguments.get(c.id, c.arguments)) for c in reply.calls))


def joined(state: State, event: ev.Joined) -> Call | None:
    """Close the batch, and give the call that the event singles out."""
    frame = state.frames[event.frame]
    batch, chosen = frame.batch, None
    if batch is None:
        batch, frame.unjoined = frame.to_join(), {}
    elif (edge := batch[0].rescues) is None:
        if event.arguments:
            frame.history[frame.reply_start] = as_run(frame.history[frame.reply_start], event.arguments)
        for message in results(batch, event):
            if message.question is not None:  # The asker's input guards have seen this answer, and no others have.
                frame.inputs.append(len(frame.history))
                frame.seen["guard", message.author, str(len(frame.history))] = None
            frame.history.append(clipped(state, message) if state.result_chars else message)
        if did_work(batch):
            frame.moves.clear()
    elif edge is frame.call and event.ending:
        frame.data = frame.base  # what the failed worker wrote goes with it
    frame.batch = None
    singled = event.call if isinstance(event, ev.Moved) else event.ending
    for call in batch:
        if call.id == singled:
            chosen = call
        if call.result is None:
            del state.calls[call.id]
        elif call.result.writes:
            frame.data = written(frame.data, event.writes.get(call.id, call.result.writes))
            if call.place and call.id in event.notes:
                call.problem = event.notes[call.id]
    if event.bounced:
        frame.stack[-1].moves_off = True
    if event.ending and chosen is not None and chosen.result is not None:
        result = chosen.result
        ended_by = result.then if result.then in ("exit", "break") and chosen.kind == "tool" else "answer"
        back = frame.stack[-1].back
        returns = back is not None and (chosen.rescues is back or frame.call not in (None, chosen.rescues))
        frame.outcome = Outcome(result.content, result.json, ended_by, returns=returns and ended_by == "answer")
    return chosen


def moved(state: State, event: ev.Moved) -> None:
    frame = state.frames[event.frame]
    sender = frame.stack[-1]
    call = joined(state, event)
    frame.outcome = None
    frame.strikes = 0
    frame.moves[sender.agent, event.move, event.to] = None
    if event.writes:  # An `on_transfer` callback's writes are filed under the empty call id.
        frame.data = written(frame.data, event.writes.get("", ()))
    if event.status:
        depth = max(i for i, seat in enumerate(frame.stack[:-1]) if seat.agent == event.to)
        unwind(frame, depth + 1, event.status, event.content, quiet=event.quiet)
        if event.notice:
            frame.history.append(Message("user", event.notice, kind="note", to=event.to))
        return
    assert call is not None
    for meter in frame.meters:
        meter.transfers += 1
    window = frame.window
    if event.selection is not None:
        window = Window(selected(event.selection, window, frame.history), len(frame.history))
    if event.notice:
        frame.history.append(Message("user", event.notice, kind="note", to=event.to))
    request = "" if event.quiet else event.content
    frame.history.append(Message("user", request, sender.agent, "transfer", tool=event.move, to=event.to))
    seat = Seat(event.to, window)
    seat.allowed, seat.summarize, seat.ran_from = event.allowed, event.summarize, len(frame.ran)
    call.base = frame.data
    if call.is_move:
        seat.via = call
    if event.move == "detour":
        seat.back, call.shows = call, event.shows
        frame.stack.append(seat)
    else:
        seat.back, seat.lender = sender.back, sender.lender or (None if event.sticky else sender)
        frame.stack[-1], frame.former = seat, sender
        if len(frame.meters) > 1:
            seat.above = _above(sender, event.to)
    if event.budget is not None:
        call.meter = Meter(call.id, event.budget, state.clock, len(call.path) + (event.move == "detour"))
    frame.reseat()


def _above(sender: Seat, to: str) -> tuple[Call, ...]:
    """The handoffs with budgets that a further one is under. A branch ends when its own sender has the floor again."""
    edges = [edge for edge in (*sender.above, sender.via) if edge and edge.meter and edge.kind == "handoff"]
    return tuple(takewhile(lambda edge: edge.seat.agent != to, edges))


def unwind(
    frame: Frame, keep: int, status: str, summary: Content, setback: Setback | None = None, quiet: bool = False
) -> None:
    """Pop seats until `keep` are left, and give each open detour its result."""
    agent = frame.stack[-1].agent
    while len(frame.stack) > keep:
        call = frame.stack.pop().back
        assert call is not None
        back = Return(agent, status, call.shows, quiet)
        frame.history.append(
            Message(
                "tool", summary, call.seat.agent, "", (), call.id, call.name, status == "failed",
                back=back, _facts=setback,
            )
        )  # fmt: skip
    frame.reseat()


def climbed(state: State, event: ev.Climbed) -> None:
    frame = state.frames[event.frame]
    edge = next(edge for edge in frame.ladders() if edge.id == event.edge)
    frame.rung = f"{event.rung} {event.name}".rstrip()
    if event.rung == "retry":
        edge.tries = edge.tries + 1 if edge.rung == event.index else 1
        edge.rung = event.index
        reopen(state, frame, False)
        return
    edge.rung, edge.tries = event.index + 1, 0
    setback = _setback(frame)
    frame.failure, frame.strikes = None, 0
    if event.call is not None:
        stand_in(state, frame, edge, event.index, event.call)
    elif event.rung == "take_back":
        _take_back(frame, edge, event.notice, setback)
    else:
        seat = frame.stack[-1]
        frame.stack[-1] = relief = Seat(event.name, seat.window)
        frame.former = frame.former if seat.personal else seat
        relief.via, relief.back, relief.lender = seat.via, seat.back, seat.lender
        relief.allowed, relief.ran_from, relief.above = seat.allowed, seat.ran_from, seat.above
        frame.history.append(Message("user", event.notice, kind="note", to=event.name, _facts=setback))
        if edge.meter is not None:
            edge.meter.reset(state.clock)
        frame.reseat()


def stand_in(state: State, frame: Frame, edge: Call, index: int, made: ToolCall) -> None:
    """Open a call whose result is the frame's answer to `edge`."""
    call = open_call(state, frame, made)
    call.rescues, call.index, call.content, call.meters = edge, index, edge.content, edge.meters
    if edge is frame.call:
        call.base = frame.base
        if call.kind == "delegate":
            call.path, call.names = edge.path, edge.names
    frame.batch = [call]
    frame.siblings.clear()


def _setback(frame: Frame) -> Setback | None:
    if frame.failure is None or not frame.stack:
        return None
    seat = frame.stack[-1]
    ran = tuple(ToolCall("", each.result.tool, each.arguments) for each in frame.ran[seat.ran_from :])
    return Setback(seat.agent, frame.failure.error, ran)


def _take_back(frame: Frame, edge: Call, notice: str, setback: Setback | None) -> None:
    frame.data = edge.base
    if edge.kind == "detour":
        unwind(frame, len(frame.stack) - 1, "failed", notice, setback)
    else:
        frame.stack[-1] = edge.seat
        frame.history.append(Message("user", notice, kind="note", to=edge.seat.agent, _facts=setback))
        frame.reseat()


def reopen(state: State, failed: Frame, by_hand: bool) -> None:
    """Make a failed frame ready to try again from the step that failed. Only a person reopens what one rejected."""
    frames = [failed]
    for frame in frames:
        culprits = frame.failure.calls if frame.failure else ()
        frame.failure, frame.strikes, frame.compacted = None, 0, False
        state.ready[frame] = None
        for call in [call for call in frame.steps.values() if call.id in culprits or (by_hand and call.refused)]:
            rejected = call.decided is not None and not call.attempts
            if (
                call.place not in frame.steps
                or call.problem
                or call.withdrawn
                or _took_effect(call)
                or (rejected and not by_hand)
            ):
                continue
            rewind(frame, call.place)
            call.result, call.rung, call.tries, call.refused = None, 0, 0, False
            state.calls[call.id] = call
            state.ready[call] = None
            frame.open += 1
            if (child := call.child) is not None:
                frame.ran = [ran for ran in frame.ran if ran not in child.ran]
                child.done = False
                state.frames[call.id] = child
                frames.append(child)


def rewind(frame: Frame, to: str) -> list[Call]:
    """Take out the steps after `to`. They belong to a run that no longer happens, but are not done twice."""
    later = [frame.steps.pop(place) for place in list(frame.steps) if after(place, to)]
    frame.won = {place: index for place, index in frame.won.items() if not after(place, to)}
    frame.spare += tuple(step for step in later if step.kind != "question" and _did_something(step))
    return later


def _did_something(step: Call) -> bool:
    return _took_effect(step) or step.earlier is not None or (step.child is not None and bool(step.child.ran))


def _took_effect(call: Call) -> bool:
    result = call.result
    return result is not None and (not result.error or result.ran or result.unknown)
