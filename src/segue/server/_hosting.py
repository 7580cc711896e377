"""Running the app in uvicorn, from the command line."""

import asyncio
import errno
import math
import signal
import socket
from collections.abc import Callable
from time import monotonic

from fastapi import FastAPI

from .._kernel.errors import InvalidInput, MissingExtra
from .._runtime.runtime import core_of

try:
    import uvicorn
except ModuleNotFoundError as error:
    raise MissingExtra("segue serve", "server") from error


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        taken = getattr(error, "errno", 0) == errno.EADDRINUSE
        cause, fix = (
            ("it is in use", "Give another --port, or 0 for any") if taken else (error, "Check --host and --port")
        )
        raise InvalidInput(f"cannot listen on {host} port {port}: {cause}. {fix}.") from None
    # Connections inherit this. asyncio sets it only on sockets of its own making, and without it replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI, grace: float, proxied: bool, ready: Callable[[], None]) -> None:
        # No access log: a client that puts its token in a URL by mistake would have it written down.
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                timeout_graceful_shutdown=math.ceil(grace) + 2,
                access_log=False,
                server_header=False,
                proxy_headers=proxied,
                ws="none",
            )
        )
        self._app, self._grace, self._ready = app, grace, ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Requests and turns share one period of grace, and then are left as a crash would leave them."""
        runtime, deadline = self._app.state.runtime, monotonic() + self._grace
        self._app.state.upkeep.stop()
        closing = asyncio.create_task(super().shutdown(sockets))
        quiet = 0
        while not closing.done() and monotonic() < deadline and not self.force_exit and quiet < 20:
            await asyncio.wait([closing], timeout=0.05)
            # A stalled reader keeps its connection for ever, which is no reason to wait once the work is done.
            quiet = 0 if core_of(runtime).journals.tasks else quiet + 1
        for task in list(core_of(runtime).journals.tasks):
            task.cancel()
        await asyncio.wait([closing], timeout=0.5)  # time to tell their clients
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await closing


def host(app: FastAPI, listener: socket.socket, grace: float, proxied: bool, ready: Callable[[], None]) -> None:
    app.state.upkeep.grace = grace
    # uvicorn raises the signal again once it has shut down, and a clean stop is a success.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: None)
    _Server(app, grace, proxied, ready).run([listener])
