"""Time configs: one by one through Triton's own `_bench`, or in a race on the GPU's clock.

A race runs all configs a few times in turn and drops the clearly slow after each heat. It takes far fewer launches than
Triton's 100 ms for every config.
"""

from __future__ import annotations

import contextlib
import functools
import math
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import triton

from tritoncompat._triton import kernels
from tritoncompat._triton.compile import keys
from tritoncompat._triton.protocols import Arguments, ConfigLike, Timer, Timing, TunerLike
from tritoncompat._triton.rebinding import rebind
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import IS_POSITIONAL, Autotuner, Key, drivers_timer, is_tritons

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")

Launcher = Callable[[], object]
Bench = Callable[..., Timing]
"""A tuner's `_bench`, or a timer such as `do_bench`."""

ANSWERS_FROM_RACE = "answers_from_race"
"""The `do_bench` of `install` holds itself in this attribute. A wrapper of it may have a copy, which then differs."""

_QUANTILES = (0.5, 0.2, 0.8)
# The milliseconds of warm-up and of timing that Triton's `do_bench` takes by default.
_DEFAULT_WARMUP = 25
_DEFAULT_REP = 100


# Timings. A user's timer may return a list, a tuple or one number.


def numbers_of(timing: Timing) -> tuple[float, ...]:
    """Return the numbers of a timing, the median first. They sort as Triton sorts the timings themselves."""
    return tuple(timing) if isinstance(timing, Sequence) else (timing,)


def changed(timing: Timing, change: Callable[[float], float]) -> Timing:
    """Return a timing of the same form, with `change` applied to each number."""
    if not isinstance(timing, Sequence):
        return change(timing)
    numbers = [change(value) for value in timing]
    return numbers if isinstance(timing, list) else tuple(numbers)


def nudged(timing: Timing, towards: float) -> Timing:
    """Move a timing by the smallest step there is, to break a tie."""
    return changed(timing, lambda value: math.nextafter(value, towards))


# Timing one config through Triton's `_bench`


def view_of(tuner: TunerLike) -> TunerLike:
    """Return a shallow copy of a tuner, whose attributes can be changed for one call of a method of Triton's."""
    view = object.__new__(type(tuner))
    vars(view).update(vars(tuner), nargs=tuner.nargs)
    return view


def own_timer(tuner: TunerLike) -> Timer | None:
    """Return the `do_bench` that the user has given. From 3.2, `warmup`, `rep` and `use_cuda_graph` become one too."""
    timer: Timer | None = vars(tuner).get("do_bench") or getattr(tuner, "_do_bench", None)
    return None if timer is drivers_timer else timer


def calls_bench() -> bool:
    """Say whether Triton's `run` times each config through `_bench`, which is private."""
    return hasattr(Autotuner, "_bench")


def time_config(
    tuner: TunerLike,
    config: ConfigLike,
    args: Sequence[object],
    kwargs: Arguments,
    timer: Timer | None,
    around: Callable[[Launcher], object],
) -> Timing:
    """Time a config with `timer`, or as the tuner would. Each launch, with its hooks, is made by `around`.

    Triton's `_bench` turns the error of a config that cannot launch into an infinite time. This raises it.
    """
    named = {**(tuner.nargs or {}), **kwargs, **config.all_kwargs()}
    errors: list[Exception] = []

    def watched(time_it: Bench) -> Bench:
        def time_and_watch(call: Launcher, **options: object) -> Timing:
            call = stock.restoring(tuner, call, named, has_own_hook=bool(config.pre_hook))
            try:
                return time_it(functools.partial(around, call), **options)
            except Exception as error:
                errors.append(error)
                raise

        return time_and_watch

    view = view_of(tuner)
    bench = _bench_method()
    if IS_POSITIONAL:
        for_hooks = stock.hook_arguments(tuner, args, named)
        view.pre_hook = lambda args: tuner.pre_hook(for_hooks)
        view.post_hook = lambda args, exception: tuner.post_hook(for_hooks, exception=exception)
        bench = _with_global_timers(bench, timer or vars(tuner).get("do_bench"), watched)
    else:
        view.do_bench = watched(timer or view.do_bench)
    timing = bench(view, *args, config=config, **kwargs)
    if errors:
        raise errors.pop()  # left in the list, it would form a cycle that keeps the launch's tensors alive
    return timing


def _bench_method() -> Bench:
    return getattr(Autotuner, "_bench", _public_bench)


def _public_bench(tuner: TunerLike, /, *args: object, config: ConfigLike, **kwargs: object) -> Timing:
    """Time one config between its hooks, with the tuner's public attributes alone."""
    options = {**kwargs, **config.all_kwargs()}
    named = {**(tuner.nargs or {}), **options}

    def launch() -> None:
        if config.pre_hook is not None:
            config.pre_hook(named)
        stock.hooks_around(tuner, named, lambda: tuner.fn.run(*args, **options))

    timing: Timing = tuner.do_bench(launch, quantiles=_QUANTILES)
    return timing


