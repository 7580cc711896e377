"""Transitions of what arrives: messages, notices and timers, and how each enters history."""

from msgspec.structs import replace

from . import events as ev
from . import grants, wording
from .budget import Meter, lender_of, loan
from .clipping import clipped
from .closing import close, steer, unpause
from .frames import Frame, State, Timer, Waiting
from .messages import Message
from .rules import is_open
from .writes import Data

USER = "user"
NOTICE_KEY, SAID_KEY, LETTER_KEY = "notice\n", "said\n", "letter\n"
"""A key is one line, so these prefixes keep the kinds apart."""


def received(state: State, event: ev.Received) -> None:
    state.told.append(event)
    if event.key:
        state.keys[event.key] = (event.content, event.seq)
    if state.timers:
        break_silence(state)
    if event.answers:
        call = unpause(state, event.answers)
        call.decision = ev.Decided(call.id, event.answers, "answered", event.by or USER, content=event.content)
        grants.record(state, call, call.decision, [])
        state.root.data = {**state.root.data, **event.state}
        return
    state.inbox.append(event)
    if event.held:
        _interrupt(state, event)


def break_silence(state: State) -> None:
    state.timers = {key: timer for key, timer in state.timers.items() if not timer.posted.if_silent}


def _set_keys(root: Frame, keys: Data) -> None:
    """What comes from outside is no agent's write, so `take_back` must not undo it."""
    root.data = root.data | keys
    for seat in root.stack:
        for edge in filter(None, (seat.via, seat.back, *seat.above)):
            edge.base = edge.base | keys


def _interrupt(state: State, event: ev.Received) -> None:
    root = state.root
    if event.closes and not root.steered and state.person is None:
        close(state, root.walk(tasks=False), "message")
    for pause in event.withdraws:
        frame: Frame | None = unpause(state, pause).frame
        while frame is not None:
            frame.closing = frame.closing or "message"
            state.ready[frame] = None
            frame = frame.call.frame if frame.call else None
    if state.person is not None:  # The turn may stay open for a reviewer, while the user and the operator talk.
        deliver(state, event.seq)
    elif event.steers:
        steer(state, root, event.seq)


def add_input(frame: Frame, message: Message) -> None:
    """Put into history what input guards must see."""
    if frame.heard:
        frame.inputs, frame.heard = [], False
    frame.inputs.append(len(frame.history))
    frame.history.append(message)


def deliver(state: State, through: int, singly: bool = False) -> None:
    """Put the root's notices, and its messages up to the event `through`, into history in the order of arrival.

    A flow takes one request at a time, so `singly` leaves later notices waiting too.
    """
    root, inbox = state.root, state.inbox
    while inbox and inbox[0].seq <= through:
        event = inbox.pop(0)
        if root.waiting:
            _take_in(state, root, event.seq)
        add_input(root, Message("user", event.content))
        if event.state:
            _set_keys(root, event.state)
        if state.person is not None:
            state.person.unanswered = True
    if root.waiting:
        _take_in(state, root, through if singly else state.seq + 1)


def _take_in(state: State, frame: Frame, through: int) -> None:
    while frame.waiting and frame.waiting[0].seq <= through:
        item = frame.waiting.pop(0)
        if (message := item.message) is not None:
            if item.task and state.result_chars and frame.flow is None:  # A report is a worker's result.
                message = clipped(state, replace(message, call_id=f"r{item.seq}"))
            add_input(frame, message)
        if item.wakes and state.person is not None and frame is state.root:
            state.person.unanswered = True


def heard(state: State, event: ev.Heard) -> None:
    frame = state.frames[event.frame]
    frame.heard = False  # What it is working on still stands, so later agents' guards must see that too.
    if frame is state.root:
        deliver(state, frame.steered, frame.flow is not None)
    else:
        _take_in(state, frame, event.seq)
    frame.outcome = None
    if not frame.steered:
        return
    frame.closing, frame.steered, frame.failure, frame.strikes = "", 0, None, 0
    frame.routing, frame.stack[-1].moves_off = True, False
    frame.seen = {seen: None for seen in frame.seen if seen[0] != "router"}
    frame.moves.clear()
    if frame.flow is not None:  # A flow cannot read on, so it starts again with the new message.
        frame.start_work()
        frame.base, frame.turn_start = frame.data, frame.history.index(frame.request, frame.turn_start + 1)


def posted(state: State, event: ev.Posted, purse: Meter | None = None, task: str = "", nth: int = 0) -> None:
    """`purse` and `task` are those of the tool that posted it, as the `nth` notice of its result."""
    seq = state.seq + 1
    if event.key:
        if NOTICE_KEY + event.key in state.keys:
            return
        state.keys[NOTICE_KEY + event.key] = ("", seq)
    timer = Timer(event, event.due or 0.0, purse and lender_of(purse), task)
    if event.due is None:
        _ring(state, timer)
    else:
        state.timers = {**state.timers, event.key or f"#{seq}.{nth}": timer}


def fired(state: State, event: ev.Fired) -> None:
    timer = state.timers[event.timer]
    dropped(state, event)
    _ring(state, timer)


def dropped(state: State, event: ev.Dropped | ev.Fired) -> None:
    state.timers = {key: timer for key, timer in state.timers.items() if key != event.timer}


def _ring(state: State, timer: Timer) -> None:
    event, root = timer.posted, state.root
    if event.state:
        _set_keys(root, event.state)
    notice = Message("user", event.content, event.by, "notice", tool=wording.NOTICE)
    wait(state, root, Waiting(state.seq + 1, notice, event.wake, timer.purse))


def wait(state: State, frame: Frame, item: Waiting) -> None:
    frame.waiting.append(item)
    if frame is state.root:
        file_notices(state)


def file_notices(state: State) -> None:
    """Put the root's notices into history at once, unless a turn that is open or about to begin will do so."""
    if state.person is None:
        if is_open(state):
            return
        for item in state.root.waiting:
            item.wakes = item.wakes and not (item.purse and loan(item.purse).bars_model_call(0))
        if state.waking or state.inbox:
            return
    deliver(state, 0)


def imported(state: State, event: ev.Imported) -> None:
    if event.role == "note":
        message = Message("user", event.content, event.author or event.by, "notice", tool=wording.IMPORTED)
    elif event.role == "user":
        message = Message("user", event.content)
    else:  # Every agent takes words with no author for its own.
        message = Message("assistant", event.content, wording.PERSON.format(event.author) * (event.role == "person"))
    state.root.history.append(message)
    if event.role != "note":
        state.told.append(event)
