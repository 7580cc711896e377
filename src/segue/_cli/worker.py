"""`segue worker`."""

import asyncio
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from .._runtime.runtime import GRACE_SECONDS, Runtime, core_of
from .._terminal import safe
from . import apps
from .options import App, ModelName

if TYPE_CHECKING:
    from ..cluster import Temporal, Worker


def worker(
    app: App,
    store: Annotated[
        str | None, typer.Option(envvar="SEGUE_STORE", metavar="URL", help="The cluster's postgresql:// URL.")
    ] = None,
    temporal: Annotated[
        str | None, typer.Option(metavar="ADDRESS", show_default="localhost:7233", help="Temporal's HOST:PORT.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(metavar="NAME", show_default="default", help="Temporal's namespace.")
    ] = None,
    queue: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            show_default="segue",
            help="The task queue to serve. Repeat it to also run the tools and delegates that name other queues.",
        ),
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Turns at once, and calls a queue.")] = 100,
    grace: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long running turns may go on after a signal.")
    ] = GRACE_SECONDS,
    model: ModelName = None,
) -> None:
    """Run a team's turns for a cluster, until SIGTERM or Ctrl-C. A second signal cuts the grace short."""
    from ..cluster import Worker

    loaded, queues = apps.load(app), queue or []
    runtime = apps.build(loaded, model, store, engine=engine_for(loaded, temporal, namespace, *queues[:1]))
    asyncio.run(_work(runtime, Worker(runtime, queues=queues[1:], concurrency=concurrency, grace=grace)))


def engine_for(
    loaded: apps.Loaded, address: str | None, namespace: str | None = None, queue: str | None = None
) -> "Temporal":
    """The app's own engine, if it has one, with what the command line says in place of its settings."""
    from ..cluster import Temporal

    engine = core_of(loaded).engine if isinstance(loaded, Runtime) else None
    own = engine if isinstance(engine, Temporal) else Temporal(address)
    return own._but(address, namespace, own._queue if queue is None else queue)


async def _work(runtime: Runtime, worker: "Worker") -> None:
    stop = asyncio.Event()

    def signalled() -> None:
        if stop.is_set():
            worker._abandon()
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, signalled)
    async with runtime, worker:
        _say(f"Serving {', '.join(worker._queues)} at {worker._engine._server.address}. Ctrl-C stops it.")
        failure, stopped = asyncio.create_task(worker._failure()), asyncio.create_task(stop.wait())
        await asyncio.wait([failure, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if not failure.cancel():
            failure.result()
        _say(f"Stopping. {len(worker._jobs)} turns and calls are under way, and have {worker._grace:g} s to end.")


def _say(text: str) -> None:
    print(safe(text), file=sys.stderr, flush=True)
