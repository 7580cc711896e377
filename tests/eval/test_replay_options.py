"""Replay of teams with middleware, and with models that are chosen or tuned."""

import asyncio
import sys
from dataclasses import replace
from itertools import count
from types import ModuleType

import pytest

from segue import Agent, Budget, Compaction, Middleware, Model, Runtime, ToolError, tool
from segue.testing import FunctionModel, call
from tests.support.cli import invoke
from tests.support.scripts import Play
from tests.support.servers import ModelServer


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Stores two turns of a team. Gives their statuses, and a function that replays them with `--recorded`."""
    store, module = str(tmp_path / "live.db"), ModuleType("today")
    monkeypatch.setitem(sys.modules, "today", module)

    async def play(root, options):
        async with Runtime(root, store=store, **options) as runtime:
            return [(await runtime.conversation("c", owner="acme").send(text)).status for text in ("One", "Two")]

    def stored(root, **options):
        module.app = Runtime(root, **options)
        return asyncio.run(play(root, options)), lambda: invoke("replay", "today", "c", "--recorded", "--store", store)

    return stored


class Retry(Middleware):
    async def tool(self, ctx, proceed):
        try:
            return await proceed()
        except ToolError:
            return await proceed()


class Twice(Middleware):
    async def model(self, request, ctx, proceed):
        await proceed(request)
        return await proceed(request)


@pytest.mark.parametrize(("layer", "budget"), [(Retry(), Budget(tool_calls=2)), (Twice(), Budget(model_calls=4))])
def test_a_budget_that_middleware_used_up_runs_out_at_the_same_point(replay, layer, budget):
    tries = count()

    @tool(idempotent=True)
    def look():
        if not next(tries):
            raise ToolError("Busy.")

    model = Play(desk=[call("look"), call("look"), "Done."])
    statuses, again = replay(Agent("desk", tools=[look]), model=model, middleware=[layer], budget=budget)
    assert statuses[0] == "stopped" and again().code == 0


@pytest.mark.parametrize("where", ["runtime", "agent", "compaction"])
def test_recorded_replies_need_no_tenants_key(replay, where):
    model = FunctionModel(lambda request: "Fine. " * 100)
    vault = {"acme": model}
    models = dict.fromkeys(("runtime", "agent", "compaction")) | {"runtime": model, where: lambda ctx: vault[ctx.owner]}
    compaction = Compaction(tokens=50, keep=1, model=models["compaction"])
    _, again = replay(Agent("desk", model=models["agent"]), model=models["runtime"], compaction=compaction)
    vault.clear()
    assert again().code == 0


@pytest.mark.parametrize("chosen", [False, True])
def test_an_agent_that_tunes_in_a_hosted_tool_is_replayed_with_no_call(replay, chosen):
    def searching(model: Model) -> Model:
        return replace(model, hosted=[{"type": "web_search"}])

    with ModelServer() as server:
        model = server.model("openai")
        _, again = replay(Agent("desk", tune=searching), model=(lambda ctx: model) if chosen else model)
        assert (again().code, server.count) == (0, 2)
