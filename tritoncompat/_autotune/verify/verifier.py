"""Check a winner on the launch's own inputs, against builds that differ from it only in compiler options."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from tritoncompat._autotune.verify import faults
from tritoncompat._autotune.verify.references import ReferenceBuilds
from tritoncompat._autotune.verify.vote import Ruling, Runs, vote
from tritoncompat._model import settings
from tritoncompat._model.configs import is_same, label
from tritoncompat._model.protocols import ConfigLike
from tritoncompat._select.candidates import Candidate, Judge
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._torch import snapshots
from tritoncompat._torch.snapshots import Outputs, Snapshot, View
from tritoncompat._triton import backends
from tritoncompat._triton.compile import identity, stored
from tritoncompat._triton.tuner import stock
from tritoncompat.errors import UnsupportedError

_log = logging.getLogger("tritoncompat")


@dataclass
class Choice:
    """The config to launch, and the candidates before it that proved wrong."""

    config: ConfigLike
    verified: bool = False
    rejected: list[ConfigLike] = field(default_factory=list)


@dataclass(frozen=True)
class _Finding:
    """What the plain builds say of a suspect, and the nearest of them to use in its place."""

    ruling: Ruling
    tensor: str
    substitute: ConfigLike | None


class Verifier:
    """Copies the launch's tensors on entry and puts them back on exit. If `wanted` is false it does nothing.

    `launch` runs one config once, as a tuned launch would.
    """

    def __init__(
        self,
        sieve: ConfigSelector,
        offered: Sequence[ConfigLike],
        launch: Callable[[ConfigLike], object],
        *,
        wanted: bool,
    ) -> None:
        self._sieve, self._launch = sieve, launch
        self._wanted = wanted and sieve.target is not None
        self._witnesses = ReferenceBuilds(sieve, list(offered))
        self._snapshot: Snapshot | None = None
        self._has_atomics = False

    def __enter__(self) -> Verifier:
        if not self._wanted:
            return self
        if snapshots.is_capturing():
            self.skip("a CUDA graph is being captured. Launch it once before the capture")
        elif self._sieve.judge is None:
            self.skip("its configs cannot be compiled apart from their launch")
        else:
            try:
                faults.wait_for_gpu()
                self._snapshot = Snapshot(self._sieve.call.named(self._sieve.kernel.arg_names))
            except Exception as error:
                self.give_up(error)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._snapshot is not None and not hasattr(error, "faulting_config"):
            self._snapshot.restore()
        self._snapshot = None

    @property
    def is_active(self) -> bool:
        return self._snapshot is not None

    def skip(self, reason: str) -> None:
        self._sieve.notices.warn(f"{self._sieve.name} is not verified: {reason}.", once=("not verified", reason))

    def give_up(self, error: Exception) -> None:
        """Go on without verifying if that is what `error` calls for, and else raise it."""
        if not isinstance(error, UnsupportedError) and not snapshots.is_out_of_memory(error):
            raise error
        self.__exit__(None, None, None)
        self.skip(str(error) if isinstance(error, UnsupportedError) else "there is no memory for copies of its tensors")

    def to_build_ahead(self) -> list[ConfigLike]:
        return self._witnesses.to_build_ahead(settings.workers(self._sieve.options.workers)) if self.is_active else []

    def choose(self, candidates: Iterable[ConfigLike]) -> Choice:
        """The first candidate that is right. If none is, a plain build of the first."""
        rejected: list[ConfigLike] = []
        substitutes: list[ConfigLike] = []
        for config in candidates:
            try:
                finding = self._examine(config) if self.is_active else None
            except Exception as error:
                self.give_up(error)
                finding = None
            if finding is None:
                return Choice(config, False, rejected)
            if finding.ruling.kind == "right":
                return Choice(config, True, rejected)
            if finding.ruling.kind == "unclear" and self._has_atomics:
                _log.info("%s: its atomics make %s vary too much to verify", self._sieve.name, finding.tensor)
                return Choice(config, False, rejected)
            self._report(config, finding)
            substitute = finding.substitute or config
            if finding.ruling.kind == "unclear":
                return Choice(config if is_same(substitute, config) else substitute, False, rejected)
            rejected.append(config)
            substitutes.append(substitute)
        return Choice(substitutes[0], True, rejected)

    def _examine(self, config: ConfigLike) -> _Finding | None:
        """None if the config has no witness."""
        judge, snapshot = self._sieve.judge, self._snapshot
        assert judge is not None
        assert snapshot is not None
        suspect, *witnesses = judge.build([config, *self._witnesses.first(config)])
        self._has_atomics = stored.has_atomics(suspect.launch) if suspect.launch else False
        runs = self._run_twice(suspect)
        if runs is None:
            return None
        results = [self._run(trial) for trial in witnesses if _differs(trial, suspect)]
        if results and None not in results and all(self._agree(runs.first, other) for other in (runs.second, *results)):
            return _Finding(Ruling("right", (), 0.0), "", None)
        return self._put_to_the_vote(suspect, runs, judge)

    def _put_to_the_vote(self, suspect: Candidate, runs: Runs[Outputs], judge: Judge) -> _Finding | None:
        assert self._snapshot is not None
        panel: list[tuple[Candidate, Runs[Outputs]]] = []
        for trial in judge.build(self._witnesses.panel(suspect.config)):
            if trial.launch is None or any(not _differs(trial, other) for other, _ in panel):
                continue
            results = self._run_twice(trial) if _differs(trial, suspect) else runs
            if results is not None:
                panel.append((trial, results))
        plain = [results for _, results in panel]
        if all(results is runs for results in plain):
            self.skip("no plainer build of it, with one stage or other warps, can be launched")
            return None
        rulings = {
            view.name: vote(
                runs, plain, functools.partial(self._distance, view), view.tolerance, atomics=self._has_atomics
            )
            for view in self._snapshot.views
        }
        severity = ("right", "unclear", "wrong", "unsteady")
        tensor = max(rulings, key=lambda name: (severity.index(rulings[name].kind), rulings[name].distance))
        trusted = [index for index in range(len(panel)) if all(index in each.trusted for each in rulings.values())]
        nearest = next(iter(trusted or rulings[tensor].trusted), 0)
        return _Finding(rulings[tensor], tensor, panel[nearest][0].config)

    def _run(self, trial: Candidate) -> Outputs | None:
        """What one launch makes of the inputs. None if it cannot launch."""
        assert self._snapshot is not None
        if trial.is_too_big or trial.build.status != "compiled" or faults.has_faulted(trial):
            return None
        self._snapshot.restore()
        try:
            with faults.watching(trial, self._sieve):
                self._launch(trial.config)
        except stock.OutOfResources:  # registers
            return None
        return self._snapshot.outputs()

    def _run_twice(self, trial: Candidate) -> Runs[Outputs] | None:
        first = self._run(trial)
        second = None if first is None else self._run(trial)
        return None if first is None or second is None else Runs(first, second)

    def _distance(self, view: View, first: Outputs, second: Outputs) -> float:
        assert self._snapshot is not None
        return self._snapshot.distance(view, first, second, in_any_order=self._has_atomics)

    def _agree(self, first: Outputs, second: Outputs | None) -> bool:
        assert self._snapshot is not None
        assert second is not None
        return all(self._distance(view, first, second) <= view.tolerance for view in self._snapshot.views)

    def _report(self, config: ConfigLike, finding: _Finding) -> None:
        sieve, ruling = self._sieve, finding.ruling
        assert sieve.target is not None
        plain = label(finding.substitute or config)
        measure = f"{ruling.distance:.2g} in relative norm"
        if ruling.kind == "unclear":
            text = (
                f"builds of {label(config)} that must agree differ in {finding.tensor} by {measure}, and it is unclear "
                f"which is right. The plainest is used: {plain}"
            )
        elif ruling.kind == "unsteady":
            text = (
                f"left out {label(config)}: {finding.tensor} differs by {measure} between two runs on the same inputs, "
                f"and with {plain} it does not"
            )
        else:
            text = f"left out {label(config)}: {finding.tensor} differs by {measure} from that of {plain}"
        sieve.notices.warn(
            f"{sieve.name} on {sieve.target}: {text}. That is a fault of the compiler, or a race in the kernel. "
            f"For a report upstream: {identity.toolchain(backends.gpu_target(sieve.target))}.",
            once=("wrong", label(config)),
        )


def _differs(first: Candidate, second: Candidate) -> bool:
    """Whether they are two builds. A heuristic may give two configs the same options."""
    return first.build.key != second.build.key or not first.build.key
