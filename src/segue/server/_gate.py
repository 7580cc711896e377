"""What every request passes first: where it comes from, who sent it, how often, and how large it is."""

import asyncio
import inspect
import ipaddress
import math
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from time import monotonic
from urllib.parse import unquote, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .._kernel.codec import MAX_DEPTH, TooDeep, from_json
from .._kernel.errors import DefinitionError
from .._team.signatures import awaited
from ._access import SLASH, Caller
from ._errors import Refused, response

Authenticate = Callable[[Request], Caller | Awaitable[Caller | None] | None]
LOCAL = Caller("local", admin=True)
BODY_SECONDS = 60
_MAX_TRACKED = 50_000
CARD = "/.well-known/agent-card.json"
_STREAMS = re.compile(r"/(watch|stream|ag-ui)$|^/(a2a|mcp)(/|$)")
"""A2A and MCP say in the body whether a request is a stream, so each of theirs counts as one while it lasts."""
_PROXIED = ("forwarded", "x-forwarded-for", "x-real-ip")
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain")
"""What a page may post to another site without asking it first."""
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """What one caller may ask of one server process."""

    body_bytes: int = 8 * 2**20
    """The most bytes in a request's body."""
    per_minute: int = 1200
    """Requests a minute. A minute's worth may come at once."""
    streams: int = 256
    """Streams open at once."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if type(value := getattr(self, field.name)) is not int or value < 1:
                raise DefinitionError(f"Limits({field.name}={value!r}) must be a whole number, 1 or more.")


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _hostname(netloc: str) -> str:
    try:
        return urlsplit(f"//{netloc}").hostname or ""
    except ValueError:
        return ""


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        authenticate: Authenticate | None,
        hosts: Sequence[str],
        origins: Sequence[str],
        limits: Limits,
    ) -> None:
        self.app, self.authenticate, self.origins, self.limits = app, authenticate, origins, limits
        self.hosts = {_hostname(host) for host in hosts} - {""}
        self._awaits = any(map(inspect.iscoroutinefunction, (authenticate, type(authenticate).__call__)))
        self._allowance: dict[tuple[str, str], tuple[float, float]] = {}
        self._streams: dict[str, int] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self._admit(_keep_slashes(scope), receive, send_with_headers)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            if started or ((task := asyncio.current_task()) and task.cancelling()):
                raise
            # It was the verb that was cancelled, and not this request.
            stopping = Refused(503, "The server is stopping. A turn that had begun goes on when a server is back.")
            await response(stopping, _path(scope))(scope, receive, send_with_headers)
        except Exception as error:
            if started:
                raise
            await response(error, _path(scope))(scope, receive, send_with_headers)
        return None

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        self._check_host(request)
        path = _path(scope)
        # Listed by what is open, so that no spelling of a path can lead around the checks.
        if path in ("", "/", "/openapi.json", CARD) or path.startswith("/console/"):
            return await self.app(scope, receive, send)
        self._check_origin(request)
        caller = scope["segue.caller"] = await self._caller(Request(scope))
        self._spend("caller", caller.name)
        first: list[Message] = [{"type": "http.request", "body": await self._body(request)}]

        async def replay() -> Message:
            return first.pop() if first else await receive()

        with self._counted(caller.name, bool(_STREAMS.search(path))):
            return await self.app(scope, replay, send)

    def _check_host(self, request: Request) -> None:
        """A page elsewhere can point its own name at this server, and then counts as the same origin."""
        host = _hostname(request.headers.get("host", ""))
        if not (host in self.hosts or is_loopback(host) or (self.authenticate and _address(host))):
            raise Refused(403, f"The host {host[:100]!r} is not this server's. Name it with --allow-host, or hosts=.")
        if self.authenticate is None:
            peer = request.client.host if request.client else ""
            if (_address(peer) and not is_loopback(peer)) or any(name in request.headers for name in _PROXIED):
                raise Refused(403, "With no tokens and no authentication hook, only this machine may call, directly.")

    def _check_origin(self, request: Request) -> None:
        origin = request.headers.get("origin")
        if origin is None:
            allowed = request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        else:
            allowed = origin in self.origins or origin.partition("://")[2] == request.headers["host"].lower()
        if not allowed:
            raise Refused(
                403, "Another site's page may not call this server. Name it with --allow-origin, or origins=."
            )

    async def _caller(self, request: Request) -> Caller:
        if self.authenticate is None:
            return LOCAL
        # A plain function may look its caller up in a database, which must not hold up every stream and turn.
        found = self.authenticate(request) if self._awaits else await run_in_threadpool(self.authenticate, request)
        caller = await awaited(found)
        if caller is None:
            self._spend("address", request.client.host if request.client else "")
            raise Refused(401, "Sign in: send 'Authorization: Bearer TOKEN'.", {"WWW-Authenticate": "Bearer"})
        if not isinstance(caller, Caller):
            raise TypeError(f"authenticate must return a Caller or None, not a {type(caller).__name__}.")
        return caller

    def _spend(self, kind: str, name: str) -> None:
        rate, now = self.limits.per_minute, monotonic()
        left, then = self._allowance.pop((kind, name), (rate, now))
        left = min(rate, left + (now - then) * rate / 60)
        self._allowance[kind, name] = (left - 1 if left >= 1 else left, now)
        if len(self._allowance) > _MAX_TRACKED:
            del self._allowance[next(iter(self._allowance))]
        if left < 1:
            wait = math.ceil((1 - left) * 60 / rate)
            raise Refused(429, f"The limit is {rate:,} requests a minute. Wait {wait} s.", {"Retry-After": str(wait)})

    @contextmanager
    def _counted(self, name: str, is_stream: bool) -> Iterator[None]:
        if not is_stream:
            yield
            return
        if self._streams.get(name, 0) >= self.limits.streams:
            raise Refused(429, f"The limit is {self.limits.streams} open streams. Close one.", {"Retry-After": "1"})
        self._streams[name] = self._streams.get(name, 0) + 1
        try:
            yield
        finally:
            if left := self._streams.pop(name) - 1:
                self._streams[name] = left

    async def _body(self, request: Request) -> bytes:
        limit, body = self.limits.body_bytes, bytearray()
        too_large = Refused(413, f"The body is larger than the limit of {limit:,} bytes. Send less at once.")
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length[:20]) > limit:
            raise too_large
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        raise too_large
        except TimeoutError:
            raise Refused(408, f"The body did not arrive within {BODY_SECONDS} s. Send it again.") from None
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind in _FORMS or (body and kind not in ("application/json", "application/a2a+json")):
            raise Refused(415, "The body must be JSON, sent with 'Content-Type: application/json'.")
        return _checked_json(bytes(body).removeprefix(b"\xef\xbb\xbf")) if body else b""


def _path(scope: Scope) -> str:
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def _checked_json(body: bytes) -> bytes:
    """Stricter than the parser behind it, which lets through NaN and text that no store can hold."""
    try:
        from_json(body)
    except TooDeep:
        raise Refused(400, f"The body is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except ValueError as error:
        raise Refused(400, f"The body is not valid JSON in UTF-8: {error}") from None
    return body


def _keep_slashes(scope: Scope) -> Scope:
    """Servers decode `%2F` before routing, which would cut an id such as `tenant/42` in two."""
    raw = (scope.get("raw_path") or b"").decode("latin-1")
    if "%2f" in raw.lower() and unquote(raw) == scope["path"]:
        return {**scope, "path": unquote(re.sub("%2[fF]", SLASH, raw))}
    return scope
