"""Where a graph's nodes stand, and where its edges run.

Columns go from left to right by distance from the root. So an edge leads at most one column forward, and none has to
cross a node: one within a column loops through the gap beside it, and one that goes far back runs underneath.
"""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from .._terminal import counted
from .text import columns, line

_MARGIN, _ROW_GAP, _HEIGHT, _TALLEST, _PORT, _SCREEN = 20, 22, 46, 130, 15, 900
_LEFT, _RIGHT = -1, 1
_NARROWEST = 96
"""Room for the console's longest caption, "waits for a person"."""


class Node(Struct):
    id: str
    name: str
    kind: Literal["agent", "flow", "person"]
    description: str = ""
    root: bool = False
    tools: list[str] = []
    gated: list[str] = []
    """Those of its tools that may need approval."""
    layer: int = 0
    x: int = 0
    y: int = 0
    width: int = 0
    height: int = 0


class Edge(Struct):
    """A `transfer` is a handoff by a tool, `uses` is a flow's call, and a `fallback` leads from whoever fails."""

    source: str
    target: str
    kind: Literal["handoff", "detour", "delegate", "transfer", "uses", "fallback"]
    tool: str = ""
    """The name that a model calls it by."""
    gated: bool = False
    conditional: bool = False
    sticky: bool = True
    ladder: list[str] = []
    id: str = ""
    path: str = ""
    """As SVG path data."""
    tip: tuple[int, int, int] = (0, 0, _RIGHT)
    """Where it ends, and whether it then heads right (1) or left (-1)."""
    label_at: tuple[int, int, int] = (0, 0, _RIGHT)
    """The same for the end that its label stands at: the one further from the root, where lines are fewer."""
    background: bool = False
    remember: bool = False
    approvers: int = 1

    def notes(self) -> list[str]:
        said = {f"by {self.tool}": self.kind == "transfer", "on failure": self.kind == "fallback"}
        said |= {"background": self.background, "remembers": self.remember and not self.background}
        said |= {"approval" if self.approvers == 1 else f"{self.approvers} approvers": self.gated}
        said |= {"conditional": self.conditional, "one turn": not self.sticky}
        return [words for words, true in said.items() if true]

    def label(self) -> str:
        rungs = [f"else {', '.join(self.ladder)}"] if self.ladder else []
        return line(", ".join(self.notes() + rungs), 34)


class Graph(Struct):
    nodes: list[Node]
    edges: list[Edge]
    width: int = 0
    height: int = 0


def title(node: Node) -> str:
    return line(node.name, 28)


def caption(node: Node) -> str:
    words = {node.kind: node.kind != "agent", counted(len(node.tools), "tool"): node.tools}
    return " · ".join(word for word, true in {**words, f"{len(node.gated)} gated": node.gated}.items() if true)


def lay_out(graph: Graph) -> Graph:
    nodes = {node.name: node for node in graph.nodes}
    layers = _layers(graph, nodes)
    # Handoffs both ways share one line, with a head at each end. That halves the lines of a swarm.
    wires: dict[object, list[Edge]] = defaultdict(list)
    for edge in graph.edges:
        plain = edge.kind == "handoff" and not edge.label()
        wires[frozenset((edge.source, edge.target)) if plain else edge.id].append(edge)
    sides: dict[tuple[str, int], list[tuple[Edge, str]]] = defaultdict(list)
    for edge, *_ in wires.values():
        leaves, enters = _sides(nodes[edge.source], nodes[edge.target])
        sides[edge.source, leaves].append((edge, "start"))
        sides[edge.target, enters].append((edge, "end"))
    for node in graph.nodes:
        busiest = max(len(sides[node.name, _LEFT]), len(sides[node.name, _RIGHT]))
        node.height = min(max(_HEIGHT, _PORT * (busiest + 1)), _TALLEST)
    runs = _place(graph, layers, nodes)
    ports = _ports(sides, nodes)
    lanes: dict[str, int] = {}
    for edge, *others in wires.values():
        source, target = nodes[edge.source], nodes[edge.target]
        start, end = ports[edge.id, "start"], ports[edge.id, "end"]
        lane = None
        if abs(source.layer - target.layer) > 1:
            lane = lanes.setdefault(min(source, target, key=lambda node: node.layer).name, len(lanes) % 8)
        run = runs[min(source.layer, target.layer)]
        for each in (edge, *others):
            a, b = (start, end) if each.source == edge.source else (end, start)
            each.path, each.tip = _path(a, b, lane, graph.height, run), (b[0], b[1], -b[2])
            each.label_at = (a[0], a[1], _RIGHT) if a[2] == _LEFT else each.tip
    graph.height += 8 * min(len(lanes), 8) + 12 * bool(lanes)
    return graph


