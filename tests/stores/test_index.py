"""Finding conversations, and reading them a page at a time, in every store."""

import asyncio
import itertools

from segue._stores.protocol import Query
from tests.stores.journals import holding, summary, write
from tests.stores.test_conformance import ODD


async def ids(store, **filters):
    return "".join(row.id for row in await store.summaries(Query(**filters)))


async def test_people_tasks_agents_and_idleness_are_filters(store):
    fields = {"operator": ODD, "agent": ODD, "wake": 4.5, "waiting": 0.0, "tasks": 2, "updated": 1.0}
    await write(store, "a", "x", **fields)
    await write(store, "b", "x", updated=2.0, operator="dana", status="running")
    await write(store, "c", "x", updated=3.0, tasks=1)
    assert await store.summaries(Query(id="a")) == [summary("a", **fields)]
    for filters, expected in [
        ({"operator": ODD}, "a"),
        ({"operator": "dana"}, "b"),
        ({"agent": ODD}, "a"),
        ({"agent": "desk"}, "cb"),
        ({"waiting": True}, "a"),
        ({"tasks": True}, "ca"),
        ({"tasks": True, "agent": "desk"}, "c"),
        ({"updated_before": 3.0}, "ba"),
        ({"updated_before": 3.0, "before": (2.0, "b")}, "a"),
    ]:
        assert await ids(store, **filters) == expected, filters
    await write(store, "a", "x")
    await write(store, "b", "x")
    assert (await ids(store, tasks=True), await ids(store, waiting=True)) == ("c", "")
    assert await ids(store, status="running") == await ids(store, operator="dana") == await ids(store, due=9.0) == ""


async def test_metadata_matches_when_every_given_key_is_equal(store):
    await write(store, "a", "x", metadata={"plan": "gold", "n": 1, ODD: ODD, "tags": {"x": [1], "y": None}})
    await write(store, "b", "x", metadata={"plan": "Gold", "n": True, "none": None, "inner": {"plan": "gold"}})
    await write(store, "c", "x", metadata={"plan": "gold", "n": 1.0, "half": "\ud800", "é": "é"})
    await write(store, "d", "x", metadata={"plan": "golden", "n": 12})
    for wanted, expected in [
        ({}, "dcba"),
        ({"plan": "gold"}, "ca"),
        ({"plan": "gol_"}, ""),
        ({"plan": "%"}, ""),
        ({"plan": "gold", ODD: ODD}, "a"),
        ({"n": 1}, "ca"),
        ({"n": 1.0}, "ca"),
        ({"n": True}, "b"),
        ({"n": "1"}, ""),
        ({"none": None}, "b"),
        ({"tags": {"y": None, "x": [1]}}, "a"),
        ({"half": "\ud800", "é": "é"}, "c"),
    ]:
        assert await ids(store, metadata=wanted) == expected, wanted


async def test_near_misses_of_metadata_do_not_shorten_a_page(store, monkeypatch):
    monkeypatch.setattr("segue._stores.rows._SIFTED", 2)
    for id in "abcdefgh":
        await write(store, id, "x", metadata={"n": 1 if id in "abcg" else 10})
    assert await ids(store, metadata={"n": 1}, limit=3) == "gcb"


async def test_what_is_due_comes_earliest_first_by_its_deadline_or_its_timer(store):
    times = {"a": (5.0, None), "b": (None, 3.0), "c": (9.0, 0.0), "d": (3.0, 9.0), "e": (None, None), "f": (8.0, 7.0)}
    for id, (deadline, wake) in times.items():
        await write(store, id, "x", deadline=deadline, wake=wake)
    assert [await ids(store, due=now) for now in (-1.0, 3.0, 6.9, 7.0)] == ["", "cbd", "cbda", "cbdaf"]
    assert (await ids(store, due=3.0, id="d"), await ids(store, due=3.0, id="a")) == ("d", "")
    await write(store, "c", "x", wake=6.0)
    async with holding(store, "b") as b, holding(store, "d") as d:
        await b.erase()
        await d.lease.delete()
    assert await ids(store, due=9.0) == "acf"


async def test_pages_of_what_is_due_miss_nothing_while_it_is_being_settled(store):
    await asyncio.gather(*(write(store, f"{n:02}", "x", wake=float(n // 7), updated=-float(n)) for n in range(40)))
    query, seen = Query(due=4.0, limit=4), []
    while page := await store.summaries(query):
        seen += [row.id for row in page]
        await write(store, page[0].id, "settled")
        query = query.following(page[-1])
    assert seen == [f"{n:02}" for n in range(35)]


async def test_a_page_is_bounded_by_its_bytes_and_is_never_empty(store):
    await write(store, "a", *["退" * 3] * 300, "x" * 5000, *["y"] * 300)
    sizes = [len(record.body) for record in await store.read("a")]
    for after, limit, most in itertools.product([0, 44, 300, 601], [None, 0, 2], [0, 42, 21 * 256, 21 * 290, 10**9]):
        totals = list(itertools.accumulate(sizes[after:][:limit]))
        count = max(sum(total <= most for total in totals), min(len(totals), 1))
        page = await store.read("a", after, limit, max_bytes=most)
        assert [record.seq for record in page] == list(range(after + 1, after + 1 + count))
