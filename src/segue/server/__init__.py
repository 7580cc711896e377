"""A runtime's HTTP API and web console, as an ASGI app."""

from .._kernel.errors import MissingExtra

try:
    from ._access import Caller
    from ._app import create_app
    from ._front_end import front_end_tools
    from ._gate import Limits
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("fastapi", "starlette", "sse_starlette", "ag_ui", "anyio"):
        raise
    raise MissingExtra("The server", "server") from error

__all__ = ["Caller", "Limits", "create_app", "front_end_tools"]
