"""Run the same desk on a real model through segue and its peers, and print how often each gets the job done.

Stop it at any time. Run again, it goes on where it was.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from benchmarks.peers.environments import Failed, interpreter, variables
from benchmarks.peers.workloads import ROOT

from .desk import SPLITS, requests
from .local import MODEL, llama_server
from .meter import KEY_VARIABLE
from .report import table
from .worker import results

SETUPS = {
    "openai-agents:plain": "OpenAI Agents SDK: handoffs",
    "openai-agents:filtered": "OpenAI Agents SDK: handoffs, `remove_all_tools`",
    "openai-agents:prompted": "OpenAI Agents SDK: handoffs, `remove_all_tools`, its recommended prompt",
    "openai-agents:tools": "OpenAI Agents SDK: agents as tools",
    "langgraph:swarm": "LangGraph: swarm",
    "langgraph:filtered": "LangGraph: swarm, with handoffs left out of the history",
    "langgraph:tools": "LangGraph: subagents as tools",
    "segue:swarm": "segue: handoff",
    "segue:desk": "segue: detour",
    "segue:supervisor": "segue: delegate",
    "segue:routed_swarm": "segue: handoff + `Router`",
    "segue:routed_desk": "segue: detour + `Router`",
}
SETTINGS = {"temperature": 0, "max_tokens": 80}
_PASSED_ON = (KEY_VARIABLE, "SEGUE_EMBEDDINGS", "HF_ENDPOINT", "SSL_CERT_FILE")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.quality",
        description=__doc__,
        epilog="set-ups:\n" + "\n".join(f"  {key:24}{title}" for key, title in SETUPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("setups", nargs="*", metavar="SETUP", help="a runtime, or one of the set-ups below; by default all")
    add("--data", type=Path, default=ROOT.parent / "shared" / "data", help="the folder that holds sgd/dialogues.jsonl")
    add("--url", help=f"a Chat Completions server, up to /v1, with any key in {KEY_VARIABLE}; by default a local one")
    add("--model", default=MODEL, help="the model's name at that server")
    add("--settings", type=json.loads, default=SETTINGS, help=f"JSON for each request, for {json.dumps(SETTINGS)}")
    add("--split", choices=SPLITS, default="report", help="`tune` has other dialogues, to try a wording on")
    add("--requests", type=int, help="only the first so many")
    add("--concurrency", type=int, default=1, help="requests at once")
    add("--again", action="store_true", help="run finished requests again; the model is asked only what is new")
    add("--table", action="store_true", help="run nothing, and print the results so far")
    options = parser.parse_args()
    if unknown := [name for name in options.setups if not any(name in (key, key.split(":")[0]) for key in SETUPS)]:
        parser.error(f"there is no set-up {unknown[0]!r}. Choose among {', '.join(SETUPS)}.")
    if options.model != MODEL and not options.url and not options.table:
        parser.error("--model needs the --url of a server that has it.")
    if not (options.data / "sgd" / "dialogues.jsonl").exists():
        parser.error(f"{options.data} does not hold sgd/dialogues.jsonl. Name the folder that does with --data.")
    return options


def run(options: argparse.Namespace, files: dict[str, Path], wanted: set[str], folder: Path) -> None:
    for path in files.values() if options.again else ():
        path.unlink(missing_ok=True)
    if not (unfinished := [setup for setup, path in files.items() if wanted - results(path).keys()]):
        return
    server = nullcontext(options.url) if options.url else llama_server(options.concurrency)
    with server as url, tempfile.TemporaryDirectory() as home:
        job = {"data": str(options.data.resolve()), "split": options.split, "requests": options.requests}
        job["upstream"] = {"url": url, "model": options.model, "settings": options.settings, "folder": str(folder)}
        job["concurrency"] = options.concurrency
        for setup in unfinished:
            print(f"{SETUPS[setup]} ...", file=sys.stderr)
            runtime = setup.split(":")[0]
            # segue's Router finds its embedding model under the real home.
            env = variables(str(Path.home()) if runtime == "segue" else home)
            env |= {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
            order = json.dumps(job | {"setup": setup, "file": str(files[setup])})
            if subprocess.run(
                [interpreter(runtime), "-m", f"{__package__}.worker", order], cwd=ROOT, env=env
            ).returncode:
                raise Failed(f"{setup} stopped, as is said above. Run this again to go on from there.")


def main() -> None:
    options = arguments()
    asked = hashlib.sha256(json.dumps([options.model, options.settings], sort_keys=True).encode()).hexdigest()
    folder = ROOT / ".cache" / "quality" / asked[:12]
    (folder / options.split).mkdir(parents=True, exist_ok=True)
    chosen = [key for key in SETUPS if not options.setups or {key, key.split(":")[0]}.intersection(options.setups)]
    files = {key: folder / options.split / f"{key.replace(':', '-')}.jsonl" for key in chosen}
    wanted = {request.id for request in requests(options.data, options.split)[: options.requests]}
    if not options.table:
        run(options, files, wanted, folder)
    print(table({SETUPS[key]: [r for r in results(files[key]).values() if r["id"] in wanted] for key in chosen}))
    print(f"\nThe model is {options.model}. Each request and reply is in {folder / options.split}.")


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run this again to go on from here.")
