"""In a child of `check` or `warm`: a driver for a GPU that is not there, and launches that are reported and not run."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import triton
from triton.runtime.jit import JITFunction

from tritoncompat._base.messages import causes, summary
from tritoncompat._tools.check.fake_gpu import driverless
from tritoncompat._triton import hardware, kernels
from tritoncompat._triton.backends import OfflineDriver
from tritoncompat._triton.cards import Card
from tritoncompat._triton.compile import amd, binding, registers
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.launches import LaunchArgs
from tritoncompat._triton.protocols import Arguments, Kernel
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

_LAUNCHERS_OWN = 6  # arguments between the grid and the kernel's: a stream, a function, metadata and hooks

# The sources of the kernels that a launch has returned, which have their verdict already.
_reported_sources: weakref.WeakSet[Any] = weakref.WeakSet()


@dataclass(frozen=True)
class BinaryLaunch:
    """A launch of a `CompiledKernel`. `through_tritons_launcher` raises `UnsupportedError` if there can be none."""

    name: str
    place: tuple[str, int]
    grid: tuple[object, object, object]
    args: tuple[object, ...]
    options: Arguments
    is_reported: bool
    through_tritons_launcher: Callable[[], None]


class Observer(Protocol):
    def defined(self, function: Any) -> None: ...

    def launched(self, function: Kernel, arguments: LaunchArgs, grid: object, *, loads: bool) -> None: ...

    def loaded(self, function: Kernel, arguments: LaunchArgs) -> None: ...

    def launched_binary(self, launch: BinaryLaunch) -> None: ...

    def missed_binary(self, reason: str) -> None: ...


class _Utils:
    """Any other function does nothing. Once `tritons` is set, those that its launcher needs are the real ones."""

    def __init__(self, properties: Arguments) -> None:
        self.tritons: object = None
        self.get_device_properties = lambda device=0: dict(properties)
        # From 3.4 a fifth value is the most threads that a block may have.
        self.load_binary = lambda *args: (1, 1, 32, 0, 1024)[: 5 if hasattr(triton, "knobs") else 4]

    def __getattr__(self, name: str) -> Any:
        is_for_launcher = name.startswith(("launch", "build_", "fill_", "create_"))
        return (is_for_launcher and getattr(self.tritons, name, None)) or (lambda *args, **kwargs: None)


class SimulatedDriver(OfflineDriver):
    def __init__(self, target: Target, card: Card, shared_memory: int, observer: Observer) -> None:
        super().__init__(target)
        self._simulated = target
        self.observer = observer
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

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        function = getattr(source, "fn", None)
        place = ("", 0) if function is None else place_of(function)
        tritons = functools.cache(functools.partial(self._tritons_launcher, source, metadata))

        def through_tritons(grid: Sequence[object], args: Sequence[object]) -> None:
            # From 3.7 the launcher does not count its arguments, and would read past their end.
            if (count := len(args) - _LAUNCHERS_OWN) < len(source.signature):
                names = ", ".join(map(str, source.signature))
                raise TypeError(f"the launcher takes {len(source.signature)} arguments ({names}), and got {count}")
            launcher = tritons()
            if isinstance(launcher, UnsupportedError):
                raise launcher
            launcher(*grid, *args)

        def launch(x: object, y: object, z: object, *args: object) -> None:
            for_real = functools.partial(through_tritons, (x, y, z), args)
            own = args[_LAUNCHERS_OWN:]
            is_reported = source in _reported_sources
            self.observer.launched_binary(
                BinaryLaunch(metadata.name, place, (x, y, z), own, metadata._asdict(), is_reported, for_real)
            )

        return launch

    def _tritons_launcher(self, source: object, metadata: object) -> Callable[..., None] | UnsupportedError:
        try:
            self.utils.tritons = driverless.utils(self._simulated)
            return driverless.launcher(self._simulated, source, metadata)
        except Exception as error:  # a real launch has built it, so this says nothing of the program
            return error if isinstance(error, UnsupportedError) else UnsupportedError(summary(error))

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


def watch(driver: SimulatedDriver) -> None:
    """From now on, tell the driver's observer of each kernel and launch."""
    observer = driver.observer
    config = triton.runtime.driver
    # `reset_active` goes back to the default.
    vars(config)["_default" if "_default" in vars(config) else "default"] = driver
    config.set_active(driver)
    construct = JITFunction.__init__

    @functools.wraps(construct)
    def define(function: Any, *args: Any, **kwargs: Any) -> None:
        construct(function, *args, **kwargs)
        observer.defined(function)

    def run(function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Unbuilt:
        for hook in function.pre_run_hooks:
            hook(*args, **kwargs)
        arguments = LaunchArgs(args, kwargs)
        observer.launched(function, arguments, grid, loads=not warmup)
        load = functools.partial(observer.loaded, function, arguments) if warmup else None
        kernel = Unbuilt(function, lambda: arguments, load)
        if not warmup and _may_defy_annotations(function, arguments) and (compiled := kernel.on_gpu) is not None:
            named = {each.name: each.default for each in function.params} | arguments.named(function.arg_names)
            names = [function.arg_names[key] if isinstance(key, int) else key for key in compiled.src.signature]
            compiled[1, 1, 1](*(named[name] for name in names))
        return kernel

    run.__qualname__ = JITFunction.run.__qualname__  # which an error about its arguments shows
    binding.keep_stock_members()
    JITFunction.__init__ = define
    JITFunction.run = run


def _may_defy_annotations(function: Any, arguments: LaunchArgs) -> bool:
    """Say whether the launcher must be asked. It takes any argument whose type Triton has worked out from its value."""
    annotated = {
        each.name: each.annotation_type for each in function.params if each.annotation_type and not each.is_constexpr
    }
    named = arguments.named(function.arg_names) if annotated else {}

    def is_as_annotated(value: object, annotation: str) -> bool:
        if annotation.startswith("*"):
            return hasattr(value, "data_ptr")
        if annotation.startswith(("fp", "bf")):
            return isinstance(value, int | float)
        bits = int(annotation[1:]) if annotation[1:].isdecimal() else 0
        return isinstance(value, int) and value.bit_length() < max(bits, 2)

    return not all(is_as_annotated(named[name], annotation) for name, annotation in annotated.items() if name in named)


class Unbuilt:
    """What a launch returns. The kernel is compiled only if the program looks into it, or launches it by hand.

    One that was only warmed up has `load`, which is called when the program puts it on the GPU.
    """

    def __init__(
        self, kernel: Kernel, arguments: Callable[[], LaunchArgs], load: Callable[[], None] | None = None
    ) -> None:
        self._kernel = kernel
        self._arguments = arguments
        self._load = load

    @functools.cached_property
    def _compiled(self) -> Any:
        return Binder(self._kernel, _target()).bind(self._arguments()).compile()

    @functools.cached_property
    def on_gpu(self) -> Any:
        """Triton's `CompiledKernel`, loaded, or None if that fails. The failure is in the kernel's report."""
        try:
            _reported_sources.add(self._compiled.src)
            self._compiled._init_handles()
        except Exception:
            return None
        return self._compiled

    def _init_handles(self) -> None:
        if self._load is not None:
            self._load()
            self._load = None

    def __getitem__(self, grid: object) -> Any:
        self._init_handles()
        return _launch_unloaded if self.on_gpu is None else self.on_gpu[grid]

    def __getattr__(self, name: str) -> Any:
        if name == "run":
            self._init_handles()
            return _launch_unloaded if self.on_gpu is None else self.on_gpu.run
        if name == "_compiled" or name.startswith("__"):  # the compile has raised AttributeError, or this is a copy
            raise AttributeError(name)
        kernel = (self._load is None and self.on_gpu) or self._compiled
        if name in ("n_regs", "n_spills"):
            return registers.of(kernel.kernel, kernel.asm.get("amdgcn", ""))[name == "n_spills"]
        return getattr(kernel, name)


def _launch_unloaded(*args: object, **kwargs: object) -> None:
    """Stand for the launch of a kernel that did not load. Its report says why, unless that lies in this machine."""
    if _target().backend == "hip" and not amd.can_link(_target()):
        triton.runtime.driver.active.observer.missed_binary("this Triton needs AMD's linker, ld.lld, to load it")


def _target() -> Target:
    gpu = triton.runtime.driver.active.get_current_target()
    return Target(gpu.backend, gpu.arch, gpu.warp_size)


def place_of(function: Any) -> tuple[str, int]:
    """The file of a jitted function, and the line of its `def`."""
    code = kernels.python_function(function).__code__
    with contextlib.suppress(OSError):
        lines, first = inspect.getsourcelines(kernels.python_function(function))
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
