"""What a team's declarations say: who can be in control, how each risky tool is reached, and what is amiss."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from .._kernel.budget import Budget
from .._kernel.errors import InvalidInput
from .._team.agents import Agent
from .._team.links import Link
from .._team.names import did_you_mean
from .._team.team import Team
from .._team.tools import Tool
from .graph import actions_of
from .overlap import overlaps

CODES = (
    "dead-ends",
    "unreachable",
    "cycles",
    "unbounded-delegation",
    "descriptions",
    "overlap",
    "people",
    "tasks",
    "too-many-tools",
)
_MOVES = ("handoff", "detour", "transfer")


class Hop(Struct, frozen=True):
    """One way for control to pass. A `fallback` is a rung on the edge from `source`."""

    source: str
    target: str
    kind: str
    tool: str = ""
    gated: bool = False
    conditional: bool = False
    floor: bool = False
    """The target takes the source's floor, or one on top of it."""
    returns: bool = False
    """Control comes back without the target having an edge for that."""
    bounded: bool = False
    """The edge has a budget that would end a recursion."""
    background: bool = False
    remember: bool = False


Path = list[Hop]
Approval = Literal["always", "sometimes", "never"]


class Holder(Struct):
    agent: str
    path: Path
    person: bool = False


class Reach(Struct):
    tool: str
    agent: str
    approval: Approval
    idempotent: bool
    paths: list[Path]
    """The shortest path by each edge that leads to the agent. With none, the root cannot reach it."""
    approvers: int = 1
    external: bool = False


class Finding(Struct):
    code: str
    agents: list[str]
    message: str
    allowed: bool = False


class Report(Struct):
    root: str
    floor: list[Holder]
    workers: list[Holder]
    """Those who are reached, but never hold the floor."""
    tools: list[Reach]
    """Those that are gated, or unsafe to repeat."""
    unknown_tools: list[str]
    """The agents that get more tools at run time."""
    warnings: list[Finding]


Hops = dict[str, list[Hop]]


def check(team: Team, budget: Budget | None = None, allow: Sequence[str] = (), by_meaning: bool = False) -> Report:
    """`budget` is the one that the app itself sets. An item of `allow` is a code, or `code:agent`."""
    if team.root is None:
        raise InvalidInput("this runtime has no agents, so there is nothing to check.")
    root, accepted = team.root.name, _accepted(team, allow)
    hops = {name: list(dict.fromkeys(_hops(team, name))) for name in team.declared}
    reached = _paths(root, hops)
    floor = _paths(root, _only(hops, [hop for each in hops.values() for hop in each if hop.floor]))
    warnings = [
        *_dead_ends(root, hops, team),
        *_unreachable(team, reached),
        *_cycles(hops),
        *(() if budget is not None and budget.depth is not None else _recursions(hops)),
        *_undescribed(team),
        *_overlapping(team, by_meaning),
        *_unattended(team, floor),
        *_cut_short(team, floor, reached),
        *(Finding("too-many-tools", [name], problem) for name, problem in team.overloaded()),
    ]
    for warning in warnings:
        warning.allowed = all((warning.code, name) in accepted for name in warning.agents)
    return Report(
        root,
        [Holder(name, path, name in team.people) for name, path in floor.items()],
        [Holder(name, path, name in team.people) for name, path in reached.items() if name not in floor],
        list(_risky(team, root, hops)),
        [name for name, member in team.members.items() if member.toolsets],
        warnings,
    )


def _accepted(team: Team, allow: Sequence[str]) -> set[tuple[str, str]]:
    accepted = set()
    for item in allow:
        codes, _, name = item.partition(":")
        if name and name not in team.declared:
            raise InvalidInput(f"--allow names {name!r}, which is not on the team.{did_you_mean(name, team.declared)}")
        for code in map(str.strip, codes.split(",")):
            if code not in CODES:
                raise InvalidInput(f"--allow takes one of {', '.join(CODES)}; not {code!r}.{did_you_mean(code, CODES)}")
            accepted |= {(code, each) for each in ([name] if name else team.declared)}
    return accepted


