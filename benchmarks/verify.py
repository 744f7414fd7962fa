"""`verify` on real libraries, on a GPU: false alarms, and a miscompile that is known.

    python -m benchmarks.verify PROGRAM [ARGUMENT]...   verify every kernel of a program, tuned or not
    python -m benchmarks.verify                         chunk_gla_bwd_kernel_inter, with one config that 3.6 gets wrong

The programs in tests/downstream/programs serve. They need fla-core, einops and liger-kernel.
"""

import collections
import functools
import runpy
import sys
import warnings

import torch
import triton
from triton.runtime.jit import JITFunction

import tritoncompat as tc
from tritoncompat._autotune.verify.verifier import Verifier


def as_tuned(kernel: JITFunction, grid: object) -> object:
    """A plain launch, as a tuner with one config. Only tuners are verified."""

    @functools.cache
    def tuner(warps: int, stages: int | None) -> object:
        return tc.autotune([tc.Config({}, warps, stages)], [])(kernel)

    def launch(*args, num_warps=4, num_stages=None, **kwargs):
        return tuner(num_warps, num_stages)[grid](*args, **kwargs)

    return launch


def inter() -> None:
    from fla.ops.gla import chunk, chunk_gla

    for value in vars(chunk).values():
        tuner = getattr(value, "fn", None)
        if hasattr(tuner, "configs"):
            tuner.configs = tuner.configs[:1]
    chunk.chunk_gla_bwd_kernel_inter.fn.configs = [triton.Config({"BK": 32, "BV": 64}, num_warps=4, num_stages=2)]
    q, k, v, gate = (torch.randn(2, 512, 4, 64, device="cuda", dtype=torch.bfloat16) for _ in range(4))
    inputs = [x.requires_grad_() for x in (q, k, v, torch.nn.functional.logsigmoid(gate.float()) / 16)]
    torch.autograd.grad(chunk_gla(*inputs, state_v_first=True)[0], inputs, gate)


if __name__ == "__main__":
    outcomes = collections.Counter()
    choose = Verifier.choose

    def counting(verifier, candidates):
        choice = choose(verifier, candidates)
        outcomes["left out" if choice.rejected else "verified" if choice.verified else "not verified"] += 1
        return choice

    Verifier.choose = counting
    JITFunction.__getitem__ = as_tuned
    tc.install(verify=True)
    with warnings.catch_warnings(record=True) as caught:
        sys.argv = sys.argv[1:]
        runpy.run_path(sys.argv[0], run_name="__main__") if sys.argv else inter()
    print(f"Triton {triton.__version__}", *sys.argv, dict(outcomes))
    for warning in caught:
        if warning.category is RuntimeWarning:
            print("  warning:", warning.message)
