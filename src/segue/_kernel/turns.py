"""Transitions that come from outside the tree: a conversation's start, decisions, and a turn's two ends."""

from msgspec.structs import replace

from . import events as ev
from . import grants, wording
from .budget import Meter, loan
from .closing import close, rouse, unpause
from .content import followed_by, text_of
from .frames import Call, Frame, Seat, State, TurnState
from .inbox import break_silence, deliver, file_notices
from .messages import Message
from .moves import reopen, unwind
from .pauses import REPEAT, Pause
from .rules import is_for_user, is_open
from .writes import Data


def opened(state: State, event: ev.Opened) -> None:
    if state.nonce:
        vars(state).clear()
        State.__init__(state)
    state.nonce, state.owner, state.keyed = event.nonce, event.owner, event.keyed
    state.metadata, state.created = event.metadata, event.at


def forked(state: State, event: ev.Forked) -> None:
    state.nonce, state.created, state.source = event.nonce, event.at, event.source
    state.parked, state.timers = True, {}
    state.pauses.clear()
    unspent = [
        grant for grant in state.grants if grant.call.decision is grant.decision and grant.call.id in state.calls
    ]
    state.grants = [grant for grant in state.grants if grant not in unspent]
    state.unknown.update((call.id, call) for grant in unspent for call in grant.cleared)
    for grant in state.grants:
        grant.borrowed = True

    def own(call: Call, pause: Pause) -> Pause:
        pause = replace(pause, id=state.pause_id(int(pause.id.rpartition("-")[2])), fork=event.source, approved_by=())
        call.vouched = None
        return grants.in_fork(state, call, pause) if event.marks else pause

    for call in state.calls.values():
        call.idempotent = False  # under a new key, a second run would be a second effect
        if call.decision is not None and call.decided is not None:
            call.pause, call.arguments, call.decision = call.decided, call.decided.arguments, None
            call.edited = "" if call.arguments == call.first_arguments else "guard"
            if call.pause.kind == "in_doubt":
                state.unknown[call.id] = call
        if call.pause is not None:
            call.pause = own(call, call.pause)
            state.pauses[call.pause.id] = call
            state.raised[call.id] = event.seq
    for call in state.unknown.values():
        if call.result is not None and call.decided is not None:
            call.decided = own(call, call.decided)


def decided(state: State, event: ev.Decided) -> None:
    if event.pause not in state.pauses:
        _settle_standing_doubt(state, event)
        return
    call = unpause(state, event.pause)
    if event.verdict == "answered" and call.decided is not None and is_for_user(call.decided):
        state.told.append(event)
        break_silence(state)
    if event.key:
        state.keys[event.key] = (event.content, event.seq)
    if event.state:
        _set_keys(call, event.state)
    call.decision = event
    state.unknown.pop(call.id, None)
    cleared = []
    if event.verdict == "approved" and call.decided is not None and call.decided.reason.startswith(REPEAT):
        same = (call.name, call.arguments)
        cleared = [c for c in state.unknown.values() if c.result is not None and (c.name, c.arguments) == same]
        for other in cleared:
            del state.unknown[other.id]
    if event.arguments is not None:
        call.arguments, call.edited = event.arguments, "reviewer"
    grants.record(state, call, event, cleared)


def _set_keys(decided: Call, keys: Data) -> None:
    """Set keys for the call and all that is above it. As part of each base too, they are nobody's write."""
    call: Call | None = decided
    while call is not None:
        frame = call.frame
        call.base, frame.data = call.base | keys, frame.data | keys
        call = frame.call


def endorsed(state: State, event: ev.Endorsed) -> None:
    call = state.calls[event.call]
    pause = call.pause
    assert pause is not None
    if event.arguments is not None:
        call.arguments, call.edited, call.vouched = event.arguments, "reviewer", None
        pause = replace(pause, arguments=event.arguments, approved_by=())
    call.pause = replace(pause, approved_by=(*pause.approved_by, event.by))
    call.vouched = (call.vouched or {}) | (event.state or {})


def _settle_standing_doubt(state: State, event: ev.Decided) -> None:
    call = state.unknown.pop(event.call)
    said = wording.CONFIRMED.format(event.by, call.name, event.verdict.replace("_", " "))
    if event.verdict == "happened":
        note = Message("user", followed_by(event.content, said), call.name, "note")
    else:
        note = Message("user", said, kind="note")
    state.root.history.append(note)


