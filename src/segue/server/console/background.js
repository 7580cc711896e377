// What goes on outside the turn: background tasks, and timers that have yet to fire.

import { pathOf, post, request } from "./api.js";
import { arrange, attempt, button, h, icon, keyed } from "./dom.js";
import { cut, moment, textOf, visible } from "./format.js";

const TIMERS = 5;

/** Is given the journal's events in order. */
export class Background {
  /** The root's tasks that have not reported, by name. */
  tasks = new Map();
  timers = new Map();
  #taskOfFrame = new Map();

  add(event) {
    this[`_${event.kind}`]?.(event);
  }

  #drop(isGone) {
    for (const timer of this.timers.values()) if (isGone(timer)) this.timers.delete(timer.key);
  }

  _delegated(event) {
    if (!event.background || event.frame) return this.#taskOfFrame.set(event.call + (event.background ? "t" : ""), this.#taskOfFrame.get(event.frame));
    this.#taskOfFrame.set(`${event.call}t`, event.task);
    this.tasks.set(event.task, { name: event.task, agent: event.to, seq: event.seq, stopping: false });
  }

  _recalled(event) {
    if (event.frame || !this.tasks.has(event.task)) return;
    this.tasks.get(event.task).stopping = true;
    this.#drop((timer) => timer.task === event.task);
  }

  _reported(event) {
    if (!event.frame) this.tasks.delete(event.task);
  }

  _posted(event, notice = event, nth = 0) {
    const key = notice.key || `#${event.seq}.${nth}`;
    if (notice.due && !this.timers.has(key)) this.timers.set(key, { ...notice, key, seq: event.seq, task: this.#taskOfFrame.get(event.frame) });
  }

  _settled(event) {
    event.posts?.forEach((notice, nth) => this._posted(event, notice, nth));
  }

  _fired(event) {
    this.timers.delete(event.timer);
  }

  _dropped(event) {
    this.timers.delete(event.timer);
  }

  _received() {
    this.#drop((timer) => timer.if_silent);
  }

  _forked() {
    this.timers.clear();
  }
}

/** The timers that are set, earliest first. The row has the last word, and gives it to reviewers and operators alone. */
export const timersOf = ({ journal, row }) =>
  row?.wake ? [...journal.background.timers.values()].filter((timer) => timer.due >= row.wake).sort((a, b) => a.due - b.due) : [];

/** A line above the box for each task and timer, with a button that stops it. */
export function backgroundList(session, me, select) {
  const [list, trouble, rest] = [h("ul", { "aria-label": "Tasks and timers" }), h("div"), h("li.muted")];
  const mayCancel = () => session.isOf(me) || session.row?.operator === me.name;
  const stateOf = (task) => (task.stopping ? "stopping" : session.row?.pending.some((pause) => pause.task === task.name) ? "paused" : "running");
  const stopper = (label, name, stop) => {
    const control = button(".quiet", label, () => attempt(control, trouble, stop), { "aria-label": `${label} ${name}` });
    return control;
  };
  const task = (each) =>
    h("li.delegate", {}, button(".note", [icon("delegate"), h("span", {}, "Task ", h("b", {}, visible(each.name)), each.agent !== each.name && ` (${visible(each.agent)})`, ` is ${stateOf(each)}`)], () => select(each.seq)),
      mayCancel() && !each.stopping && stopper("Cancel", `the task ${each.name}`, () => post(pathOf(session.id, "/cancel"), { task: each.name })));
  const drop = (key) => request(pathOf(session.id, `/timers/${encodeURIComponent(key)}`), { method: "DELETE" });
  const timer = (each) =>
    h("li", {}, button(".note", [icon("clock"), h("span", {}, `${moment(each.due)}: ${visible(cut(textOf(each.content), 80))}`)], () => select(each.seq)),
      me.rights.includes("admin") && stopper("Drop", `the timer ${each.key}`, () => drop(each.key)));
  const [tasks, timers] = [keyed(task, (each) => each, (each) => `${stateOf(each)} ${mayCancel()}`), keyed(timer, (each) => each)];
  const element = h("div.background", {}, list, trouble);

  function render() {
    const set = timersOf(session);
    rest.textContent = `${set.length - TIMERS} more timers are set.`;
    arrange(list, [...tasks([...session.journal.background.tasks.values()]), ...timers(set.slice(0, TIMERS)), ...(set.length > TIMERS ? [rest] : [])]);
    element.hidden = !list.firstChild;
  }

  return { element, render };
}
