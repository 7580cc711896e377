"""Kill real processes and race real approvals, and check that nothing is lost or done twice.

    python scripts/soak.py [--kills 1000] [--races 1000] [--crowds 100] [--store PATH_OR_URL] [--seed 1]

Each conversation is a lead, three teams and two clerks a team. Two of the teams are background tasks. Every clerk makes
one payment, and half of those need approval. Beside it the clerk makes one transfer, with an idempotent tool, at a
service that deduplicates by key. The model is scripted. Payments, transfers and acknowledgements go to plain files,
which the checks hold the journals to.
Then crowds of three processes write to the same conversations, and are killed one by one: see soak_crowd.py.
"""

import argparse
import asyncio
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

import soak_crowd

from segue import Agent, Context, Conversation, NotPending, Runtime, delegate, events, tool
from segue._kernel.chain import follows, genesis
from segue._runtime.runtime import core_of
from segue.models import Request
from segue.testing import FunctionModel, call

FORK = multiprocessing.get_context("fork")
CLERKS = [f"{team}{clerk}" for team in "abc" for clerk in "12"]
TASKS = ["b", "c"]


class Rig:
    def __init__(self, folder: Path, store: str) -> None:
        self.folder, self.store = folder, store

    def note(self, file: str, line: str) -> None:
        descriptor = os.open(self.folder / file, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(descriptor, f"{line}\n".encode())
        os.close(descriptor)

    def notes(self, file: str) -> list[str]:
        path = self.folder / file
        return path.read_text().splitlines() if path.exists() else []

    def runtime(self) -> Runtime:
        @tool(approval=lambda ctx: ctx.arguments["payee"].endswith("2"), on_message="hold")
        def pay(payee: str, ctx: Context) -> str:
            time.sleep(random.random() * 0.002)
            self.note("payments", f"{ctx.conversation} {payee}")
            time.sleep(random.random() * 0.002)
            return "paid"

        @tool(idempotent=True)
        def transfer(payee: str, ctx: Context) -> str:
            time.sleep(random.random() * 0.002)
            self.note("transfers", f"{ctx.key} {ctx.conversation} {payee}")
            time.sleep(random.random() * 0.002)
            return "transferred"

        team = Agent("team", tools=[delegate(Agent("clerk", tools=[pay, transfer]))])
        edges = [delegate(team), delegate(team, name="begin_team", background=True)]
        return Runtime(Agent("lead", tools=edges), model=FunctionModel(_reply), store=self.store)

    async def finish(self, chat: Conversation) -> None:
        """Decide as a person would: approve, and look a doubtful payment up in the bank's records."""
        while (turn := await chat.wait()).pending:
            pause = turn.pending[0]
            if pause.kind == "approval":
                await chat.approve(pause.id, by="soak")
            else:
                paid = pause.tool == "pay" and f"{chat.id} {pause.arguments['payee']}" in self.notes("payments")
                await chat.resolve(pause.id, "happened" if paid else "run_again", by="soak")
            self.note("acknowledged", f"{chat.id} {pause.id}")

    async def clear_up(self, runtime: Runtime) -> None:
        await runtime.recover()
        for row in await runtime.conversations(pending=True, limit=10_000):
            await self.finish(runtime.conversation(row.id))

    async def work(self, name: str, ready: Any) -> None:
        runtime = self.runtime()
        await runtime.conversations(limit=1)
        ready.send(True)
        await self.clear_up(runtime)
        for number in itertools.count():
            chat = runtime.conversation(f"kill-{name}-{number}")
            await chat.send("pay everyone")
            self.note("acknowledged", f"{chat.id} message")
            await self.finish(chat)

    async def prepare_races(self, count: int) -> None:
        async with self.runtime() as runtime:
            for number in range(count):
                turn = await runtime.conversation(f"race-{number}").send("pay one")
                self.note("races", f"{turn.conversation} {turn.pending[0].id}")

    async def race(self, barrier: Any) -> None:
        async with self.runtime() as runtime:
            for id, pause in map(str.split, self.notes("races")):
                barrier.wait(60)
                try:
                    await runtime.conversation(id).approve(pause, by=f"process {os.getpid()}")
                except NotPending:
                    self.note("refused", id)
                else:
                    self.note("acknowledged", f"{id} {pause}")

    def transferred(self) -> Counter[str]:
        """What the service carried out: the first request with each key."""
        first: dict[str, str] = {}
        for key, _, request in (line.partition(" ") for line in self.notes("transfers")):
            first.setdefault(key, request)
        return Counter(first.values())

    async def check(self) -> None:
        async with self.runtime() as runtime:
            await self.clear_up(runtime)
            expected, recorded, seen = Counter[str](), set(), Counter[str]()
            for row in await runtime.conversations(limit=1_000_000):
                assert row.status == "done", f"{row.id} is {row.status}"
                previous = genesis(row.id)
                for record in await core_of(runtime).store.read(row.id):
                    assert follows(record, previous, None), f"{row.id} does not verify at {record.seq}"
                    previous = record.hash
                chat = runtime.conversation(row.id)
                turn, tasks = await chat.status(), TASKS if row.id.startswith("kill") else []
                assert [(task.name, task.status) for task in turn.tasks] == [(name, "done") for name in tasks]
                assert turn.text.split() == ["done", *tasks], f"{row.id} ended with {turn.text!r}"
                for event in await chat.events():
                    seen[getattr(event, "verdict", event.kind)] += 1
                    if isinstance(event, events.Decided | events.Received):
                        recorded.add(f"{row.id} {event.pause if isinstance(event, events.Decided) else 'message'}")
                expected.update(f"{row.id} {payee}" for payee in (CLERKS if row.id.startswith("kill") else ["a2"]))
        paid, acknowledged = Counter(self.notes("payments")), self.notes("acknowledged")
        doubled, missed, lost = (paid - expected).total(), (expected - paid).total(), len(set(acknowledged) - recorded)
        print(f"{seen['opened']} conversations open and verify; {seen['resumed']} recoveries")
        print(f"{seen['reported']} background tasks, and the lead read each one's report once")
        print(f"{paid.total()} payments: {doubled} doubled, {missed} missed")
        print(f"{seen['happened'] + seen['run_again']} doubts: {seen['happened']} had happened")
        moved = self.transferred()
        print(
            f"{moved.total()} transfers: {(moved - expected).total()} doubled, {(expected - moved).total()} missed; "
            f"{len(self.notes('transfers')) - moved.total()} repeats were known by their key"
        )
        print(f"{len(acknowledged)} acknowledged messages and decisions: {lost} lost")
        print(f"{len(self.notes('races'))} races: {len(self.notes('refused'))} second approvals refused")
        assert moved == expected
        assert not (doubled or missed or lost) and len(self.notes("races")) == len(set(self.notes("refused")))


async def _reply(request: Request) -> Any:
    await asyncio.sleep(random.random() * 0.002)
    text = next(message.text for message in request.messages if not message.kind)
    if any(message.role == "tool" for message in request.messages):
        return " ".join(["done", *sorted(message.author for message in request.messages if message.kind)])
    if request.agent == "lead" and "everyone" not in text:
        return call("ask_team", request="a2")
    if request.agent == "lead":
        begun = [call("begin_team", request=f"{name}1 {name}2", task=name) for name in TASKS]
        return [call("ask_team", request="a1 a2"), *begun]
    if request.agent == "team":
        return [call("ask_clerk", request=clerk) for clerk in text.split()]
    return [call("pay", payee=text), call("transfer", payee=text)]


def start(work: Callable[..., Coroutine[Any, Any, None]], *arguments: Any) -> Any:
    """Each part runs in a process of its own. This one never opens the store, so forking it is safe."""
    process = FORK.Process(target=lambda: asyncio.run(work(*arguments)))
    process.start()
    return process


def succeeded(*processes: Any) -> bool:
    for process in processes:
        process.join()
    return all(process.exitcode == 0 for process in processes)


def killed(rng: random.Random, most_seconds: float, *works: Callable[[Any], Coroutine[Any, Any, None]]) -> bool:
    """Start each in a process, and kill them one by one once they are ready. False if one ended by itself."""
    pipes = [FORK.Pipe(duplex=False) for _ in works]
    workers = [start(work, ready) for work, (_, ready) in zip(works, pipes, strict=True)]
    for listen, _ in pipes:
        listen.poll(60)
    for worker in workers:
        time.sleep(rng.random() * most_seconds)
        worker.kill()
        worker.join()
    return all(worker.exitcode == -signal.SIGKILL for worker in workers)


def crowds(rig: Rig, rng: random.Random, count: int) -> bool:
    acknowledge = partial(rig.note, "items")
    for number in range(count):
        if not killed(
            rng, 0.3, *(partial(soak_crowd.write, rig.store, f"{number}-{n}", acknowledge) for n in range(3))
        ):
            return False
    print(f"{3 * count} processes killed as they wrote to the same conversations", flush=True)
    return succeeded(start(soak_crowd.check, rig.store, rig.notes("items")))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--races", type=int, default=1000)
    parser.add_argument("--crowds", type=int, default=100)
    parser.add_argument("--store", help="an empty store; the default is a new SQLite file")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), options.store or f"{folder}/soak.db")
        for number in range(options.kills):
            if not killed(rng, 0.15, partial(rig.work, str(number))):
                return 1
        print(f"{options.kills} processes killed with SIGKILL", flush=True)
        barrier = FORK.Barrier(2)
        raced = succeeded(start(rig.prepare_races, options.races)) and succeeded(
            start(rig.race, barrier), start(rig.race, barrier)
        )
        return 0 if raced and succeeded(start(rig.check)) and crowds(rig, rng, options.crowds) else 1


if __name__ == "__main__":
    sys.exit(main())
