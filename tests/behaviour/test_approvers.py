"""Calls that need several people's approval, and keys that an approval sets."""

import asyncio

import pytest

from segue import Agent, Context, DefinitionError, NotPending, Runtime, delegate, handoff, tool
from segue.testing import FunctionModel, call, crash_everywhere
from tests.support.scripts import Play, all_results, last


def bank(ran, **options):
    @tool(approvers=2, **options)
    async def wire(amount: int):
        ran.append(amount)
        return "wired"

    return Agent("desk", tools=[wire]), Play(desk=[call("wire", amount=5), all_results])


async def approve_with_an_edit(chat, ran):
    (pause,) = (await chat.send("Wire it")).pending
    for name in ("ana", "ana", " Ana"):
        assert [each.approved_by for each in (await chat.approve(pause.id, by=name)).pending] == [("ana",)]
    (edited,) = (await chat.approve(pause.id, by="ben", arguments={"amount": 4})).pending
    assert (edited.id, edited.arguments, edited.approved_by, ran) == (pause.id, {"amount": 4}, ("ben",), [])
    assert (await chat.approve(pause.id, by="ana")).status == "done" and ran == [4]


async def test_one_name_counts_once_and_an_edit_starts_the_count_again(chat_with):
    desk, model = bank(ran := [])
    await approve_with_an_edit(await chat_with(desk, model=model), ran)


async def test_an_edit_that_lands_just_before_an_approval_is_not_approved_unread(chat_with):
    desk, model = bank(ran := [])
    chat = await chat_with(desk, model=model)
    (pause,) = (await chat.send("Wire it")).pending
    edit = chat.approve(pause.id, by="ben", arguments={"amount": 500}, seen=pause.arguments)
    stale = chat.approve(pause.id, by="ana", seen=pause.arguments)
    await edit
    with pytest.raises(NotPending, match="edited after you read them"):
        await stale
    assert ([each.approved_by for each in (await chat.status()).pending], ran) == ([("ben",)], [])
    assert (await chat.approve(pause.id, by="ana", seen={"amount": 500})).status == "done" and ran == [500]


@pytest.mark.parametrize("how", ["reject", "deadline", "message", "cancel"])
async def test_half_an_approval_runs_nothing(chat_with, clock, how):
    desk, model = bank(ran := [], deadline=3600)
    chat = await chat_with(desk, model=model)
    (pause,) = (await chat.send("Wire it")).pending
    await chat.approve(pause.id, by="ana", state={"trusted": True})
    clock.advance(7200 * (how == "deadline"))
    verbs = {
        "reject": lambda: chat.reject(pause.id, by="ben"),
        "message": lambda: chat.send("No"),
        "cancel": chat.cancel,
    }
    turn = await verbs.get(how, chat.wait)()
    assert (turn.pending, turn.state, ran) == ([], {}, [])


async def test_a_fork_starts_the_count_again(chat_with):
    desk, model = bank(ran := [])
    chat = await chat_with(desk, model=model)
    await chat.approve((await chat.send("Wire it")).pending[0].id, by="ana")
    fork = await chat.fork()
    turn = await fork.approve((await fork.status()).pending[0].id, by="ben")
    assert (turn.pending[0].approved_by, ran) == (("ben",), [])


async def test_two_approvers_in_two_processes_run_it_once(start):
    desk, model = bank(ran := [])
    one, two = [(await start(desk, model=model, beside=True)).conversation("chat") for _ in "ab"]
    (pause,) = (await one.send("Wire it")).pending
    await asyncio.gather(one.approve(pause.id, by="ana"), two.approve(pause.id, by="ben"))
    assert ((await one.wait()).text, ran) == ("wired", [5])


@pytest.mark.parametrize(
    ("edge", "move"), [(handoff, call("transfer_to_vault")), (delegate, call("ask_vault", request="x"))]
)
async def test_an_edge_can_need_two_approvers(chat_with, edge, move):
    model = Play(desk=[move, last], vault=["Open."])
    chat = await chat_with(Agent("desk", tools=[edge(Agent("vault"), approvers=2)]), model=model)
    (pause,) = (await chat.send("Go")).pending
    assert (await chat.approve(pause.id, by="ana")).status == "paused" and not model.asked("vault")
    assert (await chat.approve(pause.id, by="ben")).text == "Open."


@pytest.mark.parametrize("depth", ["floor", "worker"])
async def test_keys_set_with_an_approval_write_always_allow(chat_with, depth):
    @tool(approval=lambda ctx: not ctx.state.get("always"))
    def pay(ctx: Context):
        return f"always={ctx.state['always']}"

    def reply(request):
        if request.messages[-1].role == "tool":
            return last(request)
        return call("pay") if request.agent == "worker" else call("ask_worker", request="pay")

    worker = Agent("worker", tools=[pay])
    chat = await chat_with(
        worker if depth == "floor" else Agent("desk", tools=[delegate(worker)]), model=FunctionModel(reply)
    )
    (pause,) = (await chat.send("Pay")).pending
    turn = await chat.approve(pause.id, by="ana", state={"always": True})
    assert (turn.text, turn.state) == ("always=True", {"always": True})
    assert (await chat.send("Again")).status == "done"


@pytest.mark.parametrize("count", [0, 1.5, "2", True])
def test_approvers_is_a_whole_number_of_at_least_one(count):
    with pytest.raises(DefinitionError, match="approvers"):
        Runtime(Agent("desk", tools=[tool(lambda: 1, name="wire", approvers=count)]), model=Play())


async def test_approvers_survive_a_crash_after_every_event():
    async def scenario(start):
        desk, model = bank(ran := [])
        await approve_with_an_edit(start(desk, model=model, on_doubt=lambda _: "happened" if ran else "run_again"), ran)

    assert await crash_everywhere(scenario) > 20
