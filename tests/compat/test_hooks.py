import agents
import pytest
from agents import Agent
from agents.testing import ScriptedModel, assistant_message, function_call

import segue
from segue import Runtime, TurnFailed
from segue.compat.openai_agents import adopt
from segue.testing import call
from tests.compat.teams import Order, Shop, lookup
from tests.support.scripts import Play


def noting(base, log):
    """Hooks that note each moment, with the names of its agents and tools and the answer."""

    def hook(moment):
        async def note(self, context, *given, **named):
            about = [getattr(each, "name", each) for each in (*given, *named.values())]
            log.append((base.__name__, moment, about[:1] if "llm" in moment else about))

        return note

    return type("Noting", (base,), {name: hook(name) for name in vars(base) if name.startswith("on_")})()


def team(log, behavior):
    def step(name, **arguments):
        return [function_call(name, arguments, call_id=f"{name}-{len(arguments)}")]

    steps = [
        step("clerk", input="Go"),
        [assistant_message("Filed.")],
        step("transfer_to_billing"),
        step("lookup", id="A7"),
    ]
    options = {
        "model": ScriptedModel([*steps, [assistant_message('{"id": "B8", "total": 1}')]]),
        "hooks": noting(agents.lifecycle.AgentHooksBase, log),
    }
    billing = Agent("Billing", tools=[lookup], output_type=Order, tool_use_behavior=behavior, **options)
    return Agent("Desk", tools=[Agent("Clerk", **options).as_tool("clerk", "")], handoffs=[billing], **options)


@pytest.mark.parametrize("behavior", ["run_llm_again", "stop_on_first_tool"])
async def test_hooks_fire_as_on_the_sdk(behavior):
    theirs, ours, base = [], [], agents.lifecycle.RunHooksBase
    await agents.Runner.run(team(theirs, behavior), "Hi", context=Shop(), hooks=noting(base, theirs))
    async with Runtime(adopt(team(ours, behavior), hooks=noting(base, ours)), deps=Shop()) as runtime:
        await runtime.conversation().send("Hi")
    for kind in ("RunHooksBase", "AgentHooksBase"):  # the SDK runs the two kinds side by side
        assert [each for each in ours if each[0] == kind] == [each for each in theirs if each[0] == kind] != []


@pytest.mark.parametrize("moment", ["on_start", "on_llm_end", "on_tool_start", "on_tool_end", "on_handoff", "on_end"])
def test_a_hook_that_raises_fails_the_turn(moment):
    async def refuse(*_):
        raise PermissionError("not today")

    hooks = type("Refusing", (agents.lifecycle.AgentHooksBase,), {moment: refuse})()
    root = Agent("A", tools=[lookup], handoffs=[Agent("B", hooks=hooks)], hooks=hooks)
    model = Play(A=[call("lookup", id="A7"), call("transfer_to_b")], B=["Hi."])
    with pytest.raises(TurnFailed, match="not today"):
        segue.run(adopt(root), "Go", model=model, deps=Shop())
