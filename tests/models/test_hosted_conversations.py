"""Hosted tools and waits, as a conversation and its record show them."""

from contextlib import nullcontext

import pytest

from segue import Agent, Middleware, ModelError, Runtime, TurnFailed, handoff
from segue._audit.trace import headline
from segue._audit.tracker import Tracker
from segue.models import Reply
from tests.support import wire_hosted as wire
from tests.support.servers import APIS, ModelServer, Raw, in_turn
from tests.support.wire_hosted import QUERY, TOOLS, URL


async def spans_of(chat):
    closed = []
    tracker = Tracker(closed.append)
    for event in await chat.events():
        tracker.feed(event)
    return closed


@pytest.mark.parametrize("second", APIS)
@pytest.mark.parametrize("first", TOOLS)
async def test_a_search_is_cited_recorded_and_handed_on_as_fenced_data(first, second, tmp_path):
    def script(seen):
        return wire.searched(seen) if server.count == 1 else [("transfer_to_writer", {})] if seen.tools else "Written."

    with ModelServer(script) as server:
        writer = Agent("writer", model=server.model(second))
        desk = Agent("desk", tools=[handoff(writer)], model=server.model(first, hosted=[TOOLS[first]]))
        async with Runtime(desk, store=tmp_path / "desk.db") as runtime:
            found = await runtime.conversation("c").send("Weather?")
        async with Runtime(desk, store=tmp_path / "desk.db") as runtime:
            chat = runtime.conversation("c")
            written = await chat.send("Write it up")
            spans = await spans_of(chat)
    assert ([each.url for each in found.citations], written.citations, written.text) == ([URL], [], "Written.")
    read = "\n".join(message.text for message in server.requests[-1].messages)
    assert QUERY in read and 'what="result of' in read and 'what="cited"' in read and "SEALED" not in read
    assert read.count("<relayed") == read.count("</relayed>")
    assert any("hosted" in headline(span)[1] and QUERY in headline(span)[1] for span in spans)


async def test_retries_and_the_model_that_answered_show_in_the_trace():
    limited = Raw(429, {"error": {"message": "Slow down"}}, {"retry-after-ms": "2"})
    answer = Raw(200, {"model": "local-7b", "choices": [{"message": {"content": "Hi"}}]})
    with ModelServer(in_turn(limited, limited, answer)) as server:
        async with Runtime(Agent("desk"), model=server.model("openai-chat", "local")) as runtime:
            chat = runtime.conversation()
            await chat.send("Hello")
            call = (await spans_of(chat))[0]
    assert headline(call)[1].count("retried 0.002 s after HTTP 429: Slow down") == 2
    assert (call.facts["retries"], call.facts["waited"], call.facts["answered_by"]) == (
        2,
        0.004,
        "openai-chat:local-7b",
    )


@pytest.mark.parametrize("then", ["replaces", "asks again", "raises"])
async def test_a_search_is_recorded_whatever_middleware_does_with_its_reply(then):
    class Fussy(Middleware):
        async def model(self, request, ctx, proceed):
            await proceed(request)
            if then == "raises":
                raise ModelError("That will not do.")
            return Reply("Mine.") if then == "replaces" else await proceed(request)

    with ModelServer(lambda seen: wire.searched(seen) if server.count == 1 else "Fine.") as server:
        model = server.model("anthropic", hosted=[TOOLS["anthropic"]])
        async with Runtime(Agent("desk"), model=model, middleware=[Fussy()]) as runtime:
            chat = runtime.conversation()
            with pytest.raises(TurnFailed) if then == "raises" else nullcontext():
                await chat.send("Weather?")
            [replied] = [event for event in await chat.events() if event.kind == "replied"]
    assert [use.arguments for use in replied.hosted] == [{"query": QUERY}] and replied.tokens.input >= 10
