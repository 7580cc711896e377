#!/usr/bin/env python3
"""Run conversations with payments on three real workers, while the workers, PostgreSQL and Temporal fail.

    python scripts/chaos.py [--conversations 200] [--seed 1]

It starts servers of its own on loopback. The model is scripted: each message fans out to two managers, of whom one
is a background task, and each manager to two clerks, one of them on the task queue `payments`. A clerk makes one
payment, which is not idempotent, by adding a line to a file. Beside it the clerk makes one transfer, with an idempotent
tool, at a service that deduplicates by key. The exit code is 1 if a promise was broken.
"""

import argparse
import asyncio
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from segue._runtime.runtime import core_of

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts import services
from segue import Agent, Context, NotPending, Runtime, StoreError, Turn, delegate, tool
from segue._kernel.chain import follows, genesis
from segue.cluster import Temporal, Unavailable
from segue.testing import FunctionModel, call

LEASE = 3
MESSAGES, PAYMENTS_A_MESSAGE = 2, 4


@tool
def pay(reference: str) -> str:
    """Make a payment."""
    time.sleep(random.uniform(0, 0.3))
    with open(os.environ["CHAOS_LEDGER"], "a") as ledger:
        ledger.write(reference + "\n")
    time.sleep(random.uniform(0, 0.3))
    return f"paid {reference}"


@tool(idempotent=True)
def transfer(reference: str, ctx: Context) -> str:
    """Make a transfer."""
    time.sleep(random.uniform(0, 0.3))
    with open(os.environ["CHAOS_LEDGER"] + "-transfers", "a") as requests:
        requests.write(f"{ctx.key} {reference}\n")
    time.sleep(random.uniform(0, 0.3))
    return f"transferred {reference}"


async def script(request):
    await asyncio.sleep(random.uniform(0.05, 0.25))
    last = next(message for message in reversed(request.messages) if not message.kind)
    if last.role != "user":
        return " ".join(["settled", *sorted(each.author for each in request.messages if each.kind and each.author)])
    if request.agent == "desk":
        return [call("ask_manager", request=f"{last.text}/a"), call("begin", request=f"{last.text}/b", task=last.text)]
    if request.agent == "manager":
        return [call(f"ask_{clerk}", request=f"{last.text}/{clerk}") for clerk in ("near", "far")]
    return [call("pay", reference=last.text), call("transfer", reference=last.text)]


def app() -> Runtime:
    tools = [pay, transfer]
    clerks = [delegate(Agent("near", tools=tools)), delegate(Agent("far", tools=tools), queue="payments")]
    manager = Agent("manager", tools=clerks)
    desk = Agent("desk", tools=[delegate(manager), delegate(manager, name="begin", background=True)])
    return Runtime(desk, model=FunctionModel(script))


def is_moving(turn: Turn) -> bool:
    return "running" in (turn.status, *(task.status for task in turn.tasks))


class Workers:
    """`segue worker` processes."""

    def __init__(self, app: str, store: str, temporal: str, folder: Path, *options: str, **variables: str) -> None:
        command = ["worker", app, "--store", store, "--temporal", temporal, *options]
        self._command = [sys.executable, "-c", "from segue._cli import main; main()", *command]
        self._folder, self._variables = folder, variables
        self.all: list[subprocess.Popen[bytes]] = []

    async def start(self, *options: str) -> subprocess.Popen[bytes]:
        """Start one, and wait until it serves."""
        handle, name = tempfile.mkstemp(".log", "worker-", self._folder)
        process = subprocess.Popen([*self._command, *options], stderr=handle, env=os.environ | self._variables)
        os.close(handle)
        self.all.append(process)
        while "Serving" not in Path(name).read_text():
            if process.poll() is not None:
                raise RuntimeError(f"A worker did not start: {Path(name).read_text()}")
            await asyncio.sleep(0.05)
        return process

    def living(self) -> list[subprocess.Popen[bytes]]:
        return [process for process in self.all if process.poll() is None]

    def kill(self) -> None:
        for process in self.living():
            process.kill()
            process.wait()


