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
