"""A kernel for dependent launch, written as a library that may lack Triton would write it."""

from tritoncompat.language import gdc_launch_dependents, gdc_wait
from tritoncompat.optional import tl, triton


@triton.jit
def add_one(X, Out, N, TYPE: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    gdc_wait()
    x = tl.load(X + i, i < N)
    gdc_launch_dependents()
    tl.store(Out + i, (x.to(tl.float32) + 1).to(TYPE), i < N)


@triton.jit
def wait():
    gdc_wait()


@triton.jit
def sum_of_products(X, Out, N, PLACE: tl.constexpr):
    """Each element of Out becomes N where X holds ones. PLACE says where the wait stands."""
    if PLACE == "helper that was compiled before":  # noqa: SIM102
        if N < 0:
            wait()
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in range(N // 64):
        if PLACE == "loop":
            gdc_wait()
        else:
            wait()
        total = tl.dot(tl.load(X + step * 4096 + square), tl.full((64, 64), 1, tl.float16), total)
    tl.store(Out + square, total)
