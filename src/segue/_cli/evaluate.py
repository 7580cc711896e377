"""`eval` and `case`."""

import asyncio
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer
import yaml
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from .. import examples
from .._eval.arranging import AS_DECLARED, Arrangement, arrangements
from .._eval.cases import Case, load
from .._eval.report import Report
from .._eval.running import Trial, names_of, run_all, warm_up
from .._eval.saving import case_of
from .._eval.scoring import Score
from .._kernel.errors import DefinitionError, InvalidInput, ModelError
from .._runtime.runtime import Runtime, core_of
from .._stores import open_store
from .._terminal import counted, one_line, safe
from . import apps
from .driving import without_team
from .hints import Hints
from .options import DEFAULT_MODEL, DONE, FAILED, App, AsJson, ConversationId, ModelName, StorePath, print_json

MAX_RUNS = 1_000_000


def _threshold(text: str) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise typer.BadParameter("give a share from 0 to 1, such as 0.9, or a percentage, such as 90%.")
    return round(value, 12)


def evaluate(
    app: App,
    cases: Annotated[
        Path | None,
        typer.Argument(
            metavar="CASES", help="A JSON Lines or YAML file. The travel and support examples have their own."
        ),
    ] = None,
    model: ModelName = None,
    compare: Annotated[
        bool,
        typer.Option(
            "--compare", metavar="", help="Also run the specialists as one agent, a swarm, a desk and a supervisor."
        ),
    ] = False,
    repeat: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Run each case this many times.")] = 1,
    concurrency: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Cases that run at once.")] = 4,
    threshold: Annotated[
        float, typer.Option(parser=_threshold, metavar="SHARE", help="The share of runs that must pass: 0.9, or 90%.")
    ] = "100%",  # type: ignore[assignment]
    store: Annotated[
        str | None, typer.Option("--store", metavar="PATH", help="Keep the conversations here, for `segue trace`.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score a team on a file of cases.

    Tools really run, unless a case has their results. Model calls are really paid for.

    Nothing is approved unless a case says so.

    Nothing is stored without --store. Exits with 0 if the threshold is met, and else with 1.
    """
    cases = cases or _bundled(app)
    open_store(store)  # A bad one is refused before anything is loaded.
    declared = apps.build(app, model, ":memory:", engine=None)
    loaded = load(cases, names_of(core_of(declared).team))
    if len(loaded) * repeat > MAX_RUNS:
        raise InvalidInput(f"that is over the limit of {MAX_RUNS:,} runs. Lower --repeat, or split {cases}.")
    hints = Hints(app, model, store)
    if store is not None:
        loaded = [replace(each, metadata=each.metadata | hints.metadata) for each in loaded]
    plans, left_out = _plans(declared, compare, store)
    models = sorted({member.provider.name for member in core_of(declared).team.members.values()})
    _announce(loaded, repeat, len(plans), models)
    with redirect_stdout(sys.stderr):  # What a tool prints is no part of the report.
        scores = asyncio.run(_scores(plans, loaded, repeat=repeat, concurrency=concurrency, keep=store is not None))
    met = scores[0].rate >= threshold
    if as_json:
        first, *others = (score.as_json(store is not None) for score in scores)
        skipped = [{"name": each.name, "reason": each.left_out} for each in left_out]
        more = {"arrangements": others, "not_run": skipped} if compare else {}
        print_json({"ok": met, "threshold": threshold, "models": models, "cases": len(loaded), **first, **more})
    else:
        report = Report(str(cases), None if store is None else lambda id: hints.command("trace", id, team=False))
        report.compared(scores, left_out) if compare else report.single(scores[0])
        report.verdict(scores[0], threshold, f" {AS_DECLARED}" if compare else "")
    raise typer.Exit(DONE if met else FAILED)


def _bundled(app: str) -> Path:
    if app in examples.NAMES and (path := Path(examples.__file__).with_name(f"{app}.cases.yaml")).exists():
        return path
    raise typer.BadParameter("name a JSON Lines or YAML file of cases after APP.", param_hint="CASES")


Plan = tuple[Arrangement, Runtime]


def _plans(declared: Runtime, compare: bool, store: str | None) -> tuple[list[Plan], list[Arrangement]]:
    """Each arrangement that can be built, with its runtime, and those that cannot. No call is paid for before this."""
    plans, left_out = [], []
    for each in [Arrangement(AS_DECLARED), *(arrangements(core_of(declared).team) if compare else ())]:
        try:
            if each.left_out:
                left_out.append(each)
            else:
                runtime = each.runtime(declared, store=store)
                warm_up(core_of(runtime).team)
                plans.append((each, runtime))
        except (DefinitionError, ModelError) as error:
            if each.name == AS_DECLARED:
                raise
            left_out.append(replace(each, left_out=str(error)))
    return plans, left_out


def _announce(cases: list[Case], repeat: int, plans: int, models: list[str]) -> None:
    what = counted(len(cases), "case") + (f", {repeat} times each," if repeat > 1 else "")
    where = f" in {plans} arrangements" if plans > 1 else ""
    tools = "No tool runs" if all(case.results is not None for case in cases) else "Tools really run"
    print(one_line(f"Running {what}{where} on {', '.join(models) or 'no model'}. {tools}."), file=sys.stderr)
    if DEFAULT_MODEL in models:
        print(f"{DEFAULT_MODEL} is not a language model. To score one, name it with --model.", file=sys.stderr)
    print(file=sys.stderr)


async def _scores(plans: list[Plan], cases: list[Case], *, repeat: int, **options: Any) -> list[Score]:
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    scores = []
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("", total=len(plans) * len(cases) * repeat)

        def counter(name: str) -> Callable[[Trial], None]:
            failed = 0
            progress.update(task, description=name)

            def count(trial: Trial) -> None:
                nonlocal failed
                failed += not trial.passed
                progress.update(task, advance=1, description=f"{name}, {failed} failed" if failed else name)

            return count

        for arrangement, runtime in plans:
            start, on_trial = perf_counter(), counter(arrangement.name if len(plans) > 1 else "Running")
            async with runtime:
                trials = await run_all(runtime, arrangement, cases, repeat=repeat, on_trial=on_trial, **options)
                priced = all(
                    getattr(member.provider, "priced", False) for member in core_of(runtime).team.members.values()
                )
            scores.append(Score(arrangement.name, trials, priced, perf_counter() - start))
    return scores


def case(
    id: ConversationId,
    approve: Annotated[
        bool,
        typer.Option(
            "--approve", metavar="", help="Have the case approve what a person approved, so that it really runs."
        ),
    ] = False,
    results: Annotated[
        bool,
        typer.Option("--results", metavar="", help="Keep the tools' results in the case, so that it runs no tool."),
    ] = False,
    store: StorePath = None,
    as_json: Annotated[
        bool, typer.Option("--json", metavar="", help="Print one line of JSON Lines, in place of YAML.")
    ] = False,
) -> None:
    """Print a stored conversation as a case that expects what happened.

    Add it to a file, and correct what should have gone otherwise: segue case ID >> cases.yaml
    """
    with without_team(store) as driver:
        saved, notes = case_of(id, driver.wait(driver.existing(id).events()), approve=approve, results=results)
    if as_json:
        print(json.dumps(saved))
    else:
        text = yaml.safe_dump([saved], sort_keys=False, allow_unicode=True, width=120)
        plain = safe(text) == text and (sys.stdout.encoding or "utf-8").lower() == "utf-8"
        print("\n---")  # A document of its own can follow any file, however that is indented and wherever it ends.
        print(text if plain else yaml.safe_dump([saved], sort_keys=False, width=120), end="")
    for note in notes:
        print(note, file=sys.stderr)
