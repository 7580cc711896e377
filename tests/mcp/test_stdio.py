import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import segue
from segue import Agent, DefinitionError, File, Image, Runtime, TurnFailed, mcp
from tests.support.calling import Caller, order
from tests.support.limits import LONG
from tests.support.scripts import until

SUPPORT = Path(__file__).parents[1] / "support"


def official(ledger, **options):
    return mcp.stdio(sys.executable, SUPPORT / "mcp_server.py", env={"LEDGER": ledger}, **options)


def plain(ledger, env=(), **options):
    return mcp.stdio([sys.executable, "-S", SUPPORT / "mcp_plain.py"], env={"LEDGER": ledger, **dict(env)}, **options)


def running(*servers, model=None, **options):
    return Runtime(Agent("desk", tools=servers), model=model or Caller(), **options)


async def use(runtime, name, **arguments):
    return await runtime.conversation().send(order(name, **arguments))


def alive(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


async def test_every_kind_of_result_reaches_the_model(ledger):
    model = Caller()
    async with running(official(ledger), model=model) as runtime:
        assert (await use(runtime, "add", a=1, b=2)).text == "3"
        assert model.requests[0].tools[0].description == "Add two numbers."
        assert (await use(runtime, "structured")).text == '{"points":3}'
        assert "no such order" in (await use(runtime, "fail")).text
        assert model.result.error
        assert "not of type 'integer'" in (await use(runtime, "add", a="one", b=2)).text
        assert (await use(runtime, "key")).text != (await use(runtime, "key")).text
        text = (await use(runtime, "mixed")).text
    assert text == 'a chart\n[Resource file:///a.txt]\nalpha\n[Resource c: file:///c.txt]\n{"points": 3}'
    media = [(type(part), part.data) for part in model.result.content if isinstance(part, Image | File)]
    assert media == [(Image, b"\x89PNG"), (File, b"%PDF-")]


async def test_concurrent_conversations_share_one_process_which_ends_on_close(ledger):
    async with running(official(ledger)) as runtime:
        turns = await asyncio.gather(*(use(runtime, "meet") for _ in range(20)))
        (pid,) = {turn.text for turn in turns}
        assert alive(pid)
    assert not alive(pid)


async def test_hints_count_only_when_they_are_trusted(ledger):
    servers = official(ledger), official(ledger, trust_hints=True, idempotent=["refund"])
    listed = await asyncio.gather(*(server.tools() for server in servers))
    await asyncio.gather(*(server.close() for server in servers))
    assert [[tool.name for tool in tools if tool.idempotent] for tools in listed] == [[], ["add", "refund"]]


APPROVE = """
import asyncio, sys
from tests.mcp.test_stdio import official, running

async def main(ledger, store, pause):
    async with running(official(ledger, approval=["refund"]), store=store) as runtime:
        print((await runtime.conversation("c").approve(pause, by="dana")).text)

asyncio.run(main(*sys.argv[1:]))
"""


async def test_a_pause_is_approved_in_a_new_process(ledger, tmp_path):
    store = tmp_path / "desk.db"
    async with running(official(ledger, approval=["refund"]), store=store) as runtime:
        assert (await use(runtime, "add", a=1, b=1)).status == "done"
        turn = await runtime.conversation("c").send(order("refund", order="A1"))
    assert (turn.status, ledger.read_text()) == ("paused", "")
    command = [sys.executable, "-c", APPROVE, ledger, store, turn.pending[0].id]
    done = subprocess.run(command, cwd=SUPPORT.parents[1], capture_output=True, text=True)
    assert (done.stdout, done.stderr, ledger.read_text()) == ("refunded A1\n", "", "refund A1\n")


async def test_approval_can_be_for_all_or_by_a_function(ledger):
    servers = plain(ledger, approval=True), plain(ledger, prefix="b_", approval=lambda ctx: ctx.arguments["n"] > 9)
    async with running(*servers) as runtime:
        turns = [await use(runtime, "pid"), await use(runtime, "b_pid", n=1), await use(runtime, "b_pid", n=10)]
    assert [turn.status for turn in turns] == ["paused", "done", "paused"]


@pytest.mark.parametrize(
    ("options", "offered"),
    [
        ({"include": ["pid", "tell"]}, ["pid", "tell"]),
        ({"include": "pid", "prefix": "os_"}, ["os_pid"]),
        ({"include": lambda tool: "e" in tool.name, "exclude": {"die", "freeze", "files.read"}}, ["leak", "tell"]),
    ],
)
async def test_a_filter_chooses_the_tools(ledger, options, offered):
    model = Caller()
    async with running(plain(ledger, **options), model=model) as runtime:
        await use(runtime, "die")
    assert (model.offered, ledger.read_text()) == (offered, "")


async def test_odd_names_work_a_broken_schema_is_left_out_and_new_tools_appear(ledger, caplog):
    model = Caller()
    async with running(plain(ledger), model=model) as runtime:
        await use(runtime, "pid")
        assert (await use(runtime, model.offered[1])).text == "files.read"
        assert "broken" not in model.offered
        assert "'broken'" in caplog.text
        await use(runtime, "grow")
        assert (await use(runtime, "grown")).text == "grown"


async def test_a_change_on_the_current_protocol_is_followed_and_the_order_is_by_name(ledger):
    model = Caller()
    async with running(official(ledger, approval=["refund"]), model=model) as runtime:
        await use(runtime, "grow")
        assert (await use(runtime, "grown")).text == "grown"
    assert "refund" not in model.offered and model.offered == sorted(model.offered)


async def test_a_misspelt_approval_fails_rather_than_leave_the_tool_open(ledger):
    async with running(plain(ledger, approval=["dye", "freez"])) as runtime:
        with pytest.raises(TurnFailed, match=r"approval= names 'dye'.*Did you mean 'die'"):
            await use(runtime, "die")
    assert ledger.read_text() == ""


async def test_clashing_names_are_refused(ledger):
    async with running(plain(ledger), plain(ledger)) as runtime:
        with pytest.raises(TurnFailed, match=r"'die'.*prefix="):
            await use(runtime, "pid")


async def test_a_death_during_a_call_is_a_doubt_and_the_next_call_reconnects(ledger):
    async with running(plain(ledger)) as runtime:
        before = await use(runtime, "pid")
        turn = await use(runtime, "die")
        assert [pause.kind for pause in turn.pending] == ["in_doubt"]
        after = await use(runtime, "pid")
        assert alive(after.text) and after.text != before.text
        chat = runtime.conversation(turn.conversation)
        assert (await chat.resolve(turn.pending[0].id, "happened", by="dana", result="gone")).text == "gone"
    assert ledger.read_text() == "die\n"


async def test_an_idempotent_tool_that_keeps_dying_gives_an_error_result(ledger):
    async with running(plain(ledger, idempotent=True)) as runtime:
        turn = await use(runtime, "die")
    assert (turn.status, ledger.read_text()) == ("done", "die\n" * 3)
    assert "gave no result" in turn.text


async def test_a_death_between_calls_is_no_doubt(ledger):
    async with running(plain(ledger)) as runtime:
        pid = (await use(runtime, "pid")).text
        os.kill(int(pid), signal.SIGKILL)
        while alive(pid):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        assert alive((await use(runtime, "pid")).text)


async def timed_out(runtime, name, ledger, limits):
    """The kinds of pause that a call leaves, if its time runs out once the server has begun it."""
    using = asyncio.create_task(use(runtime, name))
    await until(lambda: ledger.exists() and name in ledger.read_text())
    await limits.run_out()
    return [pause.kind for pause in (await using).pending]


async def test_a_frozen_server_is_a_doubt_and_is_replaced(ledger, limits):
    async with running(plain(ledger, timeout=LONG)) as runtime:
        frozen = (await use(runtime, "pid")).text
        assert await timed_out(runtime, "freeze", ledger, limits) == ["in_doubt"]
        fresh = (await use(runtime, "pid")).text
        assert fresh.isdigit() and fresh != frozen
    assert not alive(frozen) and not alive(fresh)


async def test_a_slow_or_cancelled_call_does_not_cost_the_server_its_life(ledger, limits, monkeypatch):
    monkeypatch.setattr("segue.mcp._connection.CHECK_SECONDS", 60)
    async with running(official(ledger, timeout=LONG)) as runtime:
        pid = (await use(runtime, "pid")).text
        assert await timed_out(runtime, "slow", ledger, limits) == ["in_doubt"]
        chat = runtime.conversation()
        sending = asyncio.create_task(chat.send(order("slow")))
        while ledger.read_text() != "slow\n" * 2:
            await asyncio.sleep(0.01)
        await chat.cancel()
        assert (await sending).status == "cancelled"
        assert (await use(runtime, "pid")).text == pid


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["/no/such/program"], "No such file"),
        ([sys.executable, "-c", "pass"], "Connection closed"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], "no answer in 1 s"),
    ],
)
async def test_a_server_that_never_starts_fails_the_turn(command, reason):
    async with running(mcp.stdio(command, connect_timeout=1 if "no answer" in reason else 60)) as runtime:
        with pytest.raises(TurnFailed, match=f"could not be reached: {reason}"):
            await use(runtime, "pid")


