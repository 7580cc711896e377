"""The protocols that are served only when asked for. Each loads its SDK then, and not before."""

from importlib import import_module

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from .._kernel.errors import DefinitionError
from .._runtime.runtime import core_of


def offer(app: FastAPI, *, a2a: bool, a2a_messages: bool, mcp: bool, signs_in: bool, body_bytes: int) -> None:
    team = core_of(app.state.runtime).team
    if (a2a or mcp) and team.root is None:
        raise DefinitionError("A2A and MCP offer a team, and this runtime has none. Give it an agent or a flow.")
    if a2a_messages and not a2a:
        raise DefinitionError("A2A's messages need A2A itself. Give a2a=True too, or --a2a.")
    routes = []
    if a2a:
        import_module("segue.a2a")  # names the extra, if that is missing
        from . import _a2a_routes

        routes += _a2a_routes.routes(team, signs_in, a2a_messages)
    if mcp:
        import_module("segue.mcp")
        from . import _mcp

        routes.append(Route("/mcp", _mcp.Endpoint(team, body_bytes), methods=["POST"]))
    for route in routes:
        route.app = _kept_up(app, route.app)
    app.router.routes += routes


def _kept_up(app: FastAPI, inner: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await app.state.upkeep.start()
        await inner(scope, receive, send)

    return serve
