"""The vendors' SDK clients as the transport, each pointed at the strict server."""

import base64
import json
import os
import struct
import zlib
from contextlib import asynccontextmanager

import pytest

from segue import ContextTooLong, DefinitionError, ModelError
from segue.models import Model
from tests.support.ports import deaf_port
from tests.support.requests import PARIS, WEATHER, ask, exchange, user
from tests.support.servers import KEY, MODELS, ModelServer, Raw, in_turn
from tests.support.wire_replies import Say, anthropic

pytestmark = pytest.mark.filterwarnings("ignore:Inheritance class AiohttpClientSession")  # google-genai's own


@asynccontextmanager
async def model_on(cloud, url):
    if cloud.startswith("azure"):
        from openai import AsyncAzureOpenAI

        api = "openai" if cloud == "azure-responses" else "openai-chat"
        client = AsyncAzureOpenAI(azure_endpoint=url, api_key=KEY, api_version="2025-04-01", max_retries=0)
    elif cloud.endswith("gemini"):
        from google.genai import Client
        from google.oauth2.credentials import Credentials

        vertex = {"vertexai": True, "project": "p", "location": "l", "credentials": Credentials(KEY)}
        api = "gemini"
        client = Client(http_options={"base_url": url}, **({"api_key": KEY} if cloud == "gemini" else vertex))
    else:
        from anthropic import AsyncAnthropicBedrock, AsyncAnthropicVertex

        api, shared = "anthropic", {"base_url": url, "max_retries": 0}
        if cloud == "bedrock":
            client = AsyncAnthropicBedrock(aws_access_key="id", aws_secret_key=KEY, aws_region="r", **shared)
        else:
            client = AsyncAnthropicVertex(access_token=KEY, project_id="p", region="r", **shared)
    async with getattr(client, "aio", client):
        yield Model(f"{api}:{MODELS[api]}", client=client)


def aws_frame(event):
    """One message of an AWS event stream."""
    names = {b":event-type": b"chunk", b":message-type": b"event"}
    headers = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(v)) + v for name, v in names.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def script(seen):
    say = Say("Looking.", [PARIS])
    if not seen.url.endswith("invoke-with-response-stream"):
        return say
    frames = b"".join(map(aws_frame, anthropic(seen, say, 1, seen.sign(1))[1]))
    return Raw(200, frames, {"content-type": "application/vnd.amazon.eventstream"})


@pytest.fixture(params=["azure-chat", "azure-responses", "bedrock", "vertex-claude", "vertex-gemini", "gemini"])
def cloud(request, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    if request.param == "bedrock":
        pytest.importorskip("boto3", reason="signing in to Bedrock needs boto3")
    return request.param


@pytest.mark.parametrize("listening", [False, True])
async def test_a_client_carries_calls_and_their_reasoning(cloud, listening):
    heard = []
    fields = {"tools": [WEATHER], "on_text": heard.append if listening else None}
    with ModelServer(script) as server:
        async with model_on(cloud, server.url) as model:
            reply = await ask(model, **fields)
            await ask(model, [user(), *exchange([PARIS], text=reply.text, opaque=reply.opaque)], **fields)
    assert (reply.text, [call.name for call in reply.calls]) == ("Looking.", ["get_weather"])
    assert (reply.tokens.input, heard) == (1000, ["Look", "ing."] * 2 if listening else [])
    seen = server.requests[-1]
    assert [message.role for message in seen.messages] == ["user", "assistant", "tool"]
    assert len(seen.signatures) == (cloud != "azure-chat")
    assert any(KEY in value or "Signature=" in value for value in seen.headers.values())


async def test_a_clients_errors_become_segues(cloud):
    refusal = Raw(400, {"error": {"code": 400, "message": f"prompt is too long for {KEY}"}})
    with ModelServer(in_turn(refusal)) as server, pytest.raises(ContextTooLong) as caught:
        async with model_on(cloud, server.url) as model:
            await ask(model)
    assert caught.value.status == 400 and KEY not in str(caught.value)


async def test_a_client_that_cannot_connect_is_a_model_error():
    with deaf_port() as port, pytest.raises(ModelError, match="Connection error"):
        async with model_on("azure-chat", f"http://127.0.0.1:{port}") as model:
            await ask(model)


def test_a_blocking_client_or_another_vendors_is_refused():
    from openai import AsyncOpenAI, OpenAI

    for name, kind in (("openai:gpt-5", OpenAI), ("anthropic:claude-opus-5", AsyncOpenAI)):
        with pytest.raises(DefinitionError, match="`client` must be Async"):
            Model(name, client=kind(api_key=KEY, base_url="http://127.0.0.1"))


@pytest.mark.parametrize(("cloud", "version"), [("bedrock", "bedrock-2023-05-31"), ("vertex", "vertex-2023-10-16")])
async def test_a_cloud_is_told_the_version_of_the_api_that_the_body_is_written_for(cloud, version):
    with ModelServer() as server:
        async with model_on(cloud, server.url) as model:
            await ask(model)
    assert (server.requests[0].version, server.requests[0].headers["anthropic-version"]) == (version, "2023-06-01")
