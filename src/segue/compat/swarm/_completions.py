"""Chat completions as plain dicts: from the user's client, or else over segue's own HTTP."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from inspect import isawaitable, iscoroutine
from queue import SimpleQueue
from typing import Any

from ..._kernel.codec import encode, repaired
from ..._kernel.errors import DefinitionError, ModelError
from ..._kernel.writes import Data
from ...models._api import Api
from ...models._chat import Chat, ChatReader
from ...models._model import Model
from ...models._protocol import Request
from ...models._quirks import Quirks
from ...models._remote import Remote
from ._portal import Portal

_OURS = ("sender", "tool_name")


def default_client() -> Any:
    """The vendor's client where it can be made, since programs catch its errors. None stands for segue's own."""
    return import_module("openai").OpenAI() if os.environ.get("OPENAI_API_KEY") and find_spec("openai") else None


def complete(client: Any, portal: Portal, body: Data) -> Iterator[Data]:
    """A whole completion, or the chunks of one."""
    if client is None:
        return _Direct(_for_the_wire(body)).events(portal)
    return events_of(create(client, body), body["stream"])


def create(client: Any, body: Data) -> Any:
    is_vendors = any(kind.__module__.partition(".")[0] == "openai" for kind in type(client).__mro__)
    return client.chat.completions.create(**(_for_the_wire(body) if is_vendors else body))


def events_of(reply: Any, stream: bool) -> Iterator[Data]:
    if isawaitable(reply):
        if iscoroutine(reply):
            reply.close()
        raise DefinitionError("Swarm(client=) takes a blocking client, such as openai.OpenAI(), and not an async one.")
    if not stream or isinstance(reply, dict) or isinstance(getattr(reply, "choices", None), list):
        yield as_data(reply)
        return
    try:
        yield from map(as_data, reply)
    finally:
        if close := getattr(reply, "close", None):
            close()


def _for_the_wire(body: Data) -> Data:
    """Without Swarm's own fields and the empty ones, which many compatible servers refuse."""
    messages = [
        {
            key: value
            for key, value in each.items()
            if key == "content" or (key not in _OURS and value not in (None, []))
        }
        for each in map(as_data, body["messages"])
    ]
    sent = {key: value for key, value in body.items() if value is not None and (key != "tool_choice" or body["tools"])}
    return {**sent, "messages": messages}


_FIELDS = ("choices", "message", "delta", "role", "content", "tool_calls", "index", "id", "type", "function", "name",
           "arguments")  # fmt: skip


def as_data(value: Any) -> Any:
    """A vendor's object, or a mock's imitation of one, as JSON values."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, dict):
        return {key: as_data(inner) for key, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_data(inner) for inner in value]
    if callable(dump := getattr(value, "model_dump_json", None)) and isinstance(text := dump(), str):
        return json.loads(text)
    # A `Mock` makes up any attribute that it is asked for, so only what was set, or leads to what was, counts.
    made = getattr(value, "__dict__", {}).get("_mock_children")
    names = [
        name for name in _FIELDS if (hasattr(value, name) if made is None else name in made or name in vars(value))
    ]
    return {name: as_data(getattr(value, name)) for name in names} or None


class _Verbatim(Chat):
    """Sends one body as it is."""

    body: Data

    def encode(self, request: Request) -> tuple[bytes, str]:
        return encode(repaired(self.body)), ""


class _Direct(Remote):
    """segue's transport, with its variables, retries and errors, overheard for the raw events."""

    def __init__(self, body: Data) -> None:
        name = f"openai-chat:{body['model']}"
        super().__init__(name, Model(name))
        self._body = body
        self._heard: SimpleQueue[Data | None] = SimpleQueue()
        self._begun = False

    @cached_property
    def _api(self) -> Api:
        usual = super()._api
        api = _Verbatim(usual.name, usual.model, usual.quirks, usual.source)
        api.body, api.reader = self._body, self._overhearing  # type: ignore[assignment,misc]
        return api

    def _overhearing(self, quirks: Quirks) -> ChatReader:
        if self._begun:  # a second attempt would repeat what the caller has been given
            raise ModelError(f"{self.name}: the reply was cut off. Run it again.")
        reader = ChatReader(quirks)
        check = reader.read

        def read(event: Data) -> None:
            check(event)
            self._begun = True
            self._heard.put(event)

        reader.read = read  # type: ignore[method-assign]
        return reader

    def events(self, portal: Portal) -> Iterator[Data]:
        reply = portal.start(self.reply(Request("", "", [])))
        reply.add_done_callback(lambda _: self._heard.put(None))
        try:
            yield from iter(self._heard.get, None)
            if reply.result().finish == "malformed":
                raise ModelError(f"{self.name}: the server could not read a call. {reply.result().text}")
        finally:
            reply.cancel()
