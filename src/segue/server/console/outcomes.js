// What closed a pause, in words: a decision, a user's message, a cancel, or the end of its call.

import { h } from "./dom.js";
import { fields, moment, passage, textOf, visible } from "./format.js";

const VERDICTS = {
  approved: "approved",
  rejected: "rejected",
  answered: "answered",
  happened: "confirmed the effect of",
  did_not_happen: "ruled out the effect of",
  run_again: "asked for another run of",
};

const HEADINGS = { approved: "Approved", rejected: "Rejected", answered: "Answered", withdrawn: "Withdrawn", cancelled: "Cancelled", settled: "Closed" };

export function verdictOf(event) {
  if (event.kind === "received") return event.answers ? "answered" : "withdrawn";
  return event.verdict ?? event.kind;
}

export const headingOf = (event) => HEADINGS[verdictOf(event)] ?? "Resolved";

export function sentenceOf(event, tool) {
  if (event.kind === "settled") return `The call to ${tool} ended before anybody decided`;
  if (event.kind === "cancelled") return event.by ? `${event.by} cancelled the turn` : "The turn was cancelled";
  if (event.kind === "received") return `${event.by || "The user"} ${event.answers ? "answered" : `withdrew ${tool}`} with a message`;
  return `${event.by} ${VERDICTS[event.verdict]}${event.verdict === "answered" ? "" : ` ${tool}`}${event.arguments ? ", edited" : ""}`;
}

export function outcome(event, tool) {
  const words = event.kind === "decided" && textOf(event.content);
  return [
    h("p", {}, h("b", {}, visible(sentenceOf(event, tool))), event.at && h("span.muted", {}, ` · ${moment(event.at)}`)),
    words && passage("p.reason", words),
    event.arguments && [h("p.muted", {}, "The arguments above were asked for, and these were approved:"), fields(Object.entries(event.arguments))],
  ];
}
