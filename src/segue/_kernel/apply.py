"""The fold. `apply` changes the state in place, reads no declaration, runs no user code, and marks what it touched.

The state is whole after every event, because a crash or a fork can fall between any two. This file holds the
transitions of models and calls; `turns`, `moves`, `inbox`, `people` and `tasks` hold the others.
"""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from . import events as ev
from . import inbox, moves, people, tasks, turns, wording
from .budget import Meter, Tally
from .content import followed_by, text_of
from .frames import Call, Frame, Outcome, Ran, Seat, State
from .messages import Message, Tokens, ToolCall
from .pauses import INTERRUPTED, Pause
from .renaming import renamed
from .rules import is_for_user
from .selection import Window, selected
from .writes import written

MAX_FREE = 500
"""Replies without a model call that one turn gets beside its budget. A loop of cached replies must end too."""


def apply(state: State, event: ev.Event) -> None:
    at = event.at
    if (kind := event.__class__) in _UNTIMED:
        state.parked &= kind in _BESIDE
    elif at > state.at:
        state.clock += at - state.at
    _TRANSITIONS[kind](state, event)
    state.seq = event.seq
    state.at = at


def fold(events: Iterable[ev.Event], state: State | None = None) -> State:
    state = state or State()
    for event in events:
        apply(state, event)
        state.ready.clear()
    return state


def _charge(frame: Frame, tokens: Tokens) -> None:
    usage = frame.meters[0].usage.setdefault(frame.names[-1], Tally())
    usage.input_tokens += tokens.input
    usage.output_tokens += tokens.output
    for meter in frame.meters:
        meter.tokens += tokens.input + tokens.output
    if tokens.usd or tokens.cached or tokens.reasoning:
        usage.cached_tokens += tokens.cached
        usage.reasoning_tokens += tokens.reasoning
        usage.usd += tokens.usd
        for meter in frame.meters:
            meter.usd += tokens.usd


def _open_batch(state: State, frame: Frame, calls: tuple[ToolCall, ...]) -> None:
    frame.siblings.clear()
    batch = frame.batch = []
    runnable = False
    for call in calls:
        batch.append(moves.open_call(state, frame, call))
        runnable |= not call.problem
    frame.strikes = 0 if runnable else frame.strikes + 1


def _asked(state: State, event: ev.Asked) -> None:
    frame = state.frames[event.frame]
    agent = frame.stack[-1].agent
    frame.meters[0].usage.setdefault(agent, Tally()).model_calls += 1
    for meter in frame.meters:
        meter.model_calls += 1
    frame.heard = True
    frame.routing = False
    if event.note:
        frame.history.append(Message("user", event.note, kind="note", to=agent))
    if (event.instructions or event.tools) and not event.summary:
        instructions, tools = state.prompts.get(agent, ("", ""))
        state.prompts[agent] = (event.instructions or instructions, event.tools or tools)


def _intercepted(state: State, event: ev.Intercepted) -> None:
    """`Asked` has counted one model call. Middleware may make more, or none."""
    if event.call or not (event.again or event.what == "answered"):
        return
    frame = state.frames[event.frame]
    turns, more = frame.meters[0], 1 if event.again else -1
    turns.usage.setdefault(frame.stack[-1].agent, Tally()).model_calls += more
    turns.free += not event.again
    for meter in frame.meters if event.again or turns.free <= MAX_FREE else ():
        meter.model_calls += more


def _limited(state: State, event: ev.Limited) -> None:
    state.result_chars = event.result_chars


def _replied(state: State, event: ev.Replied) -> None:
    frame = state.frames[event.frame]
    seat = frame.stack[-1]
    _charge(frame, event.tokens)
    seat.tokens = event.tokens.input
    frame.compacted = False
    if event.correction:
        frame.strikes += 1
        if event.text:
            frame.history.append(Message("assistant", event.text, seat.agent, "draft"))
        frame.history.append(Message("user", event.correction, kind="note", to=seat.agent))
        return
    if not event.text and not event.calls:
        return
    seat.fresh = False
    frame.reply_start = len(frame.history)
    frame.history.append(Message("assistant", event.text, seat.agent, "", event.calls, opaque=event.opaque))
    if event.hosted or event.citations:
        frame.history[-1] = replace(frame.history[-1], hosted=event.hosted, citations=event.citations)
        if state.turn is not None:
            state.turn.citations = tuple(dict.fromkeys(state.turn.citations + event.citations))
    if event.text and frame.call is None and state.turn is not None:
        state.turn.said.append(event.text)
        state.told.append(event)
    if event.calls:
        _open_batch(state, frame, event.calls)
    else:
        frame.strikes = 0
        frame.outcome = Outcome(
            event.text, False, "answer", True, frame.call is not None and len(frame.stack) > 1, event.finish
        )


