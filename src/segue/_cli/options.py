"""What the commands share: their options, their exit codes and their JSON.

`model` and `store` default to None, so that `apps` can tell a choice from a default.
"""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import typer

from ..models._families import EXAMPLE

DEFAULT_MODEL = "offline"
DEFAULT_STORE = ".segue/segue.db"

DONE, FAILED, USAGE, PAUSED, STOPPED, CANCELLED, RUNNING, INTERRUPTED = 0, 1, 2, 3, 4, 5, 6, 130
EXIT_CODES = {
    "done": DONE,
    "failed": FAILED,
    "paused": PAUSED,
    "stopped": STOPPED,
    "cancelled": CANCELLED,
    "running": RUNNING,
}

App = Annotated[
    str, typer.Argument(metavar="APP", help="module:name, file.py:name, or an example: travel, support or aml.")
]
ConversationId = Annotated[str, typer.Argument(metavar="ID", help="The conversation, as `segue list` shows it.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        envvar="SEGUE_MODEL",
        metavar="NAME",
        show_default=DEFAULT_MODEL,
        help=f"For agents with no model of their own, such as {EXAMPLE}.",
    ),
]
StorePath = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="SEGUE_STORE",
        metavar="PATH",
        show_default=DEFAULT_STORE,
        help="A SQLite file or a postgresql:// URL.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", metavar="", help="Print JSON.")]
By = Annotated[
    str | None,
    typer.Option("--by", metavar="NAME", show_default="your login name", help="Who decides, for the record."),
]
State = Annotated[
    list[str] | None,
    typer.Option("--state", metavar="NAME=VALUE", help="Set a key of the conversation's state. May be repeated."),
]
Wait = Annotated[
    bool,
    typer.Option(help="With --no-wait it is only stored, for a running turn, a server or `segue wait` to take up."),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", metavar="", help="Do not ask first.")]


def print_json(value: Any) -> None:
    """Print one JSON document. It is ASCII, so nothing in it can steer a terminal."""
    print(json.dumps(msgspec.to_builtins(value, enc_hook=_plain, str_keys=True), indent=2), flush=True)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return dict(value) if isinstance(value, Mapping) else str(value)
