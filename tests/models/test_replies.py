"""What servers really send, and what goes back to them."""

import json

import pytest

from segue import ContextTooLong, Image, ModelError, Text
from segue._kernel.errors import AttachmentRefused
from segue.models import ToolSpec
from segue.models._connect import connect
from segue.models._schemas import parameters
from segue.models._thinking import Sieve, parted
from tests.support.requests import PARIS, WEATHER, ask, exchange, request, user
from tests.support.servers import APIS, ModelServer, Raw, in_turn
from tests.support.wire_replies import Say, as_stream

PNG = Image(b"\x89PNG\r\n\x1a\n" + bytes(4000), "image/png")
NOW = {"retry-after-ms": "0"}


@pytest.fixture
def server():
    with ModelServer(strict=False) as server:
        yield server


def chat(finish="stop", **message):
    return Raw(200, {"choices": [{"message": message, "finish_reason": finish}]})


def gemini(*parts, finish="STOP", **more):
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10}
    candidate = {"content": {"parts": parts}, "finishReason": finish, **more}
    return Raw(200, {"candidates": [candidate], "usageMetadata": usage})


def calling(api, *calls, finish=None):
    """A whole reply with these calls, each an id and a city."""
    if api == "openai-chat":
        made = [{"id": id, "function": {"name": "f", "arguments": json.dumps({"city": city})}} for id, city in calls]
        return chat(finish, tool_calls=made)
    if api == "openai":
        made = [{"call_id": id, "name": "f", "arguments": json.dumps({"city": city})} for id, city in calls]
        return Raw(200, {"status": finish, "output": [{"type": "function_call", **each} for each in made]})
    if api == "anthropic":
        made = [{"type": "tool_use", "id": id, "name": "f", "input": {"city": city}} for id, city in calls]
        return Raw(200, {"content": made, "stop_reason": finish})
    made = [{"functionCall": {"id": id, "name": "f", "args": {"city": city}}} for id, city in calls]
    return gemini(*made, finish=finish or "STOP")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>Rude.</think>Hello!", "Hello!"),
        ("\n<think>\nA <b> or </thin\n</think>\n\nHello\n  there\n", "Hello\n  there\n"),
        ("<think>One</think><think>Two</think>Hi", "Hi"),
        ("First.\n<think>Hm</think>Second.", "First.\nSecond."),
        ("[THINK]Hm[/THINK]Hi", "Hi"),
        ("<think>It never ends", ""),
        ("Write <think> and then </think>.", None),
        ("So:\n```\n<think>x</think>\n```\n<thin", None),
        ('{"tag":"a</think>"}', None),
    ],
)
def test_reasoning_in_tags_is_taken_out_wherever_the_text_is_split(text, answer):
    answer = text if answer is None else answer
    assert parted(text)[1] == answer
    for size in range(1, 12):
        sieve = Sieve()
        assert "".join(sieve.feed(text[at : at + size]) for at in range(0, len(text), size)) + sieve.end() == answer


@pytest.mark.parametrize("api", APIS)
async def test_no_listener_hears_reasoning_in_tags(server, api):
    server.script, heard = in_turn("<think>Rude.</think>Hi!"), []
    reply = await ask(server.model(api, "qwen3"), on_text=heard.append)
    assert (reply.text, heard) == ("Hi!", ["Hi!"])


async def test_reasoning_that_the_template_opened_is_held_back_once_that_is_known(server):
    server.script, heard = in_turn("They seem rude.\n</think>\n\nHi!"), []
    provider = connect(server.model("openai-chat", "local"))
    assert (await provider.reply(request())).text == "Hi!"
    await provider.reply(request(on_text=heard.append))
    await provider.close()
    await ask(server.model("openai-chat", "DeepSeek-R1-8B"), on_text=heard.append)
    assert heard == ["Hi!", "Hi!"]


async def test_reasoning_in_tags_goes_back_to_its_maker_beside_calls(server):
    server.script = in_turn(Say("<think>Look first.</think>", [PARIS]))
    reply = await ask(server.model("openai-chat", "local"))
    for name in ("local", "other"):
        await ask(server.model("openai-chat", name), [user(), *exchange([PARIS], opaque=reply.opaque)])
    assert ["Look first" in str(seen.body) for seen in server.requests[1:]] == [True, False]


