"""Every reading of a journal, on random teams that fail, pause, fork, resume and are cancelled."""

import random
from collections import Counter
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from segue import Budget, Runtime, TurnFailed
from segue._audit.check import check
from segue._audit.graph import as_svg, graph_of
from segue._audit.page import as_html
from segue._audit.step import step_at
from segue._audit.trace import as_lines, trace_of
from segue._audit.verify import verify
from segue._kernel.apply import fold
from segue._runtime.runtime import core_of
from segue._stores import open_store
from segue.otel import Tracing
from segue.testing import FunctionModel
from tests.support.mixing import Crowd
from tests.support.simulation import World, settle
from tests.support.tasking import TaskWorld


def flat(spans):
    return [each for span in spans for each in (span, *flat(span.children))]


def essence(messages):
    return tuple((m.role, m.text, tuple(call.id for call in m.calls)) for m in messages)


async def act(chat, rng):
    turn, roll = await chat.status(), rng.random()
    if roll < 0.1 and turn.seq:
        return await chat.fork(at=rng.randint(1, turn.seq))
    with suppress(TurnFailed):
        if roll < 0.2:
            await chat.cancel()
        elif turn.pending and roll < 0.85:
            await settle(chat, rng.choice(turn.pending), rng)
        elif turn.status in ("failed", "stopped") and roll < 0.7:
            await chat.resume(budget=Budget(model_calls=20, depth=4))
        else:
            await chat.send("hello")
    return chat


def watched(world, asked, store, exporter):
    """The world's options, with a model that adds each request to `asked`."""

    def reply(request):
        if not request.instructions.startswith("Summarise"):
            asked.add((request.agent, essence(request.messages)))
        return world._reply(request)

    return world.options | {"model": FunctionModel(reply), "store": store, "observers": [Tracing(exporter)]}


def check_sent(sent):
    known = {(span.context.trace_id, span.context.span_id) for span in sent}
    assert len(known) == len(sent)
    assert all(span.parent is None or (span.parent.trace_id, span.parent.span_id) in known for span in sent)
    assert all((link.context.trace_id, link.context.span_id) in known for span in sent for link in span.links)


@pytest.mark.parametrize("seed", [*range(20), 182])
async def test_the_readings_agree_with_what_happened(seed):
    world, rng, store, exporter = World(seed), random.Random(seed), open_store(None), InMemorySpanExporter()
    asked, ids = set(), {}
    options = watched(world, asked, store, exporter)
    async with Runtime(world.root, **options) as runtime:
        chat = runtime.conversation()
        for _ in range(10):
            chat = await act(chat, rng)
            ids[chat.id] = chat
        for chat in ids.values():
            await chat.cancel()
    assert as_svg(graph_of(core_of(runtime).team))
    rebuilt, holders = set(), {holder.agent for holder in check(core_of(runtime).team).floor}
    for id in ids:
        records = await store.read(id)
        assert (await verify(store, id)).ok
        trace, kinds = trace_of(id, records), Counter(record.kind for record in records)
        spans = flat(trace.spans)
        assert as_html(trace) and len(list(as_lines(trace, 80))) > len(spans)
        assert (trace.usage["model_calls"], trace.usage["tool_calls"]) == (kinds["asked"], kinds["started"])
        assert sum(span.kind == "pause" and span.facts.get("by") == "sim" for span in spans) == kinds["decided"]
        assert all(span.end is not None and span.name != "?" for span in spans)
        assert {span.name for turn in trace.spans for span in turn.children if span.kind == "agent"} <= holders
        given = [(await step_at(store, id, record.seq)).given for record in records if record.kind == "asked"]
        rebuilt |= {(each.agent, essence(each.messages)) for each in given if not each.summary}
    assert rebuilt == asked
    check_sent(exporter.get_finished_spans())


@pytest.mark.parametrize("seed", range(20))
async def test_they_agree_with_people_notices_tasks_and_races_too(seed, clock):
    world, store, exporter, asked = TaskWorld(seed), open_store(None), InMemorySpanExporter(), set()
    crowd = Crowd(world, random.Random(seed), clock)
    runtimes = [Runtime(world.root, **watched(world, asked, store, exporter)) for _ in range(2)]
    for _ in range(8):
        await crowd.burst(runtimes[: 1 + seed % 2])
    events = await crowd.wind_up(runtimes[0].conversation("c"))
    for runtime in runtimes:
        await runtime.close()
    team, records = core_of(runtimes[0]).team, await store.read("c")
    assert as_svg(graph_of(team)) and check(team).floor and (await verify(store, "c")).ok
    trace, kinds = trace_of("c", records), Counter(record.kind for record in records)
    spans = flat(trace.spans)
    assert as_html(trace) and len(list(as_lines(trace, 80))) > len(spans)
    assert (trace.usage["model_calls"], trace.usage["tool_calls"]) == (kinds["asked"], kinds["started"])
    assert all(span.end is not None and span.name != "?" for span in spans)
    ends = sorted((event.task, event.status) for event in events if event.kind == "reported")
    assert sorted((span.content["task"], span.status) for span in spans if span.kind == "task") == ends
    state, messages = fold([]), {}
    for event in events:
        if event.kind == "began":
            messages[event.seq] = None if event.woken else state.inbox[0].text
        fold([event], state)
    turns = [span for span in spans if span.kind == "turn" and "continued" not in span.facts]
    assert {turn.seq: turn.content.get("message") for turn in turns} == messages
    given = [(await step_at(store, "c", record.seq)).given for record in records if record.kind == "asked"]
    assert {(each.agent, essence(each.messages)) for each in given if not each.summary} >= asked
    check_sent(sent := exporter.get_finished_spans())
    assert sorted((s.attributes["segue.seq"], s.attributes["segue.kind"]) for s in sent) == sorted(
        (span.seq, span.kind) for span in spans
    )
