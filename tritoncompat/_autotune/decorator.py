"""`tritoncompat.autotune`: check its arguments, and make a tuner, or a placeholder where there is no Triton."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from tritoncompat._base import settings
from tritoncompat._base.settings import TuningOptions
from tritoncompat._shim import placeholders
from tritoncompat._shim.host.configs import Config, check_names
from tritoncompat._triton import install
from tritoncompat._triton.protocols import ConfigLike, Hook, Kernel, Timer
from tritoncompat.errors import ConfigError

if TYPE_CHECKING:
    from tritoncompat._autotune.tuner import Tuner


def autotune(
    configs: Iterable[ConfigLike],
    key: Sequence[str],
    prune_configs_by: Mapping[str, object] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Hook | None = None,
    post_hook: Hook | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Timer | None = None,
    cache_results: bool = False,
    *,
    workers: int | None = None,
    budget: float | None = None,
    fit_each: bool = False,
    stages: str | None = None,
    verify: bool | None = None,
    bucket: Sequence[str] = (),
) -> Callable[[Kernel], Tuner]:
    """A drop-in for `triton.autotune` that compiles in parallel, and launches whenever some config can.

    Beyond Triton's arguments it takes these:

    - `workers` is the most processes that compile at once.
    - `budget` is the most seconds that a new key waits for them.
    - With `fit_each`, a config that is too big runs with fewer stages, even if others fit.
    - `stages` names a kernel argument that holds the stage count.
    - `verify` says how the fastest config is checked. By default its outputs are compared with those of other configs.
      With True they are compared with reference builds, and with False with nothing.
    - `bucket` names arguments in the key to round up to a power of two.
    """
    has_triton = not install.is_absent()
    if has_triton:
        install.load()
        from tritoncompat._autotune.launch_lists import ahead
        from tritoncompat._autotune.tuner import new_tuner

        ahead.follow_variable()
    # These raise on a bad value, which should happen here and not at the first launch.
    settings.workers(workers)
    settings.budget(budget)
    settings.verify(verify)
    # Like Triton, keep the caller's own list, so that a later edit of it counts.
    offered = configs if isinstance(configs, list | tuple) else list(configs or ())
    if not offered:
        offered = [Config({})]
    if key is None and len(offered) == 1:  # up to 3.8, Triton never reads the key of a single config
        key = []
    argument_names = {
        "key": key,
        "reset_to_zero": reset_to_zero or (),
        "restore_value": restore_value or (),
        "stages": () if stages is None else [stages],
        "bucket": bucket,
    }

    def decorate(kernel: Kernel) -> Tuner:
        if not hasattr(kernel, "arg_names"):
            raise TypeError(f"autotune goes above @triton.jit or @triton.heuristics, and got {kernel!r}.")
        for what, names in argument_names.items():
            check_names(what, names, kernel.arg_names)
        if outside := [name for name in bucket if name not in key]:
            raise ConfigError(f"bucket names {outside[0]!r}, which is not in the key. Add it there, or remove it here.")
        if not has_triton:
            return cast("Tuner", placeholders.Autotuner(cast(placeholders.Kernel, kernel), None, offered, key))
        return new_tuner(
            kernel,
            TuningOptions(workers, budget, fit_each, stages, verify, tuple(bucket)),
            configs=offered,
            key=key,
            prune_configs_by=prune_configs_by,
            reset_to_zero=reset_to_zero,
            restore_value=restore_value,
            pre_hook=pre_hook,
            post_hook=post_hook,
            warmup=warmup,
            rep=rep,
            use_cuda_graph=use_cuda_graph,
            do_bench=do_bench,
            cache_results=cache_results,
        )

    return decorate
