"""The official A2A client against a served team."""

import asyncio
import signal
from contextlib import aclosing, asynccontextmanager
from urllib.parse import quote
from uuid import uuid4

import pytest

pytest.importorskip("a2a", reason="the 'a2a' extra is not installed")

import httpx
from a2a import types as wire
from a2a.client import ClientConfig, create_client
from a2a.utils import errors
from fastapi import FastAPI

from segue import Agent, Budget, File, Image, Runtime, Text, ask_user, delegate, flow, handoff
from segue.a2a._parts import data_part, from_parts, to_parts, value_of
from segue.server import Limits, create_app
from segue.testing import FunctionModel, Script, call
from tests.server import helpdesk, shop
from tests.server.harness import SHOP, Process, by_name, connected, serving

WORKING, WAITING = wire.TaskState.TASK_STATE_WORKING, wire.TaskState.TASK_STATE_INPUT_REQUIRED
DONE, FAILED = wire.TaskState.TASK_STATE_COMPLETED, wire.TaskState.TASK_STATE_FAILED
CANCELLED = wire.TaskState.TASK_STATE_CANCELED
QUESTION = 'ask_user {"question": "Which colour?"}'


def message(*parts, **fields):
    made = [wire.Part(text=p) if isinstance(p, str) else data_part(p) if isinstance(p, dict) else p for p in parts]
    return wire.Message(message_id=uuid4().hex, role=wire.Role.ROLE_USER, parts=made, **fields)


class Peer:
    def __init__(self, client):
        self.client = client

    async def send(self, given, **configuration):
        request = wire.SendMessageRequest(message=given, configuration=configuration)
        return [reply async for reply in self.client.send_message(request)]

    async def say(self, *parts, **fields):
        return (await self.send(message(*parts, **fields)))[0].task

    async def get(self, task):
        return await self.client.get_task(wire.GetTaskRequest(id=task.id))

    async def cancel(self, task):
        return await self.client.cancel_task(wire.CancelTaskRequest(id=task.id))

    async def list(self, **filters):
        return await self.client.list_tasks(wire.ListTasksRequest(**filters))


@asynccontextmanager
async def peer(url, token=None, binding="JSONRPC", streaming=False):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with httpx.AsyncClient(headers=headers, timeout=90, trust_env=False) as http:
        config = ClientConfig(httpx_client=http, streaming=streaming, supported_protocol_bindings=[binding])
        yield Peer(await create_client(url, config))


@asynccontextmanager
async def peer_of(root, streaming=False, **options):
    async with serving(create_app(Runtime(root, **options), a2a=True)) as web, peer(web.url, streaming=streaming) as it:
        yield it


@pytest.fixture
async def web(runtime):
    async with serving(create_app(runtime, authenticate=by_name, a2a=True)) as client:
        yield client


@pytest.fixture
async def bob(web):
    async with peer(web.url, "bob") as it:
        yield it


def answer(task):
    assert task.status.state == DONE, task
    return from_parts(task.artifacts[0].parts)


def pauses(task):
    assert task.status.state == WAITING, task
    return [pause for part in task.status.message.parts[1:] for pause in value_of(part)["pauses"]]


def path(task):
    return f"/v1/conversations/{quote(task.metadata['conversation'], safe='')}"


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_a_context_is_one_conversation_and_a_question_keeps_its_task(web, binding):
    async with peer(web.url, "ana", binding) as ana:
        first = await ana.say("hello", context_id="tenant/4.2")
        assert (answer(first), first.context_id) == ("desk heard hello", "tenant/4.2")
        asked = await ana.say(QUESTION, context_id=first.context_id)
        assert asked.status.message.parts[0].text == pauses(asked)[0]["text"] == "Which colour?"
        assert (await ana.get(asked)).status.state == WAITING
        answered = await ana.say("red", task_id=asked.id)
        assert (answered.id, answer(answered)) == (asked.id, "desk: red")
        assert await ana.get(first) == first
        assert (await web.as_("ana").get(f"{path(first)}/summary")).ok["turns"] == 2
        with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
            await ana.say("blue", task_id=asked.id)


