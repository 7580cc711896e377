"""The report's arithmetic, on made-up figures."""

import re
from xml.etree import ElementTree

import pytest

from benchmarks.peers import chart, report
from benchmarks.peers.environments import PEERS, REQUIREMENTS, ROOT, Failed
from benchmarks.peers.report import Comparison, compare
from benchmarks.peers.rounds import rows


def cpu(**costs):
    return {name: [{"cpu": cost} for cost in each] for name, each in costs.items()}


HANDOFF = cpu(segue=[1, 2, 90], baseline=[0.1], agno=[40, 50, 60], langgraph=[10, 70, 80])


def cells(table):
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()[2:]]


def test_the_best_peer_has_the_lowest_median_and_is_never_the_baseline():
    assert compare(HANDOFF) == Comparison(2, "agno", 50)


def test_a_lead_is_rounded_down():
    table = report.summary({"handoff": cpu(segue=[0.001], agno=[0.02499])}, rows())
    assert cells(table) == [["Handoff", "1.00 ms", "25.0 ms, agno", "24.9×"]]


def test_a_lost_row_is_shown():
    table = report.summary({"startup": cpu(segue=[2], agno=[1])}, rows())
    assert cells(table) == [["Start-up", "2.00 s", "1.00 s, agno", "0.50×"]]


def test_without_peers_nothing_is_compared():
    table = report.summary({"turns": {"segue": [{"cpu": 1, "growth": 1.5, "disk": 2_000_001}]}}, rows())
    assert [line[1:] for line in cells(table)] == [[ours, "–", "–"] for ours in ("1.00 s", "1.50", "2.00 MB")]


def test_each_figure_has_its_own_best_peer():
    figures = {"segue": (1, 50), "agno": (20, 400), "langgraph": (30, 100)}
    crowd = {name: [{"cpu": cost, "memory": memory}] for name, (cost, memory) in figures.items()}
    assert compare(crowd, "memory") == Comparison(50, "langgraph", 100)


def test_details_give_the_spread_in_the_medians_unit():
    table = report.details({"handoff": cpu(segue=[0.0009, 0.5, 1.2], baseline=[0.0000123])}, rows())
    assert cells(table) == [["Handoff", "500 ms (0.900–1,200; n=3)", "0.0123 ms (n=1)"]]


def test_writing_the_page_changes_only_what_lies_between_its_markers():
    old = (ROOT / "docs" / "performance.md").read_text()
    new = report.page(old, {"handoff": HANDOFF}, rows())
    assert "50.0 s, agno" in new
    assert new.split(report.START)[0] == old.split(report.START)[0]
    assert new.split(report.END)[1] == old.split(report.END)[1]
    assert report.page(new, {"handoff": HANDOFF}, rows()) == new
    with pytest.raises(Failed, match="the page needs"):
        report.page("# Performance", {"handoff": HANDOFF}, rows())


def test_a_run_writes_the_readmes_figures():
    old = (ROOT / "README.md").read_text()
    new = report.readme(old, {"handoff": HANDOFF, "by_hand": cpu(segue=[2], agno=[7])})
    assert re.search(r"2.00 s of CPU.*25.0×.*3.5×", new.split(report.START)[1].split(report.END)[0], re.DOTALL)
    assert new.split(report.END)[1] == old.split(report.END)[1]


def test_the_chart_puts_equal_ratios_equally_far_apart():
    picture = ElementTree.fromstring(chart.draw({"handoff": cpu(agno=[0.2], baseline=[0.002], segue=[0.02])}, rows()))
    baseline, segue, agno = (float(dot.get("cx")) for dot in picture.findall(".//{*}circle"))
    assert chart.LEFT < baseline < segue < agno < chart.RIGHT
    assert segue - baseline == pytest.approx(agno - segue, abs=0.2)


@pytest.mark.parametrize("peer", PEERS)
def test_every_requirement_is_pinned(peer):
    assert all(re.fullmatch(r"[a-z0-9-]+==[\w.]+", line) for line in (REQUIREMENTS / f"{peer}.txt").read_text().split())
