"""What a program asks for either happens or raises, and nothing depends on depth or goes on for ever."""

import asyncio
import sys
from contextlib import suppress

import pytest

from segue import (
    Agent,
    Budget,
    Context,
    DefinitionError,
    Runtime,
    TurnFailed,
    delegate,
    flow,
    handoff,
    tool,
)
from segue.testing import FunctionModel, call
from tests.support.scripts import Play, last

OK = FunctionModel(lambda request: "ok")


def gated(name, result="refunded"):
    return tool(lambda: result, name=name, approval=True)


@pytest.mark.parametrize("back", [{}, {"front": "desk"}])
async def test_an_agents_rename_survives_a_roll_back(chat_with, back):
    for name, renamed in [("desk", {}), ("front", {"desk": "front"}), ("desk", back)] * 2:
        chat = await chat_with(Agent(name), model=OK, renamed=renamed)
        assert (await chat.send("hi")).agent == name


async def test_a_tools_rename_survives_a_roll_back(chat_with):
    chat = await chat_with(Agent("a", tools=[gated("old")]), model=Play(a=[[call("old")] * 3]))
    pauses = (await chat.send("go")).pending
    for pause, (name, renamed) in zip(
        pauses, [("new", {"old": "new"}), ("old", {}), ("new", {"old": "new"})], strict=True
    ):
        chat = await chat_with(Agent("a", tools=[gated(name)]), model=OK, renamed=renamed)
        turn = await chat.approve(pause.id, by="dana")
        assert {each.tool for each in turn.pending} <= {name}
    assert turn.status == "done"


@pytest.mark.parametrize("agent", ["billing", "b"])
async def test_a_rename_leaves_another_tool_of_that_name_alone(chat_with, agent):
    """Once an agent of the tool's name is renamed, and once another agent's tool."""
    before = "refund" if agent == "billing" else agent
    chat = await chat_with(Agent(before, tools=[gated("refund")]), model=FunctionModel(lambda _: call("refund")))
    (pause,) = (await chat.send("go")).pending
    others = [] if agent == "billing" else [Agent("other", tools=[gated("billing")])]
    root = Agent(agent, tools=[gated("refund")])
    chat = await chat_with(root, agents=others, model=FunctionModel(last), renamed={"refund": "billing"})
    assert (await chat.approve(pause.id, by="dana")).text == "refunded"
    await chat.send("thanks")
    assert sum(event.kind == "renamed" for event in await chat.events()) == 1


@pytest.mark.parametrize("edge", [handoff, delegate])
async def test_a_callback_can_emit(chat_with, edge):
    def moved(payload, ctx: Context):
        ctx.emit("moved", {"to": "b"})

    onward = call("transfer_to_b") if edge is handoff else call("ask_b", request="go")
    a = Agent("a", tools=[edge(Agent("b"), on_transfer=moved, approval=lambda ctx: ctx.emit("gate"))])
    chat = await chat_with(a, model=Play(a=[onward, last], b=["ok"]))
    assert (await chat.send("go")).text == "ok"
    emitted = [(event.name, event.data) for event in await chat.events() if event.kind == "emitted"]
    assert emitted == [("gate", None), ("moved", {"to": "b"})]


@pytest.mark.parametrize(
    "change",
    [
        lambda ctx: ctx.state["items"].append(2),
        lambda ctx: ctx.state.pop("items"),
        lambda ctx: ctx.state.setdefault("new", 1),
        lambda ctx: ctx.state.clear(),
        lambda ctx: ctx.state.update(items=[]),
        lambda ctx: setattr(ctx, "state", {}),
    ],
)
async def test_a_flow_that_changes_its_state_is_told_so(chat_with, change):
    @flow
    async def job(ctx, request: str) -> str:
        assert ctx.state["items"] == [1]
        change(ctx)
        return "done"

    with pytest.raises(TurnFailed, match="a flow cannot write"):
        await (await chat_with(job)).send("go", state={"items": [1]})


async def test_a_question_with_a_bad_on_message_is_never_asked(chat_with):
    @flow
    async def job(ctx, request: str) -> str:
        return await ctx.ask("Sure?", on_message="Hold")

    with pytest.raises(TurnFailed, match="on_message='Hold'") as raised:
        await (await chat_with(job)).send("go")
    assert isinstance(raised.value.__cause__, DefinitionError)