async def test_an_answer_that_names_only_the_context_opens_no_new_task(bob):
    asked = await bob.say(QUESTION)
    assert (await bob.say("red", context_id=asked.context_id)).id == asked.id


async def test_a_repeated_message_runs_nothing_again(bob, web):
    first = message("hello")
    [once], [twice] = await bob.send(first), await bob.send(first)
    assert once == twice and once.task.history[0].message_id == first.message_id
    asked = await bob.say(QUESTION, context_id=once.task.context_id)
    reply = message("red", task_id=asked.id)
    assert await bob.send(reply) == await bob.send(reply)
    assert [e["kind"] for e in await web.as_("bob").events(path(asked))].count("received") == 3


async def test_a_stream_gives_the_answer_once_in_pieces():
    async with peer_of(Agent("desk"), streaming=True, model=Script(desk=["One two three."])) as it:
        first, *chunks, last = await it.send(message("count"))
    assert (first.task.status.state, last.status_update.status.state) == (WORKING, DONE)
    updates = [chunk.artifact_update for chunk in chunks]
    assert "".join(update.artifact.parts[0].text for update in updates) == "One two three."
    assert len(updates) > 1 and [update.append for update in updates] == [False] + [True] * (len(updates) - 1)
    assert updates[-1].last_chunk


async def test_a_stream_ends_at_a_pause_and_a_subscriber_hears_the_rest(web):
    async with peer(web.url, "bob", streaming=True) as bob:
        first, *_, last = await bob.send(message(f'{QUESTION}\nrefund {{"amount": 5}}'))
        question, approval = sorted(pauses(last.status_update), key=lambda pause: pause["kind"], reverse=True)
        async with aclosing(bob.client.subscribe(wire.SubscribeToTaskRequest(id=first.task.id))) as heard:
            assert (await anext(heard)).task.status.state == WAITING
            await bob.send(message({"pause": question["id"], "answer": "red"}, task_id=first.task.id))
            await web.as_("dana").post(f"{path(first.task)}/pauses/{approval['id']}/approve")
            states = [each.status_update.status.state async for each in heard if each.HasField("status_update")]
    assert states == [WAITING, WORKING, DONE]


async def test_a_task_goes_on_when_its_reader_leaves(web, tmp_path, caplog):
    given = message(f'linger {{"until": "{tmp_path}/flag"}}')
    request = wire.SendMessageRequest(message=given)
    async with peer(web.url, "bob", streaming=True) as bob, aclosing(bob.client.send_message(request)) as heard:
        task = (await anext(heard)).task
    async with peer(web.url, "bob") as bob:
        assert (await bob.get(task)).status.state == WORKING
        (tmp_path / "flag").touch()
        assert answer((await bob.send(given))[0].task) == "desk: it appeared"
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_files_go_in_and_come_out():
    @flow
    async def printer(ctx, request: str):
        return File(b"%PDF", "application/pdf", "bill.pdf")

    model = Script(desk=["Seen."])
    photo = wire.Part(raw=b"\x89PNG", media_type="image/png", filename="me.png")
    async with peer_of(Agent("desk"), model=model) as it:
        assert (await it.say("look", photo, {"n": 1})).history[0].parts[1] == photo
    _, image, data = model.requests[0].messages[0].content
    assert (type(image), image.data, data.text) == (Image, b"\x89PNG", '{"n": 1}')
    async with peer_of(printer) as it:
        assert answer(await it.say("print")) == (File(b"%PDF", "application/pdf", "bill.pdf"),)


