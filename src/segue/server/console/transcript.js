// What a confined caller's chat shows: the lines of the transcript, and their own pauses. It stands in for a journal.

import { Background } from "./background.js";
import { placeOf } from "./journal.js";
import { GONE } from "./outcomes.js";
import { isText } from "./schema.js";

const ASSISTANT = "Assistant";

/** The question is a line already, and the box below it takes the answer. */
const needsNoCard = (pause, pending) =>
  pending.length === 1 && !pause.task && (pause.takes_message || pause.tool === "ask_user") && isText(pause.schema);

export class Transcript {
  static page = "transcript";
  events = [];
  items = [];
  closings = new Map();
  keys = new Set();
  background = new Background();
  draft = null;
  /** The `seq` of the last line. */
  cursor = 0;
  turns = 0;
  forkedAt = 0;
  #writing;
  #carded = new Set();

  constructor(writing) {
    this.#writing = writing;
  }

  load({ lines }) {
    for (const line of lines) this.#line(line);
  }

  add(event) {
    if (event.kind === "delta") this.draft = { agent: ASSISTANT, text: (this.draft?.text ?? "") + event.text };
    if (event.kind === "turn" && event.status !== "running") this.#breakOff(event);
    if (event.kind !== "line" || event.seq <= this.cursor) return;
    // A line has no key, so a message on its way is known by its text.
    const sent = event.role === "user" && this.#writing.outbox.find((message) => !this.keys.has(message.key) && message.text.trim() === event.text.trim());
    if (sent) this.keys.add(sent.key);
    this.#line(event);
  }

  missed() {}

  /** Give each open pause its card, and close those that the row has lost. */
  follow({ pending }) {
    for (const message of this.#writing.outbox) if (message.stored) this.keys.add(message.key);
    const open = new Set(pending.map((pause) => placeOf(pause.id)));
    for (const place of this.#carded) if (!open.has(place)) this.closings.set(place, GONE);
    for (const pause of pending.filter((each) => !this.#carded.has(placeOf(each.id)) && !needsNoCard(each, pending))) {
      this.#carded.add(placeOf(pause.id));
      this.#insert({ type: "pause", seq: placeOf(pause.id), pause });
    }
  }

  /** The row and the stream come by different ways. A question's line goes before its card, whichever comes first. */
  #insert(item) {
    const before = this.items.findLastIndex((other) => other.seq < item.seq || (other.seq === item.seq && other.type !== "pause"));
    this.items.splice(before + 1, 0, item);
  }

  #line({ seq, at, role, author, parts }) {
    this.#insert({ type: role, seq, at, agent: ASSISTANT, by: author, content: parts, streamed: Boolean(this.draft), isFixed: true });
    if (role === "agent") this.draft = null;
    this.cursor = seq;
  }

  #breakOff({ status }) {
    if (this.draft && ["cancelled", "failed"].includes(status)) {
      this.#insert({ type: "agent", seq: this.cursor, at: Date.now() / 1000, agent: ASSISTANT, content: this.draft.text, streamed: true, tag: "cut off" });
    }
    this.draft = null;
  }
}
