"""`replay`."""

import asyncio
import json
import re
import sys
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from .._eval import recording
from .._eval.replaying import first_difference, recorded_time
from .._kernel.errors import InvalidInput, ModelError, SegueError
from .._runtime.runtime import Runtime, core_of, rebuilt
from .._stores.protocol import Query
from .._team.choosing import Choice
from .._terminal import counted, one_line
from ..models._protocol import Reply, Request
from . import apps
from .faults import describe, told
from .hints import Hints
from .options import DEFAULT_MODEL, DONE, FAILED, App, AsJson, ModelName, StorePath, print_json
from .screen import Screen

_PATIENCE = 3
"""How many conversations may end in a model's error, with none played, before the model counts as out of reach."""
_MOST_SHOWN, _MOST_KINDS, _QUOTED, _IDS = 30, 10, 300, 1000
_LEAD = 30
"""How many characters of a long text are shown before the first that differs."""


@dataclass(slots=True)
class _Result:
    conversation: str
    difference: dict[str, Any] | None = None
    error: str | None = None
    empty: bool = False
    """It holds nothing to replay, as after a redaction. That is an error only if it was asked for by name."""


class _NoModel:
    """With `--recorded`, a team needs no model's name or key."""

    name, priced = "recorded", True

    async def reply(self, request: Request) -> Reply:
        raise ModelError("no model is called with --recorded.")


def replay(
    app: App,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="The conversations, as `segue list` shows them.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", metavar="", help="Every conversation in the store.")] = False,
    recorded: Annotated[
        bool, typer.Option("--recorded", metavar="", help="Call no model: its replies come from the record too.")
    ] = False,
    model: ModelName = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Conversations at once.")] = 4,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Play stored conversations to today's code, and show where each first goes another way.

    Messages, people's decisions and tools' results come from the record. No tool runs, and the store is not written.

    Model calls are really paid for. Exits with 0 if every conversation keeps its course, and else with 1.
    """
    if bool(ids) == every:
        raise typer.BadParameter("name some conversations, or else give --all.", param_hint="ID...")
    loaded = apps.load(app)
    own = core_of(loaded).options if isinstance(loaded, Runtime) else {}
    trust = {key: own[key] for key in ("chain_key", "keyed_only") if key in own}
    source = apps.reader(store or own.get("store"), **trust)
    given = (own.get("model") or _NoModel()) if recorded else model
    runtime = rebuilt(apps.build(loaded, given, ":memory:", engine=None), observers=())
    if recorded:
        _ask_for_no_keys(runtime)
    with redirect_stdout(sys.stderr), recorded_time():  # What a callback prints is no part of the report.
        results = asyncio.run(_replay_all(source, runtime, ids or [], recorded, concurrency))
    ok = not any(result.difference or result.error for result in results)
    if as_json:
        print_json({"ok": ok, "recorded": recorded, "conversations": [asdict(result) for result in results]})
    else:
        _report(results, Hints(app, model, store))
    raise typer.Exit(DONE if ok else FAILED)


def _ask_for_no_keys(runtime: Runtime) -> None:
    """A function that chooses a model would look for a tenant's key, which a recorded replay must not need."""
    setup = core_of(runtime).setup
    for provider in (setup.summarizer, *(member.provider for member in setup.team.members.values())):
        if isinstance(provider, Choice):
            provider.fix(_NoModel())


async def _replay_all(source: Runtime, runtime: Runtime, ids: list[str], recorded: bool, at_once: int) -> list[_Result]:
    async with source, runtime:
        for id in ids:  # A slip is refused before any call is paid for.
            await apps.existing(source, id)
        named, ids = bool(ids), ids or [row.id async for row in core_of(source).journals.scan(Query())][::-1]
        results = [_Result(id) for id in dict.fromkeys(ids)]
        _announce(len(results), runtime, recorded)
        waiting, refused, played = iter(results), [], 0

        async def work() -> None:
            nonlocal played
            for result in waiting:
                try:
                    await _replay_one(source, runtime, result, recorded, named)
                    played += not result.empty
                except Exception as error:
                    result.error = told(error) if isinstance(error, SegueError) else describe(error)
                    refused.extend([error] if isinstance(error, ModelError) else [])
                if not played and len(refused) >= min(_PATIENCE, len(results)):
                    raise ModelError(f"the model did not answer, so nothing was replayed. {refused[0]}")
                progress.advance(bar)

        with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
            bar = progress.add_task("Replaying", total=len(results))
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(at_once):
                        group.create_task(work())
            except* ModelError as errors:
                raise errors.exceptions[0] from None
    return results


