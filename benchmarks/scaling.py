"""How segue's own cost grows. Prints the last table of docs/performance.md.

    python -m benchmarks.scaling [NAME ...] [--write]

Each measurement runs in a new process, with a scripted model, and checks its outcome.
"""

import argparse
import asyncio
import re
import subprocess
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

from segue import Agent, Context, Runtime, delegate, events, handoff, tool
from segue._runtime.runtime import core_of
from segue.testing import FunctionModel, call

from .peers.runtimes import segue as ours
from .peers.script import FOUND, REQUEST, Script, padded
from .peers.workloads import expect, peak_memory

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def row(what: str, *cells: str) -> None:
    print(f"| {what} | {' | '.join(cells)} |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.001 else 1 if seconds < 0.1 else 0}f} ms"


async def cpu(work: Callable[[], Awaitable[object]], rounds: int = 31) -> float:
    costs = []
    for _ in range(rounds):
        start = process_time()
        await work()
        costs.append(process_time() - start)
    return median(costs)


async def look_up(order: str) -> str:
    return FOUND


def clerk_or(first: Callable[[], object]) -> FunctionModel:
    """The lead makes the calls `first`. Everybody else looks an order up."""

    def reply(request):
        last = request.messages[-1]
        if last.role == "tool" and (request.agent == "lead" or last.tool == "look_up"):
            return last.text
        return first() if request.agent == "lead" else call("look_up", order="A7")

    return FunctionModel(reply, strict=False)


async def answer_cost(runtime: Runtime, rounds: int = 31) -> float:
    async def once() -> None:
        expect((await runtime.conversation().send(REQUEST)).text, FOUND)

    return await cpu(once, rounds)


async def workers(folder: Path) -> None:
    lead = Agent("lead", tools=[delegate(Agent("worker", tools=[look_up]))])
    models = [clerk_or(lambda n=n: [call("ask_worker", request=REQUEST)] * n) for n in (16, 160)]
    row("Fan-out to 16, 160 workers: CPU", *[ms(await answer_cost(Runtime(lead, model=model))) for model in models])


async def agents(folder: Path) -> None:
    builds, turns = [], []
    for count in (2, 20, 200):  # The first pays for imports.
        start, names = process_time(), [f"agent_{number}" for number in range(count)]
        team = [Agent(name, tools=[look_up, handoff("lead")]) for name in names]
        runtime = Runtime(
            Agent("lead", tools=[*map(handoff, team)]), model=clerk_or(lambda: call("transfer_to_agent_1"))
        )
        builds.append(ms(process_time() - start))
        turns.append(ms(await answer_cost(runtime, 101)))
    row("A team of 20, 200 agents: CPU to build it", *builds[1:])
    row("The same: CPU of a handoff", *turns[1:])


async def state(folder: Path) -> None:
    async def count(ctx: Context) -> str:
        ctx.state["count"] += 1
        return FOUND

    async def append(ctx: Context) -> str:
        ctx.state["rows"].append({"id": 0})
        return FOUND

    for fn, what in ((count, "writes one small key"), (append, "appends to the list that holds it all")):
        cells = []
        for size in (1000, 10_000):
            model = clerk_or(lambda fn=fn: call(fn.__name__))
            chat = Runtime(Agent("lead", tools=[fn]), model=model).conversation()
            await chat.send(REQUEST, state={"count": 0, "rows": [{"id": n, "note": "x" * 80} for n in range(size)]})
            cells.append(ms(await cpu(lambda chat=chat: chat.send(REQUEST))))
            turn = await chat.status()
            expect(turn.state["count"] + len(turn.state["rows"]), size + 32)
        row(f"0.1 MB, 1 MB of state: CPU of a turn that {what}", *cells)


async def at_once(runtime: Runtime, count: int) -> tuple[float, float, float]:
    """CPU, wall time, and the event loop's longest silence once the conversations have begun."""
    gaps, start, began = [0.0], process_time(), perf_counter()
    turns = asyncio.gather(*(runtime.conversation().send(REQUEST) for _ in range(count)))
    await asyncio.sleep(0)
    while not turns.done():
        before = perf_counter()
        await asyncio.sleep(0.001)
        gaps.append(perf_counter() - before)
    expect({turn.text for turn in await turns}, {FOUND})
    return process_time() - start, perf_counter() - began, max(gaps)


def desk(delay: float, **options: object) -> Runtime:
    script = Script(delay=delay)
    return Runtime(ours.triage(script), model=ours.model(script), **options)


async def crowd(folder: Path) -> None:
    costs, peaks = [], []
    for count in (1000, 10_000):
        costs.append(ms((await at_once(desk(0.05), count))[0]))
        peaks.append(f"{peak_memory() / 1e6:.0f} MB")
    row("1,000, 10,000 conversations at once, in memory: CPU", *costs)
    row("The same: peak memory", *peaks)


async def shared_syncs(folder: Path) -> None:
    figures, syncs = [], []
    for count in (100, 1000):
        async with desk(0.05, store=folder / f"{count}.db") as runtime:
            await runtime.conversation().send(REQUEST)
            statements: list[str] = []
            core_of(runtime).store._file.writer.connection._db.set_trace_callback(
                lambda sql, seen=statements: sql == "COMMIT" and seen.append(sql)
            )
            figures.append(await at_once(runtime, count))
            syncs.append(f"{len(statements):,} for {5 * count:,}")
    row("100, 1,000 conversations at once on SQLite: CPU", *[ms(each[0]) for each in figures])
    row("The same: wall time, with three model calls of 50 ms", *[ms(each[1]) for each in figures])
    row("The same: transactions, for so many commits", *syncs)
    row("The same: the longest wait for the event loop", *[ms(each[2]) for each in figures])


async def reopened(path: Path) -> None:
    """Run in a new process: prints how long one more turn takes, once the runtime is built."""
    async with ours.stored(Script(long=True), path) as ask:
        start = perf_counter()
        expect(await ask(padded("And now?")), padded(FOUND))
        print(perf_counter() - start)


async def turns(folder: Path) -> None:
    cells = []
    for count in (500, 5000):
        path = folder / f"{count}.db"
        async with ours.stored(Script(long=True), path) as ask:
            for _ in range(count - 31):
                await ask(padded("A question."))
            last = await cpu(lambda ask=ask: ask(padded("A question.")))
        code = f"import asyncio, {__spec__.name} as s; asyncio.run(s.reopened({str(path)!r}))"
        opened = median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))
        cells.append((ms(last), f"{path.stat().st_size / 1e6:.1f} MB", ms(opened)))
    titles = (
        "500, 5,000 turns on SQLite: CPU of the last",
        "The same: on disk",
        "The same: a new process's first turn",
    )
    for title, each in zip(titles, zip(*cells, strict=True), strict=True):
        row(title, *each)


