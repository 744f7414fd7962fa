"""Choose the winner of one key: a saved one if there is one, and else compile, race, verify and save."""

from __future__ import annotations

import functools
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tritoncompat._autotune.benchmarker import Benchmarker, each, nudged
from tritoncompat._autotune.verify import faults
from tritoncompat._autotune.verify.verifier import Verifier
from tritoncompat._autotune.winners import store
from tritoncompat._autotune.winners.cache import AutotuneCache, milliseconds_of
from tritoncompat._model.protocols import ConfigLike, Timing
from tritoncompat._select.candidates import Candidate
from tritoncompat._select.selector import ConfigSelector
from tritoncompat._torch.snapshots import is_out_of_memory
from tritoncompat._triton.compile import bundled

Timings = list[tuple[ConfigLike, Timing]]


@dataclass(frozen=True)
class Result:
    """The winner, and the timing of each config that has one."""

    winner: ConfigLike
    timings: Timings = field(default_factory=list)
    was_saved: bool = False

    def table(self, offered: Sequence[ConfigLike]) -> Timings:
        """For Triton, which takes the least: every config, with infinity for those that are left out.

        A winner without a timing gets the largest finite one.
        """
        like = self.timings[0][1] if self.timings else [0.0] * 3
        rows = {id(config): (config, each(like, lambda _: math.inf)) for config in offered}
        rows[id(self.winner)] = (self.winner, each(like, lambda _: sys.float_info.max))
        rows.update((id(config), (config, milliseconds)) for config, milliseconds in self.timings)
        leader, least = min(rows.values(), key=lambda row: row[1])
        if leader is not self.winner:
            rows[id(self.winner)] = (self.winner, nudged(least, -math.inf))
        return list(rows.values())


class Tune:
    """`offered` are the configs that the user's pruner has left. The interpreter has no `book`."""

    def __init__(
        self, offered: Sequence[ConfigLike], sieve: ConfigSelector, stopwatch: Benchmarker, book: AutotuneCache | None
    ) -> None:
        self._offered, self._sieve, self._stopwatch, self._book = list(offered), sieve, stopwatch, book

    def recall(self, *, trusts: bool) -> Result | None:
        """A saved winner that still holds. If winners are frozen, there is always a result.

        With `trusts`, one of this very build and key is left for its launch to test, which is quicker.
        """
        book = self._book
        if book is None:
            return None
        saved = book.find()
        trusts = trusts and not bundled.needs_asking()
        if saved is not None and not (trusts and saved.is_exact) and not self._sieve.launches(saved.config):
            saved = None
        if saved is None and not store.is_frozen():
            return None
        checked = saved is not None and saved.is_exact and saved.entry["verified"]
        with self._verifier(wanted=not checked) as verifier:
            candidates = [saved.config] if saved else []
            choice = verifier.choose(self._in_order(candidates) if store.is_frozen() else candidates)
        if saved is None or choice.config is not saved.config:
            return Result(choice.config) if store.is_frozen() else None
        book.keep(saved, verified=checked or choice.verified)
        timings = [
            (config, known) for config, known in zip(self._offered, saved.timings, strict=False) if known is not None
        ]
        if not timings and saved.entry["milliseconds"] is not None:
            timings = [(saved.config, [saved.entry["milliseconds"]] * 3)]
        return Result(saved.config, timings, was_saved=True)

    def run(self, configs: Sequence[ConfigLike], *, timed: bool = True) -> Result:
        """Choose among `configs`, which are those on offer or the best of them by the user's model."""
        budget = self._sieve.options.seconds()
        with self._verifier(wanted=True) as verifier:
            if timed and budget != 0 and self._stopwatch.can_time:
                timings = self._compile_and_time(configs, budget, verifier)
                choice = verifier.choose(config for config, _ in sorted(timings, key=lambda row: row[1]))
            else:
                timings = []
                choice = verifier.choose(self._in_order([], configs))
        timings = [row for row in timings if not any(row[0] is wrong for wrong in choice.rejected)]
        if self._book is not None:
            by_id = {id(config): milliseconds for config, milliseconds in timings}
            own = by_id.get(id(choice.config))
            others = [by_id.get(id(config), _left_out(config, configs, timings)) for config in self._offered]
            milliseconds = None if own is None else milliseconds_of(own)
            self._book.record(choice.config, milliseconds, verified=choice.verified, timings=others if timed else ())
        return Result(choice.config, timings)

    def _compile_and_time(self, configs: Sequence[ConfigLike], budget: float | None, verifier: Verifier) -> Timings:
        """The timing of each config that launches. A lowered config stands in place of its original."""
        sieve, stopwatch = self._sieve, self._stopwatch
        until = math.inf if budget is None else time.monotonic() + budget
        witnesses = verifier.to_build_ahead() if budget is None else []
        while True:
            trials = sieve.compiled(configs, twins=stopwatch.races, until=until, beside=witnesses)
            timings = self._time(faults.without_known(trials, sieve), verifier)
            if timings:
                break
            # All that seemed fit failed at their launch. Those that were too big, or given up, have their turn now.
            untried = [config for config in configs if not any(config is trial.config for trial in trials)]
            if len(untried) in (0, len(configs)):
                raise stopwatch.failures[0][1]
            configs = untried
        sieve.leave_out(stopwatch.failures)
        sieve.note_if_unmeasured(trials)
        return [(trial.config, milliseconds) for trial, milliseconds in timings.items()]

    def _time(self, trials: Sequence[Candidate], verifier: Verifier) -> dict[Candidate, Timing]:
        try:
            return self._stopwatch.time(trials)
        except Exception as error:
            if not (verifier.is_active and is_out_of_memory(error)):
                raise
            verifier.give_up(error)  # its copies took the memory that timing needs
        return self._stopwatch.time(trials)

    def _in_order(self, first: Sequence[ConfigLike], configs: Sequence[ConfigLike] = ()) -> Iterator[ConfigLike]:
        """`first`, and then the configs that launch, in the order given. Each is compiled only when its turn comes."""
        yield from first
        left = [config for config in configs or self._offered if not any(config is other for other in first)]
        if not first:
            config = self._sieve.first(left).config
            yield config
            left = [other for other in left if other is not config]
        yield from filter(self._sieve.launches, left)

    def _verifier(self, *, wanted: bool) -> Verifier:
        wanted = wanted and self._stopwatch.launches and self._sieve.options.verifies()
        launch = functools.partial(self._stopwatch.launch, resets=True)
        return Verifier(self._sieve, self._offered, launch, wanted=wanted)


def _left_out(config: ConfigLike, tried: Sequence[ConfigLike], timings: Timings) -> Timing:
    """Infinity for a config that was tried, as in `configs_timings`."""
    if timings and any(config is other for other in tried):
        return each(timings[0][1], lambda _: math.inf)
    return None
