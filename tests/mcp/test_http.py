import asyncio
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from segue import TurnFailed, mcp
from tests.mcp.test_stdio import SUPPORT, running, use
from tests.support.limits import LONG
from tests.support.mcp_plain import answer
from tests.support.ports import free_port
from tests.support.scripts import until


@asynccontextmanager
async def official(port, ledger):
    process = subprocess.Popen([sys.executable, SUPPORT / "mcp_server.py", str(port)], env={"LEDGER": str(ledger)})
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            await asyncio.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


async def test_a_server_is_used_dies_stays_down_and_comes_back(ledger):
    port = free_port()
    async with running(mcp.http(f"http://127.0.0.1:{port}/mcp")) as runtime:
        chat = runtime.conversation()
        with pytest.raises(TurnFailed, match="could not be reached"):
            await chat.send('["add", {"a": 1, "b": 2}]')
        async with official(port, ledger) as process:
            assert (await chat.resume()).text == "3"
            turns = await asyncio.gather(*(use(runtime, "meet") for _ in range(20)))
            assert {turn.text for turn in turns} == {str(process.pid)}
            assert len((await use(runtime, "large")).text) == 3_000_000
            assert [pause.kind for pause in (await use(runtime, "die")).pending] == ["in_doubt"]
        turn = await use(runtime, "refund", order="A1")
        assert turn.status == "done" and "could not be reached" in turn.text
        async with official(port, ledger):
            assert (await use(runtime, "refund", order="A2")).text == "refunded A2"
        turn = await use(runtime, "refund", order="A3")
        assert turn.status == "done" and "could not be reached" in turn.text
    assert ledger.read_text() == "die\nrefund A2\n"


class Sessions:
    """A server of the handshake era, behind a gateway that fails as it is told to."""

    def __init__(self):
        self.session, self.calls, self.fault = "1", 0, None

    async def handle(self, request):
        message = await request.json()
        if request.headers.get("Authorization") != "Bearer hunter2hunter2":
            error = {"code": -32001, "message": f"bad {request.headers.get('Authorization')} at {request.url}"}
            return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=401)
        if request.headers.get("mcp-session-id", self.session) != self.session:
            return web.Response(status=404)
        if "id" not in message:
            return web.Response(status=202)
        if message["method"] == "tools/call":
            self.calls += 1
            if self.fault is not None:
                return await self.fault(request)
        return web.json_response(answer(message, ["ping"]), headers={"mcp-session-id": self.session})


@pytest.fixture
async def gateway():
    sessions, app = Sessions(), web.Application()
    app.router.add_post("/mcp", sessions.handle)
    async with TestServer(app, host="127.0.0.1") as server:
        sessions.url = str(server.make_url("/mcp"))
        yield sessions


KEY = {"Authorization": "Bearer hunter2hunter2\n"}


async def test_a_lost_session_is_replaced_and_the_call_runs_once(gateway):
    async with running(mcp.http(gateway.url, headers=KEY)) as runtime:
        await use(runtime, "ping")
        gateway.session = "2"
        assert ((await use(runtime, "ping")).text, gateway.calls) == ("ping", 2)


def responds(**options):
    async def fault(request):
        return web.Response(**options)

    return fault


async def hangs(request):
    await asyncio.sleep(60)


async def hangs_up(request):
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize(
    ("fault", "pauses"),
    [
        (responds(status=429), []),
        (responds(status=403), []),
        (responds(status=504), ["in_doubt"]),
        (responds(status=202), ["in_doubt"]),
        (responds(text="<html>", content_type="text/html"), ["in_doubt"]),
        (responds(text="{", content_type="application/json"), ["in_doubt"]),
        (responds(text=": nothing\n\n", content_type="text/event-stream"), ["in_doubt"]),
        (hangs, ["in_doubt"]),
        (hangs_up, ["in_doubt"]),
    ],
)
async def test_only_a_refusal_shows_that_a_call_had_no_effect(gateway, fault, pauses, limits):
    async with running(mcp.http(gateway.url, headers=KEY, timeout=LONG)) as runtime:
        gateway.fault = fault
        using = asyncio.create_task(use(runtime, "ping"))
        if fault is hangs:
            await until(lambda: gateway.calls)
            await limits.run_out()
        turn = await using
        assert ([pause.kind for pause in turn.pending], gateway.calls) == (pauses, 1)
        assert pauses or "HTTP 4" in turn.text
        gateway.fault = None
        assert (await use(runtime, "ping")).text == "ping"


async def test_a_refused_key_is_reported_but_not_quoted(gateway):
    server = mcp.http(f"{gateway.url}?api_key=swordfish", headers={"Authorization": "Bearer opensesame"})
    async with running(server) as runtime:
        chat = runtime.conversation()
        with pytest.raises(TurnFailed, match="HTTP 401; check headers=") as caught:
            await chat.send("hello")
        said = f"{await chat.events()} {caught.value} {caught.value.__cause__} {server}"
    assert "[hidden]" in said and "swordfish" not in said and "opensesame" not in said
