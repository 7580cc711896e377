#!/usr/bin/env python3
"""What a turn costs on each set-up, and how throughput grows with workers. Prints the tables of docs/deployment.md.

    python benchmarks/cluster.py [--seconds 8]
    python benchmarks/cluster.py --long 2000    instead: so many turns in one conversation, and a 10 MB tool result

It starts PostgreSQL, a Temporal dev server and real worker processes of its own, all on this machine. The model is
scripted, so a latency is all overhead. CPU time is read from /proc, so it needs Linux.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from segue._runtime.runtime import core_of

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psycopg
from temporalio.client import Client

from scripts import services
from scripts.chaos import Workers, servers
from segue import Agent, Conversation, Runtime, tool
from segue._kernel.chain import follows, genesis
from segue.cluster import Temporal
from segue.events import Event
from segue.testing import FunctionModel, call

MODEL_SECONDS, CONCURRENCY, STEPS = 0.5, 2, 10
LARGE = 10_000_000
TURNS_A_DAY, PEAK = 5_000_000, 175
"""A million conversations a day, as docs/deployment.md reckons them. The peak is in turns a second."""


async def near() -> str:
    return "found"


async def large() -> str:
    return "x" * LARGE


async def script(request):
    """The message `TOOL N` asks for N calls of that tool, one after another. `slow 0` asks for a slow answer."""
    since = next(n for n, message in enumerate(reversed(request.messages)) if message.role == "user")
    name, count = request.messages[-1 - since].text.split()
    if name == "slow":
        await asyncio.sleep(MODEL_SECONDS)
    return call(name) if since < 2 * int(count) else "Here is your answer."


tools = [tool(near, idempotent=True), tool(near, name="far", idempotent=True, queue="far")]
desk = Agent("desk", tools=[*tools, large, tool(large, name="large_far", queue="far")])


def app(**options) -> Runtime:
    return Runtime(desk, model=FunctionModel(script), **options)


async def timed(chat: Conversation, text: str) -> float:
    began = time.perf_counter()
    await chat.send(text)
    return (time.perf_counter() - began) * 1000


async def latency(runtime: Runtime, text: str, *, fresh: bool, seconds: float) -> str:
    chat, times, until = runtime.conversation(), [], time.monotonic() + seconds
    await chat.send(text)
    while len(times) < 5 or (len(times) < 200 and time.monotonic() < until):
        times.append(await timed(runtime.conversation() if fresh else chat, text))
    median, worst = statistics.median(times), statistics.quantiles(times, n=10, method="inclusive")[-1]
    digits = 2 if median < 1 else 1 if median < 10 else 0
    return f"{median:.{digits}f} ({worst:.{digits}f})"


async def latencies(name: str, runtime: Runtime, seconds: float, tool: str = "near") -> None:
    async with runtime:
        cells = [await latency(runtime, "near 0", fresh=fresh, seconds=seconds) for fresh in (True, False)]
        cells.append(await latency(runtime, f"{tool} {STEPS}", fresh=False, seconds=seconds))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


async def load(runtime: Runtime, text: str, users: int, seconds: float) -> tuple[float, int]:
    """Turns a second after two seconds of warming up, and how many there were in all. Each is a new conversation."""
    ends: list[float] = []
    start = time.monotonic() + 2

    async def user() -> None:
        while time.monotonic() < start + seconds:
            await runtime.conversation().send(text)
            ends.append(time.monotonic())

    await asyncio.gather(*(user() for _ in range(users)))
    return sum(start <= end < start + seconds for end in ends) / seconds, len(ends)


def cpu(pid: int, children: bool = False) -> float:
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if path.parent.name == str(pid) or (children and fields[1] == str(pid)):
                ticks += sum(map(int, fields[11 : 15 if children else 13]))
    return ticks / os.sysconf("SC_CLK_TCK")


async def costs(client: Runtime, pids: dict[str, int], stored: Callable[[], int], seconds: float) -> None:
    print("\n| One turn with three tool calls, in a new conversation | Cost | At that scale |\n|---|---|---|")
    before, size = {name: cpu(pid, name == "PostgreSQL") for name, pid in pids.items()}, stored()
    rate, turns = await load(client, "near 3", 16, seconds)
    await asyncio.sleep(4)  # The workflows close.
    for name, pid in pids.items():
        spent = (cpu(pid, name == "PostgreSQL") - before[name]) / turns
        print(f"| CPU, {name} | {spent * 1000:.0f} ms | {spent * PEAK:.1f} cores |")
    each = (stored() - size) / turns
    print(f"| Journal and index on disk | {each / 1000:.1f} kB | {each * TURNS_A_DAY / 1e9:.0f} GB a day |")
    print(f"| The most that this machine runs, with all four on it | {rate:.0f} turns a second | |")


async def measure(folder: Path, postgres: services.Postgres, temporal: services.Temporal, seconds: float) -> None:
    store = postgres.address
    workers = Workers(__file__, store, temporal.address, folder)

    def client(queue: str = "segue") -> Runtime:
        return app(store=store, engine=Temporal(temporal.address, queue=queue))

    def stored() -> int:
        with psycopg.connect(store) as db:
            tables = [f"segue.{name}" for name in ("events", "blobs", "conversations")]
            return sum(db.execute("SELECT pg_total_relation_size(%s)", [name]).fetchall()[0][0] for name in tables)

    try:
        print(f"| Set-up | A first message | A next message | A next message, with {STEPS} tool calls |")
        print("|---|---|---|---|")
        for name, where in {"Memory": None, "SQLite": folder / "desk.db", "PostgreSQL": store}.items():
            await latencies(name, app(store=where), seconds / 4)
        worker = await workers.start("--queue", "segue", "--queue", "far")
        await latencies("Temporal", client(), seconds / 2)
        await latencies("Temporal, the tool on a queue", client(), seconds / 2, "far")
        pids = {"client": os.getpid(), "worker": worker.pid}
        pids |= {"PostgreSQL": postgres.state["pid"], "Temporal dev server": temporal.state["pid"]}
        async with client() as runtime:
            await costs(runtime, pids, stored, seconds)
        workers.kill()
        print("\n| Workers | Turns a second | The ceiling |\n|---|---|---|")
        for count in (1, 2, 4):
            while len(workers.living()) < count:
                await workers.start("--queue", "limited", "--concurrency", str(CONCURRENCY))
            async with client("limited") as runtime:
                rate, _ = await load(runtime, "slow 0", 2 * count * CONCURRENCY, seconds * 1.5)
            print(f"| {count} | {rate:.1f} | {count * CONCURRENCY / MODEL_SECONDS:.0f} |", flush=True)
    finally:
        workers.kill()


async def history(temporal: Client, id: str) -> str:
    """What Temporal keeps of a conversation's workflow, once that has closed."""
    await temporal.get_workflow_handle(f"segue/{id}").result()
    runs, run_id = [], None
    while run_id != "":
        runs.append(events := (await temporal.get_workflow_handle(f"segue/{id}", run_id=run_id).fetch_history()).events)
        run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    size = max(sum(event.ByteSize() for event in events) for events in runs)
    return f"workflow runs: {len(runs)}; longest history: {max(map(len, runs))} events, {size / 1000:.0f} kB"


