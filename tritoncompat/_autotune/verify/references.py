"""The reference builds of a config: its arguments with one stage, with other counts of warps, and unoptimised.

Libraries prune the builds that they know to fault the GPU. So none that the user's pruner has refused is launched.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence

from tritoncompat._prune import specs
from tritoncompat._prune.selector import ConfigSelector
from tritoncompat._triton.launches import copy_config, is_same_config, without_optimization
from tritoncompat._triton.protocols import ConfigLike
from tritoncompat.errors import ConfigError


class ReferenceBuilds:
    """Chooses the builds that a winner is compared with."""

    def __init__(self, selector: ConfigSelector, offered: Sequence[ConfigLike]) -> None:
        self._selector, self._offered = selector, offered
        # An option that the kernel can read, or that the launch sets, is an argument like any other.
        self._fixed = {*selector.launch.kernel.arg_names, *selector.launch.arguments.kwargs}

    def first(self, config: ConfigLike) -> list[ConfigLike]:
        """Return the builds to compare with at first: one with other warps, and one with optimisation off."""
        return [*self._with_other_warps(config), self.all_for(config)[-1]]

    def all_for(self, config: ConfigLike) -> list[ConfigLike]:
        """Return the builds that settle a doubt, the nearest first. The last is the first with optimisation off."""
        optimized = self._optimized(config) or [config]
        return [*optimized, without_optimization(optimized[0])]

    def _with_other_warps(self, config: ConfigLike) -> list[ConfigLike]:
        """Most often one such build serves the whole family."""
        family = self._family(config, self._offered)
        counts = {other.num_warps for other in family}
        if len(counts) <= 1:
            optimized = self._optimized(config)
            return optimized[1:2] or optimized
        # More warps compile faster.
        plain = self._allowed([self._plainest(config, max(counts))])
        if not plain or plain[0].num_warps == config.num_warps:
            plain.append(next(other for other in family if other.num_warps != config.num_warps))
        return plain

    def _optimized(self, config: ConfigLike) -> list[ConfigLike]:
        others = () if "num_warps" in self._fixed else other_warps(config.num_warps or 4)
        return self._allowed([self._plainest(config, warps) for warps in (config.num_warps, *others)])

    def to_compile_ahead(self, workers: int) -> list[ConfigLike]:
        """Return each family's first reference, if compiling those now is cheaper than waiting for one later."""
        firsts: list[ConfigLike] = []
        for config in self._offered:
            firsts += [
                reference for reference in self._with_other_warps(config)[:1] if not _is_among(reference, firsts)
            ]
            if len(firsts) > max(workers // 2, len(self._offered) // 4):
                return []
        return [reference for reference in firsts if not _is_among(reference, self._offered)]

    @functools.cached_property
    def _refused(self) -> list[ConfigLike]:
        launch, ready = self._selector.launch, []
        adapt = specs.adapter(launch.kernel, launch.arguments, launch.target)
        for config in launch.refused:
            with contextlib.suppress(ConfigError):  # one that only its pruner can read
                ready.append(adapt(config))
        return [config for config in ready if not _is_among(config, self._offered)]

    def _allowed(self, builds: Sequence[ConfigLike]) -> list[ConfigLike]:
        return [
            build
            for build in builds
            if not _is_among(build, self._refused) and not self._is_refused(build, "num_warps", build.num_warps)
        ]

    def _is_refused(self, config: ConfigLike, option: str, count: int) -> bool:
        """Whether the pruner has taken this count out of the config's family."""

        def has_it(configs: Sequence[ConfigLike]) -> bool:
            return any(getattr(other, option) == count for other in self._family(config, configs))

        return has_it(self._refused) and not has_it(self._offered)

    def _plainest(self, config: ConfigLike, warps: int) -> ConfigLike:
        stages = 1
        if self._is_refused(config, "num_stages", 1):
            stages = min(other.num_stages or 1 for other in (config, *self._family(config, self._offered)))
        return self._with(config, warps, stages)

    def _family(self, config: ConfigLike, among: Sequence[ConfigLike]) -> list[ConfigLike]:
        """The configs that must give the same result."""
        common = self._with(config, 4, 1)
        return [other for other in among if is_same_config(self._with(other, 4, 1), common)]

    def _with(self, config: ConfigLike, warps: int, stages: int) -> ConfigLike:
        plain = copy_config(config)
        for option, count in (("num_warps", warps), ("num_stages", stages)):
            if option not in self._fixed:
                setattr(plain, option, count)
                plain.kwargs.pop(option, None)
        if self._selector.options.stages in plain.kwargs:
            plain.kwargs[self._selector.options.stages] = 1
        return plain


def other_warps(warps: int) -> tuple[int, int]:
    """Where there can be, one count is below 4, at which Hopper's compiler takes other matrix instructions."""
    return {1: (2, 4), 2: (4, 1), 4: (8, 2)}.get(warps, (warps // 2, 2))


def _is_among(config: ConfigLike, others: Sequence[ConfigLike]) -> bool:
    return any(is_same_config(config, other) for other in others)
