"""One verb's hold on a conversation, and the loop that drives it.

`decide` says what each touched node needs, and a step does it by emitting events. A step commits before it waits or
runs user code, so nothing happens that the journal does not know of. A task that ends a step goes on with the next
one that is ready, and starts tasks only for any others: a turn with nothing in parallel runs in the caller's task.
"""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from hashlib import sha256
from time import time
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ..._journal.writer import Writer, stored_form
from ..._kernel import events as ev
from ..._kernel.budget import Meter
from ..._kernel.content import Content, Media
from ..._kernel.decide import Step, decide
from ..._kernel.errors import InvalidInput, StoreError
from ..._kernel.frames import Call, Frame, Node
from ..._team.context import Context
from ..._team.members import Member
from .loop import Halt
from .threads import may_block, off_loop

Steps = Mapping[Step, Callable[["Run", Any], Coroutine[Any, Any, None]]]


if TYPE_CHECKING:
    from ..engine import Placement
    from ..flows.replay import Replay
    from ..runtime import Runtime


class Run:
    cancel_by = ""
    """Who cancels the turn, if they are in this process."""

    def __init__(self, runtime: "Runtime", writer: Writer, steps: Steps) -> None:
        self.runtime = runtime
        self.team = runtime._team
        self.writer = writer
        self.emit = writer.emit
        self.id = writer.session.id
        self.state = writer.state
        self.flows: dict[Frame, Replay] = {}
        self.timeouts: dict[Call, asyncio.Timeout] = {}
        self.equipped: dict[tuple[Frame, Member], Member] = {}
        """Members with their toolsets' tools, which no other conversation may be given."""
        self.deps: Any = None
        self.fault: BaseException | None = None
        self._causes: dict[str, tuple[str, BaseException | None]] = {}
        self.admitted = False
        """The verb has been accepted. Until then nothing is stored, so that a refusal changes nothing."""
        self.cancel_before = -1
        """A turn that began at or before this event is to be cancelled."""
        self.stopping = self.draining = self._poked = False
        self.on_delta: Callable[[ev.Delta], None] | None = None
        self.placement: Placement | None = None
        """Set by an engine that can run leaves elsewhere."""
        self._inline: asyncio.Task[Any] | None = None
        self._steps = steps
        self._busy: set[Node] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: list[tuple[tuple[Meter, ...], asyncio.Future[None]]] = []

    # The loop

    async def drain(self) -> None:
        """Take steps until nothing can move, or until told to stop. No task outlives this call."""
        self._busy.clear()
        self.draining, self.stopping = True, False
        try:
            if job := self._take():
                await self._work_inline(job)
            while self._tasks:
                await asyncio.wait(self._tasks)
        except BaseException:
            self.stop()
            while self._tasks:
                await asyncio.wait(self._tasks)
            raise
        finally:
            self.draining = False
        if self.fault is not None:
            raise self.fault

    async def _work_inline(self, job: tuple[Node, Step]) -> None:
        task = self._inline = asyncio.current_task()
        assert task is not None
        before = task.cancelling()
        try:
            await self._work(*job)
        except asyncio.CancelledError:
            if not self._poked or task.cancelling() > before + 1:
                raise
        finally:
            self._inline = None
            if self._poked:
                self._poked = False
                task.uncancel()

    async def _work(self, node: Node, step: Step) -> None:
        steps, ready = self._steps, self.state.ready
        try:
            while True:
                await steps[step](self, node)
                self._busy.discard(node)
                ready[node] = None
                job = self._take()
                if job is None:
                    break
                node, step = job
            await self.commit()
        except Halt:
            pass
        except asyncio.CancelledError:
            self.stop()  # a cancelled step is unfinished, whoever cancelled it
            raise
        except BaseException as error:
            self.fail(error)

    def _take(self) -> tuple[Node, Step] | None:
        """The first step that is ready. The others are started in tasks of their own."""
        first = None
        state, busy = self.state, self._busy
        if self.stopping:
            return None
        for node in state.ready:
            if node not in busy and (step := decide(state, node)):
                busy.add(node)
                if first is None:
                    first = (node, step)
                else:
                    self._spawn(node, step)
        state.ready.clear()
        return first

    def _spawn(self, node: Node, step: Step) -> None:
        # Built directly, because an eager task factory would run the step while `ready` is being read.
        task = asyncio.Task(self._work(node, step))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        """Cancel every step that is under way, and start no more."""
        if self.stopping:
            return
        self.stopping = True
        current = asyncio.current_task()
        for task in self._tasks:
            if task is not current:
                task.cancel()
        if self._inline is not None and self._inline is not current:
            self._poked = True
            self._inline.cancel()

    def fail(self, error: BaseException) -> None:
        self.fault = self.fault or error
        self.stop()

    # What steps use

    async def commit(self) -> None:
        try:
            if self.admitted and (append := self.writer.flush()) is not None:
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

    async def callback(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        await self.commit()
        value = await off_loop(partial(fn, *args, **kwargs)) if may_block(fn) else fn(*args, **kwargs)
        return await value if inspect.isawaitable(value) else value

    def cuts_off(self, call: Call) -> bool:
        """Whether this running call has been told to stop."""
        return self.stopping or ((timeout := self.timeouts.get(call)) is not None and timeout.expired())

    def context(self, node: Node) -> Context:
        if isinstance(node, Frame):
            return Context(self, node.names, node.data, node)
        context = Context(self, node.names, node.base, node)
        context.tool, context._arguments = node.name, node.arguments
        context.key = f"{self.state.nonce}-{node.id}"
        return context

    def announce(self, node: Node, name: str, data: Any) -> None:
        """Record what a callback gave to `ctx.emit`."""
        if self.fault is not None or (self.admitted and not self.draining):
            raise InvalidInput("ctx.emit was called after its turn had ended. Call it before the callback returns.")
        self.emit(node, ev.Emitted(node.id if isinstance(node, Call) else "", name, data))

    def fail_frame(self, frame: Frame, event: ev.Failed, cause: BaseException | None) -> None:
        self._causes[frame.frame_id] = (event.error, cause)
        self.emit(frame, event)

    def cause_of(self, frame_id: str, told: str) -> BaseException | None:
        """The exception behind the failure of that frame which the text `told` reports."""
        error, cause = self._causes.get(frame_id, ("", None))
        return cause if error in told else None

    def model_of(self, agent: str) -> str:
        if member := self.team.members.get(agent):
            return member.provider.name
        return "" if self.team.model is None else self.team.provider(self.team.model).name

    def replay(self, frame: Frame) -> "Replay":
        """The frame's flow, run as far as its stored steps take it."""
        from ..flows.replay import Replay

        if frame not in self.flows:
            self.flows[frame] = Replay(self, frame)
            self.flows[frame].catch_up()
        return self.flows[frame]

    def settle(self, call: Call, content: Content, error: bool = True, **more: Any) -> None:
        self.emit(call, ev.Settled(call.id, call.name, content, error, **more))

    def stash(self, content: Content) -> Content:
        return stored_form(content, self.writer.blobs)

    async def loaded(self, content: Content) -> Content:
        """`content` with its attachments' bytes."""
        digests = (
            [p.digest for p in content if isinstance(p, Media) and not p.data] if isinstance(content, tuple) else []
        )
        if isinstance(content, str) or not digests:
            return content
        await self.commit()
        try:
            blobs = await self.runtime._store.blobs(self.id, digests)
            if any(sha256(data).hexdigest() != digest for digest, data in blobs.items()):
                raise self.writer.session.broken(self.state.seq, "an attachment before it does not match its digest")
        except StoreError as error:
            self.fail(error)
            raise Halt from None
        self.writer.session.weight += sum(map(len, blobs.values()))
        return tuple(replace(p, data=blobs.get(p.digest, p.data)) if isinstance(p, Media) else p for p in content)

    # Budgets

    @property
    def clock(self) -> float:
        return self.state.clock + max(0.0, time() - self.state.at)

    def spend(self, frame: Frame, meter: Meter, limit: str) -> str:
        """Record that a budget has run out, and describe it."""
        if not meter.spent:
            self.emit(frame, ev.Spent(limit, meter.edge))
        return meter.describe()

    def overtime(self, meter: Meter) -> str:
        seconds = meter.limits.seconds
        return "seconds" if seconds is not None and self.clock - meter.since >= seconds else ""

    def time_limit(self, meters: tuple[Meter, ...]) -> tuple[float, Meter] | None:
        """The seconds that a leaf has left, and the budget that says so."""
        least = None
        for meter in meters:
            if meter.limits.seconds is not None:
                left = meter.limits.seconds - (self.clock - meter.since)
                if least is None or left < least[0]:
                    least = (left, meter)
        return least

    def enter(self, meters: tuple[Meter, ...]) -> Awaitable[None] | None:
        """Count a running leaf. If there is no room, the result must be awaited. Pair it with `leave`."""
        return None if _occupy(meters) else self._queue(meters)

    async def _queue(self, meters: tuple[Meter, ...]) -> None:
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((meters, admitted))
        try:
            await self.commit()
            await admitted
        except BaseException:
            if not admitted.cancel() and not admitted.cancelled():
                self.leave(meters)
            raise

    def leave(self, meters: tuple[Meter, ...]) -> None:
        for meter in meters:
            meter.running -= 1
        if self._waiting:
            self._admit()

    def _admit(self) -> None:
        """A leaf can free a branch's place and the turn's at once, and two others may each have wanted one of them."""
        turn, index = self.state.meter, 0
        while index < len(self._waiting) and turn.running < (turn.limits.concurrency or math.inf):
            wanted, admitted = self._waiting[index]
            if not admitted.done() and _occupy(wanted):
                admitted.set_result(None)
                del self._waiting[index]
            else:
                index += 1


def _occupy(meters: tuple[Meter, ...]) -> bool:
    for meter in meters:
        if meter.limits.concurrency is not None and meter.running >= meter.limits.concurrency:
            return False
    for meter in meters:
        meter.running += 1
    return True
