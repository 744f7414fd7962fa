"""What a launch would do to memory is found from this Triton's own IR.

Each kernel has a plain model beside it, which walks every program, iteration and lane in Python integers.
"""

import itertools
import re

import pytest

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402

import tritoncompat as tc  # noqa: E402
from tritoncompat._tools.cases.capture import with_defaults  # noqa: E402
from tritoncompat._tools.check.in_program.memory import parameters, search  # noqa: E402
from tritoncompat._tools.check.in_program.memory.program import KernelIr  # noqa: E402
from tritoncompat._tools.check.in_program.memory.wording import Wording  # noqa: E402
from tritoncompat._triton import kernels  # noqa: E402
from tritoncompat._triton.compile.binding import Binder  # noqa: E402
from tritoncompat._triton.launches import LaunchArgs  # noqa: E402
from tritoncompat._triton.targets import Target  # noqa: E402
from tritoncompat.language import make_block_ptr as tc_make_block_ptr  # noqa: E402
from tritoncompat.language import make_tensor_descriptor  # noqa: E402
from tritoncompat.language import store as tc_store  # noqa: E402

LIMIT = 2**31
HUGE = tc.TensorSpec((2**36,), "int8")
INDICES = tc.TensorSpec((4096,), "int32")
_irs = {}


def examined(kernel, grid, *args):
    """The failures and the doubts of a launch."""
    binder = Binder(kernel, Target.parse("sm_90"))
    arguments = LaunchArgs(args, {})
    source = binder.bind(arguments).source
    key = (kernel.fn, binder.specialization(arguments))
    if key not in _irs:
        _irs[key] = KernelIr(tc.compile(kernel, args, target="sm_90").asm["ttir"])
    values = parameters.bind(_irs[key].parameters, source, with_defaults(kernel, arguments))
    findings = search.find(_irs[key], values, (*grid, 1, 1)[:3])
    wording = Wording(_irs[key], kernels.place_of(kernel))
    return wording.failures(findings), wording.doubts(findings)


def int32(value):
    return (value + LIMIT) % (2 * LIMIT) - LIMIT


@triton.jit
def rows(X, count, stride):
    tl.store(X + tl.program_id(0) * stride + tl.arange(0, 4), 1)


@triton.jit
def rows_widened_in_time(X, count, stride):
    tl.store(X + tl.program_id(0).to(tl.int64) * stride + tl.arange(0, 4), 1)


@triton.jit
def rows_widened_too_late(X, count, stride):
    tl.store(X + (tl.program_id(0) * stride).to(tl.int64) + tl.arange(0, 4), 1)


@triton.jit
def returns_early(X, count, stride):
    row = tl.program_id(0)
    if row >= count:
        return
    tl.store(X + row * stride, 1)


@triton.jit
def masked_tile(X, count, stride):
    row = tl.program_id(0) * 8 + tl.arange(0, 8)
    tl.store(X + row[:, None] * stride + tl.arange(0, 4)[None, :], 1, mask=row[:, None] < count)


@triton.jit
def loop_multiplies(X, count, stride):
    for row in range(count):
        tl.store(X + row * stride, 1)


@triton.jit
def loop_adds_to_offset(X, count, stride):
    offset = 0
    for _ in range(count):
        tl.store(X + offset, 1)
        offset += stride


@triton.jit
def loop_moves_pointer(X, count, stride):
    pointer = X + tl.arange(0, 4)
    for _ in range(count):
        tl.store(pointer, 1)
        pointer += stride


@triton.jit
def walks_in_steps(X, count, stride):
    row = 1
    while row < count:
        tl.store(X + row * stride, 1)
        row += 3


@triton.jit
def scaled(index, stride):
    return index * stride


@triton.jit
def in_helper_and_branch(X, count, stride):
    row = tl.program_id(0)
    if row < count:
        tl.atomic_add(X.to(tl.pointer_type(tl.int32)) + scaled(row, stride), 1)


