"""Steering, notices, people, tasks and races, as the trace, the spans, the check and the graph show them."""

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from segue import Agent, Context, Person, Runtime, delegate, detour, handoff, tool
from segue._audit.check import check
from segue._audit.graph import as_mermaid, as_svg, graph_of
from segue._audit.page import as_html
from segue._audit.step import as_sections, step_at
from segue._audit.trace import as_lines, trace_of
from segue._audit.verify import verify
from segue._runtime.runtime import core_of
from segue._stores import open_store
from segue.otel import Tracing
from segue.testing import FunctionModel, Script, call
from tests.formats.team import PICTURE
from tests.support.taking_part import MARK, everyone_takes_part


@pytest.fixture
async def store():
    return open_store(None)


async def shown(store):
    trace = trace_of("c", await store.read("c"))
    return "\n".join("".join(text for text, _ in pieces) for pieces in as_lines(trace, 200)), as_html(trace)


async def test_the_trace_has_a_line_for_all_that_each_party_did(store):
    await everyone_takes_part(store)
    text, page = await shown(store)
    for words in (
        "imported by mover", "steering message", "set aside", "read what had come in", "notice from bank",
        "timer set by clock", "timer cancelled", "timer set by remind", "timer fired for remind",
        "external answered by browser", "approval (needs 2) approved by ben", "approved by ana",
        "waits for a person", "dana took the floor", "dana said", "dana gave the floor back",
        "in the background", "further request", "waits for", "done, and reported", "cancelled by ana", "race won",
        "with no message",
    ):  # fmt: skip
        assert words in text and words in page, words
    assert not [words for words in ("interrupted", "resumed", "running", "failed") if words in text]


async def test_a_step_shows_a_report_as_the_model_read_it(store):
    requests = await everyone_takes_part(store)
    steps = [await step_at(store, "c", record.seq) for record in await store.read("c") if record.kind == "asked"]
    rebuilt = {tuple(message.text for message in step.given.messages) for step in steps}
    assert rebuilt >= {tuple(message.text for message in request.messages) for request in requests}
    assert any('what="report of your task: cancelled"' in text for step in steps for _, text in as_sections(step))


async def test_spans_hold_no_content_and_a_task_is_a_trace_that_links_to_its_call(store):
    exporter = InMemorySpanExporter()
    await everyone_takes_part(store, observers=[Tracing(exporter)])
    sent = exporter.get_finished_spans()
    assert not [span.name for span in sent if MARK in f"{span.name} {dict(span.attributes)}"]
    by_id = {(span.context.trace_id, span.context.span_id): span for span in sent}
    tasks = [span for span in sent if span.attributes["segue.kind"] == "task"]
    assert [task.attributes["segue.status"] for task in tasks] == ["done", "cancelled"]
    for task in tasks:
        cause = by_id[task.links[0].context.trace_id, task.links[0].context.span_id]
        assert cause.name == "execute_tool ask_digger" and cause.context.trace_id != task.context.trace_id
    assert "segue.waited" in next(span for span in sent if span.name == "person taken").attributes


async def test_redaction_leaves_names_and_no_content_and_the_chain_holds(store):
    await everyone_takes_part(store)
    turns = (await shown(store))[0].split(" · ")[0]
    async with Runtime(store=store) as runtime:
        await runtime.conversation("c").redact(by="officer")
    text, page = await shown(store)
    assert MARK not in repr(await store.read("c")) + text + page
    assert "dana said" in text and text.startswith(turns) and (await verify(store, "c")).ok


async def test_verify_misses_no_attachment_of_a_tools_notice(store, monkeypatch):
    def remind(ctx: Context) -> None:
        ctx.post(["Look at this", PICTURE], after=1000)

    async with Runtime(Agent("a", tools=[remind]), model=Script(a=[call("remind"), "ok"]), store=store) as runtime:
        await runtime.conversation("c").send("go")
    assert (await verify(store, "c")).ok
    kept = type(store).blobs

    async def without_the_picture(self, id, digests):
        return {digest: data for digest, data in (await kept(self, id, digests)).items() if data != PICTURE.data}

    monkeypatch.setattr(type(store), "blobs", without_the_picture)
    assert "is missing" in (await verify(store, "c")).problem


def test_the_check_and_the_graph_show_people_and_tasks():
    @tool(approvers=2)
    def close_account() -> None:
        """Close it."""

    digger = Agent("digger", description="Digs")
    boss = Agent("boss", description="Manages", tools=[delegate(digger, background=True)])
    staffed, open_ended = Person("staffed", description="Complaints", deadline=60), Person("legal", description="Law")
    edges = [handoff(staffed), detour(open_ended), delegate(boss, remember=True), delegate(digger, background=True)]
    team = core_of(Runtime(Agent("desk", tools=[close_account, *edges]), model=FunctionModel(str))).team
    report = check(team)
    assert [(each.code, each.agents) for each in report.warnings] == [("people", ["legal"]), ("tasks", ["boss"])]
    assert [holder.agent for holder in report.floor if holder.person] == ["staffed", "legal"]
    assert [reach.approvers for reach in report.tools] == [2]
    drawn, svg = as_mermaid(graph_of(team)), as_svg(graph_of(team))
    assert '{{"legal"}}' in drawn and "delegate, background" in drawn and "delegate, remembers" in drawn
    assert svg.count('class="node person"') == 2
