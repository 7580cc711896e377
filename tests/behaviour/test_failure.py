import asyncio

import pytest
from pydantic import BaseModel

from segue import (
    Agent,
    Brief,
    Budget,
    Context,
    InvalidInput,
    TurnFailed,
    ask_human,
    delegate,
    detour,
    flow,
    handoff,
    retry,
    take_back,
    tool,
)
from segue.testing import Script, call
from tests.support.limits import LONG
from tests.support.scripts import Play, all_results, everything, last, until

DOWN = RuntimeError("model down")
ASK = [call("ask_w", request="the task"), last]


async def rungs(chat):
    return [(event.rung, event.name) for event in await chat.events() if event.kind == "climbed"]


async def test_retry_goes_on_from_the_failed_step_and_repeats_no_tool(chat_with):
    runs = []
    w = Agent("w", tools=[tool(lambda: runs.append(1), name="work")])
    model = Script(lead=ASK, w=[call("work"), DOWN, DOWN, "third time"])
    chat = await chat_with(Agent("lead", tools=[delegate(w, on_failure=[retry(2, delay=0)])]), model=model)
    assert ((await chat.send("go")).text, runs) == ("third time", [1])


async def test_the_rungs_are_tried_in_order_and_the_record_says_which_answered(chat_with):
    def rules(request: str) -> str:
        raise LookupError(f"no rule for {request}")

    ladder = [retry(1, delay=0), Agent("backup"), rules, ask_human()]
    lead, model = (
        Agent("lead", tools=[delegate(Agent("w"), on_failure=ladder)]),
        Play(lead=ASK, w=[DOWN], backup=[DOWN]),
    )
    (pause,) = (await (await chat_with(lead, model=model)).send("go")).pending
    assert (pause.kind, pause.arguments) == (
        "question",
        {"request": "the task"},
    ) and "no rule for the task" in pause.reason
    chat = await chat_with(lead, model=model)
    assert (await chat.send("Any news?")).pending == [pause]
    assert (await chat.answer(pause.id, "by hand", by="dana")).messages[0] == "by hand"
    assert await rungs(chat) == [("retry", ""), ("agent", "backup"), ("rule", "rules"), ("human", "")]
    assert [e.rung for e in await chat.events() if e.kind == "settled" and e.tool == "ask_w"] == ["human"]
    assert (len(model.asked("w")), last(model.asked("backup")[0])) == (2, "the task")


class Finding(BaseModel):
    risk: int


async def test_every_fallback_must_meet_the_calls_type(chat_with):
    ladder = [tool(lambda: "prose", name="sloppy"), ask_human()]
    lead = Agent("lead", tools=[delegate(Agent("w", output=Finding), on_failure=ladder)])
    chat = await chat_with(lead, model=Play(lead=ASK, w=[DOWN]))
    (pause,) = (await chat.send("go")).pending
    with pytest.raises(InvalidInput, match="Finding"):
        await chat.answer(pause.id, "high", by="dana")
    assert (await chat.answer(pause.id, Finding(risk=3), by="dana")).text == '{"risk":3}'


def by_name(goal: str, priority: str) -> str:
    return f"{goal} {priority}"


def whole(brief: Brief) -> str:
    return f"{brief.goal} {brief.priority}"


@flow
async def as_flow(ctx, brief: Brief):
    return whole(brief)


@pytest.mark.parametrize("rung", [by_name, whole, as_flow])
async def test_a_rule_takes_the_payload_by_name_or_whole(chat_with, rung):
    lead = Agent("lead", tools=[delegate(Agent("w"), payload=Brief, on_failure=[rung])])
    turn = await (await chat_with(lead, model=Play(lead=[call("ask_w", goal="screen"), last], w=[DOWN]))).send("go")
    assert turn.text == "screen normal"


