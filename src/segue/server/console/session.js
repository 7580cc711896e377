// One open conversation: its journal and its row, kept current through dropped connections and server restarts.

import { get, pathOf, post, server, watch } from "./api.js";
import { draftOf } from "./drafts.js";
import { contentOf } from "./files.js";
import { Journal } from "./journal.js";
import { Transcript } from "./transcript.js";

const CHANGES_THE_ROW = new Set([
  "received", "began", "resumed", "cancelled", "ended", "paused", "decided", "endorsed", "taken", "released", "posted", "fired", "dropped",
  "reported", "line", "turn",
]);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Session {
  row = null;
  error = null;
  loading = false;
  #closed = new AbortController();
  #stale = false;
  #refreshing = false;

  constructor(id, me, onChange, onStarted) {
    Object.assign(this, { id, onChange, onStarted, Fold: me.confined ? Transcript : Journal });
    this.draft = draftOf(id);
    this.journal = new this.Fold(this.draft);
    if (id) this.#load();
  }

  close() {
    this.#closed.abort();
    this.draft.onChange = () => {};
  }

  /** Whether that caller may act as its user. */
  isOf(me) {
    return this.row?.owner === me.name || me.rights.includes("admin");
  }

  /** It is a fork from the middle of a turn, and has not gone on. */
  get isParked() {
    return this.row?.status === "stopped" && this.journal.events.findLast((event) => event.kind !== "extended")?.kind === "forked";
  }

  async #load() {
    this.loading = true;
    const journal = new this.Fold(this.draft);
    try {
      const row = await get(pathOf(this.id, "/summary"), this.#closed.signal);
      for (let page = { more: true }; page.more; ) {
        page = await get(pathOf(this.id, `/${this.Fold.page}?limit=5000&after=${journal.cursor}`), this.#closed.signal);
        journal.load(page);
      }
      journal.follow?.(row);
      Object.assign(this, { row, journal, error: null });
      this.#follow(() => {});
    } catch (error) {
      if (this.#closed.signal.aborted) return;
      this.error = error;
      if (!error.status || error.status > 428) sleep(2000).then(() => this.#load());
    }
    this.loading = false;
    this.onChange();
  }

  async #follow(onOpen) {
    for (let wait = 250; !this.#closed.signal.aborted && !this.error; wait = Math.min(wait * 2, 4000)) {
      // A browser allows a host six connections, so a tab that nobody looks at gives its own up.
      const connection = (this.connection = new AbortController());
      const signal = AbortSignal.any([connection.signal, this.#closed.signal]);
      document.addEventListener("visibilitychange", () => document.hidden && connection.abort(), { signal });
      const opened = () => {
        wait = 250;
        onOpen();
        if (this.row) this.refresh();
      };
      if (!document.hidden) {
        await watch(this.id, this.journal.cursor, signal, opened, (event) => this.#hear(event)).catch(() => {});
      }
      connection.abort();
      onOpen();
      this.journal.missed();
      await sleep(document.hidden ? (wait = 250) : wait);
    }
    onOpen();
  }

  /** A new conversation is stored, which its first event or the reply to its first message may be the first to say. */
  #started() {
    if (this.draft.id) return;
    this.draft.rename(this.id);
    this.onStarted();
  }

  /** What was erased must leave the screen too. */
  #readAgain() {
    this.journal = new this.Fold(this.draft);
    this.connection?.abort();
  }

  #hear(event) {
    if (event.kind === "fault") return;
    if (event.kind === "redacted" && this.journal.events.some((held) => held.kind !== "erased" && held.seq === event.seq - 1)) {
      return this.#readAgain();
    }
    this.#started();
    this.journal.add(event);
    if (CHANGES_THE_ROW.has(event.kind)) this.refresh();
    this.onChange();
  }

  /** The row says what is pending, and what this caller may do about it. */
  async refresh() {
    this.#stale = true;
    if (this.#refreshing || !this.id) return;
    this.#refreshing = true;
    while (this.#stale) {
      this.#stale = false;
      try {
        const row = await get(pathOf(this.id, "/summary"), this.#closed.signal);
        if (row.updated !== this.row?.updated) server.dispatchEvent(new Event("changed"));
        // No line tells of a redaction, but the conversation then counts as created anew.
        if (this.Fold === Transcript && this.row && row.created !== this.row.created) this.#readAgain();
        this.row = row;
        this.journal.follow?.(row);
      } catch (error) {
        if (error.status === 404 && this.row) this.error = error;
      }
      this.onChange();
      if (this.#stale) await sleep(100);
    }
    this.#refreshing = false;
  }

  async send(message) {
    const content = await contentOf(message);
    if (!this.id) {
      this.id = (await post("conversations")).id;
      await new Promise((opened) => this.#follow(opened)); // so that the first reply is streamed too
    }
    await post(pathOf(this.id, "/messages?wait=false"), { content, key: message.key, state: message.state, on_busy: message.on_busy });
    this.#started();
  }
}