async def listing(folder: Path) -> None:
    """One conversation in a hundred waits for an approval."""
    model = FunctionModel(lambda request: call("pay") if request.messages[-1].text == "pay" else "Hello", strict=False)
    pay, cells = tool(lambda: "paid", name="pay", approval=True), []
    async with Runtime(Agent("desk", tools=[pay]), model=model, store=folder / "many.db") as runtime:
        for thousands in (10, 90):
            for _ in range(thousands * 2):
                await asyncio.gather(*(runtime.conversation().send("hi" if n % 100 else "pay") for n in range(500)))
            each = [ms(await cpu(lambda p=p: runtime.conversations(pending=p))) for p in (False, True)]
            for command in ("list", "pending"):
                line = [sys.executable, "-m", "segue", command, "--store", folder / "many.db"]
                start = perf_counter()
                subprocess.run(line, check=True, capture_output=True)
                each.append(ms(perf_counter() - start))
            cells.append(each)
    titles = ("10,000, 100,000 conversations: CPU for the latest 100", "The same: for the latest 100 with a pause")
    for title, each in zip(
        (*titles, "`segue list`, start to exit", "`segue pending`"), zip(*cells, strict=True), strict=True
    ):
        row(title, *each)


async def streaming(folder: Path) -> None:
    cells = []
    for count in (100, 1000):
        delays = []

        async def reply(request, count=count):
            for _ in range(count):
                request.on_text("word ")
                await asyncio.sleep(0)
            return "."

        async def read(runtime, count=count, delays=delays):
            start, pieces = perf_counter(), 0
            async for event in runtime.conversation().stream(REQUEST):
                pieces += isinstance(event, events.Delta)
                if pieces == 1 and isinstance(event, events.Delta):
                    delays.append(perf_counter() - start)
            expect(pieces, count + 1)

        runtime = Runtime(Agent("desk"), model=FunctionModel(reply, strict=False))
        cost = await cpu(lambda read=read, runtime=runtime: read(runtime))
        cells.append((f"{cost / count * 1e6:.0f} µs", ms(median(delays))))
    row("100, 1,000 streamed tokens, one to a pass of the loop: CPU for each", *[each[0] for each in cells])
    row("The same: from `stream()` to the first, with a model that starts at once", *[each[1] for each in cells])


PARTS = {part.__name__: part for part in (workers, agents, state, crowd, shared_syncs, turns, listing, streaming)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--write", action="store_true", help="put a whole run's table into docs/performance.md")
    options = parser.parse_args()
    if set(options.names) - set(PARTS) or (options.write and options.names):
        parser.error(f"name some of {', '.join(PARTS)}, or give --write alone")
    if len(options.names) == 1:
        with TemporaryDirectory() as folder:
            asyncio.run(PARTS[options.names[0]](Path(folder)))
        return
    table = "| Work, at two sizes | Smaller | Ten times that |\n|---|---|---|\n"
    print(table, end="")
    for name in options.names or PARTS:
        rows = subprocess.check_output([sys.executable, "-m", __spec__.name, name], text=True)
        print(rows, end="", flush=True)
        table += rows
    if options.write:
        marked = re.compile(r"(?<=<!-- scaling -->\n).*(?=<!-- /scaling -->)", re.DOTALL)
        PAGE.write_text(marked.sub(lambda _: f"\n{table}\n", PAGE.read_text()))


if __name__ == "__main__":
    main()
