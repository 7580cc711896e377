"""Retries, timeouts, proxies, keys and fallback, against servers on loopback."""

import asyncio
import gc
import subprocess
import sys
import traceback
import warnings
from types import SimpleNamespace

import pytest
import truststore

from segue import ContextTooLong, ModelError
from segue.models import Model, _body, _http, _remote
from segue.models._connect import connect
from tests.support.limits import LONG
from tests.support.ports import deaf_port
from tests.support.requests import ask, request, user
from tests.support.scripts import until
from tests.support.servers import APIS, KEY, ModelServer, Raw, in_turn
from tests.support.wire_replies import as_stream

HALF = as_stream([{"choices": [{"delta": {"content": "Half"}}]}])


def error(status, message="Try later", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(autouse=True)
def waits(monkeypatch, limits):
    """The delays between attempts, which are noted instead of slept."""
    noted = []

    async def sleep(seconds):
        noted.append(seconds)

    monkeypatch.setattr(_remote, "asyncio", SimpleNamespace(**{**vars(asyncio), "sleep": sleep}))
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return noted


@pytest.mark.parametrize(
    "fault",
    [
        *(error(status) for status in (408, 409, 429, 500, 529)),
        error(400, headers={"x-should-retry": "true"}),
        Raw(502, b"<html>Bad gateway</html>"),
        Raw(200, (HALF,), drop=True),
        Raw(200, HALF),
        Raw(200, as_stream([{"error": {"type": "overloaded_error", "message": "Overloaded"}}])),
    ],
)
async def test_a_passing_fault_is_tried_again_with_growing_delays(server, waits, fault):
    server.script = in_turn(fault, fault, "Whole.")
    assert (await ask(server.model("openai-chat"))).text == "Whole."
    assert 0.375 <= waits[0] <= 0.5 and 0.75 <= waits[1] <= 1


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [
        (error(503), 3),
        (error(400), 1),
        (error(503, headers={"x-should-retry": "false"}), 1),
        (error(429, code="insufficient_quota"), 1),
        (error(429, details=[{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}]), 1),
        (error(429, headers={"retry-after": "3600"}), 1),
    ],
)
async def test_attempts_end_when_no_more_could_help(server, fault, attempts):
    server.script = in_turn(fault)
    with pytest.raises(ModelError, match="Try later") as caught:
        await ask(server.model("openai"))
    assert (server.count, caught.value.status) == (attempts, fault.status)


async def test_the_servers_own_delay_is_obeyed(server, waits):
    server.script = in_turn(
        error(429, headers={"retry-after-ms": "1500", "retry-after": "9"}),
        error(429, headers={"Retry-After": "7"}),
        error(429, details=[{"retryDelay": "48s"}]),
        error(429, headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}),
        error(429, headers={"retry-after": "nan"}),
        "Done.",
    )
    await ask(server.model("gemini", retries=5))
    assert waits[:3] == [1.5, 7, 48] and 3 <= waits[3] <= 4 and 6 <= waits[4] <= 8


async def test_nothing_is_tried_again_once_the_listener_has_heard_text(server):
    server.script, heard = in_turn(Raw(200, HALF), "Whole."), []
    with pytest.raises(ModelError, match="cut off"):
        await ask([server.model("openai-chat"), server.model("anthropic")], on_text=heard.append)
    assert (heard, server.count) == (["Half"], 1)


async def test_text_is_heard_before_the_reply_ends_and_a_stalled_one_times_out(server, limits):
    server.script, heard = in_turn(Raw(200, (HALF, lambda: asyncio.sleep(60)))), []
    asking = asyncio.create_task(ask(server.model("openai-chat", timeout=LONG), on_text=heard.append))
    await until(lambda: heard)
    await limits.run_out()
    with pytest.raises(ModelError, match=f"timed out after {LONG} s.*timeout="):
        await asking
    assert heard == ["Half"]


async def test_the_listeners_own_error_is_not_blamed_on_the_model(server):
    with pytest.raises(KeyError):
        await ask(server.model("anthropic"), on_text={}.__getitem__)


async def test_a_list_falls_back_in_order_and_says_who_answered(server):
    server.script = lambda seen: "Here." if seen.api == "gemini" else error(400, f"No {seen.api}")
    models = [server.model(api) for api in APIS]
    reply = await ask(models)
    assert (reply.text, reply.model, [seen.api for seen in server.requests]) == ("Here.", models[-1].name, list(APIS))
    with pytest.raises(ModelError, match=r"(?s)all 2 models failed.*No openai-chat.*No openai\b"):
        await ask(models[:2])


@pytest.mark.parametrize(
    "message",
    [
        "Your input exceeds the context window of this model.",
        "This endpoint's maximum context length is 8192 tokens.",
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        "Input is too long for requested model.",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        "Please reduce the length of the messages or completion.",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
    ],
)
async def test_a_prompt_that_is_too_long_is_recognised_in_each_vendors_words(server, message):
    server.script = in_turn(error(400, message))
    with pytest.raises(ContextTooLong):
        await ask([server.model("openai-chat"), server.model("gemini")])


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "body", [b"", b"<html>Sign in</html>", b"{}", b"[1]", b'{"ok":true}', b"data: 1\n\n", b"[" * 9999]
)
async def test_what_is_not_a_reply_is_a_clear_failure(server, api, body):
    server.script = in_turn(Raw(200, body))
    with pytest.raises(ModelError, match="the reply "):
        await ask(server.model(api, retries=0))


