import asyncio
import os
import signal
import socket
import struct
import threading
import traceback
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

from segue._kernel.errors import StoreError
from segue._stores import open_store
from tests.stores.journals import SOON, eventually, holding, take, texts, write
from tests.support.postgres import connect, with_options

pytest.importorskip("psycopg_pool", reason="the 'postgres' extra is not installed")


async def test_a_sql_client_can_read_the_journal(postgres_url, opened):
    await write(opened(postgres_url), "a", "one")
    with connect(postgres_url) as db:
        assert db.execute("SELECT conversation, seq, body::json ->> 'text' FROM events").fetchall() == [("a", 1, "one")]


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
async def test_commits_wait_for_the_disk_whatever_the_default(postgres_url, opened, default, used):
    store = opened(with_options(postgres_url, options=f"-csynchronous_commit%3D{default}"))
    assert await store._query("SELECT current_setting('synchronous_commit')") == [(used,)]


async def test_leases_hold_no_connection_and_are_renewed(postgres_url, opened):
    name = postgres_url.rpartition("=")[2]
    store = opened(with_options(postgres_url, lease=6, pool=2, application_name=name))
    pens = await asyncio.gather(*(take(store, str(n)) for n in range(50)))
    await asyncio.sleep(6.2)
    assert await opened(postgres_url).acquire("0", print) is None
    await asyncio.gather(*(pen.say("still mine") for pen in pens))
    await asyncio.gather(*(pen.lease.release() for pen in pens))
    with connect(postgres_url) as db:
        count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
        assert db.execute(count, [name]).fetchone()[0] <= 4
        await store.close()
        await eventually(lambda: db.execute(count, [name]).fetchone()[0] == 0)


async def test_the_server_fences_a_writer_whose_own_clock_says_it_may_write(postgres_url, opened):
    async with holding(opened(postgres_url), "a") as stale, holding(opened(postgres_url), "b") as other:
        with connect(postgres_url) as db:
            db.execute("UPDATE leases SET expires = now()")
        async with holding(opened(postgres_url), "a") as successor:
            for attempt in (stale.say("stale"), other.lease.delete()):
                with pytest.raises(StoreError, match="no longer holds"):
                    await attempt
            await stale.lease.release()
            await successor.say("successor")
    assert await texts(opened(postgres_url), "a") == ["successor"]


async def test_notices_wake_another_session_without_the_slow_poll(postgres_url, opened, monkeypatch):
    for net in ("_NOTICE_NET", "_DEATH_NET"):
        monkeypatch.setattr(f"segue._stores.postgres.store.{net}", 600)
    other = opened(postgres_url)
    await other.head("a")
    async with holding(opened(postgres_url), "a") as pen:
        sleepers = asyncio.gather(other.wait("a", 0, 600), other.wait("a", None, 600))
        await asyncio.sleep(0.1)
        await pen.say("one")
    assert await asyncio.wait_for(sleepers, SOON) == [None, None]


async def test_an_interrupt_whose_notice_was_lost_arrives_with_the_renewal(postgres_url, opened):
    heard = []
    async with holding(opened(with_options(postgres_url, lease=8)), "a", heard.append):
        with connect(postgres_url) as db:
            db.execute("UPDATE leases SET interrupt = 4")
        await eventually(lambda: heard == [4])


async def test_formats_are_migrated_forward_and_refused_backward(postgres_url, opened, monkeypatch):
    from segue._stores.postgres import schema

    await write(opened(postgres_url), "a", "one")
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "CREATE TABLE later (a int)"])
        assert await asyncio.gather(*(texts(opened(postgres_url), "a") for _ in range(4))) == [["one"]] * 4
    with pytest.raises(StoreError, match=r"newer.*Upgrade segue"):
        await opened(postgres_url).head("a")


