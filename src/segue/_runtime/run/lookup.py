"""From the names in a journal to today's declarations."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from ..._kernel.codec import decode
from ..._kernel.errors import DefinitionError, Incompatible
from ..._kernel.events import AnyEvent, Settled
from ..._kernel.frames import Call, Frame, Node, Seat, State
from ..._kernel.people import PERSONS_OWN
from ..._kernel.writes import Data
from ..._team.agents import Flow
from ..._team.choosing import Choice, Chosen
from ..._team.context import Context
from ..._team.links import Action, Link, WayBack, question_to
from ..._team.members import Member
from ..._team.names import did_you_mean
from ..._team.signatures import awaited
from ..._team.tools import Question, Tool
from ..._team.values import OutputType
from ..commands import LateResult
from ..core import Core
from ..flows.replay import Replay
from ..setup import Address
from .threads import may_block, off_loop

_ACTIONS = (Tool, Link, WayBack)
_BRIDGE = "If it was renamed, pass Runtime(renamed={{{!r}: 'new name'}}). Nothing was changed."


class Lookup:
    """For one conversation. It is also what a `Context` knows of its surroundings."""

    deps: Any = None
    _task_deps: Mapping[Call, Any] = {}
    """For each background task that has outlasted the verb that set it going, that verb's deps."""
    _chosen: Mapping[str, str] = {}
    """By agent, the latest model that a function chose."""

    def __init__(self, core: Core, id: str, state: State, announce: Callable[[Node, str, Any], None]) -> None:
        self.core, self.team = core, core.team
        self.id, self.state, self.announce = id, state, announce
        self.flows: dict[Frame, Replay] = {}
        self.equipped: dict[tuple[Frame, Member], Member] = {}
        """Members with their toolsets' tools, which no other conversation may be given."""

    def context(self, node: Node) -> Context:
        if isinstance(node, Frame):
            return Context(self, node.names, node.data, node)
        context = Context(self, node.names, node.base, node)
        context.tool, context._arguments = node.name, node.arguments
        context.key = f"{self.state.nonce}-{node.id}"
        return context

    def change_deps(self, deps: Any) -> None:
        """Another verb's turn begins. The tasks that are under way keep the deps that they have."""
        if deps is not self.deps:
            self._task_deps = {call: self.deps_of(call) for call in self.state.root.working.values()}
            self.deps = deps

    def deps_of(self, node: Node) -> Any:
        call = node.call if isinstance(node, Frame) else node
        while self._task_deps and call is not None:
            if call in self._task_deps:
                return self._task_deps[call]
            call = call.rescues or call.frame.call
        return self.deps

    def model_of(self, agent: str) -> str:
        member, default = self.team.members.get(agent), self.team.model
        provider = member.provider if member else None if default is None else self.team.provider(default)
        return self._chosen.get(agent, "") if provider is None or isinstance(provider, Choice) else provider.name

    def payload_of(self, node: Node) -> Data | None:
        call = (node if isinstance(node, Frame) else node.frame).call
        return None if call is None or call.place else self.link(call).with_defaults(call.arguments)

    async def chosen(self, frame: Frame, choice: Choice) -> Chosen:
        """The provider for the next call in this frame."""
        ask = partial(choice.fn, self.context(frame))
        provider = choice.take(await awaited(await off_loop(ask) if may_block(choice.fn) else ask()))
        if any(meter.limits.usd is not None for meter in frame.meters) and not getattr(provider, "priced", False):
            raise DefinitionError(
                f"the model {provider.name!r} has no known price, and the budget is in usd. Give it Model(price=)."
            )
        if choice is not self.core.setup.summarizer:
            self._chosen = {**self._chosen, frame.stack[-1].agent: provider.name}
        return provider

    async def events(self) -> list[AnyEvent]:
        return [decode(record, self.id) for record in await self.core.journals.records(self.id)]

    def late(self, call: Call) -> Callable[[Settled], None]:
        """For what this attempt returns after its caller has stopped waiting. An erasure changes the nonce."""
        address, late = Address(self.id, self.deps_of(call)), partial(LateResult, self.state.nonce, call.attempts)
        return lambda result: self.core.record_late(address, late(result))

    def replay(self, frame: Frame) -> Replay:
        """The frame's flow, run as far as its stored steps take it."""
        if frame not in self.flows:
            self.flows[frame] = Replay(self, frame, self.flow(frame))
            self.flows[frame].catch_up()
        return self.flows[frame]

    def forget(self, frame: Frame) -> None:
        if replay := self.flows.pop(frame, None):
            replay.main.close()

    def close(self) -> None:
        for frame in list(self.flows):
            self.forget(frame)

    def member(self, seat: Seat) -> Member:
        member = self.team.members.get(seat.agent)
        if member is None:
            hint = did_you_mean(seat.agent, self.team.members)
            raise Incompatible(
                f"conversation {self.id!r} is with agent {seat.agent!r}, which is not on the team.{hint} "
                f"Name the agent that takes over: Runtime(renamed={{{seat.agent!r}: 'new name'}}). Nothing was changed."
            )
        return member

    def flow(self, frame: Frame) -> Flow:
        name = frame.stack[0].agent
        flow = self.team.flows.get((name, frame.flow or ""))
        if flow is None:
            version = f"version {frame.flow!r}" if frame.flow else "the version with no number"
            raise Incompatible(
                f"conversation {self.id!r} is inside {version} of flow {name!r}, which is not on the team. "
                f"Keep that version in Runtime(agents=[...]) until its runs end. {_BRIDGE.format(name)}"
            )
        return flow

    def action(self, call: Call) -> Action:
        found: object
        if call.origin is not None:
            call = call.origin
        if call.rescues is not None and call.index == PERSONS_OWN:
            found = question_to(self.team.declared.get(call.seat.agent))
        elif call.rescues is not None:
            ladder = self.link(call.rescues).ladder
            found = ladder[call.index] if call.index < len(ladder) else None
            if isinstance(found, Tool) and found.name != call.name:
                found = None
        elif call.place:
            found = self.replay(call.frame).actions.get(call.id)
        elif call.kind == "return":
            found = WayBack()
        else:
            member = self.member(call.seat)
            found = member.actions.get(call.name) or self.equipped.get((call.frame, member), member).actions.get(
                call.name
            )
            if found is None and call.target:  # an edge's tool is named after its target, which may have been renamed
                found = next(
                    (link for link in member.links() if (link.kind, link.target) == (call.kind, call.target)), None
                )
        if isinstance(found, _ACTIONS) and found.kind == call.kind and found.target == call.target:
            return found
        missing = call.target or call.name
        raise Incompatible(
            f"conversation {self.id!r} waits on {call.name!r} of {call.seat.agent!r}, which that agent no longer has. "
            f"Restore it, or cancel the turn. {_BRIDGE.format(missing)}"
        )

    async def equip(self, frame: Frame, member: Member, needed: Collection[str] = ()) -> Member:
        """The member with the tools that its toolsets give this frame."""
        equipped = self.equipped[frame, member] = await member.equipped(self.context(frame), needed)
        return equipped

    async def find_tools(self, call: Call) -> None:
        """Ask the toolsets for the tool of a call that an earlier verb left open, so that `action` can find it."""
        member = self.team.members.get(call.seat.agent)
        if member is None or not member.toolsets or call.kind != "tool" or call.place or call.rescues is not None:
            return
        known = self.equipped.get((call.frame, member), member).actions
        if call.name not in known:
            await self.equip(call.frame, member, {call.name, *known} - member.actions.keys())

    def link(self, call: Call) -> Link:
        link = self.action(call)
        assert isinstance(link, Link)
        return link

    def call_type(self, frame: Frame) -> OutputType | None:
        """The type that whoever finishes this frame must give to its caller."""
        call = frame.call
        if call is None:
            return None
        edge = call.rescues if call.rescues is not None and call.rescues.kind == "delegate" else call
        target = self.team.declared.get(edge.target)
        if frame.flow is not None and edge is call:
            target = self.flow(frame)
        return None if target is None else self.team.output_of(target)

    def reply_type(self, frame: Frame, member: Member) -> OutputType | None:
        """The type of the floor holder's plain reply."""
        if frame.call is None or len(frame.stack) > 1:
            return member.output
        wanted = self.call_type(frame)
        return wanted if wanted is not None and (member.output is None or member.output.optional) else member.output

    def answer_type(self, call: Call, action: Action) -> OutputType | None:
        """The type that the answer to a question or an external call must have."""
        if call.rescues is not None and call.rescues is call.frame.call:
            return self.call_type(call.frame)
        return action.answer if isinstance(action, Question) else action._output if isinstance(action, Tool) else None
