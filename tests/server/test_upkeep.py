"""What a server does with nobody calling it."""

import asyncio
import sqlite3
from contextlib import closing

from segue._runtime.runtime import core_of
from segue.server._upkeep import Upkeep
from tests.server import helpdesk
from tests.server.harness import Process, connected, frames
from tests.server.helpdesk import lingering

APP = f"{helpdesk.__file__}:app"
COPIES = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
INSERT INTO conversations (id, status, agent, owner, metadata, created, updated, turns, wake)
SELECT 'copy-' || i, status, agent, owner, metadata, created, updated + i, turns, wake + i FROM conversations, n
"""


async def test_the_upkeep_does_no_more_work_for_a_thousand_times_the_timers(tmp_path, monkeypatch):
    """Work is counted in steps of SQLite's own machine. The index is filled with copies of one real timer's row."""
    connect, steps, counts = sqlite3.connect, [], []

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(1), 1)
        return db

    for timers in (100, 100_000):
        path = tmp_path / f"{timers}.db"
        async with helpdesk.app(store=path) as runtime:
            await runtime.conversation("c").post("Remind them", by="cron", after=3600)
        with closing(connect(path)) as db, db:
            db.execute(COPIES, [timers - 1])
        monkeypatch.setattr(sqlite3, "connect", counting)
        async with helpdesk.app(store=path) as runtime:
            for _ in range(2):  # The first opens the store.
                steps.clear()
                await Upkeep(runtime).tick()
                assert await runtime.recover() == []
            counts.append(len(steps))
    assert 0 < counts[1] <= counts[0]


async def test_a_conversation_that_cannot_be_woken_holds_up_no_other_and_is_not_hammered(tmp_path):
    tried = []

    def deps(conversation, metadata):
        tried.append(conversation)
        if conversation == "bad" and armed:
            raise RuntimeError("no such tenant")

    armed = False
    async with helpdesk.app(store=tmp_path / "desk.db", deps=deps) as runtime:
        for id in ("bad", "good"):
            await runtime.conversation(id).post("Now", by="cron", after=0)
        upkeep, armed = Upkeep(runtime), True
        tried.clear()
        for _ in range(3):
            await upkeep.tick()
            await asyncio.gather(*core_of(runtime).journals.tasks)
        assert sorted(tried) == ["bad", "good"]
        assert (await runtime.conversation("good").status()).text == "Noted."


async def test_two_servers_fire_a_timer_once_and_steer_each_others_turns(tmp_path, postgres_url):
    with (
        Process(tmp_path, APP, "--store", postgres_url) as one,
        Process(tmp_path, APP, "--store", postgres_url) as two,
    ):
        async with connected(one.url) as first, connected(two.url) as second, asyncio.timeout(90):
            chat = await first.new()
            async with second.open("GET", f"{chat}/watch") as response:
                live = frames(response)

                async def hear(kind):
                    return await anext(event async for _, _, event in live if event["kind"] == kind)

                await first.post(f"{chat}/notices", {"content": "Soon", "after": 0.1})
                assert (await hear("ended"))["content"] == "Noted."
                await first.post(f"{chat}/messages?wait=false", {"content": lingering(tmp_path / "gate")})
                await hear("started")
                steering = {"content": "Tuesday", "on_busy": "steer"}
                assert (await second.post(f"{chat}/messages?wait=false", steering)).status == 202
                await hear("received")
                (tmp_path / "gate").touch()
                assert (await second.post(f"{chat}/wait")).ok["messages"] == ["Heard Tuesday."]
            assert [event["kind"] for event in await first.events(chat)].count("fired") == 1
        assert (one.log, two.log) == ("", "")
