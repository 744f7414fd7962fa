"""Descriptors made inside a kernel: choose what each one becomes on this build."""

from __future__ import annotations

import math
from collections.abc import Callable

import triton.language as tl

from tritoncompat._shim.language import early_descriptors, edges, generators
from tritoncompat._shim.language.builtin import STATE, Numbers, State
from tritoncompat._shim.language.descriptor_rules import Described
from tritoncompat._triton.rebinding import parameters

# Read now, because the interpreter replaces tl's functions with ones that have no signature.
_STABLE = hasattr(tl, "make_tensor_descriptor")
_PADS = _STABLE and "padding_option" in parameters(tl.core.make_tensor_descriptor)

# TMA needs shared memory aligned to this, and the pipeliner of 3.6 puts smaller blocks side by side.
_SMALLEST_TMA_BLOCK = 128

if _STABLE:
    from tritoncompat._shim.language import stable_descriptors


def make(described: Described, state: State, has_tma: Callable[[str], bool]) -> tl.tensor_descriptor:
    """Make a descriptor that uses TMA where this build and GPU can, and plain pointers elsewhere.

    `has_tma(arch)` is asked only where Triton's own descriptors compile for some GPUs and not for others.
    """
    base, shape, strides, block, padding = described
    suits_tma = math.prod(block) * described.element_bytes >= _SMALLEST_TMA_BLOCK and (_PADS or padding == "zero")
    if not _STABLE:
        by_tma = suits_tma and bool(state) and _suits_experimental(described) and has_tma(state[STATE].options.arch)
        # A helper's result loses all but its handle, and a store at a ragged edge needs more.
        if by_tma and generators.is_in_helper_with_result() and not edges.ends_on_group(described):
            by_tma = False
        return early_descriptors.make(described, state, by_tma=by_tma)
    options = {"padding_option": padding} if _PADS else {}
    try:
        real = tl.make_tensor_descriptor(base, shape, strides, block, **options, **state)
    except AssertionError as error:
        # The interpreter of 3.4 and 3.5 wants strides of 16 elements, where 16 bytes are enough.
        if state or "stride" not in str(error):
            raise
        return early_descriptors.make(described, state, by_tma=False)
    return stable_descriptors.Descriptor(real, base, edges.is_ragged(described, state), padding, by_tma=suits_tma)


def load(descriptor: tl.tensor_descriptor, offsets: Numbers, state: State) -> tl.tensor:
    return _with_our_rules(descriptor).load(offsets, **state)


def store(descriptor: tl.tensor_descriptor, offsets: Numbers, value: tl.tensor, state: State) -> tl.tensor:
    return _with_our_rules(descriptor).store(offsets, value, **state)


def _with_our_rules(descriptor: tl.tensor_descriptor) -> tl.tensor_descriptor:
    """Wrap a descriptor of Triton's own, such as one from the host, so that its accesses are checked as ours are."""
    if isinstance(getattr(descriptor, "type", None), early_descriptors.DescriptorType):
        return early_descriptors.with_methods(descriptor)
    if not hasattr(descriptor, "block_shape"):
        raise TypeError(f"Expected a tensor descriptor, and got {descriptor}. Make one with make_tensor_descriptor.")
    if _STABLE and type(descriptor) is tl.tensor_descriptor:
        return stable_descriptors.Descriptor(descriptor)
    return descriptor


def _suits_experimental(described: Described) -> bool:
    """Say whether 3.3 can lower this descriptor: it needs two dimensions, 8 rows of 32 bytes, and no 64-bit type."""
    block = described.block
    element_bytes = described.element_bytes
    if not hasattr(tl, "_experimental_make_tensor_descriptor") or len(block) < 2 or element_bytes > 4:
        return False
    return block[-2] >= 8 and block[-1] * element_bytes >= 32
