"""Records the fixtures of a new journal format. It refuses to touch those of a format that has them.

SEGUE_TEST_POSTGRES=... python -m tests.formats.record        (needs pg_dump)
python -m tests.formats.record NAME                           (kinds of event that were added within a format)
"""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import msgspec

from segue import Agent, Compaction, Middleware, Person, Runtime, ask_user, delegate, detour, handoff, tool
from segue._kernel.chain import FORMAT
from segue._stores import open_store
from segue._stores.copy import copy
from segue._stores.postgres.address import parse
from segue.models import AttachmentRefused
from segue.testing import Script, call
from tests.formats.team import KEY, PICTURE, runtime
from tests.support.postgres import fresh_store, server_url
from tests.support.scripts import Gate, Play
from tests.support.taking_part import everyone_takes_part

HERE = Path(__file__).parent
DOWN = ConnectionError("the provider is down")


async def converse(store, id, script, *messages, **options):
    async with runtime(store, Script(script), [], **options) as team:
        chat = team.conversation(id, metadata={"plan": "gold"}, owner="customer")
        for index, message in enumerate(messages):
            await (message(chat) if callable(message) else chat.send(message, key=f"{id}-{index}", state={"n": index}))


async def approve(chat):
    await chat.approve((await chat.status()).pending[0].id, by="reviewer", arguments={"order": "B2"})


async def cancel_a_thread(chat):
    sending = asyncio.create_task(chat.send("Archive it"))
    async for event in chat.watch():
        if event.kind == "started":
            break
    await asyncio.sleep(0.1)
    await chat.cancel()
    await sending
    async for event in chat.watch():
        if event.kind == "late":
            break


async def fail_and_resume(chat):
    await asyncio.gather(chat.send("Hello"), return_exceptions=True)
    await chat.resume()


async def die(chat):
    sending = asyncio.create_task(chat.send("Pay"))
    async for event in chat.watch():
        if event.kind == "started":
            break
    sending.cancel()
    await asyncio.gather(sending, return_exceptions=True)


async def record(store):
    asks = [call("ask_clerk", request="Refund"), call("ask_screener", request="Acme"), call("ask_review", request="ad")]
    pays = [[call("refund", order="A7"), call("wire", amount=5)]]
    script = {"desk": [asks], "clerk": pays, "screener": [DOWN, DOWN], "lawyer": ["Fine."]}
    await converse(store, "paused", script, ["Sort this out, 退款", PICTURE], "Any news?", lambda c: c.fork(id="fork"))
    await converse(store, "detour", {"flights": [call("ask_user", question="Which day?")]}, "A flight, please")
    script = {
        "desk": [call("transfer_to_fragile"), "Back again.", call("transfer_to_accounts")],
        "fragile": [DOWN],
        "accounts": ["They want a refund.", call("refund", order="B1"), "Refunded."],
    }
    await converse(store, "moved", script, "My password is hunter2", "A refund", approve, billing="accounts")
    await converse(
        store, "moved", {"billing": ["Goodbye."]}, lambda c: c.send("Thanks"), renamed={"accounts": "billing"}
    )
    script = {"desk": [call("ask_review", request="memo"), "Published."], "lawyer": ["Fine."]}

    async def agree(chat):
        await chat.answer((await chat.status()).pending[0].id, True, by="editor")

    await converse(store, "flow", script, "Review it", agree)
    await converse(store, "cancelled", {"desk": [call("archive")]}, cancel_a_thread)
    await converse(store, "resumed", {"desk": [DOWN, "Hello."]}, fail_and_resume)
    await converse(
        store, "crashed", {"desk": [call("ask_clerk", request="Pay")], "clerk": [call("wire", amount=9)]}, die
    )
    await converse(store, "redacted", {"desk": ["Noted."]}, "A secret", lambda chat: chat.redact(by="officer"))
    await converse(store, "keyed", {"desk": ["Hello."]}, "Hello", chain_key=KEY)


async def replies(store):
    script = {"desk": [AttachmentRefused("too large"), ["It is filed.", call("archive")], "", ""]}
    await converse(store, "replies", script, ["File this", PICTURE])