async def _replay_one(source: Runtime, runtime: Runtime, result: _Result, recorded: bool, named: bool) -> None:
    stored = await recording.read(source, result.conversation)
    if named and not stored:
        raise InvalidInput(f"conversation {result.conversation!r} holds nothing to replay. It may have been redacted.")
    result.empty = not stored
    if (found := await first_difference(core_of(runtime), stored, recorded)) is not None:
        turn, user = recording.turn_at(await source.conversation(result.conversation).events(), found.seq)
        result.difference = {"turn": turn, "user": user, **asdict(found)}


def _announce(count: int, runtime: Runtime, recorded: bool) -> None:
    models = sorted({each.provider.name for each in core_of(runtime).team.members.values() if not each.is_remote})
    on = "recorded replies" if recorded else ", ".join(models) or "no model"
    print(one_line(f"Replaying {counted(count, 'conversation')} on {on}. No tool runs."), file=sys.stderr)
    if DEFAULT_MODEL in models and not recorded:
        print(f"{DEFAULT_MODEL} is no language model. Name one with --model, or give --recorded.", file=sys.stderr)
    print(file=sys.stderr)


def _report(results: list[_Result], hints: Hints) -> None:
    screen = Screen()
    changed = [(result.conversation, result.difference) for result in results if result.difference]
    failed = [result for result in results if result.error]
    for id, found in changed[:_MOST_SHOWN]:
        said = f': "{one_line(found["user"], 80)}"' if found["user"] else ""
        screen.line(f"{one_line(id)}, turn {found['turn']}, event {found['seq']}{said}", "bold")
        was, now = _sides(found)
        screen.line(f"  was  {one_line(was, _QUOTED)}")
        screen.line(f"  now  {one_line(now, _QUOTED)}", "yellow")
    if more := [id for id, _ in changed[_MOST_SHOWN:]]:
        screen.line(f"{len(more):,} more went another way: {one_line(', '.join(more), _IDS)}")
        screen.line("Name some of them to see where, or give --json.", "dim")
    for result in failed[:_MOST_SHOWN]:
        screen.line(f"{one_line(result.conversation)} was not replayed: {one_line(result.error, _QUOTED)}", "red")
    if len(changed) > 1:
        screen.line("\nThe most common differences:")
        for kind, count in Counter(_kind(found) for _, found in changed).most_common(_MOST_KINDS):
            screen.line(f"{count:>6,}  {kind}")
    empty = sum(result.empty for result in results)
    same = len(results) - len(changed) - len(failed) - empty
    others = {"went another way": len(changed), "not replayed": len(failed), "held nothing to replay": empty}
    counts = [f"{count:,} {what}" for what, count in others.items() if count]
    verdict = "; ".join([f"{same:,} of {counted(len(results), 'conversation')} kept the same course", *counts])
    screen.line(*((f"\n{verdict}.", "bold red") if changed or failed else (f"{verdict}.", "bold green")))
    if changed:
        screen.line(f"To see what was stored: {hints.command('trace', changed[0][0], team=False)}", "dim")


def _sides(found: dict[str, Any]) -> tuple[str, str]:
    """Of two calls of one tool, only the arguments that differ, which the end of a line could otherwise cut off."""
    if not found["arguments"]:
        return found["was"], found["now"]
    was, now = (", ".join(_argument(change, side) for change in found["arguments"]) for side in ("was", "now"))
    return f"{_gist(found['was'])} with {was}", f"{_gist(found['now'])} with {now}"


def _argument(change: dict[str, Any], side: str) -> str:
    if side not in change:
        return f"no {change['name']}"
    texts = {key: json.dumps(change.get(key), ensure_ascii=False) for key in ("was", "now")}
    start = next((at for at, (a, b) in enumerate(zip(*texts.values(), strict=False)) if a != b), 0) - _LEAD
    return f"{change['name']}={'…' + texts[side][start:] if start > _LEAD else texts[side]}"


def _kind(found: dict[str, Any]) -> str:
    if not found["arguments"]:
        return f"{_gist(found['was'])} → {_gist(found['now'])}"
    names = dict.fromkeys(re.sub(r"\[\d+\]", "[]", change["name"]) for change in found["arguments"])
    return f"{_gist(found['was'])} with a change in {one_line(', '.join(names), 60)}"


def _gist(step: str) -> str:
    """A step without its arguments, its text or its reason."""
    return one_line(re.split(r'[(":]', step)[0].strip(), 60)
