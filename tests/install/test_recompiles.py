"""Under `install`, a constexpr that follows a size gets one warning, and only a launch that compiles looks for it."""

import contextlib
import warnings

import torch
import triton
import triton.language as tl

from tritoncompat._install import patches, recompiles


def test_only_a_constexpr_that_follows_a_size_is_named_and_once(warm_gpu):
    @triton.jit
    def sized(X, N: tl.constexpr, MODE: tl.constexpr, B: tl.constexpr):
        tl.store(X + tl.arange(0, B), MODE, mask=tl.arange(0, B) < N)

    compiles = []

    def compile_and_count(compile, source, **options):
        compiles.append(source)
        return compile(source, **options)

    x = torch.zeros(1024)
    counts = []
    with contextlib.ExitStack() as undo, warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        patches.compiles(undo, recompiles.warning_of_sizes(compile_and_count))
        for size, mode in [(20, 3), (40, 5), (40, 5), (100, 6), (200, 7), (300, 9)]:
            sized[(1,)](x, size, mode, triton.next_power_of_2(size))
            counts.append(sum("compiled again" in str(each.message) for each in given))
    assert (counts, len(compiles)) == ([0, 0, 0, 0, 1, 1], 5)
    (message,) = [str(each.message) for each in given if "compiled again" in str(each.message)]
    assert "the constexpr N, which follows a size (20, 40, 100, 200 so far)" in message
