"""From rounds to tables."""

import os
import platform
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from math import floor, log10
from pathlib import Path
from statistics import median
from textwrap import fill

from .environments import PEERS, Failed, versions
from .rounds import Rounds, Row

Results = dict[str, Rounds]
"""By row."""
START, END = "<!-- measured -->", "<!-- /measured -->"
_LABELS = {"cpu": "", "memory": ": peak memory", "growth": ": last turn over turn 10", "disk": ": on disk"}
_FURTHER = {"crowd": ["memory"], "turns": ["growth", "disk"]}
"""What is reported of a row beside its CPU."""


@dataclass(frozen=True)
class Comparison:
    ours: float
    best: str
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def medians(rounds: Rounds, figure: str = "cpu") -> dict[str, float]:
    return {name: median(figures[figure] for figures in each) for name, each in rounds.items()}


def compare(rounds: Rounds, figure: str = "cpu") -> Comparison | None:
    """segue beside its best peer, if any peer ran."""
    figures = medians(rounds, figure)
    best = min((name for name in figures if name in PEERS), key=figures.__getitem__, default=None)
    return Comparison(figures["segue"], best, figures[best]) if best else None


def _figures(results: Results, rows: dict[str, Row]) -> Iterator[tuple[str, Rounds, str]]:
    for key, rounds in results.items():
        for figure in ("cpu", *_FURTHER.get(key, [])):
            yield rows[key].title + _LABELS[figure], rounds, figure


def _digits(number: float) -> str:
    """Three significant digits, or all of those before the point."""
    return f"{number:,.{max(0, 2 - floor(log10(number)))}f}"


def _unit(value: float, figure: str) -> tuple[float, str]:
    if figure == "cpu":
        return (1, " s") if value >= 1 else (1e-3, " ms")
    return (1, "") if figure == "growth" else (1e6, " MB")


def shown(value: float, figure: str = "cpu") -> str:
    size, unit = _unit(value, figure)
    return _digits(value / size) + unit


def times(ratio: float) -> str:
    """Rounded down, so that a lead is never overstated."""
    places = 1 if ratio >= 1 else 2
    return f"{floor(ratio * 10**places + 1e-9) / 10**places:.{places}f}×"


def _table(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def summary(results: Results, rows: dict[str, Row]) -> str:
    lines = [["Work", "segue", "Best peer", "Peer over segue"]]
    for title, rounds, figure in _figures(results, rows):
        found = compare(rounds, figure)
        peer = [f"{shown(found.theirs, figure)}, {found.best}", times(found.ratio)] if found else ["–", "–"]
        lines.append([title, shown(medians(rounds, figure)["segue"], figure), *peer])
    return _table(lines)


def _cell(values: list[float], figure: str) -> str:
    if not values:
        return "–"
    middle = median(values)
    if figure != "cpu":
        return shown(middle, figure)
    size, _ = _unit(middle, figure)
    spread = f"{_digits(min(values) / size)}–{_digits(max(values) / size)}; " if len(values) > 1 else ""
    return f"{shown(middle)} ({spread}n={len(values)})"


def details(results: Results, rows: dict[str, Row]) -> str:
    names = [name for name in ("segue", "baseline", *PEERS) if any(name in rounds for rounds in results.values())]
    lines = [["Work", *names]]
    for title, rounds, figure in _figures(results, rows):
        cells = [_cell([figures[figure] for figures in rounds.get(name, [])], figure) for name in names]
        lines.append([title, *cells])
    return _table(lines)


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
    model = next((line.partition(":")[2].strip() for line in info if line.startswith("model name")), platform.machine())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{model}, {os.cpu_count()} cores, {memory:.0f} GiB; {platform.system()}, "
        f"{platform.python_implementation()} {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )


def _between_markers(old: str, parts: list[str]) -> str:
    before, started, rest = old.partition(START)
    _, ended, after = rest.partition(END)
    if not (started and ended):
        raise Failed(f"the page needs {START} and then {END}, for the figures to go between.")
    return "\n\n".join([before + START, *parts, END + after])


def readme(old: str, results: Results) -> str:
    """The README, with the figures between its markers written anew."""
    own, by_hand = compare(results["handoff"]), compare(results["by_hand"])
    assert own and by_hand, "only a whole run is written"
    text = (
        f"A handoff with a tool call takes {shown(own.ours)} of CPU, journal included. The best of {len(PEERS)} other "
        f"frameworks takes {times(own.ratio)} that with its own handoff, and the best that is wired by hand takes "
        f"{times(by_hand.ratio)}."
    )
    return _between_markers(old, [fill(text, 120)])


def page(old: str, results: Results, rows: dict[str, Row]) -> str:
    """The docs page, with what lies between its markers written anew."""
    parts = [
        summary(results, rows),
        "![CPU time of each runtime on each kind of work, on a log scale](images/performance.svg)",
        "Each runtime's median, with the least and the most CPU of its `n` rounds:",
        details(results, rows),
        f"Hardware: {machine()}.",
        f"Versions: segue {version('segue')}; {'; '.join(map(versions, PEERS))}.",
    ]
    return _between_markers(old, parts)
