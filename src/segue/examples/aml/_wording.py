"""Which account a request means. Where it is not plain, the analyst is asked: a wrong guess could freeze an account."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ._files import words

if TYPE_CHECKING:
    from ._ledger import Ledger

MAX_WORDS, LONGEST_NAME = 200, 8
_BARE = re.compile(r"\s*(?:investigate\s+)?(?:account\s+)?(.*?)\s*", re.I | re.S)
_VERBS = {"investigate", "open", "look"}
_TOP = {"top", "first", "riskiest", "highest", "worst", "most"}
_NEGATIONS = {"not", "never", "except", "don", "instead", "rather", "without", "besides"}
_OBJECTS = {*_VERBS, "account", "accounts", "at", "into"}
"""The next word is meant as an account, until one is found."""
_JOINTS = {"and", "or", "then", "also", "plus"}
"""The next word is meant as an account, unless it is in lower case."""
_FILLERS = """a activity alert alerts an can case client company could customer d for i id if in is it kindly let like
list me my no now number of on one our payments please ranked ranking risk risky s score scoring suspicious thank thanks
that the this to too transactions transfers up us want whether why with would you"""
_PLAIN = {*_OBJECTS, *_TOP, *_JOINTS, *_FILLERS.split()}


@dataclass
class Wish:
    accounts: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """Words that are written as an account would be, and are none."""
    unread: list[str] = field(default_factory=list)
    """All other words that are not part of an ordinary way to ask."""
    top: bool = False
    negated: bool = False


def read_request(request: str, ledger: "Ledger") -> Wish:
    """Raises `InvalidInput` for a name that several accounts share."""
    bare = _BARE.fullmatch(" ".join(request.split()))
    if bare and (found := ledger.find(bare[1])):
        return Wish([found])
    wish, tokens = Wish(), re.findall(r"[,;&/+]|[^\s,;&/+]+", request)
    at, expected, plain, ranks = 0, "", set(), set()
    while at < len(tokens):
        token, size = _bare(tokens[at]), 1
        said = set(words(token))
        if match := _longest(tokens[at : at + LONGEST_NAME], ledger, bool(expected)):
            account, size = match
            wish.accounts += [account] * (account not in wish.accounts)
            # "Tansy Lane Holdings" is not Tansy Lane, and "account 5 7" names two.
            ended = ledger.is_like_an_id(token) or tokens[at + size - 1].endswith((".", "!", "?"))
            expected = "" if ended else "name"
        elif said <= _PLAIN:
            plain |= said
            ranks |= set() if wish.unread else said & _TOP
            if said & _TOP:
                expected = ""  # "the top 5 alerts" is not about account 5
            elif said & _OBJECTS:
                expected = "name" if wish.accounts else "any"
            elif said & _JOINTS or tokens[at] in ",;&/+":
                expected = "name"
            elif wish.accounts and said - {"the"}:
                expected = ""
        elif ledger.is_like_an_id(token) or expected == "any" or (expected and not token.islower()):
            wish.unknown.append(token)
            expected = "name"
        else:
            wish.unread.append(token)
            wish.negated, expected = wish.negated or bool(said & _NEGATIONS), ""
        at += size
    # "Investigate AC-1042 first" says when, and not which.
    wish.top = bool(plain & _VERBS and (ranks - {"first"} if wish.accounts or wish.unread else ranks))
    return wish


def _bare(phrase: str) -> str:
    return phrase.strip("\"'“”‘’.,;:!?()# ")


def _longest(tokens: list[str], ledger: "Ledger", led: bool) -> tuple[str, int] | None:
    """The account whose id or name these tokens start with, and how many of them that takes."""
    for size in range(len(tokens), 0, -1):
        phrase = _bare(" ".join(tokens[:size]))
        # A number counts only where an account is expected, and "5 7" is not account 57.
        numeric = phrase.replace(" ", "").isdecimal() and not (led and size == 1)
        if not numeric and not set(words(phrase)) <= _PLAIN and (found := ledger.find(phrase)):
            return found, size
    return None
