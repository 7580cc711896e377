"""`demo` and `new`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from segue import SegueError, _embedding
from segue.examples import travel
from tests.support.cli import Terminal, invoke, spawn
from tests.support.servers import ModelServer

pytestmark = pytest.mark.usefixtures("bank")


@pytest.fixture
def embeddings():
    try:
        _embedding.require("offline")
        _embedding.encoder()
    except SegueError as error:
        pytest.skip(str(error))


def test_with_no_terminal_the_sample_is_played_and_a_key_selects_no_provider(embeddings):
    with ModelServer() as server:
        result = spawn("demo", env=server.environment)
    assert (result.code, server.requests) == (0, [])
    steps = ("SEGUE_MODEL=", "desk → flights", "approved by sample reviewer", "desk → hotels", "hotels → desk")
    assert re.search(".*".join(steps), result.out, re.DOTALL), result.out
    assert invoke("list", "--json").json[0]["turns"] == len(travel.SAMPLE)


def test_the_demo_runs_on_the_model_that_the_variable_names(embeddings):
    with ModelServer() as server:
        result = spawn("demo", "support", env=server.environment | {"SEGUE_MODEL": "openai-chat:small"})
    assert (result.code, "│ Hello." in result.out, "offline" in result.out) == (0, True, False)


def test_the_sample_is_played_to_its_end_on_a_model_that_never_stops_calling(embeddings):
    with ModelServer(lambda seen: [("list_bookings", {})]) as server:
        result = spawn("demo", env=server.environment | {"SEGUE_MODEL": "openai-chat:small"})
    assert (result.code, travel.SAMPLE[-1] in result.out) == (4, True)
    assert len(server.requests) == 8 * len(travel.SAMPLE)


def test_in_a_terminal_the_demo_is_a_chat_with_openings(embeddings):
    with Terminal("demo") as terminal:
        assert f"1  {travel.OPENINGS[0]}" in terminal.expect("[desk] you: ")
        terminal.type("1\n")
        assert "search_flights" in terminal.expect("[desk › flights] you: ")
        terminal.type("\x04")
        assert terminal.exit_code() == 0


def test_an_unknown_example_is_bad_usage():
    assert invoke("demo", "travle").code == 2


def test_the_starters_own_tests_pass():
    assert invoke("new", "my shop").code == 0
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="my shop", capture_output=True, text=True)
    assert "3 passed" in tests.stdout, tests.stdout


def test_the_starter_talks_with_no_model(embeddings):
    invoke("new", "shop")
    result = spawn("chat", "shop/team.py", input="When are you open?\nRefund order 1001\ny\n")
    assert "9 to 5" in result.out
    assert "Refunded the kettle." in result.out


def test_new_overwrites_nothing():
    Path("shop").mkdir()
    Path("shop/test_team.py").write_text("mine")
    assert "exists already" in invoke("new", "shop").err
    assert [path.read_text() for path in Path("shop").iterdir()] == ["mine"]
    assert "cannot write" in invoke("new", "bank.py").err
