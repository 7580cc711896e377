"""What goes on the wire. The server refuses an illegal request, and so fails the test."""

import datetime
from typing import Annotated, Any, Literal

import pytest
from msgspec.structs import replace
from pydantic import BaseModel, Field, TypeAdapter

from segue import File, Image, Text
from segue.models import Message, OutputSpec, Tokens, ToolSpec
from segue.models._connect import connect
from tests.support.requests import PARIS, WEATHER, ask, exchange, request, user
from tests.support.servers import APIS, KEY, ModelServer, Raw, in_turn
from tests.support.wire_replies import Say, as_stream
from tests.support.wire_rules import READERS, Illegal, Seen, encode

PNG = Image(b"\x89PNG\r\n\x1a\n....", "image/jpeg")
PDF = File(b"%PDF-1.7 ...", "", "invoice.pdf")
MODELS = [(api, None) for api in APIS] + [("openai-chat", "mistral-small"), ("openai-chat", "deepseek-reasoner")]
every_api = pytest.mark.parametrize("api", APIS)
every_model = pytest.mark.parametrize(("api", "name"), MODELS)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@every_api
@pytest.mark.parametrize("listening", [False, True])
async def test_text_parallel_calls_and_usage_come_back(server, api, listening):
    server.script, heard = lambda seen: Say("Looking.", [PARIS, PARIS]), []
    reply = await ask(server.model(api), tools=[WEATHER], on_text=heard.append if listening else None)
    [seen] = server.requests
    assert (seen.stream, seen.instructions, seen.tools) == (listening, "Be brief.", ["get_weather"])
    assert any(KEY in value for value in seen.headers.values()) and KEY not in seen.url
    assert (reply.text, heard) == ("Looking.", ["Look", "ing."] if listening else [])
    assert [call.name for call in reply.calls] == ["get_weather"] * 2
    assert replace(reply.tokens, usd=0) == Tokens(input=1000, output=50, cached=400, reasoning=20)
    assert reply.tokens.usd > 0


@every_model
async def test_an_awkward_history_is_legal(server, api, name):
    calls = [("退款 now!", {}), ("", {}), ("9" * 99, {}), ("gone", {"a": None})]
    replied, *results = exchange(calls, ["", " \n", "broken \ud83d", ""], text=" ")
    history = [user(" "), user("Hi"), Message("assistant", "One."), replied, *results[:3]]
    history += [replace(results[3], error=True), user("More"), user(()), Message("assistant", "\n"), user("")]
    await ask(server.model(api, name), history, instructions="")
    seen = server.requests[0]
    assert [len(message.calls) for message in seen.messages if message.calls] == [4]
    assert [message.text for message in seen.messages if message.role == "tool"][2] == "broken \ufffd"


@every_api
async def test_images_and_files_arrive_from_users_and_from_tools(server, api):
    table = File("a\0;é".encode("utf-16"), "text/csv", "t.csv")
    archive = File(b"PK\x03\x04\0\xff", "application/zip", "all.zip")
    history = [user((Text("See"), PNG, PDF, table, archive)), *exchange([PARIS, PARIS], [(PNG, PDF), "Sunny"])]
    await ask(server.model(api), history)
    first, _, *rest = server.requests[0].messages
    assert len(first.media) == 2 and sum(len(message.media) for message in rest) == 2
    assert "a;é" in first.text and "'all.zip' (application/zip) is left out" in first.text
    assert b"image/jpeg" not in encode(server.requests[0].body)


async def test_a_model_that_reads_no_images_is_told_so(server):
    await ask(server.model("openai-chat", "deepseek-chat"), [user((Text("See"), PNG))])
    [message] = server.requests[0].messages
    assert not message.media and "cannot read it" in message.text


@every_api
@pytest.mark.parametrize("choice", ["auto", "required", "get_weather", "none"])
async def test_the_tool_choice_is_obeyed(server, api, choice):
    await ask(server.model(api), tool_choice=choice, **{"withheld" if choice == "none" else "tools": [WEATHER]})
    await ask(server.model(api), tool_choice=choice)
    assert [(seen.choice, seen.tools) for seen in server.requests] == [(choice, ["get_weather"]), ("auto", [])]


@pytest.mark.parametrize("model", ["openai-chat:deepseek-reasoner", "anthropic:claude-opus-5-5"])
async def test_a_model_that_cannot_be_forced_is_not(server, model):
    await ask(server.model(*model.split(":")), tools=[WEATHER], tool_choice="required")
    assert server.requests[0].choice == "auto"


