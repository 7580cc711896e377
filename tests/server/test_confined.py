"""A marker is planted in all that is not the transcript, and a confined caller looks for it everywhere."""

import asyncio
import base64
import json
from hashlib import sha256

import pytest

from segue import InvalidInput
from segue._runtime.runtime import core_of
from segue.server import create_app
from segue.server._access import CONFINED_ROUTES, minted
from segue.server._tokens import Tokens
from tests.server import helpdesk
from tests.server.harness import by_name, every_route, frames, serving
from tests.server.helpdesk import HIDDEN, LEDGER, RAISED, scouting

FAILING = '{"request": "fail"}'
SCENES = {
    "results": "look_up\ncrash",
    "tasks": "\n".join([scouting("$", "$-task"), scouting("fail", "b"), scouting('freeze {"why": "$"}', "c")]),
    "collected": scouting("fail") + '\nmanage_task {"task": "scout", "action": "wait"}',
    "own pauses": 'refund {"amount": 5}\nlocate\nask_user {"question": "Which?"}',
    "held pauses": f'freeze {{"why": "$"}}\nwire\ncharge {{"amount": 1}}\nask_clerk {FAILING}\nask_porter {FAILING}',
    "seat": 'refer_to_support {"request": "$-reason"}',
    "failure": "fail",
}
scenes = pytest.mark.parametrize("text", SCENES.values(), ids=SCENES)


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    monkeypatch.setattr("segue.server._streaming.WATCH_SECONDS", 0.3)
    return helpdesk.app(store=tmp_path / "desk.db")


async def plant(runtime, owner, name, text):
    """A conversation with loaded history, the scene's turn, a notice, an operator's visit and reviewers' words."""
    chat = runtime.conversation(minted(owner, name), owner=owner, metadata={"tier": f"{HIDDEN}-metadata"})
    await chat.load([{"role": "system", "content": f"{HIDDEN}-imported"}, {"role": "user", "content": "Hi"}], by="root")
    await chat.post(f"{HIDDEN}-posted", by="bank", after=0, state={"paid": f"{HIDDEN}-state"})
    await chat.wait()
    await chat.take(by="olga")
    await chat.say("I am here.", by="olga")
    await chat.release(by="olga", note=f"{HIDDEN}-note")
    [refund] = (await chat.send('refund {"amount": 1}')).pending
    await chat.reject(refund.id, by=f"{HIDDEN}-reviewer", reason=f"{HIDDEN}-rejected")
    await chat.send(text, wait=False)
    await chat.wait()
    return chat


async def harvest(client, runtime, chat):
    """All that every route gives. Each request that may change something gets a fork of its own."""
    original, owner = f"/v1/conversations/{chat.id}", (await core_of(runtime).journals.summary(chat.id)).owner
    digest, found = sha256(LEDGER.data).hexdigest(), []
    for number in range(max(1, len((await chat.status()).pending))):
        async for method, path, body in every_route(client, original, f"{original}/pauses/PAUSE", digest):
            if number and "PAUSE" not in path:
                continue
            used = chat if method == "GET" else await chat.fork(id=minted(owner))
            pauses = [pause.id for pause in (await used.status()).pending] or ["none"]
            path = path.replace(chat.id, used.id).replace("PAUSE", pauses[number])
            if path.endswith("/ag-ui"):
                messages = [{"id": "m", "role": "user", "content": "look_up\ncrash"}]
                body = {"threadId": used.id, "runId": "r", "messages": messages}
            elif path.endswith(("/stream", "/messages")):
                body = {"content": "look_up\ncrash\nask_clerk " + json.dumps({"request": "$"})}
            answer = await client.ask(method, path + "?actionable=false" * path.endswith("/inbox"), body)
            assert answer.status < 500, (path, answer.body)
            found.append((f"{method} {path}", answer.body.decode()))
    return found


@scenes
async def test_a_confined_caller_finds_the_marker_by_no_route_or_stream(anyone, runtime, text):
    chat, cleo = await plant(runtime, "cleo", "c", text), anyone.as_("cleo")
    assert HIDDEN in (await anyone.as_("dana").get(f"/v1/conversations/{chat.id}/events")).body.decode()
    found = await harvest(cleo, runtime, chat)
    assert [(route, body) for route, body in found if HIDDEN in body] == []
    told = {route.rpartition("/")[2] for route, body in found if "I am here." in body}
    assert {"transcript", "ag-ui"} <= told
    for guess in (HIDDEN, "freeze"):
        assert (await cleo.get(f"/v1/inbox?actionable=false&search={guess}")).ok["total"] == 0


@scenes
async def test_a_caller_with_no_rights_is_shown_no_notice_note_or_exception(anyone, runtime, text):
    chat, ana = await plant(runtime, "ana", "c", text), anyone.as_("ana")
    found = [
        (await ana.get(f"/v1/conversations/{chat.id}{route}")).body.decode() for route in ("", "/events", "/watch")
    ]
    async with ana.open("POST", "/v1/ag-ui", {"threadId": chat.id, "runId": "r", "messages": []}) as response:
        found.append(await response.text())
    kept = [RAISED, *(f"{HIDDEN}-{what}" for what in ("posted", "note", "imported", "metadata", "instructions"))]
    assert [(word, body[: body.find(word) + 20][-300:]) for word in kept for body in found if word in body] == []
    assert [event["seq"] for event in json.loads(found[1])["events"]] == list(range(1, json.loads(found[0])["seq"] + 1))


