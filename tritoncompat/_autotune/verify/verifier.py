"""Check a winner on the launch's own inputs.

By default it is compared with configs that are compiled already. Where they disagree, and always with `verify=True`,
reference builds vote: those that differ from it only in compiler options.
"""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tritoncompat._autotune import faults
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.memory import snapshots
from tritoncompat._autotune.memory.backup import BackupError
from tritoncompat._autotune.memory.snapshots import Outputs
from tritoncompat._autotune.verify import peers
from tritoncompat._autotune.verify.outputs import OutputReader
from tritoncompat._autotune.verify.references import ReferenceBuilds
from tritoncompat._autotune.verify.vote import Runs, VoteResult, vote
from tritoncompat._autotune.winners.cache import Winner
from tritoncompat._base import settings
from tritoncompat._prune import scheduler
from tritoncompat._prune.policy import Candidate
from tritoncompat._triton import backends
from tritoncompat._triton.launches import config_label, is_same_config, without_optimization
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.tuner.timing import is_out_of_memory

_log = logging.getLogger("tritoncompat")
_SEVERITY = ("right", "unclear", "wrong", "unsteady")


@dataclass(frozen=True)
class _Finding:
    """What the reference builds say of a suspect, and the nearest of them to use in its place."""

    ruling: VoteResult
    tensor: str = ""
    substitute: ConfigLike | None = None
    has_atomics: bool = False


