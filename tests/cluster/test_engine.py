import asyncio
import os
import socket

import pytest

from segue import Agent, Busy, Context, DefinitionError, InvalidInput, NotFound, NotPending, Runtime, TurnFailed, tool
from segue._runtime.runtime import rebuilt
from segue.testing import call
from tests.support.postgres import connect, fresh_store
from tests.support.temporal import calls_then_echoes, reaches, until

pytest.importorskip("temporalio", reason="the 'temporal' extra is not installed")
from segue._stores.common import Outage
from segue._stores.postgres.mail import Mail
from segue.cluster import Temporal, Unavailable, Worker

desk = Agent("desk")


def mail(cluster):
    with connect(cluster.store) as db:
        return db.execute("SELECT conversation, request, answer FROM mail").fetchall()


async def kinds(chat, kind):
    return [event for event in await chat.events() if event.kind == kind]


@pytest.fixture
def lose_next_answer(monkeypatch):
    """Has an attempt fail after all of its work, so that Temporal makes another."""
    answer, losses = Mail.answer, []

    async def lossy(*arguments):
        if losses:
            raise losses.pop()
        return await answer(*arguments)

    monkeypatch.setattr(Mail, "answer", lossy)
    yield lambda: losses.append(Outage("the server went away"))
    assert not losses


@pytest.mark.parametrize("store", [None, "desk.db"])
def test_a_store_that_workers_cannot_share_is_refused(store):
    with pytest.raises(DefinitionError, match="postgresql://"):
        Runtime(store=store, engine=Temporal())


@pytest.mark.parametrize(
    "options",
    [{"address": "http://u:hunter2@host"}, {"queue": ""}, {"namespace": 5}, {"patience": "soon"}, {"client": "a:1"}],
)
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(DefinitionError) as caught:
        Temporal(**options)
    assert "hunter2" not in str(caught.value)


async def test_an_absent_server_or_namespace_is_named_and_nothing_is_left(cluster):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        absent = {"refused": Temporal(f"127.0.0.1:{deaf.getsockname()[1]}")}
        for cause, engine in {**absent, "not found": Temporal(cluster.address, namespace="nowhere")}.items():
            async with Runtime(desk, model="openai-chat:unused", store=cluster.store, engine=engine) as runtime:
                for attempt in (runtime.conversation().send("hi"), Worker(runtime).run()):
                    with pytest.raises(Unavailable, match=f"{cause}.*temporal server start-dev"):
                        await attempt
    assert mail(cluster) == []


async def test_deps_come_from_the_workers_factory_and_never_from_a_client(cluster):
    def whose(ctx: Context):
        return ctx.deps

    script = calls_then_echoes(call("whose"))
    await cluster.worker(Agent("desk", tools=[whose]), script=script, deps=lambda id, metadata: metadata["tenant"])
    client = await cluster.client()
    with pytest.raises(InvalidInput, match="factory"):
        await client.conversation(deps=object()).send("hi")
    assert (await client.conversation(metadata={"tenant": "acme"}).send("hi")).text == "acme"
    with pytest.raises(Exception, match="KeyError: 'tenant'"):
        await client.conversation().send("hi")


async def test_with_no_worker_a_client_gets_a_hint_and_in_the_end_an_error(cluster, caplog):
    patient, hasty = await cluster.client(patience=None), await cluster.client(patience=0)
    waiting = asyncio.create_task(patient.conversation("kept").send("hi"))
    with pytest.raises(Unavailable, match=f"withdrawn.*segue worker APP.*--queue {cluster.queue}"):
        await hasty.conversation("withdrawn").send("hi")
    await until(lambda: "No worker serves" in caplog.text)
    await cluster.worker(desk)
    assert (await waiting).text == "hello"
    await hasty.conversation("withdrawn").send("again")
    assert [event.text for event in await kinds(hasty.conversation("withdrawn"), "received")] == ["again"]


async def test_workers_on_another_store_are_found_out(cluster, monkeypatch):
    monkeypatch.setattr("segue.cluster._workflows._LINGER_SECONDS", 0.01)
    monkeypatch.setattr("segue.cluster._errand._LONGEST_LOOK", 0.2)
    await cluster.worker(desk)
    with fresh_store() as other, pytest.raises(Unavailable, match="same --store"):
        await (await cluster.client(store=other)).conversation().send("hi")


