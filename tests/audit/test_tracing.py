import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from segue import Agent, Runtime, TurnFailed
from segue._audit import tracing
from segue._stores import open_store
from segue.models import Reply, Tokens
from segue.otel import Tracing
from segue.testing import FunctionModel, Script, call
from tests.support.audited import converse, refund

ROOT = Path(__file__).parents[2]
VERB = """
import asyncio, os, sys
from segue import Agent, Runtime, delegate, handoff, tool
from segue.otel import Tracing
from segue.testing import FunctionModel, call
from segue._runtime.runtime import core_of

store, verb = sys.argv[1:]
tracing = Tracing()

@tool(approval=True, idempotent=True)
async def refund() -> str:
    if verb == "approve":
        while any(backlog for _, backlog in core_of(runtime).journals.observers.all):
            await asyncio.sleep(0.01)
        await tracing._flush()
        os._exit(0)
    return "refunded"

def reply(request):
    first = {"desk": call("transfer_to_billing"), "billing": call("ask_clerk", request="go"), "clerk": call("refund")}
    return "Done." if request.messages[-1].role == "tool" else first[request.agent]

async def main():
    global runtime
    desk = Agent("desk", tools=[handoff(Agent("billing", tools=[delegate(Agent("clerk", tools=[refund]))]))])
    async with Runtime(desk, model=FunctionModel(reply), store=store, observers=[tracing]) as runtime:
        chat = runtime.conversation("c")
        if verb == "approve":
            await chat.approve((await chat.status()).pending[0].id, by="dana")
        await (chat.send("Refund me") if verb == "send" else chat.resume())

asyncio.run(main())
"""


def test_a_receiver_gets_one_whole_trace_from_three_processes(tmp_path):
    received = tmp_path / "spans.jsonl"
    with subprocess.Popen(
        [sys.executable, ROOT / "tests/support/otlp.py", received], stdout=subprocess.PIPE
    ) as receiver:
        try:
            env = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{int(receiver.stdout.readline())}"}
            for verb in ("send", "approve", "resume"):
                subprocess.run([sys.executable, "-c", VERB, tmp_path / "s.db", verb], env=env, check=True)
        finally:
            receiver.terminate()
    spans = [json.loads(line) for line in received.read_text().splitlines()]
    names = {span["id"]: span["name"] for span in spans}
    assert len(names) == len(spans) and len({span["trace"] for span in spans}) == 1
    assert not any(span["code"] for span in spans)
    parents = {span["name"]: span["parent"] and names[span["parent"]] for span in spans if "chat" not in span["name"]}
    assert parents == {
        "invoke_workflow desk": "",
        "invoke_agent desk": "invoke_workflow desk",
        "execute_tool transfer_to_billing": "invoke_agent desk",
        "invoke_agent billing": "invoke_workflow desk",
        "execute_tool ask_clerk": "invoke_agent billing",
        "invoke_agent clerk": "execute_tool ask_clerk",
        "execute_tool refund": "invoke_agent clerk",
        "pause approval": "execute_tool refund",
        "segue resumed": "invoke_workflow desk",
    }
    assert [*names.values()].count("chat scripted") == 5


def whole(exporter):
    """The spans, having checked that none came twice and that each one's parent came too."""
    spans = exporter.get_finished_spans()
    ids = {(span.context.trace_id, span.context.span_id) for span in spans}
    assert len(ids) == len(spans)
    assert all(span.parent is None or (span.parent.trace_id, span.parent.span_id) in ids for span in spans)
    return spans


async def test_restarts_change_no_span_and_content_is_off_by_default(monkeypatch):
    plain, forgetful, frank = (InMemorySpanExporter() for _ in range(3))
    await converse(open_store(None), observers=[Tracing(plain), Tracing(frank, content=True)])
    monkeypatch.setattr(tracing, "MAX_CONVERSATIONS", 0)  # so that each commit finds a process that knows nothing
    await converse(open_store(None), observers=[observer := Tracing(forgetful)])
    assert [span.name for span in whole(plain)] == [span.name for span in whole(forgetful)] and not observer._trackers
    assert len({span.context.trace_id for span in whole(plain)}) == 3
    said = ("charged twice", "A-17", "index is down", "not about money", "Which day")
    assert not any(words in span.to_json() for span in whole(plain) for words in said)
    assert all(any(words in span.to_json() for span in whole(frank)) for words in said)
    chat = next(span for span in whole(plain) if span.name == "chat scripted").attributes
    assert (chat["gen_ai.operation.name"], chat["gen_ai.conversation.id"]) == ("chat", "c")
    assert chat["gen_ai.usage.input_tokens"] > 0 and chat["gen_ai.agent.name"] == "billing"
    failed = [span.name for span in whole(plain) if not span.status.is_ok]
    assert failed == ["chat scripted", "chat scripted", "invoke_agent research"]


