import asyncio
import gc
import os
import random
import re
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from segue._kernel.errors import StoreError
from segue._stores import open_store, rows
from segue._stores.protocol import Query
from segue._stores.sqlite import connection, schema
from tests.stores.journals import eventually, holding, take, texts, write


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "a ?#%.db"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.2)


def client(path):
    return closing(sqlite3.connect(path, isolation_level=None))


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


async def made(path):
    store = open_store(path)
    await write(store, "a", "one", "two")
    await store.close()


async def test_a_sql_client_can_read_the_journal(path):
    await made(path)
    with client(path) as db:
        said = db.execute("SELECT conversation, seq, typeof(body), json_extract(body, '$.text') FROM journal")
        assert said.fetchall() == [("a", 1, "text", "one"), ("a", 2, "text", "two")]


async def test_500_turns_take_under_two_megabytes_with_the_log(path, opened):
    store, sizes = opened(path), random.Random(1)
    for turn in range(500):
        async with holding(store, "c" * 32) as pen:
            for count in (3, 3, 4):
                await pen.say(*("x" * (sizes.randint(100, 400) - 12) for _ in range(count)), updated=float(turn))
    assert sum(file.stat().st_size for file in path.parent.iterdir()) < 2_000_000


async def test_a_symlink_leads_to_the_same_leases(path, tmp_path, opened, child):
    async with holding(opened(path), "a"):
        (tmp_path / "link.db").symlink_to(path)
        (path.parent / f"{path.name}-locks").read_bytes()  # As a backup would; it drops a classic lock.
        assert await opened(tmp_path / "link.db").acquire("a", print) is None
        assert await child(tmp_path / "link.db", "print(await store.acquire('a', print))").line() == "None"


@pytest.mark.parametrize("earlier", [[], ["one"]])
async def test_the_key_fences_a_writer_whose_lock_file_was_removed(path, opened, earlier):
    async with holding(opened(path), "a") as stale:
        for text in earlier:
            await stale.say(text)
        os.remove(f"{path}-locks")
        await write(opened(path), "a", "successor")
        with pytest.raises(StoreError, match="no longer holds"):
            await stale.say("stale")
    assert await texts(opened(path), "a") == [*earlier, "successor"]


async def test_leases_cost_no_descriptor_and_an_idle_or_dropped_store_leaves_nothing(path):
    def descriptors():
        gc.collect()
        links = (os.path.realpath(f"/dev/fd/{fd}") for fd in os.listdir("/dev/fd"))
        return sum(link.startswith(str(path)) for link in links)

    threads, store = set(threading.enumerate()), open_store(path)
    await write(store, "a", "one")
    before = descriptors()
    pens = [await take(store, str(n)) for n in range(500)]
    assert descriptors() == before
    while pens:
        await pens.pop().lease.release()
    await store.wait("a", 1, 0.01)
    await eventually(lambda: set(threading.enumerate()) <= threads)
    del store
    assert descriptors() == 0


async def test_removed_text_is_in_no_file(path, opened):
    """Interleaved journals make SQLite move rows about, which is what leaves scraps behind."""
    store, dice = opened(path), random.Random(2)
    pens = [await take(store, f"c{n}") for n in range(30)]
    for _ in range(1500):
        pen = dice.choice(pens)
        secret = f"<secret {pen.id}>" * dice.choice([1, 5, 20, 40, 400])
        pen.say(secret, metadata={"note": secret}, blobs={str(pen.seq): secret.encode()})
    for n, pen in enumerate(pens[:20]):
        await (pen.erase() if n % 2 else pen.lease.delete())
        if n == 0:
            assert not any(b"<secret c0>" in content for content in files(path.parent).values())
    await asyncio.gather(*(pen.lease.release() for pen in pens))
    await store.close()
    left = re.findall(rb"<secret c(\d+)>", b"".join(files(path.parent).values()))
    assert set(map(int, left)) == set(range(20, 30))


async def test_a_file_too_large_to_rebuild_is_zeroed_in_place_with_one_warning(path, opened, monkeypatch, caplog):
    monkeypatch.setattr("segue._stores.sqlite.writer._REBUILD_BYTES", 0)
    async with holding(opened(path), "a") as pen:
        await pen.say("a secret")
        await pen.erase()
        assert not any(b"a secret" in content for content in files(path.parent).values())
        await pen.lease.delete()
    assert caplog.text.count("run VACUUM") == 1