async def test_commentary_is_no_part_of_the_answer_but_goes_back_to_the_model(server):
    def said(*messages):
        items = [
            {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
            for phase, text in messages
        ]
        events = []
        for item, (_, text) in zip(items, messages, strict=True):
            events.append({"type": "response.output_item.added", "item": item})
            events.append({"type": "response.output_text.delta", "delta": text})
        return Raw(200, as_stream([*events, {"type": "response.completed", "response": {"output": items}}]))

    heard = []
    server.script = in_turn(said(("commentary", "Checking."), ("final_answer", "Paid.")), said(("commentary", "Hm.")))
    first = await ask(server.model("openai"), on_text=heard.append)
    history = [user(), *exchange([], text=first.text, opaque=first.opaque), user()]
    second = await ask(server.model("openai"), history, on_text=heard.append)
    assert [first.text, second.text] == heard == ["Paid.", "Hm."]
    assert [item.get("phase") for item in server.requests[1].body["input"][1:3]] == ["commentary", "final_answer"]


@pytest.mark.parametrize("api", APIS)
async def test_a_call_that_is_repeated_under_its_id_is_made_once(server, api):
    server.script = in_turn(calling(api, ("a", "X"), ("a", "X"), ("a", "Y"), ("b", "X"), ("", "Z"), ("", "Z")))
    reply = await ask(server.model(api))
    assert [str(call.arguments)[-3] for call in reply.calls] == ["X", "Y", "X", "Z", "Z"]


@pytest.mark.parametrize("api", APIS)
async def test_a_reply_that_ends_for_an_unknown_reason_makes_no_call(server, api):
    server.script = in_turn(calling(api, ("a", "X"), finish="withdrawn"))
    with pytest.raises(ModelError):
        await ask(server.model(api, retries=0))


@pytest.mark.parametrize(
    ("api", "raw"),
    [
        ("anthropic", calling("anthropic", ("a", "X"), finish="schema_enforcement_failed")),
        ("gemini", gemini(finish="MALFORMED_FUNCTION_CALL", finishMessage="print(f(")),
        ("openai-chat", Raw(500, {"error": {"message": "error parsing tool call: raw='{'"}})),
    ],
)
async def test_a_call_that_the_server_could_not_read_is_a_malformed_reply(server, api, raw):
    server.script, heard = in_turn(raw), []
    reply = await ask(server.model(api), on_text=heard.append)
    assert (reply.finish, list(reply.calls), heard, server.count) == ("malformed", [], [], 1)


@pytest.mark.parametrize(
    ("pieces", "wanted"),
    [
        ([(0, "a", "f", ""), (1, "", "", '{"x"'), (2, "", "", ":1}")], ['{"x":1}']),
        ([(0, "a", "f", '{"x"'), (1, "a", "f", ":1}")], ['{"x":1}']),
        ([(0, "a", "f", '{"x"'), (0, "b", "", ":1}")], ['{"x":1}']),
        ([(0, "a", "f", "{"), (0, "b", "g", '{"x"'), (0, "a", "", "}"), (0, "b", "", ":1}")], ["{}", '{"x":1}']),
        ([(0, "a", "f", "{}"), (1, "b", "", ""), (1, "", "f", '{"x":1}')], ["{}", '{"x":1}']),
        ([(0, "a", "f", "{}"), (1, "a", "f", "{}")], ["{}"]),
    ],
)
@pytest.mark.parametrize("end", ["[DONE]", {"choices": [], "usage": {"prompt_tokens": 1}}])
async def test_a_stream_with_odd_indexes_and_no_finish_reason_is_read(server, pieces, wanted, end):
    calls = [{"index": at, "id": id, "function": {"name": name, "arguments": text}} for at, id, name, text in pieces]
    events = [{"choices": [{"delta": {"tool_calls": [call]}}]} for call in calls]
    server.script = in_turn(Raw(200, as_stream([*events, end])))
    assert [call.arguments for call in (await ask(server.model("openai-chat"))).calls] == wanted


async def test_failed_attempts_are_counted_whether_or_not_an_answer_comes(server):
    broken = Raw(200, gemini(finish="OTHER").body)
    server.script = in_turn(broken, gemini({"text": "Hi"}), broken)
    model = server.model("gemini", retries=0)
    assert (await ask([model, model])).tokens.input == 200
    with pytest.raises(ModelError) as caught:
        await ask([model, server.model("gemini", retries=1)])
    assert caught.value.tokens.input == 300 and caught.value.tokens.usd > 0


async def test_a_long_gemini_reply_is_continued_but_not_for_ever(server):
    half, heard = gemini({"text": "On "}, finish="CONTINUATION", continuationToken="dG9r"), []
    server.script = in_turn(half, gemini({"text": "and off."}), half)
    reply = await ask(server.model("gemini"), on_text=heard.append)
    assert (reply.text, "".join(heard), reply.finish, reply.tokens.output) == (*["On and off."] * 2, "stop", 20)
    assert server.requests[1].body == server.requests[0].body | {"continuationToken": "dG9r"}
    assert ((await ask(server.model("gemini"))).finish, server.count) == ("length", 22)


async def test_gemini_gets_its_own_call_ids_back_and_ids_for_calls_that_others_made(server):
    server.script, server.strict = in_turn(calling("gemini", ("x7", "X"))), True
    model = server.model("gemini", "gemini-3.8-flash")
    reply = await ask(model)
    await ask(model, [user(), *exchange([PARIS], opaque=reply.opaque), *exchange([PARIS], start=1)])
    parts = [content["parts"][0] for content in server.requests[1].body["contents"][1:]]
    assert [next(iter(part.values()))["id"] for part in parts] == ["x7", "x7", "call00001", "call00001"]


async def test_a_signature_on_openrouter_names_its_call_by_the_id_that_is_sent(server):
    call = {"id": "theirs", "function": {"name": "f", "arguments": "{}"}}
    server.script = in_turn(chat(tool_calls=[call], reasoning_details=[{"id": "theirs", "data": "c2ln"}]))
    model = server.model("openai-chat", "google/gemini-3.8-flash", quirks="openrouter")
    reply = await ask(model)
    await ask(model, [user(), *exchange([PARIS], opaque=reply.opaque)])
    assert server.requests[1].body["messages"][2]["reasoning_details"] == [{"id": "call00000", "data": "c2ln"}]


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "image exceeds 5 MB maximum", AttachmentRefused),
        (404, "No endpoints found that support image input", AttachmentRefused),
        (500, "image input is not supported - hint: provide the mmproj", AttachmentRefused),
        (400, "messages[1].content must be a string", AttachmentRefused),
        (413, "Request Entity Too Large", AttachmentRefused),
        (404, "The model vision-9 does not exist", ModelError),
        (401, "No key for image models", ModelError),
        (400, "the model is loaded with context length of only 2048 tokens", ContextTooLong),
        (400, "Input does not fit in context length.", ContextTooLong),
        (
            400,
            "The number of tokens to keep from the initial prompt is greater than the context length",
            ContextTooLong,
        ),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096", ContextTooLong),
        (400, "Range of input length should be [1, 30720]", ContextTooLong),
        (500, "Context size has been exceeded.", ContextTooLong),
        (400, "prompt token count of 9000 exceeds the limit of 8000", ContextTooLong),
        (400, "tools.0.name is too long", ModelError),
    ],
)
async def test_a_refusal_is_told_by_its_cause_and_not_tried_again(server, status, words, kind):
    server.script = in_turn(Raw(status, {"error": {"message": words}}, NOW))
    with pytest.raises(ModelError) as caught:
        await ask(server.model("openai-chat", "vision-9"), [user((Text("See"), PNG))])
    assert (type(caught.value), server.count) == (kind, 1)
    with pytest.raises(ModelError) as caught:
        await ask(server.model("openai-chat", retries=0))
    assert type(caught.value) is not AttachmentRefused


