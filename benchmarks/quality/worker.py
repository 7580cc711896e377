"""Runs one set-up in its runtime's own environment, and adds a line to its file for each request that it finishes."""

import asyncio
import importlib
import json
import sys
from pathlib import Path

from .desk import TOOLS, Request, requests
from .meter import Meter, Play, Unreachable, Upstream


def results(path: Path) -> dict[str, dict]:
    """A line that a kill cut short is left out, so its request runs again."""
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return {row["id"]: row for row in (json.loads(line) for line in lines if line.endswith('"end": true}'))}


async def attempt(build, play: Play, request: Request) -> dict:
    *lead_in, last = request.exchanges
    async with build(play) as send:
        for exchange in lead_in:
            play.begin(exchange, measured=False)
            answer = await send(exchange.user)
            if exchange.answer not in answer or bool(play.ran) != bool(exchange.city):
                raise RuntimeError(f"the lead-in of {request.id} went astray at {exchange.user!r}: {answer!r}")
        play.begin(last, measured=True)
        try:
            answer, error = await send(last.user), ""
        except Exception as raised:  # Each runtime has its own errors for a model that misbehaves.
            answer, error = "", f"{type(raised).__name__}: {raised}"
    if play.unreachable:
        raise play.unreachable
    replies = [call["reply"] for call in play.calls]
    return {
        "id": request.id,
        "kind": request.kind,
        "solved": request.solved_by(play.ran) and not error,
        "wanted": (TOOLS[last.topic], last.city),
        "ran": play.ran,
        "answer": answer,
        "error": error,
        "tokens_in": sum(reply["usage"]["prompt_tokens"] for reply in replies),
        "tokens_out": sum(reply["usage"]["completion_tokens"] for reply in replies),
        "seconds": sum(reply["seconds"] for reply in replies),
        "calls": play.calls,
        "end": True,
    }


async def work(job: dict) -> None:
    runtime, name = job["setup"].split(":")
    build = getattr(importlib.import_module(f"{__package__}.runtimes.{runtime.replace('-', '_')}"), name)
    path, meter = Path(job["file"]), Meter(Upstream(**job["upstream"]))
    wanted, done = requests(Path(job["data"]), job["split"])[: job["requests"]], results(path)
    solved = [done[each.id]["solved"] for each in wanted if each.id in done]
    waiting = (each for each in wanted if each.id not in done)
    if solved:
        print(f"  {len(solved)} of {len(wanted)} are kept from before", file=sys.stderr)

    async def lane() -> None:
        for request in waiting:
            row = await attempt(build, meter.play(), request)
            with path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(row))
            solved.append(row["solved"])
            print(f"  {len(solved)} of {len(wanted)} tried, {sum(solved)} solved", file=sys.stderr)

    await asyncio.gather(*(lane() for _ in range(job["concurrency"])))


if __name__ == "__main__":
    try:
        asyncio.run(work(json.loads(sys.argv[1])))
    except Unreachable as error:
        sys.exit(f"error: the model did not answer: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
