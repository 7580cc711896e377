"""Errors as HTTP responses. Each is `{"error": {"type", "message"}}`."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from .._kernel import errors
from .._kernel.codec import repaired

log = logging.getLogger("segue")
_STATUS: dict[type[Exception], int] = {
    errors.NotFound: 404,
    errors.NotPending: 409,
    errors.Busy: 409,
    errors.Incompatible: 409,
    errors.InvalidInput: 422,
    errors.DefinitionError: 422,
}


class Refused(HTTPException):
    """A request that the server itself turns down."""


def explained(error: Exception) -> tuple[int, dict[str, str]]:
    """A fault of the server's is logged, and its words are withheld: they may name files, hosts or the app's code."""
    if isinstance(error, HTTPException):
        status, kind, message = error.status_code, HTTPStatus(error.status_code).phrase.replace(" ", ""), error.detail
    elif isinstance(error, RequestValidationError):
        faults = [f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg']}" for fault in error.errors()[:5]]
        status, kind, message = 422, "InvalidInput", "; ".join(faults)
    elif (known := next((known for known in _STATUS if isinstance(error, known)), None)) is not None:
        status, kind, message = _STATUS[known], known.__name__, str(error)
    elif isinstance(error, errors.SegueError):
        log.error("a request failed: %s", error)
        status, kind, message = 503, type(error).__name__, "The server cannot do this now, and its log says why."
    else:
        log.error("a request failed", exc_info=error)
        status, kind, message = 500, "InternalError", "The server failed, and its log says why."
    return status, {"type": kind, "message": repaired(message)}


def response(error: Exception, path: str = "") -> JSONResponse:
    """The clients of A2A and MCP want a code too: JSON-RPC's, or else the status."""
    status, fault = explained(error)
    body: dict[str, Any] = {"error": fault}
    if path.rstrip("/") in ("/a2a", "/mcp"):
        code = -32005 if status == 415 and path != "/mcp" else -32700 if status == 400 else -32600
        body = {"jsonrpc": "2.0", "id": None, "error": {"code": code if status < 500 else -32603, **fault}}
    elif path.startswith("/a2a/"):
        body = {"error": {"code": status, **fault}}
    return JSONResponse(body, status, error.headers if isinstance(error, HTTPException) else None)


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        return response(error)

    for kind in (HTTPException, RequestValidationError, errors.SegueError):
        app.add_exception_handler(kind, handle)
