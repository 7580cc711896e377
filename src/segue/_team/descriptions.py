"""What a function says of itself and of its parameters."""

import inspect
import re
from collections.abc import Collection
from functools import partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

_PARAMETERS = re.compile(
    r"^(?:Args|Arguments|Parameters|Params):[ \t]*(?:\n+[ \t]+.*)+\n*"  # Google
    r"|^Parameters\n-{3,}(?:\n+(?!.+\n-{3,}).+)+\n*"  # NumPy
    r"|^[:@](?:param|parameter|arg|argument|type) .*(?:\n[ \t]+.*)*\n?",  # Sphinx and Epydoc
    re.MULTILINE,
)


def read_docstring(fn: Any, names: Collection[str] | None = None) -> tuple[str, dict[str, str]]:
    """A function's docstring without what it says of each parameter, and what it says of each.

    If it describes anything but the parameters in `names`, the text stays whole, since that has no other place.
    """
    while isinstance(fn, partial):
        fn = fn.func
    text = inspect.getdoc(fn) or ""
    if not text and inspect.isfunction(type(fn).__call__):
        text = inspect.cleandoc(type(fn).__call__.__doc__ or "")
    if "\n" not in text:
        return text, {}
    import docstring_parser

    described = {
        name.strip(): each.description or ""
        for each in docstring_parser.parse(text).params
        for name in each.arg_name.split(",")
    }
    if described and (names is None or all(name in names for name in described)):
        text = _PARAMETERS.sub("", text).strip()
    return text, described


def annotated_text(hint: Any) -> str:
    """The words in `Annotated[T, "words"]` or `Annotated[T, Doc("words")]`, also within a union or a list."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        notes = (getattr(note, "documentation", note) for note in arguments[1:])
        return " ".join(inspect.cleandoc(note) for note in notes if type(note) is str) or annotated_text(arguments[0])
    return " ".join(filter(None, map(annotated_text, arguments))) if origin in (Union, UnionType, list) else ""
