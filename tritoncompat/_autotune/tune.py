"""Choose the winner of one key: a saved one if there is one, and else compile, race, verify, agree and save."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tritoncompat import _ranks
from tritoncompat._autotune import faults
from tritoncompat._autotune.agreement import Agreement
from tritoncompat._autotune.benchmarker import Benchmarker, each, nudged
from tritoncompat._autotune.memory.backup import BackupError, untimed_warning
from tritoncompat._autotune.memory.snapshots import is_capturing
from tritoncompat._autotune.verify.verifier import Verifier
from tritoncompat._autotune.winners import store
from tritoncompat._autotune.winners.cache import AutotuneCache, Winner, milliseconds_of
from tritoncompat._prune.policy import Candidate
from tritoncompat._triton.compile import bundled
from tritoncompat._triton.launches import config_label, is_one_of
from tritoncompat._triton.protocols import ConfigLike, Timing
from tritoncompat._triton.tuner.timing import is_out_of_memory

Timings = list[tuple[ConfigLike, Timing]]


@dataclass(frozen=True)
class TuneResult:
    """The winner, and the timing of each config that has one."""

    winner: ConfigLike
    timings: Timings = field(default_factory=list)
    was_saved: bool = False


class Tune:
    """The search for the winner of one key.

    There is no `cache` in the interpreter. `is_retune` means that the key's earlier winner has stopped working.
    """

    def __init__(self, benchmarker: Benchmarker, cache: AutotuneCache | None, *, is_retune: bool = False) -> None:
        self.selector, self._benchmarker, self._cache = benchmarker.selector, benchmarker, cache
        self._offered, self._is_retune = self.selector.launch.configs, is_retune
        self._agreement = None
        if cache is not None and not store.is_frozen():  # frozen ranks agree by themselves
            self._agreement = Agreement.of(cache, self.selector, is_retune=is_retune)
        self._is_untimed = False

    def recall(self) -> TuneResult | None:
        """Return a saved winner that still holds. If winners are frozen, there is always a result."""
        cache, is_frozen = self._cache, store.is_frozen()
        if cache is None or (self._is_retune and not is_frozen):
            return None
        saved = cache.find()
        # One of this very build and key is left for its launch to test, which is quicker.
        is_trusted = saved is not None and saved.is_exact and not self._is_retune and not bundled.needs_asking()
        if saved is not None and not is_trusted and not self.selector.launches(saved.config):
            saved = None
        if saved is None and not is_frozen:
            return None
        is_verified = saved is not None and saved.is_exact and saved.entry["verified"]
        verifier = Verifier(self._benchmarker, self._offered)
        first = [saved.config] if saved else []
        with self._benchmarker.trials():
            if is_verified:
                winner = Winner(first[0], verified=True)
            else:
                winner = verifier.choose(self._in_order(first, self._offered) if is_frozen else first)
            if saved is None or winner.config is not saved.config:
                return TuneResult(winner.config) if is_frozen else None
            cache.keep(saved, verified=winner.verified)
            agreed = self._agreed(replace(winner, milliseconds=saved.entry["milliseconds"]), verifier)
        timings = [row for row in zip(self._offered, saved.timings, strict=False) if row[1] is not None]
        if not timings and agreed.milliseconds is not None:
            timings = [(agreed.config, [agreed.milliseconds] * 3)]
        return TuneResult(agreed.config, timings, was_saved=True)

    def adopt(self, timings: Timings) -> TuneResult | None:
        """Return the winner by the timings that stock Triton has saved, unless it no longer holds."""
        config, least = min(timings, key=lambda row: row[1])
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
            will_time = timed and budget != 0 and self._benchmarker.can_time
            raced = self._compile_and_time(configs, budget, verifier) if will_time else {}
            winner = self._choose(configs, raced, verifier)
        timings = [(each.config, raced[each]) for each in raced if not is_one_of(each.config, winner.rejected)]
        by_id = {id(config): milliseconds for config, milliseconds in timings}
        if self._cache is not None and winner.may_save:
            others = [by_id.get(id(config), _left_out(config, configs, timings)) for config in self._offered]
            self._cache.record(winner, timings=others if timed else ())
        return TuneResult(winner.config, timings)

    def _choose(self, configs: Sequence[ConfigLike], raced: dict[Candidate, Timing], verifier: Verifier) -> Winner:
        """Return the fastest config that is right, or the one that the other ranks have taken."""
        by_speed = [candidate.config for candidate in sorted(raced, key=raced.__getitem__)]
        may_compare = self._benchmarker.compares and not self._is_untimed
        launched = self._benchmarker.compiled_of(list(raced)) if may_compare else []

        def with_time(winner: Winner) -> Winner:
            own = next((timing for each, timing in raced.items() if each.config is winner.config), None)
            # The fastest config may be missing from a tune that met such trouble.
            may_save = winner.may_save and not (self.selector.met_io_error or self._is_untimed)
            return replace(winner, milliseconds=None if own is None else milliseconds_of(own), may_save=may_save)

        if by_speed and self._agreement is not None and self._benchmarker.is_in_lockstep:
            # The ranks must check the same config, and so they agree first.
            agreed = self._agreement.winner(with_time(Winner(by_speed[0])), Winner)
            order = [agreed.config, *(config for config in by_speed if config is not agreed.config)]
            return with_time(replace(verifier.choose(order, launched), may_save=agreed.may_save))
        own = with_time(verifier.choose(by_speed or self._in_order([], configs), launched))
        return self._agreed(own, verifier, launched)

    def _budget(self) -> float | None:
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

    def _agreed(self, own: Winner, verifier: Verifier, launched: Sequence[Candidate] = ()) -> Winner:
        if self._agreement is None:
            return own
        return self._agreement.winner(own, lambda config: verifier.choose([config], launched))

    def _compile_and_time(
        self, configs: Sequence[ConfigLike], budget: float | None, verifier: Verifier
    ) -> dict[Candidate, Timing]:
        """Return the timing of each config that launches. One with fewer stages stands in place of its original."""
        selector, benchmarker = self.selector, self._benchmarker
        until = math.inf if budget is None else time.monotonic() + budget
        references = verifier.to_compile_ahead() if budget is None else []
        while True:
            candidates = selector.compiled(configs, shares_code=benchmarker.races, until=until, beside=references)
            timings = self._time(faults.without_known(candidates, selector), verifier)
            if timings or self._is_untimed:
                break
            # All that seemed fit failed at their launch. Those that were too big, or given up, have their turn now.
            tried = [each.config for each in candidates]
            untried = [config for config in configs if not is_one_of(config, tried)]
            if len(untried) in (0, len(configs)):
                raise benchmarker.failures[0][1]
            configs, references = untried, []
        selector.leave_out(benchmarker.failures)
        selector.note_if_unmeasured(candidates)
        return timings

    def _time(self, candidates: Sequence[Candidate], verifier: Verifier) -> dict[Candidate, Timing]:
        try:
            return self._time_with_room(candidates)
        except BackupError as error:
            self._is_untimed = True
            verifier.give_up(str(error))
            self.selector.warnings.warn(untimed_warning(self.selector.name, error), once="unprotected")
            return self._benchmarker.time_nothing(candidates) if self._benchmarker.is_in_lockstep else {}

    def _time_with_room(self, candidates: Sequence[Candidate]) -> dict[Candidate, Timing]:
        while True:
            try:
                return self._benchmarker.time(candidates, self._agreement.race if self._agreement else None)
            except Exception as error:
                if isinstance(error, BackupError) or not is_out_of_memory(error):
                    raise
            if not self._benchmarker.backup.make_room():  # the copies may have taken what timing needs
                break
        self._is_untimed = True
        self.selector.warnings.warn(
            f"There is no memory to time {self.selector.name}, so it gets the first config that fits, unsaved.",
            once="no memory",
        )
        return {}

    def _in_order(self, first: Sequence[ConfigLike], configs: Sequence[ConfigLike]) -> Iterator[ConfigLike]:
        """Yield `first`, and then the configs that launch, in the order given. Each is compiled when its turn comes."""
        yield from first
        left = [config for config in configs if not is_one_of(config, first)]
        if not first:
            config = self.selector.first(left).config
            yield config
            left = [other for other in left if other is not config]
        yield from filter(self.selector.launches, left)


@dataclass
class NewKey:
    """A tune as Triton's `run` sees it: a list of `configs`, and a timing for each of which it takes the least."""

    tune: Tune
    configs: list[ConfigLike]
    result: TuneResult | None = None
    timings: dict[int, Timing] = field(default_factory=dict)

    def settle(self, result: TuneResult) -> None:
        """Give infinity to the configs that were left out, and the least time to the winner.

        Triton is going through `configs` already, and so also finds those with fewer stages that are added here.
        """
        like = result.timings[0][1] if result.timings else [0.0] * 3
        rows = {id(config): (config, each(like, lambda _: math.inf)) for config in self.configs}
        rows[id(result.winner)] = (result.winner, each(like, lambda _: sys.float_info.max))
        rows.update((id(config), (config, milliseconds)) for config, milliseconds in result.timings)
        leader, least = min(rows.values(), key=lambda row: row[1])
        if leader is not result.winner:
            rows[id(result.winner)] = (result.winner, nudged(least, -math.inf))
        known = set(map(id, self.configs))
        self.configs.extend(config for config, _ in rows.values() if id(config) not in known)
        self.result, self.timings = result, {key: milliseconds for key, (_, milliseconds) in rows.items()}


def _left_out(config: ConfigLike, tried: Sequence[ConfigLike], timings: Timings) -> Timing:
    """Return infinity for a config that was tried, as in `configs_timings`, and else None."""
    if timings and is_one_of(config, tried):
        return each(timings[0][1], lambda _: math.inf)
    return None
