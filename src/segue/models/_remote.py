"""A model behind an HTTP API: encode, send, read, try again after a passing fault, and explain a failure."""

import asyncio
import random
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, parse_qsl, urlsplit

from msgspec.structs import replace

from .._kernel.content import Media
from .._kernel.errors import AttachmentRefused, ContextTooLong, ModelError
from .._kernel.messages import Tokens, Wait
from . import _hosted, _prices
from ._address import ADDRESS, VENDORS, from_environment, ollama_host, parse
from ._anthropic import Anthropic
from ._api import Api
from ._chat import Chat
from ._families import CURRENT
from ._faults import Fault
from ._gemini import Gemini
from ._json import dump, load
from ._limits import gate_for
from ._model import Model, split_name
from ._protocol import Reply, Request
from ._quirks import quirks_of
from ._reader import Result, log
from ._reading import Reading
from ._responses import Responses
from ._sdk import Sdk

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

    from ._http import Http

APIS: dict[str, type[Api]] = {
    "openai-chat": Chat,
    "ollama": Chat,
    "openai": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
}
FIRST_DELAY, LAST_DELAY, LONGEST_WAIT = 0.5, 8.0, 60.0
MOST_CROWDED = 20
"""How often a call may be crowded out by others, before that counts against its `retries`."""
MOST_PARTS = 20
"""How many requests one reply may take, when the server pauses it."""
_SECRET_NAME = re.compile("key|auth|token|secret|cookie|sig|code", re.IGNORECASE)


@dataclass
class _Call:
    """One reply in the making, over all of its parts and attempts."""

    request: Request
    transport: "Http | Sdk"
    results: list[Result] = field(default_factory=list)
    spent: list[Tokens] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)


@dataclass
class _Tries:
    """What is left of one request's further attempts."""

    retries: int
    crowded: int
    made: int = 0
    _backoff: float = FIRST_DELAY

    def delay(self, fault: Fault, crowded: bool, alone: bool, longest: float) -> float | None:
        """The seconds to wait before the next attempt, or None if there is to be none."""
        self.made += 1
        named = fault.delay if fault.delay is not None and fault.delay >= 0 else None
        if not fault.passing or (named or 0) > longest:
            return None
        if crowded and self.crowded:
            self.crowded -= 1
            if not alone:  # the gate holds it until another call ends
                return named or 0.0
        elif self.retries:
            self.retries -= 1
        else:
            return None
        backoff, self._backoff = self._backoff, min(2 * self._backoff, LAST_DELAY)
        return backoff * random.uniform(0.75, 1) if named is None else named


