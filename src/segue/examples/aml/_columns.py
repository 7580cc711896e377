"""Which row of a file is its header, and what each column means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from segue import InvalidInput

from ._files import SEPARATORS, rows, tidy, words


def _party(sides: str, endings: str) -> str:
    return " ".join(side + ending.strip("_") for ending in endings.split() for side in sides.split())


_PAYER = "source sender from originator orig payer debtor remitter ordering origin src"
_PAYEE = "target receiver to beneficiary bene payee creditor recipient destination dest dst"
_OTHER = "counterparty counterpart otherparty partner contra"
_NUMBER = "account accountid accountnumber accountno accountnum acct iban nodeid id"

# For each role, the headers that fill it, best first, without case, accents, spaces or punctuation. A column that is
# not named here is never read, which is what keeps labels such as isFraud out of the ranking.
ROLES = {
    "date": "date transactiondate bookingdate bookeddate postingdate posteddate postdate dateposted txndate txdate "
    "transdate trandate paymentdate entrydate completeddate bookedat booked datetime timestamp trantimestamp rundate "
    "createdat valuedate buchungstag buchungsdatum datum dateoperation datedoperation datedecomptabilisation "
    "fechaoperacion fecha data valuta time step day start",
    "amount": "amount transactionamount txnamount txamount txnamountorig amountpaid paymentamount baseamt amt value "
    "sum betrag umsatz montant importe importo bedrag",
    "debit": "debit debits debitamount amountdebit withdrawal withdrawals withdrawalamount withdrawalamt paidout "
    "moneyout outflow out soll",
    "credit": "credit credits creditamount amountcredit deposit deposits depositamount depositamt paidin moneyin "
    "inflow in haben",
    "direction": "direction debitcredit creditdebit drcr crdr dc cd debitcreditindicator creditdebitindicator inout "
    "sollhaben afbij",
    "source": _party(_PAYER, _NUMBER) + " " + _party("account", "from") + " debitaccount nameorig",
    "target": _party(_PAYEE, _NUMBER) + " " + _party("account", "to") + " creditaccount namedest",
    "source_name": _party(_PAYER, "name accountname customer party _") + " auftraggeber zahlungspflichtiger",
    "target_name": _party(_PAYEE, "name accountname customer party _") + " empfanger begunstigter zahlungsempfanger "
    "zahlungsempfangerin",
    "account": f"{_NUMBER.removesuffix(' nodeid id')} konto kontonummer auftragskonto compte cuenta rekening",
    "account_name": "accountname accountholder holder customername customer kontoinhaber",
    "counterparty": _party(_OTHER, _NUMBER) + " gegenkonto kontonummeriban ibanzahlungsbeteiligter tegenrekening",
    "counterparty_name": _party(_OTHER, "name _") + " payeepayer payerpayee merchant merchantname name "
    "partyname party vendor auftraggeberempfanger begunstigterzahlungspflichtiger namezahlungsbeteiligter "
    "naamomschrijving naamtegenpartij contrepartie beneficiario",
    "currency": "currency ccy currencycode paymentcurrency wahrung devise moneda",
    "type": "type transactiontype txntype txtype txnsourcetypecode paymenttype paymentformat channel method",
    "description": "description transactiondescription details transactiondetails narrative narration particulars "
    "memo purpose paymentreference reference ref verwendungszweck buchungstext libelle concepto omschrijving text",
    "status": "transactionstatus paymentstatus txnstatus txstatus transferstatus bookingstatus settlementstatus status "
    "transactionstate paymentstate buchungsstatus statut etat estado stato state",
    "id": "transactionid txnid txid tranid transid id transactionreference transactionnumber paymentid",
}
_KNOWN = {header: (role, rank) for role, headers in ROLES.items() for rank, header in enumerate(headers.split())}
_UNIT = re.compile(r"\s*[(\[].*[)\]]$|[\s_](?:in\s)?(?:usd|eur|gbp|chf|cad|aud|jpy|inr|[$€£])$", re.I)
_UMLAUT = re.compile("(?<=[aou])e")  # as in Waehrung
_AMLSIM = {"accountid": "source", "counterpartyaccountnum": "target"}
_DATED = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}|\d{8}$")
_MAX_TITLE_ROWS = 50


@dataclass(frozen=True)
class Header:
    separator: str
    line: int
    """0 if the file has no header, and its columns go by their positions."""
    names: list[str]
    roles: dict[str, int]
    """The index of the column that fills each role."""

    @property
    def unused(self) -> list[str]:
        return [name for index, name in enumerate(self.names) if name and index not in self.roles.values()]

    @property
    def two_party(self) -> bool:
        """Each row names both the payer and the payee. Otherwise the file is a statement, seen from one side."""
        return all({side, f"{side}_name"} & self.roles.keys() for side in ("source", "target"))


def key(name: str) -> str:
    return "".join(words(name))


def _known(name: str) -> tuple[str, int] | None:
    bare = key(_UNIT.sub("", name))
    return _KNOWN.get(key(name)) or _KNOWN.get(bare) or _KNOWN.get(_UMLAUT.sub("", bare))


def find_header(path: Path, text: str, chosen: Mapping[str, str]) -> Header:
    """Try each separator on the first rows, and take the row that names the most roles."""
    if wrong := sorted(chosen.keys() - ROLES.keys()):
        raise InvalidInput(f"--column has no role {wrong[0]!r}. The roles are {', '.join(ROLES)}.")
    wanted = {key(name) for name in chosen.values() if key(name) and not name.isdecimal()}

    def merit(cells: list[str]) -> tuple[int, int]:
        named = {key(cell) for cell in cells if key(cell) in wanted or _known(cell)}
        return len(named) if len(named) > 1 else 0, len(cells)

    candidates = [
        (separator, line, [tidy(cell) for cell in cells])
        for separator in SEPARATORS
        for line, cells in islice(rows(path, text[:100_000], separator, strict=False), _MAX_TITLE_ROWS)
    ]
    if not candidates:
        raise InvalidInput(f"{path} is empty. It needs a header row, and a row for each transaction.")
    separator, line, names = max(candidates, key=lambda candidate: merit(candidate[2]))
    if not merit(names)[0] and any(map(_DATED.match, names)):  # a transaction, which must not be lost as a header
        if not chosen:
            raise InvalidInput(
                f"{path} has no header row: line {line} holds {listed(names)}. Add one, or give the columns by "
                "position, as in --column date=1 --column amount=2 --column description=3."
            )
        line, names = 0, [str(position) for position in range(1, len(names) + 1)]
    header = Header(separator, line, names, _assign(f"{path}, line {line or 1}", names, chosen))
    _require(path, header)
    return header


def _assign(where: str, names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    keys = [key(name) for name in names]
    roles = {role: _locate(where, names, role, name) for role, name in chosen.items() if name}
    taken = set(roles.values())
    offers: dict[str, list[tuple[int, int]]] = {}
    for index, name in enumerate(names):
        known = _known(name)
        if {"txnamountorig", *_AMLSIM} <= set(keys) and keys[index] in _AMLSIM:
            known = _AMLSIM[keys[index]], 0
        if known and known[0] not in chosen and index not in taken:
            offers.setdefault(known[0], []).append((known[1], index))
    for role, found in offers.items():
        (rank, index), *rest = sorted(found)
        if rest and rest[0][0] == rank:
            other = rest[0][1]
            raise InvalidInput(
                f"{where}: the columns {names[index]!r} and {names[other]!r} could both be the {role}. "
                f"Choose one by its position: --column {role}={index + 1} or --column {role}={other + 1}."
            )
        roles[role] = index
        # Beside "Sender name", a bare "Sender" is the account.
        number = role.removesuffix("_name")
        if rest and number not in offers and number not in chosen and keys[index] == keys[rest[0][1]] + "name":
            roles[number] = rest[0][1]
    # Amounts come from one column or from a pair, and the pair says more.
    if {"debit", "credit"} <= roles.keys() and "amount" not in chosen:
        roles.pop("amount", None)
    elif "amount" in roles:
        roles = {role: index for role, index in roles.items() if role not in ("debit", "credit")}
    return _lone_side(roles, chosen)


def _lone_side(roles: dict[str, int], chosen: Mapping[str, str]) -> dict[str, int]:
    """Statements often head the other party's column "Payee", whichever way the money went."""
    sides = [side for side in ("source", "target") if {side, f"{side}_name"} & roles.keys()]
    if len(sides) == 1 and not {sides[0], f"{sides[0]}_name"} & chosen.keys():
        for ending in ("", "_name"):
            if sides[0] + ending in roles:
                roles.setdefault("counterparty" + ending, roles.pop(sides[0] + ending))
    return roles


