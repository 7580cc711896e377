import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.server.harness import CHROMIUM, Process, chromium

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect
PATIENCE = 30_000
expect.set_options(timeout=PATIENCE)
APP = "tests.server.console.app"
# Chromium says so when it keeps a script of a sandboxed file from running.
EXPECTED = re.compile("Failed to load resource|Blocked script execution in 'about:srcdoc'")


@pytest.fixture(scope="package")
def browser():
    """It cannot last for the session: while it is open, no other event loop can run in this thread."""
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    options = ["--auth", f"{APP}:caller", "--max-body", 2**20, "--rate", 100_000]
    root = {"PYTHONPATH": str(Path(__file__).parents[3])}
    with Process(tmp_path_factory.mktemp("console"), f"{APP}:app", *options, env=root) as server:
        yield server


@pytest.fixture
def new_page(browser):
    """Whatever a test does, a page must throw nothing, break no policy, and ask no other host for anything."""
    faults = []

    def make(**options):
        context = stack.enter_context(browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | options))
        context.set_default_timeout(PATIENCE)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", lambda line: EXPECTED.search(line.text) or faults.append(line.text))
        context.on("request", lambda sent: re.match("(blob:)?http://127.0.0.1:", sent.url) or faults.append(sent.url))
        return context.new_page()

    with ExitStack() as stack:
        yield make
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def api(server):
    """The shared server, with nothing left waiting by an earlier test."""
    from tests.server.console.driving import Api

    api = Api(server.url)
    queued = {row["id"] for row in api.ask("queue")["conversations"]}
    for id in queued | {entry["conversation"] for entry in api.ask("inbox?limit=1000")["entries"]}:
        api.ask(f"conversations/{id}", method="DELETE")
    return api


@pytest.fixture
def visit(new_page, api):
    """`visit("dana.review", "/inbox")` gives a page of that person's own."""

    def visit(token, address="/", **options):
        page = new_page(**options)
        page.add_init_script(f"if (window === top && !opener) sessionStorage['segue token /v1/'] = '{token}'")
        page.goto(f"{api.url}/#{address}")
        return page

    return visit