def began(state: State, event: ev.Began) -> None:
    root, start = state.root, len(state.root.history)
    waking = state.waking if root.waiting else None
    if event.woken:
        cause = waking.seq if waking else event.seq
        if event.flow is None:
            deliver(state, 0)
            root.turn_start = min(start, root.inputs[-1])
        else:
            deliver(state, waking.seq if waking else 0, True)
            root.turn_start = root.inputs[-1]
    else:
        cause = state.inbox[0].seq
        deliver(state, cause, event.flow is not None)
        root.turn_start = start
        if len(root.history) > start + 1:  # Notices came in with it.
            cause, root.turn_start = (
                min(cause, waking.seq if waking else cause),
                root.history.index(root.request, start),
            )
    if event.woken and (purse := waking.purse if waking else state.meter) is not None:
        meter = purse  # The runtime's own doing gets no new budget, or it could go on for ever.
        meter.since, meter.spent = state.clock, loan(meter).spent
    else:  # The last turn's meter may live on, in its tasks and timers.
        meter = Meter("", event.budget, state.clock, 1)
    state.meter, root.inherited = meter, (meter,)
    if not root.stack or root.flow is not None or event.flow is not None:
        root.stack = [Seat(event.path[0], root.window)]
    if state.turn is not None:
        _start_afresh(state, root)
    root.reseat()
    root.flow, root.base, root.routing = event.flow, root.data, not event.woken
    root.closing = "" if state.person is None else "person"
    state.turn = TurnState(event.seq, cause, meter.usage)
    state.turns += 1
    state.ready[root] = None


def _start_afresh(state: State, root: Frame) -> None:
    root.start_work()
    root.outcome = root.failure = None
    root.compacted, root.strikes, root.steered, root.rung = False, 0, 0, ""
    for seat in root.stack:
        seat.fresh, seat.moves_off, seat.ran_from, seat.above = True, False, 0, ()
        for edge in (seat.via, seat.back):
            if edge is not None:
                edge.base, edge.meters = root.data, (state.meter, *edge.meters[1:])
                if state.person is None:  # Otherwise the ladder is still being climbed, with the person as a rung.
                    edge.rung = edge.tries = 0
                if edge.meter is not None:
                    edge.meter.reset(state.clock)


def resumed(state: State, event: ev.Resumed) -> None:
    turn, root = state.turn, state.root
    if event.budget is not None:
        state.meter.limits, state.meter.spent, state.meter.refused = event.budget, "", 0
    if turn is None or turn.status not in ("failed", "stopped") or state.inbox or state.waking or state.person:
        return
    if turn.status == "stopped" and root.flow is None and root.batch is None and event.budget is not None:
        root.history.append(Message("user", wording.BUDGET_RAISED, kind="note"))
    turn.status, turn.end = "running", None
    if root.failure is not None:
        for edge in root.ladders():
            edge.rung = edge.tries = 0
    reopen(state, root, True)


def cancelled(state: State, event: ev.Cancelled) -> None:
    if not is_open(state):
        waiting = [each.seq for each in state.inbox] + [each.seq for each in state.root.waiting]
        state.turn = TurnState(event.seq, min(waiting, default=event.seq))
        state.root.outcome = None
    assert state.turn is not None
    rouse(state)
    state.turn.cancel = event
    close(state, state.root.walk(tasks=False), "cancel")


def floor_after(root: Frame) -> str:
    """Who will hold the floor once the turn has ended."""
    if not root.stack:
        return ""
    exits = root.outcome is not None and root.outcome.ended_by in ("exit", "break")
    seat = root.stack[0 if exits else -1]
    return (seat.lender or seat).agent


def ended(state: State, event: ev.Ended) -> None:
    turn, root = state.turn, state.root
    assert turn is not None
    turn.status, turn.end = event.status, event
    outcome = root.outcome
    if event.status not in ("paused", "failed") and root.stack and root.batch is None:
        speaker = root.stack[-1].agent
        root.outcome = None
        if outcome is not None and outcome.ended_by in ("exit", "break"):
            unwind(root, 1, "closed", wording.ENDED_BY_TOOL)
        if event.content and not (outcome is not None and outcome.said):
            root.history.append(Message("assistant", event.content, speaker))
            turn.said.append(text_of(event.content))
            state.told.append(event)
        if (lender := root.stack[-1].lender) is not None:
            root.stack[-1] = lender
            root.reseat()
    if turn.cancel is not None:
        # Stored messages are kept, but a cancelled conversation must not act on them by itself.
        _drop_work(state, turn.cancel)
    if root.waiting:
        file_notices(state)
    turn.rested = state.clock


def _drop_work(state: State, cancel: ev.Cancelled) -> None:
    spared = [message for message in state.inbox if message.spared or message.seq in cancel.spared]
    later = [item for item in state.root.waiting if item.seq > cancel.seq]
    state.inbox = [message for message in state.inbox if not (message.spared or message.seq in cancel.spared)]
    state.root.waiting = [item for item in state.root.waiting if item.seq < cancel.seq]
    deliver(state, state.seq)
    state.inbox, state.root.waiting = spared, later
