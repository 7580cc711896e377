"""Taking credentials out of an exception's text, in which libraries quote the URLs and headers that they were given.

Each pattern keeps its first group, and hides the rest. All are bounded, so no text takes more than linear time.
"""

import logging
import re
from contextlib import suppress

_SECRET = (
    r"(?:(?:api|account|subscription|private)[-_]?key|(?:access|auth|api|refresh|private|security|session)[-_]?token"
    r"|secret(?:[-_]?(?:access[-_]?)?key)?|passw(?:or)?d|pwd)"
)
_HEADER = r"(?:authorization|cookie)"
_PATTERNS = (
    # A URL's user. A password may hold any character, so this runs to the last @, unless what follows : is a port.
    r"(://)(?:[^\s/:@\[]{0,256}+:(?!\d{1,5}[/?#])[^\s\"]{0,2048}|[^\s/?#\"]{1,2048})(?=@)",
    # The values of a query or a fragment. Some libraries quote the path alone.
    r"((?<=\S)[?&#][\w.%~\[\]$:-]{1,128}+=)(?:[^\s&#'\"<>]|'(?=\w))++",
    # A header or a setting in a dict, in a list of pairs, or as a keyword.
    rf"((?:{_HEADER}|{_SECRET})(?:\\?['\"][:,]|[:=]) ?b?\\?(['\"]))(?:(?!\2)[^\r\n])++",
    # The same as they are written on the wire, or in a connection string.
    rf"({_HEADER}(?:: ?+|=))(?!b?\\?['\"])[^\r\n]++",
    rf"({_SECRET}=|[\w]-(?:api-key|token): ?+|api[-_]?key: ?+)(?!b?\\?['\"])[^\s&;'\"]++",
    # A vendor's key by itself, and a token that is too long and too mixed to be a word of a parser's.
    r"(\b(?-i:sk-|AIza|gsk_|ghp_|xox[bp]-))[\w-]{16,}+",
    r"(\btoken=)(?=[^\s&;'\"]{0,256}\d)[^\s&;'\"]{8,}+",
    # A header's value by itself. To spare prose, it must look like no word.
    r"(\b(?-i:Bearer|Basic) )(?-i:(?![A-Z]?[a-z]{1,15}(?![\w~+/=-])))[\w.~+/=-]{6,}+",
)


def masked(text: str) -> str:
    for pattern in _PATTERNS:
        text = re.sub(pattern, r"\1***", text, flags=re.IGNORECASE)
    return text


def mask_record(record: logging.LogRecord) -> bool:
    """A filter for a logger. A formatter prints `exc_text`, where there is one, in place of the exception."""
    with suppress(Exception):  # The handler reports a message that cannot be made.
        if (message := masked(plain := record.getMessage())) != plain:
            record.msg, record.args = message, None
    if record.exc_info:
        record.exc_text = masked(logging.Formatter().formatException(record.exc_info))
    return True
