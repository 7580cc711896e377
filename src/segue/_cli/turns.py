"""`run`, `resume` and `wait`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from .._kernel import events as ev
from .._kernel.budget import Budget, overlay
from .._runtime.runtime import core_of
from .._runtime.setup import OnBusy
from .._terminal import counted, one_line
from .driving import Driver, turn_json, with_team
from .options import DONE, FAILED, App, AsJson, By, ConversationId, ModelName, State, StorePath, Wait, print_json
from .reading import keys, message, signer

_BUDGET = "A new budget, for the whole turn"
Count = Annotated[int | None, typer.Option(min=0, metavar="N", rich_help_panel=_BUDGET)]
Amount = Annotated[float | None, typer.Option(min=0, metavar="N", rich_help_panel=_BUDGET)]


def run(
    app: App,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message, or - to read it from standard input.")],
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The conversation to go on, or to start.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="KEY", help="With --id: a repeat gives this message's turn, and runs nothing."),
    ] = None,
    state: State = None,
    on_busy: Annotated[
        OnBusy | None, typer.Option("--on-busy", help="If a turn is running: wait behind it, join it, or fail.")
    ] = None,
    wait: Wait = True,
    by: By = None,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Send one message, wait for its background tasks, and print the answer.

    Exits with 0 when the turn is done, 1 failed, 3 paused, 4 stopped or 5 cancelled.
    """
    if key is not None and id is None:
        raise typer.BadParameter("a key holds within one conversation, so give --id too.", param_hint="--key")
    with with_team(app, model, store, create=True) as driver:
        chat = driver.runtime.conversation(id, metadata=driver.hints.metadata)
        verb = chat.send(message(text), state=keys(state), key=key, by=signer(by), on_busy=on_busy, wait=wait)
        (driver.finish if wait else driver.leave)(chat, verb, as_json)


def wait(
    app: App, id: ConversationId, model: ModelName = None, store: StorePath = None, as_json: AsJson = False
) -> None:
    """Wait until a conversation's turn and tasks have come to rest. This takes up whatever no process is running."""
    with with_team(app, model, store) as driver:
        chat = driver.existing(id)
        driver.finish(chat, chat.wait(), as_json)


def resume(
    app: App,
    id: Annotated[str | None, typer.Argument(metavar="ID", help="The conversation.")] = None,
    every: Annotated[
        bool,
        typer.Option(
            "--all", metavar="", help="All that a dead process left running, or with a timer or deadline due."
        ),
    ] = False,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
    model_calls: Count = None,
    tool_calls: Count = None,
    tokens: Count = None,
    usd: Amount = None,
    seconds: Amount = None,
    transfers: Count = None,
    depth: Count = None,
    concurrency: Count = None,
) -> None:
    """Go on after a crash or a failure, or after a stop if given a larger budget."""
    limits = Budget(model_calls, tool_calls, tokens, usd, seconds, transfers, depth, concurrency)
    if every == (id is not None):
        raise typer.BadParameter("give either a conversation's ID or --all.")
    if every and limits != Budget():
        raise typer.BadParameter("a budget is for one conversation, so give its ID in place of --all.")
    with with_team(app, model, store) as driver:
        if id is None:
            raise typer.Exit(_recover(driver, as_json))
        chat, budget = driver.existing(id), None
        if limits != Budget():  # The limits that are not named stay as the turn had them.
            had = [e.budget for e in driver.wait(chat.events()) if isinstance(e, ev.Began | ev.Resumed) and e.budget]
            budget = overlay(had[-1] if had else core_of(driver.runtime).setup.budget, limits)
        driver.finish(chat, chat.resume(budget=budget), as_json)


def _recover(driver: Driver, as_json: bool) -> int:
    with redirect_stdout(sys.stderr):
        turns = driver.wait(driver.runtime.recover())
    if as_json:
        print_json({"resumed": [turn_json(turn) for turn in turns], "refused": driver.refused})
    else:
        for turn in turns:
            print(one_line(f"{turn.conversation}  {turn.status}  {turn.reason}".rstrip()))
        left = f", and could not resume {len(driver.refused):,}" if driver.refused else ""
        print(f"Resumed {counted(len(turns), 'conversation')}{left}.")
        if any(turn.pending for turn in turns):
            print(f"To see what waits for a person: {driver.hints.command('pending', team=False)}")
    return FAILED if driver.refused or any(turn.status == "failed" for turn in turns) else DONE
