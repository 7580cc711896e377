"""Carrying a stored conversation over a rename of agents or tools."""

from msgspec.structs import replace

from .events import Renamed
from .frames import Call, Frame, Seat, State
from .messages import Message


def renamed(state: State, event: Renamed) -> None:
    renamer = _Renamer(event)
    latest = {old: renamer.name(new) for old, new in state.renamed.items()} | event.names
    state.renamed = {old: new for old, new in latest.items() if old != new}
    frames = [state.root]
    for frame in frames:
        renamer.frame(frame)
        frames += [call.child for call in frame.below() if call.child is not None]
    for call in (*state.unknown.values(), *(grant.call for grant in state.grants)):
        renamer.call(call)
    if state.person is not None and state.person.seated:
        state.person.name = renamer.name(state.person.name)


class _Renamer:
    def __init__(self, event: Renamed) -> None:
        self.names, self.kept = event.names, event.kept
        self.seen: set[object] = set()
        self.messages: dict[int, tuple[Message, Message]] = {}

    def tool(self, name: str, agent: str) -> str:
        return name if name in self.kept or f"{self.name(agent)}.{name}" in self.kept else self.name(name)

    def name(self, name: str) -> str:
        return self.names.get(name, name)

    def path(self, path: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(self.name, path))

    def first_visit(self, thing: object) -> bool:
        fresh = thing not in self.seen
        self.seen.add(thing)
        return fresh

    def message(self, old: Message) -> Message:
        if id(old) not in self.messages:
            by = old.author
            calls = tuple(replace(c, name=self.tool(c.name, by), target=self.name(c.target)) for c in old.calls)
            new = replace(old, author=self.name(by), to=self.name(old.to), tool=self.tool(old.tool, by), calls=calls)
            new = old if old.kind == "notice" and not old.to else new  # Its author is no agent.
            self.messages[id(old)] = (old, new)
            self.messages[id(new)] = (new, new)  # A running task's history is met twice.
        return self.messages[id(old)][1]

    def frame(self, frame: Frame) -> None:
        frame.history[:] = map(self.message, frame.history)
        frame.withheld = frozenset((self.name(agent), digest) for agent, digest in frame.withheld)
        seats = [*frame.stack, *filter(None, [frame.former])]
        windows = {frame.window}
        while seats:
            seat = seats.pop()
            if self.first_visit(seat):
                seats += self.seat(seat)
                windows.add(seat.window)
        for window in windows:
            window.seed = list(map(self.message, window.seed))
            window.readers.clear()
        if frame.stack:
            frame.reseat()
        for task in frame.tasks.values():
            task.agent = self.name(task.agent)
            frame.listed[task.name] = replace(frame.listed[task.name], agent=task.agent)
            task.history[:] = map(self.message, task.history)
            task.window.seed = list(map(self.message, task.window.seed))
            task.window.readers.clear()
        for call in frame.below():
            self.call(call)

    def seat(self, seat: Seat) -> list[Seat]:
        """Rename a seat, and give the seats that the floor could go back to from it."""
        seat.agent = self.name(seat.agent)
        edges = [edge for edge in (seat.via, seat.back, *seat.above) if edge is not None]
        for edge in edges:
            self.call(edge)
        return [edge.seat for edge in edges] + ([seat.lender] if seat.lender else [])

    def call(self, call: Call) -> None:
        if self.first_visit(call):
            call.name, call.target = self.tool(call.name, call.names[-1]), self.name(call.target)
            call.path, call.names = self.path(call.path), self.path(call.names)
            if call.origin is not None:
                self.call(call.origin)
            if call.pause is not None:
                call.pause = replace(call.pause, tool=call.name, path=call.names)
            if call.decided is not None:
                call.decided = replace(call.decided, tool=call.name, path=call.names)
