// Events, folded into the timeline's shapes and into where control is now.
//
// Across is the order of steps and not the clock, since a tool takes a millisecond and a pause a week. Each frame has
// its own cursor, so workers that ran side by side are drawn side by side.

import { cut, visible } from "./format.js";

const GAP = 7;
const DOT = 14;
const SLOPE = 26;
const PAUSES = { approval: "approval", question: "question", in_doubt: "in doubt", external: "external" };
const ACTS = new Set(["started", "delegated", "settled", "paused"]);
/** These come from outside any agent, and their paths say nothing of who has the floor. */
const OUTSIDE = new Set(["received", "decided", "endorsed", "posted", "fired", "dropped", "reported"]);
const SEATLESS = new Set(["received", "posted", "fired", "dropped"]);
const NOTICES = Symbol();
const MARK = /#[^#]+$/;
const pill = (label) => 16 + [...label].reduce((width, letter) => width + (letter > "\u2e7f" ? 11 : 6.4), 0);

/** A worker's lane is `name#2` where one reply called it twice, and `name#task` for a task with a name of its own. */
export const agentOf = (lane, known) => (known.has(lane) ? lane : lane.replace(MARK, ""));

export class Lanes {
  /** The user's lane comes first. */
  rows = [{ name: "User", y: 0, end: 0 }];
  marks = [];
  spans = [];
  links = [];
  turns = [];
  width = 12;
  /** The open frames. Each has `seats`, whose last is in control there, and `waits`, its calls that wait for a person. */
  frames = new Map([["", { seats: [], waits: new Set(), depth: 0, x: 12 }]]);
  /** `[from, to]` of each edge that was taken, as JSON. */
  taken = new Set();
  #named = new Map();
  #marks = new Map();
  #failed = new Map();
  /** By call, the mark of a pause whose decision has not been acted on yet. */
  #decided = new Map();

  add(event, call) {
    const frame = this.#frame(event.frame, event);
    // A task may have been silent for many turns.
    if (frame.isApart) frame.x = Math.max(frame.x, this.turns.at(-1)?.x ?? 0);
    const isReport = event.kind === "settled" && this.frames.get(event.call)?.isApart;
    if (!OUTSIDE.has(event.kind) && !isReport && !frame.person) {
      const names = event.path.slice(frame.depth);
      if (frame.task && names.length) names[0] = `${names[0].replace(/#\d+$/, "")}#${frame.task}`;
      this.#seat(frame, names, event, frame.falling);
    }
    frame.falling = null;
    if (ACTS.has(event.kind)) this.#decided.delete(event.call);
    if (frame.seats.length || SEATLESS.has(event.kind)) this[`_${event.kind}`]?.(event, frame, call);
  }

