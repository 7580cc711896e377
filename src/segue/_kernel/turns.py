"""Transitions that come from outside the tree: a conversation's start, messages, decisions, and a turn's two ends."""

from msgspec.structs import replace

from . import events as ev
from . import grants
from .content import followed_by, text_of
from .frames import Call, Frame, Seat, State, TurnState
from .messages import Message
from .moves import reopen, unwind
from .pauses import REPEAT, Pause

USER = "user"


def opened(state: State, event: ev.Opened) -> None:
    if state.nonce:
        State.__init__(state)
        state.grants = ()
    state.nonce, state.owner, state.keyed = event.nonce, event.owner, event.keyed
    state.metadata, state.created = event.metadata, event.at


def forked(state: State, event: ev.Forked) -> None:
    state.nonce, state.created, state.source = event.nonce, event.at, event.source
    state.parked = True
    state.pauses.clear()
    unspent = [
        grant for grant in state.grants if grant.call.decision is grant.decision and grant.call.id in state.calls
    ]
    state.grants = [grant for grant in state.grants if grant not in unspent]
    state.unknown.update((call.id, call) for grant in unspent for call in grant.cleared)
    for grant in state.grants:
        grant.borrowed = True

    def own(call: Call, pause: Pause) -> Pause:
        pause = replace(pause, id=state.pause_id(int(pause.id.rpartition("-")[2])), fork=event.source)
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


def _unpause(state: State, pause: str) -> Call:
    call = state.pauses.pop(pause)
    del state.raised[call.id]
    call.decided, call.pause = call.pause, None
    for meter in call.meters:
        if meter.edge and meter.resting is not None:  # Other branches may have kept the clock going.
            meter.since, meter.resting = meter.since + state.clock - meter.resting, None
    assert state.turn is not None
    state.turn.status = "running"
    return call


def _close_all(state: State) -> None:
    for frame in state.frames.values():
        frame.closing = True


def received(state: State, event: ev.Received) -> None:
    if event.key:
        state.keys[event.key] = (event.content, state.turn if event.answers else None)
    if event.answers:
        call = _unpause(state, event.answers)
        call.decision = ev.Decided(call.id, event.answers, "answered", event.by or USER, content=event.content)
        state.root.data = {**state.root.data, **event.state}
        return
    state.inbox.append(event)
    if event.closes:
        _close_all(state)
    for pause in event.withdraws:
        frame: Frame | None = _unpause(state, pause).frame
        while frame is not None:
            frame.closing = True
            frame = frame.call.frame if frame.call else None


def decided(state: State, event: ev.Decided) -> None:
    if event.pause not in state.pauses:
        _settle_standing_doubt(state, event)
        return
    call = _unpause(state, event.pause)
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
    state.ready[call] = state.ready[call.frame] = None


def _settle_standing_doubt(state: State, event: ev.Decided) -> None:
    call = state.unknown.pop(event.call)
    said = f"{event.by} confirmed that an earlier call to {call.name}, whose outcome was unknown, "
    if event.verdict == "happened":
        note = Message("user", followed_by(event.content, said + "happened."), call.name, "note")
    else:
        note = Message("user", said + "did not happen.", kind="note")
    state.root.history.append(note)


def _deliver(root: Frame, event: ev.Received) -> None:
    if root.heard:
        root.inputs, root.heard = [], False
    root.inputs.append(len(root.history))
    root.history.append(Message("user", event.content))
    if event.state:
        root.data = {**root.data, **event.state}


def began(state: State, event: ev.Began) -> None:
    root, message = state.root, state.inbox.pop(0)
    root.turn_start = len(root.history)
    _deliver(root, message)
    if not root.stack or root.flow is not None or event.flow is not None:
        root.stack = [Seat(event.path[0], root.window)]
        root.reseat()
    if state.turn is not None:
        root.start_work()
        root.outcome = root.failure = None
        root.closing = root.compacted = False
        root.strikes, root.rung = 0, ""
    root.flow, root.base = event.flow, root.data
    root.stirred = root.routing = True
    for seat in root.stack:
        seat.fresh, seat.moves_off, seat.ran_from = True, False, 0
        if seat.above:
            seat.above = ()
            root.reseat()
        for edge in (seat.via, seat.back):
            if edge is not None:
                edge.base, edge.rung, edge.tries = root.data, 0, 0
    for meter in root.meters:
        meter.reset(meter.limits if meter.edge else event.budget, state.clock)
    state.turn = TurnState(event.seq, root.data)
    state.turns += 1
    if message.key:
        state.keys[message.key] = (message.content, state.turn)
    state.ready[root] = None


def resumed(state: State, event: ev.Resumed) -> None:
    turn, root = state.turn, state.root
    if event.budget is not None:
        state.meter.limits, state.meter.spent, state.meter.refused = event.budget, "", 0
    if turn is None or turn.status not in ("failed", "stopped") or state.inbox:
        return
    if turn.status == "stopped" and root.flow is None and root.batch is None and event.budget is not None:
        note = "The budget was raised. Go on with what was left undone."
        root.history.append(Message("user", note, kind="note"))
    turn.status, turn.end = "running", None
    if root.failure is not None:
        for edge in root.ladders():
            edge.rung = edge.tries = 0
    reopen(state, root, True)


def cancelled(state: State, event: ev.Cancelled) -> None:
    if state.turn is None or state.turn.status not in ("running", "paused"):
        if state.turn is not None and state.turn.cancelling and not state.inbox:
            state.turn.cancel = event
            return
        state.turn = TurnState(event.seq, state.root.data)
        state.root.outcome = None
    for pause in list(state.pauses):
        _unpause(state, pause)
    state.turn.status, state.turn.cancelling, state.turn.cancel = "running", True, event
    _close_all(state)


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
            unwind(root, 1, "closed", "The turn was ended by a tool.")
        if event.content and not (outcome is not None and outcome.said):
            root.history.append(Message("assistant", event.content, speaker))
            turn.said.append(text_of(event.content))
        if (lender := root.stack[-1].lender) is not None:
            root.stack[-1] = lender
            root.reseat()
    if turn.cancelling:
        # Stored messages are kept, but a cancelled conversation must not act on them by itself.
        while state.inbox:
            message = state.inbox.pop(0)
            _deliver(root, message)
            if message.key:
                state.keys[message.key] = (message.content, turn)
    turn.stack, turn.data = root.names, root.data
