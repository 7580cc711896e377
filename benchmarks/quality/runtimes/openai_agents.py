"""The OpenAI Agents SDK: handoffs among all agents, and agents as tools."""

from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, handoff, set_tracing_disabled
from agents.extensions.handoff_filters import remove_all_tools
from agents.extensions.handoff_prompt import prompt_with_handoff_instructions
from openai import AsyncOpenAI

from ..desk import DESK, SPECIALISTS

set_tracing_disabled(True)


@asynccontextmanager
async def _team(play, prompt=str):
    async with AsyncOpenAI(base_url=play.url, api_key="none", max_retries=0, timeout=None) as client:
        model = OpenAIChatCompletionsModel("model", client)
        specialists = [
            Agent(
                each.name,
                handoff_description=each.description,
                instructions=prompt(each.instructions),
                tools=[function_tool(play.tool(each))],
                model=model,
            )
            for each in SPECIALISTS
        ]
        yield Agent("desk", instructions=prompt(DESK), model=model), specialists


def _sender(agent):
    items = []

    async def send(text):
        nonlocal agent, items
        result = await Runner.run(agent, [*items, {"role": "user", "content": text}])
        agent, items = result.last_agent, result.to_input_list(mode="normalized")
        return result.final_output

    return send


def _handoffs(prompt=str, **options):
    @asynccontextmanager
    async def setup(play):
        async with _team(play, prompt) as (desk, specialists):
            for agent in (desk, *specialists):
                agent.handoffs = [handoff(other, **options) for other in specialists if other is not agent]
            yield _sender(desk)

    return setup


plain = _handoffs()
filtered = _handoffs(input_filter=remove_all_tools)
prompted = _handoffs(prompt_with_handoff_instructions, input_filter=remove_all_tools)


@asynccontextmanager
async def tools(play):
    async with _team(play) as (desk, specialists):
        desk.tools = [each.as_tool(f"ask_{each.name}", each.handoff_description) for each in specialists]
        yield _sender(desk)
