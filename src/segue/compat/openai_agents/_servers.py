"""An agent's `mcp_servers` as a toolset. The SDK's own client lists, filters and calls their tools."""

import asyncio
from collections.abc import Sequence
from typing import Any

from agents.mcp import MCPServerManager

from ..._kernel.errors import DefinitionError
from ..._team.context import Context
from ..._team.tools import Tool, Toolset
from ._context import run_context
from ._hooks import Hooks
from ._refusals import Refusals
from ._tools import function_tool


class Connections:
    """Connects a team's servers that the program has not, as under `segue serve`, and closes only those."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._managers: list[MCPServerManager] = []

    async def open(self, servers: Sequence[Any]) -> None:
        async with self._lock:
            for server in servers:
                if getattr(server, "session", True) is None:
                    # In parallel, each server is opened and closed by one task of its own, as its client requires.
                    self._managers.append(MCPServerManager([server], strict=True, connect_in_parallel=True))
                    await self._managers[-1].connect_all()

    async def close(self) -> None:
        managers, self._managers, self._lock = self._managers, [], asyncio.Lock()
        for manager in managers:
            await manager.cleanup_all()


class Servers(Toolset):
    def __init__(self, agent: Any, hooks: Hooks, connections: Connections) -> None:
        self._agent, self._hooks, self._connections = agent, hooks, connections

    async def tools(self) -> Sequence[Tool]:
        raise DefinitionError(f"the MCP tools of agent {self._agent.name!r} are listed only in a conversation.")

    async def _tools_for(self, context: Context, hidden_too: bool) -> Sequence[Tool]:
        await self._connections.open(self._agent.mcp_servers)
        refusals = Refusals(f"agent {self._agent.name!r}")
        listed = await self._agent.get_mcp_tools(run_context(context))
        tools = [
            function_tool(each, self._agent, self._hooks, refusals.within(f"tool {each.name!r}")) for each in listed
        ]
        refusals.check()
        return tools

    async def close(self) -> None:
        await self._connections.close()
