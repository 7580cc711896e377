// Where a message is written. It shows a conversation's draft, which keeps what was typed until the server has it.

import { button, fill, h, icon, iconButton, problem } from "./dom.js";
import { tooLarge } from "./files.js";
import { visible } from "./format.js";

/** What a message would do to the open pauses. */
function consequence(row) {
  const pending = row?.operator || row?.waiting ? [] : (row?.pending ?? []).filter((pause) => !pause.task);
  const mine = pending.filter((pause) => !pause.hold);
  if (mine.length === 1 && mine[0].kind === "question" && (mine[0].takes_message || mine[0].tool === "ask_user")) return "Sending will answer the open question.";
  const names = new Set(mine.map((pause) => (pause.kind === "question" ? "the open question" : `the open ${pause.kind === "approval" ? "approval of" : "call to"} ${visible(pause.tool)}`)));
  if (names.size) return `Sending will withdraw ${new Intl.ListFormat("en").format(names)}.`;
  return pending.some((pause) => pause.kind !== "in_doubt") ? "Your message will wait until a reviewer has decided." : "";
}

export function composer(draft, me, send, { label = "Message" } = {}) {
  let drawn = {};
  const [trouble, chips, hint] = [h("div"), h("div.chips"), h("p.consequence", { role: "status" })];
  const input = h("textarea", { rows: 1, "aria-label": label, dir: "auto", oninput: () => draft.edit({ text: input.value }), onkeydown, onpaste });
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => attach(picker.files) });
  const steer = button(".quiet.steer", "Steer", () => (submit({ on_busy: "steer" }), input.focus()), { title: "Join the running turn, and change its course (Ctrl+Enter)" });
  const element = h(
    "form.composer",
    { onsubmit: (event) => (event.preventDefault(), submit()) },
    trouble,
    hint,
    chips,
    h("div.box", {}, iconButton("clip", "Attach a file", () => picker.click()), input, picker, steer,
      h("button.primary.square", { "aria-label": "Send", title: "Send" }, icon("send"))),
  );

  function attach(chosen) {
    const [files, errors] = [[...draft.files], []];
    for (const file of chosen) {
      const error = tooLarge([...files, file], draft.text, me.limits);
      if (error) errors.push(error);
      else files.push(file);
    }
    picker.value = "";
    draft.edit({ files, error: errors.slice(0, 3).join(" ") });
  }

  function onpaste(event) {
    // Cells from a spreadsheet come with a picture of themselves, and it is their text that is meant.
    const { files, types } = event.clipboardData;
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attach(files);
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit((event.ctrlKey || event.metaKey) && !steer.hidden && { on_busy: "steer" });
  }

  function submit(options) {
    if (!draft.text.trim() && !draft.files.length) return;
    const error = tooLarge(draft.files, draft.text, me.limits);
    if (error) draft.edit({ error });
    else draft.send(send, options);
  }

  function render(row) {
    const { text, files, error } = draft;
    if (input.value !== text) input.value = text;
    const words = text || files.length ? consequence(row) : "";
    steer.hidden = row?.status !== "running" || me.confined;
    const chip = (file) =>
      button(".chip", [visible(file.name), icon("cross")], () => draft.edit({ files: files.filter((other) => other !== file) }), { "aria-label": `Remove ${file.name}` });
    if (files !== drawn.files) fill(chips, files.map(chip));
    if (error !== drawn.error) fill(trouble, error && problem(visible(error)));
    if (words !== drawn.words) fill(hint, words);
    drawn = { files, error, words };
  }

  function say(words) {
    const { text, files } = draft;
    draft.edit({ text: words, files: [] });
    submit();
    draft.edit({ text, files });
    input.focus();
  }

  return { element, input, attach, render, say };
}
