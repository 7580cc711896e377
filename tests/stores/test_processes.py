"""Stores that real processes share, while they are killed, frozen and forked."""

import asyncio
import os
import signal

import pytest

from segue._kernel.errors import StoreError
from tests.stores.journals import SOON, eventually, holding, texts, write


async def test_processes_create_a_store_at_once_take_turns_and_exit_without_closing_it(shared, opened, child):
    code = """
        print("ready"); input()
        for _ in range(10):
            async with holding(store, "a") as pen:
                await pen.say(pen.seq)
    """
    children = [child(shared, code) for _ in range(5)]
    assert [await each.line() for each in children] == ["ready"] * 5
    for each in children:
        each.go()
    assert [await each.exit_code() for each in children] == [0] * 5
    assert await texts(opened(shared), "a") == list(range(50))


async def test_a_killed_writer_is_replaced_and_loses_nothing_that_it_was_told_is_written(shared, opened, child):
    code = """
        pen = await take(store, "a")
        while True:
            await pen.say(pen.seq, pen.seq + 1)
            print(pen.seq)
    """
    store = opened(shared + "&lease=600" * ("://" in shared))
    writer = child(shared + "&lease=600" * ("://" in shared), code)
    while await writer.line() != "40":
        pass
    assert await store.acquire("a", print) is None
    writer.process.kill()
    told = int(["40", *writer.process.stdout.read().split()][-1])
    async with holding(store, "a") as pen:
        assert pen.seq in (told, told + 2)
        assert await texts(store, "a") == list(range(pen.seq))


async def test_interrupts_records_and_releases_cross_processes(shared, opened, child):
    code = """
        heard = []
        async with holding(store, "a", heard.append) as pen:
            print("holding")
            await eventually(lambda: heard)
            await pen.say(heard[0])
    """
    store = opened(shared)
    await store.interrupt("a", 1)
    assert await child(shared, code).line() == "holding"
    news = asyncio.create_task(store.wait("a", 0, 600))
    await store.interrupt("a", 7)
    await asyncio.wait_for(news, SOON)
    await write(store, "a", "mine")
    assert await texts(store, "a") == [7, "mine"]


async def test_two_store_objects_exclude_and_hear_each_other(shared, opened):
    one, other, heard = opened(shared), opened(shared), []
    async with holding(one, "a", heard.append) as pen:
        assert await other.acquire("a", print) is None
        await other.interrupt("a", 3)
        await eventually(lambda: heard == [3])
        await other.close()
        assert await other.acquire("a", print) is None
        await pen.say("one")
    await write(other, "a", "two")
    assert await texts(one, "a") == ["one", "two"]


async def test_a_forked_child_has_none_of_its_parents_leases_and_keeps_none_alive(shared, opened, child):
    code = """
        import threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        pen = await take(store, "a")
        await pen.say("parent")

        async def in_child():
            try:
                pen.lease.check()
            except StoreError:
                await pen.lease.release()
                print(await store.acquire("a", print), os.getpid())
            await asyncio.to_thread(input)
            await write(store, "a", "child")
            print("written")
            os._exit(0)

        if os.fork() == 0:
            threading.Thread(target=asyncio.run, args=[in_child()]).start()
        threading.Event().wait()
    """
    parent = child(shared + "&lease=600" * ("://" in shared), code)
    refused, pid = (await parent.line()).split()
    try:
        assert refused == "None"
        parent.process.kill()
        store = opened(shared)
        await write(store, "a", "stranger")
        parent.go()
        assert await parent.line() == "written"
    except BaseException:
        os.kill(int(pid), signal.SIGKILL)
        raise
    assert await texts(store, "a") == ["parent", "stranger", "child"]


FROZEN = """
    pen = await take(store, "a")
    await pen.say("before")
    print("holding"); input()
    try:
        pen.lease.check()
    except StoreError:
        print("check refused")
    else:
        print("check passed")
    try:
        await pen.say("after")
    except StoreError:
        print("append refused")
    await pen.lease.release()
"""


async def test_a_frozen_writer_keeps_its_sqlite_lease(tmp_path, opened, child):
    writer, store = child(tmp_path / "a.db", FROZEN), opened(tmp_path / "a.db")
    assert await writer.line() == "holding"
    writer.process.send_signal(signal.SIGSTOP)
    assert await store.acquire("a", print) is None
    await write(store, "b", "others go on")
    writer.process.send_signal(signal.SIGCONT)
    writer.go()
    assert (await writer.line(), await writer.exit_code()) == ("check passed", 0)
    assert await texts(store, "a") == ["before", "after"]


async def test_a_writer_frozen_past_its_postgres_lease_can_neither_write_nor_go_on(postgres_url, opened, child):
    writer, store = child(postgres_url + "&lease=4", FROZEN), opened(postgres_url)
    assert await writer.line() == "holding"
    writer.process.send_signal(signal.SIGSTOP)
    async with holding(store, "a") as pen:
        writer.go()
        writer.process.send_signal(signal.SIGCONT)
        assert [await writer.line(), await writer.line()] == ["check refused", "append refused"]
        assert await writer.exit_code() == 0
        await pen.say("successor")
    assert await texts(store, "a") == ["before", "successor"]


async def test_a_store_that_must_exist_is_not_created(shared, opened):
    for _ in range(2):
        with pytest.raises(StoreError, match="no store"):
            await opened(shared, create=False).head("a")
    await write(opened(shared), "a", "one")
    assert await texts(opened(shared, create=False), "a") == ["one"]
