"""The commands that inspect: `check` and `graph` read declarations, and `trace` and `verify` read journals."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import typer

from .._audit import check as checking
from .._audit import graph as drawing
from .._audit import page, step
from .._audit import trace as tracing
from .._audit import verify as verifying
from .._kernel.budget import Budget
from .._kernel.errors import InvalidInput, NotFound
from .._runtime.runtime import Runtime, core_of
from .._stores.protocol import Query
from .._team.team import Team
from .._terminal import counted, one_line, safe
from .._text import encoding_of
from ..testing import Script
from .apps import existing, load, reader
from .options import FAILED, App, AsJson, ConversationId, StorePath, print_json

T = TypeVar("T")
_WIDTH, _PATHS_SHOWN, _MAX_KEY = 100, 4, 65_536
_COLOURS = {"move": "blue", "delegate": "green", "good": "green", "router": "magenta", "guard": "magenta"}
_COLOURS |= {"pause": "yellow", "rung": "yellow", "waiting": "yellow", "bad": "red"}
_COLOURS |= {"task": "green", "notice": "magenta", "person": "yellow"}


def _show(lines: Iterable[list[tracing.Piece]]) -> None:
    """Styles are dropped where the output is no terminal."""

    def styled(text: str, style: str) -> str:
        if not style or os.environ.get("NO_COLOR"):
            return text
        return typer.style(
            text, fg=_COLOURS.get(style), bold=style in ("turn", "agent") or None, dim=style == "dim" or None
        )

    typer.echo("\n".join("".join(styled(*piece) for piece in pieces) for pieces in lines))


def _write(text: str, file: Path | None) -> None:
    if file is None:
        typer.echo(text.encode(), nl=False)  # UTF-8, whatever the locale
        return
    try:
        if file.is_file() and _is_database(file):
            raise InvalidInput(f"{file} is a database, and was not overwritten. To read from it, give it as --store.")
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"cannot write {file}: {error.strerror}. Choose another path.") from None
    typer.echo(f"Wrote {one_line(file)}", err=True)


def _is_database(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(16) == b"SQLite format 3\0"


def _team(app: str) -> tuple[Team, Budget | None]:
    """No model is called, so an agent needs none."""
    loaded = load(app)
    if isinstance(loaded, Runtime):
        return core_of(loaded).team, core_of(loaded).options["budget"]
    return Team(loaded, (), Script()), None


def _reading(store: str | None, work: Callable[[Runtime], Awaitable[T]]) -> T:
    async def main() -> T:
        async with reader(store) as runtime:
            return await work(runtime)

    return asyncio.run(main())


def check(
    app: App,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on any warning that is not allowed.")] = False,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="CODE[:AGENT]", help=f"Accept a warning: {', '.join(checking.CODES)}. May be repeated."),
    ] = None,
    by_meaning: Annotated[
        bool, typer.Option("--by-meaning", help="Also compare descriptions with the router's embedding model.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say who can hold the floor and how each risky tool is reached, and warn of faults in the team. Runs no model."""
    if by_meaning:
        from .._embedding import require

        require("--by-meaning")
    report = checking.check(*_team(app), allow or (), by_meaning)
    if as_json:
        print_json(report)
    else:
        _show([(one_line(text), style) for text, style in pieces] for pieces in _report(report))
    if strict and not all(warning.allowed for warning in report.warnings):
        raise typer.Exit(FAILED)


def _path(root: str, path: checking.Path) -> str:
    words = [root]
    for hop in path:
        notes = ", background" if hop.background else ", remembers" * hop.remember
        notes += ", approval" * hop.gated + ", conditional" * hop.conditional
        words.append(f"─{f'handoff by {hop.tool}' if hop.kind == 'transfer' else hop.kind}{notes}→ {hop.target}")
    return " ".join(words) if path else f"{root} is the root"


