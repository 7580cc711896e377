"""`segue serve`, as real processes."""

import asyncio
import json
import signal
import socket
import sys

import pytest

from segue.server import _showing
from tests.server.crowd import crowd
from tests.server.harness import SHOP, Process, connected, frames
from tests.support.cli import invoke

TOKEN, DANAS = "a-token-of-some-length", "another-token-of-some-length"
TOKENS = f'["dana@example.com"]\ntoken = "{DANAS}"\nrights = ["review"]\n'


def lingering(folder):
    return {"content": "linger " + json.dumps({"until": str(folder / "go")})}


async def test_a_turn_survives_a_kill_and_a_stop_is_clean(tmp_path):
    chat = "/v1/conversations/c"
    with Process(tmp_path, SHOP) as server:
        async with connected(server.url, force_close=True) as client:
            assert (await client.post(f"{chat}/messages?wait=false", lingering(tmp_path))).status == 202
            server.stop(signal.SIGKILL)
            server.start()  # ready, though the turn that it takes up cannot end yet
            async with client.open("GET", f"{chat}/watch") as response:
                async for _, _, event in frames(response):
                    if event["kind"] == "resumed":
                        server.process.terminate()
            assert server.process.poll() is None
            (tmp_path / "go").touch()
            assert server.process.wait(60) == 0
        assert server.log == ""
    assert invoke("list", "--store", tmp_path / ".segue/segue.db", "--json").json[0]["status"] == "done"


async def test_a_turn_that_outlasts_the_grace_is_left_for_the_next_start(tmp_path):
    with Process(tmp_path, SHOP, "--grace", 0.2, port=0) as server:
        async with connected(server.url) as client:
            sending = asyncio.create_task(client.post("/v1/conversations/c/messages", lingering(tmp_path)))
            await client.reaches("/v1/conversations/c", "running")
            assert server.stop() == 0 and server.log == ""
            assert "is stopping" in (await sending).message
    assert invoke("list", "--store", tmp_path / ".segue/segue.db", "--json").json[0]["status"] == "running"


async def test_tokens_sign_callers_in_and_reach_no_log_or_store(tmp_path):
    (tmp_path / "tokens.toml").write_text(TOKENS.replace("\n", "\r\n"), "utf-8-sig")
    with Process(tmp_path, SHOP, "--tokens", "tokens.toml", env={"SEGUE_TOKEN": TOKEN}) as server:
        async with connected(server.url) as client:
            assert (await client.get(f"/v1/me?token={TOKEN}")).status == 401
            chat, pause = await client.as_(TOKEN).paused("freeze")
            assert (await client.as_(DANAS).post(f"{pause}/approve")).ok["text"] == "desk: frozen"
            assert "dana@example.com" in str(await client.as_(TOKEN).events(chat))
        server.stop()
        assert b"of-some-length" not in server.log.encode() + (tmp_path / ".segue/segue.db").read_bytes()


async def test_a_hook_is_loaded_by_name(tmp_path):
    (tmp_path / "door.py").write_text("from segue.server import Caller\ndef who(request): return Caller('guest')\n")
    with Process(tmp_path, SHOP, "--auth", "door:who") as server:
        async with connected(server.url) as client:
            assert (await client.get("/v1/me")).ok == {"name": "guest", "rights": [], "local": False}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "names no caller"),
        (f"dana {DANAS}", "not valid TOML (at line 1"),
        (f'{DANAS} = "dana"', "entry 1"),
        (TOKENS.replace("review", "reveiw"), "Did you mean 'review'?"),
        (TOKENS.replace(DANAS, "short"), "16 or more"),
        (TOKENS + TOKENS.replace("dana", "eve"), "another caller's too"),
    ],
)
def test_a_bad_tokens_file_is_explained_without_its_tokens(tmp_path, text, words):
    (tmp_path / "tokens.toml").write_text(text)
    result = invoke("serve", SHOP, "--tokens", tmp_path / "tokens.toml")
    assert result.code == 1 and words in result.err and DANAS not in result.err


async def test_self_approval_is_forbidden_by_a_flag(tmp_path):
    assert "one caller" in invoke("serve", SHOP, "--no-self-approval", "--port", 0, "--store", tmp_path / "s.db").err
    with Process(tmp_path, SHOP, "--no-self-approval", env={"SEGUE_TOKEN": TOKEN}) as server:
        async with connected(server.url, TOKEN) as client:
            _, pause = await client.paused("freeze")
            assert (await client.post(f"{pause}/approve")).status == 403


def test_it_refuses_to_start_open_to_others_or_on_a_busy_port(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Set SEGUE_TOKEN" in invoke("serve", SHOP, "--host", "0.0.0.0", "--port", port).err
        assert "it is in use" in invoke("serve", SHOP, "--port", port).err
        monkeypatch.setenv("SEGUE_TOKEN", "")
        assert "SEGUE_TOKEN must be" in invoke("serve", SHOP, "--port", port).err


async def test_two_servers_share_postgresql(tmp_path, postgres_url):
    with (
        Process(tmp_path, SHOP, "--store", postgres_url) as one,
        Process(tmp_path, SHOP, "--store", postgres_url) as two,
    ):
        async with connected(one.url) as first, connected(two.url) as second:
            chat, pause = await first.paused('refund {"amount": 5}')
            async with second.open("GET", f"{chat}/watch") as response:
                answers = await asyncio.gather(first.post(f"{pause}/approve"), second.post(f"{pause}/approve"))
                assert sorted(answer.status for answer in answers) == [200, 409]
                await first.post(f"{chat}/messages?wait=false", lingering(tmp_path))
                async for _, _, event in frames(response):
                    if event.get("tool") == "linger":
                        break
            assert (await second.post(f"{chat}/cancel")).ok["status"] == "cancelled"


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
async def test_clients_that_stall_or_drop_lose_no_event_and_cost_little_memory(tmp_path):
    with Process(tmp_path, SHOP) as server:
        before = server.memory()
        # Each is sent 6 MB, more than its sockets hold. A queue for each of the 16 that stall would take 96 MB.
        length, seen = await crowd(server.url, clients=32, turns=20, size=300_000)
        assert all(each == list(range(1, length + 1)) for each in seen) and len(seen) == 32
        assert server.memory("VmHWM") - before < 64
        assert server.log == ""


async def test_a_client_that_drops_in_a_replay_leaves_nothing_in_the_log(local, caplog, monkeypatch):
    chat, _ = await local.say("\n".join(['pad {"size": 1}'] * 40))
    dropped, shown = asyncio.Event(), _showing.event
    with socket.create_connection(("127.0.0.1", int(local.url.rpartition(":")[2]))) as client:
        monkeypatch.setattr(_showing, "event", lambda *given: client.close() or dropped.set() or shown(*given))
        client.sendall(f"GET {chat}/watch HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        await dropped.wait()
    await local.say("hi", chat)
    assert caplog.text == ""
