"""The patterns in which a model decides who works next. They give changed copies of agents, under the same names."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from segue import (
    Agent,
    Context,
    DefinitionError,
    Edge,
    Flow,
    FlowContext,
    Person,
    Tool,
    ToolError,
    delegate,
    flow,
    handoff,
    tool,
)

from ._members import Members, default_name, listed, name_of, shortened, target_of


def swarm(*peers: Members) -> Agent:
    """Peers that can each hand off to any other. The first agent among them begins with the floor.

    A flow cannot hold the floor, so the agents delegate to it, and its answer is forwarded to the user.

    Args:
        peers: Agents, people or flows. For a way to a peer that has options of its own, give an edge to it.
    """
    members = _workers("swarm", listed("swarm", peers))
    agents = [target_of(member) for member in members if _is_agent(target_of(member))]
    first, *others = agents or [Agent(default_name("swarm", members), instructions="Pass each request on.")]
    edges = {name_of(m): m if isinstance(m, Edge) else _way_to(m) for m in members}

    def joined(agent: Agent, peers: dict[str, Any]) -> Agent:
        own = {name_of(item) for item in agent.tools if isinstance(item, Edge)} | {agent.name}
        tools = [*agent.tools, *(edge for name, edge in edges.items() if name not in own)]
        return replace(agent, tools=[_aimed(item, peers) for item in tools])

    # Frozen agents cannot hold one another in a circle: the first holds the others, and they go by name.
    names = {agent.name: agent.name for agent in agents}
    return joined(first, names | {agent.name: joined(agent, names) for agent in others})


def _is_agent(member: Any) -> bool:
    return isinstance(member, Agent) and not isinstance(member, Person)


def _way_to(peer: Agent | Flow | str) -> Edge:
    return delegate(peer, forward=True) if isinstance(peer, Flow) else handoff(peer)


def _aimed(item: Any, peers: dict[str, Any]) -> Any:
    """An edge or a tool that leads to the peers' copies, where it led to the agents that they were made from."""
    if isinstance(item, Edge):
        rungs = [peers.get(r.name, r) if isinstance(r, Agent) else r for r in item.on_failure]
        return replace(item, target=peers.get(name_of(item), item.target), on_failure=rungs)
    if isinstance(item, Tool) and item.transfers:
        return replace(item, transfers=[name_of(to) if name_of(to) in peers else to for to in item.transfers])
    return item


_SUPERVISE = (
    "Split the request among your workers. Ask those whose parts are independent in one reply, so that they work at "
    "the same time. Then sum up what they found, and say what failed."
)


def supervisor(*lead_and_workers: Members) -> Agent:
    """A lead that delegates to workers, and sums up.

    Args:
        lead_and_workers: The lead, as an agent or a name for a new one. Then the workers: agents, flows or delegates.
    """
    lead, workers = _lead("supervisor", listed("supervisor", lead_and_workers, least=2), _SUPERVISE)
    return replace(lead, tools=[*lead.tools, *(w if isinstance(w, Edge) else delegate(w) for w in workers)])


_PLAN = (
    "For work of several steps, plan with write_todos and keep the list up to date. Give large or independent steps "
    "to workers with task. Keep what you will need later in notes. Then answer."
)
_GENERAL = "Do the task with your tools, and report the result in full. Keep long findings in notes, and name them."


def deep_agent(*lead_and_workers: Members) -> Agent:
    """A lead with a to-do list, notes, and one `task` tool over the workers after it and a general one.

    The general worker has the lead's model, skills, guards and tools, but nothing that leads to another agent. An edge
    with `remember=True` or `background=True` is a tool of its own.

    Args:
        lead_and_workers: The lead, as an agent or a name for a new one. Then any workers: agents, flows or delegates.
    """
    lead, workers = _lead("deep_agent", listed("deep_agent", lead_and_workers), _PLAN)
    general = Agent(
        shortened(f"{lead.name}.general"),
        description="Any task that the lead's own tools can do.",
        instructions=_GENERAL,
        tools=[*(t for t in lead.tools if not isinstance(t, Edge) and not getattr(t, "transfers", ())), *_NOTES],
        model=lead.model,
        guards=[guard for guard in lead.guards if guard.stage in ("arguments", "result")],
        skills=lead.skills,
    )
    edges = {name: w if isinstance(w, Edge) else delegate(w) for name, w in _by_name(general, workers).items()}
    edges = {name: replace(edge, writes=[*edge.writes, "notes"]) for name, edge in edges.items()}
    # A task belongs to whoever asks for it, so through the flow below it would end with each call.
    lasting = [edges.pop(name) for name, edge in list(edges.items()) if edge.remember or edge.background]
    tools = [*lead.tools, write_todos, read_todos, *_NOTES, *lasting]
    return replace(lead, tools=[*tools, _task_edge(lead, edges)] if edges else tools)


