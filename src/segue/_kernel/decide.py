"""What a frame or a call needs next. Running, streaming and resuming differ only in the state that this is given.

The life of a call. The first row that fits says what happens:

    It                                          step      after which it
    has a result, and is a background task's    report    is over
    has a result, a pause or a frame            -         waits, or is over
    is cancelled, unfit, or was taken before    dismiss   has a result
    was rejected, answered or resolved          dismiss   has a result
    was cut off, and is not idempotent          doubt     has a pause
    is closing, and nobody approved it          dismiss   has a result
    is a move                                   -         is taken at its frame's join
    waits for another call                      -         waits
    otherwise                                   start     has a result, a pause or a frame, or waits for a call

The life of a frame:

    It                                          step      after which it
    has calls with no result                    -         waits
    has a batch whose calls have results        join      goes on, moves, or has an outcome or a failure
    goes on, and is a flow                      flow      has new steps, an outcome or a failure
    goes on, and something waits for it         hear      goes on
    goes on                                     ask       has a batch, an outcome or a failure
    is ending, and its tasks must not outlive   recall    waits for their reports
    was steered                                 hear      goes on
    has an outcome                              finish    has answered its caller, or ended the turn
    is closing                                  close     the same
    has a failure                               recover   goes on, has a batch, or the same
"""

from typing import Literal

from .frames import Call, Frame, Node, State

Step = Literal[
    "start", "doubt", "dismiss", "report", "ask", "hear", "join", "finish", "recover", "flow", "recall", "close"
]
GO = ("approved", "run_again")


def decide(state: State, node: Node) -> Step | None:
    """The next step of `node`, if no step of it is under way. None means that it waits, or is over."""
    if (turn := state.turn) is None or (turn.status != "running" and not node.apart):
        return None
    if isinstance(node, Call):
        return _for_call(state, node)
    if node.done or node.open:
        return "flow" if node.flow is not None and _goes_on(node) else None
    if node.batch is not None:
        for call in node.batch:
            if call.result is None and (call.pause is not None or _for_call(state, call)):
                return None
        return "join"
    if node.outcome is None and node.failure is None and not node.closing:
        return "flow" if node.flow is not None else "hear" if node.waiting else "ask"
    return _for_ending(node)


def _goes_on(flow: Frame) -> bool:
    return flow.batch is None and flow.outcome is None and flow.failure is None and not (flow.closing or flow.done)


def _for_call(state: State, call: Call) -> Step | None:
    if call.result is not None:
        return "report" if call.origin is not None and call.task is not None and call.task.call is call else None
    if call.pause is not None or call.child is not None:
        return None
    closing = call.frame.closing
    if closing == "cancel" or call.problem or call.earlier is not None:
        return "dismiss"
    if call.decision is not None:
        if call.decision.verdict not in GO:
            return "dismiss"
    elif call.running and not call.idempotent:
        return "doubt"
    elif closing or call.withdrawn:
        return "dismiss"
    if call.is_move or (call in state.deferred and _holds_up(state, state.deferred[call])):
        return None
    return "start"


def _holds_up(state: State, call: Call) -> bool:
    return call.result is None if call.origin is None else can_move(state, call)


def _for_ending(frame: Frame) -> Step | None:
    if frame.working and (frame.flow is not None or (frame.call is not None and frame.closing != "steer")):
        told = all(call.child is None or call.child.closing == "cancel" for call in frame.working.values())
        return None if told else "recall"
    if frame.closing == "steer":
        return "hear"
    if frame.outcome is not None and frame.closing not in ("cancel", "person"):
        # Nobody would read a report that a worker left unread.
        unread = frame.waiting and frame.call is not None and not frame.closing and any(w.wakes for w in frame.waiting)
        return "hear" if unread else "finish"
    return "close" if frame.closing else "recover"


def decide_cancelled(state: State, node: Node) -> Step | None:
    """`decide` for a process that has only come to cancel, and may have no declarations."""
    if isinstance(node, Call):
        stops = node.frame.closing == "cancel" or (
            node.origin is not None and node.task is not None and node.task.stopped
        )
    else:
        stops = node.closing == "cancel"
    return decide(state, node) if stops else None


def can_move(state: State, task: Call) -> bool:
    """Whether the call of a background task has a step to take or under way, and so is not waiting for a person."""
    if task.child is None:
        return task.task is not None and task.task.call is task
    return any(decide(state, node) not in (None, "flow") or _flow_moves(node) for node in task.child.walk())


def _flow_moves(node: Node) -> bool:
    """With steps open, a flow that may have more to take is known only to its replay. Those steps count instead."""
    return isinstance(node, Frame) and node.flow is not None and not node.open and _goes_on(node)
