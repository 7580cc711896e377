"""Uses of the public types. Both checkers must find each line that is marked as wrong, and no other."""

from dataclasses import dataclass
from typing import Any, Literal, assert_type

from pydantic import BaseModel

import segue
from segue import Agent, Context, FlowContext, Runtime, Tool, Turn, delegate, flow, handoff, testing, tool
from segue.events import Event


@dataclass
class Deps:
    limit: int


class Finding(BaseModel):
    risk: int


class Plan(BaseModel):
    steps: list[str]


@tool
def refund(ctx: Context[Deps], amount: int) -> str:
    assert_type(ctx.deps.limit, int)
    print(ctx.deps.limti)  # wrong
    return str(amount)


@tool(approval=True)
async def look_up(order: int) -> Finding:
    return Finding(risk=order)


def plain(ctx: Context) -> None:
    print(ctx.deps.anything)


class Shop:
    @tool
    def price(self, item: str) -> int:
        return len(item)


analyst = Agent("analyst", output=Finding, tools=[refund, look_up, plain, Shop().price])
planner = Agent("planner", output=Plan)
talker = Agent("talker", tools=[handoff(analyst), delegate(planner, background=True)])
either = Agent("either", output=Finding | str)
choice = Agent("choice", output=Literal["yes", "no"])
team = [analyst, planner]
unparameterised: list[Agent] = [analyst, planner, talker, either, choice]
tools: list[Tool] = [refund, look_up]
echo = tool(lambda text: text, name="echo")
one = Agent("one", tools=[tool(lambda: 1, name="one")])
two: list[Tool] = [tool(lambda: 1, name="one")]


@flow(uses=[analyst])
async def review(ctx: FlowContext[Deps], request: str) -> Plan:
    finding = await ctx.call(analyst, request)
    assert_type(finding, Finding)
    assert_type(await ctx.call(look_up, 1), Finding)
    print((await ctx.call(talker, request)).anything, (await ctx.call("analyst", request)).anything)
    print(finding.steps)  # wrong
    print(ctx.deps.limti)  # wrong
    return Plan(steps=[])


async def calls() -> None:
    ctx = testing.context(deps=Deps(5), state={"n": 1})
    assert_type(refund(ctx, 5), str)
    assert_type(await look_up(order=1), Finding)
    assert_type(Shop().price("tea"), int)
    refund(ctx, "five")  # wrong
    refund(testing.context(deps="no"), 5)  # wrong
    await look_up(ordre=1)  # wrong


async def outputs() -> None:
    chat = Runtime(analyst, agents=team).conversation()
    turn = await chat.send("Hello")
    assert_type(turn.output, Finding)
    assert_type(segue.run(review, "Hello").output, Plan)
    print(turn.output.steps)  # wrong
    print(segue.run(talker, "Hello").output.anything)
    untyped: Turn = turn
    assert_type(untyped.output, Any)
    await chat.send("Hello", on_busy="stear")  # wrong


async def events() -> None:
    chat = Runtime(talker, observers=[observe]).conversation()
    async for event in chat.stream("Hello"):
        if event.kind == "delta":
            assert_type(event.text, str)
            print(event.pause)  # wrong
        elif event.kind == "paused":
            assert_type(event.pause.id, str)
    stored: list[Event] = await chat.events()
    print([each.to for each in stored if each.kind == "moved"])


def observe(event: Event) -> None:
    print(event.seq, event.agent)
    if event.kind == "ended":
        print(event.status)
    print(event.status)  # wrong
