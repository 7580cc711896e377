"""Verbs that meet in one conversation, at the moments when a commit is on its way."""

import asyncio
from contextlib import nullcontext, suppress
from itertools import count

import pytest

from segue import Agent, Context, NotFound, NotPending, Runtime, delegate, tool
from segue._journal.hold import Hold
from segue._runtime.runtime import core_of
from segue._stores.memory import MemoryStore
from segue.testing import FunctionModel, call
from tests.support.scripts import Gate, Play, said


class Slow(MemoryStore):
    """Its commits take a moment, as a disk's do. One that has an event of the kind `stall` waits for `go`."""

    def __init__(self):
        super().__init__()
        self.stall, self.stalled, self.go = "", asyncio.Event(), asyncio.Event()

    async def acquire(self, *arguments):
        lease = await super().acquire(*arguments)
        return lease and SlowLease(self, lease)


class SlowLease:
    last = None

    def __init__(self, store, lease):
        self.store, self.lease = store, lease

    def __getattr__(self, name):
        return getattr(self.lease, name)

    def append(self, records, *more):
        async def append(earlier):
            if earlier is not None:
                await earlier
            if any(record.kind == self.store.stall for record in records):
                self.store.stalled.set()
                await self.store.go.wait()
            await settle(3)
            self.lease.append(records, *more)

        self.last = asyncio.ensure_future(append(self.last))
        return self.last

    async def release(self):
        async def release():
            if self.last is not None:
                await asyncio.wait([self.last])
            await self.lease.release()

        await asyncio.shield(release())


async def settle(rounds=100):
    for _ in range(rounds):
        await asyncio.sleep(0)


async def begun(verb):
    task = asyncio.ensure_future(verb)
    await settle()
    return task


class Desk:
    """A team that answers each message with its text and the turn's deps. One that begins with "slow" waits."""

    def __init__(self, store, **options):
        self.go, self.job_ends = asyncio.Event(), asyncio.Event()
        worker = Agent("worker", description="Works", model=FunctionModel(self.work), tools=[self.whose])
        desk = Agent("desk", tools=[self.whose, delegate(worker, background=True)])
        self.runtime = Runtime(desk, model=FunctionModel(self.reply), store=store, **options)

    def chat(self, deps=None):
        return self.runtime.conversation("c", deps=deps)

    async def whose(self, ctx: Context, text: str) -> str:
        if text.startswith("slow"):
            await self.go.wait()
        return f"{text} for {ctx.deps}"

    async def work(self, request):
        await self.job_ends.wait()
        last = request.messages[-1]
        return last.text if last.role == "tool" else call("whose", text="the job")

    async def reply(self, request):
        last = request.messages[-1]
        if last.role == "tool":
            return last.text
        return call("ask_worker", request="go") if last.text == "job" else call("whose", text=last.text)

    async def __aenter__(self):
        self.limit = await asyncio.timeout(30).__aenter__()
        return self

    async def __aexit__(self, *error):
        await self.runtime.close(grace=0)
        await self.limit.__aexit__(*error)


class Late(Slow):
    """The holder reads its letters only once its last commit is through."""

    async def letters(self, id):
        if self.stall and asyncio.current_task() is not self.sender:
            await self.go.wait()
            await settle(20)
        return await super().letters(id)


@pytest.mark.parametrize("late", ["the same approval", "the other approval", "a message"])
async def test_a_verb_leaves_no_lease_behind_for_a_command_that_came_during_its_last_commit(late):
    """Its event loop may stand still once it has returned."""
    paid = []

    @tool(approval=True)
    async def pay(to: str) -> str:
        paid.append(to)
        return "paid"

    def reply(request):
        return [call("pay", to="a"), call("pay", to="b")] if len(request.messages) == 1 else "done"

    store, desk = Late(), Agent("desk", tools=[pay], model=FunctionModel(reply))
    async with Runtime(desk, store=store) as here, Runtime(desk, store=store) as there, asyncio.timeout(30):
        a, b = (await here.conversation("c").send("pay")).pending

        async def approve():
            await here.conversation("c").approve(a.id, by="ana")
            return dict(core_of(here).journals.holds)

        store.stall, store.sender = "ended", None
        first = await begun(approve())
        await store.stalled.wait()
        chat = there.conversation("c")
        verb = chat.send("no") if late == "a message" else chat.approve((a if "same" in late else b).id, by="bo")
        store.sender = asyncio.ensure_future(verb)
        await settle()
        store.go.set()
        assert await first == {}
        with pytest.raises(NotPending) if "same" in late else nullcontext():
            assert (await store.sender).text == "done"
    assert paid == (["a", "b"] if "other" in late else ["a"])


