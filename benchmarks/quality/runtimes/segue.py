"""segue: each of the three edges with its defaults, and `Router` with descriptions alone."""

from contextlib import asynccontextmanager

from segue import Agent, Model, Router, Runtime, delegate, detour, handoff

from ..desk import DESK, SPECIALISTS


def _arrangement(edge, routed=False):
    @asynccontextmanager
    async def setup(play):
        router = Router() if routed else None
        specialists = [
            Agent(
                each.name,
                description=each.description,
                instructions=each.instructions,
                tools=[play.tool(each), *(edge(to.name) for to in SPECIALISTS if edge is handoff and to != each)],
                router=router,
            )
            for each in SPECIALISTS
        ]
        desk = Agent("desk", instructions=DESK, tools=[edge(each) for each in specialists], router=router)
        model = Model("openai-chat:model", base_url=play.url, api_key="", retries=0, timeout=3600)
        async with Runtime(desk, model=model) as runtime:
            chat = runtime.conversation()

            async def send(text):
                turn = await chat.send(text)
                if turn.status != "done":
                    raise RuntimeError(f"{turn.status}: {turn.reason}")
                return turn.text

            yield send

    return setup


swarm = _arrangement(handoff)
desk = _arrangement(detour)
supervisor = _arrangement(delegate)
routed_swarm = _arrangement(handoff, routed=True)
routed_desk = _arrangement(detour, routed=True)
