"""A server as one set of credentials sees it: its connections, one after another, and its latest list of tools."""

import asyncio
from collections.abc import Callable
from typing import Any

import mcp_types as types

from .._team.tools import Tool
from ._addresses import Address, Secrets
from ._connection import Connection, NotSent
from ._results import value_of

Offering = Callable[[list[types.Tool], Secrets], tuple[Tool, ...]]


class Session:
    def __init__(self, address: Address, connect_timeout: float, offering: Offering) -> None:
        self._address = address
        self._connect_timeout = connect_timeout
        self._offering = offering
        self._connections: dict[asyncio.AbstractEventLoop, list[Connection]] = {}
        """By loop, since `segue.run` has one for each call. The last is in use, and the others are ending."""
        self._listing: list[types.Tool] | None = None
        self._tools: tuple[Tool, ...] = ()
        self.users = 0

    @property
    def connected(self) -> bool:
        return bool(self._connections)

    async def tools(self) -> tuple[Tool, ...]:
        # Once the tools are known, a server that is down fails only the calls that are made to it.
        connection = self._current()
        if self._listing is None:
            connection = await self._connect()
        elif connection is not None and connection.due and not connection.suspect:
            await connection.check()
        if connection is not None and connection.listed and connection.listing is not self._listing:
            if connection.listing != self._listing:
                self._tools = self._offering(connection.listing, self._address.secrets)
            self._listing = connection.listing
        return self._tools

    def retire(self) -> list["asyncio.Task[None]"]:
        """End this loop's connections. Gives the tasks of those that end at once."""
        loop = asyncio.get_running_loop()
        connections = self._connections.pop(loop, [])
        for connection in connections:
            connection.retire()
        # One that still has calls is serving another runtime, whose own close waits for it.
        if busy := [connection for connection in connections if connection.calls]:
            self._connections[loop] = busy
        return [connection.task for connection in connections if not connection.calls]

    def _current(self) -> Connection | None:
        connections = self._connections.get(asyncio.get_running_loop())
        return connections[-1] if connections and not connections[-1].retired else None

    async def _connect(self) -> Connection:
        if (connection := self._current()) is not None and connection.suspect:
            await connection.check()
        if (connection := self._current()) is None:
            loop = asyncio.get_running_loop()
            ending = [each for each in self._connections.get(loop, ()) if not each.task.done()]
            connection = Connection(self._address, self._connect_timeout)
            self._connections[loop] = [*ending, connection]
        await connection.ready()
        return connection

    async def call(self, name: str, arguments: dict[str, Any], key: str, timeout: float) -> Any:
        connection = await self._connect()
        try:
            result = await connection.call(name, arguments, key, timeout)
        except NotSent:  # such as after a restart of the server, which a new connection mends
            result = await (await self._connect()).call(name, arguments, key, timeout)
        return value_of(result, self._address.secrets)
