"""Running guards, and recording what they ruled."""

from collections.abc import Sequence
from typing import Any

from ..._kernel import events as ev
from ..._kernel.clipping import unclipped
from ..._kernel.codec import encode
from ..._kernel.content import Content, parts_of, text_of, with_text
from ..._kernel.errors import (
    DefinitionError,
    describe,
)
from ..._kernel.frames import Call, Frame, Node
from ..._kernel.writes import Data
from ..._team.guards import Block, Check, Guard, Rewrite, Stage
from ..._team.members import Member
from ..._team.tools import Tool
from ..._team.values import as_parts, plain, to_content
from ..run.run import Run


async def screen_result(run: Run, call: Call, tool: Tool, result: ev.Settled) -> None:
    """Put the guards' version of a result in its place. The tool has run, so its writes stand."""
    try:
        content, ruling = await screen(run, tool_guards(run, call, tool, "result"), call, result.content)
    except Exception as error:
        content, ruling = "", ev.Guarded("result", "block", reason=describe(error), call=call.id)
    if ruling.verdict == "pass":
        return
    run.emit(call, ruling)
    result.content, result.json = content, False
    if ruling.verdict == "block":
        result.content = f"{call.name} ran, but its result was withheld: {ruling.reason}"
        result.ran, result.error, result.then, result.to = result.ran or not result.error, True, "", ""


async def _ruling(
    run: Run, guard: Guard, node: Node, content: Content, arguments: Data | None = None, **facts: bool
) -> Any:
    context = run.lookup.context(node)
    if arguments is not None:
        context._arguments = arguments
    check = Check(text_of(content), parts_of(await run.loaded(content)), context, **facts)
    ruling = await run.callback(guard.fn, check)
    if not (ruling is None or isinstance(ruling, (Rewrite, Block))):
        raise DefinitionError(
            f"guard {guard.name!r} returned {ruling!r}. Return None, Rewrite(value) or Block(reason)."
        )
    return ruling


async def screen(
    run: Run, guards: Sequence[Guard], node: Node, content: Content, **facts: bool
) -> tuple[Content, ev.Guarded]:
    """What is left of `content` after the guards, and the event that says why."""
    stage = guards[0].stage
    call = node.id if isinstance(node, Call) else ""
    event = ev.Guarded(stage, "pass", call=call)
    for guard in guards:
        ruling = await _ruling(run, guard, node, content, None, **facts)
        if isinstance(ruling, Block):
            return ruling.reason, ev.Guarded(stage, "block", guard.name, str(ruling.reason), call)
        if ruling is not None:
            content = as_parts(ruling.value) or with_text(content, text_of(to_content(ruling.value)[0]))
            event = ev.Guarded(stage, "rewrite", guard.name, call=call)
    return content, event


async def screen_input(run: Run, frame: Frame, member: Member) -> bool:
    """Check one message that this agent's guards have not seen. False if there is none.

    Notices go first, because a block of the user's message ends the turn, and must leave nothing unchecked behind it.
    """
    for index in sorted(frame.inputs, key=lambda index: frame.history[index].kind != "notice"):
        if ("guard", member.name, str(index)) not in frame.seen:
            first = not any(message.kind == "transfer" for message in frame.history[index:])
            content = unclipped(run.state, frame.history[index])
            content, event = await screen(run, member.guards["input"], frame, content, first=first)
            event.index = index
            if event.verdict == "rewrite":
                event.content = run.stash(content)
            run.emit(frame, event)
            return True
    return False


def tool_guards(run: Run, call: Call, tool: Tool, stage: Stage) -> list[Guard]:
    member = run.team.members.get(call.seat.agent)
    guards = member.guards[stage] if member else []
    return [*guards, *(guard for guard in tool.guards if guard.stage == stage)] if tool.guards else guards


async def screen_arguments(run: Run, call: Call, tool: Tool, arguments: Data) -> ev.Guarded | None:
    event = None
    for guard in tool_guards(run, call, tool, "arguments"):
        ruling = await _ruling(run, guard, call, encode(arguments).decode(), arguments)
        if isinstance(ruling, Block):
            return ev.Guarded("arguments", "block", guard.name, str(ruling.reason), call.id)
        if ruling is not None:
            arguments = plain(dict(ruling.value), f"what guard {guard.name!r} wrote")
            tool._arguments.parse(arguments)
            event = ev.Guarded("arguments", "rewrite", guard.name, call=call.id, arguments=arguments)
    return event
