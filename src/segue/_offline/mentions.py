"""Finds the values that have a form of their own: dates, times, addresses, references and numbers."""

import calendar
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any


@dataclass(frozen=True, slots=True)
class Mention:
    """A value in a message. `value` is None where the words are of this kind but cannot be read in just one way."""

    start: int
    end: int
    kind: str
    value: Any


_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_NUMBERS = {word: n for n, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())} | {
    word: 10 * n
    for n, word in enumerate(("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"), 2)
}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "k": 1000, "million": 10**6}

_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r"|sept)\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>(?:19|20)\d\d))?"
_WEEKDAY = "|".join([*_DAYS, "tues?", "thurs?", "thu", "fri", "mon", "wed"])
_ON = rf"(?:(?:{_WEEKDAY}),? )?(?:the )?"
_SPELT = "|".join(_NUMBERS)
_SCALE = "|".join(_SCALES)
_DIGITS = r"\d{1,3}(?:,\d{3}){1,5}(?:\.\d+)?|\d{1,18}(?:\.\d+|,\d\d(?!\d))?"
_NUMBER = rf"(?P<n>(?:-?(?:{_DIGITS})|(?:{_SPELT})(?:[ -](?:{_SPELT}))?|a(?= (?:{_SCALE})))(?: ?(?:{_SCALE})\b)*)"


def _number(match: re.Match[str], *_: date) -> int | float:
    total: float = 0
    for piece in re.findall(r"^-?[\d.,]+|[a-z]+", match["n"].lower()):
        if piece in _SCALES:
            total = (total or 1) * _SCALES[piece]
        elif piece in _NUMBERS:
            total += _NUMBERS[piece]
        elif piece not in ("a", "an"):
            digits = re.sub(r",(\d\d)$", r".\1", piece).replace(",", "")
            total += float(digits) if "." in digits else int(digits)
    return int(total) if total == int(total) else total


def _calendar(match: re.Match[str], today: date, after: date) -> date | None:
    """A date with no year or month is the next such day."""
    parts = match.groupdict()
    day, name = int(parts["day"]), (parts.get("month") or "").lower()
    month = int(name) if name.isdigit() else name and [each[:3] for each in _MONTHS].index(name[:3]) + 1
    if month and parts.get("year"):
        return date(int(parts["year"]), month, day)
    for ahead in range(49):
        year, index = divmod(after.year * 12 + after.month - 1 + ahead, 12)
        fits = month in ("", index + 1) and day <= calendar.monthrange(year, index + 1)[1]
        if fits and date(year, index + 1, day) >= after:
            return date(year, index + 1, day)
    return None


def _slashed(match: re.Match[str], today: date, after: date) -> date | None:
    """03/04/2027 is March to some and April to others, so it is asked for again."""
    low, high = sorted((int(match[1]), int(match[2])))
    if not match[3] or (high <= 12 and low != high):
        return None
    return date(int(match[3]) + (2000 if len(match[3]) == 2 else 0), low, high)


def _weekday(match: re.Match[str], today: date, after: date) -> date:
    day, which = [name[:3] for name in _DAYS].index(match["day"][:3].lower()), (match["which"] or "").lower()
    if match["week"]:
        return today + timedelta(7 - today.weekday() + day)
    if which == "last":
        return today - timedelta((today.weekday() - day) % 7 or 7)
    return after + timedelta((day - after.weekday()) % 7 or (0 if which == "this" else 7))


def _ahead(match: re.Match[str], today: date, after: date) -> date:
    return today + timedelta(_number(match) or 1) * (7 if match["unit"].lower() == "week" else 1)


def _days(count: int) -> Callable[..., date]:
    return lambda match, today, after: today + timedelta(count)


def _time(match: re.Match[str], *_: date) -> str | None:
    parts = match.groupdict()
    hour, minute, half = int(parts["hour"]), int(parts["minute"] or 0), (parts.get("half") or "").lower()
    if hour > 23 or minute > 59:
        return None
    return f"{hour % 12 + 12 * (half == 'p') if half else hour:02}:{minute:02}"


