// One step, from inside: what happened, what the model saw, and what changed.

import { get, pathOf } from "./api.js";
import { attempt, button, fill, h, icon, iconButton, loading, notice, problem } from "./dom.js";
import { attachment } from "./files.js";
import { forkAt } from "./forks.js";
import { count, duration, fields, filesOf, indented, moment, passage, pretty, textOf, visible } from "./format.js";
import { decidingReply, routerScores, whoDecided } from "./why.js";

const MESSAGES = 30;
const COMMON = new Set(["kind", "seq", "at", "path", "frame", "agent", "call", "calls", "content", "text", "json", "tool", "pause", "tokens", "instructions", "tools", "writes", "arguments", "cause", "abstained", "endorsed", "score", "scores", "bar"]);
const TITLES = {
  received: () => "The user's message",
  asked: (event) => `${event.agent} asks its model`,
  replied: (event) => `The model's reply to ${event.agent}`,
  started: (event) => `${event.agent} runs ${event.tool}`,
  settled: (event) => `The ${event.error ? "error from" : "result of"} ${event.tool}`,
  delegated: (event) => `${event.agent} delegates to ${event.to}`,
  moved: (event) => `${event.agent} ${event.status ? "returns" : event.move === "detour" ? "detours" : "hands off"} to ${event.to}`,
  routed: (event) => `The router of ${event.agent} ${event.call ? "moves" : "abstains"}`,
  paused: (event) => `${event.pause.tool} waits for a person`,
  decided: (event) => `${event.by} decides`,
  endorsed: (event) => `${event.by} approves, as one of several`,
  posted: (event) => `${event.by} ${event.due ? "sets a timer" : "posts a notice"}`,
  fired: () => "A timer fires",
  dropped: () => "A timer is dropped",
  heard: (event) => `${event.agent} hears what has arrived`,
  seated: (event) => `${event.agent} waits for an operator`,
  taken: (event) => `${event.by} takes the conversation`,
  said: (event) => `${event.by} speaks to the user`,
  released: (event) => (event.by ? `${event.by} releases the conversation` : "Nobody claimed the conversation"),
  steered: (event) => `${event.agent} steers the task ${event.task}`,
  recalled: (event) => `The task ${event.task} is told to stop`,
  reported: (event) => `The task ${event.task} reports`,
  joined: () => "Results are taken in",
  began: () => "The turn begins",
  ended: (event) => (event.status === "paused" ? "The turn pauses" : "The turn ends"),
  opened: () => "The conversation opens",
};

const part = (title, ...body) => h("section", {}, h("h4", {}, title), body);
const folded = (title, ...body) => h("details", {}, h("summary", {}, title), body);
const callText = (call) => passage("pre", `${call.name}(${Object.keys(call.arguments).length ? pretty(call.arguments) : ""})`);

const content = (id, given) => [
  textOf(given) && passage("pre", indented(textOf(given))),
  filesOf(given).map((file) => attachment(id, file)),
];

function reply(id, event) {
  const { input = 0, output = 0, usd } = event.tokens ?? {};
  const cost = input + output > 0 && h("p.muted", {}, `${count(input, "token")} in, ${output.toLocaleString()} out${usd ? `, $${usd.toFixed(4)}` : ""}`);
  return part("The reply", content(id, event.text), (event.calls ?? []).map(callText), cost);
}

/** What the journal in hand says of an event, with the events that belong with it. */
function facts(id, event, journal) {
  const call = journal.calls.get(event.call?.id ?? event.call);
  const answer = event.kind === "asked" ? journal.partners.get(event.seq) : event.kind === "replied" && event;
  const rest = Object.entries(event).filter(([name]) => !COMMON.has(name));
  const result = call?.result;
  const took = result && call.started ? ` · ${duration(result.at - call.started)}` : "";
  return [
    event.kind === "moved" && part("Who decided", whoDecided(event, journal)),
    event.kind === "routed" && part("The router's scores", routerScores(event)),
    rest.length > 0 && fields(rest),
    event.pause?.reason && passage("p", event.pause.reason),
    event.content && event !== result && part("Content", content(id, event.content)),
    call?.reused && h("p.muted", {}, "This step had run before the flow was tried again. Its result was reused, and nothing ran."),
    call && part("The call", callText(call)),
    result?.content && part(`${result.error ? "Error" : "Result"}${took}`, content(id, result.content)),
    answer && reply(id, answer),
  ];
}

