"""The bytecode instructions of one warm handoff and one warm fan-out. Unlike a time, the count repeats exactly.

python -m benchmarks.bytecodes [FUNCTIONS]

also lists so many of the functions that take most. Counts compare only within one version of Python.
"""

import asyncio
import sys
from collections import Counter
from pathlib import Path

from .peers.runtimes import segue
from .peers.script import REQUEST, Script

WARM_UP = 20
AREAS = {
    "Encoding, chaining and storing events": ("/_journal/", "/_stores/", "/_kernel/chain", "/_kernel/codec"),
    "Folding events, and deciding the next step": ("/_kernel/",),
    "Rendering history for the model": ("/views/",),
    "The scripted model and tool": ("/testing/", "/benchmarks/"),
    "asyncio": ("/asyncio/",),
    "Verbs and steps: the mailbox, budgets, argument checks, scheduling": ("",),
}


async def count(ask) -> Counter:
    """Instructions by function, over all the Python that runs: segue's, asyncio's and the scripted model's."""
    counts = Counter()

    def trace(frame, event, _):
        frame.f_trace_opcodes = True
        if event == "opcode":
            counts[frame.f_code] += 1
        return trace

    for _ in range(WARM_UP):
        await ask(REQUEST)
    sys.settrace(trace)
    try:
        await ask(REQUEST)
    finally:
        sys.settrace(None)
    return counts


async def main(listed: int = 0) -> None:
    for workload in (segue.handoff, segue.fanout):
        counts = await count(workload(Script()))
        print(f"{workload.__name__}: {counts.total():,}")
        areas = Counter()
        for code, instructions in counts.items():
            area = next(name for name, paths in AREAS.items() if any(path in code.co_filename for path in paths))
            areas[area] += instructions
        for name, instructions in areas.most_common():
            print(f"  {instructions / counts.total():7.0%}  {name}")
        for code, instructions in counts.most_common(listed):
            print(f"  {instructions:7,}  {Path(code.co_filename).name}  {code.co_qualname}")


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