@scenes
async def test_a_confined_caller_finds_the_marker_by_neither_a2a_nor_mcp(runtime, text):
    from tests.server import test_a2a, test_mcp

    chat = await plant(runtime, "cleo", "c", text)
    known = (await chat.status()).seq
    async with serving(create_app(runtime, authenticate=by_name, a2a=True, mcp=True)) as web:
        async with test_mcp.client(web.url, "cleo") as connection:
            calls = [{"conversation": "c"}, {"message": text}]
            tool = connection.session.call_tool
            found = [await tool("ask_desk", each, allow_input_required=True) for each in calls]
        async with test_a2a.peer(web.url, "cleo", streaming=True) as peer:
            found += await peer.send(test_a2a.message(text, context_id="c"))
            found.append(await peer.list(include_artifacts=True))
    assert not any(getattr(result, "is_error", False) for result in found[:2]) or text == "fail"
    assert (await chat.transcript(after=known))[0].text == text
    assert HIDDEN not in str(found)


async def test_a_new_route_is_closed_to_confined_callers(anyone):
    paths = (await anyone.get("/openapi.json")).ok["paths"]
    names = [operation["operationId"] for methods in paths.values() for operation in methods.values()]
    chat, pause = await anyone.as_("cleo").paused('refund {"amount": 5}')
    routes = [route async for route in every_route(anyone, chat, pause)]
    assert set(names) > CONFINED_ROUTES
    for name, route in zip(names, routes, strict=True):
        if name not in CONFINED_ROUTES:
            assert (await anyone.as_("cleo").ask(*route)).status == 403, name


async def test_a_confined_caller_talks_settles_their_own_pauses_and_follows_lines(anyone, monkeypatch):
    monkeypatch.setattr("segue.server._streaming.WATCH_SECONDS", 600)
    cleo, olga = anyone.as_("cleo"), anyone.as_("olga")
    chat, photo = (
        await cleo.new(),
        {"type": "file", "data": base64.b64encode(b"x").decode(), "media_type": "text/plain"},
    )
    message = {"content": [{"type": "text", "text": 'refund {"amount": 5}'}, photo]}
    async with cleo.open("POST", f"{chat}/stream", message) as response:
        (name, seq, line), (_, _, turn) = [frame async for frame in frames(response)]
    assert (name, line["role"], turn["pending"][0]["arguments"]) == ("line", "user", {"amount": 5})
    assert (await cleo.get(f"{chat}/files/{line['parts'][1]['digest']}")).body == b"x"
    approve = f"{chat}/pauses/{turn['pending'][0]['id']}/approve"
    assert (await cleo.post(approve, {"arguments": {"amount": 6}})).status == 403
    assert (await cleo.post(approve)).ok["text"] == "Done."
    async with cleo.open("GET", f"{chat}/watch", headers={"Last-Event-ID": seq}) as response, asyncio.timeout(60):
        await olga.post(f"{chat}/take")
        await olga.post(f"{chat}/say", {"content": "I am here."})
        heard = []
        async for name, _, data in frames(response):
            heard += [data["text"]] * (name == "line")
            if name == "line" and data["role"] == "person":
                break
    assert heard == ["Done.", "I am here."]


async def test_a_confined_front_end_is_given_its_own_call_and_settles_it(anyone):
    cleo, asking = anyone.as_("cleo"), {"id": "m", "role": "user", "content": "look_up\nlocate"}
    run = {
        "threadId": "t",
        "runId": "r",
        "tools": [{"name": name, "description": ""} for name in ("locate", "look_up")],
    }

    async def events(*messages):
        async with cleo.open("POST", "/v1/ag-ui", run | {"messages": messages}) as response:
            return [data async for _, _, data in frames(response)]

    [call] = [event for event in await events(asking) if event["type"] == "TOOL_CALL_START"]
    assert call["toolCallName"] == "locate"
    rest = await events(asking, {"id": "t", "role": "tool", "toolCallId": call["toolCallId"], "content": "7"})
    held = [event["messages"] for event in rest if event["type"] == "MESSAGES_SNAPSHOT"][-1]
    assert [message.get("content") for message in held] == [asking["content"], None, "7", "Noted."]


def test_a_tokens_file_confines_callers_and_names_their_keys(tmp_path):
    file, tokens = tmp_path / "tokens.toml", Tokens()
    file.write_text(
        f'[cleo]\ntoken = "{"c" * 16}"\nconfined = true\n'
        f'[bank]\ntoken = "{"b" * 16}"\nrights = ["notify"]\nstate_keys = ["paid"]\n'
    )
    tokens.read(file)
    cleo, bank = tokens.callers.values()
    assert (cleo.confined, bank.confined, bank.notify, bank.state_keys) == (True, False, True, ["paid"])
    file.write_text(f'[cleo]\ntoken = "{"d" * 16}"\nconfined = "no"\n')
    with pytest.raises(InvalidInput, match="true or false"):
        tokens.read(file)
