"""`offline` in charge of teams that it has never seen."""

from typing import Literal

import pytest
from pydantic import BaseModel

from segue import Agent, Budget, Runtime, TurnFailed, delegate, detour, handoff, take_back, tool, views
from segue._offline import Offline
from segue.models import Message, Request
from segue.testing import FunctionModel

LABEL = "(offline: no language model)"
ORDERS = [{"order": "A11", "item": "red kettle", "amount": 30}, {"order": "A12", "item": "toaster", "amount": 45}]


class Reading(BaseModel):
    city: str
    celsius: int


@tool(idempotent=True)
def get_weather(city: str) -> dict:
    """Get the weather for a city."""
    return {"city": city, "celsius": 20}


@tool(idempotent=True)
def list_orders() -> list:
    """List the customer's orders."""
    return ORDERS


def refund(order: str, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount:g} on {order}."


def set_light(room: Literal["kitchen", "living_room"], on: bool) -> str:
    """Turn a light on or off."""
    return f"The {room} light is {'on' if on else 'off'}."


shop = Agent("shop", description="Orders and refunds", tools=[list_orders, refund])
met = Agent("met", description="Weather reports", tools=[get_weather])
home = Agent("home", description="Lights in the house", tools=[set_light, get_weather])
desk = Agent("desk", tools=[detour(shop), detour(met)])


async def talk(root, *messages, **options):
    """The last turn. Nothing is approved."""
    async with Runtime(root, model="offline", **options) as runtime:
        chat = runtime.conversation("c")
        return [await chat.send(message) for message in messages][-1]


def proposed(turn):
    return [(pause.tool, pause.arguments) for pause in turn.pending]


async def test_a_result_is_shown_as_it_is_under_one_label_at_no_cost():
    turn = await talk(met, "what's the weather in oslo", budget=Budget(usd=0.01))
    assert (turn.text, turn.usage.usd) == (f"- city: Oslo\n- celsius: 20\n\n{LABEL}", 0)


async def test_a_tool_that_is_not_idempotent_waits_for_approval_though_it_asks_for_none():
    turn = await talk(home, "lights off in the living room")
    assert proposed(turn) == [("set_light", {"room": "living_room", "on": False})]
    assert turn.usage.tool_calls == 0


async def test_a_rejected_call_is_reported_and_not_tried_again():
    async with Runtime(home, model="offline") as runtime:
        chat = runtime.conversation()
        turn = await chat.send("turn on the kitchen light")
        turn = await chat.reject(turn.pending[0].id, by="owner", reason="It is daytime")
    assert turn.status == "done"
    assert "did not go through" in turn.text
    assert "It is daytime" in turn.text


async def test_a_question_is_answered_after_a_restart(tmp_path):
    turn = await talk(home, "switch the light off", store=tmp_path / "s.db")
    assert "one of: kitchen, living_room" in turn.text
    turn = await talk(home, "the kitchen", store=tmp_path / "s.db")
    assert proposed(turn) == [("set_light", {"room": "kitchen", "on": False})]


@pytest.mark.parametrize(("said", "expected"), [("never mind", "dropped"), ("weather in Lima?", "celsius")])
async def test_a_question_can_be_walked_away_from(said, expected):
    assert expected in (await talk(home, "switch the light off", said)).text


async def test_a_follow_up_varies_the_last_call():
    assert "city: Rome" in (await talk(met, "Weather in Oslo", "what about Rome?")).text


@pytest.mark.parametrize("said", ["the second one", "second", "2", "A12", "the toaster"])
async def test_a_missing_reference_is_looked_up_and_picked_from_the_list(said):
    turn = await talk(shop, "I want a refund", said)
    assert proposed(turn) == [("refund", {"order": "A12", "amount": 45})]


async def test_one_of_several_references_is_never_guessed():
    turn = await talk(shop, "show my orders", "refund it")
    assert not turn.pending
    assert "which order?" in turn.text


@pytest.mark.parametrize(
    "said",
    [
        "Don't refund order A11",
        "I want to keep order A11, please do not refund it",
        "Refund $30 on order A11? No, don't.",
        "Don’t, whatever happens, refund $30 on order A11",
        "Order A11 was $30. I don't want a refund",
    ],
)
async def test_what_is_forbidden_is_not_proposed(said):
    turn = await talk(shop, said)
    assert turn.status == "done"
    assert 'For "refund"' not in turn.text


async def test_the_rest_of_a_message_that_forbids_something_is_acted_on():
    assert "red kettle" in (await talk(shop, "Don't refund anything, just list my orders")).text


@pytest.mark.parametrize("said", ["Who wrote Hamlet?", "asdfgh", "退款", "x " * 5000], ids=lambda said: said[:8])
async def test_what_is_not_understood_gets_a_list_of_what_can_be_done(said):
    text = (await talk(home, said)).text
    assert "did not understand" in text
    assert "- Turn a light on or off\n- Get the weather for a city" in text


