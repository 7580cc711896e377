"""The official MCP client against a served team."""

import asyncio
import base64
import signal
from contextlib import asynccontextmanager

import pytest

pytest.importorskip("mcp", reason="the 'mcp' extra is not installed")

import httpx2
import mcp_types as wire
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from segue import Agent, File, Runtime, Text, ask_user, delegate, flow
from segue.server import create_app
from segue.server._access import minted
from segue.testing import FunctionModel, Script, call
from tests.server import helpdesk
from tests.server.harness import SHOP, Process, by_name, connected, serving

QUESTION = 'ask_user {"question": "Which colour?"}'
REFUND = 'refund {"amount": 5}'


@asynccontextmanager
async def client(url, token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as connection,
    ):
        yield connection


@pytest.fixture
async def web(runtime):
    async with serving(create_app(runtime, authenticate=by_name, mcp=True)) as client:
        yield client


async def ask(connection, message="", **arguments):
    result = await connection.call_tool("ask_desk", {"message": message, **arguments})
    return result.structured_content or result.content[0].text


def filling(shown, action="accept", **content):
    async def fill(context, form):
        shown.append(form.message)
        return wire.ElicitResult(action=action, content=content or None)

    return fill


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_tool_keeps_its_conversation_and_a_message_answers_its_question(web, mode):
    async with client(web.url, "ana", mode=mode) as ana:
        assert [tool.name for tool in (await ana.list_tools()).tools] == ["ask_desk"]
        first = await ask(ana, "transfer_to_billing")
        assert (await ask(ana, "hi", conversation=first["conversation"]))["text"] == "billing heard hi"
        asked = await ask(ana, QUESTION)
        assert (asked["status"], asked["text"]) == ("paused", "Which colour?")
        assert (await ask(ana, "red", conversation=asked["conversation"]))["text"] == "desk: red"


async def test_a_client_with_no_forms_answers_a_background_workers_question_with_a_message():
    def reply(request):
        last = request.messages[-1]
        if request.agent == "clerk":
            return f"It is {last.text}." if last.role == "tool" else call("ask_user", question="Which?")
        if last.text == "go":
            return call("ask_clerk", request="x")
        return "Found." if "It is red" in last.text else "Begun."

    desk = Agent("desk", tools=[delegate(Agent("clerk", tools=[ask_user]), background=True)])
    async with serving(create_app(Runtime(desk, model=FunctionModel(reply)), mcp=True)) as web, client(web.url) as it:
        assert (await ask(it, "go", conversation="c"))["text"] == "Which?"
        assert (await ask(it, "red", conversation="c"))["text"] == "Found."
        assert (await ask(it, conversation="c"))["text"] == "Found."


async def test_a_call_with_no_message_gives_what_a_person_has_said_since_the_latest(web, runtime):
    chat = runtime.conversation(minted("ana", "c"))
    async with client(web.url, "ana") as ana:
        await ask(ana, "hi", conversation="c")
        await chat.take(by="olga")
        assert await ask(ana, "help", conversation="c") == {"conversation": "c", "status": "done", "text": ""}
        await chat.say("Olga here.", by="olga")
        assert (await ask(ana, conversation="c"))["text"] == "Olga here."


async def test_a_question_and_an_approval_reach_the_user_as_forms(web):
    shown = []
    async with client(web.url, "bob", elicitation_callback=filling(shown, answer="red", approved=True)) as bob:
        assert (await ask(bob, QUESTION))["text"] == "desk: red"
        assert (await ask(bob, REFUND, conversation="mine"))["text"] == "desk: refunded 5"
    assert shown == ["Which colour?", 'refund needs approval to run with {"amount":5}.']
    events = await web.as_("bob").events(f"/v1/conversations/{minted('bob', 'mine')}")
    assert [(e["kind"], e["by"]) for e in events if "by" in e] == [("received", "bob"), ("decided", "bob")]


async def test_a_call_that_was_edited_while_its_form_was_open_gets_a_new_form():
    model, shown = Script(desk=[call("pay_jointly", amount=5), "Paid."]), []
    runtime = Runtime(Agent("desk", tools=[helpdesk.pay_jointly]), model=model)
    chat = runtime.conversation(minted("bob", "mine"))

    async def fill(context, form):
        if not shown:
            await chat.approve((await chat.status()).pending[0].id, by="dana", arguments={"amount": 900})
        return await filling(shown, approved=True)(context, form)

    app = create_app(runtime, authenticate=by_name, mcp=True)
    async with serving(app) as web, client(web.url, "bob", elicitation_callback=fill) as bob:
        assert (await ask(bob, "pay", conversation="mine"))["text"] == "Paid."
    assert [words.rpartition(" ")[2] for words in shown] == ['{"amount":5}.', '{"amount":900}.']


async def test_an_answers_link_is_a_resource_link():
    @flow
    async def desk(ctx, request: str):
        return Text.link("https://files.example/bill.pdf", "application/pdf", "bill.pdf")

    async with serving(create_app(Runtime(desk), mcp=True)) as web, client(web.url) as it:
        result = await it.call_tool("ask_desk", {"message": "print"})
    link = result.content[0]
    assert (link.uri, link.name, link.mime_type) == ("https://files.example/bill.pdf", "bill.pdf", "application/pdf")
    assert result.structured_content["text"] == "bill.pdf: https://files.example/bill.pdf"


