"""Write the verdict on each new launch, and in a rerun raise its error in the program."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace

from tritoncompat._autotune.launch_lists import entries
from tritoncompat._base import settings as variables
from tritoncompat._base.messages import causes, summary
from tritoncompat._base.processes.background import Reporters
from tritoncompat._prune import scheduler, specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._tools.cases import capture
from tritoncompat._tools.cases.cases import Case
from tritoncompat._tools.check import records
from tritoncompat._tools.check.fake_gpu import in_torch
from tritoncompat._tools.check.in_program import launch_reports, smaller_blocks, stops, under_run
from tritoncompat._tools.check.in_program.calls import Call
from tritoncompat._tools.check.in_program.launch_reports import Launcher, LaunchReport
from tritoncompat._tools.check.records import Launched
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._tools.program.children import TEMPORARY
from tritoncompat._triton import kernels, knobs
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.launches import Launch, LaunchSpec, Place, config_label
from tritoncompat._triton.protocols import ConfigLike, JitFunction, Kernel
from tritoncompat._triton.targets import Target
from tritoncompat._triton.tuner import stock


class Verdicts:
    """The verdicts of one process. `functions` has its jitted functions, in which a compile error's line is found."""

    def __init__(self, settings: DryRunSettings) -> None:
        self.settings = settings
        self.functions: list[JitFunction] = []
        self._binders: dict[int, tuple[Kernel, Binder]] = {}  # each holds its kernel, whose identity is the key
        self._settled: set[object] = set()
        self._reporters = Reporters(settings.pipe, variables.workers(None) or scheduler.available_cores())

    def consider(
        self, selector: ConfigSelector, launcher: Launcher, call: Call, describe: Callable[[], Launched]
    ) -> None:
        """Judge a launch unless one like it has been. `describe` gives its record, with no verdict yet.

        A fork does the work while the program goes on, unless the program may have to get the launch's error.
        """
        identity = self.identity(launcher, call)
        if identity in self._settled:
            return
        blank = describe()
        report = functools.partial(self._report, selector, launcher, call, blank)
        if blank.kernel_place not in self.settings.raising:
            self._settled.add(identity)
            self.in_fork(blank.name, functools.partial(report, raises=False))
            return
        error = report(raises=self.raises(blank))
        if error is None:
            self._settled.add(identity)
        elif self.raises(blank):
            raise stops.raised_for(error, blank)

    def settle(self, identity: object) -> None:
        """Note that the launches with this identity have their verdict."""
        self._settled.add(identity)

    def identity(self, launcher: Launcher, call: Call) -> object:
        """Return a value that is equal for launches that get the same verdict. A refusal is reported at each place."""
        return launcher, call.kind, self._specializations(call.launch), call.is_refused and stops.caller()

    def raises(self, blank: Launched) -> bool:
        """Say whether this run is to find out if the program catches the errors of this launch."""
        return self.settings.raises(blank.kernel_place, blank.launch_place)

    def record(self, call: Call, report: LaunchReport, blank: Launched, *, raises: bool) -> None:
        """Write a launch's record. It `raises` if its error is about to be raised in the program."""
        case = Case(blank.name, blank.file, blank.line, blank.arguments, str(self.settings.target))
        # `compare` must leave the stages open too, since each release has its own default.
        config = stock.config_of_stages(None) if call.leaves_stages_open else report.candidate.config
        capture.leave_launch(case, call.launch, config)
        if report.status == "error" and not report.under_run and not self.settings.as_run:
            report = replace(report, under_run=under_run.of_compile(report.candidate, report.refusal))
        if report.needs_smaller_blocks and call.loads:
            report = replace(report, smaller_blocks=smaller_blocks.advice(call.launch, report.candidate))
        # A kernel that is only warmed up is not loaded, so its size does not matter yet.
        is_harmless = report.status == "too big" and not call.loads
        caught = is_harmless or (raises and report.raised is not None)
        record = replace(report.as_record(blank, self._place_of_error(report, blank)), caught=caught, loaded=call.loads)
        if blank.config and blank.configs == 1:  # a tuner's only config, of which a plain launch shows just the stages
            record = replace(record, config=blank.config)
        self.write(record)

    def write(self, record: records.Record) -> None:
        """Write a record. An error that a polyfill is known to cure says so."""
        if isinstance(record, Launched) and record.error and not record.under_run and not self.settings.as_run:
            record = replace(record, under_run=under_run.of_error(record.error))
        records.write(self.settings.records, record)

    def in_bundles_cache(self) -> contextlib.AbstractContextManager[None]:
        """Have Triton compile into the bundle's cache, also if the program has chosen one of its own."""
        return contextlib.nullcontext() if self.settings.cache is None else knobs.cache_in(self.settings.cache)

    def in_fork(self, name: str, report: Callable[[], object]) -> None:
        """Have a fork report on a launch of the kernel with this name. The command notices if it never does."""

        def work() -> None:
            self.write(records.Reporter(os.getsid(0)))
            tempfile.tempdir = os.path.join(self.settings.folder, TEMPORARY)  # which is removed, also if this is killed
            in_torch.in_fork()
            report()
            self.write(records.Settled(name))

        self.write(records.Pending(name))
        self._reporters.start(work)

    def _specializations(self, launch: LaunchSpec) -> object:
        """Return a value that is equal for launches that would compile the same kernels."""
        kernel = launch.kernel
        if id(kernel) not in self._binders:
            self._binders[id(kernel)] = (kernel, Binder(kernel, self.settings.target))
        _, binder = self._binders[id(kernel)]
        try:
            each = [binder.specialization(launch.arguments.adding(config.all_kwargs())) for config in launch.configs]
        except Exception as error:  # the report meets it again
            return id(kernel), summary(error)
        return id(kernel), *each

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
        self.record(call, report, blank, raises=raises)
        return report.raised_if(loads=call.loads)

    def _compile(self, selector: ConfigSelector, launcher: Launcher, call: Call) -> LaunchReport:
        if self.settings.cache is None:
            return launch_reports.for_check(selector, launcher, call)
        with self.in_bundles_cache():
            report, facts = launch_reports.for_bundle(selector, launcher, call)
        self.write(facts)
        return report

    def _place_of_error(self, report: LaunchReport, blank: Launched) -> str | None:
        """Return the innermost line of the user's that a compile error names, else the kernel's or the launch's."""
        if report.error is None:
            return None
        place = blank.called_from if report.refusal else blank.kernel_place
        for error in causes(report.error):
            # Triton's errors hold the source of a function, and a node of its syntax tree.
            source = getattr(error, "src", None)
            line = getattr(getattr(error, "node", None), "lineno", None)
            function = next((each for each in self.functions if each.src == source), None)
            if function is not None and line is not None:
                file, first = kernels.place_of(function)
                place = str(Place(file, first + line - 1))
        return place


def plain(written: Launch, target: Target) -> LaunchSpec:
    """Describe a launch of a jitted function as one that has a single config."""
    launch = specs.plain(written.kernel, written.arguments, target)
    return replace(launch, grid=written.grid, is_warmup=written.is_warmup)


def describe(written: Launch, configs: Sequence[ConfigLike], *, is_tuned: bool) -> Launched:
    """Return the record of a launch that has no verdict yet."""
    file, line = kernels.place_of(written.kernel)
    try:
        words = entries.in_words(written.kernel, written.arguments, configs[0])
    except Exception:  # a heuristic of the program's raises, which is the launch's verdict
        words = ""
    return Launched(
        kernels.name_of(written.kernel),
        file,
        line,
        called_from=stops.caller(),
        status="unknown",
        configs=len(configs),
        fit=0,
        config=config_label(configs[0]) if is_tuned else "",
        arguments=words,
    )
