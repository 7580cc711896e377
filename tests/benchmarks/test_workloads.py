"""The workloads run, and refuse a runtime that does other work. Nothing here is timed."""

from contextlib import aclosing, asynccontextmanager
from types import SimpleNamespace

import pytest

from benchmarks.peers import environments, rounds
from benchmarks.peers.runtimes import baseline, segue
from benchmarks.peers.script import FOUND, padded
from benchmarks.peers.workloads import WORKLOADS

SMALL = {"handoff": [0], "by_hand": [0], "fanout": [0], "crowd": [10], "turns": [15], "http": [20], "startup": []}
EXTRA = {"crowd": {"memory"}, "turns": {"growth", "disk"}}


async def one_round(row, runtime):
    async with aclosing(WORKLOADS[row](runtime, *SMALL[row])) as figures:
        return await anext(figures)


@pytest.mark.parametrize("runtime", [segue, baseline], ids=["segue", "baseline"])
@pytest.mark.parametrize("row", rounds.rows())
async def test_a_workload_reaches_its_outcome(row, runtime):
    figures = await one_round(row, runtime)
    assert set(figures) == {"cpu", *EXTRA.get(row, ())}
    assert min(figures.values()) > 0


@pytest.mark.parametrize("row", ["handoff", "crowd"])
async def test_the_right_answer_without_the_calls_is_refused(row):
    async def ask(text):
        return FOUND

    with pytest.raises(AssertionError, match="the work went wrong"):
        await one_round(row, SimpleNamespace(handoff=lambda script: ask))


@pytest.mark.parametrize("row", ["turns", "http"])
async def test_a_runtime_that_drops_history_is_refused(row):
    @asynccontextmanager
    async def stored(script, path):
        yield lambda text: baseline._turn(script, "billing", [], text)

    forgetful = SimpleNamespace(stored=stored, remote=lambda script, url, history: baseline.remote(script, url, []))
    with pytest.raises(AssertionError, match="the work went wrong"):
        await one_round(row, forgetful)


def test_messages_have_200_characters():
    assert {len(padded(text)) for text in ("", FOUND, "x" * 300)} == {200}


@pytest.mark.parametrize(("fresh", "patience", "count"), [(False, 1e9, 2), (True, 1e9, 2), (False, 1e-9, 1)])
def test_rounds_go_on_until_patience_ends(monkeypatch, fresh, patience, count):
    monkeypatch.setattr(rounds, "PATIENCE", patience)
    measured = rounds.measure(
        "handoff", rounds.Row("Handoff", 2, 1, fresh), {"baseline": environments.interpreter("baseline")}
    )
    assert len(measured["baseline"]) == count


def test_a_process_that_dies_fails_the_run():
    with pytest.raises(environments.Failed, match="absent failed in the row handoff"):
        rounds.measure("handoff", rounds.Row("Handoff", 1), {"absent": environments.interpreter("baseline")})


def test_a_measured_process_inherits_no_vendors_variables(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "AGNO_TELEMETRY", "LANGSMITH_TRACING", "SEGUE_CHAIN_KEY"):
        monkeypatch.setenv(name, "inherited")
    assert "inherited" not in environments.variables("home").values()
