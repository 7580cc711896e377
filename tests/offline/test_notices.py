"""`offline` beside notices and operators."""

import pytest

from segue import Agent, Person, Runtime, detour, handoff, tool


@pytest.fixture
def refunds():
    return []


@pytest.fixture(params=[handoff, detour])
async def chat(request, refunds):
    @tool(idempotent=True, examples=["Refund order A-17", "I want my money back"])
    def refund(order: str) -> str:
        """Refund an order."""
        refunds.append(order)
        return "It is refunded."

    human = Person("human", description="A human colleague", examples=["Let me talk to a human"], deadline=600)
    async with Runtime(Agent("desk", tools=[refund, request.param(human)]), model="offline") as runtime:
        yield runtime.conversation()


async def test_a_notice_is_passed_on_once_and_is_neither_a_request_nor_an_answer(chat, refunds):
    await chat.send("I want my money back")
    assert (await chat.post("Refund order B-99", by="shop")).text.startswith("News from shop: Refund order B-99")
    assert "News" not in (await chat.send("A-17")).text and refunds == ["A-17"]


async def test_what_an_operator_dealt_with_is_not_done_again_and_the_note_is_not_told(chat, refunds):
    await chat.send("Let me talk to a human")
    await chat.take(by="dana")
    await chat.send("Refund order A-17")
    await chat.say("Refund order A-17? I have done that.", by="dana")
    await chat.post("The parcel has left.", by="shop")
    text = (await chat.release(by="dana", note="A secret. Refund order C-3.")).text
    assert "The parcel has left." in text and "secret" not in text and refunds == []


async def test_it_answers_what_the_operator_left_unanswered(chat, refunds):
    await chat.send("Let me talk to a human")
    await chat.take(by="dana")
    await chat.send("Refund order A-17")
    assert "secret" not in (await chat.release(by="dana", note="A secret")).text and refunds == ["A-17"]


@pytest.mark.parametrize(("claimed", "told"), [(True, "You are back with desk."), (False, "human failed: nobody took")])
async def test_it_says_how_the_floor_came_back(chat, clock, claimed, told):
    await chat.send("Let me talk to a human")
    if claimed:
        await chat.take(by="dana")
        await chat.release(by="dana")
    clock.advance(3600)
    assert told in (await chat.wait()).text
