// The conversation as its user had it, with the moves and the work between the messages.

import { linkTo } from "./api.js";
import { backgroundList } from "./background.js";
import { Cards } from "./cards.js";
import { composer } from "./composer.js";
import { arrange, attempt, button, fill, h, icon, iconButton, keyed, loading } from "./dom.js";
import { attachment, result } from "./files.js";
import { EDIT, forkAt } from "./forks.js";
import { clock, cut, filesOf, moment, passage, textOf, visible } from "./format.js";
import { answer } from "./markdown.js";
import { seat } from "./seat.js";
import { steady } from "./steady.js";

const PAGE = 60;
const MOST = 1000;
const CALLS = 8;
const STATES = { open: "dot", running: "dot", paused: "pause", done: "check", error: "cross" };
const MOVES = { handoff: "handed off to", detour: "detoured to", return: "returned to" };
/** What a confined caller is told of a turn that stands still, in place of its reason. */
const STANDSTILLS = { failed: "Something went wrong. You can try again.", paused: "This is waiting for a review." };
const when = (at) => (new Date(at * 1000).toDateString() === new Date().toDateString() ? clock(at) : moment(at));
const name = (agent) => h("bdi", {}, visible(agent));

/** Words under a heading. `shown` draws their text. */
function message(spec, heading, shown, item, { session, select }) {
  const text = textOf(item.content);
  const time = button(".time", when(item.at), () => select(item.seq), { title: `${moment(item.at)}. Inspect this step`, tabindex: -1 });
  return h(
    `article.message${spec}`,
    { class: item.tone },
    h("header", {}, heading, time, item.tag && h("span.tag", {}, visible(item.tag))),
    text && shown(text),
    filesOf(item.content).map((part) => attachment(session.id, part)),
  );
}

const agent = (item, context) => message(".agent", name(item.agent), (text) => answer(text, item.streamed), item, context);
const person = (item, context) =>
  message(".person", [icon("person"), name(item.by), h("span.tag", {}, "a person")], (text) => passage("div.text", text), item, context);
const posted = (item, context) => message(".posted", [icon(item.icon), name(item.heading)], (text) => passage("div.text", text, visible, 400), item, context);

function user(item, { session, me }) {
  const [text, trouble] = [textOf(item.content), h("div")];
  const edit = iconButton("edit", EDIT, () => attempt(edit, trouble, forkAt(session, session.journal.events[item.seq - 1], me).open), ".edit");
  return h("div.bubble", {}, !item.isFixed && edit,
    h("article.message.user", {}, text && passage("div.text", text), filesOf(item.content).map((part) => attachment(session.id, part)),
      (item.waits || item.tag) && h("p.muted", {}, item.waits ? "It waits for the open turn to end." : item.tag), trouble));
}

const unsent = ({ text, files }) =>
  h("div.bubble", {}, h("article.message.unsent", {}, passage("div.text", [text, ...files.map((file) => file.name)].filter(Boolean).join("\n")),
    h("p.muted", { role: "status" }, "Sending…")));

function work(item, { select }) {
  const chip = (call) =>
    button(
      `.call.${call.state}.${call.kind}`,
      [icon(STATES[call.state]), h("span", {}, visible(call.kind === "delegate" ? call.target : call.name), call.reused && " (reused)")],
      () => select(call.seq),
      { title: `${call.kind}, ${call.state}` },
    );
  const element = h("div.work");
  const all = () => fill(element, item.calls.map(chip));
  const rest = item.calls.length - CALLS;
  return rest > 1 ? fill(element, item.calls.slice(0, CALLS).map(chip), button(".call", `${rest} more`, all)) : all();
}

function move(item, { select }) {
  const words = [name(item.agent), ` ${MOVES[item.move]} `, name(item.to), item.routed && h("small", {}, " · by the router")];
  return h("div.move", { class: item.move }, button("", [icon(item.move), h("span", {}, words)], () => select(item.seq)));
}

/** How each type of the journal's items is drawn. */
const DRAW = {
  agent,
  user,
  person,
  posted,
  work,
  move,
  note: (item, { select }) => button(".note", [icon(item.icon), h("span", {}, visible(cut(item.text, 400)))], () => select(item.seq), { class: item.tone }),
  fork: (item) => h("p.forked", {}, icon("fork"), h("span", {}, "Forked from ", h("a", { href: linkTo(item.source), title: visible(item.source) }, "the original"))),
  result: (item, { session }) => result(session.id, item.event),
  pause: (item, { cards }) => cards.at(item.seq, item.pause).element,
};

