"""Letters, which anybody may leave for a conversation's writer, in every store."""

import asyncio
import threading

import pytest
from msgspec.structs import replace

from segue._kernel.errors import StoreError
from segue._stores.protocol import Query
from tests.stores.journals import SOON, eventually, holding, take, texts, write


async def test_letters_need_no_journal_and_come_back_in_order(store):
    sent = [("b", b"\0\xff"), ("a", b""), ("b", b"x" * 2_000_000), ("b", b"\0\xff")]
    numbers = [await store.deposit(id, letter) for id, letter in sent]
    await store.close()
    assert numbers == sorted(set(numbers))
    assert await store.letters("b") == [(numbers[n], sent[n][1]) for n in (0, 2, 3)]
    assert (await store.letters("a"), await store.letters("c")) == ([(numbers[1], b"")], [])
    assert await store.with_letters() == ["b", "a"]
    assert (await store.head("b"), await store.summaries(Query())) == (0, [])


async def test_a_letter_is_withdrawn_once_and_its_number_is_never_used_again(store):
    number = await store.deposit("a", b"one")
    assert [await store.withdraw(id, number) for id in "baa"] == [False, True, False]
    assert await store.with_letters() == []
    await store.close()
    assert await store.deposit("a", b"two") > number


async def test_an_append_takes_its_own_conversations_letters_with_or_without_records(store):
    one, two, three, others = [await store.deposit(id, b"x") for id in "aaab"]
    async with holding(store, "a") as pen:
        if written := pen.lease.append([], {}, None, False, taken=[two]):
            await written
        assert [number for number, _ in await store.letters("a")] == [one, three]
        await pen.say("one", taken=[one, two, others])
    assert (await store.letters("a"), await store.letters("b")) == ([(three, b"x")], [(others, b"x")])
    assert await texts(store, "a") == ["one"]


async def test_an_append_that_fails_takes_no_letter(store):
    number = await store.deposit("a", b"x")
    async with holding(store, "a") as pen:
        with pytest.raises(StoreError):
            await pen.append([replace(pen.record("x"), seq=5)], taken=[number])
    with pytest.raises(StoreError):
        await pen.append([], taken=[number])
    assert await store.letters("a") == [(number, b"x")]


async def test_a_lease_says_whether_letters_wait_and_hears_of_later_ones_on_its_loop(store):
    heard = []
    async with holding(store, "a", on_mail=lambda: heard.append(threading.current_thread())) as pen:
        assert not pen.lease.mail
        await asyncio.to_thread(asyncio.run, store.deposit("a", b"x"))
        await eventually(lambda: heard)
    assert heard[0] is threading.current_thread()
    async with holding(store, "a") as a, holding(store, "b") as b:
        assert (a.lease.mail, b.lease.mail) == (True, False)
        await store.deposit("a", b"to a holder that does not listen")


async def test_no_letter_slips_between_taking_a_lease_and_listening(store):
    for n in range(30):
        woken = asyncio.Event()
        sending = asyncio.to_thread(asyncio.run, store.deposit(str(n), b"x"))
        _, pen = await asyncio.gather(sending, later(n / 5000, take(store, str(n), on_mail=woken.set)))
        if not pen.lease.mail:
            await asyncio.wait_for(woken.wait(), SOON)
        assert len(await store.letters(str(n))) == 1
        await pen.lease.release()


async def later(seconds, work):
    await asyncio.sleep(seconds)
    return await work


async def test_a_holder_takes_each_letter_of_other_processes_once_and_in_order(shared, opened, child):
    code = """
        await asyncio.gather(*(store.deposit("a", f"{os.getpid()} {n}".encode()) for n in range(40)))
        os._exit(0)
    """
    store, woken, numbers, cancels = opened(shared), asyncio.Event(), [], []
    async with holding(store, "a", cancels.append, woken.set) as pen, asyncio.timeout(SOON):
        child(shared, code), child(shared, code)
        while len(numbers) < 80:
            await woken.wait()
            woken.clear()
            for number, letter in await store.letters("a"):
                numbers.append(number)
                await pen.say(letter.decode(), taken=[number])
    assert numbers == sorted(numbers) and len(set(await texts(store, "a"))) == 80
    assert (await store.with_letters(), cancels) == ([], [])


@pytest.mark.parametrize("journal", [False, True])
@pytest.mark.parametrize("how", ["erase", "delete"])
async def test_letters_go_with_their_conversation(store, how, journal):
    if journal:
        await write(store, "a", "one")
    for id in "ab":
        await store.deposit(id, b"secret")
    async with holding(store, "a") as pen:
        await (pen.erase() if how == "erase" else pen.lease.delete())
    assert (await store.letters("a"), await store.with_letters()) == ([], ["b"])
