// The server's API. The token lives as long as the tab, and travels in a header alone.

import { parse } from "./format.js";

const BASE = new URL("../v1/", import.meta.url);
const TOKEN = `segue token ${BASE.pathname}`;
const SILENT_MS = 45_000;

/** Tells of `reachable`, `unreachable`, `unauthorized`, and `changed` after any verb. */
export const server = new EventTarget();

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export const setToken = (token) => (token ? sessionStorage.setItem(TOKEN, token) : sessionStorage.removeItem(TOKEN));

export const pathOf = (id, rest = "") => `conversations/${encodeURIComponent(id)}${rest}`;

export const linkTo = (id) => `#/c/${encodeURIComponent(id)}`;

const failure = (status, message) => Object.assign(new Error(message[0].toUpperCase() + message.slice(1)), { status });

export async function request(path, { headers = {}, ...options } = {}) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  let response;
  try {
    response = await fetch(new URL(path, BASE), { headers, ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    server.dispatchEvent(new Event("unreachable"));
    throw failure(0, "The server cannot be reached. Try again in a moment.");
  }
  server.dispatchEvent(new Event(response.status > 501 ? "unreachable" : "reachable"));
  if (response.ok) return response;
  if (response.status === 401) server.dispatchEvent(new Event("unauthorized"));
  const body = await response.json().catch(() => null);
  throw failure(response.status, body?.error?.message || `The server answered ${response.status}.`);
}

export const get = async (path, signal) => parse(await (await request(path, { signal })).text());

export async function post(path, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    return parse(await (await request(path, options)).text());
  } finally {
    server.dispatchEvent(new Event("changed"));
  }
}

/** Pages of conversations, from the latest on. */
export async function listed(query, pages) {
  const rows = [];
  let next = "";
  do {
    const page = await get(`conversations?${query}&before=${encodeURIComponent(next)}`);
    rows.push(...page.conversations);
    next = page.next;
  } while (next && --pages);
  return { rows, more: Boolean(next) };
}

/** Read one connection's events. EventSource cannot send a header, so this reads the stream itself.
 * An event that has a name and no kind gets its name as its kind. */
export async function watch(id, after, signal, onOpen, onEvent) {
  const response = await request(pathOf(id, "/watch"), { signal, headers: { "Last-Event-ID": after } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  onOpen();
  for (let rest = ""; ; ) {
    const watchdog = setTimeout(() => reader.cancel(), SILENT_MS);
    const { value, done } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    rest += value;
    if (!value.includes("\n")) continue;
    const frames = rest.split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const start = frame.indexOf("data: ");
      if (start >= 0) onEvent({ kind: frame.match(/^event: (\w+)/)?.[1], ...parse(frame.slice(start + 6)) });
    }
  }
}
