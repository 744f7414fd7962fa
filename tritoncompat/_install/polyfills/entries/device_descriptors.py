"""Tensor descriptors that a kernel makes, under their stable names and under the experimental one of 3.3."""

from __future__ import annotations

import functools
import math
from contextlib import ExitStack

import triton.language as tl

from tritoncompat._install.polyfills import names
from tritoncompat._install.polyfills.entry import Polyfill, Rename, Sample
from tritoncompat._install.polyfills.site import Call, Site
from tritoncompat._triton.rebinding import parameters

_FUNCTIONS = ("make_tensor_descriptor", "load_tensor_descriptor", "store_tensor_descriptor")
_CLASS = "tensor_descriptor"
_EXPERIMENTAL = "_experimental_make_tensor_descriptor"
_NAMES = (*_FUNCTIONS, _CLASS, _EXPERIMENTAL)

# The matrix has 12 rows and the block 16, so the load pads, and the store must leave the rest of `out` alone.
_SAMPLE = """
import torch

@triton.jit
def kernel(x_ptr, out_ptr, rows):
    source = tl.{make}(x_ptr, [rows, 16], [16, 1], [16, 16])
    target = tl.{make}(out_ptr, shape=[rows, 16], strides=[16, 1], block_shape=[16, 16])
    {copy}

def launch(x, out):
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=x.device))
    out.fill_(-1)
    kernel[(1,)](x, out, 12)
"""
# Meta's fork passes its interpreter an argument for a descriptor's store that the interpreter does not take.
INTERPRETER_CAN_STORE = _CLASS not in vars(tl) or "store_reduce" not in parameters(tl.tensor_descriptor.store)
_GIVEN = list(range(256))
_EXPECTED = [value + 191 for value in range(192)] + [-1] * 64

polyfill = Polyfill(
    name="device-descriptors",
    summary="Kernels have `tl.make_tensor_descriptor`, `tl.load_tensor_descriptor`, `tl.store_tensor_descriptor` and "
    "`tl._experimental_make_tensor_descriptor`. They use TMA where the build can make descriptors in a kernel, and "
    "otherwise plain loads and stores.",
    needed=lambda: not all(name in vars(tl) for name in _NAMES),
    supplies=[f"triton.language.{name}" for name in _NAMES],
    symptoms=[r"cannot import name '\w*tensor_descriptor' from 'triton\.language'"],
    rewrites=[
        *(Rename(f"triton.language.{name}", f"tritoncompat.language.{name}") for name in _FUNCTIONS),
        Rename(f"triton.language.{_EXPERIMENTAL}", "tritoncompat.language.make_tensor_descriptor"),
    ],
    samples=[
        Sample(
            _SAMPLE.format(
                make="make_tensor_descriptor",
                copy="block = tl.load_tensor_descriptor(source, [0, 0])\n"
                "    tl.store_tensor_descriptor(target, [0, 0], block + tl.max(block))",
            ),
            _GIVEN,
            _EXPECTED,
            interpreted=INTERPRETER_CAN_STORE,
        ),
        Sample(
            _SAMPLE.format(
                make=_EXPERIMENTAL, copy="block = source.load([0, 0])\n    target.store([0, 0], block + tl.max(block))"
            ),
            _GIVEN,
            _EXPECTED,
            interpreted=INTERPRETER_CAN_STORE,
            min_capability=90,  # where it is native
        ),
        Sample(
            """
            @triton.jit
            def kernel(x_ptr, out_ptr):
                source = tl.make_tensor_descriptor(x_ptr, [1, 4], [16, 1], [1, 8], padding_option="nan")
                tl.store(out_ptr + tl.arange(0, 8)[None, :], source.load([0, 0]))

            def launch(x, out):
                import torch

                triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=x.device))
                kernel[(1,)](x, out)
            """,
            given=list(range(16)),
            expected=[0, 1, 2, 3] + [math.nan] * 4,
        ),
    ],
)


def _value(name: str) -> object:
    if name == _EXPERIMENTAL and "make_tensor_descriptor" in vars(tl):
        return tl.make_tensor_descriptor
    if name == _CLASS:
        from tritoncompat._shim.language.early_descriptors import Descriptor

        return Descriptor
    from tritoncompat import language

    return getattr(language, name.removeprefix("_experimental_"))


@polyfill.on_missing_attribute
def supply_in_kernels(site: Site, owner: object, name: str) -> object:
    return _value(name) if name in _NAMES and (owner is tl or owner is tl.core) else NotImplemented


@polyfill.on_failed_call
def pad(site: Site, call: Call, error: Exception) -> object:
    """3.4 has the stable function, and not yet its `padding_option`."""
    is_refused = isinstance(error, TypeError) and "unexpected keyword argument 'padding_option'" in str(error)
    if not is_refused or call.function is not vars(tl).get("make_tensor_descriptor"):
        return NotImplemented
    from tritoncompat import language

    return site.call(language.make_tensor_descriptor, *call.args, **call.kwargs)


@polyfill.on_install
def supply_on_host(undo: ExitStack) -> None:
    for name in _NAMES:
        if name not in vars(tl):
            names.supply(undo, polyfill, tl.__name__, name, functools.partial(_value, name))
