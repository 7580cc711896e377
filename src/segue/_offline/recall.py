"""Values that a message points to without stating them: "cancel it", "the second one", "a hotel there"."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._kernel.messages import Message
from .extract import Reader
from .fields import Field, unnest
from .scene import clean, rows_of
from .words import affirmed, spell, stems, wanted

_ORDINALS = ("first|1st", "second|2nd", "third|3rd", "fourth|4th", "fifth|5th", "sixth|6th")
_PRICES = stems("price cost amount total fare")
_RANKED = re.compile(r"\b(?:second|third|next|\d[nr]d)[ -](?:cheap|most|least|best|(?:to[ -]|from )?last)", re.I)
_THERE = re.compile(r"(?<!\bis )(?<!\bare )\bthere\b(?! is| are|'s)|\bsame (?:city|place)\b", re.I)

Row = dict[str, Any]


def pointed_at(reader: Reader, text: str, earlier: Sequence[Message]) -> dict[str, Any]:
    """The values in the row that the message picks out of the latest list."""
    fields = [field for field in reader.fields if field.kind in ("reference", "label")]
    lists = (rows for each in earlier if each.role == "tool" and len(rows := rows_of(each.text)) > 1)
    rows = next(lists, []) if fields else []
    usable = [row for row in rows if any(_cell(field, row) is not None for field in fields)]
    text = affirmed(text)
    if _RANKED.search(text):
        return {}
    row = _counted(text.lower(), rows) or _described(text, stems(text) - reader.topic, usable) or {}
    values: dict[str, Any] = {}
    for field in sorted(fields, key=lambda field: field.role != "end"):
        if (value := _cell(field, row)) not in (None, *values.values()):
            values[field.key] = [value] if field.many else value
    return values


def searched_with(reader: Reader, known: Mapping[str, Any], earlier: Sequence[Message], searches: set[str]) -> Row:
    """What went into the search that turned up a reference: who books a flight means the day they searched for."""
    references = _references(reader, known)
    calls = {call.id: call for message in earlier for call in message.calls if call.name in searches}
    for at, message in enumerate(earlier):
        if message.call_id in calls and _related(rows_of(message.text), references):
            arguments = unnest(calls[message.call_id].arguments)
            if _related([arguments], references):
                break
            said = next((each.text for each in earlier[at:] if each.role == "user" and not each.kind), "")
            plain = [f for f in reader.fields if f.kind in ("date", "count") and not f.label.startswith("new ")]
            return replace(reader, fields=plain).read(wanted(clean(said))).values | arguments
    return {}


def candidates(reader: Reader, field: Field, text: str, known: Row, earlier: Sequence[Message]) -> list[Any]:
    """The values for a field in the newest message that has any. Only a lone one may be taken."""
    references = _references(reader, known)
    if field.kind == "place":
        carries = field.role != "start" and bool(_THERE.search(text))
    elif field.kind == "reference" and field.role == "end":
        carries = False  # The account that was last spoken of is no guess at where money should go.
    else:
        carries = field.kind in ("reference", "email", "phone") or (field.kind == "amount" and bool(references))
    if not carries or field.many or field.label.startswith("new "):
        return []
    for message in earlier:
        offered = [each for each in _offered(reader, field, message, references) if each is not None]
        if values := [each for at, each in enumerate(offered) if each not in (*known.values(), *offered[:at])]:
            return values
    return []


def blamed(arguments: Row, result: Message) -> list[str]:
    """The one argument that a tool's error names first. Later sentences tend to list what would have done."""
    for sentence in re.split(r"[.;:]\s", result.text) if result.error else ():
        if named := [k for k, each in arguments.items() if re.search(rf"(?i)\b{re.escape(str(each))}\b", sentence)]:
            return named if len(named) == 1 else []
    return []


def _offered(reader: Reader, field: Field, message: Message, references: list[Any]) -> Iterator[Any]:
    """The values for a field in one message. Answers are left out: they quote examples, which are nobody's data."""
    if message.role == "tool" and not message.error and not message.back:
        rows = rows_of(message.text)
        related = _related(rows, references)
        if field.kind != "place":
            yield from (_cell(field, row) for row in (related if field.kind == "amount" else related or rows))
        if not rows and field.form:
            yield from filter(field.form.fullmatch, re.findall(r"\w+(?:-\w+)*", message.text))
    elif field.kind == "amount":
        return
    elif message.role == "assistant":
        yield from (_cell(field, unnest(call.arguments)) for call in message.calls if call.kind == "tool")
    elif message.role == "user" and not message.kind:
        text = wanted(clean(message.text))
        # With no form to go by, any code would pass for this one, so the user must have named it.
        if field.kind != "reference" or field.form or field.subject & stems(text):
            reading = replace(reader, fields=[replace(field, many=field.kind != "place")]).read(text)
            value = reading.values.get(field.key)
            yield from value if isinstance(value, list) else [value]


def _references(reader: Reader, known: Mapping[str, Any]) -> list[Any]:
    return [known[field.key] for field in reader.fields if field.kind == "reference" and field.key in known]


def _related(rows: list[Row], references: list[Any]) -> list[Row]:
    return [row for row in rows if any(each in row.values() for each in references)]


def _cell(field: Field, row: Row) -> Any:
    if form := field.form:
        cells = [cell for cell in row.values() if isinstance(cell, str) and form.fullmatch(cell)]
        if len(cells) < 2:
            return cells[0] if cells else None
    for key, cell in row.items():
        named = stems(spell(key))
        if key == field.name or (field.subject and field.subject <= named <= field.cues):
            return cell
    return row.get("id") if field.kind == "reference" and "id" in field.label.split() and not form else None


def _counted(text: str, rows: list[Row]) -> Row | None:
    for place, ordinal in enumerate(_ORDINALS[: len(rows)], 1):
        by_word = rf"(?:the |^)(?:{ordinal})\b(?! (?:class|of|[a-z]+ \d))"
        if re.search(rf"{by_word}|(?:\bnumber |\boption |\bno\. |#){place}\b|^{place}\W*$", text):
            return rows[place - 1]
    return rows[-1] if rows and re.search(r"\bthe last\b", text) else None


def _described(text: str, said: set[str], rows: list[Row]) -> Row | None:
    """The cheapest, or the one row that has the most of the message's words."""
    if not rows:
        return None
    price = next((key for key in rows[0] if stems(spell(key)) & _PRICES), "")
    if re.search(r"\bcheap(?:est|er| one)\b", text, re.I) and all(isinstance(r.get(price), int | float) for r in rows):
        return min(rows, key=lambda row: row[price])
    said, times = {word for word in said if not word.isdigit()}, re.findall(r"\d\d?:\d\d", text)
    written = [" ".join(cell for cell in row.values() if isinstance(cell, str)) for row in rows]
    shared = [len(said & stems(row)) + sum(time in row for time in times) for row in written]
    return rows[shared.index(max(shared))] if max(shared) and shared.count(max(shared)) == 1 else None
