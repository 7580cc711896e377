"""`adopt`: the walk over a team of the SDK's, and each of its agents."""

from typing import Any

import agents
from agents.lifecycle import RunHooksBase
from agents.mcp import MCPUtil

from ..._kernel.errors import DefinitionError
from ..._team.agents import Agent
from ..._team.context import Context
from ._answers import conclusion_of, guards_of, output_of
from ._context import run_context, worker_of
from ._handoffs import Handoff
from ._hooks import Hooks
from ._models import model_of
from ._refusals import Refusals
from ._servers import Connections, Servers
from ._tools import function_tool
from ._workers import delegate

_CARRIED = (
    "name", "handoff_description", "instructions", "tools", "handoffs", "model", "model_settings", "output_type",
    "input_guardrails", "output_guardrails", "tool_use_behavior", "reset_tool_choice", "mcp_servers", "mcp_config",
    "hooks",
)  # fmt: skip
_NEVER_CALLED = ("get_all_tools", "get_mcp_tools", "get_prompt")


def adopt(agent: agents.Agent[Any], *, sticky: bool = True, hooks: agents.RunHooks[Any] | None = None) -> Agent:
    """The SDK's `agent`, and all that it reaches, as a segue team. The run context is the runtime's `deps`.

    The agent that answered gets the next message, or with `sticky=False`, `agent` gets every one. `hooks` are those
    that `Runner.run` would be given. A `DefinitionError` lists whatever cannot be carried over.
    """
    if not isinstance(agent, agents.Agent):
        kind = f"{type(agent).__module__}.{type(agent).__name__}"
        raise DefinitionError(f"adopt takes an agents.Agent of the openai-agents package, not a {kind}.")
    if not isinstance(hooks, RunHooksBase | None):
        raise DefinitionError("hooks= takes an instance of RunHooks. AgentHooks go on their agent.")
    return _Adoption(agent, sticky, hooks).root()


def _once(entries: list[Any]) -> list[Any]:
    """The SDK takes a list that holds an entry twice, as one does after a notebook's cell has run again."""
    return list({id(entry): entry for entry in entries}.values())


class _Adoption:
    def __init__(self, root: Any, sticky: bool, hooks: Any) -> None:
        self._sticky, self._hooks = sticky, hooks
        self._refusals = Refusals()
        self._connections = Connections()
        self._team: dict[str, Any] = {}
        self._handoffs: dict[str, list[Handoff]] = {}
        self._adopted: dict[str, Agent] = {}
        queue = [root]
        for agent in queue:
            if agent.name not in self._team:
                self._team[agent.name] = agent
                found = [Handoff(entry, agent, self._about(agent)) for entry in _once(agent.handoffs)]
                self._handoffs[agent.name] = [each for each in found if each.target is not None]
                queue += filter(None, [*(each.target for each in found), *map(worker_of, agent.tools)])
            elif self._team[agent.name] is not agent:
                self._about(agent).add("a second agent of this name", "The journal goes by names. Rename one.")
        self._any_filters = any(each.filter for listed in self._handoffs.values() for each in listed)

    def _about(self, agent: Any) -> Refusals:
        return self._refusals.within(f"agent {agent.name!r}")

    def root(self) -> Agent:
        """The last met is made first. So whoever met an agent holds it, and an edge that closes a cycle has a name."""
        for name, agent in reversed(self._team.items()):
            self._adopted[name] = self._agent(agent)
        self._refusals.check()
        return self._adopted[next(iter(self._team))]

    def _target(self, agent: Any) -> Agent | str:
        name: str = agent.name
        return self._adopted.get(name, name)

    def _agent(self, agent: Any) -> Agent:
        refusals, output = self._about(agent), output_of(agent)
        refusals.fields(agent, _CARRIED)
        hooks, (model, tune) = Hooks(agent, self._hooks, output), model_of(agent, refusals)
        for kind in type(agent).__mro__[: type(agent).__mro__.index(agents.Agent)]:
            if kind.__module__.startswith("agents."):
                refusals.add(f"the class {kind.__name__}", "Use a plain Agent.")
            for method in set(_NEVER_CALLED) & set(vars(kind)):
                refusals.add(f"{kind.__name__}.{method}")

        async def instructions(context: Context) -> str:
            return await agent.get_system_prompt(run_context(context)) or ""

        fixed = not callable(agent.instructions) and type(agent).get_system_prompt is agents.Agent.get_system_prompt
        tools = [self._tool(tool, agent, hooks) for tool in _once(agent.tools) if isinstance(tool, agents.FunctionTool)]
        if agent.mcp_servers:
            tools.append(Servers(agent, hooks, self._connections))
        for each in self._handoffs[agent.name]:
            tools.append(each.edge(self._target(each.target), self._team, self._sticky, self._any_filters, hooks))
        return Agent(
            agent.name,
            description=agent.handoff_description or "",
            instructions=(agent.instructions or "") if fixed else instructions,
            tools=[tool for tool in tools if tool is not None],
            model=model,
            tune=tune,
            output=output,
            guards=guards_of(agent, output, refusals),
            conclude=conclusion_of(agent, output, hooks),
            middleware=[hooks] if hooks else [],
        )

    def _tool(self, tool: Any, agent: Any, hooks: Hooks) -> Any:
        refusals = self._about(agent).within(f"tool {tool.name!r}")
        if (worker := worker_of(tool)) is not None:
            return delegate(tool, self._target(worker), agent, hooks, refusals)
        return function_tool(MCPUtil._apply_agent_approval_policy(tool, agent), agent, hooks, refusals)
