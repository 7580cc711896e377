"""Reading a model's reply: which calls can run, and whether an answer is acceptable."""

from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from ...._kernel import events as ev
from ...._kernel.codec import repaired
from ...._kernel.content import text_of
from ...._kernel.frames import Frame
from ...._kernel.messages import Opaque, ToolCall
from ...._kernel.writes import Data
from ...._team.links import RETURN, Action
from ...._team.members import Member, Offer, moves_floor
from ...._team.prose import Hush, might_hold_call, typed_answer, written_calls
from ...._team.repair import arguments_meant, name_meant
from ...._team.values import OutputType, explain, from_json, plain, to_json
from ....models._protocol import RawCall, Reply, Request
from ...effects.guards import screen
from ...run.run import Run

SET_ASIDE = "set_aside"
"""How a reply finished that had not seen a steering message. Only its tokens are kept."""
MAX_BAD_CALLS = 3
MAX_BAD_OUTPUTS = 2
GAVE_UP = "I am sorry, I could not find the right colleague for that. Could you put it another way?"
_CUT_OFF = "Not run: your reply was cut off by the length limit. Make the call again, with less before it or in it."
_MISFIT = "That does not fit the schema"
_SAID_NOTHING = "Your reply was empty. Answer now."
Objection = tuple[str, str, int]
"""What is wrong with a reply: for the model, for the record, and how many retries it is worth."""


def _arguments(raw: Any) -> Data:
    if isinstance(raw, str):
        raw = from_json(repaired(raw)) if raw.strip() else None
        if isinstance(raw, str):  # encoded twice
            raw = from_json(raw) if raw.strip() else None
    elif raw:
        raw = from_json(to_json(raw))
    if raw is None:
        return {}
    if not isinstance(raw, dict):
        raise ValueError("they must be a JSON object")
    return raw or {}


def check_call(id: str, raw: RawCall, offer: Offer, member: Member, moves_off: bool = False) -> ToolCall:
    name = str(raw.name)[:200]
    try:
        arguments = _arguments(raw.arguments)
    except (ValueError, TypeError) as error:
        return ToolCall(id, name, {}, problem=f"Not run: the arguments are not valid JSON ({error}). Try again.")
    action = offer.actions.get(name)
    if action is None:
        if (meant := name_meant(name, (*offer.actions, *member.actions))) != name:
            return check_call(id, replace(raw, name=meant), offer, member, moves_off)
        known = member.actions.get(name)
        if moves_off and (name == RETURN or (known is not None and moves_floor(known))):
            return ToolCall(id, name, arguments, problem="Not taken: moves are off for now. Answer the user yourself.")
        have = ", ".join(offer.actions) or "none"
        return ToolCall(id, name, arguments, problem=f"Not run: you have no tool {name!r}. Your tools are: {have}.")
    try:
        action._arguments.parse(arguments)
    except Exception:
        return _mended(ToolCall(id, name, arguments, confirm=raw.confirm), action, True)
    if name in offer.textual:
        return ToolCall(id, name, arguments, action.kind, action.target, "", raw.confirm)
    # pydantic reads "5" as a number, so a guard and an approver must be shown a number.
    return _mended(ToolCall(id, name, arguments, action.kind, action.target, "", raw.confirm), action, False)


def _mended(call: ToolCall, action: Action, refused: bool) -> ToolCall:
    """The call with its arguments as they were meant. `refused` says that they do not pass as they were written."""
    try:
        meant = arguments_meant(call.arguments, action._arguments.schema)
        if refused or meant != call.arguments:
            action._arguments.parse(meant)
    except Exception as error:
        if not refused:
            return call
        problem = f"Not run: bad arguments for {call.name}. {explain(error)}"
        return ToolCall(call.id, call.name, call.arguments, problem=problem)
    return replace(call, arguments=meant, kind=action.kind, target=action.target)


