// What a person has typed and not yet sent. It outlasts a change of page and a reload, and ends with the tab.

const PREFIX = `segue draft ${new URL("..", import.meta.url).pathname} `;
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const drafts = new Map();

export const recall = (name) => JSON.parse(sessionStorage.getItem(PREFIX + name));

export function remember(name, value) {
  try {
    if (value) sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
    else sessionStorage.removeItem(PREFIX + name);
  } catch {
    // The tab's storage is full. The text is still on the page.
  }
}

/** The next person at this tab must not find the last one's words. */
export function claimDrafts(caller) {
  if (recall("caller") !== caller) {
    for (const name of Object.keys(sessionStorage)) if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
  }
  remember("caller", caller);
}

/** One conversation's message in the writing, and those on their way. Files last until a reload. */
class Draft {
  text = "";
  files = [];
  /** It outlasts a failed attempt, so that trying again cannot send the message twice. */
  key = newKey();
  /** What the app had set with a message that is being edited. */
  state = undefined;
  error = "";
  /** Messages that the journal does not show yet, oldest first. */
  outbox = [];
  /** By the `seq` that ended it, streamed text that was never stored. */
  unfinished = new Map();
  onChange = () => {};

  constructor(id) {
    this.id = id;
    this.#takeBack((recall(`message ${id}`) ?? []).map((message) => ({ ...message, files: [] })));
  }

  edit(changes) {
    Object.assign(this, { key: newKey(), error: "" }, changes);
    this.#changed();
  }

  /** The conversation has got its id. */
  rename(id) {
    remember(`message ${this.id}`, null);
    drafts.delete(this.id);
    drafts.set((this.id = id), this);
    this.#changed();
  }

  /** Forget the messages whose keys the journal has. */
  arrived(keys) {
    if (!keys.has(this.key) && !this.outbox.some((message) => keys.has(message.key))) return;
    this.outbox = this.outbox.filter((message) => !keys.has(message.key));
    this.edit(keys.has(this.key) ? { text: "", files: [] } : { key: this.key });
  }

  /** Send after those before it. If one fails, it and those behind it go back into the box. */
  send(deliver, options) {
    const message = { text: this.text, files: this.files, key: this.key, state: this.state, ...options };
    const before = this.outbox.at(-1)?.sent;
    this.outbox.push(message);
    message.sent = Promise.resolve(before).then(async () => {
      if (!this.outbox.includes(message)) return;
      try {
        await deliver(message);
        message.stored = true;
      } catch (error) {
        if (!this.outbox.includes(message)) return; // Only the reply was lost.
        this.#takeBack([...this.outbox.splice(this.outbox.indexOf(message)), this]);
        this.error = error.message;
      }
      this.#changed();
    });
    this.edit({ text: "", files: [], state: undefined });
  }

  #takeBack(messages) {
    const kept = messages.filter((message) => message.text || message.files.length);
    const [text, files] = [kept.map((message) => message.text).filter(Boolean).join("\n"), kept.flatMap((message) => message.files)];
    Object.assign(this, { text, files, key: kept.length === 1 ? kept[0].key : newKey(), state: kept[0]?.state });
  }

  #changed() {
    const unsent = [...this.outbox, this].filter((message) => message.text && !message.stored);
    remember(`message ${this.id}`, unsent.length > 0 && unsent.map(({ text, key }) => ({ text, key })));
    this.onChange();
  }
}

/** With no id, that of the conversation which is yet to start. */
export function draftOf(id = "") {
  if (!drafts.has(id)) drafts.set(id, new Draft(id));
  return drafts.get(id);
}
