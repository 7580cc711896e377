import json
from itertools import combinations
from xml.etree import ElementTree

import pytest

from segue import Agent, Budget, InvalidInput, Runtime, delegate, detour, flow, handoff, tool
from segue._audit.check import check
from segue._audit.graph import as_data, as_mermaid, as_svg, graph_of
from segue._cli import audit
from segue._team.team import Team
from segue.testing import Script
from tests.support.audited import command, desk, hostile, refund
from tests.support.cli import invoke


def agent(name, *tools, **options):
    return Agent(name, tools=tools, **{"description": f"All about {name}s", **options})


def report(root, *others, **options):
    return check(Team(root, others, Script()), **options)


def warned(root, *others, **options):
    return [(each.code, *each.agents) for each in report(root, *others, **options).warnings if not each.allowed]


def test_the_floor_never_reaches_those_behind_a_delegate():
    worker = agent("worker", handoff(agent("mate")))
    found = report(agent("root", delegate(worker), detour(agent("guide"), on_failure=[agent("relief")])))
    assert [holder.agent for holder in found.floor] == ["root", "guide", "relief"]
    assert [holder.agent for holder in found.workers] == ["worker", "mate"] and not found.warnings


def test_a_risky_tool_is_shown_with_each_way_in():
    def wipe() -> None:
        """Wipe it."""

    vault = agent("vault", refund, wipe, tool(wipe, name="peek", idempotent=True))
    tools = report(agent("root", detour(vault, approval=True), delegate(agent("clerk", delegate(vault))))).tools
    assert [(each.tool, each.approval) for each in tools] == [("refund", "always"), ("wipe", "never")]
    assert [[(hop.target, hop.gated) for hop in path] for path in tools[1].paths] == [
        [("vault", True)],
        [("clerk", False), ("vault", False)],
    ]


def test_a_dead_end_is_a_floor_kept_for_good_with_no_way_on():
    end = agent("end")
    assert warned(agent("root", handoff(end))) == [("dead-ends", "end")]
    assert not warned(agent("root", handoff(end, sticky=False)))
    assert not warned(agent("root", detour(agent("guide", handoff(end)))))
    assert not warned(end)


def test_unreachable_agents_and_missing_descriptions_are_named():
    def bare() -> None: ...

    mute = agent("mute", description="")
    assert warned(agent("root"), agent("spare")) == [("unreachable", "spare")]
    assert warned(agent("root", delegate(mute), bare)) == [("descriptions", "mute"), ("descriptions", "root")]
    assert not warned(agent("root", delegate(mute, description="Counts")))


def test_cycles_can_be_accepted_for_all_or_by_agent():
    root = agent("root", handoff(agent("other", handoff("root"))))
    assert warned(root) == warned(root, allow=["cycles:root"]) == [("cycles", "root", "other")]
    assert not warned(root, allow=["cycles"]) and not warned(root, allow=["cycles:root", "cycles:other"])
    with pytest.raises(InvalidInput, match="Did you mean 'cycles'"):
        warned(root, allow=["cycle"])


def test_recursive_delegation_needs_a_budget():
    def team(**options):
        return agent("root", delegate(agent("worker", handoff("root")), **options))

    @flow(uses=["root"])
    async def again(ctx, request: str):
        """Goes round."""

    assert warned(team()) == warned(team(budget=Budget(concurrency=2))) == [("unbounded-delegation", "root", "worker")]
    assert not warned(team(budget=Budget(depth=3))) and not warned(team(), budget=Budget(depth=3))
    assert warned(agent("root", delegate(again))) == [("unbounded-delegation", "root", "again")]


@pytest.mark.parametrize(
    ("descriptions", "overlap"),
    [
        (["Handles billing questions, invoices and refunds", "Handles refunds, invoices and payments"], True),
        (["Invoices and refunds", "Refunds"], True),
        (["Helps the customer"] * 3, True),
        (["处理退款和发票", "处理退款和发票问题"], True),
        (["Find, book, change and refund flights", "Find, book, change and refund hotel rooms"], False),
        ([f"Acme gold members' {topic}" for topic in ("tax", "loans", "cards")], False),
    ],
)
def test_overlapping_zones_are_found_by_their_words(descriptions, overlap):
    edges = [detour(agent(f"a{number}", description=text)) for number, text in enumerate(descriptions)]
    assert (("overlap", "a0", "a1") in warned(agent("root", *edges))) == overlap


def test_a_shared_example_is_an_overlap():
    edges = [
        detour(agent("tax", examples=["Where is my money?"])),
        detour(agent("loan", examples=["where is my money"])),
    ]
    assert warned(agent("root", *edges)) == [("overlap", "tax", "loan")]


