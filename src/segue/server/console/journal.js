// A conversation's events, folded into what the chat shows. Each event costs the same, however many came before.
//
// An event of the kind `k` goes to the method `_k`, if there is one. That may push an item, which chat.js draws by its type.

import { Background } from "./background.js";
import { filesOf, moment } from "./format.js";
import { Lanes } from "./lanes.js";
import { sentenceOf } from "./outcomes.js";

const WORK = new Set(["tool", "delegate"]);
const RUNGS = {
  retry: () => "and tries again",
  human: () => "so a person is asked",
  take_back: (sender) => `so ${sender} takes the floor back`,
};
const REPORTS = { done: "is done", failed: "failed", cancelled: "was cancelled" };
const OFFLINE = /\n\n\((offline: [^()\n]+)\)$/;
const GAP = " […] ";

/** The `seq` of the event that raised a pause. A fork gives its pauses new ids, which end as the old ones do. */
export const placeOf = (id) => Number(id.split("-").at(-1));

export class Journal {
  /** The route that gives its pages. */
  static page = "events";
  events = [];
  /** What the chat shows. An item's `stamp` grows whenever it changes. */
  items = [];
  calls = new Map();
  /** By the `seq` of a model call, its reply, and the other way round. */
  partners = new Map();
  lanes = new Lanes();
  background = new Background();
  /** While a person has the floor: the seat's `reason`, and the `operator` once there is one. */
  person = null;
  /** What reached the latest turn besides its own message: whether it was `steered`, and the senders of `notices`. */
  news = { steered: false, notices: new Set() };
  draft = null;
  usage = { calls: 0, tokens: 0, usd: 0 };
  /** By a pause's place, the event that closed it last. */
  closings = new Map();
  /** The keys of the messages. */
  keys = new Set();
  turns = 0;
  forkedAt = 0;
  #waiting = new Set();
  #unread = [];
  #writing;
  #abstained = null;
  #replies = new Map();
  #asking = new Map();
  #said = "";
  #endorsed = new Map();

  constructor(writing) {
    this.#writing = writing;
  }

  get cursor() {
    return this.events.length;
  }

  load({ events }) {
    for (const event of events) this.add(event);
  }

  add(event) {
    event.path ??= [];
    event.frame ??= "";
    event.agent = event.path.at(-1) ?? "";
    if (event.kind === "delta") {
      if (!event.frame) this.draft = { agent: event.agent, text: (this.draft?.text ?? "") + event.text };
      return;
    }
    if (event.seq !== this.events.length + 1) return;
    this.events.push(event);
    this[`_${event.kind}`]?.(event);
    this.background.add(event);
    this.lanes.add(event, this.calls.get(event.call?.id ?? event.call));
  }

