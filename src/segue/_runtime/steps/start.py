"""The steps of a call: starting it, doubting it, and settling one that will not run."""

from msgspec.structs import replace

from ..._kernel import events as ev
from ..._kernel.content import text_of, with_text
from ..._kernel.errors import describe
from ..._kernel.frames import Call
from ..._kernel.pauses import INTERRUPTED
from ..._kernel.rules import too_deep
from ..._team.agents import Flow
from ..._team.links import Action, Link
from ..._team.tools import Tool
from ...views import _choose as views
from ..effects.edges import announce, choose, notice
from ..effects.guards import screen, screen_arguments, tool_guards
from ..effects.pauses import pause, stopped_for_approval
from ..effects.tool import run_tool
from ..run.lookup import action_of, member_of
from ..run.loop import interrupted
from ..run.run import Run

MAX_STARTS = 3
UNKNOWN = (
    "Outcome unknown: this call was interrupted while it ran, so it may or may not have had its effect. "
    "Do not make it again without checking."
)


async def open_frame(run: Run, call: Call, link: Link) -> None:
    if reason := too_deep(call):
        run.settle(call, f"Not run: {reason}. Do this part yourself.")
        return
    edge = link.edge
    event = ev.Delegated(call.id, link.target, budget=edge.budget)
    if isinstance(link.to, Flow):
        event.flow = str(link.to.version)
    payload = link._arguments.parse(call.arguments)
    event.allowed = link.allowed(payload)
    if not call.content:
        event.content = link.shown(payload)
    else:
        event.content = with_text(call.content, link.shown(payload)) if (call.rescues or call).edited else call.content
    if edge.view is not None:
        event.selection = await choose(run, edge.view, (call.rescues or call).frame, [], run.context(call))
        if isinstance(edge.view, views.Summary):
            event.summarize = edge.view.keep + 1  # the request is one of the messages
    if edge.on_transfer is not None:
        event.writes = await announce(run, link, payload, run.context(call))
    event.notice = notice(run, call)
    run.emit(call, event)


async def start(run: Run, call: Call) -> None:
    action = action_of(run, call)
    try:
        if call.decision is None and not call.running:
            if (
                isinstance(action, Tool)
                and tool_guards(run, call, action, "arguments")
                and await _blocked(run, call, action)
            ):
                return
            if call.kind == "question":
                await _ask(run, call, action)
                return
            if (action.approval or call.confirm or run.state.unknown or run.state.source) and (
                await stopped_for_approval(run, call, action)
            ):
                return
        elif call.decision is None and call.attempts >= MAX_STARTS:
            reason = f"The tool was started {call.attempts} times and never ended, so it may be what stops its process."
            pause(run, call, "in_doubt", f"{reason} Did it have its effect?", True)
            return
        if isinstance(action, Link):
            await open_frame(run, call, action)
            return
    except BaseException as error:
        if interrupted(error):
            raise
        run.settle(call, f"Not run: {describe(error)}")
        return
    assert isinstance(action, Tool)
    await run_tool(run, call, action)


async def _blocked(run: Run, call: Call, tool: Tool) -> bool:
    ruling = await screen_arguments(run, call, tool, call.arguments)
    if ruling is not None:
        run.emit(call, ruling)
        if ruling.verdict == "block":
            run.settle(call, f"Not run: {ruling.reason}")
    return call.result is not None


async def _ask(run: Run, call: Call, action: Action) -> None:
    question = str(call.arguments.get("question") if call.rescues is None else _plea(call, action))
    if call.asks_user and (guards := member_of(run, call.seat).guards["output"]):
        content, ruling = await screen(run, guards, call, question, final=False)
        question = text_of(content)
        if ruling.verdict == "rewrite":
            ruling.arguments = {"question": question}
        if ruling.verdict != "pass":
            run.emit(call, ruling)
        if ruling.verdict == "block":
            run.settle(call, f"Not asked: {ruling.reason}")
            return
    pause(run, call, "question", question, action.on_message == "hold")


def _plea(call: Call, action: object) -> str:
    """What a person on a failure ladder is asked."""
    question = getattr(action, "description", "") or "Please give the result in its place."
    return f"{call.seat.agent} failed: {call.frame.error.rstrip('.')}. {question}"


async def doubt(run: Run, call: Call) -> None:
    pause(run, call, "in_doubt", INTERRUPTED, True)


async def dismiss(run: Run, call: Call) -> None:
    """This step needs no declarations while a turn is being cancelled."""
    decision, turn = call.decision, run.state.turn
    cancelling = turn is not None and turn.cancelling
    verdict = decision.verdict if decision else None
    if call.earlier is not None:
        run.emit(call, replace(call.earlier, call=call.id, writes=()))
    elif decision is not None and verdict in ("answered", "happened"):
        if call.asks_user and not cancelling:
            await _guarded_answer(run, call, decision)
        else:
            run.settle(call, decision.content, False, json=decision.json)
    elif decision is not None and verdict == "rejected":
        reason = text_of(decision.content)
        run.settle(call, f"Not run: rejected by {decision.by}." + (f" Reason: {reason}" if reason else ""))
    elif decision is not None and verdict == "did_not_happen":
        run.settle(call, f"The call was interrupted, and {decision.by} confirmed that it did not happen.")
    elif call.problem:
        run.settle(call, call.problem)
    elif (call.running and not call.idempotent) or call.id in run.state.unknown:
        run.settle(call, UNKNOWN, unknown=True)
    else:
        why = "the turn was cancelled" if cancelling else "it was withdrawn, because the user sent a new message"
        run.settle(call, f"{'Interrupted' if call.running else 'Not run'}: {why}.")


async def _guarded_answer(run: Run, call: Call, decision: ev.Decided) -> None:
    member = run.team.members.get(call.seat.agent)
    content, is_json, blocked = decision.content, decision.json, False
    if member is not None and member.guards["input"]:
        try:
            content, ruling = await screen(run, member.guards["input"], call, content)
        except Exception as error:
            content, ruling = "", ev.Guarded("input", "block", reason=describe(error), call=call.id)
        run.emit(call, ruling)
        is_json &= ruling.verdict == "pass"
        if blocked := ruling.verdict == "block":
            content = f"The user's answer was blocked by a guard: {ruling.reason}"
    run.settle(call, run.stash(content), blocked, json=is_json)
