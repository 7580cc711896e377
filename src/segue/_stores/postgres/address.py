"""A store's URL: libpq's own, plus `schema`, `lease`, `pool` and `patience`. No message quotes its password."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..._kernel.errors import StoreError
from ..common import Outage

_NUMBERS = {"lease": (15.0, 1, 3600), "pool": (8.0, 1, 1000), "patience": (10.0, 0, 3600)}  # Default, least, most.
_PASSING = ("08", "25006", "40", "53", "55P03", "57")
"""SQLSTATEs of connections, failovers, deadlocks, resources, locks and shutdowns."""
_DEFAULTS = {
    "application_name": "segue",
    "connect_timeout": "4",
    # A server that vanishes without a word is noticed in about twenty seconds, not in hours.
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
}


@dataclass(frozen=True)
class Address:
    name: str
    """How messages refer to the store."""
    schema: str | None
    """None where the URL sets a search path of its own."""
    lease: float
    pool: int
    patience: float
    """Seconds to wait for a server that has gone away."""
    parameters: dict[str, str] = field(repr=False)

    @property
    def silence(self) -> float:
        """Seconds to wait for a connection's answer. Even with no patience, a sound server needs a moment."""
        return max(self.patience, 2.0)

    def silent(self) -> StoreError:
        return Outage(
            f"The PostgreSQL store {self.name} gave no answer, on two connections. Check that the server is not frozen "
            "or overloaded, and that no program keeps its tables locked. If it is only slow, raise ?patience=SECONDS."
        )

    def explain(self, error: Exception) -> StoreError:
        state = getattr(error, "sqlstate", None) or ""
        # Later lines may quote the data.
        cause = (str(error).strip() or "no answer").splitlines()[0].removeprefix("connection failed: ")
        if password := self.parameters.get("password"):
            cause = re.sub(rf"(?<![\w]){re.escape(password)}(?![\w])", "***", cause)
        fixes = {
            "53100": "Its disk is full: free some space, and try again. Deleting conversations frees none by itself: "
            "enlarge the disk or move other files off it, then delete, and then run VACUUM FULL.",
            "25006": "It is read-only: connect to the primary, as a role that may write.",
            "42501": "Grant this role that right, or choose another schema with ?schema=NAME.",
            "55P03": "It is locked by another program: end that transaction, and try again.",
            "42P01": "Its tables are gone or changed: restore them from a backup.",
            "": "Check that the server is running, and the URL's host, port, database, user and password.",
        }
        fix = fixes.get(state, "See the server's log, and try again.")
        kind = Outage if not state or state.startswith(_PASSING) else StoreError
        return kind(f"The PostgreSQL store {self.name} failed: {cause.rstrip('.')}. {fix}")


def parse(url: str) -> Address:
    base, _, query = url.partition("?")
    ours: dict[str, str] = {}
    theirs = []
    for pair in filter(None, query.split("&")):
        key, _, value = pair.partition("=")
        if key == "schema" or key in _NUMBERS:
            ours[key] = unquote(value)
        else:
            theirs.append(pair)
    parameters = _libpq(f"{base}?{'&'.join(theirs)}" if theirs else base)
    schema = ours.get("schema", None if "search_path" in parameters.get("options", "") else "segue")
    if schema is not None and not re.fullmatch(r"[\w-]{1,63}", schema, re.ASCII):
        raise StoreError("In a PostgreSQL URL, schema= takes 1 to 63 letters, digits, '_' and '-'.")
    lease, pool, patience = (_number(key, ours.get(key)) for key in _NUMBERS)
    place = ":".join(parameters[key] for key in ("host", "port") if key in parameters)
    name = f"{place or 'localhost'}/{parameters.get('dbname', '')}"
    return Address(name, schema, lease, int(pool), patience, _DEFAULTS | parameters | {"client_encoding": "UTF8"})


def _libpq(url: str) -> dict[str, str]:
    try:
        parameters = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        parameters = None  # libpq's message would quote the URL.
    # An unescaped '@' or '/' in a password spills the rest of it into these parts, which messages show.
    if (
        parameters is None
        or "@" in parameters.get("host", "")[1:] + parameters.get("dbname", "")
        or not re.fullmatch(r"[\d,]*", parameters.get("port", ""))
    ):
        raise StoreError(
            "The PostgreSQL URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
            "special characters percent-encoded, and no parameters but libpq's, schema, lease, pool and patience."
        )
    return parameters


def _number(key: str, text: str | None) -> float:
    default, least, most = _NUMBERS[key]
    try:
        if least <= (value := default if text is None else float(text)) <= most:
            return value
    except ValueError:
        pass
    raise StoreError(f"In a PostgreSQL URL, {key}= takes a number from {least} to {most}.")
