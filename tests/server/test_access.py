import asyncio
import threading

import pytest
from starlette.testclient import TestClient

from segue import Agent, DefinitionError, Runtime
from segue.server import Caller, Limits, create_app
from segue.testing import Script, call
from tests.server import shop
from tests.server.harness import BODIES, by_name, every_route, frames, serving


async def test_anothers_conversation_is_as_good_as_absent_on_every_route(anyone):
    ana, bob = anyone.as_("ana"), anyone.as_("bob")
    chat, pause = await ana.paused('refund {"amount": 5}')
    before, tried = await ana.events(chat), 0
    async for method, path, body in every_route(anyone, chat, pause):
        assert (await anyone.ask(method, path, body)).status == 401, path
        if path.startswith(chat):
            refusal, tried = await bob.ask(method, path, body), tried + 1
            assert refusal.status == 404, path
            assert refusal.body.replace(b"-", b"-0") == (await bob.get(chat.replace("-", "-0"))).body
    assert tried >= 25
    assert (await bob.get("/v1/conversations")).ok["conversations"] == []
    assert (await bob.get("/v1/conversations?owner=ana")).status == 403
    assert await ana.events(chat) == before


async def test_two_callers_cannot_start_one_conversation(anyone):
    ana, bob = anyone.as_("ana"), anyone.as_("bob")
    ids = [(await who.post("/v1/conversations", {"name": "order-1"})).ok["id"] for who in (ana, ana, bob)]
    assert ids[0] == ids[1] != ids[2]
    chat = f"/v1/conversations/{ids[0]}"
    assert (await bob.get(f"{chat}/watch")).status == 404
    answers = await asyncio.gather(*(who.post(f"{chat}/messages", {"content": "hi"}) for who in (bob, ana, bob)))
    assert [answer.status for answer in answers] == [404, 200, 404]


async def test_a_watch_ends_when_its_id_passes_to_another_owner(anyone, runtime):
    await runtime.conversation("desk-1", owner="ana").send("hello")
    async with anyone.as_("ana").open("GET", "/v1/conversations/desk-1/watch?after=6") as response:
        await runtime.conversation("desk-1").delete()
        for text in ("private", "more private"):
            await runtime.conversation("desk-1", owner="bob").send(text)
        assert [frame async for frame in frames(response)] == []


async def test_each_right_settles_only_its_own_kind_of_pause(anyone):
    refund, question = 'refund {"amount": 5}', 'ask_user {"question": "Which?"}'
    for owner, text, caller, verb, status in [
        ("ana", refund, "ana", "approve", 403),
        ("ana", refund, "ana", "reject", 200),
        ("bob", refund, "bob", "approve", 200),
        ("bob", "freeze", "bob", "approve", 403),
        ("bob", "freeze", "bob", "reject", 403),
        ("bob", "wire", "bob", "resolve", 403),
        ("ana", question, "ana", "answer", 200),
        ("ana", question, "dana", "answer", 403),
        ("ana", "freeze", "dana", "approve", 200),
        ("ana", "wire", "dana", "resolve", 200),
    ]:
        chat, pause = await anyone.as_(owner).paused(text)
        answer = await anyone.as_(caller).post(f"{pause}/{verb}", BODIES.get(verb))
        deciders = [event["by"] for event in await anyone.as_(owner).events(chat) if event["kind"] == "decided"]
        assert (answer.status, deciders) == (status, [caller] * (status == 200)), (text, caller, verb)


async def test_a_reviewer_reads_but_does_not_speak_for_the_user(anyone):
    dana = anyone.as_("dana")
    chat, _ = await anyone.as_("ana").paused("freeze")
    [row] = (await dana.get("/v1/conversations?pending=true")).ok["conversations"]
    assert (row["owner"], row["metadata"]) == ("ana", {"customer": 1})
    for verb in ("messages", "stream", "cancel", "resume", "fork", "redact"):
        assert (await dana.post(f"{chat}/{verb}", BODIES.get(verb))).status == 403


