"""What is on disk by the time that somebody outside relies on it."""

from segue import Agent, Context, Runtime, tool
from segue._stores.memory import MemoryStore
from segue.testing import call
from tests.support.scripts import Play


class Disk(MemoryStore):
    """Knows how much of a journal a loss of power would leave."""

    synced = 0

    async def acquire(self, *arguments):
        return Watched(self, await super().acquire(*arguments))


class Watched:
    def __init__(self, disk, lease):
        self.disk, self.lease = disk, lease

    def __getattr__(self, name):
        return getattr(self.lease, name)

    def append(self, records, blobs, summary, sync, *more):
        if sync:
            self.disk.synced = records[-1].seq
        return self.lease.append(records, blobs, summary, sync, *more)


async def test_an_idempotent_tool_gets_its_key_only_once_the_call_is_on_disk():
    disk, unsynced = Disk(), []

    @tool(idempotent=True)
    async def pay(ctx: Context) -> str:
        unsynced.append(await disk.head("c") - disk.synced)
        return ctx.key

    runtime = Runtime(Agent("a", tools=[pay]), model=Play(a=[call("pay"), "done"]), store=disk)
    await runtime.conversation("c").send("go")
    assert unsynced == [0]


async def test_a_streamed_message_is_on_disk_before_its_reader_hears_of_it():
    disk, synced = Disk(), []

    def model(request):
        synced.append(disk.synced)
        return "done"

    stream = Runtime(Agent("a"), model=Play(a=[model]), store=disk).conversation("c").stream("go")
    [received] = [event async for event in stream if event.kind == "received"]
    assert synced[0] >= received.seq
