"""What goes on resting on a decision after the decided call has begun, so that a fork can ask before it does."""

from msgspec.structs import replace

from .events import Decided
from .frames import Call, Grant, State
from .pauses import Pause

_FORK = "(This is a fork: the original conversation may have done this already."
_MOST_NAMED = 5


def record(state: State, call: Call, event: Decided, cleared: list[Call]) -> None:
    """Note a decision. An approval that is given in a fork renews those that its call rested on."""
    pause = call.decided
    assert pause is not None
    if event.verdict == "approved" and call.kind == "tool" and state.source:
        for grant in borrowed(state, call):
            grant.borrowed = grant.pause.hold and not pause.hold
    if state.grants and state.grants[-1].turn != state.turns:
        oldest = min((_since(state, task) for task in state.root.working.values()), default=state.turns)
        state.grants = [g for g in state.grants if g.turn >= oldest or (g.call.frame is state.root and _moved_away(g))]
    if event.verdict != "rejected" and not call.asks_user:
        # An answer that did not fit was asked for again, and nothing rests on it.
        kept = [grant for grant in state.grants if grant.call is not call or call.kind != "question"]
        state.grants = [*kept, Grant(call, pause, event, state.turns, len(call.frame.history), cleared)]


def hand_down(state: State, call: Call, task: Call) -> None:
    """What was decided about a request goes on with the background task that is given it."""
    state.grants = [*state.grants, *(replace(g, call=task, cleared=[]) for g in state.grants if g.call is call)]


def _since(state: State, top: Call) -> int:
    """The turn in which the work below a call of the root began. Only a background task outlasts its turn."""
    return state.turns if top.task is None else top.task.turn


def borrowed(state: State, call: Call) -> list[Grant]:
    """The decisions that `call` would run on, and that were made before this conversation was forked."""
    above = [call]
    while (parent := above[-1].frame.call) is not None:
        above.append(parent)
    return [grant for grant in state.grants if grant.borrowed and _covers(state, grant, above)]


def in_force(state: State) -> bool:
    """Whether a call that is still to come may rest on a decision."""
    goes_on = state.status not in ("done", "cancelled")
    return any((goes_on and grant.turn == state.turns) or _moved_away(grant) for grant in state.grants)


def _covers(state: State, grant: Grant, above: list[Call]) -> bool:
    decided, verdict, same_turn = grant.call, grant.decision.verdict, grant.turn >= _since(state, above[-1])
    if verdict == "answered":  # An answer can be passed on to anyone.
        return same_turn
    if verdict == "did_not_happen":
        return same_turn and above[0].name == decided.name
    if decided in above:
        return True
    step: Call | None = decided
    while same_turn and step is not None and step.place:  # A flow takes its later steps because this one went through.
        if any(call.frame is step.frame and after(call.place, step.place) for call in above):
            return True
        step = step.frame.call
    return any(call.frame is decided.frame for call in above) and _moved_away(grant)


def _moved_away(grant: Grant) -> bool:
    """Whether the decided call moved the floor, and its maker has not spoken since."""
    call = grant.call
    if not (call.is_move or (call.result is not None and call.result.then == "handoff")):
        return False
    return not any(m.role == "assistant" and m.author == call.names[-1] for m in call.frame.history[grant.place :])


def after(place: str, other: str) -> bool:
    """Whether the step at `place` waited for the one at `other`. Places alternate a count of awaits with a branch."""
    for depth, (mine, theirs) in enumerate(zip(place.split("."), other.split("."), strict=False)):
        if mine != theirs:
            return depth % 2 == 0 and int(mine) > int(theirs)
    return False


def in_fork(state: State, call: Call, pause: Pause) -> Pause:
    """`pause` as a fork shows it. It is for a reviewer, or for several, if a decision that it would renew was."""
    if pause.kind == "external" and borrowed(state, call):  # Whoever serves the call would do its work again.
        pause = replace(pause, kind="approval", schema=None)
    reason, hold, approvers = pause.reason.partition(_FORK)[0].rstrip(), pause.hold, pause.approvers
    if not call.asks_user:  # whose reason is the agent's own words to the user
        grants = borrowed(state, call) if pause.kind == "approval" and call.kind == "tool" else []
        hold = hold or any(grant.pause.hold for grant in grants)
        approvers = max([approvers, *(grant.pause.approvers for grant in grants)])
        reason = f"{reason} {_FORK}{_renewing(grants)})".lstrip()
    return replace(pause, reason=reason, hold=hold, approvers=approvers, fork=state.source)


def _renewing(grants: list[Grant]) -> str:
    made = dict.fromkeys(
        f"{g.decision.by} {g.decision.verdict.replace('did_not_happen', 'ruled out')} {g.call.name}"
        for g in grants[-_MOST_NAMED:]
    )
    return f" There, {', and '.join(made)}. Approving this call lets the fork go on from that." if made else ""
