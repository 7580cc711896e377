"""Fills a call's fields from one message: finds what could be a value, then pairs values with fields by their cues."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from .._embedding import Encoder
from .fields import Field
from .mentions import Mention, blank, mentions, quotations
from .words import GRAMMAR, RULED_OUT, VERBS, WORD, rules_out, spell, stem, stems, words, yes_or_no

_TAKES = {
    "reference": ("code", "number"),
    "amount": ("money", "number"),
    "count": ("number",),
    "datetime": ("date",),
    "place": ("place", "proper", "quote"),
    "person": ("person", "proper", "quote"),
    "label": ("quote", "proper", "place", "person", "code", "email", "url", "phrase"),
}
"""The kinds of mention that a kind of field takes, the likeliest first. Any other field takes its own kind."""

_NAMES = {
    "place": ("London", "Paris", "Tokyo", "New York", "Chicago", "Madrid", "Berlin", "Sydney", "Cairo", "Mumbai",
              "Toronto", "Vienna", "Oslo", "Lima", "Nairobi", "Seattle", "Milan", "Italy", "Brazil", "Bangkok"),
    "person": ("John Smith", "Maria", "David", "Sarah", "Priya", "Ahmed", "Chen", "Anna", "Tom", "Emily Jones", "Bob"),
    "": ("thing", "travel", "stay", "cheap", "morning", "home", "room", "work", "change", "somewhere", "city", "later",
         "weather", "hotel", "flight", "car", "rain", "airport", "people", "nice", "beach", "money", "friend"),
}  # fmt: skip
"""Names typed without capitals are told from common words by which of these they are most like."""

_HEADS = stems("people person adult guest passenger traveller traveler seat party attendee diner ticket")
_ANY_COUNT = stems("quantity qty count number num n limit top k")
_PARTICLES = ("de", "of", "upon", "van", "von", ".")
_CURRENCIES = {"dollar": "USD", "euro": "EUR", "pound": "GBP", "yen": "JPY"}
_BEFORE = {
    "start": re.compile(r"\b(?:from|out of|leav\w+|depart\w*|start\w*|between|since|pick\w* ?up|check\w*[ -]?in)$"),
    "end": re.compile(r"\b(?:to|into|until|till|through|return\w*|back|visit\w*|drop\w* ?off|check\w*[ -]?out)$"),
}
_TEXT_AFTER = re.compile(r"(?::\s|\b(?:because(?: of)?|saying|that says|due to)\s)(.+)", re.I | re.S)
_PREAMBLE = re.compile(r"^\W*(?:(?:it'?s|it is|(?:my|the) [\w ]{1,20} is|i'?m|i am|call it|to|from|in|at)\s+)*", re.I)


@dataclass(frozen=True, slots=True)
class Reading:
    values: dict[str, Any]
    rest: list[str]
    """The words that mean something and are no value of a known form. An answer to a question has none."""
    unclear: frozenset[str] = frozenset()
    """Fields that the message speaks of, but not in a way that can be used."""


@dataclass(frozen=True, slots=True)
class Reader:
    """Reads messages for one tool. `topic` holds the stems of the tool's own words, which are never values."""

    encoder: Encoder
    today: date
    fields: Sequence[Field]
    topic: frozenset[str]

    def read(self, text: str, asked: str = "") -> Reading:
        values, free = self._labelled(text)
        found, free = self._mentions(free)
        fields = [field for field in self.fields if field.key not in values]
        paired, used, unclear = self._pair(text, fields, found, asked)
        values |= paired
        for field in fields:
            if field.key not in values and (value := self._unformed(field, text)) is not None:
                values[field.key] = [value] if field.many else value
            whole = field.key == asked and (field.kind in ("text", "request") or not (paired or unclear))
            if whole and (value := self._answer(field, text)) is not None:
                values[field.key] = value
        for mention in found:
            placed = mention in used or rules_out(text, mention.value)
            if mention.kind in ("place", "person", "quote") or (placed and mention.kind != "phrase"):
                free = blank(free, mention.start, mention.end)
        units = {cue for field in self.fields for cue in field.cues} | _HEADS
        rest = [word for word in words(free) if word not in GRAMMAR and stem(word) not in units]
        return Reading(values, rest, frozenset(unclear - values.keys()))

    def _labelled(self, text: str) -> tuple[dict[str, Any], str]:
        """Values given as `name=value` or `name: value`, which covers a payload's JSON too."""
        values = {}
        for field in self.fields:
            name = "[ _]?".join(map(re.escape, field.label.split()))
            if match := re.search(rf"""(?<!\w)(?:"{name}": ?|{name} ?= ?|(?:^|(?<=, )){name}: )""", text, re.I | re.M):
                try:
                    value, length = json.JSONDecoder().raw_decode(text[match.end() :])
                except (ValueError, RecursionError):
                    value, length = None, 0
                if not length or re.match(r"[^\s,}]", text[match.end() + length :]):
                    raw = re.split(r"[,;\n]| \w+=", text[match.end() :])[0]
                    value = Reader(self.encoder, self.today, [field], frozenset()).read(raw, field.key).values
                    value, length = value.get(field.key), len(raw)
                if value is not None:
                    values[field.key] = _typed(field, value)
                    text = blank(text, match.start(), match.end() + length)
        return values, text

    def _mentions(self, text: str) -> tuple[list[Mention], str]:
        """Everything that could be a value, and the text without the values that have a form."""
        references, text = _claim(text, self._references(text))
        formed = mentions(text, self.today)
        # An option may lie inside a date or a sum, as in "100 USD", but not inside an address.
        _, open_text = _claim(text, (each for each in formed if each.kind in ("code", "email", "url")))
        options, _ = _claim(open_text, self._options(open_text))
        found = [*references, *formed, *options]
        for mention in found:
            text = blank(text, mention.start, mention.end)
        quoted, unquoted = [each for each in quotations(text) if "\0" not in each.value], text
        for mention in quoted:
            unquoted = blank(unquoted, mention.start, mention.end)
        return sorted([*found, *quoted, *self._names(unquoted)], key=lambda mention: mention.start), text

    def _references(self, text: str) -> Iterator[Mention]:
        tokens = list(re.finditer(r"#?\w+(?:[-./]\w+)*", text))
        for form in filter(None, (field.form for field in self.fields if field.kind == "reference")):
            for width in 2, 1:
                for first, last in zip(tokens, tokens[width - 1 :], strict=False):
                    written = text[first.start() : last.end()]
                    if width == 2 and first[0].lower() in GRAMMAR:
                        continue
                    if value := next(filter(form.fullmatch, _spellings(written)), None):
                        yield Mention(first.start(), last.end(), "code", value)

    def _options(self, text: str) -> Iterator[Mention]:
        options = {str(each) for field in self.fields if field.kind == "option" for each in field.options}
        tokens = list(re.finditer(r"[^\W_]+", text))
        for option in sorted(options, key=lambda option: (-len(option), option)):
            parts = spell(option).split()
            for at in range(len(tokens) - len(parts) + 1 if parts else 0):
                run = tokens[at : at + len(parts)]
                same = [stem(token[0]) for token in run] == [stem(part) for part in parts]
                same = same or _CURRENCIES.get(stem(run[0][0])) == option.upper()
                if same and (option.lower() not in GRAMMAR or run[0][0] == option):  # "IT" is not "it".
                    yield Mention(run[0].start(), run[-1].end(), "option", option)

    def _names(self, text: str) -> Iterator[Mention]:
        for run in self._runs(text)[:12]:
            start, end = run[0].start(), run[-1].end()
            if _capitalised(text, run[-1]):
                yield Mention(start, end, self._sort(text[start:end])[1] or "proper", text[start:end])
                continue
            spans = [(a.start(), b.end()) for at, a in enumerate(run[:5]) for b in run[at : at + 3]]
            (_, kind), (first, last) = max((self._sort(text[a:b]), (a, b)) for a, b in spans)
            if kind and any(field.kind == kind for field in self.fields):
                yield Mention(first, last, kind, text[first:last].title() if text.islower() else text[first:last])
            else:
                yield Mention(start, end, "phrase", text[start:end])

    def _runs(self, text: str) -> list[list[re.Match[str]]]:
        """Stretches of words that are neither grammar nor the tool's own, split where capitals begin or end."""
        runs: list[list[re.Match[str]]] = []
        for token in WORD.finditer(text):
            word, capital = token[0].lower(), _capitalised(text, token)
            if word in GRAMMAR or word in _PARTICLES or (not capital and (word in VERBS or stem(word) in self.topic)):
                continue
            last = runs[-1][-1] if runs else None
            gap = text[last.end() : token.start()] if last else ""
            joins = gap == " " or (capital and gap.strip() in _PARTICLES)
            if last and joins and (last[0].istitle() if capital else not _capitalised(text, last)):
                runs[-1].append(token)
            else:
                runs.append([token])
        return runs

    def _sort(self, name: str) -> tuple[float, str]:
        """Whether this is a place or a person, and how surely."""
        if any(field.kind == "place" and name.title() in field.examples for field in self.fields):
            return 1.0, "place"
        scores = {kind: self.encoder.likeness(name, names) for kind, names in _NAMES.items()}
        common = scores.pop("")
        kind = max(scores, key=scores.__getitem__)
        return (scores[kind], kind) if scores[kind] > max(common + 0.065, 0.43) else (0.0, "")

    def _pair(
        self, text: str, fields: list[Field], found: list[Mention], asked: str
    ) -> tuple[dict[str, Any], list[Mention], set[str]]:
        """Best fit first. A field with two equally good values, and no twin to take the other, gets neither."""
        for mention in found:  # In "for 4 tomorrow", what follows the number is not what it counts.
            if mention.kind in ("date", "time"):
                text = text[: mention.start] + "," * (mention.end - mention.start) + text[mention.end :]
        fits = [
            (fit + 0.75 * (field.key == asked) + 0.01 * field.required, field, mention)
            for field in fields
            for mention in found
            if (fit := self._fit(text, field, mention, field.key == asked)) is not None
        ]
        values: dict[str, Any] = {}
        used: list[Mention] = []
        unclear: set[str] = set()
        while fits:
            top, field, mention = max(fits, key=lambda fit: fit[0])
            mine = [each for fit, other, each in fits if other is field and (field.many or fit == top)]
            twin = any(other is not field and other.kind == field.kind for _, other, _ in fits)
            taken = mine if field.many else [mention]
            if mention.value is None or (len({str(each.value) for each in mine}) > 1 and not (twin or field.many)):
                unclear.add(field.key)
            else:
                typed = [_typed(field, _dated(field, each, found)) for each in taken if each.value is not None]
                values[field.key] = typed if field.many else typed[0]
            used += taken
            fits = [fit for fit in fits if fit[1] is not field and fit[2] not in taken]
        return values, used, unclear

    def _fit(self, text: str, field: Field, mention: Mention, asked: bool) -> float | None:
        takes = _TAKES.get(field.kind, (field.kind,))
        crossed = {field.kind, mention.kind} == {"place", "person"}  # Florence and Austin are both.
        if (mention.kind not in takes and not crossed) or not _allowed(field, mention):
            return None
        before = re.sub(r"(?: (?:on|at|the|my|a|an))+$", "", " " + text[: mention.start].lower().rstrip(" #"))
        after = words(re.split(r"[,.;?!]", text[mention.end :])[0])[:2]
        if re.search(f"{RULED_OUT}$", before):
            return None
        role = next((role for role, form in _BEFORE.items() if form.search(before)), "")
        role = role or ("start" if after[:1] in (["to"], ["until"]) else "")
        cued = bool(field.cues & stems(" ".join(words(before)[-3:])))
        fit = 1.5 * cued - (0.1 * takes.index(mention.kind) if not crossed else 0.4)
        if role and field.role and role != field.role:
            if field.kind == "place" or any(each.kind == field.kind and each.role == role for each in self.fields):
                return None
            fit -= 1
        fit += 2 if role and role == field.role else 0.5 * (role == "end")
        if mention.kind == "number":
            if field.kind == "reference" and text[mention.start].isalpha():
                return None
            counted = self._counts(field, mention, after, sure=cued or asked)
            return None if counted is None else fit + counted
        if mention.kind == "phrase" and not (field.required or cued):
            return None
        if field.kind == "place" and mention.kind != "place":
            return fit if role or asked or re.search(r"\b(?:in|at|near|for|about)$", before) else None
        return fit + 0.05 * (field.kind == "place" and field.role == "end" and not after)

    def _counts(self, field: Field, mention: Mention, after: list[str], *, sure: bool) -> float | None:
        """How well a bare number fits, by what it counts: "2 bags" are not passengers."""
        if field.kind == "reference":
            return 0 if sure or mention.value >= 1000 else None
        unit = {stem(word) for word in after} if after and after[0] not in GRAMMAR else set()
        if unit & field.cues or (unit & _HEADS and field.cues & _HEADS):
            return 3
        if unit & stems(field.description):
            return 2
        if field.cues <= _ANY_COUNT and field.kind == "count":
            return 0 if unit or sure or mention.value != 1 else None
        if unit or (mention.value == 1 and not sure):  # "The cheap one" counts nothing.
            return 0 if sure and not unit & {cue for each in self.fields for cue in each.cues} else None
        return 0.2 * bool(field.cues & _HEADS) if sure or field.required or field.cues & _HEADS else None

    def _unformed(self, field: Field, text: str) -> Any:
        """Values that are no span of a known form: prose, switches, and "a" for one."""
        if field.kind == "request":
            return text if field.required or field.name == "query" else None
        if field.kind == "text":
            match = _TEXT_AFTER.search(text)
            return next((each.value for each in quotations(text)), match and match[1].strip())
        if field.kind == "option" and len(field.options) == 1 and field.required:
            return field.options[0]
        if field.kind == "count":
            return next((1 for unit in re.findall(r"\ban? (\w+)", text.lower()) if stem(unit) in field.cues), None)
        if field.kind == "flag":
            said = words(text)
            at = next((at for at, word in enumerate(said) if stem(word) in field.cues - self.topic), None)
            if at is not None:
                return not {"no", "not", "without", "non"} & set(said[max(at - 2, 0) : at])
            if field.label in ("on", "enabled") and len(switch := {"on", "off"} & set(said)) == 1:
                return "on" in switch
        return None

    def _answer(self, field: Field, text: str) -> Any:
        """The whole message as the value that was asked for."""
        bare = re.sub(r"(?:,? (?:please|thanks))?[.!]*$", "", _PREAMBLE.sub("", text.strip()), flags=re.I)
        value: Any = None
        if field.kind in ("text", "request"):
            value = text
        elif field.kind == "flag":
            value = yes_or_no(text)
        elif field.kind == "json":
            try:
                return json.loads(text)
            except (ValueError, RecursionError):
                return None
        elif field.kind == "option":
            near = [each for each in field.options if stems(spell(str(each))) & stems(text)]
            value = near[0] if len(near) == 1 and yes_or_no(text) is not False else None
        elif field.kind == "reference" and field.schema.get("type") != "integer" and len(bare.split()) == 1:
            fitting = (each for each in (bare, bare.upper()) if _allowed(field, Mention(0, 0, "code", each)))
            value = next(fitting, None) if stems(bare) else None
        elif field.kind in ("place", "person", "label") and stems(bare) and "?" not in bare:
            is_name = len(bare.split()) <= 3 and not re.search(rf"\d|{RULED_OUT} ", bare, re.I)
            value = bare if is_name or (field.kind == "label" and len(bare.split()) <= 12) else None
        return [value] if field.many and value is not None else value


