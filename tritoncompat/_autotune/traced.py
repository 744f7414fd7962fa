"""What torch sees of a tuner. It never calls `run`: it reads the configs and the pruner, and may rebuild the tuner."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

from tritoncompat._autotune import rebuilding
from tritoncompat._autotune.memory import traced_writes
from tritoncompat._autotune.memory.traced_writes import TracedWrites
from tritoncompat._autotune.rebuilding import TracedLaunch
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
from tritoncompat._triton.protocols import Arguments, ConfigLike, Kernel, Pruner
from tritoncompat._triton.tuner import stock

_USERS = "tritoncompat_users_pruner"


@dataclass(frozen=True)
class TracedTuner:
    """What tracing needs to know of a tuner.

    `restored` has the names in its `restore_value` and `reset_to_zero`. It `prunes` if its user does.
    """

    itself: Any
    kernel: Kernel
    options: TuningOptions
    warnings: Warnings
    restored: frozenset[str]
    prunes: bool

    @property
    def shows_pruner(self) -> bool:
        """Ours must follow the user's, which torch calls itself. Any pruner has a cost there, so else we add none."""
        return self.prunes and rebuilding.takes_pruners()


def describe(tuner: Any, warnings: Warnings) -> TracedTuner:
    restored = frozenset([*stock.names_to_reset(tuner), *stock.names_to_restore(tuner)])
    prunes = bool(users_own(vars(tuner)["early_config_prune"]) or tuner.perf_model)
    return TracedTuner(tuner, tuner.fn, options_of(tuner), warnings, restored, prunes)


def users_own(pruner: Pruner | None) -> Pruner | None:
    """The user's pruner, also if `pruner_for_torch` has wrapped it."""
    held: Arguments = getattr(pruner, "__dict__", {})
    # functools.wraps copies the dict of a function, so the mark names the one that it belongs to.
    return held[_USERS][1] if _USERS in held and held[_USERS][0] is pruner else pruner


def pruner_for_torch(tuner: TracedTuner, present: Pruner | None) -> Pruner | None:
    users = users_own(present)
    if not tuner.shows_pruner:
        return users
    if present is not users:
        return present

    @constant
    def select(configs: list[ConfigLike], named: Arguments, kwargs: Arguments) -> list[ConfigLike]:
        fitting, writes = _select(tuner, users, configs, LaunchArgs.of_run(list(named.values()), kwargs))
        return _safe_to_rebuild(tuner, writes, tuner.restored, fitting)

    # Dynamo tests this for truth, which it cannot do with a `constant`.
    def early_config_prune(configs: list[ConfigLike], named: Arguments, /, **kwargs: object) -> list[ConfigLike]:
        return select(configs, named, kwargs)

    vars(early_config_prune)[_USERS] = (early_config_prune, users)
    return early_config_prune


def configs_for_torch(tuner: TracedTuner, configs: Sequence[ConfigLike]) -> Sequence[ConfigLike]:
    """A launch that is being traced goes to a copy of the tuner, with just the configs that fit it."""
    if tuner.shows_pruner:
        return configs
    target, launch = current_target(), TracedLaunch.of(tuner.itself)
    if target is None:
        return configs
    selected = None if launch is None else _fitting(tuner, configs, launch)
    ready, writes = selected or (list(map(Adapter(tuner.kernel.arg_names, target), configs)), TracedWrites())
    watched = rebuilding.WatchedConfigs(ready, functools.partial(_safe_to_rebuild, tuner, writes, writes.tensors))
    if launch is not None and selected is not None:
        narrowed = copy.copy(tuner.itself)
        narrowed.configs = watched
        narrowed.cache = {}
        narrowed._tritoncompat_shows_torch_stock = True
        if len(ready) > 1 and rebuilding.takes_restores():  # Inductor then times on copies of them
            stock.also_restore(narrowed, writes.tensors)
        launch.hand_on(narrowed)
    return watched


def _fitting(
    tuner: TracedTuner, configs: Sequence[ConfigLike], launch: TracedLaunch
) -> tuple[list[ConfigLike], TracedWrites] | None:
    try:
        call = launch.call()
    except Exception as error:
        name = kernels.name_of(tuner.kernel)
        message = (
            f"The arguments of {name} cannot be read under torch.compile ({summary(error)}), so no config is dropped."
        )
        tuner.warnings.warn(message, once="unreadable arguments")
        return None
    if launch.options:
        configs = [copy_config(config) for config in configs]
        for config in configs:
            vars(config).update(launch.options)
    return _select(tuner, None, configs, call)


def _select(
    tuner: TracedTuner, users: Pruner | None, configs: Sequence[ConfigLike], arguments: LaunchArgs
) -> tuple[list[ConfigLike], TracedWrites]:
    def prune(given: Sequence[ConfigLike]) -> Iterable[ConfigLike]:
        named = dict(zip(tuner.kernel.arg_names, arguments.args, strict=False))
        return users(given, named, **arguments.kwargs) if users else given

    # Like Triton, do not ask the user's pruner about a single config.
    target = specs.live_target(tuner.kernel)
    launch = specs.with_configs(tuner.kernel, arguments, configs, target, prune if users and len(configs) > 1 else None)
    selector = ConfigSelector(launch, tuner.options, tuner.warnings)
    candidates = selector.measured(launch.configs)
    _note_what_inductor_lacks(tuner)
    if store.is_frozen():
        candidates = candidates[:1]
    if all(candidate.could_not_be_measured for candidate in candidates):
        selector.note_if_unmeasured(candidates)
    writes = traced_writes.of_candidates(selector, candidates) if len(candidates) > 1 else TracedWrites()
    if writes.updates_other_memory or (writes.updated and not rebuilding.takes_restores()):
        tuner.warnings.warn(
            f"torch.compile would time {selector.name} on memory that it updates and that cannot be restored, so it "
            f"gets one config: {config_label(candidates[0].config)}.",
            once="traced updates",
        )
        candidates = candidates[:1]
    return [candidate.config for candidate in candidates], writes


def _note_what_inductor_lacks(tuner: TracedTuner) -> None:
    name = kernels.name_of(tuner.kernel)
    if tuner.options.verifies():
        tuner.warnings.warn(f"{name} is not verified under torch.compile, which launches it itself.", once="traced")
    if store.has_loaded() or store.is_frozen():
        instead = "It gets the first config that fits" if store.is_frozen() else "Inductor times its configs"
        tuner.warnings.warn(f"torch.compile uses no saved winners for {name}. {instead}.", once="traced winners")


def _safe_to_rebuild(
    tuner: TracedTuner, writes: TracedWrites, restored: Set[str], configs: list[ConfigLike]
) -> list[ConfigLike]:
    """Return the configs for a tuner that torch rebuilds. It has `restored`, which an older torch then loses."""
    is_lost = rebuilding.loses_restores()
    unrestored = writes.updated if is_lost else writes.updated - restored
    if len(configs) < 2 or not (unrestored or (is_lost and tuner.restored)):
        return configs
    name = kernels.name_of(tuner.kernel)
    lacking = "its restore_value and reset_to_zero" if is_lost and tuner.restored else f"restoring {min(unrestored)}"
    tuner.warnings.warn(
        f"torch.compile would time {name} without {lacking}, so it gets one config: "
        f"{config_label(configs[0])}. To have it "
        "tuned, use no prune_configs_by, no heuristics below the autotuner, and no num_warps or num_stages as "
        "arguments."
    )
    return configs[:1]
