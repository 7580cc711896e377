import pytest

pytest.importorskip("a2a", reason="the 'a2a' extra is not installed")

from segue import delegate, detour, handoff
from segue._eval import recording
from segue._eval.arranging import AS_DECLARED, Arrangement
from segue._eval.cases import Case, Step
from segue._eval.replaying import first_difference, recorded_time
from segue._eval.running import run_all
from segue._runtime.runtime import core_of
from tests.a2a.test_remote import plain, team


@pytest.mark.parametrize("edge", [handoff, detour, delegate])
async def test_a_replay_neither_asks_nor_cancels_an_agent_that_runs_elsewhere(edge):
    async with plain() as far:
        async with team(far.url, edge) as runtime:
            chat = runtime.conversation()
            await chat.send("far book")
            await chat.send("far ask")
            await chat.cancel()
            stored = [await recording.read(runtime, chat.id) for _ in range(2)]
        contacts = len(far.headers)
        async with team(far.url, edge) as today:
            with recorded_time():
                for each, recorded in zip(stored, (True, False), strict=True):
                    assert await first_difference(core_of(today), each, recorded) is None
        assert far.cancelled and len(far.headers) == contacts


async def test_a_case_that_has_results_does_not_reach_an_agent_that_runs_elsewhere():
    async with plain() as far, team(far.url) as runtime:
        case = Case("booking", 1, (Step(1, "far book"),), results=())
        (trial,) = await run_all(runtime, Arrangement(AS_DECLARED), [case])
        assert [miss.got for miss in trial.turns[0].misses] == ["far"] and not far.headers
