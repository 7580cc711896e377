// What a person has typed and not yet sent. It outlasts a change of page and a reload, and ends with the tab.

const PREFIX = `segue draft ${new URL("..", import.meta.url).pathname} `;
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const drafts = new Map();
/** A tab's storage holds about five million characters. */
const KEPT_BYTES = 2 ** 20;
const KEPT_REPLIES = 20;

export const recall = (name) => JSON.parse(sessionStorage.getItem(PREFIX + name));

export function remember(name, value) {
  try {
    if (value) sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
    else sessionStorage.removeItem(PREFIX + name);
  } catch {
    // The tab's storage is full. Words come before files, and what does not fit is still on the page.
    const other = Object.keys(sessionStorage).find((key) => key.startsWith(`${PREFIX}files `));
    if (!other) return;
    sessionStorage.removeItem(other);
    remember(name, value);
  }
}

const labelOf = ({ name, size, lastModified }) => `${size} ${lastModified} ${name}`;
const packed = async (file) => ({
  label: labelOf(file), name: file.name, type: file.type, lastModified: file.lastModified,
  data: btoa(Array.from(new Uint8Array(await file.arrayBuffer()), (byte) => String.fromCharCode(byte)).join("")),
});
const unpacked = ({ name, data, type, lastModified }) => new File([Uint8Array.from(atob(data), (each) => each.charCodeAt(0))], name, { type, lastModified });

/** The next person at this tab must not find the last one's words. */
export function claimDrafts(caller) {
  if (recall("caller") !== caller) {
    for (const name of Object.keys(sessionStorage)) if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
  }
  remember("caller", caller);
}

/** One conversation's message in the writing, and those on their way. */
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
  onChange = () => {};
  /** By the `seq` of the event that ended it, streamed text that was never stored. */
  #unfinished;
  #keptFiles = [];

  constructor(id) {
    this.id = id;
    this.#unfinished = new Map(recall(`unfinished ${id}`));
    const stored = new Map(recall(`files ${id}`)?.map((file) => [file.label, file]));
    const messages = recall(`message ${id}`) ?? [];
    const restored = ({ files = [] }) => files.filter(({ label }) => stored.has(label)).map(({ label }) => unpacked(stored.get(label)));
    this.#takeBack(messages.map((message) => ({ ...message, files: restored(message) })));
    this.#keptFiles = this.files;
    const lost = messages.flatMap(({ files = [] }) => files).filter(({ label }) => !stored.has(label));
    if (lost.length) this.error = `The reload did not keep ${lost.map(({ name }) => name).join(", ")}. Attach ${lost.length > 1 ? "them" : "it"} again.`;
  }

  /** The streamed text that `event` cut off, which is `reply` if it does so now. */
  cutOffBy(event, reply) {
    if (reply) this.#keepUnfinished(this.#unfinished.set(event.seq, { ...reply, at: event.at }));
    const kept = this.#unfinished.get(event.seq);
    return kept?.at === event.at ? kept : null; // A deleted conversation's id may be used again.
  }

  /** What was erased must leave the tab too. */
  forget(event) {
    if (this.#unfinished.delete(event.seq)) this.#keepUnfinished(this.#unfinished);
  }

  #keepUnfinished(replies) {
    remember(`unfinished ${this.id}`, replies.size > 0 && [...replies].slice(-KEPT_REPLIES));
  }

  edit(changes) {
    Object.assign(this, { key: newKey(), error: "" }, changes);
    this.#changed();
  }

  /** The conversation has got its id. */
  rename(id) {
    for (const what of ["message", "files"]) remember(`${what} ${this.id}`, null);
    this.#keptFiles = [];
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
    const unsent = [...this.outbox, this].filter((message) => (message.text || message.files.length) && !message.stored);
    const named = (file) => ({ name: file.name, label: labelOf(file) });
    remember(`message ${this.id}`, unsent.length > 0 && unsent.map(({ text, key, files }) => ({ text, key, files: files.map(named) })));
    this.#keepFiles(unsent.flatMap((message) => message.files));
    this.onChange();
  }

  async #keepFiles(files) {
    if (files.length === this.#keptFiles.length && files.every((file, index) => file === this.#keptFiles[index])) return;
    this.#keptFiles = files;
    let room = KEPT_BYTES;
    const small = files.filter((file) => file.size <= room && (room -= file.size) >= 0);
    const read = await Promise.all(small.map(packed)).catch(() => []); // Sending tells of a file that cannot be read.
    if (this.#keptFiles === files) remember(`files ${this.id}`, read.length > 0 && read);
  }
}

/** With no id, that of the conversation which is yet to start. */
export function draftOf(id = "") {
  if (!drafts.has(id)) drafts.set(id, new Draft(id));
  return drafts.get(id);
}
