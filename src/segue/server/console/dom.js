// Building elements. A string only ever becomes a text node, and the page's policy forbids parsing one as markup.

function filled(element, spec, attributes, children) {
  const classes = [...spec.split(".").slice(1), attributes.class].filter(Boolean);
  for (const [name, value] of Object.entries({ ...attributes, class: classes.join(" ") || null })) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replace an element's children. Lists are flattened, and what is false or empty is left out. */
export function fill(element, ...children) {
  const nodes = new DocumentFragment(); // There may be more of them than a call takes arguments.
  for (const child of children.flat(Infinity)) if (child) nodes.append(child);
  element.replaceChildren(nodes);
  return element;
}

/** `h("p.note", {title}, "text")` */
export const h = (spec, attributes = {}, ...children) =>
  filled(document.createElement(spec.split(".")[0]), spec, attributes, children);

export const svg = (spec, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", spec.split(".")[0]), spec, attributes, children);

/** Make `nodes` the children, and leave alone those already in place, which keeps focus, selection and typing. */
export function arrange(element, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...element.children]) if (!wanted.has(child)) child.remove();
  let next = element.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else element.insertBefore(node, next);
  }
}

/** Keeps each item's element until the item's `stamp` changes or the item is gone. */
export function keyed(build, key, stamp = () => "") {
  let kept = new Map();
  return (items) => {
    const before = kept;
    kept = new Map();
    return items.map((item) => {
      const old = before.get(key(item));
      const entry = old && old.stamp === stamp(item) ? old : { stamp: stamp(item), element: build(item) };
      kept.set(key(item), entry);
      return entry.element;
    });
  };
}

/** `work`, at most once a frame. */
export function perFrame(work) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      work();
    });
  };
}

const ICONS = {
  plus: "M8 3v10M3 8h10",
  inbox: "M2 9l1.8-5.5h8.4L14 9v3.5H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  stop: "M4.5 4.5h7v7h-7z",
  clip: "M12.5 7.5l-4.6 4.6a2.8 2.8 0 01-4-4l5-5a1.9 1.9 0 012.7 2.7L6.8 10.6a.9.9 0 01-1.3-1.3l4.2-4.2",
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4 4l8 8M12 4l-8 8",
  pause: "M6 4v8M10 4v8",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8 6 12.5",
  edit: "M3 13l.7-3 7-7L13 5.3l-7 7z",
  open: "M7 3.5H3.5v9h9V9M9.5 3H13v3.5M13 3L8 8",
  fork: "M4.5 2.5v11M4.5 10c0-3.5 7-1.5 7-6.5M9.5 5l2-2 2 2",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  theme: "M13.5 9.5A5.7 5.7 0 116.5 2.5a5.2 5.2 0 007 7z",
  out: "M6.5 3h-3v10h3M7 8h6.5M11 5.5L13.5 8 11 10.5",
  alert: "M8 2.5l6 10.5H2zM8 6.5v3M8 11.2v.1",
  person: "M8 2.5a2.5 2.5 0 100 5 2.5 2.5 0 000-5zM3 13.5c0-5 10-5 10 0",
  bell: "M3 11.5h10L11.8 9.5V6.5a3.8 3.8 0 00-7.6 0v3zM7 13.8h2",
  clock: "M8 2.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM8 5v3l2 1.5",
  dot: "M8 6.5a1.5 1.5 0 100 3 1.5 1.5 0 000-3z",
  handoff: "M2.5 8h11M9.5 4l4 4-4 4",
  detour: "M3 3v3.5a3 3 0 003 3h7M10 6.5l3 3-3 3",
  return: "M13 13V9.5a3 3 0 00-3-3H3M6 3.5l-3 3 3 3",
  delegate: "M2.5 8H6c3 0 1.5-4 4.5-4h3M6 8c3 0 1.5 4 4.5 4h3",
};

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const button = (spec, label, onclick, more = {}) => h(`button${spec}`, { type: "button", onclick, ...more }, label);

export const iconButton = (name, label, onclick, spec = "") =>
  button(`.quiet.square${spec}`, icon(name), onclick, { "aria-label": label, title: label });

export const notice = (title, text, ...more) =>
  h("div.notice", {}, h("h2", {}, title), text && h("p", {}, text), more);

export const loading = () => h("div.notice", { role: "status" }, h("span.spinner"), h("p", {}, "Loading…"));

export const problem = (text) => h("p.problem", { role: "alert" }, icon("alert"), h("span", {}, text));

/** Run `work` for a press of `control`, once at a time, and show in `where` why it failed. */
export async function attempt(control, where, work) {
  if (control.getAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  fill(where);
  try {
    await work();
  } catch (error) {
    fill(where, problem(error.message));
  } finally {
    control.removeAttribute("aria-busy");
  }
}