def _with_global_timers(bench: Bench, timer: Timer | None, watched: Callable[[Bench], Bench]) -> Bench:
    """Return a copy of the `_bench` of 3.0 or 3.1, which finds its timers among its module's globals, with ours."""
    if not is_tritons(bench):
        return bench
    timers = {name: bench.__globals__[name] for name in ("do_bench", "do_bench_cudagraph")}
    if timer is not None:
        timers["do_bench"] = lambda call, quantiles, **_: timer(call, quantiles=quantiles)
    rebound: Bench = rebind(bench, {name: watched(function) for name, function in timers.items()})
    return rebound


class _NotSaved(Exception):
    """Leaves Triton's `check_disk_cache` where it would start to time."""


def saved_by_triton(tuner: TunerLike, key: Key, configs: Sequence[ConfigLike]) -> list[tuple[ConfigLike, Timing]]:
    """Return the timings of these configs that Triton's own `cache_results` has kept, if there are any."""

    def refuse_to_time() -> None:
        raise _NotSaved

    view = object.__new__(Autotuner)
    vars(view).update(vars(tuner), cache={})
    # The keys of the kernel's helpers depend on the order in which they are first hashed, as the look-up would do.
    keys.hash_in_order(kernels.function_of(tuner))
    try:
        Autotuner.check_disk_cache(view, key, configs, refuse_to_time)
    except (_NotSaved, OSError, ValueError):  # the last two come from a cache that is read-only or damaged
        return []
    saved = {str(config): timing for config, timing in view.configs_timings.items()}
    return [(config, saved[str(config)]) for config in configs if str(config) in saved]


# The race


@dataclass(frozen=True)
class RaceEntry:
    """One config's launch, as a user's timer gets it under `install`.

    A timer that hands it on to Triton's `do_bench`, as flash-linear-attention's does, gets the `result` of the race.
    """

    launch: Launcher
    quantiles: Sequence[float]
    result: Callable[[], Timing]

    def __call__(self) -> object:
        return self.launch()


def can_race(tuner: TunerLike) -> bool:
    """Say whether a race may stand in for the driver's timer, which must be Triton's `do_bench` with its defaults.

    If the user has a timer, the race can only answer through the `do_bench` of `install`.
    """
    if not _has_default_durations(tuner):
        return False
    if not is_tritons(_bench_method()) and _bench_method() is not _public_bench:
        return False
    if IS_POSITIONAL:
        return own_timer(tuner) is None and is_tritons(sys.modules[Autotuner.__module__].do_bench)
    driver = triton.runtime.driver.active
    default = driver.get_benchmarker() if hasattr(driver, "get_benchmarker") else None
    if default is not None and getattr(default, ANSWERS_FROM_RACE, None) is default:
        return is_tritons(vars(default)["__wrapped__"])
    return own_timer(tuner) is None and is_tritons(default)


def _has_default_durations(tuner: TunerLike) -> bool:
    """Say whether the user has left it to Triton how long to time each config."""
    defaults = (_DEFAULT_WARMUP, _DEFAULT_REP)
    if IS_POSITIONAL:
        return not tuner.use_cuda_graph and (tuner.num_warmups, tuner.num_reps) == defaults
    # Meta's fork has knobs for them.
    knobs = getattr(getattr(triton, "knobs", None), "autotuning", None)
    return (getattr(knobs, "warmup", _DEFAULT_WARMUP), getattr(knobs, "rep", _DEFAULT_REP)) == defaults


class _Heat(NamedTuple):
    """Each entrant runs `rounds` times. Those within `slack` times the leader's time go on to the next heat."""

    rounds: int
    slack: float


# One time alone may be an outlier, so the first heat drops nobody. It tells how long a round takes.
_HEATS = (_Heat(1, math.inf), _Heat(2, 1.3), _Heat(6, 1.12), _Heat(16, 1.04), _Heat(50, 1.0))


def race(entrants: Sequence[T], clock: Callable[[Sequence[T]], list[float]]) -> list[list[float]]:
    """Return each entrant's median time and its 20th and 80th percentiles. The winner's median is the least.

    `clock` runs entrants in the order given and returns their times. They take turns, so drift falls on all alike.
    """
    samples: list[list[float]] = [[] for _ in entrants]
    remaining = list(range(len(entrants)))  # the leader comes first
    for heat in _HEATS:
        order = []
        for round_number in range(_affordable_rounds(heat.rounds, samples[remaining[0]])):
            order += remaining[::-1] if round_number % 2 else remaining
        for index, milliseconds in zip(order, clock([entrants[index] for index in order]), strict=True):
            samples[index].append(milliseconds)
        scores = {index: _score(samples[index]) for index in remaining}
        remaining.sort(key=scores.__getitem__)
        if heat.slack < math.inf:
            remaining = [index for index in remaining if scores[index] <= heat.slack * scores[remaining[0]]]
            if len(remaining) == 1:
                break
    winner = remaining[0]
    quantiles = [_quantiles(times) for times in samples]
    # An entrant that left early has few times, taken at another moment, so its median may lie below the winner's.
    floor = math.nextafter(quantiles[winner][0], math.inf)
    for index, (median, low, high) in enumerate(quantiles):
        if index != winner and median < floor:
            quantiles[index] = [floor, low, max(high, floor)]
    return quantiles