function welcome(team, me, say) {
  if (me.confined) return h("div.welcome", {}, h("h2", {}, "How can we help?"), h("p", {}, "Write your message below."));
  const root = team.nodes.find((node) => node.root);
  return h(
    "div.welcome",
    {},
    h("h2", {}, root ? ["Talk to ", name(root.name)] : "This server has no team"),
    h("p", {}, root?.description || "Send a message, and watch control move through the team."),
    h("div.openings", {}, team.openings.map((text) => button("", [h("span", {}, text), icon("right")], () => say(text)))),
  );
}

/** Keeps `scroller` at its end until the reader scrolls up. */
function follower(scroller, column) {
  let top = 0;
  const moved = steady(scroller, column);
  const end = {
    pinned: true,
    keep() {
      const before = scroller.scrollTop;
      if (end.pinned) scroller.scrollTop = scroller.scrollHeight;
      moved(scroller.scrollTop - before);
    },
  };
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    end.pinned = atEnd || (end.pinned && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  });
  const resized = new ResizeObserver(end.keep);
  for (const each of [column, scroller]) resized.observe(each);
  return end;
}

export function chat(session, team, me, select) {
  let first = 0;
  const { draft } = session;
  const context = { session, me, select, cards: null };
  const writer = composer(draft, me, (message) => ((end.pinned = true), session.send(message)));
  const items = keyed((item) => DRAW[item.type](item, context), (item) => item, (item) => item.stamp);
  const streaming = keyed(({ agent, text }) => h("article.message.agent", {}, h("header", {}, name(agent)), answer(text, true)), () => "", ({ text }) => text);
  const outgoing = keyed(unsent, (message) => message);
  const log = h("div.log", { role: "log", "aria-label": "Messages" });
  const [live, waiting, start] = [h("div.live"), h("div.waiting"), welcome(team, me, writer.say)];
  const earlier = button(".quiet.earlier", "Show earlier messages", () => {
    const below = scroller.scrollHeight - scroller.scrollTop;
    [first, end.pinned] = [Math.max(0, first - 2 * PAGE), false];
    render();
    scroller.scrollTop = scroller.scrollHeight - below;
  });
  const column = h("div.column");
  const scroller = h("div.scroller", { tabindex: 0, "aria-label": "Conversation" }, column);
  const end = follower(scroller, column);
  const readOnly = h("p.readonly");
  const [desk, meanwhile] = [seat(session, team, me, render), backgroundList(session, me, select)];
  const element = h("section.chat", { "aria-label": "Chat" }, scroller, meanwhile.element, desk.element, writer.element, readOnly);
  const [spinner, typing] = [loading(), h("span.typing", { role: "status", "aria-label": "Working" }, h("i"), h("i"), h("i"))];
  const parked = h("p.muted", {}, "This fork stands in the middle of a turn. Resume goes on from here, and a message begins a new turn instead.");
  const standstill = h("p.muted", { role: "status" });
  const focus = () => writer.input.focus({ preventScroll: true });

  function render() {
    const { journal, row } = session;
    draft.arrived(journal.keys);
    const theirs = Boolean(row) && !session.isOf(me);
    const unsaid = desk.render();
    meanwhile.render();
    // An admin may write as any user, but not while speaking to that user as a person.
    [writer.element.hidden, readOnly.hidden] = [theirs || (desk.holds() && row.owner !== me.name), !theirs || desk.holds()];
    element.classList.toggle("theirs", theirs);
    if (theirs) fill(readOnly, `You are reading the conversation of ${visible(row.owner || "another user")}.`);
    writer.input.placeholder = me.confined ? "Message" : `Message ${visible(row?.operator || row?.agent || team.nodes.find((node) => node.root)?.name || "")}`;
    writer.render(row);
    if (session.loading || !(journal.items.length || draft.outbox.length)) return arrange(column, [session.loading ? spinner : start]);
    const isNew = context.cards?.journal !== journal;
    if (isNew) context.cards = new Cards(session, me, focus);
    if (isNew || (end.pinned && journal.items.length - first > MOST)) first = Math.max(0, journal.items.length - PAGE);
    arrange(log, items(journal.items.slice(first)));
    const apart = context.cards.update(first ? journal.items[first].seq : 0);
    const stands = (me.confined && !row?.pending.length && STANDSTILLS[row?.status]) || "";
    if (standstill.textContent !== stands) fill(standstill, stands);
    arrange(waiting, [...apart, ...(session.isParked ? [parked] : []), ...(stands ? [standstill] : []), ...outgoing([...draft.outbox, ...unsaid])]);
    arrange(live, journal.draft ? streaming([journal.draft]) : row?.status === "running" ? [typing] : []);
    arrange(column, [...(first ? [earlier] : []), log, live, waiting]);
    end.keep();
  }

  draft.onChange = render;
  const attach = (files) => (desk.holds() ? desk.attach(files) : writer.element.hidden || writer.attach(files));
  return { element, render, focus, attach, takeOver: desk.takeOver };
}
