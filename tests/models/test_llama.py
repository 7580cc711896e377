"""Against a real llama-server. Its model is small, so the requests are plain ones that it is known to get right."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

from segue import Agent, Budget, ContextTooLong, Runtime, delegate, detour, events, handoff, tool
from segue.models import Model, OutputSpec
from tests.support.llama import forget, llama_server
from tests.support.requests import WEATHER, ask, exchange, user

APIS = ("openai-chat", "openai", "anthropic")
# The work is bounded by counts of tokens and calls. The clock is only there to end a hang.
pytestmark = pytest.mark.timeout(1200)
SETTINGS = {"temperature": 0, "max_tokens": 80, "retries": 0, "timeout": 1200}
BUDGET = Budget(model_calls=8)


@pytest.fixture(scope="module")
def url():
    with llama_server() as url:
        yield url


@pytest.fixture
def llama(url):
    forget(url)
    return lambda api="openai-chat": Model(f"{api}:granite", base_url=f"{url}/v1", **SETTINGS)


async def moves(chat):
    return [(event.move, event.to) for event in await chat.events() if isinstance(event, events.Moved)]


@pytest.mark.parametrize("api", APIS)
async def test_a_streamed_tool_call_completes_and_its_result_is_answered(llama, api):
    history, heard = [user("What is the weather in Paris?")], []
    reply = await ask(llama(api), history, tools=[WEATHER], on_text=heard.append)
    [made] = reply.calls
    arguments = json.loads(made.arguments) if isinstance(made.arguments, str) else made.arguments
    assert (made.name, arguments, reply.finish) == ("get_weather", {"city": "Paris"}, "stop")
    assert reply.tokens.input > 100 and reply.tokens.output > 5

    heard.clear()
    history += exchange([(made.name, arguments)], opaque=reply.opaque)
    answer = await ask(llama(api), history, tools=[WEATHER], on_text=heard.append)
    assert "sunny" in answer.text.lower() and len(heard) > 1 and "".join(heard) == answer.text


async def test_the_answer_keeps_to_its_schema(llama):
    schema = {"type": "object", "properties": {"mood": {"enum": ["glad", "sad"], "type": "string"}}}
    reply = await ask(llama(), [user("How are you?")], output=OutputSpec("Mood", schema))
    assert json.loads(reply.text)["mood"] in ("glad", "sad")


@pytest.mark.parametrize("api", APIS)
async def test_a_prompt_beyond_the_context_is_recognised(llama, api):
    with pytest.raises(ContextTooLong):
        await ask(llama(api), [user("word " * 3000)])


async def test_a_handoff_gives_the_floor_to_an_agent_that_uses_its_tool(llama):
    asked = []

    def get_balance(account: str) -> str:
        """Get the balance of an account."""
        asked.append(account)
        return "The balance is 731 euros."

    billing = Agent("billing", description="Account balances", instructions="Call get_balance.", tools=[get_balance])
    desk = Agent("desk", instructions="Transfer every question to billing.", tools=[handoff(billing)])
    async with Runtime(desk, model=llama(), budget=BUDGET) as runtime:
        chat = runtime.conversation()
        turn = await chat.send("What is the balance of account A17?")
        assert await moves(chat) == [("handoff", "billing")]
    assert (turn.status, turn.agent, asked) == ("done", "billing", ["A17"])
    assert "731" in turn.text and turn.usage.input_tokens > 200


async def test_a_detour_waits_for_approval_across_a_restart_and_gives_the_floor_back(llama, tmp_path):
    refunded = []

    @tool(approval=True)
    def refund(order: str) -> str:
        """Refund an order."""
        refunded.append(order)
        return f"Order {order} is refunded."

    refunds = Agent(
        "refunds",
        description="Refunds orders",
        instructions="You refund orders. First call the refund tool with the order number.",
        tools=[refund],
    )
    desk = Agent("desk", instructions="Transfer refunds to the refunds agent.", tools=[detour(refunds)])
    async with Runtime(desk, model=llama(), budget=BUDGET, store=tmp_path / "db") as runtime:
        turn = await runtime.conversation("c").send("Please refund order B42.")
    [pause] = turn.pending
    assert (pause.path, pause.arguments, refunded) == (("desk", "refunds"), {"order": "B42"}, [])
    async with Runtime(desk, model=llama(), budget=BUDGET, store=tmp_path / "db") as runtime:
        chat = runtime.conversation("c")
        turn = await chat.approve(pause.id, by="dana")
        assert (turn.status, refunded) == ("done", ["B42"])
        if turn.agent == "refunds":
            turn = await chat.send("Thanks, the task is complete.")
        assert await moves(chat) == [("detour", "refunds"), ("return", "desk")]
    assert (turn.status, turn.agent, refunded) == ("done", "desk", ["B42"])


class Stock(BaseModel):
    item: Literal["bolts", "nuts"]
    count: int


async def test_a_delegate_uses_its_tool_and_answers_in_its_type(llama):
    def count_stock(item: str) -> str:
        """Count an item in the warehouse."""
        return f"There are 58 {item}."

    clerk = Agent(
        "clerk", description="Counts stock", instructions="Call count_stock.", tools=[count_stock], output=Stock
    )
    desk = Agent("desk", instructions="Ask the clerk about stock.", tools=[delegate(clerk)])
    async with Runtime(desk, model=llama(), budget=BUDGET) as runtime:
        chat = runtime.conversation()
        turn = await chat.send("How many bolts are in stock?")
        *_, answer = (event for event in await chat.events() if isinstance(event, events.Settled))
    assert Stock.model_validate_json(answer.text) == Stock(item="bolts", count=58)
    assert (turn.status, turn.agent) == ("done", "desk") and "58" in turn.text