async def test_a_verb_leaves_no_lease_behind_for_a_command_from_another_event_loop():
    store = Slow()
    async with Desk(store) as desk:
        holds = core_of(desk.runtime).journals.holds

        async def send():
            await desk.chat().send("one")
            return [hold for hold in holds.values() if hold.loop is asyncio.get_running_loop()]

        store.stall = "ended"
        first = await begun(send())
        await store.stalled.wait()
        late = asyncio.ensure_future(asyncio.to_thread(asyncio.run, desk.chat().resume()))
        while not any(each.reply for each in holds["c"].on_mail.__self__.waiters):
            await asyncio.sleep(0.001)
        store.go.set()
        assert await first == []
        assert (await late).text == "one for None"


async def test_a_verb_does_not_run_the_turn_of_a_message_that_came_during_its_last_commit():
    store = Slow()
    async with Desk(store) as desk:
        store.stall = "ended"
        first = asyncio.create_task(desk.chat("ana").send("one"))
        await store.stalled.wait()
        second = await begun(desk.chat("bo").send("slow two"))
        store.go.set()
        assert (await first).text == "one for ana"
        desk.go.set()
        assert (await second).text == "slow two for bo"


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("verb", ["recover", "wait"])
async def test_a_message_has_its_senders_deps_while_a_verb_that_only_waits_holds_the_conversation(
    verb, elsewhere, clock
):
    store = Slow()
    async with Desk(store) as desk, Desk(store) as other:
        await desk.chat().post("tick", by="clock", after=5)
        clock.advance(6)
        store.stall = "replied"
        upkeep = asyncio.create_task(desk.runtime.recover() if verb == "recover" else desk.chat().wait())
        await store.stalled.wait()
        sent = await begun((other if elsewhere else desk).chat("ana").send("one"))
        store.go.set()
        assert (await sent).text == "one for ana"
        last = await upkeep
        assert (last[0] if verb == "recover" else last).text == "one for ana"


async def test_a_message_beside_a_task_does_not_get_the_deps_of_the_one_before():
    async with Desk(Slow(), deps="anybody") as desk:
        await desk.chat("ana").send("job")
        assert (await desk.chat().send("two")).text == "two for anybody"


@pytest.mark.parametrize("later", [None, "bo"])
async def test_a_task_keeps_the_deps_of_the_turn_that_asked_for_it(later):
    async with Desk(Slow()) as desk:
        await desk.chat("ana").send("job")
        for text in ("two", "three"):
            assert (await desk.chat(later).send(text)).text == f"{text} for {later}"
        desk.job_ends.set()
        assert "the job for ana" in (await desk.chat(later).wait()).text


async def test_a_verb_that_only_waits_does_not_keep_a_message_from_being_cancelled():
    async with Desk(MemoryStore()) as desk:
        chat = desk.chat()
        await chat.send("slow one", wait=False)
        await settle()
        await chat.send("two", wait=False)
        waiting = await begun(chat.wait())
        await chat.cancel()
        assert (await waiting).status == "cancelled"


@pytest.mark.parametrize("mail", [False, True])
async def test_a_verb_that_is_cancelled_in_its_last_commit_leaves_tasks_running_and_others_answered(mail):
    store = Slow()
    async with Desk(store, on_busy="steer") as desk:
        chat = desk.chat()
        await chat.send("job")
        first, second = await begun(chat.send("slow one")), await begun(chat.send("two"))
        store.stall = "ended"
        desk.go.set()
        await store.stalled.wait()
        if mail:
            await begun(chat.post("paid", by="bank", wake=False))
        await settle()
        first.cancel()
        await settle()
        store.go.set()
        assert (await second).text == "two for None"
        desk.job_ends.set()
        assert [task.status for task in (await chat.wait()).tasks] == ["done"]
        assert "resumed" not in [event.kind for event in await chat.events()]


