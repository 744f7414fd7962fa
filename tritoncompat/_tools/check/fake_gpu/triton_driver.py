"""A Triton driver for a GPU that is not there, and launches that are reported to an observer in place of running."""

from __future__ import annotations

import ast
import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Protocol

import triton
from triton.runtime.jit import JITFunction

from tritoncompat._base import patching
from tritoncompat._base.messages import summary
from tritoncompat._tools.check.fake_gpu import driverless, guesses
from tritoncompat._triton import hardware, kernels, run_hook
from tritoncompat._triton.backends import OfflineDriver
from tritoncompat._triton.cards import Card
from tritoncompat._triton.compile import amd, registers
from tritoncompat._triton.compile.binding import Binder
from tritoncompat._triton.launches import Launch, LaunchArgs, Place
from tritoncompat._triton.protocols import (
    Arguments,
    CompiledKernelLike,
    JitFunction,
    Kernel,
    KernelMetadata,
    SourceLike,
)
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

_LAUNCHERS_OWN = 6  # arguments between the grid and the kernel's: a stream, a function, metadata and hooks

# The sources of the kernels that a launch has returned, which have their verdict already.
_reported_sources: weakref.WeakSet[SourceLike] = weakref.WeakSet()


@dataclass(frozen=True)
class BinaryLaunch:
    """A launch of a `CompiledKernel`, which the program makes by hand."""

    name: str
    place: Place
    grid: tuple[object, object, object]
    args: tuple[object, ...]
    options: Arguments
    is_reported: bool
    """Whether the kernel has come from a launch or a warm-up, and so has its verdict already."""
    through_tritons_launcher: Callable[[], None]
    """Gives the launch to Triton's own launcher. It raises `UnsupportedError` if that cannot be built."""


class Observer(Protocol):
    """Is told of all that the program does with kernels. `in_program/observer.py` describes each call."""

    def defined(self, function: JitFunction) -> None: ...

    def launched(self, launch: Launch) -> None: ...

    def loaded(self, warmup: Launch) -> None: ...

    def launched_binary(self, launch: BinaryLaunch) -> None: ...

    def missed_binary(self, reason: str) -> None: ...


class _Utils:
    """The native half of the driver. A function that is not defined here does nothing.

    Once `tritons` is set, the functions that Triton's launcher needs are the real ones.
    """

    def __init__(self, properties: Arguments) -> None:
        self.tritons: object = None
        self._properties = properties

    def get_device_properties(self, device: int = 0) -> Arguments:
        return dict(self._properties)

    def load_binary(self, *args: object) -> tuple[int, ...]:
        """Return the handles of a module and a function, and counts of registers and spills."""
        loaded = (1, 1, 32, 0)
        # From 3.4 a fifth value is the most threads that a block may have.
        return (*loaded, hardware.THREADS_PER_BLOCK) if hasattr(triton, "knobs") else loaded

    def __getattr__(self, name: str) -> Callable[..., object]:
        is_for_launcher = name.startswith(("launch", "build_", "fill_", "create_"))
        real = getattr(self.tritons, name, None) if is_for_launcher else None
        return real or (lambda *args, **kwargs: None)


class SimulatedDriver(OfflineDriver):
    """Answers Triton for the simulated GPU, and loads any binary."""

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
                "sm_clock_rate": guesses.CLOCK_KHZ,
                "mem_clock_rate": guesses.CLOCK_KHZ,
                "mem_bus_width": guesses.MEMORY_BUS_BITS,
            }
        )

    def launcher_cls(self, source: SourceLike, metadata: KernelMetadata) -> Callable[..., None]:
        """Return a compiled kernel's launcher, which reports each launch."""
        function = getattr(source, "fn", None)
        place = Place("", 0) if function is None else kernels.place_of(function)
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
            made = BinaryLaunch(
                metadata.name,
                place,
                grid=(x, y, z),
                args=args[_LAUNCHERS_OWN:],
                options=metadata._asdict(),
                is_reported=source in _reported_sources,
                through_tritons_launcher=functools.partial(through_tritons, (x, y, z), args),
            )
            self.observer.launched_binary(made)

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

    def get_device_interface(self) -> ModuleType:
        import torch

        interface: ModuleType = torch.cuda
        return interface

    def get_active_torch_device(self) -> object:
        return sys.modules["torch"].device("cuda", self.get_device_interface().current_device())

    def get_benchmarker(self) -> object:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> object:
        return sys.modules["torch"].empty(1)

    def clear_cache(self, cache: object) -> None:
        pass

    def set_current_device(self, device: int) -> None:
        pass