async def test_history_holds_no_content_grows_by_turns_and_is_closed_when_idle(cluster):
    def script(request):
        steps = int(request.messages[0].text.split()[-1])
        return call("look", word="secret") if len(request.messages) < 2 * steps else "secret answer"

    look = tool(lambda word: "secret result", name="look")
    runtime = await cluster.worker(Agent("desk", instructions="secret", tools=[look]), script=script)
    sizes = []
    turns = await asyncio.gather(*(runtime.conversation(id).send(f"secret {id}") for id in ("0", "25")))
    assert [turn.usage.tool_calls for turn in turns] == [0, 25]
    for id in ("0", "25"):
        workflow = await cluster.workflow(id)
        await workflow.result()
        events = (await workflow.fetch_history()).events
        assert not any(b"secret" in event.SerializeToString() for event in events)
        sizes.append(sum(event.HasField("activity_task_scheduled_event_attributes") for event in events))
    assert sizes == [1, 1]
    assert mail(cluster) == []


async def test_a_long_conversation_keeps_its_order_and_continues_as_new(cluster):
    """SEGUE_TEST_TURNS=2000 runs the long form."""
    count = int(os.environ.get("SEGUE_TEST_TURNS", "110"))
    chat = (await cluster.worker(desk, script=lambda request: request.messages[-1].text)).conversation("long")
    texts = [str(number) for number in range(30 + count)]
    assert [turn.text for turn in await asyncio.gather(*map(chat.send, texts[:30]))] == texts[:30]
    for text in texts[30:]:  # Messages that come together share one activity, and would not fill a workflow.
        assert (await chat.send(text)).text == text
    assert [event.text for event in await kinds(chat, "received")] == texts
    events = (await (await cluster.workflow("long")).fetch_history()).events
    assert events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert len(events) < 1500


@pytest.mark.parametrize("queued", [False, True])
async def test_a_ten_megabyte_result_reaches_the_client(cluster, queued):
    dump = tool(lambda: "x" * 10_000_000, name="dump", queue=cluster.queue if queued else None)
    await cluster.worker(Agent("desk", tools=[dump]), script=calls_then_echoes(call("dump")))
    assert len((await (await cluster.client()).conversation().send("dump it")).text) == 10_000_000


async def test_a_client_streams_long_and_repeated_text_and_the_turn_outlives_it(cluster):
    text = "same same same " + "é\0😀" * 4000
    await cluster.worker(desk, script=lambda request: text)
    chat = (await cluster.client()).conversation()
    events = [event async for event in chat.stream("hi")]
    assert "".join(event.text for event in events if event.kind == "delta") == text
    assert [event for event in events if event.kind != "delta"] == await chat.events()
    impatient = asyncio.create_task(chat.send("and again"))
    await asyncio.sleep(0.01)
    impatient.cancel()

    async def both_ended():
        return len(await kinds(chat, "ended")) == 2

    await until(both_ended)


async def test_a_deadline_passes_with_nobody_calling(cluster):
    refund = tool(lambda: "paid", name="refund", approval=True, deadline=1)
    runtime = await cluster.worker(Agent("desk", tools=[refund]), script=calls_then_echoes(call("refund")))
    chat = runtime.conversation("timed")
    await chat.send("refund me")
    assert "rejected by deadline" in (await reaches(chat, "done")).text
    assert await kinds(chat, "paused")


async def test_a_retried_activity_repeats_no_message_decision_or_failure(cluster, lose_next_answer):
    paid, failures = [], []

    def script(request):
        if request.messages[-1].text == "fail":
            failures.append(1)
            raise ValueError("no capacity")
        return calls_then_echoes(call("refund"))(request)

    refund = tool(lambda: paid.append(1) or "paid", name="refund", approval=True)
    chat = (await cluster.worker(Agent("desk", tools=[refund]), script=script)).conversation()
    lose_next_answer()
    [pause] = (await chat.send("refund me")).pending
    lose_next_answer()
    assert (await chat.approve(pause.id, by="dana")).text == "paid"
    with pytest.raises(NotPending):
        await chat.approve(pause.id, by="dana")
    lose_next_answer()
    with pytest.raises(TurnFailed, match="no capacity") as caught:
        await chat.send("fail")
    assert (caught.value.turn.status, paid, failures, len(await kinds(chat, "received"))) == ("failed", [1], [1], 2)


