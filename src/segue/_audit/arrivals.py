"""The spans of what comes from outside the agents: messages, decisions, notices, timers and people."""

from .._kernel import events as ev
from .._kernel.frames import State
from .spans import Span, Tree, place_of, words


class Arrivals(Tree):
    def _on_opened(self, event: ev.Opened) -> None:
        self.nonce, self.owner = event.nonce, event.owner

    def _on_redacted(self, event: ev.Redacted) -> None:
        self._end_turn("erased")
        for span in reversed(self.unfinished()):
            self._end(span, "erased")
        self._tasks, self._person = {}, None
        self.owner = event.owner
        self.nonce, self.turn, self.began = event.nonce, None, event.seq
        self._inbox.clear()
        self._note("redacted", None, event, by=event.by)

    def _on_forked(self, event: ev.Forked) -> None:
        self.nonce = event.nonce
        self.callers.clear()
        renewed = State()
        renewed.nonce = event.nonce
        for place, span in self._pauses.items():
            span.facts["id"] = renewed.pause_id(int(place))
        self._note("forked", self._current, event, source=event.source)

    def _on_renamed(self, event: ev.Renamed) -> None:
        self._note("renamed", self.turn, event, ", ".join(f"{old} to {new}" for old, new in event.names.items()))

    def _on_received(self, event: ev.Received) -> None:
        text = words(event.content)
        if event.answers:
            self._unpause(place_of(event.answers), "answered", event.by or "user", answer=text)
            return
        self._inbox[event.seq] = text
        if event.trace:
            self.callers[event.seq] = event.trace
        if event.spared:
            self._spared.add(event.seq)
        if event.held:
            self._note("steering message" if event.steers else "message", self.turn, event, text)
            if self._person is not None:
                self._inbox.clear()
            elif event.steers:
                self._steered = event.seq
        for pause in event.withdraws:
            self._unpause(place_of(pause), "withdrawn", event.by or "user")

    def _on_heard(self, event: ev.Heard) -> None:
        if not event.frame:
            self._inbox = {seq: text for seq, text in self._inbox.items() if seq > self._steered}
        self._note("read what had come in", self._seat(event), event)

    def _on_began(self, event: ev.Began) -> None:
        self._end_turn("interrupted")
        self._forget()
        self._turns, self.began, self._cancelling = self._turns + 1, event.seq, False
        self.turn = self._start("turn", event.path[0] if event.path else "", None, event, number=self._turns)
        if event.woken:
            self.turn.facts["woken"] = True
        elif self._inbox:
            if caller := self.callers.pop(min(self._inbox), ""):
                self.callers[event.seq] = caller
            self.turn.content["message"] = self._inbox.pop(min(self._inbox))
        if event.flow is not None:
            self._flows.add("")

    def _on_resumed(self, event: ev.Resumed) -> None:
        for span in self._models.values():
            if span.top is self.turn:  # A task's call may be alive, and if it is not, its next one ends it.
                self._end(span, "interrupted")
        again = self.turn is not None and self.turn.status in ("failed", "stopped") and not self._tasks
        self._note("resumed", self._turn(event) if again else self._current, event)

    def _on_cancelled(self, event: ev.Cancelled) -> None:
        named = {"by": event.by} if event.by else {}
        if self._current is None and not self._inbox:  # It only names who cancelled.
            self._note("cancelled", None, event, **named)
            return
        self._cancelling = True
        self._note("cancelled", self._turn(event), event, **named)
        self._spared.update(event.spared)
        self._stop(self.turn, "cancelled")
        for span in self._models.values():
            if span.top is self.turn:
                self._end(span, "cancelled")

    def _on_decided(self, event: ev.Decided) -> None:
        if place_of(event.pause) not in self._pauses:
            call = self._calls.get(event.call)
            if event.verdict in ev.SETTLEMENTS and (call is None or call.end is not None):  # It outlasted its call.
                self._note("doubt settled", None, event, words(event.content), by=event.by, verdict=event.verdict)
                return
            # A fork asks again for a decision that was not yet acted on.
            self._pauses[place_of(event.pause)] = self._start("pause", "pause", self._call(event.call, event), event)
        asked = None
        if event.arguments is not None:
            content = self._call(event.call, event).content
            asked = content["asked"] = content["arguments"]
            content["arguments"] = event.arguments
        said = {"answer": words(event.content), "asked": asked, "edited": event.arguments}
        self._unpause(place_of(event.pause), event.verdict, event.by, **said)

    def _on_late(self, event: ev.Late) -> None:
        self._note("late result", self.turn, event, words(event.content), tool=event.tool, error=event.error)

    def _on_ended(self, event: ev.Ended) -> None:
        if event.status != "paused":
            self._turn(event).facts |= {"floor": event.floor, "rung": event.rung}
            self._end_turn(event.status, answer=words(event.content), reason=event.reason)
            if self._cancelling:
                self._inbox = {seq: text for seq, text in self._inbox.items() if seq in self._spared}
            self._cancelling = False
            self._spared.intersection_update(self._inbox)
        if event.status in ("done", "cancelled"):  # any other turn may yet go on
            self._forget()

    def _on_endorsed(self, event: ev.Endorsed) -> None:
        pause = self._pauses.get(place_of(event.pause))
        span = self._start("note", "approved", pause or self._call(event.call, event), event, by=event.by)
        if event.arguments is not None:
            content = self._call(event.call, event).content
            content["asked"], content["arguments"] = content.get("asked", content["arguments"]), event.arguments
        self._end(span, "", edited=event.arguments)

    # Notices and timers

    def _notice(self, post: ev.Posted, parent: Span | None, event: ev.Event) -> None:
        span = self._start("notice", "notice" if post.due is None else "timer set", parent, event, by=post.by)
        span.facts |= {"due": post.due, "if_silent": post.if_silent, "quiet": not post.wake}
        self._end(span, "", text=words(post.content), key=post.key, state=post.state)

    def _on_posted(self, event: ev.Posted) -> None:
        self._notice(event, self._current, event)

    def _on_fired(self, event: ev.Fired) -> None:
        span = self._start("notice", "timer fired", self._current, event, by=event.by)
        self._end(span, "", text=words(event.content), key=event.timer)

    def _on_dropped(self, event: ev.Dropped) -> None:
        self._end(self._start("notice", "timer cancelled", self._current, event, by=event.by), "", key=event.timer)

    def _on_imported(self, event: ev.Imported) -> None:
        span = self._start("note", "imported", None, event, by=event.by, role=event.role, said_at=event.said_at)
        self._end(span, "", text=words(event.content), author=event.author)

    # People

    def _on_seated(self, event: ev.Seated) -> None:
        if event.call is not None:
            self._make(event.call, event)
            return
        self._person = ("", event.at)
        self._end(self._start("person", "waiting", self._seat(event), event, due=event.deadline), "", text=event.reason)

    def _on_taken(self, event: ev.Taken) -> None:
        span = self._start("person", "taken", self._current, event, by=event.by)
        if self._person is None:
            self._inbox.clear()
            for key, pause in list(self._pauses.items()):
                if pause.top is self.turn and not pause.facts.get("hold"):
                    self._unpause(key, "withdrawn", event.by)
        elif self._person[0]:
            span.facts["from"] = self._person[0]
        else:
            span.facts["waited"] = max(event.at - self._person[1], 0)
        self._person = (event.by, event.at)
        self._end(span, "")

    def _on_said(self, event: ev.Said) -> None:
        self._end(self._start("person", "said", self._current, event, by=event.by), "", text=words(event.content))

    def _on_released(self, event: ev.Released) -> None:
        span = self._start("person", "released", self._current, event, by=event.by, to=event.to)
        if self._person is not None and self._person[0]:
            span.facts["held"] = max(event.at - self._person[1], 0)
        self._person = None
        self._end(span, "", text=event.note)
