"""`ctx.first`: the first accepted result wins, and the others stop."""

import asyncio

import pytest

from segue import Agent, TurnFailed, flow, tool
from segue.testing import FunctionModel, call, crash_everywhere
from tests.support.scripts import kinds, until


async def test_a_losers_payment_finishes_and_a_losers_approval_is_withdrawn(chat_with):
    paying, go, ran = asyncio.Event(), asyncio.Event(), []

    @tool
    async def pay() -> str:
        paying.set()
        await go.wait()
        ran.append("pay")
        return "paid"

    @tool(approval=True, on_message="hold")
    async def wire() -> str:
        ran.append("wire")
        return "wired"

    @tool
    async def quick() -> str:
        await paying.wait()
        await until(lambda: has(chat, "paused"))
        return "quick"

    payer = Agent("payer", tools=[pay])

    @flow(uses=[payer])
    async def race(ctx, request):
        return await ctx.first(ctx.call(payer, "pay"), ctx.call(wire), ctx.call(quick))

    chat = await chat_with(race, model=FunctionModel(lambda request: call("pay")))
    sending = asyncio.create_task(chat.send("go"))
    await until(lambda: has(chat, "won"))
    go.set()
    turn = await sending
    assert (turn.status, turn.text, turn.pending, ran) == ("done", "quick", [], ["pay"])
    assert "paid" in [event.text for event in await chat.events() if event.kind == "settled"]
    assert turn.usage.model_calls == 1


async def has(chat, kind):
    return kind in await kinds(chat)


async def test_a_losers_model_call_is_not_waited_for(chat_with):
    async def reply(request):
        await asyncio.sleep(3600 if request.agent == "slow" else 0)
        return request.agent

    slow, fast = Agent("slow"), Agent("fast")

    @flow(uses=[slow, fast])
    async def race(ctx, request):
        return await ctx.first(ctx.call(slow, request), ctx.call(fast, request))

    assert (await (await chat_with(race, model=FunctionModel(reply))).send("go")).text == "fast"


async def test_failures_and_refused_results_are_passed_over(chat_with):
    async def give(value):
        await asyncio.sleep(0.01 * value)
        return 10 // value

    @flow
    async def race(ctx, request):
        return await ctx.first(*(ctx.step(give, n) for n in (0, 1, 5)), accept=lambda value: value < int(request))

    chat = await chat_with(race)
    assert (await chat.send("3")).output == 2
    with pytest.raises(TurnFailed):
        await chat.send("0")


async def test_a_replay_picks_the_same_winner(chat_with):
    slow = "a"

    async def is_won():
        return "won" in await kinds(chat)

    async def give(name):
        if name == slow:
            await until(is_won)
        return name

    @flow
    async def race(ctx, request):
        async def twice(name):
            return await ctx.step(give, name) + await ctx.step(give, name)

        winner = await ctx.first(twice("a"), twice("b"))
        return winner + await ctx.ask("And?")

    chat = await chat_with(race)
    (pause,) = (await chat.send("go")).pending
    slow, chat = "b", await chat_with(race)
    assert (await chat.answer(pause.id, "!", by="user")).text == "bb!"


async def test_a_race_survives_a_crash_after_any_event():
    async def scenario(start):
        @tool(idempotent=True)
        async def give(name: str) -> str:
            await asyncio.sleep(0.01 * (name == "slow"))
            return name

        @flow
        async def race(ctx, request):
            winner = await ctx.first(ctx.call(give, "slow"), ctx.call(give, "no"), accept=lambda name: name != "no")
            return await ctx.call(give, f"{winner} won")

        assert (await start(race).send("go")).text == "slow won"

    assert await crash_everywhere(scenario) > 20
