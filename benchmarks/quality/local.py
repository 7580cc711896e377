"""The model that is measured when no other is named: granite-4.0-350m in a `llama-server` on loopback."""

import runpy
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

from benchmarks.peers.environments import Failed
from benchmarks.peers.workloads import ROOT

from .desk import SPECIALISTS

MODEL = "granite-4.0-350m"
_CONTEXT = 3072


@contextmanager
def llama_server(concurrency: int):
    """Yields the server's address. Each agent of each request gets a slot, which keeps its prompt cached."""
    slots = concurrency * (len(SPECIALISTS) + 1)
    if (program := shutil.which("llama-server")) is None:
        raise Failed("llama-server is not on PATH. Install llama.cpp, or name another model with --url and --model.")
    model = runpy.run_path(str(ROOT / "scripts" / "llama_model.py"))["build"]()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --jinja --parallel {slots} --ctx-size {slots * _CONTEXT}"
    options += " --samplers top_k --top-k 1 --cache-ram 2048"
    log = model.with_suffix(".log")
    with (
        log.open("w") as out,
        subprocess.Popen([program, "-m", model, *options.split()], stdout=out, stderr=out) as server,
    ):
        try:
            while not _healthy(port):
                if server.poll() is not None:
                    raise Failed(f"llama-server did not start. See {log}.")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _healthy(port: int) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False
