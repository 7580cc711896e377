// The operators' desk: the conversations that wait for a person, and those that this operator has.

import { get, linkTo, listed } from "./api.js";
import { arrange, attempt, button, fill, h, icon, keyed, loading, notice, problem } from "./dom.js";
import { ago, moment, passage, visible, waited } from "./format.js";
import { take } from "./seat.js";

const PAGE = 50;
const MOST = 200;

const source = (row) =>
  h("p.source", {}, h("a", { href: linkTo(row.id), dir: "auto" }, visible(row.title || row.id)),
    h("span.muted", {}, row.source && [h("a.tag", { href: linkTo(row.source), title: "Open the original" }, "Fork"), " "], visible(row.owner)));

/** An entry that has stopped waiting keeps its place and its height, so that the next one does not slide under a click. */
function entry(row, me) {
  const [time, trouble] = [h("time", { title: `Since ${moment(row.waiting)}` }), h("div")];
  const claim = button(".primary", "Claim", () => attempt(claim, trouble, async () => (await take(row.id), (location.hash = linkTo(row.id)))));
  const card = h("section.card.person", {},
    h("header", {}, icon("person"), h("h3", {}, "For ", visible(row.agent)), time),
    source(row), row.reason && passage("p.reason", row.reason, visible, 600),
    h("div.actions", {}, me.rights.includes("operate") && claim, row.deadline && h("span.muted", {}, `It stops waiting at ${moment(row.deadline)}.`)), trouble);
  const self = { element: h("li", {}, card), isOpen: true, tick: () => fill(time, `waiting for ${waited(row.waiting)}`), close };

  /** Its text goes, since it may have been erased. */
  function close() {
    self.isOpen = false;
    Object.assign(card, { className: "card settled" }).style.minHeight = `${card.offsetHeight}px`;
    fill(card, h("p.muted.erased", {}, h("a", { href: linkTo(row.id) }, "This conversation"), " has left the queue."), trouble);
  }

  return self;
}

export function queuePage({ me, menu }) {
  let [entries, limit, round] = [new Map(), PAGE, 0];
  const [list, mine, total, column] = [h("ul.entries", { "aria-label": "Waiting" }), h("ul.held", { "aria-label": "Yours" }), h("span.muted"), h("div.column", {}, loading())];
  const held = keyed((row) => h("li", {}, source(row), h("p.muted", {}, `Last active ${ago(row.updated)}`)), (row) => row.id, (row) => row.title + ago(row.updated));
  const more = button(".quiet", "Show more", () => ((limit += PAGE), update()));
  const tidy = button("", "Clear those that left", () => ((entries = new Map([...entries].filter(([, each]) => each.isOpen))), update()), { hidden: true });
  const [title, yours] = [h("h1", { tabindex: -1 }, "Desk"), h("h2", {}, "You have")];
  const empty = notice("Nobody is waiting", "A conversation appears here when an agent sends its user to a person.");
  empty.prepend(h("span.emblem", {}, icon("person")));
  const element = h("main.inbox", {}, h("header.top", {}, menu(), title, total, h("span.spacer"), tidy), h("div.scroller", {}, column));

  async function update() {
    const latest = ++round;
    try {
      const found = await Promise.all([get(`queue?limit=${limit}`), listed(`operator=${encodeURIComponent(me.name)}`, 4)]);
      if (latest === round) render(...found);
    } catch (error) {
      if (!list.isConnected) fill(column, problem(error.message));
    }
  }

  function render(queue, { rows }) {
    const open = new Map(queue.conversations.map((row) => [`${row.waiting} ${row.id}`, row]));
    for (const [key, row] of open) if (!entries.get(key)?.isOpen) entries.set(key, entry(row, me));
    for (const [key, each] of entries) if (each.isOpen) (open.has(key) ? each.tick : each.close)();
    tidy.hidden = entries.size === open.size;
    fill(total, queue.total > 0 && `${queue.total.toLocaleString()} waiting`);
    arrange(list, [...entries.values()].map((each) => each.element));
    arrange(mine, held(rows));
    arrange(column, [list, ...(queue.total ? [] : [empty]), ...(queue.total > limit && limit < MOST ? [more] : []), ...(rows.length ? [yours, mine] : [])]);
  }

  update();
  return { element, update, focus: () => title.focus(), close: () => round++ };
}