async def test_secrets_reach_no_journal(ledger):
    server = plain(ledger, {"API_TOKEN": "hunter2hunter2", "FOLDER": "/srv/files"})
    async with running(server) as runtime:
        chat = runtime.conversation()
        assert (await chat.send(order("tell"))).text == "[hidden] in /srv/files"
        assert (await chat.send(order("leak"))).text.endswith("refused the call: bad [hidden] in [hidden].")
        assert "hunter2" not in f"{await chat.events()} {server}"


async def test_closing_one_runtime_leaves_another_working(ledger):
    server = plain(ledger)
    async with running(server) as first:
        async with running(server) as second:
            assert (await use(first, "pid")).text == (await use(second, "pid")).text
        pid = (await use(first, "pid")).text
        assert alive(pid)
    assert not alive(pid)


def test_one_server_serves_several_event_loops(ledger):
    agent = Agent("desk", tools=[plain(ledger)])
    pids = [segue.run(agent, order("pid"), model=Caller()).text for _ in range(2)]
    assert not any(map(alive, pids))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: mcp.stdio("uvx server --key=hunter2"), "runs no shell"),
        (lambda: mcp.stdio([]), "takes a program"),
        (lambda: mcp.stdio("x", env={"KEY": None}), "is that set"),
        (lambda: mcp.stdio("x", aproval=True), "Did you mean 'approval'"),
        (lambda: mcp.stdio("x", timeout=0), "above 0"),
        (lambda: mcp.stdio("x", on_message="keep"), "on_message=.keep. must be"),
        (lambda: mcp.stdio("x", include=3), "list of its tools' names"),
        (lambda: mcp.http("localhost:8000?key=hunter2"), "takes a URL"),
        (lambda: mcp.http("http://127.0.0.1/mcp", headers={"A": "hunter2\nB: c"}), "one line"),
    ],
)
def test_a_wrong_declaration_is_refused_without_quoting_a_secret(declare, message):
    with pytest.raises(DefinitionError, match=message) as caught:
        declare()
    assert "hunter2" not in str(caught.value)
