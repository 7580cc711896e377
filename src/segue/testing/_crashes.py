"""Running a scenario once for each point at which its process could die."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .._kernel.chain import Record
from .._kernel.errors import NotPending, StoreError
from .._kernel.pauses import Pause
from .._runtime.conversation import Conversation
from .._runtime.runtime import Runtime
from .._runtime.turn import Turn
from .._stores.common import failed
from .._stores.memory import MemoryStore
from .._stores.protocol import Lease, Summary
from .._team.signatures import awaited

_WRITERS = {"send", "post", "wait", "take", "say", "release", "load", "approve", "reject", "answer", "resolve",
            "resume", "cancel"}  # fmt: skip


class DyingStore(MemoryStore):
    """Keeps the events up to `last`, and then fails once. A `late` death waits for the write after that event."""

    def __init__(self, last: int | None, late: bool) -> None:
        super().__init__()
        self.last, self.late = last, late
        self.died = False

    async def acquire(
        self, id: str, on_cancel: Callable[[int], None], on_mail: Callable[[], object] | None = None
    ) -> Lease | None:
        lease = await super().acquire(id, on_cancel, on_mail)
        return lease if lease is None or self.last is None else _DyingLease(self, lease)


class _DyingLease:
    def __init__(self, store: DyingStore, lease: Lease) -> None:
        self._store, self._lease = store, lease
        self._dead = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lease, name)

    def append(
        self,
        records: Sequence[Record],
        blobs: Mapping[str, bytes],
        summary: Summary | None,
        sync: bool,
        taken: Sequence[int] = (),
    ) -> asyncio.Future[None] | None:
        store = self._store
        if not self._dead and store.last is not None and records and records[-1].seq >= store.last + store.late:
            kept = [record for record in records if record.seq <= store.last]
            # Letters and what they became are never torn apart, and nor is a load, which has no key to be repeated by.
            if records[-1].kind != "imported" and (not taken or len(kept) == len(records)):
                self._lease.append(kept, blobs, None, sync, taken)
            self._dead, store.died, store.last = True, True, None
        return (
            failed(StoreError("the process died"))
            if self._dead
            else self._lease.append(records, blobs, summary, sync, taken)
        )


class Survivor:
    """A conversation whose verbs ride out a crash as a careful client would: build a new runtime, and ask again."""

    def __init__(self, store: DyingStore, root: Any, on_doubt: Callable[[Pause], Any], options: dict[str, Any]) -> None:
        self._store, self._on_doubt = store, on_doubt
        self._build = partial(Runtime, root, store=store, **options)
        self._runtime = self._build()
        self._chat: Conversation = self._runtime.conversation("scenario")
        self._sent, self._restarted = 0, False

    def __getattr__(self, name: str) -> Any:
        if name not in _WRITERS:
            return getattr(self._chat, name)

        async def persistent(*args: Any, **kwargs: Any) -> Turn:
            if name in ("send", "post", "say"):
                self._sent += 1
                kwargs.setdefault("key", f"message {self._sent}")
            try:
                turn: Turn = await getattr(self._chat, name)(*args, **kwargs)
            except StoreError:
                if not self._store.died:
                    raise
                return await self._again(name, args, kwargs)
            if name == "wait" and self._store.died and not self._restarted:  # It died with nobody waiting.
                return await self._again(name, args, kwargs)
            return turn

        return persistent

    async def _again(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Turn:
        await self._runtime.close()
        self._runtime, self._restarted = self._build(), True
        chat = self._chat = self._runtime.conversation("scenario")
        if name == "release" and (await chat.status()).operator is None:
            name, args, kwargs = "wait", (), {}
        try:
            turn: Turn = await getattr(chat, name)(*args, **kwargs)
        except NotPending:
            turn = await chat.resume()
        while doubts := [pause for pause in turn.pending if pause.kind == "in_doubt"]:
            if (outcome := await awaited(self._on_doubt(doubts[0]))) is None:
                break
            turn = await chat.resolve(doubts[0].id, outcome, by="the crash test")
        return turn


async def crash_everywhere(scenario: Callable[[Callable[..., Any]], Awaitable[object]]) -> int:
    """Run `scenario` once untouched, and then with its runtime dying after each event. Gives the number of crashes.

    `scenario(start)` builds its team afresh and calls `chat = start(root, model=..., **options)`. The verbs of `chat`
    ride out the crash, so the same assertions hold on every run. A doubt that the crash leaves goes to
    `on_doubt=lambda pause: outcome`, which by default says `run_again`, and may say None to leave it open. A reply
    can be lost and asked for again, so script the model by what it is asked, not by how often.
    """

    async def attempt(store: DyingStore) -> None:
        chats: list[Survivor] = []

        def start(root: Any, *, on_doubt: Callable[[Pause], Any] = lambda _: "run_again", **options: Any) -> Survivor:
            chats.append(Survivor(store, root, on_doubt, options))
            return chats[-1]

        try:
            await scenario(start)
        finally:
            for chat in chats:
                await chat._runtime.close()

    untouched = DyingStore(None, False)
    await attempt(untouched)
    crashes = 0
    for last in range(1, await untouched.head("scenario") + 1):
        for late in (False, True):
            store = DyingStore(last, late)
            try:
                await attempt(store)
            except Exception as error:
                kinds = " ".join(f"{record.seq}:{record.kind}" for record in await store.read("scenario"))
                error.add_note(
                    f"The runtime died {'just before the write' if late else 'right'} after event {last} of: {kinds}"
                )
                raise
            crashes += store.died
    return crashes
