"""One attempt over HTTP, on aiohttp."""

import asyncio
import io
import ssl
import sys
from collections.abc import AsyncGenerator, Callable
from functools import cache
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp

from ._address import joined, parse
from ._api import Api
from ._body import Body
from ._faults import Fault, cut_off, refused

_MOST_CONNECTIONS = 4096
_MOST_ERROR_BYTES = 2**16
_CONNECT_SECONDS = 20


class Http:
    """Keeps a pool of connections for each event loop that uses it."""

    def __init__(self, api: Api, base: SplitResult, headers: dict[str, str]) -> None:
        self._urls = {stream: joined(base, api.path(stream)) for stream in (False, True)}
        self._headers = {"content-type": "application/json", "user-agent": "segue", **headers}
        # aiohttp's `trust_env` would look for proxies and ~/.netrc again on every request, in a thread.
        self._proxy = _proxy_for(base)
        self.secrets = [unquote(urlsplit(self._proxy or "").password or "")]
        self._sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[Any]]] = {}

    async def send(self, payload: bytes, stream: bool, on_event: Callable[[Any], None]) -> None:
        entry = self._sessions.get(asyncio.get_running_loop())
        session = entry[0] if entry and not entry[0].closed else await self._open()
        data = payload if len(payload) < 2**20 else io.BytesIO(payload)
        try:
            async with session.post(self._urls[stream], data=data, proxy=self._proxy, allow_redirects=False) as reply:
                if reply.status >= 300:
                    raise await _refusal(reply)
                body = Body()
                while chunk := await reply.content.readany():
                    for event in body.feed(chunk):
                        on_event(event)
                for event in body.end():
                    on_event(event)
        except aiohttp.ClientError as error:
            raise self._fault(error) from None

    def _fault(self, error: aiohttp.ClientError) -> Fault:
        if isinstance(error, aiohttp.ClientPayloadError):
            return cut_off()
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return Fault(f"the proxy answered HTTP {error.status}. Check HTTPS_PROXY and NO_PROXY")
        if isinstance(error, aiohttp.ClientSSLError):
            fix = "Check that the server speaks https, or name your own authority's certificate in SSL_CERT_FILE"
            return Fault(f"no secure connection could be made ({error.os_error}). {fix}")
        if isinstance(error, aiohttp.ClientConnectorError):
            if isinstance(error, aiohttp.ClientConnectorDNSError):
                what = f"the host {error.host!r} was not found"
            elif isinstance(error.os_error, ConnectionRefusedError):
                what = f"the connection to {error.host}:{error.port} was refused"
            else:
                what = f"cannot connect to {error.host}:{error.port} ({error.os_error})"
            fix = "Check that the server is running, and its address"
            if self._proxy:
                fix = "That is the proxy: check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
            return Fault(f"{what}. {fix}", passing=True)
        if isinstance(error, aiohttp.ClientResponseError):
            return Fault("the server does not speak HTTP. Check its address")
        passing = not isinstance(error, aiohttp.InvalidURL)
        return Fault(f"the connection failed ({type(error).__name__}: {error})", passing=passing)

    async def _open(self) -> aiohttp.ClientSession:
        keeper = _kept_open(self._headers)
        session = await anext(keeper)
        alive = {loop: entry for loop, entry in self._sessions.items() if not loop.is_closed()}
        self._sessions = {**alive, asyncio.get_running_loop(): (session, keeper)}
        return session

    async def close(self) -> None:
        """Close this loop's connections. Another loop's are closed when it ends."""
        if entry := self._sessions.pop(asyncio.get_running_loop(), None):
            await entry[1].aclose()


async def _kept_open(headers: dict[str, str]) -> AsyncGenerator[aiohttp.ClientSession]:
    # A generator, because a loop closes its generators as it ends: so a session never outlives its loop.
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=_connection_limit(), ssl=_trust()),
        headers=headers,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
    ) as session:
        yield session


@cache
def _trust() -> ssl.SSLContext | bool:
    """python.org's Python for macOS has no certificates until its user installs some, so the keychain's are used."""
    if sys.platform != "darwin":  # Python finds the system's, and truststore would read them again for each connection
        return True
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_default_verify_paths()  # SSL_CERT_FILE
    return context


def _connection_limit() -> int:
    """Calls beyond this wait their turn, which leaves the process some files for everything else."""
    if sys.platform == "win32":
        return _MOST_CONNECTIONS
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(files // 2, _MOST_CONNECTIONS) if files > 0 else _MOST_CONNECTIONS


def _proxy_for(base: SplitResult) -> str | None:
    proxies = getproxies_environment()
    proxy = proxies.get(base.scheme) or proxies.get("all")
    if not proxy or proxy_bypass_environment(base.netloc, proxies):
        return None
    scheme, _, rest = proxy.strip().rpartition("://")
    if not parse(f"{scheme or 'http'}://{rest.rpartition('@')[2]}"):
        raise Fault(
            "the proxy in the environment is not an http:// or https:// address. "
            f"Change {base.scheme.upper()}_PROXY or ALL_PROXY, or add {base.hostname} to NO_PROXY"
        )
    return f"{scheme or 'http'}://{rest}"


async def _refusal(reply: aiohttp.ClientResponse) -> Fault:
    if reply.status < 400:
        target = reply.headers.get("location", "another address").partition("?")[0]
        return Fault(
            f"HTTP {reply.status}: the server redirects to {target}. segue follows no redirect, so that your key and "
            "messages go only where you sent them. If you trust that address, use it",
            status=reply.status,
        )
    try:
        body = await reply.content.readexactly(_MOST_ERROR_BYTES)
    except asyncio.IncompleteReadError as shorter:
        body = shorter.partial
    return refused(body.strip().removeprefix(b"data:"), reply.status, reply.headers)