def _affordable_rounds(rounds: int, leaders_times: Sequence[float]) -> int:
    """Cut a heat of a slow kernel short, so that no config takes much longer than Triton would spend on it."""
    if not leaders_times or min(leaders_times) <= 0:
        return rounds
    rounds_left = (_DEFAULT_REP - sum(leaders_times)) / min(leaders_times)
    return max(1, min(rounds, int(rounds_left)))


def _score(times: Sequence[float]) -> float:
    """Return the time by which to rank an entrant. Noise only adds time, so of very few times the least says most."""
    return min(times) if len(times) <= 3 else statistics.median(times)


def _quantiles(times: Sequence[float]) -> list[float]:
    low, _, _, high = statistics.quantiles(times, n=5, method="inclusive")
    return [statistics.median(times), low, high]


# The GPU's clock

_FLUSH_BYTES = 256 * 2**20  # as in Triton's `do_bench`
_SMALLER_FLUSH_BYTES = (64 * 2**20, 8 * 2**20)
_MOST_FLUSHES = 16


class GpuClock:
    """Times single launches as `do_bench` does: between two events, after a write that empties the L2 cache."""

    def __init__(self) -> None:
        driver = triton.runtime.driver.active
        # Before 3.2 the driver has no device interface, and Triton's tuner has imported torch.
        self._gpu = sys.modules["torch"].cuda if IS_POSITIONAL else driver.get_device_interface()
        buffer = _flush_buffer()
        self._flush = functools.partial(driver.clear_cache, buffer) if hasattr(driver, "clear_cache") else buffer.zero_
        self._flushes = 2
        on_gpu, _ = self._times([self._flush] * 2)
        self._flush_milliseconds = max(min(on_gpu), 1e-3)

    def __call__(self, launchers: Sequence[Launcher]) -> list[float]:
        """Make each launch in order, and return the milliseconds that each took on the GPU."""
        on_gpu, on_host = self._times(launchers)
        # The GPU must still be flushing when a launch arrives, or a short kernel's time is the host's.
        needed = math.ceil(statistics.median(on_host) / self._flush_milliseconds) + 1
        self._flushes = min(needed, _MOST_FLUSHES)
        return on_gpu

    def _times(self, launchers: Sequence[Launcher]) -> tuple[list[float], list[float]]:
        """Return the milliseconds of each launch on the GPU, and those that the host took to make it."""
        events = [(self._gpu.Event(enable_timing=True), self._gpu.Event(enable_timing=True)) for _ in launchers]
        on_host = []
        for launch, (start, end) in zip(launchers, events, strict=True):
            for _ in range(self._flushes):
                self._flush()
            began = time.perf_counter()
            start.record()
            launch()
            end.record()
            on_host.append((time.perf_counter() - began) * 1e3)
        self._gpu.synchronize()
        return [start.elapsed_time(end) for start, end in events], on_host


def _flush_buffer() -> Tensor:
    """Return the memory whose writing empties the L2 cache: as much as Triton takes, or what there is room for."""
    driver = triton.runtime.driver.active

    def allocate(size: int) -> Tensor:
        torch = sys.modules["torch"]
        device = driver.get_active_torch_device() if hasattr(driver, "get_active_torch_device") else "cuda"
        return torch.empty(size // 4, dtype=torch.int, device=device)

    try:
        return allocate(_FLUSH_BYTES) if IS_POSITIONAL else driver.get_empty_cache_for_benchmark()
    except Exception as error:
        if is_out_of_memory(error):
            for size in _SMALLER_FLUSH_BYTES:
                with contextlib.suppress(Exception):  # the first error is the one to raise
                    return allocate(size)
        raise


def synchronize() -> None:
    """Wait for the current GPU."""
    driver = triton.runtime.driver.active
    torch = sys.modules.get("torch")
    if hasattr(driver, "get_device_interface"):
        driver.get_device_interface().synchronize()
    elif torch is not None and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_out_of_memory(error: Exception) -> bool:
    """Say whether an allocation has failed, on the host or on a GPU."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    # The drivers and torch's allocator for the host raise a bare RuntimeError, so only its text can tell.
    return "out of memory" in str(error) or "can't allocate memory" in str(error)
