"""The steps that end a frame: with its outcome, or because it was closed."""

from ... import _clock
from ..._kernel import events as ev
from ..._kernel.content import Content, followed_by, text_of, with_text
from ..._kernel.errors import describe
from ..._kernel.frames import Call, Frame, Outcome
from ..._kernel.rules import seat_deadline, why_closed
from ..._kernel.writes import diff
from ...views._lens import relay
from ..effects.edges import with_tools_run
from ..effects.guards import screen
from ..effects.merge import join_steps
from ..run.loop import interrupted
from ..run.run import Run

_UNFINISHED = {
    "length": "the answer was cut off by the model's length limit",
    "refusal": "the model refused, or its provider's filter stopped the answer",
}


async def finish(run: Run, frame: Frame) -> bool:
    outcome = frame.outcome
    assert outcome is not None
    if not outcome.said and outcome.ended_by != "blocked":
        try:
            outcome = await _screened(run, frame, outcome)
        except BaseException as error:
            if interrupted(error):
                raise
            run.fail_frame(frame, ev.Failed(describe(error)), error)
            return False
    if outcome.returns:
        content = _marked(outcome) if outcome.finish in _UNFINISHED else outcome.content
        run.emit(frame, ev.Moved(move="return", to=frame.stack[-2].agent, content=content, status="complete"))
        return False
    if frame.call is not None:
        _answer(run, frame, frame.call, outcome)
        return frame.done
    if outcome.ended_by == "blocked":
        run.writer.end_turn("stopped", outcome.content, reason="a guard blocked it")
    elif run.state.meter.spent:
        run.writer.end_turn("stopped", outcome.content, outcome.json, run.state.meter.describe())
    elif outcome.finish in _UNFINISHED:
        run.writer.end_turn("done", outcome.content, outcome.json, _UNFINISHED[outcome.finish])
    else:
        run.writer.end_turn("done", outcome.content, outcome.json)
    return True


def _marked(outcome: Outcome) -> Content:
    return followed_by(outcome.content, f"[Incomplete: {_UNFINISHED[outcome.finish]}.]")


async def _screened(run: Run, frame: Frame, outcome: Outcome) -> Outcome:
    """An answer that is no reply of the agent's own passes its output guards all the same."""
    member = run.team.members.get(frame.stack[-1].agent)
    if member is None or not member.guards["output"] or not outcome.content:
        return outcome
    content, ruling = await screen(run, member.guards["output"], frame, outcome.content)
    if ruling.verdict == "pass":
        return outcome
    run.emit(frame, ruling)
    assert frame.outcome is not None
    if ruling.verdict == "block":
        return frame.outcome
    return Outcome(run.stash(content), False, outcome.ended_by, returns=outcome.returns)


def _answer(run: Run, frame: Frame, call: Call, outcome: Outcome) -> None:
    content, is_json = outcome.content, outcome.json
    if outcome.ended_by == "blocked":
        run.settle(call, with_tools_run(run, f"{call.target} was stopped by a guard: {text_of(content)}", frame.ran))
        return
    bare_break = outcome.ended_by == "break" and not content
    # A flow that is broken off has not reached the step that makes its type.
    broken_off = bare_break or (outcome.ended_by == "break" and frame.flow is not None)
    if (wanted := run.lookup.call_type(frame)) is not None and not broken_off:
        problem = wanted.problem(content, is_json)
        if problem and not (wanted.optional and not is_json):
            run.emit(frame, ev.Failed(f"the call ended with something that is not a valid {wanted.name}: {problem}"))
            return
    if outcome.finish in _UNFINISHED and (wanted is None or wanted.problem(content)):
        content = _marked(outcome)
    if bare_break:
        said = (m.text for m in reversed(frame.history[frame.turn_start :]) if m.role == "assistant" and not m.kind)
        content = next(filter(None, said), "")
        is_json = not content
    edge = run.lookup.link(call).edge
    if edge.returns == "transcript" and not call.place:
        work = [relay(m) for m in frame.history[frame.turn_start + 1 : -1 if outcome.said else None] if not m.kind]
        if transcript := "\n".join(filter(None, work)):
            content, is_json = followed_by(with_text(content, transcript), text_of(content)), False
    writes = diff(call.base, frame.data) if edge.writes or call.rescues else []
    if call.rescues is None and (writes or call.announced):
        writes = [w for w in call.announced if w.path[0] not in edge.writes] + [
            w for w in writes if w.path[0] in edge.writes
        ]
    then = outcome.ended_by if outcome.ended_by in ("exit", "break") else ""
    run.settle(call, content, False, json=is_json, writes=tuple(writes), then=then, rung=frame.rung)


async def close(run: Run, frame: Frame) -> None:
    """This step needs no declarations."""
    if await run.abandon(frame) and run.decide(run.state, frame) != "close":
        return
    join_steps(run, frame)
    run.lookup.forget(frame)
    why, claim = why_closed(frame), run.state.person
    if frame.call is not None:
        run.settle(
            frame.call, with_tools_run(run, f"{frame.stack[-1].agent} did not finish, because {why}.", frame.ran)
        )
    elif frame.closing != "person":
        run.writer.end_turn("cancelled", reason=why)
    elif claim is not None and (deadline := seat_deadline(run.state)) is not None and deadline <= _clock.now():
        run.emit(frame, ev.Failed("nobody took the conversation in time"))
    else:
        run.writer.end_turn("done", reason=claim.reason if claim else "")
