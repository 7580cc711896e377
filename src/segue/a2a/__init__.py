"""The A2A protocol, on its official SDK. `segue serve --a2a` offers a team by it."""

from importlib.util import find_spec

from .._kernel.errors import MissingExtra

if find_spec("a2a") is None:
    raise MissingExtra("A2A", "a2a")

__all__: list[str] = []
