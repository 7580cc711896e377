"""Hosted tools, which the provider runs in the course of a reply. No I/O."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from .._kernel.messages import HostedUse
from ._json import dump

PREFIXES = ("openai", "anthropic", "gemini")
MOST_CHARACTERS = 20_000
"""Of a result, as the journal and other agents get it."""

_RUN_BY_CALLER = re.compile(
    r"function|custom|computer|local_shell|apply_patch|bash_\d|text_editor_\d|memory_\d|input_schema"
)
_SEALED = re.compile(r"encrypted|signature", re.IGNORECASE)


def problem(tool: Mapping[str, Any]) -> str:
    """Why a provider would not run this tool by itself, if it would not."""
    for kind in [str(tool["type"])] if "type" in tool else tool:
        if _RUN_BY_CALLER.match(kind):
            return (
                f"has {kind!r}, which the provider leaves its caller to run. Give the agent a tool of its own for that"
            )
    if tool.get("type") == "mcp" and tool.get("require_approval") != "never":
        return "has an MCP server that asks for approvals. Set its require_approval to 'never', or use segue.mcp"
    return ""


def readable(result: Any) -> str:
    """A result as text, without what only its provider can read."""
    text = result if isinstance(result, str) else dump(_unsealed(result)).decode() if result else ""
    return text if len(text) <= MOST_CHARACTERS else f"{text[:MOST_CHARACTERS]} [The rest is left out.]"


def _unsealed(value: Any) -> Any:
    if isinstance(value, dict):
        if value.get("type") == "base64":
            return f"[{value.get('media_type')}]"
        return {key: _unsealed(inner) for key, inner in value.items() if inner is not None and not _SEALED.search(key)}
    return list(map(_unsealed, value)) if isinstance(value, list) else value


def paired(halves: Iterable[tuple[Any, HostedUse]]) -> tuple[HostedUse, ...]:
    """Each use with its result, which may come in a later block or after a pause, under the same id."""
    uses: list[HostedUse] = []
    waiting: dict[Any, int] = {}
    for id, half in halves:
        if id in waiting and not half.arguments:
            at = waiting.pop(id)
            uses[at] = HostedUse(uses[at].tool, uses[at].arguments, half.result)
            continue
        if not half.result:
            waiting[id] = len(uses)
        uses.append(half)
    return tuple(uses)


def secrets(value: Any, secret_name: re.Pattern[str], inside: bool = False) -> list[str]:
    """The credentials in hosted tools' settings, such as an MCP server's."""
    if isinstance(value, Mapping):
        named = ((inner, inside or bool(secret_name.search(key))) for key, inner in value.items())
        return [found for inner, secret in named for found in secrets(inner, secret_name, secret)]
    if isinstance(value, list | tuple):
        return [found for inner in value for found in secrets(inner, secret_name, inside)]
    return [value.rpartition(" ")[2]] if inside and isinstance(value, str) else []
