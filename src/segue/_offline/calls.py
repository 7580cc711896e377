"""Turns a chosen tool into a call, or into the question or look-up that has to come first."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from .._embedding import Encoder
from .._kernel.messages import Message
from ..models._protocol import RawCall, ToolSpec
from .extract import Reader
from .fields import Field, fields_of, nest
from .recall import candidates, pointed_at, searched_with
from .scene import Draft, rows_of
from .words import rules_out, spell, stems


@dataclass(frozen=True, slots=True)
class Ask:
    draft: Draft
    field: Field
    listed: bool
    """The user has been shown several values to choose from."""


@dataclass(frozen=True, slots=True)
class Call:
    call: RawCall
    then: Draft | None
    """The call that this one looks something up for."""


@dataclass(frozen=True, slots=True)
class Caller:
    encoder: Encoder
    offer: Mapping[str, ToolSpec]
    text: str
    earlier: list[Message]
    verbatim: str = ""
    """The message in full. `text` lacks what it forbids and the middle of a long one, which must still be passed on."""

    def reader(self, spec: ToolSpec) -> Reader:
        fields = fields_of(spec.parameters)
        about = " ".join([spell(spec.name), spec.description.partition("\n")[0], *(field.label for field in fields)])
        return Reader(self.encoder, date.today(), fields, frozenset(stems(about)))

    def start(self, spec: ToolSpec, asked: str = "") -> Draft:
        """What the message gives for a call."""
        reader = self.reader(spec)
        reading = reader.read(self.text, asked)
        values = pointed_at(reader, self.text, self.earlier)
        prose = {field.key for field in reader.fields if field.kind in ("request", "text")}
        for key, value in reading.values.items():
            if value == self.text and key in prose:
                values[key] = self.verbatim or value
            elif key not in values or re.search(r"\w.*\d|\d.", str(value)):  # "Second" and "2" pick a row.
                values[key] = value
        if reading.unclear and "\n" in self.text:  # The last line has the last word.
            latest = reader.read(self.text.rpartition("\n")[2]).values
            values |= {key: latest[key] for key in reading.unclear & latest.keys()}
        return Draft(spec.name, values, unclear=sorted(reading.unclear - values.keys()))

    def suits(self, spec: ToolSpec) -> float:
        """A nudge between tools that sound alike: up for each value it can use, down if it has nothing to act on."""
        reader, values = self.reader(spec), self.start(spec).values
        used = [f for f in reader.fields if f.key in values and f.kind not in ("label", "request", "text")]
        lacking = any(
            not candidates(reader, field, self.text, values, self.earlier)
            for field in reader.fields
            if field.kind == "reference" and field.required and field.key not in values
        )
        gain = sum(0.09 if field.kind == "reference" else 0.04 for field in used)
        picks_a_row = bool(pointed_at(reader, self.text, self.earlier))
        return min(gain, 0.15) + 0.08 * picks_a_row - 0.05 * lacking

    def picked(self) -> ToolSpec | None:
        """The only tool that can use a row, when the message does nothing but name that row."""
        listed = next((each.text for each in self.earlier if each.role == "tool" and len(rows_of(each.text)) > 1), "")
        if not listed or not stems(self.text) <= stems(listed):
            return None
        tools = [spec for spec in self.offer.values() if spec.kind == "tool"]
        able = [spec for spec in tools if pointed_at(self.reader(spec), self.text, self.earlier)]
        return able[0] if len(able) == 1 else None

    def unwanted(self, values: Mapping[str, Any]) -> list[str]:
        """The keys whose values the message takes back: "not Rome"."""
        return [key for key, each in values.items() if rules_out(self.text, each)]

    def finish(self, draft: Draft, *, look_up: bool = False) -> Ask | Call:
        spec = self.offer[draft.tool]
        reader, unwanted = self.reader(spec), self.unwanted(draft.values)
        values = {key: each for key, each in draft.values.items() if key not in unwanted}
        draft = replace(draft, unclear=[*draft.unclear, *unwanted])
        searches = {each.name for each in self.offer.values() if each.idempotent and each is not spec}
        missing: list[tuple[Field, list[Any]]] = []
        for field in sorted(reader.fields, key=lambda field: field.kind != "reference"):
            if field.key in values:
                continue
            found: list[Any] = []
            if field.key not in draft.unclear:
                searched = searched_with(reader, values, self.earlier, searches).get(field.key)
                if searched is not None:
                    found = [searched]
                elif field.required:
                    found = candidates(reader, field, self.text, values, self.earlier)
            if len(found) == 1 and not rules_out(self.text, found[0]):
                values[field.key] = found[0]
            elif field.required or field.key in draft.unclear:
                missing.append((field, found))
        if not missing:
            confirm = spec.kind == "tool" and not spec.idempotent
            return Call(RawCall(spec.name, nest(values), confirm), draft.then)
        field, found = missing[0]
        draft = replace(draft, values=values, asked=field.key)
        if look_up and not found and field.key not in draft.unclear and (finder := self._finder(field)):
            return self.finish(replace(self.start(finder), then=draft))
        return Ask(draft, field, bool(found))

    def _finder(self, field: Field) -> ToolSpec | None:
        """A harmless tool that lists what a reference refers to: `list_orders` for an `order_id`."""
        if field.kind != "reference" or not field.subject:
            return None
        for spec in self.offer.values():
            lists = spec.kind == "tool" and spec.idempotent and field.subject <= stems(spell(spec.name))
            if lists and not any(f.required and f.kind == "reference" for f in fields_of(spec.parameters)):
                return spec
        return None
