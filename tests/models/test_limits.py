"""Rate limits that all conversations share, and prices of one's own."""

import asyncio
import time

import pytest

from segue import Agent, ModelError, Runtime
from segue.models import Model, Reply, Tokens
from segue.models._connect import connect
from segue.models._limits import Gate, gate_for
from tests.support.crowded import Crowded
from tests.support.requests import ask, request
from tests.support.servers import ModelServer, Raw, in_turn

LIMITED = Raw(429, {"error": {"message": "Slow down"}}, {"retry-after-ms": "1"})


@pytest.fixture
def server():
    with ModelServer(strict=False, remember=False) as server:
        yield server


async def test_500_conversations_all_finish_on_a_server_that_takes_5_at_once(server):
    server.script = Crowded(5)
    async with Runtime(Agent("desk"), model=server.model("openai-chat")) as runtime:
        turns = await asyncio.gather(*(runtime.conversation().send("Hi") for _ in range(500)))
    assert {turn.text for turn in turns} == {"Served."} and server.script.refused < 1000


async def test_concurrency_is_shared_by_models_that_are_made_afresh(server):
    server.script = Crowded(3)
    replies = await asyncio.gather(*(ask(server.model("anthropic", concurrency=3)) for _ in range(20)))
    assert server.script.refused == 0 and any(reply.waits and not reply.waits[0].error for reply in replies)


async def test_calls_are_spaced_to_fit_a_minute(server):
    start = time.monotonic()
    await asyncio.gather(*(ask(server.model("gemini", per_minute=1200)) for _ in range(5)))
    assert time.monotonic() - start >= 4 * 0.05 - 0.02


async def test_a_retry_is_reported_with_its_cause(server):
    server.script = in_turn(LIMITED, "Here.")
    [wait] = (await ask(server.model("openai"))).waits
    assert (wait.seconds, wait.error) == (0.001, "HTTP 429: Slow down")


async def test_a_crowd_fails_once_it_is_clear_that_nothing_gets_through(server):
    server.script, provider = in_turn(LIMITED), connect(server.model("openai"))
    errors = await asyncio.gather(*(provider.reply(request()) for _ in range(30)), return_exceptions=True)
    await provider.close()
    assert all(isinstance(error, ModelError) for error in errors) and server.count <= 30 * 6


async def test_a_model_with_no_quota_falls_back_though_its_key_is_busy_with_another(server):
    served = Crowded(99)
    server.script = lambda seen: LIMITED if seen.model == "barred" else served(seen)
    provider = connect([server.model("openai", "barred"), server.model("openai")])
    replies = await asyncio.gather(*(provider.reply(request()) for _ in range(30)))
    await provider.close()
    assert {reply.text for reply in replies} == {"Served."} and server.count <= 30 * 12


async def test_each_key_has_a_gate_of_its_own(server):
    providers = [connect(server.model("openai", name, api_key=key)) for name, key in ("aA", "bA", "aB")]
    gates = []
    for provider in providers:
        await provider.reply(request())
        await provider.close()
        gates.append(gate_for(provider._server, provider.name, None, None))
    assert gates[0] is gates[1] is not gates[2]


async def places(gate):
    """How many calls the gate lets in at once, up to 50."""
    entering = [asyncio.create_task(gate.enter("m")) for _ in range(50)]
    await asyncio.sleep(0)
    inside = sum(task.done() for task in entering)
    for task in entering:
        task.cancel()
    for _ in range(inside):
        gate.leave("m")
    await asyncio.wait(entering)
    return inside


async def test_a_gate_narrows_to_what_the_server_takes_and_widens_again():
    gate = Gate(None, None)
    for _ in range(6):
        await gate.enter("m")
    assert gate.refused("m")
    for _ in range(6):
        gate.leave("m")
    assert await places(gate) == 5
    for _ in range(60):
        gate.answered("m")
    assert await places(gate) == 50


async def test_a_cancelled_call_gives_up_its_place_even_as_it_gets_it():
    gate = Gate(1, None)
    await gate.enter("m")
    waiting = asyncio.create_task(gate.enter("m"))
    await asyncio.sleep(0)
    gate.leave("m")
    waiting.cancel()
    await asyncio.wait([waiting])
    assert await places(gate) == 1


async def test_a_price_of_ones_own_replaces_the_list_price(server):
    model = server.model("openai-chat", quirks="vllm", price=(2, 10))
    assert connect(model).priced and (await ask(model)).tokens.usd == pytest.approx((1000 * 2 + 50 * 10) / 1e6)


async def test_limits_and_a_price_apply_to_a_provider_of_ones_own():
    class Own:
        name, room = "own", Crowded(99)

        async def reply(self, request):
            return Reply(await self.room(None), tokens=Tokens(input=10**6))

    provider = connect(Model(Own(), concurrency=2, price=(3, 0)))
    replies = await asyncio.gather(*(provider.reply(request()) for _ in range(6)))
    assert (Own.room.most, provider.priced, replies[0].tokens.usd) == (2, True, 3)
