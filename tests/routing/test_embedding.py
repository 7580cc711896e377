"""Where the embedding model comes from, and what happens when it cannot be had."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from segue import _embedding
from segue._kernel.errors import ModelError

LOAD = "from segue._embedding import encoder; print(len(encoder().vector('hello')))"


def python(code, **variables):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture
def broken_hub():
    """The variables that point the hub's client at a local server which has nothing, and the paths asked of it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}, asked
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    for name in _embedding.WEIGHTS, _embedding.TOKENIZER:
        shutil.copy(_embedding._fetch(name), tmp_path)
    return tmp_path


def test_a_cached_model_loads_in_silence_with_no_request(broken_hub):
    variables, asked = broken_hub
    _embedding.encoder()
    done = python(LOAD, **variables)
    assert (done.stdout, done.stderr, asked) == ("384\n", "", [])


def test_a_failed_download_names_the_way_round_it(broken_hub, tmp_path):
    done = python(LOAD, HF_HUB_CACHE=str(tmp_path), HF_HOME=str(tmp_path), **broken_hub[0])
    assert "could not be downloaded" in done.stderr.splitlines()[-1]
    assert "SEGUE_EMBEDDINGS" in done.stderr.splitlines()[-1]


def test_a_folder_gives_the_same_vectors_and_is_loaded_once(folder, monkeypatch):
    expected = _embedding.encoder().vector("hello")
    monkeypatch.setenv("SEGUE_EMBEDDINGS", str(folder))
    assert _embedding.encoder() is _embedding.encoder(folder)
    assert (_embedding.encoder().vector("hello") == expected).all()


def test_a_folder_that_lacks_a_file_names_it(folder):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ModelError, match=r"no tokenizer\.json in"):
        _embedding.encoder(folder)


def test_damaged_weights_are_named_as_such(folder):
    (folder / "model_quantized.onnx").write_text("half a download")
    with pytest.raises(ModelError, match="may be damaged"):
        _embedding.encoder(folder)


def test_declaring_a_router_or_offline_imports_no_extra():
    code = """import sys, segue; from segue._offline import Offline; segue.Router(); Offline()
print({"numpy", "onnxruntime", "tokenizers", "huggingface_hub"} & set(sys.modules))"""
    assert python(code).stdout == "set()\n"
