"""The command line. A command's module is imported only when that command is run."""

import codecs
import gc
import logging
import os
import shutil
import sys
import textwrap
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer

from .._kernel.errors import SegueError
from .._terminal import safe
from .faults import describe, told
from .options import FAILED, INTERRUPTED, print_json

COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Talk": {
        "demo": ("demo:demo", "Try a bundled example."),
        "new": ("new:new", "Write a starter team, with a test."),
        "chat": ("chat:chat", "Talk with a team."),
        "run": ("turns:run", "Send one message, and print the answer."),
        "resume": ("turns:resume", "Go on after a crash, a failure or a stop."),
        "wait": ("turns:wait", "See a conversation's turn and tasks to their end."),
    },
    "Take part": {
        "post": ("people:post", "Leave a notice for the agent, or set a timer."),
        "take": ("people:take", "Take a conversation over from the agents."),
        "say": ("people:say", "Speak to the user, as a person."),
        "release": ("people:release", "Give a conversation back to the agents."),
    },
    "Decide": {
        "pending": ("listing:pending", "Show what waits for a person."),
        "approve": ("deciding:approve", "Approve a call, and run on."),
        "reject": ("deciding:reject", "Refuse a call, and run on."),
        "answer": ("deciding:answer", "Answer a question or an external call, and run on."),
        "resolve": ("deciding:resolve", "Say what became of a call in doubt, and run on."),
    },
    "Keep": {
        "list": ("listing:conversations", "List the stored conversations."),
        "cancel": ("keeping:cancel", "Stop a turn, a task or a timer, in any process."),
        "load": ("history:load", "Add history from elsewhere to a conversation."),
        "fork": ("keeping:fork", "Start a new conversation from a point of another."),
        "redact": ("keeping:redact", "Erase a conversation's content, and keep its record."),
        "delete": ("keeping:delete", "Erase a conversation."),
        "prune": ("keeping:prune", "Erase the conversations that have long been idle."),
        "copy": ("keeping:copy", "Copy conversations to another store."),
    },
    "Inspect": {
        "check": ("audit:check", "Check a team's declarations."),
        "graph": ("audit:graph", "Draw a team's agents and edges."),
        "transcript": ("history:transcript", "Show what the user said and was told."),
        "tasks": ("listing:tasks", "List a conversation's tasks."),
        "timers": ("listing:timers", "List a conversation's timers."),
        "trace": ("audit:trace", "Show what happened in a conversation."),
        "verify": ("audit:verify", "Check that journals have not been altered."),
        "eval": ("evaluate:evaluate", "Score a team on a file of cases."),
        "case": ("evaluate:case", "Turn a stored conversation into a case."),
        "replay": ("replay:replay", "Play stored conversations to today's code."),
    },
    "Deploy": {
        "serve": ("serve:serve", "Serve a team over HTTP, with a console."),
        "worker": ("worker:worker", "Run a team's turns for a cluster."),
    },
}
"""By panel of the help: each command's function, as `module:name` in this package, and its line in that panel."""

NESTED = {("demo", "aml"): "..examples.aml:command"}
"""Commands of two words, which have options of their own."""

_SIGNS = str.maketrans({"│": "|", "›": ">", "→": "->", "·": "-", "…": "..."})


def main() -> None:
    arguments = sys.argv[1:]
    codecs.register_error("segue", _spelled)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="segue")
    # With thousands of conversations under way, the collector's default pace takes half of the CPU.
    gc.set_threshold(20_000)
    debug = bool(os.environ.get("SEGUE_DEBUG"))
    if not debug:
        logging.lastResort = _Brief(logging.WARNING)
    try:
        _dispatch(arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        if debug:
            raise
        message = told(error) if isinstance(error, SegueError) else describe(error)
        if "--json" in arguments:
            print_json({"error": {"type": type(error).__name__, "message": message}})
        print(_wrapped(f"error: {safe(message)}"), file=sys.stderr)
        sys.exit(FAILED)


def _spelled(error: UnicodeError) -> tuple[str, int]:
    """What stands for characters that the terminal's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_SIGNS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _wrapped(text: str) -> str:
    """Broken between words for a terminal. An indented line is a command to paste, and stays whole."""
    if not sys.stderr.isatty():
        return text
    wrapper = textwrap.TextWrapper(shutil.get_terminal_size().columns, break_long_words=False, break_on_hyphens=False)
    return "\n".join(line if line.startswith(" ") else wrapper.fill(line) for line in text.split("\n"))


def _dispatch(arguments: list[str]) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    settings = {"help_option_names": ["-h", "--help"]}
    if len(arguments) > 1 and (target := NESTED.get((arguments[0], arguments[1]))):
        app.command(context_settings=settings)(_imported(target))
        app(arguments[2:], prog_name=f"segue {arguments[0]} {arguments[1]}")
        return
    app.callback(context_settings=settings)(_root)
    chosen = next((word for word in arguments if not word.startswith("-")), None)
    for panel, commands in COMMANDS.items():
        for name, (target, summary) in commands.items():
            function = _imported(f".{target}") if name == chosen else lambda: None
            app.command(name, short_help=summary, rich_help_panel=panel)(function)
    app(arguments or ["--help"], prog_name="segue")


def _imported(target: str) -> Callable[..., Any]:
    module, _, name = target.partition(":")
    function: Callable[..., Any] = getattr(import_module(module, __name__), name)
    return function


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"segue {version('segue')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    """Run teams of LLM agents: durable, and on the record. Start with: segue demo"""


class _Brief(logging.Handler):
    """Prints what is logged as one line, unless the app has set up logging of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        cause = f": {describe(error)}" if error else ""
        print(safe(f"{record.levelname.lower()}: {record.getMessage()}{cause}"), file=sys.stderr)
