"""LangGraph: langgraph-swarm, and a supervisor with subagents in tools."""

from contextlib import asynccontextmanager
from typing import Annotated

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import InjectedState
from langgraph.types import Command
from langgraph_swarm import create_handoff_tool, create_swarm
from langgraph_swarm.handoff import METADATA_KEY_HANDOFF_DESTINATION

from ..desk import DESK, SPECIALISTS


def _model(play):
    return ChatOpenAI(model="model", base_url=play.url, api_key="none", use_responses_api=False, max_retries=0)


def _sender(graph, **options):
    async def send(request: str) -> str:
        state = await graph.ainvoke({"messages": [{"role": "user", "content": request}]}, **options)
        return state["messages"][-1].text

    return send


def _traceless(agent_name, description):
    """A handoff tool of one's own, as langgraph-swarm allows. Its call and its result stay out of the history."""

    @tool(f"transfer_to_{agent_name}", description=description)
    def move(state: Annotated[dict, InjectedState]) -> Command:
        update = {"messages": state["messages"][:-1], "active_agent": agent_name}
        return Command(goto=agent_name, graph=Command.PARENT, update=update)

    move.metadata = {METADATA_KEY_HANDOFF_DESTINATION: agent_name}
    return move


def _swarm(handoff_tool):
    @asynccontextmanager
    async def setup(play):
        model = _model(play)
        moves = {
            each: handoff_tool(agent_name=each.name, description=f"Transfer to {each.name}. {each.description}")
            for each in SPECIALISTS
        }
        agents = [create_agent(model, list(moves.values()), system_prompt=DESK, name="desk")]
        for each in SPECIALISTS:
            tools = [play.tool(each), *(move for other, move in moves.items() if other != each)]
            agents.append(create_agent(model, tools, system_prompt=each.instructions, name=each.name))
        graph = create_swarm(agents, default_active_agent="desk").compile(checkpointer=InMemorySaver())
        yield _sender(graph, config={"configurable": {"thread_id": "user"}})

    return setup


swarm = _swarm(create_handoff_tool)
filtered = _swarm(_traceless)


@asynccontextmanager
async def tools(play):
    model, subagents = _model(play), []
    for each in SPECIALISTS:
        agent = create_agent(model, [play.tool(each)], system_prompt=each.instructions, name=each.name)
        subagents.append(tool(f"ask_{each.name}", description=each.description)(_sender(agent)))
    graph = create_agent(model, subagents, system_prompt=DESK, name="desk", checkpointer=InMemorySaver())
    yield _sender(graph, config={"configurable": {"thread_id": "user"}})
