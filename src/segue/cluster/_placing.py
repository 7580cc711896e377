"""The writer's side of a leaf that belongs on a task queue.

The journal keeps its one writer, which reserves, times and records such a leaf as it does any other. So budgets,
pauses and doubts need to know nothing of machines.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from msgspec.structs import replace

from .._kernel import events as ev
from .._kernel.errors import ModelError, OutcomeUnknown, StoreError
from .._kernel.frames import Call, Frame
from .._runtime.effects.model import Unanswered
from .._runtime.effects.tool import invoke
from .._runtime.run.loop import Halt
from .._runtime.run.run import Run
from .._stores.common import Outage
from .._stores.postgres.mail import Progress
from .._team.choosing import Chosen
from .._team.tools import Tool
from ..models._protocol import Provider, Reply, Request
from ._engine import Temporal, heartbeat, shared
from ._errand import Errand
from ._server import Unavailable
from ._wire import Answer, Emission, Leaf, Note, Said, Stop, pack, tell, unpack
from ._workflows import CALL

_MAX_OFFERS = 10


class Placing:
    def __init__(self, engine: Temporal) -> None:
        self._engine = engine

    async def tool(self, run: Run, call: Call, tool: Tool) -> ev.Settled:
        queue = tool.queue or _queue_of(run, call.frame)
        if queue is None:
            return await invoke(run, call, tool)
        record, emitted = run.lookup.late(call), 0

        def hear(note: Note) -> None:
            nonlocal emitted
            if isinstance(note, Emission) and note.number == emitted:
                emitted += 1
                run.emitted(call, note.name, note.data)

        def late(answer: Answer) -> None:
            if answer.result is not None and not tool.idempotent:
                record(answer.result)

        # A call that spends its whole timeout in the queue would be in doubt, although it is known not to have run.
        wait = None if tool.idempotent or tool.timeout is None else tool.timeout - min(tool.timeout / 10, 1)
        try:
            answer = await self._have_run(run, queue, self._leaf(run, call=call.id), hear, late, wait)
        except Unavailable as error:
            return ev.Settled(call.id, call.name, f"Not run: {error}", error=True)
        if answer is None:
            raise OutcomeUnknown(f"the worker that ran it, on the queue {queue!r}, was lost")
        for emission in answer.emissions:
            hear(emission)
        if answer.fault is not None and answer.fault.kind == OutcomeUnknown.__name__:
            raise answer.fault.error()
        if answer.fault is not None:
            return ev.Settled(call.id, call.name, f"Not run: {answer.fault.described}", error=True)
        assert answer.result is not None
        return answer.result

    async def model(self, run: Run, frame: Frame, provider: Provider, request: Request) -> Reply:
        queue, on_text = _queue_of(run, frame), request.on_text
        if queue is None:
            return await provider.reply(request)

        def hear(note: Note) -> None:
            if isinstance(note, Said) and on_text is not None:
                on_text(note.text)

        leaf = self._leaf(run, request=replace(request, on_text=None, cache={}), live=on_text is not None)
        leaf.summarizer = (provider.choice if isinstance(provider, Chosen) else provider) is run.setup.summarizer
        leaf.frame = frame.frame_id
        try:
            answer = await self._have_run(run, queue, leaf, hear, lambda _: None)
        except Unavailable as error:
            raise ModelError(str(error)) from None
        if answer is None:
            raise Unanswered
        if answer.fault is not None:
            raise answer.fault.error()
        assert answer.reply is not None
        return answer.reply

    def _leaf(self, run: Run, **what: Any) -> Leaf:
        return Leaf(run.id, cast(Any, run.writer.lease).token, self._engine._queue, **what)

    async def _have_run(
        self,
        run: Run,
        queue: str,
        leaf: Leaf,
        hear: Callable[[Note], None],
        late: Callable[[Answer], None],
        wait: float | None = None,
    ) -> Answer | None:
        """The answer, or None if a worker took the leaf and gave none.

        One that nobody ran is offered again, and one that nobody has taken after `wait` seconds is withdrawn.
        """
        latest = None if wait is None else asyncio.get_running_loop().time() + wait
        try:
            for _ in range(_MAX_OFFERS):
                async with _LeafErrand(self._engine, run, queue, hear).open() as errand:
                    outcome = await errand.carry(leaf, late, latest)
                if outcome is None or outcome != Answer():
                    return outcome
                await run.clear_to_act()
        except StoreError as error:
            run.fail(error)
            raise Halt from None
        raise Unavailable(
            f"the call was offered to the queue {queue!r} {_MAX_OFFERS} times, and no worker ran it. "
            "Check that its workers have the same --store, and are not overloaded."
        )


def _queue_of(run: Run, frame: Frame) -> str | None:
    """The queue of the nearest delegate above that names one."""
    while (call := frame.call) is not None:
        if (queue := run.lookup.link(call).edge.queue) is not None:
            return queue
        frame = call.frame
    return None


class _LeafErrand(Errand):
    def __init__(self, engine: Temporal, run: Run, queue: str, hear: Callable[[Note], None]) -> None:
        super().__init__(engine, shared(run.lookup.core.store), run.id, queue)
        self.workflow, self.polled = f"{engine._workflow(run.id)}/{self.ticket}", engine._leaf_queue(queue)
        self._hear = hear

    async def start(self) -> None:
        # The workflow runs on the writer's own queue: it must be able to end when the leaf's has no worker left.
        engine = self.engine
        arguments = (self.ticket, self.polled, heartbeat(self.store))
        await engine._server.start(CALL, self.workflow, engine._leaf_queue(engine._queue), engine._patience, *arguments)

    async def hear(self, note: Note) -> None:
        self._hear(note)

    async def dropped(self, progress: Progress) -> bool:
        return True

    async def _answer_if_taken_by(self, latest: float | None) -> Answer | Progress | None:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(latest):
                return await self.answer()
        with suppress(Outage):
            if await self.mail.withdraw(even_if_taken=False):
                raise Unavailable(f"no worker of the queue {self.queue!r} took the call within the tool's timeout.")
        return await self.answer()

    async def carry(self, leaf: Leaf, late: Callable[[Answer], None], latest: float | None) -> Answer | None:
        """An empty answer means that it is known not to have run."""
        posting = asyncio.ensure_future(self.mail.post(self.id, pack(leaf), room=None))
        try:
            await asyncio.shield(posting)
            await self.dispatch()
            answer = await self._answer_if_taken_by(latest)
        except asyncio.CancelledError:
            with suppress(StoreError):
                await posting
                if (last := await self.mail.withdraw(even_if_taken=True)) and last.answer:
                    late(unpack(last.answer, Answer))
                elif last and last.taker:
                    tell(self.mail, last.taker, Stop())
            raise
        if isinstance(answer, Answer):
            self.mail.discard()
            return answer
        # A worker that only seemed lost is left to finish. It will find the request gone, and send a late result.
        last = await self.mail.withdraw(even_if_taken=True)
        if last is not None and last.answer:
            return unpack(last.answer, Answer)
        return Answer() if last is not None and last.taker is None else None
