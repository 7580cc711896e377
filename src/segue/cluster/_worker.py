"""A worker: it polls Temporal, and runs the turns and the leaves that it is given."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from datetime import timedelta
from types import TracebackType
from typing import Any, Self, TypeVar

from temporalio import activity
from temporalio import worker as sdk
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from .._kernel.errors import DefinitionError, SegueError, StoreError
from .._runtime.runtime import GRACE_SECONDS, Runtime, core_of
from .._stores.postgres.mail import mail_for
from .._team.tools import frozen
from ._engine import Temporal, checked_queue, heartbeat, shared
from ._leaves import Leaves
from ._turns import take_turn
from ._workflows import LEAF, TURN, CallWorkflow, ConversationWorkflow

T = TypeVar("T")
_SWEEP_SECONDS = 3600
log = logging.getLogger("segue")


class Worker:
    """Runs `runtime`'s team for the task queue of its `Temporal` engine, while entered with `async with`.

    It drives up to `concurrency` turns at once. It also runs as many calls for that queue, and as many for each of
    `queues`, which tools and delegates name. On the way out, what is under way has `grace` seconds to end, and the
    rest goes to another worker as it would after a crash.
    """

    def __init__(
        self, runtime: Runtime, *, queues: Sequence[str] = (), concurrency: int = 100, grace: float = GRACE_SECONDS
    ) -> None:
        core = core_of(runtime) if isinstance(runtime, Runtime) else None
        if core is None or not isinstance(engine := core.engine, Temporal) or core.team.root is None:
            raise DefinitionError("a Worker needs Runtime(root, store='postgresql://...', engine=Temporal(address)).")
        if type(concurrency) is not int or not 1 <= concurrency <= 100_000:
            raise DefinitionError(f"concurrency={concurrency!r} must be a whole number from 1 to 100,000.")
        if not (isinstance(grace, int | float) and grace >= 0):
            raise DefinitionError(f"grace={grace!r} must be a number of seconds, 0 or more.")
        self._core, self._engine, self._store = core, engine, shared(core.store)
        self._queues = [engine._queue, *map(checked_queue, frozen(queues))]
        self._concurrency, self._grace = concurrency, grace
        self._leaves = Leaves(core, engine)
        self._jobs: set[asyncio.Task[Any]] = set()
        self._polling: dict[sdk.Worker, asyncio.Task[None]] = {}
        self._sweeper: asyncio.Task[None] | None = None
        self._abandoning = False

    async def __aenter__(self) -> Self:
        if self._polling:
            raise DefinitionError("this Worker is running already. Make another, or raise its concurrency.")
        engine = self._engine
        await self._store.head("")
        client = await engine._server.client()
        try:
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
        except RPCError as error:
            raise engine._server.explain(error) from None
        workers = [self._poller(client, engine._queue, ConversationWorkflow, self._turn)]
        for queue in dict.fromkeys(map(engine._leaf_queue, self._queues)):
            workers.append(self._poller(client, queue, CallWorkflow, self._leaf))
        self._abandoning = False
        self._polling = {worker: asyncio.create_task(worker.run()) for worker in workers}
        self._sweeper = asyncio.create_task(self._sweep())
        return self

    async def __aexit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        polling, self._polling = self._polling, {}
        assert self._sweeper is not None
        self._sweeper.cancel()
        timer = asyncio.get_running_loop().call_later(self._grace, self._abandon)
        turns, *leaves = polling
        try:
            if self._jobs:  # The last turns may still need this worker for their leaves.
                await turns.shutdown()
            await asyncio.gather(*(worker.shutdown() for worker in (turns, *leaves)))
            await asyncio.gather(self._sweeper, *polling.values(), return_exceptions=True)
        finally:
            timer.cancel()
            self._abandon()

    async def run(self) -> None:
        """Work until cancelled."""
        async with self:
            await self._failure()

    async def _failure(self) -> None:
        """Wait for Temporal to turn this worker away for good."""
        ended, _ = await asyncio.wait(self._polling.values(), return_when=asyncio.FIRST_COMPLETED)
        error = ended.pop().exception()
        raise self._engine._server.explain(error if isinstance(error, Exception) else RuntimeError("it shut down"))

    def _abandon(self) -> None:
        self._abandoning = True
        for job in self._jobs:
            job.cancel()

    def _poller(self, client: Client, queue: str, workflow: type, work: Callable[..., Any]) -> sdk.Worker:
        beat = timedelta(seconds=heartbeat(self._store) / 4)
        return sdk.Worker(
            client,
            task_queue=queue,
            workflows=[workflow],
            activities=[work],
            workflow_runner=sdk.UnsandboxedWorkflowRunner(),  # They run no code of the user's.
            build_id="segue",  # The default is a digest of every loaded module.
            max_concurrent_activities=self._concurrency,
            max_heartbeat_throttle_interval=beat,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(days=1),
        )

    @activity.defn(name=TURN)
    async def _turn(self, id: str, ticket: str) -> float | None:
        return await self._attend(take_turn(self._core, self._engine, id, ticket))

    @activity.defn(name=LEAF)
    async def _leaf(self, ticket: str) -> None:
        await self._attend(self._leaves.run(ticket))

    async def _attend(self, work: Coroutine[Any, Any, T]) -> T:
        """Heartbeat until `work` ends.

        It goes on even if Temporal has given this attempt up, as it may when it restarts. The store keeps attempts
        apart, and stopping a healthy one would put its tools in doubt for nothing.
        """
        job = asyncio.create_task(_contained(work))
        self._jobs.add(job)
        if self._abandoning:
            job.cancel()
        timeout = activity.info().heartbeat_timeout
        assert timeout is not None
        while not job.done():
            with suppress(asyncio.CancelledError):
                if not (await asyncio.wait([job], timeout=timeout.total_seconds() / 4))[0]:
                    activity.heartbeat()
        self._jobs.discard(job)
        work.close()
        error = None if job.cancelled() else job.exception()
        if not job.cancelled() and error is None:
            return job.result()
        if error is not None:
            trace = None if isinstance(error, SegueError) else error
            log.warning("%s was interrupted: %s", activity.info().workflow_id, error, exc_info=trace)
        # Only the kind goes into Temporal's history: a message may quote the conversation.
        raise ApplicationError(type(error).__name__ if error else "stopped", category=ApplicationErrorCategory.BENIGN)

    async def _sweep(self) -> None:
        while True:
            with suppress(StoreError):
                async with mail_for(self._store) as mail:
                    await mail.sweep()
            await asyncio.sleep(_SWEEP_SECONDS)


async def _contained(work: Coroutine[Any, Any, T]) -> T:
    """What one conversation's code raises must not take the event loop, and all the others, down with it."""
    try:
        return await work
    except (Exception, asyncio.CancelledError):
        raise
    except BaseException as error:
        raise RuntimeError(f"the team's code raised {type(error).__name__}") from error
