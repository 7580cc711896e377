"""Measure segue's overhead beside its peers'. The method is in docs/performance.md."""

import argparse
import json
import sys

from . import chart, report
from .environments import CACHE, PEERS, Failed, interpreter
from .rounds import measure, rows
from .workloads import ROOT

PAGE = ROOT / "docs" / "performance.md"
README = ROOT / "README.md"


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    several = {"nargs": "+", "action": "extend"}
    parser.add_argument("--only", choices=list(rows()), metavar="ROW", help="some of: %(choices)s", **several)
    parser.add_argument("--peers", choices=[*PEERS, "none"], metavar="NAME", help="some of: %(choices)s", **several)
    parser.add_argument("--quick", action="store_true", help="fewer rounds, and a tenth of the two largest rows")
    parser.add_argument("--write", action="store_true", help="put a whole run into docs/performance.md and the README")
    options = parser.parse_args()
    if options.write and (options.only or options.peers or options.quick):
        parser.error("--write takes a whole run, so leave out --only, --peers and --quick")
    return options


def main() -> None:
    options = _options()
    names = ["segue", "baseline", *(peer for peer in PEERS if peer in (options.peers or PEERS))]
    pythons = {name: interpreter(name) for name in names}
    work = rows(options.quick)
    results = {key: measure(key, row, pythons) for key, row in work.items() if key in (options.only or work)}
    print(report.details(results, work), report.summary(results, work), report.machine(), sep="\n\n")
    CACHE.mkdir(parents=True, exist_ok=True)
    (CACHE / "rounds.json").write_text(json.dumps(results))
    if options.write:
        PAGE.write_text(report.page(PAGE.read_text("utf-8"), results, work), "utf-8")
        README.write_text(report.readme(README.read_text("utf-8"), results), "utf-8")
        (PAGE.parent / "images").mkdir(exist_ok=True)
        (PAGE.parent / "images" / "performance.svg").write_text(chart.draw(results, work), "utf-8")


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
