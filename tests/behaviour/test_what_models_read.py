"""The runtime's own words in a request: the tools of edges, and what a move adds to the receiver's history."""

import pytest

from segue import Agent, Person, Route, Runtime, delegate, detour, views
from segue.testing import Script, call


def by_first_word(routing):
    return routing.text.split()[0]


def desk(router=by_first_word, **options):
    flights = Agent("flights", description="Finds flights.", router=router)
    hotels = Agent("hotels", description="Finds hotels.", router=router)
    return Agent("desk", tools=[detour(flights), detour(hotels, **options)], router=by_first_word)


async def last_request(team, *messages):
    model = Script(flights=["Which day?"], hotels=["Which night?"], desk=["Hello."])
    async with Runtime(team, model=model) as runtime:
        chat = runtime.conversation()
        for message in messages:
            await chat.send(message)
    return model.requests[-1]


async def test_a_routed_specialist_reads_the_users_message_once_and_last():
    request = await last_request(desk(), "flights to Oslo", "hotels there")
    said = '<relayed from="flights" what="said">\nWhich day?\n</relayed>'
    assert [message.text for message in request.messages] == ["flights to Oslo", said, "hotels there"]


async def test_a_routed_specialist_whose_view_hides_the_message_gets_it_as_the_request():
    request = await last_request(desk(view=views.none), "hotels in Oslo")
    assert 'what="request">\nhotels in Oslo\n' in request.messages[-1].text


@pytest.mark.parametrize(("request_", "shown"), [("A room in Oslo", 1), ("A room in Oslo, for a VIP", 2)])
async def test_a_models_request_is_shown_unless_it_only_repeats_the_user(request_, shown):
    model = Script(desk=[call("refer_to_hotels", request=request_)], hotels=["Which night?"])
    async with Runtime(Agent("desk", tools=[detour(Agent("hotels"))]), model=model) as runtime:
        chat = runtime.conversation()
        await chat.send("A room in Oslo")
        assert [event.text for event in await chat.events() if event.kind == "moved"] == [request_]
    assert sum("A room in Oslo" in message.text for message in model.requests[-1].messages) == shown


async def test_a_return_with_no_summary_is_told_to_its_caller_alone():
    model = Script(
        desk=[call("refer_to_flights", request="Fly"), call("refer_to_hotels", request="Stay")],
        flights=[call("complete_or_escalate", status="escalate")],
        hotels=["Which night?"],
    )
    team = Agent("desk", tools=[detour(Agent("flights")), detour(Agent("hotels"))])
    async with Runtime(team, model=model) as runtime:
        await runtime.conversation().send("Hello")
    caller, colleague = ("".join(message.text for message in each.messages) for each in model.requests[-2:])
    assert "escalate" in caller and "escalate" not in colleague


async def test_a_summary_that_a_router_wrote_is_shown():
    def router(routing):
        leaves = routing.agent.name == "flights" and routing.text.startswith("hotels")
        return Route("hotels", arguments={"status": "escalate", "summary": "A VIP"}) if leaves else None

    request = await last_request(desk(router), "flights to Oslo", "hotels there")
    assert any("A VIP" in message.text for message in request.messages)


async def test_a_person_gets_a_routed_message_as_the_reason():
    team = Agent("desk", tools=[detour(Person("support"))], router=by_first_word)
    async with Runtime(team, model=Script()) as runtime:
        assert (await runtime.conversation().send("support please")).reason == "support please"


@pytest.mark.parametrize(("options", "told"), [({}, True), ({"when": lambda ctx: True}, False)])
async def test_the_way_back_names_the_topics_of_colleagues_behind_no_condition(options, told):
    (way_back,) = (await last_request(desk(**options), "flights to Oslo")).tools
    assert ("Finds hotels" in way_back.description) == told
    assert "Finds flights" not in way_back.description


async def test_the_way_back_stays_short_on_a_large_desk():
    others = [detour(Agent(f"other_{number}", description="Something else")) for number in range(50)]
    team = Agent("desk", tools=[detour(Agent("flights")), *others], router=by_first_word)
    (way_back,) = (await last_request(team, "flights to Oslo")).tools
    assert "Something else" not in way_back.description


@pytest.mark.parametrize(("options", "told"), [({}, True), ({"view": views.full}, False), ({"remember": True}, False)])
async def test_a_caller_is_told_when_its_worker_sees_nothing_but_the_request(options, told):
    (edge,) = (await last_request(Agent("desk", tools=[delegate(Agent("worker"), **options)]), "Hi")).tools
    assert ("nothing but your request" in edge.description) == told
