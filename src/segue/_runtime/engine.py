"""Who carries a verb out."""

from typing import TYPE_CHECKING, Protocol

from .._journal.feed import Feed
from .._journal.hold import Hold
from .._stores.protocol import Store
from .commands import Cancel, Command, Resume, Send
from .turn import Turn
from .verbs.drive import perform

if TYPE_CHECKING:
    from .._kernel.events import Settled
    from .._kernel.frames import Call, Frame
    from .._team.tools import Tool
    from ..models._protocol import Provider, Reply, Request
    from .conversation import Conversation
    from .run.run import Run


class Engine(Protocol):
    def check(self, store: Store) -> None:
        """Raise `DefinitionError` if it cannot work with this store."""

    async def submit(self, chat: "Conversation", command: Command, feed: Feed | None) -> Turn: ...

    async def close(self) -> None: ...


class Placement(Protocol):
    """Runs the leaves of a turn's tree, each on the machine where it belongs."""

    async def invoke(self, run: "Run", call: "Call", tool: "Tool") -> "Settled":
        """Stands in for `tooling.invoke`."""

    async def reply(self, run: "Run", frame: "Frame", provider: "Provider", request: "Request") -> "Reply":
        """Stands in for `provider.reply`. It may raise `Unanswered`."""


class Local:
    """Drives a conversation in the task that called the verb."""

    def check(self, store: Store) -> None:
        pass

    async def submit(self, chat: "Conversation", command: Command, feed: Feed | None) -> Turn:
        runtime = chat._runtime
        hold = Hold(runtime, chat.id, feed)
        try:
            if isinstance(command, Send):
                await hold.queue(wait=runtime._on_busy == "queue")
                if command.arrived is None:
                    command.arrived = hold.arrived
            elif isinstance(command, Cancel):
                command.seq = await hold.seize(every_turn=False)
                if hold.lease is None:
                    return await runtime._status(chat.id)
            else:
                await hold.queue(wait=not (isinstance(command, Resume) and command.crashed_only))
            return await perform(hold.start(await hold.session()), chat, command)
        finally:
            await hold.leave()

    async def close(self) -> None:
        pass
