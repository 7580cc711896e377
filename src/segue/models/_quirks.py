"""How servers and models differ from the API that they speak. Adapters read these fields, and never a vendor's name."""

import re
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ._families import traits_of

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"


class Quirks(Struct, frozen=True):
    """The defaults suit a server that nothing is known about."""

    host: str = ""
    """The vendor's domain."""
    key_variable: str = ""
    billed: bool = True
    body: dict[str, Any] = {}
    """Fields that every request carries."""
    media: frozenset[str] = IMAGES | {PDF}
    """The media types that it reads. `audio` stands for every `audio/...`."""

    schema: Literal["with_tools", "alone", "json", "never"] = "alone"
    """When the answer's schema can be enforced. Many servers do that by a grammar, which leaves no way to call."""
    forces: Literal["always", "unless_thinking", "never"] = "always"
    """When a tool choice can be forced."""
    forbids_calls: bool = True
    """It obeys a tool choice of `none`. Other servers are shown no tools instead."""
    max_tokens_field: str = "max_tokens"
    max_tokens: int = 16_384
    """For an API that insists on a limit, and a model that is not thinking."""
    most_tokens: int | None = None
    most_tools: int | None = None
    temperature: Literal["always", "unless_thinking", "never"] = "always"
    """When it takes a temperature."""
    plain_keys: bool = False
    """A tool's property names are letters, digits, `_`, `.` and `-`."""
    cuts_prompts: bool = False
    """It drops what does not fit in the context, and reports no error."""
    asks_usage: bool = True
    """A stream reports usage only if `stream_options` asks for it."""
    hides_reasoning_tokens: bool = False
    """Reasoning is counted in the total alone."""

    alternates: bool = False
    """Two messages in a row cannot have one role."""
    user_after_result: bool = True
    instructions_in_input: bool = False
    """Responses' `instructions` would come after the history, where no cache covers them."""
    pairs_by_id: bool = False
    """Gemini's calls and responses need ids, whoever made them."""
    shows_hosted: bool = False
    """Gemini can put the use of its hosted tools among a reply's parts."""
    media_in_results: bool = False
    """Gemini reads attachments inside a function's response."""

    reasoning: Literal["effort", "budget", "object", "switch"] = "effort"
    """How reasoning is asked for."""
    efforts: tuple[str, ...] | None = None
    """The efforts that it takes, from the least. None where they are not known."""
    most_effort: str = "max"
    """The most that this API can ask for."""
    budgets: tuple[int, int] = (1, 2**31)
    """The least and the most tokens in a budget for reasoning."""
    thinking_off: str = "disabled"
    reasons_beside_tools: Literal["always", "unasked", "never"] = "always"
    """When it may reason in a request with tools. `unasked`: only while the request names no effort."""
    tags_reasoning: bool = True
    """Its text may hold reasoning between tags."""
    starts_thinking: bool = False
    """Its chat template writes the opening tag, so its text may begin inside reasoning."""
    thinks: bool = False
    """It reasons unless told not to."""
    echoes: tuple[str, ...] = ("reasoning_content", "reasoning_details", "extra_content")
    """The fields of a Chat Completions reply that go back with it."""
    needs_reasoning: bool = False
    """Every reply with calls must have `reasoning_content`, whoever made it."""
    signs_calls: bool = False
    """Every reply with calls must have a thought signature, whoever made it."""
    encrypts_reasoning: bool = True
    binds_reasoning: bool = False
    """Reasoning is valid only after the very instructions, tools and messages that it followed."""


_LOCAL = Quirks(billed=False, media=IMAGES, alternates=True, echoes=("reasoning_content", "reasoning"))
_OPENAI = Quirks(host="openai.com", schema="with_tools", max_tokens_field="max_completion_tokens", most_tools=128)

