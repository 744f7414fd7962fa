"""A kernel with block pointers, which Triton has up to 3.8.

tritoncompat compare --triton 3.8.0 --triton 3.9.0 --target H100 -- examples/transpose.py
"""

import torch
import triton
import triton.language as tl


@triton.jit
def transpose(X, Y, N, B: tl.constexpr):
    i, j = tl.program_id(0) * B, tl.program_id(1) * B
    tile = tl.load(tl.make_block_ptr(X, (N, N), (N, 1), (i, j), (B, B), (1, 0)))
    tl.store(tl.make_block_ptr(Y, (N, N), (N, 1), (j, i), (B, B), (1, 0)), tl.trans(tile))


x = torch.randn(1024, 1024, device="cuda")
transpose[(16, 16)](x, torch.empty_like(x), 1024, B=64)
