"""The smallest use of each feature, in Triton's own spelling.

Each can be launched as one block on 128 by 128 tensors, and then leaves in `out` a copy of `x` or, for the dots,
`x @ y`. They are jitted by `load`, so that a name that a release lacks fails one probe alone.
"""

from __future__ import annotations

import inspect
from typing import Any

import triton
import triton.language as tl

# `load` fills these in, for the kernels that need them.
libdevice: Any
gl: Any
halve: Any


def load(name: str) -> Any:
    """The kernel of that name, with what it needs imported."""
    global libdevice, gl, halve
    function = globals()[name]
    if function is tanh:
        from triton.language.extra import libdevice
    elif function is constexpr_function_copy:
        halve = (getattr(triton, "constexpr_function", None) or tl.constexpr_function)(_halve)
    elif function is gluon_copy:
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl

        return gluon.jit(function)
    return triton.jit(function)


@triton.jit
def tile(rows: tl.constexpr, columns: tl.constexpr) -> tl.tensor:
    return tl.arange(0, rows)[:, None] * 128 + tl.arange(0, columns)[None, :]


@triton.jit
def add(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return left + right


def control(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    # A sum across warps needs shared memory, and nothing that an old GPU lacks.
    tl.store(out, tl.reduce(tl.load(out + tl.arange(0, 256)), 0, add))


def copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    offsets = tl.arange(0, 1024)
    tl.store(out + offsets, tl.load(x + offsets))


def descriptor_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    source = tl.make_tensor_descriptor(x, [128, 128], [128, 1], [16, 32])
    tl.store(out + tile(16, 32), source.load([0, 0]))


def experimental_descriptor_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    source = tl._experimental_make_tensor_descriptor(x, [128, 128], [128, 1], [16, 32])
    tl.store(out + tile(16, 32), source.load([0, 0]))


def host_descriptor_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    tl.store(out + tile(16, 32), x.load([0, 0]))


def legacy_descriptor_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    # `y` holds the 128 bytes of a descriptor of `x`.
    descriptor = y.to(tl.pointer_type(tl.int8))
    tl.store(out + tile(16, 32), tl._experimental_descriptor_load(descriptor, [0, 0], [16, 32], tl.float16))


def descriptor_gather(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    source = tl.make_tensor_descriptor(x, [128, 128], [128, 1], [1, 32])
    tl.store(out + tile(32, 32), source.gather(tl.arange(0, 32), 0))


def experimental_descriptor_gather(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    source = tl._experimental_make_tensor_descriptor(x, [128, 128], [128, 1], [1, 32])
    tl.store(out + tile(32, 32), source.gather(tl.arange(0, 32), 0))


def descriptor_scatter(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    target = tl.make_tensor_descriptor(out, [128, 128], [128, 1], [1, 32])
    target.scatter(tl.load(x + tile(32, 32)).to(tl.float32), tl.arange(0, 32), 0)


def experimental_descriptor_scatter(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    target = tl._experimental_make_tensor_descriptor(out, [128, 128], [128, 1], [1, 32])
    target.scatter(tl.load(x + tile(32, 32)).to(tl.float32), tl.arange(0, 32), 0)


def descriptor_reduce(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    target = tl.make_tensor_descriptor(out, [128, 128], [128, 1], [16, 32])
    target.atomic_add([0, 0], tl.load(x + tile(16, 32)).to(tl.float32))


def descriptor_nan_padding(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    source = tl.make_tensor_descriptor(x, [128, 128], [128, 1], [16, 32], padding_option="nan")
    tl.store(out + tile(16, 32), source.load([0, 0]))


def block_pointer_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    source = tl.make_block_ptr(x, (128, 128), (128, 1), (16, 0), (16, 32), (1, 0))
    tl.store(out + tile(16, 32), tl.load(tl.advance(source, (-16, 0))))


def pipelined_dot(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, 128 * tl.num_programs(0), 32):
        total = tl.dot(tl.load(x + tile(64, 32) + k), tl.load(y + tile(32, 64) + k * 128), total)
    tl.store(out + tile(64, 64), total)


def warp_specialized_dot(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    left = tl.make_tensor_descriptor(x, [128, 128], [128, 1], [128, 64])
    right = tl.make_tensor_descriptor(y, [128, 128], [128, 1], [64, 64])
    target = tl.make_tensor_descriptor(out, [128, 128], [128, 1], [128, 64])
    total = tl.zeros((128, 64), tl.float32)
    row = 128 * tl.program_id(0)  # with a constant row, 3.6 computes the second half wrongly on Hopper
    for k in tl.range(0, 2 * tl.num_programs(0), warp_specialize=True):
        total = tl.dot(left.load([row, k * 64]), right.load([k * 64, 0]), total)
    target.store([row, 0], total)


def dot(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    tl.store(out + tile(64, 32), tl.dot(tl.load(x + tile(64, 64)), tl.load(y + tile(64, 32))))


def tf32_dot(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    product = tl.dot(tl.load(x + tile(64, 32)), tl.load(y + tile(32, 32)), input_precision="tf32")
    tl.store(out + tile(64, 32), product)


def scaled_dot(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    # The last 4 columns of `y`, which are no part of the product, hold the scales.
    left = tl.load(x + tile(128, 128))
    right = tl.load(y + tile(128, 32))
    left_scale = tl.load(y + 124 + tile(128, 4))
    right_scale = tl.load(y + 124 + tile(32, 4))
    tl.store(out + tile(128, 32), tl.dot_scaled(left, left_scale, "e5m2", right, right_scale, "e5m2"))


def one_sided_scaled_dot(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    left = tl.load(x + tile(32, 128))
    right = tl.load(y + tile(128, 32))
    scale = tl.load(y + 124 + tile(32, 4))
    tl.store(out + tile(32, 32), tl.dot_scaled(left, scale, "e5m2", right, None, "e5m2"))


def atomic_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    offsets = tl.arange(0, 256)
    tl.atomic_add(y + offsets, tl.load(x + offsets) - tl.load(y + offsets))
    tl.debug_barrier()
    tl.store(out + offsets, tl.load(y + offsets, volatile=True))


def gather(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    backwards = 127 - tl.arange(0, 128)
    tl.store(out + tl.arange(0, 128), tl.gather(tl.load(x + backwards), backwards, 0))


def tanh(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    offsets = tl.arange(0, 128)
    tl.store(out + offsets, libdevice.tanh(tl.load(x + offsets)))


def dependent_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    offsets = tl.arange(0, 128)
    tl.extra.cuda.gdc_wait()
    tl.store(out + offsets, tl.load(x + offsets))


def flattened_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    for row in tl.range(0, 2 * tl.num_programs(0), flatten=True):
        for half in range(2):
            offsets = row * 128 + half * 64 + tl.arange(0, 64)
            tl.store(out + offsets, tl.load(x + offsets))


def _halve(size: int) -> int:
    return size // 2


def constexpr_function_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    offsets = tl.arange(0, halve(256))
    tl.store(out + offsets, tl.load(x + offsets))


def gluon_copy(x: tl.tensor, y: tl.tensor, out: tl.tensor) -> None:
    gl.store(out, gl.load(x).to(gl.float32))


def cache_results() -> str:
    # The decorator's signature alone proves nothing: 3.2's takes `do_bench` and drops it.
    if "cache_results" not in inspect.signature(triton.autotune).parameters:
        raise TypeError("triton.autotune has no parameter cache_results")
    tuner = triton.autotune([triton.Config({})], [], cache_results=True)(triton.jit(copy))
    if not getattr(tuner, "cache_results", False):
        raise TypeError("triton.autotune takes cache_results and drops it")
    return "triton.autotune(cache_results=True) gives an Autotuner with cache_results set"
