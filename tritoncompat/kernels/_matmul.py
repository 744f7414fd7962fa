"""A matrix product."""

import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tritoncompat.kernels._tensors import check_alike, describable, on_device_of, padded
from tritoncompat.language import make_tensor_descriptor


# One list for every GPU: each one keeps what fits it.
@tc.autotune(
    [
        tc.Config({"BM": 128, "BN": 256, "BK": 64}, num_warps=8, num_stages=4),
        tc.Config({"BM": 128, "BN": 256, "BK": 64}, num_warps=8, num_stages=3),
        tc.Config({"BM": 128, "BN": 128, "BK": 64}, num_warps=4, num_stages=3),
        tc.Config({"BM": 128, "BN": 128, "BK": 32}, num_warps=4),
        tc.Config({"BM": 64, "BN": 64, "BK": 64}, num_warps=4),
    ],
    key=["M", "N", "K"],
)
@triton.jit
def matmul_kernel(
    A: tl.tensor,
    B: tl.tensor,
    C: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    a_stride: tl.tensor,
    b_stride: tl.tensor,
    c_stride: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    PERSISTENT: tl.constexpr = False,
) -> None:
    a = make_tensor_descriptor(A, [M, K], [a_stride, 1], [BM, BK])
    b = make_tensor_descriptor(B, [K, N], [b_stride, 1], [BK, BN])
    c = make_tensor_descriptor(C, [M, N], [c_stride, 1], [BM, BN])
    rows = tl.cdiv(M, BM)
    columns = tl.cdiv(N, BN)
    first = tl.program_id(0)
    programs = tl.num_programs(0)
    for turn in range(tl.cdiv(rows * columns - first, programs) if PERSISTENT else 1):
        tile = first + turn * programs
        # Tiles go down 8 rows before they go across, so that neighbours share operands in L2.
        row, column = tl.swizzle2d(tile // columns, tile % columns, rows, columns, 8)
        total = tl.zeros((BM, BN), tl.float32)
        for k in range(0, K, BK):
            total = tl.dot(a.load([row * BM, k]), b.load([k, column * BN]), total)
        c.store([row * BM, column * BN], total)


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """`a @ b` for two float16 or bfloat16 matrices of any layout, summed in float32. It records no gradient."""
    check_alike(a, b)
    if a.dim() != 2 or b.dim() != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"Expected shapes (M, K) and (K, N), and got {tuple(a.shape)} and {tuple(b.shape)}.")
    (M, K) = a.shape
    N = b.shape[1]
    if M == 0 or N == 0 or K == 0:
        return a.new_zeros(M, N)
    a, b, c = describable(a), describable(b), padded(a, (M, N))
    # A TMA descriptor takes microseconds to make, so with TMA each program stays for many tiles.
    persistent = a.is_cuda and tc.supports("tma.device", a.device)
    room = torch.cuda.get_device_properties(a.device).multi_processor_count * 128 * 256 if persistent else 0

    def grid(meta: dict[str, int]) -> tuple[int]:
        tiles = triton.cdiv(M, meta["BM"]) * triton.cdiv(N, meta["BN"])
        return (min(tiles, room // (meta["BM"] * meta["BN"])) if persistent else tiles,)

    with on_device_of(a), tc.scratch_allocator():
        matmul_kernel[grid](a, b, c, M, N, K, a.stride(0), b.stride(0), c.stride(0), PERSISTENT=persistent)
    return c.contiguous()
