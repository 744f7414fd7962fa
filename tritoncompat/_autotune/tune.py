"""Choose the winner of one key: a saved one if there is one, and otherwise compile, time, verify, agree and save."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tritoncompat import _ranks
from tritoncompat._autotune.agreement import Agreement
from tritoncompat._autotune.benchmarker import Benchmarker
from tritoncompat._autotune.memory.backup import BackupError, untimed_warning
from tritoncompat._autotune.memory.snapshots import is_capturing
from tritoncompat._autotune.verify.verifier import Verifier
from tritoncompat._autotune.winners import store
from tritoncompat._autotune.winners.cache import AutotuneCache, Saved, Winner, milliseconds_of
from tritoncompat._prune.policy import Candidate
from tritoncompat._triton.compile import bundled
from tritoncompat._triton.launches import config_label, is_one_of, is_optimized
from tritoncompat._triton.protocols import ConfigLike, Timing
from tritoncompat._triton.tuner.timing import changed, is_out_of_memory, nudged, numbers_of

Timings = list[tuple[ConfigLike, Timing]]
"""Configs with their timings. It is no dict, since from 3.4 two equal configs would be one key."""


@dataclass(frozen=True)
class TuneResult:
    """The winner, and the timing of each config that has one. It `was_saved` if it comes from an earlier tune."""

    winner: ConfigLike
    timings: Timings = field(default_factory=list)
    was_saved: bool = False


class Tune:
    """The search for the winner of one key.

    There is no `cache` in the interpreter. `is_retune` means that the key's earlier winner has stopped working.
    """

    def __init__(self, benchmarker: Benchmarker, cache: AutotuneCache | None, *, is_retune: bool = False) -> None:
        self.selector = benchmarker.selector
        self._benchmarker = benchmarker
        self._cache = cache
        self._offered = self.selector.launch.configs
        self._is_retune = is_retune
        self._is_untimed = False  # timing has proved impossible, for lack of memory or of a way to restore it
        self._only_builds: list[ConfigLike] = []  # what to launch untimed, where no config compiles as it is
        self._agreement: Agreement | None = None
        # Ranks with frozen winners choose alike without a word.
        if cache is not None and _ranks.membership is not None and not store.is_frozen():
            self._agreement = Agreement.of(cache, self.selector, is_retune=is_retune)

    # A winner from an earlier tune

    def recall(self) -> TuneResult | None:
        """Return a saved winner that still holds. If winners are frozen, there is always a result."""
        is_frozen = store.is_frozen()
        if self._cache is None or (self._is_retune and not is_frozen):
            return None
        saved = self._cache.find()
        if saved is not None and not self._launches(saved):
            saved = None
        if saved is None and not is_frozen:
            return None
        verifier = Verifier(self._benchmarker, self._offered)
        with self._benchmarker.trials():
            if saved is not None and saved.is_exact and saved.entry["verified"]:
                winner = Winner(saved.config, verified=True)
            else:
                first = [] if saved is None else [saved.config]
                winner = verifier.choose(self._in_order(first, self._offered) if is_frozen else first)
            if saved is None or winner.config is not saved.config:
                return TuneResult(winner.config) if is_frozen else None
            self._cache.keep(saved, verified=winner.verified)
            agreed = self._agreed(replace(winner, milliseconds=saved.entry["milliseconds"]), verifier)
        rows = zip(self._offered, saved.timings, strict=False)
        timings: Timings = [(config, timing) for config, timing in rows if timing is not None]
        if not timings and agreed.milliseconds is not None:
            timings = [(agreed.config, [agreed.milliseconds] * 3)]
        return TuneResult(agreed.config, timings, was_saved=True)

    def _launches(self, saved: Saved) -> bool:
        # A winner of this very build and key is left for its launch to test, which is quicker.
        if saved.is_exact and not self._is_retune and not bundled.needs_asking():
            return True
        return self.selector.launches(saved.config)

    def adopt(self, timings: Timings) -> TuneResult | None:
        """Return the winner by the timings that stock Triton has saved, unless it no longer holds."""
        config, least = _fastest(timings)
        if self._is_retune or not self.selector.launches(config):
            return None
        verifier = Verifier(self._benchmarker, self._offered)
        with self._benchmarker.trials():
            winner = verifier.choose([config])
            if winner.config is not config:
                return None
            agreed = self._agreed(replace(winner, milliseconds=milliseconds_of(least)), verifier)
        if self._cache is not None:
            self._cache.record(agreed)
        return TuneResult(agreed.config, timings, was_saved=True)

    # A new winner

    def choose_during_capture(self, configs: Sequence[ConfigLike]) -> ConfigLike | None:
        """Return a config for this one launch if a CUDA graph is being captured, which timing would break."""
        if not self._benchmarker.launches or self.selector.options.seconds() == 0 or not is_capturing():
            return None
        config = self.selector.first(configs).config
        if len(configs) > 1:
            self.selector.warnings.warn(
                f"{self.selector.name} met a new key while a CUDA graph was being captured, so the graph has a config "
                f"that was not timed: {config_label(config)}. Launch it once before the capture.",
                once="capture",
            )
        return config

    def run(self, configs: Sequence[ConfigLike], *, timed: bool = True) -> TuneResult:
        """Choose among `configs`, which are those on offer or the best of them by the user's model."""
        budget = self._budget()
        verifier = Verifier(self._benchmarker, self._offered)
        with self._benchmarker.trials():
            measured: dict[Candidate, Timing] = {}
            if timed and budget != 0 and self._benchmarker.can_time:
                measured = self._compile_and_time(configs, budget, verifier)
            winner = self._choose(configs, measured, verifier)
        timings = [(each.config, measured[each]) for each in measured if not is_one_of(each.config, winner.rejected)]
        if self._cache is not None and winner.may_save:
            to_save = [_timing_to_save(config, configs, timings) for config in self._offered] if timed else []
            self._cache.record(winner, timings=to_save)
        return TuneResult(winner.config, timings)

    def _budget(self) -> float | None:
        """Return the seconds for which this tune may wait for compiles, or None for no limit."""
        budget = self.selector.options.seconds()
        if not budget or not self._benchmarker.has_users_timer or not _ranks.are_several():
            return budget
        self.selector.warnings.warn(
            f"{self.selector.name} waits for all its configs in spite of the budget: its do_bench may hold a "
            "collective, so all ranks must time the same ones.",
            once="budget",
            is_advice=True,
        )
        return None

    def _compile_and_time(
        self, configs: Sequence[ConfigLike], budget: float | None, verifier: Verifier
    ) -> dict[Candidate, Timing]:
        """Return the timing of each config that launches. One with fewer stages stands in place of its original."""
        benchmarker = self._benchmarker
        until = math.inf if budget is None else time.monotonic() + budget
        references = verifier.to_compile_ahead() if budget is None else []
        while True:
            candidates = self.selector.compiled(configs, shares_code=benchmarker.races, until=until, beside=references)
            if not is_optimized(candidates[0].config):  # the one build that does not crash the compiler
                self._only_builds = [candidates[0].config]
                return {}
            timings = self._time(benchmarker.without_known_faults(candidates), verifier)
            if timings or self._is_untimed:
                break
            # All that seemed fit failed at their launch. Those that were too big, or given up, have their turn now.
            tried = [each.config for each in candidates]
            untried = [config for config in configs if not is_one_of(config, tried)]
            if not untried or len(untried) == len(configs):
                raise benchmarker.failures[0][1]
            configs = untried
            references = []
        self.selector.leave_out(benchmarker.failures)
        self.selector.note_if_unmeasured(candidates)
        return timings

    def _time(self, candidates: Sequence[Candidate], verifier: Verifier) -> dict[Candidate, Timing]:
        """Time the candidates, unless the memory that they change cannot be restored."""
        try:
            return self._time_with_room(candidates)
        except BackupError as error:
            self._is_untimed = True
            verifier.give_up(str(error))
            self.selector.warnings.warn(untimed_warning(self.selector.name, error), once="unprotected")
            return self._benchmarker.time_nothing(candidates) if self._benchmarker.is_in_lockstep else {}

    def _time_with_room(self, candidates: Sequence[Candidate]) -> dict[Candidate, Timing]:
        """Time the candidates. If the GPU's memory runs out, move our copies to the host and try again."""
        share_race = self._agreement.race if self._agreement else None
        while True:
            try:
                return self._benchmarker.time(candidates, share_race)
            except Exception as error:
                if isinstance(error, BackupError) or not is_out_of_memory(error):
                    raise
            if not self._benchmarker.backup.make_room():
                break
        self._is_untimed = True
        self.selector.warnings.warn(
            f"There is no memory to time {self.selector.name}, so it gets the first config that fits, unsaved.",
            once="no memory",
        )
        return {}

    def _choose(self, configs: Sequence[ConfigLike], timings: dict[Candidate, Timing], verifier: Verifier) -> Winner:
        """Return the fastest config that is right, or the one that the other ranks have taken."""
        by_speed = [each.config for each in sorted(timings, key=lambda each: numbers_of(timings[each]))]
        may_compare = self._benchmarker.compares and not self._is_untimed
        launched = self._benchmarker.compiled_of(list(timings)) if may_compare else []

        def with_time(winner: Winner) -> Winner:
            own = next((timing for each, timing in timings.items() if each.config is winner.config), None)
            # The fastest config may be missing from a tune that met such trouble.
            may_save = winner.may_save and not (self.selector.met_io_error or self._is_untimed)
            return replace(winner, milliseconds=None if own is None else milliseconds_of(own), may_save=may_save)

        if by_speed and self._agreement is not None and self._benchmarker.is_in_lockstep:
            # The ranks must check the same config, and so they agree first.
            agreed = self._agreement.winner(with_time(Winner(by_speed[0])), check=Winner)
            order = [agreed.config, *(config for config in by_speed if config is not agreed.config)]
            return with_time(replace(verifier.choose(order, launched), may_save=agreed.may_save))
        own = with_time(verifier.choose(by_speed or self._in_order(self._only_builds, configs), launched))
        return self._agreed(own, verifier, launched)

    def _agreed(self, own: Winner, verifier: Verifier, launched: Sequence[Candidate] = ()) -> Winner:
        if self._agreement is None:
            return own
        return self._agreement.winner(own, check=lambda config: verifier.choose([config], launched))

    def _in_order(self, first: Sequence[ConfigLike], configs: Sequence[ConfigLike]) -> Iterator[ConfigLike]:
        """Yield `first`, and then the configs that launch, in the order given. Each is compiled when its turn comes."""
        yield from first
        left = [config for config in configs if not is_one_of(config, first)]
        if not first:
            config = self.selector.first(left).config  # which reduces its stages or raises, if none fits as it is
            yield config
            left = [other for other in left if other is not config]
        yield from filter(self.selector.launches, left)


