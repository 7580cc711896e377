"""`Router` in a running team. The model never moves the floor here, so every move is the router's."""

import pytest
from pydantic import BaseModel

from segue import Agent, DefinitionError, MissingExtra, Route, Router, Routing, Runtime, _embedding, detour, handoff
from segue.models._protocol import Profile, ToolSpec
from segue.testing import FunctionModel

MODEL = FunctionModel(lambda request: "Noted.")
flights = Agent("flights", description="Find and book flights", examples=["I want to fly to Rome"], router=Router())
hotels = Agent("hotels", description="Find and book hotels", router=Router())
desk = Agent("desk", description="Weather forecasts", tools=[detour(flights), detour(hotels)], router=Router())


async def floors(root, *messages):
    async with Runtime(root, model=MODEL) as runtime:
        chat = runtime.conversation()
        turns = [await chat.send(message) for message in messages]
    assert [turn.usage.model_calls for turn in turns] == [1] * len(turns)
    return [turn.agent for turn in turns]


async def test_replies_with_no_topic_stay_with_the_specialist():
    said = ("I need a flight", "yes, Friday", "I want to book it", "for two people", "thanks")
    assert await floors(desk, *said) == ["flights"] * 5


async def test_a_change_of_topic_goes_back_and_onward_in_one_turn():
    said = ("I need a flight", "and a hotel near the beach", "will it rain there?")
    assert await floors(desk, *said) == ["flights", "hotels", "desk"]


@pytest.mark.parametrize("said", ["What is the weather like?", "Who wrote Hamlet?", "Book a flight and a hotel", "?"])
async def test_its_own_topic_and_what_is_unclear_are_left_to_the_model(said):
    assert await floors(desk, said) == ["desk"]


async def test_a_message_far_longer_than_the_model_reads_is_routed():
    assert await floors(desk, "I need to book a hotel room. " * 2000) == ["hotels"]


async def test_a_move_with_a_payload_is_left_to_the_model_and_no_runner_up_wins():
    class Trip(BaseModel):
        destination: str

    root = Agent(
        "root", tools=[handoff(flights, payload=Trip), handoff(hotels)], router=Router(threshold=0.1, margin=0)
    )
    assert await floors(root, "Find and book a flight") == ["root"]


async def test_an_abstention_has_its_scores():
    move = ToolSpec("go", "", {}, "handoff", leads_to=(Profile("hotels", "Find and book hotels"),))
    route = await Router()(Routing("Who wrote Hamlet?", Profile("desk"), [move]))
    assert route == Route(None, max(route.scores.values()), route.scores)
    assert set(route.scores) == {"desk", "hotels"}


@pytest.mark.parametrize("past", [-0.001, 0.001])
async def test_a_move_is_taken_exactly_when_its_bar_is_reached_with_the_bonus(past):
    move = ToolSpec("go", "", {}, "handoff", leads_to=(Profile("hotels", "Find and book hotels"),))
    routing = Routing("I need a hotel", Profile("desk", "Weather forecasts"), [move])
    route = await Router()(routing)
    bar = route.bar
    assert bar["bonus"] > 0 and bar["threshold"] == 0.33
    for router in Router(margin=bar["lead"] + bar["bonus"] + past), Router(threshold=route.score + 0.07 + past):
        assert (await router(routing)).to == ("go" if past < 0 else None)


@pytest.mark.parametrize("settings", [{"threshold": 40}, {"margin": -1}, {"margin": "wide"}])
def test_settings_out_of_range_are_refused(settings):
    with pytest.raises(DefinitionError, match="from 0 to 1"):
        Router(**settings)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(_embedding, "installed", lambda: False)
    with pytest.raises(MissingExtra, match="'router' extra"):
        Router()
