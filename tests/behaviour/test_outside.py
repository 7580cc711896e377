"""Results from outside: external tools, and questions that a flow asks half way through."""

import itertools
from typing import Literal

import pytest
from pydantic import BaseModel

from segue import Agent, InvalidInput, NotPending, delegate, flow, guards, tool
from segue.testing import call, crash_everywhere
from tests.support.scripts import Play, all_results, everything, said


class Place(BaseModel):
    lat: float
    lon: float


@tool(external=True)
def read_clipboard() -> str:
    raise AssertionError("the body of an external tool ran")


@tool(external=True, deadline=3600)
def locate(accuracy: int = 5) -> Place: ...


def mixed(ran):
    lookup = tool(lambda: ran.append("lookup") or "found", name="lookup", idempotent=True)
    refund = tool(lambda: ran.append("refund") or "refunded", name="refund", approval=True)
    model = Play(desk=[[call("lookup"), call("read_clipboard"), call("refund")], all_results])
    return Agent("desk", tools=[lookup, read_clipboard, refund]), model


async def settle(chat, pause):
    return await (
        chat.answer(pause.id, "A-17", by="tab") if pause.kind == "external" else chat.approve(pause.id, by="r")
    )


@pytest.mark.parametrize("order", list(itertools.permutations(["external", "approval"])))
async def test_a_lookup_runs_and_each_pause_beside_it_is_settled_on_its_own(chat_with, order):
    desk, model = mixed(ran := [])
    pauses = {pause.kind: pause for pause in (await (await chat_with(desk, model=model)).send("Go")).pending}
    assert ran == ["lookup"] and pauses["external"].schema == {"type": "string"}
    chat = await chat_with(desk, model=model)
    assert (await settle(chat, pauses[order[0]])).pending == [pauses[order[1]]]
    assert (await settle(chat, pauses[order[1]])).text == "found | A-17 | refunded"
    assert await said(chat, "user") == ["Go"]


async def test_an_answer_with_a_key_is_given_once_and_its_repeat_answers_nothing_else(chat_with):
    @flow
    async def order(ctx, request: str):
        return f"{await ctx.ask('Which colour?')} {await ctx.ask('Which size?')}"

    chat = await chat_with(order)
    (colour,) = (await chat.send("Go")).pending
    (size,) = (await chat.answer(colour.id, "red", by="ana", key="k")).pending
    chat = await chat_with(order)
    for pause in (colour, size):
        assert (await chat.answer(pause.id, "red", by="ana", key="k")).pending == [size]
    with pytest.raises(InvalidInput, match="its own key"):
        await chat.answer(size.id, "large", by="ana", key="k")
    assert (await chat.answer(size.id, "large", by="ana", key="l")).text == "red large"


async def test_a_result_must_fit_the_return_annotation(chat_with):
    model = Play(desk=[[call("locate"), call("read_clipboard")], all_results])
    chat = await chat_with(Agent("desk", tools=[locate, read_clipboard]), model=model)
    place, text = (await chat.send("Where am I?")).pending
    assert place.schema["required"] == ["lat", "lon"]
    for pause, value in ((place, {"lat": 1}), (place, "north"), (place, None), (text, {"a": 1})):
        with pytest.raises(InvalidInput):
            await chat.answer(pause.id, value, by="tab")
    with pytest.raises(InvalidInput, match="answer or reject"):
        await chat.approve(place.id, by="tab")
    await chat.answer(place.id, Place(lat=1, lon=2), by="tab")
    assert (await chat.answer(text.id, "", by="tab")).text.startswith('{"lat":1.0,"lon":2.0} |')