@dataclass
class NewKey:
    """A tune as Triton's `run` sees it: a list of `configs`, and a timing for each, of which it takes the least.

    `timings` goes by the id of a config.
    """

    tune: Tune
    configs: list[ConfigLike]
    result: TuneResult | None = None
    timings: dict[int, Timing] = field(default_factory=dict)

    def settle(self, result: TuneResult) -> None:
        """Give infinity to the configs that were left out, and the least time to the winner.

        Triton is going through `configs` already, and so also finds those with fewer stages that are added here.
        """
        # Triton compares the timings with one another, so those that we make up need the form of the user's.
        example: Timing = result.timings[0][1] if result.timings else [0.0] * 3
        winner = result.winner
        rows = {id(config): (config, changed(example, lambda _: math.inf)) for config in self.configs}
        rows[id(winner)] = (winner, changed(example, lambda _: sys.float_info.max))  # if it has not been timed
        for config, timing in result.timings:
            rows[id(config)] = (config, timing)
        leader, least = _fastest(list(rows.values()))
        if leader is not winner:  # the other ranks, or verifying, have chosen a slower one
            rows[id(winner)] = (winner, nudged(least, -math.inf))
        listed = set(map(id, self.configs))
        self.configs.extend(config for config, _ in rows.values() if id(config) not in listed)
        self.result = result
        self.timings = {id(config): timing for config, timing in rows.values()}


def _fastest(timings: Timings) -> tuple[ConfigLike, Timing]:
    return min(timings, key=lambda row: numbers_of(row[1]))


def _timing_to_save(config: ConfigLike, tried: Sequence[ConfigLike], timings: Timings) -> Timing | None:
    """Return a config's timing. As in `configs_timings`, it is infinite if it was left out, and None if not tried."""
    for other, timing in timings:
        if other is config:
            return timing
    if timings and is_one_of(config, tried):
        return changed(timings[0][1], lambda _: math.inf)
    return None
