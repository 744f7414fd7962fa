"""In a child of `check` or `warm`: a driver for a GPU that is not there, and launches that are reported and not run."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from tritoncompat._model import hardware
from tritoncompat._model.cards import Card
from tritoncompat._model.launches import LaunchArgs
from tritoncompat._model.protocols import Arguments, ConfigLike, Kernel, Timing
from tritoncompat._model.targets import Target
from tritoncompat._triton.backends import OfflineDriver
from tritoncompat._triton.compile import binding, registers
from tritoncompat._triton.compile.binding import Binder
from tritoncompat.errors import causes

_LAUNCHERS_OWN = 6  # arguments between the grid and the kernel's: a stream, a function, metadata and hooks


class Observer(Protocol):
    def defined(self, function: Any) -> None: ...

    def launched(self, function: Kernel, arguments: LaunchArgs, grid: object, *, loads: bool) -> None: ...

    def loaded(self, function: Kernel, arguments: LaunchArgs) -> None: ...

    def launched_binary(self, grid: object, args: Sequence[object], options: Arguments) -> None: ...

    def tuned(self, tuner: Any, args: Sequence[Any], kwargs: Arguments) -> Any: ...

    def timed(self, tuner: Any, config: ConfigLike, arguments: LaunchArgs) -> Timing: ...


class _Utils:
    def __init__(self, properties: Arguments) -> None:
        self.get_device_properties = lambda device=0: dict(properties)
        # From 3.4 a fifth value is the most threads that a block may have.
        self.load_binary = lambda *args: (1, 1, 32, 0, 1024)[: 5 if hasattr(triton, "knobs") else 4]

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: None


class SimulatedDriver(OfflineDriver):
    def __init__(self, target: Target, card: Card, shared_memory: int, observer: Observer) -> None:
        super().__init__(target)
        self._observer = observer
        self.utils = _Utils(
            {
                "max_shared_mem": shared_memory,
                "multiprocessor_count": card.multiprocessors,
                "max_num_regs": hardware.REGISTERS_PER_MULTIPROCESSOR,
                "max_threads_per_sm": hardware.threads_per_multiprocessor(str(target)),
                "warpSize": target.warp_size,
                "arch": target.arch,
                "cooperativeLaunch": 1,
                "sm_clock_rate": 1_500_000,
                "mem_clock_rate": 1_500_000,
                "mem_bus_width": 4096,
            }
        )

    def launcher_cls(self, source: object, metadata: Any) -> Callable[..., None]:
        return lambda x, y, z, *args: self._observer.launched_binary(
            (x, y, z), args[_LAUNCHERS_OWN:], metadata._asdict()
        )

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        capability: tuple[int, int] = self.get_device_interface().get_device_capability()
        return capability

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_active_torch_device(self) -> Any:
        return sys.modules["torch"].device("cuda", self.get_device_interface().current_device())

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        return sys.modules["torch"].empty(1)

    def clear_cache(self, cache: object) -> None:
        pass

    def set_current_device(self, device: int) -> None:
        pass


def watch(driver: SimulatedDriver, observer: Observer, tuner_classes: Sequence[type]) -> None:
    """From now on, tell `observer` of each kernel and launch."""
    config = triton.runtime.driver
    # `reset_active` goes back to the default.
    vars(config)["_default" if "_default" in vars(config) else "default"] = driver
    config.set_active(driver)
    construct, real_run = JITFunction.__init__, JITFunction.run

    @functools.wraps(construct)
    def define(function: Any, *args: Any, **kwargs: Any) -> None:
        construct(function, *args, **kwargs)
        observer.defined(function)

    def run(function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> _Unbuilt:
        arguments = LaunchArgs(args, kwargs)
        observer.launched(function, arguments, grid, loads=not warmup)
        build = functools.partial(real_run, function, *args, grid=grid, warmup=True, **kwargs)
        return _Unbuilt(build, observer, functools.partial(observer.loaded, function, arguments))

    def tune(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return observer.tuned(tuner, args, kwargs)

    def bench(tuner: Any, /, *args: Any, config: ConfigLike, **kwargs: Any) -> Timing:
        return observer.timed(tuner, config, LaunchArgs.of_run(args, kwargs))

    binding.keep_stock_members()
    JITFunction.__init__, JITFunction.run = define, run
    for kind in (Autotuner, *tuner_classes):
        kind.run, kind._bench = tune, bench  # type: ignore[union-attr]


class _Unbuilt:
    """What a launch returns. The kernel is compiled only if the program looks into it."""

    def __init__(self, build: Callable[[], Any], observer: Observer, load: Callable[[], None]) -> None:
        self._build, self._observer, self._load = functools.cache(build), observer, load

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        self._load()
        return lambda *args, stream=None: self._launch((grid[0], grid[1], grid[2]), args)

    def _init_handles(self) -> None:
        self._load()

    def run(self, x: int, y: int, z: int, *args: object) -> None:
        self._load()
        self._launch((x, y, z), args[_LAUNCHERS_OWN:])

    def _launch(self, grid: object, args: Sequence[object]) -> None:
        self._observer.launched_binary(grid, args, self._options)

    @functools.cached_property
    def _options(self) -> Arguments:
        try:
            return dict(self._build().metadata._asdict())
        except Exception:  # which is in the kernel's report
            return {}

    def __getattr__(self, name: str) -> Any:
        kernel = self._build()
        if name in ("n_regs", "n_spills"):
            return registers.of(kernel.kernel, kernel.asm.get("amdgcn", ""))[name == "n_spills"]
        return getattr(kernel, name)


def unbuilt(kernel: Kernel, arguments: Callable[[], LaunchArgs], observer: Observer) -> Any:
    """What a tuned launch returns, without a report of its own."""

    def build() -> Any:
        return Binder(kernel, _target()).bind(arguments()).compile()

    return _Unbuilt(build, observer, lambda: None)


def _target() -> Target:
    gpu = triton.runtime.driver.active.get_current_target()
    return Target(gpu.backend, gpu.arch, gpu.warp_size)


def place_of(function: Any) -> tuple[str, int]:
    """The file of a jitted function, and the line of its `def`."""
    code = function.fn.__code__
    with contextlib.suppress(OSError):
        lines, first = inspect.getsourcelines(function.fn)
        return code.co_filename, first + next(i for i, line in enumerate(lines) if line.lstrip().startswith("def "))
    return code.co_filename, code.co_firstlineno


def returns_a_value(function: Any) -> bool:
    """Such a function is a helper, and no kernel."""
    if "return" not in function.src:
        return False
    return any(isinstance(node, ast.Return) and node.value is not None for node in ast.walk(ast.parse(function.src)))


def place_of_error(error: BaseException, functions: Sequence[Any]) -> tuple[str, int] | None:
    """The innermost line of the user's that a compile error names."""
    place = None
    for link in causes(error):
        source, line = getattr(link, "src", None), getattr(getattr(link, "node", None), "lineno", None)
        function = next((each for each in functions if each.src == source), None)
        if function is not None and line is not None:
            file, first = place_of(function)
            place = file, first + line - 1
    return place
