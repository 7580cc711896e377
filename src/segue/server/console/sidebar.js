// The way around: new conversation, inbox, desk, and the latest conversations.

import { hasToken, linkTo, setToken } from "./api.js";
import { arrange, button, fill, h, icon, iconButton, keyed } from "./dom.js";
import { claimDrafts } from "./drafts.js";
import { ago, statusBadge, statusOf, visible } from "./format.js";

const THEME = "segue theme";

export const brand = () => h("div.brand", {}, h("img", { src: new URL("icon.svg", import.meta.url), alt: "" }), "segue");

export const applyTheme = () => (document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "");

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem(THEME) ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, next);
  applyTheme();
}

export function sidebar(me, index) {
  const entry = (row) =>
    h("a.row", { href: linkTo(row.id), title: visible(row.id) },
      h("span.title", { dir: "auto" }, row.source && h("span.tag", { title: `A fork of ${visible(row.source)}` }, "Fork"), visible(row.title || row.id)),
      h("span.meta", {}, h("span", {}, visible([row.owner !== me.name && row.owner, !me.confined && row.agent, ago(row.updated)].filter(Boolean).join(" · "))),
        statusOf(row)[0] !== "done" && statusBadge(row)));
  const entries = keyed(entry, (row) => row.id, (row) => [statusOf(row), row.agent, row.title, row.source, ago(row.updated)].join());
  const [list, waiting, queued, hint] = [h("nav.rows", { "aria-label": "Conversations" }), h("span.count"), h("span.queued.badge.person"), h("p.hint")];
  const more = button(".quiet", "Show older", () => index.more());
  const search = h("input", { type: "search", placeholder: "Filter, or open by id", "aria-label": "Filter conversations, or open one by id", oninput: render });
  const byId = h("a.row");
  const open = (event) => {
    event.preventDefault();
    list.querySelector("a")?.click();
  };
  const element = h(
    "aside.sidebar",
    {},
    brand(),
    h("nav.places", { "aria-label": "Pages" }, h("a", { href: "#/" }, icon("plus"), "New conversation"),
      !me.confined && h("a", { href: "#/inbox" }, icon("inbox"), "Inbox", waiting),
      me.rights.includes("operate") && h("a", { href: "#/desk" }, icon("person"), "Desk", queued)),
    h("form", { role: "search", onsubmit: open }, search),
    list,
    h("footer", {}, h("span", { title: `Rights: ${me.rights.join(", ") || "own conversations"}` }, me.local ? "Local user" : visible(me.name)),
      iconButton("theme", "Switch between light and dark", switchTheme),
      hasToken() && iconButton("out", "Sign out", () => (setToken(null), claimDrafts(null), location.reload()))),
  );

  function render() {
    const words = search.value.trim();
    const fits = (row) => `${row.title} ${row.id} ${row.owner} ${row.agent}`.toLowerCase().includes(words.toLowerCase());
    const rows = (index.recent?.rows ?? []).filter(fits);
    fill(hint, index.recent ? "No conversations yet." : (index.error?.message ?? "Loading…"));
    fill(byId, h("span.title", {}, `Open the id “${words}”`)).href = linkTo(words);
    arrange(list, [...entries(rows), ...(words ? [byId] : rows.length ? [] : [hint]), ...(index.recent?.more ? [more] : [])]);
    fill(waiting, index.actionable > 0 && index.actionable.toLocaleString());
    fill(queued, index.queued > 0 && index.queued.toLocaleString());
    const all = index.actionable + index.queued;
    document.title = all ? `(${all.toLocaleString()}) segue` : "segue";
    for (const link of element.querySelectorAll("a")) {
      link.setAttribute("aria-current", link.getAttribute("href") === (location.hash || "#/") ? "page" : "false");
    }
  }

  return { element, render };
}
