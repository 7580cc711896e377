"""Where a server is, how to reach it, and what must not be said about that."""

import os
import re
import sys
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from .._kernel.errors import DefinitionError
from .._team.context import Context
from .._team.tools import frozen

Headers = Callable[[Context], Mapping[str, str] | Awaitable[Mapping[str, str] | None] | None]
MAX_MESSAGE = 48 * 2**20
_SECRET_NAME = re.compile(r"key|token|secret|passw|pwd|auth|cookie|credential|signature|(^|[-_])(pat|pass)$", re.I)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")

statuses: ContextVar[list[int]] = ContextVar("statuses")
"""The HTTP statuses that one request has met. The SDK sends in its caller's context, but does not pass these on."""


class Secrets:
    """Takes a server's settings out of what it says.

    An error loses every long value. A result loses only those that are named as secrets, because it may rightly hold
    a setting such as a folder's path.
    """

    def __init__(self, settings: Iterable[tuple[str, str]]) -> None:
        named, others = set(), set()
        for name, value in settings:
            named.update(_URL_PASSWORD.findall(value))
            if _SECRET_NAME.search(name):
                named.update((value, re.sub(r"^[A-Za-z]+ ", "", value)))  # with and without "Bearer"
                named.update(re.findall(r"=([^;]{8,})", value))  # each cookie
            elif len(value) >= 8:
                others.add(value)
        self._named = sorted((value for value in named if len(value) >= 6), key=len, reverse=True)
        self._all = sorted({*self._named, *others}, key=len, reverse=True)

    def hide(self, text: str, *, error: bool = False) -> str:
        for value in self._all if error else self._named:
            text = text.replace(value, "[hidden]")
        return text

    def hide_in(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.hide(key): self.hide_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide_in(item) for item in value]
        return self.hide(value) if isinstance(value, str) else value


def _settings(given: Mapping[str, str] | None, option: str) -> dict[str, str]:
    if not isinstance(given, Mapping | None):
        raise DefinitionError(f"an MCP server's {option}= takes a dict of names and texts.")
    for name, value in (given or {}).items():
        if not isinstance(name, str) or not isinstance(value, str | os.PathLike):
            raise DefinitionError(
                f"an MCP server's {option}= has a {type(value).__name__} for {name!r}. Give text. "
                "If it comes from an environment variable, is that set?"
            )
    return {name: os.fspath(value) for name, value in (given or {}).items()}


class Stdio:
    advice = "Check that its command runs in a terminal; what it printed is on this process's standard error."

    def __init__(self, words: tuple[Any, ...], env: Mapping[str, str] | None, cwd: Any) -> None:
        flat = [word for each in words for word in frozen(each)]
        if not flat or not all(isinstance(word, str | os.PathLike) for word in flat) or not flat[0]:
            raise DefinitionError("mcp.stdio takes a program and its arguments as texts: mcp.stdio('uvx', 'server').")
        program, *args = map(os.fspath, flat)
        if " " in program and not args and not os.path.exists(program):
            raise DefinitionError("mcp.stdio runs no shell. Give each word by itself: mcp.stdio('uvx', 'server').")
        variables = _settings(env, "env")
        self._parameters = StdioServerParameters(command=program, args=args, env=variables, cwd=cwd)
        self.name = Path(program).name  # an argument may be a key
        flags = [arg.partition("=")[::2] for arg in args] + list(zip(args, args[1:], strict=False))  # noqa: RUF007
        keys = [(flag, value) for flag, value in flags if flag.startswith("-") and _SECRET_NAME.search(flag)]
        self.secrets = Secrets([*variables.items(), *keys, *(("", arg) for arg in args if _URL_PASSWORD.search(arg))])

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        # A notebook's sys.stderr has no descriptor for a child to inherit.
        async with stdio_client(self._parameters, sys.__stderr__ or sys.stderr) as streams:
            yield streams


class Http:
    advice = "Check that it is running, and that the URL is its streamable HTTP endpoint, which often ends in /mcp."

    def __init__(self, url: str, headers: Mapping[str, str] | None, private: bool = False) -> None:
        """With `private`, the headers are one conversation's, and each long value is a secret whatever its name."""
        try:
            parts = urlsplit(url.strip())
            valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except (ValueError, AttributeError):
            valid = False
        if not valid:
            raise DefinitionError(
                "mcp.http takes a URL such as 'https://example.com/mcp'. For a program, use mcp.stdio."
            )
        self._url = url.strip()
        self.headers = {name: value.strip() for name, value in _settings(headers, "headers").items()}
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise DefinitionError("an MCP server's headers= has an illegal name. Write {'Name': 'value'}.")
            if not (value.isascii() and value.isprintable()):
                raise DefinitionError(f"an MCP server's header {name!r} must be one line of ASCII. Copy it again.")
        self.name = parts.netloc.rpartition("@")[2]  # the rest of a URL may be a key
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        self.secrets = Secrets(
            [
                *self.headers.items(),
                *(("secret", value) for value in self.headers.values() if private and len(value) >= 8),
                *parse_qsl(parts.query),
                *(("", segment) for segment in parts.path.split("/")),
                ("password", unquote(parts.password or "")),
                ("authorization", b64encode(login.encode()).decode()),
            ]
        )

    def sending(self, headers: Mapping[str, str] | None) -> "Http":
        return Http(self._url, headers, private=True)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(
                headers=self.headers,
                timeout=httpx2.Timeout(None, connect=10),  # the toolset times each request as a whole
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2),
                event_hooks={"response": [_note_status]},
            ) as client,
            streamable_http_client(
                self._url, http_client=client, max_sse_event_size=MAX_MESSAGE, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams


async def _note_status(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        statuses.get([]).append(response.status_code)


Address = Stdio | Http