async def test_a_link_goes_in_as_words_and_comes_out_as_a_link_and_is_never_fetched():
    asked = []

    async def site(scope, receive, send):
        asked.extend([scope] * (scope["type"] == "http"))

    model = Script(desk=["Seen."])
    async with serving(site) as web:
        link = wire.Part(url=f"{web.url}/bill.pdf", media_type="application/pdf", filename="bill.pdf")

        @flow
        async def printer(ctx, request: str):
            return ["Here.", Text.link(link.url, "application/pdf", "bill.pdf")]

        async with peer_of(Agent("desk"), model=model) as it:
            task = await it.say(link, wire.Part(url="file:me.png"))
        async with peer_of(printer) as it:
            assert list((await it.say("print")).artifacts[0].parts) == [wire.Part(text="Here."), link]
    assert list(task.history[0].parts) == [link, wire.Part(text="file:me.png")]
    assert model.requests[0].messages[0].text == f"bill.pdf: {link.url}\nfile:me.png" and not asked


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_a_turn_that_only_talked_may_be_answered_as_a_message(runtime, binding):
    async with serving(create_app(runtime, a2a=True, a2a_messages=True)) as web, peer(web.url, None, binding) as it:
        hello = message("hello")
        [reply] = await it.send(hello)
        assert (from_parts(reply.message.parts), reply.message.task_id) == ("desk heard hello", "")
        assert await it.send(hello) == [reply]
        context = reply.message.context_id
        assert answer(await it.say('pad {"size": 1}', context_id=context)) == "desk: x"
        asked = await it.say(QUESTION, context_id=context)
        assert answer(await it.say("red", task_id=asked.id)) == "desk: red"
        assert (await it.say("fail", context_id=context)).status.state == FAILED
        assert (await it.send(message("hi"), return_immediately=True))[0].HasField("task")
        assert (await web.get(f"{path(reply.message)}/summary")).ok["turns"] == 4


async def test_a_flow_is_answered_by_a_message_and_its_value_is_data():
    @flow
    async def order(ctx, request: str) -> dict:
        return {"colour": await ctx.ask("Which colour?"), "count": 2}

    async with peer_of(order) as it:
        task = await it.say("red", task_id=(await it.say("go")).id)
    assert value_of(task.artifacts[0].parts[0]) == {"colour": "red", "count": 2}


async def test_the_retry_of_an_answer_does_not_answer_a_flows_next_question():
    @flow
    async def order(ctx, request: str) -> str:
        return f"{await ctx.ask('Which colour?')} {await ctx.ask('Which size?')}"

    async with peer_of(order) as it:
        task = await it.say("go")
        red = message("red", task_id=task.id)
        for _ in range(2):
            assert [pause["text"] for pause in pauses((await it.send(red))[0].task)] == ["Which size?"]
        assert answer(await it.say("large", task_id=task.id)) == "red large"
        assert answer((await it.send(red))[0].task) == "red large"


@pytest.mark.parametrize("text", ['{"id": 9007199254740993}', "[" * 40 + "]" * 40])
def test_json_that_a_data_part_would_spoil_stays_text(text):
    assert [part.text for part in to_parts(text, True)] == [text]


async def test_an_approval_takes_a_plain_yes_from_a_caller_with_the_right(web, bob):
    async with peer(web.url, "ana") as ana:
        task = await ana.say('refund {"amount": 5}')
        with pytest.raises(errors.UnsupportedOperationError, match="'confirm'"):
            await ana.say({"pause": pauses(task)[0]["id"], "approved": True}, task_id=task.id)
    task = await bob.say('refund {"amount": 5}')
    [pause] = pauses(task)
    assert (pause["tool"], pause["arguments"], pause["verbs"]) == ("refund", {"amount": 5}, ["approve", "reject"])
    with pytest.raises(errors.InvalidParamsError):
        await bob.say({"pause": pause["id"], "approved": "yes"}, task_id=task.id)
    for _ in range(2):
        done = await bob.say({"pause": pause["id"], "approved": True, "editedArgs": {"amount": 4}}, task_id=task.id)
        assert answer(done).startswith("desk: refunded 4")
    assert [e["kind"] for e in await web.as_("bob").events(path(task))].count("started") == 1


