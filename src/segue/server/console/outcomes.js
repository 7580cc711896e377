// What closed a pause, in words: a decision, a user's message, a cancel, a takeover, or the end of its call.

import { h } from "./dom.js";
import { fields, moment, passage, pretty, textOf, visible } from "./format.js";

const VERDICTS = {
  approved: "approved",
  rejected: "rejected",
  answered: "answered",
  happened: "confirmed the effect of",
  did_not_happen: "ruled out the effect of",
  run_again: "asked for another run of",
};

const HEADINGS = { approved: "Approved", rejected: "Rejected", answered: "Answered", withdrawn: "Withdrawn", cancelled: "Cancelled", settled: "Closed", gone: "Closed" };

/** Stands for what closed a pause, where the caller may not know. */
export const GONE = { kind: "gone", seq: 0 };

export const namesOf = (names) => new Intl.ListFormat("en").format(names);

/** The approvals that count towards a decision. An edit starts the count again. */
function approvals(event) {
  const all = event.verdict === "approved" ? [...(event.endorsed ?? []), event] : [event];
  return all.slice(Math.max(0, all.findLastIndex((each) => each.arguments && (each !== event || all.length === 1))));
}

const editOf = (event) => event.arguments ?? approvals(event)[0].arguments;

export function verdictOf(event) {
  if (event.kind === "received") return event.answers ? "answered" : "withdrawn";
  return event.kind === "taken" ? "withdrawn" : (event.verdict ?? event.kind);
}

export const headingOf = (event) => HEADINGS[verdictOf(event)] ?? "Resolved";

export function sentenceOf(event, tool) {
  if (event.kind === "gone") return "This is closed";
  if (event.kind === "taken") return `${event.by} took over, which withdrew ${tool}`;
  if (event.kind === "settled") return `The call to ${tool} ended before anybody decided`;
  if (event.kind === "cancelled") return event.by ? `${event.by} cancelled the turn` : "The turn was cancelled";
  if (event.kind === "received") return `${event.by || "The user"} ${event.answers ? "answered" : `withdrew ${tool}`} with a message`;
  return `${namesOf(approvals(event).map((each) => each.by))} ${VERDICTS[event.verdict]}${event.verdict === "answered" ? "" : ` ${tool}`}${editOf(event) ? ", edited" : ""}`;
}

export function outcome(event, { tool, arguments: shown }) {
  const edit = editOf(event);
  const words = event.kind === "decided" && textOf(event.content);
  return [
    h("p", {}, h("b", {}, visible(sentenceOf(event, tool))), event.at && h("span.muted", {}, ` · ${moment(event.at)}`)),
    words && passage("p.reason", words),
    edit && pretty(edit) !== pretty(shown) && [h("p.muted", {}, "The arguments above were asked for, and these were approved:"), fields(Object.entries(edit))],
  ];
}
