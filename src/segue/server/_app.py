"""The ASGI app."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPBearer

from .._kernel.errors import DefinitionError
from .._runtime.runtime import Runtime
from . import _agui, _errors, _inbox, _listing, _people, _reading, _verbs
from ._access import confine
from ._gate import Authenticate, Gate, Limits
from ._offering import offer
from ._schemas import Error
from ._upkeep import Upkeep
from ._waiting import Waiting

_CONSOLE = Path(__file__).parent / "console"
# Not from `mimetypes`: some systems call .js plain text, and a browser then refuses the modules.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# The sandboxed frame that shows an HTML file inherits its page's policy, and a report needs its own styles.
_VIEWER_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request was refused, and nothing was changed."},
    503: {"model": Error, "description": "The store or the engine cannot be reached."},
}


def create_app(
    runtime: Runtime,
    *,
    authenticate: Authenticate | None = None,
    hosts: Sequence[str] = (),
    origins: Sequence[str] = (),
    limits: Limits | None = None,
    console: bool = True,
    openings: Sequence[str] = (),
    a2a: bool = False,
    mcp: bool = False,
    self_approval: bool = True,
    a2a_messages: bool = False,
) -> FastAPI:
    """The API under `/v1` and the console at `/`, to serve or to mount. Its lifespan closes `runtime`.

    `authenticate` takes the request and gives a `Caller`, or None to refuse it. Without one, only this machine may
    call, and has every right. `hosts` are the names that the server is reached by, and `origins` the other sites whose
    pages may call it. `openings` are first messages that the console suggests. `a2a` and `mcp` also offer the team
    by those protocols, at `/a2a` and `/mcp`. With `self_approval=False`, nobody reviews their own conversation.
    `limits` says what one caller may ask, and `console=False` leaves the console out.
    With `a2a_messages`, a turn that only talked answers an A2A client's blocking send with a message, and not a task.
    """
    if not isinstance(runtime, Runtime):
        raise DefinitionError(f"create_app takes a Runtime, not a {type(runtime).__name__}: Runtime(agent, model=...).")
    if any(isinstance(given, str) for given in (hosts, origins, openings)):
        raise DefinitionError("hosts=, origins= and openings= each take a list of strings.")
    if not self_approval and authenticate is None:
        raise DefinitionError("with no tokens or hook there is one caller, so self-approval cannot be forbidden.")
    origins = [_origin(origin) for origin in origins]
    for host in hosts:
        if not re.fullmatch(r"[\w.:\[\]-]+", host):
            raise DefinitionError(f"the host {host!r} must be a plain name, such as agents.example.com.")
    upkeep = Upkeep(runtime)
    app = FastAPI(
        title="segue",
        summary="Conversations with a team of agents.",
        version=version("segue"),
        lifespan=upkeep.lifespan,
        docs_url=None,  # Both viewers load their code from elsewhere.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.runtime, app.state.upkeep, app.state.openings = runtime, upkeep, list(openings)
    app.state.self_approval, app.state.waiting = self_approval, Waiting()
    app.state.limits = limits = limits or Limits()
    described = [Depends(HTTPBearer(auto_error=False))] if authenticate else []
    api = APIRouter(
        prefix="/v1", dependencies=[Depends(upkeep.start), Depends(confine), *described], responses=_REFUSALS
    )
    for module in (_reading, _listing, _inbox, _verbs, _people, _agui):
        api.include_router(module.router)
    app.include_router(api)
    offer(app, a2a=a2a, a2a_messages=a2a_messages, mcp=mcp, signs_in=bool(described), body_bytes=limits.body_bytes)
    if console:
        _add_console(app)
    _errors.install(app)
    app.add_middleware(Gate, authenticate=authenticate, hosts=hosts, origins=origins, limits=limits)
    if origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"], allow_credentials=True
        )
    return app


def _origin(given: str) -> str:
    origin = given.strip().rstrip("/").lower()
    if not re.fullmatch(r"[a-z][a-z+-]*://[\w.:\[\]-]+", origin):
        raise DefinitionError(f"the origin {given!r} must be a scheme and a host, such as https://app.example.com.")
    return origin


def _add_console(app: FastAPI) -> None:
    files = {path.relative_to(_CONSOLE).as_posix(): path for path in _CONSOLE.rglob("*") if path.suffix in _TYPES}

    @app.get("/console/{name:path}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in files:
            raise _errors.Refused(404, "The console has no such file.")
        headers = {"content-security-policy": _VIEWER_POLICY} if name == "viewer.html" else None
        return Response(files[name].read_bytes(), headers=headers, media_type=_TYPES[files[name].suffix])

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return await asset("index.html")