@pytest.mark.parametrize("by", ["id", "seen"])
async def test_a_call_that_another_approver_edited_is_not_approved_unread(by):
    model = Script(desk=[call("pay_jointly", amount=5), "Paid."])
    runtime = Runtime(Agent("desk", tools=[helpdesk.pay_jointly]), model=model)
    async with serving(create_app(runtime, authenticate=by_name, a2a=True)) as web, peer(web.url, "bob") as bob:
        task = await bob.say("pay")
        [read] = pauses(task)
        await web.as_("dana").post(f"{path(task)}/pauses/{read['id']}/approve", {"arguments": {"amount": 900}})
        for more in ({}, {"seen": {"amount": 5}}):
            with pytest.raises(errors.UnsupportedOperationError, match="edited after you read"):
                await bob.say({"pause": read["id"], "approved": True, **more}, task_id=task.id)
        [edited] = pauses(await bob.get(task))
        yes = {"pause": edited["id"]} if by == "id" else {"pause": read["id"], "seen": edited["arguments"]}
        for _ in range(2):
            assert answer(await bob.say({**yes, "approved": True}, task_id=task.id)) == "Paid."
    assert model.requests[-1].messages[-1].text.startswith("paid 900")


async def test_a_confined_caller_may_approve_a_call_and_not_edit_it(web):
    async with peer(web.url, "cleo") as cleo:
        task = await cleo.say('refund {"amount": 5}')
        yes = {"pause": pauses(task)[0]["id"], "approved": True}
        with pytest.raises(errors.UnsupportedOperationError, match="confined"):
            await cleo.say({**yes, "editedArgs": {"amount": 9}}, task_id=task.id)
        assert answer(await cleo.say(yes, task_id=task.id)) == "desk: refunded 5"


async def test_a_held_pause_needs_input_shows_nothing_and_keeps_a_message_for_later(web, bob):
    task = await bob.say("freeze")
    assert pauses(task) == [] and task.status.message.parts[0].text == "This waits for a reviewer."
    [held] = (await web.as_("dana").get(path(task))).ok["pending"]
    for part in ({"pause": held["id"], "approved": True}, "well?"):
        assert (await bob.say(part, task_id=task.id)).status.state == WAITING
    await web.as_("dana").post(f"{path(task)}/pauses/{held['id']}/approve")
    assert answer(await bob.get(task)) == "desk heard well?"


async def test_no_result_or_error_of_the_teams_crosses():
    model = Script(desk=[call("ask_clerk", request="x"), "Done.", RuntimeError(shop.SECRET)], clerk=[shop.SECRET])
    async with peer_of(Agent("desk", tools=[delegate(Agent("clerk"))]), streaming=True, model=model) as it:
        heard = await it.send(message("one", context_id="c")) + await it.send(message("two", context_id="c"))
        listed = await it.list(include_artifacts=True, history_length=9)
    assert [task.status.state for task in listed.tasks] == [FAILED, DONE]
    assert shop.SECRET not in f"{heard}{listed}"


@pytest.mark.parametrize("by", ["cancel", "decision", "text"])
async def test_a_task_lasts_as_long_as_the_background_work_that_it_began(by):
    def reply(request):
        last = request.messages[-1]
        if request.agent == "clerk":
            return f"It is {last.text}." if last.role == "tool" else call("ask_user", question="Which?")
        return (
            call("ask_clerk", request="x") if last.text == "go" else "Found." if "It is red" in last.text else "Begun."
        )

    desk = Agent("desk", tools=[delegate(Agent("clerk", tools=[ask_user]), background=True)])
    async with peer_of(desk, model=FunctionModel(reply)) as it:
        task = await it.say("go")
        [pause] = pauses(task)
        if by == "cancel":
            assert (await it.cancel(task)).status.state == CANCELLED
        else:
            part = "red" if by == "text" else {"pause": pause["id"], "answer": "red"}
            assert answer(await it.say(part, task_id=task.id)) == "Found."


@pytest.mark.parametrize("cancels", [False, True])
async def test_a_message_beside_background_work_has_its_own_answer_and_leaves_the_report_to_its_task(cancels):
    finish = asyncio.Event()

    async def reply(request):
        text = request.messages[-1].text
        if request.agent == "clerk":
            await finish.wait()
            return "It is red."
        return call("ask_clerk", request="x") if text == "go" else "Found." if "It is red" in text else f"Heard {text}"

    desk = Agent("desk", tools=[delegate(Agent("clerk"), background=True)])
    async with peer_of(desk, model=FunctionModel(reply)) as it:
        [first] = await it.send(message("go", context_id="c"), return_immediately=True)
        second = await it.say("hi", context_id="c")
        assert (await it.get(first.task)).status.state == WORKING
        if cancels:
            assert (await it.cancel(first.task)).status.state == CANCELLED
        else:
            finish.set()
            while (task := await it.get(first.task)).status.state == WORKING:
                await asyncio.sleep(0.05)
            assert answer(task) == task.history[-1].parts[0].text == "Found."
        assert answer(second) == answer(await it.get(second)) == "Heard hi"