async def test_ollama_is_shown_no_tools_when_calls_are_forbidden(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.url.replace("http://127.0.0.1", "0.0.0.0"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    await ask("ollama:qwen3:8b", withheld=[WEATHER], tool_choice="none")
    [seen] = server.requests
    assert (seen.url, seen.model, seen.tools) == (f"{server.url}/v1/chat/completions", "qwen3:8b", [])
    assert "authorization" not in seen.headers


class Cat(BaseModel):
    kind: Literal["cat"]
    born: datetime.date | None = None


class Dog(BaseModel):
    kind: Literal["dog"]


class Order(BaseModel):
    minimum: int = Field(1, ge=1, le=9)
    code: str = Field(pattern="^[A-Z]+$", max_length=5)
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    first: Cat = Field(description="The first")
    tags: set[str]


class Loose(BaseModel):
    scores: dict[str, int]
    pair: tuple[int, str]
    anything: Any


class Tree(BaseModel):
    children: list["Tree"]


@every_model
@pytest.mark.parametrize("kind", [Order, Loose, Tree, list[Cat], Cat | Dog, int])
async def test_any_schema_is_sent_in_a_form_that_the_api_takes(server, api, name, kind):
    schema = TypeAdapter(kind).json_schema()
    before, output = encode(schema), OutputSpec("list[退款]", schema)
    await ask(server.model(api, name), output=output, instructions="Answer in JSON.")
    await ask(server.model(api, name), output=output, tools=[ToolSpec("t", "", schema), ToolSpec("u", "", {})])
    assert server.count == 2 and encode(schema) == before


@every_api
async def test_a_schema_is_enforced_beside_tools_unless_text_is_allowed(server, api):
    for optional in (False, True):
        await ask(server.model(api), output=OutputSpec("Order", Order.model_json_schema(), optional), tools=[WEATHER])
    forced, free = (encode(seen.body) for seen in server.requests)
    assert (
        b'"minimum":{' in forced
        and b"[A-Z]+" in forced
        and b"The first" in forced
        and b'"strict":false}}' not in forced
    )
    assert b"minimum" not in free


@pytest.mark.parametrize("model", ["openai-chat:qwen3", "gemini:gemini-2.5-flash"])
async def test_a_schema_that_would_block_calls_is_enforced_only_without_tools(server, model):
    for tools in ([], [WEATHER]):
        await ask(server.model(*model.split(":")), output=OutputSpec("Cat", Cat.model_json_schema()), tools=tools)
    assert [b"born" in encode(seen.body) for seen in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("model", "reasoning", "wanted"),
    [
        ("openai-chat:gpt-5", "low", {"reasoning_effort": "low", "max_completion_tokens": 3000}),
        ("openai-chat:qwen3", 5000, {"reasoning_effort": "medium", "max_tokens": 3000}),
        ("openai-chat:deepseek-v4", "none", {"thinking": {"type": "disabled"}}),
        ("openai:gpt-5", "high", {"reasoning": {"effort": "high"}, "max_output_tokens": 3000, "store": False}),
        ("anthropic:claude-haiku-4-5", "high", {"thinking": {"type": "enabled", "budget_tokens": 1500}}),
        ("anthropic:claude-opus-5", "max", {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}),
        ("gemini:gemini-2.5-pro", "low", {"thinkingConfig": {"thinkingBudget": 2048}, "maxOutputTokens": 3000}),
        ("gemini:gemini-3-pro", "low", {"thinkingConfig": {"thinkingLevel": "LOW"}}),
    ],
)
async def test_settings_are_spelled_as_each_model_wants(server, model, reasoning, wanted):
    await ask(server.model(*model.split(":"), reasoning=reasoning, max_tokens=3000))
    body = server.requests[0].body
    body = body.get("generationConfig", body)
    assert {name: body.get(name) for name in wanted} == wanted


async def test_extra_merges_into_the_body_and_headers_are_sent(server):
    extra = {"reasoning": {"summary": "auto"}, "store": None, "service_tier": "flex"}
    await ask(server.model("openai", reasoning="low", extra=extra, headers={"X-Team": "desk"}))
    [seen] = server.requests
    assert seen.body["reasoning"] == {"effort": "low", "summary": "auto"} and "store" not in seen.body
    assert (seen.body["service_tier"], seen.headers["x-team"]) == ("flex", "desk")


@every_model
@pytest.mark.parametrize("listening", [False, True])
async def test_an_extended_request_equals_one_built_afresh_and_carries_its_reasoning(server, api, name, listening):
    server.script = lambda seen: Say("Looking.", [PARIS, PARIS])
    provider, history, cache = connect(server.model(api, name)), [user()], {}
    fields = {"tools": (WEATHER,), "on_text": [].append if listening else None}
    for step in range(4):
        await provider.reply(request(history, cache=cache, **fields))
        history += [user("And?")] * (step % 2)
        await provider.reply(request(history, cache=cache, **fields))
        reply = await ask(server.model(api, name), history, **fields)
        assert server.requests[-1].body == server.requests[-2].body
        history += exchange([PARIS, PARIS], text=reply.text, opaque=reply.opaque, start=2 * step)
    await provider.close()
    reasons = api != "openai-chat" or name == "deepseek-reasoner"
    assert len(server.requests[-1].signatures) == (3 if reasons else 0)


async def test_anthropic_thinking_is_dropped_once_anything_before_it_changes(server):
    server.script = lambda seen: [PARIS]
    model = server.model("anthropic", reasoning="low")
    reply = await ask(model, tools=[WEATHER])
    after = exchange([PARIS], opaque=reply.opaque)
    provider, cache = connect(model), {}
    await provider.reply(request([user(), *after], tools=[WEATHER], cache=cache))
    await provider.reply(request([user(), *after], tools=[WEATHER], cache=cache, instructions="Be kind."))
    await provider.reply(request([user(), *after], tools=[], cache=cache))
    await provider.reply(request([user("Other"), *after], tools=[WEATHER]))
    await provider.reply(request([user(), *after], withheld=[WEATHER], tool_choice="none", cache=cache))
    await provider.close()
    kept = [(len(seen.signatures), "thinking" in seen.body) for seen in server.requests[1:]]
    assert kept == [(1, True), (0, False), (0, False), (0, False), (1, True)]


async def test_anthropic_is_asked_to_cache_the_instructions_and_the_history(server):
    await ask(server.model("anthropic"), [user(), *exchange([PARIS])])
    body = server.requests[0].body
    assert "cache_control" in body["system"][-1] and "cache_control" in body["messages"][-1]["content"][-1]


@every_api
async def test_reasoning_goes_when_its_calls_were_filtered_away(server, api):
    server.script = lambda seen: Say("Looking.", [PARIS])
    reply = await ask(server.model(api))
    await ask(server.model(api), [user(), Message("assistant", "Looking.", opaque=reply.opaque), user()])
    assert reply.opaque or api == "openai-chat"
    assert not server.requests[-1].signatures


async def test_reasoning_that_came_unencrypted_is_not_referred_to_by_id(server):
    server.script = lambda seen: [PARIS]
    reply = await ask(server.model("openai", "gpt-4.1"))
    await ask(server.model("openai", "gpt-4.1"), [user(), *exchange([PARIS], opaque=reply.opaque)])
    assert not any("id" in item for item in server.requests[-1].body["input"])


@pytest.mark.parametrize(
    ("pieces", "wanted"),
    [
        ([(0, "a", "f", "{}"), (0, "b", "f", "{}")], [("f", "{}"), ("f", "{}")]),
        ([(None, "", "f", '{"x":1}'), (None, "", "f", '{"x":2}')], [("f", '{"x":1}'), ("f", '{"x":2}')]),
        ([(0, "a", "f", ""), (0, "a", "f", '{"x"'), (0, "a", "f", ":1}"), (0, "a", "f", "")], [("f", '{"x":1}')]),
        ([(0, "a", "f", "{"), (1, "a", "g", "{"), (0, "", "", "}"), (1, "", "", "}")], [("f", "{}"), ("g", "{}")]),
    ],
)
async def test_streamed_calls_are_told_apart_whatever_their_ids_and_indexes(server, pieces, wanted):
    calls = [{"index": at, "id": id, "function": {"name": name, "arguments": text}} for at, id, name, text in pieces]
    events = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    server.script = in_turn(Raw(200, as_stream([*events, {"choices": [{"finish_reason": "stop"}]}, "[DONE]"])))
    assert [(call.name, call.arguments) for call in (await ask(server.model("openai-chat"))).calls] == wanted


@every_api
async def test_the_server_does_refuse_an_unanswered_call_and_an_unknown_field(server, api):
    await ask(server.model(api), [user(), *exchange([PARIS])])
    [seen] = server.requests
    history = {"openai": "input", "gemini": "contents"}.get(api, "messages")
    *earlier, last = seen.body[history]
    for broken in ({history: earlier}, {history: [*earlier, {**last, "colour": 1}]}, {"colour": 1}):
        with pytest.raises((Illegal, ValueError)):
            READERS[api](Seen(api, seen.model, seen.body | broken, False))
