"""A pytest plugin that writes each test's outcome as it comes, so that a time limit loses none.

It imports nothing of abicheck, and has to run on any Python that TensorFlow does.
"""

from __future__ import annotations

import json
import os
from typing import Any

OUTCOMES = "ABICHECK_TEST_OUTCOMES"  # the file
ENDED = "ended"  # the last line of that, unless pytest was stopped or broke down


def pytest_runtest_logreport(report: Any) -> None:
    """Record a test's outcome, and any set-up or teardown that did not pass."""
    if report.when == "call" or not report.passed:
        _write(report)


def pytest_collectreport(report: Any) -> None:
    """Record a file of tests that could not be collected."""
    if report.failed:
        _write(report)


def pytest_sessionfinish(exitstatus: int) -> None:
    """Record that every test has had its turn, whether it passed or not."""
    if exitstatus in (0, 1, 5):  # the last means that there was none
        _append(ENDED)


def _write(report: Any) -> None:
    """Append a line of JSON with a test's id, outcome and first line of error."""
    lines = report.longreprtext.splitlines() if report.failed else []
    errors = [line[1:].strip() for line in lines if line.startswith("E ")] or lines[-1:]
    _append(json.dumps([report.nodeid, report.outcome, "".join(errors[:1])[:300]]))


def _append(line: str) -> None:
    """Add a line to the file of outcomes. Only the main process does, as it hears of all."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        with open(os.environ[OUTCOMES], "a") as file:
            file.write(line + "\n")
