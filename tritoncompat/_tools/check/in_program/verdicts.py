"""In the program of a dry run: write the verdict on each new launch, and raise its error if a rerun is to."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tritoncompat._autotune.launch_lists import entries
from tritoncompat._base import settings as variables
from tritoncompat._base.messages import summary
from tritoncompat._base.processes.background import Reporters
from tritoncompat._prune import scheduler
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._tools.cases import capture
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.check import records
from tritoncompat._tools.check.fake_gpu import triton_driver
from tritoncompat._tools.check.in_program import launch_reports, stops
from tritoncompat._tools.check.in_program.calls import Call
from tritoncompat._tools.check.in_program.launch_reports import Launcher, LaunchReport
from tritoncompat._tools.check.records import Launched
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._tools.program.children import TEMPORARY
from tritoncompat._triton import kernels, knobs
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec, config_label
from tritoncompat._triton.protocols import ConfigLike, Kernel
from tritoncompat._triton.tuner import stock


class Verdicts:
    """`functions` has the program's jitted functions, in which the line of a compile error is looked up."""

    def __init__(self, settings: DryRunSettings) -> None:
        self.settings = settings
        self.functions: list[Any] = []
        self._binders: dict[int, tuple[Kernel, Binder]] = {}
        self._settled: set[object] = set()
        self._reporters = Reporters(settings.pipe, variables.workers(None) or scheduler.available_cores())

    def consider(
        self, selector: ConfigSelector, launcher: Launcher, call: Call, describe: Callable[[], Launched]
    ) -> None:
        """Judge a launch unless one like it has been. A fork does that while the program goes on, if it can."""
        identity = self.identity(selector.launch, launcher, call)
        if identity in self._settled:
            return
        blank = describe()
        report = functools.partial(self._report, selector, launcher, call, blank)
        if blank.kernel_place not in self.settings.raising:
            self._settled.add(identity)
            self.write(records.Pending(blank.name))
            self._reporters.start(functools.partial(self._report_in_fork, report, blank.name))
        elif (error := report(raises=self.raises(blank))) is None:
            self._settled.add(identity)
        elif self.raises(blank):
            raise stops.raised_for(error, blank)

    def settle(self, identity: object) -> None:
        """Note that the launches with this identity have their verdict."""
        self._settled.add(identity)

    def identity(self, launch: LaunchSpec, launcher: Launcher, call: Call) -> object:
        """Return a value that is equal for launches that get the same verdict."""
        return launcher, call.kind, self._specializations(launch), call.is_refused and stops.caller()

    def raises(self, blank: Launched) -> bool:
        """Say whether this run is to find out if the program catches the errors of this launch."""
        return blank.kernel_place in self.settings.raising and blank.launch_place not in self.settings.uncaught

    def record(self, launch: LaunchSpec, report: LaunchReport, blank: Launched, *, loads: bool, raises: bool) -> None:
        """Write a launch's record. It `raises` if its error is about to be raised in the program."""
        case = Case(blank.name, blank.file, blank.line, blank.arguments, str(self.settings.target))
        # Where a launch leaves its stages open, each release has its own default.
        is_open = not blank.config and blank.configs == 1 and "num_stages=" not in blank.arguments
        capture.leave_launch(case, launch, stock.config_of_stages(None) if is_open else report.candidate.config)
        error_at = None
        if report.error is not None:
            error_at = blank.called_from if report.refusal else blank.kernel_place
            if place := triton_driver.place_of_error(report.error, self.functions):
                error_at = "{}:{}".format(*place)
        # A kernel that is only warmed up is not loaded, so its size does not matter yet.
        is_harmless = report.status == "too big" and not loads
        caught = is_harmless or (raises and report.raised is not None)
        record = replace(report.as_record(blank, error_at), caught=caught, loaded=loads)
        self.write(replace(record, config=blank.config) if blank.config and blank.configs == 1 else record)

    def write(self, record: records.Record) -> None:
        records.write(self.settings.records, record)

    def in_bundles_cache(self) -> contextlib.AbstractContextManager[None]:
        """The program may have chosen a cache of its own."""
        return contextlib.nullcontext() if self.settings.cache is None else knobs.cache_in(self.settings.cache)

    def _specializations(self, launch: LaunchSpec) -> object:
        """Return a value that is equal for launches that would compile the same kernels."""
        kernel = launch.kernel
        if id(kernel) not in self._binders:
            self._binders[id(kernel)] = kernel, Binder(kernel, self.settings.target)
        binder = self._binders[id(kernel)][1]
        try:
            each = [binder.specialization(launch.arguments.adding(config.all_kwargs())) for config in launch.configs]
        except Exception as error:  # the report meets it again
            return id(kernel), summary(error)
        return id(kernel), *each

    def _report_in_fork(self, report: functools.partial[Exception | None], name: str) -> None:
        self.write(records.Reporter(os.getsid(0)))
        tempfile.tempdir = os.path.join(self.settings.folder, TEMPORARY)  # which is removed, also if this is killed
        if "torch" in sys.modules:
            from tritoncompat._tools.check.fake_gpu import cuda

            cuda.in_fork()
        report(raises=False)
        self.write(records.Settled(name))

    def _report(
        self, selector: ConfigSelector, launcher: Launcher, call: Call, blank: Launched, *, raises: bool
    ) -> Exception | None:
        """Write a launch's record, and return the error that a real launch would raise."""
        try:
            report = self._compile(selector, launcher, call)
        except Exception as error:
            traceback.print_exc()
            self.write(replace(blank, status="error", error=summary(error), error_at=blank.kernel_place))
            return None
        self.record(selector.launch, report, blank, loads=call.loads, raises=raises)
        return report.raised_if(loads=call.loads)

    def _compile(self, selector: ConfigSelector, launcher: Launcher, call: Call) -> LaunchReport:
        if self.settings.cache is None:
            return launch_reports.for_check(selector, launcher, call)
        with self.in_bundles_cache():
            report, facts = launch_reports.for_bundle(selector, launcher, call)
        self.write(facts)
        return report


def describe(kernel: Kernel, as_written: LaunchArgs, first: ConfigLike, count: int, *, is_tuned: bool) -> Launched:
    """Return the record of a launch that has no verdict yet. Of its `count` configs, this is the `first`."""
    file, line = triton_driver.place_of(kernel)
    try:
        words = entries.in_words(kernel, as_written, first)
    except Exception:  # a heuristic of the program's raises, which is the launch's verdict
        words = ""
    config = config_label(first) if is_tuned else ""
    return Launched(kernels.name_of(kernel), file, line, stops.caller(), "unknown", count, 0, config, arguments=words)
