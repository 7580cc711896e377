"""The inbox, the story of a pause, and a fork's row."""

from segue.server import _waiting

REFUND = 'refund {"amount": 5}'


async def tools(client, query=""):
    found = (await client.get(f"/v1/inbox?{query}")).ok
    return [entry["pause"]["tool"] for entry in found["entries"]], found["total"], found["actionable"]


async def test_the_inbox_has_doubts_first_then_the_longest_wait_and_counts_what_the_caller_may_settle(
    anyone, monkeypatch
):
    monkeypatch.setattr(_waiting, "_ROWS", 2)
    ana, bob, dana = map(anyone.as_, ("ana", "bob", "dana"))
    for text in "freeze", REFUND, "wire", 'ask_user {"question": "Which?"}':
        await ana.say(text)
    assert await tools(dana) == (["wire", "freeze", "refund"], 3, 3)
    assert await tools(ana) == (["refund", "ask_user"], 2, 2)
    assert await tools(bob, "actionable=false") == ([], 0, 0)
    assert await tools(dana, "actionable=false&offset=2&limit=1") == (["refund"], 4, 3)
    assert await tools(dana, "kind=approval&search=FREE") == (["freeze"], 1, 3)
    assert (await dana.get("/v1/inbox?kind=doubt")).status == 422


async def test_a_pause_tells_what_closed_it_to_those_who_may_read_it_until_it_is_erased(anyone):
    ana, bob, dana, root = map(anyone.as_, ("ana", "bob", "dana", "root"))
    for verb, body, kind in ("messages", {"content": "no"}, "received"), ("cancel", {}, "cancelled"):
        chat, pause = await ana.paused(REFUND)
        assert (await ana.get(pause)).ok["open"]
        await ana.post(f"{chat}/{verb}", body)
        assert (await ana.get(pause)).ok["closed"]["kind"] == kind
    chat, pause = await ana.paused(REFUND)
    await dana.post(f"{pause}/approve")
    assert (await ana.get(pause)).ok["closed"]["by"] == "dana"
    assert (await bob.get(pause)).status == (await ana.get(f"{chat}/pauses/p-0-5")).status == 404
    await root.post(f"{chat}/redact")
    assert (await ana.get(pause)).status == 404


async def test_a_takeover_is_named_as_what_closed_the_users_pause_but_not_a_reviewers(anyone):
    ana, olga, root = map(anyone.as_, ("ana", "olga", "root"))
    chat, pause = await ana.paused(REFUND)
    await olga.post(f"{chat}/take")
    await root.post(f"{chat}/cancel")
    closed = (await ana.get(pause)).ok["closed"]
    assert (closed["kind"], closed["by"]) == ("taken", "olga")
    chat, pause = await ana.paused("freeze")
    await olga.post(f"{chat}/take")
    await root.post(f"{chat}/cancel")
    assert (await ana.get(pause)).ok["closed"]["kind"] == "cancelled"


async def test_a_forks_doubt_has_the_key_that_the_original_ran_under_and_only_reviewers_see_it(anyone):
    ana, dana = anyone.as_("ana"), anyone.as_("dana")
    chat, pause = await ana.paused("wire")
    await ana.post(f"{chat}/fork")
    original, copy = [
        (await dana.get(f"/v1/conversations/{entry['conversation']}/pauses/{entry['pause']['id']}")).ok
        for entry in (await dana.get("/v1/inbox")).ok["entries"]
    ]
    assert (original["key"], original["began"]) == (copy["key"], copy["began"]) and copy["key"] and copy["began"]
    assert (await ana.get(pause)).ok["key"] == ""


async def test_a_row_names_the_latest_source_of_a_fork_until_it_is_redacted(local):
    chat, _ = await local.say("hello")
    sources = [(await local.get(f"{chat}/summary")).ok["source"]]
    for _ in range(2):
        source, chat = chat, "/v1/conversations/" + (await local.post(f"{chat}/fork", {"at": None})).ok["id"]
        assert (await local.get(f"{chat}/summary")).ok["source"] == source.rpartition("/")[2]
    await local.post(f"{chat}/redact")
    assert [*sources, (await local.get(f"{chat}/summary")).ok["source"]] == ["", ""]


async def test_a_poll_reads_only_the_rows_that_changed_and_still_misses_no_pause_or_erasure(anyone, monkeypatch):
    monkeypatch.setattr(_waiting, "_STEPS", (2, 2))
    monkeypatch.setattr(_waiting, "_OVERLAP_SECONDS", 0)
    monkeypatch.setattr(_waiting, "_TRUSTED_SECONDS", 3600)
    scans, every = [], _waiting.every
    monkeypatch.setattr(_waiting, "every", lambda store, query: scans.append(query) or every(store, query))
    ana, dana, root = map(anyone.as_, ("ana", "dana", "root"))

    async def count():
        return (await tools(dana, "limit=0"))[1]

    waiting = [await ana.paused(REFUND) for _ in range(5)]
    assert await count() == 5
    scans.clear()
    await ana.paused(REFUND)
    assert await count() == 6
    await dana.post(f"{waiting[0][1]}/approve")
    assert await count() == 5
    await root.post(f"{waiting[1][0]}/redact")
    assert await count() == 4 and not scans
    for _ in range(5):  # more than it will catch up with
        await ana.paused(REFUND)
    assert await count() == 9
    await root.ask("DELETE", waiting[2][0])
    assert await count() == 8