async def test_another_programs_tables_are_left_alone_and_a_search_path_is_followed(postgres_url, opened):
    server, _, schema = postgres_url.rpartition("schema=")
    store = opened(f"{server}options=-csearch_path%3D{schema}")
    with connect(postgres_url) as db:
        db.execute(f"CREATE SCHEMA {schema}; CREATE TABLE events (name text)")
        with pytest.raises(StoreError, match=r"another program's table 'events'.*schema="):
            await store.head("a")
        db.execute("DROP TABLE events")
    await write(store, "a", "one")
    assert await texts(opened(postgres_url), "a") == ["one"]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:hunter2@{place}/db",
        "postgres://u@{place}/db?password=hunter2",
        "postgresql://u:a@hunter2@{place}/db",
        "postgresql://u:hunter2/a@{place}/db",
        "postgresql://u:hunter2%zz@{place}/db",
        "postgresql://u:hunter2@{place}/db?colour=red",
        "postgresql://u:hunter2@{place}/db?lease=soon",
        "postgresql://u:hunter2@{place}/db?schema=a;b",
    ],
)
async def test_no_error_shows_the_password(url, opened):
    with socket.socket() as deaf, pytest.raises(StoreError) as caught:
        deaf.bind(("127.0.0.1", 0))
        await opened(url.format(place=f"127.0.0.1:{deaf.getsockname()[1]}")).head("a")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)


async def test_a_wrong_password_is_named(private_postgres, opened):
    with pytest.raises(StoreError, match=r"password authentication failed.*Check"):
        await opened(private_postgres.address.replace("@", "x@")).head("a")


@pytest.mark.parametrize("hard", [False, True])
async def test_writers_outlive_a_restart(private_postgres, opened, hard):
    store, done = opened(with_options(private_postgres.address, schema=f"restart_{hard}", patience=SOON)), False

    async def count(pen):
        while not done:
            await pen.say(pen.seq, sync=True)
        pen.lease.check()
        await pen.lease.release()

    pens = [await take(store, str(n)) for n in range(8)]
    writers = asyncio.gather(*map(count, pens))
    await asyncio.sleep(0.1)
    await asyncio.to_thread(private_postgres.stop, hard=hard)
    await asyncio.to_thread(private_postgres.start)
    done = True
    await writers
    assert [await texts(store, pen.id) for pen in pens] == [list(range(pen.seq)) for pen in pens]


async def test_a_long_outage_fails_cleanly_and_the_store_works_afterwards(private_postgres, opened):
    store = opened(with_options(private_postgres.address, schema="outage", patience=0))
    async with holding(store, "a") as pen:
        await pen.say("one", sync=True)
        private_postgres.stop()
        with pytest.raises(StoreError, match="server is running"):
            await store.head("a")
        with pytest.raises(StoreError, match="another writer may"):
            pen.lease.check()
    private_postgres.start()
    async with asyncio.timeout(SOON):
        while True:
            with suppress(StoreError):
                await write(store, "a", "two")
                break
    assert await texts(store, "a") == ["one", "two"]


@asynccontextmanager
async def lossy(private_postgres):
    """A store, and an event that has the next answer of one row lost with its connection."""
    lose, relays = threading.Event(), []

    async def pipe(reader, writer, answers):
        with suppress(OSError):
            while data := await reader.read(65536):
                if answers and lose.is_set() and b"SELECT 1" in data:  # The tag that ends a one-row answer.
                    lose.clear()
                    break
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        relays.append(asyncio.current_task())
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", private_postgres.port)
        await asyncio.gather(pipe(reader, server_writer, False), pipe(server_reader, writer, True))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        store = open_store(private_postgres.address.replace(f":{private_postgres.port}/", f":{port}/"))
        yield store, lose
        assert not lose.is_set()
        await store.close()
        await asyncio.gather(*relays)


async def test_an_append_whose_answer_is_lost_is_written_once(private_postgres):
    async with lossy(private_postgres) as (store, lose):
        async with holding(store, "a") as pen:
            lose.set()
            await pen.say("one")
            assert not lose.is_set()
            await pen.say("two")
        assert await texts(store, "a") == ["one", "two"]


async def test_a_deposit_whose_answer_is_lost_is_stored_once(private_postgres):
    async with lossy(private_postgres) as (store, lose):
        await store.head("lossy")
        lose.set()
        number = await store.deposit("lossy", b"x")
        assert await store.letters("lossy") == [(number, b"x")]


async def test_a_letter_outlives_a_crash_of_the_server(private_postgres, opened):
    url = with_options(private_postgres.address, schema="letters")
    store = opened(url)
    first, second = await store.deposit("a", b"one"), await store.deposit("a", b"two")
    await store.withdraw("a", second)
    private_postgres.stop(hard=True)
    private_postgres.start()
    assert await opened(url).letters("a") == [(first, b"one")]
    assert await opened(url).deposit("a", b"three") > second


