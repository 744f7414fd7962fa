"""Check a winner on the launch's own inputs.

By default it is compared with a few of the other configs, its peers, which are compiled already. Where they disagree,
and always with `verify=True`, reference builds vote. Those differ from the winner only in compiler options.
"""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tritoncompat._autotune.benchmarker import Benchmarker, has_faulted
from tritoncompat._autotune.memory import snapshots
from tritoncompat._autotune.memory.backup import BackupError
from tritoncompat._autotune.memory.snapshots import Outputs, View
from tritoncompat._autotune.verify.references import ReferenceBuilds
from tritoncompat._autotune.verify.vote import Runs, VoteResult, vote
from tritoncompat._autotune.winners.cache import Winner
from tritoncompat._base import settings
from tritoncompat._prune import scheduler
from tritoncompat._prune.policy import Candidate
from tritoncompat._triton import backends
from tritoncompat._triton.launches import config_label, is_same_config, without_optimization
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.timing import is_out_of_memory

T = TypeVar("T")

_log = logging.getLogger("tritoncompat")
_KINDS_BY_SEVERITY = ("right", "unclear", "wrong", "unsteady")
_COMPILER_OPTIONS = ("num_stages", "num_warps")


@dataclass(frozen=True)
class _Finding:
    """What the reference builds say of a config, in its worst `tensor`, and the nearest of them to use in its place."""

    vote: VoteResult
    tensor: str = ""
    substitute: ConfigLike | None = None
    has_atomics: bool = False


