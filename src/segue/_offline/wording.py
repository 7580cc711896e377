"""All that `offline` says. It adds nothing to a result but layout."""

from collections.abc import Sequence
from typing import Any

from .._kernel.messages import MOVES, Message, Setback, ToolCall
from .._kernel.wording import NOW_WITH
from ..models._protocol import Profile, ToolSpec
from .fields import Field, unnest
from .scene import Scene, parsed
from .words import spell

LABEL = "(offline: no language model)"
FINISHED = "The user needs nothing more here."

_FORMS = {
    "date": "a day, such as Friday or 12 March",
    "datetime": "a day and a time, such as Friday at 3 pm",
    "time": "such as 3 pm",
    "flag": "yes or no",
    "count": "a number",
    "amount": "a number",
    "json": "as JSON",
}


def labelled(text: str) -> str:
    """A worker's answer has the label too, and once is enough."""
    return text.replace(f"\n\n{LABEL}", "").rstrip() + f"\n\n{LABEL}"


def with_news(notices: Sequence[Message], text: str) -> str:
    return "\n\n".join([*(f"News from {notice.author}: {notice.text}" for notice in notices), text])


def question(tool: str, field: Field, *, listed: bool) -> str:
    if listed and field.kind == "reference":
        return f'For "{spell(tool)}", which {field.label}? (its reference, or "the first one")'
    if field.kind == "count" and field.label.endswith("s") and " " not in field.label and not field.options:
        return f'For "{spell(tool)}", how many {field.label}?'
    if field.options:
        form = "one of: " + ", ".join(map(str, field.options))
    elif field.examples:
        form = f"such as {field.examples[0]}"
    else:
        form = _FORMS.get(field.kind, "")
    hint = "; ".join(filter(None, [_first_line(field.description), form]))
    return f'For "{spell(tool)}", what is the {field.label}?' + (f" ({hint})" if hint else "")


def abilities(own: Profile, offer: Sequence[ToolSpec]) -> str:
    lines: dict[str, str] = {}
    for spec in offer:
        if spec.kind == "tool" or (spec.kind == "delegate" and not spec.leads_to):
            lines[spec.name] = _line(_first_line(spec.description) or spell(spec.name), spec.examples)
        elif spec.kind == "return":
            lines[spec.name] = _line(
                f"Go back to {spec.leads_to[0].name}" if spec.leads_to else "Go back", ["That's all"]
            )
        elif spec.leads_to:
            target = spec.leads_to[0]
            what = f"{'Ask' if spec.kind == 'delegate' else 'Pass you to'} {target.name}"
            lines[spec.name] = _line(": ".join(filter(None, [what, _first_line(target.description)])), target.examples)
    if not lines:
        return f"{own.name} has no tools to pick from, and writing an answer takes a language model."
    return "\n".join(["Here is what I can do:", *lines.values()])


def report(scene: Scene) -> str:
    blocks = []
    for call, result in scene.results:
        if call.id in scene.edited:
            blocks.append(f"A reviewer changed this to: {described(call)}.")
        blocks.append(_outcome(call, result, scene.setback, titled=len(scene.results) > 1))
    return "\n\n".join(blocks)


def setback(failure: Setback) -> str:
    ran = "".join(f"\n{described(call)} had already run, and its effects stand." for call in failure.ran)
    return f"Sorry, that did not work. {failure.agent} failed: {failure.error}{ran}"


def _outcome(call: ToolCall, result: Message, failure: Setback | None, *, titled: bool) -> str:
    text = (result.origin or result).text if result.back else result.text
    if isinstance(result._facts, Setback):
        return setback(result._facts)
    if result.error:
        return f'"{spell(call.name).capitalize()}" did not go through. {text}'
    if result.back:
        summary = f" {result.back.agent} says: {text}\n" if text not in ("", FINISHED) else " "
        return f"You are back with {result.author}.{summary}Is there anything else?"
    if call.kind in MOVES:
        if text == NOW_WITH.format(call.target):  # A person had the floor, and has given it back.
            text = f"You are back with {result.author}. Is there anything else?"
        return setback(failure) if failure else text
    value = parsed(text)
    if value in ([], {}) or text.strip() in ("", "null"):
        return f"{described(call)} ran, and its result is empty."
    if isinstance(value, dict | list):
        text = "\n".join(_layout(value))
    elif not any(each.isspace() for each in text):  # A bare "42" does not say what it answers.
        return f"{described(call)}: {text}"
    return f"{call.target or described(call)}:\n{text}" if titled else text


def described(call: ToolCall) -> str:
    return spell(call.name).capitalize() + (f" ({_inline(unnest(call.arguments))})" if call.arguments else "")


def _layout(value: dict[str, Any] | list[Any]) -> list[str]:
    if isinstance(value, list):
        return [f"{number}. {_inline(each)}" for number, each in enumerate(value, 1)]
    lines = []
    for key, each in value.items():
        if isinstance(each, list) and any(isinstance(row, dict) for row in each):
            lines += [f"- {key}:", *(f"  {line}" for line in _layout(each))]
        else:
            lines.append(f"- {key}: {_inline(each)}")
    return lines


def _inline(value: Any, depth: int = 0) -> str:
    if not isinstance(value, dict | list):
        return "none" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, dict):
        text = ", ".join(f"{key}: {_inline(each, depth + 1)}" for key, each in value.items())
    else:
        text = ", ".join(_inline(each, depth + 1) for each in value)
    return f"[{text}]" if depth or not text else text


def _line(what: str, examples: Sequence[str]) -> str:
    return f"- {what}" + (f' ("{examples[0]}")' if examples else "")


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].partition(". ")[0].rstrip(".")