with_spare = Runtime(agent("root"), agents=[agent("spare")], model=Script())


def test_only_strict_turns_a_warning_into_a_failure():
    app = f"{__file__}:with_spare"
    assert [command(audit.check, app, *more).exit_code for more in ([], ["--strict"])] == [0, 1]
    assert json.loads(command(audit.check, app, "--json").stdout)["warnings"][0]["agents"] == ["spare"]


@pytest.mark.parametrize("example", [["travel"], ["aml"], ["support", "--allow", "cycles"]])
def test_the_examples_pass_a_strict_check(example):
    result = command(audit.check, *example, "--strict")
    assert result.exit_code == 0, result.stdout


def drawn(root):
    return graph_of(Team(root, (), Script()))


def test_every_kind_of_edge_is_drawn_and_told_apart_without_colour():
    svg = ElementTree.fromstring(as_svg(drawn(desk)))
    looks = {g.get("data-kind"): (g[0].get("stroke-dasharray"), g[1].get("d")) for g in svg if g.get("data-kind")}
    assert set(looks) == {"handoff", "detour", "delegate", "transfer", "uses", "fallback"}
    assert len(set(looks.values())) == 6
    assert len([g for g in svg if g.get("data-agent")]) == 7
    text = command(audit.graph, "tests.support.audited:desk").stdout
    assert all(edge in text for edge in ('n0 ==>|"handoff"| n1', 'n0 -.->|"detour"| n2', 'n1 --o|"delegate"| n5'))


def test_a_graph_is_written_as_its_suffix_says_or_not_at_all(tmp_path):
    starts = {"a.SVG": "<svg", "a.json": "{", "a.mmd": "flowchart", "a.md": "```mermaid\nflowchart"}
    for name, start in starts.items():
        assert invoke("graph", "tests.support.audited:desk", "-o", tmp_path / name).code == 0
        assert (tmp_path / name).read_text().startswith(start)
    assert (tmp_path / "a.md").read_text().endswith("\n```\n")
    refused = invoke("graph", "tests.support.audited:desk", "-o", tmp_path / "a.png")
    assert refused.code == 1 and "Use .svg" in refused.err and not (tmp_path / "a.png").exists()


def test_two_hundred_agents_are_laid_out_apart_and_the_same_each_time():
    teams = [agent(f"t{t}", handoff("hub"), *(delegate(agent(f"w{t}.{w}")) for w in range(9))) for t in range(20)]
    root = agent("hub", *map(detour, teams))
    graph = drawn(root)
    assert as_data(graph) == as_data(drawn(root))
    assert all(node.x + node.width <= graph.width and node.y + node.height <= graph.height for node in graph.nodes)
    for a, b in combinations(graph.nodes, 2):
        assert a.x + a.width < b.x or b.x + b.width < a.x or a.y + a.height < b.y or b.y + b.height < a.y


def test_markup_and_escapes_in_names_stay_text():
    svg = ElementTree.fromstring(as_svg(drawn(hostile)))
    tags = {element.tag.partition("}")[2] for element in svg.iter()}
    assert tags == {"svg", "style", "rect", "g", "path", "title", "text"}
    mermaid = as_mermaid(drawn(hostile))
    assert not {*"`%\x1b\u202e"} & {*mermaid} and "<img" not in mermaid and mermaid.count('"') == 6
    assert not {*"\x1b\x07\u202e"} & {*command(audit.check, "tests.support.audited:hostile").stdout}


def many(count, **options):
    return [tool(lambda: "", name=f"tool_{n}", description="Does it", **options) for n in range(count)]


@pytest.mark.parametrize(
    ("model", "tools", "warns"),
    [
        ("openai-chat:gpt-4o", many(129), True),
        ("openai-chat:gpt-4o", many(128), False),
        ("openai-chat:gpt-4o", many(129, when=bool), False),
        ("openai:gpt-4o", many(129), False),
        (["openai-chat:gpt-4o", "gemini:gemini-3-flash"], many(129), False),
        (["openai-chat:gpt-4o", "openai-chat:gpt-4o-mini"], many(129), True),
        (lambda ctx: "openai-chat:gpt-4o", many(129), False),
    ],
)
def test_too_many_tools_are_told_of_by_the_check_and_when_the_runtime_is_built(model, tools, warns, caplog):
    crowded = agent("crowded", *tools, model=model)
    assert warned(crowded) == [("too-many-tools", "crowded")] * warns
    Runtime(crowded)
    assert ("'crowded' has 129 tools and edges, and openai-chat:gpt-4o takes 128 at most" in caplog.text) == warns
