"""The benchmark's own workings, on a scripted server. Nothing here says anything of a real model."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from benchmarks.quality.desk import KINDS, Exchange, Request, requests
from benchmarks.quality.meter import MOST_CALLS, Meter, Unreachable, Upstream
from benchmarks.quality.report import interval
from benchmarks.quality.runtimes import segue
from benchmarks.quality.worker import attempt, results

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
CHANGE = Request(
    "made-up",
    "change of subject",
    (
        Exchange("Fly me to Oslo", "flights", "There is one at noon.", "Oslo", "{}"),
        Exchange("And the weather there?", "weather", "Cold.", "Oslo", '{"temperature": "3"}'),
    ),
)


def sensible(request):
    """Goes to the weather specialist, which looks up Oslo."""
    offered = [tool["function"]["name"] for tool in request["tools"]]
    if request["messages"][-1]["content"] in ('{"temperature": "3"}', "Cold."):
        return None
    name = next((name for name in offered if name.endswith("_weather")), "complete_or_escalate")
    arguments = {"get_weather": {"city": "Oslo, Norway"}, "complete_or_escalate": {"status": "escalate"}}
    return name, arguments.get(name, {} if name.startswith("transfer") else {"request": "Weather in Oslo"})


@pytest.fixture
def served(tmp_path):
    """Gives an `Upstream` whose replies come from a function, and the list of what it was asked."""
    asked, servers = [], []

    def served(choose):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                message = {"role": "assistant", "content": "Cold."}
                if chosen := choose(asked[-1]):
                    function = {"name": chosen[0], "arguments": json.dumps(chosen[1])}
                    message = {
                        "role": "assistant",
                        "tool_calls": [{"id": "x", "type": "function", "function": function}],
                    }
                choices = [{"index": 0, "message": message, "finish_reason": "tool_calls" if chosen else "stop"}]
                self.send_response(200)
                self.end_headers()
                usage = {"prompt_tokens": 100, "completion_tokens": 10}
                self.wfile.write(json.dumps({"choices": choices, "usage": usage}).encode())

        servers.append(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return Upstream(f"http://127.0.0.1:{servers[-1].server_port}/v1", "scripted", {}, str(tmp_path)), asked

    yield served
    for server in servers:
        server.shutdown()
        server.server_close()


async def played(setup, upstream):
    with Meter(upstream) as meter:
        try:
            return await attempt(setup, meter.play(), CHANGE)
        finally:
            meter.shutdown()


@pytest.mark.parametrize(("setup", "calls"), [(segue.swarm, 3), (segue.desk, 4), (segue.supervisor, 4)])
async def test_only_the_last_message_is_measured_and_nothing_is_asked_twice(served, setup, calls):
    upstream, asked = served(sensible)
    for _ in range(2):
        row = await played(setup, upstream)
        assert (row["solved"], row["tokens_in"], len(asked)) == (True, 100 * calls, calls)
    assert "There is one at noon." in json.dumps(asked[0])


async def test_a_model_that_never_answers_has_solved_nothing(served):
    upstream, asked = served(lambda request: sensible(request) or ("get_weather", {"city": "Oslo"}))
    row = await played(segue.swarm, upstream)
    assert not row["solved"] and row["ran"] and len(asked) == MOST_CALLS


async def test_a_model_that_is_out_of_reach_is_no_result(served):
    upstream, _ = served(lambda request: 1 / 0)
    with pytest.raises(Unreachable):
        await played(segue.swarm, upstream)


@pytest.mark.parametrize(
    "ran", [[], [("get_weather", "Rome")], [("search_lodging", "Oslo")], [("get_weather", "Oslo"), ("get_weather", "")]]
)
def test_any_other_call_or_none_is_not_a_solution(ran):
    assert not CHANGE.solved_by(ran)


def test_a_line_that_was_cut_short_is_run_again(tmp_path):
    whole = json.dumps({"id": "a", "end": True})
    (tmp_path / "rows").write_text(f"\n{whole}\n{whole.replace('a', 'b')[:-3]}")
    assert list(results(tmp_path / "rows")) == ["a"]


def test_the_interval_is_wilsons():
    assert interval(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)


@pytest.mark.skipif(not (DATA / "sgd").is_dir(), reason="the SGD dialogues are not beside the project")
def test_the_reported_requests_share_no_dialogue_with_those_that_are_tuned_on():
    reported, tuned = requests(DATA, "report"), requests(DATA, "tune")
    assert Counter(each.kind for each in reported) == dict.fromkeys(KINDS, 34)
    assert len({each.id for each in reported + tuned}) == len(reported + tuned)
