// The team as a picture, lit where control is now. The server lays it out.

import { fill, h, icon, svg } from "./dom.js";
import { count, cut, moment, visible } from "./format.js";
import { agentOf } from "./lanes.js";

const TONES = { handoff: "handoff", transfer: "handoff", detour: "detour", delegate: "delegate", uses: "delegate", fallback: "fallback" };
const STATES = { floor: "has the floor", held: "awaits a return", working: "working", paused: "waits for a person", apart: "runs a task" };
const HEADS = { handoff: "M0 0l-8 -4v8z", fallback: "M0 0l-8 -4v8z", detour: "M-7 -4L0 0L-7 4", delegate: "M0 0l-5 -3.5l-5 3.5l5 3.5z" };

export const arrow = (tone, path, x, y, heading = 1) => [
  svg("path.line", { d: path }),
  svg("path.head", { d: HEADS[tone], transform: `translate(${x} ${y}) scale(${heading} 1)` }),
];

export const key = (label, ...shapes) =>
  h("li", {}, svg("svg", { viewBox: "0 0 28 16", width: 28, height: 16, "aria-hidden": "true" }, shapes), label);

export const edgeKey = (tone) => key(tone, svg(`g.edge.lit.${tone}`, {}, arrow(tone, "M1 8h24", 27, 8)));

function drawEdge(edge) {
  const notes = [edge.kind, ...edge.notes, ...edge.ladder.map((rung) => `on failure: ${rung}`)];
  const tip = visible(`${edge.source} → ${edge.target}: ${notes.join(", ")}`);
  return svg(`g.edge.${TONES[edge.kind]}`, {}, svg("title", {}, tip), arrow(TONES[edge.kind], edge.path, ...edge.tip));
}

function drawNode(node) {
  const tools = node.tools.map((tool) => (node.gated.includes(tool) ? `${tool} (approval)` : tool)).join(", ");
  const [x, y] = [node.width / 2, node.height / 2];
  return svg(
    "g.node",
    { transform: `translate(${node.x} ${node.y})`, "data-agent": node.name },
    svg("title", {}, visible([node.name, node.description, tools].filter(Boolean).join("\n"))),
    svg("rect.halo", { x: -4, y: -4, width: node.width + 8, height: node.height + 8, rx: node.kind === "flow" ? 8 : 14 }),
    svg("rect.body", { width: node.width, height: node.height, rx: node.kind === "flow" ? 4 : 10 }),
    svg("text.name", { x, y: y - 2 }, node.title),
    svg("text.caption", { x, y: y + 13 }),
  );
}

/** Each agent's part in what is going on, and the edges that led there. */
function control(lanes, known, root) {
  const [states, lit] = [new Map(), new Set()];
  for (const frame of lanes.frames.values()) {
    for (const seat of frame.seats) {
      const agent = agentOf(seat.row.name, known);
      const active = frame.waits.size ? "paused" : frame.isApart ? "apart" : frame.parent ? "working" : "floor";
      if (states.get(agent) !== "paused") states.set(agent, seat === frame.seats.at(-1) ? active : "held");
      if (seat.from) lit.add(JSON.stringify([agentOf(seat.from, known), agent]));
    }
  }
  if (!states.size && root) states.set(root.name, "floor");
  return { states, lit };
}

/** What bears on the team and is not one of its edges, as a tone, an icon and words. */
function asides({ person, news, background }, timers) {
  return [
    person && ["person", "person", person.operator ? `${person.operator} has the floor` : "Waiting for an operator"],
    news.steered && ["handoff", "detour", "Steered by the user"],
    news.notices.size > 0 && ["", "bell", `Notice from ${cut([...news.notices].join(", "), 60)}`],
    timers.length > 0 && ["", "clock", `${count(timers.length, "timer")}, next ${moment(timers[0].due)}`],
    background.tasks.size > 0 && ["delegate", "delegate", `${count(background.tasks.size, "task")}: ${cut([...background.tasks.keys()].join(", "), 60)}`],
  ].filter(Boolean);
}

export function teamPicture(team) {
  const known = new Set(team.nodes.map((node) => node.name));
  const [edges, nodes] = [team.edges.map(drawEdge), team.nodes.map(drawNode)];
  const picture = svg("svg.graph", { viewBox: `0 0 ${team.width} ${team.height}`, role: "img" }, edges, nodes);
  // It grows a little to fill the pane, and shrinks only while it stays legible. Past that the pane scrolls.
  for (const [side, size] of [["width", team.width], ["height", team.height]]) {
    picture.style.setProperty(`max-${side}`, `${size * 1.2}px`);
    picture.style.setProperty(`min-${side}`, `${size * 0.62}px`);
  }
  const tones = [...new Set(team.edges.map((edge) => TONES[edge.kind]))];
  const canvas = h("div.canvas", { tabindex: 0, "aria-label": "The team" }, picture);
  const beside = h("ul.asides");
  const element = h("div.team", {}, canvas, beside, h("ul.legend", {}, tones.map(edgeKey)));
  let drawn = "";

  function render(journal, timers) {
    const [{ lanes, person }, others] = [journal, asides(journal, timers)];
    const { states, lit } = control(lanes, known, team.nodes.find((node) => node.root));
    const stamp = JSON.stringify([...states, ...lit, lanes.taken.size, others]);
    if (stamp === drawn) return;
    drawn = stamp;
    fill(beside, others.map(([tone, name, words]) => h("li.tag", { class: tone }, icon(name), visible(words))));
    const taken = new Set([...lanes.taken].map((pair) => JSON.stringify(JSON.parse(pair).map((lane) => agentOf(lane, known)))));
    const visited = new Set(lanes.rows.slice(1).map((row) => agentOf(row.name, known)));
    team.nodes.forEach((node, i) => {
      const state = states.get(node.name);
      nodes[i].setAttribute("class", `node ${node.kind} ${state ?? (visited.size && !visited.has(node.name) ? "unused" : "")}`);
      const seated = node.kind === "person" && state === "floor" && (person?.operator ? cut(visible(person.operator), 16) : "unclaimed");
      fill(nodes[i].lastChild, seated || (STATES[state] ?? (node.caption || node.kind)));
    });
    team.edges.forEach((edge, i) => {
      const pair = JSON.stringify([edge.source, edge.target]);
      edges[i].classList.toggle("lit", lit.has(pair));
      edges[i].classList.toggle("taken", taken.has(pair));
    });
    picture.setAttribute("aria-label", [...states].map(([agent, state]) => `${agent}: ${STATES[state]}`).join(". "));
    const box = nodes[team.nodes.findIndex((node) => node.name === [...states.keys()].at(-1))]?.getBoundingClientRect();
    const pane = canvas.getBoundingClientRect();
    if (box && (box.top < pane.top || box.bottom > pane.bottom || box.left < pane.left || box.right > pane.right)) {
      canvas.scrollBy(box.x + box.width / 2 - pane.x - pane.width / 2, box.y + box.height / 2 - pane.y - pane.height / 2);
    }
  }

  return { element, render };
}
