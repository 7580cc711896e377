"""What `close` waits for, and what a forked process inherits."""

import asyncio
import os
import threading

import pytest

from segue import Agent, Runtime, StoreError
from segue.testing import FunctionModel, call
from tests.support.scripts import Play


class Desk:
    """A team whose one tool waits until it is let through."""

    def __init__(self, store=None, **options):
        self.paying, self.through, self.paid = threading.Event(), threading.Event(), []

        async def pay() -> str:
            self.paying.set()
            await becomes(self.through)
            self.paid.append(1)
            return "paid"

        model = FunctionModel(lambda request: call("pay") if request.messages[-1].text == "pay" else "done")
        self.runtime = Runtime(Agent("desk", tools=[pay]), model=model, store=store, **options)
        self.chat = self.runtime.conversation("c")


async def becomes(event):
    while not event.is_set():
        await asyncio.sleep(0.005)


@pytest.mark.parametrize("in_thread", [False, True])
async def test_close_waits_for_running_and_queued_sends(tmp_path, in_thread):
    desk = Desk(tmp_path / "j.db")
    first = desk.chat.send("pay")
    first = asyncio.ensure_future(asyncio.to_thread(asyncio.run, first) if in_thread else first)
    await becomes(desk.paying)
    second = asyncio.create_task(desk.chat.send("and then"))
    asyncio.get_running_loop().call_later(0.1, desk.through.set)
    await desk.runtime.close(grace=60)
    assert desk.paid and second.done()
    assert [(await first).status, second.result().status] == ["done", "done"]


async def test_past_the_grace_verbs_raise_and_the_turn_is_left_for_recovery(tmp_path):
    desk = Desk(tmp_path / "j.db")

    async def caller(text):
        with pytest.raises(StoreError, match=r"closed.*resume\(\)"):
            await desk.chat.send(text)
        await asyncio.sleep(0)
        return asyncio.current_task().cancelling()

    callers = [asyncio.create_task(caller("pay"))]
    await becomes(desk.paying)
    callers.append(asyncio.create_task(caller("and then")))
    await desk.runtime.close(grace=0.05)
    assert await asyncio.gather(*callers) == [0, 0] and not desk.paid
    async with Desk(tmp_path / "j.db").runtime as runtime:
        [turn] = await runtime.recover()
        assert [pause.kind for pause in turn.pending] == ["in_doubt"]


async def test_close_stops_a_verb_that_hangs_before_its_turn():
    async def deps(origin):
        await asyncio.Event().wait()

    desk = Desk(deps=deps)
    sending = asyncio.create_task(desk.chat.send("hello"))
    await desk.runtime.close(grace=0)
    with pytest.raises(StoreError, match="closed"):
        await sending
    assert await desk.chat.events() == []


@pytest.mark.parametrize("calls", [1, 2])
async def test_a_tool_that_closes_its_runtime_does_not_wait_for_itself(calls):
    async def shut(really: bool) -> str:
        if really:
            await runtime.close(grace=3600)
        return "shut"

    model = Play(a=[[call("shut", really=n == calls - 1) for n in range(calls)], "done"])
    runtime = Runtime(Agent("a", tools=[shut]), model=model)
    assert (await asyncio.wait_for(runtime.conversation().send("go"), 60)).text == "done"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("on_disk", [False, True])
def test_a_process_forked_in_the_middle_of_a_turn_can_use_the_runtime(tmp_path, on_disk):
    heard = []

    async def observer(event):
        if os.getpid() == parent:
            await becomes(desk.through)
        heard.append(event.kind)

    async def use(text):
        async with desk.runtime:
            return await desk.chat.send(text)

    parent, desk = os.getpid(), Desk(tmp_path / "j.db" if on_disk else None, observers=[observer])
    thread = threading.Thread(target=lambda: asyncio.run(use("pay")))
    thread.start()
    desk.paying.wait()
    if not (child := os.fork()):
        code = 1
        try:
            turn = asyncio.run(asyncio.wait_for(use("hello"), 30))
            # In memory the child has a copy, in which the parent's turn was cut off.
            code = int(turn.status != ("done" if on_disk else "paused") or "received" not in heard)
        finally:
            os._exit(code)
    desk.through.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0 and desk.paid == [1]