QUIRKS = {
    "generic": Quirks(),
    "openai": _OPENAI,
    "azure": replace(_OPENAI, host="openai.azure.com", key_variable="AZURE_OPENAI_API_KEY"),
    "google": Quirks(
        host="googleapis.com", key_variable="GEMINI_API_KEY", signs_calls=True, hides_reasoning_tokens=True
    ),
    "mistral": Quirks(host="mistral.ai", key_variable="MISTRAL_API_KEY", media=IMAGES, asks_usage=False, echoes=()),
    "deepseek": Quirks(
        host="deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        media=frozenset(),
        schema="json",
        forces="unless_thinking",
        reasoning="switch",
        efforts=("none", "low", "high", "max"),
        thinks=True,
        most_tools=128,
        needs_reasoning=True,
    ),
    "groq": Quirks(
        host="groq.com",
        key_variable="GROQ_API_KEY",
        media=IMAGES,
        schema="json",
        max_tokens_field="max_completion_tokens",
        echoes=(),
        encrypts_reasoning=False,
        most_tools=128,
    ),
    "openrouter": Quirks(host="openrouter.ai", key_variable="OPENROUTER_API_KEY", reasoning="object"),
    "vllm": _LOCAL,
    "llama.cpp": _LOCAL,
    "ollama": replace(_LOCAL, forces="never", forbids_calls=False, cuts_prompts=True),
}

# What an API's own vendor does, where that is not the default.
_NATIVE = {
    "openai": _OPENAI,
    "anthropic": Quirks(schema="with_tools", reasoning="budget", binds_reasoning=True, plain_keys=True),
    "gemini": Quirks(
        schema="with_tools",
        media=(IMAGES - {"image/gif"}) | {PDF, "image/heic", "audio", "video"},
        efforts=("minimal", "low", "medium", "high"),
        most_tools=512,
    ),
    "ollama": QUIRKS["ollama"],
}

# Behind a gateway, a vendor's own name for a model is the only sign of who serves it.
_SERVED_BY = {
    r"((openai|azure)[/.])?(gpt-\d|o\d|chatgpt)": "openai",
    r"deepseek-(chat|reasoner|flash|v\d)": "deepseek",
    r"(mistral|ministral|magistral|codestral|devstral|pixtral)-|open-mi[sx]tral": "mistral",
}


FEWEST_TOOLS = min(quirks.most_tools for quirks in (*QUIRKS.values(), *_NATIVE.values()) if quirks.most_tools)


def too_many_tools(agent: str, count: int, api: str, most: int) -> str:
    return (
        f"agent {agent!r} has {count} tools and edges, and {api} takes {most} at most. Share them among several "
        "agents, or hide some with `when=`"
    )


def quirks_of(prefix: str, model: str, host: str, named: str | None = None) -> Quirks:
    """The server's quirks (by setting, host or model's name, in that order), and then the model's own."""
    model = model.lower()
    if named:
        quirks = QUIRKS[named]
    elif prefix.startswith("openai") and (server := _server_of(model, host)):
        quirks = server
    else:
        quirks = _NATIVE.get(prefix, QUIRKS["generic"])
    traits = traits_of(prefix, model, local=not quirks.billed)
    if quirks.reasoning == "object":  # OpenRouter picks OpenAI's API for itself
        traits.pop("reasons_beside_tools", None)
    if prefix == "openai":  # the limit is one of Chat Completions
        traits["most_tools"] = None
    if prefix == "openai-chat" and model.startswith("anthropic/claude"):
        traits["body"] = {"cache_control": {"type": "ephemeral"}}
    return replace(quirks, **traits)


def _server_of(model: str, host: str) -> Quirks | None:
    for quirks in QUIRKS.values():
        if quirks.host and f".{host}".endswith(f".{quirks.host}"):
            return quirks
    for pattern, server in _SERVED_BY.items():
        if re.match(pattern, model):
            # The gateway is not the vendor, so it does not get the vendor's key.
            return replace(QUIRKS[server], key_variable="")
    return None
