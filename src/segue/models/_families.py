"""What each family of models takes, as one table. The facts are from the vendors' SDKs and documents."""

import re
from typing import Any

CURRENT = {
    "openai": "openai:gpt-6-luna",
    "anthropic": "anthropic:claude-haiku-5-5",
    "gemini": "gemini:gemini-3.8-flash",
}
"""The models that hints name."""
EXAMPLE = CURRENT["openai"]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

_NEWEST = 99.0
_VERSIONED = re.compile(
    r"(?<![a-z])(?P<maker>claude|gemini|gpt|chatgpt)[-_ ]?(?P<line>opus|sonnet|haiku|fable|mythos)?[-_ ]?"
    r"(?P<major>\d)(?:[-_.]?(?P<minor>\d)(?![\db]))?(?P<rest>[-a-z]*)"
)


def _efforts(least: str, most: str, *but: str) -> dict[str, Any]:
    levels = EFFORTS[EFFORTS.index(least) : EFFORTS.index(most) + 1]
    return {"efforts": tuple(level for level in levels if level not in but)}


# The API (or any), a pattern for the family, the version from which the row holds, and changes to `Quirks`. Later rows
# win, so a version that is not out yet is taken to be like the newest that is.
_TABLE: list[tuple[str, str, float, dict[str, Any]]] = [
    ("", r"stral|mixtral|pixtral", 0, {"alternates": True, "user_after_result": False}),
    ("", r"gemma", 0, {"alternates": True}),
    ("", r"deepseek-chat", 0, {"thinks": False}),
    ("", r"deepseek-r1|qwq|minimax-m2|qwen.*thinking", 0, {"starts_thinking": True}),
    ("", r"gpt-oss", 0, _efforts("low", "high")),
    # OpenAI
    ("", r"^o[134]\b", 0, _efforts("low", "high") | {"temperature": "never"}),
    ("", r"^(chat)?gpt", 3, {"efforts": (), "encrypts_reasoning": False}),
    ("", r"^gpt", 5, _efforts("minimal", "high") | {"encrypts_reasoning": True, "temperature": "never"}),
    ("", r"^gpt-pro", 5, _efforts("high", "high")),
    ("", r"^gpt.*-chat", 5, {"efforts": (), "encrypts_reasoning": False, "temperature": "always"}),
    ("", r"^gpt", 5.1, _efforts("none", "high", "minimal") | {"temperature": "unless_thinking"}),
    ("", r"^gpt-codex", 5.1, _efforts("low", "high") | {"temperature": "never"}),
    ("", r"^gpt", 5.2, _efforts("none", "xhigh", "minimal")),
    ("", r"^gpt", 5.5, {"thinks": True}),
    ("", r"^gpt", 5.6, _efforts("none", "max", "minimal")),
    ("", r"^gpt-astra", 6, _efforts("low", "max")),
    ("", r"^gpt-sol", 6.1, _efforts("low", "max")),
    ("", r"^gpt", 6.2, _efforts("low", "max") | {"instructions_in_input": True}),
    ("", r"^gpt-pro", 5.2, _efforts("medium", "xhigh") | {"temperature": "never"}),
    ("", r"^gpt.*-chat", 5.1, _efforts("medium", "medium") | {"temperature": "never"}),
    ("openai-chat", r"^gpt", 5, {"most_effort": "xhigh"}),
    ("openai-chat", r"^gpt", 5.4, {"reasons_beside_tools": "unasked"}),
    ("openai-chat", r"^gpt", 5.6, {"reasons_beside_tools": "never"}),
    # Anthropic
    ("", r"claude", 0, {"binds_reasoning": True, "plain_keys": True}),
    ("", r"^claude", 3, {"tags_reasoning": False, "temperature": "unless_thinking"}),
    ("anthropic", r"^claude", 3, {"schema": "never", "max_tokens": 4096}),
    ("anthropic", r"^claude", 4.1, {"schema": "with_tools", "max_tokens": 16_384}),
    ("", r"^claude-opus", 4, {"most_tokens": 32_000}),
    ("", r"^claude", 4.5, {"most_tokens": 64_000}),
    ("", r"^claude", 4.6, _efforts("none", "max", "minimal", "xhigh") | {"most_tokens": 128_000}),
    ("anthropic", r"^claude", 4.6, {"reasoning": "effort"}),
    ("", r"^claude", 4.7, _efforts("none", "max", "minimal") | {"temperature": "never"}),
    ("", r"^claude", 5, {"thinks": True}),
    ("", r"^claude-(fable|mythos)", 5, _efforts("low", "max")),
    ("", r"^claude-(fable|mythos)", 5.1, {"forces": "never"}),
    ("", r"^claude-opus", 5.5, _efforts("low", "max") | {"forces": "never"}),
    ("", r"^claude-sonnet", 5.5, {"thinking_off": "between_tools", "forces": "never"}),
    # Google
    ("gemini", r"gemma-?4", 0, _efforts("minimal", "high", "low", "medium")),
    ("openai-chat", r"^gemini", 1, {"signs_calls": True}),
    ("", r"^gemini", 1, {"efforts": ()}),
    ("gemini", r"^gemini", 1, {"schema": "alone", "reasoning": "budget"}),
    ("", r"^gemini", 2.5, _efforts("minimal", "high") | {"budgets": (128, 24_576)}),
    ("", r"^gemini-pro", 2.5, {"budgets": (128, 32_768)}),
    ("", r"^gemini-flash-lite", 2.5, _efforts("none", "high") | {"budgets": (512, 24_576)}),
    ("", r"^gemini", 3, _efforts("minimal", "high")),
    ("gemini", r"^gemini", 3, {"schema": "with_tools", "reasoning": "effort"}),
    ("gemini", r"^gemini", 3, {"media_in_results": True, "shows_hosted": True}),
    ("", r"^gemini-pro", 3, _efforts("low", "high", "medium")),
    ("", r"^gemini-pro", 3.1, _efforts("low", "high")),
    ("gemini", r"^gemini", 3.5, {"pairs_by_id": True}),
    ("", r"^gemini", 3.7, _efforts("low", "high")),
    ("gemini", r"^gemini-(hydrogen|neon)", 4, _efforts("low", "xhigh")),
]


def family_of(name: str) -> tuple[str, float]:
    """A model's family and version, however a gateway or cloud spells them. The version is 0 where there is none.

    `us.anthropic.claude-opus-5-5-v1:0`, `anthropic/claude-opus-5.5` and `claude-5-5-opus` are ("claude-opus", 5.5).
    """
    name = name.lower()
    if found := _VERSIONED.search(name):
        line = f"-{found['line']}" if found["line"] else found["rest"]
        return found["maker"] + line, float(f"{found['major']}.{found['minor'] or 0}")
    if found := re.search(r"(claude|gemini)-[a-z-]+-latest|claude-mythos", name):
        return found[0], _NEWEST
    return name.rpartition("/")[2], 0


def traits_of(api: str, name: str, local: bool) -> dict[str, Any]:
    """The changes to its server's quirks that hold for this model."""
    # An open model may be named after the hosted one that taught it.
    family, version = (name.lower(), 0.0) if local else family_of(name)
    traits: dict[str, Any] = {}
    for only, pattern, since, changes in _TABLE:
        if only in ("", api) and version >= since and re.search(pattern, family):
            traits |= changes
    return traits


def nearest(effort: str, taken: tuple[str, ...]) -> str | None:
    """The closest effort among those that a model takes. A tie goes up, so a little reasoning never becomes none."""
    asked = EFFORTS.index(effort)
    return min(reversed(taken), key=lambda level: abs(EFFORTS.index(level) - asked), default=None)
