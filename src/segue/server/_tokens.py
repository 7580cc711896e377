"""Bearer tokens, from the environment or a file. No message here repeats a token."""

import re
import tomllib
from hashlib import sha256
from pathlib import Path
from typing import Any

from starlette.requests import Request

from .._kernel.errors import InvalidInput
from .._team.names import did_you_mean
from .._text import decode
from ._access import RIGHTS, Caller

_FIELDS = ("token", "rights", "metadata", "confined", "state_keys")
MIN_LENGTH = 16
MAX_FILE = 4 * 2**20
_MAKE = 'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'
_FORM = 'Give each caller a table: [dana], then token = "...", and perhaps rights = ["review"].'


class Tokens:
    """An authentication hook. It keeps digests, so the time of a look-up says nothing about a token."""

    def __init__(self) -> None:
        self.callers: dict[bytes, Caller] = {}

    async def __call__(self, request: Request) -> Caller | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return self.callers.get(_digest(token)) if scheme.lower() == "bearer" else None

    def add(self, token: Any, caller: Caller, where: str) -> None:
        if not isinstance(token, str) or not re.fullmatch(rf"[!-~]{{{MIN_LENGTH},}}", token.strip()):
            raise InvalidInput(f"{where} must be {MIN_LENGTH} or more ASCII characters, with no spaces. {_MAKE}")
        if self.callers.setdefault(_digest(token), caller) is not caller:
            raise InvalidInput(f"{where} is another caller's too. Give each their own. {_MAKE}")

    def read(self, path: Path) -> None:
        tables = _tables(path)
        if not tables:
            raise InvalidInput(f"{path} names no caller. {_FORM}")
        for number, (name, table) in enumerate(tables.items(), 1):
            if not isinstance(table, dict) or "token" not in table or set(table) - set(_FIELDS):
                raise InvalidInput(
                    f"entry {number} of {path} is not a table of {', '.join(_FIELDS)}. {_FORM} "
                    'Quote a name that has dots: ["dana@example.com"].'
                )
            rights = table.get("rights", [])
            rights = [str(right).strip().lower() for right in (rights if isinstance(rights, list) else [rights])]
            if unknown := [right for right in rights if right not in RIGHTS]:
                raise InvalidInput(
                    f"{name!r} in {path} has an unknown right.{did_you_mean(unknown[0], RIGHTS)} "
                    f"The rights are {', '.join(RIGHTS)}."
                )
            if not isinstance(table.get("confined", False), bool):
                raise InvalidInput(f"{name!r} in {path} must have confined = true or false, with no quotes.")
            options = {field: value for field, value in table.items() if field not in ("token", "rights")}
            options |= dict.fromkeys(rights, True)
            caller = Caller(name, **options)
            self.add(table["token"], caller, f"the token of {name!r} in {path}")


def _digest(token: str) -> bytes:
    return sha256(token.strip().encode()).digest()


def _tables(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE + 1)
    except OSError as error:
        raise InvalidInput(f"the tokens file {path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE:
        raise InvalidInput(f"{path} is over {MAX_FILE // 2**20} MiB. For so many callers, use --auth.")
    try:
        return tomllib.loads(decode(data))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r" \(at [^()]*\)$", str(error))
        raise InvalidInput(f"{path} is not valid TOML{place[0] if place else ''}. {_FORM}") from None