def needs_enforcing(frame: Frame, member: Member) -> bool:
    """Whether an answer of the wrong type is being corrected, by a server that enforces a type only without tools."""
    since = takewhile(lambda message: message.kind in ("draft", "note"), reversed(frame.history))
    corrected = any(message.to == member.name and message.text.startswith(_MISFIT) for message in since)
    return corrected and not getattr(member.provider, "typed_beside_tools", True)


def _objection(request: Request, reply: Reply, text: str, output: OutputType | None) -> Objection | None:
    """What is wrong with a reply that has no calls."""
    if reply.finish == "refusal" and (not text.strip() or (output is not None and not output.optional)):
        return "That was a refusal.", f"the model refused: {text or 'it gave no reason'}", 0
    if request.tool_choice not in ("auto", "none"):
        wanted = "one of your tools" if request.tool_choice == "required" else request.tool_choice
        failure = f"it had to call a tool or make a move (tool_choice={request.tool_choice!r}), but called nothing"
        return f"You called nothing, so nothing happened. Call {wanted} now.", failure, 1
    if reply.calls and output is not None:
        failure = f"it made calls where it had to give a {output.name}"
        return f"{_MISFIT}: it is a call. Answer again, with JSON alone.", failure, MAX_BAD_OUTPUTS
    if not text.strip():
        why = " before it reached its length limit. Raise max_tokens" if reply.finish == "length" else ""
        return _SAID_NOTHING, f"the model said nothing{why}", 1
    if output is not None and not output.optional and (problem := output.problem(text)):
        if reply.finish == "length":
            problem = f"it was cut off by the length limit ({problem})"
        failure = f"its answer is not a valid {output.name}: {problem}"
        return f"{_MISFIT}: {problem}. Answer again, with JSON alone.", failure, MAX_BAD_OUTPUTS
    return None


async def take_reply(
    run: Run,
    frame: Frame,
    member: Member,
    offer: Offer,
    request: Request,
    reply: Reply,
    output: OutputType | None,
    last: bool,
) -> None:
    event = ev.Replied(
        reply.text, (), reply.tokens, None, reply.model, reply.finish, "", reply.hosted, reply.citations, reply.waits
    )
    if reply.opaque is not None and not last:
        event.opaque = Opaque(reply.opaque.source, plain(reply.opaque.data, "the provider's opaque data"))
    objection: Objection | None
    if reply.finish == "malformed":
        event.text, objection = "", _unreadable(reply.text)
    elif reply.calls and (request.tools or not (last or needs_enforcing(frame, member))):
        objection = _take_calls(run, frame, member, offer, reply, event)
    elif offer.specs and might_hold_call(reply.text) and (written := written_calls(reply.text, offer.actions, output)):
        said, calls = written
        request.on_text = None  # What was held back of it stays unsaid.
        if calls and request.tools:
            event.text, event.opaque, reply = said, None, replace(reply, calls=calls)
            objection = _take_calls(run, frame, member, offer, reply, event)
        else:
            objection = _in_text(request)
    elif output is not None:
        # Plain text that is allowed keeps its words, and a part of what was cut off is not the answer.
        event.text = typed_answer(repaired(reply.text), output, output.optional or reply.finish != "stop")
        objection = _objection(request, reply, event.text, None if last else output)
    elif request.tool_choice == "auto" and reply.text.strip():
        objection = None
    else:
        objection = _objection(request, reply, reply.text, None)
    if request.on_text is not None and isinstance(request.on_text, Hush):
        request.on_text.release()
    if objection is not None:
        _object(run, frame, member, reply, event, objection, output, last)
    elif event.text and member.guards["output"]:
        await _guarded_reply(run, frame, member, event, output)
    else:
        run.emit(frame, event)


def _unreadable(why: str) -> Objection:
    why = f" ({' '.join(repaired(why).split())[:300]})" if why.strip() else ""
    correction = f"Your call could not be read{why}, so nothing happened. Make it again, with valid JSON arguments."
    return correction, f"the server could not read the model's call{why}", MAX_BAD_CALLS


