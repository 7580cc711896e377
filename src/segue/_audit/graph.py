"""A team as plain nodes and edges, laid out, and drawn as Mermaid or SVG.

In the SVG a node is `g.node[data-id][data-agent]`, and an edge is `g.edge[data-id][data-from][data-to][data-kind]
[data-tool]`. A page lights one up by adding the class `active`.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from .._team.agents import Agent, Flow, Person
from .._team.edges import Edge as Declared
from .._team.edges import Retry, TakeBack
from .._team.links import Link
from .._team.team import Team
from .._team.tools import Tool
from .layout import Edge, Graph, Node, caption, lay_out, title
from .text import line, markup, visible

__all__ = ["Edge", "Graph", "Node", "as_data", "as_mermaid", "as_svg", "graph_of"]


def actions_of(team: Team, member: Agent | Flow) -> list[Tool | Link]:
    """A member's declared tools and edges. For a flow, those of all its versions."""
    if isinstance(member, Person):
        return []
    if isinstance(member, Agent):
        return [action for action in team.members[member.name].actions.values() if isinstance(action, Tool | Link)]
    uses = {id(item): item for flow in team.flows.values() if flow.name == member.name for item in flow.uses}
    return [item if isinstance(item, Tool) else team.step(item, member) for item in uses.values()]


def graph_of(team: Team) -> Graph:
    """The same team always gives the same graph."""
    nodes: list[Node] = []
    edges: dict[Any, Edge] = {}
    for member in team.declared.values():
        actions = actions_of(team, member)
        tools = [action for action in actions if isinstance(action, Tool)]
        node = Node(f"n{len(nodes)}", member.name, "agent" if isinstance(member, Agent) else "flow", member.description)
        if isinstance(member, Person):
            node.kind = "person"
        node.root = member is team.root
        node.tools, node.gated = [tool.name for tool in tools], [tool.name for tool in tools if tool.approval]
        nodes.append(node)
        for action in actions:
            for edge in _edges(team, member, action):
                edges.setdefault((edge.source, edge.target, edge.kind, edge.tool), edge)
    for number, edge in enumerate(edges.values()):
        edge.id = f"e{number}"
    return lay_out(Graph(nodes, list(edges.values())))


def _edges(team: Team, member: Agent | Flow, action: Tool | Link) -> Iterator[Edge]:
    gated = bool(action.approval)
    if isinstance(action, Tool):
        for target in action.transfers:
            yield Edge(member.name, team.find(target, "").name, "transfer", action.name, gated)
        return
    declared: Declared = action.edge
    kind = "uses" if isinstance(member, Flow) else declared.kind
    ladder = [_rung(rung) for rung in action.ladder]
    edge = Edge(
        member.name, action.target, kind, action.name, gated, declared.when is not None, declared.sticky, ladder
    )
    edge.background, edge.remember, edge.approvers = declared.background, declared.remember, declared.approvers
    yield edge
    for rung in action.ladder:
        if isinstance(rung, Link):
            yield Edge(action.target, rung.target, "fallback")


def _rung(rung: Retry | TakeBack | Tool | Link) -> str:
    if isinstance(rung, Retry):
        return f"retry({rung.attempts})"
    return "take_back" if isinstance(rung, TakeBack) else rung.target or rung.name


def as_data(graph: Graph) -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(graph)
    return data


_SHAPES = {"flow": ("[[", "]]"), "person": ("{{", "}}")}
_ARROWS = {"handoff": "==>", "transfer": "==>", "detour": "-.->", "delegate": "--o", "uses": "--o", "fallback": "-.-o"}


def as_mermaid(graph: Graph) -> str:
    ids = {node.name: node.id for node in graph.nodes}
    lines = ["flowchart LR"]
    for node in graph.nodes:
        start, end = _SHAPES.get(node.kind) or (("([", "])") if node.root else ("(", ")"))
        lines.append(f"    {node.id}{start}{_quoted(node.name)}{end}")
    for edge in graph.edges:
        words = [{"transfer": "handoff", "fallback": ""}.get(edge.kind, edge.kind), *edge.notes()]
        words += [f"on failure {' then '.join(edge.ladder)}"] if edge.ladder else []
        label = _quoted(", ".join(filter(None, words)))
        lines.append(f"    {ids[edge.source]} {_ARROWS[edge.kind]}|{label}| {ids[edge.target]}")
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    """Mermaid reads markup, Markdown and directives even in quotes, so all punctuation goes as character codes."""
    return '"' + re.sub(r"[^\w ,\x80-\U0010ffff]|\b_|_\b", lambda found: f"#{ord(found[0])};", visible(text)) + '"'


