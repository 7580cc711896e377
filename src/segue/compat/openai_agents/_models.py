"""An agent's `model` and `model_settings` as a `Model`."""

from dataclasses import replace
from typing import Any

import agents
from agents.models import _openai_shared as defaults
from agents.models import get_default_model_settings

from ..._team.choosing import Tune
from ...models._json import merged
from ...models._model import PREFIXES, Model
from ._bridge import Bridge
from ._hosted import ALWAYS_INCLUDED, hosted_tools
from ._refusals import Refusals

_OWN = ("temperature", "max_tokens", "tool_choice", "timeout")
_BOTH = ("top_p", "parallel_tool_calls", "metadata", "store", "prompt_cache_retention", "prompt_cache_options")
_IN_BODY = {
    "openai": (*_BOTH, "verbosity", "truncation"),
    "openai-chat": (*_BOTH, "verbosity", "frequency_penalty", "presence_penalty"),
    "ollama": ("top_p", "parallel_tool_calls", "frequency_penalty", "presence_penalty"),
}
_BY_API = tuple(dict.fromkeys(name for names in _IN_BODY.values() for name in names))
_CARRIED = (*_OWN, *_BY_API, "reasoning", "retry", "extra_body", "extra_args", "extra_headers", "include_usage")
_CLASSES: dict[type, str] = {agents.OpenAIResponsesModel: "openai", agents.OpenAIChatCompletionsModel: "openai-chat"}
_RENAME = "Name the model as segue does, such as 'anthropic:NAME', or leave it out and set Runtime(model=)."


def model_of(agent: Any, refusals: Refusals) -> tuple[Model | None, Tune | None]:
    """Its `model` and `tune`. An agent that names no model gets the runtime's, with its own settings."""
    own = None if agent.model is None else _named(agent, refusals)
    hosted, settings = hosted_tools(agent, refusals), agent.model_settings
    if own is None or not isinstance(own.name, Bridge):
        _refuse_rest(settings, refusals.within("model_settings"))
    else:  # the object reads its settings itself, except for those that the SDK's Runner carries out
        for name in ("retry", "timeout"):
            if getattr(settings, name) is not None:
                refusals.within("model_settings").add(name, _RENAME)
    _refuse_choice(agent, hosted, refusals)
    if own is not None:
        return _fitted(own, agent, hosted, refusals), None

    def tune(model: Model) -> Model:
        late = Refusals(f"agent {agent.name!r}")
        fitted = _fitted(model, agent, hosted, late)
        late.check()
        return fitted

    return None, tune


def _named(agent: Any, refusals: Refusals) -> Model | None:
    model = agent.model
    if type(model) in _CLASSES:
        options = {name.removeprefix("_"): value for name, value in vars(model).items()}
        refusals.within("model").arguments(type(model).__init__, options, ("model_is_explicit",))
        return Model(f"{_CLASSES[type(model)]}:{model.model}", client=model._client)
    if not isinstance(model, str):
        if ".experimental." in type(model).__module__:
            refusals.add(f"a model of class {type(model).__name__}", _RENAME)
            return None
        return Model(Bridge(model, agent))
    if model == "offline" or (":" in model and model.partition(":")[0] in PREFIXES):
        return Model(model)
    if "/" in model and not model.startswith("openai/"):
        try:
            return Model(Bridge(agents.MultiProvider().get_model(model), agent))
        except (ImportError, agents.UserError):
            refusals.add(f"the model {model!r}", f"The SDK cannot load it here. {_RENAME}")
            return None
    api, client = (
        "openai" if defaults.get_use_responses_by_default() else "openai-chat",
        defaults.get_default_openai_client(),
    )
    key = defaults.get_default_openai_key() if client is None else None
    return Model(f"{api}:{model.removeprefix('openai/')}", client=client, api_key=key)


def _has_functions(agent: Any) -> bool:
    return bool(agent.handoffs or agent.mcp_servers or any(isinstance(t, agents.FunctionTool) for t in agent.tools))


def _refuse_choice(agent: Any, hosted: list[dict[str, Any]], refusals: Refusals) -> None:
    choice = agent.model_settings.tool_choice
    if not isinstance(choice, str | None):
        refusals.within("model_settings").add("a tool_choice that is not text")
    elif choice not in (None, "auto", "none"):
        if _has_functions(agent) and any(tool["type"] == choice for tool in hosted):
            refusals.add("a tool_choice that names a hosted tool beside other tools", "Use 'required'.")
        if not agent.reset_tool_choice and agent.tool_use_behavior != "stop_on_first_tool":
            refusals.add("reset_tool_choice")


