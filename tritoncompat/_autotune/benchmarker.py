"""Time compiled configs on the arguments of one launch: in a race, or one by one with the user's own timer."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tritoncompat import _ranks
from tritoncompat._autotune import faults, unoptimized
from tritoncompat._autotune.memory import backup
from tritoncompat._autotune.memory.backup import Backup
from tritoncompat._autotune.memory.footprint import Footprint
from tritoncompat._autotune.race import race
from tritoncompat._base import files
from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.selector import ConfigSelector, family_of
from tritoncompat._triton.launches import config_label, is_optimized
from tritoncompat._triton.protocols import Arguments, ConfigLike, Timer, Timing
from tritoncompat._triton.tuner import stock, timing
from tritoncompat._triton.tuner.timing import Launcher

T = TypeVar("T")

Failures = list[tuple[ConfigLike, Exception]]
ShareRace = Callable[[Sequence[str], Callable[[], list[Timing]]], list[Timing]]
"""Takes the names of a race's configs and a function that runs it, and returns the timings."""

around_trials: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
"""`compare` sets this, to tell a tuner's trials from the program's own launches."""


class Benchmarker:
    """Launches and times the configs of one call of a tuner. `failures` collects those that could not launch."""

    def __init__(
        self, tuner: stock.Autotuner, args: Sequence[object], kwargs: Arguments, selector: ConfigSelector
    ) -> None:
        self._tuner, self._args, self._kwargs, self.selector = tuner, args, kwargs, selector
        self.failures: Failures = []
        self.backup = Backup(compares=self.compares)
        self._launchers: dict[Candidate, Launcher] = {}
        self._footprints: dict[object, Footprint] = {}
        self._has_raced = False

    @property
    def races(self) -> bool:
        return self.selector.target is not None and timing.can_race(self._tuner)

    @property
    def has_users_timer(self) -> bool:
        return timing.own_timer(self._tuner) is not None

    @property
    def can_time(self) -> bool:
        """Timing the interpreter says nothing, and needs a GPU."""
        return self.selector.target is not None or self.has_users_timer

    @property
    def launches(self) -> bool:
        return not self._kwargs.get("warmup")

    @property
    def compares(self) -> bool:
        """Whether outputs may be compared. Where a kernel cannot be measured, another warning has said so."""
        return self.launches and self.selector.binder is not None and self.selector.options.compares()

    @property
    def is_in_lockstep(self) -> bool:
        """Whether other ranks may have to make each launch too, since the user's timer may hold a collective."""
        return self.has_users_timer and not self._has_raced and _ranks.are_several()

    @contextlib.contextmanager
    def trials(self) -> Iterator[None]:
        """Enclose the launches that only serve to choose a config. The memory that they change is restored."""
        try:
            with around_trials(), self.backup:
                yield
        finally:
            self._footprints.clear()
            self._launchers.clear()
            # An error's traceback leads back here, and such a cycle would keep the launch's tensors alive.
            self.failures.clear()

    def protect(self, candidates: Sequence[Candidate], *, are_all: bool = True) -> None:
        """Copy what launches of these candidates need, or raise `BackupError`."""
        if not self.launches or all(_build_of(candidate) in self._footprints for candidate in candidates):
            return
        if self.selector.target is not None:
            faults.wait_for_gpu()
        found = backup.protect(self.backup, self.selector, candidates, are_all=are_all)
        self._footprints.update((_build_of(candidate), footprint) for candidate, footprint in found.items())

    def footprint_of(self, candidate: Candidate) -> Footprint:
        """Return the memory of a compiled candidate that has been protected."""
        return self._footprints[_build_of(candidate)]

    def undone(self, relaunch: Launcher) -> contextlib.AbstractContextManager[None]:
        """Return a context whose launches are undone. They must have been protected."""
        return self.backup.undone(relaunch, may_relaunch=lambda: not self.is_in_lockstep)

    def launch(self, candidate: Candidate, read: Callable[[], T], *, runs_hooks: bool = True) -> T:
        """Launch once as in timing, and call `read` before the tuner's `post_hook` can undo that."""
        config = candidate.config
        options = config.all_kwargs()
        named = stock.ArgumentsByName({**self.selector.launch.named_arguments, **self._kwargs, **options})
        kernel = self._tuner.fn if is_optimized(config) else unoptimized.copy_of(self._tuner.fn)

        def launch_and_read() -> T:
            with faults.watching(candidate, self.selector):
                kernel.run(*self._args, **self._kwargs, **options)
            return read()

        def with_hooks() -> T:
            if config.pre_hook is not None:
                config.pre_hook(named)
            return stock.hooks_around(self._tuner, named, launch_and_read) if runs_hooks else launch_and_read()

        self.backup.rewind()
        return stock.restoring(self._tuner, with_hooks, named, has_own_hook=bool(config.pre_hook))()

    def time(self, candidates: Sequence[Candidate], share: ShareRace | None = None) -> dict[Candidate, Timing]:
        """Return the timing of each candidate that launches, in their order. Raise `BackupError` if none may."""
        self.protect(candidates)
        timings: dict[Candidate, Timing] = {}

        def relaunch() -> None:
            for candidate in timings:
                if not _is_duplicate(candidate):
                    self.launch(candidate, lambda: None)

        with self.undone(relaunch):
            timings.update(self._time_all(candidates, share))
        return timings

    def compiled_of(self, timed: Sequence[Candidate]) -> list[Candidate]:
        """Return the timed candidates that have a binary of their own. Outside a race, the duplicates have got one."""
        duplicates = [] if self._has_raced else [each.config for each in timed if _is_duplicate(each)]
        candidates = [*timed, *self.selector.assess(duplicates, "cache")]
        return [each for each in candidates if each.result.status == "compiled"]

    def time_nothing(self, candidates: Sequence[Candidate]) -> dict[Candidate, Timing]:
        """Call the user's timer for each candidate with no launch, so that its collectives meet the other ranks'."""
        return {
            candidate: timing.time_config(self._tuner, candidate.config, self._args, self._kwargs, None, lambda _: None)
            for candidate in candidates
        }

    def _time_all(self, candidates: Sequence[Candidate], share: ShareRace | None) -> dict[Candidate, Timing]:
        users_timer = timing.own_timer(self._tuner)
        if not self.races:
            return self._attempt(candidates, self._time_one, self.failures)
        if users_timer is None:
            return self._race(candidates, share, self.failures)
        return self._time_with_race_inside(users_timer, candidates, share)

    def _time_one(self, candidate: Candidate, timer: Timer | None = None) -> Timing:
        return timing.time_config(self._tuner, candidate.config, self._args, self._kwargs, timer, self._trial)

    def _trial(self, launch: Launcher) -> object:
        self.backup.rewind()
        return files.retrying(launch, self._note_io_error)

    def _note_io_error(self) -> None:
        self.selector.met_io_error = True

    def _race(
        self, candidates: Sequence[Candidate], share: ShareRace | None, failures: Failures
    ) -> dict[Candidate, Timing]:
        def launch_once(call: Launcher, /, quantiles: Sequence[float]) -> Launcher:
            call()  # which loads it
            return call

        self._has_raced = True
        entrants = [candidate for candidate in candidates if not _is_duplicate(candidate)]
        launchers = self._attempt(entrants, lambda candidate: self._time_one(candidate, launch_once), failures)
        if not launchers:
            return {}

        def run() -> list[Timing]:
            return race(list(launchers.values()), timing.GpuClock())

        times = run() if share is None else share([config_label(entrant.config) for entrant in launchers], run)
        raced, timings = dict(zip(launchers, times, strict=True)), {}
        by_code = {(entrant.result.code, family_of(entrant.config)): entrant for entrant in launchers}
        for candidate in candidates:
            original = by_code.get((candidate.result.code, family_of(candidate.config)))
            if candidate in raced:
                timings[candidate] = raced[candidate]
            elif _is_duplicate(candidate) and original is not None:
                timings[candidate] = nudged(raced[original], math.inf)  # so that the one that is compiled wins
                self._launchers[candidate] = launchers[original]
        return timings

    def _time_with_race_inside(
        self, users_timer: Timer, candidates: Sequence[Candidate], share: ShareRace | None
    ) -> dict[Candidate, Timing]:
        """Call the user's timer for each config. The race runs when it first hands a launch to Triton's `do_bench`.

        A timer that measures by itself never starts the race, and needs the duplicates compiled after all.
        """
        race_once = functools.cache(lambda: self._race(candidates, share, []))
        duplicates = [candidate.config for candidate in candidates if _is_duplicate(candidate)]
        compile_duplicates = functools.cache(lambda: self.selector.assess(duplicates, "cache"))

        def time_one(candidate: Candidate) -> Timing:
            def timer(call: Launcher, /, quantiles: Sequence[float]) -> Timing:
                def launch() -> object:
                    if _is_duplicate(candidate):
                        compile_duplicates()
                    return call()

                def result() -> Timing:
                    found = race_once().get(candidate, [math.inf] * 3)
                    self._launchers.get(candidate, call)()  # the timer may look at what the launch has done
                    return found

                return users_timer(timing.RaceEntry(launch, quantiles, result), quantiles=quantiles)

            return self._time_one(candidate, timer)

        return self._attempt(candidates, time_one, self.failures)

    def _attempt(
        self, candidates: Sequence[Candidate], launch: Callable[[Candidate], T], failures: Failures
    ) -> dict[Candidate, T]:
        """Return what `launch` gives for each candidate. An error that lies in the config goes to `failures`."""
        results = {}
        for candidate in candidates:
            try:
                with faults.watching(candidate, self.selector):
                    results[candidate] = launch(candidate)
            except Exception as error:
                foreseen = type(error) is type(candidate.result.error)
                if not (foreseen or stock.is_config_fault(error)):
                    raise
                failures.append((candidate.config, error))
        return results


def _build_of(candidate: Candidate) -> object:
    """Return a value that is equal for candidates with the same binary."""
    return candidate.result.key or candidate


def _is_duplicate(candidate: Candidate) -> bool:
    return candidate.result.status == "duplicate"


def nudged(milliseconds: Timing, towards: float) -> Timing:
    return each(milliseconds, lambda value: math.nextafter(value, towards))


def each(milliseconds: Timing, change: Callable[[float], float]) -> Timing:
    """Change each number of a timing, which from a user's timer may be a list, a tuple or one number."""
    if isinstance(milliseconds, list | tuple):
        changed = [change(value) for value in milliseconds]
        return changed if isinstance(milliseconds, list) else tuple(changed)
    return change(milliseconds)