def _hops(team: Team, name: str) -> Iterator[Hop]:
    for action in actions_of(team, team.declared[name]):
        gated = bool(action.approval)
        if isinstance(action, Tool):
            for target in action.transfers if name in team.members else ():
                yield Hop(name, team.find(target, "").name, "transfer", action.name, gated, floor=True)
            continue
        edge, limits = action.edge, action.edge.budget or Budget()
        bounded = any(
            getattr(limits, limit) is not None for limit in ("depth", "model_calls", "tokens", "usd", "seconds")
        )
        for link in (action, *(rung for rung in action.ladder if isinstance(rung, Link))):
            floor = edge.kind != "delegate" and isinstance(link.to, Agent)
            returns = not (floor and edge.kind == "handoff" and edge.sticky)
            kind = edge.kind if link is action else "fallback"
            how = (floor, returns, bounded, edge.background, edge.remember)
            yield Hop(name, link.target, kind, action.name, gated, edge.when is not None, *how)


def _only(hops: Hops, kept: Iterable[Hop]) -> Hops:
    some: Hops = {name: [] for name in hops}
    for hop in kept:
        some[hop.source].append(hop)
    return some


def _paths(start: str, hops: Hops, avoiding: str | None = None) -> dict[str, Path]:
    """A shortest path to each member that can be reached."""
    paths: dict[str, Path] = {start: []}
    queue = [start]
    for name in queue:
        for hop in hops[name]:
            if hop.target not in paths and hop.target != avoiding:
                paths[hop.target] = [*paths[name], hop]
                queue.append(hop.target)
    return paths


def _risky(team: Team, root: str, hops: Hops) -> Iterator[Reach]:
    for name, member in team.declared.items():
        actions = actions_of(team, member)
        rules = [rung for link in actions if isinstance(link, Link) for rung in link.ladder]
        tools = dict.fromkeys(tool for tool in (*actions, *rules) if isinstance(tool, Tool) and tool.kind == "tool")
        if not (risky := [tool for tool in tools if tool.approval or not tool.idempotent]):
            continue
        ways: list[Path] = [[]]
        if name != root:
            before = _paths(root, hops, avoiding=name)
            ways = [[*path, hop] for source, path in before.items() for hop in hops[source] if hop.target == name]
        for tool in risky:
            gate = tool.approval
            when: Approval = "sometimes" if callable(gate) else "always" if gate else "never"
            yield Reach(tool.name, name, when, tool.idempotent, ways, tool.approvers, tool.external)


def _dead_ends(root: str, hops: Hops, team: Team) -> Iterator[Finding]:
    # After a detour or a handoff for one turn, the way back stays, whoever the floor is passed on to.
    for_good = _only(hops, [hop for each in hops.values() for hop in each if not hop.returns])
    for name, path in _paths(root, for_good).items():
        onward = name in team.people or any(hop.kind in _MOVES and hop.target != name for hop in hops[name])
        if path and not onward:
            yield Finding(
                "dead-ends",
                [name],
                f"{name!r} gets the floor for good from {path[-1].source!r}, and has no way to pass it on. "
                "Reach it by detour() or handoff(sticky=False), or give it a handoff.",
            )


def _unreachable(team: Team, reached: dict[str, Path]) -> Iterator[Finding]:
    flows = any(name not in team.members and name not in team.people for name in reached)
    fix = "If a flow calls it, list it in that flow's uses=." if flows else "Give an agent an edge to it, or remove it."
    for name in team.declared:
        if name not in reached:
            yield Finding("unreachable", [name], f"No path leads from the root to {name!r}. {fix}")