async def test_a_decision_is_never_taken_for_the_users_words(bob):
    task = await bob.say('refund {"amount": 5}')
    with pytest.raises(errors.InvalidParamsError, match="no pause 'p-typo'"):
        await bob.say({"pause": "p-typo", "approved": True}, task_id=task.id)
    yes = {"pause": pauses(task)[0]["id"], "approved": True}
    for _ in range(2):
        done = await bob.say(yes, context_id=task.context_id)
        assert (done.id, answer(done)) == (task.id, "desk: refunded 5")


async def test_a_message_that_waits_for_its_turn_is_a_task_of_its_own(bob, tmp_path):
    slow = message(f'linger {{"until": "{tmp_path}/flag"}}', context_id="c")
    [first] = await bob.send(slow, return_immediately=True)
    [second] = await bob.send(message("next", context_id="c"), return_immediately=True)
    with pytest.raises(errors.TaskNotCancelableError, match="behind"):
        await bob.cancel(second.task)
    (tmp_path / "flag").touch()
    await bob.say("last", context_id="c")
    assert [answer(await bob.get(each.task)) for each in (first, second)] == ["desk: it appeared", "desk heard next"]


async def test_a_persons_words_are_in_the_history_and_their_note_is_not(bob, runtime):
    chat = runtime.conversation((await bob.say("hello", context_id="c")).metadata["conversation"])
    await chat.take(by="dana")
    task = await bob.say("anybody?", context_id="c")
    await chat.say("Dana here.", by="dana")
    await chat.release(by="dana", note=shop.SECRET)
    assert [each.parts[0].text for each in (await bob.get(task)).history] == ["anybody?", "Dana here."]


async def test_a_turn_that_its_budget_stopped_is_not_completed():
    async with peer_of(Agent("desk"), model=Script(desk=["So far."]), budget=Budget(model_calls=1)) as it:
        status = (await it.say("go")).status
    assert (status.state, status.message.parts[0].text) == (FAILED, "So far.")


async def test_a_cancel_stops_a_running_task_and_is_recorded(web, bob, tmp_path):
    [started] = await bob.send(message(f'linger {{"until": "{tmp_path}/never"}}'), return_immediately=True)
    assert started.task.status.state == WORKING
    assert (await bob.cancel(started.task)).status.state == CANCELLED
    assert [e["by"] for e in await web.as_("bob").events(path(started.task)) if e["kind"] == "cancelled"] == ["bob"]
    with pytest.raises(errors.TaskNotCancelableError):
        await bob.cancel(started.task)


@pytest.mark.parametrize("other", ["ana", "dana"])
async def test_no_caller_reaches_anothers_task(web, bob, other):
    task = await bob.say(QUESTION, context_id="shared")
    async with peer(web.url, other, streaming=True) as it:
        subscribed = it.client.subscribe(wire.SubscribeToTaskRequest(id=task.id))
        for attempt in (it.get(task), it.cancel(task), it.say("red", task_id=task.id), anext(subscribed)):
            with pytest.raises(errors.TaskNotFoundError):
                await attempt
        assert (await it.list()).total_size == (await it.list(context_id="shared")).total_size == 0
        for context in ("shared", task.metadata["conversation"]):
            assert path(await it.say("red", context_id=context)) != path(task)
    assert await bob.get(task) == task


async def test_tasks_are_listed_in_pages_until_they_are_erased(web, bob):
    tasks = [await bob.say(text) for text in ("one", "two", QUESTION)]
    page = await bob.list(page_size=2)
    rest = await bob.list(page_size=2, page_token=page.next_page_token)
    assert [task.id for task in (*page.tasks, *rest.tasks)] == [task.id for task in reversed(tasks)]
    assert [task.id for task in (await bob.list(status=WAITING)).tasks] == [tasks[2].id]
    assert (await web.as_("root").post(f"{path(tasks[0])}/redact")).status == 204
    with pytest.raises(errors.TaskNotFoundError):
        await bob.get(tasks[0])
    assert answer(await bob.say("anew", context_id=tasks[0].context_id)) == "desk heard anew"


