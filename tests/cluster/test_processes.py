import asyncio
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from scripts.services import candidates
from tests.server.harness import Process
from tests.support.temporal import fresh_queue, reaches, until

pytest.importorskip("temporalio", reason="the 'temporal' extra is not installed")
from scripts import chaos

APP = str(Path(__file__).with_name("app.py"))


@pytest.fixture
def lease():
    """A dead worker is missed only after about this long."""
    return 6


@pytest.fixture
def far():
    return fresh_queue()


@pytest.fixture
def workers(cluster, tmp_path, far):
    workers = chaos.Workers(APP, cluster.store, cluster.address, tmp_path, FOLDER=str(tmp_path), FAR=far)
    yield workers
    workers.kill()


async def begun(folder, what):
    await until(lambda: list(folder.glob(f"{what}-*")))


async def test_when_a_turns_worker_dies_another_goes_on_and_a_far_result_is_kept(cluster, workers, far, tmp_path):
    home, _ = await asyncio.gather(workers.start("--queue", cluster.queue), workers.start("--queue", far))
    client = await cluster.client()
    thinking, paying = (asyncio.create_task(client.conversation(text).send(text)) for text in ("think", "pay"))
    await asyncio.gather(begun(tmp_path, "thought"), begun(tmp_path, "paid"))
    home.kill()
    await workers.start("--queue", cluster.queue)
    (tmp_path / "go").touch()
    assert (await thinking).text == "thought"
    await paying
    assert (await reaches(client.conversation("pay"), "done")).usage.tool_calls == 1


async def test_when_a_tasks_worker_dies_another_goes_on_with_no_one_calling_anything(cluster, workers, tmp_path):
    first = await workers.start("--queue", cluster.queue)
    chat = (await cluster.client()).conversation()
    turn = await chat.send("background")
    assert (turn.status, turn.tasks[0].status) == ("done", "running")
    await begun(tmp_path, "thought")
    first.kill()
    await asyncio.to_thread(first.wait)
    second = await workers.start("--queue", cluster.queue)
    (tmp_path / "go").touch()

    async def told():  # This only reads the store.
        return [line for line in await chat.transcript() if "thought" in line.text]

    await until(told)
    assert len(await told()) == 1 and (tmp_path / f"thought-{second.pid}").exists()


async def test_when_a_leafs_worker_dies_a_payment_is_in_doubt_and_a_model_is_asked_again(
    cluster, workers, far, tmp_path
):
    _, leaves = await asyncio.gather(workers.start("--queue", cluster.queue), workers.start("--queue", far))
    client = await cluster.client()
    asking, paying = (asyncio.create_task(client.conversation().send(text)) for text in ("delegate", "pay"))
    await asyncio.gather(begun(tmp_path, "thought"), begun(tmp_path, "paid"))
    leaves.kill()
    await workers.start("--queue", far)
    (tmp_path / "go").touch()
    [doubt] = (await paying).pending
    assert (doubt.kind, len(list(tmp_path.glob("paid-*")))) == ("in_doubt", 1)
    assert ((turn := await asking).text, turn.usage.by_agent["clerk"].model_calls) == ("thought", 2)


async def test_a_worker_that_is_told_to_stop_finishes_its_turns(cluster, workers, far, tmp_path):
    worker = await workers.start("--queue", cluster.queue, "--queue", far)
    paying = asyncio.create_task((await cluster.client()).conversation().send("pay"))
    await begun(tmp_path, "paid")
    worker.terminate()
    await until(lambda: "Stopping" in next(tmp_path.glob("*.log")).read_text())
    (tmp_path / "go").touch()
    assert ((await paying).text, await asyncio.to_thread(worker.wait, 30)) == ("paid", 0)


async def test_serve_hands_its_turns_to_the_queue_that_it_is_given(cluster, workers, far, tmp_path):
    await workers.start("--queue", cluster.queue)
    (tmp_path / "go").touch()
    options = ("--store", cluster.store, "--temporal", cluster.address, "--queue", cluster.queue)
    with Process(tmp_path, APP, *options, env={"FAR": far, "FOLDER": str(tmp_path)}) as server:
        async with aiohttp.ClientSession(server.url) as session:
            answer = await session.post("/v1/conversations/c/messages", json={"content": "think"})
            assert (await answer.json())["text"] == "thought"
    assert not (tmp_path / f"thought-{server.process.pid}").exists()


async def test_a_worker_with_no_shared_store_says_what_it_needs(cluster, tmp_path):
    with pytest.raises(RuntimeError, match=r"error: .*postgresql://"):
        await chaos.Workers(APP, str(tmp_path / "desk.db"), cluster.address, tmp_path, FAR="far").start()


@pytest.mark.timeout(240)
def test_no_promise_is_broken_while_workers_and_servers_fail(cluster):
    if not (candidates("postgres") and candidates("temporal")):
        pytest.skip("restarting the servers needs the `postgres` and `temporal` programs")
    run = subprocess.run([sys.executable, chaos.__file__, "--conversations", "4"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "32 payments, 32 of them different" in run.stdout
