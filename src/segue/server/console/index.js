// The latest conversations and how many pauses and users wait for this caller, read again every few seconds while the tab is in view.

import { get, listed, server } from "./api.js";

const EVERY_MS = 3000;

export class Index {
  recent = null;
  actionable = 0;
  queued = 0;
  error = null;
  #pages = 1;
  #round = 0;
  #timer = 0;

  constructor(me, onChange) {
    Object.assign(this, { me, onChange });
    server.addEventListener("changed", () => this.#after(150));
    document.addEventListener("visibilitychange", () => this.#after(0));
    this.#after(0);
  }

  more() {
    this.#pages++;
    this.#after(0);
  }

  #after(ms) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#read(), ms);
  }

  async #read() {
    if (document.hidden) return;
    const round = ++this.#round;
    const counts = [!this.me.confined && get("inbox?limit=0"), this.me.rights.includes("operate") && get("queue?limit=0")];
    const found = await Promise.all([listed("limit=50", this.#pages), ...counts]).then(
      ([recent, { actionable = 0 }, { total = 0 }]) => ({ recent, actionable, queued: total, error: null }),
      (error) => ({ error }),
    );
    if (round !== this.#round) return;
    Object.assign(this, found);
    this.onChange();
    this.#after(this.error ? 1000 : EVERY_MS * this.#pages);
  }
}