async def test_only_the_rung_that_answers_writes_state(chat_with):
    def mark(ctx: Context) -> None:
        ctx.state["by"].append("worker")

    def rules(ctx: Context) -> str:
        ctx.state["by"].append("rules")
        return "ok"

    lead = Agent("lead", tools=[delegate(Agent("w", tools=[mark]), writes=["by"], on_failure=[rules])])
    turn = await (await chat_with(lead, model=Play(lead=ASK, w=[call("mark"), DOWN]))).send("go", state={"by": []})
    assert turn.state == {"by": ["rules"]}


async def test_a_workers_failure_spares_its_siblings_and_says_what_had_run(chat_with):
    async def slowly(request):
        await asyncio.sleep(0.02)
        return "fine"

    w = Agent("w", tools=[tool(lambda: "receipt 9", name="pay")])
    lead = Agent("lead", tools=[delegate(w), delegate(Agent("v"))])
    model = Play(lead=[[ASK[0], call("ask_v", request="x")], all_results], w=[call("pay"), DOWN], v=[slowly])
    failed, fine = (await (await chat_with(lead, model=model)).send("go")).text.split(" | ")
    assert "model down" in failed and "receipt 9" in failed and fine == "fine"


async def test_with_no_ladder_the_floor_holder_keeps_its_place(chat_with):
    a = Agent("a", tools=[handoff(Agent("b"))])
    chat = await chat_with(a, model=Script(a=[call("transfer_to_b")], b=[DOWN, "back up", DOWN, everything]))
    with pytest.raises(TurnFailed, match="model down") as failure:
        await chat.send("one")
    assert failure.value.turn.agent == "b"
    assert (await chat.resume()).text == "back up"
    with pytest.raises(TurnFailed):
        await chat.send("two")
    assert (await chat.send("three")).text.endswith("two\nthree")


@pytest.mark.parametrize(("edge", "name"), [(handoff, "transfer_to_b"), (detour, "refer_to_b")])
@pytest.mark.parametrize("later", [False, True])
async def test_take_back_rolls_state_back_and_tells_the_sender(chat_with, edge, name, later):
    def note(text: str, ctx: Context) -> str:
        ctx.state.setdefault("notes", []).append(text)
        return f"noted {text}"

    a = Agent("a", tools=[note, edge(Agent("b", tools=[note]), on_failure=[take_back()])])
    earlier = [call("note", text="b earlier"), "hello"] if later else []
    model = Play(
        a=[[call("note", text="a"), call(name, request="x")], everything], b=[*earlier, call("note", text="b"), DOWN]
    )
    turn = await (await chat_with(a, model=model)).send("one")
    if later:
        turn = await (await chat_with(a, model=model)).send("two")
    assert (turn.stack, turn.state["notes"]) == (["a"], ["a", "b earlier"] if later else ["a"])
    assert "model down" in turn.text and "noted b" in turn.text


async def test_other_rungs_on_a_handoff_and_a_detour(chat_with):
    b = Agent("b")
    a = Agent("a", tools=[
        detour(b, on_failure=[lambda request: f"rule for {request}"]),
        handoff(b, on_failure=[Agent("c"), lambda: "Please call us."]),
    ])  # fmt: skip
    model = Play(a=[call("refer_to_b", request="x"), last, call("transfer_to_b")], b=[DOWN], c=["c here", DOWN])
    chat = await chat_with(a, model=model)
    assert "rule for x" in (await chat.send("1")).text
    assert ((turn := await chat.send("2")).agent, turn.text) == ("c", "c here")
    assert (await chat.send("3")).messages == ["Please call us."]


def fan_out(count, **options):
    w = Agent("w", tools=[tool(lambda: "ok", name="work")])
    lead = Agent("lead", tools=[delegate(w, **options)])
    return lead, Play(lead=[[ASK[0]] * count, "my answer"], w=[call("work"), "worked"])


async def test_a_budget_of_six_calls_holds_over_eight_workers_and_the_user_gets_an_answer(chat_with):
    lead, model = fan_out(8)
    turn = await (await chat_with(lead, model=model, budget=Budget(model_calls=6))).send("go")
    assert (len(model.requests), turn.usage.model_calls, turn.status, turn.text) == (6, 6, "stopped", "my answer")
    assert (model.requests[-1].tools, model.requests[-1].tool_choice) == ((), "none")


