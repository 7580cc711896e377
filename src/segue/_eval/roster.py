"""A team taken apart: its lead and its specialists, each without the edges that join them."""

from dataclasses import dataclass, replace
from typing import Any

from .._kernel.errors import DefinitionError
from .._team.agents import Agent, Flow
from .._team.edges import Edge
from .._team.links import Link
from .._team.team import Team
from .._team.tools import Tool


@dataclass(frozen=True, slots=True)
class Roster:
    lead: Agent
    specialists: tuple[Agent, ...]
    ways_in: dict[str, list[Link]]
    """The edges that were taken out, by target."""
    helpers: tuple[Agent | Flow, ...]
    """The members that stay as they are: flows, fallbacks, and the specialists' own workers."""

    @property
    def agents(self) -> tuple[Agent, ...]:
        return (self.lead, *self.specialists)


def roster_of(team: Team) -> Roster:
    """The specialists are the lead's delegates, and all who can get the floor from the lead or from one of them."""
    root = team.root
    if not isinstance(root, Agent):
        raise DefinitionError("--compare rearranges a lead agent and its specialists, and this app's root is a flow.")
    names = [root.name]
    for name in names:
        names += [target for target in dict.fromkeys(_targets(team, name, name == root.name)) if target not in names]
    if len(names) == 1:
        raise DefinitionError(f"--compare needs specialists, and {root.name!r} has no edge to another agent.")
    helpers = tuple(m for m in dict.fromkeys([*team.declared.values(), *team.flows.values()]) if m.name not in names)
    for helper in helpers:
        if shared := [member.name for member in team.reachable([helper]) if member.name in names]:
            raise DefinitionError(
                f"--compare cannot rearrange {shared[0]!r}, because {helper.name!r} depends on it as it is declared. "
                "Compare an app without that link, or run the cases without --compare."
            )
    ways_in: dict[str, list[Link]] = {name: [] for name in names}
    agents = []
    for name in names:
        member = team.members[name]
        joining = [link for link in member.links() if link.target in names]
        for link in joining:
            ways_in[link.target].append(link)
        kept = [_by_name(item) for item in member.agent.tools if all(item is not link.edge for link in joining)]
        agents.append(replace(member.agent, tools=kept, router=None))
    return Roster(agents[0], tuple(agents[1:]), ways_in, helpers)


def _targets(team: Team, name: str, is_lead: bool) -> list[str]:
    targets: list[str] = []
    for action in team.members[name].actions.values():
        if isinstance(action, Tool):
            targets += map(_name, action.transfers)
        elif isinstance(action, Link) and action.target in team.members and (is_lead or action.kind != "delegate"):
            targets.append(action.target)
    return targets


def _name(target: Agent | str) -> str:
    return target if isinstance(target, str) else target.name


def _by_name(item: Any) -> Any:
    """A tool or an edge that leads to whichever agent has the name, since the agents are about to be copied."""
    if isinstance(item, Tool) and item.transfers:
        return replace(item, transfers=[_name(target) for target in item.transfers])
    if isinstance(item, Edge) and any(isinstance(rung, Agent) for rung in item.on_failure):
        return replace(item, on_failure=[rung.name if isinstance(rung, Agent) else rung for rung in item.on_failure])
    return item


def gates_of(roster: Roster, name: str) -> tuple[list[Any], list[Any]]:
    """The approvals and the conditions on the ways to an agent. Tools really run, so no arrangement drops one."""
    edges = [link.edge for link in roster.ways_in[name]]
    approvals = dict.fromkeys(edge.approval for edge in edges if edge.approval)
    return list(approvals), list(dict.fromkeys(edge.when for edge in edges if edge.when))
