"""One connection to a server.

The SDK's client is a nest of anyio cancel scopes, which must be left by the task that entered them. So a connection
has a task of its own that does nothing but hold the client open, and conversations call through it from theirs.
"""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from time import monotonic
from typing import Any, Self

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from .._kernel.errors import OutcomeUnknown, ToolError
from ._addresses import Address, statuses

MAX_TOOLS = 2000
MAX_PAGES = 200
CHECK_SECONDS = 2.0
FRESH_SECONDS = 60.0
RELISTEN_SECONDS = 5.0
KEY = "segue/idempotency-key"
# The SDK reports these, its own failures to read an answer, as if the server had sent them.
_UNREADABLE = ("SSE stream", "Unexpected content type", "server answered a request with 202")


class NotSent(ToolError):
    """The server has certainly not acted on the call."""


class Connection:
    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.listing: list[types.Tool] = []
        self.retired = False
        """It takes no new calls, and ends with the last of those that it has."""
        self.calls = 0
        self.suspect = False
        """A call went unanswered. The server may be stuck, or that tool may just be slow."""
        self._fresh_until = 0.0
        self._client: Client | None = None
        self._problem = "it was closed"
        self._settled = asyncio.Event()
        self._checking = asyncio.Lock()
        self._scope = anyio.CancelScope()
        self._timeout = timeout
        self._timer = asyncio.get_running_loop().call_later(timeout, self._fail, f"no answer in {timeout:g} s")
        self.task = asyncio.create_task(self._hold(), name=f"mcp {address.name}", context=contextvars.Context())

    @property
    def listed(self) -> bool:
        return self._client is not None

    @property
    def due(self) -> bool:
        """Whether the list of tools may be out of date."""
        return monotonic() >= self._fresh_until

    async def _hold(self) -> None:
        met: list[int] = []
        statuses.set(met)
        try:
            with self._scope:
                # A result that breaks its own schema is still the result of an effect, so it is not refused.
                client = Client(self._open(), message_handler=self._notified, cache=None, validate_tool_results=False)
                async with client, anyio.create_task_group() as group:
                    tools = client.server_capabilities.tools
                    if tools is not None and tools.list_changed and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                        # Before the first list, so that no change falls between the two.
                        listening = asyncio.Event()
                        group.start_soon(self._listen, client, listening)
                        with anyio.move_on_after(CHECK_SECONDS):
                            await listening.wait()
                    try:
                        await self._list(client)
                    except Exception as error:  # said now, since leaving can take seconds
                        self._fail(self._reason(error, met))
                        group.cancel_scope.cancel()
                        return
                    self._client = client
                    self._timer.cancel()
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._fail(self._reason(error, met))
        finally:
            self._fail("it was closed")

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Any]:
        async with self.address.open() as (read, write):
            yield _Watched(read, self._hung_up), write

    def _hung_up(self) -> None:
        if self._client is not None:
            self.retire()

    def _fail(self, problem: str) -> None:
        if not self._settled.is_set():
            self._problem = problem
            self._settled.set()
        self._timer.cancel()
        self.retire()

    def retire(self) -> None:
        self.retired = True
        if not self.calls:
            self._scope.cancel()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self.calls += 1
        try:
            yield
        finally:
            self.calls -= 1
            if self.retired:
                self.retire()

    async def ready(self) -> Client:
        with self._in_use():
            await self._settled.wait()
        if self._client is None:
            address = self.address
            raise NotSent(f"MCP server {address.name!r} could not be reached: {self._problem}. {address.advice}")
        return self._client

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._fresh_until = 0.0

    async def _listen(self, client: Client, listening: asyncio.Event) -> None:
        """On the current protocol a server announces changes only to a client that subscribes to them."""
        statuses.set([])
        while True:
            with suppress(Exception):  # the list is still read again when it is old
                async with client.listen(tools_list_changed=True) as changes:
                    self._fresh_until = 0.0  # what was announced between two subscriptions is lost
                    listening.set()
                    async for _ in changes:
                        self._fresh_until = 0.0
            listening.set()
            await anyio.sleep(RELISTEN_SECONDS)

    async def _list(self, client: Client) -> None:
        self._fresh_until = monotonic() + FRESH_SECONDS
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            cursor = page.next_cursor
            if len(tools) > MAX_TOOLS:
                break
            if not cursor:
                tools.sort(key=lambda tool: tool.name)  # another order would cost the model its prompt cache
                self.listing = self.listing if tools == self.listing else tools
                return
        raise ToolError(f"it lists more than {MAX_TOOLS} tools or {MAX_PAGES} pages of them")

    async def check(self) -> None:
        """List the tools again if that is due. A suspect server that does not answer this either is given up."""
        if self._client is None:
            return
        async with self._checking:
            if self.retired or not (self.suspect or self.due):
                return
            try:
                async with asyncio.timeout(min(CHECK_SECONDS, self._timeout)):
                    await self._list(self._client)
                self.suspect = False
            except Exception:
                if self.suspect:
                    self.retire()

    async def call(self, name: str, arguments: dict[str, Any], key: str, timeout: float) -> types.CallToolResult:
        client = await self.ready()
        if self.retired:
            raise NotSent(f"MCP server {self.address.name!r} closed the connection before the call was sent.")
        met: list[int] = []
        token = statuses.set(met)
        meta: Any = {KEY: key}
        try:
            with self._in_use():
                async with asyncio.timeout(timeout):
                    return await client.call_tool(name, arguments, meta=meta)
        except TimeoutError:
            self.suspect = True
            raise OutcomeUnknown(f"MCP server {self.address.name!r} did not answer in {timeout:g} s") from None
        except asyncio.CancelledError:
            self.suspect = True
            raise
        except Exception as error:
            failure = self._failure(error, met)
        finally:
            statuses.reset(token)
        raise failure  # out here it has no context, which could quote a secret

    def _failure(self, error: Exception, met: list[int]) -> Exception:
        """What a failed call means. Whatever does not show that the server refused it is a doubt."""
        server, reason = f"MCP server {self.address.name!r}", self._reason(error, met)
        unreached = not met and isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        if unreached or isinstance(error, SessionNotFoundError):
            self.retire()
            return NotSent(f"{server} could not be reached: {reason}.")
        if isinstance(error, ConnectionClosedError):
            self.suspect = True
        elif isinstance(error, MCPError):
            garbled = error.code == types.PARSE_ERROR or error.message.startswith(_UNREADABLE)
            if not garbled and max(met, default=0) < 500:
                return ToolError(f"Error: {server} refused the call: {reason}.")
        return OutcomeUnknown(f"{server} failed during the call: {reason}")

    def _reason(self, error: BaseException, met: list[int]) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, MCPError | ToolError):
            reason = str(error)
        elif isinstance(error, OSError):
            reason = f"{error.strerror}: {error.filename}" if error.filename else str(error)
        else:  # a validation error quotes its input, cut short, so that a secret in it would not be recognised
            reason = f"what it sent could not be read ({type(error).__name__})"
        if met and met[-1] >= 400:
            reason += f" (HTTP {met[-1]}{'; check headers=' if met[-1] in (401, 403) else ''})"
        return self.address.secrets.hide(reason, error=True)[:2000].rstrip(".")


class _Watched:
    """A read stream that says when it ends. The SDK does not, and a call to a dead server would look like a doubt."""

    def __init__(self, stream: Any, ended: Callable[[], None]) -> None:
        self._stream = stream
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return self._stream.__aiter__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ended()
        await self._stream.aclose()
