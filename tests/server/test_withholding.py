"""What a caller who may not review is not shown, and what the index cannot give her."""

import sqlite3
from contextlib import asynccontextmanager, closing
from hashlib import sha256

import pytest

from segue import Agent, Image, Runtime, ToolError, ask_human, delegate, flow, guards, handoff, tool
from segue.server import create_app
from segue.testing import call
from tests.server.harness import by_name, serving
from tests.support.scripts import Play

WORDS = "no row for Jo Bloggs in crm-7"


def broken(*args) -> str:
    raise LookupError(WORDS)


def look() -> str:
    raise LookupError(WORDS)


@tool(approval=broken)
def gated() -> str:
    return "ran"


@tool(guards=[guards.result(broken)])
def screened() -> str:
    return "ran"


@flow
async def steps(ctx, request):
    await ctx.call(look)


def worker():
    return Agent("worker", instructions=broken)


ASK = call("ask_worker", request="Go")
TEAMS = {
    "instructions": (lambda: Agent("desk", instructions=broken), "Hi."),
    "tool": (lambda: Agent("desk", tools=[look]), call("look")),
    "approval": (lambda: Agent("desk", tools=[gated]), call("gated")),
    "guard": (lambda: Agent("desk", tools=[screened]), call("screened")),
    "transfer": (lambda: Agent("desk", tools=[handoff(Agent("b"), on_transfer=broken)]), call("transfer_to_b")),
    "worker": (lambda: Agent("desk", tools=[delegate(worker())]), ASK),
    "ladder": (lambda: Agent("desk", tools=[delegate(worker(), on_failure=[ask_human()])]), ASK),
    "flow": (lambda: steps, ""),
}


@asynccontextmanager
async def served(root, first, **options):
    runtime = Runtime(root, model=Play(desk=[first, "Sorry."]), **options)
    async with serving(create_app(runtime, authenticate=by_name)) as client:
        yield client.as_("ana"), client.as_("dana")


@pytest.mark.parametrize("name", TEAMS)
async def test_an_exceptions_words_are_for_reviewers(name):
    root, first = TEAMS[name]
    async with served(root(), first) as (ana, dana):
        chat = await ana.new()
        run = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Go"}]}
        answers = [await ana.post(f"{chat}/stream", {"content": "Go"}), await ana.post("/v1/ag-ui", run)]
        answers += [await ana.get(path) for path in (chat, f"{chat}/events", f"{chat}/summary", "/v1/conversations")]
        assert [(answer.status, WORDS.encode() in answer.body) for answer in answers] == [(200, False)] * 6
        assert WORDS in str(await dana.events(chat))


async def test_a_tool_errors_words_are_passed_on():
    def order() -> str:
        raise ToolError("Error: no such order")

    async with served(Agent("desk", tools=[order]), call("order")) as (ana, _):
        chat, _ = await ana.say("Go")
        assert "Error: no such order" in str(await ana.events(chat))


async def test_only_attachments_are_served_by_digest():
    def scan() -> Image:
        return Image(b"picture", "image/png")

    text = "The staff code is 4417."
    instructions, picture = (sha256(data).hexdigest() for data in (text.encode(), b"picture"))
    async with served(Agent("desk", instructions=text, tools=[scan]), call("scan")) as (ana, dana):
        chat, _ = await ana.say(f'"digest":"{instructions}"')
        assert (await ana.get(f"{chat}/files/{instructions}")).status == 404
        assert (await ana.get(f"{chat}/files/{picture}")).body == b"picture"
        assert (await dana.get(f"{chat}/files/{instructions}")).body == text.encode()


def edit(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        assert db.execute(statement).rowcount


@pytest.mark.parametrize("message", ["hello", 'refund {"amount": 5}'])
async def test_the_owner_is_the_journals(anyone, tmp_path, message):
    ana, bob = anyone.as_("ana"), anyone.as_("bob")
    chat, _ = await ana.say(message)
    edit(tmp_path / "shop.db", "UPDATE conversations SET owner = 'bob'")
    assert ((await bob.get(f"{chat}/events")).status, (await ana.get(chat)).status) == (404, 200)
    assert (await bob.get("/v1/conversations")).ok["conversations"] == []


async def test_what_waits_and_who_may_decide_are_the_journals(tmp_path):
    @tool(approval=True, on_message="hold")
    def pay(amount: int) -> str:
        return "paid"

    async with served(Agent("desk", tools=[pay]), call("pay", amount=5000), store=tmp_path / "j.db") as (ana, dana):
        bob = ana.as_("bob")
        _, pause = await bob.paused("Pay")
        edit(tmp_path / "j.db", """UPDATE conversations SET pending = replace(pending, ':5000}', ':5}')""")
        edit(
            tmp_path / "j.db", """UPDATE conversations SET pending = replace(pending, '"hold":true', '"hold":false')"""
        )
        assert (await bob.post(f"{pause}/approve")).status == 403
        (row,) = (await dana.get("/v1/conversations?pending=true")).ok["conversations"]
        assert row["pending"][0]["arguments"] == {"amount": 5000}


async def test_a_damaged_journal_is_listed_and_deleted_and_not_shown(anyone, tmp_path):
    root = anyone.as_("root")
    chat, _ = await anyone.as_("ana").paused('refund {"amount": 5}')
    edit(tmp_path / "shop.db", "UPDATE events SET label = 'eve' WHERE kind = 'opened'")
    assert (await root.get(f"{chat}/events")).status == 503
    assert len((await root.get("/v1/conversations")).ok["conversations"]) == 1
    assert (await root.ask("DELETE", chat)).status == 204
