"""What cannot be carried over. A setting is refused unless it is known to be carried, so a newer SDK's are too."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from ..._kernel.errors import DefinitionError

_INSTEAD = {
    "hooks": "Set them on the worker itself.",
    "prompt": "Put the stored prompt's text in instructions=.",
    "on_stream": "chat.stream() has the events of every worker.",
    "custom_output_extractor": "Give the worker an output_type.",
    "run_config": "Set the model and its settings on the worker itself.",
    "session": "The journal holds the history.",
    "reset_tool_choice": "A forced choice lasts one call.",
}


class Refusals:
    """Gathers them for a whole team, so that one error names them all."""

    def __init__(self, where: str = "", lines: dict[str, None] | None = None) -> None:
        self._where = where
        self._lines = {} if lines is None else lines

    def within(self, part: str) -> "Refusals":
        return Refusals(f"{self._where}, {part}" if self._where else part, self._lines)

    def add(self, what: str, instead: str = "") -> None:
        instead = instead or _INSTEAD.get(what, "Leave it out.")
        self._lines[f"- {self._where}: {what} cannot be carried over. {instead}"] = None

    def fields(self, value: Any, carried: Collection[str]) -> None:
        """Refuse each public field of a dataclass that is not among `carried`, unless it has its default."""
        for field in dataclasses.fields(value):
            if field.name not in carried and not field.name.startswith("_"):
                default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
                if getattr(value, field.name, default) != default:
                    self.add(field.name)

    def arguments(self, maker: Callable[..., Any], given: dict[str, Any], carried: Collection[str]) -> None:
        """The same for the optional arguments of `maker`, whose values are in `given`."""
        for name, parameter in inspect.signature(maker).parameters.items():
            default = parameter.default
            if name not in carried and default is not parameter.empty and given.get(name, default) != default:
                self.add(name)

    def check(self) -> None:
        if self._lines:
            raise DefinitionError("\n".join(["this team cannot be adopted as it is.", *self._lines]))


def captured(fn: Any) -> dict[str, Any]:
    """The variables that a function of the SDK closes over. `handoff` and `as_tool` keep their arguments only there."""
    found: dict[str, Any] = {}
    queue = [fn]
    for each in queue:
        if inspect.isfunction(each) and each.__module__.startswith("agents."):
            own = inspect.unwrap(each)
            for name, cell in zip(own.__code__.co_freevars, own.__closure__ or (), strict=True):
                if name not in found:
                    with suppress(ValueError):  # a variable that was never set
                        found[name] = cell.cell_contents
                        queue.append(found[name])
    return found
