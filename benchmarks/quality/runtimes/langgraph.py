"""LangGraph: langgraph-swarm, and a supervisor with subagents in tools."""

from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph_swarm import create_handoff_tool, create_swarm

from ..desk import DESK, SPECIALISTS


def _model(play):
    return ChatOpenAI(model="model", base_url=play.url, api_key="none", use_responses_api=False, max_retries=0)


def _sender(graph, **options):
    async def send(request: str) -> str:
        state = await graph.ainvoke({"messages": [{"role": "user", "content": request}]}, **options)
        return state["messages"][-1].text

    return send


@asynccontextmanager
async def swarm(play):
    model = _model(play)
    moves = {
        each: create_handoff_tool(agent_name=each.name, description=f"Transfer to {each.name}. {each.description}")
        for each in SPECIALISTS
    }
    agents = [create_agent(model, list(moves.values()), system_prompt=DESK, name="desk")]
    for each in SPECIALISTS:
        tools = [play.tool(each), *(move for other, move in moves.items() if other != each)]
        agents.append(create_agent(model, tools, system_prompt=each.instructions, name=each.name))
    graph = create_swarm(agents, default_active_agent="desk").compile(checkpointer=InMemorySaver())
    yield _sender(graph, config={"configurable": {"thread_id": "user"}})


@asynccontextmanager
async def tools(play):
    model, subagents = _model(play), []
    for each in SPECIALISTS:
        agent = create_agent(model, [play.tool(each)], system_prompt=each.instructions, name=each.name)
        subagents.append(tool(f"ask_{each.name}", description=each.description)(_sender(agent)))
    graph = create_agent(model, subagents, system_prompt=DESK, name="desk", checkpointer=InMemorySaver())
    yield _sender(graph, config={"configurable": {"thread_id": "user"}})
