"""One call of a kernel, held to the launcher's rules. Unlike its compile, this is done for every call."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from typing import Any

from tritoncompat._prune.policy import Candidate
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._triton import allocation, kernels, launch_rules
from tritoncompat._triton.launch_rules import Grid, Refusal
from tritoncompat._triton.launches import LaunchSpec
from tritoncompat._triton.protocols import Arguments, ConfigLike

LOAD_ONLY = [0]
"""The grid of a kernel that is put on the GPU and not launched."""

_SCRATCH_BYTES = 128  # of one descriptor, for each block


@dataclass(frozen=True)
class _ConfigCall:
    options: Arguments
    grid: Grid = (0, 0, 0)
    refusal: Refusal | None = None


class Call:
    """The grid and the arguments of a launch with each of its configs. One that does not `load` is only compiled."""

    def __init__(self, launch: LaunchSpec, grid: object, settings: DryRunSettings, *, loads: bool) -> None:
        self._launch, self._grid, self._settings, self.loads = launch, grid, settings, loads
        self._function = function = kernels.function_of(launch.kernel)
        constexprs = kernels.constexpr_names(function)
        variables = {name: value for name, value in launch.named_arguments.items() if name not in constexprs}
        self._of_kernel, self._of_pointers = launch_rules.of_kernel(function), None
        if loads and grid is not LOAD_ONLY:
            self._of_pointers = launch_rules.of_pointers(variables, settings.target, is_reachable)
        self._by_config = {id(config): self._with(config) for config in launch.configs}

    @property
    def kind(self) -> object:
        """A value that is equal for calls of the same binaries that get the same verdict."""
        calls = self._by_config.values()
        cooperative = [math.prod(call.grid) for call in calls if call.options.get("launch_cooperative_grid")]
        refusals = [call.refusal and call.refusal.cure for call in calls]
        allocator = allocation.current()
        are_empty = [0 in call.grid for call in calls]
        return (
            self.loads,
            self._grid is LOAD_ONLY,
            *cooperative,
            *refusals,
            *are_empty,
            getattr(allocator, "__code__", type(allocator)),
        )

    @property
    def is_refused(self) -> bool:
        return any(call.refusal for call in self._by_config.values())

    def refusal(self, candidate: Candidate) -> Refusal | None:
        """Return what the launch of a config meets, apart from an error of the compiler and a lack of memory."""
        call = self._by_config.get(id(candidate.config)) or self._with(candidate.config)
        result, settings = candidate.result, self._settings
        if result.error is not None or not self.loads or candidate.is_too_big:
            is_first = call.refusal is not None and call.refusal.is_early and result.error is None
            return call.refusal if is_first else None
        if refusal := launch_rules.of_binary(result, settings.target) or call.refusal:
            return refusal
        if self._grid is LOAD_ONLY:
            return None
        if result.needs.scratch and (refusal := launch_rules.of_scratch(_SCRATCH_BYTES, is_reachable)):
            return refusal
        return launch_rules.of_code(result, call.grid, call.options, settings.target, settings.card)

    def _with(self, config: ConfigLike) -> _ConfigCall:
        arguments, parameters = self._launch.arguments.adding(config.all_kwargs()), self._function.signature.parameters
        try:
            options = kernels.with_heuristics(self._launch.kernel, arguments)
        except Exception:  # its compile meets that again
            return _ConfigCall({})
        if not self.loads or self._of_kernel is not None:
            return _ConfigCall(options, refusal=self._of_kernel)
        named = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        named.update(zip(parameters, arguments.args, strict=False))
        named.update((name, value) for name, value in options.items() if name in parameters)
        grid = launch_rules.grid_of(self._grid, named)
        if isinstance(grid, Refusal):
            return _ConfigCall(options, refusal=grid)
        return _ConfigCall(
            options, grid, self._of_pointers or launch_rules.of_grid(grid, options, self._settings.target)
        )


def is_reachable(value: Any) -> bool:
    """Say whether a GPU could follow this pointer."""
    if "torch" not in sys.modules:
        return True
    from tritoncompat._tools.check.fake_gpu import marks

    return marks.is_reachable(value)
