"""Tools that the provider runs, and schemas that it enforces."""

import pytest

from segue import DefinitionError, ModelError
from segue.models import Model, ToolSpec
from tests.support import wire_hosted as wire
from tests.support.requests import PARIS, WEATHER, ask, exchange, user
from tests.support.servers import ModelServer, Raw, in_turn
from tests.support.wire_hosted import QUERY, TITLE, TOOLS, URL
from tests.support.wire_rules import encode

every_api = pytest.mark.parametrize("api", TOOLS)
streamed_or_not = pytest.mark.parametrize("listening", [False, True])


@pytest.fixture
def server():
    with ModelServer(wire.searched) as server:
        yield server


@every_api
@streamed_or_not
async def test_a_search_is_reported_with_its_citations_and_goes_back_to_its_maker(server, api, listening):
    model, heard = server.model(api, hosted=[TOOLS[api]]), []
    reply = await ask(model, tools=[WEATHER], on_text=heard.append if listening else None)
    assert server.requests[0].tools == ["get_weather"] and server.requests[0].body["tools"][-1] == TOOLS[api]
    assert reply.text == "Looking.\n\nSunny." and "".join(heard) == reply.text * listening
    assert [(each.url, each.title) for each in reply.citations] == [(URL, TITLE)]
    [use] = reply.hosted
    assert "search" in use.tool and QUERY in str(use.arguments) and URL in use.result and "SEALED" not in use.result

    history = [user(), *exchange([], text=reply.text, opaque=reply.opaque), user()]
    await ask(model, history, tools=[WEATHER])
    await ask(server.model(api, "other"), history)
    assert [QUERY in str(seen.body) for seen in server.requests[1:]] == [True, False]
    assert b"\\n" not in encode(server.requests[1].body)


@streamed_or_not
async def test_a_paused_reply_goes_on_and_is_one_reply(server, listening):
    parts = [([wire.LOOKING, wire.SEARCH], "pause_turn"), ([wire.FOUND, wire.SUNNY], "end_turn")]
    server.script, heard = lambda seen: wire.claude(seen, *parts.pop(0)) if parts else "Fine.", []
    model = server.model("anthropic", hosted=[TOOLS["anthropic"]])
    reply = await ask(model, on_text=heard.append if listening else None)
    assert (reply.text, reply.finish, reply.tokens.input) == ("Looking.\n\nSunny.", "stop", 20)
    assert len(reply.hosted) == 1 and "".join(heard) == reply.text * listening
    await ask(model, [user(), *exchange([], text=reply.text, opaque=reply.opaque), user()])
    paused, later = (seen.body["messages"][1]["content"] for seen in server.requests[1:])
    assert (paused, later) == ([wire.LOOKING, wire.SEARCH], [wire.LOOKING, wire.SEARCH, wire.FOUND, wire.SUNNY])


async def test_a_search_that_has_no_result_yet_is_not_sent_back(server):
    call = {"type": "tool_use", "id": "t", "name": "get_weather", "input": {}}
    server.script = lambda seen: wire.claude(seen, [wire.SEARCH, call], "tool_use")
    model = server.model("anthropic", hosted=[TOOLS["anthropic"]])
    reply = await ask(model, tools=[WEATHER])
    await ask(model, [user(), *exchange([PARIS], opaque=reply.opaque), user()], tools=[WEATHER])
    assert QUERY not in str(server.requests[1].body)


async def test_grounding_with_no_parts_of_its_own_is_a_use_too(server):
    grounding = {"webSearchQueries": [QUERY], "groundingChunks": [{"web": {"uri": URL}}]}
    candidate = {"content": {"parts": [{"text": "Sunny."}]}, "finishReason": "STOP", "groundingMetadata": grounding}
    server.script = in_turn(Raw(200, {"candidates": [candidate]}))
    [use] = (await ask(server.model("gemini", "gemini-2.5-pro", hosted=[TOOLS["gemini"]]))).hosted
    assert use.arguments == {"queries": [QUERY]} and URL in use.result and "toolConfig" not in server.requests[0].body


@every_api
async def test_a_summary_gets_no_hosted_tool(server, api):
    server.script = in_turn("Short.")
    await ask(server.model(api, hosted=[TOOLS[api]]), tool_choice="none")
    assert "tools" not in server.requests[0].body


@pytest.mark.parametrize(
    ("name", "hosted", "words"),
    [
        ("openai-chat:x", [{"type": "web_search"}], "needs a model on openai:"),
        ("openai:x", {"type": "web_search"}, "a list of dicts"),
        ("openai:x", [{"type": "computer_use_preview"}], "leaves its caller to run"),
        ("anthropic:x", [{"type": "bash_20250124", "name": "bash"}], "leaves its caller to run"),
        ("openai:x", [{"type": "mcp", "authorization": "secret"}], "require_approval"),
    ],
)
def test_what_no_provider_would_run_is_refused(name, hosted, words):
    with pytest.raises(DefinitionError, match=words) as caught:
        Model(name, hosted=hosted)
    assert "secret" not in str(caught.value)


async def test_a_hosted_tools_credentials_reach_no_error(server):
    server.script = lambda seen: Raw(400, {"error": {"message": str(seen.body["tools"])}})
    tool = {"type": "mcp", "server_label": "a", "require_approval": "never", "headers": {"X-Key": "Bearer hunter22"}}
    with pytest.raises(ModelError, match="server_label") as caught:
        await ask(server.model("openai", hosted=[tool]))
    assert "hunter22" not in str(caught.value)


@pytest.mark.parametrize("api", ["openai-chat", "openai", "anthropic", "gemini"])
async def test_a_strict_model_has_every_schema_enforced_that_can_be(server, api):
    server.script = in_turn("Hi.")
    optional = ToolSpec("optional", "", {"properties": {"count": {"type": "integer", "default": 1}}})
    free = ToolSpec("free", "", {"properties": {"scores": {"type": "object"}}})
    for strict in (False, True):
        await ask(server.model(api, strict=strict), tools=[WEATHER, optional, free])
    plain, strict = (seen.body for seen in server.requests)
    assert b'"strict":true' not in encode(plain) and b"VALIDATED" not in encode(plain)
    if api == "gemini":
        assert strict["toolConfig"] == {"functionCallingConfig": {"mode": "VALIDATED"}}
        return
    tools = [tool.get("function", tool) for tool in strict["tools"]]
    assert [tool.get("strict", False) for tool in tools] == [True, True, False]
    assert (b'"null"' in encode(tools[1])) == (api != "anthropic")


@pytest.mark.parametrize(("optional", "most"), [(0, 20), (5, 4)])
async def test_no_more_tools_are_strict_than_anthropic_allows(server, optional, most):
    server.script = in_turn("Hi.")
    schema = {"properties": {f"p{n}": {"type": "string"} for n in range(optional)}}
    await ask(server.model("anthropic", strict=True), tools=[ToolSpec(f"t{n}", "", schema) for n in range(25)])
    assert sum("strict" in tool for tool in server.requests[0].body["tools"]) == most
