"""Names, settings and prices."""

from types import SimpleNamespace

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from segue import DefinitionError
from segue.models import Model, Reply, Tokens, _prices
from segue.models._connect import connect, forced_choice
from segue.models._quirks import QUIRKS, quirks_of
from tests.support.requests import ask


class Echo:
    name = "echo"

    async def reply(self, request):
        return Reply(request.messages[-1].text)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("antropic:claude-opus-5", "Did you mean 'anthropic:claude-opus-5'"),
        ("openai_chat:qwen3", "Did you mean 'openai-chat:qwen3'"),
        ("gpt-5", "Did you mean 'openai:gpt-5'"),
        ("ofline", "Did you mean 'offline'"),
        ("ollama:", "Write 'ollama:NAME'"),
        ([], "list of models is empty"),
        (print, "an object with `name`"),
    ],
)
def test_a_wrong_name_is_refused_with_a_suggestion(model, words):
    with pytest.raises(DefinitionError, match=words):
        connect(model)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("base_url", "localhost:8080"),
        ("base_url", "http://dana:secret@127.0.0.1"),
        ("base_url", "http://127.0.0.1:port"),
        ("base_url", "http://two..dots"),
        ("headers", {"X Team": "desk"}),
        ("api_key", "secret\nsecret"),
        ("headers", {"X-Key": "secret\n"}),
        ("extra", {"a": object()}),
        ("max_tokens", 0),
        ("temperature", float("nan")),
        ("reasoning", True),
        ("tool_choice", ""),
        ("timeout", None),
        ("retries", -1),
        ("quirks", "vlm"),
        ("concurrency", 0),
        ("per_minute", 0),
        ("price", (1, -1)),
        ("strict", None),
        ("client", object()),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(setting, value):
    with pytest.raises(DefinitionError, match=f"`{setting}` must be") as caught:
        Model("openai:gpt-5", **{setting: value})
    assert "secret" not in str(caught.value)


def test_a_model_cannot_be_changed():
    extra = {"metadata": {"team": "desk"}}
    model = Model("openai:gpt-5", extra=extra)
    extra["metadata"]["team"] = "other"
    with pytest.raises(AttributeError):
        model.temperature = 1
    assert model.extra == {"metadata": {"team": "desk"}}


def test_a_provider_of_ones_own_takes_a_tool_choice():
    echo = Echo()
    model = Model(echo, tool_choice="required")
    assert connect(model) is connect(echo) is echo
    assert [forced_choice(each) for each in (model, ["openai:gpt-5", model], echo)] == ["required", "required", None]


async def test_a_list_falls_back_from_any_error_of_ones_own_provider():
    reply = await ask([SimpleNamespace(name="broken", reply=lambda request: 1 / 0), Echo()])
    assert (reply.text, reply.model) == ("Hello", "echo")


def test_only_models_with_known_prices_are_priced():
    gateway = Model("openai-chat:gpt-4.1-mini", base_url="http://127.0.0.1:4000/v1")
    assert connect([gateway, "anthropic:claude-haiku-4-5", "gemini:gemini-2.5-flash"]).priced
    assert not any(connect(each).priced for each in ("openai:nobody", "ollama:gpt-4.1-mini", [gateway, Echo()]))


@pytest.mark.parametrize("scale", [1, 1000])
def test_costs_equal_the_price_librarys_own(scale):
    tokens = Tokens(900 * scale, 70 * scale, cached=300 * scale, cache_written=200 * scale, reasoning=30 * scale)
    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
        output_reasoning_tokens=tokens.reasoning,
    )
    for vendor in get_snapshot().providers:
        if vendor.id in ("openai", "anthropic", "google", "mistral", "deepseek", "groq", "perplexity"):
            for model in vendor.models:
                theirs = model.calc_price(usage, vendor).total_price
                assert _prices.cost(model, tokens) == pytest.approx(float(theirs)), model.id


def test_quirks_go_by_setting_then_host_then_name():
    assert quirks_of("openai-chat", "gpt-5", "api.groq.com", "vllm") == QUIRKS["vllm"]
    assert quirks_of("openai-chat", "gpt-5", "api.groq.com").host == "groq.com"
    assert quirks_of("openai-chat", "gpt-5", "notgroq.com").host == "openai.com"
    assert quirks_of("openai-chat", "gpt-oss-20b", "127.0.0.1").host == ""
    assert quirks_of("openai-chat", "anthropic/claude-opus-5", "openrouter.ai").binds_reasoning