async def test_a_message_that_is_being_stored_is_not_refused_because_the_holder_is_cancelled_twice():
    store = Slow()
    async with Desk(store) as desk:
        first = await begun(desk.chat().send("slow one"))
        store.stall = "received"
        second = await begun(desk.chat().send("two"))
        for _ in range(2):
            first.cancel()
            await settle()
        store.go.set()
        desk.go.set()
        assert (await second).status == "paused"  # The first turn's tool was cut off, and is in doubt.


async def test_the_lease_is_let_go_when_the_deps_of_a_queued_message_cannot_be_made():
    made, fail = [], asyncio.Event()

    async def deps(origin):
        made.append(origin)
        if len(made) == 2:
            await fail.wait()
            raise LookupError("no such tenant")

    async with Desk(MemoryStore(), deps=deps) as desk:
        chat = desk.chat()
        first, second = await begun(chat.send("slow one")), await begun(chat.send("two"))
        desk.go.set()
        await first
        others = [await begun(chat.cancel(timer="none")), await begun(chat.post("paid", by="bank", wake=False))]
        fail.set()
        with pytest.raises(LookupError):
            await second
        await asyncio.gather(*others)
        assert (await chat.send("three")).text == "three for None"
        assert not core_of(desk.runtime).journals.holds


async def test_a_wait_that_is_given_up_leaves_nothing_behind():
    store = MemoryStore()
    async with Desk(store) as desk, Desk(store) as other:
        await desk.chat().send("slow one", wait=False)
        waiting = await begun(other.chat().wait())
        waiting.cancel()
        await settle()
        await asyncio.wait([waiting])
        assert not core_of(other.runtime).journals.tasks


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("erase", ["delete", "redact"])
async def test_a_sender_elsewhere_is_not_given_a_turn_from_after_an_erasure(erase, again):
    class Drowsy(MemoryStore):
        async def wait(self, id, after, timeout):
            if asyncio.current_task() is not eraser:
                await woken.wait()

    store, woken, eraser = Drowsy(), asyncio.Event(), asyncio.current_task()
    async with Desk(store) as desk, Desk(store) as other:
        await desk.chat().send("slow one", wait=False)
        woken.set()
        sent = await begun(other.chat().send("two"))
        await asyncio.sleep(0.05)
        woken.clear()
        await asyncio.sleep(0.05)
        await getattr(desk.chat(), erase)()
        for text in "abc" * again:
            await desk.chat().send(text)
        woken.set()
        with suppress(NotFound):
            assert (await sent).status == "cancelled"


async def test_a_stream_elsewhere_is_told_of_an_erasure_that_comes_just_after_its_receipt():
    class Erased(MemoryStore):
        armed = False

        async def read(self, id, after=0, limit=None, max_bytes=None):
            if self.armed and limit == 1:
                self.armed = False
                await desk.chat().delete()
            return await super().read(id, after, limit, max_bytes)

    store = Erased()
    async with Desk(store) as desk, Desk(store) as other:
        await desk.chat().send("slow one", wait=False)
        await settle()
        store.armed = True
        with pytest.raises(NotFound, match="erased"):
            await anext(other.chat().stream("two"))