async def test_the_card_is_public_and_the_rest_is_behind_the_gate():
    edges = [handoff(Agent("billing", description="Bills")), handoff(Agent("fraud"), when=lambda ctx: False)]
    runtime = Runtime(Agent("desk", description="Helps", instructions=shop.SECRET, tools=edges), model=Script())
    outer = FastAPI()
    outer.mount("/agents", create_app(runtime, authenticate=by_name, a2a=True, limits=Limits(body_bytes=500)))
    async with runtime, serving(outer) as web:
        card = (await web.get("/agents/.well-known/agent-card.json")).ok
        assert {skill["id"]: skill["description"] for skill in card["skills"]} == {"desk": "Helps", "billing": "Bills"}
        assert card["supportedInterfaces"][0]["url"] == f"{web.url}/agents/a2a" and "bearer" in card["securitySchemes"]
        assert shop.SECRET not in str(card)
        for token, text, words in ((None, "hi", "Sign in"), ("ana", "x" * 500, "larger")):
            async with peer(f"{web.url}/agents", token) as it:
                with pytest.raises(errors.InvalidRequestError, match=words):
                    await it.say(text)


async def test_neither_protocol_is_served_unless_it_is_asked_for(local):
    assert {(await local.post(path, {})).status for path in ("/a2a", "/mcp", "/.well-known/agent-card.json")} == {404}


async def test_behind_a_proxy_the_card_names_the_public_address(tmp_path):
    headers = {"Host": "desk.example", "X-Forwarded-Proto": "https"}
    with Process(tmp_path, SHOP, "--a2a", "--allow-host", "desk.example", env={"SEGUE_TOKEN": "x" * 16}) as server:
        async with connected(server.url) as web:
            card = (await web.get("/.well-known/agent-card.json", headers=headers)).ok
    assert {each["url"] for each in card["supportedInterfaces"]} == {"https://desk.example/a2a"}


async def test_a_task_outlives_a_kill_and_nothing_is_done_twice(tmp_path):
    with Process(tmp_path, SHOP, "--store", "shop.db", "--a2a") as server:
        async with peer(server.url) as it, connected(server.url) as web:
            task = await it.say(f'refund {{"amount": 5}}\n{QUESTION}')
            ids = {pause["kind"]: pause["id"] for pause in pauses(task)}
            approval = message({"pause": ids["approval"], "approved": True}, task_id=task.id)
            await it.send(approval)
            long = message('linger {"until": "flag"}')
            [running] = await it.send(long, return_immediately=True)
            while "started" not in [event["kind"] for event in await web.events(path(running.task))]:
                await asyncio.sleep(0.05)
        server.stop(signal.SIGKILL)
        (tmp_path / "flag").touch()
        server.start()
        async with peer(server.url) as it, connected(server.url) as web:
            [again] = await it.send(long)
            assert (again.task.id, answer(again.task)) == (running.task.id, "desk: it appeared")
            await it.send(approval)
            assert answer(await it.say("red", task_id=task.id)) == "desk: red"
            for each in (task, running.task):
                assert (await web.get(f"{path(each)}/summary")).ok["turns"] == 1
            assert [event["tool"] for event in await web.events(path(task)) if event["kind"] == "started"] == ["refund"]


async def test_two_servers_on_one_database_share_their_tasks(postgres_url, tmp_path):
    apps = [create_app(shop.app(store=postgres_url), a2a=True) for _ in range(2)]
    async with serving(apps[0]) as a, serving(apps[1]) as b, peer(a.url) as one, peer(b.url) as other:
        asked = await one.say(QUESTION)
        assert answer(await other.say("red", task_id=asked.id)) == answer(await one.get(asked)) == "desk: red"
        [running] = await one.send(message(f'linger {{"until": "{tmp_path}/never"}}'), return_immediately=True)
        assert (await other.cancel(running.task)).status.state == CANCELLED
