from contextlib import AsyncExitStack

import pytest

from segue import Runtime
from segue.testing import FunctionModel
from tests.support.postgres import fresh_store
from tests.support.temporal import fresh_queue, server_address


class Cluster:
    """Clients and in-process workers that share one store, and one task queue for turns."""

    def __init__(self, address, store, stack):
        self.address, self.store, self.queue, self._stack = address, store, fresh_queue(), stack

    async def client(self, root=None, *, queue=None, patience=30, script=lambda request: "hello", **options):
        from segue.cluster import Temporal

        engine = Temporal(self.address, queue=queue or self.queue, patience=patience)
        options = {"store": self.store, "model": FunctionModel(script), **options}
        return await self._stack.enter_async_context(Runtime(root, engine=engine, **options))

    async def worker(self, root, *, concurrency=100, **options):
        """Gives the worker's runtime, which is a client too."""
        from segue.cluster import Worker

        runtime = await self.client(root, **options)
        await self._stack.enter_async_context(Worker(runtime, concurrency=concurrency, grace=1))
        return runtime

    async def workflow(self, id):
        from temporalio.client import Client

        return (await Client.connect(self.address)).get_workflow_handle(f"{self.queue}/{id}")


@pytest.fixture
def lease():
    """Long enough that a busy machine does not make a worker seem lost."""
    return 30


@pytest.fixture
async def cluster(lease):
    address = server_address()
    with fresh_store(lease=lease) as store:
        async with AsyncExitStack() as stack:
            yield Cluster(address, store, stack)
