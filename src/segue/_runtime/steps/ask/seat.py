"""What happens in place of a model's call when the seat is a person's."""

from .... import _clock
from ...._kernel import events as ev
from ...._kernel.frames import Frame
from ...._kernel.messages import ToolCall
from ...._team.agents import Person
from ...run.run import Run


def seat_person(run: Run, frame: Frame, person: Person) -> None:
    since = frame.history[frame.turn_start :]
    reason = next((message.text for message in reversed(since) if message.to == person.name), "")
    if frame.call is None:
        run.emit(frame, ev.Seated(reason, person.deadline and _clock.now() + person.deadline))
    else:  # A worker does not have the user's ear, so neither does the person who works for it.
        question = {"question": reason or frame.request.text}
        run.emit(frame, ev.Seated(call=ToolCall(run.state.call_id(), person.name, question, "question")))
