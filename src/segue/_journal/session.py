"""A conversation's folded journal, and a bounded cache of them."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from msgspec.structs import replace

from .._kernel.apply import apply
from .._kernel.chain import Chain, Record, Trust
from .._kernel.codec import decode
from .._kernel.frames import State
from .._kernel.rules import moving_tasks, next_wake
from .._stores.protocol import Store, Summary

MAX_SESSIONS = 1024
MAX_WEIGHT = 64 * 2**20
PAGE = 2000


class Session(Chain):
    def __init__(self, id: str, trust: Trust) -> None:
        Chain.__init__(self, id, trust)
        self.state = State()
        self.weight = 0
        """The bytes of journal and attachments behind it, as a stand-in for its memory."""

    def summary(self) -> Summary:
        state = self.state
        names = state.root.names
        row = Summary(
            self.id, state.status, names[-1] if names else "", state.owner, state.metadata, state.created, state.at,
            state.turns, (), None,
        )  # fmt: skip
        if state.pauses or state.unknown:
            pending = (*state.pending, *state.doubts)
            deadline = min((pause.deadline for pause in pending if pause.deadline is not None), default=None)
            row = replace(row, pending=pending, deadline=deadline)
        if (claim := state.person) is not None:
            waiting = None if claim.operator else claim.since
            row = replace(row, agent=claim.name, operator=claim.operator or None, waiting=waiting)
        if claim or state.timers:
            row = replace(row, wake=next_wake(state))
        if state.root.working:
            row = replace(row, tasks=moving_tasks(state))
        return row

    def absorb(self, record: Record) -> None:
        self.follow(record)
        self.fold(record)

    def fold(self, record: Record) -> None:
        """`absorb` with no look at the chain, for a trace, which must show a damaged journal too."""
        state = self.state
        try:
            if record.seq != state.seq + 1:
                raise LookupError(f"event {state.seq + 1} is missing")
            apply(state, decode(record))
        except (LookupError, AssertionError, AttributeError, ValueError, StopIteration) as error:
            raise self.broken(record.seq, repr(error)) from None
        state.ready.clear()
        self.weight += len(record.body or b"")


async def caught_up(store: Store, session: Session) -> Session:
    """`session` with all that the store holds, or a new one if the conversation was replaced under it."""
    if seq := session.state.seq:
        known = await store.read(session.id, seq - 1, 1)
        if not known or known[0].hash != session.hash:
            session = Session(session.id, session.trust)
    while True:
        records = await store.read(session.id, session.state.seq, PAGE)
        for record in records:
            session.absorb(record)
        if len(records) < PAGE:
            session.end(session.state.seq)
            return session


async def read_checked(
    store: Store, trust: Trust, id: str, after: int, limit: int | None, max_bytes: int | None = None
) -> Sequence[Record]:
    """Some of a journal's records, each checked against the one before it. The first says what kind of chain it is.

    With `max_bytes` a short page is not the end of the journal. Only an empty one is.
    """
    chain = Chain(id, trust)
    records = await store.read(id, max(after - 1, 0), None if limit is None else limit + bool(after), max_bytes)
    if after and max_bytes and len(records) == 1:  # The record before the page may have filled it.
        records = [*records, *await store.read(id, after, 1)]
    if after and len(records) > 1:
        for first in await store.read(id, 0, 1):
            chain.follow(first)
        chain.skip_to(records[0])
    records = records[1:] if after else records
    for record in records:
        chain.follow(record)
    return records


class Sessions:
    """Whoever uses a session takes it out, so none is ever shared, and one that went wrong is just not put back."""

    def __init__(self, trust: Trust) -> None:
        self.trust = trust
        self._kept: OrderedDict[str, Session] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def seq(self, id: str) -> int:
        """How far the kept session has got, or 0."""
        session = self._kept.get(id)
        return 0 if session is None else session.state.seq

    def take(self, id: str) -> Session:
        with self._lock:
            return self._remove(id) or Session(id, self.trust)

    def put(self, session: Session) -> list[Session]:
        """Gives those that had to make room."""
        evicted: list[Session] = []
        if not session.state.seq:
            return evicted
        with self._lock:
            self._remove(session.id)
            kept = self._kept
            kept[session.id] = session
            self._weight += session.weight
            while len(kept) > MAX_SESSIONS or (self._weight > MAX_WEIGHT and len(kept) > 1):
                evicted.append(kept.popitem(last=False)[1])
                self._weight -= evicted[-1].weight
        return evicted

    def _remove(self, id: str) -> Session | None:
        session = self._kept.pop(id, None)
        if session is not None:
            self._weight -= session.weight
        return session
