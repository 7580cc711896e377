// A person's hold on one conversation: who has it, and the operator's ways to take it, speak in it and give it back.

import { get, pathOf, post } from "./api.js";
import { composer } from "./composer.js";
import { attempt, button, fill, h, icon } from "./dom.js";
import { draftOf, recall, remember } from "./drafts.js";
import { contentOf } from "./files.js";
import { passage, visible, waited } from "./format.js";
import { disarm, isAimed } from "./steady.js";

/** Take a conversation, or throw an error that says who has it. */
export async function take(id, force = false) {
  try {
    await post(pathOf(id, "/take"), { force });
  } catch (error) {
    const operator = error.status === 409 && (await get(pathOf(id, "/summary"))).operator;
    throw operator ? new Error(`${visible(operator)} took this conversation first.`) : error;
  }
}

function releaseForm(session, team, act, back) {
  const kept = `note ${session.id}`;
  const note = h("textarea", { rows: 2, oninput: () => remember(kept, note.value) }, recall(kept));
  const agents = team.nodes.find((node) => node.root)?.kind === "flow" ? [] : team.nodes.filter((node) => node.kind === "agent");
  const to = h("select", {}, h("option", { value: "" }, "The agent that had it"), agents.map(({ name }) => h("option", { value: name }, visible(name))));
  const release = async () => {
    await post(pathOf(session.id, "/release?wait=false"), { note: note.value || undefined, to: to.value || undefined });
    remember(kept, null);
  };
  return [
    h("label.field", {}, "Note for the agent (optional). The user does not see it.", note),
    h("div.actions", {}, agents.length > 1 && h("label.muted", {}, "Give it to ", to), h("span.spacer"), button(".quiet", "Back", back), button(".primary", "Release", () => act(release))),
  ];
}

/** The bar above the box. `takeOver` is the button for the page's head, and `voice` the operator's own box. */
export function seat(session, team, me, onChange) {
  let [asking, drawn, shownReason, voice] = [false, "", "", null];
  const operates = me.rights.includes("operate");
  const [words, why, buttons, form, trouble] = [h("span", { role: "status" }), h("div"), h("div.actions"), h("div.form"), h("div")];
  const bar = h("div.seat.person", {}, h("header", {}, icon("person"), words, buttons), why, form);
  const element = h("div.desk", {}, bar, trouble);
  const holds = () => operates && session.row?.operator === me.name;
  const ask = (yes) => () => ((asking = yes), render(), element.querySelector("textarea, button")?.focus());
  const act = (work) => attempt(element, trouble, () => work().finally(() => session.refresh()));
  const seize = (force) => act(() => take(session.id, force));
  const takeOver = button(".take", [icon("person"), h("span", {}, "Take over")], () => seize(false), { hidden: true, "aria-label": "Take over" });

  async function say(message) {
    if (!holds()) throw new Error("You do not have this conversation, so this was not sent.");
    await post(pathOf(session.id, "/say"), { content: await contentOf(message), key: message.key });
  }

  function sentence({ operator, waiting }) {
    if (holds()) return "You have this conversation. The agents are silent.";
    if (operator) return me.confined ? `You are talking to ${visible(operator)}.` : `${visible(operator)} has this conversation.`;
    return me.confined ? "Waiting for a person to join." : `Waiting for a person, for ${waited(waiting)}.`;
  }

  function controls(operator) {
    fill(buttons, operates && !asking && (operator ? button("", holds() ? "Release…" : "Take it…", ask(true)) : button(".primary", "Claim", () => seize(false))));
    if (!asking) return fill(form);
    if (holds()) return fill(form, releaseForm(session, team, act, ask(false)));
    fill(form, h("div.actions", {}, h("p", {}, `${visible(operator)} may be in the middle of an answer.`), h("span.spacer"), button(".quiet", "Back", ask(false)),
      button(".danger.decides", `Take it from ${visible(operator)}`, (click) => isAimed(click) && seize(true))));
    disarm(form);
  }

  function render() {
    const { row, journal } = session;
    bar.hidden = !(row?.operator || row?.waiting);
    takeOver.hidden = !(operates && row && !session.error && bar.hidden);
    if (!row) return [];
    if (!bar.hidden && words.textContent !== sentence(row)) fill(words, sentence(row));
    const isNew = !drawn.startsWith(`${row.operator}\n`);
    if (isNew) asking = false;
    const reason = journal.person?.reason ?? "";
    if (reason !== shownReason) fill(why, (shownReason = reason) && passage("p.reason", reason, visible, 300));
    if (drawn !== (drawn = `${row.operator}\n${asking}`)) controls(row.operator);
    if (!operates) return [];
    // It has a draft of its own, so that an operator's words can never go out as the user's.
    const draft = draftOf(`${session.id}\noperator`);
    if (!voice) {
      voice = composer(draft, me, say, { label: `Reply as ${me.name}` });
      voice.element.classList.add("person");
      voice.input.placeholder = `Reply as ${visible(me.name)}`;
      element.append(voice.element);
      draft.onChange = onChange;
    }
    draft.arrived(journal.keys);
    voice.element.hidden = !holds() && !draft.text && !draft.files.length;
    voice.render();
    if (isNew && holds()) voice.input.focus({ preventScroll: true });
    return draft.outbox;
  }

  return { element, takeOver, holds, render, attach: (files) => voice.attach(files) };
}
