"""Kernels with exact answers that some release gets wrong on a GPU. Each function returns whether this one is right."""

from __future__ import annotations

import inspect

import torch
import triton
import triton.language as tl


@triton.jit
def sum_and_dot(left: tl.tensor, right: tl.tensor, sums: tl.tensor, out: tl.tensor, size: tl.tensor) -> None:
    block = tl.arange(0, 64)
    columns = tl.arange(0, 128)
    total = tl.zeros((128,), tl.float32)
    product = tl.zeros((128, 128), tl.float32)
    for step in range(tl.cdiv(size, 64)):
        rows = (step * 64 + block)[:, None]
        a = tl.load(left + rows * 128 + columns[None, :], mask=rows < size, other=0.0)
        b = tl.load(right + rows * 128 + columns[None, :], mask=rows < size, other=0.0)
        transposed = tl.trans(a)
        total += tl.sum(a.to(tl.float32), axis=0)
        product += tl.dot(transposed, b)
    tl.store(sums + columns, total)
    tl.store(out + columns[:, None] * 128 + columns[None, :], product)


def sum_beside_dot(device: str) -> bool:
    """Say whether `sum_and_dot` is right with 2 and 3 stages. On Hopper it is wrong with 3.6, and right with 3.9."""
    torch.manual_seed(0)
    left, right = (torch.randint(-1, 2, (5000, 128)).float() for _ in range(2))
    sums = torch.empty(128, device=device)
    out = torch.empty(128, 128, device=device)
    for stages in (2, 3):
        try:
            sum_and_dot[(1,)](left.half().to(device), right.half().to(device), sums, out, 5000, num_stages=stages)
        except triton.OutOfResources:
            continue
        if not torch.equal(out.cpu(), left.T @ right) or not torch.equal(sums.cpu(), left.sum(0)):
            return False
    return True


@triton.jit
def count_inner(out: tl.tensor, stop: tl.tensor) -> None:
    count = tl.full((), 0, tl.int32)
    for _outer in tl.range(0, 4, flatten=True):
        for _inner in tl.range(5, stop):
            count += 1
    tl.store(out, count)


def empty_inner_loop(device: str) -> bool:
    """Say whether an empty inner loop is skipped. 3.6 runs it. A release without `flatten` cannot get it wrong."""
    if "flatten" not in inspect.signature(tl.range).parameters:
        return True
    count = torch.ones(1, dtype=torch.int32, device=device)
    count_inner[(1,)](count, 3, num_warps=1)
    return bool(count.item() == 0)