@pytest.mark.parametrize("factory", [lambda: 1, lambda a, b, c: 1, lambda origin, *, pool: 1])
def test_a_deps_factory_that_cannot_be_called_is_refused_at_once(factory):
    with pytest.raises(DefinitionError, match="deps=lambda origin"):
        Runtime(Agent("a"), model=OK, deps=factory)


@pytest.mark.parametrize(("step", "cause"), [("second", "KeyError"), ("tool", "StepFailed")])
async def test_a_failed_turn_has_its_own_cause_and_not_another_failures(chat_with, step, cause):
    async def down(request):
        for _ in range(20 if request.agent == "first" else 0):
            await asyncio.sleep(0)
        raise ConnectionError("handled") if request.agent == "first" else KeyError("fatal")

    first, second, broken = Agent("first"), Agent("second"), tool(lambda request: 1 / 0, name="broken")

    @flow(uses=[first, second])
    async def job(ctx, request: str):
        await ctx.gather(ctx.attempt(first, request), ctx.call(second if step == "second" else broken, request))

    with pytest.raises(TurnFailed) as raised:
        await (await chat_with(job, model=FunctionModel(down))).send("go")
    assert cause in repr(raised.value.__cause__)  # From a worker, it comes as text.


async def test_the_owners_metadata_is_stored_again_after_a_redaction(tmp_path):
    seen = []
    options = {"model": OK, "store": tmp_path / "j.db", "chain_key": "key", "deps": lambda origin: seen.append(origin)}
    for owner, customer in [("ana", 1), ("ana", 2), ("root", 3)]:
        async with Runtime(Agent("a"), **options) as runtime:
            await runtime.conversation("c").redact()
            await runtime.conversation("c", owner=owner, metadata={"customer": customer}).send("hi")
        async with Runtime(Agent("a"), **options) as runtime:
            await runtime.conversation("c").send("again")
            (row,) = await runtime.conversations()
        expected = {"customer": customer} if owner == "ana" else {}
        assert [(each.owner, each.metadata) for each in (*seen[-2:], row)] == [("ana", expected)] * 3


# Not through Temporal, whose worker goes on when the caller of its verb is cancelled.
@pytest.mark.parametrize("backend", ["memory", "sqlite", "postgres"])
async def test_an_idempotent_tool_that_never_ends_is_left_to_a_reviewer_after_three_starts(chat_with, backend):
    starts = []

    @tool(idempotent=True)
    async def parse() -> str:
        starts.append(None)
        if len(starts) <= 3:
            verb.cancel()  # which leaves the turn as a crash does
            await asyncio.Event().wait()
        return "parsed"

    chat = await chat_with(Agent("a", tools=[parse]), model=Play(a=[call("parse"), last]))
    for attempt in range(5):
        verb = asyncio.create_task(chat.resume() if attempt else chat.send("go"))
        with suppress(asyncio.CancelledError):
            await verb
    (doubt,) = (await chat.status()).pending
    assert (doubt.kind, len(starts)) == ("in_doubt", 3) and "started 3 times" in doubt.reason
    assert (await chat.resolve(doubt.id, "run_again", by="dana")).text == "parsed"


async def test_a_pause_deeper_than_pythons_stack_can_be_renamed_and_cancelled(tmp_path):
    depth = sys.getrecursionlimit() + 50

    def model(request):
        if request.messages[-1].role == "tool":
            return "ok"
        level = int(last(request))
        return call("ask_w", request=str(level + 1)) if level < depth else call("pay")

    def runtime(name, **options):
        root, budget = Agent(name, tools=[gated("pay"), delegate(name)]), Budget(depth=depth + 2, model_calls=3 * depth)
        return Runtime(root, model=FunctionModel(model), budget=budget, store=tmp_path / "j.db", **options)

    async with runtime("w") as first:
        (pause,) = (await first.conversation("c").send("0")).pending
    async with runtime("v", renamed={"w": "v"}) as second:
        chat = second.conversation("c")
        assert [each.path[-1] for each in (await chat.resume()).pending] == ["v"] and pause.path[-1] == "w"
        assert (await chat.cancel()).status == "cancelled"
