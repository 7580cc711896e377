"""The steps of a call: starting it, doubting it, and settling one that will not run."""

from msgspec.structs import replace

from ..._kernel import events as ev
from ..._kernel.codec import encode
from ..._kernel.content import text_of, with_text
from ..._kernel.errors import describe
from ..._kernel.frames import Call
from ..._kernel.pauses import INTERRUPTED, Pause
from ..._kernel.people import PERSONS_OWN
from ..._kernel.rules import is_steered, too_deep, why_closed
from ..._kernel.writes import Data
from ..._team.agents import Flow
from ..._team.links import Action, Link
from ..._team.tools import MANAGE_TASK, Question, Tool
from ...views import _choose as views
from ..effects.edges import announce, choose, notice
from ..effects.guards import screen, screen_arguments, screen_result, tool_guards
from ..effects.pauses import pause, stopped_for_approval
from ..effects.tasks import assign, held_back, manage
from ..effects.tool import run_tool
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
        event.selection = await choose(run, edge.view, (call.rescues or call).frame, [], run.lookup.context(call))
        if isinstance(edge.view, views.Summary):
            event.summarize = edge.view.keep + 1  # the request is one of the messages
    if edge.on_transfer is not None:
        event.writes = await announce(run, link, payload, run.lookup.context(call))
    event.notice = notice(run, call, event.selection)
    if link.special:
        assign(run, call, link, event)
    else:
        run.emit(call, event)


async def start(run: Run, call: Call) -> bool | None:
    action = run.lookup.action(call)
    try:
        if action.special and _is_spoken_for(run, call, action):
            return None
        if call.decision is None and not call.running:
            if (
                isinstance(action, Tool)
                and tool_guards(run, call, action, "arguments")
                and await _blocked(run, call, action)
            ):
                return None
            if call.kind == "question":
                await _ask(run, call, action)
                return None
            if (action.approval or call.confirm or run.state.unknown or run.state.source) and (
                await stopped_for_approval(run, call, action)
            ):
                return None
        elif call.decision is None and call.attempts >= MAX_STARTS:
            reason = f"The tool was started {call.attempts} times and never ended, so it may be what stops its process."
            pause(run, call, "in_doubt", f"{reason} Did it have its effect?", True)
            return None
        elif isinstance(action, Link) and run.state.person is not None and not call.apart:
            run.settle(call, "Not run: it was approved, but a person had taken the conversation over.")
            return None
        elif isinstance(action, Link) and is_steered(call):  # Its worker would act without the new message.
            run.settle(call, "Not run: it was approved, but a new message came first.")
            return None
        if isinstance(action, Link):
            await open_frame(run, call, action)
            return call.child is not None
    except BaseException as error:
        if interrupted(error):
            raise
        run.settle(call, f"Not run: {describe(error)}")
        return None
    assert isinstance(action, Tool)
    if action.special:
        hold, schema = action.on_message == "hold", _schema(run, call, action)
        pause(run, call, "external", "", hold, action.deadline, schema=schema)
    else:
        await run_tool(run, call, action)
    return call.result is not None


def _is_spoken_for(run: Run, call: Call, action: Action) -> bool:
    if isinstance(action, Link):
        return held_back(run, call, action)
    if action is MANAGE_TASK:
        manage(run, call)
    return action is MANAGE_TASK


def _schema(run: Run, call: Call, action: Action) -> Data:
    wanted = run.lookup.answer_type(call, action)
    if wanted is None:
        return {"type": "string"} if call.kind == "question" or getattr(action, "_returns_text", False) else {}
    return {"anyOf": [wanted.spec.schema, {"type": "string"}]} if wanted.optional else wanted.spec.schema


async def _blocked(run: Run, call: Call, tool: Tool) -> bool:
    ruling = await screen_arguments(run, call, tool, call.arguments)
    if ruling is not None:
        run.emit(call, ruling)
        if ruling.verdict == "block":
            run.settle(call, f"Not run: {ruling.reason}")
    return call.result is not None


async def _ask(run: Run, call: Call, action: Action) -> None:
    is_rung = call.rescues is not None and call.index != PERSONS_OWN
    question = _plea(call, action) if is_rung else str(call.arguments.get("question"))
    if call.asks_user and (guards := run.lookup.member(call.seat).guards["output"]):
        content, ruling = await screen(run, guards, call, question, final=False)
        question = text_of(content)
        if ruling.verdict == "rewrite":
            ruling.arguments = {"question": question}
        if ruling.verdict != "pass":
            run.emit(call, ruling)
        if ruling.verdict == "block":
            run.settle(call, f"Not asked: {ruling.reason}")
            return
    _put(run, call, action, question)


def _put(run: Run, call: Call, action: Action, question: str) -> None:
    takes_message, schema = isinstance(action, Question) and action.takes_message, _schema(run, call, action)
    hold = action.on_message == "hold"
    if call.frame.closing:
        run.settle(call, f"Not asked: {why_closed(call.frame)}.")
    else:
        pause(run, call, "question", question, hold, action.deadline, schema=schema, takes_message=takes_message)


def _plea(call: Call, action: object) -> str:
    """What a person on a failure ladder is asked."""
    question = getattr(action, "description", "") or "Please give the result in its place."
    return f"{call.seat.agent} failed: {call.frame.error.rstrip('.')}. {question}"


async def doubt(run: Run, call: Call) -> None:
    pause(run, call, "in_doubt", INTERRUPTED, True)


async def dismiss(run: Run, call: Call) -> None:
    """This step needs no declarations while a turn is being cancelled."""
    decision, cancelling = call.decision, call.frame.closing == "cancel"
    verdict = decision.verdict if decision else None
    if call.earlier is not None:
        run.emit(call, replace(call.earlier, call=call.id, writes=()))
    elif decision is not None and verdict in ("answered", "happened"):
        if cancelling or call.decided is None or verdict == "happened":
            run.settle(call, decision.content, False, json=decision.json)
        else:
            await _take_answer(run, call, call.decided, decision)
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
        why = why_closed(call.frame) if cancelling else f"it was withdrawn, because {why_closed(call.frame)}"
        run.settle(call, f"{'Interrupted' if call.running else 'Not run'}: {why}.")


async def _take_answer(run: Run, call: Call, asked: Pause, decision: ev.Decided) -> None:
    """What comes from outside meets the guards that it would have met as a message, or as a tool's result."""
    result = ev.Settled(call.id, call.name, decision.content, json=decision.json)
    if call.asks_user or asked.takes_message:
        result = await _guarded_answer(run, call, decision)
    if asked.kind == "external" or asked.takes_message:
        action = run.lookup.action(call)
        wanted = run.lookup.answer_type(call, action)
        if isinstance(action, Question):
            if result.error or (wanted and not wanted.optional and wanted.problem(result.content, result.json)):
                return _put(run, call, action, str(call.arguments.get("question")))
            result.json = result.json or bool(wanted and not wanted.problem(result.content))
            if result.json and wanted and wanted.problem(result.content, True):  # such as a bare word for an enum
                result.content = encode(result.text).decode()
        elif isinstance(action, Tool) and tool_guards(run, call, action, "result"):
            await screen_result(run, call, action, result)
    result.content = run.stash(result.content)
    return run.emit(call, result)


async def _guarded_answer(run: Run, call: Call, decision: ev.Decided) -> ev.Settled:
    frame = call.frame
    while frame.flow is not None and frame.call is not None:  # A flow has no guards, so those of its caller apply.
        frame = frame.call.frame
    member = run.team.members.get(frame.stack[-1].agent)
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
    return ev.Settled(call.id, call.name, content, blocked, is_json)
