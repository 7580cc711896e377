import asyncio
import gc
import os
import subprocess
import sys

import pytest

import segue
from segue import Agent, Context, DefinitionError, InvalidInput, Runtime, StoreError, delegate, tool
from segue._journal import feed
from segue.testing import FunctionModel, call
from tests.support.scripts import Play, last


def test_run_blocks_until_the_turn_ends():
    assert segue.run(Agent("a"), "echo", model=Play(a=[last])).text == "echo"


async def test_run_works_where_a_loop_is_running():
    assert segue.run(Agent("a"), "echo", model=Play(a=[last])).text == "echo"


def test_importing_loads_no_extra_no_http_client_and_no_command_line():
    heavy = "aiohttp typer rich numpy onnxruntime fastapi mcp psycopg temporalio duckdb genai_prices opentelemetry yaml"
    heavy += " a2a ag_ui segue.a2a segue.server"
    code = f"import sys, segue, segue.testing; print([m for m in {heavy.split()} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


async def test_observers_get_every_event_in_order_and_cannot_affect_the_turn(caplog):
    seen, later = [], []

    def vandal(event):
        seen.append((event.conversation, event.seq))
        if event.kind == "replied" and event.calls:
            event.calls[0].arguments["n"] = 666
        raise RuntimeError("observer bug")

    async def slow(event):
        await asyncio.sleep(0.001)
        later.append((event.conversation, event.seq))

    a = Agent("a", tools=[tool(lambda n: n, name="echo")])
    async with Runtime(a, model=Play(a=[call("echo", n=1), last]), observers=[vandal, slow]) as runtime:
        turn = await runtime.conversation("c").send("go")
    assert turn.text == "1" and seen == later == [("c", seq) for seq in range(1, turn.seq + 1)]
    assert "observer bug" in caplog.text


async def test_a_stream_has_live_text_from_every_depth_and_none_of_it_is_stored():
    model = Play(lead=[call("ask_w", request="x"), "all done"], w=["worker's words"])
    chat = Runtime(Agent("lead", tools=[delegate(Agent("w"))]), model=model).conversation()
    events = [event async for event in chat.stream("go")]
    assert [(e.agent, e.text) for e in events if e.kind == "delta"] == [
        ("w", "worker's "), ("w", "words"), ("lead", "all "), ("lead", "done"),
    ]  # fmt: skip
    assert [event for event in events if event.kind != "delta"] == await chat.events()


async def test_a_reader_that_falls_behind_catches_up_from_the_store(monkeypatch):
    monkeypatch.setattr(feed, "BACKLOG", 5)

    async def noisy(ctx: Context) -> None:
        for n in range(600):
            ctx.emit(n)

    chat = Runtime(Agent("a", tools=[noisy]), model=Play(a=[call("noisy"), "word " * 50])).conversation()
    assert [event async for event in chat.stream("go") if event.seq] == await chat.events()


async def test_idle_and_paused_conversations_hold_no_task_or_file_and_memory_levels_off(tmp_path):
    a = Agent("a", tools=[tool(lambda: "ok", name="pay", approval=True)])
    model = FunctionModel(lambda r: call("pay") if last(r) == "pay" else "hello")
    async with Runtime(a, model=model, store=tmp_path / "j.db") as runtime:
        marks = []
        for batch in range(40):
            chats = [runtime.conversation() for _ in range(250)]
            await asyncio.gather(*(chat.send("pay" if n % 2 else "hi") for n, chat in enumerate(chats)))
            if batch in (9, 39):
                gc.collect()
                marks.append((len(asyncio.all_tasks()), len(os.listdir("/dev/fd")), sys.getallocatedblocks()))
        assert len(await runtime.conversations(pending=True, limit=10_000)) == 5000
    assert marks[0][:2] == marks[1][:2] and marks[1][2] - marks[0][2] < 5000


async def test_recover_expires_overdue_approvals_and_spares_forks(clock):
    a = Agent("a", tools=[tool(lambda: "ok", name="pay", approval=True, deadline=3600)])
    runtime = Runtime(a, model=Play(a=[call("pay"), last]))
    chat = runtime.conversation("late")
    await chat.send("go")
    await chat.fork(at=3)
    clock.advance(3601)
    assert [(turn.conversation, "deadline" in turn.text) for turn in await runtime.recover()] == [("late", True)]


async def test_a_keyed_journal_is_written_only_with_its_key(tmp_path):
    async def send(key):
        async with Runtime(Agent("a"), model=Play(a=[last]), store=tmp_path / "j.db", chain_key=key) as runtime:
            return await runtime.conversation("c").send("hi")

    await send("right key")
    for key in (None, "wrong key"):
        with pytest.raises(StoreError, match="SEGUE_CHAIN_KEY"):
            await send(key)
    assert (await send("right key")).status == "done"
    assert b"right key" not in (tmp_path / "j.db").read_bytes()


async def test_a_runtime_with_no_agents_cannot_run_a_turn():
    with pytest.raises(DefinitionError, match="no agents"):
        await Runtime().conversation().send("hi")


@pytest.mark.parametrize("id", ["", " ", "a\nb", "a\0", "x" * 201, 7])
def test_an_id_is_one_short_line(id):
    with pytest.raises(InvalidInput):
        Runtime().conversation(id)


def test_a_submodule_loads_on_first_use():
    code = "import segue, sys; assert 'segue.patterns' not in sys.modules; segue.patterns.swarm, segue.testing.call"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_address_is_no_engine():
    with pytest.raises(DefinitionError, match="Temporal"):
        Runtime(engine="127.0.0.1:1")


@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError])
async def test_no_exception_of_an_observer_reaches_the_turn(error):
    def observer(event):
        raise error

    async with Runtime(Agent("a"), model=Play(a=["hi"]), observers=[observer]) as runtime:
        assert (await runtime.conversation().send("go")).text == "hi"
