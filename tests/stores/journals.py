"""Chained records for the store tests, and child processes that write them."""

import asyncio
import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from segue._kernel.chain import Record, follows, genesis, link
from segue._stores.protocol import Summary

SOON = 30
"""For waits that should end at once. It bounds a failing test, and measures nothing."""


def summary(id, **changes):
    return replace(Summary(id, "done", "desk", "", {}, 1.0, 2.0, 1, (), None), **changes)


class Pen:
    """Chains records onto a lease, as the runtime does."""

    def __init__(self, id, lease):
        self.id, self.lease, self.seq, self.hash = id, lease, lease.seq, lease.hash or genesis(id)

    def record(self, text, kind="said", label="desk"):
        body, salt, at = json.dumps({"text": text}, ensure_ascii=False).encode(), os.urandom(16), time.time()
        self.seq += 1
        self.hash = link(self.hash, sha256(salt + body).digest(), self.seq, at, kind, label, None)
        return Record(self.seq, at, kind, label, body, salt, self.hash)

    def append(self, records, blobs=None, sync=False, taken=(), **fields):
        written = self.lease.append(records, blobs or {}, summary(self.id, **fields), sync, taken)
        return asyncio.shield(written or _nothing())

    def say(self, *texts, **options):
        return self.append([self.record(text) for text in texts], **options)

    def erase(self):
        return self.lease.erase(self.record("", kind="redacted"), summary(self.id))


def _nothing():
    done = asyncio.get_running_loop().create_future()
    done.set_result(None)
    return done


async def take(store, id, on_cancel=lambda seq: None, on_mail=None):
    async with asyncio.timeout(SOON):
        while (lease := await store.acquire(id, on_cancel, on_mail)) is None:
            await store.wait(id, None, SOON)
    return Pen(id, lease)


@asynccontextmanager
async def holding(store, id, on_cancel=lambda seq: None, on_mail=None):
    pen = await take(store, id, on_cancel, on_mail)
    try:
        yield pen
    finally:
        await pen.lease.release()


async def write(store, id, *texts, **options):
    async with holding(store, id) as pen:
        await pen.say(*texts, **options)


async def texts(store, id):
    """What a conversation says, after checking its chain."""
    previous, said = genesis(id), []
    for seq, record in enumerate(await store.read(id), 1):
        assert record.seq == seq
        assert follows(record, previous, None)
        previous = record.hash
        said.append(record.body and json.loads(record.body)["text"])
    return said


async def eventually(condition):
    async with asyncio.timeout(SOON):
        while not condition():
            await asyncio.sleep(0.01)


class Child:
    """Runs `code` in a new process, as the body of a coroutine that has `store`, and never closes the store."""

    def __init__(self, where, code):
        script = (
            "import asyncio, os, sys\nfrom segue._stores import open_store\nfrom tests.stores.journals import *\n"
            "from segue._kernel.errors import StoreError\n"
            f"store = open_store(sys.argv[1])\nasync def main():\n{textwrap.indent(textwrap.dedent(code), '    ')}\n"
            "asyncio.run(main())"
        )
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-c", script, str(where)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parents[2],
        )

    async def line(self):
        return (await asyncio.to_thread(self.process.stdout.readline)).strip()

    def go(self):
        print(file=self.process.stdin, flush=True)

    async def exit_code(self):
        return await asyncio.to_thread(self.process.wait, SOON)

    def end(self):
        with self.process:
            self.process.kill()
