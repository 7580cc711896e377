"""Several A2A tasks of one context, each with work of its own."""

import asyncio
import re
from collections import defaultdict

import pytest

from segue import Agent, Runtime, ask_user, delegate
from segue.server import create_app
from segue.testing import FunctionModel, Script, call
from tests.server.harness import serving
from tests.server.test_a2a import CANCELLED, WORKING, answer, message, pauses, peer, peer_of


class Bureau(FunctionModel):
    """Each word of a message is a background task to begin, or a call to make. A task ends when it is let go."""

    def __init__(self, **edge):
        super().__init__(self._reply)
        self.go = defaultdict(asyncio.Event)
        self.desk = Agent("desk", tools=[delegate(Agent("clerk", tools=[ask_user]), background=True, **edge), ask_user])

    async def _reply(self, request):
        last = request.messages[-1]
        if request.agent == "clerk":
            if last.text == "unsure":
                await self.go["unsure"].wait()
                return call("ask_user", question="Which?")
            await self.go[last.text].wait()
            return f"found-{last.text}"
        if last.role == "tool" or last.kind:
            return " ".join(re.findall(r"found-\w+", last.text)) or "Begun."
        if last.text == "think":
            await self.go["think"].wait()
        own = {"ask": call("ask_user", question="?"), "drop": call("manage_task", task="a", action="cancel")}
        return [own.get(word) or call("ask_clerk", request=word, task=word) for word in last.text.split()]


async def begun(it, text):
    [reply] = await it.send(message(text, context_id="c"), return_immediately=True)
    while len((await it.get(reply.task)).history) < 2 and text != "think":
        await asyncio.sleep(0.02)
    return reply.task


async def ended(it, task):
    while (task := await it.get(task)).status.state == WORKING:
        await asyncio.sleep(0.02)
    return task


@pytest.mark.parametrize("text", ["b", "b c", "b ask", "think"])
async def test_a_cancel_stops_its_own_tasks_work_and_no_other(text):
    bureau = Bureau()
    runtime = Runtime(bureau.desk, model=bureau)
    async with serving(create_app(runtime, a2a=True)) as web, peer(web.url) as it:
        kept, dropped = await begun(it, "a"), await begun(it, text)
        assert (await it.cancel(dropped)).status.state == CANCELLED
        tasks = (await runtime.conversation(kept.metadata["conversation"]).status()).tasks
        assert [task.name for task in tasks if task.status != "cancelled"] == ["a"]
        bureau.go["a"].set()
        assert answer(await ended(it, kept)) == "found-a"
        assert (await it.get(dropped)).status.state == CANCELLED


async def test_background_work_is_cancelled_beside_another_tasks_turn():
    bureau = Bureau()
    async with peer_of(bureau.desk, model=bureau) as it:
        dropped, kept = await begun(it, "a"), await it.say("ask", context_id="c")
        assert (await it.cancel(dropped)).status.state == CANCELLED
        assert answer(await it.say("red", task_id=kept.id)) == "Begun."


async def test_each_task_ends_with_its_own_report():
    bureau = Bureau()
    async with peer_of(bureau.desk, model=bureau) as it:
        for word, task in [(word, await begun(it, word)) for word in "ab"]:
            assert (await it.get(task)).status.state == WORKING
            bureau.go[word].set()
            assert answer(await ended(it, task)) == f"found-{word}"


async def test_one_tasks_question_neither_pauses_another_nor_gives_it_the_answer():
    bureau = Bureau()
    async with peer_of(bureau.desk, model=bureau) as it:
        working, asked = await begun(it, "a"), await it.say("ask", context_id="c")
        assert (await it.get(working)).status.state == WORKING
        assert (await it.say("red", context_id="c")).id == asked.id
        bureau.go["a"].set()
        assert answer(await ended(it, working)) == "found-a"


async def test_a_workers_question_is_its_own_tasks_while_another_works():
    bureau = Bureau()
    async with peer_of(bureau.desk, model=bureau) as it:
        first, second = await begun(it, "unsure"), await begun(it, "b")
        bureau.go["unsure"].set()
        assert [pause["text"] for pause in pauses(await ended(it, first))] == ["Which?"]
        assert (await it.get(second)).status.state == WORKING
        bureau.go["red"].set()
        assert answer(await it.say("red", task_id=first.id)) == "found-red"
        bureau.go["b"].set()
        assert (answer(await ended(it, second)), answer(await it.get(first))) == ("found-b", "found-red")


async def test_the_answer_to_a_question_that_a_notice_brought_gets_its_own_reply():
    model = Script(desk=["Hello.", call("ask_user", question="Ship it?"), "Shipped."])
    runtime = Runtime(Agent("desk", tools=[ask_user]), model=model)
    async with serving(create_app(runtime, a2a=True)) as web, peer(web.url) as it:
        first = await it.say("hi", context_id="c")
        await runtime.conversation(first.metadata["conversation"]).post("paid", by="bank")
        assert (await it.get(first)).history[-1].parts[0].text == "Ship it?"
        assert answer(await it.say("yes", context_id="c")) == "Shipped."
        assert answer(await it.get(first)) == "Hello."


async def test_a_task_whose_work_the_agent_dropped_is_not_cancelled():
    bureau = Bureau()
    async with peer_of(bureau.desk, model=bureau) as it:
        task = await begun(it, "a")
        await it.say("drop", context_id="c")
        assert answer(await ended(it, task)) == "Begun."


async def test_a_task_waits_for_background_work_that_it_began_after_an_approval():
    bureau = Bureau(approval=True)
    async with peer_of(bureau.desk, model=bureau) as it:
        task = await it.say("a")
        yes = message({"pause": pauses(task)[0]["id"], "approved": True}, task_id=task.id)
        await it.send(yes, return_immediately=True)
        while len((task := await it.get(task)).history) < 2:
            await asyncio.sleep(0.02)
        assert task.status.state == WORKING
        bureau.go["a"].set()
        assert answer(await ended(it, task)) == "found-a"
