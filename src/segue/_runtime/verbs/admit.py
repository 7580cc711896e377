"""Turning a verb into events. A verb that is refused here leaves nothing behind, because nothing is committed yet."""

from time import time

from ..._journal.salts import new_salt
from ..._kernel import events as ev
from ..._kernel.chain import FORMAT
from ..._kernel.content import parts_of
from ..._kernel.errors import Busy, Incompatible, InvalidInput, NotPending
from ..._kernel.frames import Call
from ..._kernel.rules import _gives_room, is_open
from ..._kernel.writes import Data
from ..._team.tools import Question, Tool
from ..._team.values import explain
from ..commands import Cancel, Decide, LateResult, Resume, Send
from ..effects.guards import screen_arguments, screen_result, tool_guards
from ..effects.pauses import repeats_unknown
from ..run.lookup import action_of, call_type, find_tools
from ..run.run import Run

MAX_HELD = 100
DEADLINE = "deadline"
_VERBS = {"approval": "approve or reject", "question": "answer", "in_doubt": "resolve"}
_SETTLES = {"approved": "approval", "rejected": "approval", "answered": "question"}


def open_conversation(run: Run, owner: str, metadata: Data) -> None:
    """Begin a conversation, or give one that was redacted its owner's metadata again."""
    state = run.state
    if state.nonce:
        if not metadata or state.metadata or state.inbox or (state.owner and owner not in ("", state.owner)):
            return
        owner = state.owner
    run.emit(state.root, ev.Opened(FORMAT, new_salt()[:12].hex(), owner, metadata, run.writer.key is not None))


def expire(run: Run) -> None:
    now = time()
    for id, call in list(run.state.pauses.items()):
        if call.pause is not None and call.pause.deadline is not None and call.pause.deadline <= now:
            run.emit(call, ev.Decided(call.id, id, "rejected", DEADLINE, content="nobody decided in time"))


def send(run: Run, command: Send) -> None:
    state = run.state
    content = run.stash(command.content)
    if command.key in state.keys:
        if parts_of(state.keys[command.key][0]) != parts_of(content):
            raise InvalidInput(f"the key {command.key!r} was used for a different message. Give each its own key.")
        if state.status == "running":
            run.emit(state.root, ev.Resumed())
        return
    event = ev.Received(content, command.key, command.state, by=command.by)
    if state.turn is not None and is_open(state):
        if len(state.inbox) >= MAX_HELD:
            raise Busy(f"{MAX_HELD} messages already wait in {run.id!r}. Settle its pauses, or cancel the turn.")
        event.held, event.closes = True, state.turn.status == "running"
        expire(run)
        arrived = state.seq if command.arrived is None else command.arrived
        seen = [
            call.pause
            for call in state.pauses.values()
            if call.pause is not None and not call.pause.hold and state.raised[call.id] <= arrived
        ]
        if len(seen) == 1 and seen[0].kind == "question" and seen[0].tool == "ask_user":
            event.answers, event.closes = seen[0].id, False
        else:
            event.withdraws = tuple(pause.id for pause in seen)
    run.emit(state.root, event)


async def decide(run: Run, command: Decide) -> None:
    state = run.state
    call = state.pauses.get(command.pause)
    if call is None or call.pause is None:
        if any(doubt.id == command.pause for doubt in state.doubts):
            _settle_standing_doubt(run, command)
            return
        open_now = f"Open now: {', '.join(state.pauses)}." if state.pauses else "Nothing is pending there."
        raise NotPending(
            f"pause {command.pause!r} is not open in conversation {run.id!r}: it was settled or withdrawn, or never "
            f"raised. {open_now}"
        )
    kind = call.pause.kind
    if _SETTLES.get(command.verdict, "in_doubt") != kind:
        raise InvalidInput(f"pause {command.pause!r} is of the kind {kind!r}. Use {_VERBS[kind]} for it.")
    arguments = command.arguments
    if arguments is not None:
        arguments = await _edited(run, call, arguments)
        if not call.pause.hold and repeats_unknown(run, call, action_of(run, call), arguments):
            raise InvalidInput(
                f"with those arguments, {call.name!r} repeats a call of unknown outcome. Resolve that doubt first."
            )
    if command.verdict == "answered":
        _check_answer(run, call, command)
    content = run.stash(command.content)
    run.emit(call, ev.Decided(call.id, command.pause, command.verdict, command.by, arguments, content, command.json))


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
    await find_tools(run, call)
    action = action_of(run, call)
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


def _check_answer(run: Run, call: Call, command: Decide) -> None:
    action = action_of(run, call)
    wanted = action.answer if isinstance(action, Question) else None
    if call.rescues is not None and call.rescues is call.frame.call:
        wanted = call_type(run, call.frame)
    if wanted is None or (wanted.optional and not command.json):
        return
    if problem := wanted.problem(command.content, command.json):
        raise InvalidInput(f"the answer must be a valid {wanted.name}: {problem}.")


def resume(run: Run, command: Resume) -> None:
    state = run.state
    status = state.turn.status if state.turn else "done"
    crashed = status == "running" or (bool(state.inbox) and status != "paused")
    if command.crashed_only:
        wanted = crashed and not state.parked
    else:
        wanted = crashed or status == "failed" or (status == "stopped" and _gives_room(state.meter, command.budget))
    if wanted:
        run.emit(state.root, ev.Resumed(command.budget))
    expire(run)


def cancel(run: Run, command: Cancel) -> None:
    state = run.state
    turn = state.turn
    if (turn is not None and is_open(state) and turn.seq <= command.seq) or (state.inbox and not is_open(state)):
        run.emit(state.root, ev.Cancelled(command.by))
    elif command.by and turn and turn.cancel and not turn.cancel.by and turn.cancel.seq > command.since:
        run.emit(state.root, ev.Cancelled(command.by))  # Its writer was told to stop, but not by whom.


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
    if call is not None and call.running and call.attempts == command.attempt and call.decision is None:
        if call.pause is not None:
            run.emit(
                call, ev.Decided(call.id, call.pause.id, "happened", "late result", None, result.content, result.json)
            )
        run.emit(call, result)
    else:
        run.emit(state.root, ev.Late(result.call, result.tool, result.content, result.error))


async def _tool(run: Run, call: Call) -> object:
    await find_tools(run, call)
    try:
        return None if call.place and call.result else action_of(run, call)
    except Incompatible:
        return None
