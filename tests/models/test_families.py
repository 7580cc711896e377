"""Settings are fitted to what each family of models takes."""

import logging

import pytest

from segue import ModelError
from segue.models import Model, OutputSpec, ToolSpec
from segue.models._connect import connect
from segue.models._families import family_of
from tests.support.requests import WEATHER, ask, request
from tests.support.servers import ModelServer, Raw, in_turn
from tests.support.wire_rules import decode, encode

OUTPUT = OutputSpec("Cat", {"type": "object", "properties": {"born": {"type": "string"}}})


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


def body_of(name, fields=None, **settings):
    api = connect(Model(name, base_url="http://127.0.0.1:1", **settings))._api
    return decode(api.encode(request(**fields or {}))[0])


@pytest.mark.parametrize(
    ("name", "family", "version"),
    [
        ("us.anthropic.claude-opus-5-5-v1:0", "claude-opus", 5.5),
        ("anthropic/claude-opus-5.5", "claude-opus", 5.5),
        ("Claude-4-5-Haiku", "claude-haiku", 4.5),
        ("claude-sonnet-4@20250514", "claude-sonnet", 4),
        ("claude-sonnet-4-20250514", "claude-sonnet", 4),
        ("databricks-gpt-5-4-mini", "gpt-mini", 5.4),
        ("openai.gpt-6.3-astra", "gpt-astra", 6.3),
        ("gpt-5-2025-08-07", "gpt-", 5),
        ("gpt-35-turbo", "gpt-turbo", 3.5),
        ("publishers/google/models/gemini-3.8-flash", "gemini-flash", 3.8),
        ("openai/gpt-oss-120b", "gpt-oss-120b", 0),
    ],
)
def test_a_model_is_known_however_its_name_is_spelled(name, family, version):
    assert family_of(name) == (family, version)


@pytest.mark.parametrize(
    ("name", "asked", "sent"),
    [
        ("anthropic:eu.anthropic.claude-opus-5-5", "none", '"effort":"low"'),
        ("anthropic:claude-sonnet-5-5", "none", '"between_tools"'),
        ("anthropic:claude-haiku-5-5", "none", '"disabled"'),
        ("anthropic:claude-sonnet-4-6", "xhigh", '"effort":"max"'),
        ("anthropic:claude-opus-5-5", "max", '"max_tokens":128000'),
        ("anthropic:claude-opus-5-5", None, '"max_tokens":64000'),
        ("openai:gpt-6-luna", "minimal", '"effort":"low"'),
        ("openai:gpt-6-luna", "max", '"effort":"max"'),
        ("openai:gpt-7-sol", "none", '"effort":"low"'),
        ("openai:gpt-5.5", "max", '"effort":"xhigh"'),
        ("openai:gpt-5-mini", "none", '"effort":"minimal"'),
        ("openai:o3", "max", '"effort":"high"'),
        ("openai-chat:gpt-5.6", "max", '"reasoning_effort":"xhigh"'),
        ("openai-chat:deepseek-flash", "medium", '"reasoning_effort":"high"'),
        ("openai-chat:my-deployment", "max", '"reasoning_effort":"max"'),
        ("ollama:qwen3-claude-4.6-opus-distilled", "minimal", '"reasoning_effort":"minimal"'),
        ("gemini:gemini-3.1-pro-preview", 0, '"thinkingLevel":"LOW"'),
        ("gemini:gemini-4-neon", "max", '"thinkingLevel":"XHIGH"'),
        ("gemini:gemini-2.5-flash", "none", '"thinkingBudget":128'),
        ("gemini:gemini-2.5-flash-lite", "none", '"thinkingBudget":0'),
    ],
)
def test_reasoning_becomes_the_nearest_that_the_model_takes(name, asked, sent):
    assert sent in encode(body_of(name, reasoning=asked)).decode()


