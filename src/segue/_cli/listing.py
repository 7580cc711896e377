"""The commands that list. `list` and `pending` read one page of the index, however many conversations there are."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer
from msgspec import structs
from rich.cells import cell_len

from .. import _clock
from .._kernel.events import Status
from .._runtime.runtime import core_of
from .._stores.protocol import Query, Summary
from .._terminal import counted, one_line
from ..examples import NAMES
from .driving import without_team
from .hints import Hints
from .options import DEFAULT_STORE, AsJson, ConversationId, StorePath, print_json
from .reading import keys, span
from .screen import Screen, moment

Limit = Annotated[
    int, typer.Option("--limit", "-n", min=0, metavar="N", help="The latest so many conversations; 0 for all.")
]
Owner = Annotated[str | None, typer.Option("--owner", metavar="NAME", help="Only this owner's.")]


def conversations(
    status: Annotated[Status | None, typer.Option("--status", help="Only those with this status.")] = None,
    owner: Owner = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only where this agent has the floor.")] = None,
    operator: Annotated[str | None, typer.Option(metavar="NAME", help="Only those that this person has taken.")] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only with this metadata. May be repeated.")
    ] = None,
    idle: Annotated[str | None, typer.Option(metavar="AGE", help="Only those idle for so long, such as 2h.")] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="Only those that wait for a person to take them.")] = False,
    pending: Annotated[bool, typer.Option("--pending", help="Only those with open pauses.")] = False,
    limit: Limit = 50,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """List the stored conversations, latest first."""
    query = Query(
        status=status,
        owner=owner,
        agent=agent,
        operator=operator,
        metadata=keys(metadata),
        updated_before=None if idle is None else _clock.now() - span(idle, "--idle")[0],
        waiting=waiting,
        pending=pending,
    )
    rows = _rows(store, query, limit)
    if as_json:
        print_json(rows)
    elif rows:
        table = [("ID", "STATUS", "FLOOR", "TURNS", "UPDATED", "APP")]
        for row in rows:
            app = Hints.recalled(row.metadata).app
            who = row.operator or ("" if row.waiting is None else "waiting")
            cells = (
                one_line(row.id),
                one_line(row.status),
                one_line(row.agent, 30) + f" ({one_line(who)})" * bool(who),
            )
            table.append((*cells, str(row.turns), moment(row.updated), "" if app == "APP" else app))
        _print_table(table)
    elif query != Query():
        print("No conversation matches.")
    else:
        print(
            f"There are no conversations yet. The bundled examples are {', '.join(NAMES)}. Try: segue demo {NAMES[0]}"
        )


def tasks(id: ConversationId, store: StorePath = None, as_json: AsJson = False) -> None:
    """List a conversation's tasks, oldest first."""
    with without_team(store) as driver:
        found = driver.wait(driver.existing(id).status()).tasks
    if as_json:
        print_json(found)
    elif found:
        _print_table([("TASK", "AGENT", "STATUS"), *((one_line(t.name), one_line(t.agent), t.status) for t in found)])
    else:
        print("This conversation has no tasks.")


def timers(id: ConversationId, store: StorePath = None, as_json: AsJson = False) -> None:
    """List a conversation's timers, earliest first. `segue cancel --timer` takes their keys."""
    with without_team(store) as driver:
        held = driver.wait(driver.core.journals.view(driver.existing(id).id, lambda session: session.state.timers))
    found = sorted(held.items(), key=lambda item: item[1].due)
    if as_json:
        print_json([{"key": key, "due": t.due, "by": t.posted.by, "text": t.posted.text} for key, t in found])
    elif found:
        rows = [(one_line(key), moment(t.due), one_line(t.posted.by), one_line(t.posted.text, 60)) for key, t in found]
        _print_table([("KEY", "DUE", "BY", "NOTICE"), *rows])
    else:
        print("This conversation has no timers.")


def _print_table(table: Sequence[Sequence[str]]) -> None:
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(c + " " * (width - cell_len(c)) for c, width in zip(line, widths, strict=True)).rstrip())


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
