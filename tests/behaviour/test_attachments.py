"""An attachment that a model refuses does not end the conversation."""

import pytest

from segue import Agent, ContextTooLong, File, Image, ModelError, NotFound, TurnFailed, handoff
from segue._audit.step import step_at
from segue._runtime.runtime import core_of
from segue.models import AttachmentRefused
from segue.testing import FunctionModel, Script, call
from tests.support.scripts import kinds

SMALL, BIG = Image(b"s", "image/png", "small.png"), Image(b"b" * 99, "image/png", "big.png")


def shown(messages):
    return [part.name for message in messages for part in message.parts if isinstance(part, (Image, File))]


class Picky(FunctionModel):
    def __init__(self, refuses, error=None, answer=lambda request: "Fine."):
        super().__init__(self._next)
        self.refuses, self.error, self.answer, self.requests = refuses, error, answer, []

    def _next(self, request):
        self.requests.append(request)
        if self.refuses(shown(request.messages)):
            raise self.error or AttachmentRefused("no", status=400)
        return self.answer(request)

    def saw(self):
        return [shown(request.messages) for request in self.requests]


@pytest.mark.parametrize(
    "error", [None, ModelError("image exceeds 5 MB", status=400), ModelError("large", status=413), ContextTooLong("x")]
)
async def test_only_the_refused_attachment_becomes_a_line_and_the_journal_keeps_it(start, error):
    model = Picky(lambda names: "big.png" in names, error)
    chat = (await start(Agent("a"), model=model)).conversation("c")
    assert (await chat.send(["Look", SMALL, BIG])).text == "Fine."
    chat = (await start(Agent("a"), model=model)).conversation("c")
    await chat.send("And now?")
    assert model.saw() == [["small.png", "big.png"], ["small.png"], ["small.png"]]
    assert "(big.png image/png) is left out" in model.requests[-1].messages[0].text
    assert len(next(event for event in await chat.events() if event.kind == "received").content) == 3


async def test_a_model_that_cannot_see_takes_over_and_the_trace_shows_what_each_saw(start):
    blind = Picky(bool, answer=lambda request: call("transfer_to_a"))
    seeing = Script(a=[call("transfer_to_b"), "Seen."])
    runtime = await start(Agent("a", tools=[handoff(Agent("b", model=blind, tools=[handoff("a")]))]), model=seeing)
    chat = runtime.conversation("c")
    await chat.send(["Look", SMALL, BIG, File(b"%PDF", "application/pdf", "c.pdf")])
    assert blind.saw() == [["small.png", "big.png", "c.pdf"], ["small.png", "c.pdf"], []]
    assert len(shown(seeing.requests[1].messages)) == 3
    asked = [event.seq for event in await chat.events() if event.kind == "asked"]
    given = [(await step_at(core_of(runtime).store, "c", seq)).given.messages for seq in asked]
    sent = [request.messages for request in (seeing.requests[0], *blind.requests, seeing.requests[1])]
    assert [(shown(each), [m.text for m in each]) for each in given] == [
        (shown(each), [m.text for m in each]) for each in sent
    ]


async def test_a_refused_result_is_withheld_and_an_earlier_picture_stays(chat_with):
    def screenshot():
        return BIG

    def answer(request):
        return call("screenshot") if request.messages[-1].text == "Shoot" else "Fine."

    model = Picky(lambda names: "big.png" in names, answer=answer)
    chat = await chat_with(Agent("a", tools=[screenshot]), model=model)
    await chat.send(["Look", SMALL])
    assert (await chat.send("Shoot")).usage.tool_calls == 1
    assert model.saw()[-1] == ["small.png"] and "is left out" in model.requests[-1].messages[-1].text


async def test_with_too_many_pictures_the_older_ones_go(chat_with):
    model = Picky(lambda names: len(names) > 1, AttachmentRefused("At most 1 image may be provided"))
    chat = await chat_with(Agent("a"), model=model)
    await chat.send(["Look", SMALL])
    await chat.send(["Look", BIG])
    assert model.saw()[-1] == ["big.png"]


async def test_what_is_withheld_outlasts_a_rename_and_a_fork(start):
    model = Picky(bool)
    await (await start(Agent("a"), model=model)).conversation("c").send(["Look", BIG])
    chat = (await start(Agent("b"), model=model, renamed={"a": "b"})).conversation("c")
    await chat.send("Again")
    await (await chat.fork()).send("And again")
    assert model.saw() == [["big.png"], [], [], []]


@pytest.mark.parametrize(("error", "withheld"), [(AttachmentRefused("no"), 1), (ModelError("no", status=401), 0)])
async def test_a_refusal_that_no_attachment_explains_fails_the_turn(chat_with, error, withheld):
    chat = await chat_with(Agent("a"), model=Picky(lambda names: True, error))
    with pytest.raises(TurnFailed, match="no"):
        await chat.send(["Look", BIG])
    assert (await kinds(chat)).count("withheld") == withheld


async def test_an_attachment_is_read_by_its_digest_in_its_own_conversation_until_that_is_erased(start):
    runtime = await start(Agent("desk"), model=Script(desk=["Seen.", "Hello."]))
    chat, other = runtime.conversation(), runtime.conversation()
    await chat.send(["look", BIG])
    await other.send("hello")
    digest = (await chat.transcript())[0].parts[1].digest
    assert await chat.file(digest) == await (await chat.fork()).file(digest) == BIG.data
    await chat.redact()
    for each in (chat, other):
        with pytest.raises(NotFound, match="no file"):
            await each.file(digest)
