"""What the user saw, history from elsewhere, and finding conversations."""

import pytest

from segue import (
    Agent,
    Busy,
    Context,
    Image,
    InvalidInput,
    Line,
    Person,
    TurnFailed,
    ask_user,
    delegate,
    detour,
    guards,
)
from segue.testing import call, crash_everywhere
from tests.support.scripts import Play, everything, kinds, said

PICTURE = Image(b"\x89PNG\r\n\x1a\n" + bytes(8), "image/png")
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Refund A-17"}]},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "29 dollars"},
    {"role": "assistant", "content": "Refunded."},
]
RESPONSES = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Refund A-17"}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "1", "name": "refund", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "1", "output": "29 dollars"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Refunded."}]},
]
LINES = [Line(role="user", text="Refund A-17"), Line(role="person", author="dana", text="Refunded.", at=5.0)]


async def test_the_transcript_has_all_that_was_said_and_nothing_else(chat_with):
    def look(ctx: Context):
        ctx.state["x"] = "SECRET"
        return "SECRET"

    mask = guards.output(lambda check: guards.Rewrite(check.text.replace("SECRET", "***")))
    calls = [call("look"), call("ask_worker", request="SECRET"), call("ask_user", question="Which day?")]
    model = Play(desk=[["One moment.", *calls], "It is SECRET.", RuntimeError("SECRET")], worker=["SECRET"])
    chat = await chat_with(Agent("desk", tools=[look, ask_user, delegate(Agent("worker"))], guards=[mask]), model=model)
    await chat.send(["Book this", PICTURE], by="kim")
    await chat.post("SECRET", by="job")
    await chat.send("Friday")
    await chat.take(by="dana")
    await chat.say("Hello.", by="dana")
    await chat.release(by="dana", note="SECRET")
    with pytest.raises(TurnFailed):
        await chat.send("Bye")
    lines = await chat.transcript()
    assert [(line.role, line.author, line.text) for line in lines] == [
        ("user", "kim", "Book this"), ("agent", "desk", "One moment."), ("agent", "desk", "Which day?"),
        ("user", "", "Friday"), ("agent", "desk", "It is ***."), ("person", "dana", "Hello."), ("user", "", "Bye"),
    ]  # fmt: skip
    assert lines[0].parts[1].digest and all(line.at for line in lines)
    assert await chat.transcript(after=lines[4].seq) == lines[5:]
    assert await (await chat_with()).transcript() == lines


@pytest.mark.parametrize("history", [CHAT, RESPONSES, LINES], ids=["chat", "responses", "lines"])
async def test_loading_runs_and_counts_nothing_and_the_agent_goes_on_from_there(chat_with, history):
    chat = await chat_with(Agent("desk"), model=Play(desk=[everything]))
    turn = await chat.load(history, by="migration")
    assert (turn.status, turn.usage.model_calls, set(await kinds(chat))) == ("done", 0, {"opened", "imported"})
    assert await said(chat) == ["Refund A-17", "Refunded."]
    text = (await chat.send("Thanks")).text
    assert text.index("Refund A-17") < text.index("Refunded.") and ("29 dollars" in text) == (history is not LINES)


async def test_a_transcript_loads_into_another_conversation(start):
    runtime = await start(Agent("desk"), model=Play(desk=["Nice.", "Yes."]))
    old, new = runtime.conversation("old"), runtime.conversation("new")
    await old.send(["Look", PICTURE])
    await new.load(await old.transcript(), by="job")
    facts = [[(line.role, line.author, line.at) for line in await chat.transcript()] for chat in (old, new)]
    assert facts[0] == facts[1] and (await new.send("Still?")).text == "Yes."


@pytest.mark.parametrize("bad", ["text", [5], [{"role": "wizard", "content": "x"}], [{"role": "user", "content": 5}]])
async def test_a_bad_load_stores_nothing(chat_with, bad):
    chat = await chat_with(Agent("desk"), model=Play())
    with pytest.raises(InvalidInput):
        await chat.load(bad if isinstance(bad, str) else CHAT + bad, by="job")
    assert await chat.events() == []


async def test_nothing_is_loaded_into_an_open_turn(chat_with):
    chat = await chat_with(Agent("desk", tools=[ask_user]), model=Play(desk=[call("ask_user", question="Well?")]))
    await chat.send("Hi")
    with pytest.raises(Busy, match="open turn"):
        await chat.load(CHAT, by="job")


async def test_conversations_are_found_by_agent_operator_metadata_and_idleness(start, clock):
    model = Play(
        desk=[lambda request: call("refer_to_support", request="x") if "human" in everything(request) else "Hi."]
    )
    runtime = await start(Agent("desk", tools=[detour(Person("support"))]), model=model)
    await runtime.conversation("old", metadata={"plan": "gold", "seats": 2}).send("Hello")
    clock.advance(3600)
    for id in ("waiting", "claimed"):
        await runtime.conversation(id, metadata={"plan": "free"}).send("A human")
    await runtime.conversation("claimed").take(by="dana")

    async def found(**filters):
        return {row.id for row in await runtime.conversations(**filters)}

    assert await found(agent="support") == await found(metadata={"plan": "free"}) == {"waiting", "claimed"}
    assert await found(agent="desk") == await found(idle=1800) == await found(metadata={"seats": 2}) == {"old"}
    assert (await found(operator="dana"), await found(waiting=True)) == ({"claimed"}, {"waiting"})
    await runtime.conversation("claimed").say("Done.", by="dana")
    await runtime.conversation("claimed").release(by="dana")
    assert (await found(operator="dana"), await found(agent="desk", idle=0)) == (set(), {"old", "claimed"})


async def test_loading_survives_a_crash_after_every_event():
    async def scenario(start):
        chat = start(Agent("desk"), model=Play(desk=["Yes."]))
        await chat.load(CHAT, by="job")
        await chat.send("Sure?")
        assert await said(chat) == ["Refund A-17", "Refunded.", "Sure?", "Yes."]

    assert await crash_everywhere(scenario) > 10
