"""Real processes, really killed, and real threads."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from segue import Agent, Context, Runtime, StoreError, tool
from segue.testing import call
from tests.support.scripts import Play, all_results, last, results, until

ROOT = Path(__file__).parents[2]


def team(folder, hang, idempotent=False):
    def note(name, ctx):
        with open(f"{folder}/{name}", "a") as file:
            file.write(ctx.key + "\n")

    async def fast(ctx: Context) -> str:
        note("fast", ctx)
        return "fast result"

    @tool(idempotent=idempotent)
    async def slow(ctx: Context) -> str:
        async def fast_is_stored():
            return any(event.kind == "settled" for event in await ctx.events())

        await until(fast_is_stored)
        note("slow", ctx)
        await asyncio.sleep(60 * hang)
        return "slow result"

    model = Play(a=[[call("fast"), call("slow")], all_results])
    return Runtime(Agent("a", tools=[fast, slow]), model=model, store=f"{folder}/journal.db"), model


@pytest.fixture
async def in_slow_tool(tmp_path):
    """Starts another process, and waits until it is in the middle of `slow`."""
    processes = []

    async def launch(idempotent=False):
        code = (
            "import asyncio; from tests.runtime.test_processes import team; "
            f"print(asyncio.run(team({str(tmp_path)!r}, True, {idempotent})[0].conversation('c').send('go')).status)"
        )
        processes.append(subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE, text=True))
        await until(lambda: (tmp_path / "slow").exists() and runs(tmp_path, "slow"))
        return processes[-1]

    yield launch
    for process in processes:
        process.kill()
        process.communicate()


def runs(folder, name):
    return (folder / name).read_text().split()


@pytest.mark.parametrize("verb", ["recover", "send"])
async def test_a_killed_payment_is_in_doubt_and_finished_work_stays(tmp_path, in_slow_tool, verb):
    process = await in_slow_tool()
    async with team(tmp_path, False)[0] as runtime:
        assert await runtime.recover() == []
        process.send_signal(signal.SIGKILL)
        process.wait()
        chat = runtime.conversation("c")
        (turn,) = await runtime.recover() if verb == "recover" else [await chat.send("hello?")]
        assert [(pause.kind, pause.tool) for pause in turn.pending] == [("in_doubt", "slow")]
        turn = await chat.resolve(turn.pending[0].id, "happened", by="dana", result="receipt")
    assert turn.text == "fast result | receipt" and len(runs(tmp_path, "fast")) == len(runs(tmp_path, "slow")) == 1


async def test_a_killed_idempotent_tool_runs_again_with_its_key(tmp_path, in_slow_tool):
    (await in_slow_tool(idempotent=True)).kill()
    async with team(tmp_path, False, idempotent=True)[0] as runtime:
        assert (await runtime.conversation("c").resume()).text == "fast result | slow result"
    first, second = runs(tmp_path, "slow")
    assert first == second


async def test_cancel_stops_a_turn_in_another_process(tmp_path, in_slow_tool):
    process = await in_slow_tool()
    async with Runtime(store=tmp_path / "journal.db") as bare:
        assert (await bare.conversation("c").cancel()).status == "cancelled"
    assert process.communicate(timeout=30)[0] == "cancelled\n"
    runtime, model = team(tmp_path, False)
    async with runtime:
        await runtime.conversation("c").send("next")
    kept, unknown = results(model.requests[0])
    assert kept == "fast result" and "unknown" in unknown


async def test_cancelling_the_callers_task_leaves_the_turn_as_a_crash_would(tmp_path):
    async with team(tmp_path, True)[0] as runtime:
        chat, before = runtime.conversation("c"), asyncio.all_tasks()
        sending = asyncio.create_task(chat.send("go"))
        await until((tmp_path / "slow").exists)
        sending.cancel()
        await asyncio.wait([sending])
        assert sending.cancelled() and asyncio.all_tasks() == before
        assert (await chat.resume()).pending[0].kind == "in_doubt"


@pytest.mark.parametrize("shared", [True, False])
def test_threads_take_whole_turns(tmp_path, shared):
    async def slowly(request):
        await asyncio.sleep(0.005)
        return last(request)

    def build():
        return Runtime(Agent("a"), model=Play(a=[slowly]), store=tmp_path / "journal.db")

    one = build()

    async def send(text):
        runtime = one if shared else build()
        turn = await runtime.conversation("c").send(text)
        if not shared:
            await runtime.close()
        return turn.messages

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda n: asyncio.run(send(str(n))), range(18))) == [[str(n)] for n in range(18)]
    asyncio.run(one.close())


async def test_a_full_disk_stops_the_turn_before_its_next_effect(tmp_path):
    paid, limits = [], resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk(request):
        if not paid and not filled:
            filled.append(
                resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(tmp_path / "j.db-wal"), limits[1]))
            )
        return call("pay", note="x" * 200_000)

    filled = []
    a = Agent("a", tools=[tool(lambda note: paid.append(1), name="pay")])
    async with Runtime(a, model=Play(a=[fill_the_disk, "done"]), store=tmp_path / "j.db") as runtime:
        chat = runtime.conversation("c")
        try:
            with pytest.raises(StoreError, match=r"(?i)disk|space"):
                await chat.send("go")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert paid == []
        assert ((await chat.resume()).text, paid) == ("done", [1])


async def test_erased_text_is_gone_from_the_file_and_its_log(tmp_path):
    async with Runtime(Agent("a"), model=Play(a=[last]), store=tmp_path / "j.db") as runtime:
        for id in ("redacted", "deleted", "kept"):
            await runtime.conversation(id, metadata={"about": f"{id}-secret"}).send(f"{id}-secret " * 2000)
        await runtime.conversation("redacted").redact()
        await runtime.conversation("deleted").delete()
        stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert [f"{id}-secret".encode() in stored for id in ("redacted", "deleted", "kept")] == [False, False, True]


def test_the_soak_in_short():
    soak = [sys.executable, "scripts/soak.py", "--kills", "40", "--races", "40", "--crowds", "10"]
    done = subprocess.run(soak, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0 doubled, 0 missed" in done.stdout and "40 second approvals refused" in done.stdout
