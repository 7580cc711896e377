"""`list` and `pending`. Both read the store's index alone, a page of it, however many conversations there are."""

import os
from dataclasses import replace
from typing import Annotated

import typer
from msgspec import structs
from rich.cells import cell_len

from .._kernel.events import Status
from .._runtime.runtime import core_of
from .._stores.protocol import Query, Summary
from .._terminal import counted, one_line
from ..examples import NAMES
from .driving import without_team
from .hints import Hints
from .options import DEFAULT_STORE, AsJson, StorePath, print_json
from .screen import Screen, moment

Limit = Annotated[
    int, typer.Option("--limit", "-n", min=0, metavar="N", help="The latest so many conversations; 0 for all.")
]
Owner = Annotated[str | None, typer.Option("--owner", metavar="NAME", help="Only this owner's.")]


def conversations(
    status: Annotated[Status | None, typer.Option("--status", help="Only those with this status.")] = None,
    owner: Owner = None,
    limit: Limit = 50,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """List the stored conversations, latest first."""
    rows = _rows(store, Query(status=status, owner=owner), limit)
    if as_json:
        print_json(rows)
    elif rows:
        table = [("ID", "STATUS", "FLOOR", "TURNS", "UPDATED", "APP")]
        for row in rows:
            app = Hints.recalled(row.metadata).app
            cells = (one_line(row.id), one_line(row.status), one_line(row.agent, 30))
            table.append((*cells, str(row.turns), moment(row.updated), "" if app == "APP" else app))
        widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
        for line in table:
            print("  ".join(c + " " * (width - cell_len(c)) for c, width in zip(line, widths, strict=True)).rstrip())
    elif status or owner:
        print("No conversation matches.")
    else:
        print(
            f"There are no conversations yet. The bundled examples are {', '.join(NAMES)}. Try: segue demo {NAMES[0]}"
        )


def pending(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this conversation's.")] = None,
    app: Annotated[
        str | None, typer.Option("--app", metavar="APP", help="What to write for APP in the commands.")
    ] = None,
    owner: Owner = None,
    limit: Limit = 20,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Show what waits for a person, latest first, with the commands that settle it."""
    found = []
    for row in _rows(store, Query(id=id, owner=owner, pending=True), limit):
        hints = Hints.recalled(row.metadata, store)
        found += [(row.id, pause, replace(hints, app=app or hints.app)) for pause in row.pending]
    if as_json:
        print_json(
            [{"conversation": id, **structs.asdict(pause), "commands": h.settling(pause)} for id, pause, h in found]
        )
        return
    screen = Screen()
    for conversation, pause, hints in found:
        screen.card(pause, limit=None if id else 300)
        screen.line(f"  {'raised':<11}{moment(pause.raised)}, in conversation {one_line(conversation)}", "dim")
        screen.line("".join(f"  {command}\n" for command in hints.settling(pause)))
    if any(hints.app == "APP" for _, _, hints in found):
        screen.line("For APP, write your team as module:name or file.py:name, or give it here with --app.", "dim")
    if not found:
        screen.line("Nothing is pending.")
    if running := _rows(store, Query(id=id, owner=owner, status="running"), 0)[:1]:
        resume = Hints.recalled(running[0].metadata, store).command("resume", "--all")
        screen.line(
            f"Some turns have not ended. If their process died, this goes on and shows any doubt: {resume}", "dim"
        )


def _rows(store: str | None, query: Query, limit: int) -> list[Summary]:
    if store is None and query.id is None and not os.path.lexists(DEFAULT_STORE):
        return []
    with without_team(store) as driver:
        if query.id is not None:
            driver.existing(query.id)
        page = structs.replace(query, limit=limit + 1 if limit else 2**62)
        runtime = driver.runtime
        rows = driver.wait(core_of(runtime).journals.listed(page))
    if limit and len(rows) > limit:
        Screen(stderr=True).line(f"These are the latest {counted(limit, 'conversation')}. --limit 0 gives all.", "dim")
    return rows[: limit or None]
