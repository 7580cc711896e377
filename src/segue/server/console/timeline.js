// One lane for each agent. Only the shapes in view are drawn, so a long conversation costs no more than a short one.

import { fill, h, perFrame, svg } from "./dom.js";
import { clock, cut, visible } from "./format.js";
import { arrow, edgeKey, key } from "./team.js";

const ROW = 32;
const TOP = 20;
const MARGIN = 300;
const GLYPHS = {
  pause: "M9 -3v6M12.5 -3v6", decision: "M7 0l2.5 2.5l4 -5", refusal: "M8 -3l6 6M14 -3l-6 6", failure: "M11 -4v4.5M11 3.5v.1",
  posted: "M7.5 2.5h7l-1 -1.5v-2a2.5 2.5 0 0 0 -5 0v2zM11 4.5v.1", timer: "M11 -4a4 4 0 1 0 .01 0M11 -1.5v1.8h1.5", steer: "M7 3v-2q0 -2 2 -2h5M12 -3.5l2.5 2.5l-2.5 2.5",
  operator: "M11 -4.5a1.8 1.8 0 1 0 .01 0M7.5 4q3.5 -5 7 0",
};
const middle = (row) => TOP + row * ROW + ROW / 2;

const drawTurn = ({ x, width, at, text }, height) =>
  svg("g.turn", {}, svg("path", { d: `M${x} 4V${height}` }),
    width > 60 && svg("text", { x: x + 7, y: 13 }, clock(at)),
    width > 70 && svg("text.said", { x: x + 27, y: middle(0) + 4 }, cut(text, Math.floor((width - 32) / 6.6))));

function drawSpan(span, left, right) {
  const [x, y] = [Math.max(span.x, left - (left % 8)), middle(span.y)];
  const width = Math.min(span.x + span.width, right) - x;
  if (span.tone === "waiting") return svg("path.held", { d: `M${x} ${y}h${width}` });
  return svg(`rect.span.${span.tone}`, { x, y: y - 12, width: Math.max(width, 0), height: 24, rx: 8 });
}

function drawLink(link) {
  const tone = { return: "detour", result: "delegate" }[link.kind] ?? link.kind;
  const [x, start, end] = [link.x, middle(link.from), middle(link.to)];
  const [bend, way] = [x + 9, Math.sign(end - start) * 7];
  const path = `M${x} ${start}h2q7 0 7 ${way}V${end - way}q0 ${way} 7 ${way}H${x + link.width}`;
  return [`g.edge.lit.${tone}.${link.kind}`, svg("path.reach", { d: `M${bend} ${start}V${end}` }), arrow(tone, path, x + link.width + 1, end)];
}

function drawMark(mark) {
  const shapes = mark.label
    ? [
        svg("rect", { y: -9, width: mark.width, height: 18, rx: mark.kind === "tool" ? 4 : 9 }),
        GLYPHS[mark.kind] && svg("path", { d: GLYPHS[mark.kind] }),
        svg("text", { x: (mark.width + (mark.kind === "tool" ? 0 : 11)) / 2, y: 3.5 }, mark.label),
      ]
    : [svg("circle.reach", { cx: 7, r: 11 }), svg("circle", { cx: 7, r: 5.5 })];
  return [`g.mark.${mark.kind}.${mark.state}`, svg("g", { transform: `translate(${mark.x} ${middle(mark.y)})` }, shapes)];
}

const legend = () =>
  h("ul.legend", {}, ["handoff", "detour", "delegate"].map(edgeKey),
    key("model call", svg("g.mark.model", {}, svg("circle", { cx: 20, cy: 8, r: 5 }))),
    key("tool", svg("g.mark.tool", {}, svg("rect", { x: 8, y: 2, width: 18, height: 12, rx: 3 }))),
    key("pause", svg("g.mark.pause.open", { transform: "translate(5 8)" }, svg("rect", { y: -7, width: 21, height: 14, rx: 7 }), svg("path", { d: GLYPHS.pause }))));

