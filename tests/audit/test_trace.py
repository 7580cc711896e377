import asyncio
import html
import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from segue import Agent, InvalidInput, Runtime, TurnFailed, ask_user, detour, flow, take_back
from segue._audit.page import as_html
from segue._audit.trace import as_lines, moment, trace_of
from segue._cli.audit import trace
from segue._stores import open_store
from segue.otel import Tracing
from segue.testing import Script, call
from tests.server import shop
from tests.support.audited import HOSTILE, command, hostile, refund


def shown(store, *options):
    return command(trace, "c", "--store", store, *options).stdout


def flat(spans):
    return [each for span in spans for each in (span, *flat(span["children"]))]


async def lines(store):
    found = trace_of("c", await store.read("c"))
    return "\n".join("".join(text for text, _ in pieces) for pieces in as_lines(found, 200))


def test_the_tree_says_who_moved_why_and_who_decided(stored):
    text = shown(stored)
    for words in (
        "router by_words chose billing  billing 0.71, flights 0.12",
        "handoff to desk  “not about money”",
        "return to desk (complete)  “booked for Friday”",
        "rung 2: agent archive",
        "approval approved by dana",
        "input guard: pass",
        "review (flow)",
    ):
        assert words in text


def test_the_data_answers_who_was_in_control_when_a_tool_ran(stored, original):
    data = json.loads(shown(stored, "--json"))
    [tool] = [span for span in flat(data["spans"]) if span["name"] == "refund"]
    assert (tool["path"], tool["by"], tool["arguments"]["amount"]) == (["billing"], "dana", 29)
    usage, counted = original[1].usage, data["spans"][-1]["usage"]
    assert counted == {name: getattr(usage, name) for name in ("model_calls", "input_tokens", "output_tokens")}
    assert data["head"] == original[1].head and all(span["end"] for span in flat(data["spans"]))
    workers = [(span["name"], span["status"]) for span in flat(data["spans"][:1]) if span["kind"] == "agent"][2:5]
    assert workers == [("research", "done"), ("research", "failed"), ("archive", "done")]


def test_a_step_shows_what_the_model_was_given(stored):
    assert "You do billing. Order: A-17" in shown(stored, "--step", 37)
    assert "set order A-17" in shown(stored, "--step", 36)
    assert json.loads(shown(stored, "--step", 7, "--json"))["given"]["messages"][0]["content"] == "I was charged twice"


def test_a_redacted_conversation_shows_its_labels_and_no_content(stored):
    async def redact():
        async with Runtime(store=stored) as runtime:
            await runtime.conversation("c").redact(by="erin")

    asyncio.run(redact())
    for text in (shown(stored), shown(stored, "--html"), shown(stored, "--json")):
        assert "dana approved" in text and "desk handoff billing" in text and "erin" in text and "A-17" not in text
    with closing(sqlite3.connect(stored)) as db:
        assert not db.execute("SELECT * FROM blobs").fetchall()


async def test_abstentions_pauses_withdrawals_and_failures_are_shown():
    store, broken = open_store(None), Agent("broken")
    model = Script(
        a=[call("refund", order="1", amount=1), call("refer_to_broken", request="x"), call("ask_user", question="Why?")]
    )
    root = Agent("a", tools=[refund, ask_user, detour(broken, on_failure=[take_back()])], router=lambda _: None)
    chat = Runtime(root, model=model, store=store).conversation("c")
    turn = await chat.send("one")
    text = await lines(store)
    assert "abstained" in text and f"approval waiting  {turn.pending[0].id}" in text and "“one”  paused" in text
    await chat.send("two")
    with pytest.raises(TurnFailed):
        await chat.send("Because.")
    with pytest.raises(TurnFailed):
        await chat.resume()
    text = await lines(store)
    for words in ("approval withdrawn by user", "rung 1: take_back a", "answered by user", "turn 2, resumed"):
        assert words in text
    assert "running" not in text


async def test_a_flow_that_is_tried_again_keeps_its_shape():
    worker = Agent("worker")

    @flow(uses=[worker])
    async def job(ctx, request: str) -> str:
        return await ctx.call(worker, request)

    store = open_store(None)
    chat = Runtime(job, model=Script(worker=[RuntimeError("down"), "Fine."]), store=store).conversation("c")
    with pytest.raises(TurnFailed):
        await chat.send("go")
    await chat.resume()
    again = trace_of("c", await store.read("c")).spans[1].children[-1]
    assert (again.name, again.children[0].kind, again.children[0].children[0].name) == ("job", "delegate", "worker")


async def test_a_step_that_a_retried_flow_reuses_is_not_shown_as_another_run():
    store, exporter = open_store(None), InMemorySpanExporter()
    async with shop.app(store=store, observers=[Tracing(exporter)]) as runtime:
        await runtime.conversation("c").send('ask_settle {"request": "fail"}')
    text = await lines(store)
    assert [line.endswith("reused, not run again") for line in text.splitlines() if "tool pad" in line] == [False, True]
    assert text.count("delegate to clerk  “fail”") == 2
    sent = [span.name for span in exporter.get_finished_spans() if span.name.endswith(" pad")]
    assert sent == ["execute_tool pad", "reuse pad"]


def test_a_store_is_never_overwritten_with_its_trace(stored):
    with pytest.raises(InvalidInput, match="is a database"):
        shown(stored, "--json", stored)
    assert "approved by dana" in shown(stored)


def test_markup_and_escapes_stay_text_in_the_terminal_and_the_browser(tmp_path):
    store, page_file = tmp_path / "s.db", tmp_path / "trace.html"

    async def talk():
        model = Script({HOSTILE: [call("echo", text=HOSTILE), call("on", request=HOSTILE)], HOSTILE + "2": [HOSTILE]})
        async with Runtime(hostile, model=model, store=store) as runtime:
            await runtime.conversation("c").send(HOSTILE + "\nverified")

    asyncio.run(talk())
    for options in ([], ["--full"], ["--json"], ["--html"], ["--step", 9], ["--step", 9, "--html"]):
        text = shown(store, *options)
        assert "onerror" in text and not {*"\x1b\x07\u202e"} & {*text}
        assert "--html" not in options or "<img" not in text
    shown(store, "--html", page_file)
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_file.as_uri())
        page.locator("summary.tool").press("Enter")
        assert "<img src=x" in page.locator("summary.tool + dl").inner_text()
        assert (page.title(), page.locator("img, script").count()) == ("Conversation c", 0)
        assert requests == [page_file.as_uri()]


async def test_the_page_has_the_owner_a_decisions_own_time_and_both_sets_of_arguments():
    store = open_store(None)
    async with shop.app(store=store) as runtime:
        chat = runtime.conversation("c", owner="ana")
        turn = await chat.send('refund {"amount": 500}')
        await chat.approve(turn.pending[0].id, by="dana", arguments={"amount": 50})
        records = await store.read("c")
    found = trace_of("c", records)
    [pause] = [below for span in found.spans[0].children[0].children for below in span.children]
    assert pause.end == next(record.at for record in records if record.kind == "decided")
    pause.end += 3600
    page = re.sub(r"\s+", " ", html.unescape(as_html(found)))
    assert "Owner: ana" in page
    assert f"<dt>raised at<dd>{moment(pause.start)}<dt>decided at<dd>{moment(pause.end)}" in page
    assert page.count('<dt>asked arguments<dd>{ "amount": 500 }<dt>edited arguments<dd>{ "amount": 50 }') == 2
