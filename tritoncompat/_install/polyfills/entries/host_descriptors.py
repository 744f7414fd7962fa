"""`triton.tools.tensor_descriptor.TensorDescriptor`: a descriptor that the host makes and passes to a kernel."""

from __future__ import annotations

import copy
import importlib.util
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from triton.runtime.jit import JITFunction, KernelInterface

from tritoncompat._base.patching import wrap
from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entries import _tensor_descriptor_module
from tritoncompat._install.polyfills.entries._tensor_descriptor import TensorDescriptor
from tritoncompat._install.polyfills.entries.device_descriptors import INTERPRETER_CAN_STORE
from tritoncompat._install.polyfills.entry import Polyfill, Sample
from tritoncompat._shim.host.descriptors import scratch_allocator
from tritoncompat._triton import kernels
from tritoncompat._triton.protocols import Arguments, Kernel

_MODULE = "triton.tools.tensor_descriptor"
_INTERPRETER = "triton.runtime.interpreter"

# The matrix has 12 rows, so the last block pads its load, and its store must leave the rest of `out` alone.
_SAMPLE = """
from triton.tools.tensor_descriptor import TensorDescriptor

def resize(named):
    named["source"].block_shape = named["target"].block_shape = [named["ROWS"], 16]

{decorator}
@triton.jit
def kernel(source, target, ROWS: tl.constexpr, shift=5):
    row = tl.program_id(0) * ROWS
    if isinstance(source, tl.tensor_descriptor):
        target.store([row, 0], source.load([row, 0]).to(target.dtype) + shift)

def launch(x, out):
    out.fill_(-1)
    source = TensorDescriptor.from_tensor(x.view(16, 16)[:12], [8, 16])
    target = TensorDescriptor(out, [12, 16], [16, 1], [8, 16])
    kernel[lambda meta: (triton.cdiv(12, meta["ROWS"]),)](source, target=target{rows})
"""
_TUNER = '@triton.autotune([triton.Config({"ROWS": rows}, pre_hook=resize) for rows in (4, 16)], key=[])'
_GIVEN = list(range(256))
_EXPECTED = [value + 5 for value in range(192)] + [-1] * 64

polyfill = Polyfill(
    name="host-descriptors",
    summary="`triton.tools.tensor_descriptor.TensorDescriptor` can be passed to `kernel[grid]`, also under a tuner "
    "whose `pre_hook` resizes it. The kernel gets its parts, and makes a descriptor as in `device-descriptors`.",
    needed=lambda: importlib.util.find_spec(_MODULE) is None,
    supplies=[_MODULE, f"{_MODULE}.TensorDescriptor"],
    symptoms=[r"No module named 'triton\.tools\.tensor_descriptor'"],
    samples=[
        Sample(_SAMPLE.format(decorator="", rows=", ROWS=8"), _GIVEN, _EXPECTED, interpreted=INTERPRETER_CAN_STORE),
        Sample(_SAMPLE.format(decorator=_TUNER, rows=""), _GIVEN, _EXPECTED, interpreted=INTERPRETER_CAN_STORE),
    ],
)


class Launches:
    """Sends each launch that has a descriptor to a widened kernel, from the first call of `watch`."""

    def __init__(self, undo: ExitStack) -> None:
        self._undo = undo
        self._lock = threading.Lock()
        self._is_watching = False
        # By a kernel's identity and the ranks of its descriptors: the kernel, which keeps its identity, and its copy.
        self._widened: dict[object, tuple[object, Any]] = {}

    def watch(self) -> None:
        with self._lock:
            if not self._is_watching:
                self._is_watching = True
                wrap(self._undo, KernelInterface, "__getitem__", self._with_grid)
                wrap(self._undo, JITFunction, "run", self._run)
                if _INTERPRETER in sys.modules:
                    wrap(self._undo, sys.modules[_INTERPRETER].GridExecutor, "__call__", _interpret)

    def _with_grid(self, original: Callable[[Any, object], Any], kernel: Kernel, grid: object) -> Callable[..., object]:
        def launch(*args: object, **kwargs: object) -> object:
            wide = self._widened_for(kernel, args, kwargs)
            if wide is None:
                return original(kernel, grid)(*args, **kwargs)
            with scratch_allocator():  # a descriptor that a kernel makes for TMA lies in memory
                compiled = original(wide, grid)(*args, **kwargs)
            if "best_config" in vars(wide):
                vars(kernel)["best_config"] = wide.best_config
            return compiled

        return launch

    def _run(self, original: Callable[..., object], kernel: Kernel, /, *args: object, **kwargs: object) -> object:
        wide = self._widened_for(kernel, args, kwargs)
        if wide is None:
            return original(kernel, *args, **kwargs)
        with scratch_allocator():
            return wide.run(*args, **kwargs)

    def _widened_for(self, kernel: Kernel, args: tuple[object, ...], kwargs: Arguments) -> Any:
        """Return the kernel to launch in place of this one, or None if there is no descriptor left to take apart."""
        ranks = {name: len(value.shape) for name, value in _descriptors(kernel, args, kwargs).items()}
        if not ranks:
            return None
        from tritoncompat._install.polyfills.entries import _widening

        if kernels.is_interpreted(kernel) or _widening.is_widened(kernel):
            return None
        key = (id(kernel), *ranks.items())
        if key not in self._widened:
            self._widened[key] = (kernel, _widening.widen(kernel, ranks))
        return self._widened[key][1]


def _descriptors(kernel: Kernel, args: tuple[object, ...], kwargs: Arguments) -> dict[str, TensorDescriptor]:
    given = (*zip(kernel.arg_names, args, strict=False), *kwargs.items())
    return {name: value for name, value in given if isinstance(value, TensorDescriptor)}


def _interpret(original: Callable[..., object], executor: Any, /, *args: object, **kwargs: object) -> object:
    """Give the interpreter each descriptor's tensor, and put a descriptor in its place before the kernel starts."""
    descriptors = _descriptors(executor, args, kwargs)
    if not descriptors:
        return original(executor, *args, **kwargs)
    from tritoncompat.language import make_tensor_descriptor

    # The interpreter asks for the grid when it has made tensors into pointers, with the dict that the kernel will get.
    def grid(named: Arguments) -> object:
        size = executor.grid({**named, **descriptors}) if callable(executor.grid) else executor.grid
        for name, each in descriptors.items():
            layout = (list(each.shape), list(each.strides), list(each.block_shape))
            named[name] = make_tensor_descriptor(named[name], *layout, each.padding)
        return size

    def base_of(value: object) -> object:
        return value.base if isinstance(value, TensorDescriptor) else value

    adapted = copy.copy(executor)
    adapted.grid = grid
    return original(adapted, *map(base_of, args), **{name: base_of(value) for name, value in kwargs.items()})


@polyfill.on_install
def supply_module(undo: ExitStack) -> None:
    launches = Launches(undo.enter_context(ExitStack()))  # `undo` is emptied before the class is taken
    _tensor_descriptor_module.when_taken(undo, launches.watch)
    names.supply_module(undo, polyfill, _MODULE, _tensor_descriptor_module.__name__)
