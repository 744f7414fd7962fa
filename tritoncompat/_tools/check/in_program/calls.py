"""Hold one call of a kernel to the launcher's rules. Unlike its compile, this is done for every call."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tritoncompat._prune.policy import Candidate
from tritoncompat._tools.cases.capture import with_defaults
from tritoncompat._tools.check.fake_gpu.in_torch import is_reachable
from tritoncompat._tools.check.settings import DryRunSettings
from tritoncompat._triton import allocation, kernels, launch_rules
from tritoncompat._triton.launch_rules import Grid, Refusal
from tritoncompat._triton.launches import LaunchArgs, LaunchSpec
from tritoncompat._triton.protocols import Arguments, ConfigLike

LOAD_ONLY = [0]
"""The grid of a kernel that is put on the GPU and not launched. It is told by its identity."""

_SCRATCH_BYTES = 128  # of one descriptor, for each block


@dataclass(frozen=True)
class _ConfigCall:
    """A call with one config: the keywords that reach the jitted function, its grid, and what refuses it."""

    options: Arguments
    grid: Grid = (0, 0, 0)
    refusal: Refusal | None = None


class Call:
    """The grid and the arguments of a launch with each of its configs. Grid functions and heuristics run here.

    A plain launch `leaves_stages_open` if the program has not given it `num_stages`.
    """

    def __init__(self, launch: LaunchSpec, settings: DryRunSettings, *, leaves_stages_open: bool = False) -> None:
        self.launch = launch
        self.leaves_stages_open = leaves_stages_open
        self.loads = not launch.is_warmup
        self._settings = settings
        self._function = kernels.function_of(launch.kernel)
        self._kernels_refusal = launch_rules.of_kernel(self._function)
        self._pointers_refusal = None
        if self.loads and launch.grid is not LOAD_ONLY:
            constexprs = kernels.constexpr_names(self._function)
            variables = {name: value for name, value in launch.named_arguments.items() if name not in constexprs}
            self._pointers_refusal = launch_rules.of_pointers(variables, settings.target, is_reachable)
        self._by_config = {id(config): self._with(config) for config in launch.configs}

    @property
    def kind(self) -> object:
        """A value that is equal for calls of the same binaries that get the same verdict."""
        calls = self._by_config.values()
        allocator = allocation.current()
        return (
            self.loads,
            self.launch.grid is LOAD_ONLY,
            tuple(math.prod(call.grid) for call in calls if call.options.get("launch_cooperative_grid")),
            tuple(call.refusal and call.refusal.cure for call in calls),
            tuple(0 in call.grid for call in calls),
            getattr(allocator, "__code__", type(allocator)),  # a program may make a new closure for each launch
        )

    @property
    def is_refused(self) -> bool:
        return any(call.refusal for call in self._by_config.values())

    def grid(self, config: ConfigLike) -> Grid:
        """Return the counts of blocks with one of the launch's configs."""
        return self._by_config[id(config)].grid

    def refusal(self, candidate: Candidate) -> Refusal | None:
        """Return what the launch of a config meets, apart from an error of the compiler and a lack of memory."""
        call = self._by_config.get(id(candidate.config)) or self._with(candidate.config)
        result = candidate.result
        target = self._settings.target
        if result.error is not None:
            return None
        if not self.loads or candidate.is_too_big:  # it never gets as far as the launcher
            return call.refusal if call.refusal is not None and call.refusal.is_early else None
        if refusal := launch_rules.of_binary(result, target) or call.refusal:
            return refusal
        if self.launch.grid is LOAD_ONLY:
            return None
        if result.needs.scratch and (refusal := launch_rules.of_scratch(_SCRATCH_BYTES, is_reachable)):
            return refusal
        return launch_rules.of_code(result, call.grid, call.options, target, self._settings.card)

    def _with(self, config: ConfigLike) -> _ConfigCall:
        arguments = self.launch.arguments.adding(config.all_kwargs())
        try:
            options = kernels.with_heuristics(self.launch.kernel, arguments)
        except Exception:  # its compile meets that again
            return _ConfigCall({})
        if not self.loads or self._kernels_refusal is not None:
            return _ConfigCall(options, refusal=self._kernels_refusal)
        named = with_defaults(self._function, LaunchArgs(arguments.args, options))
        grid = launch_rules.grid_of(self.launch.grid, named)
        if isinstance(grid, Refusal):
            return _ConfigCall(options, refusal=grid)
        refusal = self._pointers_refusal or launch_rules.of_grid(grid, options, self._settings.target)
        return _ConfigCall(options, grid, refusal)
