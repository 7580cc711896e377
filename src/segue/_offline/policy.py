"""One reply: report results, go on with an open question, vary the last call, or start on something new."""

import json
import re
from dataclasses import replace

import msgspec
from jsonschema import Draft202012Validator

from .._embedding import Encoder
from .._kernel.errors import ModelError
from .._kernel.messages import MOVES, Opaque
from ..models._protocol import Profile, RawCall, Reply, Request, ToolSpec
from . import tasks, wording
from .calls import Ask, Call, Caller
from .fields import unnest
from .intent import LIKELY, Intent, intent_of
from .recall import blamed
from .scene import SOURCE, Draft, clean, parsed, scene_of
from .words import forbidden, stems, wanted, words, yes_or_no

_AGAIN = re.compile(r"\b(?:instead|actually|(?:what|how) about|make (?:it|that)|and|also|too|meant?|sorry|try)\b", re.I)
_CORRECTS = re.compile(r"\b(?:make (?:it|that)|i meant|instead)\b", re.I)
_AND = re.compile(r"[;?.] +|,? and (?:also |then )?", re.I)
_PROSE = ("text", "request", "label")
"""Kinds of field that any words at all could be meant for."""


class Policy:
    def __init__(self, encoder: Encoder, request: Request) -> None:
        self.request = request
        self.own = request.profile or Profile(request.agent)
        self.scene = scene_of(request.messages, request.agent)
        self.forced = request.tool_choice not in ("auto", "none")
        self.offer = {
            spec.name: spec
            for spec in request.tools
            if spec.kind != "question" and request.tool_choice in ("auto", "required", spec.name)
        }
        self.has_tasks = self.offer.pop(tasks.MANAGE, None) is not None
        self.back = next((spec for spec in self.offer.values() if spec.kind == "return"), None)
        verbatim = self.scene.said or self.scene.brief
        self.said = said = clean(verbatim)
        self.text = wanted(said)
        self.refused = self.text != said
        self.caller = Caller(encoder, self.offer, self.text, self.scene.earlier, verbatim)

    def reply(self) -> Reply:
        scene = self.scene
        if scene.results:
            return self._report()
        if scene.notices and not self.said:
            return self._say("", scene.draft)
        if scene.unread and not self.said:
            return self._say("Something came in that takes a language model to read. I have left it.", scene.draft)
        if self.refused and not stems(self.text):
            return self._say("All right, I will not.")
        if not self.text:
            return self._say(f"You are with {self.own.name}. {self._abilities()}")
        if self.request.tool_choice == "none":
            return self._say("I may not use a tool or pass this on just now, so I cannot help with it.")
        for clause in forbidden(self.said):
            self._bar(clause)
        if self.has_tasks and (call := tasks.managing(self.text, self.offer, scene.earlier)):
            return Reply(calls=[call])
        intent = self._intent(self.caller)
        if self.refused and intent.chat != "done" and (intent.chat or intent.best().score < LIKELY + 0.08):
            return self._say("All right, I will not.")
        if scene.draft and scene.draft.tool in self.offer and (reply := self._go_on(scene.draft, intent)):
            return reply
        return self._follow_up(intent) or self._chat(intent.chat) or self._several() or self._start(intent)

    def _report(self) -> Reply:
        """Shows the results. After a look-up, the call that it was for goes on."""
        scene = self.scene
        text, results = wording.report(scene), [result for _, result in scene.results]
        if scene.waiting and scene.waiting.tool in self.offer and not results[-1].error:
            caller = replace(self.caller, earlier=[*results, *scene.made, *scene.earlier])
            step = caller.finish(scene.waiting)
            return self._take(step, f"{text}\n\n")
        return self._typed() or self._say(text)

    def _bar(self, clause: str) -> None:
        """Whatever else the message says, the change that a clause forbids is off the table."""
        choice = self._intent(replace(self.caller, text=clause)).tool
        if choice.spec and choice.spec.kind == "tool" and not choice.spec.idempotent and choice.score >= LIKELY:
            del self.offer[choice.spec.name]

    def _intent(self, caller: Caller) -> Intent:
        return intent_of(caller, self.own, self.scene.visited)

    def _go_on(self, draft: Draft, intent: Intent) -> Reply | None:
        """Takes the message as the answer to the open question, unless it is plainly something else."""
        spec = self.offer[draft.tool]
        reader = self.caller.reader(spec)
        kinds = {field.key: field.kind for field in reader.fields}
        kind, chat = kinds.get(draft.asked, ""), intent.chat
        if kind == "flag" and yes_or_no(self.text) is not None:
            chat = ""
        if chat == "drop" or (chat == "done" and yes_or_no(self.text) is False and len(words(self.text)) < 3):
            return self._say("All right, I have dropped that.")
        best, reading = intent.best(), reader.read(self.text, draft.asked)
        rest, answered = reading.rest, draft.asked in reading.values
        bar = 0.6 if kind in _PROSE and "?" not in self.text else LIKELY + 0.08 * answered
        names = {draft.tool, draft.then.tool if draft.then else ""}
        other = rest and best.spec and best.spec.name not in names and best.score >= bar
        if other or (chat in ("done", "help", "greeting") and yes_or_no(self.text) is not True):
            return None
        # Small talk, or the request over again, must not be taken for a name or a title.
        answers = not chat and not (best.spec is spec and best.score >= 0.6 and rest and kind != "text")
        asked = draft.asked if answers or kind not in (*_PROSE, "place", "person") else ""
        if _CORRECTS.search(self.text):
            asked = next((key for key in reversed(draft.values) if kinds.get(key) == kind), asked)
        given = self.caller.start(spec, next(iter(self.caller.unwanted(draft.values)), asked))
        values = {key: each for key, each in given.values.items() if kinds[key] != "request" or key not in draft.values}
        step = self.caller.finish(replace(draft, values=draft.values | values, unclear=given.unclear))
        return self._take(step, "" if values else 'I need this to go on, or say "never mind". ')

    def _follow_up(self, intent: Intent) -> Reply | None:
        """The last call again, with what has changed: "And on Friday?"."""
        if self.scene.last is None or self.scene.last[0].name not in self.offer or intent.chat:
            return None
        call, result = self.scene.last
        spec, best = self.offer[call.name], intent.best()
        reader, before = self.caller.reader(spec), unnest(call.arguments)
        if spec.kind == "delegate" and (key := next((f.key for f in reader.fields if f.kind == "request"), None)):
            # A worker cannot ask the user, so the answer to its question goes back to it with the request.
            goes_on = "?" in result.text or _AGAIN.search(self.text)
            if not goes_on or (best.spec and (best.spec is not spec or len(words(self.text)) > 4)):
                return None
            return self._take(self.caller.finish(Draft(spec.name, before | {key: f"{before.get(key)}\n{self.text}"})))
        reading, again = reader.read(self.text), bool(_AGAIN.search(self.text))
        unwanted = self.caller.unwanted(before)
        if not (spec.idempotent or result.error or again) or not (reading.values or reading.unclear or unwanted):
            return None
        if reading.rest and not (again and best.spec in (None, spec)):
            return None
        kinds = {field.key: field.kind for field in reader.fields}
        wrong = unwanted or [key for key in blamed(before, result) if kinds.get(key) in ("place", "person", "label")]
        if wrong and kinds.get(wrong[0]) in map(kinds.get, reading.values):  # A new city is for the one that was wrong.
            reading = reader.read(self.text, wrong[0])
        unclear = sorted({*reading.unclear, *wrong} - reading.values.keys())
        kept = {key: each for key, each in before.items() if key not in unclear}
        return self._take(self.caller.finish(Draft(spec.name, kept | reading.values, unclear=unclear)))

    def _chat(self, kind: str) -> Reply | None:
        if not kind or self.forced:
            return None
        if kind == "done":
            return self._return("complete", wording.FINISHED) if self.back else self._say("All right. Goodbye.")
        if kind in ("thanks", "drop"):
            return self._say("All right. Is there anything else?")
        return self._say(f"{'Hello. ' * (kind == 'greeting')}You are with {self.own.name}. {self._abilities()}")

    def _several(self) -> Reply | None:
        """One call for each part of a message, where each part is clear and complete in itself."""
        parts = [part for part in _AND.split(self.text) if stems(part)]
        if self.refused or not 2 <= len(parts) <= 4:
            return None
        calls: list[RawCall] = []
        for part in parts:
            caller = replace(self.caller, text=part, verbatim="")
            best = self._intent(caller).best()
            if best.spec is None or best.spec.kind in MOVES or best.score < LIKELY + 0.08:
                return None
            step = caller.finish(caller.start(best.spec))
            if not isinstance(step, Call) or any(call.name == step.call.name for call in calls):
                return None
            calls.append(step.call)
        return Reply(calls=calls)

    def _start(self, intent: Intent) -> Reply:
        scene, briefed = self.scene, replace(self.caller, text=wanted(clean(self.scene.brief)))
        has_brief = briefed.text not in ("", self.text)
        spec = self._looked_up(intent) or self.caller.picked() or intent.best(sent_here=bool(scene.visited)).spec
        if spec is None and has_brief:
            spec = self._intent(briefed).best(sent_here=True).spec
        if spec is None and not scene.setback and stems(self.text):
            spec = tasks.last_resort(self.offer, self.has_tasks)
        if spec is None and self.forced:
            spec = max(intent.tool, intent.move, key=lambda choice: choice.score).spec
        if spec is None:
            unclear = f"I did not understand that as a task for {self.own.name}. "
            lead = f"{wording.setback(scene.setback)}\n" if scene.setback else unclear
            return self._say(lead + self._abilities())
        if spec.kind == "return":
            return self._return("escalate", self.said)
        if spec.kind in MOVES and len(intent.close) > 1 and not self.forced:
            return self._say(f"That could be for {' or '.join(intent.close)}. Please ask again, for one of them.")
        draft = self.caller.start(spec)
        if has_brief:
            draft = replace(draft, values=briefed.start(spec).values | draft.values)
        if spec.idempotent and scene.draft and scene.draft.tool != spec.name and self._awaits_reference(scene.draft):
            draft = replace(draft, then=scene.draft)  # People look something up in order to answer.
        return self._take(self.caller.finish(draft, look_up=True))

    def _awaits_reference(self, draft: Draft) -> bool:
        fields = self.caller.reader(self.offer[draft.tool]).fields if draft.tool in self.offer else ()
        return any(field.key == draft.asked and field.kind == "reference" for field in fields)

    def _looked_up(self, intent: Intent) -> ToolSpec | None:
        """A message that is a reference and nothing else asks about that thing."""
        for spec in (choice.spec for choice in intent.tools[:8] if choice.spec and choice.spec.idempotent):
            reader = self.caller.reader(spec)
            reading, needed = reader.read(self.text), [field for field in reader.fields if field.required]
            if needed and not reading.rest and all(f.key in reading.values and f.kind == "reference" for f in needed):
                return spec
        return None

    def _take(self, step: Ask | Call, lead: str = "") -> Reply:
        if isinstance(step, Ask):
            return self._say(lead + wording.question(step.draft.tool, step.field, listed=step.listed), step.draft)
        return Reply(calls=[step.call], opaque=_kept(step.then))

    def _return(self, status: str, summary: str) -> Reply:
        assert self.back is not None
        return Reply(calls=[RawCall(self.back.name, {"status": status, "summary": summary})])

    def _abilities(self) -> str:
        return wording.abilities(self.own, list(self.offer.values()))

    def _typed(self) -> Reply | None:
        """A typed answer is only ever a tool's own result: `offline` does not make one up."""
        output, result = self.request.output, self.scene.results[-1][1]
        if output is None or result.error or result.back or self.scene.answered:
            return None
        for value in parsed(result.text), result.text:
            if value is not None and Draft202012Validator(output.schema).is_valid(value):
                return Reply(json.dumps(value))
        return None

    def _say(self, text: str, draft: Draft | None = None) -> Reply:
        output = self.request.output
        if output is not None and not output.optional:
            raise ModelError(
                f"Agent {self.request.agent!r} must answer with a {output.name}, and 'offline' is no language model: "
                "it can only pass on a tool's result of that type. Give the agent a language model."
            )
        return Reply(wording.labelled(wording.with_news(self.scene.notices, text)), opaque=_kept(draft))


def _kept(draft: Draft | None) -> Opaque | None:
    return Opaque(SOURCE, msgspec.to_builtins(draft)) if draft else None
