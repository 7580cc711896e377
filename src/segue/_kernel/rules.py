"""Questions that are put to a fold. Each gives a value, and whoever asked emits the events."""

from collections.abc import Sequence

from .budget import Budget, Meter
from .decide import Step, can_move
from .events import Posted, Until
from .frames import Call, Closing, Frame, Node, State
from .moves import did_work
from .pauses import Pause

MAX_TIMERS = MAX_NOTICES = 1000
_PING_PONG = "Not taken: this move was made earlier in this turn, with no work done since. Answer the user yourself."


def too_deep(call: Call) -> str:
    for meter in call.meters:
        if meter.bars_depth(len(call.path) + 1):
            return f"that would nest agents deeper than the budget allows (depth={meter.limits.depth})"
    return ""


def winner(frame: Frame, claims: Sequence[Call]) -> Call | None:
    """Which call has its way, of a batch's moves and its tools that move, end or fail: one that fails, or the first.

    In a frame that is closing, only a move that a person approved is still open.
    """
    if frame.closing:
        return next((call for call in claims if call.result is None), None)
    for call in claims:
        if call.result is not None and call.result.then == "fail":
            return call
    return claims[0]


def refusal_of_move(frame: Frame, call: Call, move: str, to: str, back: bool) -> str | list[Meter]:
    """Why the floor may not go to `to`, in words or as the budgets that have no transfer left. Empty if it may.

    No budget keeps the floor from going `back` down the stack.
    """
    sender = frame.stack[-1].agent
    if to == sender:
        return "Not taken: you hold the floor already. Answer the user yourself."
    if (sender, move, to) in frame.moves and not did_work(frame.calls()):
        return _PING_PONG
    if back:
        return ""
    if spent := list(filter(Meter.bars_transfer, frame.meters)):
        return spent
    if move == "detour" and (reason := too_deep(call)):
        return f"Not taken: {reason}. Answer the user yourself."
    return ""


def is_open(state: State) -> bool:
    return state.turn is not None and state.turn.status in ("running", "paused")


def gives_room(meter: Meter, budget: Budget | None) -> bool:
    """Whether `budget` raises the limit that has run out."""
    if budget is None or not meter.spent:
        return False
    limit = getattr(budget, meter.spent)
    return limit is None or bool(limit > getattr(meter.limits, meter.spent))


def is_for_user(pause: Pause) -> bool:
    """Whether it is a question that the user is asked, and so part of what was said."""
    return pause.kind == "question" and not pause.hold


def floor_pauses(state: State) -> list[Call]:
    return [call for call in state.pauses.values() if not call.apart]


def on_message(state: State, arrived: int) -> tuple[str, tuple[str, ...]]:
    """The pause that a message answers, or those that it withdraws. It can mean only those raised before it came."""
    seen = [c.pause for c in floor_pauses(state) if c.pause and not c.pause.hold and state.raised[c.id] <= arrived]
    if len(seen) == 1 and (seen[0].takes_message or (seen[0].kind, seen[0].tool) == ("question", "ask_user")):
        return seen[0].id, ()
    return "", tuple(pause.id for pause in seen)


def users_pauses(state: State) -> tuple[str, ...]:
    """The pauses that are not held for a reviewer."""
    return tuple(call.pause.id for call in floor_pauses(state) if call.pause and not call.pause.hold)


def can_steer(state: State) -> bool:
    """Whether a message can still join the turn. One whose answer is out is as good as over."""
    turn, root = state.turn, state.root
    answered = root.outcome is not None and root.outcome.said
    return turn is not None and turn.status == "running" and not answered and root.closing in ("", "steer")


def is_stopping(state: State, frame: Frame) -> bool:
    """Whether a cancel is under way. In a fork it stands still, and doubts about its running tools hold it up."""
    if frame.closing != "cancel" or state.parked:
        return False
    return not any(isinstance(node, Call) and node.pause for node in frame.walk(tasks=False))


def moving_tasks(state: State) -> int:
    """How many of the root's background tasks are not waiting for a person."""
    if state.parked or not state.pauses:
        return 0 if state.parked else len(state.root.working)
    return sum(can_move(state, call) for call in state.root.working.values())


def tasks_alive(state: State) -> int:
    return sum(frame.call is not None and frame.call.task is not None for frame in state.frames.values())