def stuck_deps(nth):
    """A `deps` function that never returns from its `nth` call, and the gate at which that call waits."""
    gate, calls = Gate(), count(1)

    async def deps(origin):
        if next(calls) == nth:
            await gate()

    return deps, gate


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("queued", [False, True])
async def test_a_cancel_does_not_wait_for_a_deps_function_and_stops_the_message_that_does(queued, elsewhere):
    store, (deps, gate) = Slow(), stuck_deps(2)
    async with Desk(store, deps=deps) as desk, Desk(store) as other:
        first = await begun(desk.chat().send("slow one" if queued else "one"))
        second = await begun(desk.chat().send("two"))
        desk.go.set()
        await asyncio.gather(first, gate.reached())
        notice = await begun(desk.chat().post("paid", by="bank", wake=False))
        assert (await (other if elsewhere else desk).chat().cancel(by="ana")).status == "cancelled"
        assert (await second).status == "cancelled"
        await notice
        assert [event.by for event in await desk.chat().events() if event.kind == "cancelled"] == ["ana"]
        assert (await desk.chat().send("three")).text == "three for None"
        assert (await said(desk.chat(), "user"))[1:] == ["two", "three"]


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_an_erasure_does_not_wait_for_a_deps_function(elsewhere):
    store, (deps, gate) = Slow(), stuck_deps(1)
    async with Desk(store, deps=deps) as desk, Desk(store) as other:
        sending = await gate.holding(desk.chat().send("one"))
        await (other if elsewhere else desk).chat().delete()
        assert ((await sending).status, await desk.chat().events()) == ("cancelled", [])


async def test_an_approval_that_waits_for_its_deps_gives_way_to_a_cancel():
    (deps, gate), paid = stuck_deps(2), []
    pay = tool(lambda: paid.append(1), name="pay", approval=True)
    async with Runtime(Agent("desk", tools=[pay]), model=Play(desk=[call("pay")]), deps=deps) as runtime:
        chat = runtime.conversation()
        approving = await gate.holding(chat.approve((await chat.send("Pay")).pending[0].id, by="ana"))
        assert (await chat.cancel()).status == "cancelled"
        with pytest.raises(NotPending, match="cancelled"):
            await approving
    assert not paid


async def test_dropping_a_timer_does_not_interrupt_a_deps_function():
    deps, gate = stuck_deps(1)
    async with Desk(Slow(), deps=deps) as desk:
        sending = await gate.holding(desk.chat().send("one"))
        dropping = await begun(desk.chat().cancel(timer="none"))
        gate.open()
        assert [(await sending).text, (await dropping).status != "cancelled"] == ["one for None", True]


@pytest.mark.parametrize("erased", [False, True])
async def test_a_sealed_command_that_is_stored_a_second_time_is_dropped(erased, caplog):
    class Keeping(MemoryStore):
        async def deposit(self, id, letter):
            self.kept = letter
            return await super().deposit(id, letter)

    store = Keeping()
    async with Desk(store, chain_key="secret") as desk, Desk(store, chain_key="secret") as other:
        await desk.chat().send("slow one", wait=False)
        await settle()
        await other.chat().send("two", wait=False)
        desk.go.set()
        await other.chat().wait()
        letter = store.kept
        if erased:
            await desk.chat().redact()
    await store.deposit("c", letter)
    async with Desk(store, chain_key="secret") as desk:
        await desk.chat().send("three")
        assert await said(desk.chat(), "user") == (["three"] if erased else ["slow one", "two", "three"])
    assert "was dropped" in caplog.text
    assert not await store.letters("c")


async def test_waiting_for_a_holder_again_and_again_leaves_nothing_behind():
    hold = Hold(core_of(Runtime(Agent("a"), model=FunctionModel(lambda _: "ok"))).journals, "c")
    patient = await begun(hold.left(60))
    for _ in range(3):
        await hold.left(0)
    assert len(hold.behind) == 1
    await hold.leave()
    await patient
    assert not hold.behind


async def test_a_watcher_that_is_catching_up_gets_a_replys_text_before_the_reply():
    async with Runtime(Agent("desk"), model=Play(desk=["One.", "Two words."])) as runtime:
        chat = runtime.conversation()
        await chat.send("one")
        watch = chat.watch(deltas=True)
        seen = [await anext(watch)]
        last = (await chat.send("two")).seq
        await chat.post("The end", by="test", wake=False)
        while seen[-1].seq <= last:
            seen.append(await anext(watch))
        await watch.aclose()
    assert [event.kind for event in seen[-6:]] == ["asked", "delta", "delta", "replied", "ended", "posted"]
    assert [event.seq for event in seen if event.seq] == list(range(1, last + 2))
