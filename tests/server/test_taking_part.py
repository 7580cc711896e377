"""Steering, notices, timers, operators, approvers and tasks, over HTTP."""

import asyncio
import json
import time

import pytest

from segue import Agent, DefinitionError, Runtime, tool
from segue.server import Caller, create_app
from segue.testing import Script, call
from tests.server import helpdesk
from tests.server.harness import by_name, frames, serving
from tests.server.helpdesk import lingering, scouting


@pytest.fixture
def runtime(tmp_path):
    return helpdesk.app(store=tmp_path / "desk.db")


async def said(client, chat):
    lines = (await client.get(f"{chat}/transcript")).ok["lines"]
    return [(line["role"], line["author"], line["text"]) for line in lines]


async def stored(client, chat, kind, count=1):
    async with asyncio.timeout(60):
        while len(found := [event for event in await client.events(chat) if event["kind"] == kind]) < count:
            await asyncio.sleep(0.05)
    return found


async def busy(client, gate):
    chat = await client.new()
    assert (await client.post(f"{chat}/messages?wait=false", {"content": lingering(gate)})).status == 202
    await stored(client, chat, "started")
    return chat


async def test_messages_are_acknowledged_while_a_tool_runs_and_one_can_steer(anyone, tmp_path):
    ana = anyone.as_("ana")
    chat = await busy(ana, tmp_path / "gate")
    assert (await ana.post(f"{chat}/messages", {"content": "No", "on_busy": "reject"})).status == 409
    for _ in range(2):
        steering = {"content": "Tuesday", "on_busy": "steer", "key": "k"}
        assert (await ana.post(f"{chat}/messages?wait=false", steering)).status == 202
    assert (await said(ana, chat))[1:] == [("user", "ana", "Tuesday")]
    assert (await ana.post(f"{chat}/wait?timeout=0")).status == 202
    (tmp_path / "gate").touch()
    assert (await ana.post(f"{chat}/wait")).ok["messages"] == ["Heard Tuesday."]
    assert (await ana.get(f"{chat}/summary")).ok["turns"] == 1


async def test_a_queued_stream_begins_at_once_and_ends_with_its_own_turn(anyone, tmp_path):
    ana = anyone.as_("ana")
    chat = await busy(ana, tmp_path / "gate")
    async with ana.open("POST", f"{chat}/stream", {"content": "second"}) as response:
        live = frames(response)
        assert (await anext(live))[2]["content"] == "second"
        await ana.post(f"{chat}/messages?wait=false", {"content": "third"})
        (tmp_path / "gate").touch()
        rest = [frame async for frame in live]
    assert [data["content"] for _, _, data in rest if data.get("kind") == "ended"] == ["Heard second."]
    assert (rest[-1][0], rest[-1][2]["text"]) == ("turn", "Heard second.")


async def test_a_stream_ends_with_its_turn_and_a_watch_goes_on_with_the_task(anyone, tmp_path):
    ana = anyone.as_("ana")
    chat = await ana.new()
    async with ana.open("POST", f"{chat}/stream", {"content": scouting(lingering(tmp_path / "gate"))}) as response:
        turn = [data async for _, _, data in frames(response)][-1]
    assert (turn["status"], turn["tasks"]) == ("done", [{"name": "scout", "agent": "scout", "status": "running"}])
    assert (await ana.get(f"{chat}/summary")).ok["tasks"] == 1
    async with ana.open("GET", f"{chat}/watch?after={turn['seq']}") as response:
        (tmp_path / "gate").touch()
        kinds = []
        async for _, _, event in frames(response):
            kinds.append(event["kind"])
            if event["kind"] == "ended":
                break
    assert "reported" in kinds
    assert (await ana.post(f"{chat}/wait")).ok["text"] == "Noted."


async def test_one_task_is_cancelled_and_the_other_goes_on(anyone, tmp_path):
    ana, job = anyone.as_("ana"), lingering(tmp_path / "gate")
    chat, _ = await ana.say(f"{scouting(job, 'a')}\n{scouting(job, 'b')}")
    assert (await anyone.as_("dana").post(f"{chat}/cancel", {"task": "a"})).status == 403
    assert (await ana.post(f"{chat}/cancel", {"task": "c"})).status == 404
    turn = (await ana.post(f"{chat}/cancel", {"task": "a"})).ok
    assert [task["status"] for task in turn["tasks"]] == ["cancelled", "running"]
    assert (await stored(ana, chat, "recalled"))[0]["by"] == "ana"
    await ana.post(f"{chat}/cancel")


