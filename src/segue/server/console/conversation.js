// The page of one conversation: the chat, the team or a step beside it, and the timeline below.
// A confined caller gets the chat alone.

import { linkTo, pathOf, post } from "./api.js";
import { timersOf } from "./background.js";
import { chat } from "./chat.js";
import { attempt, button, fill, h, icon, notice, perFrame } from "./dom.js";
import { takeDrops } from "./files.js";
import { count, statusBadge, visible } from "./format.js";
import { inspector } from "./inspector.js";
import { Session } from "./session.js";
import { teamPicture } from "./team.js";
import { timeline } from "./timeline.js";

function usage({ usage: { calls, tokens, usd }, events }) {
  const parts = [count(events.length, "event"), calls && count(calls, "model call"), tokens && count(tokens, "token"), usd && `$${usd.toFixed(4)}`];
  return events.length ? parts.filter(Boolean).join(" · ") : "";
}

export function conversationPage(id, { me, team, menu, onStarted }) {
  let selected = 0;
  const session = new Session(id, me, perFrame(render), started);
  const talk = chat(session, team, me, select);
  const [picture, step, lanes] = me.confined ? [] : [teamPicture(team), inspector(session, me, select), timeline(select)];
  const [title, status, used, trouble] = [h("h1", { dir: "auto" }), h("span"), h("span.usage"), h("div.trouble")];
  const original = h("a.tag", { hidden: true, title: "Open the original" }, "Fork");
  const verb = (name, label) => {
    const control = button("", label, () => attempt(control, trouble, () => post(pathOf(session.id, `/${name}`))), { hidden: true });
    return control;
  };
  const [cancel, resume] = [verb("cancel", [icon("stop"), me.confined ? "Stop" : "Cancel turn"]), verb("resume", me.confined ? "Try again" : "Resume")];
  const tab = (pane, label) => button(".tab", label, () => show(pane), { "data-pane": pane });
  const tabs = h("nav.tabs", { "aria-label": "Panes" }, tab("chat", "Chat"), tab("team", "Team"), tab("step", "Step"), used);
  const side = () => h("section.side", { "aria-label": "Team and step" }, picture.element, step.element);
  const panes = me.confined ? h("div.panes.plain", {}, talk.element) : h("div.panes", {}, tabs, talk.element, side(), lanes.element);
  const onkeydown = (event) => event.key === "Escape" && selected && !event.target.closest(".card") && select(0);
  const element = h("main.conversation", { onkeydown }, h("header.top", {}, menu(), title, status, original, h("span.spacer"), resume, cancel, talk.takeOver), trouble, panes);

  function started() {
    if (!element.isConnected) return;
    history.replaceState(null, "", linkTo((id = session.id)));
    onStarted();
  }

  function select(seq) {
    selected = seq;
    if (!me.confined) show(seq ? "step" : "team");
  }

  function show(pane) {
    panes.dataset.pane = pane;
    if (me.confined) return render();
    [picture.element.hidden, step.element.hidden] = [pane === "step", pane !== "step"];
    for (const each of tabs.querySelectorAll(".tab")) each.setAttribute("aria-pressed", String(each.dataset.pane === pane));
    render();
  }

  function render() {
    const { row, journal, error } = session;
    if (error) {
      const missing = error.status === 404;
      const text = missing ? "It was deleted, it is somebody else's, or the address is wrong." : error.message;
      fill(trouble, notice(missing ? "There is no such conversation" : "The conversation cannot be loaded", text, h("a", { href: "#/" }, "Start a new one")));
    } else if (panes.hidden) {
      fill(trouble);
    }
    panes.hidden = Boolean(error);
    const mine = row && !error && session.isOf(me);
    cancel.hidden = !(mine && ["running", "paused"].includes(row.status));
    resume.hidden = !(mine && (row.status === "failed" || session.isParked));
    fill(title, visible(row?.title || id || "New conversation"));
    fill(status, row && !error && statusBadge(row));
    Object.assign(original, { hidden: !row?.source, href: linkTo(row?.source ?? "") });
    talk.render();
    if (me.confined) return;
    fill(used, usage(journal));
    picture.render(journal, timersOf(session));
    step.render(selected);
    lanes.render(journal.lanes, selected);
  }

  takeDrops(element, talk.attach);
  show("chat");
  // Deleting a conversation sends no event, so its row is looked at with each round of the list.
  return { element, focus: talk.focus, close: () => session.close(), update: () => session.row && session.refresh() };
}
