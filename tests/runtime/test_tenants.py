"""A model that is chosen for each call."""

import asyncio
import signal
import sys
from dataclasses import replace

import pytest

import segue
from segue import Agent, Budget, Compaction, Context, Model, Runtime, TurnFailed, delegate, handoff, tool, views
from segue._team import choosing
from segue.models._remote import Remote
from segue.testing import call
from tests.support.scripts import Play, last
from tests.support.servers import ModelServer

PROGRAM = """
import asyncio, os, signal, sys
from segue import Agent, Model, Runtime, delegate, tool

async def main(url, store, step):
    both = asyncio.Barrier(2)

    @tool(idempotent=True)
    async def work():
        if step == "die":
            await both.wait()
            os.kill(os.getpid(), signal.SIGKILL)
        return "worked"

    def model(ctx):
        return Model("openai-chat:m", base_url=url, api_key=f"key-of-{ctx.owner}")

    async with Runtime(Agent("desk", tools=[work]), model=model, store=store) as runtime:
        if step == "die":
            chats = [(runtime.conversation(owner=owner), owner) for owner in ("acme", "globex")]
            await asyncio.gather(*(chat.send(f"I am {owner}") for chat, owner in chats))
        print(*(turn.status for turn in await runtime.recover()))

asyncio.run(main(*sys.argv[1:]))
"""


async def test_two_tenants_keep_their_keys_through_a_kill_and_a_recovery(tmp_path):
    ends = []
    with ModelServer(lambda seen: "Done." if "worked" in str(seen.body) else [("work", {})]) as server:
        for step in ("die", "recover"):
            arguments = ["-c", PROGRAM, f"{server.url}/v1", str(tmp_path / "s.db"), step]
            process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.PIPE)
            ends.append(((await process.communicate())[0], process.returncode))
    assert ends == [(b"", -signal.SIGKILL), (b"done done\n", 0)]
    sent = sorted((seen.body["messages"][0]["content"], seen.headers["authorization"]) for seen in server.requests)
    assert sent == [(f"I am {owner}", f"Bearer key-of-{owner}") for owner in ("acme", "acme", "globex", "globex")]
    assert not any(b"key-of" in file.read_bytes() for file in tmp_path.iterdir() if file.is_file())


async def test_providers_are_shared_by_their_settings_and_closed_past_the_bound(monkeypatch):
    closed, close = [], Remote.close
    monkeypatch.setattr(choosing, "MAX_KEPT", 2)
    monkeypatch.setattr(Remote, "close", lambda self: closed.append(self._model.api_key) or close(self))
    with ModelServer() as server:
        async with Runtime(Agent("desk"), model=lambda ctx: server.model("openai", api_key=ctx.owner)) as runtime:
            for owner in ("aa", "bb", "aa", "cc"):
                await runtime.conversation(owner=owner).send("Hi")
            assert closed == ["bb"]
    assert closed == ["bb", "aa", "cc"]


async def test_it_is_asked_before_each_call_and_the_journal_names_each_model():
    def named(name, **scripts):
        model = Play(**scripts)
        model.name = name
        return model

    def upgrade(ctx: Context):
        ctx.state["plan"] = "large"
        return ctx.model

    models = {
        "small": Model(named("small", desk=[call("upgrade")]), tool_choice="upgrade"),
        "large": named(
            "large", desk=[lambda request: call("transfer_to_billing", reason=last(request))], billing=["Hi."]
        ),
    }

    async def choose(ctx):
        return models[ctx.state.get("plan", "small")]

    desk = Agent("desk", tools=[tool(upgrade), handoff(Agent("billing"), view=views.summary(0))])
    compaction = Compaction(model=lambda ctx: named("scribe", billing=["A summary."]))
    async with Runtime(desk, model=choose, compaction=compaction) as runtime:
        chat = runtime.conversation()
        await chat.send("Go")
        events = await chat.events()
    asked = [(event.model, event.choice) for event in events if event.kind == "asked"]
    assert asked == [("small", "upgrade"), ("large", "auto"), ("scribe", "none"), ("large", "auto")]
    assert next(event.text for event in events if event.kind == "settled") == "small"


@pytest.mark.parametrize(
    ("choose", "words"),
    [
        (lambda ctx: None, "returned a NoneType"),
        (lambda ctx: {}[ctx.owner], "KeyError"),
        (lambda ctx: Play(), "no known price"),
    ],
)
def test_a_bad_choice_fails_the_turn(choose, words):
    with pytest.raises(TurnFailed, match=words):
        segue.run(Agent("desk"), "Hi", model=choose, budget=Budget(usd=1))


@pytest.mark.parametrize("chosen", [False, True])
def test_an_agent_tunes_whichever_model_it_gets(chosen):
    clerk = Agent("clerk", tune=lambda model: replace(model, max_tokens=7))
    replies = iter([[("ask_clerk", {"request": "Go"})], "Done.", "Done."])
    with ModelServer(lambda seen: next(replies)) as server:
        model = server.model("openai")
        segue.run(Agent("desk", tools=[delegate(clerk)]), "Hi", model=(lambda ctx: model) if chosen else model)
    assert [seen.body.get("max_output_tokens") for seen in server.requests] == [None, 7, None]


def test_run_takes_metadata_and_a_key(tmp_path):
    model = Play(desk=["Hello."])
    options = {"id": "c", "key": "m-1", "metadata": {"tenant": "acme"}, "store": tmp_path / "s.db"}
    for _ in range(2):
        assert segue.run(Agent("desk"), "Hi", model=lambda ctx: {"acme": model}[ctx.metadata["tenant"]], **options).text
    assert len(model.requests) == 1
