"""The holder's side of the mailbox: commands are admitted as they come, and each verb is answered when it may return.

This goes on in a task of its own, because the holder's task may be deep in a model's call or a tool.
"""

import asyncio
import contextvars
import logging

from ..._journal.hold import Hold
from ..._journal.mailbox import reply
from ..._journal.writer import Writer
from ..._kernel import events as ev
from ..._kernel.decide import decide_cancelled
from ..._kernel.errors import StoreError, describe
from ..._kernel.rules import is_open, is_stopping, reached
from ..commands import Await, Cancel, Decide, LateResult, Load, Post, Send, Take
from ..core import Caller, Core
from ..run.loop import Halt
from ..run.run import Run
from ..setup import Address
from ..steps import STEPS
from .admit import Way, admit
from .letters import Letter, check_not_erased, finish, opened

OPENERS = (Send, Post, Take, Load)
"""The commands that can be a conversation's first."""
_JOIN_POLL_SECONDS = 0.005
log = logging.getLogger("segue")


class Desk:
    winding = False
    """The holder has only come to cancel. It moves nothing else, and may have no declarations."""
    remote: frozenset[int] = frozenset()
    """The messages whose senders wait in other processes."""
    making_deps: asyncio.Timeout | None = None
    """While the leader waits for a `deps` function. It expires when the turn is cancelled."""
    _last_letter = 0
    _evicting = False
    _postman: "asyncio.Task[None] | None" = None

    def __init__(self, core: Core, hold: Hold, writer: Writer) -> None:
        self.core, self.hold, self.state = core, hold, writer.state
        self.run = Run(core, writer, STEPS)
        self.waiters: list[Caller] = []
        self._context = contextvars.copy_context()

    def _has_mail(self) -> bool:
        """Whether there is any that this holder will act on. What it leaves goes back to its senders."""
        hold = self.hold
        if self.run.stopping:
            return False
        if hold.evicted:
            return not self._evicting
        return hold.letters or (bool(hold.mail) and (not self.winding or hold.mail[0][0].cancels))

    def ring(self) -> None:
        """Steps that the postman starts get the holder's context variables, and not those of whoever rang."""
        if self._postman is None and self._has_mail():
            self._postman = asyncio.Task(self._open_mail(), context=self._context.copy())

    async def _open_mail(self) -> None:
        hold, run = self.hold, self.run
        try:
            while self._has_mail():
                touches_tasks = True
                if hold.evicted:
                    self._evicting = True
                    await admit(run, Caller(Address(hold.id), Cancel()), "live")
                    self.wind()
                elif hold.letters:
                    await self.open_letters()
                else:
                    touches_tasks = not isinstance(hold.mail[0][0].command, Send | Post)
                    await self._take_in(*hold.mail[0])
                await self._act(touches_tasks)
        except Halt:
            pass
        except Exception as error:
            run.fail(error)
        finally:
            self._postman = None
            run.wake()

    def wind(self) -> None:
        self.winding = True
        if not self.run.stopping:
            self.run.decide = decide_cancelled

    def drop_deps(self) -> None:
        if self.making_deps is not None and not self.making_deps.expired():
            self.making_deps.reschedule(0)

    async def _act(self, touches_tasks: bool = True) -> None:
        run = self.run
        if self.making_deps is not None and is_open(self.state) and is_stopping(self.state, self.state.root):
            self.drop_deps()
        run.cut_short(touches_tasks)
        self.state.ready.update(dict.fromkeys(self.state.root.walk(tasks=False)))
        run.take()  # The leader begins turns, but it may be busy with one step while this makes others ready.
        run.wake()
        await self.answer()

    async def _take_in(self, caller: Caller, future: "asyncio.Future[object]") -> None:
        """It stays in the mailbox until it is admitted, so that it is sent back if the holder leaves meanwhile."""
        hold, state, before = self.hold, self.state, self.state.seq
        try:
            if not future.done():
                if caller.address.deps is not None and state.status != "running":
                    self.run.lookup.change_deps(caller.address.deps)
                await self._admit(caller, "live")
                caller.reply = future
                self.waiters.append(caller)
        except Exception as error:
            reply(future, error)
        hold.mail.popleft()
        if state.seq > before:
            self.run.writer.sync_next()
        if caller.reply is future and caller.feed is not None:
            caller.feed.skip(before)
            hold.feeds += (caller.feed,)
            self.run.on_delta = hold.publish_delta

    async def _admit(self, caller: Caller, way: Way) -> None:
        run, state, address = self.run, self.state, caller.address
        check_not_erased(run.id, state, caller)
        if state.turn is None and isinstance(caller.command, OPENERS):
            run.writer.open(address.owner, address.metadata)
        if isinstance(caller.command, LateResult | Decide):
            # These may add a note to history, while a view is choosing from it by position.
            while (worker := run.busy.get(state.root)) is not None and worker.step == "join":
                await asyncio.sleep(_JOIN_POLL_SECONDS)
        run.keep_time()
        await admit(run, caller, way, self._awaited() if isinstance(caller.command, Cancel) else ())

    def _awaited(self) -> tuple[int, ...]:
        """The queued messages whose senders wait for their answers."""
        waiting = self.remote.union(each.seq for each in self.waiters if each.awaits_turn and each.on_stored is None)
        return tuple(
            each.seq for each in self.state.inbox if each.seq in waiting and each.seq > self.state.root.steered
        )

    def unsealed(self, sealed: bytes) -> Letter | None:
        return opened(self.hold.id, self.state, sealed, self.run.writer.key if self.core.sealed else None)

    async def open_letters(self) -> None:
        hold, run = self.hold, self.run
        hold.letters = False
        for number, sealed in await self.core.store.letters(hold.id):
            if number <= self._last_letter:  # Its commit is still on the way.
                continue
            if (letter := self.unsealed(sealed)) is None:
                log.error(
                    "a command for %r was dropped: it is damaged, repeated, or not sealed with the chain's key", hold.id
                )
                await self.core.store.withdraw(hold.id, number)
                continue
            if self.winding and not (isinstance(letter.command, Cancel | Send | Post) and not hold.evicted):
                continue  # It needs declarations, so it is left for its sender.
            caller = Caller(Address(hold.id, None, letter.metadata, letter.owner), letter.command)
            try:
                await self._admit(caller, "letter")
            except Exception as error:
                caller.error = error
            if letter.waits and isinstance(letter.command, Send):
                self.remote |= {caller.seq}
            receipt = ev.Delivered(letter.token, caller.until, caller.seq)
            if caller.error is not None:
                receipt.refused, receipt.reason = type(caller.error).__name__, describe(caller.error)
            self._last_letter = number
            if not self.state.nonce:
                run.writer.open(letter.owner, letter.metadata)
            run.emit(self.state.root, receipt)
            run.writer.taken += (number,)

    async def answer(self) -> None:
        """Tell each verb what it may be told. The turn is taken as it stands now, and given once that is stored.

        The leader and the postman can both be here, and either can be cancelled. Whichever comes through first tells.
        """
        run, waiters, due = self.run, self.waiters[:], []
        for caller in waiters:
            if caller.turn is not None:
                due.append(caller)
            elif reached(self.state, caller.until, caller.seq):
                due.append(caller)
                turn = finish(self.core, caller, run.writer.session)
                if caller.told:
                    turn.messages[:0] = caller.told
                if turn.status == "failed":
                    caller.cause = run.cause_of("", turn.reason)
        if run.writer.records or run.writer.pending is not None:
            await run.commit()
        for caller in waiters:
            if not caller.acknowledged:
                self._acknowledge(caller)
        for caller in due:
            if caller not in self.waiters:
                continue
            self.waiters.remove(caller)
            if caller.feed is not None:
                self._unfollow(caller)
            if caller.reply is not None:
                reply(caller.reply, caller)

    def _acknowledge(self, caller: Caller) -> None:
        caller.acknowledged, caller.nonce = True, self.state.nonce
        if caller.on_stored is not None and caller.error is None:
            caller.on_stored()
        if not caller.leads and any(each.seq == caller.seq > self.state.root.steered for each in self.state.inbox):
            self._unfollow(caller)  # Its stream goes on when its own turn begins.

    def _unfollow(self, caller: Caller) -> None:
        if caller.feed is not None:
            self.hold.feeds = tuple(feed for feed in self.hold.feeds if feed is not caller.feed)

    def send_back(self, _append: object = None) -> None:
        """The holder has left. Those who still wait go on by themselves, if their commands were stored."""
        lost, inbox = self.run.fault, self.state.inbox
        if lost is None and self.run.writer.pending is not None:
            lost = StoreError("the store did not take the command.")
        gives_way = self.state.seq if inbox and inbox[0].seq in self.remote else 0
        for caller in self.waiters:
            if caller.reply is None:
                continue
            if lost is not None and not caller.acknowledged:
                reply(caller.reply, lost)
            else:
                caller.command, caller.turn, caller.acknowledged = Await(caller.until, caller.seq), None, False
                caller.gives_way = gives_way
                reply(caller.reply, None)