class Verifier:
    """Checks the winners of one call of a tuner. With `runs_hooks`, its launches stand between the tuner's hooks."""

    def __init__(self, benchmarker: Benchmarker, offered: Sequence[ConfigLike], *, runs_hooks: bool = True) -> None:
        self._benchmarker = benchmarker
        self._selector = benchmarker.selector
        self._offered = list(offered)
        self._runs_hooks = runs_hooks
        self._always_asks_references = (
            benchmarker.launches and self._selector.target is not None and self._selector.options.verifies()
        )
        self._has_given_up = False

    @functools.cached_property
    def _references(self) -> ReferenceBuilds:
        return ReferenceBuilds(self._selector, self._offered)

    def to_compile_ahead(self) -> list[ConfigLike]:
        """Return the reference builds that are worth compiling together with the configs."""
        if not self._always_asks_references:
            return []
        workers = settings.workers(self._selector.options.workers) or scheduler.available_cores()
        return self._references.to_compile_ahead(workers)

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
            if finding.vote.kind == "right":
                return Winner(config, verified=True, rejected=rejected)
            if finding.vote.kind == "unclear" and finding.has_atomics:
                _log.info("%s: its atomics make %s vary too much to verify", self._selector.name, finding.tensor)
                return Winner(config, rejected=rejected)
            self._report(config, finding)
            substitute = finding.substitute or config
            if finding.vote.kind == "unclear":
                return Winner(config if is_same_config(substitute, config) else substitute, rejected=rejected)
            rejected.append(config)
            substitutes.append(substitute)
            self._always_asks_references = True  # the other configs may share the bug, and so agree with one another
        return Winner(substitutes[0], verified=True, rejected=rejected)

    def give_up(self, reason: str) -> None:
        """Check nothing more in this call. That gets a warning only if the user has asked for verifying."""
        if self._always_asks_references:
            self._skip(reason)
        self._has_given_up = True

    def _check(self, config: ConfigLike, timed: Sequence[Candidate]) -> _Finding | None:
        """Return what the reference builds say of a config, or None if they were not asked."""
        others = [each for each in timed if each.config is not config]
        if self._has_given_up or not (self._always_asks_references or others):
            return None
        if snapshots.is_capturing():
            self._skip("a CUDA graph is being captured. Launch it once before the capture")
            return None
        if self._selector.binder is None:
            self._skip("its configs cannot be compiled apart from their launch")
            return None
        self._benchmarker.wait_for_gpu()
        try:
            if self._always_asks_references:
                return self._compare_with_references(config)
            return self._compare_with_peers(config, others)
        except BackupError as error:
            self._skip(str(error))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            self._skip("there is no memory for copies of its outputs")
        self._has_given_up = True
        return None

    def _compare_with_peers(self, config: ConfigLike, others: Sequence[Candidate]) -> _Finding | None:
        (suspect,) = self._selector.assess([config], "cache")
        reader = _OutputReader(self._benchmarker, suspect, runs_hooks=self._runs_hooks)
        expected = reader.run(suspect)
        if expected is None:
            return None
        if self._benchmarker.is_in_lockstep:
            return _decide_in_lockstep(suspect, {each: reader.agrees(expected, each) for each in others})
        if all(reader.agrees(expected, peer) is not False for peer in _choose_peers(config, others)):
            return None
        label = config_label(config)
        _log.info("%s: %s and another config disagree, so reference builds vote", self._selector.name, label)
        second = reader.run(suspect)
        return None if second is None else self._put_to_the_vote(reader, suspect, Runs(expected, second))

    def _compare_with_references(self, config: ConfigLike) -> _Finding | None:
        suspect, *references = self._selector.assess([config, *self._references.first(config)], "cache")
        reader = _OutputReader(self._benchmarker, suspect, runs_hooks=self._runs_hooks)
        runs = reader.run_twice(suspect)
        if runs is None:
            self._skip(f"{config_label(config)} cannot be launched apart from the program ({suspect.verdict.reason})")
            return None
        answers = [reader.agrees(runs.first, each) for each in references if _are_two_builds(each, suspect)]
        is_steady = all(reader.distance(view, runs.first, runs.second) <= view.tolerance for view in reader.views)
        if answers and all(answers) and is_steady:
            return _Finding(VoteResult("right", (), 0.0))
        return self._put_to_the_vote(reader, suspect, runs)

    def _put_to_the_vote(self, reader: _OutputReader, suspect: Candidate, runs: Runs[Outputs]) -> _Finding | None:
        builds = self._reference_runs(reader, suspect, runs)
        if all(results is runs for results in builds.values()):
            self._skip("no reference build of it, with one stage, other warps or no optimisation, can be launched")
            return None
        configs = [candidate.config for candidate in builds]
        has_unoptimized = len(configs) > 1 and is_same_config(configs[-1], without_optimization(configs[0]))
        votes = {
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
        if not votes:  # the kernel writes no tensor
            return None
        worst = max(votes, key=lambda name: (_KINDS_BY_SEVERITY.index(votes[name].kind), votes[name].distance))
        # The substitute is the nearest build that is trusted in every tensor, or failing that in the worst.
        trusted = [index for index in range(len(builds)) if all(index in each.trusted for each in votes.values())]
        nearest = min(trusted or votes[worst].trusted, default=0)
        return _Finding(votes[worst], worst, configs[nearest], reader.has_atomics)

    def _reference_runs(
        self, reader: _OutputReader, suspect: Candidate, runs: Runs[Outputs]
    ) -> dict[Candidate, Runs[Outputs]]:
        """Return two results of each distinct reference build that launches, the nearest first."""
        builds: dict[Candidate, Runs[Outputs]] = {}
        for candidate in self._selector.assess(self._references.all_for(suspect.config), "cache"):
            if candidate.request is None or not all(_are_two_builds(candidate, other) for other in builds):
                continue
            results = reader.run_twice(candidate) if _are_two_builds(candidate, suspect) else runs
            if results is not None:
                builds[candidate] = results
            elif not candidate.request.is_optimized:
                label = config_label(candidate.config)
                _log.info("%s: %s is no reference: %s", self._selector.name, label, candidate.verdict.reason)
        return builds

    def _skip(self, reason: str) -> None:
        self._selector.warnings.warn(f"{self._selector.name} is not verified: {reason}.", once=("not verified", reason))

    def _report(self, config: ConfigLike, finding: _Finding) -> None:
        selector = self._selector
        assert selector.target is not None
        label = config_label(config)
        reference = config_label(finding.substitute or config)
        distance = finding.vote.distance
        measure = "" if math.isnan(distance) else f" by {distance:.2g} in relative norm"
        if finding.vote.kind == "unclear":
            text = (
                f"builds of {label} that must agree differ in {finding.tensor}{measure}, and it is unclear which is "
                f"right. It runs with {reference}"
            )
        elif finding.vote.kind == "unsteady":
            text = (
                f"left out {label}: {finding.tensor} differs{measure} between two runs on the same inputs, and with "
                f"{reference} it does not"
            )
        else:
            text = f"left out {label}: {finding.tensor} differs{measure} from that of {reference}"
        selector.warnings.warn(
            f"{selector.name} on {selector.target}: {text}. That is a fault of the compiler, or a race in the kernel. "
            f"For a report upstream: {backends.toolchain(selector.target)}.",
            once=("wrong", label),
        )


class _OutputReader:
    """Launches builds on the inputs of one call, and measures how far their outputs are from those of the `suspect`.

    Each launch is undone. The constructor raises `BackupError` if the outputs cannot be copied or read.
    """

    def __init__(self, benchmarker: Benchmarker, suspect: Candidate, *, runs_hooks: bool) -> None:
        self._benchmarker = benchmarker
        self._runs_hooks = runs_hooks
        self._suspect = suspect
        benchmarker.protect([suspect])
        self._snapshot = benchmarker.backup.to_compare(functools.partial(self._launch, suspect, lambda: None))
        footprint = benchmarker.backup.footprint
        if unreadable := footprint.unfound | footprint.untyped:
            raise BackupError(f"it writes {min(unreadable)}, which cannot be read as a tensor")

    @property
    def has_atomics(self) -> bool:
        return self._benchmarker.backup.footprint.has_atomics

    @property
    def views(self) -> list[View]:
        """The tensors that the builds write."""
        return self._snapshot.views

    def run(self, candidate: Candidate) -> Outputs | None:
        """Return what one launch makes of the inputs, or None if it cannot launch."""
        return self._read_after(candidate, self._snapshot.outputs)

    def run_twice(self, candidate: Candidate) -> Runs[Outputs] | None:
        first = self.run(candidate)
        if first is None:
            return None
        second = self.run(candidate)
        return None if second is None else Runs(first, second)

    def agrees(self, expected: Outputs, candidate: Candidate) -> bool | None:
        """Say whether a launch gives the suspect's outputs. Return None if it cannot launch.

        A tensor that only one of the two writes differs by design, as does a scratch buffer that some configs need.
        """

        def compare() -> bool:
            found = self._snapshot.live_outputs()
            footprints = [self._benchmarker.footprint_of(each) for each in (self._suspect, candidate)]
            shared = [view for view in self.views if all(each.writes(view.tensor) for each in footprints)]
            return all(self.distance(view, expected, found) <= view.tolerance for view in shared)

        return self._read_after(candidate, compare)

    def distance(self, view: View, first: Outputs, second: Outputs) -> float:
        return self._snapshot.distance(view, first, second, in_any_order=self.has_atomics)

    def _read_after(self, candidate: Candidate, read: Callable[[], T]) -> T | None:
        if candidate.is_too_big or candidate.result.status != "compiled" or has_faulted(candidate):
            return None
        self._benchmarker.protect([candidate])
        try:
            with self._benchmarker.undone(functools.partial(self._launch, candidate, lambda: None)):
                return self._launch(candidate, read)
        except stock.OutOfResources:  # only loading it tells whether its registers fit
            return None

    def _launch(self, candidate: Candidate, read: Callable[[], T]) -> T:
        return self._benchmarker.launch(candidate, read, runs_hooks=self._runs_hooks)


def _choose_peers(winner: ConfigLike, others: Sequence[Candidate]) -> list[Candidate]:
    """Return a few configs that, with the winner, have every value of every option.

    A miscompile follows an option, such as the count of stages. So some peer is free of it, if any config is.
    """

    def priority(other: Candidate) -> tuple[bool, int]:
        # Those with the winner's own arguments go first, since they must give its result. Then the most different do.
        return not _have_same_arguments(winner, other.config), -len(_options(other.config) - _options(winner))

    seen = _options(winner)
    peers = []
    for other in sorted(others, key=priority):
        if not _options(other.config) <= seen:
            seen |= _options(other.config)
            peers.append(other)
    return peers


def _decide_in_lockstep(suspect: Candidate, agreement: dict[Candidate, bool | None]) -> _Finding | None:
    """Decide from whether each other config agrees, with no further launch, which the other ranks would not make."""
    must_agree = {
        each: agrees
        for each, agrees in {suspect: True, **agreement}.items()
        if agrees is not None and _have_same_arguments(each.config, suspect.config)
    }
    if all(must_agree.values()):
        return None
    answers = list(must_agree.values())
    # Take the fewest stages, and among those the result that more configs give.
    safest = min(must_agree, key=lambda each: (each.config.num_stages or 1, -answers.count(must_agree[each])))
    return _Finding(VoteResult("unclear", (), math.nan), "their outputs", safest.config)


def _have_same_arguments(first: ConfigLike, second: ConfigLike) -> bool:
    """Say whether two configs differ at most in their warps and stages."""
    return all(name in _COMPILER_OPTIONS for name, _ in _options(first) ^ _options(second))


def _options(config: ConfigLike) -> set[tuple[str, str]]:
    return {(name, repr(value)) for name, value in config.all_kwargs().items()}


def _are_two_builds(first: Candidate, second: Candidate) -> bool:
    """Say whether two candidates have different binaries. A heuristic may give two configs the same options."""
    return first.result.key != second.result.key or not first.result.key
