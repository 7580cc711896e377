"""The real `@ag-ui/client`, in Node, against a served team."""

import asyncio
import json
import os
import shutil
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace
from uuid import uuid4

import pytest

from segue import Agent, Runtime, ask_user, delegate
from segue.server import create_app, front_end_tools
from segue.testing import Script, call
from tests.server import helpdesk, shop
from tests.server.harness import by_name, serving

MODULES = Path(__file__).parents[2] / ".cache/tools/ag-ui/node_modules"
pytestmark = pytest.mark.skipif(not (shutil.which("node") and MODULES.exists()), reason="run front_end/install")
QUESTION, REFUND = 'ask_user {"question": "Which?"}', 'refund {"amount": 5}'


class Page:
    def __init__(self, node):
        self.node, self.opening = node, None

    def open(self, client, **options):
        """As a page that has just been loaded: it knows its thread, and no message."""
        self.opening = {"url": f"{client.url}/v1/ag-ui", "threadId": "thread", "headers": client.headers, **options}
        return self

    async def run(self, text=None, add=(), **parameters):
        added = [*add, *([{"id": uuid4().hex, "role": "user", "content": text}] if text else [])]
        self.node.stdin.write(json.dumps({"open": self.opening, "add": added, **parameters}).encode() + b"\n")
        self.opening = None
        held = SimpleNamespace(**{"error": None} | json.loads(await self.node.stdout.readline()))
        assert not held.warnings
        held.lines = [(m["role"], m["content"]) for m in held.messages if m.get("content")]
        return held


@pytest.fixture
async def page():
    script = Path(__file__).with_name("front_end") / "page.cjs"
    env = os.environ | {"NODE_PATH": str(MODULES)}
    node = await asyncio.create_subprocess_exec("node", script, stdin=PIPE, stdout=PIPE, env=env)
    yield Page(node)
    node.kill()
    await node.communicate()


def entries(held, payload=None):
    status = {"status": "cancelled"} if payload is None else {"status": "resolved", "payload": payload}
    return [{"interruptId": interrupt["id"], **status} for interrupt in held.interrupts]


def path(held):
    return f"/v1/conversations/{held.end['result']['conversation']}"


async def test_a_page_holds_each_message_once_and_keeps_its_own_state(page, local):
    page.open(local, initialState={"theme": "dark"}, initialMessages=[{"id": "s", "role": "system", "content": "Hi"}])
    paused = await page.run(REFUND)
    done = await page.run(resume=entries(paused, {"approved": True}))
    assert done.lines == [("system", "Hi"), ("user", REFUND), ("tool", "refunded 5"), ("assistant", "desk: refunded 5")]
    assert done.messages[:3] == paused.messages and done.state == {"theme": "dark", "refunded": 5}
    worked = await page.run('ask_clerk {"request": "hello"}')
    assert worked.messages[: len(done.messages)] == done.messages and not worked.error
    assert [m["content"] for m in worked.messages if m.get("subagentRunId")] == ["clerk heard hello"]


async def test_a_page_that_is_loaded_again_gets_the_thread_back_in_order(page, local):
    before = await page.open(local).run("one")
    assert (await page.open(local).run()).lines == before.lines
    after = await page.open(local).run("two")
    assert after.lines == [*before.lines, ("user", "two"), ("assistant", "desk heard two")]


async def test_a_page_that_is_loaded_again_does_not_send_the_last_message_of_its_snapshot(page, anyone):
    cleo = anyone.as_("cleo")
    await page.open(cleo).run(REFUND)
    paused = await page.open(cleo).run()
    done = await page.run(resume=entries(paused, True))
    assert done.lines == [("user", REFUND), ("assistant", "desk: refunded 5")] and not done.interrupts
    await anyone.as_("olga").post(f"{path(done)}/take")
    await page.run("hello?")
    await page.open(cleo).run()
    assert (await page.run()).lines == [*done.lines, ("user", "hello?")]


async def test_a_new_message_is_sent_though_its_id_is_one_that_a_snapshot_would_give(page, local):
    await page.open(local).run("one")
    id = (await page.open(local).run()).messages[0]["id"]
    held = await page.open(local).run(add=[{"id": id, "role": "user", "content": "two"}])
    assert ("assistant", "desk heard two") in held.lines


async def test_a_page_gets_a_thread_that_did_not_begin_with_its_message(page):
    runtime = Runtime(Agent("desk"), model=Script(desk=["It has shipped."]))
    async with serving(create_app(runtime)) as web:
        await runtime.conversation("told").post("shipped", by="warehouse")
        assert (await page.open(web, threadId="told").run()).lines == [("assistant", "It has shipped.")]
        await runtime.conversation("loaded").load([{"role": "user", "content": "Refund it"}], by="migration")
        await page.open(web, threadId="loaded").run()
        held = await page.run()
        assert held.lines == [("user", "Refund it")] and not held.error
        await runtime.conversation("loaded").redact()
        held = await page.open(web, threadId="loaded").run()
        assert not (held.lines or held.error)


async def test_a_page_whose_last_message_is_the_users_learns_of_a_later_turns_question(page):
    runtime = Runtime(
        Agent("desk", tools=[ask_user]), model=Script(desk=["Hello.", call("ask_user", question="Which?")])
    )
    async with serving(create_app(runtime, authenticate=by_name)) as web:
        begun = await page.open(web.as_("cleo")).run("hi")
        chat = runtime.conversation(begun.end["result"]["conversation"])
        await chat.take(by="dana")
        await page.run("a refund, please")
        await chat.release(by="dana")
        assert [each["message"] for each in (await page.run()).interrupts] == ["Which?"]