def _locate(where: str, names: list[str], role: str, name: str) -> int:
    for index, each in enumerate(names):
        if each == name or (key(name) and key(each) == key(name) and name not in names):
            return index
    if name.isdecimal() and 0 < int(name) <= len(names):
        return int(name) - 1
    raise InvalidInput(f"{where}: --column {role}={name} names no column. The columns are {listed(names)}.")


def _require(path: Path, header: Header) -> None:
    has = header.roles.keys()
    missing = [] if "date" in has else ["date"]
    if "amount" not in has and not {"debit", "credit"} <= has:
        missing.append("credit" if "debit" in has else "debit" if "credit" in has else "amount")
    sides = [side for side in ("source", "target") if not {side, f"{side}_name"} & has]
    statement = {"counterparty", "counterparty_name", "description"} & has or {"account", "type"} <= has
    if len(sides) == 1 or (sides and not statement):
        missing += sides
    if missing:
        unknown = f"Unknown columns: {listed(header.unused)}." if header.unused else "Every column has another role."
        flags = " ".join(f"--column {role}=NAME" for role in missing)
        hint = " For a statement of one account, give --column counterparty_name=NAME in place of source and target."
        raise InvalidInput(
            f"{path}, line {header.line or 1}: no column is known to hold the {' or the '.join(missing)}. {unknown} "
            f"Say which is which with {flags}.{hint if len(sides) == 2 and not statement else ''}"
        )


def listed(names: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:30]) + (", ..." if len(names) > 30 else "")