async def test_a_detour_escalates_what_is_not_its_own_and_completes_when_the_user_is_done():
    turn = await talk(desk, "show my orders", "what's the weather in Oslo?")
    assert (list(turn.stack), "Oslo" in turn.text) == (["desk", "met"], True)
    turn = await talk(desk, "show my orders", "thanks, that's all")
    assert (list(turn.stack), "back with desk" in turn.text) == (["desk"], True)


async def test_a_message_is_not_handed_back_to_where_it_came_from():
    there = Agent("there", description="Weather reports", tools=[handoff("here")])
    turn = await talk(Agent("here", tools=[handoff(there)]), "What is the weather?")
    assert (turn.agent, turn.usage.model_calls) == ("there", 2)


async def test_a_message_that_fits_two_agents_equally_is_asked_about():
    twins = [detour(Agent(name, description="Weather reports")) for name in ("north", "south")]
    turn = await talk(Agent("desk", tools=twins), "What is the weather?")
    assert (turn.agent, "north or south" in turn.text) == ("desk", True)


async def test_a_payload_is_asked_for_and_is_all_that_the_receiver_needs():
    class Place(BaseModel):
        city: str

    root = Agent("root", tools=[handoff(met, payload=Place, view=views.none)])
    assert "city: Lima" in (await talk(root, "I need a weather report", "Lima")).text


async def test_a_workers_question_reaches_the_user_and_the_answer_reaches_the_worker():
    turn = await talk(Agent("boss", tools=[delegate(met)]), "What's the weather?", "Paris")
    assert turn.text == f"- city: Paris\n- celsius: 20\n\n{LABEL}"


async def test_a_worker_is_given_the_whole_message_with_what_it_forbids():
    said = "I need a weather report. Do not use Fahrenheit. " + "Weather matters to me. " * 100 + "Bye for now"
    worker = Agent("met", description="Weather reports", model=FunctionModel(lambda request: request.messages[-1].text))
    assert said in (await talk(Agent("boss", tools=[delegate(worker)]), said)).text


async def test_two_requests_in_one_message_are_both_run():
    text = (
        await talk(Agent("both", tools=[get_weather, list_orders]), "List my orders and get the weather in Oslo")
    ).text
    assert "toaster" in text
    assert "Oslo" in text


async def test_a_typed_answer_is_only_ever_a_tools_result():
    typed = Agent("typed", tools=[get_weather], output=Reading)
    assert (await talk(typed, "Weather in Oslo")).output == Reading(city="Oslo", celsius=20)
    with pytest.raises(TurnFailed, match="no language model"):
        await talk(typed, "Write me a poem")


async def test_a_failure_ladder_moves_on_from_a_typed_answer_that_cannot_be_given():
    def by_rule(request: str) -> Reading:
        return Reading(city="Nowhere", celsius=0)

    worker = Agent("met", description="Weather reports", output=Reading)
    assert "Nowhere" in (await talk(Agent("boss", tools=[delegate(worker, on_failure=[by_rule])]), "Weather?")).text


async def test_the_stream_is_the_answer():
    pieces = []
    reply = await Offline().reply(Request("a", "", [Message("user", "hello")], on_text=pieces.append))
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text


async def test_a_reviewers_edit_is_told_in_words_and_a_follow_up_builds_on_it():
    def book_hotel(city: str, nights: int) -> dict:
        """Book a hotel."""
        return {"city": city, "nights": nights}

    async with Runtime(Agent("desk", tools=[book_hotel]), model="offline") as runtime:
        chat = runtime.conversation()
        [pause] = (await chat.send("Book a hotel in Rome for 2 nights")).pending
        turn = await chat.approve(pause.id, by="dana", arguments={"city": "Oslo", "nights": 3})
        assert "A reviewer changed" in turn.text and "- city: Oslo\n- nights: 3" in turn.text and "{" not in turn.text
        assert (await chat.send("make it 4 nights instead")).pending[0].arguments == {"city": "Oslo", "nights": 4}


@pytest.mark.parametrize("edge", [handoff, detour])
async def test_a_floor_that_is_taken_back_is_explained_to_the_user(edge):
    def down(request):
        raise RuntimeError("down")

    billing = Agent("billing", description="Invoices and refunds", model=FunctionModel(down))
    async with Runtime(Agent("desk", tools=[edge(billing, on_failure=[take_back()])]), model="offline") as runtime:
        turn = await runtime.conversation().send("I need a refund on my invoice")
    assert turn.text == f"Sorry, that did not work. billing failed: RuntimeError: down\n\n{LABEL}"


async def test_where_money_goes_is_asked_for_and_never_taken_from_an_earlier_message():
    @tool(idempotent=True)
    def balance(account: Literal["checking", "savings"]) -> dict:
        """Get the balance of an account."""
        return {"account": account, "balance": 120}

    def transfer(amount: float, to_account: str) -> None:
        """Send money to someone."""

    async with Runtime(Agent("bank", tools=[balance, transfer]), model="offline") as runtime:
        chat = runtime.conversation()
        await chat.send("How much is in my savings?")
        turn = await chat.send("Send $50 to Bob")
    assert not turn.pending and "to account?" in turn.text