@contextmanager
def servers(folder: Path) -> Iterator[tuple[services.Postgres, services.Temporal]]:
    postgres, temporal = services.Postgres(folder / "postgres"), services.Temporal(folder / "temporal")
    with ExitStack() as stack:
        # The servers have sessions of their own, and would outlive a script that SIGTERM ended on the spot.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        stack.callback(postgres.remove)
        stack.callback(temporal.stop, hard=True)
        postgres.start()
        temporal.start()
        yield postgres, temporal


class Chaos:
    def __init__(self, folder: Path, postgres: services.Postgres, temporal: services.Temporal) -> None:
        self.postgres, self.temporal = postgres, temporal
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.requests = folder / "ledger-transfers"
        self.requests.touch()
        store = f"{postgres.address}?lease={LEASE}"
        options = ["--queue", "segue", "--queue", "payments", "--concurrency", "12"]
        self.workers = Workers(__file__, store, temporal.address, folder, *options, CHAOS_LEDGER=str(self.ledger))
        self.client = Runtime(store=store, engine=Temporal(temporal.address, patience=120))
        self.acknowledged: list[str] = []
        self.began = time.monotonic()

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self.began:6.1f} s  {text}", flush=True)

    def sent(self, id: str) -> list[str]:
        return [text for text in self.acknowledged if text.startswith(f"{id}/")]

    def paid(self) -> Counter[str]:
        return Counter(self.ledger.read_text().split())

    def transferred(self) -> Counter[str]:
        """What the service carried out: the first request with each key."""
        first: dict[str, str] = {}
        for key, reference in map(str.split, self.requests.read_text().splitlines()):
            first.setdefault(key, reference)
        return Counter(first.values())

    async def talk(self, id: str) -> None:
        """The messages have no key, so one that was admitted twice would show."""
        for number in range(MESSAGES):
            while (text := f"{id}/{number}") not in self.acknowledged:
                try:
                    await self.client.conversation(id).send(text)
                    self.acknowledged.append(text)
                except (StoreError, Unavailable):
                    await asyncio.sleep(0.5)

    async def kill_a_worker(self) -> None:
        random.choice(self.workers.living()).kill()
        await self.workers.start()

    async def freeze_a_worker_past_its_lease(self) -> None:
        frozen = random.choice(self.workers.living())
        frozen.send_signal(signal.SIGSTOP)
        await asyncio.sleep(2 * LEASE + 1)
        frozen.send_signal(signal.SIGCONT)

    async def crash_postgres(self) -> None:
        await self._restart(self.postgres)

    async def crash_temporal(self) -> None:
        await self._restart(self.temporal)

    async def _restart(self, service: services.Service) -> None:
        await asyncio.to_thread(service.stop, hard=True)
        await asyncio.sleep(1)
        await asyncio.to_thread(service.start)

    async def storm(self, ids: list[str]) -> None:
        """Each fault strikes a wave of conversations once that has begun to pay."""
        faults = [self.kill_a_worker, self.freeze_a_worker_past_its_lease, self.crash_postgres, self.crash_temporal]
        faults += [self.kill_a_worker] * (len(ids) // 100)
        async with asyncio.TaskGroup() as group:
            for number, fault in enumerate(faults):
                wave = ids[number :: len(faults)]
                for id in wave:
                    group.create_task(self.talk(id))
                while sum(reference.split("/")[0] in wave for reference in self.paid()) < len(wave):
                    await asyncio.sleep(0.05)
                self.say(f"{fault.__name__.replace('_', ' ')}, after {self.paid().total()} payments")
                await fault()

    async def broken_promises(self, ids: list[str]) -> list[str]:
        broken = [f"{reference} was paid {count} times" for reference, count in self.paid().items() if count > 1]
        broken += [f"{each} was transferred {count} times" for each, count in self.transferred().items() if count > 1]
        for id in ids:
            chat = self.client.conversation(id)
            turn, previous = await chat.status(), genesis(id)
            while is_moving(turn):  # A task goes on, or a late result has set the turn going again.
                await asyncio.sleep(0.2)
                turn = await chat.status()
            if turn.status != "done" and {pause.kind for pause in turn.pending} != {"in_doubt"}:
                broken.append(f"{id} is {turn.status}: {turn.reason}")
            received = [event.text for event in await chat.events() if event.kind == "received"]
            if received != self.sent(id):
                broken.append(f"{id} received {received}")
            for record in await core_of(self.client).store.read(id):
                if not follows(record, previous, None):
                    broken.append(f"{id} does not verify at event {record.seq}")
                previous = record.hash
        return broken

    async def settle(self, id: str) -> None:
        """Do what a person would: look each doubt up in the ledger."""
        chat = self.client.conversation(id)
        while is_moving(turn := await chat.status()) or turn.pending:
            for pause in turn.pending:
                paid = pause.tool == "pay" and pause.arguments["reference"] in self.paid()
                with suppress(NotPending):
                    await chat.resolve(pause.id, "happened" if paid else "run_again", by="chaos")
            await asyncio.sleep(0.1)

    async def run(self, conversations: int) -> list[str]:
        ids = [f"c{number}" for number in range(conversations)]
        await asyncio.gather(*(self.workers.start() for _ in range(3)))
        async with self.client:
            await self.storm(ids)
            broken = await self.broken_promises(ids)
            rows = await self.client.conversations(limit=conversations)
            events = [event for id in ids for event in await self.client.conversation(id).events()]
            self.say(
                f"{len(self.acknowledged)} messages acknowledged; {dict(Counter(row.status for row in rows))}; "
                f"{sum(event.kind == 'resumed' for event in events)} turns taken over; "
                f"{sum(len(row.pending) for row in rows)} calls in doubt, and "
                f"{sum(event.kind == 'decided' for event in events)} more settled by a late result"
            )
            await asyncio.gather(*map(self.settle, ids))
            broken += await self.broken_promises(ids)
            for id in ids:  # The desk's last answer names each report that it has been given.
                if (said := (await self.client.conversation(id).status()).text.split()[1:]) != self.sent(id):
                    broken.append(f"{id} was given the reports of {said}")
        paid, due = self.paid(), conversations * MESSAGES * PAYMENTS_A_MESSAGE
        self.say(f"with the doubts resolved: {paid.total()} payments, {len(paid)} of them different, of {due} due")
        moved, requests = self.transferred(), len(self.requests.read_text().splitlines())
        self.say(f"{moved.total()} transfers of {due} due; {requests - moved.total()} repeats were known by their key")
        made = {"payments": len(paid), "transfers": len(moved)}
        return broken + [f"{due - count} {what} were never made" for what, count in made.items() if count != due]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="picks the workers to strike; timing still varies")
    arguments = parser.parse_args()
    if arguments.conversations < 4:
        parser.error("--conversations must be 4 or more, one for each kind of fault")
    random.seed(arguments.seed)
    with tempfile.TemporaryDirectory(prefix="segue-chaos-") as folder, servers(Path(folder)) as (postgres, temporal):
        chaos = Chaos(Path(folder), postgres, temporal)
        try:
            broken = asyncio.run(
                asyncio.wait_for(chaos.run(arguments.conversations), 140 + 6 * arguments.conversations)
            )
        except TimeoutError:
            broken = ["some conversations never came to rest"]
        finally:
            chaos.workers.kill()
        for log in Path(folder).glob("worker-*.log") if broken else ():
            print(f"--- {log.name}", *log.read_text().splitlines()[-30:], sep="\n")
    print(*broken or ["Every promise was kept."], sep="\n")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
