"""Show torch.compile just those configs of a tuner that fit, and that it can time without harm to memory.

torch never calls a tuner's `run`. It reads the configs and the pruner, which our tuner's properties get from here.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from tritoncompat._autotune import offers
from tritoncompat._autotune.memory import traced_writes
from tritoncompat._autotune.memory.traced_writes import TracedWrites
from tritoncompat._autotune.rebuilding import TracedLaunch, WatchedConfigs, torch_support
from tritoncompat._autotune.winners import store
from tritoncompat._base.messages import Warnings, summary
from tritoncompat._base.settings import TuningOptions, options_of
from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._shim.host.configs import Adapter
from tritoncompat._shim.targets import current_target
from tritoncompat._shim.tracing import constant
from tritoncompat._triton import kernels
from tritoncompat._triton.launches import LaunchArgs, config_label, copy_config
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel, Pruner, TunerLike
from tritoncompat._triton.tuner import stock


@dataclass(frozen=True)
class TracedTuner:
    """What tracing needs to know of a tuner.

    `restored` has the names in its `restore_value` and `reset_to_zero`. It `prunes` if it has a pruner or a model of
    the user's.
    """

    itself: TunerLike
    kernel: Kernel
    options: TuningOptions
    warnings: Warnings
    restored: frozenset[str]
    prunes: bool

    @property
    def name(self) -> str:
        return kernels.name_of(self.kernel)

    @property
    def selects_in_pruner(self) -> bool:
        """Whether we select configs in a pruner of ours, as we must to come after the user's, which torch calls.

        Otherwise we do so when torch reads the configs, since any pruner makes torch rebuild the tuner.
        """
        return self.prunes and torch_support().takes_pruners


def describe(tuner: TunerLike, warnings: Warnings) -> TracedTuner:
    restored = frozenset([*stock.names_to_reset(tuner), *stock.names_to_restore(tuner)])
    prunes = bool(offers.users_pruner(vars(tuner)["early_config_prune"]) or tuner.perf_model)
    return TracedTuner(tuner, tuner.fn, options_of(tuner), warnings, restored, prunes)


def pruner_for_torch(tuner: TracedTuner, present: Pruner | None) -> Pruner | None:
    """Return the `early_config_prune` to show torch, given the one that the tuner has now."""
    users = offers.users_pruner(present)
    if not tuner.selects_in_pruner:
        return users
    if present is not users:  # it is ours already
        return present

    @constant
    def select(configs: list[ConfigLike], named: Arguments, kwargs: Arguments) -> list[ConfigLike]:
        fitting, writes = _select(tuner, users, configs, LaunchArgs.of_run(list(named.values()), kwargs))
        return _safe_to_rebuild(tuner, writes, tuner.restored, fitting)

    # Dynamo tests the pruner for truth, which it cannot do with a `constant`.
    def early_config_prune(configs: list[ConfigLike], named: Arguments, /, **kwargs: object) -> list[ConfigLike]:
        return select(configs, named, kwargs)

    offers.mark_as_wrapper(early_config_prune, users)
    return early_config_prune


def configs_for_torch(tuner: TracedTuner, configs: Sequence[ConfigLike]) -> Sequence[ConfigLike]:
    """Return the `configs` to show torch. A launch that it is tracing goes to a copy of the tuner with just those."""
    if tuner.selects_in_pruner:
        return configs
    target = current_target()
    if target is None:
        return configs
    torch_support()  # which warns if the next line could not find a launch on this torch
    launch = TracedLaunch.of(tuner.itself)
    selected = None if launch is None else _select_for_launch(tuner, configs, launch)
    if launch is None or selected is None:
        adapt = Adapter(tuner.kernel.arg_names, target)
        return _watched(tuner, [adapt(config) for config in configs], TracedWrites())
    fitting, writes = selected
    watched = _watched(tuner, fitting, writes)
    narrowed = copy.copy(tuner.itself)
    narrowed.configs = watched
    narrowed.cache = {}
    vars(narrowed)["_tritoncompat_shows_torch_stock"] = True
    if len(fitting) > 1 and torch_support().takes_restores:  # Inductor then times on copies of those tensors
        stock.also_restore(narrowed, writes.tensors)
    try:
        launch.hand_on(narrowed)
    except AttributeError as error:
        tuner.warnings.warn(
            f"This torch cannot be handed just the configs of {tuner.name} that fit ({summary(error)}). Inductor may "
            "try all, and only restore_value protects memory while it times them, as with triton.autotune.",
            once="no side table",
        )
    return watched


def _watched(tuner: TracedTuner, configs: list[ConfigLike], writes: TracedWrites) -> WatchedConfigs:
    return WatchedConfigs(configs, functools.partial(_safe_to_rebuild, tuner, writes, writes.tensors))


def _select_for_launch(
    tuner: TracedTuner, configs: Sequence[ConfigLike], launch: TracedLaunch
) -> tuple[list[ConfigLike], TracedWrites] | None:
    """Return what `_select` does, or None if the launch's arguments cannot be read."""
    try:
        arguments = launch.arguments()
    except Exception as error:
        tuner.warnings.warn(
            f"The arguments of {tuner.name} cannot be read under torch.compile ({summary(error)}), so no config is "
            "dropped.",
            once="unreadable arguments",
        )
        return None
    if launch.options:
        configs = [copy_config(config) for config in configs]
        for config in configs:
            vars(config).update(launch.options)
    return _select(tuner, None, configs, arguments)