def _layers(graph: Graph, nodes: dict[str, Node]) -> list[list[Node]]:
    """Breadth first, in the order of declaration, which keeps children beside their parents."""
    leads = defaultdict(list)
    for edge in graph.edges:
        leads[edge.source].append(nodes[edge.target])
    entered = {edge.target for edge in graph.edges}
    layers: dict[int, list[Node]] = defaultdict(list)
    seen = set()
    for start in sorted(graph.nodes, key=lambda node: (not node.root, node.name in entered)):
        queue = [(start, 0)]
        for node, layer in queue:
            if node.name not in seen:
                seen.add(node.name)
                node.layer = layer
                layers[layer].append(node)
                queue += [(other, layer + 1) for other in leads[node.name] if other.name not in seen]
    return list(layers.values())


def _sides(source: Node, target: Node) -> tuple[int, int]:
    if source.layer == target.layer:
        return _RIGHT, _RIGHT
    return (_RIGHT, _LEFT) if source.layer < target.layer else (_LEFT, _RIGHT)


def _place(graph: Graph, layers: list[list[Node]], nodes: dict[str, Node]) -> list[int]:
    """Gives the width of the labels in each gap. Lines run straight there, so that none crosses a label."""
    heights = [sum(node.height + _ROW_GAP for node in layer) - _ROW_GAP for layer in layers]
    tallest = max(heights, default=0)
    gaps, runs = [0] * len(layers), [0] * len(layers)
    for edge in graph.edges:
        source, target = nodes[edge.source], nodes[edge.target]
        label = 6 * columns(edge.label())
        gap = max(source.layer, target.layer) - (source.layer != target.layer)
        loop = 40 + 14 * min(len(layers[gap]), 8) if source.layer == target.layer else 0
        gaps[gap] = max(gaps[gap], label + 60 if label else loop)
        if abs(source.layer - target.layer) == 1:
            runs[gap] = max(runs[gap], label)
    x = _MARGIN
    for number, layer in enumerate(layers):
        width = max(max(9 * columns(title(node)), 6 * len(caption(node)), _NARROWEST) for node in layer) + 26
        y = _MARGIN + (tallest - heights[number]) // 2
        for node in layer:
            node.x, node.y, node.width = x, y, width
            y += node.height + _ROW_GAP
        ahead = 80 + 5 * min(len(layers[number + 1]), 30) if number + 1 < len(layers) else 0
        x += width + max(gaps[number], ahead + runs[number])
    if tallest > _SCREEN:
        _hang(graph, layers, nodes)
    graph.width = max(x + _MARGIN, 170)
    graph.height = max((node.y + node.height for node in graph.nodes), default=0) + _MARGIN
    return runs


def _hang(graph: Graph, layers: list[list[Node]], nodes: dict[str, Node]) -> None:
    """A picture that must be scrolled reads as an outline: the root on top, and each node beside its first child."""
    children: dict[str, list[Node]] = defaultdict(list)
    for edge in graph.edges:
        if nodes[edge.target].layer > nodes[edge.source].layer:
            children[edge.source].append(nodes[edge.target])
    for layer in reversed(layers):
        y = _MARGIN
        for node in layer:
            node.y = max(y, min((child.y for child in children[node.name]), default=0))
            y = node.y + node.height + _ROW_GAP


Port = tuple[int, int, int]


def _ports(sides: dict[tuple[str, int], list[tuple[Edge, str]]], nodes: dict[str, Node]) -> dict[tuple[str, str], Port]:
    """Spread the lines along each side of a node, in the order that keeps them from crossing."""
    ports = {}
    for (name, side), ends in sides.items():
        node, ranked = nodes[name], []
        for edge, end in ends:
            other = nodes[edge.target if end == "start" else edge.source]
            if abs(other.layer - node.layer) > 1:
                rank = (2, 0)
            elif other.layer == node.layer:
                rank = (-1 if other.y < node.y else 1, -other.y)
            else:
                rank = (0, other.y)
            ranked.append((rank, edge.id, end))
        for place, (_, id, end) in enumerate(sorted(ranked), 1):
            x = node.x + node.width + 2 if side == _RIGHT else node.x - 2
            ports[id, end] = (x, node.y + node.height * place // (len(ends) + 1), side)
    return ports


def _path(start: Port, end: Port, lane: int | None, bottom: int, run: int) -> str:
    (x1, y1, side1), (x2, y2, side2) = start, end
    if lane is not None:
        y, a, b = bottom + 8 * lane, x1 + side1 * (20 + 3 * lane), x2 + side2 * (20 + 3 * lane)
        way = 8 * side1
        return (
            f"M{x1} {y1}H{a - way}q{way} 0 {way} 8V{y - 8}q0 8 {way} 8H{b - way}q{way} 0 {way} -8"
            f"V{y2 + 8}q0 -8 {way} -8H{x2}"
        )
    a, b = (x + 10 * side - run * (side == _LEFT) for x, _, side in (start, end))
    reach = min(16 + abs(y2 - y1) // 3, 150) if side1 == side2 else abs(b - a) // 2
    return f"M{x1} {y1}H{a}C{a + reach * side1} {y1} {b + reach * side2} {y2} {b} {y2}H{x2}"
