import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

from segue import MissingExtra
from tests.support.clock import clock  # noqa: F401
from tests.support.limits import limits  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

VENDORS = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AZURE_", "OLLAMA_", "OTEL_", "TEMPORAL_")
for name in list(os.environ):
    ours = name.startswith("SEGUE_") and not name.startswith("SEGUE_TEST_")
    if ours or name.startswith(VENDORS) or name.endswith("_API_KEY"):
        del os.environ[name]
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which lies beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not in ../shared/data")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """With SEGUE_TEST_COMPLETE, as in CI, a test that lacks a service or a program fails instead of skipping."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(MissingExtra):  # Not every extra installs on the newest Python.
        reason = str(call.excinfo.value).splitlines()[0]
        report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], reason)
    if report.skipped and os.environ.get("SEGUE_TEST_COMPLETE") and "public test data" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"this test may not be skipped here: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    """Says how many tests were skipped for each reason. A file that was skipped whole never gave its count."""
    skips = Counter(
        (report.longrepr[2].removeprefix("Skipped: "), "file" if report.when == "collect" else "test")
        for report in terminalreporter.stats.get("skipped", [])
    )
    if skips:
        terminalreporter.section("skipped")
    for (reason, unit), count in skips.most_common():
        terminalreporter.line(f"{count} {unit}{'s' * (count != 1)}: {reason}")
