import asyncio

import pytest

from segue import (
    Agent,
    Context,
    Image,
    Incompatible,
    InvalidInput,
    NotFound,
    NotPending,
    delegate,
    detour,
    handoff,
    tool,
)
from segue.testing import call
from tests.support.scripts import Play, everything, last


def team(ledger, agent="billing", name="refund", edge=handoff, needs_reason=False):
    def refund(order: str, ctx: Context) -> str:
        ledger.append(ctx.key)
        return f"refunded {order}"

    def stricter(order: str, reason: str) -> str:
        return ""

    tools = [tool(stricter if needs_reason else refund, name=name, approval=True)]
    desk = Agent("desk", tools=[edge(Agent(agent, tools=tools))])
    model = Play({"desk": [lambda r: call(r.tools[0].name, request="x"), last], agent: [call(name, order="A"), last]})
    return {"root": desk, "model": model}


@pytest.mark.parametrize("edge", [handoff, detour, delegate])
@pytest.mark.parametrize(
    ("change", "named", "renamed"),
    [({"name": "repay"}, "refund", {"refund": "repay"}), ({"agent": "accounts"}, "billing", {"billing": "accounts"}),
     ({"needs_reason": True}, "reason", None)],
)  # fmt: skip
async def test_a_deploy_that_breaks_a_pause_changes_nothing_and_a_rename_bridges_it(
    chat_with, edge, change, named, renamed
):
    ledger = []
    before = await (await chat_with(**team(ledger, edge=edge))).send("go")
    chat = await chat_with(**team(ledger, edge=edge, **change))
    with pytest.raises(Incompatible, match=named):
        await chat.approve(before.pending[0].id, by="dana")
    assert ((await chat.status()).head, ledger) == (before.head, [])
    chat = await chat_with(**team(ledger, edge=edge, **(change if renamed else {})), renamed=renamed)
    assert ((await chat.approve(before.pending[0].id, by="dana")).text, len(ledger)) == ("refunded A", 1)


async def test_a_message_can_withdraw_a_pause_whose_tool_is_gone_but_needs_its_floor(chat_with):
    await (await chat_with(**team([]))).send("go")
    with pytest.raises(Incompatible, match="billing"):
        await (await chat_with(**team([], agent="accounts"))).send("never mind")
    assert (await (await chat_with(**team([], name="repay"))).send("never mind")).text == "never mind"


async def test_new_instructions_apply_from_the_next_step(chat_with):
    model = Play(a=[lambda r: r.instructions])
    for text in ("old", "new"):
        assert (await (await chat_with(Agent("a", instructions=text), model=model)).send("hi")).text == text


async def test_a_forks_pause_and_keys_are_its_own(chat_with):
    ledger = []
    chat = await chat_with(**team(ledger))
    (pause,) = (await chat.send("go")).pending
    fork = await chat.fork()
    await chat.approve(pause.id, by="dana")
    (own,) = (await fork.status()).pending
    with pytest.raises(NotPending):
        await fork.approve(pause.id, by="dana")
    assert (await fork.approve(own.id, by="dana")).text == "refunded A" and len(set(ledger)) == 2


async def test_a_fork_inherits_no_unspent_decision_and_doubts_its_calls_in_flight(chat_with):
    ledger = []
    chat = await chat_with(**team(ledger))
    await chat.approve((await chat.send("go")).pending[0].id, by="dana", arguments={"order": "B"})
    seqs = {event.kind: event.seq for event in await chat.events()}
    for kind, expected in [("decided", ("approval", {"order": "A"})), ("started", ("in_doubt", {"order": "B"}))]:
        turn = await (await chat.fork(at=seqs[kind])).resume()
        assert [(pause.kind, pause.arguments) for pause in turn.pending] == [expected]
    fork = await chat.fork(at=seqs["settled"])
    assert (await fork.status()).status == "stopped"
    assert "refunded B" in (await fork.resume()).text and len(ledger) == 1


async def test_a_fork_needs_a_conversation_and_one_of_its_events(chat_with):
    chat = await chat_with(Agent("a"), model=Play(a=[lambda r: r.messages[0].parts[0].data.decode()]))
    with pytest.raises(NotFound):
        await chat.fork()
    await chat.send(Image(b"pixels", "image/png"))
    for bad in ({"at": 0}, {"at": 99}, {"id": chat.id}):
        with pytest.raises(InvalidInput):
            await chat.fork(**bad)
    assert (await (await chat.fork()).send("again")).text == "pixels"


async def test_redact_keeps_who_did_what_and_nothing_that_was_said(chat_with):
    chat = await chat_with(**team([]))
    await chat.approve((await chat.send("my private matter")).pending[0].id, by="dana")
    await (await chat_with(beside=True)).redact(by="kim")
    events = await chat.events()
    assert "private" not in repr(events) and ("decided", "dana approved") in [(e.was, e.label) for e in events[:-1]]
    chat = await chat_with(Agent("a"), model=Play(a=[everything]))
    assert (await chat.send("fresh")).text == "fresh"
    assert (await (await chat.fork()).status()).text == "fresh"


async def test_delete_stops_a_running_turn_and_no_process_remembers_it(chat_with):
    asked = asyncio.Event()

    async def reply(request):
        if last(request) == "hang":
            asked.set()
            await asyncio.Event().wait()
        return everything(request)

    chat = await chat_with(Agent("a"), model=Play(a=[reply]))
    await chat.send("old")
    sending = asyncio.create_task(chat.send("hang"))
    await asked.wait()
    await (await chat_with(beside=True)).delete()
    await asyncio.wait([sending])
    assert await chat.events() == [] and (await chat.send("new")).text == "new"


@pytest.mark.parametrize(("messages", "deltas"), [(0, False), (1, False), (3, False), (3, True)])
async def test_a_watch_outlives_a_redaction_and_never_runs_on_into_another_conversation(
    chat_with, monkeypatch, messages, deltas
):
    monkeypatch.setattr("segue._journal.feed.POLL_SECONDS", 0.05)
    chat = await chat_with(Agent("a"), model=Play(a=["ok"]))
    turn = await chat.send("old")
    events = chat.watch(after=turn.seq - 1, deltas=deltas)
    assert (await anext(events)).kind == "ended"
    await chat.redact()
    assert (await anext(events)).kind == "redacted"
    await chat.delete()
    for _ in range(messages):
        await chat.send("new")
    with pytest.raises(NotFound, match="was deleted"):
        await asyncio.wait_for(anext(events), 20)


async def test_prune_spares_what_is_recent_or_open(start):
    runtime = await start(**team([]))
    await runtime.conversation("paused").send("go")
    await runtime.conversation("old").send("go")
    await runtime.conversation("old").cancel()
    assert await runtime.prune(3600) == []
    assert [await runtime.prune(0, redact=True), await runtime.prune(0, redact=True), await runtime.prune(0)] == [
        ["old"],
        [],
        ["old"],
    ]
    assert [row.id for row in await runtime.conversations()] == ["paused"]
