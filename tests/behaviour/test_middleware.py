import asyncio

import pytest
from msgspec.structs import replace

from segue import (
    Agent,
    Budget,
    Context,
    DefinitionError,
    Exit,
    Middleware,
    Runtime,
    ToolError,
    TurnFailed,
    delegate,
    guards,
    handoff,
    tool,
)
from segue._audit.step import step_at
from segue._runtime.runtime import core_of
from segue.guards import Block, Rewrite
from segue.models import Reply
from segue.testing import call, crash_everywhere
from tests.support.scripts import Play, everything, last


def round_models(fn):
    return type("Round", (Middleware,), {"model": staticmethod(fn)})()


def round_tools(fn):
    return type("Round", (Middleware,), {"tool": staticmethod(fn)})()


async def redacting(request, ctx, proceed):
    request.instructions += " Be brief."
    request.messages = [replace(m, content=m.text.replace("1234", "****")) for m in request.messages]
    for message in request.messages:
        for made in message.calls:
            made.arguments["pin"] = "****"
    return await proceed(request)


def look(pin: str = "") -> dict:
    return {"pin": pin}


async def given(runtime, chat):
    asked = [event.seq for event in await chat.events() if event.kind == "asked"]
    return [(await step_at(core_of(runtime).store, chat.id, seq)).given for seq in asked]


async def test_it_runs_outermost_first_at_every_depth_and_after_approval(chat_with):
    log = []

    class Noting(Middleware):
        def __init__(self, name):
            self.name = name

        async def model(self, request, ctx, proceed):
            log.append(f"{self.name} {'/'.join(ctx.path)}")
            return await proceed(request)

        async def tool(self, ctx, proceed):
            log.append(f"{self.name} {ctx.tool}")
            return await proceed()

    clerk = Agent("clerk", tools=[tool(look, approval=True)], middleware=[Noting("own")])
    model = Play(desk=[call("ask_clerk", request="Go"), last], clerk=[call("look", pin="1"), last])
    chat = await chat_with(Agent("desk", tools=[delegate(clerk)]), model=model, middleware=[Noting("a"), Noting("b")])
    (pause,) = (await chat.send("Hi")).pending
    assert log == ["a desk", "b desk", "a desk/clerk", "b desk/clerk", "own desk/clerk"]
    turn = await chat.approve(pause.id, by="dana")
    assert (log[5:8], turn.text, turn.usage.model_calls) == (["a look", "b look", "own look"], '{"pin":"1"}', 4)


async def test_the_record_shows_what_the_model_saw_and_history_stays_as_it_was(start):
    model = Play(desk=[call("look", pin="1234"), "Done."])
    desk = Agent("desk", instructions="Help.", tools=[look])
    runtime = await start(desk, model=model, middleware=[round_models(redacting)])
    chat = runtime.conversation("chat")
    await chat.send("My pin is 1234")
    for shown, seen in zip(await given(runtime, chat), model.requests, strict=True):
        assert (shown.instructions, shown.middleware) == ("Help. Be brief.", "changed")
        assert [(m.text, m.calls) for m in shown.messages] == [(m.text, m.calls) for m in seen.messages]
        assert "1234" not in repr(seen.messages)
    await (await start(desk, model=model)).conversation("chat").send("Again")
    assert model.requests[-1].messages[1].calls[0].arguments == {"pin": "1234"}


async def test_a_reply_that_made_no_call_is_free_and_streamed_and_nobody_saw_its_request(start):
    kept = []

    async def caching(request, ctx, proceed):
        kept[:] = kept or [await proceed(request)]
        return kept[0]

    runtime = await start(Agent("desk"), model=Play(desk=["Hello."]), middleware=[round_models(caching)])
    assert (await runtime.conversation().send("Hi")).usage.input_tokens > 0
    chat = runtime.conversation()
    assert [event.text async for event in chat.stream("Hi") if event.kind == "delta"] == ["Hello."]
    usage, (shown,) = (await chat.status()).usage, await given(runtime, chat)
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens) == (0, 0, 0)
    assert (shown.middleware, shown.messages) == ("answered", [])


async def test_a_loop_of_free_replies_ends():
    async def always(request, ctx, proceed):
        return (
            Reply(calls=[call("ask_clerk", request="Go")])
            if request.agent == "desk" and request.tools
            else Reply("Hm.")
        )

    desk = Agent("desk", tools=[delegate(Agent("clerk"))])
    budget = Budget(model_calls=4, transfers=10**6, tool_calls=10**6)
    async with Runtime(desk, model=Play(), middleware=[round_models(always)], budget=budget) as runtime:
        assert (await runtime.conversation().send("Hi")).status == "stopped"


async def test_every_call_is_charged_and_the_budget_ends_a_retry_loop(chat_with):
    async def insisting(request, ctx, proceed):
        for _ in range(int(last(request))):
            await proceed(request)
        return Reply("Mine.")

    model = Play(desk=["Theirs."])
    chat = await chat_with(
        Agent("desk"), model=model, middleware=[round_models(insisting)], budget=Budget(model_calls=5)
    )
    once, twice = (await chat.send("1")).usage, (await chat.send("2")).usage
    assert (twice.model_calls, twice.output_tokens) == (2, 2 * once.output_tokens)
    turn = await chat.send("99")
    assert turn.status == "stopped" and len(model.requests) - 3 == turn.usage.model_calls <= 5
    assert turn.usage.output_tokens == turn.usage.model_calls * once.output_tokens


