"""Launch one kernel and check its result. The doctor runs this in a child, on the GPU or in the interpreter."""

from __future__ import annotations

import warnings

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(x: tl.tensor, out: tl.tensor, size: tl.tensor, LOOP: tl.constexpr) -> None:
    offsets = tl.arange(0, 64)
    if LOOP:
        for start in range(0, size, 64):
            tl.store(out + start + offsets, tl.load(x + start + offsets) + 1)
    else:
        tl.store(out + offsets, tl.load(x + offsets, mask=offsets < size) + 1, mask=offsets < size)


def is_right(device: str, loop: bool) -> bool:
    x = torch.arange(64.0, device=device)
    out = torch.zeros_like(x)
    add_one[(1,)](x, out, 64, loop)
    return bool(out.tolist() == list(range(1, 65)))


def why_torch_sees_no_gpu(device: str) -> str:
    """Return the reason why torch cannot use this type of device, or "" if it can."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if getattr(torch, device).is_available():
            return ""
    if device == "cuda" and not (torch.version.cuda or torch.version.hip):
        return f"torch {torch.__version__} is a build for the CPU"
    return str(caught[0].message) if caught else "it gives no reason"
