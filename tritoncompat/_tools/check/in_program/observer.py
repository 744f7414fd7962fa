"""Be told of each kernel and launch of the program, and see that each gets its verdict."""

from __future__ import annotations

import functools
import glob
import os
import sys
from dataclasses import replace

from tritoncompat._autotune.launch_lists.recorder import Recorder
from tritoncompat._base.messages import summary
from tritoncompat._install.polyfills import probes
from tritoncompat._install.recompiles import Recompiles
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._tools.check import records
from tritoncompat._tools.check.fake_gpu import in_torch, triton_driver
from tritoncompat._tools.check.fake_gpu.triton_driver import BinaryLaunch
from tritoncompat._tools.check.in_program import stock_tuners, stops, verdicts
from tritoncompat._tools.check.in_program.calls import LOAD_ONLY, Call
from tritoncompat._tools.check.in_program.memory.reports import MemoryReports
from tritoncompat._tools.check.in_program.our_tuners import OurTuners
from tritoncompat._tools.check.in_program.stock_tuners import StockTuners
from tritoncompat._tools.check.in_program.verdicts import Verdicts
from tritoncompat._tools.check.records import Defined, Launched
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._triton import kernels, launch_rules
from tritoncompat._triton.launches import Launch, LaunchArgs
from tritoncompat._triton.protocols import JitFunction
from tritoncompat.errors import UnsupportedError


class Observer:
    """Takes the place of Triton's launch path. A tuner's calls go to `our_tuners` or to `stock_tuners`."""

    def __init__(self, settings: DryRunSettings) -> None:
        self._settings = settings
        self._verdicts = Verdicts(settings)
        self._recorder = None if settings.launches is None else Recorder(settings.launches, self._note_unlisted)
        self._binary_launches: set[Launched] = set()
        self._memory = MemoryReports(self._verdicts)
        self._recompiles = Recompiles()
        self.our_tuners = OurTuners(self._verdicts, self._memory, self._list)
        self.stock_tuners = StockTuners(self._verdicts, self._memory, self._list)

    def defined(self, function: JitFunction) -> None:
        """Note a new jitted function of the program's, for the list of those that are never launched."""
        module = function.fn.__module__ or ""
        if module.partition(".")[0] in ("triton", "torch") or module.startswith("tritoncompat._"):
            return
        if function.fn.__code__.co_filename.startswith(probes.FOLDER):  # a sample by which a polyfill probes Triton
            return
        self._verdicts.functions.append(function)
        file, line = kernels.place_of(function)
        record = Defined(
            function.__name__,
            file,
            line,
            reads=list(function.fn.__code__.co_names),
            returns=triton_driver.returns_a_value(function),
            is_installed=_is_installed(os.path.dirname(file)),
        )
        self._verdicts.write(record)

    def launched(self, launch: Launch) -> None:
        """Judge a launch of a jitted function, which the program or Triton's tuner has made."""
        tuner_call = stock_tuners.call_around(launch.kernel)
        # The launch list has the tuner's call where it can, and never the trials of a tune.
        if tuner_call is None or not (tuner_call.timed or kernels.is_compilable(tuner_call.tuner.fn)):
            self._list(launch)
        if not launch.is_warmup:
            in_torch.before_launch(launch.arguments)
        if tuner_call is None:
            self._consider_plain(launch)
        else:
            self.stock_tuners.launched(tuner_call, launch)

    def loaded(self, warmup: Launch) -> None:
        """Judge a kernel that the program loads by hand, after a `warmup` that may have had types for tensors."""
        self._consider_plain(replace(warmup, grid=LOAD_ONLY, is_warmup=False))

    def launched_binary(self, launch: BinaryLaunch) -> None:
        """Give a launch of a `CompiledKernel` to Triton's launcher, and hold it to the driver's rules.

        What it breaks is raised at once. Its record says that this was caught, which the command takes back if not.
        """
        blank = Launched(launch.name, *launch.place, stops.caller(), "ok", configs=1, fit=1)
        try:
            self._hold_to_rules(launch)
        except Exception as error:
            failure = replace(blank, status="error", fit=0, error=summary(error), error_at=blank.called_from)
            self._write_once(replace(failure, caught=True))
            raise stops.raised_for(error, blank)  # noqa: B904  # it is the same error
        if not launch.is_reported:
            self._write_once(blank)
        in_torch.before_launch(LaunchArgs(launch.args, {}))

    def missed_binary(self, reason: str) -> None:
        """Note a launch of a `CompiledKernel` that Triton's launcher could not be asked about."""
        stops.note_unseen("launcher", reason)

    def _consider_plain(self, written: Launch) -> None:
        launch = verdicts.plain(written, self._settings.target)
        has_stages = "num_stages" in written.kernel.arg_names or written.arguments.kwargs.get("num_stages") is not None
        call = Call(launch, self._settings, leaves_stages_open=not has_stages)
        describe = functools.partial(verdicts.describe, written, launch.configs, is_tuned=False)
        self._verdicts.consider(ConfigSelector(launch), "rescued" if self._settings.as_run else "plain", call, describe)
        self._memory.consider(call, describe)
        if note := self._recompiles.note(kernels.function_of(written.kernel), written.named_arguments):
            self._verdicts.write(records.Advice(note, str(kernels.place_of(written.kernel))))

    def _hold_to_rules(self, launch: BinaryLaunch) -> None:
        """Raise what the launch would on a GPU."""
        target = self._settings.target
        counts = launch_rules.grid_of(launch.grid, {})
        if isinstance(counts, launch_rules.Refusal):
            raise counts.error
        try:
            launch.through_tritons_launcher()
        except UnsupportedError as reason:
            self.missed_binary(str(reason))
        refusal = launch_rules.of_grid(counts, launch.options, target)
        refusal = refusal or launch_rules.of_pointers({"args": launch.args}, target, in_torch.is_reachable)
        if refusal is None and (size := launch.options.get("global_scratch_size")):
            refusal = launch_rules.of_scratch(size, in_torch.is_reachable)
        if refusal is not None:
            raise refusal.error

    def _list(self, launch: Launch) -> None:
        """Add a launch to the launch list, if one is being recorded."""
        if self._recorder is not None:
            kwargs = {**launch.arguments.kwargs, "grid": launch.grid, "warmup": launch.is_warmup}
            self._recorder.record(launch.kernel, launch.arguments.args, kwargs)

    def _note_unlisted(self, message: str) -> None:
        self._verdicts.write(records.Unlisted(message))

    def _write_once(self, record: Launched) -> None:
        if record not in self._binary_launches:
            self._binary_launches.add(record)
            self._verdicts.write(record)


@functools.cache
def _is_installed(folder: str) -> bool:
    """Say whether a folder lies in one that a package installer fills."""
    if folder in map(os.path.abspath, sys.path) and glob.glob("*.dist-info", root_dir=folder):
        return True
    parent = os.path.dirname(folder)
    return parent != folder and _is_installed(parent)
