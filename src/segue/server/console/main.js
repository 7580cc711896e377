// Signing in, and choosing the page from the address.

import { get, hasToken, server, setToken } from "./api.js";
import { conversationPage } from "./conversation.js";
import { attempt, button, fill, h, iconButton, loading, notice, problem } from "./dom.js";
import { claimDrafts } from "./drafts.js";
import { inboxPage } from "./inbox.js";
import { Index } from "./index.js";
import { queuePage } from "./queue.js";
import { applyTheme, brand, sidebar } from "./sidebar.js";

const PAGES = { "#/inbox": inboxPage, "#/desk": queuePage };
const NO_TEAM = { nodes: [], openings: [] };

function signIn(expired) {
  const input = h("input", { type: "password", autocomplete: "current-password", required: true });
  const trouble = h("div", {}, expired && problem("Your token is no longer accepted."));
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(form, trouble, async () => {
      const refused = new Error("That token was not accepted.");
      if (!/^[!-~]+$/.test(input.value.trim())) throw refused;
      setToken(input.value.trim());
      await start().catch((error) => {
        setToken(null);
        throw error.status === 401 ? refused : error;
      });
    });
  };
  const form = h("form.signin", { onsubmit }, brand(), h("h1", {}, "Sign in"),
    h("input", { type: "text", autocomplete: "username", value: "segue", hidden: true }), // for a password manager
    h("p.muted", {}, "Your token is kept until you close this tab."), h("label.field", {}, "Token", input), trouble,
    h("button.primary", {}, "Sign in"));
  setToken(null);
  fill(document.body, h("main.alone", {}, form));
  input.focus();
}

function idInAddress() {
  const encoded = location.hash.match(/^#\/c\/(.+)/)?.[1];
  try {
    return encoded && decodeURIComponent(encoded);
  } catch {
    return encoded;
  }
}

async function start() {
  const me = await get("me");
  const [team, limits] = await Promise.all([me.confined ? NO_TEAM : get("team"), get("limits")]);
  me.limits = limits;
  claimDrafts(me.name);
  let page = null;
  const index = new Index(me, () => (side.render(), page.update()));
  const side = sidebar(me, index);
  const drawer = (open) => shell.classList.toggle("open", open);
  const menu = () => iconButton("menu", "Conversations", () => drawer(true) && side.element.querySelector("a").focus(), ".menu");
  const offline = h("div.offline", { role: "status", hidden: true }, h("span.spinner"), "Reconnecting to the server…");
  const shell = h("div.shell", { onkeydown: (event) => event.key === "Escape" && drawer(false) },
    button(".skip", "Skip to the page", () => page.focus()), side.element, h("div.veil", { onclick: () => drawer(false) }), offline);

  function route() {
    page?.close();
    page?.element.remove();
    const context = { me, team, menu, onStarted: side.render };
    page = !me.confined && PAGES[location.hash] ? PAGES[location.hash](context) : conversationPage(idInAddress(), context);
    shell.append(page.element);
    drawer(false);
    side.render();
    if (matchMedia("(pointer: fine)").matches) page.focus();
  }

  fill(document.body, shell);
  side.element.addEventListener("click", (event) => event.target.closest("a") && drawer(false));
  addEventListener("hashchange", route);
  server.addEventListener("unreachable", () => (offline.hidden = false));
  server.addEventListener("reachable", () => (offline.hidden = true));
  server.addEventListener("unauthorized", () => location.reload(), { once: true });
  route();
}

applyTheme();
fill(document.body, h("main.alone", {}, loading()));
start().catch((error) => {
  if (error.status === 401) return signIn(hasToken());
  fill(document.body, h("main.alone", {}, notice("The console cannot start", error.message, button("", "Try again", () => location.reload()))));
});
