"""An agent that runs elsewhere keeps its guarantees on every backend."""

import asyncio

import pytest

pytest.importorskip("a2a", reason="the 'a2a' extra is not installed")

from segue import Agent, File, delegate, detour, handoff
from segue.a2a import remote
from segue.testing import FunctionModel
from tests.a2a.test_remote import desk, following, plain


@pytest.fixture
async def server():
    async with plain() as server:
        yield server


@pytest.fixture
def open_chat(start, server):
    async def open_chat(edge, beside=False, **options):
        root = Agent("desk", tools=[edge(remote(server.url, name="far"), **options)])
        return (await start(root, model=FunctionModel(desk), beside=beside)).conversation("chat")

    return open_chat


@pytest.mark.parametrize("edge", [handoff, detour, delegate])
async def test_its_question_is_answered_in_the_same_task_after_a_restart(open_chat, server, edge):
    [pause] = (await (await open_chat(edge)).send("far ask")).pending
    turn = await (await open_chat(edge)).answer(pause.id, "two", by="ana")
    assert "did two" in turn.text
    first, second = server.messages
    assert first.task_id == second.task_id


@pytest.mark.parametrize("verb", ["wait", "ask"])
async def test_a_cancel_from_another_process_reaches_it(open_chat, server, verb):
    chat = await open_chat(delegate)
    sent = asyncio.create_task(chat.send(f"far {verb}"))
    await (following(chat) if verb == "wait" else sent)
    assert (await (await open_chat(delegate, beside=True)).cancel()).status == "cancelled"
    await sent
    assert server.cancelled == [server.messages[0].task_id]


async def test_files_go_both_ways(open_chat, server):
    chat = await open_chat(handoff)
    await chat.send("far away")
    await chat.send(["sign", File(b"%PDF", "application/pdf", "a.pdf")])
    assert server.messages[-1].parts[1].raw == b"%PDF"
    assert (await chat.transcript())[-1].parts[1].name == "a.pdf"


@pytest.mark.parametrize("options", [{"background": True}, {"queue": "segue"}], ids=str)
async def test_it_works_in_the_background_and_on_a_queue(open_chat, server, options):
    chat = await open_chat(delegate, **options)
    await chat.send("far book")
    assert "did book" in (await chat.wait()).text
    assert server.heard == ["book"]
