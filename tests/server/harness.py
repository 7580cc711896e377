"""Real servers on loopback, in this process or in one of their own, and a small client for them."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import uvicorn

from segue.server import Caller
from segue.server._hosting import listen
from tests.support.ports import free_port

SHOP = f"{Path(__file__).with_name('shop.py')}:app"
CALLERS = {
    "ana": Caller("ana", metadata={"customer": 1}),
    "bob": Caller("bob", confirm=True),
    "dana": Caller("dana", review=True),
    "eve": Caller("eve", review=True, state_keys=["trusted"]),
    "olga": Caller("olga", operate=True),
    "omar": Caller("omar", operate=True),
    "stripe": Caller("stripe", notify=True, state_keys=["paid"]),
    "cron": Caller("cron", notify=True),
    "cleo": Caller("cleo", confined=True, confirm=True),
    "root": Caller("root", admin=True),
}


async def by_name(request):
    return CALLERS.get(request.headers.get("authorization", "").removeprefix("Bearer "))


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def ok(self):
        assert self.status < 300, (self.status, self.body)
        return self.json if self.body else None

    @property
    def message(self):
        return self.json["error"]["message"]


class Client:
    def __init__(self, session, url, token=None):
        self.session, self.url = session, url
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def as_(self, token):
        return Client(self.session, self.url, token)

    def open(self, method, path, body=None, headers=None, **options):
        headers = self.headers | (headers or {})
        return self.session.request(method, self.url + path, json=body, headers=headers, **options)

    async def ask(self, *arguments, **options):
        async with self.open(*arguments, **options) as response:
            return Answer(response.status, response.headers, await response.read())

    async def get(self, path, **options):
        return await self.ask("GET", path, **options)

    async def post(self, path, body=None, **options):
        return await self.ask("POST", path, body, **options)

    async def new(self):
        return "/v1/conversations/" + (await self.post("/v1/conversations")).ok["id"]

    async def say(self, text, chat=None):
        """The conversation's path, and the turn."""
        chat = chat or await self.new()
        return chat, (await self.post(f"{chat}/messages", {"content": text})).ok

    async def paused(self, text):
        """The conversation's path, and its first pause's."""
        chat, turn = await self.say(text)
        return chat, f"{chat}/pauses/{turn['pending'][0]['id']}"

    async def events(self, chat):
        return (await self.get(f"{chat}/events?limit=5000")).ok["events"]

    async def reaches(self, chat, status):
        async with asyncio.timeout(60):
            while (answer := await self.get(chat)).status != 200 or answer.json["status"] != status:
                await asyncio.sleep(0.05)
        return answer.json


BODIES = {
    **{key: {"content": "hi"} for key in ("messages", "stream", "notices", "say")},
    "answer": {"value": 1},
    "resolve": {"outcome": "happened"},
    "load": {"messages": []},
}


async def every_route(client, chat, pause, digest="0" * 64):
    """All that the API describes, so that a new route cannot be forgotten."""
    for path, methods in (await client.get("/openapi.json")).ok["paths"].items():
        filled = path.replace("/v1/conversations/{id}/pauses/{pause}", pause).replace("/v1/conversations/{id}", chat)
        for method in methods:
            yield method.upper(), filled.format(seq=4, digest=digest, key="k"), BODIES.get(path.rpartition("/")[2])


async def frames(response):
    """Each server-sent event that has data, as (name, id, data)."""
    assert response.status == 200, await response.text()
    rest = b""
    async for chunk in response.content.iter_any():
        *whole, rest = (rest + chunk).split(b"\n\n")
        for frame in whole:
            fields = dict(line.partition(": ")[::2] for line in frame.decode().split("\n"))
            if "data" in fields:
                yield fields.get("event"), fields.get("id"), json.loads(fields["data"])


@asynccontextmanager
async def connected(url, token=None, **options):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, **options)) as session:
        yield Client(session, url, token)


@asynccontextmanager
async def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, proxy_headers=False))
    with listen("127.0.0.1", 0) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            async with connected(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
                yield client
        finally:
            server.should_exit = True
            await task


class Process:
    """`segue serve`. It comes back on the same port after `stop`."""

    def __init__(self, folder, *arguments, env=None, port=None):
        self.folder, self.arguments, self.env = folder, arguments, env or {}
        self.port = free_port() if port is None else port  # One that the system chose could be taken during a restart.

    def __enter__(self):
        self._log = tempfile.TemporaryFile("w+")
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        self._log.close()

    def start(self):
        command = [sys.executable, "-m", "segue", "serve", *map(str, self.arguments), "--port", str(self.port)]
        self.process = subprocess.Popen(
            command, cwd=self.folder, env=os.environ | self.env, stdout=subprocess.PIPE, stderr=self._log, text=True
        )
        found = re.search(r"http://\S+:(\d+)", self.process.stdout.readline())
        assert found, self.log
        self.url, self.port = found[0], int(found[1])
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.stdout.close()
        return self.process.wait(60)

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def memory(self, field="VmRSS"):
        """In MiB."""
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER = {
    "executable_path": CHROMIUM,
    "args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"],
}
"""It can reach loopback, and nothing else."""


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(**BROWSER) as browser:
        yield browser