def _fitted(model: Model, agent: Any, hosted: list[dict[str, Any]], refusals: Refusals) -> Model:
    """`model`, asking for what the SDK would ask for on behalf of `agent`."""
    choice = agent.model_settings.tool_choice
    if not isinstance(model.name, str) or model.name == "offline":  # segue sends no request, so has nothing to tune
        return replace(model, tool_choice=choice) if isinstance(choice, str) else model
    api = model.name.partition(":")[0]
    model = _tuned(model, _with_defaults(model, agent), refusals.within("model_settings"))
    if api in _CLASSES.values() and _is_strict(agent):
        model = replace(model, strict=True)
    if hosted and api != "openai":
        refusals.add(f"the hosted tool {hosted[0]['type']}", f"Only openai: runs it, and the model is {model.name!r}.")
    elif hosted:
        model = replace(model, hosted=[*model.hosted, *hosted])
        if choice not in (None, "auto", "none") and not _has_functions(agent):
            # The runtime forces only the tools that it runs. This agent makes one call for each message.
            forced = choice if choice == "required" else {"type": choice}
            model = replace(model, tool_choice=None, extra={**model.extra, "tool_choice": forced})
    return model


def _is_strict(agent: Any) -> bool:
    """Strictness is the model's in segue, so one loose tool makes all of an agent's loose."""
    loose_servers = agent.mcp_servers and not agent.mcp_config.get("convert_schemas_to_strict")
    return not loose_servers and all(getattr(t, "strict_json_schema", True) for t in (*agent.tools, *agent.handoffs))


def _with_defaults(model: Model, agent: Any) -> Any:
    """The SDK gives OpenAI's newer models a low effort and verbosity, unless told otherwise."""
    api, _, name = str(model.name).partition(":")
    settings, implicit = agent.model_settings, agent._implicit_request_fields()
    applies = api in _CLASSES.values() and not isinstance(agent.model, agents.Model)
    usual = get_default_model_settings(name) if applies else agents.ModelSettings()
    told = {*model.extra, *(settings.extra_args or ())}
    if model.reasoning is not None or told & {"reasoning", "reasoning_effort"}:
        usual = replace(usual, reasoning=None)
    if told & {"text", "verbosity"}:
        usual = replace(usual, verbosity=None)
    return replace(settings, **{field: getattr(usual, field) for field in implicit})


def _refuse_rest(settings: Any, refusals: Refusals) -> None:
    asked_anyway = set(settings.response_include or ()) <= set(ALWAYS_INCLUDED)
    refusals.fields(settings, (*_CARRIED, "response_include") if asked_anyway else _CARRIED)
    if settings.retry is not None:
        refusals.within("retry").fields(settings.retry, ("max_retries",))
    for name in settings.extra_args or ():
        if name == "timeout" or name.startswith("extra_"):
            refusals.add(f"extra_args[{name!r}]", "Use the setting of that name.")


def _tuned(model: Model, settings: Any, refusals: Refusals) -> Model:
    own = {name: value for name in _OWN if (value := getattr(settings, name)) is not None}
    if not isinstance(own.get("tool_choice", ""), str):
        del own["tool_choice"]
    api = str(model.name).partition(":")[0]
    reasoning = {} if settings.reasoning is None else settings.reasoning.model_dump(exclude_none=True)
    if "effort" in reasoning:
        own["reasoning"] = reasoning.pop("effort")
    if settings.retry is not None and settings.retry.max_retries is not None:
        own["retries"] = settings.retry.max_retries
    body = {name: value for name in _BY_API if (value := getattr(settings, name)) is not None}
    unknown = [name for name in body if name not in _IN_BODY.get(api, ())]
    for name in unknown + [f"reasoning.{name}" for name in reasoning if api != "openai"]:
        refusals.add(name, f"It is no setting of {model.name!r}. Leave it out, or give that API's own in extra_body.")
    if api == "openai" and "verbosity" in body:
        body["text"] = {"verbosity": body.pop("verbosity")}
    if reasoning:
        body["reasoning"] = reasoning
    body = merged(merged(model.extra, body), {**(settings.extra_args or {}), **(settings.extra_body or {})})
    removed = {name: None for name, value in model.extra.items() if value is None}
    headers = {**model.headers, **(settings.extra_headers or {})}
    return replace(model, **own, extra={**removed, **body}, headers=headers)
