"""`approve`, `reject`, `answer` and `resolve`: each shows the pause, and in a terminal asks, before it settles it."""

from typing import Annotated

import typer
from msgspec.structs import replace

from .._kernel.errors import InvalidInput, NotPending
from .._kernel.events import Settlement
from .._kernel.pauses import Pause, PauseKind
from .._runtime.conversation import Conversation
from .._runtime.runtime import core_of
from .._runtime.turn import Turn
from .._stores.protocol import Query
from .driving import Driver, with_team
from .options import App, AsJson, By, ModelName, State, StorePath, Yes
from .reading import confirm, edited, keys, reviewer, value_of
from .screen import Screen

PauseId = Annotated[str, typer.Argument(metavar="PAUSE", help="The pause's id, as `segue pending` shows it.")]
Within = Annotated[str | None, typer.Option("--id", metavar="ID", help="Look in this conversation alone.")]


def approve(
    app: App,
    pause: PauseId,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change one argument. May be repeated.")
    ] = None,
    arguments: Annotated[
        str | None, typer.Option("--arguments", metavar="JSON", help="Replace all of the arguments.")
    ] = None,
    state: State = None,
    by: By = None,
    yes: Yes = False,
    id: Within = None,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Approve a call, and run on once it has all the approvers that it needs."""
    if arguments is not None and not isinstance(value_of(arguments), dict):
        raise typer.BadParameter("give a JSON object, such as '{\"amount\": 5}'.", param_hint="--arguments")
    with with_team(app, model, store) as driver:
        chat, found = driver.wait(_find(driver, pause, id, "approval"))
        edits = [*filter(None, [arguments]), *(changes or ())]
        shown = replace(found, arguments=edited(found.arguments, edits))
        given, name = keys(state), _review(shown, "Approve it", by, yes, is_edited=bool(edits))
        verb = chat.approve(
            pause, by=name, arguments=shown.arguments if edits else None, state=given, seen=found.arguments
        )
        driver.finish(chat, verb, as_json)


def reject(
    app: App,
    pause: PauseId,
    reason: Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="What the model is told.")] = None,
    by: By = None,
    yes: Yes = False,
    id: Within = None,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Refuse a call, or fail an external one, and run on."""
    with with_team(app, model, store) as driver:
        chat, found = driver.wait(_find(driver, pause, id, "approval", "external"))
        driver.finish(chat, chat.reject(pause, by=_review(found, "Reject it", by, yes), reason=reason), as_json)


def answer(
    app: App,
    pause: PauseId,
    value: Annotated[str, typer.Argument(metavar="ANSWER", help="Text, or JSON such as true, 12 or an object.")],
    by: By = None,
    yes: Yes = False,
    id: Within = None,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Answer a question, or give an external call its result, and run on."""
    with with_team(app, model, store) as driver:
        chat, found = driver.wait(_find(driver, pause, id, "question", "external"))
        driver.finish(chat, answered(chat, found, value, _review(found, "Give this answer", by, yes)), as_json)


def resolve(
    app: App,
    pause: PauseId,
    outcome: Annotated[
        Settlement,
        typer.Argument(metavar="OUTCOME", help="happened, did_not_happen or run_again."),
    ],
    result: Annotated[
        str | None, typer.Option("--result", metavar="VALUE", help="With happened: the call's result, text or JSON.")
    ] = None,
    by: By = None,
    yes: Yes = False,
    id: Within = None,
    model: ModelName = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Say what became of a call that was running when its process died, and run on."""
    with with_team(app, model, store) as driver:
        chat, found = driver.wait(_find(driver, pause, id, "in_doubt"))
        name = _review(found, "Run it again" if outcome == "run_again" else f"Record it as {outcome}", by, yes)
        value = None if result is None else value_of(result)
        driver.finish(chat, chat.resolve(pause, outcome, by=name, result=value), as_json)


async def answered(chat: Conversation, pause: Pause, text: str, by: str) -> Turn:
    """Answer with the JSON value that the text spells, unless the question wants text."""
    if not text.strip():
        raise InvalidInput("the answer is empty. Write something.")
    value = value_of(text)
    wants_text = pause.kind == "external" and pause.schema == {"type": "string"}
    if pause.tool == "ask_user" or (wants_text and not isinstance(value, str)):
        value = text
    try:
        return await chat.answer(pause.id, value, by=by)
    except InvalidInput:
        if not isinstance(value, int | float):
            raise
    return await chat.answer(pause.id, text, by=by)


def _review(pause: Pause, action: str, by: str | None, yes: bool, is_edited: bool = False) -> str:
    name = reviewer(by)
    Screen(stderr=True).card(pause, edited=is_edited)
    confirm(f"{action}, as {name!r}?", yes)
    return name


async def _find(driver: Driver, id: str, within: str | None, *kinds: PauseKind) -> tuple[Conversation, Pause]:
    runtime, hints = driver.runtime, driver.hints
    async for row in core_of(runtime).journals.scan(Query(id=within, pending=True)):
        if any(pause.id == id for pause in row.pending):
            chat = runtime.conversation(row.id)
            # The index only finds it. What is shown comes from the journal, as does what would run.
            for pause in (await core_of(runtime).journals.summary(row.id)).pending:
                if pause.id == id and pause.kind not in kinds:
                    ways = " or: ".join(hints.settling(pause))
                    raise InvalidInput(f"pause {id!r} is of the kind {pause.kind!r}. Use: {ways}")
                if pause.id == id:
                    await driver.check_model(chat)
                    return chat, pause
    if await core_of(runtime).store.summaries(Query(id=id)):
        raise InvalidInput(f"{id!r} is a conversation. For its pauses: {hints.command('pending', id, team=False)}")
    where = "" if within is None else f" in conversation {within!r}"
    raise NotPending(
        f"pause {id!r} is not open{where}: it was settled or withdrawn, or never raised. Nothing was run. "
        f"To see those that are: {hints.command('pending', team=False)}"
    )
