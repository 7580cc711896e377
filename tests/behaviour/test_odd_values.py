"""Whatever users, tools, routers and providers hand over, the turn has an outcome and the journal opens again."""

import asyncio
import enum
import io
import math
from pathlib import Path

import pytest

from segue import Agent, Context, File, Image, InvalidInput, OutcomeUnknown, Route, Text, ToolError, flow, handoff
from segue._kernel.messages import Tokens
from segue._runtime.effects.tool import MAX_RESULT
from segue.models import RawCall, Reply
from segue.testing import call
from tests.support.scripts import Gate, Play, last, said

SECRET = "made-up-0123456789"
URL = f"https://app:{SECRET}@rates.example/v1?key={SECRET}"


class MuteError(Exception):
    def __str__(self):
        raise RuntimeError("no words")


class Stranger(BaseException):
    pass


class Shifty:
    @property
    def __class__(self):
        raise MuteError


async def reopened(start):
    return await (await start()).conversation("chat").status()


async def result_of(chat_with, start, fn):
    chat = await chat_with(Agent("desk", tools=[fn]), model=Play(desk=[call(fn.__name__), "Done."]))
    assert (await chat.send("Go")).text == "Done."
    (settled,) = [event for event in await chat.events() if event.kind == "settled"]
    assert (await reopened(start)).status == "done"
    return settled


async def test_parts_with_slips_in_them_are_tidied(chat_with, start):
    def scan() -> list:
        return [Text(5), Image(bytearray(b"png"), None), File(b"pdf", "application/pdf", Path("a.pdf"))]

    text, image, file = (await result_of(chat_with, start, scan)).content
    assert (text.text, image.media_type, file.name) == ("5", "", "a.pdf")


@pytest.mark.parametrize("data", ["a.png", None, io.BytesIO(b"png")])
async def test_an_attachment_with_no_bytes_is_an_error_result(chat_with, start, data):
    def scan() -> Image:
        return Image(data, "image/png")

    settled = await result_of(chat_with, start, scan)
    assert settled.error and settled.ran and "must be bytes" in settled.text


async def test_a_flow_that_returns_an_attachment_with_no_bytes_says_so(chat_with, start):
    @flow
    async def draw(ctx, request):
        return Image("a.png", "image/png")

    await (await chat_with(draw)).send("Go")
    assert "must be bytes" in (await reopened(start)).text


async def test_a_value_that_cannot_be_looked_at_is_an_error_result(chat_with, start):
    def odd():
        return Shifty()

    assert (await result_of(chat_with, start, odd)).error


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        MuteError,
        Stranger,
        GeneratorExit,
        StopIteration,
        lambda: BaseExceptionGroup("both", [SystemExit(1), ValueError()]),
        lambda: ValueError("\ud800\0"),
        lambda: ValueError("x" * (MAX_RESULT + 1)),
        lambda: ToolError("x" * (MAX_RESULT + 1)),
    ],
)
async def test_whatever_a_tool_raises_is_a_result_within_the_limit(chat_with, start, make, threaded):
    def in_thread() -> str:
        raise make()

    async def on_loop() -> str:
        await asyncio.sleep(0)
        raise make()

    settled = await result_of(chat_with, start, in_thread if threaded else on_loop)
    assert settled.error and 0 < len(settled.text) <= MAX_RESULT


async def test_a_message_is_tidied_or_refused(chat_with, start):
    chat = await chat_with(Agent("desk"), model=Play(desk=["Read."]))
    with pytest.raises(InvalidInput, match="no bytes"):
        await chat.send(File("a.pdf", "application/pdf"))
    await chat.send([Text(None), File(b"%PDF", "application/pdf", None)])
    assert (await reopened(start)).text == "Read."


async def test_scores_that_are_no_numbers_are_left_out(chat_with, start):
    def route(routing):
        return Route(None, score=math.nan, scores={"billing": math.nan, "sales": math.inf, "desk": 0.5})

    chat = await chat_with(Agent("desk", tools=[handoff(Agent("billing"))], router=route), model=Play(desk=["Hi."]))
    await chat.send("Go")
    assert [(e.score, e.scores) for e in await chat.events() if e.kind == "routed"] == [(None, {"desk": 0.5})]
    assert (await reopened(start)).text == "Hi."


async def test_a_providers_slips_are_mended(chat_with, start, backend):
    class Own:
        name = "own"

        async def reply(self, request):
            if request.messages[-1].role == "tool":
                return Reply("Done.", model=None)
            return Reply(None, [RawCall("look", {}, None)], tokens=Tokens(3.0, None, usd=math.nan))

    def look() -> str:
        return "seen"

    await (await chat_with(Agent("desk", tools=[look]), model=Own())).send("Go")
    turn = await reopened(start)
    assert (turn.text, turn.usage.input_tokens) == ("Done.", 3)


@pytest.mark.parametrize("kind", [ConnectionError, OutcomeUnknown])
async def test_credentials_in_an_exception_reach_neither_the_journal_nor_the_model(chat_with, kind):
    def rates(ctx: Context) -> str:
        raise kind(f"cannot reach {URL}")

    chat = await chat_with(Agent("desk", tools=[rates]), model=Play(desk=[call("rates"), last]))
    await chat.send("Go")
    stored = repr(await chat.events())
    assert SECRET not in stored and "rates.example/v1" in stored


async def test_look_alikes_of_text_and_numbers_reach_a_holder_in_another_process(start):
    class Marked(str):
        pass

    class Seconds(float):
        pass

    sender, gate = enum.Enum("Sender", {"BANK": "bank"}, type=str), Gate()
    desk, model = Agent("desk"), Play(desk=[gate.then("Hi")])
    here = (await start(desk, model=model)).conversation("chat")
    there = (await start(desk, model=model, beside=True)).conversation("chat")
    sending = await gate.holding(here.send("One"))
    await there.post(Marked("Paid"), by=sender.BANK, after=Seconds(3600))
    await there.send(Marked("Two"), key=Marked("k"), on_busy=Marked("queue"), wait=False)
    gate.open()
    await sending
    await there.wait()
    assert await said(there, "user") == ["One", "Two"]
    assert [(e.content, e.by) for e in await there.events() if e.kind == "posted"] == [("Paid", "bank")]


async def test_an_exception_that_a_tool_returns_has_no_credentials(chat_with):
    async def rates() -> list:
        return [1.5, ConnectionError(URL)]

    chat = await chat_with(Agent("desk", tools=[rates]), model=Play(desk=[call("rates"), last]))
    assert (await chat.send("Rates")).text == '[1.5,"ConnectionError: https://***@rates.example/v1?key=***"]'
