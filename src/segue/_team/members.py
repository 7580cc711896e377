"""An agent, compiled: its model, its guards, and what it is offered."""

import inspect
from collections.abc import Collection, Sequence
from copy import copy
from functools import lru_cache
from hashlib import sha256
from typing import Any

from .._kernel.clipping import READER
from .._kernel.codec import encode, repaired
from .._kernel.errors import DefinitionError
from .._kernel.messages import MOVES
from ..models._protocol import Provider
from .agents import Agent
from .choosing import Choice
from .context import Context
from .guards import Guard, Stage
from .links import RETURN, Action, Link, WayBack, check_gate, profile_of
from .repair import takes_only_text
from .signatures import check_callback
from .tools import Condition, Tool, Toolset
from .values import OutputType, output_type

_MAX_OFFERS = 256


class Blob:
    """Text that is stored beside the journal, once, so that a trace can show what a model was given."""

    __slots__ = ("data", "digest", "text")

    def __init__(self, text: str) -> None:
        self.text: str = repaired(text)
        self.data = self.text.encode()
        self.digest = sha256(self.data).hexdigest()


class Offer:
    """The tools and edges of one request, in the order of their declaration."""

    def __init__(self, actions: Sequence[Action]) -> None:
        self.actions = {action.name: action for action in actions}
        self.specs = tuple(action._spec for action in actions)
        self.moves = tuple(spec for spec in self.specs if spec.kind in MOVES)
        self.textual = {spec.name for spec in self.specs if takes_only_text(spec.parameters)}
        stored = [{"name": s.name, "description": s.description, "parameters": s.parameters} for s in self.specs]
        self.blob = Blob(encode(repaired(stored)).decode())


def moves_floor(action: Action) -> bool:
    return action.kind in MOVES or (isinstance(action, Tool) and bool(action.transfers))


@lru_cache(maxsize=256)
def instructions_for(text: str, skills: str, output: OutputType | None) -> Blob:
    sections = [text, skills]
    if output is not None:
        when = "When you have the final result, answer" if output.optional else "Give your final answer"
        sections.append(f"{when} with JSON alone, of this schema:\n{encode(output.spec.schema).decode()}")
    return Blob("\n\n".join(filter(None, sections)))


def check_tool(tool: Tool) -> None:
    source = f"tool {tool.name!r}"
    check_gate(tool, source)
    if not (tool.when is None or callable(tool.when)):
        raise DefinitionError(f"{source}: when={tool.when!r} must be a function of the context.")
    check_callback(tool.when, f"{source}: when=", "the context")
    if inspect.isasyncgenfunction(tool.fn) or inspect.isgeneratorfunction(tool.fn):
        raise DefinitionError(f"{source} is a generator. Return its result, and report progress with ctx.emit.")
    tool._spec  # noqa: B018 - builds the schema, which is the check
    if not all(isinstance(guard, Guard) and guard.stage in ("arguments", "result") for guard in tool.guards):
        raise DefinitionError(f"{source}: guards= takes guards.arguments(fn) and guards.result(fn).")


def check_guards(guards: Sequence[Guard], source: str) -> None:
    if not all(isinstance(guard, Guard) for guard in guards):
        raise DefinitionError(f"{source}: say what each guard checks, as in guards=[guards.input(fn)].")