async def test_a_reply_beyond_the_size_limit_is_refused(server, monkeypatch):
    monkeypatch.setattr(_body, "LIMIT", 2**20)
    server.script = in_turn("x" * 2**20)
    with pytest.raises(ModelError, match="larger than the limit of 1 MiB"):
        await ask(server.model("openai-chat"), [user("y" * 2**21)])


async def test_a_redirect_is_not_followed(server):
    with ModelServer() as elsewhere:
        server.script = in_turn(Raw(307, b"", {"location": f"{elsewhere.url}/v1/messages"}))
        with pytest.raises(ModelError, match="redirects to"):
            await ask(server.model("anthropic"))
    assert elsewhere.count == 0


async def test_no_secret_or_control_code_reaches_an_error(server):
    server.script = lambda seen: error(401, f"\x1b[2J{dict(seen.headers)} {seen.url}")
    address = f"{server.url}/v1?api-key=query-secret"
    model = server.model("openai", base_url=address, headers={"X-Auth": "Token header-secret"})
    with pytest.raises(ModelError, match="Check the key") as caught:
        await ask(model)
    shown = "".join(traceback.format_exception(caught.value)) + repr(model) + repr(connect(model))
    assert "***" in shown and not any(secret in shown for secret in (KEY, "query-secret", "header-secret", "\x1b"))


@pytest.mark.parametrize("api", APIS)
async def test_addresses_and_keys_come_from_the_vendors_variables(server, monkeypatch, api):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, f"{value}\n")
    await ask(f"{api}:model")
    assert any(value.endswith(KEY) for value in server.requests[0].headers.values())


async def test_a_server_of_ones_own_needs_no_key_and_a_corrected_key_is_picked_up(server, monkeypatch):
    server.script = lambda seen: "In." if "authorization" in seen.headers else error(401)
    provider = connect(server.model("openai-chat", api_key=None))
    with pytest.raises(ModelError, match="No key was sent: set OPENAI_API_KEY"):
        await provider.reply(request())
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert (await provider.reply(request())).text == "In."
    await provider.close()


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("openai:gpt-5", "OPENAI_API_KEY"),
        ("anthropic:claude-opus-5", "ANTHROPIC_API_KEY"),
        ("gemini:gemini-3-pro", "GEMINI_API_KEY"),
        (Model("openai-chat:llama", base_url="https://api.groq.com/openai/v1"), "GROQ_API_KEY"),
    ],
)
async def test_a_missing_key_names_its_variable_before_anything_is_sent(model, variable, monkeypatch):
    monkeypatch.setattr("segue.models._http.Http", None)
    if variable != "OPENAI_API_KEY":
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(ModelError, match=f"no API key. Set {variable}"):
        await ask(model)


async def test_a_wrong_address_names_the_fix(server, monkeypatch):
    with deaf_port() as port, pytest.raises(ModelError, match=r"was refused\. Check that the server is running"):
        await ask(Model("ollama:qwen3", base_url=f"http://127.0.0.1:{port}"))
    with pytest.raises(ModelError, match="no secure connection"):
        await ask(Model("ollama:qwen3", base_url=server.url.replace("http", "https")))
    server.script = in_turn(error(404))
    with pytest.raises(ModelError, match="usually ends with /v1"):
        await ask(server.model("openai-chat", base_url=server.url))
    monkeypatch.setenv("OPENAI_BASE_URL", "127.0.0.1:8080")
    with pytest.raises(ModelError, match="OPENAI_BASE_URL must be an address"):
        await ask("openai:gpt-5")


async def test_the_environments_proxy_is_used_unless_the_host_is_exempt(server, monkeypatch):
    with ModelServer(lambda seen: "Proxied.") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//dana:p%40ssword@"))
        assert (await ask(server.model("openai-chat"))).text == "Proxied."
        assert proxy.requests[0].url.startswith(server.url) and "proxy-authorization" in proxy.requests[0].headers
        with deaf_port() as port, pytest.raises(ModelError, match="That is the proxy"):
            monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{port}")
            await ask(server.model("openai-chat"))
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http", "socks5"))
        with pytest.raises(ModelError, match="not an http"):
            await ask(server.model("openai-chat"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert (await ask(server.model("openai-chat"))).text == "Hello."


async def test_hundreds_of_calls_are_in_flight_at_once(server):
    everyone = asyncio.Barrier(300)

    async def script(seen):
        await everyone.wait()
        return "Together."

    server.script, provider = script, connect(server.model("openai-chat", timeout=60, retries=0))
    replies = await asyncio.gather(*(provider.reply(request()) for _ in range(everyone.parties)))
    await provider.close()
    assert {reply.text for reply in replies} == {"Together."}


def test_a_provider_outlives_its_event_loops_and_reopens_after_close(server):
    provider = connect(server.model("anthropic"))

    async def twice():
        await provider.reply(request())
        await provider.close()
        return (await provider.reply(request())).text

    gc.collect()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        assert [asyncio.run(twice()) for _ in range(3)] == ["Hello."] * 3
        provider = None
        gc.collect()
    assert not [each for each in caught if issubclass(each.category, ResourceWarning)]


def test_connecting_loads_no_http_client_and_no_price_list():
    code = (
        "import sys; from segue.models._connect import connect; connect(['openai:a', 'gemini:b']);"
        "print({'aiohttp', 'genai_prices', 'openai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_on_macos_certificates_are_checked_against_the_keychain(monkeypatch):
    monkeypatch.setattr(_http, "sys", SimpleNamespace(platform="darwin"))
    context = _http._trust.__wrapped__()
    assert isinstance(context, truststore.SSLContext) and context.check_hostname