async def test_a_letter_whose_notice_was_lost_is_heard_of_with_the_renewal(postgres_url, opened):
    heard = []
    async with holding(opened(with_options(postgres_url, lease=8)), "a", on_mail=lambda: heard.append(1)):
        with connect(postgres_url) as db:
            db.execute("SELECT deposit('a', 'x', gen_random_uuid())")
        await eventually(lambda: heard)


@contextmanager
def frozen(processes):
    try:
        for process in processes:
            os.kill(process, signal.SIGSTOP)
        yield
    finally:
        for process in processes:
            os.kill(process, signal.SIGCONT)


async def pooled_process(store):
    """The server's process behind one of the pool's few connections."""
    [(process,)] = await store._query("SELECT pg_backend_pid()")
    return process


async def test_a_frozen_connection_costs_no_lease_and_no_call(private_postgres, opened):
    url = with_options(private_postgres.address, schema="frozen", lease=6, patience=2)
    store = opened(url)
    async with holding(store, "a") as pen:
        with frozen([await pooled_process(store)]):
            await asyncio.sleep(6)  # A renewal draws it.
            pen.lease.check()
        with frozen([await pooled_process(store)]):
            for n in range(4):  # So does one of these.
                await pen.say(n)
    assert await texts(store, "a") == [0, 1, 2, 3]


async def test_a_lease_whose_row_stays_locked_holds_up_no_other(postgres_url, opened):
    store = opened(with_options(postgres_url, lease=6))
    async with holding(store, "a") as stuck, holding(store, "b") as other:
        with connect(postgres_url) as db, db.transaction():
            db.execute("SELECT FROM leases WHERE id = 'a' FOR UPDATE")
            await asyncio.sleep(6)
            other.lease.check()
            with pytest.raises(StoreError, match="no longer holds"):
                stuck.lease.check()


async def test_a_call_that_gets_no_answer_gives_up(postgres_url, opened, monkeypatch):
    store = opened(postgres_url)
    await store.head("a")
    with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"no answer.*patience="):
        patch.setattr("segue._stores.postgres.address.Address.silence", 0.5)
        await store._query("SELECT pg_sleep(5)")
    assert await store.head("a") == 0


async def test_a_transaction_pooler_is_named_before_anything_is_made(postgres_url, opened):
    """The pooler has one connection to the server, which it lends out for a transaction at a time."""
    lent, clients = asyncio.Lock(), []

    def message(kind, body):
        return kind + struct.pack("!I", len(body) + 4) + body

    async def received(reader):
        kind, size = struct.unpack("!cI", await reader.readexactly(5))
        return kind, await reader.readexactly(size - 4)

    async def serve(reader, writer):
        clients.append(asyncio.current_task())
        await reader.readexactly(int.from_bytes(await reader.readexactly(4)) - 4)
        writer.write(message(b"R", bytes(4)) + message(b"S", b"client_encoding\0UTF8\0") + message(b"Z", b"I"))
        idle = True
        while (request := await received(reader))[0] != b"X":
            if idle:
                await lent.acquire()
            to_server.write(message(*request))
            idle, answer = False, [None]
            while request[0] in b"QS" and answer[0] != b"Z":
                writer.write(message(*(answer := await received(from_server))))
            if idle := answer == (b"Z", b"I"):
                lent.release()
        writer.close()

    with connect(with_options(postgres_url, sslmode="disable")) as db:
        from_server, to_server = await asyncio.open_connection(sock=socket.socket(fileno=os.dup(db.fileno())))
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as pooler:
            url = f"postgresql://u@127.0.0.1:{pooler.sockets[0].getsockname()[1]}/db?sslmode=disable&gssencmode=disable"
            with pytest.raises(StoreError, match=r"pooler in transaction mode.*session mode"):
                await opened(with_options(url, schema=postgres_url.rpartition("=")[2])).head("a")
            await asyncio.gather(*clients)
        to_server.close()
    with pytest.raises(StoreError, match="no store"):
        await opened(postgres_url, create=False).head("a")
