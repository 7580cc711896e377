"""The chart: a panel for each row that every runtime has, with a dot for each runtime on a log scale."""

from math import ceil, floor, log10

from .report import Results, medians, shown
from .rounds import Rounds, Row

WIDTH, HEIGHT = 430, 215
LEFT, RIGHT, TOP, STEP = 125, 345, 48, 19
# It has a background of its own, since a page's theme need not be the browser's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --grid: #d8dee4; --ours: #0b62d6 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9da7b1; --grid: #30363d; --ours: #58a6ff }
}
rect { fill: var(--paper) }
g { color: var(--ink) }
text { font: 12px system-ui, sans-serif; fill: currentColor }
line { stroke: currentColor; stroke-width: 2 }
circle { fill: currentColor }
.title { font-size: 14px; font-weight: 600 }
.axis, .baseline { color: var(--faint) }
.axis text { font-size: 11px }
.axis line { stroke: var(--grid); stroke-width: 1 }
.baseline circle { fill: var(--paper); stroke: currentColor; stroke-width: 1.5 }
.segue { color: var(--ours) }
.segue text { font-weight: 700 }
"""


def _tick(power: int) -> str:
    size, unit = (0, "s") if power >= 0 else (-3, "ms") if power >= -3 else (-6, "µs")
    return f"{10 ** (power - size):g} {unit}"


def _panel(title: str, rounds: Rounds) -> list[str]:
    costs = {name: [figures["cpu"] for figures in each] for name, each in rounds.items()}
    low = floor(log10(min(map(min, costs.values()))))
    high = max(low + 1, ceil(log10(max(map(max, costs.values())))))

    def x(value: float) -> str:
        return f"{LEFT + (RIGHT - LEFT) * (log10(value) - low) / (high - low):.1f}"

    bottom = TOP + STEP * len(costs) - 8
    parts = [f'<text class="title" x="16" y="26">{title}</text>']
    for power in range(low, high + 1):
        at = x(10**power)
        parts.append(
            f'<g class="axis"><line x1="{at}" x2="{at}" y1="{TOP - 10}" y2="{bottom}"/>'
            f'<text x="{at}" y="{bottom + 14}" text-anchor="middle">{_tick(power)}</text></g>'
        )
    for place, (name, middle) in enumerate(sorted(medians(rounds).items(), key=lambda pair: pair[1])):
        y = TOP + STEP * place
        parts.append(
            f'<g class="{name}"><text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{name}</text>'
            f'<line x1="{x(min(costs[name]))}" x2="{x(max(costs[name]))}" y1="{y}" y2="{y}"/>'
            f'<circle cx="{x(middle)}" cy="{y}" r="4"/>'
            f'<text x="{WIDTH - 14}" y="{y + 4}" text-anchor="end">{shown(middle)}</text></g>'
        )
    return parts


def draw(results: Results, rows: dict[str, Row]) -> str:
    keys = [key for key in results if key != "by_hand"]
    width, height = 2 * WIDTH, HEIGHT * ceil(len(keys) / 2) + 20
    note = "CPU time on a log scale: further left is better. A dot is the median, and its line spans the rounds."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}">',
        f'<style>{STYLE}</style><rect width="{width}" height="{height}" rx="6"/>',
    ]
    for place, key in enumerate(keys):
        shift = f"translate({WIDTH * (place % 2)} {HEIGHT * (place // 2)})"
        parts += [f'<g transform="{shift}">', *_panel(rows[key].title, results[key]), "</g>"]
    return "\n".join([*parts, f'<g class="axis"><text x="16" y="{height - 14}">{note}</text></g>', "</svg>", ""])
