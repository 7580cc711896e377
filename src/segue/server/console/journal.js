// A conversation's events, folded into what the chat shows. Each event costs the same, however many came before.

import { textOf } from "./format.js";
import { Lanes } from "./lanes.js";

const WORK = new Set(["tool", "delegate"]);
const VERDICTS = {
  approved: "approved",
  rejected: "rejected",
  answered: "answered",
  happened: "confirmed the effect of",
  did_not_happen: "ruled out the effect of",
  run_again: "asked for another run of",
};
const RUNGS = {
  retry: () => "and tries again",
  human: () => "so a person is asked",
  take_back: (sender) => `so ${sender} takes the floor back`,
};
const OFFLINE = /\n\n\((offline: [^()\n]+)\)$/;

export class Journal {
  events = [];
  /** What the chat shows. An item's `stamp` grows whenever it changes. */
  items = [];
  calls = new Map();
  /** By the `seq` of a model call, its reply, and the other way round. */
  partners = new Map();
  lanes = new Lanes();
  draft = null;
  usage = { calls: 0, tokens: 0, usd: 0 };
  #pauses = new Map();
  #asking = new Map();
  #said = "";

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

  #asked(id) {
    const paused = this.#pauses.get(id);
    if (paused?.pause.kind === "question") this.#push("agent", paused, { content: paused.pause.reason });
  }

  _received(event) {
    this.#asked(event.answers);
    this.#push("user", event, { content: event.content });
  }

  _began() {
    this.#said = "";
  }

  _asked(event) {
    this.usage.calls++;
    this.#asking.set(event.frame, event);
    if (!event.frame) this.draft = null;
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
    if (!event.frame) this.draft = null;
    if (!event.frame && event.text && !event.correction) {
      this.#said = event.text;
      // The stand-in signs each of its replies, and that reads better beside the agent's name.
      const signed = this.partners.get(event.seq)?.model === "offline" && event.text.match(OFFLINE);
      this.#push("agent", event, signed ? { content: event.text.slice(0, signed.index), tag: signed[1] } : { content: event.text });
    }
    for (const call of event.calls ?? []) this.#open(event, call);
  }

  _withheld(event) {
    this.#note(event, "alert", `The model of ${event.agent} refused an attachment, and goes on without it`);
  }

  _routed(event) {
    if (event.call) this.#open(event, { ...event.call, routed: true });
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
  }

  _settled(event) {
    const call = this.calls.get(event.call);
    // A flow that is tried again gets the result of a step that had its effect, and nothing starts.
    const reused = call?.step && call.seq === call.made && (!event.error || event.ran || event.unknown);
    this.#update(event.call, { state: event.error ? "error" : "done", result: event, reused, ...(reused && { seq: event.seq }) });
  }

  _paused(event) {
    this.#pauses.set(event.pause.id, event);
    this.#update(event.call, { state: "paused", seq: event.seq });
  }

  _decided(event) {
    this.#asked(event.pause);
    this.#update(event.call, event.arguments ? { state: "open", arguments: event.arguments } : { state: "open" });
    const what = event.verdict === "answered" ? "" : ` ${this.calls.get(event.call)?.name ?? "a call"}`;
    const words = event.verdict === "happened" ? "" : textOf(event.content);
    const text = `${event.by} ${VERDICTS[event.verdict]}${what}${event.arguments ? ", edited" : ""}`;
    this.#note(event, event.verdict === "rejected" ? "cross" : "check", words ? `${text}: ${words}` : text);
  }

  _moved(event) {
    const routed = this.calls.get(event.call)?.routed;
    if (!event.frame) this.#push("move", event, { move: event.status ? "return" : event.move, to: event.to, routed });
  }

  _guarded(event) {
    if (event.verdict === "pass") return;
    this.#note(event, "alert", `A guard ${event.verdict === "block" ? "blocked" : "rewrote"} the ${event.stage}`);
  }

  _ended(event) {
    this.draft = null;
    if (event.status === "paused") return;
    if (event.content && event.content !== this.#said) this.#push("agent", event, { content: event.content });
    if (event.status === "done" && event.reason) this.#note(event, "alert", `Incomplete: ${event.reason}`);
    if (event.status === "done") return;
    const text = event.status === "cancelled" ? "The turn was cancelled" : `The turn ${event.status}: ${event.reason}`;
    this.#note(event, "alert", text, event.status === "failed" ? "error" : "");
  }

  _resumed(event) {
    this.#note(event, "handoff", "The turn was resumed");
  }

  _forked(event) {
    this.#note(event, "fork", `Forked from ${event.source}`);
  }

  _redacted(event) {
    this.#note(event, "alert", `${event.seq - 1} earlier events were redacted${event.by ? ` by ${event.by}` : ""}`);
  }
}
