// Values as people read them.

import { button, fill, h } from "./dom.js";

const UNSEEN = /(?![ \n])[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]/gu;
// What prose needs in order to be read: tabs, line ends, wider spaces, and the joiners inside an emoji or a word of a
// script that has them.
const NEEDED = /[\t\p{Zs}]|\r\n|(?<=\p{Emoji})\ufe0f|(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}]\ufe0f?)\u200d(?=\p{Extended_Pictographic})|(?<=(?!\p{Script=Latin})[\p{L}\p{M}])[\u200c\u200d](?=\p{L})/uy;
const UNSEEN_OR_AT_AN_END = new RegExp(`(${UNSEEN.source}|^[ \\n]|[ \\n]$)`, "u");
const LONG = 4000;

const escape = (found) => `\\u{${found.codePointAt(0).toString(16)}}`;

/** Prose, in which what could hide or reorder text is shown as an escape. */
export const visible = (text) =>
  String(text).replace(UNSEEN, (found, at, whole) => ((NEEDED.lastIndex = at), NEEDED.test(whole) ? found : escape(found)));

/** A value that a person may approve. Every invisible character is a marked escape, which no typed text can pass for. */
export const exact = (text) =>
  text.split(UNSEEN_OR_AT_AN_END).map((piece, i) => (i % 2 ? h("mark", { title: "An invisible character" }, escape(piece)) : piece));

/** JSON to edit, with its invisible characters in JSON's own escapes. */
export const editable = (value) =>
  pretty(value).replace(UNSEEN, (found) => found.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join(""));

export const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

export const count = (number, word) => `${number.toLocaleString()} ${word}${number === 1 ? "" : "s"}`;

export const textOf = (content = "") =>
  typeof content === "string" ? content : content.flatMap((part) => part.text ?? []).join("\n");

export const filesOf = (content = "") => (typeof content === "string" ? [] : content.filter((part) => part.digest));

/** JSON whose numbers keep their digits, where a double would change them: an account number must not be rounded. */
export function parse(text) {
  if (!JSON.rawJSON || !/(?<![\d.])\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value,
  );
}

export const pretty = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** Text that may be JSON, indented if it is. */
export function indented(text) {
  try {
    return /^[[{]/.test(text) ? pretty(parse(text)) : text;
  } catch {
    return text;
  }
}

export const clock = (at) => new Date(at * 1000).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

export const moment = (at) => new Date(at * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function ago(at) {
  const minutes = Math.floor((Date.now() / 1000 - at) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(at * 1000).toLocaleDateString([], { dateStyle: "medium" });
}

/** How long it has been since `at`. */
export function waited(at) {
  const minutes = Math.floor((Date.now() / 1000 - at) / 60);
  if (minutes < 60) return minutes < 1 ? "under a minute" : `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : count(Math.floor(minutes / 1440), "day");
}

export const duration = (seconds) => (seconds < 1 ? `${Math.max(1, Math.round(seconds * 1000))} ms` : `${seconds.toFixed(1)} s`);

/** An element of text. A long one starts folded, since laying out megabytes would freeze the page. */
export function passage(spec, text, shown = visible, length = LONG) {
  const element = h(spec, { dir: spec.startsWith("pre") ? null : "auto" });
  if (text.length <= length) return fill(element, shown(text));
  const more = button(".link", `Show all ${count(text.length, "character")}`, () => fill(element, shown(text)));
  return fill(element, shown(text.slice(0, length)), "… ", more);
}

const isRecord = (value) => value?.constructor === Object && Object.keys(value).length > 0;

function field(value, depth) {
  const records = Array.isArray(value) ? value : [value];
  if (depth < 3 && records.length > 0 && records.length <= 30 && records.every(isRecord)) {
    return h("dd.nested", {}, records.map((record) => fields(Object.entries(record), depth + 1)));
  }
  const flat = Array.isArray(value) && value.every((item) => typeof item !== "object");
  return passage("dd", flat ? `[${value.map((item) => JSON.stringify(item)).join(", ")}]` : pretty(value) || '""', exact);
}

/** Names and their values, as a list. */
export const fields = (entries, depth = 0) =>
  h("dl.fields", {}, entries.map(([name, value]) => [h("dt", {}, exact(name)), field(value, depth)]));

const STATUS = { done: "Idle", running: "Running", paused: "Waiting", stopped: "Stopped", failed: "Failed", cancelled: "Cancelled" };

/** What a conversation's row says of it, as a class and words. */
export function statusOf({ status, operator, waiting, tasks }) {
  if (operator || waiting) return ["person", operator ? `With ${cut(visible(operator), 16)}` : "Needs a person"];
  return status === "done" && tasks ? ["delegate", count(tasks, "task")] : [status, STATUS[status]];
}

export const statusBadge = (row) => h("span.badge", { class: statusOf(row)[0] }, statusOf(row)[1]);
