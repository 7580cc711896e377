"""The loop. `decide` says what each touched node needs, and a step does it by emitting events.

A step commits before it waits or runs user code, so nothing happens that the journal does not know of. That is also
why a step can be cut off at any await: the fold is then as a crash would leave it, and `decide` says what comes next.

A worker that ends a step goes on with the next one that is ready, and starts workers only for any others. So a turn
with nothing in parallel runs in its caller's task. A worker never crosses between the turn and a background task,
because the caller must get its own task back when the turn ends.
"""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from itertools import filterfalse
from operator import attrgetter
from typing import Any

from msgspec import Struct

from ..._journal.writer import Writer
from ..._kernel.decide import Step, decide
from ..._kernel.errors import StoreError
from ..._kernel.frames import Node, State
from ..._kernel.rules import must_stop

IS_APART = attrgetter("apart")
Steps = Mapping[Step, Callable[[Any, Any], Coroutine[Any, Any, bool | None]]]
"""A step gives True if its node has nothing more to do until an event touches it."""


class Halt(BaseException):
    """Unwinds a step after `Run.fault` is set. It is no `Exception`, so it cannot pass for a tool's or a model's."""


def interrupted(error: BaseException) -> bool:
    """Whether `error` stops the run, as opposed to being a fault of the user code that raised it."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return not isinstance(error, Exception)


class _Worker(Struct, eq=False):
    node: Node
    step: Step
    apart: bool
    task: "asyncio.Task[Any] | None" = None
    """None until it has begun."""
    cut: bool = False
    cancels: int | None = None
    """In a caller's task: how often that had been cancelled before, to tell the caller's cancel from the loop's."""


class Loop:
    fault: BaseException | None = None
    stopping = False
    _sleeper: "asyncio.Future[None] | None" = None

    def __init__(self, writer: Writer, steps: Steps) -> None:
        self.writer, self.state, self._steps = writer, writer.state, steps
        self.decide: Callable[[State, Node], Step | None] = decide
        self.busy: dict[Node, _Worker] = {}
        self.tasks: set[asyncio.Task[None]] = set()

    async def work(self) -> None:
        """Take the turn's steps in the present task, for as long as one follows from another."""
        task = asyncio.current_task()
        assert task is not None
        worker = _Worker(self.state.root, "ask", False, task, False, task.cancelling())
        if self.take(worker):
            await self._work(worker)

    async def _work(self, worker: _Worker) -> None:
        ready = self.state.ready
        try:
            while True:
                node = worker.node
                try:
                    if worker.cut or not await self._steps[worker.step](self, node):
                        ready[node] = None
                except asyncio.CancelledError:
                    ready[node] = None
                    if not self._was_cut(worker):
                        raise
                finally:
                    del self.busy[node]
                    if worker.cut:
                        self._uncut(worker)
                if not self.take(worker):
                    break
            if self.writer.records:
                await self.commit()
        except Halt:
            pass
        except asyncio.CancelledError:
            if worker.cancels is not None:
                self.stop()
            raise
        except BaseException as error:
            self.fail(error)

    def _was_cut(self, worker: _Worker) -> bool:
        assert worker.task is not None
        return worker.cut and (worker.cancels is None or worker.task.cancelling() <= worker.cancels + 1)

    def _uncut(self, worker: _Worker) -> None:
        assert worker.task is not None
        worker.cut = False
        worker.task.uncancel()

    def take(self, worker: _Worker | None = None) -> bool:
        """Give `worker` the first step that is ready, and start workers for the others. False if it stays idle."""
        state = self.state
        if state.extended:  # A task's step may have ended what a call, a verb or a new turn was waiting for.
            state.ready.update(dict.fromkeys(state.deferred))
            self.wake()
        for node in state.ready:
            if node not in self.busy and (step := self.decide(state, node)):
                if worker is not None and node.apart is worker.apart:
                    self.busy[node] = worker
                    worker.node = node
                    worker.step = step
                    worker = None
                else:
                    other = self.busy[node] = _Worker(node, step, node.apart)
                    # Built directly, because an eager task factory would run the step while `ready` is being read.
                    self.tasks.add(asyncio.Task(self._begin(other)))
        state.ready.clear()
        return worker is None

    async def _begin(self, worker: _Worker) -> None:
        task = worker.task = asyncio.current_task()
        try:
            await self._work(worker)
        finally:
            self.tasks.discard(task)
            if not self.busy or self.state.extended or self.state.ready:
                self.wake()

    def cut_short(self, tasks: bool = True) -> None:
        """After an event that closes part of the tree: cut off the steps there that must not go on."""
        for node in self.busy if tasks else filterfalse(IS_APART, self.busy):
            worker = self.busy[node]
            if worker.task is None or must_stop(node, worker.step):
                self._cut(worker)

    def _cut(self, worker: _Worker) -> None:
        if not worker.cut and worker.task is not asyncio.current_task():
            worker.cut = True  # One that has not begun will skip its step, and ask `decide` again.
            if worker.task is not None:
                worker.task.cancel()

    def stop(self) -> None:
        """Cut off every step that is under way, and start no more."""
        self.stopping, self.decide = True, lambda state, node: None
        for worker in self.busy.values():
            self._cut(worker)
        self.wake()

    def fail(self, error: BaseException) -> None:
        self.fault = self.fault or error
        self.stop()

    async def sleep(self, seconds: float | None) -> None:
        """Until a worker has ended, or somebody calls `wake`."""
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        timer = None if seconds is None else loop.call_later(seconds, self.wake)
        try:
            await self._sleeper
        finally:
            self._sleeper = None
            if timer is not None:
                timer.cancel()

    def wake(self) -> None:
        if self._sleeper is not None and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def commit(self) -> None:
        try:
            if self.writer.accepted and (append := self.writer.flush()) is not None:
                await asyncio.shield(append)
        except Exception as error:
            self.fail(error)
            raise Halt from None

    async def clear_to_act(self) -> None:
        """Commit, and make sure that this is still the conversation's writer, and still meant to go on."""
        if self.writer.flush() is not None:
            await self.commit()
        try:
            self.writer.lease.check()
        except StoreError as error:
            self.fail(error)
        if self.stopping:
            raise Halt
