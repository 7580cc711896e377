"""The spans of what agents, flows and tasks do."""

from msgspec import to_builtins

from .._kernel import events as ev
from .._kernel.messages import MOVES, Tokens
from .arrivals import Arrivals
from .spans import USAGE, Span, place_of, words


class Tracker(Arrivals):
    # Agents

    def _on_routed(self, event: ev.Routed) -> None:
        span = self._start("router", event.by, self._seat(event), event, score=event.score, scores=event.scores)
        if event.call is not None:
            self._make(event.call, event)
            span.facts["to"] = event.call.target or event.call.name
        self._end(span, "chose" if event.call else "abstained")

    def _on_guarded(self, event: ev.Guarded) -> None:
        parent = self._call(event.call, event) if event.call else self._seat(event)
        if event.arguments is not None:
            parent.content["arguments"] = event.arguments
        self._end(self._start("guard", event.by, parent, event, stage=event.stage), event.verdict, reason=event.reason)

    def _on_asked(self, event: ev.Asked) -> None:
        self._end(self._models.get(event.frame), "interrupted")
        span = self._models[event.frame] = self._start("model", event.model, self._seat(event), event)
        span.facts |= {"summary": event.summary, "tool_choice": "" if event.choice == "auto" else event.choice}
        span.use(model_calls=1)

    def _on_intercepted(self, event: ev.Intercepted) -> None:
        span = self._calls.get(event.call) if event.call else self._models.get(event.frame)
        if span is not None and event.what != "passed":
            span.facts["middleware"] = event.what
        if span is not None and not event.call:
            span.use(model_calls=1 if event.again else -1 if event.what == "answered" else 0)

    def _answered(self, event: ev.Event, tokens: Tokens) -> Span | None:
        span = self._models.pop(event.frame, None)
        if span is not None:
            used = (tokens.input, tokens.output, tokens.cached, tokens.reasoning, tokens.usd)
            span.use(**dict(zip(USAGE[2:], used, strict=True)))
            if tokens.cache_written:
                span.facts["cache_written"] = tokens.cache_written
        return span

    def _on_replied(self, event: ev.Replied) -> None:
        for call in event.calls:
            self._make(call, event)
        if (span := self._answered(event, event.tokens)) and event.finish == "error":
            self._models[event.frame] = span  # The next event says why it failed.
        elif span:
            span.facts |= {"answered_by": event.model, "finish": event.finish}
            self._asides(span, event)
            calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in event.calls]
            status = "set aside" if event.finish == "set_aside" else "corrected" if event.correction else "done"
            self._end(span, status, text=event.text, calls=calls, correction=event.correction)

    def _asides(self, span: Span, event: ev.Replied) -> None:
        """What else happened in a model call: waits, failed attempts, and the provider's own tools."""
        if event.waits:
            span.facts["waited"] = round(sum(wait.seconds for wait in event.waits), 3)
            span.facts["retries"] = sum(bool(wait.error) for wait in event.waits)
            span.content["waits"] = to_builtins(event.waits)
        if event.hosted or event.citations:
            span.content |= {"hosted": to_builtins(event.hosted), "citations": to_builtins(event.citations)}

    def _on_summarized(self, event: ev.Summarized) -> None:
        if span := self._answered(event, event.tokens):
            span.facts["answered_by"] = event.model
        self._end(span, "done")

    def _on_withheld(self, event: ev.Withheld) -> None:
        self._end(self._models.pop(event.frame, None), "failed", error=event.reason)
        self._note("attachment withheld", self._seat(event), event, ", ".join(each[:12] for each in event.digests))

    def _on_concluded(self, event: ev.Concluded) -> None:
        self._seat(event).content["answer"] = event.text

    def _on_moved(self, event: ev.Moved) -> None:
        seat, made = self._seat(event), self._made.get(event.call)
        if made is not None and made.kind in MOVES:
            span = self._call(event.call, event)
        else:  # a tool's handoff, or a plain reply that ends a detour
            span = self._start("move", made.name if made else "", seat, event)
        span.facts |= {"move": event.move, "to": event.to, "returned": event.status}
        self._end(span, "done", reason=words(event.content))
        self._end(seat, "done")

    def _on_failed(self, event: ev.Failed) -> None:
        seat = self._seat(event)
        if (model := self._models.pop(event.frame, None)) is not None and model.end is None:
            self._end(model, "failed", error=event.error)
        else:
            self._end(self._start("note", "failure", seat, event), "failed", error=event.error)
        seat.status = "failed"
        if not event.frame and self._person is not None and not self._person[0]:  # Nobody came to the seat.
            self._person = None

    def _on_climbed(self, event: ev.Climbed) -> None:
        seat = self._seat(event)
        self._end(self._start("rung", event.rung, seat, event, index=event.index, to=event.name), "")
        if event.call is not None:
            self._make(event.call, event)
        elif event.rung == "retry":
            seat.status = "running"
        else:
            self._end(seat, "failed")

    def _on_spent(self, event: ev.Spent) -> None:
        self._note(
            "budget spent",
            self._seats.get(event.frame) or self._calls.get(event.frame, self.turn),
            event,
            limit=event.limit,
        )

    def _on_finished(self, event: ev.Finished) -> None:
        self._seat(event).content["answer"] = words(event.content)

    # Calls

    def _on_called(self, event: ev.Called) -> None:
        self._seat(event)
        self._make(event.call, event)
        self._steps[event.call.id] = event.place

    def _on_started(self, event: ev.Started) -> None:
        self._call(event.call, event).use(tool_calls=1)

    def _on_delegated(self, event: ev.Delegated) -> None:
        span = self._call(event.call, event)
        span.facts["to"], span.content["request"] = event.to, words(event.content)
        if event.task:
            span.content["task"] = event.task  # A model names it, so it is content.
        frame = event.call
        if event.background:
            frame += "t"
            task = self._calls[frame] = self._start("task", event.to, None, event, to=event.to)
            task.cause, task.content = span, {"task": event.task, "request": span.content["request"]}
            self._tasks[event.frame, event.task] = task
        if event.flow is not None:
            self._flows.add(frame)

    def _on_emitted(self, event: ev.Emitted) -> None:
        span = self._start("note", "emitted", self._calls.get(event.call, self.turn), event)
        self._end(span, "", text=event.name, data=event.data)

    def _on_paused(self, event: ev.Paused) -> None:
        span = self._start("pause", event.pause.kind, self._call(event.call, event), event, id=event.pause.id)
        span.content["reason"] = event.pause.reason
        if event.pause.hold:
            span.facts["hold"] = True
        if event.pause.approvers > 1:
            span.facts["approvers"] = event.pause.approvers
        self._pauses[place_of(event.pause.id)] = span

    def _on_settled(self, event: ev.Settled) -> None:
        untouched = event.call in self._steps and event.call not in self._calls
        span = self._call(event.call, event)
        status = "unknown" if event.unknown else "not taken" if span.kind == "move" else "done"
        if untouched and (not event.error or event.ran or event.unknown):
            status = "reused"  # a flow that is tried again gets the result of a step that had its effect
        elif event.error and not event.unknown:
            stopped = "cancelled" if self._cancelling and span.top is self.turn else span.facts.get("stopped")
            verdict = stopped or span.facts.get("verdict")
            status = verdict if verdict in ("rejected", "withdrawn", "cancelled", "lost") else "failed"
        for key in [key for key, pause in self._pauses.items() if pause.parent is span]:
            self._unpause(key, "settled")
        self._end(self._models.pop(event.call, None), "interrupted")
        self._end(self._seats.pop(event.call, None), status)
        span.facts |= {"rung": event.rung, "then": event.then}
        for post in event.posts:
            self._notice(post, span, event)
        if span.kind != "task":  # That goes on until it has reported.
            self._end(span, status, result=words(event.content))

    # Tasks and races

    def _on_steered(self, event: ev.Steered) -> None:
        self._call(event.call, event).content |= {"task": event.task, "request": words(event.content)}
        self._note("further request", self._tasks.get((event.frame, event.task)), event, words(event.content))

    def _on_deferred(self, event: ev.Deferred) -> None:
        other = self._calls.get(event.on)
        self._note("waits for", self._call(event.call, event), event, other.content.get("task", "") if other else "")

    def _on_recalled(self, event: ev.Recalled) -> None:
        task = self._tasks.get((event.frame, event.task))
        self._note("cancelled", task, event, by=event.by)
        self._stop(task, "cancelled")

    def _on_reported(self, event: ev.Reported) -> None:
        task = self._tasks.pop((event.frame, event.task), None)
        for span in reversed(self.unfinished()):
            if span.top is task and span is not task:
                self._end(span, "interrupted")
        self._end(task, event.status, answer=words(event.content))

    def _on_won(self, event: ev.Won) -> None:
        race, winner = f"{event.place}.", f"{event.place}.{event.index}."
        steps = {id: place for id, place in self._steps.items() if self._homes[id] == event.frame}
        last = next((id for id in reversed(steps) if steps[id].startswith(winner)), "")
        name = (self._made[last].target or self._made[last].name) if last else ""
        self._note("race won", self._seat(event), event, name, branch=event.index + 1)
        for id, place in steps.items():
            if place.startswith(race) and not place.startswith(winner) and id in self._calls:
                self._stop(self._calls[id], "lost")

    def _on_erased(self, event: ev.Erased) -> None:
        if self.turn is None or self.turn.end is not None:
            self.turn = self._start("turn", "", None, event, number=max(self._turns, 1))
        if event.was == "began":
            self._turns = self.turn.facts["number"] = self._turns + 1
        self._end(self._start("erased", event.was, self.turn, event, label=event.label), "")
        if event.was == "ended" and not event.label.endswith(" paused"):
            self._end(self.turn, "erased")
