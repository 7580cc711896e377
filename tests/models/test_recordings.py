"""Replies that real providers sent, read as the vendors' SDKs read them."""

import json
from pathlib import Path

import pytest

from segue import ContextTooLong, ModelError
from segue.models._body import Body
from segue.models._connect import connect
from segue.models._faults import Fault
from segue.models._reading import Reading
from tests.support.requests import ask, exchange, user
from tests.support.servers import ModelServer, Raw

WIRE = Path(__file__).parents[3] / "shared" / "data" / "wire"
CASES = json.loads((WIRE / "index.json").read_bytes())["cases"] if WIRE.is_dir() else []
PREFIXES = {"openai_chat": "openai-chat", "openai_responses": "openai"}
LENGTH = ("length", "max_tokens", "MAX_TOKENS", "incomplete:max_output_tokens")
pytestmark = pytest.mark.skipif(not WIRE.is_dir(), reason="the public test data is not in ../shared/data")


def cases(count, wanted):
    """The count is written out, so that a run without the data can say how many tests it skipped."""
    if not CASES:
        return pytest.mark.parametrize("case", range(count))
    chosen = [pytest.param(case, id=case["file"]) for case in CASES if wanted(case)]
    assert len(chosen) == count
    return pytest.mark.parametrize("case", chosen)


def recorded(case):
    recording = json.loads((WIRE / case["file"]).read_bytes())
    return Raw(recording["status"], recording["body"].encode(), {"content-type": recording["content_type"]})


def prefix(case):
    return PREFIXES.get(case["api"], case["api"])


def read(case, chunks):
    """The result, or the fault's words, with no HTTP in between to join the chunks."""
    reading, body = Reading(connect(f"{prefix(case)}:model")._api, None), Body()
    try:
        for chunk in chunks:
            for event in body.feed(chunk):
                reading.read(event)
        for event in body.end():
            reading.read(event)
        return reading.result()
    except Fault as fault:
        return str(fault)


@pytest.fixture(scope="module")
def server():
    with ModelServer(strict=False) as server:
        yield server


def test_every_recording_is_here():
    assert len(CASES) == 56


@cases(42, lambda case: "error" not in case["expected"])
@pytest.mark.parametrize("listening", [False, True])
async def test_a_reply_is_read_as_what_it_is_whichever_was_asked_for(server, case, listening):
    expected, heard = case["expected"], []
    server.script = lambda seen: recorded(case)
    reply = await ask(server.model(prefix(case), "model"), on_text=heard.append if listening else None)

    refused = expected.get("refusal") or expected["finish"] in ("refusal", "SAFETY")
    assert reply.finish == ("refusal" if refused else "length" if expected["finish"] in LENGTH else "stop")
    if expected["finish"] != "refusal":  # there, the text is the explanation, which the SDK keeps apart
        assert reply.text == (expected.get("refusal") or expected["text"] or "")
    assert "".join(heard) == (reply.text if listening else "")
    assert [call.name for call in reply.calls] == [call["name"] for call in expected["tool_calls"]]
    for call, wanted in zip(reply.calls, expected["tool_calls"], strict=True):
        if not wanted.get("truncated"):
            arguments = json.loads(call.arguments) if isinstance(call.arguments, str) else call.arguments
            assert arguments == (wanted["arguments"] or {})

    usage = {name: expected["usage"].get(name) or 0 for name in ("input", "output", "cache_read", "reasoning")}
    assert reply.tokens.input == usage["input"] + (usage["cache_read"] if case["api"] == "anthropic" else 0)
    assert reply.tokens.output == usage["output"] + (usage["reasoning"] if case["api"] == "gemini" else 0)
    assert reply.tokens.cached == usage["cache_read"] or expected["usage"].get("cache_read") is None
    assert reply.tokens.reasoning == usage["reasoning"] or expected["usage"].get("reasoning") is None


@cases(14, lambda case: "error" in case["expected"])
async def test_an_error_keeps_the_providers_own_words(server, case):
    server.script = lambda seen: recorded(case)
    if "tool_use_failed" in recorded(case).body.decode():
        reply = await ask(server.model(prefix(case), "model"))
        assert (reply.finish, reply.text) == ("malformed", case["expected"]["error"]["message"].rstrip("."))
        return
    with pytest.raises(ModelError) as caught:
        await ask(server.model(prefix(case), "model", retries=0))
    assert " ".join(case["expected"]["error"]["message"].split()).rstrip(".") in str(caught.value)
    assert isinstance(caught.value, ContextTooLong) == ("context" in case["file"])
    assert case["status"] in (200, caught.value.status)


@cases(44, lambda case: case["status"] == 200)
def test_bytes_may_be_split_anywhere(case):
    body = recorded(case).body
    whole = read(case, [body])
    # Single bytes put a split at every point at once. The other sizes leave whole lines between the splits.
    for size in (1, 2, 7, 61, 509):
        assert read(case, [body[at : at + size] for at in range(0, len(body), size)]) == whole
    for ending in (b"\r\n", b"\r"):
        other = b"\xef\xbb\xbf" + ending.join(body.splitlines())
        assert read(case, [other[at : at + 2] for at in range(0, len(other), 2)]) == whole


@cases(42, lambda case: "error" not in case["expected"])
def test_a_reply_that_is_cut_off_is_a_failure(case):
    body = recorded(case).body.rstrip()
    whole = read(case, [body])
    line_ends = [at + 1 for at, byte in enumerate(body) if byte == 10]
    # All that may be missed is a closing [DONE] after the finish and the usage, or Groq's second copy of its usage.
    for end in {*line_ends[:10], *line_ends[-20:], *range(0, len(body), len(body) // 20), len(body) - 1}:
        outcome = read(case, [body[:end]])
        assert "cut off" in outcome if isinstance(outcome, str) else (outcome, case["api"]) == (whole, "openai_chat")


@cases(
    10,
    lambda case: (
        case["expected"].get("tool_calls") and (case["expected"]["signatures"] or case["expected"]["reasoning"])
    ),
)
async def test_recorded_reasoning_goes_back_unchanged_and_to_its_maker_alone(server, case):
    quirks = {"quirks": "ollama"} if "ollama" in case["file"] else {}
    server.script = lambda seen: recorded(case)
    reply = await ask(server.model(prefix(case), "model", **quirks))
    history = [user(), *exchange([(call.name, {}) for call in reply.calls], text=reply.text, opaque=reply.opaque)]
    for name, sent in (("model", True), ("other", False)):
        await ask(server.model(prefix(case), name, **quirks), history)
        for secret in filter(None, [*case["expected"]["signatures"], case["expected"]["reasoning"]]):
            assert (json.dumps(secret) in json.dumps(server.requests[-1].body)) == sent