def _concluded(state: State, event: ev.Concluded) -> None:
    frame = state.frames[event.frame]
    frame.strikes = 0
    frame.outcome = Outcome(event.text, said=True, returns=frame.call is not None and len(frame.stack) > 1)


def _withheld(state: State, event: ev.Withheld) -> None:
    frame = state.frames[event.frame]
    agent = frame.stack[-1].agent
    frame.withheld |= {(agent, digest) for digest in event.digests}
    frame.refused_at = len(frame.history)
    frame.window.readers.pop(agent, None)
    for seat in frame.stack:
        for each in (seat, seat.lender, seat.via.seat if seat.via else None):  # the floor may go back to these
            if each is not None:
                each.window.readers.pop(agent, None)


def _routed(state: State, event: ev.Routed) -> None:
    frame = state.frames[event.frame]
    agent = frame.stack[-1].agent
    frame.seen["router", agent] = None
    frame.routing = event.call is not None
    if event.call is not None:
        frame.reply_start = len(frame.history)
        frame.history.append(Message("assistant", "", agent, calls=(event.call,)))
        _open_batch(state, frame, (event.call,))


def _guarded(state: State, event: ev.Guarded) -> None:
    frame = state.frames[event.frame]
    if event.call:
        if event.arguments is not None:
            call = state.calls[event.call]
            call.arguments, call.edited = event.arguments, "guard"
        return
    if event.stage == "input":
        frame.seen["guard", frame.stack[-1].agent, str(event.index)] = None
        if event.verdict != "pass":
            _rewrite(frame, event.index, wording.BLOCKED if event.verdict == "block" else event.content)
        if event.verdict == "block" and _is_beside_the_point(frame, event.index):
            # The user is told nothing of it. A turn that has nothing else to answer ends.
            if frame.call is None and all(m.content == wording.BLOCKED for m in frame.history[frame.turn_start :]):
                frame.outcome, frame.heard = Outcome("", ended_by="blocked"), True
            return
    if event.verdict == "block":
        frame.heard = True
        frame.outcome = Outcome(event.reason, ended_by="blocked")


def _is_beside_the_point(frame: Frame, index: int) -> bool:
    """Whether an input is not what the user waits to have answered: a notice, or a message that another follows."""
    later = (frame.history[place] for place in frame.inputs if place > index)
    return frame.history[index].kind == "notice" or any(each.role == "user" and not each.kind for each in later)


def _rewrite(frame: Frame, index: int, content: Any) -> None:
    """Replace a message, and the copies of it that travelled with a move, as a router's request does."""
    history, text = frame.history, frame.history[index].text
    old = history[index:]
    history[index] = replace(old[0], content=content)
    for place, message in enumerate(old[1:], index + 1):
        if message.kind == "transfer" and message.content == text:
            history[place] = replace(message, content=text_of(content))
        elif any(call.arguments == {"request": text} for call in message.calls):
            clean = {"request": text_of(content)}
            calls = (replace(c, arguments=clean) if c.arguments == {"request": text} else c for c in message.calls)
            history[place] = replace(message, calls=tuple(calls), opaque=None)
    new = dict(zip(map(id, old), history[index:], strict=True))
    for window in {frame.window, *(seat.window for seat in frame.stack)}:
        if window.start > index:
            window.seed = [
                replace(m, content=content) if m.role == "user" and m.content == old[0].content else new.get(id(m), m)
                for m in window.seed
            ]
        if window.read > index:
            window.readers.clear()


def _summarized(state: State, event: ev.Summarized) -> None:
    frame = state.frames[event.frame]
    _charge(frame, event.tokens)
    if event.selection is not None:
        seat = frame.stack[-1]
        window = Window(selected(event.selection, seat.window, frame.history), len(frame.history))
        if seat.window is frame.window:
            frame.window = window
        seat.window, seat.summarize, seat.tokens = window, None, 0
        frame.compacted = True


