"""The Chat Completions server that every runtime talks to. It needs the standard library alone.

During a request's lead-in it follows the corpus, so that each runtime builds its own history with its own moves, at no
cost. For the message that is measured it asks the real model, with the same settings for all, and counts what that
takes. Replies are kept on disk, so the model is never asked the same thing twice.
"""

import hashlib
import json
import os
import re
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .desk import TOOLS, Exchange, Specialist, fits

MOST_CALLS = 8
KEY_VARIABLE = "QUALITY_API_KEY"
_CALL_IDS = re.compile(r'"(id|tool_call_id)": "[^"]*"')


class Unreachable(Exception):
    """The model gave no reply, which says nothing about the runtime that asked."""


@dataclass(frozen=True)
class Upstream:
    url: str
    model: str
    settings: dict
    folder: str

    def ask(self, request: dict) -> dict:
        """The model's reply, with the `seconds` that it took when it was first asked."""
        body = {"model": self.model, "messages": request["messages"], "tools": request.get("tools")}
        body |= {"tool_choice": request.get("tool_choice")} | self.settings
        text = json.dumps({key: value for key, value in body.items() if value is not None})
        kept = Path(self.folder, "replies", hashlib.sha256(_CALL_IDS.sub("", text).encode()).hexdigest())
        if kept.exists():
            return json.loads(kept.read_bytes())
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get(KEY_VARIABLE, '')}"}
        started = time.monotonic()
        try:
            post = urllib.request.Request(f"{self.url.rstrip('/')}/chat/completions", text.encode(), headers)
            with urllib.request.urlopen(post, timeout=1800) as response:
                reply = json.load(response) | {"seconds": time.monotonic() - started}
        except urllib.error.HTTPError as error:
            said = error.read(500).decode(errors="replace")
            # llama-server answers so when the model writes a call that cannot be read. That is a reply, and a bad one.
            raise (ValueError if "Failed to parse" in said else Unreachable)(f"HTTP {error.code}: {said}") from None
        except OSError as error:
            raise Unreachable(str(error)) from None
        kept.parent.mkdir(parents=True, exist_ok=True)
        unfinished = kept.with_suffix(f".{threading.get_ident()}")
        unfinished.write_text(json.dumps(reply))
        unfinished.replace(kept)
        return reply


@dataclass
class Play:
    """One request on its way through one runtime, which gets its model at `url` and its tools from `tool`."""

    url: str
    upstream: Upstream
    now: Exchange | None = None
    measured: bool = False
    ran: list[tuple[str, str]] = field(default_factory=list)
    calls: list[dict] = field(default_factory=list)
    unreachable: Unreachable | None = None
    _delegated: bool = False
    _scripted: int = 0

    def begin(self, exchange: Exchange, measured: bool) -> None:
        self.now, self.measured, self.ran, self._delegated = exchange, measured, [], False

    def tool(self, specialist: Specialist) -> Callable:
        async def run(city: str) -> str:
            self.ran.append((specialist.tool, city))
            return self.now.result if fits(self.now, specialist.tool, city) else "Nothing was found."

        run.__name__, run.__doc__ = specialist.tool, specialist.purpose
        return run

    def reply(self, request: dict) -> dict:
        if not self.measured:
            return self._follow_corpus({each["function"]["name"]: each["function"] for each in request["tools"]})
        if len(self.calls) == MOST_CALLS:
            raise ValueError(f"no answer after {MOST_CALLS} model calls")
        reply = self.upstream.ask(request)
        self.calls.append({"request": request, "reply": reply})
        return reply

    def _follow_corpus(self, offered: dict[str, dict]) -> dict:
        """Take the shortest way to the labelled specialist, make the recorded call, and give the recorded answer."""
        now, tool = self.now, TOOLS[self.now.topic]
        if tool in offered and now.city and not self.ran:
            return self._completion(tool, {"city": now.city})
        if tool not in offered and not self._delegated:
            name = next((name for name in offered if name.endswith(f"_{now.topic}")), None)
            if name is None:
                return self._completion("complete_or_escalate", {"status": "escalate"})
            self._delegated = name.startswith("ask_")
            return self._completion(name, dict.fromkeys(offered[name]["parameters"].get("required", ()), now.user))
        return self._completion()

    def _completion(self, tool: str = "", arguments: dict | None = None) -> dict:
        self._scripted += 1
        id, message = f"lead_in_{self._scripted}", {"role": "assistant", "content": self.now.answer}
        if tool:
            call = {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
            message |= {"content": None, "tool_calls": [call]}
        return {
            "id": id,
            "object": "chat.completion",
            "created": 0,
            "model": self.upstream.model,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }


class Meter(ThreadingHTTPServer):
    def __init__(self, upstream: Upstream) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.plays = upstream, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self) -> Play:
        self.plays.append(Play(f"http://127.0.0.1:{self.server_port}/{len(self.plays)}/v1", self.upstream))
        return self.plays[-1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        play = self.server.plays[int(self.path.split("/")[1])]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, reply = 200, play.reply(request)
        except (ValueError, Unreachable) as error:
            play.unreachable = error if isinstance(error, Unreachable) else None
            status, reply = 400, {"error": {"message": str(error)}}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
