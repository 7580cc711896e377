"""The tools of an MCP server, for an agent's `tools=`: `mcp.stdio(command, ...)` or `mcp.http(url)`."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Unpack

from .._kernel.errors import MissingExtra
from .._team.tools import Toolset

if find_spec("mcp") is None or find_spec("mcp_types") is None:  # the second came with version 2
    raise MissingExtra("segue.mcp", "mcp")

from ._addresses import Headers, Http, Stdio
from ._toolset import Options, ServerTools

__all__ = ["http", "stdio"]


def stdio(
    command: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *args: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Toolset:
    """A server that runs as a child process. It starts on first use, and ends when the runtime closes.

    Args:
        command: The program, which runs with no shell.
        args: Its arguments.
        env: Its variables, beside a few basic ones such as `PATH`.
        cwd: Its working directory.
        options: Which tools are offered, and how they run, as `Options` describes.
    """
    return ServerTools(Stdio((command, *args), env, cwd), options)


def http(url: str, *, headers: Mapping[str, str] | Headers | None = None, **options: Unpack[Options]) -> Toolset:
    """A server that speaks streamable HTTP.

    Args:
        url: Its endpoint.
        headers: A dict, or a function of the `Context`. Conversations share a connection only if theirs are equal.
        options: Which tools are offered, and how they run, as `Options` describes.
    """
    if callable(headers):
        return ServerTools(Http(url, None), options, headers)
    return ServerTools(Http(url, headers), options)