@pytest.mark.parametrize(("idempotent", "runs", "told"), [(False, 1, "Error: OSError: down"), (True, 2, "up")])
async def test_only_an_idempotent_tool_runs_twice(chat_with, idempotent, runs, told):
    ran = []

    async def flaky():
        ran.append(1)
        if len(ran) == 1:
            raise OSError("down")
        return "up"

    async def retrying(ctx, proceed):
        try:
            return await proceed()
        except ToolError:
            return await proceed()

    desk = Agent("desk", tools=[tool(flaky, idempotent=idempotent)])
    chat = await chat_with(desk, model=Play(desk=[call("flaky"), last]), middleware=[round_tools(retrying)])
    turn = await chat.send("Go")
    assert (len(ran), turn.usage.tool_calls, turn.text) == (runs, runs, told)


async def test_giving_up_on_a_tool_leaves_it_in_doubt(chat_with):
    begun = asyncio.Event()

    async def pay():
        begun.set()
        await asyncio.Event().wait()

    async def impatient(ctx, proceed):
        task = asyncio.ensure_future(proceed())
        await begun.wait()
        task.cancel()
        return "It did not happen."

    chat = await chat_with(
        Agent("desk", tools=[pay]), model=Play(desk=[call("pay")]), middleware=[round_tools(impatient)]
    )
    assert [pause.kind for pause in (await chat.send("Go")).pending] == ["in_doubt"]


@pytest.mark.parametrize(("breaks", "told"), [(False, '{"n":2}'), (True, "count ran, but middleware raised")])
async def test_a_tools_writes_stand_whatever_becomes_of_its_result(chat_with, breaks, told):
    def count(ctx: Context):
        ctx.state["counted"] = True
        return {"n": 1}

    async def doubling(ctx, proceed):
        result = await proceed()
        result["missing" if breaks else "n"] *= 2
        return result

    model = Play(desk=[call("count"), last])
    turn = await (await chat_with(Agent("desk", tools=[count]), model=model, middleware=[round_tools(doubling)])).send(
        "Go"
    )
    assert told in turn.text and turn.state == {"counted": True}


async def test_moves_and_exits_pass_through_wherever_the_process_dies():
    async def through(ctx, proceed):
        return await proceed()

    async def scenario(start):
        billing = Agent("billing", tools=[tool(lambda: Exit({"paid": 5}), name="end")])
        desk = Agent("desk", tools=[tool(lambda: billing, name="go", transfers=[billing])])
        model = Play(desk=[call("go")], billing=[call("end")])
        chat = start(desk, model=model, middleware=[round_models(redacting), round_tools(through)])
        turn = await chat.send("1234")
        assert (turn.agent, turn.output) == ("billing", {"paid": 5})

    assert await crash_everywhere(scenario) > 8


@pytest.mark.parametrize("reply", [Reply(None), Reply("", [{"name": "look"}])])
async def test_a_reply_that_cannot_be_read_names_its_middleware(chat_with, reply):
    async def answers(request, ctx, proceed):
        return reply

    chat = await chat_with(Agent("desk", tools=[look]), model=Play(), middleware=[round_models(answers)])
    with pytest.raises(TurnFailed, match=r"Round\.model returned a Reply that cannot be read"):
        await chat.send("Go")


async def test_mistakes_are_named(chat_with):
    async def forgetful(request, ctx, proceed):
        await proceed(request)

    for bad, words in ((Middleware, "instances"), (round_models(lambda *_: None), "async def")):
        with pytest.raises(DefinitionError, match=words):
            Runtime(Agent("desk"), model=Play(), middleware=[bad])
    chat = await chat_with(Agent("desk"), model=Play(desk=["Hi."]), middleware=[round_models(forgetful)])
    with pytest.raises(TurnFailed, match=r"Round\.model returned a NoneType") as failure:
        await chat.send("Hi")
    assert failure.value.turn.usage.output_tokens > 0


async def test_the_runtimes_guards_apply_to_every_agent_before_its_own(chat_with):
    shared = [guards.result(lambda check: Rewrite("hidden")), guards.output(lambda check: Rewrite(f"{check.text}!"))]
    own = guards.output(lambda check: None if check.text.endswith("!") else Block())
    model = Play(desk=[call("transfer_to_billing")], billing=[call("look", pin="1234"), last])
    desk = Agent("desk", tools=[handoff(Agent("billing", tools=[look], guards=[own]))])
    assert (await (await chat_with(desk, model=model, guards=shared)).send("Hi")).text == "hidden!"
    assert "1234" not in everything(model.requests[-1])
    with pytest.raises(DefinitionError, match="what each guard checks"):
        Runtime(desk, model=model, guards=[print])