async def verified(runtime: Runtime, id: str) -> list[Event]:
    previous = genesis(id)
    for record in await core_of(runtime).store.read(id):
        if not follows(record, previous, core_of(runtime).journals.trust.key):
            sys.exit(f"{id} does not verify at event {record.seq}")
        previous = record.hash
    return await runtime.conversation(id).events()


async def endure(folder: Path, postgres: services.Postgres, temporal: services.Temporal, turns: int) -> None:
    workers = Workers(__file__, postgres.address, temporal.address, folder)
    try:
        await workers.start("--queue", "segue", "--queue", "far")
        server = await Client.connect(temporal.address)
        async with app(store=postgres.address, engine=Temporal(client=server)) as runtime:
            times = [await timed(runtime.conversation("long"), "near 0") for _ in range(turns)]
            done = sum(event.kind == "ended" and event.status == "done" for event in await verified(runtime, "long"))
            first, last = statistics.median(times[:100]), statistics.median(times[-100:])
            print(f"{done} of {turns} turns done; median of the first 100: {first:.0f} ms; of the last: {last:.0f} ms")
            print(f"  {await history(server, 'long')}")
            for name in ("large", "large_far"):
                took = await timed(runtime.conversation(name), f"{name} 1")
                [size] = [len(event.text) for event in await verified(runtime, name) if event.kind == "settled"]
                print(f"{name}: a result of {size:,} bytes in {took:.0f} ms\n  {await history(server, name)}")
    finally:
        workers.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=8, help="scales the length of each measurement")
    parser.add_argument("--long", type=int, metavar="TURNS", help="run one long conversation, and large results")
    arguments = parser.parse_args()
    if arguments.long is not None and arguments.long < 1:
        parser.error("--long must be 1 or more")
    work, size = (endure, arguments.long) if arguments.long else (measure, max(arguments.seconds, 1))
    print(f"Load average at the start: {os.getloadavg()[0]:.1f}. Latencies are ms: median (90th percentile).\n")
    with tempfile.TemporaryDirectory(prefix="segue-cluster-") as folder, servers(Path(folder)) as (postgres, temporal):
        asyncio.run(work(Path(folder), postgres, temporal, size))


if __name__ == "__main__":
    main()
