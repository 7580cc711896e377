import pytest

from segue._kernel.errors import NotFound, StoreError
from segue._kernel.pauses import Pause
from segue._stores.copy import Copied, copy
from segue._stores.protocol import Query
from tests.stores.journals import holding, texts, write


async def everything(store):
    return [(row, await store.read(row.id), await store.blobs(row.id)) for row in await store.summaries(Query())]


async def test_conversations_go_there_and_back_byte_for_byte(store, opened):
    source, back = opened(None), opened(None)
    pause = Pause("p", "approval", ("desk",), "pay", {"to": "\0"})
    await write(source, "a", "one \0 退款", blobs={"d": b"\0\xff"}, pending=(pause,), owner="ann")
    async with holding(source, "erased") as pen:
        await pen.say("secret")
        await pen.erase()
    assert await copy(source, store) == await copy(store, back) == Copied(2, 0)
    assert await everything(back) == await everything(source)
    assert await texts(store, "erased") == [None, ""]
    assert await copy(source, store) == await copy(store, store) == Copied(0, 2)


async def test_a_repeat_brings_new_records_and_erasures_but_never_winds_back(store, opened):
    source = opened(None)
    for id in ("grown", "erased", "ahead"):
        await write(source, id, "one", blobs={"d": b"x"})
    await copy(source, store)
    await write(source, "grown", "two")
    for where, id in ((source, "erased"), (store, "ahead")):
        async with holding(where, id) as pen:
            await pen.erase()
    assert await copy(source, store) == Copied(2, 1)
    assert await texts(store, "grown") == ["one", "two"]
    for id in ("erased", "ahead"):
        assert (await texts(store, id), await store.blobs(id)) == ([None, ""], {})


async def test_a_different_or_busy_conversation_is_named_and_the_rest_are_copied(opened):
    source, target = opened(None), opened(None)
    for id in ("taken", "busy", "free"):
        await write(source, id, "ours", "more")
    await write(target, "taken", "theirs")
    async with holding(target, "busy"):
        with pytest.raises(StoreError, match=r"2 of 3.*'taken' is a different.*'busy' is being written"):
            await copy(source, target)
    assert [await texts(target, id) for id in ("taken", "busy", "free")] == [["theirs"], [], ["ours", "more"]]


async def test_all_are_copied_or_only_those_named(opened):
    source, target = opened(None), opened(None)
    for n in range(1100):
        await write(source, str(n), n)
    with pytest.raises(NotFound, match="'typo'"):
        await copy(source, target, ["1", "typo"])
    assert await copy(source, target, ["1", "2", "1"]) == Copied(2, 0)
    assert await copy(source, target) == Copied(1098, 2)


async def test_letters_are_copied_once_and_not_after_either_side_has_taken_them(store, opened):
    async def letters(id):
        return [letter for _, letter in await store.letters(id)]

    source = opened(None)
    for id in ("taken here", "taken there"):
        await write(source, id, "one")
    for id in ("taken here", "taken there", "new"):
        for letter in (b"x", b"x", b"y"):
            await source.deposit(id, letter)
    assert (await copy(source, store), await copy(source, store, ["new"])) == (Copied(3, 0), Copied(0, 1))
    for where, id in ((source, "taken here"), (store, "taken there")):
        await write(where, id, "two", taken=[(await where.letters(id))[0][0]])
    await source.deposit("new", b"x")
    assert await copy(source, store) == Copied(2, 1)
    assert await letters("taken here") == await letters("taken there") == [b"x", b"y"]
    assert await letters("new") == [b"x", b"x", b"y", b"x"]