async def test_erasing_says_so_when_a_reader_keeps_the_old_bytes(path, opened, impatient):
    store = opened(path)
    async with holding(store, "a") as pen:
        await pen.say("a secret")
        with client(path) as db:
            db.execute("BEGIN")
            db.execute("SELECT * FROM events").fetchall()
            with pytest.raises(StoreError, match=r"may still be on disk.*locked by another program"):
                await pen.erase()
    await store.close()
    assert not any(b"a secret" in content for content in files(path.parent).values())


async def test_a_locked_store_can_be_read_and_is_written_again_once_free(path, opened, impatient):
    await made(path)
    store = opened(path)
    with client(path) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert await texts(store, "a") == ["one", "two"]
        with pytest.raises(StoreError, match="locked by another program"):
            await write(store, "a", "refused")
    await write(store, "a", "three")
    assert await texts(store, "a") == ["one", "two", "three"]


def altered(statement):
    def spoil(path):
        with client(path) as db:
            db.execute(statement)

    return spoil


def foreign(path):
    path.unlink()
    altered("CREATE TABLE events (name)")(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("name,amount\n" * 100), "not a SQLite database"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "corrupt.*backup"),
        (lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"x")), "corrupt.*backup"),
        (altered("DROP TABLE blobs"), "corrupt.*backup"),
        (foreign, "another program's database"),
        (altered("PRAGMA user_version = 99"), "format 99.*Upgrade segue"),
        (lambda path: path.chmod(0o444), "read-only.*writable"),
    ],
)
async def test_a_file_that_cannot_be_used_is_refused_untouched_until_it_is_mended(path, opened, spoil, message):
    await made(path)
    good = path.read_bytes()
    spoil(path)
    spoiled, store = files(path.parent), opened(path)
    with pytest.raises(StoreError, match=message):
        await write(store, "a", "refused", blobs={"d": b""})
    await store.head("a") if "read-only" in message else await store.close()
    assert files(path.parent) == spoiled
    path.chmod(0o644)
    path.write_bytes(good)
    await write(store, "a", "three")
    assert await texts(store, "a") == ["one", "two", "three"]


async def test_a_path_that_cannot_be_a_file_is_refused(tmp_path, opened):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=r"is a directory.*segue\.db"):
        await opened(tmp_path).head("a")
    with pytest.raises(StoreError, match=r"Cannot open.*Check the path"):
        await opened(tmp_path / "file" / "a.db").head("a")
    with pytest.raises(StoreError, match="no store at"):
        await opened(tmp_path / "missing" / "a.db", create=False).acquire("a", print)
    assert files(tmp_path) == {"file": b""}


@pytest.mark.parametrize("suffixes", [[""], ["", "-wal"], ["", "-wal", "-shm"]])
async def test_a_read_only_copy_is_read_and_left_as_it_is(path, tmp_path, opened, suffixes):
    await made(path)
    await write(opened(path), "a", "in the log")
    (folder := tmp_path / "copy").mkdir()
    for suffix in suffixes:
        os.chmod(shutil.copy(f"{path}{suffix}", folder / f"copy.db{suffix}"), 0o444)
    folder.chmod(0o555)
    before, store = files(folder), opened(folder / "copy.db", create=False)
    assert await texts(store, "a") == ["one", "two", "in the log"][: 2 + ("-wal" in suffixes)]
    assert len(await store.summaries(Query())) == 1
    await store.close()
    after = files(folder)
    folder.chmod(0o755)
    assert after | {"copy.db-shm": None} == before | {"copy.db-shm": None}
    assert after.keys() == before.keys()


async def test_a_full_disk_fails_only_what_does_not_fit(path, opened, child):
    code = """
        import resource
        big, small = await take(store, "a"), await take(store, "b")
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
        print(await asyncio.gather(big.say("x" * 1_000_000), small.say("fits"), return_exceptions=True))
        await big.lease.release()
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        await write(store, "a", "three")
    """
    await made(path)
    writer = child(path, code)
    assert re.fullmatch(r"\[StoreError\(.*is full.*\), None\]", await writer.line())
    assert await writer.exit_code() == 0
    assert not os.path.exists(f"{path}-wal")
    assert (await texts(opened(path), "a"), await texts(opened(path), "b")) == (["one", "two", "three"], ["fits"])


async def test_an_older_format_is_migrated_whole_or_not_at_all(path, opened, monkeypatch):
    await made(path)
    released, step = schema.MIGRATIONS, "CREATE TABLE later (a)"
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, (step, "NONSENSE")])
    with pytest.raises(StoreError):
        await opened(path).head("a")
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, (step,)])
    assert await texts(opened(path), "a") == ["one", "two"]
    monkeypatch.setattr(schema, "MIGRATIONS", released)
    with pytest.raises(StoreError, match=f"format {len(released) + 1}"):
        await opened(path).head("a")


