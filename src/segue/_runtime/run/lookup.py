"""From the names in a journal to today's declarations."""

from collections.abc import Collection

from ..._kernel.errors import Incompatible
from ..._kernel.frames import Call, Frame, Seat
from ..._team.agents import Flow
from ..._team.links import Action, Link, WayBack
from ..._team.members import Member
from ..._team.names import did_you_mean
from ..._team.tools import Tool
from ..._team.values import OutputType
from .run import Run

_BRIDGE = "If it was renamed, pass Runtime(renamed={{{!r}: 'new name'}}). Nothing was changed."


def member_of(run: Run, seat: Seat) -> Member:
    member = run.team.members.get(seat.agent)
    if member is None:
        hint = did_you_mean(seat.agent, run.team.members)
        raise Incompatible(
            f"conversation {run.id!r} is with agent {seat.agent!r}, which is not on the team.{hint} "
            f"Name the agent that takes over: Runtime(renamed={{{seat.agent!r}: 'new name'}}). Nothing was changed."
        )
    return member


def flow_of(run: Run, frame: Frame) -> Flow:
    name = frame.stack[0].agent
    flow = run.team.flows.get((name, frame.flow or ""))
    if flow is None:
        version = f"version {frame.flow!r}" if frame.flow else "the version with no number"
        raise Incompatible(
            f"conversation {run.id!r} is inside {version} of flow {name!r}, which is not on the team. "
            f"Keep that version in Runtime(agents=[...]) until its runs end. {_BRIDGE.format(name)}"
        )
    return flow


def action_of(run: Run, call: Call) -> Action:
    found: object
    if call.rescues is not None:
        ladder = link_of(run, call.rescues).ladder
        found = ladder[call.index] if call.index < len(ladder) else None
        if isinstance(found, Tool) and found.name != call.name:
            found = None
    elif call.place:
        found = run.replay(call.frame).actions.get(call.id)
    elif call.kind == "return":
        found = WayBack()
    else:
        member = member_of(run, call.seat)
        found = member.actions.get(call.name) or run.equipped.get((call.frame, member), member).actions.get(call.name)
        if found is None and call.target:  # an edge's tool is named after its target, which may have been renamed
            found = next(
                (link for link in member.links() if (link.kind, link.target) == (call.kind, call.target)), None
            )
    if isinstance(found, (Tool, Link, WayBack)) and found.kind == call.kind and found.target == call.target:
        return found
    missing = call.target or call.name
    raise Incompatible(
        f"conversation {run.id!r} waits on {call.name!r} of {call.seat.agent!r}, which that agent no longer has. "
        f"Restore it, or cancel the turn. {_BRIDGE.format(missing)}"
    )


async def equip(run: Run, frame: Frame, member: Member, needed: Collection[str] = ()) -> Member:
    """The member with the tools that its toolsets give this frame."""
    equipped = run.equipped[frame, member] = await member.equipped(run.context(frame), needed)
    return equipped


async def find_tools(run: Run, call: Call) -> None:
    """Ask the toolsets for the tool of a call that an earlier verb left open, so that `action_of` can find it."""
    member = run.team.members.get(call.seat.agent)
    if member is None or not member.toolsets or call.kind != "tool" or call.place or call.rescues is not None:
        return
    known = run.equipped.get((call.frame, member), member).actions
    if call.name not in known:
        await equip(run, call.frame, member, {call.name, *known} - member.actions.keys())


def link_of(run: Run, call: Call) -> Link:
    link = action_of(run, call)
    assert isinstance(link, Link)
    return link


def call_type(run: Run, frame: Frame) -> OutputType | None:
    """The type that whoever finishes this frame must give to its caller."""
    call = frame.call
    if call is None:
        return None
    edge = call.rescues if call.rescues is not None and call.rescues.kind == "delegate" else call
    target = run.team.declared.get(edge.target)
    if frame.flow is not None and edge is call:
        target = flow_of(run, frame)
    return None if target is None else run.team.output_of(target)


def reply_type(run: Run, frame: Frame, member: Member) -> OutputType | None:
    """The type of the floor holder's plain reply."""
    if frame.call is None or len(frame.stack) > 1:
        return member.output
    wanted = call_type(run, frame)
    return wanted if wanted is not None and (member.output is None or member.output.optional) else member.output