def _report(report: checking.Report) -> Iterator[list[tracing.Piece]]:
    width = min(max(len(holder.agent) for holder in report.floor + report.workers), 24)
    for title, holders in (("Can hold the floor", report.floor), ("Work out of the user's sight", report.workers)):
        if holders:
            yield [(title, "turn")]
            for holder in holders:
                way = _path(report.root, holder.path) + " (a person)" * holder.person
                yield [(f"  {holder.agent:{width}}  ", ""), (way, "dim")]
            yield []
    yield [("Gated and unsafe tools" if report.tools else "No declared tool is gated or unsafe", "turn")]
    gates = {"always": "needs approval", "sometimes": "may need approval", "never": "no approval, and not idempotent"}
    for agent in dict.fromkeys(reach.agent for reach in report.tools):
        tools = [reach for reach in report.tools if reach.agent == agent]
        for reach in tools:
            yield [
                (f"  {agent}: {reach.tool}  ", ""),
                (gates[reach.approval], "good" if reach.approval == "always" else "waiting"),
                (f" by {reach.approvers} people" * (reach.approvers > 1) + ", done outside" * reach.external, "dim"),
            ]
        paths = [_path(report.root, path) for path in tools[0].paths] or ["not reached from the root"]
        if len(paths) > _PATHS_SHOWN:
            paths[_PATHS_SHOWN:] = [f"and {len(paths) - _PATHS_SHOWN} more, in --json"]
        yield from ([(f"      {path}", "dim")] for path in paths)
    for agent in report.unknown_tools:
        yield [(f"  {agent} gets more tools at run time, which are not checked", "waiting")]
    yield []
    for each in report.warnings:
        head = (f"allowed [{each.code}] ", "dim") if each.allowed else (f"warning [{each.code}] ", "waiting")
        yield [head, (", ".join(each.agents), "dim") if each.allowed else (each.message, "")]
    left = sum(not each.allowed for each in report.warnings)
    yield [(f"{counted(left, 'warning')}." if left else "No warnings.", "waiting" if left else "good")]


class Format(StrEnum):
    mermaid = "mermaid"
    svg = "svg"
    json = "json"