class Remote:
    """The environment is read at the first call, and again after a key was missing or wrong."""

    def __init__(self, name: str, model: Model) -> None:
        self.name = name
        self._prefix, self._model_name = split_name(name)
        self._vendor = VENDORS[self._prefix]
        self._model = model
        self._transport: Http | Sdk | None = None
        self._key = ""
        self._rejected = False
        self._loaded = False
        self._warned = False
        self._server: Hashable = id(model.client)
        """Whose rate limit this model's calls count against."""

    def __repr__(self) -> str:
        return f"<provider {self.name}>"

    @property
    def priced(self) -> bool:
        try:
            return bool(self._model.price) or self._prices is not None
        except Fault as fault:
            raise ModelError(f"{self.name}: {fault}.") from None

    @property
    def typed_beside_tools(self) -> bool:
        with suppress(Fault):  # a bad address is reported by the call
            return self._api.quirks.schema in ("with_tools", "never")
        return True

    @property
    def most_tools(self) -> int | None:
        """By the environment as it is now. A fresh provider is asked, so that this one reads it at its first call."""
        with suppress(Fault):
            return Remote(self.name, self._model)._api.quirks.most_tools
        return None

    async def reply(self, request: Request) -> Reply:
        try:
            transport = await self._connected()
            payload, fingerprint = self._api.encode(request)
        except Fault as fault:
            raise ModelError(f"{self.name}: {fault}.") from None
        call = _Call(request, transport)
        results = call.results
        results.append(await self._part(call, payload))
        while results[-1].resume and len(results) < MOST_PARTS:
            results.append(await self._part(call, dump(self._api.resumed(load(payload), results))))
        if self._api.quirks.cuts_prompts and not self._warned:
            self._warn_if_cut(request, call.spent[-1].input)
        reply = self._api.reply(results, fingerprint, _prices.total(call.spent))
        served = results[-1].model
        renamed = isinstance(served, str) and served not in ("", self._model_name)
        return replace(reply, model=f"{self._prefix}:{served:.200}" if renamed else "", waits=tuple(call.waits))

    async def _part(self, call: "_Call", payload: bytes) -> Result:
        """One request, which waits for its turn and is tried again after each passing fault."""
        model, name = self._model, self._model_name
        tries = _Tries(0 if isinstance(call.transport, Sdk) else model.retries, MOST_CROWDED if model.retries else 0)
        while True:
            gate = gate_for(self._server, name, model.concurrency, model.per_minute)
            if waited := await gate.enter(name, again=bool(tries.made)):
                call.waits.append(Wait(round(waited, 3)))
            try:
                reading = Reading(self._api, call.request.on_text, any(result.text for result in call.results))
                outcome = await self._attempt(call.transport, payload, reading)
                call.spent.append(self._charged(reading.tokens()))
                if isinstance(outcome, Result):
                    gate.answered(name)
                    return outcome
                if outcome.bad_call:
                    return Result(self._cleaned(outcome, call.transport), [], "malformed")
                kind = self._kind(outcome, call.request, len(payload))
                limited = outcome.status == 429 and outcome.passing
                crowded = limited and gate.refused(name)
                delay = tries.delay(outcome, crowded, gate.alone, min(LONGEST_WAIT, model.timeout))
                if delay is None or kind is not ModelError or reading.spoken:
                    raise self._failure(kind, outcome, call, tries.made)
                call.waits.append(Wait(round(delay, 3), self._cleaned(outcome, call.transport)[:200]))
                if limited and gate.alone:  # by keeping the only place, this call makes every other wait with it
                    await asyncio.sleep(delay)
                    continue
            finally:
                gate.leave(name)
            if delay:
                await asyncio.sleep(delay)

    def _failure(self, kind: type[ModelError], fault: Fault, call: "_Call", attempts: int) -> ModelError:
        self._rejected = fault.status in (401, 403)
        tries = f" Tried {attempts} times." if attempts > 1 else ""
        said = f"{self._cleaned(fault, call.transport)}.{tries}{self._advice(fault, call.request)}"
        where = self._address[0].netloc
        return kind(f"{self.name} at {where}: {said}", status=fault.status, tokens=_prices.total(call.spent))

    def _charged(self, tokens: Tokens) -> Tokens:
        if self._model.price:
            return _prices.at_price(tokens, self._model.price)
        if tokens.usd or not (tokens.input or tokens.output) or not (prices := self._prices):
            return tokens
        return replace(tokens, usd=_prices.cost(prices, tokens))

    def _kind(self, fault: Fault, request: Request, size: int) -> type[ModelError]:
        attached = sum(len(part.data) for each in request.messages for part in each.parts if isinstance(part, Media))
        if attached and fault.blames_attachment(self._model_name, mostly_attachments=attached * 2 > size):
            return AttachmentRefused
        return ContextTooLong if fault.too_long else ModelError

    def _warn_if_cut(self, request: Request, read: int) -> None:
        words = " ".join([request.instructions, *(message.text for message in request.messages)]).split()
        least = max(len(words), sum(map(len, words)) // 5)  # no common tokenizer needs fewer tokens
        if least > max(read, 2048) and read:
            self._warned = True
            log.warning(
                "%s read %d tokens of a prompt that has %d or more, and dropped the rest. Start Ollama with a larger "
                "OLLAMA_CONTEXT_LENGTH, such as 64000, or set Compaction(tokens=) below its context",
                *(self.name, read, least),
            )

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()

    async def _attempt(self, transport: "Http | Sdk", payload: bytes, reading: Reading) -> Result | Fault:
        seconds = self._model.timeout
        try:
            async with asyncio.timeout(seconds):
                await transport.send(payload, reading.on_text is not None, reading.read)
            return reading.result()
        except TimeoutError:
            return Fault(f"timed out after {seconds:g} s. Allow more with Model(..., timeout=)", passing=True)
        except Fault as fault:
            return fault

    @cached_property
    def _address(self) -> tuple[SplitResult, str]:
        """The address, and the variable that it came from."""
        if self._model.client is not None:
            return urlsplit(str(getattr(self._model.client, "base_url", self._vendor.url))), ""
        variable, value = "", self._model.base_url
        if not value:
            variable, value = from_environment(self._vendor.url_variables)
        url = parse(ollama_host(value) if variable == "OLLAMA_HOST" else value or self._vendor.url)
        if url is None:
            raise Fault(f"{variable} must be {ADDRESS}")
        if self._prefix == "ollama" and not url.path.rstrip("/").endswith("/v1"):
            url = url._replace(path=url.path.rstrip("/") + "/v1")
        return url, variable

    @cached_property
    def _api(self) -> Api:
        host = self._address[0].hostname or ""
        quirks = quirks_of(self._prefix, self._model_name, host, self._model.quirks)
        return APIS[self._prefix](self._model_name, self._model, quirks, f"{self.name} at {host}")

    @cached_property
    def _prices(self) -> "ModelInfo | None":
        url = self._address[0]
        address = f"{url.scheme}://{url.netloc}{url.path}"
        return _prices.find(self._model_name.removeprefix("models/"), address) if self._api.quirks.billed else None

    @property
    def _key_variables(self) -> tuple[str, ...]:
        """Another vendor's server gets that vendor's key. OpenAI's goes there only beside OPENAI_BASE_URL."""
        own = self._api.quirks.key_variable
        if not own:
            return self._vendor.key_variables
        return (own, *self._vendor.key_variables) if self._address[1] else (own,)

    async def _connected(self) -> "Http | Sdk":
        if not self._loaded:
            await asyncio.to_thread(self._load)  # most of a second of imports, which would stall every conversation
            self._loaded = True
        if self._model.client is not None:
            self._transport = self._transport or Sdk(self._api, self._prefix, self._model.client)
        elif self._transport is None or self._rejected:
            self._rejected = False
            if (key := self._find_key()) != self._key or self._transport is None:
                from ._http import Http

                headers = self._api.headers(key) | {name.lower(): text for name, text in self._model.headers.items()}
                self._key, self._transport = key, Http(self._api, self._address[0], headers)
                keys = [key, *self._other_keys]
                self._server = (self._address[0].netloc, sha256(dump(keys)).digest())
        return self._transport

    def _load(self) -> None:
        import_module("._http", __package__)
        self._prices  # noqa: B018

    def _find_key(self) -> str:
        if self._model.api_key is not None:
            return self._model.api_key.strip()
        variable, key = from_environment(self._key_variables)
        if not (key.isascii() and key.isprintable()):
            raise Fault(f"{variable} holds characters that no key has. Copy the key again")
        host = self._address[0].hostname or ""
        hosted = host == urlsplit(self._vendor.url).hostname or host.endswith(self._api.quirks.host or " ")
        if not key and hosted and self._vendor.needs_key and not self._model.headers:
            raise Fault(f"there is no API key. Set {self._key_variables[0]}, or pass Model(..., api_key=)")
        return key

    @property
    def _other_keys(self) -> list[str]:
        named = [*self._model.headers.items(), *parse_qsl(self._address[0].query)]
        return [text.rpartition(" ")[2] for name, text in named if _SECRET_NAME.search(name)]

    def _cleaned(self, fault: Fault, transport: "Http | Sdk") -> str:
        """The fault's words, with no secret and no control code."""
        secrets = [self._key, *self._other_keys, *transport.secrets, *_hosted.secrets(self._model.hosted, _SECRET_NAME)]
        said = str(fault)
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) > 5:  # anything shorter is a placeholder, and would be found inside ordinary words
                said = said.replace(secret, "***")
        return " ".join("".join(each if each.isprintable() else " " for each in said[:1500]).split()).rstrip(".")

    def _advice(self, fault: Fault, request: Request) -> str:
        quirks = self._api.quirks
        responses_only = (
            request.tools and quirks.reasons_beside_tools == "never" and "none" not in (quirks.efforts or ())
        )
        if self._prefix == "openai-chat" and ("v1/responses" in str(fault) or (responses_only and fault.status == 400)):
            return f" This model needs the Responses API: write 'openai:{self._model_name}'."
        if fault.status == 401 and self._model.client is None:
            where = "`api_key`" if self._model.api_key is not None else self._key_variables[0]
            return f" Check the key in {where}." if self._key else f" No key was sent: set {where}."
        if fault.status == 404 and self._prefix == "ollama":
            return f" If the model is not installed, run: ollama pull {self._model_name}"
        if fault.status == 404:
            bare = self._prefix.startswith("openai") and not self._address[0].path.strip("/")
            current = f" A current model is {CURRENT[self._prefix]!r}." if self._prefix in CURRENT else ""
            return f" Check the model's name and the address{', which usually ends with /v1' if bare else ''}.{current}"
        if fault.status in (400, 422, 500) and not fault.too_long and (fix := fault.remedy(self._model)):
            return fix
        if fault.passing and fault.delay is not None and fault.delay >= 1:
            return f" The server asks for a wait of {fault.delay:.0f} s."
        return ""