def left_running(state: State) -> bool:
    """Whether something could move. With no writer, that means that its process died."""
    status = state.turn.status if state.turn else "done"
    waiting = status != "paused" and bool(state.inbox or state.waking)
    return status == "running" or waiting or any(can_move(state, call) for call in state.root.working.values())


def resume_due(state: State, budget: Budget | None) -> bool:
    """Whether `resume` has a turn to take up again, besides what was left running."""
    status = state.turn.status if state.turn and state.person is None else "done"
    return status == "failed" or (status == "stopped" and gives_room(state.meter, budget))


def resume_is_recorded(state: State, budget: Budget | None) -> bool:
    """Whether `resume` changes anything, crashes aside: it takes a turn up again, or gives a running one a budget."""
    return resume_due(state, budget) or bool(budget and state.status == "running")


def seat_deadline(state: State) -> float | None:
    claim = state.person
    return None if claim is None or claim.operator or state.parked else claim.deadline


def next_wake(state: State) -> float | None:
    """When the next timer fires, or an unclaimed seat fails."""
    times = [timer.due for timer in state.timers.values()]
    return min(filter(None, [*times, seat_deadline(state)]), default=None)


def next_due(state: State) -> float | None:
    if not (state.timers or state.pauses or state.person):
        return None
    return min(filter(None, [next_wake(state), *(pause.deadline for pause in state.pending)]), default=None)


def reached(state: State, until: Until, seq: int) -> bool:
    """Whether a verb whose command was stored as the event `seq` may return.

    stored    at once
    turn      once all that arrived up to it has had its turn, or waits behind a pause
    seat      the same, but it does not wait for tools and workers that are finishing
    stopped   once what was cancelled has stopped
    idle      once nothing can move
    """
    turn = state.turn
    if until == "stored" or state.parked:
        return True
    if until == "idle":
        return not left_running(state)
    if until == "stopped":
        closing = [call.child.closing if call.child else "cancel" for call in state.root.working.values()]
        return "cancel" not in closing and not (turn is not None and turn.cancel and turn.status == "running")
    if turn is not None:
        if turn.cause > seq or turn.status == "paused":
            return True
        if turn.status == "running":
            return until == "seat" and state.root.open > 0
    if state.inbox and state.inbox[0].seq <= seq:
        return False
    return not state.root.waiting or (waking := state.waking) is None or waking.seq > seq


_CLOSED: dict[Closing, str] = {
    "cancel": "the turn was cancelled",
    "message": "the user sent a new message",
    "steer": "a new message came",
    "person": "a person took the conversation over",
    "race": "another branch gave its result first",
    "": "another branch gave its result first",
}


def why_closed(frame: Frame) -> str:
    return "the task was cancelled" if frame.closing == "cancel" and frame.apart else _CLOSED[frame.closing]


def is_steered(call: Call) -> bool:
    """Whether a frame that waits for `call` has a steering message to read first."""
    above: Call | None = call
    while above is not None and above.origin is None:
        if above.frame.steered:
            return True
        above = above.frame.call
    return False


def must_stop(node: Node, step: Step) -> bool:
    """Whether a step that is under way is cut off, now that its part of the tree may be closing.

    Only a cancel cuts off a running tool. A model's call is left to end, so that its tokens are counted and messages
    that follow one another cost one call between them, unless no reply from that frame will ever be wanted.
    """
    if isinstance(node, Call):
        allowed = node.decision is not None and not (
            node.kind == "delegate" and (node.frame.closing == "person" or is_steered(node))
        )
        waits = step == "start" and not node.running and not allowed
        return node.frame.closing == "cancel" or (waits and bool(node.frame.closing or node.withdrawn))
    if step == "ask":
        return node.closing in ("cancel", "race", "person")
    return bool(node.closing)


def no_room(state: State, posts: Sequence[Posted]) -> str:
    """Why these notices and timers cannot be taken, or nothing if they can."""
    timers = sum(post.due is not None for post in posts)
    if timers and len(state.timers) + timers > MAX_TIMERS:
        return f"a conversation may have {MAX_TIMERS:,} timers waiting. Drop some with cancel(timer=key)."
    if len(posts) > timers and len(state.root.waiting) + len(posts) - timers > MAX_NOTICES:
        return f"a conversation may have {MAX_NOTICES:,} notices waiting. Settle its pauses, or cancel the turn."
    return ""
