"""Launch and time compiled configs on the arguments of one call of a tuner, and undo those launches."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tritoncompat import _ranks
from tritoncompat._autotune import unoptimized
from tritoncompat._autotune.memory import backup
from tritoncompat._autotune.memory.backup import Backup
from tritoncompat._autotune.memory.footprint import Footprint
from tritoncompat._autotune.memory.snapshots import is_capturing
from tritoncompat._base import files
from tritoncompat._prune.policy import Candidate
from tritoncompat._prune.selector import ConfigSelector, family_of
from tritoncompat._triton import cache
from tritoncompat._triton.launches import config_label
from tritoncompat._triton.protocols import Arguments, ConfigLike, Timer, Timing, TunerLike
from tritoncompat._triton.tuner import stock, timing
from tritoncompat._triton.tuner.timing import Launcher

T = TypeVar("T")

Failures = list[tuple[ConfigLike, Exception]]
ShareRace = Callable[[Sequence[str], Callable[[], list[list[float]]]], list[list[float]]]
"""Lets one rank race for all. It takes the configs' labels and a function that races them, and returns the timings."""

around_trials: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
"""`compare` sets this, to tell a tuner's trials from the program's own launches."""

# CUDA and HIP report a fault as a bare RuntimeError, so only its text can tell.
_GPU_FAULT = re.compile(
    r"illegal (memory access|instruction|address)|misaligned address|launch failure|invalid (program counter|address)"
    r"|hardware stack error|memory access fault",
    re.IGNORECASE,
)


