"""Telling part of the tree to start nothing new. Running tools are not touched here: the loop cuts off a cancel's."""

from collections.abc import Iterable

from .frames import Call, Closing, Frame, Node, State


def unpause(state: State, pause: str) -> Call:
    call = state.pauses.pop(pause)
    del state.raised[call.id]
    call.decided, call.pause = call.pause, None
    for meter in call.meters:
        if meter.edge and meter.resting is not None:  # Other branches may have kept the clock going.
            meter.since, meter.resting = meter.since + state.clock - meter.resting, None
    if not call.apart:
        rouse(state)
    state.ready[call] = state.ready[call.frame] = None
    return call


def rouse(state: State) -> None:
    """Let the open turn run."""
    turn = state.turn
    assert turn is not None
    if turn.status == "paused":  # Tasks may have kept the clock going.
        state.meter.since += state.clock - turn.rested
    turn.status = "running"


def close(state: State, nodes: Iterable[Node], why: Closing) -> None:
    """A cancel outranks every other reason, and withdraws every pause."""
    for node in list(nodes):
        state.ready[node] = None
        if isinstance(node, Frame):
            if node.closing != "cancel":
                node.closing = why
        elif why == "cancel" and node.pause is not None:
            unpause(state, node.pause.id)


def steer(state: State, frame: Frame, seq: int) -> None:
    """Have the frame read the message `seq` before it does anything more. Its workers report what they did."""
    close(state, frame.walk(tasks=False), "message")
    if frame.closing != "cancel":
        frame.closing, frame.steered = "steer", seq