@pytest.mark.parametrize(("annotation", "good", "bad"), [(int, 5, "five"), (list[str], ["a"], [1]), (bool, False, [])])
async def test_plain_types_are_results_too(chat_with, annotation, good, bad):
    def ask_the_page(): ...

    ask_the_page.__annotations__["return"] = annotation
    outside = tool(ask_the_page, external=True)

    @flow(uses=[outside])
    async def job(ctx, request: str):
        return repr(await ctx.call(outside))

    chat = await chat_with(job)
    (pause,) = (await chat.send("Go")).pending
    assert pause.schema["type"] == {int: "integer", bool: "boolean"}.get(annotation, "array")
    with pytest.raises(InvalidInput):
        await chat.answer(pause.id, bad, by="tab")
    assert (await chat.answer(pause.id, good, by="tab")).text == repr(good)


@pytest.mark.parametrize(("how", "told"), [("deadline", "in time"), ("message", "withdrawn"), ("reject", "no signal")])
async def test_an_external_call_ends_like_any_pause(start, clock, how, told):
    runtime = await start(Agent("desk", tools=[locate]), model=Play(desk=[call("locate"), everything]))
    chat = runtime.conversation("chat")
    (pause,) = (await chat.send("Where am I?")).pending
    if how == "deadline":
        clock.advance(7200)
        await runtime.recover()
    else:
        await (chat.send("Never mind") if how == "message" else chat.reject(pause.id, by="tab", reason="no signal"))
    assert told in (await chat.wait()).text
    with pytest.raises(NotPending):
        await chat.answer(pause.id, {"lat": 1, "lon": 2}, by="tab")


async def test_a_held_job_is_approved_first_outlasts_a_message_and_meets_result_guards(chat_with):
    mask = guards.result(lambda check: guards.Rewrite(check.text.replace("4242", "****")))

    @tool(external=True, approval=True, on_message="hold", guards=[mask])
    def export() -> str: ...

    model = Play(desk=[call("ask_worker", request="go"), all_results], worker=[call("export"), all_results])
    chat = await chat_with(Agent("desk", tools=[delegate(Agent("worker", tools=[export]))]), model=model)
    (approval,) = (await chat.send("Export")).pending
    (job,) = (await chat.approve(approval.id, by="dana")).pending
    assert (job.kind, job.path) == ("external", ("desk", "worker"))
    assert (await chat.send("Any news?")).pending == [job]
    await chat.answer(job.id, "card 4242", by="job")
    await chat.wait()
    assert await said(chat, "agent") == ["card ****"] * 2


@flow
async def seats(ctx, flight: str) -> str:
    """Choose seats."""
    count = await ctx.ask("How many?", output=int, on_message="answer")
    side = await ctx.ask("Which side?", output=Literal["aisle", "window"], on_message="answer")
    name = await ctx.ask("Whose?", on_message="answer")
    return f"{flight} {count + 0} {side!r} {name!r}"


async def choose_seats(chat):
    turn = await chat.send("Seats, please")
    assert (turn.messages, turn.pending[0].schema) == (["How many?"], {"type": "integer"})
    assert (await chat.send("a few")).messages == ["How many?"] * 2
    await chat.post("3", by="job")
    assert (await chat.send("2")).messages[-1] == "Which side?"
    await chat.send("window")
    assert (await chat.send("42")).text == "SG1 2 'window' '42'"
    assert (await said(chat))[:5] == ["Seats, please", "How many?", "a few", "How many?", "2"]


async def test_a_flow_among_the_tools_takes_messages_as_answers_and_asks_again_if_one_does_not_fit(chat_with):
    model = Play(desk=[call("seats", flight="SG1"), all_results])
    await choose_seats(await chat_with(Agent("desk", tools=[seats]), model=model))


async def test_results_from_outside_survive_a_crash_after_every_event():
    async def external(start):
        desk, model = mixed(ran := [])
        chat = start(desk, model=model, on_doubt=lambda _: "happened" if "refund" in ran else "run_again")
        for pause in (await chat.send("Go")).pending:
            turn = await settle(chat, pause)
        assert turn.text.startswith("found | A-17 | ") and ran.count("refund") == 1

    async def questions(start):
        await choose_seats(
            start(Agent("desk", tools=[seats]), model=Play(desk=[call("seats", flight="SG1"), all_results]))
        )

    assert await crash_everywhere(external) > 20 and await crash_everywhere(questions) > 20
