"""`segue serve`."""

import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._kernel.errors import InvalidInput
from .._terminal import one_line
from ..examples import NAMES
from . import apps
from .faults import describe
from .options import App, ModelName, StorePath
from .worker import engine_for

if TYPE_CHECKING:
    from ..server._gate import Authenticate

_ACCESS, _LIMITS = "Access", "Limits, for each caller"


def _option(name: str, metavar: str, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel=panel, **more)


Host = Annotated[str, _option("--host", "ADDRESS", "Any but loopback needs a token or --auth.")]
Port = Annotated[int, _option("--port", "N", "0 takes any free port.", min=0, max=65535)]
Temporal = Annotated[str | None, _option("--temporal", "ADDRESS", "Have `segue worker` processes run the turns.")]
Namespace = Annotated[str | None, _option("--namespace", "NAME", "With --temporal: its namespace.")]
Queue = Annotated[str | None, _option("--queue", "NAME", "With --temporal: the workers' task queue.")]
Grace = Annotated[float, _option("--grace", "SECONDS", "How long turns may run on at shutdown.", min=0)]
Console = Annotated[bool, typer.Option(help="Serve the web console.")]
A2a = Annotated[bool, typer.Option("--a2a", help="Also offer the team to other agents, by A2A.")]
A2aMessages = Annotated[
    bool, typer.Option("--a2a-messages", help="With --a2a, reply with a message, not a task, if a turn only talked.")
]
Mcp = Annotated[bool, typer.Option("--mcp", help="Also offer the team as a tool, by MCP.")]
TokensFile = Annotated[
    Path | None,
    _option(
        "--tokens", "FILE", "Callers and their rights, as TOML. SEGUE_TOKEN sets one token with every right.", _ACCESS,
        envvar="SEGUE_TOKENS_FILE",
    ),
]  # fmt: skip
Auth = Annotated[str | None, _option("--auth", "MODULE:NAME", "A function from a request to a Caller.", _ACCESS)]
SelfApproval = Annotated[
    bool,
    typer.Option(help="Let a reviewer settle what is held in a conversation of their own.", rich_help_panel=_ACCESS),
]
Hosts = Annotated[list[str] | None, _option("--allow-host", "NAME", "A name that the server is reached by.", _ACCESS)]
Origins = Annotated[list[str] | None, _option("--allow-origin", "URL", "A site whose pages may call it.", _ACCESS)]
MaxBody = Annotated[
    int | None, _option("--max-body", "BYTES", "A request's size.", _LIMITS, min=1, show_default="8 MiB")
]
Rate = Annotated[int | None, _option("--rate", "N", "Requests a minute.", _LIMITS, min=1, show_default="1200")]
Streams = Annotated[int | None, _option("--max-streams", "N", "Open streams.", _LIMITS, min=1, show_default="256")]


def serve(
    app: App,
    model: ModelName = None,
    store: StorePath = None,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    temporal: Temporal = None,
    namespace: Namespace = None,
    queue: Queue = None,
    grace: Grace = 20,
    console: Console = True,
    tokens: TokensFile = None,
    auth: Auth = None,
    self_approval: SelfApproval = True,
    allow_host: Hosts = None,
    allow_origin: Origins = None,
    max_body: MaxBody = None,
    rate: Rate = None,
    max_streams: Streams = None,
    a2a: A2a = False,
    mcp: Mcp = False,
    a2a_messages: A2aMessages = False,
) -> None:
    """Serve a team over HTTP: a JSON API, server-sent events, AG-UI and a web console."""
    from ..server import Limits, _hosting, create_app
    from ..server._gate import CARD, is_loopback

    authenticate = _authentication(tokens, auth)
    host = host.strip("[]")
    if authenticate is None and not is_loopback(host):
        raise InvalidInput(
            f"--host {host} lets other machines in, so it needs a token. Set SEGUE_TOKEN, or give --tokens or --auth."
        )
    if (namespace or queue) and not temporal:
        raise InvalidInput("--namespace and --queue are Temporal's. Give --temporal ADDRESS too.")
    limits = {"body_bytes": max_body, "per_minute": rate, "streams": max_streams}
    with _hosting.listen(host, port) as listener:
        loaded = apps.load(app)
        options: dict[str, Any] = {"engine": engine_for(loaded, temporal, namespace, queue)} if temporal else {}
        api = create_app(
            apps.build(loaded, model, store, **options),
            authenticate=authenticate,
            hosts=[host, *(allow_host or ())],
            origins=allow_origin or (),
            limits=Limits(**{name: value for name, value in limits.items() if value is not None}),
            self_approval=self_approval,
            console=console,
            openings=import_module(f"segue.examples.{app}").OPENINGS if app in NAMES else (),
            a2a=a2a,
            a2a_messages=a2a_messages,
            mcp=mcp,
        )
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        url = f"http://{shown}:{listener.getsockname()[1]}"
        lines = [
            f"Serving {one_line(app)} at {url}",
            f"  API     {url}/v1, described at {url}/openapi.json",
            *[f"  A2A     {url}/a2a, described at {url}{CARD}"] * a2a,
            *[f"  MCP     {url}/mcp"] * mcp,
            f"  Access  {'callers must sign in' if authenticate else 'this machine alone, with every right'}",
            "Press Ctrl+C to stop.",
        ]
        _hosting.host(api, listener, grace, authenticate is not None, lambda: print("\n".join(lines), flush=True))


def _authentication(file: Path | None, hook: str | None) -> "Authenticate | None":
    from ..server import Caller
    from ..server._tokens import Tokens

    token = os.environ.get("SEGUE_TOKEN")
    if hook is not None:
        if file is not None or token is not None:
            raise InvalidInput("--auth decides who is calling, so it cannot go with --tokens or SEGUE_TOKEN. Use one.")
        return _hook(hook)
    tokens = Tokens()
    if token is not None:  # An empty one is an error, and never an open door.
        tokens.add(token, Caller("admin", admin=True), "SEGUE_TOKEN")
    if file is not None:
        tokens.read(file)
    return tokens if tokens.callers else None


def _hook(name: str) -> "Authenticate":
    sys.path.insert(0, os.getcwd())
    try:
        found: Authenticate = pkgutil.resolve_name(name.replace(".py:", ":").replace("/", "."))
    except Exception as error:
        raise InvalidInput(f"--auth {name} could not be loaded. Write module:function. {describe(error)}") from error
    if not callable(found):
        raise InvalidInput(f"--auth {name} is not a function. Write module:function.")
    return found