def _called(state: State, event: ev.Called) -> None:
    frame = state.frames[event.frame]
    if not frame.open:
        frame.siblings.clear()
    if event.place in frame.steps:  # A fork asks a question again.
        gone = [frame.steps[event.place], *moves.rewind(frame, event.place)]
        state.grants = [grant for grant in state.grants if grant.call.kind != "question" or grant.call not in gone]
    call = frame.steps[event.place] = moves.open_call(state, frame, event.call)
    call.place, call.site = event.place, event.site
    call.content = event.content
    for old in frame.spare:
        if (old.name, old.first_arguments) == (call.name, call.arguments) and (
            old.site == call.site or old.place == call.place
        ):
            call.earlier, frame.spare = old.result, tuple(other for other in frame.spare if other is not old)
            break


def _started(state: State, event: ev.Started) -> None:
    call = state.calls[event.call]
    call.running = True
    call.idempotent = event.idempotent
    call.decision = None
    call.attempts += 1
    call.meters[0].usage.setdefault(call.seat.agent, Tally()).tool_calls += 1
    for meter in call.meters:
        meter.tool_calls += 1


def _delegated(state: State, event: ev.Delegated) -> None:
    call = state.calls[event.call]
    parent = call.frame
    call.decision = None
    call.attempts += 1
    if event.task:
        call = tasks.assign(state, call, event)
    meters = call.meters
    if event.budget is not None:
        call.meter = Meter(call.id, event.budget, state.clock, len(call.path) + 1)
        meters = (*meters, call.meter)
    data = call.base
    if event.writes:
        data, call.announced = written(data, event.writes), event.writes
    frame = call.child = state.frames[call.id] = Frame(call, call.id, data, data, meters, meters, call.apart)
    nth = parent.siblings[event.to] = parent.siblings.get(event.to, 0) + 1
    if nth > 1:
        frame.mark = f"#{nth}"
    if call.task is not None and call.task.history:
        frame.history, frame.window = call.task.history, call.task.window
    elif event.selection is not None:
        source = (call.rescues or call).frame
        frame.history += selected(event.selection, source.window, source.history)
    if event.notice:
        frame.history.append(Message("user", event.notice, kind="note"))
    frame.turn_start = len(frame.history)
    frame.inputs.append(frame.turn_start)
    frame.history.append(Message("user", event.content))
    seat = Seat(event.to, frame.window)
    seat.allowed, seat.summarize = event.allowed, event.summarize
    frame.stack.append(seat)
    frame.flow = event.flow
    frame.reseat()
    state.ready[frame] = None


def _settled(state: State, event: ev.Settled) -> None:
    call = state.calls.pop(event.call)
    frame = call.frame
    call.result = event
    call.decision = None
    if call.child is not None:
        call.child.done = True
        del state.frames[call.id]
        if call.task is not None:
            tasks.settled(call, call.child, event)
            if call.origin is not None:
                call.child, state.ready[call] = None, None
                return
        frame.ran += call.child.ran
        if (
            not (event.error and call.place) or call.task
        ):  # a flow's failed step may be tried again from where it failed
            call.child = None
    elif call.attempts:
        frame.ran.append(Ran(call.seat.agent, call.arguments, event))
    call.running = False
    if state.pauses:
        _rest(state, call)
    if state.extended:
        _side_effects(state, call, event)
    if event.unknown:
        _stand_in_doubt(state, call, event)
    if not call.is_move:
        frame.open -= 1
    if call.place:
        call.refused = event.error and bool(state.meter.spent)
        for meter in call.meters:
            meter.refused += event.error and bool(meter.spent)
        if event.writes:
            frame.unjoined[call.id] = call
    state.ready[frame] = None


def _side_effects(state: State, call: Call, event: ev.Settled) -> None:
    tasks.undefer(state, call)
    for nth, post in enumerate(event.posts):
        inbox.posted(state, post, call.meters[0], call.frame.task, nth)
    if event.collects:
        waiting = call.frame.waiting
        waiting.remove(next(item for item in reversed(waiting) if item.task == event.collects))


def _stand_in_doubt(state: State, call: Call, event: ev.Settled) -> None:
    if call.id not in state.unknown:  # Otherwise it has the doubt that was open when the turn was cancelled.
        id = state.pause_id(event.seq)
        call.decided = Pause(
            id, "in_doubt", call.names, call.name, call.arguments, INTERRUPTED, True, event.at, None, state.source
        )
    state.unknown[call.id] = call


def _rest(state: State, call: Call) -> None:
    for meter in call.meters:
        meter.resting = state.clock


def _late(state: State, event: ev.Late) -> None:
    if call := state.unknown.get(event.call):
        call.late = True
    said = wording.LATE.format(event.tool, "failed" if event.error else "finished")
    state.root.history.append(Message("user", followed_by(event.content, said), event.tool, "note"))