def _in_text(request: Request) -> Objection:
    advice = "Make it as a tool call, or answer without it." if request.tools else "Call nothing, and answer now."
    failure = "the model wrote a call as text. Check that its server reads tool calls for this model"
    return f"You wrote a call as text, so nothing happened. {advice}", failure, MAX_BAD_CALLS


def _object(
    run: Run,
    frame: Frame,
    member: Member,
    reply: Reply,
    event: ev.Replied,
    objection: Objection,
    output: OutputType | None,
    last: bool,
) -> None:
    """Send a reply back or, when it has had its retries, end the agent's work."""
    correction, failure, retries = objection
    event.opaque = None
    if member.guards["output"]:
        event.text = ""  # it was never checked, so it is not stored
    ending: ev.Event | None = None
    if last or frame.strikes >= retries:
        silent = correction == _SAID_NOTHING and reply.finish == "stop" and not last
        if silent and (output is None or output.optional) and (said := _said_beside_calls(frame)):
            event.text, correction, ending = "", "", ev.Concluded(said)
        elif frame.stack[-1].moves_off and frame.call is None and reply.calls:
            ending = ev.Finished(GAVE_UP)
        else:
            ending = ev.Failed(failure)
    event.correction = correction
    run.emit(frame, event)
    if ending is not None:
        run.emit(frame, ending)


def _said_beside_calls(frame: Frame) -> str:
    """The words of the agent's latest reply in this turn, if all of that reply's calls went well."""
    for message in reversed(frame.history[frame.turn_start :]):
        if message.kind in ("note", "draft"):
            continue
        if message.role != "tool" or message.error or message.kind or message.question is not None:
            own = message.role == "assistant" and message.calls and message.author == frame.stack[-1].agent
            return message.text if own and message.text.strip() else ""
    return ""


def _take_calls(
    run: Run, frame: Frame, member: Member, offer: Offer, reply: Reply, event: ev.Replied
) -> Objection | None:
    moves_off, call_id = frame.stack[-1].moves_off, run.state.call_id
    calls: list[ToolCall] = []
    for index, raw in enumerate(reply.calls):
        calls.append(check_call(call_id(index), raw, offer, member, moves_off))
    if reply.finish == "length":
        calls = [ToolCall(call.id, call.name, call.arguments, problem=_CUT_OFF) for call in calls]
    if frame.strikes >= (1 if moves_off else MAX_BAD_CALLS) and all(call.problem for call in calls):
        problem = calls[0].problem
        return problem, f"{frame.strikes + 1} replies in a row had no call that could be run. {problem}", 0
    event.calls = tuple(calls)
    return None


async def _guarded_reply(run: Run, frame: Frame, member: Member, event: ev.Replied, output: OutputType | None) -> None:
    unsaid = ev.Replied(tokens=event.tokens, model=event.model, hosted=event.hosted, waits=event.waits)
    try:
        content, ruling = await screen(run, member.guards["output"], frame, event.text, final=not event.calls)
    except Exception:
        run.emit(frame, unsaid)
        raise
    if frame.steered:
        run.emit(frame, replace(unsaid, finish=SET_ASIDE))
        return
    if ruling.verdict == "block":
        run.emit(frame, unsaid)
        run.emit(frame, ruling)
        return
    if ruling.verdict == "rewrite":
        run.emit(frame, ruling)
        # A citation quotes for the words that the guard has taken away.
        event.text, event.opaque, event.citations = text_of(content), None, ()
        if member.is_remote:  # On its way back, a remote agent's summary is its whole answer.
            event.calls = tuple(
                replace(call, arguments={**call.arguments, "summary": event.text}) if call.kind == "return" else call
                for call in event.calls
            )
        typed = output is not None and not output.optional and not event.calls
        if (typed and output is not None and output.problem(content)) or not (event.text or event.calls):
            run.emit(frame, unsaid)
            raise ValueError(f"guard {ruling.by!r} rewrote the answer into one that is empty or of the wrong type")
    # Other frames may have numbered calls while the guards ran.
    event.calls = tuple(replace(call, id=run.state.call_id(i)) for i, call in enumerate(event.calls))
    run.emit(frame, event)
