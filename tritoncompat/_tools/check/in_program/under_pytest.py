"""A pytest plugin for the children of `check` and `warm`. No kernel runs there, so a failed assertion is no finding."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from tritoncompat._base.imports import after_import
from tritoncompat._tools.check.in_program import stops
from tritoncompat._tools.check.settings import DryRunSettings

if TYPE_CHECKING:
    from pluggy import Result


def pytest_configure() -> None:
    if stops.is_watching():
        after_import("torch", _accept_all_values)
        # pytest would rename and remove the folders of earlier sessions, and the overlay would copy them for that.
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", os.path.join(DryRunSettings.current().folder, "pytest"))
        os.makedirs(os.environ["PYTEST_DEBUG_TEMPROOT"], exist_ok=True)


def _accept_all_values() -> None:
    from tritoncompat._tools.check.fake_gpu import cuda  # which imports torch

    cuda.accept_all_values()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Result[pytest.TestReport], None]:
    """Let a test pass that has failed only an assertion, and report any other error as a stop."""
    outcome = yield
    report = outcome.get_result()
    if not stops.is_watching() or not report.failed:
        return
    error = None if call.excinfo is None else call.excinfo.value
    if error is None or (isinstance(error, AssertionError | pytest.fail.Exception) and not stops.launch_behind(error)):
        report.outcome = "passed"
        report.longrepr = None
        if error is not None:
            stops.note_unseen("test", item.nodeid, "")
    else:
        stops.note(error)


def pytest_exception_interact(call: pytest.CallInfo[None], report: object) -> None:
    """Report a test module that cannot be imported as a stop."""
    if isinstance(report, pytest.CollectReport) and call.excinfo is not None:
        stops.note(call.excinfo.value.__cause__ or call.excinfo.value)
