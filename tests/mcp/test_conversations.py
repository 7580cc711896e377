"""What a server is to one conversation: `when=`, and headers that are a function."""

import asyncio
import logging

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from segue import Agent, DefinitionError, TurnFailed, delegate, mcp
from segue.mcp import _toolset
from segue.testing import call
from tests.cluster.conftest import cluster as cluster
from tests.cluster.conftest import lease as lease
from tests.mcp.test_stdio import running
from tests.support.calling import Caller, order
from tests.support.mcp_plain import answer
from tests.support.temporal import fresh_queue


class Tenants:
    """Each key has a session and a tool of its own. A call repeats the key."""

    def __init__(self):
        self.calls, self.requests = [], []

    async def handle(self, request):
        message, key = await request.json(), request.headers.get("X-Caller", "")
        tenant = key.partition("-")[0]
        self.requests.append((tenant, request.headers.get("mcp-session-id", tenant)))
        if "id" not in message:
            return web.Response(status=202)
        reply = answer(message, ["whoami", f"only_{tenant}"])
        if message["method"] == "tools/call":
            self.calls.append((message["params"]["arguments"].get("sender"), key))
            reply["result"]["content"][0]["text"] = f"you are {key}"
        return web.json_response(reply, headers={"mcp-session-id": tenant})


@pytest.fixture
async def tenants():
    tenants, app = Tenants(), web.Application()
    app.router.add_post("/mcp", tenants.handle)
    async with TestServer(app, host="127.0.0.1") as server:
        tenants.url = str(server.make_url("/mcp"))
        yield tenants


def key_of(ctx):
    return {"X-Caller": f"{ctx.metadata['tenant']}-swordfish"}


def chat_of(runtime, tenant):
    return runtime.conversation(tenant, metadata={"tenant": tenant})


async def test_each_conversation_has_its_own_headers_and_tools_and_no_value_is_recorded(tenants, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(_toolset, "MAX_IDLE", 2)
    names, model = [f"t{n}" for n in range(6)], Caller()
    async with running(mcp.http(tenants.url, headers=key_of), model=model) as runtime:
        for tool in ("whoami", "only_{}"):
            sends = (chat_of(runtime, name).send(order(tool.format(name), sender=name)) for name in names)
            assert {turn.text for turn in await asyncio.gather(*sends)} == {"you are [hidden]"}
        assert "you have no tool" in (await chat_of(runtime, "t0").send(order("only_t1"))).text
        assert model.offered == ["only_t0", "whoami"]
        journals = [await chat_of(runtime, name).events() for name in names]
    assert sorted(tenants.calls) == sorted((name, f"{name}-swordfish") for name in names * 2)
    assert all(tenant == session for tenant, session in tenants.requests)
    assert "swordfish" not in f"{journals} {caplog.text}"


async def test_connections_that_are_idle_are_bounded(tenants, monkeypatch):
    monkeypatch.setattr(_toolset, "MAX_IDLE", 1)
    server = mcp.http(tenants.url, headers=key_of)
    async with running(server) as runtime:
        for name in "abc":
            await chat_of(runtime, name).send(order("whoami"))
        assert len(server._sessions) == 1
    assert not server._sessions


async def test_an_approved_call_takes_the_key_of_that_moment_in_a_new_runtime(tenants, tmp_path):
    def runtime_with(token, allowed):
        async def headers(ctx):
            return {"X-Caller": f"{ctx.metadata['tenant']}-{token}"}

        server = mcp.http(tenants.url, headers=headers, approval=["only_a"], when=lambda ctx: allowed)
        return running(server, store=tmp_path / "chats.db")

    async with runtime_with("first", True) as runtime:
        turn = await chat_of(runtime, "a").send(order("only_a"))
    async with runtime_with("second", False) as runtime:
        await runtime.conversation("a").approve(turn.pending[0].id, by="dana", arguments={"sender": "dana"})
    assert tenants.calls == [("dana", "a-second")]


async def test_a_worker_on_another_queue_sends_the_conversations_headers(tenants, cluster):
    def script(request):
        if (last := request.messages[-1]).role == "tool":
            return last.text
        return call("ask_clerk", request="go") if request.agent == "desk" else call("only_a", sender="clerk")

    far = fresh_queue()
    desk = Agent("desk", tools=[delegate(Agent("clerk", tools=[mcp.http(tenants.url, headers=key_of)]), queue=far)])
    await cluster.worker(desk, queue=far, script=script)
    turn = await chat_of(await cluster.worker(desk, script=script), "a").send("go")
    assert (turn.text, tenants.calls) == ("you are [hidden]", [("clerk", "a-swordfish")])


async def test_a_name_that_only_some_callers_have_is_no_mistake_but_a_misspelling_is(tenants):
    async with running(mcp.http(tenants.url, headers=key_of, approval=["delete_account"])) as runtime:
        assert (await chat_of(runtime, "a").send(order("whoami"))).status == "done"
    async with running(mcp.http(tenants.url, headers=key_of, approval=["whoamy"])) as runtime:
        with pytest.raises(TurnFailed, match="Did you mean 'whoami'"):
            await chat_of(runtime, "a").send(order("whoami"))


async def test_a_hidden_server_is_not_offered_or_contacted(tenants):
    server = mcp.http(tenants.url, headers=key_of, when=lambda ctx: "tenant" in ctx.metadata)
    async with running(server) as runtime:
        await chat_of(runtime, "a").send(order("whoami"))
        before = len(tenants.requests)
        assert "Your tools are: none" in (await runtime.conversation().send(order("whoami"))).text
        assert len(tenants.requests) == before


@pytest.mark.parametrize("headers", [{"X-Caller": "sword\nfish"}, {"X-Caller": None}, "swordfish"])
async def test_bad_headers_fail_the_turn_and_are_not_quoted(tenants, headers):
    async with running(mcp.http(tenants.url, headers=lambda ctx: headers)) as runtime:
        with pytest.raises(TurnFailed, match="header") as caught:
            await runtime.conversation().send(order("whoami"))
    assert "sword" not in str(caught.value) and not tenants.requests


@pytest.mark.parametrize("options", [{"when": True}, {"when": lambda: True}, {"headers": lambda: {"A": "b"}}])
def test_a_function_must_take_the_context(options):
    with pytest.raises(DefinitionError, match="the context"):
        mcp.http("http://127.0.0.1/mcp", **options)
