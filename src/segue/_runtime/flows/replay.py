"""Running flows.

A flow's coroutine is stepped by hand and never by asyncio, so it holds no task, and replaying it is the same as
running it: at each await, a stored step answers if there is one, and a new step is taken if there is none. `gather`
makes a tree of such strands, and a step's place in that tree is its key.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from ..._kernel import events as ev
from ..._kernel.codec import encode
from ..._kernel.errors import DefinitionError, Incompatible, StepFailed, describe
from ..._kernel.frames import Call, Frame
from ..._kernel.writes import Data
from ..._team.agents import Flow
from ..._team.links import Action
from ..._team.values import from_content, from_json
from ...views._lens import relay
from .context import Attempt, FlowContext, GatherWait, Scene, StepWait, Wait


class _Strand:
    accept: Callable[[Any], object] | None = None
    at = 0
    """The `seq` of the last result that it was given."""
    waiting: StepWait | list["_Strand"] | None = None
    done = False
    value: Any = None
    error: Exception | None = None

    def __init__(self, coroutine: Coroutine[Any, Any, Any], prefix: str) -> None:
        self.coroutine = coroutine
        self.prefix = prefix
        self.count = 0

    @property
    def place(self) -> str:
        return f"{self.prefix}{self.count}"

    def close(self) -> None:
        for strand in self.waiting if isinstance(self.waiting, list) else ():
            strand.close()
        with suppress(Exception):  # a `finally` that awaits a step: replay will come to it again
            self.coroutine.close()


async def _branch(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _input(flow: Flow, frame: Frame) -> Data:
    """The flow's arguments. Text that was given where a type is wanted is read as JSON."""
    if frame.call is None:
        message = frame.history[frame.turn_start]
        arguments = {"request": relay(message) if message.kind else message.text}
    else:
        arguments = {k: v for k, v in frame.call.arguments.items() if k != "task" or frame.call.task is None}
    fitted = flow._signature.fit(arguments) if flow._signature.parameters else {}
    try:
        parsed: Data = flow._arguments.parse(fitted)
    except ValueError as error:
        try:
            parsed = flow._arguments.parse({name: from_json(text) for name, text in fitted.items()})
        except (ValueError, TypeError):
            raise error from None
    return parsed


async def _main(flow: Flow, context: FlowContext, frame: Frame) -> Any:
    args, kwargs = flow._signature.bind(_input(flow, frame), None)
    value = await flow.fn(context, *args, **kwargs)
    context._check_state()
    if isinstance(value, Wait):
        raise DefinitionError(f"flow {flow.name!r} returned a step without taking it. Write `return await ctx...`.")
    return value


