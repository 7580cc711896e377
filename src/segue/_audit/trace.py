"""A conversation's control tree, as data and in words."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from .._kernel.chain import Record
from .._kernel.codec import decode
from .._terminal import counted
from .spans import USAGE, Span
from .text import line
from .tracker import Tracker

BAD = ("failed", "unknown", "block", "interrupted")
WAITING = ("paused", "waiting", "running")
TREES = ("turn", "task")


@dataclass(frozen=True, slots=True)
class Trace:
    conversation: str
    events: int
    head: str
    spans: list[Span]
    """The turns, the background tasks, and what happened between them."""
    usage: dict[str, float]
    owner: str = ""


def trace_of(id: str, records: Sequence[Record]) -> Trace:
    tracker = Tracker()
    for record in records:
        tracker.feed(decode(record))
    unfinished = tracker.unfinished()
    for span in unfinished:
        span.clock = (span.clock[0], tracker.clock)
    for pause in (span for span in unfinished if span.kind == "pause"):
        for span in pause.lineage():
            span.status = "waiting" if span is pause else "paused"
    usage = {name: sum(span.usage.get(name, 0) for span in tracker.roots) for name in USAGE}
    return Trace(id, len(records), records[-1].hash.hex(), tracker.roots, usage, tracker.owner)


def as_data(trace: Trace) -> dict[str, Any]:
    about = {"conversation": trace.conversation, "events": trace.events, "head": trace.head, "usage": trace.usage}
    return {**about, "owner": trace.owner, "spans": list(map(_span_data, trace.spans))}


def _span_data(span: Span) -> dict[str, Any]:
    data = {"kind": span.kind, "name": span.name, "seq": span.seq, "path": span.path, "status": span.status}
    times = {"start": span.start, "end": span.end, "seconds": round(span.clock[1] - span.clock[0], 6)}
    below = {"usage": span.usage, "children": list(map(_span_data, span.children))}
    return {**data, **times, **present(span.facts), **present(span.content), **below}


def as_json(data: Any) -> str:
    """In ASCII, so that nothing in it can steer a terminal."""
    return json.dumps(data, indent=2) + "\n"


def present(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value or type(value) in (int, float)}


def compact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _asides(span: Span) -> list[str]:
    """What came before a model's reply."""
    said = span.content
    waits = [
        f"retried {wait['seconds']:g} s after {wait['error']}" if "error" in wait else f"queued {wait['seconds']:g} s"
        for wait in said.get("waits", ())
    ]
    uses = [f"hosted {use['tool']} {compact(use.get('arguments', ''))}".strip() for use in said.get("hosted", ())]
    return [*waits, *uses]


def headline(span: Span) -> tuple[str, str]:
    """What a span is, and what was said in it. Neither is yet safe to show."""
    facts, said, name = span.facts, span.content, span.name
    by = f" by {facts['by']}" if facts.get("by") else ""
    match span.kind:
        case "turn":
            how = ", resumed" * ("continued" in facts) + ", with no message" * ("woken" in facts)
            return f"turn {facts['number']}{how}", _quoted(said.get("message"))
        case "task":
            return f"task {said['task']}, in the background", _quoted(said["request"])
        case "agent":
            top = span.parent is not None and span.parent.parent is None
            return (" › ".join(span.path) if top else span.path[-1]) + " (flow)" * ("flow" in facts), ""
        case "model":
            calls = ", ".join(call["name"] for call in said.get("calls", ()))
            parts = (_quoted(said.get("text")), calls and f"calls {calls}", said.get("correction"), said.get("error"))
            return f"{'summary by' if facts['summary'] else 'model'} {facts.get('answered_by') or name}", _all(
                *_asides(span), *parts
            )
        case "tool":
            return f"tool {name}", _all(compact(said["arguments"] or ""), _gave(span))
        case "delegate":
            task = f", task {said['task']}" if "task" in said else ""
            return f"delegate to {facts.get('to')}{task}", _all(_quoted(said.get("request")), _gave(span))
        case "move":
            back = f" ({facts['returned']})" if facts.get("returned") else ""
            to = f" to {facts['to']}" if facts.get("to") else ""
            return f"{facts['move']}{to}{back}", _all(_quoted(said.get("reason")), said.get("result"))
        case "router":
            ranked = sorted(facts["scores"].items(), key=lambda item: -item[1])
            scores = ", ".join(f"{agent} {score:.2f}" for agent, score in ranked)
            score = "" if facts["score"] is None else f"{facts['score']:.2f}"
            return f"router {name} {span.status} {facts.get('to', '')}".rstrip(), scores or score
        case "guard":
            return _all(f"{facts['stage']} guard", name, glue=" ") + f": {span.status}", said["reason"]
        case "pause":
            answer = _all(
                said.get("reason"), _quoted(said.get("answer")), _edit(span), span.end is None and facts["id"]
            )
            needs = f" (needs {facts['approvers']})" if "approvers" in facts else ""
            return f"{name.replace('_', ' ')}{needs} {span.status}{by}", answer
        case "notice" | "person":
            return _arrival(span)
        case "rung":
            return f"rung {facts['index'] + 1}: {name} {facts['to']}".rstrip(), ""
        case "erased":
            return name, facts["label"]
    about = [facts.get(key) for key in ("source", "tool", "limit")]
    about += [f"branch {facts['branch']}"] if "branch" in facts else []
    about += [_all(facts["role"], said["author"], glue=" ") + ":"] if "role" in facts else []
    data = said.get("data") and compact(said["data"])
    return name + by, _all(*about, said.get("text"), said.get("error"), data, _edit(span))


