"""What the user rules out or a tool refuses is not proposed, and facts do not come from the runtime's sentences."""

import pytest
from msgspec.structs import replace

from segue import Agent, Runtime, ToolError, detour, handoff, take_back, tool
from segue._offline import Offline
from segue.models import Message, Request
from segue.testing import FunctionModel, call

FIND = "Find flights from London to Rome"
REFUSED = "Find flights from Atlantis to Rome"


@tool(idempotent=True)
def search_flights(origin: str, destination: str) -> list:
    """Search for flights."""
    if "Atlantis" in (origin, destination):
        raise ToolError("We do not serve Atlantis. We serve London, Paris and Rome.")
    return [{"id": f"F{n}", "way": f"{origin}-{destination}", "price": p} for n, p in enumerate((140, 120, 95), 1)]


@tool(examples=["Book the first one", "I'll take the cheapest"])
def book_flight(flight_id: str) -> dict:
    """Book one of the flights that a search found."""
    return {"booked": flight_id}


desk = Agent("desk", tools=[search_flights, book_flight])


async def talk(*messages):
    async with Runtime(desk, model="offline") as runtime:
        chat = runtime.conversation()
        return [await chat.send(message) for message in messages][-1]


@pytest.mark.parametrize(
    "said",
    [
        "not the cheapest",
        "I don't want the cheapest",
        "Book anything but the cheapest",
        "Book any except the first one",
        "The cheapest is too early",
        "Book the second cheapest",
    ],
)
async def test_a_row_that_is_ruled_out_or_unclear_is_asked_for(said):
    turn = await talk(FIND, said)
    assert not turn.pending and "which flight" in turn.text


@pytest.mark.parametrize(
    "said", ["Not the cheapest, the second one", "No, the second one", "Book the second one rather than the cheapest"]
)
async def test_the_row_beside_one_that_is_ruled_out_is_taken(said):
    assert (await talk(FIND, said)).pending[0].arguments == {"flight_id": "F2"}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([REFUSED, "Paris"], "Paris-Rome"),
        ([REFUSED, "not Atlantis, Paris"], "Paris-Rome"),
        ([REFUSED, "to Paris"], "what is the origin?"),
        (["Find flights from London to Atlantis", "Paris instead of Atlantis"], "London-Paris"),
        ([FIND, "Not London, Paris"], "Paris-Rome"),
        ([FIND, "not Rome"], "what is the destination?"),
        (["Find flights to Rome", "not Rome, Paris", "London"], "London-Paris"),
    ],
)
async def test_a_correction_replaces_the_city_that_was_wrong(messages, expected):
    assert expected in (await talk(*messages)).text


class Reworded(Offline):
    """Reads each request with other words where the runtime wrote them."""

    async def reply(self, request):
        messages = [
            replace(each, content="Andere Worte.", origin=each.origin and replace(each.origin, content="Andere Worte."))
            if (each.origin or each)._facts
            else each
            for each in request.messages
        ]
        return await super().reply(replace(request, messages=messages))


async def test_an_edit_is_known_in_any_wording():
    async with Runtime(desk, model=Reworded()) as runtime:
        chat = runtime.conversation()
        [pause] = (await chat.send("Book flight F12")).pending
        turn = await chat.approve(pause.id, by="reviewer", arguments={"flight_id": "F13"})
    assert turn.text.startswith("A reviewer changed this to: Book flight (flight_id: F13).\n\n- booked: F13\n")


@pytest.mark.parametrize("edge", [handoff, detour])
async def test_a_failure_and_what_had_run_are_known_in_any_wording(edge):
    def books_and_breaks(request):
        if request.messages[-1].tool == "book_flight":
            raise RuntimeError("down")
        return call("book_flight", flight_id="F1")

    flights = Agent("flights", description="Book flights", tools=[book_flight], model=FunctionModel(books_and_breaks))
    async with Runtime(Agent("front", tools=[edge(flights, on_failure=[take_back()])]), model=Reworded()) as runtime:
        turn = await runtime.conversation().send("I want to book a flight")
    assert "flights failed: RuntimeError: down\nBook flight (flight_id: F1) had already run" in turn.text


async def test_a_message_of_an_unknown_kind_starts_nothing_and_repeats_nothing():
    requests = []
    async with Runtime(desk, model=FunctionModel(lambda request: requests.append(request) or "Done.")) as runtime:
        await runtime.conversation().send("Book flight F12")
    news = Message("user", "Book flight F13", kind="unheard of")
    messages = [
        *requests[0].messages,
        Message("assistant", "Done."),
        Message("user", news.text, "", "note", origin=news),
    ]
    reply = await Offline().reply(Request("desk", "", messages, requests[0].tools))
    assert not reply.calls and "I have left it" in reply.text