async def test_property_names_that_claude_refuses_go_by_others_on_the_wire_alone(server):
    inner = {"type": "object", "properties": {"日": {"type": "string"}}}
    odd = ToolSpec("f", "", {"properties": {"ids[]": inner, "ids": {}}, "required": ["ids[]"]})

    def script(seen):
        schema = seen.body["tools"][0]["input_schema"]
        [key] = schema["required"]
        return [("f", {key: {next(iter(schema["properties"][key]["properties"])): "x"}, "ids": 1})]

    server.script, server.strict = script, True
    [call] = (await ask(server.model("anthropic"), tools=[odd, WEATHER])).calls
    assert call.arguments == {"ids[]": {"日": "x"}, "ids": 1}
    await ask(server.model("anthropic"), [user(), *exchange([("f", call.arguments)])], tools=[odd])
    assert server.requests[1].messages[1].calls == script(server.requests[1])


def test_rare_forms_of_a_schema_become_common_ones():
    properties = {
        "any": True,
        "never": False,
        "pair": {"type": "array", "items": [{"type": "string"}]},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True},
        "word": {"type": "string", "pattern": r"^\p{L}+$"},
    }
    assert parameters({"properties": properties, "required": ["more"]})["properties"] == {
        "any": {},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": {}},
        "size": {"type": "number", "exclusiveMinimum": 0},
        "word": {"type": "string", "description": r'{"pattern":"^\\p{L}+$"}'},
        "more": {},
    }
