"""A file of transactions, read into one shape. Each row is read, or set aside with a remark, or stops the reading."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from itertools import islice
from pathlib import Path
from shlex import quote
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from segue import InvalidInput

from ._columns import Header, find_header, key, listed
from ._files import counted, read_text, rows, tidy
from ._statuses import meaning
from ._values import Money, read_amounts, read_days

CASH, UNNAMED = "(cash)", "(unnamed)"
"""Stand-ins for a party that the file leaves out. Neither is an account, so no money is followed through them."""
OWN = "statement"
"""The account of a statement that does not name it."""

_BALANCE = re.compile(r"(?:opening|closing|beginning|ending|starting) balance|balance [bc]\w+ forward", re.I)
_SUMMARY = re.compile(rf"(?:{_BALANCE.pattern}|(?:grand |sub ?)?totals?|sum|summe|gesamt|\w*saldo|kontostand)\b", re.I)
_CASH = re.compile(r"\b(?:cash|atm|bargeld|bareinzahlung)(?:\b|_)", re.I)
_NOTHING = {"", "-", "--", "–", "—", "n/a", "#n/a", "na", "null", "none", "nan", "\\n"}
_NO_PARTY = ("id", "date", "status")
_ANYONES = ("iban", "accountnumber", "accountno", "kontonummer")
_STATUS_REMARKS = {
    "undone": "declined or reversed, left out for the status {}",
    "unclear": "read as paid, with the status {}",
}
_DIRECTIONS = {
    **dict.fromkeys(["c", "cr", "crdt", "credit", "in", "incoming", "inbound", "deposit", "cashin", "h", "bij"], 1),
    **dict.fromkeys(["d", "dr", "db", "dbit", "debit", "out", "outgoing", "outbound", "withdrawal", "cashout"], -1),
    "haben": 1,
    "received": 1,
    "cashdeposit": 1,
    "s": -1,
    "soll": -1,
    "af": -1,
    "sent": -1,
    "cashwithdrawal": -1,
}


class Reading(BaseModel):
    """The flags that settle what a file leaves open."""

    model_config = ConfigDict(extra="forbid")

    columns: dict[str, str] = {}
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    positive: Literal["in", "out"] | None = None
    negative: Literal["payment", "reversal"] | None = None
    skip_bad_rows: bool = False
    holder: str = OWN


class Transaction(NamedTuple):
    id: str
    line: int
    day: int
    source: str
    target: str
    amount: Decimal
    currency: str
    text: str


@dataclass
class Book:
    transactions: list[Transaction] = field(default_factory=list)
    names: dict[str, list[str]] = field(default_factory=dict)
    """Every name under which a party appears."""
    holders: set[str] = field(default_factory=set)
    """The accounts that a statement is about. Empty where rows name both parties."""
    remarks: list[str] = field(default_factory=list)
    """All that was set aside or assumed."""


class _BadRow(Exception):
    pass


def _side(row: dict[str, str], role: str) -> bool:
    return any(row.get(each, "").lower() not in _NOTHING for each in (role, f"{role}_name"))


def read_transactions(path: Path, reading: Reading) -> Book:
    return _Reader(path, reading).read()


class _Reader:
    """Two passes: the first settles how dates and amounts are spelled, and the second reads the rows."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.reading, self.book = path, reading, Book()
        self.text = read_text(path)
        self.header: Header = find_header(path, self.text, reading.columns)
        self.two_party = self.header.two_party
        self.tidy = cache(tidy)  # which also keeps one copy of each account's name
        self.unit = cache(lambda cell: key(cell).upper() or cell)
        self.first_is_party = any(n == 0 and role not in _NO_PARTY for role, n in self.header.roles.items())
        self.meaning = cache(meaning)
        self.undone: set[int] = set()
        self.statuses: dict[str, set[str]] = {}
        self.noted: dict[str, list[int]] = {}
        self.mirrors: Counter[tuple[object, ...]] = Counter()
        self.spellings: dict[str, str] = {}
        self._settle_spellings()
        self.two_party = self.two_party and not self._leaves_holder_out()
        self._check_whose_account()

    def _rows(self) -> Iterator[tuple[int, list[str], dict[str, str]]]:
        header = self.header
        *titles, body = self.text.split("\n", max(header.line - 1, 0))
        self.noted["above the header, not read"] = [n for n, title in enumerate(titles, 1) if key(title)]
        found = rows(self.path, "\n" * len(titles) + body, header.separator)
        for line, cells in islice(found, 1 if header.line else 0, None):
            cells += [""] * (len(header.names) - len(cells))
            yield line, cells, {role: self.tidy(cells[index]) for role, index in header.roles.items()}

    def _settle_spellings(self) -> None:
        dates: dict[str, int] = {}
        amounts: dict[str, int] = {}
        types: set[str] = set()
        money_roles = [role for role in ("amount", "debit", "credit") if role in self.header.roles]
        for line, _, row in self._rows():
            dates.setdefault(row["date"], line)
            for role in money_roles:
                amounts.setdefault(row[role], line)
            if "type" in row and any(map(str.isdigit, row["date"])):
                types.add(row["type"])
        self.days = read_days(self._where("date"), dates, self.reading.date_order)
        self.amounts = read_amounts(self._where(money_roles[0]), amounts, self.reading.decimal)
        signed = any(money.value < 0 or money.marked for money in self.amounts.values())
        self.direction = "direction" if "direction" in self.header.roles else ""
        if self.two_party or "amount" not in money_roles or self.direction or signed or self.reading.positive:
            return
        if types and all(key(each) in _DIRECTIONS for each in types):
            self.direction = "type"
        elif self.amounts:
            unknown = f" Unknown columns: {listed(self.header.unused)}." if self.header.unused else ""
            raise InvalidInput(
                f"{self._where('amount')}: no amount is negative, and no column is known to say which way the money "
                f"went.{unknown} Add --column direction=NAME, or --column source=NAME --column target=NAME, or, if it "
                "all went one way, --positive in or --positive out."
            )

    def _leaves_holder_out(self) -> bool:
        """Some statements have a payer, filled when money comes in, and a payee, filled when it goes out."""
        negative = False
        for _, _, row in self._rows():
            with suppress(_BadRow):
                value = self._money(row).value
                if value and _side(row, "target" if value > 0 else "source"):
                    return False
                negative = negative or value < 0
        return negative

    def _check_whose_account(self) -> None:
        """On many statements a bare "IBAN" is the other party's, and then it changes whenever the name does."""
        roles = self.header.roles
        if self.two_party or "account" not in roles or "account" in self.reading.columns:
            return
        name = self.header.names[roles["account"]]
        if {"counterparty", "account_name"} & roles.keys() or key(name) not in _ANYONES:
            return
        pairs = {
            (row["account"], row["counterparty_name"])
            for _, _, row in self._rows()
            if row["account"] and row.get("counterparty_name") and row["date"] in self.days
        }
        numbers, names = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
        if len(numbers) > 1 and len(pairs) <= 1.25 * min(len(numbers), len(names)) and numbers.isdisjoint(names):
            raise InvalidInput(
                f"{self._where('account')} changes with the other party's name, so it may be theirs. If it is, add "
                f"--column {quote(f'counterparty={name}')}. If it is the holder's, add --column "
                f"{quote(f'account={name}')}."
            )

    def _where(self, role: str) -> str:
        return f"{self.path}, column {self.header.names[self.header.roles[role]]!r}"

    def read(self) -> Book:
        book = self.book
        for line, cells, row in self._rows():
            try:
                self._add(line, cells, row)
            except _BadRow as error:
                self._set_aside(line, cells, row, error)
        if not book.transactions:
            raise InvalidInput(f"{self.path} has a header on line {self.header.line}, but no readable transactions.")
        ids = {each.id for each in book.transactions}
        if "" in ids or len(ids) < len(book.transactions):
            book.transactions = [Transaction(f"T{n}", *each[1:]) for n, each in enumerate(book.transactions, 1)]
            if "id" in self.header.roles:
                book.remarks.append("Some ids are empty or repeated, so all rows are kept and numbered T1, T2, ...")
        self._leave_out_undone()
        for what, lines in self.noted.items():
            shown = ", ".join(map(str, lines[:20])) + (", ..." if len(lines) > 20 else "")
            if lines:
                book.remarks.append(f"{counted(len(lines), 'row')} {what} (line{'s' * (len(lines) > 1)} {shown}).")
        if not (self.header.two_party or "counterparty_name" in self.header.roles) and self._has_unread_words():
            book.remarks.append(
                "No column is known to name the other party, so a sanctioned name may be missed. If one does, add "
                "--column counterparty_name=NAME."
            )
        if self.header.unused:
            book.remarks.append(f"Columns not read: {listed(self.header.unused)}. --column ROLE=NAME reads one.")
        return book

    def _leave_out_undone(self) -> None:
        """This comes after the numbering, so that a row's id does not depend on the status of other rows."""
        self.book.transactions = [each for each in self.book.transactions if each.line not in self.undone]
        if not self.book.transactions:
            raise InvalidInput(
                f"{self._where('status')} says of every payment that it was declined or reversed, so none is left. "
                "To read them all the same, add --column status=."
            )
        for told, statuses in self.statuses.items():
            self.noted[told.format(listed(sorted(statuses)))] = self.noted.pop(told)

    def _note_status(self, line: int, status: str) -> None:
        if told := _STATUS_REMARKS.get(self.meaning(status)):
            self._note(told, line)
            self.statuses.setdefault(told, set()).add(status)
        if self.meaning(status) == "undone":
            self.undone.add(line)

    def _has_unread_words(self) -> bool:
        unread = set(range(len(self.header.names))) - set(self.header.roles.values())
        sample = (cells for _, cells, row in islice(self._rows(), 200) if row["date"] in self.days)
        return any(re.search(r"[^\W\d_]{3}", cells[index]) for cells in sample for index in unread)

    def _note(self, what: str, line: int) -> None:
        self.noted.setdefault(what, []).append(line)

    def _set_aside(self, line: int, cells: list[str], row: dict[str, str], error: _BadRow) -> None:
        filled = [cell for cell in map(tidy, cells) if cell]
        dated = row["date"] in self.days
        priced = any(row.get(role) in self.amounts for role in ("amount", "debit", "credit"))
        if [key(cell) for cell in filled] == [key(name) for name in self.header.names if name]:
            self._note("repeating the header, not read", line)
        elif not (dated and priced) and any(map(_SUMMARY.match, filled)):
            self._note("of totals or balances, not read", line)
        elif not dated and not priced and (len(filled) < 2 or filled[0].startswith("#") or not key("".join(filled))):
            self._note("of comment, not read", line)
        elif self.meaning(row.get("status", "")) == "undone" and len(filled) <= len(self.header.names):
            self._note_status(line, row["status"])  # A payment that never completed often has no date.
        elif self.reading.skip_bad_rows:
            self._note("unreadable, skipped by --skip-bad-rows", line)
        else:
            raise InvalidInput(
                f"{self.path}, line {line}: {error}. Correct the row, or add --skip-bad-rows to go on without it; "
                "the report then lists it."
            )

    def _add(self, line: int, cells: list[str], row: dict[str, str]) -> None:
        if "".join(cells[len(self.header.names) :]).strip():
            raise _BadRow(
                f"it has {len(cells)} cells, but the header has {len(self.header.names)}; "
                f"a value that holds {self.header.separator!r} needs quotation marks"
            )
        # A total may carry a date, but "Total" beside another party is a company.
        total = _SUMMARY.fullmatch(cells[0].strip(" :")) and not (self.first_is_party and all(cells[:3]))
        if total or _BALANCE.fullmatch(row.get("description", "")):
            return self._note("of totals or balances, not read", line)
        if row["date"] not in self.days:
            raise _BadRow(self._unreadable(row, "date", "a date spelled like the others (see --date-order)"))
        money = self._money(row)
        text = " · ".join(filter(None, (row.get("type"), row.get("description"))))
        if self.two_party:
            source, target = self._party(row, "source", text), self._party(row, "target", text)
            if money.value < 0 and self.reading.negative == "reversal":
                source, target = target, source
            elif money.value < 0 and not self.reading.negative:
                self._note("negative, read as paid by the payer all the same; see --negative reversal", line)
        else:
            holder = self._party(row, "account", "")
            holder = self.reading.holder if holder == UNNAMED else holder
            sides = ("source", "target") if self.header.two_party else ()
            other = self._party(row, next((side for side in sides if _side(row, side)), "counterparty"), text)
            source, target = (other, holder) if self._incoming(row, money) else (holder, other)
            self.book.holders.add(holder)
            undone = self.meaning(row.get("status", "")) == "undone"
            if self._mirrored(holder, other, (source, target, row["date"], abs(money.value), undone)):
                return self._note("showing the other side of a transfer already read, counted once", line)
        if "status" in row:
            self._note_status(line, row["status"])
        currency = self.unit(row.get("currency", "")) or money.currency
        return self.book.transactions.append(
            Transaction(
                row.get("id", ""), line, self.days[row["date"]], source, target, abs(money.value), currency, text
            )
        )

    def _unreadable(self, row: dict[str, str], role: str, expected: str) -> str:
        name = self.header.names[self.header.roles[role]]
        return f"{row[role][:60]!r} in column {name!r} is not {expected}" if row[role] else f"column {name!r} is empty"

    def _money(self, row: dict[str, str]) -> Money:
        roles = ["amount"] if "amount" in row else [r for r in ("debit", "credit") if row[r].lower() not in _NOTHING]
        for role in roles or ["debit"]:
            if row[role] not in self.amounts:
                raise _BadRow(self._unreadable(row, role, "an amount spelled like the others (see --decimal)"))
        if "amount" in row:
            return self.amounts[row["amount"]]
        roles = [role for role in roles if self.amounts[row[role]].value] or roles[:1]
        if len(roles) > 1:
            raise _BadRow("it has both a debit and a credit")
        money = self.amounts[row[roles[0]]]
        # Some banks write debits with a minus and some without. A negative credit is always money out.
        return Money(-abs(money.value) if roles == ["debit"] else money.value, money.currency, True)

    def _incoming(self, row: dict[str, str], money: Money) -> bool:
        if self.direction and "amount" in row:
            sign = {"+": 1, "-": -1}.get(row[self.direction]) or _DIRECTIONS.get(key(row[self.direction]))
            if sign is None:
                raise _BadRow(self._unreadable(row, self.direction, "a direction such as debit, credit, in or out"))
            return sign > 0
        return (money.value > 0) != (self.reading.positive == "out" and not money.marked)

    def _party(self, row: dict[str, str], role: str, text: str) -> str:
        number, name = row.get(role, ""), row.get(role + "_name", "")
        number, name = ("" if number.lower() in _NOTHING else number), ("" if name.lower() in _NOTHING else name)
        if not number and (not name or key(name) in ("cash", "atm", "cashdeposit", "cashwithdrawal")):
            if name or _CASH.search(text):
                return CASH
            name = row.get("description", "") if role == "counterparty" else ""
        party = number or name or UNNAMED
        party = self.spellings.setdefault(party.casefold(), party)
        if name and name not in (names := self.book.names.setdefault(party, [])):
            names.append(name)
        return party

    def _mirrored(self, holder: str, other: str, transfer: tuple[object, ...]) -> bool:
        """A transfer between two accounts of one export is on both of their statements."""
        if "account" not in self.header.roles or holder == other:
            return False
        if self.mirrors[(other, *transfer)]:
            self.mirrors[(other, *transfer)] -= 1
            return True
        self.mirrors[(holder, *transfer)] += 1
        return False
