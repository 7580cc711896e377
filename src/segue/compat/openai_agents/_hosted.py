"""The SDK's tools that OpenAI runs, in the spelling that `Model(hosted=)` takes."""

from typing import Any

import agents
from agents.models.openai_responses import Converter

from ...models._json import given
from ._refusals import Refusals

_CARRIED: dict[type, tuple[str, ...]] = {
    agents.WebSearchTool: ("user_location", "filters", "search_context_size", "external_web_access"),
    agents.FileSearchTool: (
        "vector_store_ids", "max_num_results", "include_search_results", "ranking_options", "filters",
    ),
    agents.CodeInterpreterTool: ("tool_config",),
    agents.HostedMCPTool: ("tool_config", "on_approval_request"),
    agents.ShellTool: ("environment",),
}  # fmt: skip
_INSTEAD = {agents.ImageGenerationTool: "A reply has no place for a picture. Make it in a function tool."}
ALWAYS_INCLUDED = (
    "reasoning.encrypted_content", "web_search_call.action.sources", "file_search_call.results",
    "code_interpreter_call.outputs",
)  # fmt: skip
"""What segue asks for in any case, so that `response_include` may name it."""


def hosted_tools(agent: Any, refusals: Refusals) -> list[dict[str, Any]]:
    found = []
    for tool in agent.tools:
        if isinstance(tool, agents.FunctionTool):
            continue
        kind, what = type(tool), f"the tool {type(tool).__name__}"
        carried = next((fields for base, fields in _CARRIED.items() if isinstance(tool, base)), None)
        if carried is None or (isinstance(tool, agents.ShellTool) and tool.executor is not None):
            refusals.add(what, _INSTEAD.get(kind, "Write it as a function tool."))
        elif isinstance(tool, agents.HostedMCPTool) and tool.tool_config.get("require_approval") != "never":
            refusals.add(f"{what} with approvals", "Set require_approval to 'never', or list it in mcp_servers.")
        else:
            refusals.within(what).fields(tool, carried)
            found.append(given(**Converter._convert_tool(tool)[0]))
    return found