def _as_written(match: re.Match[str], *_: date) -> str:
    return match[0]


_FORMS: list[tuple[str, str, Callable[..., Any]]] = [
    ("url", r"https?://\S*[^\s.,;:!?)\"']", _as_written),
    ("email", r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", _as_written),
    ("date", r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?:T[\d:]+)?", _calendar),
    ("date", r"(\d\d?)(?:/|[.-](?=\d+[.-]))(\d\d?)(?:[/.-](\d{4}|\d\d))?", _slashed),
    ("date", rf"{_ON}{_DAY} (?:of )?{_MONTH}{_YEAR}", _calendar),
    ("date", rf"{_ON}{_MONTH} (?:the )?{_DAY}(?!:){_YEAR}", _calendar),
    ("date", rf"{_ON}(?<=the )(?P<day>\d\d?)(?:st|nd|rd|th)(?! one)", _calendar),
    ("date", r"(?:the )?day after tomorrow", _days(2)),
    ("date", r"tomm?orr?ow(?:'s)?", _days(1)),
    ("date", r"today(?:'s)?|tonight|this (?:morning|afternoon|evening)", _days(0)),
    ("date", r"yesterday(?:'s)?", _days(-1)),
    ("date", rf"(?:(?P<which>this|next|last) )?(?P<day>{_WEEKDAY})(?:'s)?(?P<week> next week)?", _weekday),
    ("date", rf"in (?P<n>\d{{1,3}}|a|{_SPELT}) (?P<unit>day|week)s?", _ahead),
    ("date", r"(?:next|this|last|the) (?:week(?:end)?|month)", lambda *_: None),
    ("time", r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d))? ?(?P<half>[ap])\.?m", _time),
    ("time", r"(?P<hour>\d\d?):(?P<minute>\d\d)", _time),
    ("time", r"noon|midday", lambda *_: "12:00"),
    ("phone", r"\+\d[\d ()-]{6,20}\d|\(?\d{3}\)?[ -]\d{3}[ -]\d{4}", _as_written),
    ("money", rf"(?:[$€£¥]|usd|eur|gbp) ?{_NUMBER}", _number),
    ("money", rf"{_NUMBER} ?(?:[$€£¥]|(?:dollar|euro|pound|buck)s?|usd|eur|gbp|quid)", _number),
    ("number", rf"{_NUMBER}(?:%|(?=-[a-z]{{3}})|(?![-_]\w))", _number),
    ("code", r"#?(?=[\w-]*\d)[a-z\d]+(?:[-_][a-z\d]+)*", lambda match, *_: match[0].lstrip("#")),
]
_COMPILED = [(kind, re.compile(rf"(?<![\w#-])(?:{form})(?!\w)", re.I), read) for kind, form, read in _FORMS]
_QUOTED = re.compile(r"""(?<!\w)(?:"([^"]+)"|“([^”]+)”|'([^']+)'|`([^`]+)`)(?!\w)""")


def blank(text: str, start: int, end: int) -> str:
    """The text with a span struck out and every other position kept."""
    return text[:start] + "\0" * (end - start) + text[end:]


def quotations(text: str) -> Iterator[Mention]:
    for match in _QUOTED.finditer(text):
        yield Mention(*match.span(), "quote", match[match.lastindex or 0])


def mentions(text: str, today: date) -> list[Mention]:
    """In the order of the text. Where two forms overlap, the earlier in the table wins."""
    spans = []
    for kind, form, read in _COMPILED:
        for match in list(form.finditer(text)):
            spans.append((match, kind, read))
            text = blank(text, *match.span())
    found, after = [], today
    for match, kind, read in sorted(spans, key=lambda span: span[0].start()):
        try:
            value = read(match, today, after)
        except (ValueError, OverflowError):  # The 30th of February, say.
            value = None
        if isinstance(value, date):  # In "from 3 May to the 6th", the second date counts from the first.
            after, value = max(value, today), value.isoformat()
        found.append(Mention(*match.span(), kind, value))
    return found
