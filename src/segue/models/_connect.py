"""From a model's name to its provider. Nothing here does I/O or loads an HTTP client."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from .._kernel.errors import AttachmentRefused, ContextTooLong, DefinitionError, ModelError
from ._families import EXAMPLE
from ._model import Model, ModelLike
from ._prices import total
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
        return settings.name
    if local and settings.name in local:
        return local[settings.name]()
    from ._remote import Remote

    return Remote(settings.name, settings)


def forced_choice(model: ModelLike) -> str | None:
    """The model's `tool_choice` setting. In a list, the first model that has one speaks for all."""
    if isinstance(model, list | tuple):
        return next(filter(None, map(forced_choice, model)), None)
    return model.tool_choice if isinstance(model, Model) else None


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

    async def reply(self, request: Request) -> Reply:
        listener, spoken = request.on_text, False

        def on_text(text: str) -> None:
            nonlocal spoken
            spoken = True
            if listener:
                listener(text)

        watched = replace(request, on_text=on_text) if listener else request
        failures: list[ModelError] = []
        for provider in self._providers:
            try:
                reply = await provider.reply(watched)
            except Exception as error:
                if spoken:
                    if isinstance(error, ModelError):
                        error.tokens = total([each.tokens for each in (*failures, error)])
                    raise
                failures.append(error if isinstance(error, ModelError) else ModelError(f"{provider.name}: {error!r}"))
            else:
                if not failures:
                    return reply
                tokens = total([*(error.tokens for error in failures), reply.tokens])
                return replace(reply, model=reply.model or provider.name, tokens=tokens)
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
