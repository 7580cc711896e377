import re

import pytest

from segue import Agent, Compaction, DefinitionError, Runtime, delegate, guards, views
from segue._audit.step import step_at
from segue._runtime.runtime import core_of
from segue.testing import call
from tests.support.scripts import Gate, Play, last, results, tools

LOG = "".join(f"line {n}\n" for n in range(500)) + "The Disk is full."
SMALL = {"compaction": Compaction(result_chars=1000)}


def fetch() -> str:
    return LOG


def reads(**arguments):
    def reply(request):
        handle = re.search(r'handle "(\w+)"', "".join(message.text for message in request.messages))[1]
        return call("read_result", handle=handle, **arguments)

    return reply


async def test_a_long_result_is_read_in_pages_and_searched_also_after_a_restart(start):
    pages = [reads(offset=at) for at in range(1000, len(LOG), 1000)]
    model = Play(desk=[call("fetch"), "Got it.", *pages, reads(search="disk IS"), reads(offset=10**6), "Done."])
    desk = Agent("desk", tools=[fetch])
    await (await start(desk, model=model, **SMALL)).conversation("c").send("Go")
    runtime = await start(desk, model=model, **SMALL)
    await runtime.conversation("c").send("Read on")
    assert (tools(model.requests[0]), tools(model.requests[1])) == (["fetch"], ["fetch", "read_result"])
    *read, found, beyond = results(model.requests[-1])
    assert "".join(page.rpartition("\n[")[0] for page in read) == LOG
    assert f"[At offset {LOG.index('Disk')}:]" in found and "offset must be" in beyond
    events = await runtime.conversation("c").events()
    assert next(event.text for event in events if event.kind == "settled") == LOG
    step = await step_at(core_of(runtime).store, "c", [event.seq for event in events if event.kind == "asked"][-1])
    assert results(step.given) == results(model.requests[-1])


async def test_a_workers_answer_is_cut_too_and_the_setting_holds_only_while_it_is_given(start):
    model = Play(desk=[call("ask_clerk", request="Go"), "One.", call("ask_clerk", request="Go"), "Two."], clerk=[LOG])
    desk = Agent("desk", tools=[delegate(Agent("clerk"))])
    await (await start(desk, model=model, **SMALL)).conversation("c").send("Go")
    await (await start(desk, model=model)).conversation("c").send("Again")
    assert [result == LOG for result in results(model.requests[-1])] == [False, True]


async def test_a_background_tasks_report_is_cut_and_its_guards_read_all_of_it(chat_with):
    checked, gate = [], Gate()
    script = [call("ask_clerk", request="Go"), "Started.", reads(search="disk"), last]
    model = Play(desk=script, clerk=[gate.then(LOG)])
    noting = guards.input(lambda check: checked.append(check.text))
    desk = Agent("desk", tools=[delegate(Agent("clerk"), name="ask_clerk", background=True)], guards=[noting])
    chat = await chat_with(desk, model=model, **SMALL)
    await chat.send("Go")
    gate.open()
    assert "The Disk is full." in (await chat.wait()).text
    assert "line 499" not in last(model.asked("desk")[2]) and checked == ["Go", LOG]


@pytest.mark.parametrize(("view", "told"), [(views.full, "line 499"), (views.none, "you were shown no result")])
async def test_a_handle_opens_nothing_that_a_view_hid(chat_with, view, told):
    def passes_on(request):
        return call("ask_clerk", request=last(request)[-120:])

    model = Play(desk=[call("fetch"), passes_on, last], clerk=[reads(offset=len(LOG) - 50), last])
    desk = Agent("desk", tools=[fetch, delegate(Agent("clerk"), view=view)])
    assert told in (await (await chat_with(desk, model=model, **SMALL)).send("Go")).text


def test_the_limit_is_a_count_and_the_tools_name_is_free():
    def read_result(): ...

    with pytest.raises(DefinitionError, match="result_chars"):
        Compaction(result_chars=0)
    with pytest.raises(DefinitionError, match="read_result"):
        Runtime(Agent("desk", tools=[read_result]), model=Play(), **SMALL)
