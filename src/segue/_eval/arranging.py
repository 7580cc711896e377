"""The same specialists as one agent, a swarm, a desk with detours and a supervisor."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .._kernel.errors import DefinitionError, MissingExtra
from .._runtime.runtime import Runtime, rebuilt
from .._team.agents import Agent, Flow
from .._team.context import Context
from .._team.edges import Edge
from .._team.links import Link, Task
from .._team.router import Router
from .._team.signatures import awaited
from .._team.team import Team
from ..views import no_tools
from .merging import instructions_of, merged
from .observing import Seen
from .roster import Roster, gates_of, roster_of

AS_DECLARED, ONE_AGENT, SWARM, DESK, SUPERVISOR = "as declared", "one agent", "swarm", "desk", "supervisor"
_ROUTED = "{} + Router"
_NO_MOVES = "A router takes handoffs and detours, and these have none."
_KINDS: dict[str, Literal["handoff", "detour", "delegate"]] = {SWARM: "handoff", DESK: "detour", SUPERVISOR: "delegate"}
_PEER = "If the user wants what a colleague is for, hand the conversation to that colleague."
_ROLES = {
    SWARM: (_PEER, _PEER),
    DESK: (
        "If the user wants what a specialist is for, put the user through to that specialist.",
        "When your part is done, or the user wants something else, call complete_or_escalate.",
    ),
    SUPERVISOR: (
        "If the user wants what a specialist is for, ask that specialist, and pass the answer on. "
        "A specialist sees only your request, so put every detail from the conversation in it.",
        "You report to a supervisor, and cannot pass the request on. If a detail is missing, say which.",
    ),
}
"""What the lead, and what a specialist, is told after its own instructions, which were written for other edges."""


@dataclass(frozen=True, slots=True)
class Arrangement:
    name: str
    root: Agent | Flow | None = None
    agents: tuple[Agent | Flow, ...] = ()
    shape: str = AS_DECLARED
    specialists: frozenset[str] = frozenset()
    owners: Mapping[str, list[str]] = field(default_factory=dict)
    originals: Mapping[str, str] = field(default_factory=dict)
    """The declared name of each tool that has another here."""
    gates: Mapping[str, str] = field(default_factory=dict)
    """For each tool or edge that asks for a declared edge's approval, that edge's name."""
    left_out: str = ""
    """Why it cannot be run."""

    def runtime(self, declared: Runtime, **options: Any) -> Runtime:
        if self.shape != AS_DECLARED:
            options |= {"root": self.root, "agents": self.agents, "renamed": None}
        return rebuilt(declared, **options)

    def handlers(self, seen: Seen) -> list[str]:
        """Who dealt with a turn, in terms of the declared team. The last is the one that a confusion table shows."""
        if self.shape == ONE_AGENT:
            owners = [owner for use in seen.tools for owner in self.owners.get(use.name, ())]
            return list(dict.fromkeys([*owners, *seen.workers]))
        behind = seen.workers + (seen.completed if self.shape == DESK else [])
        if self.shape == SUPERVISOR and self.specialists.intersection(behind):
            return list(dict.fromkeys(behind))  # The lead speaks on every turn, so that says nothing.
        return list(dict.fromkeys([*behind, seen.speaker]))


def arrangements(team: Team) -> Iterator[Arrangement]:
    roster = roster_of(team)
    try:
        one = merged(roster)
        yield Arrangement(
            ONE_AGENT, one.agent, roster.helpers, ONE_AGENT, owners=one.owners, originals=one.originals, gates=one.gates
        )
    except DefinitionError as error:
        yield Arrangement(ONE_AGENT, left_out=str(error))
    yield Arrangement(_ROUTED.format(ONE_AGENT), left_out=_NO_MOVES)
    for shape in (SWARM, DESK):
        yield _joined(roster, shape, None)
        try:
            own = (member.agent.router for member in team.members.values() if isinstance(member.agent.router, Router))
            yield _joined(roster, shape, next(own, None) or Router())
        except MissingExtra as error:
            yield Arrangement(_ROUTED.format(shape), left_out=str(error))
    yield _joined(roster, SUPERVISOR, None)
    yield Arrangement(_ROUTED.format(SUPERVISOR), left_out=_NO_MOVES)


def _joined(roster: Roster, shape: str, router: Router | None) -> Arrangement:
    agents = []
    gates = {
        Link(_edge(roster, _KINDS[shape], agent.name), agent, "").name: link.name
        for agent in roster.agents
        for link in roster.ways_in[agent.name]
        if link.approval
    }
    for agent in roster.agents:
        is_lead = agent is roster.lead
        targets = roster.agents if shape == SWARM else roster.specialists if is_lead else ()
        edges = [_edge(roster, _KINDS[shape], target.name) for target in targets if target is not agent]
        instructions = _followed_by(agent, _ROLES[shape][0 if is_lead else 1])
        agents.append(replace(agent, tools=[*agent.tools, *edges], instructions=instructions, router=router))
    name = shape if router is None else _ROUTED.format(shape)
    specialists = frozenset(agent.name for agent in roster.specialists)
    return Arrangement(name, agents[0], (*agents[1:], *roster.helpers), shape, specialists, gates=gates)


class _EveryKey(tuple[str, ...]):
    """A delegate's `writes` that holds every key, since the specialists were written to share one state."""

    def __contains__(self, key: object) -> bool:
        return True


def _edge(roster: Roster, kind: Literal["handoff", "detour", "delegate"], target: str) -> Edge:
    """A new edge, with the gates of the declared ones, and the payload, callback and budget of the first."""
    approvals, conditions = gates_of(roster, target)
    edge = Edge(kind, target, returns={"handoff": "", "detour": "dialogue", "delegate": "result"}[kind])
    for link in roster.ways_in[target][:1]:
        old = link.edge
        # An adopted handoff with a filter makes its callback from inside its view, which is not carried over.
        callback = old.on_transfer or getattr(old.view, "on_transfer", None)
        payload = link.payload if (callback or old.payload) and link._arguments.schema.get("properties") else None
        edge = replace(edge, description=old.description, payload=payload, on_transfer=callback)
        if kind == "delegate" != old.kind and payload not in (None, Task):
            edge = replace(edge, view=no_tools)  # This payload was written to go with the dialogue, and has no request.
        edge = replace(edge, budget=old.budget, on_message=old.on_message)
    edge = replace(edge, approval=bool(approvals), when=_all_of(conditions) if conditions else None)
    if kind == "delegate":
        object.__setattr__(edge, "writes", _EveryKey(["*"]))
    return edge


def _all_of(conditions: list[Any]) -> Callable[[Context], Any]:
    async def holds(context: Context) -> bool:
        answers = [await awaited(condition(context)) for condition in conditions]
        return all(answers)

    return holds


def _followed_by(agent: Agent, role: str) -> Callable[[Context], Any]:
    async def instructions(context: Context) -> str:
        return f"{await instructions_of(agent, context)}\n\n{role}".lstrip()

    return instructions
