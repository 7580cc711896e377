"""Models that a function chooses for each call, and the providers that are kept for them."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import fields
from typing import Any, TypeAlias

import msgspec

from .._kernel.errors import DefinitionError
from ..models._connect import Fallback, connect, forced_choice
from ..models._families import EXAMPLE
from ..models._model import Model, ModelLike
from ..models._protocol import Provider, Reply, Request
from .context import Context

MAX_KEPT = 256
ModelChoice: TypeAlias = ModelLike | Callable[[Context], ModelLike | Awaitable[ModelLike]]
"""A model, or a function that gives one before each call."""
Tune: TypeAlias = Callable[[Model], Model]


def is_function(model: Any) -> bool:
    return callable(model) and not isinstance(model, (type, Provider))


def tuned(model: ModelLike, tune: Tune | None) -> list[Model]:
    listed: Any = model if isinstance(model, list | tuple) else [model]
    models = [each if isinstance(each, Model) else Model(each) for each in listed]
    if tune is not None:
        models = list(map(tune, models))
    if not all(isinstance(each, Model) for each in models):
        raise DefinitionError("tune= must return a Model, as in dataclasses.replace(model, temperature=0).")
    return models


class Choice:
    """Stands where a provider would, until a call has its own."""

    name = "(chosen for each call)"
    priced = True
    """A price is looked for at each call."""

    def __init__(self, fn: Callable[[Context], Any], tune: Tune | None, pool: "Pool") -> None:
        self.fn, self._tune, self._pool = fn, tune, pool

    async def reply(self, request: Request) -> Reply:
        raise DefinitionError("model= is a function of the context, so it serves only calls in a conversation.")

    def fix(self, provider: Provider) -> None:
        """Give this provider to every call, as it is, and ask the function nothing."""
        self.fn, self._tune = lambda context: provider, None

    def take(self, model: Any) -> "Chosen":
        """The provider for what the function gave."""
        if not model or inspect.isroutine(model) or not isinstance(model, (str, Model, Provider, list, tuple)):
            raise DefinitionError(
                f"the function in model= returned a {type(model).__name__}. Return a Model, or a name like {EXAMPLE!r}."
            )
        models = tuned(model, self._tune)
        providers = [self._pool.provider(each) for each in models]
        return Chosen(providers[0] if len(providers) == 1 else Fallback(providers), self, forced_choice(models))


class Chosen:
    """One call's provider. A cluster's worker asks its own copy of `choice` again, so that no key has to travel."""

    def __init__(self, provider: Provider, choice: Choice, forced: str | None) -> None:
        self._provider, self.choice, self.forced = provider, choice, None if forced == "auto" else forced
        self.name = provider.name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    async def reply(self, request: Request) -> Reply:
        return await self._provider.reply(request)


class Pool:
    """Providers by their settings. Past `MAX_KEPT`, the idle ones that were used longest ago are closed."""

    def __init__(self, local: Mapping[str, Callable[[], Provider]]) -> None:
        self._local = local
        self._kept: dict[Hashable, Provider] = {}
        self._calls: Counter[Hashable] = Counter()
        self._closing: set[asyncio.Future[Any]] = set()

    def provider(self, model: Model) -> Provider:
        """A provider object of the user's own is neither kept nor closed."""
        if not isinstance(model.name, str):
            return connect(model)
        settings = [getattr(model, each.name) for each in fields(model) if each.name != "client"]
        key = (msgspec.json.encode(settings, enc_hook=dict), id(model.client))
        return _Pooled(self, key, self._kept.get(key) or connect(model, self._local))

    async def reply(self, key: Hashable, fresh: Provider, request: Request) -> Reply:
        provider = self._kept[key] = self._kept.pop(key, fresh)
        self._calls[key] += 1
        try:
            return await provider.reply(request)
        finally:
            self._calls -= Counter([key])
            if len(self._kept) > MAX_KEPT:
                self._retire(MAX_KEPT)

    def _retire(self, keep: int) -> None:
        idle = [key for key in self._kept if key not in self._calls or not keep]
        for key in idle[: len(self._kept) - keep]:
            if close := getattr(self._kept.pop(key), "close", None):
                closing = asyncio.ensure_future(close())
                self._closing.add(closing)
                closing.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        self._retire(0)
        await asyncio.gather(*(each for each in self._closing if each.get_loop() is asyncio.get_running_loop()))


class _Pooled:
    """It enters the pool only when it is asked, since a call may wait for its turn, or be made by another machine."""

    def __init__(self, pool: Pool, key: Hashable, provider: Provider) -> None:
        self._pool, self._key, self._provider = pool, key, provider
        self.name = provider.name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    async def reply(self, request: Request) -> Reply:
        return await self._pool.reply(self._key, self._provider, request)
