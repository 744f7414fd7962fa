"""Check a winner on the launch's own inputs, against builds that differ from it only in compiler options."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tritoncompat._autotune import faults
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.verify.references import ReferenceBuilds
from tritoncompat._autotune.verify.vote import Ruling, Runs, vote
from tritoncompat._autotune.winners.cache import Winner
from tritoncompat._model import settings
from tritoncompat._model.configs import is_same, label
from tritoncompat._model.protocols import ConfigLike
from tritoncompat._process import cores
from tritoncompat._select.candidates import Candidate
from tritoncompat._torch import snapshots
from tritoncompat._torch.snapshots import Outputs, Snapshot, View
from tritoncompat._triton.compile import disk_cache, identity, needs
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.timing import is_out_of_memory
from tritoncompat.errors import UnsupportedError

_log = logging.getLogger("tritoncompat")


@dataclass(frozen=True)
class _Finding:
    """What the plain builds say of a suspect, and the nearest of them to use in its place."""

    ruling: Ruling
    tensor: str
    substitute: ConfigLike | None


class Verifier:
    """Checks winners, if verifying is on. It copies the launch's tensors on entry, and puts them back on exit.

    With `resets`, each of its launches starts with the tuner's `reset_to_zero`.
    """

    def __init__(
        self, benchmarker: Benchmarker, offered: Sequence[ConfigLike], *, is_wanted: bool = True, resets: bool = True
    ) -> None:
        self._selector = selector = benchmarker.selector
        self._launch = functools.partial(benchmarker.launch, resets=resets)
        self._wanted = (
            is_wanted and benchmarker.launches and selector.options.verifies() and selector.target is not None
        )
        self._references = ReferenceBuilds(selector, list(offered))
        self._snapshot: Snapshot | None = None
        self._has_atomics = False

    def __enter__(self) -> Verifier:
        if not self._wanted:
            return self
        if snapshots.is_capturing():
            self.skip("a CUDA graph is being captured. Launch it once before the capture")
        elif self._selector.binder is None:
            self.skip("its configs cannot be compiled apart from their launch")
        else:
            try:
                faults.wait_for_gpu()
                self._snapshot = Snapshot(self._selector.launch.named_arguments)
            except Exception as error:
                self.give_up(error)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._snapshot is not None and not hasattr(error, "faulting_config"):
            self._snapshot.restore(is_last=True)
        self._snapshot = None

    @property
    def is_active(self) -> bool:
        return self._snapshot is not None

    def skip(self, reason: str) -> None:
        self._selector.warnings.warn(f"{self._selector.name} is not verified: {reason}.", once=("not verified", reason))

    def give_up(self, error: Exception) -> None:
        """Go on without verifying if that is what `error` calls for, and else raise it."""
        if not isinstance(error, UnsupportedError) and not is_out_of_memory(error):
            raise error
        self.__exit__(None, None, None)
        self.skip(str(error) if isinstance(error, UnsupportedError) else "there is no memory for copies of its tensors")

    def to_compile_ahead(self) -> list[ConfigLike]:
        workers = settings.workers(self._selector.options.workers) or cores.available()
        return self._references.to_compile_ahead(workers) if self.is_active else []

    def choose(self, candidates: Iterable[ConfigLike]) -> Winner:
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
                return Winner(config, rejected=rejected)
            if finding.ruling.kind == "right":
                return Winner(config, verified=True, rejected=rejected)
            if finding.ruling.kind == "unclear" and self._has_atomics:
                _log.info("%s: its atomics make %s vary too much to verify", self._selector.name, finding.tensor)
                return Winner(config, rejected=rejected)
            self._report(config, finding)
            substitute = finding.substitute or config
            if finding.ruling.kind == "unclear":
                return Winner(config if is_same(substitute, config) else substitute, rejected=rejected)
            rejected.append(config)
            substitutes.append(substitute)
        return Winner(substitutes[0], verified=True, rejected=rejected)

    def _examine(self, config: ConfigLike) -> _Finding | None:
        """Return None, with a warning, if the config cannot be verified."""
        suspect, *references = self._selector.assess([config, *self._references.first(config)], "cache")
        is_compiled = suspect.result.status == "compiled"
        code = disk_cache.intermediate_code(suspect.request) if is_compiled and suspect.request else ""
        if code is None:
            self.skip("Triton keeps only its binary, so it is unknown which memory it reaches")
            return None
        if needs.reaches_other_memory(code):
            self.skip("it reaches memory that is not among its arguments, which a further launch would change again")
            return None
        self._has_atomics = needs.has_atomics(code)
        runs = self._run_twice(suspect)
        if runs is None:
            self.skip(f"{label(config)} cannot be launched apart from the program ({suspect.verdict.reason})")
            return None
        results = [self._run(candidate) for candidate in references if _differs(candidate, suspect)]
        if results and None not in results and all(self._agree(runs.first, other) for other in (runs.second, *results)):
            return _Finding(Ruling("right", (), 0.0), "", None)
        return self._put_to_the_vote(suspect, runs)

    def _put_to_the_vote(self, suspect: Candidate, runs: Runs[Outputs]) -> _Finding | None:
        assert self._snapshot is not None
        builds: list[tuple[Candidate, Runs[Outputs]]] = []
        for candidate in self._selector.assess(self._references.all_for(suspect.config), "cache"):
            if candidate.request is None or any(not _differs(candidate, other) for other, _ in builds):
                continue
            results = self._run_twice(candidate) if _differs(candidate, suspect) else runs
            if results is not None:
                builds.append((candidate, results))
        plain = [results for _, results in builds]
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
        trusted = [index for index in range(len(builds)) if all(index in each.trusted for each in rulings.values())]
        nearest = next(iter(trusted or rulings[tensor].trusted), 0)
        return _Finding(rulings[tensor], tensor, builds[nearest][0].config)

    def _run(self, candidate: Candidate) -> Outputs | None:
        """What one launch makes of the inputs. None if it cannot launch."""
        assert self._snapshot is not None
        if candidate.is_too_big or candidate.result.status != "compiled" or faults.has_faulted(candidate):
            return None
        self._snapshot.restore()
        try:
            with faults.watching(candidate, self._selector):
                self._launch(candidate.config)
        except stock.OutOfResources:  # registers
            return None
        return self._snapshot.outputs()

    def _run_twice(self, candidate: Candidate) -> Runs[Outputs] | None:
        first = self._run(candidate)
        second = None if first is None else self._run(candidate)
        return None if first is None or second is None else Runs(first, second)

    def _distance(self, view: View, first: Outputs, second: Outputs) -> float:
        assert self._snapshot is not None
        return self._snapshot.distance(view, first, second, in_any_order=self._has_atomics)

    def _agree(self, first: Outputs, second: Outputs | None) -> bool:
        assert self._snapshot is not None
        assert second is not None
        return all(self._distance(view, first, second) <= view.tolerance for view in self._snapshot.views)

    def _report(self, config: ConfigLike, finding: _Finding) -> None:
        selector, ruling = self._selector, finding.ruling
        assert selector.target is not None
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
        selector.warnings.warn(
            f"{selector.name} on {selector.target}: {text}. That is a fault of the compiler, or a race in the kernel. "
            f"For a report upstream: {identity.toolchain(selector.target)}.",
            once=("wrong", label(config)),
        )


def _differs(first: Candidate, second: Candidate) -> bool:
    """Whether they are two builds. A heuristic may give two configs the same options."""
    return first.result.key != second.result.key or not first.result.key