class Benchmarker:
    """Makes the trial launches of one call of a tuner. `failures` collects the configs that could not launch."""

    def __init__(self, tuner: TunerLike, args: Sequence[object], kwargs: Arguments, selector: ConfigSelector) -> None:
        self.selector = selector
        self._tuner = tuner
        self._args = args
        self._kwargs = kwargs
        self.failures: Failures = []
        self.backup = Backup(compares=self.compares)
        self._launchers_of_duplicates: dict[Candidate, Launcher] = {}
        self._footprints: dict[object, Footprint] = {}
        self._has_raced = False

    @property
    def races(self) -> bool:
        """Whether a race may stand in for the tuner's timer."""
        return self.selector.target is not None and timing.can_race(self._tuner)

    @property
    def has_users_timer(self) -> bool:
        return timing.own_timer(self._tuner) is not None

    @property
    def can_time(self) -> bool:
        """False in the interpreter unless the user has a timer, since Triton's own needs a GPU."""
        return self.selector.target is not None or self.has_users_timer

    @property
    def launches(self) -> bool:
        """False for a call that only compiles."""
        return not self._kwargs.get("warmup")

    @property
    def compares(self) -> bool:
        """Whether outputs may be compared. Where a kernel cannot be measured, another warning has said so."""
        return self.launches and self.selector.binder is not None and self.selector.options.compares()

    @property
    def is_in_lockstep(self) -> bool:
        """Whether other ranks may have to make each launch too, since the user's timer may hold a collective."""
        return self.has_users_timer and not self._has_raced and _ranks.are_several()

    # Undoing trials

    @contextlib.contextmanager
    def trials(self) -> Iterator[None]:
        """Enclose the launches that only serve to choose a config. The memory that they change is restored."""
        try:
            with around_trials(), self.backup:
                yield
        finally:
            self._footprints.clear()
            self._launchers_of_duplicates.clear()
            # An error's traceback leads back here, and such a cycle would keep the launch's tensors alive.
            self.failures.clear()

    def protect(self, candidates: Sequence[Candidate], *, are_all: bool = True) -> None:
        """Copy the memory that launches of these candidates may change, or raise `BackupError`."""
        if not self.launches or all(_binary_of(candidate) in self._footprints for candidate in candidates):
            return
        self.wait_for_gpu()
        for candidate, footprint in backup.protect(self.backup, self.selector, candidates, are_all=are_all).items():
            self._footprints[_binary_of(candidate)] = footprint

    def footprint_of(self, candidate: Candidate) -> Footprint:
        """Return the memory of a compiled candidate that has been protected."""
        return self._footprints[_binary_of(candidate)]

    def undone(self, relaunch: Launcher) -> contextlib.AbstractContextManager[None]:
        """Return a context whose launches are undone. They must have been protected."""
        return self.backup.undone(relaunch, may_relaunch=lambda: not self.is_in_lockstep)

    # One launch

    def launch(self, candidate: Candidate, read: Callable[[], T], *, runs_hooks: bool = True) -> T:
        """Launch once as in timing, and call `read` before the tuner's `post_hook` can undo that."""
        config = candidate.config
        options = config.all_kwargs()
        named = {**self.selector.launch.named_arguments, **self._kwargs, **options}
        kernel = unoptimized.kernel_for(config, self._tuner.fn) or self._tuner.fn

        def launch_and_read() -> T:
            with self._blaming_faults_on(candidate):
                kernel.run(*self._args, **self._kwargs, **options)
            return read()

        def with_hooks() -> T:
            if config.pre_hook is not None:
                config.pre_hook(named)
            if not runs_hooks:
                return launch_and_read()
            for_hooks = stock.hook_arguments(self._tuner, self._args, named)
            return stock.hooks_around(self._tuner, for_hooks, launch_and_read)

        self.backup.rewind()
        return stock.restoring(self._tuner, with_hooks, named, has_own_hook=bool(config.pre_hook))()

    # Timing

    def time(self, candidates: Sequence[Candidate], share: ShareRace | None = None) -> dict[Candidate, Timing]:
        """Return the timing of each candidate that launches, in their order. Raise `BackupError` if none may."""
        self.protect(candidates)
        timings: dict[Candidate, Timing] = {}

        def relaunch() -> None:
            for candidate in timings:
                if not _is_duplicate(candidate):
                    self.launch(candidate, lambda: None)

        with self.undone(relaunch):
            users_timer = timing.own_timer(self._tuner)
            if not self.races:
                timings.update(self._attempt(candidates, self._time_one, self.failures))
            elif users_timer is None:
                timings.update(self._race(candidates, share, self.failures))
            else:
                timings.update(self._time_with_race_inside(users_timer, candidates, share))
        return timings

    def time_nothing(self, candidates: Sequence[Candidate]) -> dict[Candidate, Timing]:
        """Call the user's timer for each candidate with no launch, so that its collectives meet the other ranks'."""
        return {
            candidate: timing.time_config(self._tuner, candidate.config, self._args, self._kwargs, None, lambda _: None)
            for candidate in candidates
        }

    def compiled_of(self, timed: Sequence[Candidate]) -> list[Candidate]:
        """Return the timed candidates that have a binary of their own. Outside a race, the duplicates have got one."""
        duplicates = [] if self._has_raced else [each.config for each in timed if _is_duplicate(each)]
        candidates = [*timed, *self.selector.assess(duplicates, "cache")]
        return [each for each in candidates if each.result.status == "compiled"]

    def _time_one(self, candidate: Candidate, timer: Timer | None = None) -> Timing:
        return timing.time_config(self._tuner, candidate.config, self._args, self._kwargs, timer, self._trial)

    def _trial(self, launch: Launcher) -> object:
        self.backup.rewind()
        return files.retrying(launch, self._note_io_error)

    def _note_io_error(self) -> None:
        self.selector.met_io_error = True

    def _load(self, candidate: Candidate) -> Launcher:
        """Launch a candidate once, which loads it. Return a function that launches it again, with its hooks."""
        launchers = []

        def launch_once(call: Launcher, /, quantiles: Sequence[float]) -> Timing:
            call()
            launchers.append(call)
            return [0.0] * len(quantiles)

        self._time_one(candidate, launch_once)
        return launchers.pop()

    def _race(
        self, candidates: Sequence[Candidate], share: ShareRace | None, failures: Failures
    ) -> dict[Candidate, Timing]:
        """Race the candidates. A duplicate, which has the code of another, does not run and gets that one's time."""
        self._has_raced = True
        entrants = [candidate for candidate in candidates if not _is_duplicate(candidate)]
        launchers = self._attempt(entrants, self._load, failures)
        if not launchers:
            return {}

        def race_here() -> list[list[float]]:
            return timing.race(list(launchers.values()), timing.GpuClock())

        times = race_here() if share is None else share([config_label(each.config) for each in launchers], race_here)
        raced = dict(zip(launchers, times, strict=True))
        by_code = {(entrant.result.code, family_of(entrant.config)): entrant for entrant in launchers}
        timings: dict[Candidate, Timing] = {}
        for candidate in candidates:
            original = by_code.get((candidate.result.code, family_of(candidate.config)))
            if candidate in raced:
                timings[candidate] = raced[candidate]
            elif _is_duplicate(candidate) and original is not None:
                timings[candidate] = timing.nudged(raced[original], math.inf)  # so that the compiled one wins
                self._launchers_of_duplicates[candidate] = launchers[original]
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

        def race_entry(candidate: Candidate, call: Launcher, quantiles: Sequence[float]) -> timing.RaceEntry:
            def launch() -> object:
                if _is_duplicate(candidate):
                    compile_duplicates()
                return call()

            def result() -> Timing:
                found = race_once().get(candidate, [math.inf] * 3)
                self._launchers_of_duplicates.get(candidate, call)()  # the timer may look at what the launch has done
                return found

            return timing.RaceEntry(launch, quantiles, result)

        def time_one(candidate: Candidate) -> Timing:
            def timer(call: Launcher, /, quantiles: Sequence[float]) -> Timing:
                return users_timer(race_entry(candidate, call, quantiles), quantiles=quantiles)

            return self._time_one(candidate, timer)

        return self._attempt(candidates, time_one, self.failures)

    def _attempt(
        self, candidates: Sequence[Candidate], launch: Callable[[Candidate], T], failures: Failures
    ) -> dict[Candidate, T]:
        """Return what `launch` gives for each candidate. An error that lies in the config goes to `failures`."""
        results = {}
        for candidate in candidates:
            try:
                with self._blaming_faults_on(candidate):
                    results[candidate] = launch(candidate)
            except Exception as error:
                was_foreseen = type(error) is type(candidate.result.error)
                if not (was_foreseen or stock.is_config_fault(error)):
                    raise
                failures.append((candidate.config, error))
        return results

    # A kernel that faults the GPU ends all work of its process there. So its config is named in the error, and noted in
    # our cache for the next process to leave out.

    def wait_for_gpu(self) -> None:
        """Wait for earlier launches, whose fault is reported only once they have run, and must not pass for ours."""
        if self.selector.target is not None and not is_capturing():
            timing.synchronize()

    def without_known_faults(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Leave out configs that have faulted before. If all have, the arguments were more likely to blame."""
        faulted = [each for each in candidates if each.result.status == "compiled" and has_faulted(each)]
        if all(candidate in faulted or _is_duplicate(candidate) for candidate in candidates):
            return list(candidates)
        for candidate in faulted:
            label = config_label(candidate.config)
            self.selector.warnings.warn(
                f"{self.selector.name}: left out {label}, which faulted the GPU in an earlier process. "
                f"To try it again, remove {cache.path_of(_fault_key(candidate))}.",
                once=("faulted", label),
            )
        return [candidate for candidate in candidates if candidate not in faulted]

    @contextlib.contextmanager
    def _blaming_faults_on(self, candidate: Candidate) -> Iterator[None]:
        """Blame a fault in the block on this config. The GPU must have been waited for since any other launch."""
        try:
            yield
            self.wait_for_gpu()
        except RuntimeError as error:
            fault = _GPU_FAULT.search(str(error))
            if fault is not None and not backup.is_gpu_fault(error):  # or else an inner block has named the config
                backup.mark_as_gpu_fault(error, candidate.config)
                text = f"{self.selector.name} faulted the GPU with the config {config_label(candidate.config)}."
                if candidate.result.key:
                    cache.put(_fault_key(candidate), fault[0])
                    text += " The next process leaves that config out."
                error.args = (f"{error}\n{text}", *error.args[1:])
            raise


def has_faulted(candidate: Candidate) -> bool:
    """Say whether this binary has faulted the GPU in any process that shares our cache."""
    return bool(candidate.result.key) and cache.get(_fault_key(candidate), memory=False) is not None


def _fault_key(candidate: Candidate) -> str:
    return cache.key("faulted", candidate.result.key)


def _binary_of(candidate: Candidate) -> object:
    """Return a value that is equal for candidates with the same binary."""
    return candidate.result.key or candidate


def _is_duplicate(candidate: Candidate) -> bool:
    return candidate.result.status == "duplicate"