_CORNERS = {"agent": 10, "flow": 2, "person": 23}
_TRIANGLE, _CHEVRON, _DIAMOND = "M0 0l-9 -4.5v9z", "M-8 -4.5L0 0L-8 4.5", "M0 0l-6 -4l-6 4l6 4z"
_LOOKS = {
    # kind: (colour, dashes, head, legend)
    "handoff": ("#2f62c9", "none", _TRIANGLE, "handoff"),
    "detour": ("#8347c2", "7 4", _CHEVRON, "detour"),
    "delegate": ("#157a62", "1 4", _DIAMOND, "delegate"),
    "transfer": ("#2f62c9", "none", _CHEVRON, "handoff by a tool"),
    "uses": ("#157a62", "none", _DIAMOND, "a flow's call"),
    "fallback": ("#606878", "9 3 1 3", _TRIANGLE, "fallback"),
}
_STYLE = """<style>
.segue-graph .edge:hover,.segue-graph .edge.active{stroke-width:3;opacity:1}
.segue-graph .node.active rect{stroke:#2f62c9;stroke-width:3}
@media (prefers-color-scheme:dark){
.segue-graph .paper{fill:#16181d}.segue-graph .node rect{fill:#20242b;stroke:#667080}
.segue-graph .node.active rect{stroke:#86aeff}.segue-graph .name{fill:#e8eaee}.segue-graph .aside{fill:#a2aab8}
.segue-graph .label{stroke:#16181d}.segue-graph .handoff,.segue-graph .transfer{color:#86aeff}
.segue-graph .detour{color:#c39bf2}.segue-graph .delegate,.segue-graph .uses{color:#5bcdb0}
.segue-graph .fallback{color:#9ba3b2}}
</style>"""


def as_svg(graph: Graph, *, standalone: bool = True) -> str:
    """Without `standalone` there is no background and no style sheet, and the page's own CSS sets the colours."""
    kinds = [kind for kind in _LOOKS if any(edge.kind == kind for edge in graph.edges)]
    across = max(int(graph.width // 150), 1)
    width, height = graph.width, graph.height + 22 * -(-len(kinds) // across) + 8 * bool(kinds)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="segue-graph" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" role="img" aria-label="The team and its edges" font-family="system-ui, sans-serif">'
    ]
    if standalone:
        parts += [_STYLE, '<rect class="paper" width="100%" height="100%" fill="#fff"/>']
    faint = ' opacity="0.35"' if len(graph.edges) > max(4 * len(graph.nodes), 40) else ""
    parts += [_edge(edge, faint) for edge in graph.edges]
    parts += map(_node, graph.nodes)
    for place, kind in enumerate(kinds):
        x, y = 20 + 150 * (place % across), graph.height + 8 + 22 * (place // across)
        parts.append(
            f'<g class="legend {kind}" {_stroke(kind, f"M{x} {y}h30", x + 30, y, 1)}</g>'
            f'<text class="aside" x="{x + 37}" y="{y + 4}" font-size="11" fill="#5c6675">{_LOOKS[kind][3]}</text>'
        )
    return "\n".join([*parts, "</svg>\n"])


def _stroke(kind: str, path: str, x: int, y: int, heading: int) -> str:
    colour, dashes, head, _ = _LOOKS[kind]
    return (
        f'color="{colour}" stroke="currentColor" stroke-width="1.6" stroke-linecap="round" stroke-linejoin="round">'
        f'<path d="{path}" fill="none" stroke-dasharray="{dashes}"/><path d="{head}" '
        f'fill="{"none" if head == _CHEVRON else "currentColor"}" transform="translate({x} {y}) scale({heading} 1)"/>'
    )


def _edge(edge: Edge, faint: str) -> str:
    x, y, heading = edge.label_at
    tip = f"{edge.source} → {edge.target}: " + ", ".join([_LOOKS[edge.kind][3], *edge.notes()])
    tip += f". On failure: {', '.join(edge.ladder)}" if edge.ladder else ""
    label = ""
    if words := edge.label():
        label = (
            f'<text class="label" x="{x - 15 * heading}" y="{y - 5}" text-anchor="{"end" if heading > 0 else "start"}" '
            f'font-size="10.5" fill="currentColor" stroke="#fff" stroke-width="3" paint-order="stroke">'
            f"{markup(words)}</text>"
        )
    return (
        f'<g class="edge {edge.kind}" data-id="{edge.id}" data-kind="{edge.kind}" data-from="{markup(edge.source)}" '
        f'data-to="{markup(edge.target)}" data-tool="{markup(edge.tool)}"{faint} '
        f"{_stroke(edge.kind, edge.path, *edge.tip)}{label}<title>{markup(tip)}</title></g>"
    )


def _node(node: Node) -> str:
    x, y, below = node.x + node.width // 2, node.y + node.height // 2, caption(node)
    tools = ", ".join(f"{tool} (approval)" if tool in node.gated else tool for tool in node.tools)
    tip = "\n".join(filter(None, [node.name, line(node.description, 400), tools]))
    return (
        f'<g class="node {node.kind}{" root" * node.root}" data-id="{node.id}" data-agent="{markup(node.name)}" '
        f'text-anchor="middle"><title>{markup(tip)}</title>'
        f'<rect x="{node.x}" y="{node.y}" width="{node.width}" height="{node.height}" '
        f'rx="{_CORNERS[node.kind]}" fill="#f6f7f9" stroke="#8b95a5" stroke-width="{1 + node.root}"/>'
        f'<text class="name" x="{x}" y="{y - 2 if below else y + 5}" font-size="13.5" font-weight="600" '
        f'fill="#1c222b">{markup(title(node))}</text>'
        f'<text class="aside" x="{x}" y="{y + 13}" font-size="10.5" fill="#5c6675">{below}</text></g>'
    )