function given(id, { instructions, tools, messages }) {
  const message = (each) =>
    h("li", { class: each.role }, h("span.role", {}, visible(each.kind === "note" ? "note" : each.role === "tool" ? `result of ${each.tool}` : each.role)),
      content(id, each.content), (each.calls ?? []).map(callText));
  const list = h("ol.messages");
  const show = (last) =>
    fill(list, messages.length > last && h("li", {}, button(".link", `Show earlier (${messages.length - last})`, () => show(last + 200))), messages.slice(-last).map(message));
  return part(
    "What the model saw",
    h("details", { open: true }, h("summary", {}, "Instructions"), passage("pre", instructions || "(none)")),
    folded(count(tools.length, "tool"), fields(tools.map((tool) => [tool.name, tool.description ?? ""]))),
    h("details", { open: true }, h("summary", {}, count(messages.length, "message")), show(MESSAGES)),
  );
}

function changes(writes, before) {
  const line = (write) => {
    const old = write.op === "append" ? undefined : write.path.reduce((holder, name) => holder?.[name], before);
    return h("li", {}, h("code", {}, visible(write.path.join("."))), h("span.muted", {}, ` ${write.op}`),
      old !== undefined && passage("pre.removed", pretty(old)), write.op !== "delete" && passage("pre.added", pretty(write.value ?? null)));
  };
  return writes.length ? h("ul.changes", {}, writes.map(line)) : h("p.muted", {}, "This step leaves the state as it was.");
}

async function inside(session, event, signal) {
  const { journal, id } = session;
  const reply = event.kind === "replied" ? event : decidingReply(event);
  const asked = reply && journal.partners.get(reply.seq);
  const [step, before] = await Promise.all([event, asked].map((each) => each && get(pathOf(id, `/steps/${each.seq}`), signal)));
  const saw = (before ?? step).given;
  // A call's writes apply when its whole batch has settled, but it is at the call that one looks for them.
  const own = event.kind === "moved" ? null : journal.calls.get(event.call)?.result?.writes;
  return [
    saw && given(id, saw),
    part("Change of state", changes(own ?? step.changes, step.before),
      Object.keys(step.after).length > 0 && folded("The whole state at this step", passage("pre", pretty(step.after)))),
  ];
}

export function inspector(session, me, select) {
  const [title, subtitle] = [h("h3", { "aria-live": "polite" }), h("p.muted")];
  const [body, trouble] = [h("div.details", { tabindex: 0, "aria-label": "The step" }), h("div")];
  let [current, drawn, fetching] = [0, "", new AbortController()];
  const move = (by) => () => session.journal.events[current + by - 1] && select(current + by);
  const fork = button("", "", () => attempt(fork, trouble, forkAt(session, session.journal.events[current - 1], me).open));
  const head = h("header", {}, h("div", {}, title, subtitle), iconButton("left", "Previous event", move(-1)), iconButton("right", "Next event", move(1)), fork);
  const element = h("div.inspector", {}, head, trouble, body);

  function render(seq) {
    const { journal } = session;
    const event = journal.events[seq - 1];
    const stamp = `${event?.kind} ${seq} ${journal.partners.has(seq)} ${journal.calls.get(event?.call)?.state}`;
    if (stamp === drawn) return;
    [current, drawn, head.hidden] = [seq, stamp, !event];
    fetching.abort();
    fill(trouble);
    if (!event) return fill(body, notice("No step is chosen", "Choose one in the timeline, to see what the model saw and what changed."));
    fill(title, visible(TITLES[event.kind]?.(event) ?? `${event.kind[0].toUpperCase()}${event.kind.slice(1)}`));
    fill(subtitle, `Event ${seq} · ${moment(event.at)}`);
    fork.hidden = event.kind === "erased" || !session.isOf(me);
    fill(fork, icon("fork"), forkAt(session, event, me).label);
    const reviews = me.rights.includes("review");
    const more = h("div", {}, reviews ? loading() : h("p.muted", {}, "What the model saw is shown to reviewers alone."));
    fill(body, facts(session.id, event, journal), more).scrollTop = 0;
    if (!reviews) return;
    const { signal } = (fetching = new AbortController());
    // The server replays the journal for each step, so those that an arrow key only passes over are not asked for.
    setTimeout(() => signal.aborted || inside(session, event, signal).then((parts) => fill(more, parts), (error) => fill(more, problem(error.message))), 80);
  }

  return { element, render };
}