@pytest.mark.parametrize("budget", [Budget(tool_calls=3), Budget(tokens=40), Budget(model_calls=4)])
async def test_an_endless_agent_stops_and_goes_on_only_with_a_new_budget(chat_with, budget):
    runs = []
    a = Agent("a", tools=[tool(lambda: runs.append(1) or "some result", name="work")])
    chat = await chat_with(a, model=Play(a=[call("work")] * 12 + ["finished"]), budget=budget)
    turn = await chat.send("go")
    assert turn.status == "stopped" and turn.text and 0 < len(runs) <= 4
    assert (await chat.resume()).seq == turn.seq
    assert (await chat.resume(budget=Budget(transfers=9))).status == "stopped"
    assert (await chat.resume(budget=Budget(model_calls=50, tool_calls=50, tokens=9999))).text == "finished"


async def test_a_budget_holds_across_a_pause_and_starts_afresh_each_turn(chat_with):
    a = Agent("a", tools=[tool(lambda: "ok", name="work", approval=True)])
    model = Play(a=[lambda r: call("work") if r.tools else "enough"])
    options = {"model": model, "budget": Budget(model_calls=3)}
    for _ in range(2):
        turn = await (await chat_with(a, **options)).send("go")
        while turn.pending:
            turn = await (await chat_with(a, **options)).approve(turn.pending[0].id, by="dana")
        assert (turn.status, turn.usage.model_calls) == ("stopped", 3)


async def test_a_branch_that_runs_out_fails_into_its_ladder(chat_with):
    lead, model = fan_out(1, budget=Budget(model_calls=1), on_failure=[retry(3), Agent("backup")])
    model.scripts.update(lead=ASK, backup=["backup's own share"])
    turn = await (await chat_with(lead, model=model)).send("go")
    assert (turn.status, turn.text, len(model.asked("w"))) == ("done", "backup's own share", 1)


async def test_transfers_and_depth_are_bounded(chat_with):
    work = tool(lambda: "ok", name="work")
    a = Agent("a", tools=[work, handoff(Agent("b", tools=[work, handoff("a")]))])
    model = Play({name: [lambda r: [call(t.name) for t in r.tools] or "enough"] for name in "ab"})
    chat = await chat_with(a, model=model, budget=Budget(transfers=3))
    assert (await chat.send("go")).status == "stopped"
    assert sum(event.kind == "moved" for event in await chat.events()) == 3


async def test_recursive_delegation_stops_at_the_depth_limit(chat_with):
    model = Play(w=ASK)
    turn = await (await chat_with(Agent("w", tools=[delegate("w")]), model=model, budget=Budget(depth=2))).send("go")
    assert "depth=2" in turn.text and len(model.requests) == 6


@pytest.mark.parametrize("limit", [1, 3])
async def test_only_running_leaves_count_for_concurrency(chat_with, limit):
    running, peaks = [], []

    async def work() -> None:
        running.append(1)
        peaks.append(len(running))
        await asyncio.sleep(0.05)
        running.pop()

    mid = Agent("w", tools=[delegate(Agent("leaf", tools=[work]))])
    model = Play(lead=[[ASK[0]] * 2, "done"], w=[[call("ask_leaf", request="x")] * 3, "ok"], leaf=[call("work"), "ok"])
    chat = await chat_with(Agent("lead", tools=[delegate(mid)]), model=model, budget=Budget(concurrency=limit))
    assert (await chat.send("go")).status == "done" and max(peaks) <= limit and len(peaks) == 6


