"""Test your team with no network: scripted models that refuse what providers refuse, and a crash at every step."""

from ._context import context
from ._crashes import crash_everywhere
from ._model import FunctionModel, Script, call

__all__ = ["FunctionModel", "Script", "call", "context", "crash_everywhere"]
