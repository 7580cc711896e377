"""`post`, `take`, `say` and `release`: taking part in a conversation, as an outside system or as a person."""

from typing import Annotated, NoReturn

import typer

from .._runtime.turn import Turn
from .._terminal import one_line
from .driving import turn_json, with_team
from .options import App, AsJson, By, ConversationId, ModelName, State, StorePath, Wait, print_json
from .reading import keys, message, reviewer, span

Words = Annotated[str, typer.Argument(metavar="TEXT", help="The words, or - to read them from standard input.")]
Key = Annotated[str | None, typer.Option("--key", metavar="KEY", help="A repeat with the same key adds nothing.")]


def post(
    app: App,
    id: ConversationId,
    text: Words,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", show_default="your login name", help="Where it comes from.")
    ] = None,
    key: Key = None,
    state: State = None,
    wake: Annotated[bool, typer.Option(help="Begin a turn if none is open.")] = True,
    after: Annotated[str | None, typer.Option(metavar="TIME", help="Make it a timer: such as 30, 10min or 2d.")] = None,
    if_silent: Annotated[bool, typer.Option("--if-silent", help="Drop the timer if the user speaks first.")] = False,
    wait: Wait = True,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Leave a notice: data for the agent, which is never taken for the user's words. With --after it is a timer."""
    if if_silent and after is None:
        raise typer.BadParameter("it is for a timer, so give --after too.", param_hint="--if-silent")
    seconds, words = (None, "") if after is None else span(after, "--after")
    with with_team(app, model, store) as driver:
        chat, runs = driver.existing(id), wake and after is None
        verb = chat.post(
            message(text), by=reviewer(by), key=key, state=keys(state), wake=wake, after=seconds, if_silent=if_silent,
            wait=wait or not runs,
        )  # fmt: skip
        if runs:
            (driver.finish if wait else driver.leave)(chat, verb, as_json)
        fires = f"In {words} it is due, and a server, a chat or `segue resume --all` fires it."
        _done(driver.carry_out(chat, verb), "The notice is stored." if after is None else fires, as_json)


def take(
    app: App,
    id: ConversationId,
    by: By = None,
    force: Annotated[bool, typer.Option("--force", help="Take it even from another operator.")] = False,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Claim a person's waiting seat, or take the floor from whichever agent has it."""
    with with_team(app, model, store) as driver:
        chat, name = driver.existing(id), reviewer(by)
        turn = driver.carry_out(chat, chat.take(by=name, force=force))
        signed = () if by is None else ("--by", by)
        lines = [f"{name} has conversation {id}.", *[f"Why it came to a person: {turn.reason}"] * bool(turn.reason)]
        lines.append(f"  {driver.hints.command('transcript', id, team=False)}")
        lines.append(f"  {driver.hints.command('say', id, 'TEXT', *signed)}")
        lines.append(f"  {driver.hints.command('release', id, *signed)}")
        _done(turn, "\n".join(map(one_line, lines)), as_json)


def say(
    app: App,
    id: ConversationId,
    text: Words,
    by: By = None,
    key: Key = None,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Speak to the user, as the operator who has taken the conversation."""
    with with_team(app, model, store) as driver:
        chat = driver.existing(id)
        _done(driver.carry_out(chat, chat.say(message(text), by=reviewer(by), key=key)), "Said.", as_json)


def release(
    app: App,
    id: ConversationId,
    by: By = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="For the agent. The user never sees it.")] = None,
    to: Annotated[
        str | None, typer.Option(metavar="AGENT", show_default="the one that had it", help="Who gets the floor.")
    ] = None,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Give the floor back. The agent gets a turn only if a message or a notice is unanswered."""
    with with_team(app, model, store) as driver:
        chat = driver.existing(id)
        driver.finish(chat, chat.release(by=reviewer(by), note=note, to=to), as_json)


def _done(turn: Turn, text: str, as_json: bool) -> NoReturn:
    if as_json:
        print_json(turn_json(turn))
    else:
        print(text)
    raise typer.Exit