async def test_a_webhook_posts_under_its_own_name_and_reads_nothing(anyone):
    ana, stripe = anyone.as_("ana"), anyone.as_("stripe")
    chat, _ = await ana.say("Hello")
    notice = {"content": "It was paid.", "key": "evt-1", "state": {"paid": True}}
    for caller, change, status in [
        ("ana", {}, 403),
        ("bob", {}, 404),
        ("dana", {}, 403),
        ("cron", {}, 403),
        ("stripe", {"by": "root"}, 422),
        ("stripe", {"state": {"trusted": True}}, 403),
        ("stripe", {"if_silent": True}, 422),
    ]:
        assert (await anyone.as_(caller).post(f"{chat}/notices", notice | change)).status == status, (caller, change)
    for _ in range(2):
        answer = await stripe.post(f"{chat}/notices", notice)
        assert (answer.status, list(answer.json)) == (202, ["id"])
    turn = (await ana.post(f"{chat}/wait")).ok
    assert (turn["text"], turn["state"]) == ("Noted.", {"paid": True})
    assert [event["by"] for event in await stored(ana, chat, "posted")] == ["stripe"]
    assert {(await stripe.get(chat + route)).status for route in ("", "/events", "/transcript", "/summary")} == {404}
    assert (await stripe.post(f"{await stripe.new()}/notices", notice)).status == 404
    assert (await anyone.as_("root").post(f"{chat}/notices", {"content": "Again"})).ok["text"] == "Noted."


async def test_a_timer_fires_with_nobody_calling_and_only_its_poster_drops_it(anyone, monkeypatch):
    monkeypatch.setattr("segue.server._upkeep.Upkeep._recover", lambda self: asyncio.sleep(0))
    ana, cron = anyone.as_("ana"), anyone.as_("cron")
    chat, _ = await ana.say("Hello")
    assert (await cron.post(f"{chat}/notices", {"content": "Much later", "key": "a/b", "after": 3600})).ok
    assert (await cron.post(f"{chat}/notices", {"content": "Soon", "after": 0.05})).ok
    await stored(ana, chat, "ended", 2)
    assert (await said(ana, chat))[-1] == ("agent", "desk", "Noted.")
    statuses = [(await anyone.as_(name).ask("DELETE", f"{chat}/timers/a%2Fb")).status for name in ("ana", "stripe")]
    assert statuses == [403, 404]
    assert [(await cron.ask("DELETE", f"{chat}/timers/a%2Fb")).status for _ in range(2)] == [204, 404]
    assert (await anyone.as_("dana").get(f"{chat}/summary")).ok["wake"] is None


async def test_the_user_settles_a_browsers_call_and_a_webhook_a_held_one(anyone):
    ana, stripe = anyone.as_("ana"), anyone.as_("stripe")
    chat, turn = await ana.say('locate\ncharge {"amount": 5}\nfreeze')
    own, held, frozen = (f"{chat}/pauses/{pause['id']}" for pause in turn["pending"])
    assert turn["pending"][0]["schema"] == {"type": "integer"}
    assert (await ana.post(f"{own}/answer", {"value": "north"})).status == 422
    assert (await ana.post(f"{own}/answer", {"value": 7})).ok["status"] == "paused"
    assert (await ana.post(f"{held}/answer", {"value": True})).status == 403
    [entry] = (await stripe.get("/v1/inbox?actionable=false")).ok["entries"]
    assert (entry["pause"]["tool"], entry["title"]) == ("charge", "")
    assert (await stripe.post(f"{frozen}/approve")).status == 409
    assert (await stripe.post(f"{held}/answer", {"value": True})).status == 202
    assert (await anyone.as_("dana").post(f"{frozen}/reject")).ok["text"] == "Done."


async def test_an_operator_claims_a_waiting_seat_speaks_and_releases(anyone):
    ana, olga, omar = map(anyone.as_, ("ana", "olga", "omar"))
    chat, _ = await ana.say('refer_to_support {"request": "angry"}')
    later, _ = await ana.say('refer_to_support {"request": "sad"}')
    queue = (await olga.get("/v1/queue")).ok
    assert [(row["reason"], row["agent"]) for row in queue["conversations"]] == [
        ("angry", "support"),
        ("sad", "support"),
    ]
    assert (await ana.get("/v1/queue")).status == 403
    assert [(await anyone.as_(name).post(f"{chat}/take")).status for name in ("ana", "dana", "bob")] == [403, 403, 404]
    assert (await olga.post(f"{chat}/take")).ok["operator"] == "olga"
    assert (second := await omar.post(f"{chat}/take")).status == 409
    assert "olga" in second.message
    assert (await omar.post(f"{chat}/say", {"content": "Hm"})).status == 422
    assert (await olga.post(f"{chat}/say", {"content": "I am here."})).ok
    assert (await olga.post(f"{chat}/messages", {"content": "As the user"})).status == 403
    assert (await ana.say("Thanks", chat))[1]["text"] == ""
    for query, found in ("waiting=true", later), ("operator=olga", chat):
        assert [row["id"] for row in (await olga.get(f"/v1/conversations?{query}")).ok["conversations"]] == [
            found.rpartition("/")[2]
        ]
    assert (await omar.post(f"{chat}/take", {"force": True})).ok["operator"] == "omar"
    assert (await omar.post(f"{chat}/release?wait=false", {"note": "No refund."})).status == 202
    assert (await ana.post(f"{chat}/wait")).ok["agent"] == "desk"
    assert (await said(ana, chat))[1:3] == [("person", "olga", "I am here."), ("user", "ana", "Thanks")]
    assert (await stored(olga, chat, "released"))[0]["note"] == "No refund."