def _task_edge(lead: Agent, edges: dict[str, Edge]) -> Edge:
    async def task(ctx: FlowContext, worker: str, request: str) -> Any:
        payload = edges[worker].payload
        return await ctx.call(edges[worker], request if payload is None else _as_payload(payload, request))

    task.__annotations__["worker"] = Literal[tuple(edges)]
    menu = "".join(f"\n- {name}: {_offer(edge)}" for name, edge in edges.items())
    return delegate(
        flow(task, name=shortened(f"{lead.name}.task"), uses=list(edges.values())),
        name="task",
        description=f"Have a worker do a task. It sees only the request, so put every detail in it. Workers:{menu}",
        writes=sorted({key for edge in edges.values() for key in edge.writes}),
    )


def _offer(edge: Edge) -> str:
    about = edge.description or getattr(edge.target, "description", "")
    return about if edge.payload is None else f"{about} ({_form(edge.payload)})"


def _form(payload: type[BaseModel]) -> str:
    return f"its request must be JSON of this schema: {json.dumps(payload.model_json_schema(), ensure_ascii=False)}"


def _as_payload(payload: type[BaseModel], request: str) -> BaseModel:
    try:
        return payload.model_validate_json(request)
    except ValidationError as error:
        problems = "; ".join(" ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
        raise ToolError(f"the worker was not started ({problems}): {_form(payload)}") from None


def _by_name(general: Agent, workers: Sequence[Any]) -> dict[str, Any]:
    """A worker that is named `general` takes the place of the built-in one."""
    return {"general": general} | {name_of(worker): worker for worker in workers}


class Todo(BaseModel):
    model_config = ConfigDict(defer_build=True)

    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


@tool(idempotent=True)
async def write_todos(ctx: Context, todos: list[Todo]) -> str:
    """Replace your to-do list."""
    ctx.state["todos"] = [todo.model_dump() for todo in todos]
    return f"{sum(todo.status != 'completed' for todo in todos)} of {len(todos)} left."


@tool(idempotent=True)
async def read_todos(ctx: Context) -> Any:
    """Read your to-do list."""
    return ctx.state.get("todos", [])


@tool(idempotent=True)
async def write_note(ctx: Context, name: str, text: str) -> str:
    """Keep a note, in place of any of that name."""
    ctx.state.setdefault("notes", {})[name] = text
    return "Kept."


@tool(idempotent=True)
async def read_note(ctx: Context, name: str = "") -> Any:
    """Read a note or, with no name, list the notes."""
    notes = ctx.state.get("notes", {})
    if name and name not in notes:
        raise ToolError(f"There is no note {name!r}. There are: {', '.join(notes) or 'none'}.")
    return notes[name] if name in notes else list(notes)


_NOTES = (write_note, read_note)


def _lead(pattern: str, members: list[Any], instructions: str) -> tuple[Agent, list[Any]]:
    lead = Agent(members[0]) if isinstance(members[0], str) else members[0]
    if not _is_agent(lead):
        raise DefinitionError(f"{pattern} takes its lead first, and {lead!r} cannot lead. Give an agent, or a name.")
    return replace(lead, instructions=lead.instructions or instructions), _workers(pattern, members[1:])


def _workers(pattern: str, members: list[Any]) -> list[Any]:
    names = [name_of(member) for member in members]
    for member, name in zip(members, names, strict=True):
        if callable(member):
            raise DefinitionError(f"{pattern} was given the function {name!r}. Put it in an agent's tools=.")
        if names.count(name) > 1:
            raise DefinitionError(f"{pattern} was given {name!r} twice. Give each member once, under its own name.")
    return members