async def test_a_decision_after_its_deadline_is_refused_on_a_retry_too(cluster, lose_next_answer, clock):
    team = Agent("desk", tools=[tool(lambda: "paid", name="refund", approval=True, deadline=3600)])
    runtime = await cluster.worker(team, script=calls_then_echoes(call("refund")))
    async with rebuilt(runtime, engine=None) as local:  # which sets no timer
        [pause] = (await local.conversation("late").send("refund me")).pending
    clock.advance(3601)
    lose_next_answer()
    with pytest.raises(NotPending, match="deadline"):
        await runtime.conversation("late").approve(pause.id, by="dana")


async def test_a_message_that_no_worker_has_begun_can_be_cancelled_or_erased(cluster):
    asked, client = [], await cluster.client(on_busy="reject")
    sends = {id: asyncio.create_task(client.conversation(id).send("secret")) for id in ("cancelled", "erased")}
    await client.conversations()
    await until(lambda: len(mail(cluster)) == 2)
    with pytest.raises(Busy):
        await client.conversation("erased").send("another")
    await client.conversation("erased").delete()
    assert ("", None, b"") in mail(cluster)
    cancelling = asyncio.create_task(client.conversation("cancelled").cancel(by="ana"))
    with pytest.raises(NotFound, match="erased"):
        await sends["erased"]
    await cluster.worker(desk, script=asked.append)
    assert ((await sends["cancelled"]).status, asked) == ("cancelled", [])
    await cancelling
    events = await client.conversation("cancelled").events()
    assert [event.by for event in events if event.kind == "cancelled"][-1] == "ana"
    assert [row.id for row in await client.conversations()] == ["cancelled"]


async def test_a_terminated_workflow_is_started_again_by_whoever_waits(cluster):
    sending = asyncio.create_task((await cluster.client()).conversation("a").send("hi"))
    workflow = await cluster.workflow("a")

    async def terminated():
        return not isinstance((await asyncio.gather(workflow.terminate(), return_exceptions=True))[0], Exception)

    await until(terminated)
    await cluster.worker(desk)
    assert (await sending).text == "hello"


async def test_a_turn_that_lost_its_worker_its_sender_and_its_workflow_is_recovered(cluster):
    thinking, client = asyncio.Event(), await cluster.client()

    async def stuck(request):
        thinking.set()
        await asyncio.sleep(600)

    async with Worker(await cluster.client(desk, script=stuck), grace=0):
        sending = asyncio.create_task(client.conversation("a").send("hi"))
        await thinking.wait()
        sending.cancel()
        await (await cluster.workflow("a")).terminate()
    await cluster.worker(desk)
    await client.recover()
    assert (await reaches(client.conversation("a"), "done")).text == "hello"


async def test_two_teams_whose_queues_and_ids_hold_slashes_stay_apart(cluster):
    outer = await cluster.worker(desk, script=lambda request: "outer")
    inner = await cluster.worker(desk, script=lambda request: "inner", queue=f"{cluster.queue}/eu")
    turns = await asyncio.gather(outer.conversation("eu/42").send("hi"), inner.conversation("42").send("hi"))
    assert [turn.text for turn in turns] == ["outer", "inner"]


async def test_closing_a_client_waits_for_its_verbs(cluster):
    asked, through = asyncio.Event(), asyncio.Event()

    async def slowly(request):
        asked.set()
        await through.wait()
        return "done"

    await cluster.worker(desk, script=slowly)
    client = await cluster.client(desk)
    sending = asyncio.create_task(client.conversation("c").send("hello"))
    await asked.wait()
    asyncio.get_running_loop().call_later(0.1, through.set)
    await client.close(grace=60)
    assert sending.result().text == "done"