  /** A flow that is tried again takes its failed workers up where they were, with no new `delegated` event. */
  #frame(id, event) {
    const frame = this.#failed.get(id);
    if (frame) {
      const names = frame.seats.map((seat) => seat.row.name);
      this.#failed.delete(id);
      Object.assign(frame, { seats: [], x: this.#frame(frame.home, event).x, seq: event.seq });
      this.frames.set(id, frame);
      this.#seat(frame, names, event);
    }
    return this.frames.get(id) ?? this.frames.get("");
  }

  #row(name, label = name) {
    if (!this.#named.has(name)) {
      this.#named.set(name, { name: label, y: this.rows.length, end: 0 });
      this.rows.push(this.#named.get(name));
    }
    return this.#named.get(name);
  }

  /** Bring a frame's stack up to date, and join the old floor to the new. */
  #seat(frame, names, event, move) {
    const old = frame.seats;
    if (!names.length || (names.length === old.length && names.every((name, i) => name === old[i].row.name))) return;
    const opener = old.length ? null : frame.parent?.seats.at(-1);
    const from = old.at(-1) ?? opener;
    const kind = opener ? "delegate" : (move ?? (names.length < old.length ? "return" : "handoff"));
    frame.seats = names.map((name, i) =>
      old[i]?.row.name === name
        ? { ...old[i], span: null }
        : { row: this.#row(name), tone: i ? "detour" : frame.parent ? "delegate" : "handoff", from: from?.row.name },
    );
    if (!from) return;
    const to = frame.seats.at(-1).row;
    frame.former = old.map((seat) => seat.row.name);
    if (!opener && (from.span?.width ?? 0) < DOT) {
      // It passed the floor on before any step of its own, and its bar must show all the same.
      if (from.span) from.span.width += DOT;
      else this.spans.push({ y: from.row.y, x: frame.x - GAP, width: DOT + GAP, tone: from.tone });
      frame.x += DOT;
    }
    const start = frame.x - GAP / 2;
    const link = { kind, from: from.row.y, to: to.y, x: start, seq: opener ? frame.seq : event.seq };
    frame.x = Math.max(start + SLOPE, opener ? to.end + GAP : 0) + GAP;
    link.width = frame.x - GAP - start;
    link.title = `${kind}: ${from.row.name} to ${to.name}`;
    this.links.push(link);
    if (kind !== "return") this.taken.add(JSON.stringify([from.row.name, to.name]));
    frame.last = null;
    for (const seat of frame.seats) this.#open(frame, seat, seat.row === from.row ? start : frame.x - GAP);
    this.#reach(frame, frame.x + GAP);
  }

  #open(frame, seat, x) {
    const waiting = seat !== frame.seats.at(-1);
    seat.span = { y: seat.row.y, x, width: 0, tone: waiting ? "waiting" : seat.tone };
    this.spans.push(seat.span);
  }

