"""The calls that segue makes on a Temporal server."""

import asyncio
import logging
import os
import re
import time
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode

from .._kernel.errors import DefinitionError, SegueError

_RPC = timedelta(seconds=5)
_POLL_SECONDS = 70
"""A live worker asks for work at least this often: its long polls last a minute."""
_MEMORY_SECONDS = 2
_FINAL = {
    RPCStatusCode.NOT_FOUND,
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNAUTHENTICATED,
}


class Unavailable(SegueError):
    """Temporal, or a worker, was not to be had. What was asked for was withdrawn, and will not happen later."""


@cache
def _core(process: int) -> Runtime:
    """Left alone, the SDK's core prints to standard output, and a line for each call that it retries.

    Its threads do not cross a fork, so each process has its own.
    """
    logs = LoggingConfig(TelemetryFilter("ERROR", "ERROR"), LogForwardingConfig(logging.getLogger("temporalio")))
    return Runtime(telemetry=TelemetryConfig(logging=logs))


class Server:
    def __init__(self, address: str | None, namespace: str | None, client: Client | None) -> None:
        if client is not None and (address is not None or namespace is not None or not isinstance(client, Client)):
            raise DefinitionError("Temporal takes an address and a namespace, or else a connected temporalio Client.")
        if not isinstance(namespace, str | None):
            raise DefinitionError(f"namespace={namespace!r} must be a name, such as 'default'.")
        self._clients = {} if client is None else {os.getpid(): client}
        self._given = client is not None
        self._connecting: asyncio.Task[Client] | None = None
        self._served: dict[str, tuple[float, bool]] = {}
        self._config: dict[str, Any] = {}
        if client is None:
            self._config.update(ClientConfig.load_client_connect_config(disable_file=True))
        else:
            address, namespace = client.service_client.config.target_host, client.namespace
        self.address = self._config.get("target_host", "localhost:7233") if address is None else address
        self.namespace = namespace or self._config.get("namespace", "default")
        if client is None and not re.fullmatch(r"([\w.-]+|\[[\w:]+\]):\d{1,5}", str(self.address)):
            raise DefinitionError("Temporal's address is written HOST:PORT, such as localhost:7233.")
        self._config.update(target_host=self.address, namespace=self.namespace)

    async def client(self) -> Client:
        if (process := os.getpid()) not in self._clients:
            if self._given:
                raise DefinitionError("A temporalio Client cannot be used after a fork. Give Temporal an address.")
            attempt = self._connecting
            if attempt is None or attempt.done() or attempt.get_loop() is not asyncio.get_running_loop():
                attempt = self._connecting = asyncio.create_task(self._connect())
            self._clients[process] = await asyncio.shield(attempt)
        return self._clients[process]

    async def _connect(self) -> Client:
        try:
            return await asyncio.wait_for(Client.connect(**self._config, runtime=_core(os.getpid())), 10)
        except (RuntimeError, TimeoutError, ValueError) as error:
            raise self.explain(error) from None

    def explain(self, error: Exception) -> Unavailable:
        text = str(error) or "no answer"
        if isinstance(error, RuntimeError):  # The SDK's core gives its whole chain of causes, the plainest last.
            text = [text, *re.findall(r'message: \\?"([^"\\]+)', text)][-1]
        return Unavailable(
            f"Temporal at {self.address} failed: {text.rstrip('.')}. Check that it is running, that it has the "
            f"namespace {self.namespace!r}, and the address. For a local one, run: temporal server start-dev"
        )

    async def start(self, name: str, id: str, queue: str, patience: float, *args: Any, **signal: Any) -> None:
        """Start a workflow unless it runs, and signal it. Either is safe to repeat."""
        client, until = await self.client(), time.monotonic() + patience
        while True:
            try:
                await client.start_workflow(name, args=args, id=id, task_queue=queue, rpc_timeout=_RPC, **signal)
                return
            except WorkflowAlreadyStartedError:
                return
            except RPCError as error:
                if error.status in _FINAL or time.monotonic() >= until:
                    raise self.explain(error) from None
            await asyncio.sleep(0.2)

    async def has_ended(self, id: str) -> bool:
        try:
            described = await (await self.client()).get_workflow_handle(id).describe(rpc_timeout=_RPC)
        except RPCError as error:
            return error.status == RPCStatusCode.NOT_FOUND
        return described.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)

    async def is_served(self, queue: str) -> bool:
        """Whether any worker polls the queue. One that is full polls for no activities, but still for workflows."""
        asked, served = self._served.get(queue, (0.0, False))
        if time.time() - asked > _MEMORY_SECONDS:
            request = DescribeTaskQueueRequest(
                namespace=self.namespace,
                task_queue=TaskQueue(name=queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            )
            try:
                found = await (await self.client()).workflow_service.describe_task_queue(request, timeout=_RPC)
            except RPCError as error:
                if error.status in _FINAL:  # A role that may not ask has learnt nothing.
                    return True
                raise self.explain(error) from None
            served = any(time.time() - poller.last_access_time.seconds < _POLL_SECONDS for poller in found.pollers)
            self._served[queue] = (time.time(), served)
        return served
