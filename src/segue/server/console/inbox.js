// All that waits for a person, across conversations. While the page is open, no card leaves it or changes place.

import { get, linkTo } from "./api.js";
import { arrange, button, fill, h, icon, loading, notice, problem } from "./dom.js";
import { recall, remember } from "./drafts.js";
import { count, visible } from "./format.js";
import { GONE } from "./outcomes.js";
import { PauseCard } from "./pauses.js";
import { steady } from "./steady.js";

const PAGE = 50;
const MOST = 1000;
const CHECKS = 10;
const KINDS = { "": "Every kind", in_doubt: "Doubts", approval: "Approvals", question: "Questions", external: "External calls" };
const WHOSE = { true: "I can act on", false: "All that I can read" };

function entry({ conversation, title, owner, pause }, me) {
  const reads = owner === me.name || me.rights.includes("review") || me.rights.includes("operate");
  const card = new PauseCard(conversation, pause, { needsStory: reads, isPlain: !reads });
  const link = h("a", { href: linkTo(conversation), dir: "auto" }, visible(title || conversation));
  const source = h("p.source", {}, link, owner && h("span.muted", {}, visible(owner)));
  return { card, element: h("li", { onerased: () => fill(link, visible(conversation)) }, source, card.element) };
}

function filters(onChange) {
  const choice = (name, label, options) =>
    h("select", { name, "aria-label": label }, Object.entries(options).map(([value, words]) => h("option", { value }, words)));
  const form = h("form.filters", { role: "search", oninput: onChange, onsubmit: (event) => event.preventDefault() },
    choice("kind", "Kind", KINDS), choice("actionable", "Show", WHOSE),
    h("input", { type: "search", name: "search", maxlength: 200, placeholder: "Tool, agent, owner or argument", "aria-label": "Search the inbox" }));
  for (const [name, value] of Object.entries(recall("filters") ?? {})) form.elements[name].value = value;
  return form;
}

export function inboxPage({ me, menu }) {
  let [entries, limit, found, round, afresh, typing, checked] = [new Map(), PAGE, null, 0, true, 0, 0];
  const [list, total, column] = [h("ul.entries"), h("span.muted"), h("div.column")];
  const restart = () => ((afresh = true), update());
  const form = filters(() => {
    clearTimeout(typing);
    typing = setTimeout(() => ((limit = PAGE), restart()), 200);
  });
  const more = button(".quiet", "Show more", () => ((limit = Math.min(limit + PAGE, MOST)), update()));
  const tidy = button("", "", restart, { hidden: true });
  const title = h("h1", { tabindex: -1 }, "Inbox");
  const scroller = h("div.scroller", {}, column);
  const element = h("main.inbox", {}, h("header.top", {}, menu(), title, total, h("span.spacer"), tidy), form, scroller);
  const moved = steady(scroller, column);
  const empty = notice("Nothing is waiting", "Approvals, questions, external calls and calls in doubt appear here, if they pass the filters above.");
  empty.prepend(h("span.emblem", {}, icon("inbox")));

  async function update() {
    const [mine, chosen] = [++round, Object.fromEntries(new FormData(form))];
    remember("filters", chosen);
    const query = new URLSearchParams([...Object.entries(chosen).filter(([, value]) => value), ["limit", limit]]);
    try {
      const answer = await get(`inbox?${query}`);
      if (mine !== round) return;
      found = answer;
    } catch (error) {
      return found || fill(column, problem(error.message));
    }
    if (afresh) [entries, afresh, scroller.scrollTop] = [new Map(), false, 0];
    const open = new Map(found.entries.map((each) => [each.pause.id, each]));
    for (const [id, each] of open) if (!entries.has(id)) entries.set(id, entry(each, me));
    for (const [id, { card }] of entries) {
      if (open.has(id) && !card.closed) card.show(open.get(id).pause);
      else if (card.isPlain) card.show(null, GONE);
      else if (!card.closed) card.read().then(render); // It was settled, or only pushed off the server's page.
    }
    const settled = [...entries.values()].filter(({ card }) => card.closed);
    for (let i = 0; i < Math.min(CHECKS, settled.length); i++) settled[checked++ % settled.length].card.checkErased();
    render();
  }

  function render() {
    const cards = [...entries.values()].map(({ card }) => card);
    const isDoubt = (card) => card.isOpen && card.pause.kind === "in_doubt";
    const firstOther = cards.findIndex((card) => card.isOpen && !isDoubt(card));
    const late = firstOther < 0 ? 0 : cards.slice(firstOther).filter(isDoubt).length;
    [tidy.hidden, tidy.className] = [!late && cards.every((card) => card.isOpen), late ? "danger" : ""];
    fill(tidy, late ? `Put ${count(late, "new doubt")} first` : "Clear settled");
    fill(total, found.total > 0 && `${found.total.toLocaleString()} waiting`);
    arrange(list, [...entries.values()].map((each) => each.element));
    arrange(column, [list, ...(found.total ? [] : [empty]), ...(found.total > limit && limit < MOST ? [more] : [])]);
    moved();
  }

  fill(column, loading());
  update();
  return { element, update, focus: () => title.focus(), close: () => (round++, clearTimeout(typing)) };
}