def _arrival(span: Span) -> tuple[str, str]:
    facts, name, text = span.facts, span.name, _quoted(span.content.get("text"))
    by, due = facts.get("by"), facts.get("due") and moment(facts["due"])
    match name:
        case "waiting":
            return "waits for a person", _all(text, due and f"until {due}")
        case "said":
            return f"{by} said", text
        case "taken":
            return f"{by} took the floor" + (f" from {facts['from']}" if "from" in facts else ""), ""
        case "released":
            to = f"to {facts['to']}" if facts["to"] else "back"
            return f"{by} gave the floor {to}" if by else "the floor went back", text and f"note: {text}"
    terms = [due and f"due {due}", facts.get("if_silent") and "if the user is silent"]
    terms += [facts.get("quiet") and "wakes no one", (key := span.content["key"]) and f"key {key}"]
    word = {"notice": "from", "timer fired": "for"}.get(name, "by")
    return name + (f" {word} {by}" if by else ""), _all(text, _all(*terms, glue=", "))


def _edit(span: Span) -> str:
    edited = span.content.get("edited")
    return "" if edited is None else f"arguments changed to {compact(edited)}"


def _gave(span: Span) -> str:
    rung = f" (rung: {span.facts['rung']})" if span.facts.get("rung") else ""
    return f"→{rung} {span.content['result']}" if "result" in span.content else ""


def _quoted(text: str | None) -> str:
    return f"“{text}”" if text else ""


def _all(*parts: Any, glue: str = "  ") -> str:
    return glue.join(filter(None, parts))


def badge(span: Span) -> str:
    """Its status, where that is news."""
    if span.status == "reused":
        return "reused, not run again"
    return "" if span.kind in ("router", "guard", "pause") or span.status == "done" else span.status


def cost(usage: dict[str, float], unit: str = "") -> str:
    tokens = usage.get("input_tokens", 0), usage.get("output_tokens", 0)
    dollars = usage.get("usd", 0)
    price = dollars and f"${dollars:,.{2 if dollars >= 1 else 4 if dollars >= 0.001 else 6}f}"
    return _all(any(tokens) and f"{tokens[0]:,}{unit} in, {tokens[1]:,} out", price, glue=" · ")


def measures(span: Span) -> str:
    if span.kind == "pause":
        return "" if span.end is None else f"waited {duration(span.end - span.start)}"
    if span.kind == "person":
        return _all(*(f"{how} {duration(span.facts[how])}" for how in ("waited", "held") if how in span.facts))
    timed = span.kind in ("turn", "task", "agent", "model", "tool", "delegate") and span.status not in (
        "erased",
        "reused",
    )
    return _all(timed and duration(span.clock[1] - span.clock[0]), cost(span.usage), glue=" · ")


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min"), (1, "s")):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"


def moment(at: float) -> str:
    try:
        return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    except (OverflowError, ValueError, OSError):
        return "at an impossible time"


def totals(trace: Trace) -> str:
    turns = len({span.facts["number"] for span in trace.spans if span.kind == "turn"})
    calls = [counted(int(trace.usage[name]), name[:-1].replace("_", " ")) for name in USAGE[:2] if trace.usage[name]]
    tasks = sum(span.kind == "task" for span in trace.spans)
    sizes = counted(turns, "turn"), tasks and counted(tasks, "background task"), counted(trace.events, "event")
    return _all(*sizes, *calls, cost(trace.usage, " tokens"), glue=" · ")


def ending(span: Span) -> str:
    """How a turn or a task ended."""
    if span.kind == "task" and "answer" in span.content:
        return f"{span.status}, and reported: {_quoted(span.content['answer'])}"
    if not span.facts.get("floor"):
        return ""
    said = _all(span.content["reason"], _quoted(span.content["answer"]))
    return f"{span.status}, and {span.facts['floor']} has the floor" + (f": {said}" if said else "")


Piece = tuple[str, str]
"""Text that is safe to print, and its style: a span's kind, `bad`, `waiting`, `dim` or nothing."""


def tone(span: Span) -> str:
    return "bad" if span.status in BAD else "waiting" if span.status in WAITING else "dim"


def as_lines(trace: Trace, width: int) -> Iterator[list[Piece]]:
    """`width` is the most that is shown of any one text."""
    digits = len(str(trace.events))
    yield [(line(trace.conversation, 200), "turn"), ("  " + totals(trace), "dim")]
    for before, root in zip([None, *trace.spans], trace.spans, strict=False):
        if before is None or before.kind in TREES or root.kind in TREES:
            yield []
        stack = [(root, "", "")]
        while stack:
            span, branch, stem = stack.pop()
            title, text = headline(span)
            after = (_all(measures(span), span is root and moment(span.start), glue=" · "), "dim")
            rest = [(line(text, width), ""), (badge(span), tone(span)), after]
            start = [(f"{span.seq:>{digits}} {branch}", "dim"), (line(title, 300), span.kind)]
            yield start + [("  " + words, style) for words, style in rest if words]
            closing = span is root and ending(root)
            for place, child in enumerate(reversed(span.children)):
                last = not place and not closing
                stack.append((child, stem + ("└─ " if last else "├─ "), stem + ("   " if last else "│  ")))
        if words := ending(root):
            yield [(f"{'':>{digits}} └─ ", "dim"), (line(words, width), "bad" if root.status in BAD else "")]