  #push(type, event, more) {
    const item = { type, seq: event.seq, at: event.at, agent: event.agent, stamp: 0, ...more };
    this.items.push(item);
    return item;
  }

  #note(event, icon, text, tone = "") {
    this.#push("note", event, { icon, text, tone });
  }

  #open(event, made) {
    const call = { ...made, kind: made.kind ?? "tool", seq: event.seq, made: event.seq, state: "open" };
    this.calls.set(call.id, call);
    if (event.frame || !WORK.has(call.kind)) return;
    const last = this.items.at(-1);
    call.item = last?.type === "work" ? last : this.#push("work", event, { calls: [] });
    call.item.calls.push(call);
    call.item.stamp++;
  }

  #update(id, changes) {
    const call = this.calls.get(id);
    if (call) Object.assign(call, changes);
    if (call?.item) call.item.stamp++;
  }

  #close(id, event) {
    this.closings.set(placeOf(id), event);
    this.#waiting.delete(placeOf(id));
  }

  /** Streamed text that no event will hold stays on the screen, and says so. */
  #breakOff(event, why = "cut off") {
    const kept = this.#writing.cutOffBy(event, this.draft);
    this.draft = null;
    if (kept) this.#push("agent", event, { agent: kept.agent, content: kept.text, streamed: true, tag: `${why}, and not stored` });
  }

  /** The connection was lost, and the pieces of text that come meanwhile are not sent again. */
  missed() {
    if (this.draft && !this.draft.text.endsWith(GAP)) this.draft.text += GAP;
  }

  _erased(event) {
    this.#writing.forget(event);
  }

  _received(event) {
    for (const id of event.answers ? [event.answers] : (event.withdraws ?? [])) this.#close(id, event);
    if (event.key) this.keys.add(event.key);
    const item = this.#push("user", event, { content: event.content, waits: event.held && !event.answers, tag: event.steers && "It steers the running turn." });
    if (!event.answers) this.#unread.push(item);
    if (event.steers || (event.held && this.person)) this.#read(this.#unread.splice(0));
    if (event.steers) this.news.steered = true;
    else if (!event.held) this.news = { steered: false, notices: new Set() };
  }

  #read(items) {
    for (const item of items) if (item.waits) Object.assign(item, { waits: false, stamp: item.stamp + 1 });
  }

  _began(event) {
    this.#said = "";
    this.turns++;
    this.#abstained = null;
    if (!event.woken) this.#read(this.#unread.splice(0, 1));
  }

  _asked(event) {
    this.usage.calls++;
    this.#asking.set(event.frame, event);
    if (!event.frame) this.#breakOff(event);
  }

  _summarized(event) {
    this.usage.tokens += (event.tokens?.input ?? 0) + (event.tokens?.output ?? 0);
    this.usage.usd += event.tokens?.usd ?? 0;
    const asked = this.#asking.get(event.frame);
    if (asked) this.partners.set(asked.seq, event).set(event.seq, asked);
    this.#asking.delete(event.frame);
  }

  _replied(event) {
    this._summarized(event);
    this.#replies.set(event.frame, event);
    const streamed = Boolean(this.draft);
    if (!event.frame && event.finish === "set_aside") this.#breakOff(event, "set aside");
    if (!event.frame && event.finish !== "error") this.draft = null;
    if (!event.frame && event.text && !event.correction) {
      this.#said = event.text;
      // The stand-in signs each of its replies, and that reads better beside the agent's name.
      const signed = this.partners.get(event.seq)?.model === "offline" && event.text.match(OFFLINE);
      this.#push("agent", event, { content: signed ? event.text.slice(0, signed.index) : event.text, tag: signed?.[1], streamed });
    }
    for (const call of event.calls ?? []) this.#open(event, call);
  }

  _withheld(event) {
    this.#note(event, "alert", `The model of ${event.agent} refused an attachment, and goes on without it`);
  }

  _routed(event) {
    if (event.call) this.#open(event, { ...event.call, routed: true });
    else this.#abstained = event;
  }

  _called(event) {
    this.#open(event, { ...event.call, step: true });
  }

  _climbed(event) {
    if (event.call) this.#open(event, event.call);
    this.#note(event, "return", `${event.agent} failed, ${RUNGS[event.rung]?.(event.name) ?? `so ${event.name} takes over`}`);
  }

  _started(event) {
    this.#update(event.call, { state: "running", seq: event.seq, started: event.at });
  }

  _delegated(event) {
    this._started(event);
    if (event.background && !event.frame) this.#note(event, "delegate", `The task ${event.task} began in the background`, "delegate");
  }

  _settled(event) {
    const call = this.calls.get(event.call);
    // A flow that is tried again gets the result of a step that had its effect, and nothing starts.
    const reused = call?.step && call.seq === call.made && (!event.error || event.ran || event.unknown);
    this.#update(event.call, { state: event.error ? "error" : "done", result: event, reused, ...(reused && { seq: event.seq }) });
    if (call?.paused && this.#waiting.delete(call.paused)) this.closings.set(call.paused, event);
    if (!event.frame && filesOf(event.content).length) this.#push("result", event, { event });
    for (const notice of event.posts ?? []) this._posted(event, notice);
  }

  _paused(event) {
    this.#waiting.add(event.seq);
    this.#push("pause", event, { pause: event.pause });
    this.#update(event.call, { state: "paused", seq: event.seq, paused: event.seq });
  }

  _endorsed(event) {
    this.#endorsed.set(event.pause, [...(this.#endorsed.get(event.pause) ?? []), event]);
    if (event.arguments) this.#update(event.call, { arguments: event.arguments });
  }

  _decided(event) {
    event.endorsed = this.#endorsed.get(event.pause);
    this.#close(event.pause, event);
    const call = this.calls.get(event.call);
    if (!call?.result) this.#update(event.call, { state: "open", decision: event, ...(event.arguments && { arguments: event.arguments }) });
    // The doubt that a cancel left has no card in the chat, since no event raised it.
    if (this.events[placeOf(event.pause) - 1]?.kind !== "paused") this.#note(event, "check", sentenceOf(event, call?.name ?? "a call"));
  }

  _moved(event) {
    const { routed, made } = this.calls.get(event.call) ?? {};
    event.cause = made ? this.events[made - 1] : this.#replies.get(event.frame);
    if (this.#abstained?.agent === event.agent && !event.frame) event.abstained = this.#abstained;
    if (!event.frame) this.#push("move", event, { move: event.status ? "return" : event.move, to: event.to, routed });
  }

  _guarded(event) {
    if (event.verdict === "pass") return;
    this.#note(event, "alert", `A guard ${event.verdict === "block" ? "blocked" : "rewrote"} the ${event.stage}`);
  }

  _cancelled(event) {
    for (const place of this.#waiting) this.closings.set(place, event);
    this.#waiting.clear();
    this.#read(this.#unread.filter((item) => !event.spared?.includes(item.seq)));
    this.#unread = this.#unread.filter((item) => event.spared?.includes(item.seq));
  }

  _ended(event) {
    this.#breakOff(event);
    if (event.status === "paused") return;
    if (event.content && event.content !== this.#said) this.#push("agent", event, { content: event.content });
    if (event.status === "done" && event.reason && !this.person) this.#note(event, "alert", `Incomplete: ${event.reason}`);
    if (event.status === "done") return;
    const text = event.status === "cancelled" ? "The turn was cancelled" : `The turn ${event.status}: ${event.reason}`;
    this.#note(event, "alert", text, event.status === "failed" ? "error" : "");
  }

  #notice(event, icon, heading, more) {
    this.#push("posted", event, { icon, heading, content: event.content, ...more });
  }

  _posted(event, notice = event) {
    if (notice.due) return this.#note(event, "clock", `${notice.by} set a timer for ${moment(notice.due)}${notice.if_silent ? ", unless the user writes first" : ""}`);
    this.news.notices.add(notice.by);
    this.#notice(event, "bell", `Notice from ${notice.by}`, { content: notice.content });
  }

  _fired(event) {
    this.news.notices.add(event.by);
    this.#notice(event, "clock", `Timer from ${event.by}`);
  }

  _dropped(event) {
    this.#note(event, "clock", event.by ? `${event.by} dropped a timer` : "A timer was dropped");
  }

  _steered(event) {
    if (!event.frame) this.#note(event, "delegate", `${event.agent} steered the task ${event.task}`, "delegate");
  }

  _recalled(event) {
    if (!event.frame) this.#note(event, "stop", `${event.by || event.agent} cancelled the task ${event.task}`);
  }

  _reported(event) {
    if (!event.frame) this.#notice(event, "delegate", `The task ${event.task} ${REPORTS[event.status]}`, { tone: event.status === "failed" ? "error" : "delegate" });
  }

  _imported(event) {
    const [by, said] = [event.author || event.role, { content: event.content, tag: "imported", at: event.said_at ?? event.at }];
    if (event.role === "note") this.#notice(event, "bell", `Note from ${event.author || event.by}`, said);
    else this.#push(event.role, event, { ...said, agent: by, by, isFixed: true });
  }

  _seated(event) {
    if (!event.frame) this.person = { reason: event.reason };
  }

  _taken(event) {
    const how = this.person?.operator ? `took the conversation from ${this.person.operator}` : this.person ? "claimed the conversation" : "took over";
    this.#note(event, "person", `${event.by} ${how}`, "person");
    for (const { pause } of this.person ? [] : [...this.#waiting].map((place) => this.events[place - 1])) {
      if (!pause.hold && !pause.task) this.#close(pause.id, event);
    }
    this.#read(this.#unread.splice(0));
    this.person = { ...this.person, operator: event.by };
  }

  _said(event) {
    if (event.key) this.keys.add(event.key);
    this.#push("person", event, { by: event.by, content: event.content });
  }

  _released(event) {
    this.person = null;
    if (!event.by) return this.#note(event, "person", "Nobody claimed the conversation in time", "person");
    this.#note(event, "person", `${event.by} released the conversation${event.to ? ` to ${event.to}` : ""}`, "person");
    if (event.note) this.#notice(event, "edit", `Note from ${event.by}`, { content: event.note, tone: "person", tag: "not shown to the user" });
  }

  _resumed(event) {
    this.#note(event, "handoff", "The turn was resumed");
  }

  _forked(event) {
    this.forkedAt = event.seq;
    this.#push("fork", event, { source: event.source });
  }

  _redacted(event) {
    this.#note(event, "alert", `${event.seq - 1} earlier events were redacted${event.by ? ` by ${event.by}` : ""}`);
  }
}
