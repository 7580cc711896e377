"""Doubts stay with reviewers, people are named, and a call is shown as it ran."""

import asyncio

import pytest

from segue import Agent, InvalidInput, NotPending, OutcomeUnknown, Runtime, ask_user, delegate, handoff, tool, views
from segue._audit.trace import trace_of
from segue._runtime.runtime import core_of
from segue.testing import FunctionModel, call
from tests.support.scripts import Play, everything, last


def doubtful(ledger, **options):
    @tool(**options)
    def pay(amount: int) -> str:
        ledger.append(amount)
        if len(ledger) == 1:
            raise OutcomeUnknown("no answer")
        return "paid"

    model = FunctionModel(lambda r: call("pay", amount=int(last(r))) if last(r).isdigit() else everything(r))
    return {"root": Agent("desk", tools=[pay]), "model": model}


async def inbox(chat):
    return [
        pause for row in await Runtime(store=core_of(chat).store).conversations(pending=True) for pause in row.pending
    ]


@pytest.mark.parametrize(("outcome", "told"), [("happened", "happened."), ("did_not_happen", "did not happen.")])
async def test_a_doubt_outlasts_a_cancel_until_a_reviewer_settles_it(chat_with, outcome, told):
    chat = await chat_with(**doubtful([]))
    (doubt,) = (await chat.send("5")).pending
    assert not (await chat.cancel()).pending
    assert (await chat.send("hello")).status == "done"
    assert await inbox(chat) == [doubt] and await Runtime(store=core_of(chat).store).prune(0) == []
    with pytest.raises(InvalidInput, match="cannot run again"):
        await chat.resolve(doubt.id, "run_again", by="dana")
    assert (await chat.resolve(doubt.id, outcome, by="dana")).status == "done"
    with pytest.raises(NotPending):
        await chat.resolve(doubt.id, outcome, by="erin")
    assert await inbox(chat) == [] and f"was unknown, {told}" in (await chat.send("well?")).text
    spans = trace_of(chat.id, await core_of(chat).store.read(chat.id))
    assert "doubt settled" in repr(spans) and "continued" not in repr(spans)


async def test_a_repeat_is_held_for_a_reviewer_and_a_fork_has_the_doubt_too(chat_with):
    ledger = []
    chat = await chat_with(**doubtful(ledger))
    await chat.send("5")
    await chat.cancel()
    (repeat,) = (await chat.send("5")).pending
    assert repeat.hold and (await chat.send("never mind")).pending == [repeat]
    await chat.approve(repeat.id, by="dana")
    fork = await chat.fork(at=next(event.seq for event in await chat.events() if event.kind == "decided"))
    assert [(pause.kind, pause.fork) for pause in await inbox(fork)] == [("approval", chat.id), ("in_doubt", chat.id)]
    assert ledger == [5, 5]


async def test_an_edit_cannot_turn_a_users_own_approval_into_a_repeat(chat_with):
    ledger = []
    chat = await chat_with(**doubtful(ledger, approval=True))
    await chat.approve((await chat.send("5")).pending[0].id, by="ana")
    await chat.cancel()
    (other,) = (await chat.send("6")).pending
    with pytest.raises(InvalidInput, match="unknown outcome"):
        await chat.approve(other.id, by="ana", arguments={"amount": 5})
    assert ledger == [5]


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_a_cancel_names_who_made_it_and_leaves_a_running_tool_to_reviewers(chat_with, elsewhere):
    started = asyncio.Event()

    async def pay() -> None:
        started.set()
        await asyncio.Event().wait()

    chat = await chat_with(Agent("desk", tools=[pay]), model=Play(desk=[call("pay"), "Hello."]))
    sending = asyncio.create_task(chat.send("go"))
    await started.wait()
    turn = await (await chat_with(beside=True) if elsewhere else chat).cancel(by="ana")
    assert turn.status == (await sending).status == "cancelled"
    await chat.cancel(by="erin")
    assert [event.by for event in await chat.events() if event.kind == "cancelled" and event.by] == ["ana"]
    assert [(pause.kind, pause.tool) for pause in await inbox(chat)] == [("in_doubt", "pay")]
    assert (await chat.send("hi")).text == "Hello."
    await chat.redact()
    assert "ana cancelled" in [event.label for event in (await chat.events())[:-1]]


async def test_a_message_that_answers_names_its_sender(chat_with):
    chat = await chat_with(Agent("a", tools=[ask_user]), model=Play(a=[call("ask_user", question="Which?"), last]))
    await chat.send("go")
    with pytest.raises(InvalidInput, match="by"):
        await chat.send("red", by="")
    assert (await chat.send("red", by="ana")).text == "red"
    assert [event.by for event in await chat.events() if event.kind == "received" and event.answers] == ["ana"]


@pytest.mark.parametrize("edge", [handoff, delegate])
@pytest.mark.parametrize("view", [views.full, views.last(9), lambda history: [repr(history.messages)]])
async def test_a_later_reader_is_shown_the_arguments_that_ran(chat_with, edge, view):
    pay = tool(lambda amount: "paid", name="pay", approval=True)
    onward = call("transfer_to_b") if edge is handoff else call("ask_b", request="look")
    script = [[call("pay", amount=900), onward]] if edge is handoff else [call("pay", amount=900), onward, last]
    chat = await chat_with(Agent("a", tools=[pay, edge(Agent("b"), view=view)]), model=Play(a=script, b=[everything]))
    turn = await chat.approve((await chat.send("go")).pending[0].id, by="dana", arguments={"amount": 50})
    assert "50" in turn.text and "900" not in turn.text