def back_up(source, target):
    with client(source) as a, client(target) as b:
        a.backup(b)


@pytest.mark.parametrize("records", [0, 1])
@pytest.mark.parametrize("backup", ["shorter", "another's"])
async def test_a_writer_stops_when_a_backup_is_restored_under_it(path, tmp_path, opened, backup, records):
    other = opened(tmp_path / "backup.db")
    await made(path)
    if backup == "shorter":
        back_up(path, tmp_path / "backup.db")
    else:  # It has the same number there, and as many records.
        await write(other, "b", 1, 2, 3)
    async with holding(opened(path), "a") as pen:
        await pen.say("three")
        back_up(tmp_path / "backup.db", path)
        with pytest.raises(StoreError, match=r"backup is restored.*resume"):
            await pen.say(*["four"] * records, turns=9)
        with pytest.raises(StoreError):
            pen.lease.check()
    store = opened(path)
    assert await store.summaries(Query()) == await other.summaries(Query())
    assert [await texts(store, id) for id in "ab"] == [await texts(other, id) for id in "ab"]


async def test_a_delete_after_a_restore_spares_the_conversation_that_has_its_number(path, tmp_path, opened):
    await made(path)
    await write(opened(tmp_path / "backup.db"), "b", "kept")
    async with holding(opened(path), "a") as pen:
        back_up(tmp_path / "backup.db", path)
        await pen.lease.delete()
    assert await texts(opened(path), "b") == ["kept"]


@pytest.mark.parametrize("replaced", [False, True])
async def test_a_writer_stops_before_an_effect_when_its_file_is_replaced_or_removed(path, tmp_path, opened, replaced):
    async with holding(opened(path), "a") as pen:
        await pen.say("one")
        back_up(path, tmp_path / "backup.db")
        os.replace(tmp_path / "backup.db", path) if replaced else path.unlink()
        with pytest.raises(StoreError, match="replaced or removed"):
            await pen.say("a tool starts", sync=True)


@pytest.mark.parametrize("how", ["pen.lease.delete()", "pen.erase()"])
async def test_removing_from_a_full_disk_says_how_to_make_room(path, opened, child, how):
    code = f"""
        import resource
        pen = await take(store, "a")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
        print(await asyncio.gather({how}, return_exceptions=True))
    """
    store = opened(path)
    await write(store, "a", "x" * 1_000_000)
    await store.close()
    assert re.search(r"is full.*Nothing was removed.*Move other files", await child(path, code).line())
    assert await texts(store, "a") == ["x" * 1_000_000]


@pytest.mark.parametrize("step", [-3600, 3600])
async def test_an_interrupt_is_for_whoever_holds_when_it_is_sent_whatever_the_clock(path, opened, child, step):
    code = """
        import time
        time.time_ns = lambda now=time.time_ns: now() + STEP * 10**9
        while line := input():
            await store.interrupt("a", int(line))
            print("sent")
    """
    store, heard = opened(path), []
    await write(store, "a", "one")
    sender = child(path, code.replace("STEP", str(step)))

    async def send(seq):
        print(seq, file=sender.process.stdin, flush=True)
        assert await sender.line() == "sent"

    await send(1)
    async with holding(store, "a", heard.append):
        await send(2)
        await eventually(lambda: heard)
    assert heard == [2]


async def test_word_of_a_letter_survives_the_emptying_of_the_lock_file(path, opened):
    store, heard = opened(path), []
    await store.interrupt("other", 1)
    async with holding(store, "a", on_mail=lambda: heard.append(1)):
        with open(f"{path}-locks", "r+b") as file:  # As if it had filled up, been emptied, and grown as long again.
            file.write(bytes(file.seek(0, os.SEEK_END) - file.seek(0)))
        await eventually(lambda: heard)


@pytest.mark.parametrize(
    ("query", "index"),
    [
        (Query(due=1.0), "by_due"),
        (Query(due=1.0, after=(0.0, "a")), "by_due ((due,id)>(?,?) AND due<?)"),
        (Query(tasks=True), "by_tasks"),
        (Query(waiting=True), "by_person"),
        (Query(operator="dana"), "by_person"),
    ],
)
async def test_what_is_asked_again_and_again_has_an_index(path, query, index):
    await made(path)
    sql, values = rows.select(query, "?")
    with client(path) as db:
        plan = [step for *_, step in db.execute(f"EXPLAIN QUERY PLAN {sql}", values)]
    assert index in plan[0] and (query.due is None or len(plan) == 1)