class Replay:
    def __init__(self, scene: Scene, frame: Frame, flow: Flow) -> None:
        self._id, self.frame, self.flow = scene.id, frame, flow
        self.won: ev.Won | None = None
        """A race that has just been decided. The flow goes on once that is stored."""
        self.actions: dict[str, Action] = {}
        """What each stored step calls, by call id."""
        self.wanted: list[tuple[str, StepWait]] = []
        self.main = _Strand(_main(self.flow, FlowContext(scene, frame, self.flow), frame), "")

    def catch_up(self) -> None:
        """Replay from the start, and hold the flow to every step that is stored."""
        self.advance()
        for call in self.frame.steps.values():
            if call.id not in self.actions:
                instead = f"raises {describe(self.main.error)}" if self.main.error else "does not take it"
                raise self._mismatch(call, f"now {instead}")

    def advance(self) -> None:
        self.wanted, self.won = [], None
        self._advance(self.main)

    def _advance(self, strand: _Strand) -> None:
        while not strand.done:
            waiting = strand.waiting
            if waiting is None:
                self._resume(strand, None, None)
            elif isinstance(waiting, list) and strand.accept is not None:
                if not self._race(strand, waiting, strand.accept):
                    return
            elif isinstance(waiting, list):
                for branch in waiting:
                    self._advance(branch)
                if not all(branch.done for branch in waiting):
                    return
                strand.at = max([strand.at, *(branch.at for branch in waiting)])
                self._resume(strand, [branch.value for branch in waiting], _first_error(waiting))
            else:
                call = self.frame.steps.get(strand.place)
                if call is None:
                    self.wanted.append((strand.place, waiting))
                    return
                if call.id not in self.actions:
                    self._bind(call, waiting)
                if call.result is None or call.id in self.frame.unjoined:
                    return
                strand.at = call.result.seq
                self._resume(strand, *_outcome(call, call.result, waiting))

    def _race(self, strand: _Strand, branches: list[_Strand], accept: Callable[[Any], object]) -> bool:
        """Whether the strand could go on. Losers are replayed too, since their stored steps need their actions."""
        index, before = self.frame.won.get(strand.place), len(self.wanted)
        for branch in branches:
            self._advance(branch)
        try:
            ended = sorted((each for each in branches if each.done and each.error is None), key=lambda each: each.at)
            winner = next((each for each in ended if accept(each.value)), None) if index is None else branches[index]
        except Exception as error:
            winner, refusal = None, error
        else:
            refusal = _first_error(branches) or StepFailed("no result of ctx.first was accepted.")
        if winner is None:
            if over := all(branch.done for branch in branches):
                self._resume(strand, None, refusal)
            return over
        del self.wanted[before:]
        if index is None:
            self.won = self.won or ev.Won(strand.place, branches.index(winner))
            return False
        for branch in branches:
            branch.close()
        strand.at = winner.at
        self._resume(strand, winner.value, winner.error)
        return True

    def _resume(self, strand: _Strand, value: Any, error: Exception | None) -> None:
        strand.count += 1
        strand.waiting = None
        try:
            awaited = strand.coroutine.throw(error) if error else strand.coroutine.send(value)
        except StopIteration as stop:
            strand.done, strand.value = True, stop.value
            return
        except Exception as raised:
            strand.done, strand.error = True, raised
            return
        if isinstance(awaited, StepWait):
            strand.waiting = awaited
        elif isinstance(awaited, GatherWait):
            strand.accept = awaited.accept
            strand.waiting = [
                _Strand(each if inspect.iscoroutine(each) else _branch(each), f"{strand.place}.{index}.")
                for index, each in enumerate(awaited.branches)
            ]
        else:
            if asyncio.isfuture(awaited):
                awaited.cancel()
            strand.close()
            strand.done = True
            strand.error = DefinitionError(
                f"flow {self.flow.name!r} awaited something that cannot be replayed. A flow awaits only ctx.call, "
                "ctx.attempt, ctx.step, ctx.ask, ctx.gather and ctx.first; put any other await in a "
                "function for ctx.step."
            )

    def _bind(self, call: Call, step: StepWait) -> None:
        action = step.action
        same = action.kind == call.kind and (action.target or action.name) == (call.target or call.name)
        if not same or step.arguments != call.first_arguments:
            raise self._mismatch(call, f"now calls {action.target or action.name!r} with {_brief(step.arguments)}")
        self.actions[call.id] = action

    def _mismatch(self, call: Call, instead: str) -> Incompatible:
        return Incompatible(
            f"flow {self.flow.name!r} in conversation {self._id!r} called {call.target or call.name!r} with "
            f"{_brief(call.first_arguments)} at step {call.place}, but {instead}. A flow must take the same steps when "
            "it is replayed: get times and random values from ctx.step, and give changed code a new version=, "
            "keeping the old one in Runtime(agents=[...])."
        )


def _brief(arguments: Data) -> str:
    return encode(arguments).decode()[:200]


def _first_error(branches: list[_Strand]) -> Exception | None:
    errors = [branch.error for branch in branches if branch.error is not None]
    if errors and isinstance(errors[0], StepFailed):
        errors[0]._calls = [call for error in errors for call in _culprits(error)]
    return errors[0] if errors else None


def _culprits(error: BaseException | None) -> list[str]:
    """The failed steps behind an exception, even one that the flow has wrapped in its own."""
    for _ in range(20):
        if error is None or isinstance(error, StepFailed):
            break
        error = error.__cause__ or error.__context__
    return error._calls if isinstance(error, StepFailed) else []


def _outcome(call: Call, result: ev.Settled, step: StepWait) -> tuple[Any, Exception | None]:
    if result.error or call.problem:
        text = call.problem or result.text.removeprefix("Error: ")
        error = StepFailed(text if call.target else f"{call.name}: {text}")
        error._calls = [call.id]
        return (Attempt(None, "error", text, error), None) if step.attempt else (None, error)
    output = from_content(result.content, result.json, step.output if result.json or call.target else None)
    if step.attempt:
        return Attempt(output, result.then if result.then in ("exit", "break") else "answer"), None
    return output, None