def _select(
    tuner: TracedTuner, users_pruner: Pruner | None, configs: Sequence[ConfigLike], arguments: LaunchArgs
) -> tuple[list[ConfigLike], TracedWrites]:
    """Return the configs that Inductor is to choose among, and what they write."""

    def prune(given: Sequence[ConfigLike]) -> Iterable[ConfigLike]:
        assert users_pruner is not None
        named = dict(zip(tuner.kernel.arg_names, arguments.args, strict=False))
        return users_pruner(given, named, **arguments.kwargs)

    is_pruned = users_pruner is not None and len(configs) > 1  # Triton does not ask about a single config either
    target = specs.live_target(tuner.kernel)
    launch = specs.with_configs(tuner.kernel, arguments, configs, target, prune if is_pruned else None)
    selector = ConfigSelector(launch, tuner.options, tuner.warnings, is_traced=True)
    candidates = selector.measured(launch.configs)
    _note_what_inductor_lacks(tuner)
    if store.is_frozen():
        candidates = candidates[:1]
    if all(candidate.could_not_be_measured for candidate in candidates):
        selector.note_if_unmeasured(candidates)
    writes = traced_writes.of_candidates(selector, candidates) if len(candidates) > 1 else TracedWrites()
    if writes.updates_other_memory or (writes.updated and not torch_support().takes_restores):
        tuner.warnings.warn(
            f"torch.compile would time {tuner.name} on memory that it updates and that cannot be restored, so it "
            f"gets one config: {config_label(candidates[0].config)}.",
            once="traced updates",
        )
        candidates = candidates[:1]
    return [candidate.config for candidate in candidates], writes


def _note_what_inductor_lacks(tuner: TracedTuner) -> None:
    """Warn of each option that the user has asked for and that has no effect under torch.compile."""
    name = tuner.name
    if tuner.options.verifies():
        tuner.warnings.warn(f"{name} is not verified under torch.compile, which launches it itself.", once="traced")
    if store.has_loaded() or store.is_frozen():
        instead = "It gets the first config that fits" if store.is_frozen() else "Inductor times its configs"
        tuner.warnings.warn(f"torch.compile uses no saved winners for {name}. {instead}.", once="traced winners")


def _safe_to_rebuild(
    tuner: TracedTuner, writes: TracedWrites, restored: Set[str], configs: list[ConfigLike]
) -> list[ConfigLike]:
    """Return the configs for a tuner that torch rebuilds, which are just one if timing them would corrupt memory.

    The tuner restores the arguments in `restored`, but an older torch loses that in the rebuilding.
    """
    if len(configs) < 2:
        return configs
    keeps_restores = torch_support().keeps_restores
    unrestored = writes.updated - restored if keeps_restores else writes.updated
    if tuner.restored and not keeps_restores:
        lacking = "its restore_value and reset_to_zero"
    elif unrestored:
        lacking = f"restoring {min(unrestored)}"
    else:
        return configs
    tuner.warnings.warn(
        f"torch.compile would time {tuner.name} without {lacking}, so it gets one config: {config_label(configs[0])}. "
        "To have it tuned, use no prune_configs_by, no heuristics below the autotuner, and no num_warps or num_stages "
        "as arguments."
    )
    return configs[:1]