@pytest.mark.parametrize(
    ("name", "reasoning", "sent"),
    [
        ("openai:gpt-6-luna", None, False),
        ("openai:gpt-6-luna", "none", True),
        ("openai:gpt-4o", "high", True),
        ("anthropic:claude-haiku-4-5", None, True),
        ("anthropic:claude-haiku-4-5", "low", False),
        ("anthropic:claude-opus-5", "none", False),
        ("openai-chat:qwen3", "high", True),
    ],
)
def test_a_temperature_is_sent_only_where_it_is_taken(name, reasoning, sent):
    assert ("temperature" in body_of(name, reasoning=reasoning, temperature=0)) == sent


def test_limits_and_levels_that_a_model_lacks_are_not_asked_for():
    assert body_of("anthropic:claude-haiku-4-5", max_tokens=500_000)["max_tokens"] == 64_000
    assert "reasoning" not in body_of("openai:gpt-4o", reasoning="high")


async def test_instructions_go_where_the_cache_covers_them(server):
    for name in ("gpt-6.3-astra", "gpt-6-luna"):
        await ask(server.model("openai", name))
    assert [(seen.instructions, "instructions" in seen.body) for seen in server.requests] == [
        ("Be brief.", False),
        ("Be brief.", True),
    ]


def test_chat_completions_turns_reasoning_off_beside_tools_and_says_so(caplog):
    tools = {"tools": [WEATHER]}
    assert body_of("openai-chat:gpt-6-luna", tools)["reasoning_effort"] == "none"
    assert "reasoning_effort" not in body_of("openai-chat:gpt-6-luna") | body_of("openai-chat:gpt-5.5", tools)
    assert "reasoning" not in body_of("openai-chat:openai/gpt-6-luna", tools, quirks="openrouter")
    assert not caplog.text
    assert body_of("openai-chat:gpt-5.5", tools, reasoning="high")["reasoning_effort"] == "none"
    assert "openai:gpt-5.5" in caplog.text


@pytest.mark.parametrize(
    ("name", "settings", "words", "fix"),
    [
        ("gpt-6-astra", {}, "Function tools are not supported", "write 'openai:gpt-6-astra'"),
        ("prod", {}, "To use function tools, use /v1/responses", "write 'openai:prod'"),
        ("prod", {"temperature": 0}, "Unsupported value: 'temperature'", "Drop `temperature`"),
        ("prod", {"max_tokens": 9}, "Use 'max_completion_tokens' instead.", "quirks='openai'"),
    ],
)
async def test_a_refusal_that_the_user_can_mend_says_how(server, name, settings, words, fix):
    server.script = in_turn(Raw(400, {"error": {"message": words}}))
    with pytest.raises(ModelError, match=fix):
        await ask(server.model("openai-chat", name, **settings), tools=[WEATHER])


@pytest.mark.parametrize(("api", "most"), [("openai-chat", 128), ("gemini", 512)])
async def test_too_many_tools_are_refused_before_anything_is_sent(server, api, most):
    with pytest.raises(ModelError, match=f"'desk' has {most + 1} tools.* takes {most} at most"):
        await ask(server.model(api), tools=[ToolSpec(f"t{n}", "", {}) for n in range(most + 1)])
    assert server.count == 0


@pytest.mark.parametrize("name", ["openai-chat:qwen3", "ollama:qwen3", "gemini:gemini-2.5-pro"])
def test_a_schema_is_enforced_with_tools_off_where_it_cannot_be_beside_them(name):
    body = body_of(name, {"withheld": [WEATHER], "tool_choice": "none", "output": OUTPUT})
    assert b"born" in encode(body) and "tools" not in body
    assert not connect([Model(name, base_url="http://127.0.0.1:1"), "openai:gpt-6-luna"]).typed_beside_tools
    assert connect("openai:gpt-6-luna").typed_beside_tools


@pytest.mark.parametrize(("words", "warned"), [(900, False), (9000, True)])
async def test_a_prompt_that_ollama_cut_is_warned_of(server, caplog, words, warned):
    with caplog.at_level(logging.WARNING):
        await ask(server.model("ollama", "qwen3"), instructions="rule " * words)
    assert ("OLLAMA_CONTEXT_LENGTH" in caplog.text) == warned
