"""Tools that an AG-UI front end declares, and runs itself."""

import json
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any

from ag_ui import core as ui
from msgspec.structs import replace

from .._kernel.errors import DefinitionError, InvalidInput
from .._team.context import Context
from .._team.links import RETURN
from .._team.names import legal
from .._team.schemas import validator_of
from .._team.team import Team
from .._team.tools import Tool, Toolset
from ..models._protocol import ToolSpec

KEY = "ag-ui.tools"
"""Where the state has them. They are stored with a message, so a turn finds the same tools in any process."""
MAX_TOOLS, MAX_CHARACTERS = 64, 65_536


def front_end_tools(*names: str) -> Toolset:
    """For an agent's `tools=`: those of an AG-UI front end's tools that have these names, or match such as `show_*`.

    Each becomes an external tool. The front end writes its description, and the model reads that as it stands.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise DefinitionError('front_end_tools takes the names that are allowed, such as "show_map", or "*" for any.')
    return _FrontEnd(names)


class _FrontEnd(Toolset):
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def allows(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.names)

    async def tools(self) -> Sequence[Tool]:
        return ()

    async def _tools_for(self, context: Context, hidden_too: bool) -> Sequence[Tool]:
        return _made(json.dumps([each for each in context.state.get(KEY, ()) if self.allows(each["name"])]))

    async def close(self) -> None:
        pass


class _Declared(Tool):
    """The model is shown the client's schema, and the client checks its own arguments. A server that ran a
    stranger's regular expressions could be stalled by one."""

    parameters: dict[str, Any]

    @cached_property
    def _spec(self) -> ToolSpec:
        return replace(super()._spec, parameters=self.parameters)


def _in_the_page(**arguments: Any) -> Any: ...


@lru_cache(256)
def _made(declared: str) -> Sequence[Tool]:
    tools = []
    for each in json.loads(declared):
        tools.append(
            _Declared(_in_the_page, name=each["name"], description=each["description"], schema={}, external=True)
        )
        object.__setattr__(tools[-1], "parameters", each["parameters"])
    return tools


def allowed(team: Team, offered: Sequence[ui.Tool]) -> list[dict[str, Any]]:
    """Those that some agent takes. None can stand in for a tool of the team's."""
    members = team.members.values()
    sets = [each for member in members for each in member.toolsets if isinstance(each, _FrontEnd)]
    kept = {
        tool.name: {"name": tool.name, "description": tool.description, "parameters": tool.parameters or {}}
        for tool in offered
        if any(each.allows(tool.name) for each in sets)
        and tool.name != RETURN
        and not any(tool.name in member.actions for member in members)
    }
    if len(kept) > MAX_TOOLS or len(json.dumps(list(kept.values()))) > MAX_CHARACTERS:
        raise InvalidInput(f"a run may have {MAX_TOOLS} tools, in {MAX_CHARACTERS:,} characters. Offer fewer.")
    for name, tool in kept.items():
        try:
            if legal(name) != name:
                raise ValueError(f"no model can call that name. Use {legal(name)!r}")
            if not isinstance(schema := tool["parameters"], dict) or schema.get("type", "object") != "object":
                raise ValueError("its parameters must be a JSON Schema of type 'object'")
            validator_of(schema)
        except ValueError as error:
            raise InvalidInput(f"the tool {name[:100]!r} cannot be offered: {error}.") from None
        tool["parameters"] = {"type": "object", "properties": {}, **schema}
    return list(kept.values())