def graph(
    app: App,
    format: Annotated[
        Format | None, typer.Option("--format", "-f", show_default="by the output's suffix, else mermaid")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it here.")] = None,
) -> None:
    """Draw a team's agents and edges."""
    suffix = output.suffix[1:].lower() if output else ""
    if format is None and suffix not in (*Format, "", "mmd", "md", "txt"):
        raise InvalidInput(f"a graph cannot be written as .{suffix}. Use .svg, .mmd or .json, or give --format.")
    drawn, chosen = drawing.graph_of(_team(app)[0]), format or suffix
    if chosen == "json":
        _write(tracing.as_json(drawing.as_data(drawn)), output)
    elif suffix == "md" and chosen != "svg":
        _write(f"```mermaid\n{drawing.as_mermaid(drawn)}```\n", output)
    else:
        _write(drawing.as_svg(drawn) if chosen == "svg" else drawing.as_mermaid(drawn), output)


def trace(
    id: ConversationId,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Where --html or --json is written.")] = None,
    store: StorePath = None,
    seq: Annotated[
        int | None,
        typer.Option("--step", metavar="N", help="Show event N: for a model call, what the model was given."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Do not cut long texts.")] = False,
    html: Annotated[bool, typer.Option("--html", help="Give one self-contained page.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show who was in control, why it moved, what ran, who decided, and what it cost. Needs none of the app's code."""
    if (html and as_json) or (file is not None and not (html or as_json)):
        raise typer.BadParameter("give one of --html and --json. FILE goes only with them.")

    async def read(runtime: Runtime) -> step.Step | tracing.Trace:
        await existing(runtime, id)
        if seq is not None:
            return await step.step_at(core_of(runtime).store, id, seq)
        return tracing.trace_of(id, await step.journal(core_of(runtime).store, id))

    found = _reading(store, read)
    if as_json:
        _write(tracing.as_json(step.as_data(found) if isinstance(found, step.Step) else tracing.as_data(found)), file)
    elif isinstance(found, step.Step):
        _show_step(found, html, file)
    elif html:
        _write(page.as_html(found), file)
    else:
        _show(tracing.as_lines(found, 2**31 if full else _WIDTH))


def _show_step(found: step.Step, html: bool, file: Path | None) -> None:
    event, sections = found.event, step.as_sections(found)
    title = f"Event {event.seq} of {event.conversation}"
    summary = " · ".join(filter(None, [event.kind, " › ".join(event.path), tracing.moment(event.at)]))
    if html:
        _write(page.sections_as_html(title, summary, sections), file)
        return
    lines = [[(one_line(title), "turn"), (f"  {one_line(summary)}", "dim")]]
    for name, text in sections:
        # With every line indented, no text can pass for a heading.
        lines += [[], [(one_line(name), "agent")], *([(f"  {each}", "")] for each in safe(text).split("\n"))]
    _show(lines)


def verify(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The conversation. Without it, all of them.")] = None,
    store: StorePath = None,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A `Turn.head` that was kept elsewhere. It shows a cut tail.")
    ] = None,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the chain's secret key. By default SEGUE_CHAIN_KEY does.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check that no event was edited, removed or reordered. Exits with 1, and names the first bad event, if one was."""
    if head is not None and id is None:
        raise typer.BadParameter("--head belongs to one conversation, so give its ID.")
    anchor = None if head is None else verifying.parse_head(head)
    key = os.fsencode(os.environ.get("SEGUE_CHAIN_KEY", "")) if key_file is None else _key(key_file)

    async def read(runtime: Runtime) -> list[verifying.Verdict]:
        ids = (
            [row.id async for row in core_of(runtime).journals.scan(Query())]
            if id is None
            else [runtime.conversation(id).id]
        )
        if not ids:
            raise NotFound("this store lists no conversation, so nothing was verified.")
        return [await verifying.verify(core_of(runtime).store, each, key or None, anchor) for each in ids]

    verdicts = _reading(store, read)
    failed = sum(not verdict.ok for verdict in verdicts)
    if as_json:
        print_json(msgspec.to_builtins(verdicts if id is None else verdicts[0]))
    elif id is None:
        total = f"{len(verdicts) - failed:,} of {counted(len(verdicts), 'conversation')} intact."
        _show([*(_verdict(each) for each in verdicts if not each.ok), [(total, "bad" if failed else "good")]])
    else:
        _show([_verdict(verdicts[0]), *([(note, "dim")] for note in _caveats(verdicts[0]))])
    if failed:
        raise typer.Exit(FAILED)


def _key(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            data = opened.read(_MAX_KEY + 1)
    except OSError as error:
        # The path is left out, in case the key itself was typed there.
        raise InvalidInput(f"cannot read the key file: {error.strerror}. Give the path of a file.") from None
    if len(data) % 2 == 0 and encoding_of(data) == "utf-16":  # as PowerShell saves it; any other key is its bytes
        data = data.decode("utf-16", "replace").encode()
    key = data.removeprefix(b"\xef\xbb\xbf").strip(b"\r\n")
    if not key or len(data) > _MAX_KEY:
        raise InvalidInput(f"the key file must hold the key alone, in 1 to {_MAX_KEY:,} bytes.")
    return key


def _verdict(verdict: verifying.Verdict) -> list[tracing.Piece]:
    name = one_line(verdict.conversation)
    if not verdict.ok:
        return [("FAILED", "bad"), (f" {name}: {one_line(verdict.problem)}", "")]
    erased = f", {verdict.erased:,} of them redacted" if verdict.erased else ""
    return [("verified", "good"), (f" {name}: {counted(verdict.events, 'event')}{erased}, head {verdict.head}", "")]


def _caveats(verdict: verifying.Verdict) -> Iterator[str]:
    if not verdict.ok:
        return
    if verdict.anchored is not None:
        later = verdict.events - verdict.anchored
        yield f"The head that was given is event {verdict.anchored}" + (
            f"; {later:,} came after." if later else ", the last."
        )
    elif verdict.keyed:
        yield "Checked with the secret key. Only --head rules out a cut tail."
    else:
        yield "With no secret key, whoever can write to the store could recompute the chain. --head rules that out."
