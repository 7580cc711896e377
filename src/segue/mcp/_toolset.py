"""A server's tools as segue's: which of them are offered, and on what terms."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypedDict

import mcp_types as types

from .._kernel.errors import DefinitionError
from .._team.context import Context
from .._team.guards import Guard
from .._team.members import check_tool
from .._team.names import did_you_mean
from .._team.signatures import awaited, check_callback
from .._team.tools import Condition, OnMessage, Tool, Toolset
from ._addresses import Address, Headers, Http, Secrets
from ._session import Session

MAX_IDLE = 100
log = logging.getLogger("segue")
_BY_NAME = ("include", "exclude", "approval", "idempotent")


class Options(TypedDict, total=False):
    """Tools are named here as the server names them, without `prefix`."""

    include: Collection[str] | Callable[[types.Tool], bool]
    """The only tools to offer: names, or a function of the SDK's `Tool`."""
    exclude: Collection[str] | Callable[[types.Tool], bool]
    """The tools to leave out, given in the same way."""
    prefix: str
    """Goes before each name."""
    when: Condition
    """While this is false the server's tools are hidden, and it is not contacted."""
    approval: bool | Collection[str] | Condition
    """Wait for a person: for all tools, for those named, or when this function of the `Context` is true."""
    on_message: OnMessage
    """As on `@tool`, for each of the tools."""
    deadline: float
    """Seconds after which an open approval counts as rejected."""
    guards: Sequence[Guard]
    """Guards on each tool's arguments and result."""
    idempotent: bool | Collection[str]
    """True, or the names of the tools that are safe to run again."""
    trust_hints: bool
    """Take the server's word that a tool is read-only or idempotent."""
    timeout: float
    """Seconds for a call."""
    connect_timeout: float
    """Seconds to start the server and list its tools."""