async def test_a_fork_is_its_own_trace_and_a_rejection_is_no_error():
    exporter, model = InMemorySpanExporter(), Script(a=["Hi.", call("refund", order="1", amount=1), "Done.", "Sorry."])
    async with Runtime(Agent("a", tools=[refund]), model=model, observers=[Tracing(exporter)]) as runtime:
        chat = runtime.conversation("c")
        await chat.send("Hello")
        turn = await chat.send("Refund")
        fork = await chat.fork(id="f")
        await chat.approve(turn.pending[0].id, by="dana")
        await fork.reject((await fork.status()).pending[0].id, by="erin")
        await chat.redact()
    spans = whole(exporter)
    traces = {id: {s.context.trace_id for s in spans if s.attributes["gen_ai.conversation.id"] == id} for id in "cf"}
    assert len(traces["f"]) == 1 and not traces["f"] & traces["c"]
    assert [span.name for span in spans].count("chat scripted") == 4 and all(span.status.is_ok for span in spans)


async def test_a_failed_turn_and_its_resumption_share_a_trace():
    exporter, model = InMemorySpanExporter(), Script(a=[RuntimeError("down"), "Up."])
    async with Runtime(Agent("a"), model=model, observers=[Tracing(exporter)]) as runtime:
        with pytest.raises(TurnFailed):
            await runtime.conversation("c").send("Hello")
        await runtime.conversation("c").resume()
    roots = [span for span in whole(exporter) if span.parent is None]
    assert [root.status.is_ok for root in roots] == [False, True]
    assert roots[0].context.trace_id == roots[1].context.trace_id


async def test_sampling_keeps_or_drops_whole_traces(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    exporter = InMemorySpanExporter()
    async with Runtime(Agent("a"), model=FunctionModel(lambda _: "Hi."), observers=[Tracing(exporter)]) as runtime:
        for _ in range(60):
            await runtime.conversation().send("Hello")
    spans = whole(exporter)
    assert 0 < len(spans) < 180 and len(spans) == 3 * len({span.context.trace_id for span in spans})


async def test_an_exporter_that_hangs_holds_up_neither_turns_nor_closing(monkeypatch):
    released = threading.Event()

    class Stuck(InMemorySpanExporter):
        def export(self, spans):
            released.wait()
            raise ConnectionError

    monkeypatch.setattr(tracing, "FLUSH_SECONDS", 0.01)
    try:
        assert (await converse(open_store(None), observers=[Tracing(Stuck())])).text == "Anything else?"
    finally:
        released.set()


async def test_a_model_span_has_its_cache_writes_its_served_model_and_the_end_of_its_input():
    def clock() -> str:
        return "noon"

    store, served = open_store(None), Reply("Noon.", tokens=Tokens(900, 2, cache_written=800), model="dated")
    agent, model = Agent("a", tools=[clock]), Script(a=["Hi", "Hi", call("clock"), served])
    async with Runtime(agent, model=model, store=store) as runtime:
        for text in ("x" * 20_000, "Hello"):
            await runtime.conversation("c").send(text)
    exporter = InMemorySpanExporter()
    async with Runtime(agent, model=model, store=store, observers=[Tracing(exporter, content=True)]) as runtime:
        await runtime.conversation("c").send("Time?")
    told = [span.attributes for span in exporter.get_finished_spans() if span.name.startswith("chat")][-1]
    assert (told["gen_ai.usage.cache_creation.input_tokens"], told["gen_ai.response.model"]) == (800, "dated")
    read = json.loads(told["gen_ai.input.messages"])
    assert [message["role"] for message in read] == ["assistant", "user", "assistant", "user", "assistant", "tool"]
    assert read[-1]["parts"] == [{"type": "tool_call_response", "id": read[-2]["parts"][0]["id"], "response": "noon"}]
