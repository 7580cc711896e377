"""The A2A protocol, on its official SDK. `remote` calls an agent by it, and `segue serve --a2a` offers a team."""

from importlib.util import find_spec

from .._kernel.errors import MissingExtra

if find_spec("a2a") is None:
    raise MissingExtra("A2A", "a2a")

from ._remote import remote

__all__ = ["remote"]
