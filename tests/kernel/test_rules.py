"""The pure rules, each against a table of folds."""

import pytest

from segue._kernel import events as ev
from segue._kernel import rules
from segue._kernel.apply import fold
from segue._kernel.budget import Budget
from segue._kernel.decide import decide
from segue._kernel.messages import ToolCall
from segue._kernel.pauses import Pause

CALL = "c00000001"


def folded(*events):
    journal = [ev.Opened(1, "nonce"), *events]
    for seq, event in enumerate(journal, 1):
        event.seq, event.path = seq, ("a",)
    return fold(journal)


def begun(**limits):
    """The message is event 2, and the next event after these is 4."""
    return ev.Received("hi"), ev.Began(Budget(**limits))


def calling(name="pay"):
    return *begun(), ev.Replied(calls=(ToolCall(CALL, name, {}),))


def paused(kind="approval", tool="pay", **more):
    """The pause is event 5."""
    return *calling(tool), ev.Paused(CALL, Pause("p", kind, ("a",), tool, {}, **more)), ev.Ended("paused", "a")


def done(status="done"):
    return *begun(), ev.Ended(status, "a")


@pytest.mark.parametrize(
    ("events", "arrived", "meant"),
    [
        (paused(), 9, ("", ("p",))),
        (paused(), 4, ("", ())),
        (paused(hold=True), 9, ("", ())),
        (paused("question", "ask_user"), 9, ("p", ())),
        (paused("question", "ask"), 9, ("", ("p",))),
        (paused("question", "ask", takes_message=True), 9, ("p", ())),
        (paused("external"), 9, ("", ("p",))),
    ],
)
def test_what_a_message_does_to_pauses(events, arrived, meant):
    assert rules.on_message(folded(*events), arrived) == meant


@pytest.mark.parametrize(
    ("events", "steerable", "left_running"),
    [
        (begun(), True, True),
        (calling(), True, True),
        ((*begun(), ev.Replied("an answer")), False, True),
        ((*begun(), ev.Cancelled()), False, True),
        ((*begun(), ev.Taken("dana")), False, True),
        (paused(), False, False),
        ((*paused(hold=True), ev.Received("later", held=True)), False, False),
        (done(), False, False),
        ((*done(), ev.Posted("paid", "bank")), False, True),
        ((*done(), ev.Posted("paid", "bank", wake=False)), False, False),
        ((*done(), ev.Posted("paid", "bank", due=5.0)), False, False),
    ],
)
def test_whether_a_turn_can_be_steered_and_whether_anything_can_move(events, steerable, left_running):
    state = folded(*events)
    assert (rules.can_steer(state), rules.left_running(state)) == (steerable, left_running)


@pytest.mark.parametrize(
    ("events", "until", "seq", "reached"),
    [
        (begun(), "stored", 2, True),
        (begun(), "turn", 2, False),
        (begun(), "idle", 2, False),
        (paused(), "turn", 2, True),
        (done(), "turn", 2, True),
        ((*done(), ev.Received("next")), "turn", 2, True),
        ((*done(), ev.Received("next")), "turn", 5, False),
        ((*done(), ev.Received("next"), ev.Began(Budget())), "turn", 2, True),
        ((*begun(), ev.Taken("dana")), "seat", 4, False),
        ((*calling(), ev.Taken("dana")), "seat", 5, True),
        ((*begun(), ev.Cancelled()), "stopped", 4, False),
        ((*begun(), ev.Cancelled(), ev.Ended("cancelled", "a")), "stopped", 4, True),
    ],
)
def test_when_a_verb_may_return(events, until, seq, reached):
    assert rules.reached(folded(*events), until, seq) == reached


@pytest.mark.parametrize(
    ("events", "budget", "due"),
    [
        (done(), None, False),
        (done("failed"), None, True),
        ((*begun(tokens=5), ev.Spent("tokens"), ev.Ended("stopped", "a")), None, False),
        ((*begun(tokens=5), ev.Spent("tokens"), ev.Ended("stopped", "a")), Budget(tokens=5), False),
        ((*begun(tokens=5), ev.Spent("tokens"), ev.Ended("stopped", "a")), Budget(tokens=6), True),
    ],
)
def test_when_resume_has_a_turn_to_take_up(events, budget, due):
    assert rules.resume_due(folded(*events), budget) == due


@pytest.mark.parametrize(
    ("then", "step", "cut_off"),
    [
        ((), "start", False),
        ((ev.Started(CALL, "pay"),), "doubt", False),
        ((ev.Started(CALL, "pay", True),), "start", False),
        ((ev.Received("no", held=True, steers=True),), "dismiss", True),
        ((ev.Started(CALL, "pay"), ev.Received("no", held=True, steers=True)), "doubt", False),
        ((ev.Started(CALL, "pay"), ev.Cancelled()), "dismiss", True),
        ((ev.Settled(CALL, "pay"),), None, False),
    ],
)
def test_the_next_step_of_a_call_and_whether_one_under_way_is_cut_off(then, step, cut_off):
    state = folded(*calling(), *then)
    (call,) = state.root.batch
    assert (decide(state, call), rules.must_stop(call, "start")) == (step, cut_off)


def move(number, to, kind="handoff"):
    return ToolCall(f"c{number}", f"to_{to}", {}, kind, to)


@pytest.mark.parametrize(
    ("then", "closes", "winner"),
    [("exit", False, "c1"), ("fail", False, "c2"), ("fail", True, "c1")],
)
def test_the_first_claim_wins_unless_a_tool_fails_a_frame_that_goes_on(then, closes, winner):
    calls = (move(1, "b"), ToolCall("c2", "pay", {}), move(3, "c"))
    message = [ev.Received("no", held=True, closes=True)] * closes
    root = folded(*begun(), ev.Replied(calls=calls), ev.Settled("c2", "pay", then=then), *message).root
    assert rules.winner(root, root.batch).id == winner


def test_no_tool_ends_a_frame_that_is_closing():
    root = folded(*calling(), ev.Settled(CALL, "pay", then="exit"), ev.Cancelled()).root
    assert rules.winner(root, root.batch) is None


THERE_AND_BACK = (
    ev.Replied(calls=(move(1, "b"),)),
    ev.Moved(move="handoff", to="b", call="c1"),
    ev.Replied(calls=(move(2, "a"),)),
    ev.Moved(move="handoff", to="a", call="c2"),
)


@pytest.mark.parametrize(
    ("events", "kind", "to", "back", "words"),
    [
        (begun(), "handoff", "b", False, ""),
        (begun(), "handoff", "a", False, "you hold the floor already"),
        ((*begun(), *THERE_AND_BACK), "handoff", "b", False, "with no work done since"),
        ((*begun(), *THERE_AND_BACK), "handoff", "c", False, ""),
        (begun(depth=0), "detour", "b", False, "depth=0"),
        (begun(depth=0), "handoff", "b", False, ""),
        (begun(transfers=0), "handoff", "b", True, ""),
    ],
)
def test_why_a_move_is_refused(events, kind, to, back, words):
    root = folded(*events, ev.Replied(calls=(move(9, to, kind),))).root
    refusal = rules.refusal_of_move(root, root.batch[0], kind, to, back)
    assert words in refusal if words else not refusal


def test_a_move_is_refused_by_the_budget_that_has_no_transfer_left():
    state = folded(*begun(transfers=0), ev.Replied(calls=(move(1, "b"),)))
    assert rules.refusal_of_move(state.root, state.root.batch[0], "handoff", "b", False) == [state.meter]
