"""One attempt through a vendor's SDK, which signs in (Azure, Bedrock, Vertex) and retries by its own settings.

The body is still segue's, and the reply is still read by segue's readers.
"""

import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._faults import Fault, refused
from ._json import given, load

if TYPE_CHECKING:
    from ._api import Api

CLIENTS = {
    "openai-chat": ("openai", "AsyncOpenAI or AsyncAzureOpenAI"),
    "openai": ("openai", "AsyncOpenAI or AsyncAzureOpenAI"),
    "ollama": ("openai", "AsyncOpenAI"),
    "anthropic": ("anthropic", "AsyncAnthropic, AsyncAnthropicBedrock or AsyncAnthropicVertex"),
    "gemini": ("google", "google.genai.Client"),
}
# The clouds' names for the version of Anthropic's API that segue writes. The SDK would claim its own, newer one.
_VERSIONS = {"AsyncAnthropicBedrock": "bedrock-2023-05-31", "AsyncAnthropicVertex": "vertex-2023-10-16"}
_SECRETS = ("api_key", "auth_token", "access_token", "token", "_azure_ad_token", "aws_secret_key", "aws_session_token")


def fits(prefix: str, client: Any) -> bool:
    packages = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    usable = hasattr(client, "aio") or inspect.iscoroutinefunction(getattr(client, "post", None))
    return usable and CLIENTS[prefix][0] in packages


class Sdk:
    def __init__(self, api: "Api", prefix: str, client: Any) -> None:
        self._api = api
        self._package = CLIENTS[prefix][0]
        self._client = client
        version = next((_VERSIONS[kind.__name__] for kind in type(client).__mro__ if kind.__name__ in _VERSIONS), None)
        self._fields = given(anthropic_version=version)
        self._headers = api.headers("") | {name.lower(): text for name, text in api.model.headers.items()}

    @property
    def secrets(self) -> list[str]:
        """What the client signs in with just now, so that it can be kept out of an error."""
        inner = getattr(self._client, "_api_client", self._client)
        holders = (inner, getattr(inner, "credentials", None), getattr(inner, "_credentials", None))
        return [key for each in holders for name in _SECRETS if isinstance(key := getattr(each, name, None), str)]

    async def send(self, payload: bytes, stream: bool, on_event: Callable[[Any], None]) -> None:
        source = self._google if self._package == "google" else self._posted
        async with aclosing(_guarded(source(load(payload), stream))) as events:
            async for event in events:
                on_event(event)

    async def _posted(self, body: dict[str, Any], stream: bool) -> AsyncGenerator[Any]:
        reply = await self._client.post(
            self._api.path(stream),
            cast_to=object,
            body=self._fields | body,
            options={"headers": dict(self._headers)},
            stream=stream,
            stream_cls=import_module(self._package).AsyncStream[object],
        )
        if not stream:
            yield reply
            return
        async with reply:
            async for event in reply:
                yield event

    async def _google(self, body: dict[str, Any], stream: bool) -> AsyncGenerator[Any]:
        # `extra_body` overwrites what the SDK builds, placeholder contents included.
        options = {"extra_body": body, "headers": dict(self._headers)}
        config = {"http_options": options, "automatic_function_calling": {"disable": True}}
        models = self._client.aio.models
        call = models.generate_content_stream if stream else models.generate_content
        reply = await call(model=self._api.name, contents=".", config=config)
        if not stream:
            yield reply.model_dump(mode="json", by_alias=True, exclude_none=True)
            return
        async with aclosing(reply):
            async for chunk in reply:
                yield chunk.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def close(self) -> None:
        """The client belongs to whoever made it."""


async def _guarded(events: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
    """Whatever the SDK or its sign-in library raises is this model's failure. The listener's errors are not."""
    try:
        async with aclosing(events):
            async for event in events:
                yield event
    except Exception as error:
        body = getattr(error, "body", None) or getattr(error, "details", None)
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if body:
            raise refused(body, status if isinstance(status, int) and status >= 400 else None) from None
        raise Fault(f"the client failed ({type(error).__name__}: {error})") from None
