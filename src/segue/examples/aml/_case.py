"""A case: one account, seen through the files that the conversation names."""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field

from segue import InvalidInput, MissingExtra

from ._findings import HIT_POINTS, Alert, Finding, Hit
from ._notes import Library
from ._transactions import CASH, OWN, UNNAMED, Book, Reading, Transaction, read_transactions

if TYPE_CHECKING:
    from ._ledger import Ledger, Match
    from ._sanctions import SanctionsList

BUNDLED = Path(__file__).parent / "data"
MAX_RANKED_NAMES = 20_000
# Workers run in parallel threads, and would each read the same files at the same moment.
_loading = threading.RLock()


class Sources(BaseModel):
    """Where a case's data lies, and how to read it. Whatever is left out is the bundled, made-up data."""

    model_config = ConfigDict(extra="forbid")

    transactions: str | None = None
    sanctions: str | None = None
    notes: str | None = None
    reading: Reading = Reading()
    threshold: float = Field(default=10_000.0, gt=0, allow_inf_nan=False)
    outbox: str = ".segue/aml"
    nonce: str = ""

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "Sources":
        """Whoever reaches a server can set metadata, so paths count only if `grant` has vouched for them on disk."""
        if "aml" not in metadata:
            return cls()
        sources = cls.model_validate(metadata["aml"])
        if not os.path.isfile(sources._voucher):
            raise InvalidInput(
                "this conversation names files that were not opened on this machine, or whose record in the outbox's "
                "'grants' folder is gone. Open the case with: segue demo aml --transactions FILE"
            )
        return sources

    def grant(self) -> dict[str, Any]:
        """The metadata with which a conversation reads these files, in any process on this machine."""
        granted = self.model_copy(update={"nonce": secrets.token_hex(16)})
        granted._voucher.parent.mkdir(parents=True, exist_ok=True)
        granted._voucher.touch()
        return {"aml": granted.model_dump(mode="json")}

    @property
    def _voucher(self) -> Path:
        settings = json.dumps(self.model_dump(mode="json"), sort_keys=True)
        return Path(self.outbox, "grants", hashlib.sha256(settings.encode()).hexdigest())

    @contextmanager
    def paths_hidden(self) -> Iterator[None]:
        """A fault inside a conversation is read by its users, who get a file's name and not where it is kept."""
        try:
            yield
        except InvalidInput as error:
            text, given = str(error), (self.transactions, self.sanctions, self.notes, self.outbox, BUNDLED)
            for folder in sorted({str(Path(path).parent) for path in given if path}, key=len, reverse=True):
                text = text.replace(folder + os.sep, "")
            raise InvalidInput(text) from None

    def case(self, account: str, digest: str) -> "Case":
        """`digest` is that of the transactions when the case was opened: its citations mean nothing in other ones."""
        with _loading:
            ledger = self.ledger()
            if digest != self.digest():
                raise InvalidInput(
                    f"{self.transactions_path.name} has changed since this case was opened, so its citations cannot "
                    "be trusted. Put the file back as it was, or open a new case."
                )
            return _case(self.model_dump_json(), account, ledger, self.sanctions_list())

    @property
    def transactions_path(self) -> Path:
        return Path(self.transactions or BUNDLED / "transactions.csv")

    @property
    def sanctions_path(self) -> Path | None:
        """Real transactions are never screened against the made-up list: that would clear them falsely."""
        return Path(self.sanctions) if self.sanctions else None if self.transactions else BUNDLED / "sanctions"

    def ledger(self) -> "Ledger":
        require_extra()
        path = self.transactions_path
        with _loading:
            return _ledger(path, _stamp(path), self.reading.model_dump_json(), self.threshold)

    def sanctions_list(self) -> "SanctionsList | None":
        require_extra()
        path = self.sanctions_path
        with _loading:
            return _sanctions(path, _stamp(path)) if path else None

    def shelf(self) -> Library:
        own = Path(self.notes) if self.notes else None
        with _loading:
            return _library(own, _stamp(own) if own else ())

    def alerts(self) -> list[Alert]:
        """The ranking by patterns, with points added for being, or dealing with, a party whose name is listed."""
        ledger, listed = self.ledger(), self.sanctions_list()
        names = self._names_to_rank() if listed else {}
        if listed is None or not names or len(names) > MAX_RANKED_NAMES:
            return ledger.rank()
        direct: dict[str, float] = {}
        for name, parties in names.items():
            if hits := listed.screen(name):
                direct |= {party: max(direct.get(party, 0), HIT_POINTS[hits[0].match]) for party in parties}
        points = dict(direct)
        for each in ledger.book.transactions:
            for party, other in ((each.source, each.target), (each.target, each.source)):
                if other in direct:
                    points[party] = max(points.get(party, 0), direct[other])
        alerts = [
            Alert(a.account, a.score + points[a.account], a.transfers, ["sanctions", *a.patterns])
            if a.account in points
            else a
            for a in ledger.rank()
        ]
        return sorted(alerts, key=lambda alert: -alert.score)

    def _names_to_rank(self) -> dict[str, list[str]]:
        book = self.ledger().book
        return _screenable(book, {party for each in book.transactions for party in (each.source, each.target)})

    def remarks(self) -> list[str]:
        """Reads every file, and gives all that was set aside or assumed."""
        listed = self.sanctions_list()
        found = [*self.ledger().book.remarks, *(listed.remarks if listed else ()), *self.shelf().remarks]
        if listed and len(self._names_to_rank()) > MAX_RANKED_NAMES:
            found.append(f"With over {MAX_RANKED_NAMES:,} names, screening is left out of the ranking of alerts.")
        return found

    def digest(self) -> str:
        return _digest(self.transactions_path, _stamp(self.transactions_path))


