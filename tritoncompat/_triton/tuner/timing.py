"""Time configs: through Triton's own `_bench`, or launch by launch on the GPU's clock."""

from __future__ import annotations

import contextlib
import functools
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import triton

from tritoncompat._triton import kernels
from tritoncompat._triton.compile import keys
from tritoncompat._triton.protocols import Arguments, ConfigLike, Timer, Timing
from tritoncompat._triton.rebinding import rebind
from tritoncompat._triton.tuner import stock
from tritoncompat._triton.tuner.stock import IS_POSITIONAL, Autotuner, Key, drivers_timer, is_tritons

Launcher = Callable[[], object]

ANSWERS_FROM_RACE = "answers_from_race"
"""The attribute by which the `do_bench` of `install` names itself."""

_QUANTILES = (0.5, 0.2, 0.8)
_FLUSH_BYTES = 256 * 2**20  # as in Triton's `do_bench`
_SMALLER_FLUSH_BYTES = (64 * 2**20, 8 * 2**20)
_MOST_FLUSHES = 16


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


def view_of(tuner: Any) -> Any:
    """Return a shallow copy, whose attributes can be changed for one call of a method of Triton's."""
    view = object.__new__(type(tuner))
    vars(view).update(vars(tuner), nargs=tuner.nargs)
    return view


def own_timer(tuner: Any) -> Timer | None:
    """The `do_bench` that the user has given. From 3.2, `warmup`, `rep` and `use_cuda_graph` become one too."""
    timer: Timer | None = vars(tuner).get("do_bench") or getattr(tuner, "_do_bench", None)
    return None if timer is drivers_timer else timer


def can_race(tuner: Any) -> bool:
    """Say whether a race may stand in for the driver's timer, which must be Triton's `do_bench` with its defaults.

    If the user has a timer, the race can only answer through the `do_bench` of `install`.
    """
    if IS_POSITIONAL and (tuner.use_cuda_graph or (tuner.num_warmups, tuner.num_reps) != (25, 100)):
        return False
    if not is_tritons(_bench_method()) and _bench_method() is not _plain_bench:
        return False
    tuning = getattr(getattr(triton, "knobs", None), "autotuning", None)
    if (getattr(tuning, "warmup", 25), getattr(tuning, "rep", 100)) != (25, 100):  # Meta's fork has these knobs
        return False
    if IS_POSITIONAL:
        return own_timer(tuner) is None and is_tritons(vars(sys.modules[Autotuner.__module__])["do_bench"])
    driver = triton.runtime.driver.active
    default: Any = driver.get_benchmarker() if hasattr(driver, "get_benchmarker") else None
    if default is not None and getattr(default, ANSWERS_FROM_RACE, None) is default:
        return is_tritons(vars(default)["__wrapped__"])
    return own_timer(tuner) is None and is_tritons(default)


def calls_bench() -> bool:
    """Say whether Triton's `run` times each config through `_bench`, which is private."""
    return hasattr(Autotuner, "_bench")


def _bench_method() -> Any:
    return getattr(Autotuner, "_bench", _plain_bench)


def _plain_bench(tuner: Any, /, *args: object, config: ConfigLike, **kwargs: object) -> Timing:
    """Time one config between its hooks, with the tuner's public attributes alone."""
    options = {**kwargs, **config.all_kwargs()}
    named = {**tuner.nargs, **options}

    def launch() -> None:
        if config.pre_hook is not None:
            config.pre_hook(named)
        stock.hooks_around(tuner, named, lambda: tuner.fn.run(*args, **options))

    return tuner.do_bench(launch, quantiles=_QUANTILES)


def time_config(
    tuner: Any,
    config: ConfigLike,
    args: Sequence[object],
    kwargs: Arguments,
    timer: Timer | None,
    around: Callable[[Launcher], object],
) -> Timing:
    """Time a config with `timer`, or as the tuner would. Each launch, with its hooks, is made by `around`.

    Unlike Triton, raise the error of a config that cannot launch.
    """
    named = {**tuner.nargs, **kwargs, **config.all_kwargs()}
    errors: list[Exception] = []

    def watched(time_it: Callable[..., Timing]) -> Callable[..., Timing]:
        def time_and_watch(call: Launcher, **options: object) -> Timing:
            call = stock.restoring(tuner, call, named, has_own_hook=bool(config.pre_hook))
            try:
                return time_it(functools.partial(around, call), **options)
            except Exception as error:
                errors.append(error)
                raise

        return time_and_watch

    view, bench = view_of(tuner), _bench_method()
    if IS_POSITIONAL:
        by_name = stock.ArgumentsByName(named)
        view.pre_hook = lambda args: tuner.pre_hook(by_name)
        view.post_hook = lambda args, exception: tuner.post_hook(by_name, exception=exception)
        bench = _with_timer(bench, timer or vars(tuner).get("do_bench"), watched)
    else:
        view.do_bench = watched(timer or view.do_bench)
    timing = bench(view, *args, config=config, **kwargs)
    if errors:
        raise errors.pop()
    return timing


