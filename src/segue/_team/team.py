"""A team: everything that a root can reach, looked up and checked once."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from .._kernel.budget import Budget
from .._kernel.errors import DefinitionError
from ..models._connect import connect, forced_choice
from ..models._families import EXAMPLE
from ..models._protocol import Provider
from ..models._quirks import FEWEST_TOOLS, too_many_tools
from .agents import Agent, Flow, Person
from .choosing import Choice, ModelChoice, Pool, Tune, is_function, tuned
from .edges import AskHuman, Edge, Retry, TakeBack
from .guards import Guard
from .links import Link
from .members import Member, check_guards, check_tool
from .middleware import Middleware, layers
from .names import MAX_NAME, did_you_mean, is_name
from .reader import reader
from .signatures import check_callback
from .tools import MANAGE_TASK, Tool, Toolset
from .values import OutputType, output_type

_VERBS = {"handoff": "hands off to", "detour": "detours to", "delegate": "delegates to"}


def mentioned(item: Any) -> Iterator[Any]:
    """What a declaration refers to directly."""
    if isinstance(item, Agent):
        yield from item.tools
    elif isinstance(item, Flow):
        yield from item.uses
    elif isinstance(item, Tool):
        yield from item.transfers
    elif isinstance(item, Edge):
        yield item.target
        yield from item.on_failure


def _describe(member: Agent | Flow) -> str:
    return f"{'agent' if isinstance(member, Agent) else 'flow'} {member.name!r}"


class Team:
    def __init__(
        self,
        root: Agent | Flow | None,
        others: Sequence[Agent | Flow],
        model: ModelChoice | None,
        guards: Sequence[Guard] = (),
        middleware: Sequence[Middleware] = (),
        result_chars: int = 0,
    ) -> None:
        check_guards(guards, "the runtime")
        self.root, self.model, self.result_chars = root, model, result_chars
        self._guards, self._pool = guards, Pool({"offline": _offline})
        self.declared: dict[str, Agent | Flow] = {}
        """By name. Of a flow's versions, the first one met is the one that new runs use."""
        self.flows: dict[tuple[str, str], Flow] = {}
        self.members: dict[str, Member] = {}
        self.people: dict[str, Person] = {}
        self.links: list[Link] = []
        self._providers: dict[Any, tuple[ModelChoice, Provider]] = {}
        self._steps: WeakKeyDictionary[Any, Link] = WeakKeyDictionary()
        if isinstance(root, Person):
            raise DefinitionError(f"{root!r} cannot lead a team. Give an agent a handoff to it, or use take().")
        for start in ([] if root is None else [root]) + list(others):
            if not isinstance(start, (Agent, Flow)):
                raise DefinitionError(f"a team is made of agents and flows, not {start!r}. Use Agent(...) or @flow.")
            self._gather(start)
        for member in self.declared.values():
            if isinstance(member, Person):
                self.people[member.name] = member
            elif isinstance(member, Agent):
                self.members[member.name] = self._compile(member, model)
        self.has_gates = any(member.has_gates or member.toolsets for member in self.members.values())
        for flow in self.flows.values():
            self._check_flow(flow)
        for link in self.links:
            self._check_finishers(link)
        self._layers: dict[tuple[str, str], tuple[Middleware, ...]] = {}
        for method in ("model", "tool"):
            outer = self._layers["", method] = layers(middleware, method, "middleware=")
            for name, each in self.members.items():
                own = layers(each.agent.middleware, method, f"agent {name!r}: middleware=")
                self._layers[name, method] = own if each.is_remote else outer + own
        self.has_middleware = any(self._layers.values())

    def round(self, name: str, method: str) -> tuple[Middleware, ...]:
        """The middleware round the model calls or the tool calls of an agent or a flow, outermost first."""
        return self._layers.get((name, method), self._layers["", method])

    def _gather(self, start: Agent | Flow) -> None:
        queue: list[Any] = [start]
        seen: set[int] = set()
        for item in queue:
            if id(item) not in seen:
                seen.add(id(item))
                if not isinstance(item, (Agent, Flow)) or self._enrol(item):
                    queue += mentioned(item)

    def _enrol(self, member: Agent | Flow) -> bool:
        if not is_name(member.name):
            raise DefinitionError(f"{member.name!r} cannot be a name. Use one line of 1 to {MAX_NAME} characters.")
        known = self.declared.get(member.name)
        if isinstance(member, Flow) and not isinstance(known, Agent):
            self.declared.setdefault(member.name, member)
            known = self.flows.get((member.name, str(member.version)))
            self.flows.setdefault((member.name, str(member.version)), member)
        if known is not None and known is not member:
            raise DefinitionError(f"two different agents or flows are named {member.name!r}. Rename one of them.")
        self.declared.setdefault(member.name, member)
        return known is None

    def find(self, target: Any, source: str) -> Agent | Flow:
        name = target if isinstance(target, str) else getattr(target, "name", None)
        if not isinstance(target, (str, Agent, Flow)) or name is None:
            raise DefinitionError(f"{source} {target!r}, which is neither an agent, a flow nor the name of one.")
        found = self.flows.get((name, str(target.version))) if isinstance(target, Flow) else self.declared.get(name)
        if found is None or not (isinstance(target, str) or found is target):
            hint = did_you_mean(name, self.declared) if isinstance(target, str) else ""
            fix = hint or " Add it to Runtime(agents=[...]), or to the uses= of the flow that calls it."
            raise DefinitionError(f"{source} {name!r}, which is not on the team.{fix}")
        return found

    def provider(self, model: Any, tune: Tune | None = None) -> Provider:
        if is_function(model):
            check_callback(model, "model=", "the context")
            return Choice(model, tune, self._pool)
        key = model if isinstance(model, str) else id(model)
        if key not in self._providers:
            self._providers[key] = (model, connect(model, {"offline": _offline}))
        return self._providers[key][1]

    def _compile(self, agent: Agent, default: ModelChoice | None) -> Member:
        model: Any = default if agent.model is None else agent.model
        if model is None:
            raise DefinitionError(f"agent {agent.name!r} has no model. Give it or the Runtime one: model={EXAMPLE!r}.")
        if callable(agent.tune) and not is_function(model):
            model = tuned(model, agent.tune)
        member = Member(agent, self.provider(model, agent.tune), forced_choice(model), self._guards)
        for item in agent.tools:
            if isinstance(item, Edge):
                self.links.append(self._link(item, agent))
                member.add(self.links[-1])
            elif isinstance(item, Flow):
                edge = Edge("delegate", item, name=item.name, description=item.description, returns="result")
                self.links.append(Link(edge, item, f"{_describe(agent)} calls flow {item.name!r}", as_tool=True))
                member.add(self.links[-1])
            elif isinstance(item, Tool):
                self._check_transfers(item)
                member.add(item)
            elif isinstance(item, Toolset):
                member.toolsets.append(item)
            else:
                fix = "Wrap it in handoff(), detour() or delegate()." if isinstance(item, (Agent, Flow, str)) else ""
                raise DefinitionError(
                    f"agent {agent.name!r} has {item!r} in tools=, which is not a tool or an edge. {fix}"
                )
        if any(link.edge.background for link in member.links()):
            member.add(MANAGE_TASK)
        if self.result_chars and not member.is_remote:
            member.add(reader(self.result_chars))
        if agent.skills:
            from .skills import equip

            member.skills, tools = equip(agent.skills)
            for tool in tools:
                member.add(tool)
        return member

    def _check_transfers(self, tool: Tool) -> None:
        for target in tool.transfers:
            if isinstance(self.find(target, f"tool {tool.name!r} transfers to"), Flow):
                raise DefinitionError(f"tool {tool.name!r} transfers to a flow, which cannot hold the floor.")

    def _link(self, edge: Edge, owner: Agent | Flow) -> Link:
        source = f"{_describe(owner)} {_VERBS[edge.kind]}"
        to = self.find(edge.target, source)
        link = Link(edge, to, f"{source} {to.name!r}")
        link.ladder = tuple(self._rung(rung, link) for rung in edge.on_failure)
        return link

    def _rung(self, rung: Any, link: Link) -> Retry | TakeBack | Tool | Link:
        if isinstance(rung, (Retry, TakeBack)):
            return rung
        if isinstance(rung, AskHuman):
            return link.human(rung)
        if isinstance(rung, Tool):
            check_tool(rung)
            link.check_rule(rung._signature, rung.name)
            return rung
        if inspect.isfunction(rung):
            raise DefinitionError(f"{link.source}, with the rung {rung.__name__}. Call it: {rung.__name__}().")
        return link.stand_in(self.find(rung, f"{link.source}, and falls back on"))

    def _check_flow(self, flow: Flow) -> None:
        if not inspect.iscoroutinefunction(flow.fn) or not inspect.signature(flow.fn).parameters:
            raise DefinitionError(f"flow {flow.name!r} must be written as `async def {flow.name}(ctx, request)`.")
        flow._arguments  # noqa: B018 - builds the schema, which is the check
        output_type(flow.output, f"flow {flow.name!r}")
        for item in flow.uses:
            if isinstance(item, Tool):
                check_tool(item)
            else:
                self.links.append(self.step(item, flow))

    def step(self, target: Any, flow: Flow) -> Link:
        """The edge by which a flow calls an agent, a flow, or a delegate of either."""
        if not isinstance(target, Edge):
            target = self.find(target, f"flow {flow.name!r} calls")
        elif target.kind != "delegate":
            raise DefinitionError(f"flow {flow.name!r} uses a {target.kind}. A flow can only delegate.")
        link = self._steps.get(target)
        if link is None:
            link = self._link(target if isinstance(target, Edge) else Edge("delegate", target, returns="result"), flow)
            if link.edge is not target:  # an edge's link would keep its own key alive
                self._steps[target] = link
        return link

    def output_of(self, member: Agent | Flow) -> OutputType | None:
        return None if member.output is None else output_type(member.output, _describe(member))

    def successors(self, name: str) -> Iterator[str]:
        """The agents that can take this one's seat."""
        for action in self.members[name].actions.values() if name in self.members else ():
            if isinstance(action, Tool):
                yield from (self.find(target, "").name for target in action.transfers)
            elif isinstance(action, Link) and action.kind == "handoff":
                yield action.target
                yield from (rung.target for rung in action.ladder if isinstance(rung, Link))

    def _check_finishers(self, link: Link) -> None:
        """Whoever can finish a typed delegate's call gives that type. One that declares no type is held to it."""
        wanted = self.output_of(link.to) if link.kind == "delegate" else None
        if wanted is None:
            return
        names = [link.target, *(rung.target for rung in link.ladder if isinstance(rung, Link))]
        for name in names:
            own = self.output_of(self.declared[name])
            if own is not None and not wanted.accepts(own):
                raise DefinitionError(
                    f"{link.source} for a {wanted.name}, but {name!r} can finish that call and gives a {own.name}. "
                    f"Give {name!r} the same output=, or reach it by a detour or a delegate."
                )
            names += [other for other in dict.fromkeys(self.successors(name)) if other not in names]

    def check_priced(self, budget: Budget) -> None:
        """A limit in dollars holds only where every model under it has a price."""
        scopes = [
            (link.source, [link.to]) for link in self.links if link.edge.budget and link.edge.budget.usd is not None
        ]
        if budget.usd is not None:
            scopes.append(("the runtime runs", list(self.declared.values())))
        for source, starts in scopes:
            for member in self.reachable(starts):
                provider = self.members[member.name].provider if member.name in self.members else None
                if provider is not None and not getattr(provider, "priced", False):
                    raise DefinitionError(
                        f"{source} under a budget in usd, but the model {provider.name!r} of agent {member.name!r} "
                        "has no known price. Limit tokens= or model_calls= instead."
                    )

    def overloaded(self) -> Iterator[tuple[str, str]]:
        """Each agent that always has more tools than its model takes, and the words for that.

        It is no `DefinitionError`: the agent may never be asked, or a `Brief` may narrow its tools.
        """
        for name, member in self.members.items():
            count = len(member.actions) - len(member.conditional)
            if count > FEWEST_TOOLS and not self.round(name, "model"):  # Middleware may choose among them.
                most = getattr(member.provider, "most_tools", None)
                if most is not None and count > most:
                    yield name, f"{too_many_tools(name, count, member.provider.name, most)}."

    def reachable(self, starts: Sequence[Agent | Flow]) -> list[Agent | Flow]:
        queue: list[Any] = list(starts)
        seen: dict[int, Any] = {}
        for item in queue:
            item = self.declared.get(item) if isinstance(item, str) else item
            if id(item) not in seen:
                seen[id(item)] = item
                queue += mentioned(item)
        return [item for item in seen.values() if isinstance(item, (Agent, Flow))]

    async def close(self) -> None:
        toolsets = {id(toolset): toolset for member in self.members.values() for toolset in member.toolsets}
        for part in (self._pool, *(provider for _, provider in self._providers.values()), *toolsets.values()):
            if close := getattr(part, "close", None):
                await close()


def _offline() -> Provider:
    from .._offline import Offline  # slow to import, and most teams never use it

    return Offline()