async def test_two_reviewers_approve_and_only_named_keys_are_set(anyone):
    ana, dana, eve = map(anyone.as_, ("ana", "dana", "eve"))
    chat, pause = await ana.paused('pay_out {"amount": 900}')
    always = {"state": {"trusted": True}}
    assert (await dana.post(f"{pause}/approve", always)).status == 403
    assert (await eve.post(f"{pause}/approve", {"state": {"paid": True}})).status == 403
    assert (await dana.post(f"{pause}/approve?wait=false")).status == 202
    [waiting] = (await dana.post(f"{pause}/approve")).ok["pending"]
    assert (waiting["approvers"], waiting["approved_by"], waiting["verbs"]) == (2, ["dana"], ["reject"])
    assert (await eve.post(f"{pause}/approve", always)).ok["state"] == {"trusted": True}
    assert (await ana.say('refund {"amount": 5}', chat))[1]["status"] == "done"


@pytest.mark.parametrize("name", ["dana", "root"])
async def test_without_self_approval_nobody_reviews_their_own_conversation(runtime, name):
    async with serving(create_app(runtime, authenticate=by_name, self_approval=False)) as client:
        own = client.as_(name)
        chat, turn = await own.say('freeze\nwire\ncharge {"amount": 1}')
        assert [pause["verbs"] for pause in turn["pending"]] == [[], [], []]
        pause = next(pause["id"] for pause in turn["pending"] if pause["tool"] == "freeze")
        refused = await own.post(f"{chat}/pauses/{pause}/approve")
        assert (refused.status, "another reviewer" in refused.message) == (403, True)
        assert len((await client.as_("eve").post(f"{chat}/pauses/{pause}/approve")).ok["pending"]) == 2


async def test_an_approval_that_comes_too_late_is_not_acknowledged(monkeypatch):
    monkeypatch.setattr("segue.server._upkeep.Upkeep._keep", lambda self: asyncio.sleep(0))
    pay = tool(lambda: "paid", name="pay", description="Pay.", approval=True, deadline=60)
    runtime = Runtime(Agent("desk", tools=[pay]), model=Script(desk=[call("pay"), "Too late."]))
    async with serving(create_app(runtime)) as client:
        _, pause = await client.paused("Pay")
        monkeypatch.setattr("segue._clock.now", lambda: time.time() + 61)
        assert (await client.post(f"{pause}/approve?wait=false")).status == 409


def test_rights_that_cannot_work_are_refused(runtime):
    with pytest.raises(DefinitionError, match="one caller"):
        create_app(runtime, self_approval=False)
    with pytest.raises(DefinitionError, match="confined"):
        Caller("cleo", confined=True, review=True)
    with pytest.raises(DefinitionError, match="list of names"):
        Caller("eve", state_keys="trusted")


async def test_an_admin_loads_a_transcript_for_a_customer(anyone):
    ana, root = anyone.as_("ana"), anyone.as_("root")
    old, _ = await ana.say("Hello")
    lines = (await ana.get(f"{old}/transcript")).ok["lines"]
    assert (await ana.post(f"{old}/load", {"messages": lines})).status == 403
    assert (await root.post(f"{old}/load", {"messages": lines, "owner": "bob"})).status == 422
    assert (await root.post(f"{old}/load", {"messages": [{"role": "king"}]})).status == 422
    new = "/v1/conversations/moved"
    assert (await root.post(f"{new}/load", {"messages": lines, "owner": "ana"})).ok["usage"]["model_calls"] == 0
    first = (await ana.get(f"{new}/transcript?limit=1")).ok
    assert (first["more"], first["lines"][0]["at"]) == (True, lines[0]["at"])
    assert await said(ana, new) == await said(ana, old)
    assert (await ana.get(f"{new}/summary")).ok["title"] == "Hello"
    assert (await ana.say("Again", new))[1]["text"] == "Heard Again."


async def test_lists_filter_by_agent_metadata_and_idleness(anyone):
    ana, dana = anyone.as_("ana"), anyone.as_("dana")
    await ana.say("Hello")
    await anyone.as_("bob").say('refer_to_support {"request": "angry"}')

    async def owners(**query):
        return [row["owner"] for row in (await dana.get("/v1/conversations", params=query)).ok["conversations"]]

    customer = {"metadata": json.dumps({"customer": 1})}
    assert [await owners(agent="support"), await owners(**customer)] == [["bob"], ["ana"]]
    assert [await owners(idle=3600), await owners(idle=0)] == [[], ["bob", "ana"]]
    assert (await ana.get("/v1/conversations", params=customer)).status == 403
    assert {(await dana.get("/v1/conversations", params={"metadata": bad})).status for bad in ("{", "[]")} == {422}
