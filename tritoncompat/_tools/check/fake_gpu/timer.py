"""Let Triton's tuner run as it is, but for its timer and the times that it saves."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import triton.runtime.cache
import triton.testing
from triton.runtime.autotuner import Autotuner

from tritoncompat._base import patching
from tritoncompat._triton.launches import Launch
from tritoncompat._triton.protocols import Arguments, ConfigLike, Timing, TunerLike

_TUNERS_MODULE = sys.modules[Autotuner.__module__]
_MILLISECONDS = 1.0  # for every config, so the first that launches wins

_is_timing = contextvars.ContextVar("is_timing", default=False)


@dataclass
class TunerCall:
    """One call of a tuner's `run` or `_bench`. `kwargs` has the grid, and whether it is a warm-up."""

    tuner: TunerLike
    args: Sequence[object]
    kwargs: Arguments

    @property
    def of_tuner(self) -> Launch:
        return Launch.of_run(self.tuner, self.args, self.kwargs)

    @property
    def of_kernel(self) -> Launch:
        """The launch of what lies under the tuner, which a config has yet to complete."""
        return Launch.of_run(self.tuner.fn, self.args, self.kwargs)


class Judge(Protocol):
    """Is called in place of a tuner's `run` and `_bench`. `real` makes the call as the program wrote it."""

    def run(self, call: TunerCall, real: Callable[[], object]) -> object: ...

    def bench(self, call: TunerCall, config: ConfigLike, real: Callable[[], Timing]) -> Timing: ...


def watch(kind: type, judge: Judge) -> None:
    """From now on, send each call of this class of tuners to `judge`."""

    def run(original: Callable[..., object], tuner: TunerLike, /, *args: object, **kwargs: object) -> object:
        return judge.run(TunerCall(tuner, args, kwargs), functools.partial(original, tuner, *args, **kwargs))

    def bench(
        original: Callable[..., Timing], tuner: TunerLike, /, *args: object, config: ConfigLike, **kwargs: object
    ) -> Timing:
        token = _is_timing.set(True)
        try:
            real = functools.partial(original, tuner, *args, config=config, **kwargs)
            return judge.bench(TunerCall(tuner, args, kwargs), config, real)
        finally:
            _is_timing.reset(token)

    patching.wrap_method(patching.FOR_GOOD, kind, "run", run)
    patching.wrap_method(patching.FOR_GOOD, kind, "_bench", bench)


def replace_timers() -> None:
    """While a tuner times a config, Triton's timers launch it once. A timer of the user's still runs, around them."""
    for name in ("do_bench", "do_bench_cudagraph"):
        real = getattr(triton.testing, name)
        timer = _launching_once(real)
        for module in (triton.testing, _TUNERS_MODULE):  # 3.0 and 3.1 have imported them by name
            if vars(module).get(name) is real:
                patching.replace(patching.FOR_GOOD, module, name, timer)


def _launching_once(real: Callable[..., Timing]) -> Callable[..., Timing]:
    signature = inspect.signature(real)

    @functools.wraps(real)
    def timer(*args: object, **kwargs: object) -> Timing:
        if not _is_timing.get():
            return real(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        given["fn"]()
        # The result has the form that Triton's has for these arguments.
        if (quantiles := given.get("quantiles")) is not None and len(quantiles) != 1:
            return [_MILLISECONDS] * len(quantiles)
        return [_MILLISECONDS] if quantiles is None and given.get("return_mode") == "all" else _MILLISECONDS

    return timer


def discard_saved_times() -> None:
    """Give Triton's tuner a cache that stays empty.

    With `cache_results`, a real run would otherwise find the made-up winner in Triton's, which may be on a server.
    """
    real = triton.runtime.cache.get_cache_manager

    @functools.wraps(real)
    def get_cache_manager(key: str) -> object:
        return _EmptyCache() if sys._getframe(1).f_globals is vars(_TUNERS_MODULE) else real(key)

    for module in (triton.runtime.cache, _TUNERS_MODULE):
        if vars(module).get("get_cache_manager") is real:
            patching.replace(patching.FOR_GOOD, module, "get_cache_manager", get_cache_manager)


class _EmptyCache:
    def get_file(self, name: str) -> None:
        return None

    def put(self, data: object, name: str, binary: bool = True) -> None:
        pass


@contextlib.contextmanager
def telling_of_pruned(tuner: TunerLike, tell: Callable[[Sequence[ConfigLike]], None]) -> Iterator[None]:
    """In the block, `tell` gets the configs that the tuner's `prune_configs` leaves, before the tuner does."""
    prune: Callable[..., object] = tuner.prune_configs
    own = vars(tuner).get("prune_configs")

    def prune_and_tell(*args: object, **kwargs: object) -> object:
        pruned = prune(*args, **kwargs)
        if isinstance(pruned, Iterator):  # which must stay one, since some releases cannot take it
            configs = list(pruned)
            tell(configs)
            return (config for config in configs)
        if isinstance(pruned, Sequence):
            tell(pruned)
        return pruned

    if getattr(own, "__code__", None) is prune_and_tell.__code__:  # another thread is tuning
        yield
        return
    vars(tuner)["prune_configs"] = prune_and_tell
    try:
        yield
    finally:
        vars(tuner).pop("prune_configs", None)
        if own is not None:
            vars(tuner)["prune_configs"] = own
