"""Replies as real models write them."""

import pytest
from pydantic import BaseModel

from segue import Agent, Budget, ModelError, Tool, TurnFailed, delegate, guards, handoff
from segue.models import RawCall, Reply, Tokens
from segue.testing import FunctionModel, Script, call
from tests.support.scripts import last


class Verdict(BaseModel):
    urgent: bool


def clock() -> str:
    return "noon"


CALL = '{"name": "clock", "arguments": {}}'
BODY = '{"urgent": true}'
SEATS = {"type": "object", "properties": {"seats": {"type": "array", "items": {"type": "integer"}}}}


@pytest.mark.parametrize("schema", [None, SEATS])
@pytest.mark.parametrize("written", ["[1, 2]", ["1", "2"]])
async def test_guards_approvers_and_the_tool_all_get_the_repaired_call(chat_with, schema, written):
    seen = []

    def book(seats: list[int]) -> str:
        return repr(seats)

    watch = guards.arguments(lambda check: seen.append(dict(check.context.arguments)))
    agent = Agent("a", tools=[Tool(book, schema=schema, approval=True, guards=[watch])])
    chat = await chat_with(agent, model=Script(a=[call("functions.book", seats=written), last]))
    [pause] = (await chat.send("Book")).pending
    assert (pause.tool, pause.arguments, seen) == ("book", {"seats": [1, 2]}, [{"seats": [1, 2]}])
    assert (await chat.approve(pause.id, by="dana")).text == "[1, 2]"


async def test_a_repair_never_reaches_a_hidden_tool(chat_with):
    agent = Agent("a", tools=[Tool(clock, when=lambda ctx: False), Tool(clock, name="Clock")])
    chat = await chat_with(agent, model=Script(a=[call("functions.clock"), last]))
    assert "you have no tool 'clock'" in (await chat.send("Time?")).text


@pytest.mark.parametrize(
    "said",
    [
        CALL,
        f"```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL}",
        f"[TOOL_CALLS][{CALL}]",
        '<|python_tag|>{"name": "clock", "parameters": {}}',
        '{"type": "function", "function": {"name": "clock", "arguments": "{}"}}',
    ],
)
async def test_a_reply_that_is_only_a_call_in_text_is_run_and_not_streamed(chat_with, said):
    chat = await chat_with(Agent("a", tools=[clock]), model=Script(a=[said, last]))
    stream = chat.stream("Time?")
    heard = "".join([event.text async for event in stream if event.kind == "delta"])
    assert (heard, stream.turn.messages) == ("noon", ["noon"])


async def test_words_before_a_tagged_call_are_kept(chat_with):
    said = 'One moment. <tool_call>{"name": "transfer_to_b", "arguments": {}}</tool_call>'
    chat = await chat_with(Agent("a", tools=[handoff(Agent("b"))]), model=Script(a=[said], b=["Hello"]))
    turn = await chat.send("Hi")
    assert (turn.agent, turn.messages) == ("b", ["One moment.", "Hello"])


@pytest.mark.parametrize(
    "said",
    [
        f"The page says {CALL}, so that is that.",
        '<tool_call>{"name": "clock", "argu',
        "<function=clock></function>",
        "[TOOL_CALLS]clock[ARGS]{}",
        "[clock()]",
        '{"name": "clock", "arguments": {"zone": ',
    ],
)
async def test_any_other_call_in_text_is_sent_back_and_never_the_answer(chat_with, said):
    chat = await chat_with(Agent("a", tools=[clock]), model=FunctionModel(lambda request: said))
    with pytest.raises(TurnFailed, match="wrote a call as text") as failed:
        await chat.send("Time?")
    turn = failed.value.turn
    assert (turn.messages, turn.usage.tool_calls, turn.usage.model_calls) == ([], 0, 4)


@pytest.mark.parametrize(
    "said",
    ['{"name": "Ann", "age": 3}', "I use clock() for that [1].", "Models write `<tool_call>` tags.", "a < b, or ["],
)
async def test_an_answer_that_only_looks_a_little_like_a_call_is_shown_whole(chat_with, said):
    stream = (await chat_with(Agent("a", tools=[clock]), model=Script(a=[said]))).stream("Well?")
    assert "".join([event.text async for event in stream if event.kind == "delta"]) == stream.turn.text == said


async def test_a_call_in_text_does_not_run_once_the_budget_is_spent(chat_with):
    model = FunctionModel(lambda request: CALL)
    turn = await (await chat_with(Agent("a", tools=[clock]), model=model, budget=Budget(model_calls=1))).send("Go")
    assert (turn.status, turn.usage.tool_calls) == ("stopped", 0) and "clock" not in turn.text


@pytest.mark.parametrize(
    "said",
    [
        f"Here [1] it is:\n```json\n{BODY}\n```\nAnything else?",
        f"```JSON {BODY}```",
        f"~~~\n{BODY}\n~~~",
        f'It\'s {BODY}, not {{"other": "}}"}}.',
        f"```json\n{BODY}",
        f'{BODY}, that is {{"urgent":true}}',
    ],
)
async def test_a_typed_answer_is_found_in_prose_or_any_fence(chat_with, said):
    turn = await (await chat_with(Agent("a", output=Verdict), model=Script(a=[said]))).send("Go")
    assert (turn.output, turn.text) == (Verdict(urgent=True), BODY)