# For each kernel: the products or sums that it computes in 32 bits for the accesses that it really makes.
MODELS = {
    rows: lambda programs, count, stride: (row * stride for row in range(programs)),
    rows_widened_in_time: lambda programs, count, stride: (),
    rows_widened_too_late: lambda programs, count, stride: (row * stride for row in range(programs)),
    returns_early: lambda programs, count, stride: (row * stride for row in range(programs) if row < count),
    masked_tile: lambda programs, count, stride: (row * stride for row in range(programs * 8) if row < count),
    loop_multiplies: lambda programs, count, stride: (row * stride for row in range(count)),
    loop_adds_to_offset: lambda programs, count, stride: (row * stride for row in range(count)),
    loop_moves_pointer: lambda programs, count, stride: (),
    walks_in_steps: lambda programs, count, stride: (row * stride for row in range(1, count, 3)),
    in_helper_and_branch: lambda programs, count, stride: (row * stride for row in range(min(programs, count))),
}


@pytest.mark.parametrize("kernel", MODELS, ids=lambda kernel: kernel.__name__)
def test_an_offset_fails_exactly_where_a_walk_of_every_program_wraps(kernel):
    stride = LIMIT // 100 + 1  # so row 100 is the first to wrap
    outcomes = set()
    for programs, count in itertools.product([12, 13, 100, 101, 500], [99, 100, 101, 102, 103, 250]):
        wraps = any(int32(offset) != offset for offset in MODELS[kernel](programs, count, stride))
        failures, doubts = examined(kernel, (programs,), HUGE, count, stride)
        assert (bool(failures), doubts) == (wraps, []), (programs, count)
        outcomes.add(wraps)
    assert outcomes == ({False} if kernel in (rows_widened_in_time, loop_moves_pointer) else {False, True})


def line_of(kernel, words):
    place = kernels.place_of(kernel)
    return place._replace(line=place.line + kernel.src[: kernel.src.index(words)].count("\n"))


def test_a_failure_has_the_line_the_figure_and_the_cast():
    (failure,), _ = examined(returns_early, (4096,), HUGE, 3001, 2**20 + 1)
    assert failure.place == line_of(returns_early, "row * stride")
    assert f"should reach {3000 * (2**20 + 1):,} in program (3000, 0, 0), which then writes" in failure.text
    assert f"write tl.program_id(0).to(tl.int64) on line {line_of(returns_early, 'program_id').line}" in failure.cure
    (failure,), _ = examined(in_helper_and_branch, (4096,), HUGE, 3001, 2**20 + 1)
    assert failure.place == line_of(scaled, "index * stride")
    (failure,), _ = examined(loop_multiplies, (1,), HUGE, 3001, 2**20 + 1)
    assert re.search(r"add \.to\(tl\.int64\) to an operand on line \d+", failure.cure)


@triton.jit
def flat(X, count, STEP: tl.constexpr):
    offsets = tl.program_id(0) * STEP + tl.arange(0, 1024)
    tl.store(X + offsets, 1, mask=offsets < count)


