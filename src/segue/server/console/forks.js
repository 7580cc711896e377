// Where to fork, so that the copy does what the person means.

import { linkTo, pathOf, post } from "./api.js";
import { draftOf } from "./drafts.js";
import { asFile } from "./files.js";
import { filesOf, textOf } from "./format.js";

export const EDIT = "Edit this message and try again";
const QUIET = new Set(["joined", "guarded", "concluded", "finished"]);

/** The first point from `seq` on at which no tool runs, since a fork must doubt any that does. */
function atRest(events, seq) {
  const running = new Set();
  for (const event of events) {
    if (event.kind === "started") running.add(event.call);
    if (event.kind === "settled") running.delete(event.call);
    if (event.seq >= seq && !running.size) return event.seq;
  }
  return seq;
}

/** The last event of the step that `event` is a part of. If only the turn's end is left, that goes with it. */
function endOfStep(journal, event) {
  const last = event.kind === "asked" ? journal.partners.get(event.seq) : journal.calls.get(event.call)?.result;
  const seq = atRest(journal.events, Math.max(event.seq, last?.seq ?? 0));
  const next = journal.events.find((later) => later.seq > seq && !QUIET.has(later.kind));
  return next?.kind === "ended" && next.status === "done" ? next.seq : seq;
}

const copy = async (session, at) => (await post(pathOf(session.id, "/fork"), { at })).id;

/** Fork from before a message, and put the message into the fork's box. */
async function editMessage(session, event, me) {
  const files = await Promise.all(filesOf(event.content).map((part) => asFile(session.id, part)));
  const id = await copy(session, event.seq - 1);
  draftOf(id).edit({ text: textOf(event.content), files, state: me.rights.includes("admin") ? event.state : undefined });
  return id;
}

/** The fork that suits `event`: its `label`, and `open`, which makes it and goes there. */
export function forkAt(session, event, me) {
  const way = (label, make) => ({ label, open: async () => (location.hash = linkTo(await make())) });
  if (event.kind === "received") return way(EDIT, () => editMessage(session, event, me));
  if (event.pause) return way("Fork from here", () => copy(session, atRest(session.journal.events, event.seq)));
  return way("Go on from after this step", () => copy(session, endOfStep(session.journal, event)));
}