async def inbox(store):
    """Each conversation has one feature, so that each shows by itself that an older segue refuses it."""
    gate, wire = Gate(), tool(lambda amount: "wired", name="wire", approvers=2)
    desk = Agent("desk", tools=[wire, detour(Person("support"))])
    replies = [gate.then("Monday."), "Tuesday.", "Noted.", "Still there?", call("refer_to_support", request="angry")]
    model = Script(desk=[*replies, "Back.", call("wire", amount=5)])
    async with Runtime(desk, model=model, store=store) as team, Runtime(desk, model=model, store=store) as other:
        sending = await gate.holding(team.conversation("steered").send("Book Monday"))
        await other.conversation("steered").send("Make that Tuesday", on_busy="steer", wait=False)
        gate.open()
        await sending
        chat = team.conversation("notices")
        await chat.post("Paid", by="bank", key="event-1", state={"paid": True})
        for key, after in (("due", 0), ("dropped", 60), ("waiting", 1e9)):
            await chat.post("Ask how it went", by="clock", key=key, after=after)
        await chat.cancel(timer="dropped")
        await chat.wait()
        chat = team.conversation("people")
        await chat.send("A human, please")
        await chat.take(by="dana")
        await chat.say("Hello.", by="dana")
        await chat.send("Thanks")
        await chat.release(by="dana", note="I gave a voucher.")
        chat = team.conversation("approvers")
        await chat.approve((await chat.send("Wire it")).pending[0].id, by="ana")
        await team.conversation("loaded").load([{"role": "user", "content": "Hello"}], by="job")


async def middleware(store):
    class Brief(Middleware):
        async def model(self, request, ctx, proceed):
            request.instructions += " Be brief."
            return await proceed(request)

    script = {"desk": [call("archive"), "It is filed."]}
    await converse(
        store, "middleware", script, "File this", middleware=[Brief()], compaction=Compaction(result_chars=2)
    )


async def tasks(store):
    await everyone_takes_part(store, ["tasks"])


async def fields(store):
    """New fields of old kinds. All but `decided` and `fork-of-done` have one that an older segue would misread."""
    refund = tool(lambda: "refunded", name="refund", approval=True)
    clerk = Agent("clerk", tools=[tool(lambda: "paid", name="pay", approval=True)])
    desk = Agent("desk", tools=[delegate(clerk, approval=True, on_message="hold"), handoff(Agent("refund")), refund])
    model = Play(desk=[call("ask_clerk", request="Pay"), "Done."], clerk=[call("pay"), "Paid."])
    async with Runtime(desk, model=model, store=store) as team:
        chat = team.conversation("decided")
        turn = await chat.approve((await chat.send("Pay")).pending[0].id, by="ana")
        await chat.fork(id="fork")
        await chat.approve(turn.pending[0].id, by="ana")
        await chat.fork(id="fork-of-done")
    async with Runtime(desk, model=Play(desk=[call("refund")]), store=store) as team:
        (pause,) = (await team.conversation("renamed").send("A refund")).pending
    desk = Agent("desk", tools=[handoff(Agent("returns")), refund, ask_user])
    model = Play(desk=[call("ask_user", question="Which day?"), "Done."])
    async with Runtime(desk, model=model, store=store, renamed={"refund": "returns"}) as team:
        await team.conversation("renamed").approve(pause.id, by="ana")
    async with Runtime(desk, model=model, store=store) as team:
        chat = team.conversation("answered")
        (pause,) = (await chat.send("A flight")).pending
        await chat.answer(pause.id, "Friday", by="ana", key="message-2")


LATER = {"middleware": middleware, "inbox": inbox, "replies": replies, "tasks": tasks, "fields": fields}


async def reading(store):
    """All that a program can read of a store, as JSON."""
    async with Runtime(store=store) as reader:
        found = {}
        for row in await reader.conversations():
            chat = reader.conversation(row.id)
            found[row.id] = {"row": row, "turn": await chat.status(), "events": await chat.events()}
        return json.loads(msgspec.json.encode(found))


async def dumped(path):
    with fresh_store() as url:
        source, target, schema = open_store(path), open_store(url), parse(url).schema
        await copy(source, target)
        await source.close()
        await target.close()
        command = ["pg_dump", "--inserts", "--no-owner", f"--schema={schema}", server_url()]
        dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"^(--.*|\\.*|SET .*|)\n", "", dump, flags=re.MULTILINE).replace(schema, "fixture_schema")


async def main(name=None):
    path = HERE / (f"kinds-{name}.sqlite" if name else f"format-{FORMAT}.sqlite")
    if path.exists():
        raise SystemExit(f"{path.name} exists. A released format's fixtures never change.")
    await (LATER[name] if name else record)(path)
    path.with_suffix(".json").write_text(json.dumps(await reading(path), ensure_ascii=False) + "\n")
    if not name:
        path.with_suffix(".postgres.sql").write_text(await dumped(path))
    Path(f"{path}-locks").unlink()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
