"""Choose the reference builds of a config: its arguments with one stage, with other warps, and with no optimisation.

Libraries prune the builds that they know to fault the GPU. So none that the user's pruner has refused is chosen.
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

_DEFAULT_WARPS = 4


class ReferenceBuilds:
    """Chooses the builds that a winner is compared with.

    A family is a set of configs that differ only in warps and stages, and so must give the same result.
    """

    def __init__(self, selector: ConfigSelector, offered: Sequence[ConfigLike]) -> None:
        self._selector = selector
        self._offered = offered
        # An option that the kernel can read, or that the launch sets, is an argument like any other.
        self._fixed_options = {*selector.launch.kernel.arg_names, *selector.launch.arguments.kwargs}

    def first(self, config: ConfigLike) -> list[ConfigLike]:
        """Return the builds to compare with at first: one with other warps, and one with optimisation off."""
        return [*self._with_other_warps(config), self.all_for(config)[-1]]

    def all_for(self, config: ConfigLike) -> list[ConfigLike]:
        """Return the builds that settle a doubt, the nearest first. The last is the first with optimisation off."""
        optimized = self._with_three_warp_counts(config) or [config]
        return [*optimized, without_optimization(optimized[0])]

    def to_compile_ahead(self, workers: int) -> list[ConfigLike]:
        """Return each family's first reference, if compiling those now is cheaper than waiting for one later."""
        most = max(workers // 2, len(self._offered) // 4)
        references: list[ConfigLike] = []
        for config in self._offered:
            builds = self._with_other_warps(config)
            if builds and not _is_among(builds[0], references):
                references.append(builds[0])
            if len(references) > most:
                return []
        return [reference for reference in references if not _is_among(reference, self._offered)]

    def _with_other_warps(self, config: ConfigLike) -> list[ConfigLike]:
        """Return one or two builds, of which one has other warps. Where it can, the first serves the whole family."""
        family = self._family(config, self._offered)
        warp_counts = {other.num_warps for other in family}
        if len(warp_counts) <= 1:
            builds = self._with_three_warp_counts(config)
            return builds[1:2] or builds
        builds = self._allowed([self._with_fewest_stages(config, max(warp_counts))])  # more warps compile faster
        if not builds or builds[0].num_warps == config.num_warps:
            builds.append(next(other for other in family if other.num_warps != config.num_warps))
        return builds

    def _with_three_warp_counts(self, config: ConfigLike) -> list[ConfigLike]:
        others = () if "num_warps" in self._fixed_options else other_warps(config.num_warps or _DEFAULT_WARPS)
        return self._allowed([self._with_fewest_stages(config, warps) for warps in (config.num_warps, *others)])

    def _with_fewest_stages(self, config: ConfigLike, warps: int) -> ConfigLike:
        stages = 1
        if self._is_count_refused(config, "num_stages", 1):
            stages = min(other.num_stages or 1 for other in (config, *self._family(config, self._offered)))
        return self._with_counts(config, warps, stages)

    def _with_counts(self, config: ConfigLike, warps: int, stages: int) -> ConfigLike:
        build = copy_config(config)
        for option, count in (("num_warps", warps), ("num_stages", stages)):
            if option not in self._fixed_options:
                setattr(build, option, count)
                build.kwargs.pop(option, None)
        if self._selector.options.stages in build.kwargs:
            build.kwargs[self._selector.options.stages] = 1
        return build

    def _family(self, config: ConfigLike, among: Sequence[ConfigLike]) -> list[ConfigLike]:
        common = self._with_counts(config, _DEFAULT_WARPS, 1)
        return [other for other in among if is_same_config(self._with_counts(other, _DEFAULT_WARPS, 1), common)]

    @functools.cached_property
    def _refused(self) -> list[ConfigLike]:
        """The configs that the user's pruner has taken out, adapted to the GPU as those on offer are."""
        launch = self._selector.launch
        adapt = specs.adapter(launch.kernel, launch.arguments, launch.target)
        adapted = []
        for config in launch.refused:
            with contextlib.suppress(ConfigError):  # it has a field that only its pruner can read
                adapted.append(adapt(config))
        return [config for config in adapted if not _is_among(config, self._offered)]

    def _allowed(self, builds: Sequence[ConfigLike]) -> list[ConfigLike]:
        return [
            build
            for build in builds
            if not _is_among(build, self._refused) and not self._is_count_refused(build, "num_warps", build.num_warps)
        ]

    def _is_count_refused(self, config: ConfigLike, option: str, count: int) -> bool:
        """Say whether the pruner has taken every config with this count out of the config's family."""

        def has_count(configs: Sequence[ConfigLike]) -> bool:
            return any(getattr(other, option) == count for other in self._family(config, configs))

        return has_count(self._refused) and not has_count(self._offered)


def other_warps(warps: int) -> tuple[int, int]:
    """Return two other counts of warps. One of the three is below 4, where Hopper takes other matrix instructions."""
    return {1: (2, 4), 2: (4, 1), 4: (8, 2)}.get(warps, (warps // 2, 2))


def _is_among(config: ConfigLike, others: Sequence[ConfigLike]) -> bool:
    return any(is_same_config(config, other) for other in others)
