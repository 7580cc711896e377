"""A strict model server on loopback, which speaks all four APIs and refuses what their vendors refuse.

    with ModelServer(lambda seen: "Hello") as server:
        runtime = Runtime(desk, model=server.model("anthropic"))

The script gets a `Seen`. It returns text, a list of `(name, arguments)`, a `Say`, or a `Raw` HTTP reply, and may be
async. The server has a thread of its own, so any event loop or process can use it. An illegal request gets a 400,
and fails the test when the server is closed.
"""

import asyncio
import inspect
import re
import threading
import traceback
from dataclasses import dataclass, field

from aiohttp import web

from segue.models import Model
from tests.support.wire_replies import WRITERS, Say, as_stream
from tests.support.wire_rules import READERS, Seen, decode, encode

KEY = "test-key-0123456789"
MODELS = {
    "openai-chat": "gpt-4.1-mini",
    "openai": "gpt-5",
    "anthropic": "claude-haiku-4-5",
    "gemini": "gemini-3-pro-preview",
}
APIS = tuple(MODELS)
ROUTES = {
    "openai-chat": r"/chat/completions$",
    "openai": r"/responses$",
    "anthropic": r"/v1/messages$|/anthropic/models/(?P<model>.+):\w*[rR]awPredict$|^/model/(?P<bedrock>.+)/invoke",
    "gemini": r"/models/(?P<model>.+):(?P<stream>stream)?[gG]enerateContent$",
}


@dataclass
class Raw:
    """An HTTP reply. `body` is JSON, bytes, or a tuple of steps: bytes to send, or async functions to await."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    drop: bool = False
    """Break the connection instead of ending the reply."""


def in_turn(*replies):
    """A script that gives these replies in order, and then repeats the last."""
    left = list(replies)
    return lambda seen: left.pop(0) if len(left) > 1 else left[0]


class ModelServer:
    def __init__(self, script=lambda seen: "Hello.", *, reasoning=True, strict=True, remember=True):
        self.script = script
        self.reasoning = reasoning
        self.strict = strict
        self.remember = remember
        self.requests: list[Seen] = []
        self.illegal: list[str] = []
        self.count = 0

    def model(self, api, name=None, **settings):
        address = self.url + ("/v1" if api.startswith("openai") else "")
        return Model(f"{api}:{name or MODELS[api]}", **{"base_url": address, "api_key": KEY, **settings})

    @property
    def environment(self):
        """The vendors' variables, pointed here."""
        urls = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url, "GOOGLE_GEMINI_BASE_URL": self.url}
        return urls | dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), KEY)

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), daemon=True)
        self._thread.start()
        assert ready.wait(30)
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(30)
        assert not self.illegal, self.illegal[0]

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        ready.set()
        await self._stop.wait()
        await runner.cleanup()

    async def _handle(self, request):
        routes = ((api, found) for api, route in ROUTES.items() if (found := re.search(route, request.path)))
        api, found = next(routes, (None, None))
        if api is None:
            return web.json_response({"error": {"message": f"no such path: {request.path}"}}, status=404)
        body, named = decode(await request.read()), found.groupdict()
        model = named.get("model") or named.get("bedrock") or body["model"]
        if version := body.pop("anthropic_version", None):  # Bedrock and Vertex move the model to the path
            body["model"] = model
        seen = Seen(api, model, body, bool(body.get("stream") or named.get("stream")), request.headers)
        seen.url, seen.version = str(request.url), version
        self.count = serial = self.count + 1
        if self.remember:
            self.requests.append(seen)
        try:
            if self.strict:
                READERS[api](seen)
            reply = self.script(seen)
            reply = await reply if inspect.isawaitable(reply) else reply
        except Exception as error:
            self.illegal.append(f"{api}: {traceback.format_exc()}\n{encode(body)[-3000:]}")
            reply = Raw(400, {"error": {"type": "invalid_request_error", "message": str(error)}})
        return await _sent(request, reply if isinstance(reply, Raw) else self._written(seen, reply, serial))

    def _written(self, seen, reply, serial):
        say = Say(reply) if isinstance(reply, str) else Say("", reply) if isinstance(reply, list) else reply
        whole, events = WRITERS[seen.api](seen, say, serial, seen.sign(serial) if self.reasoning else None)
        return Raw(200, as_stream(events), {"content-type": "text/event-stream"}) if seen.stream else Raw(200, whole)


async def _sent(request, raw):
    headers = {"content-type": "application/json", **raw.headers}
    if not isinstance(raw.body, tuple):
        body = raw.body if isinstance(raw.body, bytes) else encode(raw.body)
        return web.Response(status=raw.status, body=body, headers=headers)
    response = web.StreamResponse(status=raw.status, headers=headers)
    await response.prepare(request)
    for step in raw.body:
        await (response.write(step) if isinstance(step, bytes) else step())
    if raw.drop:
        request.transport.close()
    return response
