// The buttons and forms with which a caller settles one pause.

import { button, fill, h } from "./dom.js";
import { recall, remember } from "./drafts.js";
import { editable, parse } from "./format.js";
import { asValue, schemaForm } from "./schema.js";
import { disarm, isAimed } from "./steady.js";

function asObject(text) {
  let value;
  try {
    value = parse(text);
  } catch (error) {
    throw new Error(`This is not valid JSON: ${error.message}`, { cause: error });
  }
  if (value === null || typeof value !== "object" || Array.isArray(value)) throw new Error("The arguments must be a JSON object.");
  return value;
}

/** The second steps. One with a `label` takes some text, of which `body` makes the request. */
const FORMS = {
  edit: {
    label: "Arguments, which replace them all", start: (pause) => editable(pause.arguments), code: true,
    press: "Approve as edited", verb: "approve", body: (text) => ({ arguments: asObject(text) }),
  },
  reject: { label: "Reason (optional). The agent is told.", press: "Reject", danger: true, verb: "reject", body: (reason) => ({ reason }) },
  happened: {
    label: "Its result (optional). The agent is told.",
    press: "Record", verb: "resolve", body: (text) => ({ outcome: "happened", result: asValue(text) || null }),
  },
  again: {
    warning: "If the first run had its effect, a second one repeats it. Check that before you go on.",
    press: "Yes, run it again", danger: true, verb: "resolve", body: () => ({ outcome: "run_again" }),
  },
  fail: { label: "What went wrong (optional). The agent is told.", press: "Fail the call", danger: true, verb: "reject", body: (reason) => ({ reason }) },
};

function awaited({ kind, hold, approved_by }) {
  if (kind === "external") return "its result";
  return kind === "question" && !hold ? "the user" : approved_by?.length ? "another approver" : "a reviewer";
}

export class Decisions {
  form = h("div.form");
  actions = h("div.actions");
  #typed;

  /** `decide(verb, body)` sends a decision, where `body` makes its request, or throws. */
  constructor(pause, decide) {
    Object.assign(this, { pause, decide });
    this.#typed = recall(`pause ${pause.id}`) ?? { open: "", texts: {} };
  }

  get hasText() {
    const typed = this.#typed.texts[this.#typed.open];
    return this.#typed.open === "answer" ? Object.values(typed ?? {}).some(Boolean) : Boolean(typed);
  }

  offer() {
    const may = (verb) => this.pause.verbs.includes(verb);
    if (may("answer") || this.#typed.open) return this.#show(this.#typed.open || "answer");
    const opens = (label, name) => button("", label, () => this.#open(name));
    fill(this.form);
    fill(
      this.actions,
      may("approve") && [this.#decides(".primary", "Approve", "approve", () => ({})), opens("Edit…", "edit")],
      may("reject") && opens("Reject…", "reject"),
      may("resolve") && [
        opens("It happened…", "happened"),
        this.#decides("", "It did not happen", "resolve", () => ({ outcome: "did_not_happen" })),
        opens("Run it again", "again"),
      ],
      !may("approve") && !may("resolve") &&
        h("p.muted", {}, `This waits for ${awaited(this.pause)}.`),
    );
    disarm(this.actions);
  }

  /** Take the buttons away. Text that was not sent stays, with the focus if it has it. */
  close(wasSent) {
    if (wasSent) this.#keep({ open: "", texts: {} });
    if (!this.hasText) fill(this.form);
    else if (!this.form.firstChild) this.#show(this.#typed.open);
    fill(this.actions);
  }

  #keep(typed) {
    this.#typed = typed;
    remember(`pause ${this.pause.id}`, Object.keys(typed.texts).length > 0 && typed);
  }

  #decides(spec, label, verb, body) {
    return button(`${spec}.decides`, label, (click) => isAimed(click) && this.decide(verb, body));
  }

  #open(name) {
    this.#keep({ ...this.#typed, open: name });
    this.offer();
    (this.form.querySelector("textarea, input, select") ?? this.actions.querySelector("button:not(.decides)")).focus();
  }

  /** The form for an answer, which is all that a question or an external call offers. */
  #ask() {
    const [isCall, answer] = [this.pause.kind === "external", { ...this.#typed.texts.answer }];
    const keep = () => this.#keep({ open: "answer", texts: { ...this.#typed.texts, answer } });
    const { element, read } = schemaForm(this.pause.schema ?? {}, isCall ? "Its result" : "Your answer", answer, keep);
    const confirm = this.#decides(".primary", isCall ? "Give the result" : "Answer", "answer", () => ({ value: read() }));
    element.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && confirm.isConnected && confirm.click());
    fill(this.form, element);
    fill(this.actions, confirm, isCall && button("", "It failed…", () => this.#open("fail")));
    disarm(this.actions);
  }

  #show(name) {
    if (name === "answer") return this.#ask();
    const { label, warning, start, code, press, danger, verb, body } = FORMS[name];
    const text = this.#typed.texts[name] ?? start?.(this.pause) ?? "";
    const confirm = this.#decides(danger ? ".danger" : ".primary", press, verb, () => body(input.value));
    const oninput = () => this.#keep({ open: name, texts: { ...this.#typed.texts, [name]: input.value } });
    const onkeydown = (event) => {
      if (!confirm.isConnected) return;
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) confirm.click();
      if (event.key === "Escape") this.#open("");
    };
    const rows = Math.min(text.split("\n").length + 1, 14);
    const input = h("textarea", { class: code && "code", rows, spellcheck: "false", oninput, onkeydown }, text);
    fill(this.form, label ? h("label.field", {}, label, input) : h("p.warning", { role: "alert" }, warning));
    fill(this.actions, confirm, button(".quiet", "Back", () => this.#open("")));
    disarm(this.actions);
  }
}