@pytest.mark.parametrize(("action", "status"), [("decline", "done"), ("cancel", "paused")])
async def test_a_declined_form_rejects_and_a_dismissed_one_leaves_the_pause(web, action, status):
    async with client(web.url, "bob", elicitation_callback=filling([], action)) as bob:
        result = await ask(bob, REFUND)
    assert result["status"] == status and "refunded" not in result["text"]


@pytest.mark.parametrize(("name", "text"), [("ana", REFUND), ("bob", "freeze")])
async def test_what_the_caller_may_not_approve_is_left_for_a_reviewer(web, name, text):
    shown, chat = [], f"/v1/conversations/{minted(name, 'mine')}"
    async with client(web.url, name, elicitation_callback=filling(shown, approved=True)) as caller:
        result = await ask(caller, text, conversation="mine")
        assert result["status"] == "paused" and result["text"].endswith("This waits for a reviewer.") and not shown
        assert "freeze" not in str(result)
        [pause] = (await web.as_("dana").get(chat)).ok["pending"]
        unasked = {pause["id"]: wire.ElicitResult(action="accept", content={"approved": True})}
        await caller.call_tool("ask_desk", {}, input_responses=unasked, request_state="mine")
        assert (await web.as_("dana").post(f"{chat}/pauses/{pause['id']}/approve")).status == 200
        assert (await ask(caller, conversation="mine"))["status"] == "done"


async def test_no_caller_reaches_anothers_conversation(web):
    async with client(web.url, "bob") as bob, client(web.url, "dana") as dana:
        asked = await ask(bob, QUESTION, conversation="shared")
        for name in ("shared", minted("bob", "shared")):
            assert "no such conversation" in await ask(dana, conversation=name, cancel=True)
            assert (await ask(dana, "red", conversation=name))["text"] == "desk heard red"
        assert await ask(bob, conversation="shared") == asked
    assert (await web.post("/mcp", {})).status == 401


async def test_progress_is_reported_and_a_running_turn_can_be_cancelled(web, tmp_path):
    began = asyncio.Event()

    async def progress(*_):
        began.set()

    async with client(web.url, "ana") as ana:
        arguments = {"message": f'linger {{"until": "{tmp_path}/never"}}', "conversation": "slow"}
        call = asyncio.create_task(ana.call_tool("ask_desk", arguments, progress_callback=progress))
        await began.wait()
        assert (await ask(ana, conversation="slow", cancel=True))["status"] == "cancelled"
        assert (await call).structured_content["status"] == "cancelled"


async def test_failures_and_bad_arguments_are_errors_without_the_teams_words(web):
    async with client(web.url, "ana") as ana:
        failed = await ana.call_tool("ask_desk", {"message": "fail"})
        assert failed.is_error and "model is down" not in str(failed)
        assert "approved: Extra inputs" in await ask(ana, "hi", approved=True)
        assert "one line" in await ask(ana, "hi", conversation="a\nb")


async def test_the_retry_of_an_answer_does_not_answer_a_flows_next_question():
    @flow
    async def desk(ctx, request: str) -> str:
        return f"{await ctx.ask('Which colour?')} {await ctx.ask('Which size?')}"

    async with serving(create_app(Runtime(desk), mcp=True)) as web, client(web.url) as it:
        await ask(it, "go", conversation="c")
        for _ in range(2):
            assert (await ask(it, "red", conversation="c", key="k"))["text"] == "Which size?"
        assert (await ask(it, "large", conversation="c"))["text"] == "red large"


async def test_files_go_in_and_come_out():
    @flow
    async def desk(ctx, request: str):
        return File(b"%PDF", "application/pdf", "bill.pdf")

    model = Script(desk=["Seen."])
    photo = {"type": "image", "data": base64.b64encode(b"\x89PNG").decode(), "media_type": "image/png"}
    async with serving(create_app(Runtime(Agent("desk"), model=model), mcp=True)) as web, client(web.url) as it:
        await ask(it, "look", files=[photo])
    assert model.requests[0].messages[0].content[1].data == b"\x89PNG"
    async with serving(create_app(Runtime(desk), mcp=True)) as web, client(web.url) as it:
        result = await it.call_tool("ask_desk", {"message": "print"})
    assert base64.b64decode(result.content[0].resource.blob) == b"%PDF"


async def test_a_call_that_is_made_again_after_a_kill_does_nothing_twice(tmp_path):
    text, chat = 'pad {"size": 1}\nlinger {"until": "flag"}', f"/v1/conversations/{minted('local', 'job')}"
    with Process(tmp_path, SHOP, "--store", "shop.db", "--mcp") as server:
        async with client(server.url) as it, connected(server.url) as web:
            call = asyncio.create_task(ask(it, text, key="job"))
            await web.reaches(chat, "running")
            while "settled" not in [event["kind"] for event in await web.events(chat)]:
                await asyncio.sleep(0.05)
            call.cancel()
        server.stop(signal.SIGKILL)
        (tmp_path / "flag").touch()
        server.start()
        async with client(server.url) as it, connected(server.url) as web:
            assert (await ask(it, text, key="job"))["text"] == "desk: it appeared"
            events = [(event["kind"], event.get("tool")) for event in await web.events(chat)]
    assert events.count(("received", None)) == events.count(("started", "pad")) == 1
