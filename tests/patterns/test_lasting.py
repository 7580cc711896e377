"""`race`, and the patterns' edges to workers that last."""

import asyncio

import pytest

from segue import Agent, BreakLoop, DefinitionError, Runtime, TurnFailed, delegate
from segue.patterns import deep_agent, loop, pipeline, race, supervisor
from segue.testing import FunctionModel, Script, call
from tests.support.scripts import everything

hare, tortoise, snail = Agent("hare"), Agent("tortoise"), Agent("snail")


async def ask(root, model):
    async with Runtime(root, model=model) as runtime:
        return await runtime.conversation().send("go")


async def test_a_race_passes_over_failures_and_refused_outputs_and_does_not_wait_for_the_rest():
    async def reply(request):
        if request.agent == "snail":
            await asyncio.Event().wait()
        if request.agent == "lame":
            raise RuntimeError("down")
        return {"hare": "a guess", "tortoise": "a proof"}[request.agent]

    root = race(Agent("lame"), hare, tortoise, snail, accept=lambda output: "proof" in output)
    assert (await ask(root, FunctionModel(reply))).text == "a proof"


async def test_a_race_with_no_accepted_output_fails():
    with pytest.raises(TurnFailed, match="accepted"):
        await ask(race(hare, tortoise, accept=lambda output: False), Script(hare=["a"], tortoise=["b"]))


async def test_a_winners_break_ends_the_loop_around_the_race():
    def enough(text: str):
        return BreakLoop("over")

    async def never(request):
        await asyncio.Event().wait()

    assert (await ask(loop(race(snail, enough)), FunctionModel(never))).text == "over"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: race(hare), "at least 2"),
        (lambda: race(hare, snail, accept="proof"), "must be a function"),
        (lambda: pipeline(delegate(hare, background=True), snail), "Drop its background=True"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused(make, words):
    with pytest.raises(DefinitionError, match=words):
        make()


@pytest.mark.parametrize("pattern", [supervisor, deep_agent])
@pytest.mark.parametrize("option", ["remember", "background"])
@pytest.mark.parametrize("name", ["hare", "general"])
async def test_a_leads_worker_keeps_its_history_from_turn_to_turn(pattern, option, name):
    def reply(request):
        last = request.messages[-1]
        if request.agent == name:
            return f"read {everything(request).split()[0]} then {last.text}"
        return last.text if last.role == "tool" or last.kind else call(f"ask_{name}", request=last.text)

    async with Runtime(pattern("lead", delegate(Agent(name), **{option: True})), model=FunctionModel(reply)) as runtime:
        chat = runtime.conversation()
        for text in ("first", "second"):
            await chat.send(text)
            turn = await chat.wait()
    assert "read first then second" in turn.text and [task.status for task in turn.tasks] == ["done"]