class ServerTools(Toolset):
    def __init__(self, address: Address, options: Options, headers: Headers | None = None) -> None:
        self._address = address
        self._headers = headers
        self._source = f"MCP server {address.name!r}"
        self._options: dict[str, Any] = {"include": True, "prefix": "", "timeout": 60, "connect_timeout": 30}
        self._options.update({name: value for name, value in options.items() if value is not None})
        self._passed_on = {k: v for k, v in self._options.items() if k in ("on_message", "deadline", "guards")}
        self._check_options()
        self._named = {name for option in _BY_NAME if type(names := self._options[option]) is tuple for name in names}
        self._known: set[str] = set()
        self._sessions: dict[object, Session] = {}
        """By their headers, the most recently used last."""
        self._ending: set[asyncio.Task[None]] = set()

    def __repr__(self) -> str:
        return f"<{self._source}>"

    def _check_options(self) -> None:
        options, source = self._options, self._source
        for name in options.keys() - Options.__annotations__:
            raise DefinitionError(f"{source} has no option {name}=.{did_you_mean(name, Options.__annotations__)}")
        for name in ("timeout", "connect_timeout"):
            if not (type(options[name]) in (int, float) and 0 < options[name] < 1e10):
                raise DefinitionError(f"{source}: {name}={options[name]!r} must be a number of seconds above 0.")
        if options.get("on_message", "hold") not in ("withdraw", "hold"):
            raise DefinitionError(f"{source}: on_message={options['on_message']!r} must be 'withdraw' or 'hold'.")
        if not isinstance(options["prefix"], str):
            raise DefinitionError(f"{source}: prefix= takes text, such as 'files_'.")
        if not callable(options.get("when", bool)):
            raise DefinitionError(f"{source}: when= must be a function of the context.")
        check_callback(options.get("when"), f"{source}: when=", "the context")
        check_callback(self._headers, f"{source}: headers=", "the context")
        for name in _BY_NAME:
            choice = options.setdefault(name, False)
            if not (isinstance(choice, bool) or callable(choice)):
                options[name] = (
                    tuple(choice) if isinstance(choice, Collection) and type(choice) is not str else (choice,)
                )
                if not all(isinstance(each, str) for each in options[name]):
                    raise DefinitionError(f"{source}: {name}= takes a list of its tools' names.")
        check_tool(Tool(_nothing, name="mcp", **self._passed_on))

    async def tools(self) -> Sequence[Tool]:
        async with self._session(None) as session:
            return await session.tools()

    async def _tools_for(self, context: Context, hidden_too: bool) -> Sequence[Tool]:
        if "when" in self._options and not hidden_too and not await _ask(self._options["when"], context):
            return ()
        async with self._session(context) as session:
            return await session.tools()

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        ending = [task for task in tuple(self._ending) if task.get_loop() is loop]
        for key, session in tuple(self._sessions.items()):
            ending += session.retire()
            if key is not None and not session.connected:
                self._sessions.pop(key, None)
        if ending:
            await asyncio.wait(ending)

    @asynccontextmanager
    async def _session(self, context: Context | None) -> AsyncIterator[Session]:
        """A connection's headers are fixed when it is made, so no request can go out under another's."""
        address, key = self._address, None
        if self._headers is not None:
            if context is None:
                raise DefinitionError(f"{self._source} has headers= that need a conversation. Give it to an agent.")
            assert isinstance(address, Http)
            address = address.sending(await _ask(self._headers, context))
            key = frozenset(address.headers.items())
        session = self._sessions.get(key) or Session(address, self._options["connect_timeout"], self._offered)
        if key is not None:
            self._sessions.pop(key, None)
        self._sessions[key] = session
        session.users += 1
        try:
            yield session
        finally:
            session.users -= 1
            self._trim()

    def _trim(self) -> None:
        """Tenants come and go and tokens expire, so the sessions that were used longest ago are ended."""
        idle = [(key, session) for key, session in tuple(self._sessions.items()) if not session.users]
        for key, session in idle[:-MAX_IDLE]:
            for task in session.retire():
                self._ending.add(task)
                task.add_done_callback(self._ending.discard)
            if not session.connected:
                self._sessions.pop(key, None)

    def _offered(self, listing: list[types.Tool], secrets: Secrets) -> tuple[Tool, ...]:
        listed = {each.name: each for each in listing}
        self._known.update(name for name in self._named if name in listed)
        for option in _BY_NAME:
            # A misspelt name in approval= or exclude= would leave a tool open. But a server may withdraw a tool, or
            # show it to only some callers, so one that was seen before is taken on trust.
            for name in self._options[option] if isinstance(self._options[option], tuple) else ():
                if name not in self._known and self._could_mean(name, listed):
                    hint = did_you_mean(name, listed) or f" It has: {', '.join(list(listed)[:50])}."
                    raise DefinitionError(f"{option}= names {name!r}, which {self._source} does not have.{hint}")
        tools = []
        for each in listed.values():
            if self._chosen("include", each) and not self._chosen("exclude", each):
                tool = self._tool(each, secrets)
                try:
                    check_tool(tool)
                except DefinitionError as error:
                    log.warning("a tool of %s is left out: %s", self._source, error)
                else:
                    tools.append(tool)
        return tuple(tools)

    def _could_mean(self, name: str, listed: Collection[str]) -> bool:
        """Where each caller has its own list, a missing name is a mistake only if it is close to a listed one."""
        return self._headers is None or bool(did_you_mean(name, [each for each in listed if each not in self._named]))

    def _chosen(self, option: str, listed: types.Tool) -> bool:
        choice = self._options[option]
        return (
            listed.name in choice if isinstance(choice, tuple) else bool(choice(listed) if callable(choice) else choice)
        )

    def _tool(self, listed: types.Tool, secrets: Secrets) -> Tool:
        async def call(_segue_context: Context, /, **arguments: Any) -> Any:
            async with self._session(_segue_context) as session:
                return await session.call(listed.name, arguments, _segue_context.key, options["timeout"])

        options, hints = self._options, listed.annotations
        hinted = options.get("trust_hints") and hints is not None and (hints.read_only_hint or hints.idempotent_hint)
        # No timeout= here: it would count the time to connect, and make a doubt of a call that was never sent.
        return Tool(
            call,
            name=options["prefix"] + listed.name,
            description=secrets.hide(listed.description or listed.title or ""),
            schema=secrets.hide_in(listed.input_schema),
            approval=options["approval"] if callable(options["approval"]) else self._chosen("approval", listed),
            idempotent=bool(hinted) or self._chosen("idempotent", listed),
            **self._passed_on,
        )


async def _ask(fn: Callable[[Context], Any], context: Context) -> Any:
    """A sync function runs in a thread, since it may wait for a token."""
    return await awaited(fn(context) if inspect.iscoroutinefunction(fn) else await asyncio.to_thread(fn, context))


def _nothing() -> None:
    pass