async def test_what_tools_trust_and_the_record_are_out_of_a_users_hands(anyone):
    ana = anyone.as_("ana")
    chat, _ = await ana.say("hi")
    for method, verb, body in [
        ("POST", "/messages", {"content": "hi", "state": {"vip": True}}),
        ("POST", "/messages", {"content": "hi", "metadata": {"customer": 2}}),
        ("POST", "/resume", {"budget": {"usd": 1000}}),
        ("POST", "/redact", None),
        ("DELETE", "", None),
    ]:
        assert "'admin' right" in (await ana.ask(method, chat + verb, body)).message
    fork = (await anyone.as_("root").post(f"{chat}/fork")).ok["id"]
    assert (await ana.get(f"/v1/conversations/{fork}")).ok["text"] == "desk heard hi"


async def test_instructions_are_for_reviewers_and_opaque_data_for_nobody(anyone):
    ana, dana = anyone.as_("ana"), anyone.as_("dana")
    chat = await ana.new()
    streamed = (await ana.post(f"{chat}/stream", {"content": "one"})).body
    await ana.say("two", chat)
    asked = [event for event in await ana.events(chat) if event["kind"] == "asked"]
    assert not any("instructions" in event for event in asked)
    step = f"{chat}/steps/{asked[-1]['seq']}"
    assert (await ana.get(step)).status == 403
    seen = streamed + b"".join([(await ana.get(path)).body for path in (f"{chat}/events", "/v1/team", chat)])
    reviewed = (await dana.get(step)).body + (await dana.get(f"{chat}/events")).body
    assert shop.SECRET.encode() in reviewed and shop.SECRET.encode() not in seen
    assert shop.THOUGHT.encode() not in seen + reviewed


