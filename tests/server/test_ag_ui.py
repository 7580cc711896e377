import pytest
from ag_ui.core import Event
from pydantic import TypeAdapter

from segue import Agent, Runtime
from segue.server import create_app, front_end_tools
from segue.testing import Script
from tests.server.harness import frames, serving

EVENT = TypeAdapter(Event)
PAIRS = {
    "TEXT_MESSAGE": ("message_id", "START", ("END",)),
    "TOOL_CALL": ("tool_call_id", "START", ("END",)),
    "SUBAGENT": ("subagent_run_id", "STARTED", ("FINISHED", "ERROR")),
}


def body(text="", resume=None, thread="thread-1"):
    messages = [{"id": text, "role": "user", "content": text}]
    return {"threadId": thread, "runId": "run", "messages": messages, "resume": resume, "state": {"vip": True}}


async def run(client, *arguments, **options):
    """The run's events, each read by the official package, and each opened before its use and closed by the end."""
    async with client.open("POST", "/v1/ag-ui", body(*arguments, **options)) as response:
        events = [EVENT.validate_python(data) async for _, _, data in frames(response)]
    assert events[0].type == "RUN_STARTED" and events[-1].type in ("RUN_FINISHED", "RUN_ERROR")
    opened = set()
    for event in events:
        family, _, step = event.type.value.rpartition("_")
        if family in PAIRS and step != "RESULT":
            field, start, ends = PAIRS[family]
            key = (family, getattr(event, field))
            assert (key in opened) != (step == start), event
            opened = opened - {key} if step in ends else opened | {key}
    assert not opened
    return events


def said(events):
    return "".join(e.delta for e in events if e.type == "TEXT_MESSAGE_CONTENT" and not e.subagent_run_id)


def resolved(interrupt, payload):
    return {"interruptId": interrupt.id, "status": "resolved", "payload": payload}


async def test_a_run_streams_its_text_once_and_a_retry_runs_nothing(local):
    events = await run(local, "transfer_to_billing")
    assert said(events) == "billing heard transfer_to_billing"
    assert [e.value for e in events if e.type == "CUSTOM"] == [{"move": "handoff", "from": "desk", "to": "billing"}]
    assert events[-2].snapshot == {"vip": True}
    assert said(await run(local, "transfer_to_billing")) == said(events)
    assert (await local.get("/v1/conversations/thread-1/summary")).ok["turns"] == 1
    edited = body("transfer_to_billing")
    edited["messages"][0]["content"] = "other words"
    assert "different message" in (await local.post("/v1/ag-ui", edited)).message
    assert "has not begun" in (await local.post("/v1/ag-ui", {**body(thread="new"), "messages": []})).message


async def test_pauses_in_workers_are_interrupts_that_a_later_run_resumes(local):
    events = await run(local, "\n".join(rf'ask_clerk {{"request": "refund {{\"amount\": {n}}}"}}' for n in (1, 2)))
    assert [e.outcome.type for e in events if e.type == "SUBAGENT_FINISHED"] == ["suspended"] * 2
    first, second = events[-1].outcome.interrupts
    assert {first.tool_call_id, second.tool_call_id} < {e.tool_call_id for e in events if e.type == "TOOL_CALL_START"}
    events = await run(local, resume=[resolved(first, {"approved": True, "editedArgs": {"amount": 9}})])
    assert events[-1].outcome.interrupts == [second]
    assert any(e.type == "TOOL_CALL_RESULT" and e.content.startswith("refunded 9") for e in events)
    events = await run(local, resume=[{"interruptId": second.id, "status": "cancelled"}])
    assert events[-1].outcome.type == "success" and said(events).startswith("desk: clerk:")


async def test_one_run_resumes_several_kinds_of_interrupt(local):
    events = await run(local, 'wire\nfreeze\nask_user {"question": "Which?"}')
    payloads = {"tool_call": True, "input_required": "red", "segue:in_doubt": {"outcome": "did_not_happen"}}
    events = await run(local, resume=[resolved(each, payloads[each.reason]) for each in events[-1].outcome.interrupts])
    assert events[-1].result["status"] == "done" and sum(e.type == "TOOL_CALL_RESULT" for e in events) == 3


async def test_no_result_or_interrupt_names_a_call_that_the_client_was_not_told_of(local):
    events = await run(local, 'ask_settle {"request": "fail"}')
    events += await run(local, "transfer_to_manager")
    [interrupt] = events[-1].outcome.interrupts
    assert (interrupt.reason, interrupt.tool_call_id) == ("confirmation", None)
    events += await run(local, resume=[resolved(interrupt, False)])
    events += await run(local, "transfer_to_billing\ntransfer_to_billing")
    calls, results = ({e.tool_call_id for e in events if e.type == f"TOOL_CALL_{end}"} for end in ("START", "RESULT"))
    assert calls == results and len(calls) == 5


@pytest.mark.parametrize("payload", [None, "no", {}, {"approved": "false"}, {"approved": True, "args": {}}])
async def test_only_a_plain_yes_approves(local, payload):
    [interrupt] = (await run(local, "freeze"))[-1].outcome.interrupts
    assert (await local.post("/v1/ag-ui", body(resume=[resolved(interrupt, payload)]))).status == 422


async def test_threads_are_each_callers_own_and_rights_hold(anyone):
    ana, bob = anyone.as_("ana"), anyone.as_("bob")
    end = (await run(ana, 'refund {"amount": 5}'))[-1]
    resume = [resolved(end.outcome.interrupts[0], {"approved": True})]
    assert (await ana.post("/v1/ag-ui", body(resume=resume))).status == 403
    for thread in ("thread-1", end.result["conversation"]):
        assert (await bob.post("/v1/ag-ui", body(resume=resume, thread=thread))).status == 404
        assert (await run(bob, "hi", thread=thread))[-1].result["conversation"] != end.result["conversation"]


async def test_a_failure_is_a_run_error_and_no_address_is_fetched(local):
    assert "the model is down" in (await run(local, "fail"))[-1].message
    request = body("hi")
    request["messages"][0]["content"] = [{"type": "image", "source": {"type": "url", "value": f"{local.url}/"}}]
    assert "fetches nothing" in (await local.post("/v1/ag-ui", request)).message


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"name": "a b"}, "that name"),
        ({"parameters": {"required": 1}}, "cannot be offered"),
        ({"description": "x" * 70_000}, "fewer"),
    ],
)
async def test_a_bad_tool_is_refused_where_tools_are_allowed_and_ignored_elsewhere(local, fault, words):
    request = {**body("hi"), "tools": [{"name": "show", "description": "", "parameters": {}, **fault}]}
    assert (await local.post("/v1/ag-ui", request)).status == 200
    async with serving(create_app(Runtime(Agent("desk", tools=[front_end_tools("*")]), model=Script()))) as web:
        assert words in (await web.post("/v1/ag-ui", request)).message
