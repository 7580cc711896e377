"""Taking in what calls gave: clashes between the writes of those that ran side by side, and long results."""

from collections.abc import Callable, Mapping
from typing import Any

from ..._kernel import events as ev
from ..._kernel.clipping import READER
from ..._kernel.errors import describe
from ..._kernel.frames import Call, Frame
from ..._kernel.writes import MISSING, Data, Write, clashes, copied, diff, written
from ..._team.signatures import takes_one
from ..._team.values import plain
from ..run.run import Run
from ..setup import Clash

Reducers = Mapping[str, Callable[..., Any]]


def merge(data: Data, calls: list[Call], reducers: Reducers, event: ev.Joined) -> Data:
    """Note in `event` what becomes of each write that clashes, and give the state that results."""
    for call in calls:
        if call.result is None or not call.result.writes:
            continue
        writes = call.result.writes
        keys = dict.fromkeys(write.path[0] for write in writes if clashes(write, call.base, data))
        # Two calls that both begin a key may have meant to add to it, or to set it. Its reducer knows.
        keys |= {
            key: None for write in writes if (key := write.path[0]) in reducers and key in data and key not in call.base
        }
        if keys:
            kept = [write for write in writes if write.path[0] not in keys]
            wanted = written(call.base, writes)
            for key in keys:
                try:
                    kept += _reduce(reducers, key, call.base, data, wanted)
                except Exception as error:
                    add_note(event, call, f"Its write to the state key {key!r} was refused: {describe(error)}")
            writes = event.writes[call.id] = tuple(kept)
        data = written(data, writes)
    return data


class _Unsettled(Exception):
    pass


def _reduce(reducers: Reducers, key: str, base: Data, earlier: Data, later: Data) -> list[Write]:
    reducer = reducers.get(key)
    if reducer is None:
        raise _Unsettled("an earlier call changed it at the same time, and that change stands. Try again if need be.")
    clash = Clash(key, *(copied(data.get(key)) for data in (base, earlier, later)))
    value = reducer(clash) if takes_one(reducer) else reducer(clash.earlier, clash.later)
    return diff(earlier.get(key, MISSING), plain(value, "the reducer's value"), (key,))


def add_note(event: ev.Joined, call: Call, note: str) -> None:
    event.notes[call.id] = f"{event.notes[call.id]}\n{note}" if call.id in event.notes else note


def join_steps(run: Run, frame: Frame) -> None:
    """Apply the writes of a flow's steps that have settled."""
    if frame.unjoined:
        event = ev.Joined()
        merge(frame.data, frame.to_join(), run.setup.reducers, event)
        run.emit(frame, event)


def limit_results(run: Run, frame: Frame) -> None:
    """Tell the fold how much of the next results to show. Only an agent that can read on is shown less than all."""
    member = run.team.members.get(frame.stack[-1].agent)
    most = run.team.result_chars if member is not None and READER in member.actions else 0
    if member is not None and most != run.state.result_chars:
        run.emit(frame, ev.Limited(most))