async def test_a_skill_counts_as_instructions(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules" / "SKILL.md").write_text(f"---\nname: rules\ndescription: Rules\n---\n{shop.SECRET}")
    model = Script(desk=[call("load_skill", name="rules"), "Done"])
    async with serving(create_app(Runtime(Agent("desk", skills=[tmp_path]), model=model), authenticate=by_name)) as api:
        chat, _ = await api.as_("ana").say("hi")
        assert shop.SECRET in str(await api.as_("dana").events(chat))
        assert shop.SECRET not in str(await api.as_("ana").events(chat))


async def test_other_pages_cannot_drive_a_server_with_no_token(local):
    path, body = "/v1/conversations/c/messages", {"content": "hi"}
    for headers in [
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Host": "localhost.other.test"},
        {"X-Forwarded-For": "192.0.2.1"},
    ]:
        assert (await local.post(path, body, headers=headers)).status == 403, headers
    for kind in ("text/plain", "application/x-www-form-urlencoded"):
        assert (await local.post(path, data='{"content": "hi"}', headers={"Content-Type": kind})).status == 415
    assert (await local.get("/v1/conversations")).ok["conversations"] == []
    assert (await local.post(path, body, headers={"Origin": local.url})).status == 200
    assert "frame-ancestors 'none'" in (await local.get("/")).headers["content-security-policy"]


def test_a_mounted_app_with_no_hook_refuses_other_machines():
    client = TestClient(create_app(shop.app()), base_url="http://localhost", client=("192.0.2.1", 1))
    assert "only this machine" in client.get("/v1/me").json()["error"]["message"]


async def test_named_hosts_and_origins_are_let_in(runtime):
    app = create_app(runtime, authenticate=by_name, hosts=["Team.test"], origins=["https://app.test/"])
    async with serving(app) as client:
        ana = client.as_("ana")
        answer = await ana.get("/v1/me", headers={"Host": "team.test:8000", "Origin": "https://app.test"})
        assert (answer.ok["name"], answer.headers["access-control-allow-origin"]) == ("ana", "https://app.test")
        assert (await ana.get("/v1/me", headers={"Host": "other.test"})).status == 403
    with pytest.raises(DefinitionError, match="a scheme and a host"):
        create_app(runtime, origins=["*"])


async def test_a_plain_hook_that_waits_holds_up_nobody_else(runtime):
    both = threading.Barrier(2, timeout=10)
    async with serving(create_app(runtime, authenticate=lambda request: Caller(f"n{both.wait()}"))) as client:
        answers = await asyncio.gather(client.get("/v1/me"), client.get("/v1/me"))
    assert {answer.ok["name"] for answer in answers} == {"n0", "n1"}


async def test_a_broken_hook_lets_nobody_in_and_tells_nothing(runtime, caplog):
    async with serving(create_app(runtime, authenticate=lambda request: True)) as client:
        answer = await client.get("/v1/me")
    assert answer.status == 500 and "Caller" not in answer.message and "must return a Caller" in caplog.text


async def test_size_depth_and_form_of_a_body_are_limited(runtime):
    async def chunks():
        for _ in range(5):
            yield b" " * 5000

    async with serving(create_app(runtime, limits=Limits(body_bytes=20_000))) as client:
        for data, status, words in [
            (b" " * 20_001, 413, "20,000 bytes"),
            (chunks(), 413, "20,000 bytes"),
            (b"[" * 70 + b"]" * 70, 400, "64 levels"),
            (b"[" * 19_000, 400, "64 levels"),
            (b'{"content": "\\ud800 "}', 400, "not valid JSON"),
            (b'{"content": "hi", "state": {"x": NaN}}', 400, "not valid JSON"),
            (b'{"content": "\xff"}', 400, "UTF-8"),
            (b"{}", 422, "content: Field required"),
        ]:
            answer = await client.post(
                "/v1/conversations/c/messages", data=data, headers={"Content-Type": "application/json"}
            )
            assert answer.status == status and words in answer.message


async def test_rate_and_streams_are_limited_for_each_caller_apart(runtime):
    async with serving(create_app(runtime, authenticate=by_name, limits=Limits(per_minute=5, streams=1))) as client:
        for who, status in ((client.as_("ana"), 200), (client.as_("a wrong guess"), 401)):
            answers = [await who.get("/v1/me") for _ in range(6)]
            assert [answer.status for answer in answers] == [status] * 5 + [429]
            assert int(answers[-1].headers["retry-after"]) >= 1
        bob = client.as_("bob")
        chat = await bob.new()
        async with bob.open("GET", f"{chat}/watch") as first:
            assert first.status == 200 and "1 open streams" in (await bob.get(f"{chat}/watch")).message


async def test_a_cancel_names_its_caller_and_leaves_a_doubt_and_its_repeat_to_reviewers(anyone):
    bob, dana = anyone.as_("bob"), anyone.as_("dana")
    chat, doubt = await bob.paused("wire")
    assert (await bob.post(f"{chat}/cancel")).ok["pending"] == []
    (repeat,) = (await bob.say("wire", chat))[1]["pending"]
    assert (repeat["kind"], repeat["verbs"]) == ("approval", [])
    assert (await bob.post(f"{doubt}/resolve", {"outcome": "happened"})).status == 403
    assert (await dana.post(f"{doubt}/resolve", {"outcome": "happened"})).status == 200
    named = [(event["kind"], event["by"]) for event in await dana.events(chat) if "by" in event]
    assert named == [("received", "bob"), ("cancelled", "bob"), ("received", "bob"), ("decided", "dana")]


async def test_a_forks_pause_says_so_and_stays_a_reviewers(anyone):
    bob = anyone.as_("bob")
    chat, pause = await bob.paused("freeze")
    assert (await anyone.as_("dana").post(f"{pause}/approve")).status == 200
    at = next(event["seq"] for event in await bob.events(chat) if event["kind"] == "decided")
    fork = (await bob.post(f"{chat}/fork", {"at": at})).ok["id"]
    (own,) = (await bob.post(f"/v1/conversations/{fork}/resume")).ok["pending"]
    assert (own["fork"], own["verbs"]) == (chat.rpartition("/")[2], []) and "fork" in own["reason"]
