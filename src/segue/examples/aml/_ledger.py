"""Transactions in DuckDB: the patterns that they form, and the ranking of accounts by those patterns."""

import csv
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import duckdb

from segue import InvalidInput

from ._files import counted, fold, words
from ._findings import Alert, Kind
from ._transactions import CASH, OWN, UNNAMED, Book, Transaction

WEIGHTS: dict[Kind, float] = {
    "structuring": 4.0,
    "cycle": 3.0,
    "pass_through": 2.0,
    "split_payments": 2.0,
    "fan_in": 0.5,
    "fan_out": 0.5,
}
"""What each pattern adds to an account's score. `benchmarks/aml_ranking.py` shows where the figures come from."""
ACTIVITY = 0.1
"""The weight of the logarithm of an account's number of transfers, which orders accounts with the same patterns."""
MAX_HOPS, PATHS_KEPT = 10, 6


class Match(NamedTuple):
    pattern: Kind
    transactions: list[Transaction]


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", "".join(words(text)))


class Ledger:
    def __init__(self, book: Book, threshold: float) -> None:
        self.book, self.threshold = book, threshold
        self.currencies = sorted({each.currency for each in book.transactions} - {""})
        # Parties and currencies go in as numbers, so no text from the file ever reaches SQL.
        self._numbers = {CASH: -1, UNNAMED: -2}
        self._db = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
        self._db.execute("SET enable_progress_bar = false")
        self._load()
        self._db.execute("SET VARIABLE threshold = ?::DOUBLE", [threshold])
        self._db.execute(files(__package__).joinpath("patterns.sql").read_text("utf-8"))
        self._find_cycles()
        self._parties = {number: party for party, number in self._numbers.items()}

    def _load(self) -> None:
        numbers = self._numbers
        units = {currency: n for n, currency in enumerate(self.currencies)}
        # A scratch file is DuckDB's fast way in that needs neither NumPy nor Arrow.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "transactions.csv")
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(
                    (
                        n,
                        each.day,
                        numbers.setdefault(each.source, len(numbers)),
                        numbers.setdefault(each.target, len(numbers)),
                        each.amount,
                        units.get(each.currency, 0 if len(units) == 1 else -1),
                    )
                    for n, each in enumerate(self.book.transactions)
                )
            self._db.execute(
                "CREATE TABLE tx AS FROM read_csv(?, header = false, auto_detect = false, columns = "
                "{n: 'INT', day: 'INT', source: 'INT', target: 'INT', amount: 'DOUBLE', unit: 'INT'})",
                [str(path)],
            )

    def _find_cycles(self) -> None:
        """Follow each payment onward, hop by hop. Few paths are kept for each, so a dense file cannot explode."""
        for _ in range(MAX_HOPS - 1):
            self._db.execute(f"""
                CREATE OR REPLACE TABLE paths AS
                SELECT p.origin, p.start, p.opening, p.timed, h.onward AS last, h.payee AS holder,
                       list_append(p.steps, h.onward) AS steps, list_append(p.seen, h.payee) AS seen
                FROM paths p JOIN hops h ON h.n = p.last AND h.timed = p.timed
                WHERE p.holder <> p.origin AND NOT list_contains(p.seen, h.payee)
                    AND (NOT p.timed OR h.day <= p.start + 30)
                QUALIFY row_number() OVER (
                    PARTITION BY p.steps[1], p.timed ORDER BY h.payee <> p.origin, h.day, p.steps, h.onward
                ) <= {PATHS_KEPT};
                -- There and back is usually a refund, so it counts only when it is large.
                INSERT INTO matches SELECT unnest(seen), 'cycle', steps FROM paths
                WHERE holder = origin AND (len(steps) > 2 OR timed AND opening >= getvariable('threshold'));
            """)

    def rank(self, weights: dict[Kind, float] = WEIGHTS) -> list[Alert]:
        """Every account, the most suspicious first. Of a statement, only the accounts that it is about."""
        found = self._db.cursor().execute(
            """
            WITH weights AS (SELECT unnest($patterns) AS pattern, unnest($weights) AS weight),
            scores AS (
                SELECT account, sum(weight) AS score, list(pattern ORDER BY weight DESC, pattern) AS patterns
                FROM (SELECT DISTINCT account, pattern FROM matches) JOIN weights USING (pattern) GROUP BY account
            )
            SELECT account, round(coalesce(score, 0) + $activity * ln(transfers), 4) AS total, transfers, patterns
            FROM activity LEFT JOIN scores USING (account) ORDER BY total DESC, account
            """,
            {"patterns": list(weights), "weights": list(weights.values()), "activity": ACTIVITY},
        )
        alerts = [Alert(self._parties[n], score, count, names or []) for n, score, count, names in found.fetchall()]
        return [alert for alert in alerts if not self.book.holders or alert.account in self.book.holders]

    def matches(self, account: str) -> list[Match]:
        """The patterns that an account is part of, each with all of its evidence."""
        found = self._db.cursor().execute(
            "SELECT pattern, list(DISTINCT n) FROM (SELECT pattern, unnest(evidence) AS n FROM matches "
            "WHERE account = ?) GROUP BY pattern",
            [self._numbers[account]],
        )
        evidence = dict(found.fetchall())
        return [Match(pattern, self._fetch(evidence[pattern])) for pattern in WEIGHTS if pattern in evidence]

    def of(self, account: str) -> list[Transaction]:
        found = self._db.cursor().execute("SELECT n FROM tx WHERE ? IN (source, target)", [self._numbers[account]])
        return self._fetch(n for (n,) in found.fetchall())

    @cached_property
    def by_id(self) -> dict[str, Transaction]:
        return {each.id: each for each in self.book.transactions}

    def _fetch(self, numbers: Iterable[int]) -> list[Transaction]:
        return sorted((self.book.transactions[n] for n in numbers), key=lambda each: (each.day, each.line))

    def find(self, wanted: str) -> str | None:
        """The account with this id or, failing that, the only one with this name, whatever its case and spacing."""
        if self._numbers.get(wanted, -1) >= 0:
            return wanted
        found = self._spellings.get(fold(wanted).replace(" ", ""), set())
        if len(found) > 1:
            raise InvalidInput(f"{wanted!r} could be any of the accounts {sorted(found)[:10]}. Give one of these ids.")
        return next(iter(found), None)

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        spellings = defaultdict(set)
        for party in self._numbers.keys() - {CASH, UNNAMED}:
            for spelling in (party, *self.book.names.get(party, ())):
                spellings[fold(spelling).replace(" ", "")].add(party)
        return spellings

    def is_like_an_id(self, word: str) -> bool:
        """Whether it is spelled as some account's id is, but for its numbers and punctuation. A bare number is not."""
        return _shape(word) in self._shapes

    @cached_property
    def _shapes(self) -> set[str]:
        return {shape for shape in map(_shape, self._numbers) if "0" in shape and shape != "0"}

    def name(self, party: str) -> str:
        return self.book.names.get(party, ["Account holder" if party == OWN else party])[0]

    def label(self, party: str) -> str:
        return party if self.name(party) == party else f"{party} ({self.name(party)})"

    def total(self, transactions: Iterable[Transaction]) -> str:
        """A sum in words. Currencies are never added together, and are named where the file has several."""
        sums: dict[str, Decimal] = defaultdict(Decimal)
        for each in transactions:
            sums[each.currency if len(self.currencies) > 1 else ""] += each.amount
        return " + ".join(f"{value:,.2f} {currency}".strip() for currency, value in sorted(sums.items())) or "0.00"

    def describe(self) -> str:
        parties = counted(len(self._numbers) - 2, "party", "parties")
        return f"{counted(len(self.book.transactions), 'transaction')} among {parties}"
