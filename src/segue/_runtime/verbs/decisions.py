"""Admitting what settles a pause: a person's decision, or a tool's late result."""

from ..._journal.writer import stored_form
from ..._kernel import events as ev
from ..._kernel.content import parts_of
from ..._kernel.errors import Incompatible, InvalidInput, NotPending
from ..._kernel.frames import Call
from ..._kernel.pauses import Pause
from ..._kernel.writes import Data
from ..._team.tools import Tool
from ..._team.values import explain
from ..commands import Decide, LateResult
from ..effects.guards import screen_arguments, screen_result, tool_guards
from ..effects.pauses import repeats_unknown
from ..effects.tool import store_posts
from ..run.run import Run

_VERBS = {"approval": "approve or reject", "question": "answer", "in_doubt": "resolve", "external": "answer or reject"}
_SETTLES = {"approved": ("approval",), "rejected": ("approval", "external"), "answered": ("question", "external")}


async def decide(run: Run, command: Decide) -> ev.Until:
    if command.key in run.state.keys:
        if parts_of(run.state.keys[command.key][0]) != parts_of(stored_form(command.content, {})):
            raise InvalidInput(f"the key {command.key!r} was used for something else. Give each answer its own key.")
        return "turn"
    if any(doubt.id == command.pause for doubt in run.state.doubts):
        _settle_standing_doubt(run, command)
        return "turn"
    call, pause = _open(run, command)
    await run.lookup.find_tools(call)
    arguments = None if command.arguments is None else await _edited(run, call, command.arguments)
    call, pause = _open(run, command)  # Guards have run, and the turn may have gone on meanwhile.
    if arguments is not None and not pause.hold and repeats_unknown(run, call, run.lookup.action(call), arguments):
        raise InvalidInput(
            f"with those arguments, {call.name!r} repeats a call of unknown outcome. Resolve that doubt first."
        )
    if command.verdict == "answered":
        _check_answer(run, call, pause, command)
    if command.verdict == "approved" and pause.approvers > 1:
        edit = None if arguments == pause.arguments else arguments
        earlier = [] if edit is not None else [name.strip().casefold() for name in pause.approved_by]
        if command.by.strip().casefold() in earlier:
            return "stored"
        if len(earlier) + 1 < pause.approvers:
            run.emit(call, ev.Endorsed(call.id, pause.id, command.by, edit, command.state))
            return "stored"
    keys = ((call.vouched or {}) | (command.state or {})) if command.verdict == "approved" else None
    if keys or command.key:
        run.writer.extend()
    content = run.stash(command.content)
    event = ev.Decided(call.id, pause.id, command.verdict, command.by, arguments, content, command.json)
    event.state, event.key = keys or None, command.key
    run.emit(call, event)
    return "stored" if call.apart else "turn"


def _open(run: Run, command: Decide) -> tuple[Call, Pause]:
    state = run.state
    call = state.pauses.get(command.pause)
    if call is None or call.pause is None:
        open_now = f"Open now: {', '.join(state.pauses)}." if state.pauses else "Nothing is pending there."
        raise NotPending(
            f"pause {command.pause!r} is not open in conversation {run.id!r}: it was settled or withdrawn, or never "
            f"raised. {open_now}"
        )
    kind = call.pause.kind
    if kind not in _SETTLES.get(command.verdict, ("in_doubt",)):
        raise InvalidInput(f"pause {command.pause!r} is of the kind {kind!r}. Use {_VERBS[kind]} for it.")
    if command.seen is not None and command.seen != call.pause.arguments:
        raise NotPending("the arguments were edited after you read them, so nothing was approved. Read them again.")
    return call, call.pause


def _settle_standing_doubt(run: Run, command: Decide) -> None:
    if command.verdict not in ("happened", "did_not_happen"):
        raise InvalidInput(
            f"pause {command.pause!r} is a doubt whose turn was cancelled, so its call cannot run again. Resolve it "
            "as 'happened' or 'did_not_happen'."
        )
    call = next(call for call in run.state.unknown.values() if call.decided and call.decided.id == command.pause)
    content = run.stash(command.content)
    event = ev.Decided(call.id, command.pause, command.verdict, command.by, None, content, command.json)
    run.emit(run.state.root, event, call.path)


async def _edited(run: Run, call: Call, arguments: Data) -> Data:
    action = run.lookup.action(call)
    if call.place and isinstance(action, Tool) and action.description == "":
        raise InvalidInput(f"the arguments of {call.name!r} are a flow's own objects, and cannot be edited.")
    try:
        action._arguments.parse(arguments)
    except ValueError as error:
        raise InvalidInput(
            f"those arguments do not fit {call.name!r}: {explain(error)}. They replace them all."
        ) from None
    ruling = await screen_arguments(run, call, action, arguments) if isinstance(action, Tool) else None
    if ruling is not None and ruling.verdict == "block":
        raise InvalidInput(f"guard {ruling.by!r} blocks those arguments: {ruling.reason}")
    return arguments if ruling is None or ruling.arguments is None else ruling.arguments


def _check_answer(run: Run, call: Call, pause: Pause, command: Decide) -> None:
    wanted = run.lookup.answer_type(call, run.lookup.action(call))
    if wanted is None:
        if pause.kind == "external" and pause.schema and command.json:
            raise InvalidInput(f"the result of {call.name!r} must be text.")
    elif (command.json or not wanted.optional) and (problem := wanted.problem(command.content, command.json)):
        raise InvalidInput(f"the answer must be a valid {wanted.name}: {problem}.")


async def late_result(run: Run, command: LateResult) -> None:
    """Settle a doubt with what the thread returned after all, or else put that on record."""
    state, result = run.state, command.result
    if command.nonce != state.nonce:
        return
    call = state.calls.get(result.call) or state.unknown.get(result.call)
    tool = None if call is None else await _tool(run, call)
    if call is not None and isinstance(tool, Tool) and tool_guards(run, call, tool, "result"):
        await screen_result(run, call, tool, result)
    result.content = run.stash(result.content)
    if (
        call is not None
        and call.id in state.calls
        and call.running
        and call.attempts == command.attempt
        and call.decision is None
    ):
        if call.pause is not None:
            run.emit(
                call, ev.Decided(call.id, call.pause.id, "happened", "late result", None, result.content, result.json)
            )
        if result.posts:
            store_posts(run, result)
        run.emit(call, result)
    else:
        run.emit(state.root, ev.Late(result.call, result.tool, result.content, result.error))


async def _tool(run: Run, call: Call) -> object:
    await run.lookup.find_tools(call)
    try:
        return None if call.place and call.result else run.lookup.action(call)
    except Incompatible:
        return None
