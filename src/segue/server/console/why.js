// Why the floor moved: who decided, and on what.

import { h } from "./dom.js";
import { visible } from "./format.js";

const figure = (number) => number.toFixed(3);
const row = (name, value, ok) => h("tr", { class: ok === false && "error" }, h("th", { scope: "row" }, name), h("td", {}, value));
const verdict = (ok) => (ok ? "reaches" : "falls short of");

/** The tests that the best score had to pass. */
function tests(score, { threshold, margin, lead, bonus = 0, reply }) {
  const [high, clear] = [score >= threshold, lead + bonus >= margin];
  return [
    threshold !== undefined && row("Score", `${figure(score)} ${verdict(high)} the threshold of ${figure(threshold)}`, high),
    margin !== undefined && lead !== undefined &&
      row("Lead", `${figure(lead)} + a bonus of ${figure(bonus)} = ${figure(lead + bonus)} ${verdict(clear)} the margin of ${figure(margin)}`, clear),
    reply !== undefined && row("Plain reply", `It scores ${figure(reply)} as a plain reply, which is ${reply < score ? "less" : "no less"}`, reply < score),
  ];
}

/** A `routed` event's scores, and the bar if its router recorded one. */
export function routerScores({ scores = {}, score, bar, agent }) {
  const ranked = Object.entries(scores).sort((a, b) => b[1] - a[1]);
  const scored = ([name, value]) =>
    row(visible(name === agent ? `${name} (stay)` : name), [h("meter", { value, "aria-hidden": "true" }), figure(value)]);
  const best = score ?? ranked[0]?.[1];
  if (best === undefined) return h("p.muted", {}, "It recorded no scores.");
  return [
    h("table.scores", {}, h("tbody", {}, ranked.length ? ranked.map(scored) : scored(["score", best]), bar && tests(best, bar))),
    bar?.bonus > 0 && h("p.muted", {}, "The bonus is given because the agents' descriptions alone point the same way."),
    !bar && h("p.muted", {}, "The journal does not have the bar that these were held against."),
  ];
}

/** The reply whose model decided on a move, if one did. */
export const decidingReply = (move) => (move.cause?.kind === "replied" ? move.cause : null);

/** For a `moved` event, to which the journal has added its `cause`. */
export function whoDecided(move, journal) {
  const { cause, agent } = move;
  const call = journal.calls.get(move.call);
  const said = (text) => h("p", {}, visible(text));
  const allowed = call?.decision && said(`${call.decision.by} ${call.decision.verdict} it.`);
  if (cause?.kind === "routed") return [said(`The router of ${agent} (${cause.by}) decided, with no model call.`), allowed, routerScores(cause)];
  if (!decidingReply(move)) return said(cause?.kind === "climbed" ? `${agent} failed, and its ladder decided.` : `The code of ${agent} decided.`);
  const model = `model of ${agent} (${cause.model || journal.partners.get(cause.seq)?.model})`;
  if (!call) return said(`The ${model} gave its answer, which ends its work here.`);
  if (call.kind === "tool") return [said(`The tool ${call.name} decided. The ${model} had called it.`), allowed];
  return [
    said(`The ${model} decided, by calling ${call.name}.`),
    allowed,
    move.abstained && [said("Its router had abstained:"), routerScores(move.abstained)],
  ];
}