def require_extra() -> None:
    if not (find_spec("duckdb") and find_spec("rapidfuzz")):
        raise MissingExtra("The aml example", "aml")


def _screenable(book: Book, parties: Iterable[str]) -> dict[str, list[str]]:
    from ._sanctions import screenable

    found: dict[str, list[str]] = {}
    for party in parties:
        for name in filter(screenable, book.names.get(party, [] if party in (OWN, CASH, UNNAMED) else [party])):
            found.setdefault(name, []).append(party)
    return found


def _stamp(path: Path) -> tuple[tuple[int, int], ...]:
    """Changes when the file, or a file in the folder, does."""
    try:
        found = [each.stat() for each in ([path, *sorted(path.iterdir())] if path.is_dir() else [path])]
    except OSError:
        return ()  # the reader says what is wrong
    return tuple((each.st_mtime_ns, each.st_size) for each in found)


@lru_cache(maxsize=2)
def _ledger(path: Path, stamp: object, reading: str, threshold: float) -> "Ledger":
    from ._ledger import Ledger

    return Ledger(read_transactions(path, Reading.model_validate_json(reading)), threshold)


@lru_cache(maxsize=2)
def _sanctions(path: Path, stamp: object) -> "SanctionsList":
    from ._sanctions import SanctionsList

    return SanctionsList(path)


@lru_cache(maxsize=2)
def _library(own: Path | None, stamp: object) -> Library:
    return Library(BUNDLED / "notes", own)


@lru_cache(maxsize=8)
def _digest(path: Path, stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=4)
def _case(sources: str, account: str, ledger: "Ledger", sanctions: "SanctionsList | None") -> "Case":
    return Case(Sources.model_validate_json(sources), account, ledger, sanctions)


class Case:
    def __init__(self, sources: Sources, account: str, ledger: "Ledger", sanctions: "SanctionsList | None") -> None:
        self.sources, self.account, self.ledger, self.sanctions = sources, account, ledger, sanctions
        self.name = self.ledger.name(account)

    @cached_property
    def transactions(self) -> list[Transaction]:
        return self.ledger.of(self.account)

    @cached_property
    def matches(self) -> "list[Match]":
        return self.ledger.matches(self.account)

    @cached_property
    def citable(self) -> dict[str, Transaction]:
        """The account's own transactions, and the other legs of its cycles."""
        evidence = [each for match in self.matches for each in match.transactions]
        return {each.id: each for each in (*self.transactions, *evidence)}

    @cached_property
    def dealings(self) -> dict[str, list[Transaction]]:
        """The transactions with each party. The holder is screened too, so it comes first, with all of them."""
        found = {self.account: self.transactions}
        for each in self.transactions:
            other = each.target if each.source == self.account else each.source
            if other not in (self.account, CASH, UNNAMED):
                found.setdefault(other, []).append(each)
        return found

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """Each name that can be screened, and the parties that go by it."""
        return _screenable(self.ledger.book, self.dealings)

    @cached_property
    def hits(self) -> dict[str, list[Hit]]:
        found = {name: self.sanctions.screen(name) for name in self.names} if self.sanctions else {}
        return {name: hits for name, hits in found.items() if hits}

    def cited(self, finding: Finding) -> list[Transaction]:
        return [self.citable[id] for id in dict.fromkeys(finding.transactions) if id in self.citable]

    def transactions_with(self, name: str) -> list[Transaction]:
        return [each for party in self.names.get(name, ()) for each in self.dealings[party]]

    def gaps(self) -> list[str]:
        """What this case could not look at."""
        if self.sanctions is None:
            return ["No name was screened, because no sanctions list was given. Add --sanctions FOLDER."]
        named = {party for parties in self.names.values() for party in parties}
        left = [self.ledger.name(party) for party in self.dealings if party not in named]
        if not left:
            return []
        shown = ", ".join(left[:8]) + (" and others" if len(left) > 8 else "")
        return [
            f"{len(left):,} of {len(self.dealings):,} parties not screened, having no name in Latin letters: {shown}."
        ]