@pytest.mark.parametrize(
    "said",
    [f'{BODY} or {{"urgent": false}}', f'{{"was": {BODY}}}', f"[{BODY}, ", Reply(f"Not {BODY} but", finish="length")],
)
async def test_a_typed_answer_is_not_picked_from_rivals_or_from_a_larger_value(chat_with, said):
    chat = await chat_with(Agent("a", output=Verdict), model=Script(a=[said, {"urgent": False}]))
    assert (await chat.send("Go")).output == Verdict(urgent=False)


@pytest.mark.parametrize(
    ("output", "said", "value"),
    [
        (int, "It is:\n```json\n42\n```", 42),
        (bool, "So: ```true ```", True),
        (list[str] | str, '````json\n["```a```"]\n````', ["```a```"]),
        (list[str], 'Here: ```json\n["```a```"]\n```', ["```a```"]),
        pytest.param(list[int], "`" * 200_000 + " [1]", [1], id="a run of fences"),
    ],
)
async def test_any_type_is_found_in_a_fence(chat_with, output, said, value):
    assert (await (await chat_with(Agent("a", output=output), model=Script(a=[said]))).send("Go")).output == value


async def test_plain_text_that_is_allowed_keeps_its_words(chat_with):
    said = f"Did you mean {BODY}?"
    assert (await (await chat_with(Agent("a", output=Verdict | str), model=Script(a=[said]))).send("Go")).output == said


@pytest.mark.parametrize("beside", [True, False])
async def test_a_wrong_type_is_corrected_with_tools_off_where_the_server_needs_that(chat_with, beside):
    model = Script(a=["It is urgent.", BODY, BODY])
    model.typed_beside_tools = beside
    chat = await chat_with(Agent("a", tools=[clock], output=Verdict), model=model)
    await chat.send("Go")
    await chat.send("Again")
    assert [bool(request.tools) for request in model.requests] == [True, beside, True]
    assert model.requests[1].output.name == "Verdict"


async def test_a_call_does_not_run_while_a_type_is_being_enforced(chat_with):
    model = Script(a=["It is urgent.", call("clock"), BODY])
    model.typed_beside_tools = False
    turn = await (await chat_with(Agent("a", tools=[clock], output=Verdict), model=model)).send("Go")
    assert (turn.output, turn.usage.tool_calls) == (Verdict(urgent=True), 0)


async def test_a_cut_off_answer_shows_on_the_turn_and_to_a_caller(chat_with):
    model = Script(
        a=[call("ask_b", request="Dose?"), lambda request: Reply(last(request), finish="length"), "Whole."],
        b=[Reply("The dose is 2", finish="length")],
    )
    chat = await chat_with(Agent("a", tools=[delegate(Agent("b"))]), model=model)
    turn = await chat.send("Dose?")
    assert turn.text.startswith("The dose is 2\n\n[Incomplete: ")
    assert turn.status == "done" and "cut off" in turn.reason and (await chat.status()).reason == turn.reason
    assert (await chat.send("Again")).reason == ""


async def test_an_answer_that_a_filter_stopped_is_told_as_such(chat_with):
    model = Script(
        a=[call("ask_b", request="Dose?"), lambda request: Reply(last(request), finish="refusal")],
        b=[Reply("The dose is 2", finish="refusal")],
    )
    turn = await (await chat_with(Agent("a", tools=[delegate(Agent("b"))]), model=model)).send("Dose?")
    assert turn.text.startswith("The dose is 2\n\n[Incomplete: the model refused")
    assert turn.status == "done" and "filter" in turn.reason


async def test_malformed_and_failed_attempts_are_counted(chat_with):
    used = Tokens(100, 5)
    model = Script(a=[Reply("bad <call", [RawCall("clock")], "malformed", used), ModelError("down", tokens=used)])
    with pytest.raises(TurnFailed, match="down") as failed:
        await (await chat_with(Agent("a", tools=[clock]), model=model)).send("Time?")
    turn = failed.value.turn
    assert (turn.usage.model_calls, turn.usage.input_tokens, turn.usage.tool_calls, turn.messages) == (2, 200, 0, [])
    assert "could not be read (bad <call)" in last(model.requests[1])


async def test_words_beside_a_call_are_the_answer_when_nothing_follows(chat_with):
    model = Script(
        a=[["Asking.", call("ask_b", request="Time?")], "", ""], b=[["It is about noon.", call("clock")], "", ""]
    )
    turn = await (await chat_with(Agent("a", tools=[delegate(Agent("b", tools=[clock]))]), model=model)).send("Go")
    assert (turn.status, turn.text, turn.messages) == ("done", "Asking.", ["Asking."])
    assert last(model.requests[-2]) == "It is about noon."


async def test_words_beside_a_call_that_failed_are_no_answer(chat_with):
    chat = await chat_with(Agent("a", tools=[clock]), model=Script(a=[["It is booked.", call("book")], ""]))
    with pytest.raises(TurnFailed, match="said nothing"):
        await chat.send("Book")