class Verifier:
    """Checks the winners of one call of a tuner. With `runs_hooks`, its launches stand between the tuner's hooks."""

    def __init__(self, benchmarker: Benchmarker, offered: Sequence[ConfigLike], *, runs_hooks: bool = True) -> None:
        self._benchmarker = benchmarker
        self._selector = selector = benchmarker.selector
        self._runs_hooks = runs_hooks
        self._references = ReferenceBuilds(selector, list(offered))
        self._is_full = benchmarker.launches and selector.target is not None and selector.options.verifies()
        self._has_given_up = False

    def to_compile_ahead(self) -> list[ConfigLike]:
        workers = settings.workers(self._selector.options.workers) or scheduler.available_cores()
        return self._references.to_compile_ahead(workers) if self._is_full else []

    def choose(self, configs: Iterable[ConfigLike], timed: Sequence[Candidate] = ()) -> Winner:
        """Return the first config that is right, or if none is, a reference build of the first.

        `timed` are the compiled candidates to compare with by default.
        """
        rejected: list[ConfigLike] = []
        substitutes: list[ConfigLike] = []
        for config in configs:
            finding = self._check(config, timed)
            if finding is None:
                return Winner(config, rejected=rejected)
            if finding.ruling.kind == "right":
                return Winner(config, verified=True, rejected=rejected)
            if finding.ruling.kind == "unclear" and finding.has_atomics:
                _log.info("%s: its atomics make %s vary too much to verify", self._selector.name, finding.tensor)
                return Winner(config, rejected=rejected)
            self._report(config, finding)
            substitute = finding.substitute or config
            if finding.ruling.kind == "unclear":
                return Winner(config if is_same_config(substitute, config) else substitute, rejected=rejected)
            rejected.append(config)
            substitutes.append(substitute)
            self._is_full = True  # the other configs may share the fault, and so agree with one another
        return Winner(substitutes[0], verified=True, rejected=rejected)

    def give_up(self, reason: str) -> None:
        """Check nothing more in this call. The caller gives the warning of the default comparison."""
        if self._is_full:
            self._skip(reason)
        self._has_given_up = True

    def _check(self, config: ConfigLike, timed: Sequence[Candidate]) -> _Finding | None:
        """Return None if the config has not been put to the reference builds."""
        others = [each for each in timed if each.config is not config]
        if self._has_given_up or not (self._is_full or others):
            return None
        if snapshots.is_capturing():
            self._skip("a CUDA graph is being captured. Launch it once before the capture")
            return None
        if self._selector.binder is None:
            self._skip("its configs cannot be compiled apart from their launch")
            return None
        faults.wait_for_gpu()
        try:
            return self._verify(config) if self._is_full else self._compare(config, others)
        except BackupError as error:
            self._skip(str(error))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            self._skip("there is no memory for copies of its outputs")
        self._has_given_up = True
        return None

    def _compare(self, config: ConfigLike, others: Sequence[Candidate]) -> _Finding | None:
        (suspect,) = self._selector.assess([config], "cache")
        reader = self._reader(suspect)
        expected = reader.run(suspect)
        if expected is None:
            return None
        if self._benchmarker.is_in_lockstep:
            return self._compare_in_lockstep(suspect, {each: reader.agrees(expected, each) for each in others})
        if all(reader.agrees(expected, peer) is not False for peer in peers.choose(config, others)):
            return None
        _log.info(
            "%s: %s and another config disagree, so reference builds vote", self._selector.name, config_label(config)
        )
        second = reader.run(suspect)
        return None if second is None else self._put_to_the_vote(reader, suspect, Runs(expected, second))

    def _compare_in_lockstep(self, suspect: Candidate, agreement: dict[Candidate, bool | None]) -> _Finding | None:
        """Decide with no further launch, which the other ranks would not make."""
        family = {
            each: agrees
            for each, agrees in {suspect: True, **agreement}.items()
            if agrees is not None and peers.have_same_arguments(each.config, suspect.config)
        }
        if all(family.values()):
            return None
        votes = list(family.values())
        plainest = min(family, key=lambda each: (each.config.num_stages or 1, -votes.count(family[each])))
        return _Finding(VoteResult("unclear", (), math.nan), "their outputs", plainest.config)

    def _verify(self, config: ConfigLike) -> _Finding | None:
        suspect, *references = self._selector.assess([config, *self._references.first(config)], "cache")
        reader = self._reader(suspect)
        runs = reader.run_twice(suspect)
        if runs is None:
            self._skip(f"{config_label(config)} cannot be launched apart from the program ({suspect.verdict.reason})")
            return None
        answers = [reader.agrees(runs.first, each) for each in references if _differs(each, suspect)]
        is_steady = all(reader.distance(view, runs.first, runs.second) <= view.tolerance for view in reader.views)
        if answers and all(answers) and is_steady:
            return _Finding(VoteResult("right", (), 0.0))
        return self._put_to_the_vote(reader, suspect, runs)

    def _put_to_the_vote(self, reader: OutputReader, suspect: Candidate, runs: Runs[Outputs]) -> _Finding | None:
        builds = self._reference_runs(reader, suspect, runs)
        if all(results is runs for results in builds.values()):
            self._skip("no reference build of it, with one stage, other warps or no optimisation, can be launched")
            return None
        configs = [candidate.config for candidate in builds]
        has_unoptimized = len(configs) > 1 and is_same_config(configs[-1], without_optimization(configs[0]))
        rulings = {
            view.name: vote(
                runs,
                list(builds.values()),
                functools.partial(reader.distance, view),
                view.tolerance,
                atomics=reader.has_atomics,
                last_is_unoptimized=has_unoptimized,
            )
            for view in reader.views
        }
        if not rulings:
            return None
        tensor = max(rulings, key=lambda name: (_SEVERITY.index(rulings[name].kind), rulings[name].distance))
        trusted = [index for index in range(len(builds)) if all(index in each.trusted for each in rulings.values())]
        nearest = next(iter(trusted or rulings[tensor].trusted), 0)
        return _Finding(rulings[tensor], tensor, configs[nearest], reader.has_atomics)

    def _reference_runs(
        self, reader: OutputReader, suspect: Candidate, runs: Runs[Outputs]
    ) -> dict[Candidate, Runs[Outputs]]:
        """Return two results of each distinct reference build that launches, the nearest first."""
        builds: dict[Candidate, Runs[Outputs]] = {}
        for candidate in self._selector.assess(self._references.all_for(suspect.config), "cache"):
            if candidate.request is None or any(not _differs(candidate, other) for other in builds):
                continue
            results = reader.run_twice(candidate) if _differs(candidate, suspect) else runs
            if results is not None:
                builds[candidate] = results
            elif not candidate.request.is_optimized:
                _log.info(
                    "%s: %s is no reference: %s",
                    self._selector.name,
                    config_label(candidate.config),
                    candidate.verdict.reason,
                )
        return builds

    def _reader(self, suspect: Candidate) -> OutputReader:
        reader = OutputReader(self._benchmarker, suspect, runs_hooks=self._runs_hooks)
        footprint = self._benchmarker.backup.footprint
        if unseen := footprint.unfound | footprint.untyped:
            raise BackupError(f"it writes {min(unseen)}, which cannot be read as a tensor")
        return reader

    def _skip(self, reason: str) -> None:
        self._selector.warnings.warn(f"{self._selector.name} is not verified: {reason}.", once=("not verified", reason))

    def _report(self, config: ConfigLike, finding: _Finding) -> None:
        selector, ruling = self._selector, finding.ruling
        assert selector.target is not None
        plain = config_label(finding.substitute or config)
        measure = "" if math.isnan(ruling.distance) else f" by {ruling.distance:.2g} in relative norm"
        if ruling.kind == "unclear":
            text = (
                f"builds of {config_label(config)} that must agree differ in {finding.tensor}{measure}, "
                "and it is unclear "
                f"which is right. The plainest is used: {plain}"
            )
        elif ruling.kind == "unsteady":
            text = (
                f"left out {config_label(config)}: {finding.tensor} differs{measure} between two runs "
                "on the same inputs, "
                f"and with {plain} it does not"
            )
        else:
            text = f"left out {config_label(config)}: {finding.tensor} differs{measure} from that of {plain}"
        selector.warnings.warn(
            f"{selector.name} on {selector.target}: {text}. That is a fault of the compiler, or a race in the kernel. "
            f"For a report upstream: {backends.toolchain(selector.target)}.",
            once=("wrong", config_label(config)),
        )


def _differs(first: Candidate, second: Candidate) -> bool:
    """Whether they are two builds. A heuristic may give two configs the same options."""
    return first.result.key != second.result.key or not first.result.key