def _claim(text: str, offered: Iterable[Mention]) -> tuple[list[Mention], str]:
    """The mentions that overlap no earlier one, and the text without them."""
    claimed = []
    for mention in offered:
        if "\0" not in text[mention.start : mention.end]:
            claimed.append(mention)
            text = blank(text, mention.start, mention.end)
    return claimed, text


def _capitalised(text: str, token: re.Match[str]) -> bool:
    """Whether a word has a capital that no start of a sentence explains."""
    opens = re.search(r"(?:^|(?<!\bSt)(?<!\b[DM]r)[.!?\n])\s*$", text[: token.start()])
    return token[0][0].isupper() and not opens and not text.isupper()


def _spellings(written: str) -> list[str]:
    """How a reference may have been meant: "bk 2001" is BK-2001. Words without digits are taken as they are."""
    if not re.search(r"\d", written):
        return [written]
    joined = re.sub(r"[ #-]", "", written)
    forms = (written, written.lstrip("#"), f"#{written}", joined, re.sub(r"(?<=[^\W\d])(?=\d)", "-", joined, count=1))
    return [cased for form in forms for cased in (form, form.upper(), form.lower())]


def _allowed(field: Field, mention: Mention) -> bool:
    if field.kind == "option":
        return mention.value in map(str, field.options)
    if field.kind != "reference":
        return True
    if field.schema.get("type") == "integer":
        return str(mention.value).isdecimal()
    return not (field.form and "pattern" in field.schema) or bool(field.form.search(str(mention.value)))


def _dated(field: Field, mention: Mention, found: list[Mention]) -> Any:
    if field.kind != "datetime":
        return mention.value
    times = [each for each in found if each.kind == "time" and each.value]
    nearest = min(times, key=lambda each: abs(each.start - mention.start), default=None)
    return f"{mention.value}T{nearest.value if nearest else '00:00'}:00"


def _typed(field: Field, value: Any) -> Any:
    kind = field.schema.get("type")
    if kind == "string" and isinstance(value, int | float):
        return str(value)
    return int(value) if kind == "integer" and isinstance(value, str) and value.isdecimal() else value
