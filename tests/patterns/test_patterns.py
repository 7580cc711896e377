import ast
import inspect
import json
from pathlib import Path

import pytest
from pydantic import BaseModel

import segue
from segue import (
    Agent,
    BreakLoop,
    DefinitionError,
    Exit,
    Image,
    Runtime,
    TurnFailed,
    delegate,
    flow,
    handoff,
    run,
    tool,
)
from segue.patterns import Branch, debate, deep_agent, loop, parallel, pipeline, race, supervisor, swarm
from segue.testing import FunctionModel, Script, call


class Score(BaseModel):
    points: int


def stop():
    return BreakLoop()


def settle():
    return BreakLoop("settled")


def leave():
    return Exit("left")


def mark(ctx: segue.Context):
    ctx.state.setdefault("marks", []).append(ctx.agent)


a, b, c = (Agent(name, tools=[stop, settle, leave, mark]) for name in "abc")
scorer = Agent("scorer", output=Score)
echo = FunctionModel(lambda request: f"{request.agent}({request.messages[-1].text})")


def asked(script):
    return "".join(request.agent for request in script.requests)


def test_patterns_import_only_public_names():
    for file in Path(segue.patterns.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.level > 1 or node.module.startswith("segue")):
                assert node.module == "segue" and {alias.name for alias in node.names} <= set(segue.__all__)
            assert not (isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_")


def test_a_pipeline_takes_members_either_way_and_of_any_kind():
    assert run(pipeline(a, b), "x", model=echo).text == run(pipeline([a, b]), "x", model=echo).text == "b(a(x))"
    mixed = pipeline(delegate(a), lambda text: text.upper(), "b", pipeline(a, c))
    assert run(mixed, "x", model=echo, agents=[b]).text == "c(a(b(A(X))))"


def test_default_names_are_stable_distinct_and_short():
    assert loop(pipeline(a, b)).name == "loop(pipeline(a, b))"
    assert pipeline(pipeline(a, b), c).name != pipeline(pipeline(a, b, c)).name
    long = [pipeline(*[a] * count).name for count in (100, 101)]
    assert long[0] != long[1] and len(long[0]) < 200
    assert pipeline(a, name="mine").name == "mine"


def test_typed_outputs_pass_through():
    @flow
    async def double(ctx, score: Score) -> Score:
        return Score(points=score.points * 2)

    def total(branches) -> Score:
        return Score(points=sum(branch.output.points for branch in branches))

    model = FunctionModel(lambda request: Score(points=2) if request.agent == "scorer" else "fine")
    for root, points in [
        (pipeline(a, scorer), 2),
        (pipeline(scorer, pipeline(double, double)), 8),
        (pipeline(scorer, loop(double, rounds=3)), 16),
        (debate(a, b, judge=scorer), 2),
        (pipeline(swarm(scorer, a)), 2),
        (parallel(scorer, pipeline(scorer, double), join=total), 6),
    ]:
        assert run(root, "x", model=model).output == Score(points=points)
    assert [branch.output for branch in run(parallel(scorer, a), "x", model=model).output] == [Score(points=2), "fine"]


def test_attachments_reach_those_who_get_the_request():
    script = Script(a=["1", "2"], b=["1", "2"], c=["3"])
    run(pipeline(debate(a, b, judge=c)), ["look", Image(b"\x89PNG", "image/png")], model=script)
    assert [request.messages[-1].content[-1].data for request in script.requests] == [b"\x89PNG"] * 5


def test_only_declared_writes_come_back():
    model = FunctionModel(lambda request: "done" if request.messages[-1].role == "tool" else call("mark"))
    assert run(pipeline(a, b), "x", model=model).state == {}
    root = pipeline(a, parallel(b, c, writes=["marks"]), writes=["marks"])
    assert run(root, "x", model=model).state["marks"] in (["a", "b", "c"], ["a", "c", "b"])


def test_a_break_in_a_pipeline_ends_the_loop_around_it_with_the_latest_output():
    script = Script(a=["draft 1", "draft 2"], b=["again", call("stop")], c=["note"])
    assert run(loop(pipeline(a, b, c)), "x", model=script).text == "draft 2"
    assert asked(script) == "abcab"


def test_a_typed_pipeline_can_be_broken_off():
    assert run(loop(pipeline(a, scorer)), "x", model=Script(a=[call("settle")])).output == "settled"


def test_only_the_innermost_loop_ends():
    script = Script(a=[call("settle")] * 2, b=["more", call("settle")])
    assert run(loop(loop(a), b), "x", model=script).text == "settled"
    assert asked(script) == "abab"


@pytest.mark.parametrize("inner", [parallel(a, b, join=c), debate(a, b, judge=c)])
def test_a_break_in_a_branch_lets_the_join_finish_and_ends_the_loop(inner):
    assert run(loop(inner), "x", model=Script(a=[call("stop")], b=["fine"], c=["joined"])).text == "joined"


@pytest.mark.parametrize("ending", ["settle", "leave"])
@pytest.mark.parametrize(
    ("body", "request_"),
    [
        (supervisor("lead", a), call("ask_a", request="x")),
        (supervisor("lead", pipeline(a, name="p")), call("ask_p", request="x")),
        (swarm(Agent("lead"), pipeline(a, name="p")), call("ask_p", request="x")),
        (deep_agent("lead", a), call("task", worker="a", request="x")),
    ],
)
def test_a_break_or_exit_inside_a_delegate_never_ends_the_loop(body, request_, ending):
    def reply(request):
        last = request.messages[-1]
        return call(ending) if request.agent == "a" else last.text if last.role == "tool" else request_

    turn = run(loop(body, rounds=3), "x", model=FunctionModel(reply))
    assert turn.usage.by_agent["a"].model_calls == 3


async def test_a_loop_reports_its_cap():
    async with Runtime(loop(a, rounds=2), model=echo) as runtime:
        chat = runtime.conversation()
        assert (await chat.send("x")).text == "a(a(x))\n\n(The loop stopped at its cap of 2 rounds.)"
        emitted = [(e.name, e.data) for e in await chat.events() if isinstance(e, segue.events.Emitted)]
    assert emitted == [("loop_capped", {"loop": "loop(a)", "rounds": 2})]
    assert run(loop(a, rounds=2, at_cap="keep"), "x", model=echo).text == "a(a(x))"
    with pytest.raises(TurnFailed, match="cap of 1 round"):
        run(loop(a, rounds=1, at_cap="fail"), "x", model=echo)


def test_parallel_reports_a_partial_failure():
    good, bad = run(parallel(a, b), "x", model=Script(a=["fine"], b=[OSError("down")])).output
    assert good == Branch(name="a", output="fine")
    assert bad.output is None and "down" in bad.error
    script = Script(a=["fine"], b=[OSError("down")], c=["partly"])
    assert run(parallel(a, b, join=c), "x", model=script).text == "partly"
    brief = json.loads(script.requests[-1].messages[-1].text)
    assert brief["request"] == "x" and "down" in brief["branches"][1]["error"]


@pytest.mark.parametrize(
    ("root", "failing"),
    [
        (pipeline(a, b), "b"),
        (loop(a, b, rounds=1), "b"),
        (parallel(a, b), "ab"),
        (debate(a, b, judge=c, rounds=1), "ab"),
    ],
)
async def test_resume_retries_what_failed_and_nothing_else(root, failing):
    script = Script({name: [OSError("down")] * (name in failing) + ["fine"] for name in "ab"}, c=["fine"])
    async with Runtime(root, model=script) as runtime:
        chat = runtime.conversation()
        with pytest.raises(TurnFailed, match="down"):
            await chat.send("x")
        assert (await chat.resume()).status == "done"
    assert set(script.unused) <= {"c"}


def test_debaters_read_the_earlier_rounds_and_the_judge_reads_all():
    script = Script(a=["yes", "still yes"], b=["no", "maybe"], c=["yes"])
    assert run(debate([a, b], judge=c), "Ship?", model=script).text == "yes"
    texts = [request.messages[-1].text for request in script.requests]
    assert texts[:2] == ["Ship?", "Ship?"]
    positions = [[said["position"] for said in json.loads(text)["debate"]] for text in texts[2:]]
    assert positions == [["yes", "no"], ["yes", "no"], ["yes", "no", "still yes", "maybe"]]


async def test_swarm_peers_hand_off_and_a_flow_among_them_answers_without_the_floor():
    script = Script(a=[call("transfer_to_b"), "a here"], b=[call("ask_p", request="y"), call("transfer_to_a")], c=["c"])
    async with Runtime(swarm(pipeline(c, name="p"), a, b), model=script) as runtime:
        chat = runtime.conversation()
        turns = [await chat.send("x"), await chat.send("back")]
    assert [(turn.agent, turn.text) for turn in turns] == [("b", "c"), ("a", "a here")]


def test_a_swarm_keeps_the_edges_that_its_peers_have():
    @tool(transfers=[a])
    def escalate():
        return a

    first = Agent("first", tools=[handoff(a, name="to_a")])
    script = Script(first=[call("to_a")], a=[call("transfer_to_last"), "done"], last=[call("escalate")])
    assert run(swarm(first, a, Agent("last", tools=[escalate])), "x", model=script).text == "done"
    assert [spec.name for spec in script.requests[0].tools] == ["to_a", "transfer_to_last"]


def test_handoffs_in_a_swarm_stay_inside_its_stage():
    script = Script(a=[call("transfer_to_b")], b=["from b"], c=[lambda request: request.messages[-1].text.upper()])
    assert run(pipeline(swarm(a, b), c), "x", model=script).text == "FROM B"


def test_a_supervisor_delegates_in_parallel_and_sums_up():
    both = [call("ask_a", request="1"), call("ask_b", request="2")]
    script = Script(lead=[both, lambda request: "+".join(m.text for m in request.messages[-2:])], a=["A"], b=["B"])
    assert run(supervisor(Agent("lead"), [a, b]), "x", model=script).text == "A+B"


def test_a_deep_agent_plans_and_its_general_worker_shares_notes_but_cannot_recurse():
    tasks = [call("task", worker="general", request="dig"), call("task", worker="scorer", request="rate")]
    script = Script(
        {"lead.general": [call("write_note", name="found", text="gold"), "see found"]},
        lead=[
            call("write_todos", todos=[{"content": "dig"}]),
            [*tasks, call("task", worker="lead", request="again")],
            [call("read_note", name="found"), call("read_note"), call("read_todos")],
            "done",
        ],
        scorer=[Score(points=1)],
    )
    turn = run(deep_agent(Agent("lead", tools=[mark, handoff(b)]), scorer), "x", model=script)
    todos = [{"content": "dig", "status": "pending"}]
    assert turn.state == {"todos": todos, "notes": {"found": "gold"}}
    results = [message.text for message in script.requests[-1].messages if message.role == "tool"]
    assert results[:3] == ["1 of 1 left.", "see found", '{"points":1}'] and "'general' or 'scorer'" in results[3]
    assert results[4:6] == ["gold", '["found"]'] and json.loads(results[6]) == todos
    general = next(request for request in script.requests if request.agent == "lead.general")
    assert [spec.name for spec in general.tools] == ["mark", "write_note", "read_note"]


def test_a_deep_agent_tells_its_lead_the_form_of_a_workers_payload():
    tasks = [call("task", worker="w", request=request) for request in ("three points", '{"points": 3}')]
    script = Script(lead=[*tasks, "done"], w=["scored"])
    run(deep_agent("lead", delegate(Agent("w"), payload=Score)), "x", model=script)
    refusal, answer = [message.text for message in script.requests[-1].messages if message.role == "tool"]
    assert '"points"' in script.requests[0].tools[-1].description and '"points"' in refusal and answer == "scored"
    assert '{"points":3}' in script.requests[2].messages[-1].text


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: pipeline(), "at least 1"),
        (lambda: pipeline(a, None), "given None"),
        (lambda: loop(a, 3), "given 3"),
        (lambda: loop(a, rounds=0), "1 or more"),
        (lambda: loop(a, max_rounds=2), "max_rounds="),
        (lambda: debate(a, judge=c), "at least 2"),
        (lambda: swarm(a, a), "twice"),
        (lambda: swarm(a, stop), "tools="),
        (lambda: supervisor(pipeline(a), b), "lead first"),
    ],
)
def test_a_wrong_pattern_is_refused(declare, message):
    with pytest.raises(DefinitionError, match=message):
        declare()


def test_a_person_is_a_peer_in_a_swarm_but_neither_begins_nor_leads():
    support = segue.Person("support")
    turn = run(swarm(support, Agent("desk")), "A human, please", model=Script(desk=[call("transfer_to_support")]))
    assert (turn.status, turn.agent) == ("done", "support")
    with pytest.raises(DefinitionError, match="cannot lead"):
        supervisor(support, Agent("desk"))


@pytest.mark.parametrize("pattern", [debate, deep_agent, loop, parallel, pipeline, race, supervisor, swarm])
def test_each_argument_of_a_pattern_is_described(pattern):
    assert [name for name in inspect.signature(pattern).parameters if f" {name}: " not in pattern.__doc__] == []
