"""The line to an agent that runs elsewhere. Every request goes to the one origin that was declared."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cache
from time import monotonic
from typing import Any, cast

import httpx
from a2a import types as wire
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.client.errors import A2AClientError, AgentCardResolutionError
from a2a.utils import errors

from .._kernel.errors import DefinitionError, ModelError, describe
from ..models._address import ADDRESS, parse
from ._progress import Progress

MAX_BYTES = 48 * 2**20
"""Of one response, which leaves room for the base64 of the largest result."""
PATIENCE = 30.0
"""Seconds for which the agent may be out of reach while its task is followed."""
_CARD_SECONDS = 300.0
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_SHORTEST_SECRET = 8
_tls = cache(httpx.create_ssl_context)

Updates = AsyncGenerator[Progress, None]


class Refused(ModelError):
    """The agent asked for, or sent, what segue does not take. Asking again would not help."""


class Elsewhere(Refused):
    """A request for another origin, which was not made."""


class _Capped(httpx.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_BYTES:
                raise Refused(f"its response is over the limit of {MAX_BYTES // 2**20} MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _origin(address: str | httpx.URL) -> tuple[str, bytes] | None:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(address)
        return None if url.userinfo else (url.scheme, url.netloc)
    return None


def turned_away(error: Exception) -> bool:
    """Whether the request is known not to have been acted on."""
    cause = error.__cause__
    if isinstance(cause, httpx.HTTPStatusError) and isinstance(error, A2AClientError):
        return 400 <= cause.response.status_code < 500
    unsure = (A2AClientError, errors.InternalError, errors.InvalidAgentResponseError)
    refused = (
        isinstance(error, errors.A2AError) and type(error) is not errors.A2AError and not isinstance(error, unsure)
    )
    return refused or _never_connected(error)


def _never_connected(error: Exception) -> bool:
    return isinstance(error.__cause__, (httpx.ConnectError, httpx.ConnectTimeout))


class Peer:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        parsed = parse(url) if isinstance(url, str) else None
        if parsed is None or parsed.query or parsed.fragment or _origin(url.strip()) is None:
            raise DefinitionError(f"remote() takes {ADDRESS} and no query. Put credentials in headers=.")
        for name, value in headers.items():
            if not (isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
                raise DefinitionError("remote(): each key of headers= must be a header's name, with no colon or space.")
            if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
                raise DefinitionError(f"remote(): the value of the header {name!r} must be one line of ASCII text.")
        self.url, self.timeout = url.strip().rstrip("/"), timeout
        self._headers = {name: value.strip() for name, value in headers.items()}
        words = {word for value in self._headers.values() for word in (value, value.rpartition(" ")[2])}
        self._secrets = sorted((word for word in words if len(word) >= _SHORTEST_SECRET), key=len, reverse=True)
        self._card: tuple[float, wire.AgentCard] | None = None

    def scrubbed(self, text: str) -> str:
        """A server may quote the headers that it was sent."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def explain(self, error: BaseException) -> str:
        return self.scrubbed(describe(error)).partition("\nFor more information")[0][:2000]

    async def _check_request(self, request: httpx.Request) -> None:
        if _origin(request.url) != _origin(self.url):
            raise Elsewhere(f"it redirects to {request.url.host[:200]!r}, and only its own origin is followed")

    async def _check_response(self, response: httpx.Response) -> None:
        if response.headers.get("content-encoding", "identity") != "identity":  # Its true size could be any.
            raise Refused("its response is compressed, which was not asked for")
        if response.status_code == 303 and response.request.method == "POST":  # It may have been acted on.
            raise Refused("it answers with a redirect")
        response.stream = _Capped(response.stream)

    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            headers={**self._headers, "Accept-Encoding": "identity"},
            timeout=httpx.Timeout(self.timeout, connect=10),
            verify=_tls(),
            trust_env=False,
            follow_redirects=True,
            event_hooks={"request": [self._check_request], "response": [self._check_response]},
        )

    async def card(self) -> wire.AgentCard:
        """Its card, with only the interfaces that may be used."""
        if self._card is None or monotonic() > self._card[0]:
            base, _, last = self.url.rpartition("/")
            async with self._http() as http:
                where = (base, last) if httpx.URL(self.url).path.endswith(".json") else (self.url,)
                try:
                    card = await A2ACardResolver(http, *where).get_agent_card()
                except AgentCardResolutionError as error:
                    if error.status_code != 404:
                        raise
                    raise Refused(
                        "it has no card there. Give remote() the card's address, which usually ends in "
                        "/.well-known/agent-card.json, and not that of an endpoint such as /a2a"
                    ) from None
            offered = [each for each in card.supported_interfaces if each.protocol_binding in _BINDINGS]
            own = [each for each in offered if _origin(each.url) == _origin(self.url)]
            if not own:
                names = f"it names {offered[0].url[:200]!r}" if offered else "it names none"
                raise Refused(
                    f"its card has no JSON-RPC or HTTP interface with the scheme, host and port of {self.url} "
                    f"({names}). If you trust that address, give it to remote()"
                )
            kept = wire.AgentCard(capabilities=card.capabilities, supported_interfaces=own)
            self._card = (monotonic() + _CARD_SECONDS, kept)
        return self._card[1]

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        card = await self.card()
        async with self._http() as http:
            yield ClientFactory(ClientConfig(httpx_client=http, supported_protocol_bindings=_BINDINGS)).create(card)

    async def get(self, task: str) -> Progress:
        async with self._client() as client:
            return Progress(await client.get_task(wire.GetTaskRequest(id=task)))

    async def send(self, message: wire.Message, asked: Progress | None) -> Updates:
        """The task at each update, from when it has taken the message in. `asked` is the task that this answers."""
        request, progress = wire.SendMessageRequest(message=message), Progress(asked.task if asked else None)
        # A reply that came at once could still show the question that is being answered.
        request.configuration.return_immediately = asked is None and not (await self.card()).capabilities.streaming
        async with self._client() as client, aclosing(cast(Any, client.send_message(request))) as events:
            stale = asked is not None
            async for event in events:
                progress.take(event)
                if not (stale := stale and asked is not None and progress.task.status == asked.task.status):
                    yield progress
        if stale:
            yield progress

    async def _watch(self, task: str) -> Updates:
        yield (progress := await self.get(task))
        if (await self.card()).capabilities.streaming:
            request = wire.SubscribeToTaskRequest(id=task)
            async with self._client() as client, aclosing(cast(Any, client.subscribe(request))) as events:
                with suppress(errors.UnsupportedOperationError, errors.InvalidParamsError):  # It has just ended.
                    async for event in events:
                        progress.take(event)
                        yield progress

    async def follow(self, task: str, live: Updates | None, show: Callable[[Progress], None]) -> Progress:
        """Wait until the task ends or asks. This only reads, so it may be done any number of times."""
        delay, failing = 0.05, None
        while True:
            try:
                async with aclosing(live or self._watch(task)) as updates:
                    async for progress in updates:
                        failing = None
                        show(progress)
                        if progress.state != "working":
                            return progress
            except (A2AClientError, errors.InternalError):
                failing = failing or monotonic()
                if monotonic() - failing > PATIENCE:
                    raise
            await asyncio.sleep(delay)
            live, delay = None, min(delay * 1.5, 2.0)

    async def cancel(self, task: str, context: str) -> None:
        """With no `task`, whatever is open in the context."""
        async with self._client() as client:
            ids = [task]
            if not task:
                listed = (await client.list_tasks(wire.ListTasksRequest(context_id=context))).tasks
                ids = [each.id for each in listed if each.context_id == context and Progress(each).is_open]
            for id in ids:
                with suppress(errors.TaskNotCancelableError):
                    await client.cancel_task(wire.CancelTaskRequest(id=id))
