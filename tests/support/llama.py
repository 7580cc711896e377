"""A real `llama-server` on loopback, serving granite-4.0-350m."""

import http.client
import runpy
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.ports import free_port


@contextmanager
def llama_server():
    """Yields the server's address."""
    program = shutil.which("llama-server")
    if program is None:
        pytest.skip("llama-server is not on PATH (conda-forge's llama.cpp has it)")
    model = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "llama_model.py"))["build"]()
    port = free_port()
    # One thread, because llama.cpp's threads spin while they wait for one another on a busy machine.
    options = f"--host 127.0.0.1 --port {port} --jinja --ctx-size 2048 --parallel 1 --threads 1 --no-warmup"
    # The one slot is the only cache, and it can be erased only if there is a folder in which it could be saved.
    options += " --flash-attn on --cache-ram 0 --slot-save-path ."
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([program, "--model", model, *options.split()], stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 600
            while not _healthy(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"llama-server did not start:\n{log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()


def forget(url):
    """A cached prompt is computed in other batches, so without this a reply could depend on which test ran before."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", "/slots/0?action=erase")
    assert connection.getresponse().status == 200
    connection.close()


def _healthy(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.request("GET", "/health")
        status = connection.getresponse().status
        connection.close()
        return status == 200
    return False