export function timeline(select) {
  let lanes = null;
  let selected = 0;
  let [pinned, lastLeft] = [true, 0];
  const picture = svg("svg.shapes", { role: "presentation" });
  const names = h("div.names", { "aria-hidden": "true" });
  const sheet = h("div.sheet", {}, picture);
  const redraw = perFrame(draw);
  const label = "Steps. The arrow keys move between them.";
  const scroller = h("div.lanes", { tabindex: 0, role: "listbox", "aria-label": label, onscroll, onkeydown }, names, sheet);
  const empty = h("p.empty", {}, "Each agent gets a lane here, once the conversation begins.");
  const element = h("section.timeline", { "aria-label": "Timeline" }, h("header.bar", {}, h("h2", {}, "Timeline"), legend()), scroller, empty);
  // A pane that was hidden has lost its place.
  new ResizeObserver(() => lanes && (render(lanes, selected), selected && reveal(selected))).observe(scroller);

  const steps = () => [...lanes.marks, ...lanes.links].sort((a, b) => a.seq - b.seq);

  function onscroll() {
    const atEnd = scroller.scrollWidth - scroller.scrollLeft - scroller.clientWidth < 30;
    pinned = atEnd || (pinned && scroller.scrollLeft >= lastLeft);
    lastLeft = scroller.scrollLeft;
    redraw();
  }

  function onkeydown(event) {
    const all = steps();
    const next = {
      ArrowRight: () => all.find((step) => step.seq > selected),
      ArrowLeft: () => all.findLast((step) => !selected || step.seq < selected),
      Home: () => all[0],
      End: () => all.at(-1),
    }[event.key];
    if (!next || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (next()) select(next().seq);
  }

  function option(shape, [spec, ...children]) {
    const attributes = { id: `step-${shape.seq}`, role: "option", "aria-selected": String(shape.seq === selected) };
    return svg(spec, { ...attributes, onpointerdown: () => select(shape.seq) }, svg("title", {}, visible(shape.title)), children);
  }

  function draw() {
    const left = Math.max(scroller.scrollLeft - MARGIN, 0);
    const right = scroller.scrollLeft + scroller.clientWidth + MARGIN;
    const [first, last] = [scroller.scrollTop / ROW - 4, (scroller.scrollTop + scroller.clientHeight) / ROW + 4];
    const height = TOP + lanes.rows.length * ROW + 12;
    const across = (shape) => shape.x < right && shape.x + shape.width > left;
    const inView = (shape) => across(shape) && (shape.y ?? shape.to) >= first && (shape.y ?? shape.to) <= last;
    const turns = lanes.turns.filter(across);
    picture.style.left = `${left}px`;
    for (const [name, value] of Object.entries({ viewBox: `${left} 0 ${right - left} ${height}`, width: right - left, height })) {
      picture.setAttribute(name, value);
    }
    fill(
      picture,
      turns.map((turn) => drawTurn(turn, height)),
      lanes.spans.filter(inView).map((span) => drawSpan(span, left, right)),
      lanes.links.filter(across).map((link) => option(link, drawLink(link))),
      lanes.marks.filter(inView).map((mark) => option(mark, drawMark(mark))),
    );
  }

  function reveal(seq) {
    const shape = steps().findLast((step) => step.seq <= seq);
    if (!shape) return;
    const [room, y] = [scroller.clientWidth - names.offsetWidth, middle(shape.y ?? shape.to)];
    if (shape.x < scroller.scrollLeft || shape.x + shape.width > scroller.scrollLeft + room) scroller.scrollLeft = shape.x - room / 2;
    if (y < scroller.scrollTop + ROW || y > scroller.scrollTop + scroller.clientHeight - ROW) scroller.scrollTop = y - scroller.clientHeight / 2;
    scroller.setAttribute("aria-activedescendant", `step-${shape.seq}`);
  }

  function render(folded, seq) {
    if (folded !== lanes || names.children.length !== folded.rows.length) {
      fill(names, folded.rows.map((row) => h("div", { title: visible(row.name) }, h("bdi", {}, visible(row.name)))));
    }
    lanes = folded;
    [scroller.hidden, empty.hidden] = [!lanes.marks.length, lanes.marks.length > 0];
    sheet.style.width = `${lanes.width + 24}px`;
    if (seq && seq !== selected) reveal(seq);
    else if (pinned && !seq) scroller.scrollLeft = lanes.width;
    selected = seq;
    draw();
  }

  return { element, render };
}