async def test_time_that_runs_out_cuts_a_worker_short_and_leaves_out_pauses(chat_with, clock, limits):
    async def hang(request):
        await asyncio.Event().wait()

    lead = Agent("lead", tools=[tool(lambda: "ok", name="work", approval=True), delegate(Agent("w"))])
    model = Play(lead=[call("work"), ASK[0], "out of time"], w=[hang])
    chat = await chat_with(lead, model=model, budget=Budget(seconds=LONG))
    (pause,) = (await chat.send("go")).pending
    clock.advance(2 * LONG)
    approving = asyncio.create_task(chat.approve(pause.id, by="dana"))
    await until(lambda: model.asked("w"))
    await limits.run_out()
    turn = await approving
    assert (turn.status, turn.text, len(model.asked("w"))) == ("stopped", "out of time", 1)


async def test_usage_counts_each_call_once_over_levels_pauses_and_failures(chat_with):
    leaf = Agent("leaf", tools=[tool(lambda: "ok", name="work", approval=True)])
    lead = Agent("lead", tools=[delegate(Agent("w", tools=[delegate(leaf), delegate(Agent("bad"))]))])
    model = Play(
        lead=ASK,
        w=[[call("ask_leaf", request="x"), call("ask_bad", request="y")], "ok"],
        leaf=[call("work"), "ok"],
        bad=[DOWN],
    )
    (pause,) = (await (await chat_with(lead, model=model)).send("go")).pending
    chat = await chat_with(lead, model=model)
    usage = (await chat.approve(pause.id, by="dana")).usage
    assert {name: each.model_calls for name, each in usage.by_agent.items()} == {"lead": 2, "w": 2, "leaf": 2, "bad": 1}
    assert (usage.model_calls, usage.tool_calls) == (len(model.requests), 1)
    assert usage.input_tokens == sum(e.tokens.input for e in await chat.events() if e.kind == "replied") > 0


async def test_a_move_whose_callback_raises_can_be_corrected(chat_with):
    def check(payload):
        if payload.reason == "bad":
            raise ValueError("no such order")

    a = Agent("a", tools=[handoff(Agent("b"), on_transfer=check)])
    model = Play(a=[call("transfer_to_b", reason="bad"), call("transfer_to_b", reason="A7")], b=["here"])
    assert (await (await chat_with(a, model=model)).send("go")).agent == "b"


async def test_a_handoffs_budget_goes_down_a_further_handoff_until_its_sender_is_back(chat_with):
    work = tool(lambda: "ok", name="work")
    b = Agent("b", tools=[handoff(Agent("c", tools=[work]))])
    a = Agent("a", tools=[work, handoff(b, budget=Budget(model_calls=3), on_failure=[take_back()])])
    model = Play(a=[call("transfer_to_b"), *[call("work")] * 4, "mine"], b=[call("transfer_to_c")], c=[call("work")])
    turn = await (await chat_with(a, model=model)).send("go")
    assert (turn.text, len(model.asked("b")), len(model.asked("c"))) == ("mine", 1, 2)


async def test_a_branchs_seconds_leave_out_its_pause_while_a_sibling_runs(chat_with, clock):
    async def is_paused():
        return (await chat.status()).pending

    async def slow() -> None:
        await until(is_paused)
        clock.advance(120)

    w = Agent("w", tools=[tool(lambda: "refunded", name="refund", approval=True)])
    a = Agent("a", tools=[slow, delegate(w, budget=Budget(seconds=60))])
    model = Play(a=[[call("slow"), call("ask_w", request="r")], last], w=[call("refund"), last])
    chat = await chat_with(a, model=model)
    assert (await chat.approve((await chat.send("go")).pending[0].id, by="reviewer")).text == "refunded"


async def test_seconds_cut_a_retrys_wait_short(chat_with):
    a = Agent("a", tools=[delegate(Agent("w"), budget=Budget(seconds=0.3), on_failure=[retry(9, delay=1000)])])
    model = Play(a=[call("ask_w", request="r"), last], w=[ConnectionError("down")])
    async with asyncio.timeout(20):
        assert "seconds=0.3" in (await (await chat_with(a, model=model)).send("go")).text
