"""From a model's name to its provider. Nothing here does I/O or loads an HTTP client."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from .._kernel.errors import AttachmentRefused, ContextTooLong, DefinitionError, ModelError
from .._kernel.messages import Wait
from ._families import EXAMPLE
from ._limits import gate_for
from ._model import Model, ModelLike
from ._prices import at_price, total
from ._protocol import Provider, Reply, Request


def connect(model: ModelLike, local: Mapping[str, Callable[[], Provider]] | None = None) -> Provider:
    """The provider for a name, a `Model`, or a list of them. `local` makes the models that no API serves."""
    if isinstance(model, list | tuple):
        if not model:
            raise DefinitionError(f"the list of models is empty. Name at least one, such as {EXAMPLE!r}.")
        providers = [connect(each, local) for each in model]
        return providers[0] if len(providers) == 1 else Fallback(providers)
    settings = model if isinstance(model, Model) else Model(model)  # type: ignore[arg-type]
    if not isinstance(settings.name, str):
        metered = settings.concurrency or settings.per_minute or settings.price
        return Metered(settings.name, settings) if metered else settings.name
    if local and settings.name in local:
        return local[settings.name]()
    from ._remote import Remote

    return Remote(settings.name, settings)


def forced_choice(model: ModelLike) -> str | None:
    """The model's `tool_choice` setting. In a list, the first model that has one speaks for all."""
    if isinstance(model, list | tuple):
        return next(filter(None, map(forced_choice, model)), None)
    return model.tool_choice if isinstance(model, Model) else None


class Metered:
    """A provider of the user's own, under a `Model`'s limits and price."""

    def __init__(self, provider: Provider, model: Model) -> None:
        self._provider = provider
        self._model = model
        self.name = provider.name
        if model.price:
            self.priced = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    async def reply(self, request: Request) -> Reply:
        model = self._model
        gate = gate_for(id(self._provider), self.name, model.concurrency or sys.maxsize, model.per_minute)
        waited = await gate.enter(self.name)
        try:
            reply = await self._provider.reply(request)
        except ModelError as error:
            error.tokens = at_price(error.tokens, model.price) if model.price else error.tokens
            raise
        finally:
            gate.leave(self.name)
        tokens = at_price(reply.tokens, model.price) if model.price else reply.tokens
        return replace(reply, tokens=tokens, waits=(Wait(round(waited, 3)), *reply.waits) if waited else reply.waits)


class Fallback:
    """Models that are tried in order, until one answers or the listener has heard a part of an answer."""

    def __init__(self, providers: Sequence[Provider]) -> None:
        self._providers = providers
        self.name = providers[0].name

    @property
    def priced(self) -> bool:
        return all(getattr(provider, "priced", False) for provider in self._providers)

    @property
    def typed_beside_tools(self) -> bool:
        return all(getattr(provider, "typed_beside_tools", True) for provider in self._providers)

    @property
    def most_tools(self) -> int | None:
        limits = [getattr(provider, "most_tools", None) or 0 for provider in self._providers]
        return max(limits) if all(limits) else None

    async def reply(self, request: Request) -> Reply:
        listener, spoken = request.on_text, False

        def on_text(text: str) -> None:
            nonlocal spoken
            spoken = True
            if listener:
                listener(text)

        watched = replace(request, on_text=on_text) if listener else request
        failures: list[ModelError] = []
        waits: list[Wait] = []
        for provider in self._providers:
            start = time.monotonic()
            try:
                reply = await provider.reply(watched)
            except Exception as error:
                if spoken:
                    if isinstance(error, ModelError):
                        error.tokens = total([each.tokens for each in (*failures, error)])
                    raise
                failures.append(error if isinstance(error, ModelError) else ModelError(f"{provider.name}: {error!r}"))
                # What a provider of the user's own raises may hold a key, so the record has only the status.
                status = f" with HTTP {failures[-1].status}" if failures[-1].status else ""
                waits.append(Wait(round(time.monotonic() - start, 3), f"{provider.name} failed{status}"))
            else:
                if not failures:
                    return reply
                tokens = total([*(error.tokens for error in failures), reply.tokens])
                return replace(reply, model=reply.model or provider.name, tokens=tokens, waits=(*waits, *reply.waits))
        # If any model only wanted less to read, then the runtime's remedy gives the list another chance.
        mendable = (AttachmentRefused, ContextTooLong)
        kind = next((kind for kind in mendable if any(isinstance(error, kind) for error in failures)), ModelError)
        reasons = "".join(f"\n- {error}" for error in failures)
        tokens = total([error.tokens for error in failures])
        raise kind(f"all {len(failures)} models failed:{reasons}", status=failures[-1].status, tokens=tokens)

    async def close(self) -> None:
        for provider in self._providers:
            if close := getattr(provider, "close", None):
                await close()