@pytest.mark.parametrize(("count", "step"), [(LIMIT - 5, 1024), (LIMIT - 5, 1000), (LIMIT, 1024), (LIMIT + 5, 1024)])
def test_a_mask_that_a_wrapped_offset_passes_does_not_protect(count, step):
    programs = -(-count // step)
    last_lanes = range((programs - 1) * step, (programs - 1) * step + 1024)
    goes_astray = any(int32(offset) < count and int32(offset) != offset for offset in last_lanes)
    failures, _ = examined(flat, (programs,), tc.TensorSpec((count,), "int8"), count, step)
    assert bool(failures) == goes_astray


@triton.jit
def hashed(X, size):
    key = tl.program_id(0).to(tl.uint32) * 1103515245 + 12345
    tl.store(X + (key >> 7) % size.to(tl.uint32), 1)


def test_a_hash_that_wraps_on_purpose_is_no_finding():
    assert examined(hashed, (100_000,), HUGE, 1_000_003) == ([], [])


@triton.jit
def gathers(X, Rows, stride):
    tl.store(X + tl.load(Rows + tl.program_id(0)) * stride, 1)


@triton.jit
def gathers_widened(X, Rows, stride):
    token = tl.load(Rows + tl.program_id(0)) + 3
    tl.store(X + (token // 16).to(tl.int64) * stride + (token % 16) * 64, 1)  # as in a paged cache


def test_an_index_from_memory_may_wrap_only_in_32_bits_and_into_a_large_tensor():
    failures, (doubt,) = examined(gathers, (8,), HUGE, INDICES, 4097)
    assert (failures, doubt.kind, doubt.place) == ([], "offset", line_of(gathers, "* stride"))
    assert examined(gathers, (8,), tc.TensorSpec((LIMIT,), "int8"), INDICES, 4097) == ([], [])
    assert examined(gathers_widened, (8,), HUGE, INDICES, 4097) == ([], [])


@triton.jit
def skips_by_label(X, Rows, stride, BOTH: tl.constexpr):
    row = X + tl.program_id(0) * stride
    if tl.load(Rows + tl.program_id(0)) == -100:
        if BOTH:
            tl.store(row, 0)
        return
    tl.store(row, 1)


def test_a_branch_on_memory_makes_a_wrap_certain_only_if_both_ways_meet_it():
    failures, doubts = examined(skips_by_label, (4096,), HUGE, INDICES, 2**20 + 1, True)
    assert (len(failures), doubts) == (1, [])
    failures, doubts = examined(skips_by_label, (4096,), HUGE, INDICES, 2**20 + 1, False)
    assert (failures, len(doubts)) == ([], 1)


@triton.jit
def by_block_pointer(X, one, stride):
    base = X + tl.program_id(1) * stride
    block = tc_make_block_ptr(base, (64, 64), (64, one), (0, 0), (16, 16), (1, 0))
    tc_store(block, tl.zeros((16, 16), tl.int8), boundary_check=(0, 1))


def test_the_base_of_a_block_pointer_on_another_axis_and_after_an_argument_that_is_compiled_in():
    assert examined(by_block_pointer, (2, 2047), HUGE, 1, 2**20 + 1) == ([], [])
    (failure,), _ = examined(by_block_pointer, (2, 2049), HUGE, 1, 2**20 + 1)
    assert "tl.program_id(1).to(tl.int64)" in failure.cure


needs_descriptors = pytest.mark.skipif(not hasattr(tl, "make_tensor_descriptor"), reason="needs Triton 3.4")


@triton.jit
def stores_by_tritons(X, width, stride):
    descriptor = tl.make_tensor_descriptor(X, [16, width], [stride, 1], [16, 16])
    descriptor.store([0, tl.program_id(0) * 16], tl.zeros((16, 16), tl.float16))


@triton.jit
def stores_by_ours(X, width, stride):
    descriptor = make_tensor_descriptor(X, [16, width], [stride, 1], [16, 16])
    descriptor.store([0, tl.program_id(0) * 16], tl.zeros((16, 16), tl.float16))


@triton.jit
def copies(source, out):
    out.store([0, tl.program_id(0) * 16], source.load([0, tl.program_id(0) * 16]))


def view(width, stride):
    return tc.TensorSpec((16, width), "float16", strides=(stride, 1), storage_bytes=16 * stride * 2)


@needs_descriptors
def test_a_store_by_tma_that_overruns_a_view_fails():
    # On an H200, this view loses 112 neighbours: 7 after each of 16 rows.
    (failure,), _ = examined(stores_by_tritons, (3,), view(33, 64), 33, 64)
    assert "overwrites the 7 elements after each row of 33" in failure.text
    assert failure.place == line_of(stores_by_tritons, "descriptor.store")
    assert examined(stores_by_tritons, (3,), view(40, 64), 40, 64) == ([], [])
    assert examined(stores_by_tritons, (2,), view(33, 64), 33, 64)[0] == []  # no block reaches the edge
    assert examined(stores_by_ours, (3,), view(33, 64), 33, 64) == ([], [])
    failures, (doubt,) = examined(stores_by_tritons, (3,), view(33, 40), 33, 40)
    assert (failures, doubt.kind) == ([], "overrun")  # rows that are padded just to 16 bytes


@needs_descriptors
def test_of_host_descriptors_only_the_one_that_is_written_counts():
    ragged = tc.tensor_descriptor(view(33, 64), [16, 16], read_only=True)
    whole = tc.tensor_descriptor(view(48, 64), [16, 16])
    assert examined(copies, (3,), ragged, whole) == ([], [])
    (failure,), _ = examined(copies, (3,), whole, ragged)
    assert "a descriptor of out" in failure.text