def _with_timer(bench: Any, timer: Timer | None, watched: Callable[[Any], Any]) -> Any:
    """3.0 and 3.1 find their timers among the module's globals."""
    if not is_tritons(bench):
        return bench
    timers = {name: bench.__globals__[name] for name in ("do_bench", "do_bench_cudagraph")}
    if timer is not None:
        timers["do_bench"] = lambda call, quantiles, **_: timer(call, quantiles=quantiles)
    return rebind(bench, {name: watched(function) for name, function in timers.items()})


class _NotSaved(Exception):
    """Leaves Triton's `check_disk_cache` where it would start to time."""


def saved_by_triton(tuner: Any, key: Key, configs: Sequence[ConfigLike]) -> list[tuple[ConfigLike, Timing]]:
    """Return the timings of these configs that Triton's own `cache_results` has kept, if there are any."""

    def refuse() -> None:
        raise _NotSaved

    view = object.__new__(Autotuner)
    vars(view).update(vars(tuner), cache={})
    keys.hash_in_order(kernels.function_of(tuner))  # or Triton's look-up would decide the keys of its kernels
    try:
        Autotuner.check_disk_cache(view, key, configs, refuse)
    except (_NotSaved, OSError, ValueError):  # the last two for a cache that is read-only or damaged
        return []
    saved = {str(config): timing for config, timing in view.configs_timings.items()}
    return [(config, saved[str(config)]) for config in configs if str(config) in saved]


@contextlib.contextmanager
def before_each_launch(tuner: Any, action: Callable[[], None]) -> Iterator[None]:
    """Have the tuner's `pre_hook`, which any `_bench` calls before each launch, begin with `action`."""
    hook = tuner.pre_hook

    def extended(*args: object, **kwargs: object) -> object:
        action()
        return hook(*args, **kwargs)

    vars(extended)["__self__"] = getattr(hook, "__self__", None)  # for `stock.restoring`
    tuner.pre_hook = extended
    try:
        yield
    finally:
        if tuner.pre_hook is extended:
            tuner.pre_hook = hook


def synchronize() -> None:
    """Wait for the current GPU."""
    driver = triton.runtime.driver.active
    if hasattr(driver, "get_device_interface"):
        driver.get_device_interface().synchronize()
    elif (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_out_of_memory(error: Exception) -> bool:
    is_named_so = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return is_named_so or "out of memory" in str(error) or "can't allocate memory" in str(error)


def _flush_buffer(driver: Any) -> Any:
    """Return the memory whose writing empties the L2 cache: as much as Triton takes, or what there is room for."""

    def allocate(size: int) -> Any:
        torch = sys.modules["torch"]
        device = driver.get_active_torch_device() if hasattr(driver, "get_active_torch_device") else "cuda"
        return torch.empty(size // 4, dtype=torch.int, device=device)

    try:
        return allocate(_FLUSH_BYTES) if IS_POSITIONAL else driver.get_empty_cache_for_benchmark()
    except Exception as error:
        for size in _SMALLER_FLUSH_BYTES if is_out_of_memory(error) else ():
            with contextlib.suppress(Exception):  # the first error is the one to raise
                return allocate(size)
        raise


class GpuClock:
    """Times single launches as `do_bench` does: between two events, after a write that empties the L2 cache."""

    def __init__(self) -> None:
        driver = triton.runtime.driver.active
        # Before 3.2 the driver knows neither, and the tuner has imported torch.
        self._gpu = sys.modules["torch"].cuda if IS_POSITIONAL else driver.get_device_interface()
        buffer = _flush_buffer(driver)
        self._flush = (lambda: driver.clear_cache(buffer)) if hasattr(driver, "clear_cache") else buffer.zero_
        self._flushes = 2
        self._flush_ms = min(self._times([self._flush] * 2)[0])

    def __call__(self, launchers: Sequence[Launcher]) -> list[float]:
        """The milliseconds of each launch, in order."""
        on_gpu, on_host = self._times(launchers)
        # The GPU must still be flushing when a launch arrives, or a short kernel's time is the host's.
        needed = math.ceil(statistics.median(on_host) / max(self._flush_ms, 1e-3)) + 1
        self._flushes = min(needed, _MOST_FLUSHES)
        return on_gpu

    def _times(self, launchers: Sequence[Launcher]) -> tuple[list[float], list[float]]:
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
