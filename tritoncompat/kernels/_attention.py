"""The forward pass of attention, with an online softmax."""

import torch
import triton
import triton.language as tl

import tritoncompat as tc
from tritoncompat.kernels._tensors import check_alike, describable, on_device_of
from tritoncompat.language import load_tensor_descriptor, make_tensor_descriptor


@triton.jit
def attend(
    total: tl.tensor,
    weight: tl.tensor,
    peak: tl.tensor,
    query: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    visible: tl.tensor,
    BN: tl.constexpr,
    SCALE: tl.constexpr,
    MASK: tl.constexpr,
) -> tl.tensor:
    # Folds keys start to stop into the running sums. With MASK, each row sees only its first `visible` keys.
    for n in range(start, stop, BN):
        scores = tl.dot(query, tl.trans(load_tensor_descriptor(keys, [n, 0])))
        if MASK:
            scores = tl.where((n + tl.arange(0, BN))[None, :] < visible[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1) * SCALE)
        odds = tl.exp2(scores * SCALE - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        weight = weight * decay + tl.sum(odds, 1)
        total = tl.dot(odds.to(query.dtype), load_tensor_descriptor(values, [n, 0]), total * decay[:, None])
        peak = new_peak
    return total, weight, peak


@tc.autotune(
    [
        tc.Config({"BM": 128, "BN": 128}, num_warps=8, num_stages=3),
        tc.Config({"BM": 128, "BN": 64}, num_warps=8, num_stages=2),
        tc.Config({"BM": 64, "BN": 64}, num_warps=4, num_stages=3),
        tc.Config({"BM": 64, "BN": 32}, num_warps=4, num_stages=1),
    ],
    key=["D", "CAUSAL"],
)
@triton.jit
def attention_kernel(
    Q: tl.tensor,
    K: tl.tensor,
    V: tl.tensor,
    Out: tl.tensor,
    heads: tl.tensor,
    queries: tl.tensor,
    length: tl.tensor,
    q_batch: tl.tensor,
    q_head: tl.tensor,
    q_row: tl.tensor,
    k_batch: tl.tensor,
    k_head: tl.tensor,
    k_row: tl.tensor,
    v_batch: tl.tensor,
    v_head: tl.tensor,
    v_row: tl.tensor,
    D: tl.constexpr,
    SCALE: tl.constexpr,
    CAUSAL: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    blocks = tl.cdiv(queries, BM)
    first = (blocks - 1 - tl.program_id(0) % blocks) * BM  # causal blocks with the most work start first
    pair = (tl.program_id(0) // blocks).to(tl.int64)
    batch = pair // heads
    head = pair % heads
    q = make_tensor_descriptor(Q + batch * q_batch + head * q_head, [queries, D], [q_row, 1], [BM, D])
    keys = make_tensor_descriptor(K + batch * k_batch + head * k_head, [length, D], [k_row, 1], [BN, D])
    values = make_tensor_descriptor(V + batch * v_batch + head * v_head, [length, D], [v_row, 1], [BN, D])
    out = make_tensor_descriptor(Out + pair * queries * D, [queries, D], [D, 1], [BM, D])

    query = q.load([first, 0])
    visible = tl.minimum(first + 1 + tl.arange(0, BM), length) if CAUSAL else tl.full([BM], length, tl.int32)
    whole = tl.min(visible, 0) // BN * BN
    stop = tl.max(visible, 0)
    total = tl.zeros([BM, D], tl.float32)
    weight = tl.zeros([BM], tl.float32)
    peak = tl.full([BM], -1e38, tl.float32)
    total, weight, peak = attend(total, weight, peak, query, keys, values, 0, whole, visible, BN, SCALE, False)
    total, weight, peak = attend(total, weight, peak, query, keys, values, whole, stop, visible, BN, SCALE, True)
    out.store([first, 0], total / weight[:, None])


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool = False) -> torch.Tensor:
    """`scaled_dot_product_attention` on (batch, heads, tokens, head size) tensors of any layout. Forward only.

    The head size is 64, 128 or 256. With `causal`, query i sees keys 0 to i, as in PyTorch.
    """
    check_alike(q, k, v)
    if q.dim() != 4 or k.shape != v.shape or (*k.shape[:2], *k.shape[3:]) != (*q.shape[:2], q.shape[3]):
        shapes = [tuple(tensor.shape) for tensor in (q, k, v)]
        raise ValueError(f"Expected q as (B, H, M, D) with k and v as (B, H, N, D), and got {shapes}.")
    batch, heads, queries, size = q.shape
    if size not in (64, 128, 256):
        raise ValueError(f"The head size must be 64, 128 or 256, and is {size}.")
    if q.numel() == 0 or k.numel() == 0:
        return q.new_zeros(q.shape)
    q, k, v, out = describable(q), describable(k), describable(v), q.new_empty(q.shape)
    strides = (*q.stride()[:3], *k.stride()[:3], *v.stride()[:3])
    scale = 1.4426950408889634 / size**0.5  # log2(e), for exp2
    with on_device_of(q), tc.scratch_allocator():
        attention_kernel[lambda meta: (batch * heads * triton.cdiv(queries, meta["BM"]),)](
            q, k, v, out, heads, queries, k.shape[2], *strides, D=size, SCALE=scale, CAUSAL=bool(causal)
        )
    return out