class Member:
    def __init__(self, agent: Agent, provider: Provider, forced: str | None, shared: Sequence[Guard]) -> None:
        self.agent = agent
        self.name = agent.name
        self.is_remote = agent._abandon is not None
        self.profile = profile_of(agent)
        self.provider = provider
        self.chooses = isinstance(provider, Choice)
        self.forced = None if forced == "auto" else forced
        self.output = output_type(agent.output, f"agent {agent.name!r}")
        self.guards: dict[Stage, list[Guard]] = {"input": [], "output": [], "arguments": [], "result": []}
        self.actions: dict[str, Action] = {}
        self.conditional: dict[str, Condition] = {}
        self.toolsets: list[Toolset] = []
        self.skills = ""
        self.has_gates = False
        self._loaded: list[Sequence[Tool]] = []
        self._equipped: dict[tuple[int, ...], Member] = {}
        self._offers: dict[Any, Offer] = {}
        self._check()
        if self.is_remote:  # Its calls are its protocol's: change or withhold one, and its task is lost or sent twice.
            shared = [guard for guard in shared if guard.stage in ("input", "output")]
        for guard in (*shared, *agent.guards):
            self.guards[guard.stage].append(guard)

    def _check(self) -> None:
        agent, source = self.agent, f"agent {self.name!r}"
        if not (isinstance(agent.instructions, str) or callable(agent.instructions)):
            raise DefinitionError(f"{source}: instructions= takes text, or a function of the context.")
        check_callback(agent.instructions, f"{source}: instructions=", "the context")
        if not all(isinstance(text, str) for text in (agent.description, *agent.examples)):
            raise DefinitionError(f"{source}: description= takes text, and examples= a list of texts.")
        if not (agent.router is None or (callable(agent.router) and not isinstance(agent.router, type))):
            raise DefinitionError(f"{source}: router= takes Router(), or a function.")
        for option in ("tune", "conclude"):
            if not (getattr(agent, option) is None or callable(getattr(agent, option))):
                raise DefinitionError(f"{source}: {option}= takes a function.")
        check_guards(agent.guards, source)

    def add(self, action: Tool | Link) -> None:
        if action.name in self.actions or action.name == RETURN:
            whose = "which is the way back from a detour" if action.name == RETURN else "twice"
            raise DefinitionError(f"agent {self.name!r} has the tool {action.name!r}, {whose}. Give one another name=.")
        if isinstance(action, Tool):
            check_tool(action)
        self.has_gates |= bool(action.approval)
        if (when := action.when if isinstance(action, Tool) else action.edge.when) is not None:
            self.conditional[action.name] = when
        self.actions[action.name] = action

    def links(self) -> list[Link]:
        return [action for action in self.actions.values() if isinstance(action, Link)]

    async def equipped(self, context: Context, needed: Collection[str] = ()) -> "Member":
        """A copy that also has its toolsets' tools, which may differ from one conversation to the next.

        `needed` names the tools of calls that were made already. They are looked for in hidden toolsets too.
        """
        loaded = [await toolset._tools_for(context, False) for toolset in self.toolsets]
        for index, toolset in enumerate(self.toolsets) if needed else ():
            if not loaded[index] and set(needed) - {tool.name for tools in loaded for tool in tools}:
                loaded[index] = await toolset._tools_for(context, True)
        key = tuple(map(id, loaded))
        if (member := self._equipped.get(key)) is None:
            member = copy(self)
            member.actions, member.conditional, member._offers = dict(self.actions), dict(self.conditional), {}
            member._loaded = loaded  # which keeps the ids in the key from being used again
            try:
                for tools in loaded:
                    for tool in tools:
                        member.add(tool)
            except DefinitionError as error:
                raise DefinitionError(f"{error} For an MCP server's tools, use prefix= or exclude=.") from None
            if len(self._equipped) >= _MAX_OFFERS:
                self._equipped.clear()
            self._equipped[key] = member
        return member

    def offer(
        self, caller: "Member | None", allowed: tuple[str, ...] | None, hidden: tuple[str, ...], moves_off: bool
    ) -> Offer:
        key = (caller, allowed, hidden, moves_off)
        offer = self._offers.get(key)
        if offer is None:
            actions = [
                a
                for a in self.actions.values()
                if a.name not in hidden and (allowed is None or a.name in (*allowed, READER))
            ]
            if caller is not None:
                actions.append(caller.way_back_from(self.name))
            if len(self._offers) >= _MAX_OFFERS:
                self._offers = {}
            offer = self._offers[key] = Offer([a for a in actions if not (moves_off and moves_floor(a))])
        return offer

    def way_back_from(self, name: str) -> WayBack:
        onward = [link for link in self.links() if link.kind in MOVES and link.target != name]
        always = [link._spec.leads_to[0] for link in onward if link.edge.when is None]
        return WayBack((self.profile, *(link._spec.leads_to[0] for link in onward)), always)