def _unattended(team: Team, floor: dict[str, Path]) -> Iterator[Finding]:
    for name, person in team.people.items():
        if name in floor and person.deadline is None:
            yield Finding(
                "people",
                [name],
                f"{name!r} is a person's seat with no deadline, so if nobody takes it the user is never answered. "
                f"Give it one, as in Person({name!r}, deadline=600).",
            )


def _cut_short(team: Team, floor: dict[str, Path], reached: dict[str, Path]) -> Iterator[Finding]:
    """Tasks belong to the frame that asked for them, and only the conversation's own frame lasts."""
    for name, member in team.members.items():
        for link in member.links() if name in reached and name not in floor else ():
            if link.edge.background:
                yield Finding(
                    "tasks",
                    [name],
                    f"{name!r} only ever works for a caller, so its background task for {link.target!r} is cancelled "
                    "when it answers, unless it waits with manage_task. Drop background=True, or give the edge to "
                    "an agent that holds the floor.",
                )


def _rings(hops: Hops) -> Iterator[tuple[list[str], list[Hop]]]:
    """Each group of members who can all reach one another, with the edges among them."""
    reach = {name: _paths(name, hops).keys() for name in hops}
    seen: set[str] = set()
    for name in hops:
        if name not in seen:
            group = [other for other in reach[name] if name in reach[other]]
            seen.update(group)
            if inside := [hop for each in group for hop in hops[each] if name in reach[hop.target]]:
                yield group, inside


def _circuit(first: Hop, hops: Hops) -> str:
    back = _paths(first.target, hops)[first.source]
    return " → ".join([first.source, *(hop.target for hop in (first, *back))])


def _cycles(hops: Hops) -> Iterator[Finding]:
    moves = _only(hops, [hop for each in hops.values() for hop in each if hop.floor])
    for group, inside in _rings(moves):
        among = f" among {len(group)} agents, as in" if len(inside) > len(group) else ":"
        yield Finding(
            "cycles",
            group,
            f"The floor can go in circles{among} {_circuit(inside[0], moves)}. Ping-pong is refused at run time, but "
            "each round costs model calls. If it is meant, as in a swarm, say --allow cycles.",
        )


def _recursions(hops: Hops) -> Iterator[Finding]:
    free = _only(hops, [hop for each in hops.values() for hop in each if hop.floor or not hop.bounded])
    for group, inside in _rings(free):
        if call := next((hop for hop in inside if not hop.floor), None):
            yield Finding(
                "unbounded-delegation",
                group,
                f"{call.source!r} can delegate its way back to itself ({_circuit(call, free)}), and no limit of depth "
                "was set. Give that delegate, or the Runtime, budget=Budget(depth=...).",
            )


def _undescribed(team: Team) -> Iterator[Finding]:
    said: set[object] = set()
    for name, member in team.members.items():
        for action in member.actions.values():
            if isinstance(action, Link) and action.target not in said:
                if not action._spec.leads_to[0].description.strip():
                    said.add(action.target)
                    words = f"{action.target!r} has no description, so {name!r} must choose it by its name alone."
                    yield Finding("descriptions", [action.target], f"{words} Give it, or the edge, a description=.")
            elif isinstance(action, Tool) and action not in said and not action._spec.description.strip():
                said.add(action)
                yield Finding(
                    "descriptions",
                    [name],
                    f"The tool {action.name!r} of {name!r} has no description. Give it a docstring.",
                )


def _overlapping(team: Team, by_meaning: bool) -> Iterator[Finding]:
    said: set[frozenset[str]] = set()
    for name, member in team.members.items():
        offered = {link.target: link._spec.leads_to[0] for link in member.links()}
        for first, second, evidence in overlaps(list(offered.values()), by_meaning):
            if (pair := frozenset((first, second))) not in said:
                said.add(pair)
                yield Finding(
                    "overlap",
                    [first, second],
                    f"{name!r} must choose between {first!r} and {second!r}, but {evidence}. Say what sets them apart.",
                )
