"""Transitions of a person's hold on the floor.

A person's claim lies beside the stack, so that an operator can take over at once even while the root's calls are
still running or waiting for a reviewer. While it stands, the root is closing, and each turn ends with no model call.
"""

from msgspec.structs import replace

from . import events as ev
from . import wording
from .closing import close, unpause
from .frames import Claim, Frame, Seat, State, Waiting
from .inbox import SAID_KEY, deliver, wait
from .messages import Message, Setback
from .moves import stand_in, unwind
from .rules import is_open, users_pauses

UNNAMED = "person"
PERSONS_OWN = -1
"""In place of a rung's number: the call is the question to a person whom a worker's edge leads to."""


def seated(state: State, event: ev.Seated) -> None:
    frame = state.frames[event.frame]
    seat = frame.stack[-1]
    if event.call is not None:
        edge = seat.back or frame.call
        assert edge is not None
        stand_in(state, frame, edge, PERSONS_OWN, event.call)
        return
    frame.former, seat.lender = seat.lender or frame.former, None  # The turn's end must not move the floor.
    state.person = Claim(seat.agent, event.at, True, "", event.deadline, event.reason, True)
    frame.closing, seat.personal = "person", True
    deliver(state, 0)


def taken(state: State, event: ev.Taken) -> None:
    if state.person is not None:
        state.person.operator = event.by
        return
    root, busy = state.root, is_open(state)
    settled = root.closing == "cancel" or (root.outcome is not None and root.outcome.said)
    unanswered = not settled if busy else state.status == "failed"
    state.person = Claim(UNNAMED, event.at, False, event.by, unanswered=unanswered)
    if busy:
        for id in users_pauses(state):
            unpause(state, id)
        close(state, root.walk(tasks=False), "person")
        root.steered, root.outcome = 0, None
    deliver(state, event.seq)


def said(state: State, event: ev.Said) -> None:
    assert state.person is not None
    state.person.unanswered = False
    if event.key:
        state.keys[SAID_KEY + event.key] = (event.content, event.seq)
    state.root.history.append(Message("assistant", event.content, wording.PERSON.format(event.by)))
    state.told.append(event)


def released(state: State, event: ev.Released) -> None:
    root, claim = state.root, state.person
    state.person = None
    if claim is None:  # The seat has failed, and the turn goes on with whoever sent the user there.
        assert root.failure is not None
        setback, root.failure = Setback(root.stack[-1].agent, root.failure.error), None
        _leave_seat(root, "failed", event.note, setback)
        return
    if claim.seated:
        if (turn := state.turn) is not None and turn.end is not None:
            turn.end = replace(turn.end, reason="")  # It was for the operator.
        # An escalation shows the user's last message as unanswered, which a notice must not bring about.
        last = next((each for each in reversed(root.history) if each.role != "tool" and not each.kind), None)
        answered = last is not None and last.role == "assistant" and not last.calls
        _leave_seat(root, "escalate" if claim.unanswered and not answered else "complete", "")
    if event.to:
        _give_floor(root, event.to)
    if event.note:
        author, to = wording.PERSON.format(event.by), root.stack[-1].agent if root.stack else ""
        root.history.append(Message("user", event.note, author, "notice", tool=wording.OPERATORS_NOTE, to=to))
    if claim.unanswered and root.inputs:
        wait(state, root, Waiting(event.seq, None, True))


def _leave_seat(root: Frame, status: str, summary: str, setback: Setback | None = None) -> None:
    seat = root.stack[-1]
    if seat.back is not None and seat.via is seat.back:
        unwind(root, len(root.stack) - 1, status, summary, setback)
        return
    assert root.former is not None
    root.stack[-1] = root.former
    root.reseat()
    if not summary and root.history[-1].kind == "transfer":  # The agent would read only that the floor had left it.
        summary = wording.BACK_UNSPOKEN.format(seat.agent)
    if summary:
        root.history.append(Message("user", summary, kind="note", to=root.former.agent, _facts=setback))


def _give_floor(root: Frame, to: str) -> None:
    agents = [seat.agent for seat in root.stack]
    if to in agents:
        unwind(root, len(agents) - agents[::-1].index(to), "escalate", "")
        return
    seat = Seat(to, root.window, back=root.stack[-1].back if agents else None)
    root.stack[-1:] = [seat]
    root.reseat()
