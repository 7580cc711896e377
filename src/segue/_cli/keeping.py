"""The commands that look after a store. None of them needs the team."""

from typing import Annotated

import typer

from .._kernel.errors import NotFound
from .._runtime.runtime import Runtime, core_of
from .._stores import copy as copying
from .._stores.protocol import Query
from .._team.names import did_you_mean
from .._terminal import counted, one_line
from .driving import turn_json, without_team
from .hints import Hints
from .options import AsJson, By, ConversationId, StorePath, Yes, print_json
from .reading import confirm, reviewer, signer, span


def cancel(
    id: ConversationId,
    task: Annotated[str | None, typer.Option("--task", metavar="NAME", help="Only this background task.")] = None,
    timer: Annotated[str | None, typer.Option("--timer", metavar="KEY", help="Only drop this timer.")] = None,
    by: By = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Stop a conversation's turn and all of its workers and tasks, whichever process runs them."""
    if task is not None and timer is not None:
        raise typer.BadParameter("give --task or --timer, and not both.")
    with without_team(store) as driver:
        chat = driver.existing(id)
        timers = driver.wait(driver.core.journals.view(id, lambda session: list(session.state.timers)))
        if timer is not None and timer not in timers:
            raise NotFound(f"conversation {id!r} has no timer {timer!r}.{did_you_mean(timer, timers)}")
        alive = [each.name for each in driver.wait(chat.status()).tasks if each.status in ("running", "paused")]
        turn = driver.wait(chat.cancel(by=signer(by), task=task, timer=timer))
    stopped = [each.name for each in turn.tasks if each.status == "cancelled" and each.name in alive]
    done = [f"The task {name} is cancelled." for name in stopped]
    if timer is not None:
        done = [f"The timer {timer} is dropped."]
    elif task is None and turn.status == "cancelled":
        done.insert(0, f"The turn of {id} is cancelled.")
    ended = f"the last turn of {id} had ended ({turn.status})" if task is None else f"the task {task} had ended"
    _say(as_json, turn_json(turn), " ".join(done) or f"Nothing to cancel: {ended}.")


def fork(
    id: ConversationId,
    at: Annotated[
        int | None, typer.Option("--at", metavar="SEQ", help="The last event to keep, as `segue trace` numbers it.")
    ] = None,
    new: Annotated[str | None, typer.Option("--id", metavar="NEW", help="The new conversation's id.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Start a new conversation from a point of another, which stays as it is."""
    with without_team(store) as driver:
        chat = driver.wait(driver.existing(id).fork(at=at, id=new))
        turn = driver.wait(chat.status())
        (row,) = driver.wait(core_of(driver.runtime).store.summaries(Query(id=chat.id)))
    command = Hints.recalled(row.metadata, store).command("chat", "--id", chat.id)
    _say(as_json, turn_json(turn) | {"source": id}, f"Forked {id} as {chat.id}. To go on there: {command}")


def redact(
    id: ConversationId, by: By = None, yes: Yes = False, store: StorePath = None, as_json: AsJson = False
) -> None:
    """Erase a conversation's content. A record of who did what and when is kept, and still verifies."""
    with without_team(store) as driver:
        chat, name = driver.existing(id), reviewer(by)
        confirm(f"Erase the content of {one_line(id)} for good?", yes)
        driver.wait(chat.redact(by=name))
    _say(as_json, {"redacted": [id]}, f"Redacted {id}.")


def delete(id: ConversationId, yes: Yes = False, store: StorePath = None, as_json: AsJson = False) -> None:
    """Erase a conversation, and all record of it."""
    with without_team(store) as driver:
        chat = driver.existing(id)
        confirm(f"Delete {one_line(id)} for good?", yes)
        driver.wait(chat.delete())
    _say(as_json, {"deleted": [id]}, f"Deleted {id}.")


def prune(
    older_than: Annotated[
        str, typer.Option("--older-than", metavar="AGE", help="How long idle: such as 90d, 12h or 2 weeks.")
    ],
    keep_record: Annotated[
        bool, typer.Option("--redact", metavar="", help="Redact them, rather than delete them.")
    ] = False,
    yes: Yes = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Delete the conversations that have been idle for so long. Running and paused ones are spared."""
    seconds, words = span(older_than, "--older-than", bare=False)
    verb, done = ("Redact", "redacted") if keep_record else ("Delete", "deleted")
    with without_team(store) as driver:
        confirm(f"{verb} every conversation that has been idle for {words}, for good?", yes)
        ids = driver.wait(driver.runtime.prune(seconds, redact=keep_record))
    _say(as_json, {done: ids}, f"{done.title()} {counted(len(ids), 'conversation')}.")


def copy(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A SQLite file or a postgresql:// URL.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The same. It is created if it is not there.")],
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID", help="Only this conversation. May be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy conversations to another store, where they still verify. A repeat brings the copies up to date."""
    with without_team(source) as driver:
        other = Runtime(store=target)
        try:
            result = driver.wait(
                copying.copy(
                    core_of(driver.runtime).store, core_of(other).store, ids or None, core_of(other).journals.trust.key
                )
            )
        finally:
            driver.wait(other.close())
    had = f" The target had {result.unchanged:,} already." if result.unchanged else ""
    _say(as_json, result, f"Copied {counted(result.copied, 'conversation')}.{had}")


def _say(as_json: bool, data: object, text: str) -> None:
    if as_json:
        print_json(data)
    else:
        print(one_line(text))
