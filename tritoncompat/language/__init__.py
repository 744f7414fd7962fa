"""Functions for use inside kernels, the same on every Triton release.

Import them by name: `from tritoncompat.language import make_tensor_descriptor`. Inductor does not follow a module's
attributes. With no Triton they still import, and only `range` can be called.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from tritoncompat._shim import placeholders
from tritoncompat._shim.probes.session import Session
from tritoncompat._triton import install
from tritoncompat._triton.targets import Target
from tritoncompat.errors import UnsupportedError

if TYPE_CHECKING:
    from tritoncompat._shim.language.builtin import Compiler, KernelFunction, Number, Numbers

if TYPE_CHECKING or not install.is_absent():
    install.load()

    import triton.language as tl
    from triton.language.extra import libdevice

    from tritoncompat._shim.language import dependent_launch, descriptor_rules, device_descriptors, loops
    from tritoncompat._shim.language.builtin import in_kernels, source_digest
    from tritoncompat._shim.language.pointer_functions import advance, load, make_block_ptr, store

    def _as_iterator(function: Callable[..., object]) -> KernelFunction:
        return loops.as_iterator(function, source_digest())

else:
    tl = placeholders.triton.language
    in_kernels = placeholders.Kernel
    _as_iterator = placeholders.host_range
    libdevice = tl.extra.libdevice
    advance = tl.advance
    load = tl.load
    make_block_ptr = tl.make_block_ptr
    store = tl.store

# This lets `from tritoncompat.language.libdevice import tanh` work. It has to be Triton's own module, since the
# compiler knows it by name, and swaps it for the vendor's.
sys.modules[f"{__name__}.libdevice"] = libdevice

__all__ = [
    "advance",
    "gather",
    "gdc_launch_dependents",
    "gdc_wait",
    "libdevice",
    "load",
    "load_tensor_descriptor",
    "make_block_ptr",
    "make_tensor_descriptor",
    "range",
    "store",
    "store_tensor_descriptor",
]


@in_kernels
def make_tensor_descriptor(
    base: tl.tensor,
    shape: Numbers,
    strides: Numbers,
    block_shape: Numbers,
    padding_option: str = "zero",
    **state: Compiler,
) -> tl.tensor_descriptor:
    """Describe a tensor of rank 1 to 5, to be read and written in blocks: by TMA where this Triton and GPU have it.

    The base and all strides but the last must be multiples of 16 bytes, and the last stride must be 1. Reads past an
    edge give zeros, or NaN with `padding_option="nan"`. Writes past an edge are left out.
    """
    described = descriptor_rules.described(base, shape, strides, block_shape, padding_option)
    return device_descriptors.make(described, state, _has_tma)


@in_kernels
def load_tensor_descriptor(desc: tl.tensor_descriptor, offsets: Numbers, **state: Compiler) -> tl.tensor:
    """Load the block that starts at `offsets`, of which the last must be a multiple of 16 bytes."""
    return device_descriptors.load(desc, offsets, state)


@in_kernels
def store_tensor_descriptor(
    desc: tl.tensor_descriptor, offsets: Numbers, value: tl.tensor, **state: Compiler
) -> tl.tensor:
    """Write a block at `offsets`, converted to the descriptor's type. No offset may be negative."""
    return device_descriptors.store(desc, offsets, value, state)


@_as_iterator
def range(
    arg1: Number,
    arg2: Number | None = None,
    step: Number | None = None,
    num_stages: int | None = None,
    loop_unroll_factor: int | None = None,
    disallow_acc_multi_buffer: bool = False,
    flatten: bool = False,
    warp_specialize: bool = False,
    disable_licm: bool = False,
    **state: Compiler,
) -> Iterable[Number]:
    """`tl.range`, without the hints that this release lacks. Outside kernels it gives Python's `range`."""
    hints = {
        "num_stages": num_stages,
        "loop_unroll_factor": loop_unroll_factor,
        "disallow_acc_multi_buffer": disallow_acc_multi_buffer,
        "flatten": flatten,
        "warp_specialize": warp_specialize,
        "disable_licm": disable_licm,
    }
    return loops.loop((arg1, arg2, step), hints)


@in_kernels
def gather(src: tl.tensor, index: tl.tensor, axis: int, **state: Compiler) -> tl.tensor:
    """`tl.gather`. Where Triton has none, a kernel fails to compile only if it reaches the call."""
    if not hasattr(tl, "gather"):
        raise UnsupportedError("This Triton lacks the feature gather. Branch on tritoncompat.supports('gather').")
    return tl.gather(src, index, axis, **state)


@in_kernels
def gdc_wait(**state: Compiler) -> None:
    """Wait until the kernels ahead in the stream have ended and their writes can be seen.

    A kernel that is launched with `launch_pdl` must call it before it touches their memory. It emits nothing where
    that option cannot take effect. A wait in a loop is made at the kernel's start, where no load can pass it.
    """
    dependent_launch.emit("wait", state)


@in_kernels
def gdc_launch_dependents(**state: Compiler) -> None:
    """Let the next kernel start early, if it has `launch_pdl`. Like `gdc_wait`, it may emit nothing."""
    dependent_launch.emit("launch_dependents", state)


def _has_tma(arch: str) -> bool:
    # Not `supports`: a test's `override` must not change what lands in Triton's cache.
    with Session(Target.parse(arch)) as session:
        return session.feature("tma.device")["status"] == "native"
