"""Holding a conversation: from the first command, through as many turns as wait, until nothing can move.

One task at a time leads. It begins turns, and takes their steps itself where it can. A verb leads until its own turn
has ended or paused, and then passes the lead on: to the verb whose message is next, so that each turn runs with its
own sender's deps and context; or else to a task of the runtime's; or, if nothing is left, it lets the lease go. A verb
that waits for the conversation to come to rest has no turn of its own, and steps aside for any sender.
"""

import asyncio
import contextvars

from ... import _clock
from ..._journal.journals import Visit
from ..._kernel import rules
from ..._kernel.errors import DefinitionError, SegueError, describe
from ..commands import Await, LateResult, Resume
from ..core import Caller
from ..run.loop import IS_APART, Halt
from .admit import admit, begin, expire
from .deps import first_deps, make_deps
from .desk import OPENERS, Desk, log
from .fit import bridge, check_fit
from .letters import check_not_erased

_LONGEST_SLEEP = 1.0
"""While something is due later. The wall clock can jump, and the event loop's does not."""


class Driver(Desk):
    hands_over = True
    """The lease is given up for a message whose sender waits in another process."""
    _moves = False
    """There is work for this holder. Without any it is about to leave, and senders take the conversation themselves."""
    _unled = False
    """The task that is to lead for nobody has not begun."""
    _stayed_for: Caller | None = None

    async def open(self, caller: Caller, after_letters: bool = True) -> None:
        """Admit the first command. If this raises, nothing has been stored, and the fold must not be kept."""
        run, state, hold, command = self.run, self.state, self.hold, caller.command
        assert hold.lease is not None
        before, letters = state.seq, hold.lease.mail or hold.letters
        if state.turn is None and isinstance(command, OPENERS):
            if not (letters and after_letters):
                run.writer.open(caller.address.owner, caller.address.metadata)
        elif isinstance(command, Await):
            check_not_erased(hold.id, state, caller)
        elif rules.is_open(state):
            caller.told = []
        if caller.cancels:
            self.wind()
        elif run.team.root is None:
            if not isinstance(command, Await) or letters or rules.left_running(state):
                raise DefinitionError(
                    "this runtime has no agents, so it can only read, cancel, fork, redact and delete."
                )
            self.wind()
        else:
            if caller.address.deps is not None:
                run.lookup.deps = caller.address.deps
            elif not run.setup.deps_is_factory:
                run.lookup.deps = run.setup.deps
            elif state.nonce:
                await first_deps(self, caller)
            if run.setup.renamed or state.renamed:
                bridge(run)
        if letters:
            await self._open_with_letters(caller, after_letters)
        else:
            await admit(run, caller, "first")
        self._moves = not state.parked and (state.seq > before or rules.left_running(state))
        if state.turn is not None and self._moves:
            if not self.winding and (state.root.closing != "cancel" or not rules.is_open(state)):
                await check_fit(run)
            state.ready.update(dict.fromkeys(state.root.walk()))
        if self.core.journals.closed and isinstance(command, LateResult):
            self._moves = False
        run.writer.accepted = True
        hold.on_mail, caller.by_letter, caller.leads = self._look_at_mail, False, True
        self.waiters.append(caller)
        if caller.feed is not None or caller.on_stored is not None or self.core.journals.watchers:
            self._stream(caller, before)

    async def _open_with_letters(self, caller: Caller, after_letters: bool) -> None:
        run, state, new = self.run, self.state, not self.state.nonce
        resumes = isinstance(caller.command, Await | Resume)
        if not after_letters or resumes:
            await admit(run, caller, "first")
        await self.open_letters()
        if after_letters and not resumes:
            await self._admit(caller, "live" if rules.left_running(state) and not caller.cancels else "first")
        if new and state.nonce and not self.winding:
            run.lookup.deps = await run.setup.deps_for(caller.address, state)

    def _stream(self, caller: Caller, before: int) -> None:
        hold = self.hold
        if caller.feed is not None and caller.feed not in hold.feeds:
            caller.feed.skip(before)
            hold.feeds += (caller.feed,)
        if caller.feed is not None or hold.id in self.core.journals.watchers:
            self.run.on_delta = hold.publish_delta
        if caller.feed is not None or caller.on_stored is not None:
            self.run.writer.sync_next()  # Somebody takes the first event for an acknowledgement.

    async def lead(self, own: Caller | None, visit: Visit | None = None) -> bool:
        """Drive for `own` or, with None, for nobody. Afterwards the conversation is somebody else's, or free.

        False if `own` stepped aside, and the holder then left before it could return.
        """
        passed, later = False, None
        if visit is not None:
            visit.helpers = self.run.tasks
        try:
            await self.drive(own)
            if own is not None and own.turn is None:
                later = own.reply = self.hold.loop.create_future()
            passed = self.has_work() and self._pass_on()
        except asyncio.CancelledError:
            # A verb that is cancelled leaves its turn as a crash would, but earlier turns' tasks are not its to stop.
            if own is not None and self.state.root.working and not (self.run.stopping or self.core.journals.closed):
                own.until = "stored"
                passed = self._pass_on()
            raise
        finally:
            if not passed:
                await self.leave()
        return later is None or await later is not None

    async def drive(self, own: Caller | None) -> None:
        """Until `own` may return, the lead should pass, or nothing can move."""
        run, hold = self.run, self.hold
        try:
            if own is not None and own.on_stored is not None:
                await self.answer()
            while True:
                if run.stopping:
                    raise Halt
                if hold.mail or hold.letters or hold.evicted:
                    self._look_at_mail()
                if self._moves and await self._move_turn(own):
                    continue
                await self.answer()
                if own is not None and own not in self.waiters and not self._stays(own):
                    return
                if not await self._wait(own):
                    return
        except Halt:
            raise run.fault or SegueError("the turn was interrupted.") from None

    def _stays(self, own: Caller) -> bool:
        """Whether a verb that has its answer first sees to a command that came from elsewhere at the last moment.

        Its event loop may stand still once it has returned, as round `input()` or between two `run_until_complete`.
        A task of that loop would then keep the lease, and the sender would wait for ever.
        """
        hold = self.hold
        if self._postman is None and not hold.letters and not hold.mail and self._stayed_for is not own:
            return False
        replies = [*(future for _, future in hold.mail.copy()), *(each.reply for each in self.waiters if each.reply)]
        if any(each.get_loop() is hold.loop for each in replies):  # That verb keeps the loop going.
            return False
        self._stayed_for = own
        return own.on_stored is None and not self.state.root.working and self.has_work()

    def _look_at_mail(self) -> None:
        if self._moves:
            self.ring()

    def _turn_is_busy(self) -> bool:
        return not all(map(IS_APART, self.run.busy))

    async def _move_turn(self, own: Caller | None) -> bool:
        """Go on with the turn, pause it, or begin the next. True if it moved."""
        run, state = self.run, self.state
        if state.turn is not None and state.turn.status == "running":
            if state.ready and not (run.busy or state.root.working):
                await run.work()
                return True
            run.take()  # Beside tasks no step runs in the caller's task, so that cancelling the caller stops nothing.
            if not (self.winding or self._turn_is_busy()) and self._is_stalled():
                assert rules.floor_pauses(state), "a turn that cannot move has a pause"
                run.writer.end_turn("paused")
            return False
        if state.ready or state.deferred:
            run.take()
        if not (state.inbox or state.root.waiting) or not self._wants_turn():
            return False
        if state.turn is not None or self.waiters != [own]:
            if self._owes_word() or self._steps_aside(own):
                return False
            self._keep_what_was_said()
        begin(run)
        if run.busy or self.hold.mail or self.hold.letters or self.hold.evicted:
            return True
        await run.work()
        return state.status == "running" or run.stopping

    def _keep_what_was_said(self) -> None:
        """A verb that set the last turn going, and waits for a later one, passes on the words that nobody else will."""
        turn = self.state.turn
        if turn is not None and turn.end is not None and turn.status != "cancelled" and turn.cause not in self.remote:
            for caller in self.waiters:
                if caller.told is not None and caller.until != "idle" and turn.end.seq > caller.seq:
                    caller.told += turn.said

    def _owes_word(self) -> bool:
        """Whether `answer` has something to tell that must come before the next turn begins."""
        for each in self.waiters:
            if each.turn is not None or rules.reached(self.state, each.until, each.seq):
                return True
        return (sender := self._next_sender()) is not None and not sender.acknowledged

    def _wants_turn(self) -> bool:
        state = self.state
        waits = state.inbox or (state.root.waiting and state.waking)
        return bool(waits) and not (self.winding or state.parked or rules.is_open(state))

    def _next_sender(self) -> Caller | None:
        for each in self.waiters if self.state.inbox else ():
            if each.seq == self.state.inbox[0].seq and each.awaits_turn:
                return each
        return None

    def _steps_aside(self, own: Caller | None) -> bool:
        """Whether the leader leaves the next turn to somebody else."""
        if own is None:
            return self._defers()
        return own.turn is not None or (own.until == "idle" and self.hands_over and self._defers())

    def _defers(self) -> bool:
        """Whether the next turn is for another verb to run. One on another event loop needs the lease for that."""
        if not self.state.inbox:
            return False
        if (caller := self._next_sender()) is not None and caller.reply and caller.reply.get_loop() is self.hold.loop:
            return True
        elsewhere = caller is not None or (self.hands_over and self.state.inbox[0].seq in self.remote)
        return elsewhere and not self.run.busy

    async def _wait(self, own: Caller | None) -> bool:
        """Wait for something to happen. False if nothing will."""
        run, state = self.run, self.state
        if run.stopping or self._owes_word():
            return True
        if self._moves and self._wants_turn():
            return not self._steps_aside(own)
        if self._moves and (state.ready or (not self.winding and self._is_stalled())) and not self._turn_is_busy():
            return True
        if not run.busy and self._postman is None:
            if own is not None:  # It waits for what this holder will not do, as a cancel does for a fork's turn.
                own.until = "stored"
            return own is not None
        await self._sleep()
        return True

    async def _sleep(self) -> None:
        """Until something has happened, or the clock has brought something about."""
        run, state = self.run, self.state
        due = None if self.winding else rules.next_due(state)
        if due is None or due > _clock.now():
            await run.sleep(None if due is None else min(due - _clock.now(), _LONGEST_SLEEP))
        else:
            if due != rules.seat_deadline(state):  # That one may stay due, and come round again.
                run.keep_time()
            seq = state.seq
            expire(run)
            if state.seq == seq:  # A seat's deadline waits for the open turn.
                await run.sleep(_LONGEST_SLEEP)

    def _is_stalled(self) -> bool:
        state = self.state
        waits_for_task = any(on.apart and not call.apart for call, on in state.deferred.items())
        return state.turn is not None and state.turn.status == "running" and not waits_for_task

    def has_work(self) -> bool:
        state, hold = self.state, self.hold
        waits = self.run.busy or self._postman or hold.mail or hold.letters or state.ready or state.status == "running"
        return bool(waits) and self._moves and not (self.winding or state.parked)

    def _pass_on(self) -> bool:
        """Hand the lead on. False if the next turn's sender needs the lease for that."""
        if self._wants_turn() and self._defers() and not self._owes_word():
            caller = self._next_sender()
            if caller is None or caller.reply is None or caller.reply.get_loop() is not self.hold.loop:
                return False
            future, caller.reply = caller.reply, None
            future.set_result(self)
        else:
            self._pass_to_nobody()
        return True

    def _pass_to_nobody(self) -> None:
        self._unled = True
        self.core.journals.spawn(self._lead_for_nobody()).add_done_callback(self._abandoned)

    async def _lead_for_nobody(self) -> None:
        self._unled = False
        try:
            await self.lead(None)
        except Exception as error:
            log.error(
                "the work on conversation %r stopped, and waits to be recovered: %s", self.hold.id, describe(error)
            )

    def _abandoned(self, task: "asyncio.Task[None]") -> None:
        if task.cancelled() and self._unled:  # It never began, so it cannot clean up.
            self.core.journals.spawn(self.leave())

    async def take_over(self, caller: Caller, visit: Visit) -> bool:
        """Lead for a verb that has been handed the lead, because its message is next."""
        try:
            self._context = contextvars.copy_context()
            await make_deps(self, caller.address)
            self._stream(caller, self.state.seq)
        except BaseException:
            self.give_back(caller)
            raise
        return await self.lead(caller, visit)

    def give_back(self, caller: Caller) -> None:
        """For a verb that was handed the lead, and cannot take it."""
        caller.until = "stored"
        if self.core.journals.closed:
            self.core.journals.spawn(self.leave())
        else:
            self._pass_to_nobody()

    async def leave(self) -> None:
        run, hold = self.run, self.hold
        hold.on_mail = None
        try:
            if run.tasks or self._postman is not None:
                run.stop()
                if self._postman is not None:
                    self._postman.cancel()
                while helpers := [task for task in (*run.tasks, self._postman) if task and not task.done()]:
                    await asyncio.wait(helpers)
        finally:
            if run.lookup.flows:
                run.lookup.close()
            try:
                await hold.leave(run.fault is None)
            finally:
                if self.waiters:
                    if (append := run.writer.pending) is None:
                        self.send_back()
                    else:  # If leaving was cancelled, it is not yet known whether their commands were stored.
                        append.add_done_callback(self.send_back)