def watch(driver: SimulatedDriver) -> None:
    """Make this Triton's driver. From now on, its observer is told of each kernel and launch."""
    observer = driver.observer
    drivers = triton.runtime.driver
    # `reset_active` goes back to the default.
    patching.replace(patching.FOR_GOOD, drivers, "_default" if "_default" in vars(drivers) else "default", driver)
    drivers.set_active(driver)

    def define(construct: Callable[..., None], function: JitFunction, /, *args: object, **kwargs: object) -> None:
        construct(function, *args, **kwargs)
        observer.defined(function)

    patching.wrap(patching.FOR_GOOD, JITFunction, "__init__", define)
    run_hook.around_launches(patching.FOR_GOOD, lambda launch, proceed: _report(launch, observer))


def _report(launch: Launch, observer: Observer) -> Unbuilt:
    """Take the place of a launch."""
    function: JitFunction = kernels.function_of(launch.kernel)
    for hook in function.pre_run_hooks:
        hook(*launch.arguments.args, **launch.arguments.kwargs)
    observer.launched(launch)
    if launch.is_warmup:
        return Unbuilt(function, lambda: launch.arguments, functools.partial(observer.loaded, launch))
    kernel = Unbuilt(function, lambda: launch.arguments)
    if _may_defy_annotations(function, launch.arguments) and (compiled := kernel.on_gpu) is not None:
        # Only Triton's launcher knows whether it takes such a value, so it gets a launch by hand.
        named = {parameter.name: parameter.default for parameter in function.params} | launch.named_arguments
        names = [function.arg_names[key] if isinstance(key, int) else key for key in compiled.src.signature]
        compiled[1, 1, 1](*(named[name] for name in names))
    return kernel


def _may_defy_annotations(function: JitFunction, arguments: LaunchArgs) -> bool:
    """Say whether a value may not suit its parameter's annotation. With none, Triton takes the type from the value."""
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
    def _compiled(self) -> CompiledKernelLike:
        compiled: CompiledKernelLike = Binder(self._kernel, _target()).bind(self._arguments()).compile()
        return compiled

    @functools.cached_property
    def on_gpu(self) -> CompiledKernelLike | None:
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

    def __getitem__(self, grid: object) -> Callable[..., object]:
        self._init_handles()
        return _launch_unloaded if self.on_gpu is None else self.on_gpu[grid]

    def __getattr__(self, name: str) -> object:
        if name == "run":
            self._init_handles()
            return _launch_unloaded if self.on_gpu is None else self.on_gpu.run
        if name == "_compiled" or name.startswith("__"):  # the compile has raised AttributeError, or this is a copy
            raise AttributeError(name)
        is_loaded = self._load is None
        kernel = (self.on_gpu if is_loaded else None) or self._compiled
        if name in ("n_regs", "n_spills"):  # our driver has made those up, so they are read from the binary
            count, spills = registers.of(kernel.kernel, kernel.asm.get("amdgcn", ""))
            return count if name == "n_regs" else spills
        return getattr(kernel, name)


def _launch_unloaded(*args: object, **kwargs: object) -> None:
    """Stand for the launch of a kernel that did not load. Its report says why, unless that lies in this machine."""
    if _target().backend == "hip" and not amd.can_link(_target()):
        triton.runtime.driver.active.observer.missed_binary("this Triton needs AMD's linker, ld.lld, to load it")


def _target() -> Target:
    gpu = triton.runtime.driver.active.get_current_target()
    return Target(gpu.backend, gpu.arch, gpu.warp_size)


def returns_a_value(function: JitFunction) -> bool:
    """Say whether a jitted function returns a value, which makes it a helper and no kernel."""
    if "return" not in function.src:  # which saves most functions a parse
        return False
    return any(isinstance(node, ast.Return) and node.value is not None for node in ast.walk(ast.parse(function.src)))