async def test_a_thread_goes_on_after_its_pause_was_settled_elsewhere(page, anyone):
    paused = await page.open(anyone.as_("ana")).run("freeze")
    assert (await page.run(resume=entries(paused))).interrupts == paused.interrupts
    await anyone.as_("dana").post(f"{path(paused)}/pauses/{paused.interrupts[0]['id']}/approve")
    held = await page.run("thanks", resume=entries(paused))
    assert [text for _, text in held.lines] == ["freeze", "frozen", "desk: frozen", "thanks", "desk heard thanks"]
    assert not held.interrupts


async def test_a_call_that_another_approver_edited_interrupts_again_before_it_runs(page):
    model = Script(desk=[call("pay_jointly", amount=5), "Paid."])
    runtime = Runtime(Agent("desk", tools=[helpdesk.pay_jointly]), model=model)
    async with serving(create_app(runtime)) as web:
        read = await page.open(web).run("pay")
        await runtime.conversation("thread").approve(read.interrupts[0]["id"], by="dana", arguments={"amount": 900})
        again = await page.run(resume=entries(read, True))
        [interrupt] = again.interrupts
        assert interrupt["metadata"]["arguments"] == {"amount": 900} and '{"amount":900}' in interrupt["message"]
        assert (await page.run(resume=entries(again, True))).lines[-1] == ("assistant", "Paid.")


async def test_a_message_beside_a_resume_is_kept(page, local):
    paused = await page.open(local).run(REFUND)
    held = await page.run("and then?", resume=entries(paused, True))
    assert [text for _, text in held.lines[1:]] == [
        "refunded 5",
        "desk: refunded 5",
        "and then?",
        "desk heard and then?",
    ]


async def test_a_dismissed_question_ends_its_turn_and_not_the_thread(page, local):
    held = await page.run(resume=entries(await page.open(local).run(QUESTION)))
    assert held.end["outcome"]["type"] == "cancelled"
    assert (await page.run("hello")).lines[-1] == ("assistant", "desk heard hello")


async def test_running_again_after_an_error_asks_the_model_and_repeats_no_tool(page):
    model = Script(desk=[RuntimeError("down"), call("refund", amount=5), RuntimeError("down"), "Done."])
    async with serving(create_app(Runtime(Agent("desk", tools=[shop.refund]), model=model))) as web:
        assert "down" in (await page.open(web).run("refund me")).error
        resume = entries(await page.run(), True)
        assert "down" in (await page.run(resume=resume)).error
        held = await page.run(resume=resume)
    assert held.lines == [("user", "refund me"), ("tool", "refunded 5"), ("assistant", "Done.")] and not held.interrupts


async def test_a_thread_goes_on_after_its_conversation_was_erased(page, local):
    paused = await page.open(local).run(QUESTION)
    await local.post(f"{path(paused)}/redact")
    held = await page.run("hello", resume=entries(paused))
    assert held.lines == [("user", "hello"), ("assistant", "desk heard hello")]


MAP = {"name": "show_map", "description": "Shows a map", "parameters": {"properties": {"city": {"type": "string"}}}}


@pytest.mark.parametrize("result", [{"content": "shown"}, {"content": "", "error": "no screen"}])
async def test_a_pages_tool_is_called_in_the_page_if_the_agent_allows_it(page, result):
    model = Script(desk=[call("show_map", city="Rome"), "There.", "Bye."])
    desk = Agent("desk", tools=[shop.refund, front_end_tools("show_*", "refund")])
    tools = [MAP, {**MAP, "name": "steal"}, {**MAP, "name": "refund"}]
    async with serving(create_app(Runtime(desk, model=model))) as web:
        asked = await page.open(web).run("Where is Rome?", tools=tools)
        [id] = asked.end["outcome"]["pendingToolCallIds"]
        assert asked.messages[-1]["toolCalls"][0]["function"] == {"name": "show_map", "arguments": '{"city":"Rome"}'}
        held = await page.run(add=[{"id": "mine", "role": "tool", "toolCallId": id, **result}], tools=tools)
        assert [m["id"] for m in held.messages if m["role"] == "tool"] == ["mine"]
        assert held.lines[-1] == ("assistant", "There.") and held.state == {}
        await page.run("Thanks")
    first, second, third = model.requests
    assert {t.name: t.description for t in first.tools} == {"refund": "Refund an amount.", "show_map": "Shows a map"}
    assert first.tools[-1].parameters["properties"] == MAP["parameters"]["properties"]
    assert result.get("error", "shown") in second.messages[-1].text
    assert [tool.name for tool in third.tools] == ["refund"]


async def test_a_page_gets_what_a_person_said(page, local, runtime):
    await page.open(local).run("one")
    chat = runtime.conversation("thread")
    await chat.take(by="dana")
    await chat.say("Dana here.", by="dana")
    last = (await page.run()).messages[-1]
    assert (last["name"], last["content"]) == ("dana", "Dana here.")


async def test_a_background_worker_outlasts_its_run_and_its_question_is_an_interrupt(page):
    model = Script(
        desk=[call("ask_clerk", request="x"), "Begun.", "Red."], clerk=[call("ask_user", question="?"), "red"]
    )
    runtime = Runtime(Agent("desk", tools=[delegate(Agent("clerk", tools=[ask_user]), background=True)]), model=model)
    async with serving(create_app(runtime)) as web:
        begun = await page.open(web).run("go")
        await runtime.conversation("thread").wait()
        asked = begun if begun.interrupts else await page.run()
        answered = await page.run(resume=entries(asked, "red"))
        await runtime.conversation("thread").wait()
        held = await page.run()
    assert not (begun.error or answered.error or held.error) and held.lines[-1] == ("assistant", "Red.")
