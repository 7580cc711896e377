"""One model call: a place among the running leaves, a reservation against every budget, and a time limit."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from ..._kernel import events as ev
from ..._kernel.budget import Meter
from ..._kernel.errors import ModelError
from ..._kernel.frames import Frame
from ..._kernel.messages import Tokens
from ..._team.members import Blob
from ...models._protocol import Provider, Reply, Request
from ..run.run import Run

_LAST_ANSWER_SECONDS = (2.0, 60.0)


class OutOfBudget(Exception):
    """No model call is left for this frame."""


class Unanswered(Exception):
    """The machine that was making the call is gone. The step is taken again, as it is after a crash."""


def reserve(run: Run, frame: Frame, may_be_last: bool) -> bool:
    """Check for room, and say whether this is the turn's last answer. The caller emits `Asked` without waiting."""
    last = False
    for meter in frame.meters:
        # While an agent holds the floor, the turn keeps one call back for it.
        kept = not meter.edge and run.state.root.flow is None
        if limit := meter.bars_model_call(kept) or (meter.limits.seconds is not None and run.overtime(meter)):
            reason = run.spend(frame, meter, limit)
            calls = meter.limits.model_calls
            last = may_be_last and kept and (calls is None or meter.model_calls < calls)
            if not last:
                raise OutOfBudget(reason)
            break
    return last


def keep(run: Run, blob: Blob) -> str:
    run.writer.blobs[blob.digest] = blob.data
    return blob.digest


async def consult(run: Run, frame: Frame, provider: Provider, request: Request, asked: ev.Asked, last: bool) -> Reply:
    reply: Callable[[Request], Awaitable[Reply]]
    if run.leaves is None:
        reply = provider.reply
    else:
        reply = partial(run.leaves.model, run, frame, provider)
        asked.middleware = bool(run.team.round(frame.stack[-1].agent, "model"))
    run.emit(frame, asked)
    await run.clear_to_act()
    try:
        if (limit := run.time_limit(frame.meters)) is None:
            return await reply(request)
        return await _timed(run, frame, partial(reply, request), *limit, last)
    except ModelError as error:
        if error.tokens != Tokens():
            run.emit(frame, ev.Replied(tokens=error.tokens, finish="error"))
        raise


async def _timed(
    run: Run, frame: Frame, reply: Callable[[], Awaitable[Reply]], seconds: float, meter: Meter, last: bool
) -> Reply:
    if last:  # the time may be what ran out, so the answer gets a little of its own
        least, most = _LAST_ANSWER_SECONDS
        seconds = max(seconds, min(max(meter.limits.seconds or 0, least), most))
    try:
        async with asyncio.timeout(seconds) as timeout:
            return await reply()
    except TimeoutError:
        if not timeout.expired():
            raise
        reason = run.spend(frame, meter, "seconds")
        raise (OutOfTime if frame.call is None and not last else OutOfBudget)(reason) from None


class OutOfTime(OutOfBudget):
    """The floor's own call was cut short. It may still have its last answer."""