  /** Stretch the bars of this frame, and of those that wait for it. */
  #reach(frame, x) {
    for (; frame; frame = frame.parent) {
      for (const seat of frame.seats) {
        if (!seat.span) this.#open(frame, seat, frame.x - GAP);
        seat.span.width = Math.max(seat.span.width, x - GAP / 2 - seat.span.x);
      }
    }
    this.width = Math.max(this.width, x);
  }

  /** A call that ends after a person has taken over is still its agent's. */
  #rowOf(event, frame) {
    return frame.person && ACTS.has(event.kind) ? this.#row(event.agent) : frame.seats.at(-1).row;
  }

  #mark(event, frame, kind, title, label = "", row = this.#rowOf(event, frame)) {
    label = cut(visible(label), 22);
    const mark = { kind, title, label, seq: event.seq, y: row.y, x: Math.max(frame.x, row.end), state: "" };
    this.marks.push(mark);
    this.#size(frame, row, mark);
    return (frame.last = mark);
  }

  #size(frame, row, mark) {
    mark.width = mark.label ? pill(mark.label) + (mark.kind === "tool" ? 0 : 11) : DOT;
    this.#reach(frame, mark.x + mark.width + GAP * 1.5);
    frame.x = row.end = mark.x + mark.width + GAP;
  }

  #turn(event, frame, text) {
    frame.x = this.width + GAP;
    if (this.turns.length) this.turns.at(-1).width = frame.x - GAP - this.turns.at(-1).x;
    this.turns.push({ x: frame.x - GAP, width: 400, at: event.at, text: visible(cut(text, 60)) });
  }

  #notice(event, frame, kind, title, label) {
    this.#mark(event, frame, kind, title, label, this.#row(NOTICES, "Notices"));
  }

  _posted(event, frame, _, { by, due } = event) {
    this.#notice(event, frame, due ? "timer" : "posted", `${by} ${due ? "set a timer" : "posted a notice"}`, due ? "set" : by);
  }

  _fired(event, frame) {
    this.#notice(event, frame, "timer", `The timer of ${event.by} fired`, "fired");
  }

  _dropped(event, frame) {
    this.#notice(event, frame, "timer", "A timer was dropped", "dropped");
  }

  _steered(event, frame) {
    this.#mark(event, frame, "steer", `${event.agent} steered the task ${event.task}`, event.task);
  }

  _recalled(event, frame) {
    this.#mark(event, frame, "refusal", `${event.by || event.agent} cancelled the task ${event.task}`, event.task);
  }

  /** While a person has the floor, no event's path moves it. */
  #lend(frame) {
    const seat = frame.seats.at(-1);
    frame.person = { back: frame.former ?? [] };
    seat.tone = "person";
    if (seat.span) seat.span.tone = "person";
  }

  _seated(event, frame) {
    if (event.frame) return;
    this.#lend(frame);
    this.#mark(event, frame, "operator", `${event.agent} waits for an operator`, "waits");
  }

  _taken(event, frame) {
    if (!frame.person) {
      for (const mark of this.#marks.values()) if (mark.kind === "pause" && mark.isUsers) this.#unpause(mark);
      this.#seat(frame, [...frame.seats.map((seat) => seat.row.name), "person"], event, "detour");
      this.#lend(frame);
    }
    this.#mark(event, frame, "operator", `${event.by} took the conversation`, event.by);
  }

  _said(event, frame) {
    this.#mark(event, frame, "words", `${event.by} spoke`);
  }

  _released(event, frame) {
    if (!frame.person) return;
    const { back } = frame.person;
    frame.person = null;
    const kept = back.includes(event.to) ? back.slice(0, back.indexOf(event.to)) : back.slice(0, -1);
    this.#seat(frame, event.to ? [...kept, event.to] : back, event, "return");
  }

  _endorsed(event, frame) {
    this.#mark(event, frame, "decision", `${event.by}: approved, as one of several`, event.by);
  }

  _received(event, frame) {
    const text = typeof event.content === "string" ? event.content : "A message with attachments";
    this.#turn(event, frame, event.steers ? "" : text);
    this.#mark(event, frame, event.steers ? "steer" : "user", cut(text, 200), event.steers ? "steers" : "", this.rows[0]);
    this.#decide(event.answers);
    for (const id of event.withdraws ?? []) this.#unpause(this.#pause(id));
  }

  _asked(event, frame) {
    frame.asking = this.#mark(event, frame, "model", `${event.agent} asks ${event.model}`);
  }

  _replied(event, frame) {
    if (frame.asking && event.text) frame.asking.state = "spoke";
    if (frame.asking && event.finish === "set_aside") Object.assign(frame.asking, { state: "aside", title: `${frame.asking.title}, and the reply is set aside` });
    frame.calling = frame.x;
  }

  _called(event, frame) {
    frame.calling = frame.x;
  }

  _started(event, frame) {
    const last = frame.last;
    if (last?.kind === "tool" && last.title === event.tool && last.state !== "error") {
      last.count++;
      last.label = `${cut(visible(event.tool), 18)} ×${last.count}`;
      this.#size(frame, frame.seats.at(-1).row, last);
    } else {
      this.#mark(event, frame, "tool", event.tool, event.tool).count = 1;
    }
    this.#marks.set(event.call, frame.last);
  }

  _delegated(event, frame) {
    const x = frame.last && frame.last.kind !== "tool" ? frame.x : (frame.calling ?? frame.x);
    const child = { seats: [], waits: new Set(), depth: event.path.length, parent: frame, home: event.frame, x, seq: event.seq };
    Object.assign(child, { isApart: event.background, task: event.task !== event.to && event.task });
    this.frames.set(event.background ? `${event.call}t` : event.call, child);
    frame.last = null;
  }

  _settled(event, frame, call) {
    const child = this.frames.get(event.call);
    this.frames.delete(event.call);
    frame.waits.delete(event.call);
    if (child && event.error) this.#failed.set(event.call, child);
    if (child?.isApart) this.#reach(child, (child.x = Math.max(child.x, frame.x)));
    if (call?.reused) {
      this.#mark(event, frame, "tool", `${event.tool}: reused, not run again`, `reused ${call.target || event.tool}`).state = "reused";
    } else if (child?.seats.length) {
      const from = child.seats.at(-1).row;
      const title = `${from.name} ${event.error ? "failed" : "answered"}`;
      const link = { kind: "result", title, from: from.y, to: frame.seats.at(-1).row.y, seq: event.seq };
      this.links.push({ ...link, x: child.x - GAP / 2, width: SLOPE });
      frame.x = Math.max(frame.x, child.x + SLOPE + GAP);
      frame.last = null;
      this.#reach(frame, frame.x);
    } else if (event.error) {
      (this.#marks.get(event.call) ?? this.#mark(event, frame, "tool", event.tool, call?.name ?? event.tool)).state = "error";
    }
    this.#marks.delete(event.call);
    if (event.posts) this._posted(event, frame, call, event.posts[0]);
  }

  _moved(event, frame) {
    const names = frame.seats.map((seat) => seat.row.name);
    const back = names.slice(0, -1).findLastIndex((name) => name === event.to || name.startsWith(`${event.to}#`));
    const kept = event.move === "detour" ? names : names.slice(0, -1);
    const mark = kept.length || !frame.parent ? "" : (names[0].match(MARK)?.[0] ?? "");
    if (event.status) this.#seat(frame, names.slice(0, back + 1), event, "return");
    else this.#seat(frame, [...kept, event.to + mark], event, event.move);
  }

  _paused(event, frame) {
    const { id, kind, tool } = event.pause;
    const mark = this.#mark(event, frame, "pause", `${PAUSES[kind]}: ${tool}`, PAUSES[kind]);
    Object.assign(mark, { state: "open", frame, call: event.call, isUsers: !event.pause.hold && !event.pause.task });
    frame.waits.add(event.call);
    // A fork gives its pauses new ids, which end as the old ones do: with the number of this event.
    this.#marks.set(`pause ${id.split("-").at(-1)}`, mark);
  }

  #pause(id = "") {
    return this.#marks.get(`pause ${id.split("-").at(-1)}`);
  }

  #unpause(mark) {
    if (!mark) return;
    mark.state = "";
    mark.frame.waits.delete(mark.call);
  }

  #decide(id) {
    const mark = this.#pause(id);
    this.#unpause(mark);
    if (mark) this.#decided.set(mark.call, mark);
  }

  /** A decision does not carry over into a fork, unless it was acted on. */
  _forked() {
    for (const mark of this.#decided.values()) {
      mark.state = "open";
      mark.frame.waits.add(mark.call);
    }
    this.#decided.clear();
  }

  _decided(event, frame) {
    this.#decide(event.pause);
    const title = `${event.by}: ${event.verdict.replaceAll("_", " ")}`;
    this.#mark(event, frame, event.verdict === "rejected" ? "refusal" : "decision", title, event.by);
  }

  _failed(event, frame) {
    this.#mark(event, frame, "failure", cut(event.error, 200), "failed");
  }

  _climbed(event, frame) {
    if (!event.call && event.rung !== "retry") frame.falling = "fallback";
  }

  _guarded(event, frame) {
    if (event.verdict === "block") this.#mark(event, frame, "failure", `A guard blocked the ${event.stage}`, "blocked");
  }

  _spent(event, frame) {
    this.#mark(event, frame, "failure", `The budget for ${event.limit} ran out`, "budget");
  }

  _cancelled(event, frame) {
    for (const mark of this.#marks.values()) if (mark.kind === "pause") this.#unpause(mark);
    this.#mark(event, frame, "refusal", `The turn was cancelled${event.by ? ` by ${event.by}` : ""}`, "cancelled");
  }

  _ended(event, frame) {
    for (const { isApart, seats } of this.frames.values()) {
      for (const { span } of isApart ? seats : []) if (span) span.width = Math.max(span.width, this.width - GAP / 2 - span.x);
    }
    if (event.status === "paused" || event.floor === event.agent || frame.person) return;
    const names = frame.seats.map((seat) => seat.row.name);
    const back = names.indexOf(event.floor);
    this.#seat(frame, back < 0 ? [...names.slice(0, -1), event.floor] : names.slice(0, back + 1), event);
  }
}