def _paused(state: State, event: ev.Paused) -> None:
    call = state.calls[event.call]
    call.pause = event.pause
    call.decision = None
    state.pauses[event.pause.id] = call
    state.raised[call.id] = event.seq
    _rest(state, call)
    if event.pause.kind == "in_doubt":
        state.unknown[call.id] = call
    elif is_for_user(event.pause):
        state.told.append(event)
        # A turn whose question has no schema was stored without it among its messages, and reads as it did.
        if not call.apart and event.pause.schema is not None and (turn := state.turn) is not None:
            turn.questions += (len(turn.said),)
            turn.said.append(event.pause.reason)


def _finished(state: State, event: ev.Finished) -> None:
    state.frames[event.frame].outcome = Outcome(event.content, event.json, event.then or "answer")


def _failed(state: State, event: ev.Failed) -> None:
    frame = state.frames[event.frame]
    frame.failure, frame.error = event, event.error
    frame.outcome = frame.batch = None
    if frame is state.root and (claim := state.person) is not None and not claim.operator:
        state.person, frame.closing = None, ""  # Nobody claimed the seat in time.


def _spent(state: State, event: ev.Spent) -> None:
    for meter in state.frames[event.frame].meters:
        if meter.edge == event.edge:
            meter.spent = event.limit


def _extended(state: State, event: ev.Extended) -> None:
    state.extended = True


def _delivered(state: State, event: ev.Delivered) -> None:
    """With no letter, it says that steps were under way until now, so that the time counts."""
    if not event.letter:
        state.clock += max(0.0, event.at - state.at)
    elif state.keyed:
        state.keys[inbox.LETTER_KEY + event.letter] = ("", event.seq)


def _nothing(state: State, event: ev.Event) -> None:
    pass


# These arrive after a wait that the turn's `seconds` does not count.
_FROM_OUTSIDE = {ev.Opened, ev.Redacted, ev.Forked, ev.Renamed, ev.Received, ev.Resumed, ev.Cancelled, ev.Decided,
                 ev.Late, ev.Posted, ev.Fired, ev.Released, ev.Endorsed, ev.Recalled, ev.Taken}  # fmt: skip

# Nor do these count, but they do not tell a fork to go on.
_BESIDE = {ev.Extended, ev.Delivered, ev.Dropped, ev.Imported, ev.Said}
_UNTIMED = _FROM_OUTSIDE | _BESIDE

_TRANSITIONS: dict[type[ev.Event], Callable[[State, Any], object]] = {
    ev.Opened: turns.opened,
    ev.Redacted: turns.opened,
    ev.Forked: turns.forked,
    ev.Renamed: renamed,
    ev.Extended: _extended,
    ev.Delivered: _delivered,
    ev.Received: inbox.received,
    ev.Posted: inbox.posted,
    ev.Fired: inbox.fired,
    ev.Dropped: inbox.dropped,
    ev.Imported: inbox.imported,
    ev.Heard: inbox.heard,
    ev.Seated: people.seated,
    ev.Taken: people.taken,
    ev.Said: people.said,
    ev.Released: people.released,
    ev.Steered: tasks.steered,
    ev.Deferred: tasks.deferred,
    ev.Recalled: tasks.recalled,
    ev.Reported: tasks.reported,
    ev.Won: tasks.won,
    ev.Endorsed: turns.endorsed,
    ev.Began: turns.began,
    ev.Resumed: turns.resumed,
    ev.Cancelled: turns.cancelled,
    ev.Decided: turns.decided,
    ev.Ended: turns.ended,
    ev.Routed: _routed,
    ev.Guarded: _guarded,
    ev.Asked: _asked,
    ev.Intercepted: _intercepted,
    ev.Limited: _limited,
    ev.Replied: _replied,
    ev.Summarized: _summarized,
    ev.Withheld: _withheld,
    ev.Concluded: _concluded,
    ev.Called: _called,
    ev.Started: _started,
    ev.Delegated: _delegated,
    ev.Settled: _settled,
    ev.Late: _late,
    ev.Paused: _paused,
    ev.Joined: moves.joined,
    ev.Moved: moves.moved,
    ev.Finished: _finished,
    ev.Failed: _failed,
    ev.Climbed: moves.climbed,
    ev.Spent: _spent,
    ev.Emitted: _nothing,
    ev.Erased: _nothing,
}
